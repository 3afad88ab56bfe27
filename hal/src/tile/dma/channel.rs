//! DMA channels and their task queues.

use core::fmt;
use core::ops::Range;

use super::ChannelStatus;
use crate::Direction;
use crate::bus::{Bus, ReadBus};
use crate::tile::layout::{Bits, DmaLayout};
use crate::tile::{Awaited, Chip, Error, Field, Tile};
use crate::wait::Wait;

/// Names a channel within its tile. It prints as `MM2S 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ChannelId {
    /// Which way it moves data.
    pub direction: Direction,
    /// Its number among the channels of that direction.
    pub index: u8,
}

impl ChannelId {
    /// Channel `index` of `direction`.
    #[inline]
    pub const fn new(direction: Direction, index: u8) -> Self {
        Self { direction, index }
    }

    /// Stream-to-memory channel `index`.
    #[inline]
    pub const fn s2mm(index: u8) -> Self {
        Self::new(Direction::S2mm, index)
    }

    /// Memory-to-stream channel `index`.
    #[inline]
    pub const fn mm2s(index: u8) -> Self {
        Self::new(Direction::Mm2s, index)
    }

    /// The channels of a tile that has `count` in each direction, in the order of their registers.
    pub fn all(count: u8) -> impl Iterator<Item = Self> {
        (0..count).map(Self::s2mm).chain((0..count).map(Self::mm2s))
    }

    /// How many of a shim's 16 descriptors each of its four channels has to itself.
    pub const SHIM_SLOTS: u8 = 4;

    /// The slot for task number `task` of this shim channel, which takes its own slots in turn.
    /// The hardware does not demand this split, but the firmware and its hosts all keep to it.
    #[inline]
    pub const fn shim_slot(self, task: u64) -> u8 {
        // An index that no shim has gives a slot that none has.
        let number = if self.index < 2 { 2 * self.direction as u8 + self.index } else { 4 };
        Self::SHIM_SLOTS * number + (task % Self::SHIM_SLOTS as u64) as u8
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.direction, self.index)
    }
}

/// An entry of a task queue: run the chain that starts at a descriptor. A slot's number converts
/// to a task that runs once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Task {
    descriptor: u8,
    runs: Option<u16>,
    token: bool,
}

impl Task {
    /// Runs the chain at slot `descriptor` once.
    #[inline]
    pub const fn new(descriptor: u8) -> Self {
        Self { descriptor, runs: None, token: false }
    }

    /// From AIE2 on: runs the chain `runs` times in all, from 1 to 256.
    #[inline]
    pub const fn repeat(mut self, runs: u16) -> Self {
        self.runs = Some(runs);
        self
    }

    /// From AIE2 on: sends a task-complete token to the channel's controller at the end.
    #[inline]
    pub const fn with_token(mut self) -> Self {
        self.token = true;
        self
    }
}

impl From<u8> for Task {
    #[inline]
    fn from(descriptor: u8) -> Self {
        Self::new(descriptor)
    }
}

/// Whether TLAST ends an S2MM descriptor early, and where the count of words then goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum FinishOnTlast {
    /// It does not.
    #[default]
    Off,
    /// It does, and no count is kept.
    NoCounts,
    /// It does, and the count goes out with the task-complete token.
    CountsInToken,
    /// It does, and the count waits in a register.
    CountsInRegister,
}

/// A channel's modes, from AIE2 on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ChannelConfig {
    /// The packet id of its task-complete tokens.
    pub controller_id: u8,
    /// Compress what it sends, or expand what it receives. Not in shims.
    pub compression: bool,
    /// S2MM: let each packet's header choose the descriptor.
    pub out_of_order: bool,
    /// S2MM: let TLAST end a descriptor.
    pub finish_on_tlast: FinishOnTlast,
}

