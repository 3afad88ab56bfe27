//! Packets that take more than one turn. Each holds up its own queue and no other.
//!
//! To add one, write a type with `start` and `advance` under `function/`, give it a variant of
//! [`Task`], and start it from `function::start_task`.

use aie_hal::aql::{Packet, Status, bram};
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use crate::function::{barrier, bulk, cancel, load, lock, storage, transaction, user};
use crate::heap::Heap;
use crate::processor::State;
use crate::queue::{Completion, Ticket};
use crate::shared::{Fields, slot};
use crate::{Activity, Board, Turn};

/// What a packet function works with.
pub(crate) struct Context<'a, B> {
    pub(crate) board: &'a B,
    pub(crate) ticket: Ticket,
    pub(crate) heap: Heap,
    pub(crate) state: &'a mut State,
}

impl<'a, B: Board> Context<'a, B> {
    /// The `len` bytes at `address` in the queue's heap, and their device address.
    #[inline(never)]
    pub(crate) fn resolve(
        &self,
        address: HostAddr,
        len: Bytes,
    ) -> Result<(DeviceAddr, View<'a>), Status> {
        self.heap.resolve(self.board, address, len)
    }

    /// A copy to hand to a function that is not inlined, so that this one can stay in registers.
    pub(crate) fn reborrow(&mut self) -> Context<'_, B> {
        Context { state: self.state, ..*self }
    }

    /// Finds the packet's completion signal.
    #[inline(always)]
    pub(crate) fn arm(&mut self, packet: &Packet) -> Result<(), Status> {
        if let Some(signal) = self.heap.signal(self.board, packet.completion())? {
            self.ticket.completion = Completion::Signal(signal);
            if self.ticket.timed
                && let Some(signal) = signal.view(self.board)
            {
                signal.set(bram::signal::START, self.board.ticks());
            }
        }
        Ok(())
    }

    /// Stores the packet's return field.
    pub(crate) fn reply(&self, value: u64) {
        self.ticket.store(self.board, slot::RETURN, value);
    }

    /// See [`Copier::copy`](crate::copier::Copier::copy).
    pub(crate) fn copy(
        &mut self,
        target: DeviceAddr,
        source: DeviceAddr,
        bytes: u32,
    ) -> Result<Turn, Status> {
        self.state.copier.copy(self.board, self.ticket.queue, target, source, bytes)
    }
}

/// The state of a long-running function between its turns.
#[derive(Debug)]
pub(crate) enum Task {
    Barrier(barrier::Wait),
    Lock(lock::Locking),
    Load(load::Load),
    Transaction(transaction::Replay),
    Cancel(cancel::Cancelling),
    Bulk(bulk::Bulk),
    Storage(storage::Feeding),
    User(user::UserCall),
}

impl Task {
    /// Does one turn, of some microseconds on a board.
    fn advance(&mut self, cx: &mut Context<'_, impl Board>) -> Result<Turn, Status> {
        match self {
            Self::Barrier(task) => task.advance(cx),
            Self::Lock(task) => task.advance(cx),
            Self::Load(task) => task.advance(cx),
            Self::Transaction(task) => task.advance(cx),
            Self::Cancel(task) => task.advance(cx),
            Self::Bulk(task) => task.advance(cx),
            Self::Storage(task) => task.advance(cx),
            Self::User(task) => task.advance(cx),
        }
    }
}

/// A task, its packet, and the heap as it was when the packet started.
#[derive(Debug)]
pub(crate) struct Running {
    pub(crate) task: Task,
    pub(crate) ticket: Ticket,
    pub(crate) heap: Heap,
}

impl Running {
    /// Does one turn. `None` once the packet has been completed.
    #[inline(never)]
    pub(crate) fn advance(&mut self, board: &impl Board, state: &mut State) -> Option<Activity> {
        let Self { ref mut task, ticket, heap } = *self;
        let end = if state.queues[ticket.queue].is_cancelled(ticket.index) {
            Err(Status::CANCELLED)
        } else {
            match task.advance(&mut Context { board, ticket, heap, state }) {
                Ok(Turn::Progress) => return Some(Activity::Progress),
                // Only a barrier has no deadline.
                Ok(Turn::Waiting) if matches!(task, Task::Barrier(_)) => {
                    return Some(Activity::Blocked);
                }
                Ok(Turn::Waiting) => return Some(Activity::Waiting),
                Ok(Turn::Done) => Ok(()),
                Err(status) => Err(status),
            }
        };
        state.copier.release(board.copy_engine(), ticket.queue);
        state.queues.complete(board, ticket, end);
        None
    }
}
