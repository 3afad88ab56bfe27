//! A DMA channel's registers and task queue. [`super::dma`] follows its descriptors.

use std::collections::VecDeque;
use std::sync::Arc;

use aie_hal::tile::ChannelId;
use aie_hal::{Direction, TileId};

use super::descriptor::{Decoded, Descriptor, DescriptorTable};
use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::{ControlBits, DmaLayout, Generation, Role};
use super::pattern::Pattern;

/// Tasks that can wait behind the one in progress.
const QUEUE_DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) first: u8,
    /// Runs of the chain still to come after this one.
    pub(crate) repeats: u8,
    pub(crate) wants_token: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Phase {
    #[default]
    Idle,
    /// About to read its descriptor.
    Fetch,
    /// Waiting for the descriptor's lock.
    Acquire,
    Move,
    /// Stopped until it is reset.
    Halted(Halt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    InvalidDescriptor,
    NoMemory,
    NoLock,
    NotModelled,
    /// The PL DMA met a packet that is longer than its transfer.
    Overrun,
}

pub(crate) struct Channel {
    pub(crate) tile: usize,
    /// The tile whose locks its descriptors number first. For a memory tile that lies to the west.
    first_lock_tile: usize,
    pub(crate) id: ChannelId,
    pub(crate) role: Role,
    /// `None` for the PL DMA, which has no descriptors.
    pub(crate) layout: Option<&'static DmaLayout>,
    pub(crate) bits: ControlBits,
    /// S2MM: the inlet that it reads. MM2S: the route that it feeds. Made on first use.
    pub(crate) link: Option<u16>,
    /// MM2S: the inlet and the index of a channel, if its route is known to lead only there.
    pub(crate) peer: Option<(u16, u16)>,
    /// It is in the fabric's list of that name.
    pub(crate) holding_back: bool,
    /// An injected fault, which outlasts resets.
    stalled: bool,
    control: u32,
    /// What those two allow, worked out when they change.
    enabled: bool,
    unhindered: bool,
    pub(crate) state: ChannelState,
}

/// What the channel's reset bit clears.
#[derive(Default)]
pub(crate) struct ChannelState {
    pub(crate) queue: VecDeque<Task>,
    /// The last value written to the queue register.
    pub(crate) pushed: u32,
    pub(crate) overflowed: bool,
    pub(crate) task: Option<Task>,
    pub(crate) phase: Phase,
    /// The number of the descriptor in progress, and the copy that the channel took of it.
    pub(crate) number: u8,
    pub(crate) transfer: Descriptor,
    pub(crate) pattern: Option<Arc<Pattern>>,
    /// Where the transfer starts: in system memory for a shim, else in the arena.
    pub(crate) base: u64,
    pub(crate) header: Option<u32>,
    pub(crate) moved: u32,
    /// Task-complete tokens that nobody has taken yet.
    pub(crate) tokens: u32,
}

impl ChannelState {
    /// Where the next word of a transfer with no pattern lies.
    #[inline(always)]
    pub(crate) fn address(&self) -> u64 {
        self.base + 4 * u64::from(self.moved)
    }

    /// The bytes of the arena that hold the next `words` of a tile's transfer. For a pattern that
    /// is all that it spans.
    #[inline(always)]
    pub(crate) fn extent(&self, words: u32) -> std::ops::Range<usize> {
        let (first, len) = match self.pattern {
            None => (self.moved as usize, words as usize),
            Some(_) => (0, self.transfer.span as usize),
        };
        let start = self.base as usize + 4 * first;
        start..start + 4 * len
    }
}

impl Channel {
    pub(crate) fn new(tile: usize, id: ChannelId, role: Role, layout: &'static DmaLayout) -> Self {
        let mut channel = Self {
            first_lock_tile: tile - usize::from(role == Role::Memory),
            id,
            role,
            layout: Some(layout),
            bits: layout.bits,
            ..Self::pl(tile, id.direction)
        };
        channel.set_control(0);
        channel
    }

    /// A channel of the PL DMA. Like any AXI DMA, it stops receiving at the end of a packet.
    pub(crate) fn pl(tile: usize, direction: Direction) -> Self {
        Self {
            tile,
            first_lock_tile: tile,
            id: ChannelId::new(direction, 0),
            role: Role::Shim,
            layout: None,
            bits: ControlBits { finish_on_last: 1, ..ControlBits::default() },
            link: None,
            peer: None,
            holding_back: false,
            stalled: false,
            control: 1,
            enabled: true,
            unhindered: true,
            state: ChannelState::default(),
        }
    }

    pub(crate) fn power_up(&mut self) {
        self.set_control(0);
        self.state = ChannelState::default();
    }

    #[inline]
    pub(crate) fn control(&self) -> u32 {
        self.control
    }

    fn set_control(&mut self, value: u32) {
        self.control = value;
        self.enabled = value & (self.bits.enable | self.bits.reset) == self.bits.enable;
        self.unhindered = self.enabled && value & self.bits.pause == 0 && !self.stalled;
    }

    pub(crate) fn set_stalled(&mut self, stalled: bool) {
        self.stalled = stalled;
        self.set_control(self.control);
    }

    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Whether it has a descriptor and its lock, and nothing holds it back.
    #[inline]
    pub(crate) fn can_move(&self) -> bool {
        matches!(self.state.phase, Phase::Move) && self.unhindered
    }

    #[inline]
    pub(crate) fn finishes_on_last(&self) -> bool {
        self.control & self.bits.finish_on_last != 0
    }

    /// Whether each packet's header chooses its descriptor. A task then counts packets.
    #[inline]
    pub(crate) fn is_out_of_order(&self) -> bool {
        self.control & self.bits.out_of_order != 0 && self.id.direction == Direction::S2mm
    }

    #[inline]
    pub(crate) fn awaits_header(&self) -> bool {
        self.is_out_of_order() && self.state.phase == Phase::Fetch
    }

    #[inline]
    pub(crate) fn remaining(&self) -> u32 {
        self.state.transfer.words - self.state.moved
    }

    pub(crate) fn has_work(&self) -> bool {
        self.state.phase != Phase::Idle || !self.state.queue.is_empty()
    }

    /// Fetches descriptor `number`, if that has passed the checks of this channel before.
    #[inline(always)]
    pub(crate) fn fetch_again(
        &mut self,
        index: usize,
        table: &DescriptorTable,
        number: u8,
    ) -> bool {
        let Some(Decoded { descriptor, pattern, checked: Some(checked), .. }) = table.known(number)
        else {
            return false;
        };
        let is_known = checked.by == (index as u32, self.control);
        if is_known {
            let state = &mut self.state;
            (state.transfer, state.base, state.header) =
                (*descriptor, checked.base, checked.header);
            (state.number, state.moved, state.phase) = (number, 0, Phase::Acquire);
            if pattern.is_some() || state.pattern.is_some() {
                state.pattern.clone_from(pattern);
            }
        }
        is_known
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.state.pattern.as_ref().is_some_and(|pattern| pattern.is_padded())
    }

    /// The mode that its control register sets, if the model lacks that.
    pub(crate) fn unmodelled_mode(&self) -> Option<&'static str> {
        self.bits.unmodelled.iter().find(|(bits, _)| self.control & bits != 0).map(|mode| mode.1)
    }

    /// The tile that owns a descriptor's lock, and the lock's number there.
    #[inline(always)]
    pub(crate) fn lock_place(&self, lock: u8) -> (usize, u8) {
        (self.first_lock_tile + usize::from(lock / 64), lock % 64)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.state.queue.len() == QUEUE_DEPTH
    }

    /// Whether a queued task starts at this descriptor, or the task in progress is sure to read it.
    pub(crate) fn will_fetch(&self, descriptor: u8) -> bool {
        let state = &self.state;
        if self.is_out_of_order() {
            return false;
        }
        state.phase == Phase::Fetch && state.number == descriptor
            || state.task.is_some_and(|task| task.repeats > 0 && task.first == descriptor)
            || state.queue.iter().any(|task| task.first == descriptor)
    }

    /// Its share of the AIE1 status register, which serves both channels of a direction.
    pub(crate) fn aie1_status(&self) -> u32 {
        let (state, n) = (&self.state, u32::from(self.id.index));
        let progress = match state.phase {
            Phase::Idle => 0,
            Phase::Fetch => 1,
            _ => 2,
        };
        let decode_error = self.role == Role::Shim && state.phase == Phase::Halted(Halt::NoMemory);
        progress << (2 * n)
            | u32::from(state.phase == Phase::Acquire) << (4 + n)
            | (state.queue.len() as u32) << (6 + 3 * n)
            | u32::from(state.number) << (16 + 4 * n)
            | u32::from(decode_error) << (24 + n)
            | u32::from(state.overflowed) << (28 + n)
    }

    pub(crate) fn aie2_status(&self, is_woken: bool) -> u32 {
        const RUNNING: u32 = 2;
        let progress = match self.state.phase {
            Phase::Idle => 0,
            Phase::Fetch if self.awaits_header() => RUNNING | 1 << 4,
            Phase::Fetch => 1,
            Phase::Acquire => RUNNING | 1 << 2,
            // Between runs of the model, a channel that could move waits for its stream.
            Phase::Move => RUNNING | u32::from(!is_woken && self.can_move()) << 4,
            Phase::Halted(Halt::NoLock) => RUNNING | 1 << 8,
            Phase::Halted(Halt::NoMemory) if self.role == Role::Shim => RUNNING | 1 << 16,
            Phase::Halted(Halt::NoMemory) if self.role == Role::Memory => RUNNING | 1 << 9,
            Phase::Halted(Halt::InvalidDescriptor) => RUNNING | 1 << 11,
            Phase::Halted(_) => RUNNING,
        };
        progress
            | u32::from(self.state.overflowed) << 18
            | u32::from(self.has_work()) << 19
            | (self.state.queue.len() as u32) << 20
            | u32::from(self.state.number) << 24
    }
}