handle! {
    /// One DMA channel of a tile.
    Channel { dma: &'static DmaLayout, id: ChannelId } shows id
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// DMA channel `id` of this tile.
    #[inline(always)]
    pub fn channel(self, id: ChannelId) -> Result<Channel<'a, C, B>, Error> {
        self.with_layout(
            #[inline(always)]
            |_, layout| {
                let dma = self.check().has(Field::Dma, layout.dma)?;
                self.check().index(Field::Channel, id.index, dma.channels)?;
                Ok(Channel { tile: self, dma, id })
            },
        )
    }
}

impl<C: Chip, B: Bus> Channel<'_, C, B> {
    /// How many tasks can wait behind the one that runs.
    pub const QUEUE_DEPTH: u8 = DmaLayout::QUEUE_DEPTH;

    /// The channel's name within its tile.
    #[inline]
    pub fn id(self) -> ChannelId {
        self.id
    }

    /// The slots that the channel can run. In a memory tile that is half of them.
    #[inline]
    pub fn reach(self) -> Range<u8> {
        self.dma.reach(self.id)
    }

    /// AIE1 only: lets the channel run its tasks. Later generations always do.
    #[inline]
    pub fn enable(self) -> Result<(), Error> {
        self.set_flag(Field::ChannelEnable, self.dma.channel.enable, true)
    }

    /// AIE1 only: stops the channel.
    #[inline]
    pub fn disable(self) -> Result<(), Error> {
        self.set_flag(Field::ChannelEnable, self.dma.channel.enable, false)
    }

    /// AIE1 only: enables or disables the channel and ends any pause or reset, with one store and
    /// no read.
    #[inline]
    pub fn set_control(self, enabled: bool) -> Result<(), Error> {
        let enable = self.dma.channel.enable;
        self.tile.check().supports(Field::ChannelEnable, enable.exists())?;
        self.tile.write(self.dma.control_offset(self.id), enable.flag(enabled))
    }

    /// Asserts or lifts the channel's reset, which drops its tasks. Shims have none.
    #[inline]
    pub fn set_reset(self, asserted: bool) -> Result<(), Error> {
        self.set_flag(Field::ChannelReset, self.dma.channel.reset, asserted)
    }

    /// Shims only: pauses or resumes both the memory side and the stream side of the channel.
    #[inline]
    pub fn set_paused(self, paused: bool) -> Result<(), Error> {
        let mask = self.dma.channel.pause_memory.mask() | self.dma.channel.pause_stream.mask();
        self.tile.check().supports(Field::ChannelPause, mask != 0)?;
        self.tile.write_flag(self.dma.control_offset(self.id), mask, paused)
    }

    /// From AIE2 on: writes the whole control register, which also ends any pause or reset.
    pub fn configure(self, config: ChannelConfig) -> Result<(), Error> {
        let (check, bits) = (self.tile.check(), &self.dma.channel);
        let receives = self.id.direction == Direction::S2mm;
        let finishes = config.finish_on_tlast != FinishOnTlast::Off;
        check.supports(Field::ChannelConfig, bits.controller_id.exists())?;
        check.supports(Field::Compression, bits.compression.exists() || !config.compression)?;
        check.supports(Field::OutOfOrder, receives || !config.out_of_order)?;
        check.supports(Field::FinishOnTlast, receives || !finishes)?;
        let control = bits.controller_id.place(config.controller_id.into())
            | bits.compression.flag(config.compression)
            | bits.out_of_order.flag(config.out_of_order)
            | bits.finish_on_tlast.place(config.finish_on_tlast as u32);
        self.tile.write(self.dma.control_offset(self.id), control)
    }

    /// MM2S channels of AIE2P memory tiles: sets the word that padding is made of.
    pub fn set_pad_value(self, value: u32) -> Result<(), Error> {
        let sends = self.id.direction == Direction::Mm2s;
        let first = self.tile.check().has(Field::PadValue, self.dma.pad_value.filter(|_| sends))?;
        self.tile.write(first + 4 * u32::from(self.id.index), value)
    }

    /// Waits for room in the task queue, then adds `task`.
    ///
    /// # Errors
    /// [`Error::QueueFull`] if the wait ends first.
    #[inline]
    pub fn push(self, task: impl Into<Task>, wait: impl Wait) -> Result<(), Error> {
        let entry = self.encode(task.into())?;
        self.wait_for_room(wait)?;
        self.tile.write(self.dma.queue_offset(self.id), entry)
    }

    /// Adds `task` without looking for room, for callers that know there is some: after a reset,
    /// or from a [`status`](Self::status) just read. The hardware drops a push to a full queue.
    #[inline]
    pub fn push_unchecked(self, task: impl Into<Task>) -> Result<(), Error> {
        self.tile.write(self.dma.queue_offset(self.id), self.encode(task.into())?)
    }

    /// Waits until the channel has no task, running or queued.
    #[inline]
    pub fn wait_idle(self, mut wait: impl Wait) -> Result<(), Error> {
        let bits = &self.dma.status;
        let mask = |field| self.status_field(field).mask();
        let busy = mask(bits.running)
            | mask(bits.queued)
            | mask(bits.acquire_stall)
            | mask(bits.release_stall)
            | mask(bits.stream_stall)
            | mask(bits.token_stall);
        let late = self.tile.timeout(Awaited::ChannelIdle(self.id));
        self.tile.poll(self.dma.status_offset(self.id), (busy, 0), &mut wait, late)
    }

    #[inline]
    pub(crate) fn wait_for_room(self, mut wait: impl Wait) -> Result<(), Error> {
        // The depth is a power of two, so one bit of the count says that the queue is full.
        let full = self.status_field(self.dma.status.queued).place(DmaLayout::QUEUE_DEPTH.into());
        self.tile.poll(self.dma.status_offset(self.id), (full, 0), &mut wait, self.queue_full())
    }

    #[inline]
    pub(crate) fn queue_full(self) -> Error {
        Error::QueueFull { tile: self.tile.id(), channel: self.id }
    }

    /// Enables or disables the channel in the generations that can.
    pub(crate) fn set_running(self, on: bool) -> Result<(), Error> {
        let enable = self.dma.channel.enable;
        if enable.exists() { self.set_flag(Field::ChannelEnable, enable, on) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn check_reach(self, descriptor: u8) -> Result<(), Error> {
        let reach = self.reach();
        if !reach.contains(&descriptor) {
            core::hint::cold_path();
            let (tile, first, last) = (self.tile.id(), reach.start, reach.end - 1);
            return Err(Error::Unreachable { tile, channel: self.id, descriptor, first, last });
        }
        Ok(())
    }

    #[inline]
    fn encode(self, Task { descriptor, runs, token }: Task) -> Result<u32, Error> {
        let (check, bits) = (self.tile.check(), &self.dma.channel);
        self.check_reach(descriptor)?;
        check.supports(Field::Token, bits.token.exists() || !token)?;
        let mut entry = u32::from(descriptor) | bits.token.flag(token);
        if let Some(runs) = runs {
            check.supports(Field::Repeat, bits.repeat.exists())?;
            check.range(Field::Repeat, runs.into(), 1, u64::from(bits.repeat.max()) + 1)?;
            entry |= bits.repeat.place(u32::from(runs) - 1);
        }
        Ok(entry)
    }

    #[inline]
    fn set_flag(self, feature: Field, flag: Bits, on: bool) -> Result<(), Error> {
        self.tile.check().supports(feature, flag.exists())?;
        self.tile.write_flag(self.dma.control_offset(self.id), flag.mask(), on)
    }

    #[inline]
    fn status_field(self, field: Bits) -> Bits {
        self.dma.status_field(self.id, field)
    }
}

impl<C: Chip, B: ReadBus> Channel<'_, C, B> {
    /// What the channel is doing, from one read.
    #[inline(always)]
    pub fn status(self) -> Result<ChannelStatus, Error> {
        let register = self.tile.read(self.dma.status_offset(self.id))?;
        Ok(ChannelStatus::decode(self.dma, self.id, register))
    }
}
