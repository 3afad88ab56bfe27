//! Starting, stopping and watching a core.

use core::fmt;

use super::layout::{Bits, CoreLayout as Reg};
use super::{Awaited, Chip, Compass, Error, Field, Tile, TileKind};
use crate::bus::{Bus, ReadBus};
use crate::wait::Wait;

handle! {
    /// The processor of a core tile.
    Core {}
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// The tile's processor.
    #[inline]
    pub fn core(self) -> Result<Core<'a, C, B>, Error> {
        self.check().supports(Field::Core, self.kind() == TileKind::Core)?;
        Ok(Core { tile: self })
    }
}

impl<C: Chip, B: Bus> Core<'_, C, B> {
    /// Lets the core run, once it is out of reset. On AIE1 this first clears the done flag.
    #[inline]
    pub fn enable(self) -> Result<(), Error> {
        if self.ends_by_event() {
            let done = Reg::DISABLE_OCCURRED.mask();
            self.tile.write_masked(Reg::ENABLE_EVENTS, done | Reg::ENABLE_OCCURRED.mask(), done)?;
        }
        self.tile.write_flag(Reg::CONTROL, Reg::ENABLE.mask(), true)
    }

    /// Stops the core where it is.
    #[inline]
    pub fn disable(self) -> Result<(), Error> {
        self.tile.write_flag(Reg::CONTROL, Reg::ENABLE.mask(), false)
    }

    /// Asserts or lifts the core's reset, after which it starts from address 0.
    #[inline]
    pub fn set_reset(self, asserted: bool) -> Result<(), Error> {
        self.tile.write_flag(Reg::CONTROL, Reg::RESET.mask(), asserted)
    }

    /// Disables the core and holds it in reset, with one store and no read.
    #[inline]
    pub fn stop(self) -> Result<(), Error> {
        self.tile.write(Reg::CONTROL, Reg::RESET.mask())
    }

    /// Lifts the reset and enables the core, with one store and no read. It leaves AIE1's done
    /// flag as it is.
    #[inline]
    pub fn start(self) -> Result<(), Error> {
        self.tile.write(Reg::CONTROL, Reg::ENABLE.mask())
    }

    /// From AIE2 on: sends the cascade to the east. After a reset it goes south.
    pub fn cascade_to_east(self) -> Result<(), Error> {
        self.turn_cascade(Reg::CASCADE_TO_EAST)
    }

    /// From AIE2 on: takes the cascade from the west. After a reset it comes from the north.
    pub fn cascade_from_west(self) -> Result<(), Error> {
        self.turn_cascade(Reg::CASCADE_FROM_WEST)
    }

    fn turn_cascade(self, end: Bits) -> Result<(), Error> {
        self.tile.check().supports(Field::Cascade, !self.ends_by_event())?;
        self.tile.write_flag(Reg::CASCADE_CONTROL, end.mask(), true)
    }

    /// Halts the core for a debugger, or lets it go on.
    #[inline]
    pub fn set_debug_halt(self, halted: bool) -> Result<(), Error> {
        self.tile.write_flag(Reg::DEBUG_CONTROL, Reg::DEBUG_HALT.mask(), halted)
    }

    /// AIE1 only: makes instruction event 2, with which compiled programs end, disable the core
    /// and set its done flag.
    #[inline]
    pub fn configure_done(self) -> Result<(), Error> {
        self.tile.check().supports(Field::DoneEvent, self.ends_by_event())?;
        let mask =
            Reg::DISABLE_EVENT.mask() | Reg::DISABLE_OCCURRED.mask() | Reg::ENABLE_OCCURRED.mask();
        self.tile.write_masked(Reg::ENABLE_EVENTS, mask, Reg::DISABLE_EVENT.place(Reg::DONE_EVENT))
    }

    /// Waits for the program to end. AIE1 needs [`configure_done`](Self::configure_done) first.
    #[inline]
    pub fn wait_done(self, mut wait: impl Wait) -> Result<(), Error> {
        let (register, done) = if self.ends_by_event() {
            (Reg::ENABLE_EVENTS, Reg::DISABLE_OCCURRED.mask())
        } else {
            (Reg::STATUS, Reg::DONE.mask())
        };
        self.tile.poll(register, (done, done), &mut wait, self.tile.timeout(Awaited::CoreDone))
    }

    /// Waits for the core to be disabled.
    #[inline]
    pub fn wait_disabled(self, mut wait: impl Wait) -> Result<(), Error> {
        let late = self.tile.timeout(Awaited::CoreDisabled);
        self.tile.poll(Reg::STATUS, (Reg::ENABLE.mask(), 0), &mut wait, late)
    }

    #[inline]
    fn ends_by_event(self) -> bool {
        self.tile.description().layout().ends_by_event
    }
}

