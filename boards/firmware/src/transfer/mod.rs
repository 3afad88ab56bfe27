//! ND_MEMCPY: transfers that overlap across channels and queue up on one.

mod lane;
mod rows;
mod shim;

use core::ops::Range;

use aie_hal::aql::command::{Channel, NdMemcpy, Owed};
use aie_hal::aql::{Dimension, NdShape, Status};
use aie_hal::{DeviceAddr, Words};

use self::lane::{Lane, LaneId};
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

/// A row that the hardware has, and that no line holds yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StartedRow {
    id: LaneId,
    row: DeviceAddr,
    bytes: u32,
}

/// The packets of one channel, oldest first.
#[derive(Clone, Copy, Debug)]
struct Line {
    lane: Lane,
    head: Option<Slot>,
    tail: Slot,
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Transfers {
    /// The channels that hold a packet.
    busy: u128,
    /// The shim channels that were stopped in mid-transfer. They take nothing until their shim is
    /// reset, which is the only way to empty an AIE1 channel.
    stopped: u128,
    lines: [Line; LaneId::COUNT],
    /// Every slot of every ring may hold a transfer.
    jobs: [Job; Slot::TABLE],
}

impl Transfers {
    pub(crate) const IDLE: Self = {
        let shape = NdShape { row_bytes: 0, outer: [Dimension { count: 0, stride: 0 }; 3] };
        let job = Job { ticket: Ticket::BLANK, first_row: DeviceAddr(0), shape, next: None };
        let line = Line { lane: Lane::IDLE, head: None, tail: Ticket::BLANK.slot };
        Self { busy: 0, stopped: 0, lines: [line; LaneId::COUNT], jobs: [job; Slot::TABLE] }
    };

    #[inline(always)]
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
        let id = LaneId::of(channel)?;
        let (first_row, _) = heap.resolve(board, buffer, shape.extent())?;
        rows::check(&shape, first_row)?;

        if self.append(id, Job { ticket, first_row, shape, next: None }) {
            self.lines[id.index()].lane.begin(&shape, first_row);
            self.advance(board, queues, id);
        } else {
            board.log(Event::ChannelBusy(channel));
        }
        Ok(())
    }

    /// Puts a job at the end of a channel's line, and says whether it is also the first.
    #[inline(always)]
    fn append(&mut self, id: LaneId, job: Job) -> bool {
        let (line, slot) = (&mut self.lines[id.index()], job.ticket.slot);
        self.jobs[slot.index()] = job;
        let ahead = core::mem::replace(&mut line.tail, slot);
        if line.head.is_some() {
            self.jobs[ahead.index()].next = Some(slot);
            return false;
        }
        line.head = Some(slot);
        self.busy |= id.bit();
        true
    }

    /// Gives one row to an idle shim channel, before any bookkeeping. `None` if it did not, and
    /// `Some(None)` if the row has already moved; otherwise the row must be
    /// [adopted](Self::adopt).
    #[inline(always)]
    pub(crate) fn start_row(
        &mut self,
        board: &impl Board,
        channel: Channel,
        row: DeviceAddr,
        bytes: u32,
    ) -> Option<Option<StartedRow>> {
        let id = LaneId::of(channel).ok()?;
        let (shim, line) = (id.shim()?, &mut self.lines[id.index()]);
        rows::check(&NdShape::linear(bytes), row).ok()?;
        if line.head.is_some() || self.stopped != 0 {
            return None;
        }
        let finished = line.lane.start_row(board, shim, row, bytes)?;
        Some((!finished).then_some(StartedRow { id, row, bytes }))
    }

    /// Takes over the packet of a row that is under way.
    #[inline(always)]
    pub(crate) fn adopt(&mut self, StartedRow { id, row, bytes }: StartedRow, ticket: Ticket) {
        self.append(id, Job { ticket, first_row: row, shape: NdShape::linear(bytes), next: None });
    }

    /// Stops a channel, if the hardware has been given any of its first packet.
    #[cold]
    fn stop(&mut self, board: &impl Board, id: LaneId) {
        if self.lines[id.index()].lane.started {
            id.stop(board);
            self.stopped |= id.col().map_or(0, |_| id.bit());
        }
    }

