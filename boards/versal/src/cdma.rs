//! The AXI Central DMA, in simple mode: one copy at a time, with no descriptors.

#![allow(unsafe_code)]

use core::task::Poll;

use aie_firmware::CopyEngine;
use aie_hal::DeviceAddr;
use aie_hal::aql::Status;
use aie_hal::mem::fence;
use volatile_register::{RO, RW};

use crate::axi::{self, Address};

#[repr(C)]
pub(crate) struct Cdma {
    control: RW<u32>,
    status: RO<u32>,
    _descriptors: [RO<u32>; 4],
    source: Address,
    target: Address,
    bytes: RW<u32>,
}

impl CopyEngine for Cdma {
    fn limit(&self) -> u32 {
        (1 << 26) - 1
    }

    fn start(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32) {
        fence();
        // SAFETY: only the command processor gets here, with a target in shared DRAM or the array.
        unsafe {
            self.source.write(source);
            self.target.write(target);
            self.bytes.write(bytes);
        }
    }

    fn poll(&self) -> Poll<Result<(), Status>> {
        axi::outcome("CDMA", self.status.read(), axi::ERRORS)
    }

    fn stop(&self) {
        axi::reset("CDMA", &self.control);
    }
}