impl<C: Chip, B: ReadBus> Core<'_, C, B> {
    /// What the core is doing.
    pub fn status(self) -> Result<CoreStatus, Error> {
        let status = self.tile.read(Reg::STATUS)?;
        let events = if self.ends_by_event() { self.tile.read(Reg::ENABLE_EVENTS)? } else { 0 };
        Ok(CoreStatus {
            enabled: Reg::ENABLE.is_set(status),
            in_reset: Reg::RESET.is_set(status),
            done: Reg::DONE.is_set(status) || Reg::DISABLE_OCCURRED.is_set(events),
            debug_halted: Reg::DEBUG_HALTED.is_set(status),
            error_halted: Reg::ERROR_HALTED.is_set(status),
            stall: CoreStall::decode(status),
        })
    }

    /// The address in program memory that the core has reached.
    #[inline]
    pub fn program_counter(self) -> Result<u32, Error> {
        self.tile.read(self.tile.architecture().core.program_counter)
    }
}

/// What a core is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct CoreStatus {
    /// It is allowed to run.
    pub enabled: bool,
    /// It is held in reset.
    pub in_reset: bool,
    /// Its program has ended.
    pub done: bool,
    /// A debugger halted it.
    pub debug_halted: bool,
    /// An error event halted it.
    pub error_halted: bool,
    /// What it waits for.
    pub stall: Option<CoreStall>,
}

impl fmt::Display for CoreStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { in_reset: true, .. } => f.write_str("in reset"),
            Self { error_halted: true, .. } => f.write_str("halted by an error"),
            Self { done: true, .. } => f.write_str("done"),
            Self { enabled: false, .. } => f.write_str("disabled"),
            Self { debug_halted: true, .. } => f.write_str("halted for debugging"),
            Self { stall: Some(stall), .. } => write!(f, "waiting for {stall}"),
            Self { stall: None, .. } => f.write_str("running"),
        }
    }
}

/// What a core waits for. [`Description::core_window`](super::Description::core_window) tells
/// which tile a side stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CoreStall {
    /// A lock on this side.
    Lock(Compass),
    /// A word on this input stream.
    StreamIn(u8),
    /// Room on this output stream.
    StreamOut(u8),
    /// A value on the cascade input.
    CascadeIn,
    /// Room on the cascade output.
    CascadeOut,
    /// A memory bank on this side.
    Memory(Compass),
    /// Error correction or scrubbing.
    Ecc,
    /// Its own tile's register bus.
    Bus,
}

impl CoreStall {
    /// The most lasting of the stalls that `status` shows.
    fn decode(status: u32) -> Option<Self> {
        let lowest = |field: Bits| (0..field.width).find(|n| field.get(status) >> n & 1 != 0);
        let side = |field| lowest(field).map(|n| Compass::ALL[usize::from(n) % 4]);
        (side(Reg::LOCK_STALL).map(Self::Lock))
            .or(lowest(Reg::STREAM_IN_STALL).map(Self::StreamIn))
            .or(lowest(Reg::STREAM_OUT_STALL).map(Self::StreamOut))
            .or(Reg::CASCADE_IN_STALL.is_set(status).then_some(Self::CascadeIn))
            .or(Reg::CASCADE_OUT_STALL.is_set(status).then_some(Self::CascadeOut))
            .or(side(Reg::MEMORY_STALL).map(Self::Memory))
            .or(Reg::ECC_STALL.is_set(status).then_some(Self::Ecc))
            .or(Reg::BUS_STALL.is_set(status).then_some(Self::Bus))
    }
}

impl fmt::Display for CoreStall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock(side) => write!(f, "a lock on its {side} side"),
            Self::StreamIn(port) => write!(f, "data on input stream {port}"),
            Self::StreamOut(port) => write!(f, "room on output stream {port}"),
            Self::CascadeIn => f.write_str("data on the cascade"),
            Self::CascadeOut => f.write_str("room on the cascade"),
            Self::Memory(side) => write!(f, "the memory on its {side} side"),
            Self::Ecc => f.write_str("error correction"),
            Self::Bus => f.write_str("the register bus"),
        }
    }
}
