//! The AXI DMA in the programmable logic, which feeds the array's PL streams.

#![allow(unsafe_code)]

use core::task::Poll;

use aie_hal::aql::Status;
use aie_hal::mem::fence;
use aie_hal::{DeviceAddr, Direction};
use volatile_register::{RO, RW};

use crate::axi::{self, Address};
use crate::{Timer, map};

#[repr(C)]
pub(crate) struct PlChannel {
    control: RW<u32>,
    status: RO<u32>,
    _descriptors: [u32; 4],
    address: Address,
    _reserved: [u32; 2],
    bytes: RW<u32>,
}

const RUN: u32 = 1;
const HALTED: u32 = 1;

impl PlChannel {
    pub(crate) fn get(direction: Direction) -> &'static Self {
        let offset = match direction {
            Direction::Mm2s => 0x00,
            Direction::S2mm => 0x30,
        };
        // SAFETY: the block is mapped, and is only accessed through volatile cells.
        unsafe { &*((map::PL_DMA.start + offset) as *const Self) }
    }

    /// # Safety
    /// The range must not be memory that the firmware itself uses.
    pub(crate) unsafe fn start(&self, address: DeviceAddr, bytes: u32) {
        fence();
        // SAFETY: the caller vouches for the range.
        unsafe {
            self.control.write(RUN);
            self.address.write(address);
            self.bytes.write(bytes);
        }
    }

    /// A receive leaves the bytes that arrived in its length register.
    pub(crate) fn poll(&self) -> Poll<Result<u32, Status>> {
        axi::outcome("PL DMA", self.status.read(), axi::ERRORS | HALTED)
            .map_ok(|()| self.bytes.read())
    }

    /// The engine has one reset for both channels, so the other one halts and its transfer fails.
    pub(crate) fn reset(&self, timer: Timer) {
        axi::reset("PL DMA", &self.control, timer);
    }
}