impl Fabric {
    pub(crate) fn channel_index(&self, tile: TileId, id: ChannelId) -> Option<usize> {
        self.tiles[self.index(tile)?].channels.clone().find(|&n| self.channels[n].id == id)
    }

    /// The index of a channel of the PL DMA, on a device that has one.
    pub(crate) fn pl_channel(&self, direction: Direction) -> usize {
        self.channels.len() - 2 + direction as usize
    }

    pub(crate) fn write_channel_control(&mut self, index: usize, value: u32) {
        let channel = &mut self.channels[index];
        if value & channel.bits.reset != 0 {
            channel.state = ChannelState::default();
        }
        let changes = channel.control != value;
        channel.set_control(value);
        if changes && channel.has_work() {
            self.wake(Unit::Channel(index as u16));
        }
    }

    pub(crate) fn push_task(&mut self, index: usize, layout: &DmaLayout, value: u32) {
        let channel = &mut self.channels[index];
        channel.state.pushed = value;
        let first = value as u8 & (layout.descriptor_count.next_power_of_two() - 1);
        let task = match self.device.generation {
            Generation::Aie1 => {
                // Loading an AIRBIN writes zero to every queue register of a shim.
                let descriptors = &self.tiles[channel.tile].state.descriptors;
                if channel.role == Role::Shim && first == 0 && descriptors.is_blank(layout, 0) {
                    return;
                }
                Task { first, repeats: 0, wants_token: false }
            }
            Generation::Aie2 | Generation::Aie2p => {
                Task { first, repeats: (value >> 16) as u8, wants_token: value >> 31 != 0 }
            }
        };
        if channel.control & channel.bits.reset != 0 {
            return;
        }
        if channel.is_full() {
            channel.state.overflowed = true;
            let (tile, channel) = (channel.tile, channel.id);
            return self.report(tile, Cause::QueueOverflow { channel, descriptor: first });
        }
        channel.state.queue.push_back(task);
        if channel.is_enabled() && channel.state.phase == Phase::Idle {
            self.wake(Unit::Channel(index as u16));
        }
        self.time_push(index);
    }

