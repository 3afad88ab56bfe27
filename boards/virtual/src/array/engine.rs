//! The seam between the array and whatever executes on a core.

use aie_hal::TileId;

use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::Device;
use super::lock::LockOp;
use super::memory::Memories;
use super::stream::Beat;
use super::timing::StallCause;
use crate::cpu::Guess;

/// What executes on one core. The array makes one when the core first runs after a reset, and
/// drops it at the next reset.
pub(crate) trait Engine: Send {
    /// Executes until it must stop or `budget` is used up, taking one from `budget` per bundle.
    ///
    /// After [`Stop::Stalled`] it is called again when the operation is worth another try.
    fn run(&mut self, ports: &mut Ports<'_>, budget: &mut u32) -> Stop;

    /// The core register at `offset` in the tile, if the engine holds it. The array asks only
    /// for offsets in the register file (0x30000 up to the control register).
    fn read_register(&self, _offset: u32) -> Option<u32> {
        None
    }

    /// Stores to a core register; `false` if the engine does not hold it.
    fn write_register(&mut self, _offset: u32, _value: u32) -> bool {
        false
    }

    /// The access that [`Stop::Access`] asked for has been made, and a read gave `_value`.
    fn accessed(&mut self, _value: u32) {}

    /// How many bundles other than no-ops it has issued.
    fn busy_bundles(&self) -> u64 {
        0
    }

    /// Has each unit of a budget be one bundle from now on, after which the registers are exact.
    fn set_single_steps(&mut self, _is_on: bool) {}

    /// The address of its next bundle, if it is between two.
    fn next_bundle(&self) -> Option<u32> {
        None
    }

    /// Program memory was written since the last [`run`](Self::run).
    fn program_changed(&mut self) {}
}

/// Why [`Engine::run`] returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It can go on.
    Yielded,
    /// It waits for what a call on [`Ports`] refused.
    Stalled(Stall),
    /// It will never do anything visible again, as in a jump to itself. The core stays enabled
    /// and costs no time.
    Idle,
    /// It raised the event that disables it (see [`Ports::is_disable_event`]). Enabling the core
    /// again resumes it.
    Disabled,
    /// It reads a register of its own tile, or stores a value there, and can then go on.
    Access { offset: u32, store: Option<u32> },
    /// The program has ended.
    Done,
    /// It cannot go on: the core halts, and the cause becomes an incident.
    Fault(Cause),
}

impl Stop {
    /// Whether the operation that gave it has yet to happen.
    pub(crate) fn is_retried(&self) -> bool {
        !matches!(self, Self::Yielded | Self::Disabled)
    }

    /// Pairs it with the step to resume at, when it came from step `index`.
    pub(crate) fn resumed_from(self, index: usize) -> (usize, Self) {
        (index + usize::from(!self.is_retried()), self)
    }
}

/// What a core waits for. It shows in the core's status register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    /// A lock, numbered as the core numbers it.
    Lock(u8),
    StreamIn(u8),
    StreamOut(u8),
    CascadeIn,
    CascadeOut,
}

/// One cascade transfer. AIE1 uses the low 48 bytes.
pub(crate) type CascadeWord = [u8; 64];

/// A core's view of the array. A call that would block changes nothing and returns the [`Stall`]
/// to stop with.
pub(crate) struct Ports<'a> {
    pub(crate) fabric: &'a mut Fabric,
    pub(crate) tile: usize,
}

impl Ports<'_> {
    pub(crate) fn tile(&self) -> TileId {
        self.fabric.tiles[self.tile].id
    }

    pub(crate) fn device(&self) -> &Device {
        self.fabric.device
    }

    /// The core's 16 KiB of program memory.
    pub(crate) fn program(&self) -> &[u8] {
        self.fabric.program(self.tile)
    }

    /// The memories of the whole array as one slice, to be indexed from [`windows`](Self::windows).
    #[inline]
    pub(crate) fn memory(&mut self) -> &mut Memories {
        self.fabric.memory.whole()
    }

    /// Where in [`memory`](Self::memory) the core's four data windows start, in the order of their
    /// addresses and lock ids: south, west, north, east. They never change.
    pub(crate) fn windows(&self) -> [Option<usize>; 4] {
        self.fabric.tiles[self.tile].sides.map(|side| Some(self.fabric.tiles[side?].memory))
    }

    /// Acquires lock 0-63. `None` takes an AIE1 lock whatever its value. A lock of a missing
    /// neighbour is never granted.
    pub(crate) fn acquire(&mut self, lock: u8, value: Option<i8>) -> Result<(), Stall> {
        let (owner, unit) = (self.lock_owner(lock), self.unit());
        self.timed(StallCause::Lock, |fabric| {
            let granted =
                owner.is_some_and(|it| fabric.acquire_or_wait(it, lock % 16, value, unit));
            if granted { Ok(()) } else { Err(Stall::Lock(lock)) }
        })
    }

    /// Releases lock 0-63. `None` leaves an AIE1 lock's value as it is.
    pub(crate) fn release(&mut self, lock: u8, value: Option<i8>) {
        match self.lock_owner(lock) {
            Some(owner) => {
                let release = LockOp::Release(value);
                _ = self
                    .timed(StallCause::Lock, |it| Ok(it.request_lock(owner, lock % 16, release)));
            }
            None => self.report(Guess::MissingLock.cause(format_args!("lock {lock}"))),
        }
    }

    /// Takes a word from an input stream.
    pub(crate) fn get(&mut self, stream: u8) -> Result<Beat, Stall> {
        let tile = self.tile;
        self.timed(StallCause::Stream, |it| {
            it.core_get(tile, stream).ok_or(Stall::StreamIn(stream))
        })
    }

    /// Sends a word on an output stream.
    pub(crate) fn put(&mut self, stream: u8, beat: Beat) -> Result<(), Stall> {
        let (tile, stall) = (self.tile, Stall::StreamOut(stream));
        self.timed(StallCause::Stream, |it| {
            it.core_put(tile, stream, beat).then_some(()).ok_or(stall)
        })
    }

    /// The header word of a packet sent from this tile.
    pub(crate) fn packet_header(&self, id: u8, kind: u8) -> u32 {
        super::packet::header(self.tile(), id, kind)
    }

    pub(crate) fn get_cascade(&mut self) -> Result<CascadeWord, Stall> {
        let tile = self.tile;
        self.timed(StallCause::Cascade, |it| it.cascade_get(tile).ok_or(Stall::CascadeIn))
    }

    pub(crate) fn put_cascade(&mut self, word: &CascadeWord) -> Result<(), Stall> {
        let (tile, stall) = (self.tile, Stall::CascadeOut);
        self.timed(StallCause::Cascade, |it| it.cascade_put(tile, word).then_some(()).ok_or(stall))
    }

    /// Whether the host has made instruction event `number` (0-3) disable the core.
    pub(crate) fn is_disable_event(&self, number: u8) -> bool {
        self.fabric.is_disable_event(self.tile, number)
    }

    /// Records an incident at this tile, and goes on. It is slow: keep it out of loops.
    pub(crate) fn report(&mut self, cause: Cause) {
        self.fabric.report(self.tile, cause);
    }

    fn lock_owner(&self, lock: u8) -> Option<usize> {
        *self.fabric.tiles[self.tile].sides.get(usize::from(lock / 16))?
    }

    fn unit(&self) -> Unit {
        Unit::Core(self.tile as u16)
    }
}
