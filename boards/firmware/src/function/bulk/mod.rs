//! Fills and copies. The copy engine takes the aligned body of each stretch, and the CPU the rest.

pub(crate) mod cpu;
mod stretch;

use aie_hal::aql::Status;
use aie_hal::aql::command::{CopyBytes, CopyPlanned, Fill, Plan};
use aie_hal::image::{Piece, Pieces};
use aie_hal::{Bytes, DeviceAddr};

use self::stretch::{Source, Step, Stretch};
use crate::task::Context;
use crate::{Board, Turn, copier};

/// How many steps make a turn. The CPU moves at most [`cpu::CHUNK`] bytes in each.
const STEPS: usize = 8;

/// A fill or a copy whose operands have all been checked.
#[derive(Debug)]
pub(crate) struct Bulk {
    /// A step that waits for the copy engine.
    unfinished: Option<Step>,
    stretch: Stretch,
    /// What follows the stretch, with the addresses that its source and target count from.
    rest: Option<(Pieces, DeviceAddr, DeviceAddr)>,
}

impl Bulk {
    fn of(target: DeviceAddr, source: Source, len: Bytes) -> Self {
        Self { unfinished: None, stretch: Stretch::new(target, source, len), rest: None }
    }

    pub(crate) fn fill(cx: &Context<'_, impl Board>, fill: Fill) -> Result<Self, Status> {
        let (target, _) = cx.resolve(fill.target, fill.len)?;
        Ok(Self::of(target, Source::Pattern(fill.pattern), fill.len))
    }

    pub(crate) fn copy(cx: &Context<'_, impl Board>, copy: CopyBytes) -> Result<Self, Status> {
        let (target, _) = cx.resolve(copy.target, copy.len)?;
        let (source, _) = cx.resolve(copy.source, copy.len)?;
        Ok(Self::of(target, Source::Memory(source), copy.len))
    }

    pub(crate) fn planned(cx: &Context<'_, impl Board>, copy: CopyPlanned) -> Result<Self, Status> {
        let mut bytes = [0; Plan::BYTES];
        let (_, stored) = cx.resolve(copy.plan, Bytes(Plan::BYTES as u64))?;
        stored.read(0, &mut bytes).or(Err(Status::BAD_ADDRESS))?;
        let plan = Plan::from_bytes(bytes)?;
        let [read, written] = plan.spans();
        let (target, _) = cx.resolve(copy.target, written.end)?;
        let (source, _) = cx.resolve(copy.source, read.end)?;
        let pieces = plan.pieces(source.0, target.0).or(Err(Status::BAD_ARGUMENT))?;
        let nothing = Self::of(target, Source::Memory(source), Bytes(0));
        Ok(Self { rest: Some((pieces, source, target)), ..nothing })
    }

    pub(crate) fn advance(&mut self, cx: &mut Context<'_, impl Board>) -> Result<Turn, Status> {
        let board = cx.board;
        let memory =
            |at, len: usize| board.memory(at, Bytes(len as u64)).ok_or(Status::BAD_ADDRESS);
        for done in 0..STEPS {
            let Some(step) = self.unfinished.take().or_else(|| self.next(copier::limit(cx.board)))
            else {
                return Ok(Turn::Done);
            };
            let moved = match step {
                Step::Copy { target, source, len } => {
                    board.move_bytes(memory(target, len)?, memory(source, len)?)
                }
                Step::Fill { target, pattern, phase, len } => {
                    cpu::fill(memory(target, len)?, pattern, phase)
                }
                Step::Block { target, source, len } => match cx.copy(target, source, len)? {
                    Turn::Done => Ok(()),
                    turn => {
                        self.unfinished = Some(step);
                        return Ok(if done == 0 { turn } else { Turn::Progress });
                    }
                },
            };
            moved.or(Err(Status::BAD_ADDRESS))?;
        }
        Ok(Turn::Progress)
    }

    fn next(&mut self, limit: u32) -> Option<Step> {
        loop {
            if let Some(step) = self.stretch.next(limit) {
                return Some(step);
            }
            let (pieces, from, to) = self.rest.as_mut()?;
            let Piece { source, target, len } = pieces.next()?;
            let source = match source {
                Some(offset) => Source::Memory(DeviceAddr(from.0 + offset.0)),
                None => Source::Pattern(0u8.into()),
            };
            self.stretch = Stretch::new(DeviceAddr(to.0 + target.0), source, len);
        }
    }
}