    pub(crate) fn write_descriptor(
        &mut self,
        tile: usize,
        layout: &DmaLayout,
        word: usize,
        value: u32,
    ) {
        if !self.tiles[tile].state.descriptors.write(layout, word, value) {
            return;
        }
        let descriptor = (word / usize::from(layout.descriptor_words)) as u8;
        let channels = &self.channels[self.tiles[tile].channels.clone()];
        let enabled = || channels.iter().filter(|channel| channel.is_enabled());
        let has_copy = |Channel { state, .. }: &&Channel| {
            matches!(state.phase, Phase::Acquire | Phase::Move) && state.number == descriptor
        };
        if let Some(user) = enabled().find(|channel| channel.will_fetch(descriptor)) {
            self.report(tile, Cause::QueuedDescriptorRewritten { channel: user.id, descriptor });
        } else if let Some(user) = enabled().find(has_copy) {
            self.report(tile, Cause::LiveDescriptorRewritten { channel: user.id, descriptor });
        }
    }

    /// The words left in the task in progress and in those queued. A circular chain counts once.
    pub(crate) fn words_owed(&self, index: usize) -> u64 {
        let channel = &self.channels[index];
        let (state, table) = (&channel.state, &self.tiles[channel.tile].state.descriptors);
        let chain = |mut next: Option<u8>, mut seen: u64| {
            let mut words = 0;
            while let Some(number) = next.filter(|number| seen >> number & 1 == 0) {
                let Some(Decoded { descriptor, .. }) =
                    channel.layout.and_then(|l| table.peek(l, number))
                else {
                    break;
                };
                seen |= 1 << number;
                words += u64::from(descriptor.words);
                next = descriptor.next;
            }
            words
        };
        let this_run = match state.phase {
            Phase::Idle => 0,
            Phase::Fetch | Phase::Halted(Halt::InvalidDescriptor) => chain(Some(state.number), 0),
            _ => u64::from(channel.remaining()) + chain(state.transfer.next, 1 << state.number),
        };
        let runs =
            |task: &Task, more: u64| (u64::from(task.repeats) + more) * chain(Some(task.first), 0);
        this_run
            + state.task.map_or(0, |task| runs(&task, 0))
            + state.queue.iter().map(|task| runs(task, 1)).sum::<u64>()
    }
}
