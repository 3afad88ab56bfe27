//! What goes before a job's instruction stream, since an NPU may load its design again at any time.
//!
//! Parameters are simply written again. State cannot be, so a design that has some is *marked*: its
//! PDI clears a spare lock, a job sets it, and later jobs do not start unless it is still set.

use aie_hal::bus::Bus;
use aie_hal::tile::layout::LockLayout;
use aie_hal::txn::{Op, Recorder, Transaction};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, RegAddr, TileId};

use crate::config::{Action, Config, Step};
use crate::stream::{TILES, TileWrite, Tiles};
use crate::{Instructions, ProgramError, Result, Symbol, SymbolKind};

/// What a job does with its design's mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// Nothing, since there is no state.
    Ignore,
    /// It is the first to leave state.
    Set,
    /// It needs the state of earlier jobs.
    Await,
}

impl Config {
    /// Whether its jobs leave anything for later ones, as far as its names tell.
    pub fn has_state(&self) -> bool {
        match &self.dataflow {
            Some(dataflow) => dataflow.components.iter().any(|it| it.state.is_some()),
            None => self.symbols.iter().any(|symbol| symbol.kind == SymbolKind::Global),
        }
    }

    /// Whether `write` lies within a parameter, which no kernel changes.
    pub fn is_parameter(&self, write: &TileWrite) -> bool {
        let parameters = self.symbols.iter().filter(|it| it.kind == SymbolKind::Parameter);
        parameters.flat_map(Symbol::pieces).any(|(tile, offset, held)| {
            let end = offset.0 + held.end - held.start;
            tile == write.tile
                && offset <= write.offset
                && write.offset.0 + write.bytes.len() as u64 <= end
        })
    }

    /// The tile and offset of the mark: the last lock of its first shim that has any.
    fn mark(&self) -> Option<(TileId, u32)> {
        let col = self.columns.clone().map(Col).find(|&col| self.chip.has_shim_dma(col))?;
        let locks = TILES.layout().shim_noc.locks.filter(|_| self.pdi.is_none())?;
        Some((
            TileId::shim(col),
            locks.state + u32::from(locks.count - 1) * LockLayout::VALUE_STRIDE,
        ))
    }

    /// The register of the mark in the whole array. A design that came as a PDI has none.
    pub fn mark_address(&self) -> Option<RegAddr> {
        self.mark().and_then(|(tile, offset)| self.chip.address(tile, offset))
    }

    /// The design with a step that clears its mark.
    pub fn marked(&self) -> Self {
        let action = Action::Modify { mask: u32::MAX, value: 0 };
        let clear = self.mark().map(|(tile, offset)| Step { tile, offset, action });
        Self { steps: clear.into_iter().chain(self.steps.clone()).collect(), ..self.clone() }
    }

    /// `stream`, which has been checked against this design, after `mark` and `writes`.
    pub fn prepend(
        &self,
        mark: Mark,
        writes: &[TileWrite],
        stream: &Instructions,
    ) -> Result<Instructions> {
        let (header, width) = (stream.header(), self.columns.len() as u8);
        if mark == Mark::Ignore && writes.is_empty() && header.target.columns <= width {
            return Ok(stream.clone());
        }
        let recorder = Recorder::new(Vec::new(), header.version, header.target.with_columns(width));
        let tiles = Tiles::new(TILES, recorder);
        let place = self.mark().and_then(|(tile, at)| TILES.address(self.relative(tile), at));
        match (mark, place) {
            (Mark::Set, Some(address)) => tiles.bus().write(address, 1)?,
            (Mark::Await, Some(address)) => tiles.bus().poll(address, 1, 1, &mut NoWait)?,
            (Mark::Ignore, _) | (_, None) => {}
        }
        self.store(&tiles, writes)?;
        stream.rewritten(tiles.into_bus(), |op| op)
    }
}

impl Instructions {
    /// The same stream, storing `value` at `offset` in the data memory of `tile`. That is how AMD's
    /// compilers pass run-time parameters. Columns count from the design's first.
    ///
    /// Where the stream stores that word itself, the value is replaced. Otherwise it is stored first.
    pub fn with_parameter(&self, tile: TileId, offset: Bytes, value: u32) -> Result<Self> {
        let tiles =
            Tiles::new(TILES, Recorder::new(Vec::new(), self.header.version, self.header.target));
        if tile.col.0 >= self.header.target.columns {
            let cause = format!("the stream has {} columns", self.header.target.columns);
            return Err(ProgramError::Mismatch { name: format!("tile {tile}"), cause });
        }
        tiles.tile(tile)?.data_memory()?.write_word(offset, value)?;
        let own = TILES.address(tile, offset.0 as u32).unwrap_or_default();
        let is_in_block = |op: Op<&[u8]>| {
            matches!(op, Op::BlockWrite { address, data }
                if (own.0.wrapping_sub(address.0) as usize) < data.len())
        };
        if Transaction::parse(self.as_bytes())?.ops().flatten().any(is_in_block) {
            let cause = format!("the stream stores offset {:#x} as part of a block", offset.0);
            return Err(ProgramError::Mismatch { name: format!("tile {tile}"), cause });
        }
        let stream = self.rewritten(tiles.into_bus(), |op| match op {
            Op::Write { address, .. } | Op::MaskedWrite { address, .. } if address == own => {
                Op::Write { address, value }
            }
            other => other,
        })?;
        Ok(stream.unchecked())
    }
}
