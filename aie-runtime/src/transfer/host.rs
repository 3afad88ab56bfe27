//! Fills and copies that the host does itself, in wide accesses and a bounded amount at a time.

use aie_hal::Bytes;
use aie_hal::aql::command::FillPattern;
use aie_hal::image::{Piece, Pieces};
use aie_hal::mem::Pool as _;

use crate::backend::{Context, Step, Work};
use crate::error::Result;
use crate::memory::Use;

/// What passes through the host at once. It fits a core's cache, and keeps a pattern's phase.
const CHUNK: usize = 64 << 10;
/// The most that one step moves.
const STEP: usize = 1 << 20;
/// What each piece counts for at least, so that a step of tiny pieces ends too.
const PIECE_COST: usize = 64;

pub(super) struct HostFill {
    target: Use,
    chunk: Vec<u8>,
    done: usize,
}

impl HostFill {
    pub(super) fn new(target: Use, pattern: FillPattern) -> Self {
        let chunk = pattern.at(Bytes(0)).repeat(target.view().len().min(CHUNK).div_ceil(8));
        Self { target, chunk, done: 0 }
    }
}

impl Work for HostFill {
    fn step(&mut self, Context { backend, .. }: &Context<'_>) -> Result<Step> {
        let target = self.target.view();
        let end = target.len().min(self.done + STEP);
        for at in (self.done..end).step_by(CHUNK) {
            target.write(at, &self.chunk[..CHUNK.min(end - at)])?;
        }
        self.done = end;
        backend.check_health()?;
        Ok(if end == target.len() { Step::Done } else { Step::Advanced })
    }
}

pub(super) struct HostCopy {
    source: Use,
    target: Use,
    pieces: Pieces,
    /// What is left of the piece in hand.
    piece: Option<Piece>,
    chunk: Vec<u8>,
}

impl HostCopy {
    pub(super) fn new(source: Use, target: Use, pieces: Pieces) -> Self {
        Self { source, target, pieces, piece: None, chunk: Vec::new() }
    }

    /// Moves one chunk of `piece`, keeps the rest for later, and returns the chunk's size.
    fn move_chunk(&mut self, Piece { source, target, len }: Piece) -> Result<usize> {
        let (from, to) = (self.source.view(), self.target.view());
        let size = len.0.min(CHUNK as u64);
        let rest = Bytes(len.0 - size);
        // From the end if the target lies higher, so that no byte is overwritten before it is read.
        let backwards = source.is_some_and(|source| {
            let start = from.address().0 + source.0;
            (start..start + len.0).contains(&(to.address().0 + target.0))
        });
        let (now, later) = if backwards { (rest.0, 0) } else { (0, size) };

        self.chunk.resize(self.chunk.len().max(size as usize), 0);
        let chunk = &mut self.chunk[..size as usize];
        match source {
            Some(source) => from.read((source.0 + now) as usize, chunk)?,
            None => chunk.fill(0),
        }
        to.write((target.0 + now) as usize, chunk)?;

        let source = source.map(|source| Bytes(source.0 + later));
        self.piece =
            (rest.0 > 0).then_some(Piece { source, target: Bytes(target.0 + later), len: rest });
        Ok(chunk.len())
    }
}

impl Work for HostCopy {
    fn step(&mut self, Context { backend, .. }: &Context<'_>) -> Result<Step> {
        backend.heap().sync_for_cpu(self.source.view());
        let mut moved = 0;
        while moved < STEP
            && let Some(piece) = self.piece.take().or_else(|| self.pieces.next())
        {
            moved += self.move_chunk(piece)?.max(PIECE_COST);
        }
        // A link that has dropped reads as all ones, which must not pass for data.
        backend.check_health()?;
        Ok(if moved < STEP { Step::Done } else { Step::Advanced })
    }
}
