//! ND_MEMCPY: transfers that overlap across channels and queue up on one.

mod feeder;
pub(crate) mod pl;
mod rows;
mod shim;

use core::ops::Range;

use aie_hal::aql::command::{Channel, NdMemcpy, Owed, ReserveChannel};
use aie_hal::aql::{Dimension, NdShape, Status};
use aie_hal::{DeviceAddr, Words};

use self::feeder::{ChannelIndex, Feeder};
use crate::heap::Heap;
use crate::queue::{QueueId, Queues, Slot, Ticket};
use crate::{Activity, Board, Event, Turn, array};

/// A packet that a channel holds.
#[derive(Clone, Copy, Debug)]
struct Job {
    ticket: Ticket,
    first_row: DeviceAddr,
    shape: NdShape,
    /// The one behind it on its channel.
    next: Option<Slot>,
}

/// The packets of one channel, oldest first.
#[derive(Clone, Copy, Debug)]
struct Line {
    feeder: Feeder,
    head: Option<Slot>,
    tail: Slot,
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Transfers {
    /// The channels that hold a packet.
    busy: u128,
    /// The shim channels that were stopped in mid-transfer. They take nothing until their shim is
    /// reset, which is the only way to empty a shim's channel.
    stopped: u128,
    /// The shim channels that a host uses even while they read as idle.
    reserved: u128,
    lines: [Line; ChannelIndex::COUNT],
    /// Every slot of every ring may hold a transfer.
    jobs: [Job; Slot::TABLE],
}

impl Transfers {
    pub(crate) const IDLE: Self = {
        let shape = NdShape { row_bytes: 0, outer: [Dimension { count: 0, stride: 0 }; 3] };
        let job = Job { ticket: Ticket::BLANK, first_row: DeviceAddr(0), shape, next: None };
        let line = Line { feeder: Feeder::IDLE, head: None, tail: Ticket::BLANK.slot };
        Self {
            busy: 0,
            stopped: 0,
            reserved: 0,
            lines: [line; ChannelIndex::COUNT],
            jobs: [job; Slot::TABLE],
        }
    };

    pub(crate) fn is_busy(&self) -> bool {
        self.busy | self.stopped != 0
    }

    /// Checks a packet and puts it in line. It is completed from here on.
    #[inline(always)]
    pub(crate) fn submit(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        heap: &Heap,
        ticket: Ticket,
        NdMemcpy { channel, buffer, shape }: NdMemcpy,
    ) -> Result<(), Status> {
        let id = ChannelIndex::of(board, channel)?;
        let first_row = heap.locate(board, buffer, shape.extent())?;
        rows::check(&shape, first_row)?;

        if self.append(id, Job { ticket, first_row, shape, next: None }) {
            self.lines[id.index()].feeder.begin(&shape, first_row);
            self.advance(board, queues, id);
            if self.lines[id.index()].head.is_some() {
                self.busy |= id.bit();
            }
        } else {
            board.log(Event::ChannelBusy(channel));
        }
        Ok(())
    }

    /// Puts a job at the end of a channel's line, and says whether it is also the first.
    #[inline(always)]
    fn append(&mut self, id: ChannelIndex, job: Job) -> bool {
        let (line, slot) = (&mut self.lines[id.index()], job.ticket.slot);
        self.jobs[slot.index()] = job;
        let ahead = core::mem::replace(&mut line.tail, slot);
        if line.head.is_some() {
            self.jobs[ahead.index()].next = Some(slot);
            return false;
        }
        line.head = Some(slot);
        true
    }

    /// Stops a channel, if the hardware has been given any of its first packet.
    #[cold]
    fn stop(&mut self, board: &impl Board, id: ChannelIndex) {
        if self.lines[id.index()].feeder.started {
            id.stop(board);
            self.stopped |= if id.is_shim() { id.bit() } else { 0 };
        }
    }