    /// Gives each busy channel a turn.
    #[inline(never)]
    pub(crate) fn poll(&mut self, board: &impl Board, queues: &mut Queues) -> Activity {
        let mut moved = self.stopped != 0 && self.reset_stopped_shims(board);
        for id in LaneId::each(self.busy) {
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
    fn advance(&mut self, board: &impl Board, queues: &mut Queues, id: LaneId) -> bool {
        let line = &mut self.lines[id.index()];
        let Some(head) = line.head.filter(|_| self.stopped & id.bit() == 0) else { return false };
        let job = &self.jobs[head.index()];
        match line.lane.advance(board, id, &job.shape) {
            Ok(Turn::Waiting) => return false,
            Ok(Turn::Progress) => {}
            Ok(Turn::Done) => {
                queues.complete(board, job.ticket, Ok(()));
                self.promote(id, job.next);
            }
            Err(status) => self.remove(board, queues, id, status, &|job| job.slot == head),
        }
        true
    }

    /// Makes `head` the channel's first packet.
    #[inline(always)]
    fn promote(&mut self, id: LaneId, head: Option<Slot>) {
        let line = &mut self.lines[id.index()];
        line.head = head;
        match head.map(|head| &self.jobs[head.index()]) {
            Some(job) => line.lane.begin(&job.shape, job.first_row),
            None => self.busy &= !id.bit(),
        }
    }

    /// Fails those of a channel's packets that are `doomed`, stopping the channel if need be.
    #[cold]
    fn remove(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        id: LaneId,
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
        for id in LaneId::each(self.busy) {
            self.remove(board, queues, id, Status::CANCELLED, &doomed);
        }
        self.reset_stopped_shims(board);
    }

    /// Cancels every transfer through the shims of `cols`.
    pub(crate) fn cancel_columns(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        cols: Range<u8>,
    ) {
        for id in LaneId::each(self.busy).filter(|id| id.col().is_some_and(|c| cols.contains(&c.0)))
        {
            self.remove(board, queues, id, Status::CANCELLED, &|_| true);
        }
    }

    /// Cancels every transfer through the programmable logic.
    pub(crate) fn cancel_pl(&mut self, board: &impl Board, queues: &mut Queues) {
        for id in LaneId::each(self.busy).filter(|id| id.col().is_none()) {
            self.remove(board, queues, id, Status::CANCELLED, &|_| true);
        }
    }

    pub(crate) fn shims_were_reset(&mut self, cols: Range<u8>) {
        for id in LaneId::each(self.stopped) {
            if id.col().is_some_and(|col| cols.contains(&col.0)) {
                self.stopped &= !id.bit();
            }
        }
    }

    /// Resets each shim that has a stopped channel and no other at work. Says whether any was.
    #[cold]
    pub(crate) fn reset_stopped_shims(&mut self, board: &impl Board) -> bool {
        let before = self.stopped;
        for id in LaneId::each(before) {
            let at_rest = |other: LaneId| {
                let line = &self.lines[other.index()];
                !(line.head.is_some() && line.lane.started)
                    && other.shim().is_some_and(|shim| shim.load(board).is_ok_and(|l| l.held == 0))
            };
            if self.stopped & id.bit() != 0
                && LaneId::each(id.siblings() & !self.stopped).all(at_rest)
                && id.col().is_some_and(|col| array::reset_shim_in_place(board, col).is_ok())
            {
                self.stopped &= !id.siblings();
            }
        }
        self.stopped != before
    }

    /// What the packets on `channel` have yet to move, and what the board knows of descriptors that
    /// the host pushed itself.
    pub(crate) fn owed(&self, board: &impl Board, channel: Channel) -> Result<Owed, Status> {
        let id = LaneId::of(channel)?;
        let Line { lane, head, .. } = self.lines[id.index()];
        let mut shapes = core::iter::successors(head, |job| self.jobs[job.index()].next)
            .map(|job| self.jobs[job.index()].shape);
        let words = |shape: NdShape, rows: u64| rows.saturating_mul((shape.row_bytes / 4).into());
        let first = shapes.next();
        let of_first = |rows| first.map_or(0, |shape| words(shape, rows));

        // What the hardware holds, and the most that this can be.
        let (holds_any, at_most) = match id.shim() {
            _ if self.stopped & id.bit() != 0 => (false, 0),
            Some(shim) => shim.load(board).map(|l| (l.held != 0, of_first(l.held.into())))?,
            None => (first.is_some() && lane.moving != 0, u64::from(lane.moving / 4)),
        };
        let held = if holds_any { board.words_left(channel) } else { Some(Words(0)) };
        let handed_over = (u64::from(lane.row_done) + u64::from(lane.moving)) / 4;
        let waiting = shapes
            .fold(of_first(lane.rows.left).saturating_sub(handed_over), |sum, s| {
                sum.saturating_add(words(s, s.rows()))
            });
        let words = Words(waiting.saturating_add(held.map_or(at_most, |held| held.0)));
        Ok(Owed { words, exact: held.is_some() })
    }
}
