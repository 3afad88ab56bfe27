//! The generic timer.

#![allow(unsafe_code)]

use core::time::Duration;

use aarch64_cpu::asm::barrier;
use aarch64_cpu::registers::{CNTPCT_EL0, Readable};
use embedded_hal::delay::DelayNs;
use volatile_register::{RO, RW};

use crate::map::{self, LAYOUT};

#[repr(C)]
struct SystemCounter {
    control: RW<u32>,
    _status_and_count: [RO<u32>; 7],
    frequency: RW<u32>,
}

const ENABLE: u32 = 1;

/// Delays from the core's generic timer.
#[derive(Clone, Copy, Debug)]
pub struct Timer(());

impl Timer {
    /// For drivers, which run only after [`start`](Self::start).
    pub(crate) const RUNNING: Self = Self(());

    /// Starts the system counter behind the timer, unless the boot loader has.
    pub(crate) fn start() -> Self {
        // SAFETY: the block is mapped, nothing else uses it, and its writes only make it count.
        unsafe {
            let counter = &*(map::SYSTEM_COUNTER as *const SystemCounter);
            if counter.control.read() & ENABLE == 0 {
                counter.frequency.write(LAYOUT.ticks_per_second);
                counter.control.write(ENABLE);
            }
        }
        Self::RUNNING
    }
}

/// The count now. It may be read ahead of the instructions before it.
#[inline]
pub(crate) fn ticks() -> u64 {
    CNTPCT_EL0.get()
}

/// How many ticks cover `time`.
#[inline]
pub(crate) fn ticks_in(time: Duration) -> u64 {
    let rate = u64::from(LAYOUT.ticks_per_second);
    let part = (u64::from(time.subsec_nanos()) * rate).div_ceil(1_000_000_000);
    time.as_secs().saturating_mul(rate).saturating_add(part)
}

impl DelayNs for Timer {
    fn delay_ns(&mut self, ns: u32) {
        barrier::isb(barrier::SY);
        let start = ticks();
        // The first tick may be nearly over, so it does not count.
        while ticks().wrapping_sub(start) <= ticks_in(Duration::from_nanos(ns.into())) {
            core::hint::spin_loop();
        }
    }
}

defmt::timestamp!("{=u64:us}", {
    let (ticks, rate) = (ticks(), u64::from(LAYOUT.ticks_per_second));
    ticks / rate * 1_000_000 + ticks % rate * 1_000_000 / rate
});
