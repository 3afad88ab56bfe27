//! Events, and what they drive: timers, performance counters, broadcasts and trace.

use super::layout::ModuleLayout as Reg;
use super::{Chip, Compass, Error, Field, PacketHeader, Tile, TileKind};
use crate::bus::{Bus, ReadBus};

/// A part of a tile with its own events. A core tile has the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ModuleKind {
    /// A core tile's processor and switch.
    Core,
    /// A core tile's memory, locks and DMA.
    Memory,
    /// A whole memory tile.
    MemoryTile,
    /// A whole shim.
    Shim,
}

/// An event, by the number that its module's hardware gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Event(pub u8);

impl Event {
    /// Never raised, in any module.
    pub const NONE: Self = Self(0);
    /// Raised in every cycle, in any module.
    pub const TRUE: Self = Self(1);
}

/// One of a module's broadcast switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum BroadcastSwitch {
    /// The one that every module has.
    A,
    /// The second one of memory tiles and shims.
    B,
}

/// How a combo event joins its two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum ComboLogic {
    /// Both.
    And,
    /// The first and not the second.
    AndNot,
    /// Either.
    Or,
    /// The first, or not the second.
    OrNot,
}

/// One of a module's combo events, with its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Combo {
    /// Combo 0, of two events.
    First(Event, Event),
    /// Combo 1, of two events.
    Second(Event, Event),
    /// Combo 2, of combos 0 and 1.
    OfBoth,
}

/// What a trace unit records. Only a core module has a choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TraceMode {
    /// When each event came.
    #[default]
    EventTime,
    /// The program counter at each event.
    EventPc,
    /// The branches that the program took.
    Execution,
}

handle! {
    /// The events, timer, counters and trace unit of one module.
    Module { kind: ModuleKind } shows kind
}

handle! {
    /// A performance counter.
    Counter { module: Module<'a, C, B>, index: u8 } shows index
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// The tile's module of `kind`.
    #[inline]
    pub fn module(self, kind: ModuleKind) -> Result<Module<'a, C, B>, Error> {
        let present = match kind {
            ModuleKind::Core | ModuleKind::Memory => self.kind() == TileKind::Core,
            ModuleKind::MemoryTile => self.kind() == TileKind::Memory,
            ModuleKind::Shim => self.kind().is_shim(),
        };
        self.check().supports(Field::Module, present)?;
        Ok(Module { tile: self, kind })
    }
}

impl<'a, C: Chip, B: Bus> Module<'a, C, B> {
    /// Raises `event` once.
    pub fn generate(self, event: Event) -> Result<(), Error> {
        self.write(Reg::GENERATE, self.pack(0, &[event])?.value)
    }

    /// Sets the timer to zero.
    pub fn reset_timer(self) -> Result<(), Error> {
        self.tile.write_flag(self.layout().base + Reg::TIMER_CONTROL, Reg::TIMER_RESET.mask(), true)
    }

    /// Makes `event` reset the timer, and with `reset_now` also resets it at once.
    pub fn set_timer_reset_event(self, event: Event, reset_now: bool) -> Result<(), Error> {
        let control = self.pack(1, &[event])?.value | Reg::TIMER_RESET.flag(reset_now);
        self.write(Reg::TIMER_CONTROL, control)
    }

    /// Sets the count of cycles at which the timer raises its event.
    pub fn set_timer_trigger(self, cycles: u64) -> Result<(), Error> {
        let halves = [cycles as u32, (cycles >> 32) as u32];
        self.tile.write_block(self.layout().base + Reg::TIMER_TRIGGER, &halves)
    }

