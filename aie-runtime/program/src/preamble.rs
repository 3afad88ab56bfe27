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
    /// Whether its jobs leave anything for later ones. A PDI may, unless the user says not.
    pub fn has_state(&self) -> bool {
        match &self.dataflow {
            None if self.pdi.is_some() => !self.is_stateless,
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

    /// The tile and offset of the mark: the last lock that its first shim with any leaves unused.
    fn mark(&self) -> Option<(TileId, u32)> {
        if self.is_empty() || self.pdi.is_some() && !self.has_state() {
            return None;
        }
        let col = self.columns.clone().map(Col).find(|&col| self.chip.has_shim_dma(col))?;
        let (tile, locks) = (TileId::shim(col), TILES.layout().shim_noc.locks?);
        let sets = |step: &Step, at: u32| match &step.action {
            Action::Write(range) => (at.wrapping_sub(step.offset) as usize) < range.len(),
            _ => step.offset == at,
        };
        let is_free = |&at: &u32| !self.steps.iter().any(|it| it.tile == tile && sets(it, at));
        let mut all =
            (0..locks.count.into()).map(|n: u32| locks.state + n * LockLayout::VALUE_STRIDE);
        // A saved image has a value for every lock, though it uses few.
        let last = all.clone().next_back().filter(|_| self.pdi.is_none());
        Some((tile, all.rfind(is_free).or(last)?))
    }

    /// The register of the mark in the whole array, if the design has one.
    pub fn mark_address(&self) -> Option<RegAddr> {
        self.mark().and_then(|(tile, offset)| self.chip.address(tile, offset))
    }

    /// The design with a step that clears its mark. A PDI that gains one is written anew.
    pub fn marked(&self) -> Self {
        let Some((tile, offset)) = self.mark() else { return self.clone() };
        let clear = Step { tile, offset, action: Action::Modify { mask: u32::MAX, value: 0 } };
        let steps = std::iter::once(clear).chain(self.steps.iter().cloned()).collect();
        Self { steps, pdi: None, ..self.clone() }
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
    ///
    /// # Errors
    /// If the tile or the word does not exist, or the stream stores the word as part of a block.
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
