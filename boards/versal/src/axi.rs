//! What the CDMA and the DMA in the programmable logic have in common.

#![allow(unsafe_code)]

use core::task::Poll;
use core::time::Duration;

use aie_hal::DeviceAddr;
use aie_hal::aql::Status;
use aie_hal::mem::fence;
use aie_hal::wait::{Deadline, Wait};
use volatile_register::RW;

use crate::Timer;

const RESET: u32 = 1 << 2;
const IDLE: u32 = 1 << 1;
/// The status bits for failed data and descriptor accesses.
pub(crate) const ERRORS: u32 = 0x770;

/// A 64-bit address in two registers.
#[repr(C)]
pub(crate) struct Address([RW<u32>; 2]);

impl Address {
    /// # Safety
    /// The engine must be allowed to reach `address`.
    pub(crate) unsafe fn write(&self, address: DeviceAddr) {
        // SAFETY: the caller vouches for the address.
        unsafe {
            self.0[0].write(address.0 as u32);
            self.0[1].write((address.0 >> 32) as u32);
        }
    }
}

/// What the status register of an AXI DMA engine says about its transfer.
pub(crate) fn outcome(engine: &str, status: u32, errors: u32) -> Poll<Result<(), Status>> {
    if status & errors != 0 {
        defmt::error!("the {=str} failed with status {=u32:#x}", engine, status);
        Poll::Ready(Err(Status::DEVICE_FAULT))
    } else if status & IDLE != 0 {
        fence();
        Poll::Ready(Ok(()))
    } else {
        Poll::Pending
    }
}

/// Resets an AXI DMA engine, which first finishes the bursts that it has begun.
pub(crate) fn reset(engine: &str, control: &RW<u32>) {
    // SAFETY: a reset only stops the engine.
    unsafe { control.write(RESET) };
    let mut deadline = Deadline::new(Timer::RUNNING, Duration::from_millis(100));
    while control.read() & RESET != 0 {
        if deadline.pause().is_err() {
            // Going on would tell the host that its buffers are safe to use again.
            crate::stop::stop(format_args!("the {engine} does not come out of reset"));
        }
    }
}