    /// Gives each busy channel a turn.
    #[inline(never)]
    pub(crate) fn poll(&mut self, board: &impl Board, queues: &mut Queues) -> Activity {
        let mut moved = self.stopped != 0 && self.reset_stopped_shims(board);
        for id in ChannelIndex::each(self.busy) {
            moved |= self.advance(board, queues, id);
        }
        match (moved, self.busy) {
            (true, _) => Activity::Progress,
            (false, 0) => Activity::Idle,
            (false, _) => Activity::Blocked,
        }
    }

    /// Gives one channel a turn, and says whether anything happened.
    #[inline(never)]
    fn advance(&mut self, board: &impl Board, queues: &mut Queues, id: ChannelIndex) -> bool {
        let line = &mut self.lines[id.index()];
        let Some(head) = line.head else { return false };
        if self.stopped != 0 {
            core::hint::cold_path();
            if self.stopped & id.bit() != 0 {
                return false;
            }
        }
        let job = &mut self.jobs[head.index()];
        match line.feeder.advance(board, id, &mut job.shape) {
            Ok(Turn::Waiting) => return false,
            Ok(Turn::Progress) => {}
            Ok(Turn::Done) => {
                queues.succeed(board, &job.ticket);
                let next = job.next;
                self.promote(id, next);
            }
            Err(status) => self.remove(board, queues, id, status, &|job| job.slot == head),
        }
        true
    }

    /// Makes `head` the channel's first packet.
    #[inline(always)]
    fn promote(&mut self, id: ChannelIndex, head: Option<Slot>) {
        let line = &mut self.lines[id.index()];
        line.head = head;
        match head.map(|head| &self.jobs[head.index()]) {
            Some(job) => line.feeder.begin(&job.shape, job.first_row),
            None => self.busy &= !id.bit(),
        }
    }

    /// Fails those of a channel's packets that are `doomed`, stopping the channel if need be.
    #[cold]
    fn remove(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        id: ChannelIndex,
        status: Status,
        doomed: &dyn Fn(&Ticket) -> bool,
    ) {
        let (mut kept, mut rest): (Option<Slot>, _) = (None, self.lines[id.index()].head);
        while let Some(job) = rest {
            let Job { ticket, next, .. } = self.jobs[job.index()];
            rest = next;
            if !doomed(&ticket) {
                kept = Some(job);
                self.lines[id.index()].tail = job;
                continue;
            }
            if let Some(kept) = kept {
                self.jobs[kept.index()].next = next;
            } else {
                self.stop(board, id);
                self.promote(id, next);
            }
            queues.complete(board, ticket, Err(status));
        }
    }

    /// Cancels the transfers among the `packets` of `queue`.
    pub(crate) fn cancel(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        queue: QueueId,
        packets: Range<u64>,
    ) {
        let doomed = |ticket: &Ticket| ticket.queue == queue && packets.contains(&ticket.index);
        for id in ChannelIndex::each(self.busy) {
            self.remove(board, queues, id, Status::CANCELLED, &doomed);
        }
        self.reset_stopped_shims(board);
    }

    /// Stops a shim channel, whoever has been feeding it.
    pub(crate) fn stop_channel(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        channel: Channel,
    ) -> Result<(), Status> {
        let id = ChannelIndex::of(board, channel)?;
        let shim = id.shim(board).ok_or(Status::BAD_ARGUMENT)?;
        shim.disable(board)?;
        self.stopped |= id.bit();
        self.reserved &= !id.bit();
        self.remove(board, queues, id, Status::CANCELLED, &|_| true);
        self.reset_stopped_shims(board);
        Ok(())
    }

    /// Begins or ends a reservation, and says whether the channel may be fed.
    pub(crate) fn reserve(
        &mut self,
        board: &impl Board,
        ReserveChannel { channel, reserved }: ReserveChannel,
    ) -> Result<bool, Status> {
        let id = ChannelIndex::of(board, channel)?;
        id.col(board).ok_or(Status::BAD_ARGUMENT)?;
        if !reserved {
            self.reserved &= !id.bit();
        }
        self.reset_stopped_shims(board);
        let is_ready = self.stopped & id.bit() == 0;
        if reserved && is_ready {
            self.reserved |= id.bit();
        }
        Ok(is_ready)
    }

