//! Running a stream on a bus, all at once or an operation at a time.

use super::{Cursor, Error, ErrorKind, Op, Payload, Source, Transaction};
use crate::bus::{Bus, BusError};
use crate::wait::Wait;
use crate::{Col, RegAddr};

/// What [`Transaction::step`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<S: Source> {
    /// One operation ran, and the cursor is past it.
    Ran,
    /// A poll of this register is still unsatisfied. The cursor has not moved: step again later.
    Blocked(RegAddr),
    /// The operation needs more than a bus, so it is left to the caller, as the stream has it.
    /// The cursor is past it.
    Deferred(Op<S>),
    /// No operation is left.
    Finished,
}

/// Block writes reach the bus through a stack buffer of this many words.
const PIECE: usize = 64;

impl<S: Source> Transaction<S> {
    /// Runs the whole stream with its first column at `first`. All polls share `wait`.
    ///
    /// Nothing is written unless [`check`](Self::check) passes.
    ///
    /// # Errors
    /// As [`check`](Self::check), or if the bus fails or a poll outlasts `wait`.
    pub fn replay(
        &self,
        bus: &(impl Bus + ?Sized),
        first: Col,
        mut wait: impl Wait,
    ) -> Result<(), Error> {
        self.check(first)?;
        let mut cursor = self.start();
        loop {
            let offset = cursor.offset();
            let failure = match self.step(&mut cursor, bus, first, &mut wait)? {
                Step::Ran => continue,
                Step::Finished => return Ok(()),
                Step::Blocked(address) => ErrorKind::Bus(BusError::Timeout(address)),
                Step::Deferred(op) => ErrorKind::NotReplayable(op.opcode()),
            };
            return Err(failure.at(offset));
        }
    }

    /// Checks that every operation decodes, needs nothing but a bus, and stays inside one of the
    /// tiles that the header declares. Whether the device has those tiles is for the caller to see.
    ///
    /// # Errors
    /// If an operation is damaged, needs more than a bus, or leaves the stream's tiles.
    pub fn check(&self, first: Col) -> Result<(), Error> {
        let mut cursor = self.start();
        while self.check_next(&mut cursor, first)? {}
        Ok(())
    }

    /// [`check`](Self::check) for the one operation at `cursor`. Returns `false` at the end.
    ///
    /// # Errors
    /// If an operation is damaged, needs more than a bus, or leaves the stream's tiles.
    pub fn check_next(&self, cursor: &mut Cursor, first: Col) -> Result<bool, Error> {
        let offset = cursor.offset();
        let Some(op) = self.next_op(cursor)? else { return Ok(false) };
        match op {
            Op::Write { address, .. }
            | Op::MaskedWrite { address, .. }
            | Op::Poll { address, .. } => self.place(address, 1, first).map(drop),
            Op::BlockWrite { address, data } => {
                self.place(address, data.len() / 4, first).map(drop)
            }
            Op::NoOp | Op::Preempt { .. } => Ok(()),
            _ => Err(ErrorKind::NotReplayable(op.opcode())),
        }
        .map_err(|kind| kind.at(offset))?;
        Ok(true)
    }

    /// Runs the operation at `cursor`, checking its address afresh. On an error the cursor stays.
    ///
    /// With [`NoWait`](crate::wait::NoWait) a poll reads its register once and never blocks.
    ///
    /// # Errors
    /// If the operation is damaged or leaves the stream's tiles, or the bus fails.
    #[inline]
    pub fn step(
        &self,
        cursor: &mut Cursor,
        bus: &(impl Bus + ?Sized),
        first: Col,
        mut wait: impl Wait,
    ) -> Result<Step<S>, Error> {
        let (offset, mut next) = (cursor.offset(), *cursor);
        let Some(op) = self.next_op(&mut next)? else { return Ok(Step::Finished) };
        let place = |address, words| self.place(address, words, first).map_err(|k| k.at(offset));
        let outcome = match op {
            Op::Write { address, value } => bus.write(place(address, 1)?, value),
            Op::BlockWrite { address, data } => {
                write_block(bus, place(address, data.len() / 4)?, data)
            }
            Op::MaskedWrite { address, mask, value } => {
                bus.write_masked(place(address, 1)?, mask, value)
            }
            Op::Poll { address, mask, value, .. } => {
                match bus.poll(place(address, 1)?, mask, value, &mut wait) {
                    Err(BusError::Timeout(address)) => return Ok(Step::Blocked(address)),
                    outcome => outcome,
                }
            }
            Op::NoOp | Op::Preempt { .. } => Ok(()),
            _ => {
                *cursor = next;
                return Ok(Step::Deferred(op));
            }
        };
        outcome.map_err(|error| ErrorKind::Bus(error).at(offset))?;
        *cursor = next;
        Ok(Step::Ran)
    }

    #[inline]
    fn place(&self, address: RegAddr, words: usize, first: Col) -> Result<RegAddr, ErrorKind> {
        u32::try_from(words)
            .ok()
            .and_then(|words| self.header().target.relocate(address, words, first))
            .ok_or(ErrorKind::BadAddress(address))
    }
}

/// The block lies inside one tile, so its addresses do not overflow.
fn write_block(
    bus: &(impl Bus + ?Sized),
    address: RegAddr,
    data: Payload<impl Source>,
) -> Result<(), BusError> {
    let (mut words, mut piece) = (data.words(), [0; PIECE]);
    for done in (0..words.len()).step_by(PIECE) {
        let piece = &mut piece[..words.len().min(PIECE)];
        piece.iter_mut().zip(&mut words).for_each(|(slot, word)| *slot = word);
        bus.write_block(RegAddr(address.0 + 4 * done as u32), piece)?;
    }
    Ok(())
}
