//! Resets of some columns, which leave the others running. The steps are those of AMD's platform
//! loader.

use core::ops::Range;

use super::layout::ShimLayout;
use super::npi::unprotected;
use super::{Array, Chip, Error, Npi};
use crate::Col;
use crate::bus::Bus;

impl<C: Chip, B: Bus> Array<C, B> {
    /// Resets the tiles above the shim of `col`. Their memories keep their contents.
    #[inline]
    pub fn reset_column(&self, npi: impl Npi, col: Col) -> Result<(), Error> {
        let shim = self.shim(col)?;
        if !self.description().layout().protects_by_column {
            shim.set_column_reset(true)?;
            return shim.set_column_reset(false);
        }
        unprotected(&npi, self.description(), col.0..col.0 + 1, || {
            shim.set_column_clock(false)?;
            shim.set_column_reset(true)?;
            shim.set_column_clock(true)?;
            shim.set_column_reset(false)
        })
    }

    /// Resets the shims of `columns`, and no others. Column clocks that were on are on afterwards.
    ///
    /// The shims then [pass bus errors on](Self::block_axi_errors) again.
    #[inline]
    pub fn reset_shims(&self, npi: impl Npi, columns: Range<u8>) -> Result<(), Error> {
        let Some(last) = columns.clone().next_back() else { return Ok(()) };
        self.shim(Col(last))?;
        if self.description().layout().protects_by_column {
            unprotected(&npi, self.description(), columns.clone(), || npi.reset_shims());
            return self.set_column_clocks(npi, Col(columns.start), columns.len() as u8, true);
        }
        // Each shim powers up with its reset enabled, so the others must be told too.
        self.choose_shims(columns)?;
        npi.reset_shims();
        self.choose_shims(0..0)
    }

    /// Makes the shims of `columns` report an access to an address with no register as an event.
    /// After a reset they answer it with a bus error, which is an exception in the processor.
    #[inline]
    pub fn block_axi_errors(&self, npi: impl Npi, columns: Range<u8>) -> Result<(), Error> {
        let chip = self.description();
        let columns = columns.start..columns.end.min(chip.columns());
        unprotected(&npi, chip, columns.clone(), || {
            columns.map(Col).filter(|&col| chip.has_shim_dma(col)).try_for_each(|col| {
                self.shim(col)?.tile().write(ShimLayout::AXI_CONFIG, ShimLayout::BLOCK_AXI_ERRORS)
            })
        })
    }

    #[inline]
    fn choose_shims(&self, columns: Range<u8>) -> Result<(), Error> {
        self.each_shim(|shim| shim.set_reset_enabled(columns.contains(&shim.tile().id().col.0)))
    }
}