    /// Cancels every transfer through the shims of `cols`, and ends their reservations.
    #[inline(never)]
    pub(crate) fn cancel_columns(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        cols: Range<u8>,
    ) {
        let in_cols = |id: &ChannelIndex| id.col(board).is_some_and(|col| cols.contains(&col.0));
        for id in ChannelIndex::each(self.busy | self.reserved).filter(in_cols) {
            self.reserved &= !id.bit();
            self.remove(board, queues, id, Status::CANCELLED, &|_| true);
        }
    }

    /// Cancels every transfer through the programmable logic.
    pub(crate) fn cancel_pl(&mut self, board: &impl Board, queues: &mut Queues) {
        for id in ChannelIndex::each(self.busy).filter(|id| !id.is_shim()) {
            self.remove(board, queues, id, Status::CANCELLED, &|_| true);
        }
    }

    pub(crate) fn shims_were_reset(&mut self, board: &impl Board, cols: Range<u8>) {
        for id in ChannelIndex::each(self.stopped) {
            if id.col(board).is_some_and(|col| cols.contains(&col.0)) {
                self.stopped &= !id.bit();
            }
        }
    }

    /// Resets each shim that has a stopped channel and no other at work. Says whether any was.
    #[cold]
    pub(crate) fn reset_stopped_shims(&mut self, board: &impl Board) -> bool {
        let before = self.stopped;
        for id in ChannelIndex::each(before) {
            let at_rest = |other: ChannelIndex| {
                let line = &self.lines[other.index()];
                self.reserved & other.bit() == 0
                    && !(line.head.is_some() && line.feeder.started)
                    && other.shim(board).is_some_and(|shim| shim.held(board) == Ok(0))
            };
            if self.stopped & id.bit() != 0
                && ChannelIndex::each(id.siblings() & !self.stopped).all(at_rest)
                && id.col(board).is_some_and(|col| array::reset_shim_in_place(board, col).is_ok())
            {
                self.stopped &= !id.siblings();
            }
        }
        self.stopped != before
    }

    /// What the packets on `channel` have yet to move, and what the board knows of descriptors that
    /// the host pushed itself.
    pub(crate) fn owed(&self, board: &impl Board, channel: Channel) -> Result<Owed, Status> {
        let id = ChannelIndex::of(board, channel)?;
        let Line { feeder, head, .. } = self.lines[id.index()];
        let mut shapes = core::iter::successors(head, |job| self.jobs[job.index()].next)
            .map(|job| self.jobs[job.index()].shape);
        let words = |shape: NdShape, rows: u64| rows.saturating_mul((shape.row_bytes / 4).into());
        let first = shapes.next();
        let of_first = |rows| first.map_or(0, |shape| words(shape, rows));

        // What the hardware holds, and the most that this can be.
        let (holds_any, at_most) = match id.shim(board) {
            _ if self.stopped & id.bit() != 0 => (false, 0),
            Some(shim) => shim.held(board).map(|held| (held != 0, of_first(held.into())))?,
            None => (first.is_some() && feeder.moving != 0, u64::from(feeder.moving / 4)),
        };
        let held = if holds_any { board.words_left(channel) } else { Some(Words(0)) };
        let handed_over = (u64::from(feeder.row_done) + u64::from(feeder.moving)) / 4;
        let waiting = shapes
            .fold(of_first(feeder.rows.left).saturating_sub(handed_over), |sum, s| {
                sum.saturating_add(words(s, s.rows()))
            });
        let words = Words(waiting.saturating_add(held.map_or(at_most, |held| held.0)));
        Ok(Owed { words, exact: held.is_some() })
    }
}
