//! Operations on whole columns: clocks, and setting the array up and tearing it down.

use super::layout::ShimLayout;
use super::npi::unprotected;
use super::{Array, Awaited, Chip, Compass, Error, Npi, Shim, Tile, TileKind};
use crate::bus::Bus;
use crate::wait::Wait;
use crate::{Bytes, Col, TileId};

/// The steps of [`Array::initialize`] that can be left out. The default takes them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct InitOptions {
    /// Reset every tile above the shims.
    pub column_reset: bool,
    /// Reset the shims.
    pub shim_reset: bool,
    /// Report a bad register access as an event, and not as a bus error to the processor.
    pub block_axi_errors: bool,
    /// Cut the outermost columns off from what lies beyond them, and join all others.
    pub isolate: bool,
    /// Clear all data and program memories.
    pub zero_memory: bool,
}

impl Default for InitOptions {
    fn default() -> Self {
        Self {
            column_reset: true,
            shim_reset: true,
            block_axi_errors: true,
            isolate: true,
            zero_memory: true,
        }
    }
}

/// The NoC interrupt that AMD's software expects errors on.
const ERROR_INTERRUPT_LINE: u32 = 1;
/// In the first of `ShimLayout::module_clocks`: the clock enables, and adaptive gating.
const SHIM_CLOCKS: u32 = 0b00_1011;
const ADAPTIVE_GATING: u32 = 0b11_0000;
/// In `TileLayout::zeroise`. Only memory tiles have the second.
const ZEROISE: u32 = 0b01;
const INTERLEAVE_BANKS: u32 = 0b10;

impl<C: Chip, B: Bus> Array<C, B> {
    /// Starts or stops the clocks of `count` columns from `first` on. From AIE2 on that includes
    /// their shims' own clocks, and needs `npi`.
    pub fn set_column_clocks(
        &self,
        npi: impl Npi,
        first: Col,
        count: u8,
        on: bool,
    ) -> Result<(), Error> {
        self.shim(first)?;
        self.shim(Col(first.0.saturating_add(count.saturating_sub(1))))?;
        let mut shims = (first.0..first.0 + count).map(|col| self.shim(Col(col)));
        let Some(clocks) = self.description().layout().shim.module_clocks else {
            return shims.try_for_each(|shim| shim?.set_column_clock(on));
        };
        unprotected(&npi, self.description(), 0..self.description().columns(), || {
            shims.try_for_each(|shim| {
                let (shim, enables) = (shim?, if on { SHIM_CLOCKS } else { 0 });
                shim.set_column_clock(on)?;
                shim.tile().write_masked(clocks, SHIM_CLOCKS | ADAPTIVE_GATING, enables)?;
                shim.tile().write_flag(clocks + 4, 1, on)
            })
        })
    }

    /// Brings the whole array to a known state, with its error interrupt routed and all column
    /// clocks on. `wait` bounds the clearing of memories.
    pub fn initialize(
        &self,
        npi: impl Npi,
        options: InitOptions,
        mut wait: impl Wait,
    ) -> Result<(), Error> {
        unprotected(&npi, self.description(), 0..self.description().columns(), || {
            if options.column_reset {
                self.reset_columns()?;
            }
            if options.shim_reset {
                self.reset_all_shims(&npi)?;
            }
            self.each_shim(|shim| shim.set_column_clock(true))?;
            for col in self.description().shim_dma_columns() {
                let shim = self.shim(col)?.tile();
                if options.block_axi_errors {
                    shim.write(ShimLayout::AXI_CONFIG, ShimLayout::BLOCK_AXI_ERRORS)?;
                }
                shim.write(ShimLayout::ERROR_INTERRUPT, ERROR_INTERRUPT_LINE)?;
            }
            if options.isolate {
                self.each_tile(|tile| tile.write(tile.layout().isolation, self.edges(tile.id())))?;
            }
            if options.zero_memory { self.zero_memories(&mut wait) } else { Ok(()) }
        })
    }

    /// Resets every tile, clears the memories so that the next user sees nothing of this one, and
    /// stops the column clocks.
    pub fn tear_down(&self, npi: impl Npi, mut wait: impl Wait) -> Result<(), Error> {
        unprotected(&npi, self.description(), 0..self.description().columns(), || {
            self.reset_columns()?;
            self.reset_all_shims(&npi)?;
            self.each_shim(|shim| shim.set_column_clock(true))?;
            self.zero_memories(&mut wait)?;
            self.each_tile(|tile| match (tile.kind(), tile.layout().zeroise) {
                (TileKind::Memory, Some(control)) => {
                    tile.write_flag(control, INTERLEAVE_BANKS, true)
                }
                _ => Ok(()),
            })?;
            self.each_shim(|shim| shim.set_column_clock(false))
        })
    }

    /// The reset is asserted with the clocks off and lifted with them on, as AMD's driver does.
    fn reset_columns(&self) -> Result<(), Error> {
        self.each_shim(|shim| shim.set_column_clock(false))?;
        self.each_shim(|shim| shim.set_column_reset(true))?;
        self.each_shim(|shim| shim.set_column_clock(true))?;
        self.each_shim(|shim| shim.set_column_reset(false))
    }

    fn reset_all_shims(&self, npi: &impl Npi) -> Result<(), Error> {
        if self.description().layout().shim.reset_enable.is_some() {
            self.each_shim(|shim| shim.set_reset_enabled(true))?;
        }
        npi.reset_shims();
        Ok(())
    }

    /// AIE1 needs stores. Later memories clear themselves, all at the same time.
    fn zero_memories(&self, wait: &mut dyn Wait) -> Result<(), Error> {
        let controls = |tile: Tile<'_, C, B>| {
            let program = tile.core().ok().and(tile.architecture().core.zeroise);
            tile.layout().zeroise.into_iter().chain(program)
        };
        self.each_tile(|tile| match tile.layout().zeroise {
            Some(_) => controls(tile).try_for_each(|at| tile.write_flag(at, ZEROISE, true)),
            None => (tile.data_memory().into_iter().chain(tile.program_memory()))
                .try_for_each(|memory| memory.fill(Bytes(0), memory.size(), 0)),
        })?;
        self.each_tile(|tile| {
            let late = tile.timeout(Awaited::MemoryCleared);
            controls(tile).try_for_each(|at| tile.poll(at, (ZEROISE, 0), wait, late))
        })
    }

    /// The isolation bits for the sides of `tile` that face out of the array's columns.
    fn edges(&self, tile: TileId) -> u32 {
        let edge =
            |side| u32::from(self.description().neighbour(tile, side).is_none()) << side as u8;
        edge(Compass::West) | edge(Compass::East)
    }

    pub(super) fn each_shim(
        &self,
        mut action: impl FnMut(Shim<'_, C, B>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        (0..self.description().columns()).try_for_each(|col| action(self.shim(Col(col))?))
    }

    fn each_tile(
        &self,
        mut action: impl FnMut(Tile<'_, C, B>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.description().tiles().try_for_each(|id| action(self.tile(id)?))
    }
}
