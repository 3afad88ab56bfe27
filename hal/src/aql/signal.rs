//! Signals: counters in shared memory that packets decrement and wait for.

use core::ops::Range;

use super::bram::signal as field;
use super::{SignalHandle, Status};
use crate::mem::{Buffer, PoolError, PoolRef, Scalar, fence};
use crate::wait::{Expired, Wait};

/// What a wait asks of a signal's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Condition {
    /// It is this.
    Equal(i64),
    /// It is anything else.
    NotEqual(i64),
    /// It is below this.
    Less(i64),
    /// It is this or more.
    AtLeast(i64),
}

impl Condition {
    /// Whether `value` satisfies the condition.
    #[inline]
    pub const fn holds(self, value: i64) -> bool {
        match self {
            Self::Equal(wanted) => value == wanted,
            Self::NotEqual(unwanted) => value != unwanted,
            Self::Less(bound) => value < bound,
            Self::AtLeast(bound) => value >= bound,
        }
    }
}

/// A signal that the command processor can reach.
///
/// The firmware decrements with a plain load and store, so do not store to a signal while a
/// packet has it as its completion signal. Keep it alive while any packet names it.
pub trait Signal {
    /// The name that packets carry.
    fn handle(&self) -> SignalHandle;

    /// The value. Later reads see what the device wrote before it.
    fn load(&self) -> i64;

    /// Sets the value, after all earlier writes.
    fn store(&self, value: i64);

    /// The first failure among the packets that completed it since it was armed.
    fn status(&self) -> Status {
        Status::OK
    }

    /// Replaces the status.
    fn set_status(&self, status: Status) {
        let _ = status;
    }

    /// The ticks at which its packet started and ended, if timing is switched on.
    fn ticks(&self) -> Option<Range<u64>> {
        None
    }

    /// Readies the signal to count `packets` completions down to zero.
    fn arm(&self, packets: u32) {
        self.set_status(Status::OK);
        self.store(packets.into());
    }

    /// Polls until `condition` holds, and returns the value that met it.
    fn wait(&self, condition: Condition, wait: &mut dyn Wait) -> Result<i64, Expired> {
        loop {
            let value = self.load();
            if condition.holds(value) {
                return Ok(value);
            }
            wait.pause()?;
        }
    }
}

/// A signal in pool memory, freed on drop.
#[derive(Debug)]
pub struct PoolSignal<P: PoolRef>(Buffer<u8, P>);

impl<P: PoolRef> PoolSignal<P> {
    const KIND_USER: i64 = 1;

    /// Allocates a signal that holds `value`.
    ///
    /// # Errors
    /// If the pool has no room for it.
    pub fn new(pool: P, value: i64) -> Result<Self, PoolError> {
        let signal = Self(Buffer::zeroed(pool, field::SIZE)?);
        signal.set(field::KIND, Self::KIND_USER);
        signal.set(field::VALUE, value);
        Ok(signal)
    }

    // Neither access can fail: the fields are aligned and within the 64 bytes.
    fn get<T: Scalar + Default>(&self, field: usize) -> T {
        self.0.view().load(field).unwrap_or_default()
    }

    fn set<T: Scalar>(&self, field: usize, value: T) {
        let _ = self.0.view().store(field, value);
    }
}

impl<P: PoolRef> Signal for PoolSignal<P> {
    fn handle(&self) -> SignalHandle {
        SignalHandle(self.0.host_address().0)
    }

    fn load(&self) -> i64 {
        let value = self.get(field::VALUE);
        fence();
        value
    }

    fn store(&self, value: i64) {
        fence();
        self.set(field::VALUE, value);
    }

    fn status(&self) -> Status {
        Status(self.get(field::STATUS))
    }

    fn set_status(&self, status: Status) {
        self.set(field::STATUS, status.0);
    }

    fn ticks(&self) -> Option<Range<u64>> {
        Some(self.get(field::START)..self.get(field::END)).filter(|ticks| ticks.end != 0)
    }
}

impl<S: Signal + ?Sized> Signal for &S {
    fn handle(&self) -> SignalHandle {
        (**self).handle()
    }

    fn load(&self) -> i64 {
        (**self).load()
    }

    fn store(&self, value: i64) {
        (**self).store(value);
    }

    fn status(&self) -> Status {
        (**self).status()
    }

    fn set_status(&self, status: Status) {
        (**self).set_status(status);
    }

    fn ticks(&self) -> Option<Range<u64>> {
        (**self).ticks()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mem::{FixedTable, MappedPool, View};
    use crate::wait::NoWait;

    #[test]
    fn each_condition_waits_for_its_own_values() {
        let mut memory = [0xFF; 256];
        let pool = MappedPool::<FixedTable<4>>::new(View::from_mut(&mut memory));
        let signal = PoolSignal::new(&pool, 0).unwrap();
        let conditions = [
            Condition::Equal(0),
            Condition::NotEqual(0),
            Condition::Less(0),
            Condition::AtLeast(0),
        ];
        for (value, met) in [
            (-1, [false, true, true, false]),
            (0, [true, false, false, true]),
            (1, [false, true, false, true]),
        ] {
            signal.store(value);
            let seen = conditions.map(|condition| signal.wait(condition, &mut NoWait));
            assert_eq!(seen, met.map(|met| if met { Ok(value) } else { Err(Expired) }));
        }
        assert_eq!(signal.ticks(), None);
        signal.set_status(Status::TIMEOUT);
        signal.arm(3);
        assert_eq!((signal.load(), signal.status()), (3, Status::OK));
    }
}