    /// Performance counter `index`. Core modules and memory tiles have four, the others two.
    pub fn counter(self, index: u8) -> Result<Counter<'a, C, B>, Error> {
        self.tile.check().index(Field::Counter, index, self.layout().counters)?;
        Ok(Counter { tile: self.tile, module: self, index })
    }

    /// Sends `event` to the rest of the array on broadcast `channel`, 0 to 15.
    pub fn broadcast(self, channel: u8, event: Event) -> Result<(), Error> {
        self.tile.check().index(Field::BroadcastChannel, channel, 16)?;
        self.write(Reg::BROADCAST + 4 * u32::from(channel), self.pack(0, &[event])?.value)
    }

    /// Stops broadcast `channel` from leaving by `sides`, or lets it again.
    pub fn set_broadcast_blocked(
        self,
        switch: BroadcastSwitch,
        channel: u8,
        sides: &[Compass],
        blocked: bool,
    ) -> Result<(), Error> {
        let exists = switch == BroadcastSwitch::A || self.layout().has_switch_b;
        self.tile.check().supports(Field::BroadcastSwitchB, exists)?;
        self.tile.check().index(Field::BroadcastChannel, channel, 16)?;
        let south = Reg::BROADCAST_BLOCK + 0x40 * switch as u32 + if blocked { 0 } else { 4 };
        (Compass::ALL.into_iter().filter(|side| sides.contains(side)))
            .try_for_each(|side| self.write(south + 0x10 * side as u32, 1 << channel))
    }

    /// Defines a combo event.
    pub fn set_combo(self, combo: Combo, logic: ComboLogic) -> Result<(), Error> {
        let (index, inputs) = match combo {
            Combo::First(a, b) => (0, Some(self.pack(0, &[a, b])?)),
            Combo::Second(a, b) => (1, Some(self.pack(2, &[a, b])?)),
            Combo::OfBoth => (2, None),
        };
        let (base, shift) = (self.layout().base, 8 * index);
        self.tile.write_masked(
            base + Reg::COMBO_CONTROL,
            0b11 << shift,
            (logic as u32) << shift,
        )?;
        inputs.map_or(Ok(()), |inputs| self.merge(base + Reg::COMBO_INPUTS, inputs))
    }

    /// Makes the trace unit record from `start` until `stop`.
    pub fn set_trace_control(
        self,
        start: Event,
        stop: Event,
        mode: TraceMode,
    ) -> Result<(), Error> {
        let offered = mode == TraceMode::EventTime || self.layout().has_trace_mode;
        self.tile.check().supports(Field::TraceMode, offered)?;
        self.write(Reg::TRACE_CONTROL, self.pack(2, &[start, stop])?.value | mode as u32)
    }

    /// Makes `event` the one that trace `slot`, 0 to 7, records.
    pub fn set_trace_event(self, slot: u8, event: Event) -> Result<(), Error> {
        self.tile.check().index(Field::TraceSlot, slot, 8)?;
        let offset = self.layout().base + Reg::TRACE_EVENTS + 4 * u32::from(slot / 4);
        self.merge(offset, self.pack(slot % 4, &[event])?)
    }

    /// Sets the header of the packets that the trace unit sends.
    pub fn set_trace_packet(self, header: PacketHeader) -> Result<(), Error> {
        self.tile.check().index(Field::PacketId, header.id, 32)?;
        self.tile.check().index(Field::PacketKind, header.kind, 8)?;
        let mask = Reg::TRACE_ID.mask() | Reg::TRACE_KIND.mask();
        let value =
            Reg::TRACE_ID.place(header.id.into()) | Reg::TRACE_KIND.place(header.kind.into());
        self.tile.write_masked(self.layout().base + Reg::TRACE_PACKET, mask, value)
    }

    /// Checks `events` and places them in a register, one in each byte from `first_byte` on.
    fn pack(self, first_byte: u8, events: &[Event]) -> Result<Packed, Error> {
        let (layout, mut packed) = (self.layout(), Packed { mask: 0, value: 0 });
        for (byte, &Event(number)) in (first_byte..).zip(events) {
            self.tile.check().range(Field::Event, number.into(), 0, layout.last_event.into())?;
            packed.mask |= layout.event.mask() << (8 * byte);
            packed.value |= u32::from(number) << (8 * byte);
        }
        Ok(packed)
    }

    fn merge(self, offset: u32, Packed { mask, value }: Packed) -> Result<(), Error> {
        self.tile.write_masked(offset, mask, value)
    }

    fn write(self, register: u32, value: u32) -> Result<(), Error> {
        self.tile.write(self.layout().base + register, value)
    }

    #[inline]
    fn layout(self) -> &'static Reg {
        &self.tile.architecture().modules[self.kind as usize]
    }
}

/// Event numbers in their places in a register.
struct Packed {
    mask: u32,
    value: u32,
}

impl<C: Chip, B: ReadBus> Module<'_, C, B> {
    /// The cycles since the timer was reset.
    ///
    /// The halves are read one after the other, low first, so a reading taken just as the low half
    /// wraps is 2^32 too high.
    pub fn timer(self) -> Result<u64, Error> {
        let mut halves = [0; 2];
        self.tile.read_block(self.layout().base + Reg::TIMER, &mut halves)?;
        Ok(u64::from(halves[1]) << 32 | u64::from(halves[0]))
    }
}

impl<C: Chip, B: Bus> Counter<'_, C, B> {
    /// Counts the cycles from each `start` to the next `stop`; if they are the same event, counts
    /// how often it comes.
    pub fn set_events(self, start: Event, stop: Event) -> Result<(), Error> {
        let events = self.module.pack(2 * (self.index % 2), &[start, stop])?;
        self.module.merge(self.offset(0, self.index / 2), events)
    }

    /// Makes `event` set the count to zero.
    pub fn set_reset_event(self, event: Event) -> Result<(), Error> {
        let event = self.module.pack(self.index, &[event])?;
        self.module.merge(self.offset(Reg::COUNTER_RESET_EVENTS, 0), event)
    }

    /// Overwrites the count.
    pub fn set_count(self, count: u32) -> Result<(), Error> {
        self.tile.write(self.offset(Reg::COUNTER_VALUES, self.index), count)
    }

    /// Sets the count at which the counter raises its own event.
    pub fn set_threshold(self, count: u32) -> Result<(), Error> {
        self.tile.write(self.offset(Reg::COUNTER_THRESHOLDS, self.index), count)
    }

    fn offset(self, first: u32, word: u8) -> u32 {
        self.module.layout().counter_base + first + 4 * u32::from(word)
    }
}

impl<C: Chip, B: ReadBus> Counter<'_, C, B> {
    /// The count.
    pub fn count(self) -> Result<u32, Error> {
        self.tile.read(self.offset(Reg::COUNTER_VALUES, self.index))
    }
}
