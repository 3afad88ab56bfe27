//! The AXI DMA in the programmable logic, which feeds the array's PL streams.

#![allow(unsafe_code)]

use core::task::Poll;

use aie_firmware::PlDma;
use aie_hal::aql::Status;
use aie_hal::mem::fence;
use aie_hal::{DeviceAddr, Direction};
use volatile_register::{RO, RW};

use crate::axi::{self, Address};
use crate::start;

pub(crate) struct AxiDma {
    registers: &'static Registers,
    width: u32,
    limit: u32,
}

#[repr(C)]
struct Registers {
    mm2s: Channel,
    _reserved: RO<u32>,
    s2mm: Channel,
}

#[repr(C)]
struct Channel {
    control: RW<u32>,
    status: RO<u32>,
    _descriptors: [RO<u32>; 4],
    address: Address,
    _reserved: [RO<u32>; 2],
    bytes: RW<u32>,
}

const _: () = assert!(core::mem::offset_of!(Registers, s2mm) == 0x30);

const RUN: u32 = 1;
const HALTED: u32 = 1;

impl AxiDma {
    /// The engine at `address`, if anything answers there.
    ///
    /// # Safety
    /// `address` is mapped as device memory, and anything there is an AXI DMA.
    pub(crate) unsafe fn find(address: usize, width: u32, length_bits: u32) -> Option<Self> {
        // SAFETY: reading its control register has no effect.
        if !unsafe { start::answers(address) } {
            defmt::warn!("the platform has no PL DMA at {=u64:#x}", address as u64);
            return None;
        }
        // SAFETY: it is only accessed through volatile cells.
        let registers = unsafe { &*(address as *const Registers) };
        Some(Self { registers, width, limit: (1 << length_bits) - 1 })
    }

    fn channel(&self, direction: Direction) -> &Channel {
        match direction {
            Direction::Mm2s => &self.registers.mm2s,
            Direction::S2mm => &self.registers.s2mm,
        }
    }
}

impl PlDma for AxiDma {
    fn limit(&self) -> u32 {
        self.limit
    }

    fn alignment(&self) -> u32 {
        self.width
    }

    fn start(&self, direction: Direction, address: DeviceAddr, bytes: u32) {
        let channel = self.channel(direction);
        fence();
        // SAFETY: only the command processor gets here, with a range in shared DRAM.
        unsafe {
            channel.control.write(RUN);
            channel.address.write(address);
            channel.bytes.write(bytes);
        }
    }

    /// A receive leaves the bytes that arrived in its length register.
    fn poll(&self, direction: Direction) -> Poll<Result<u32, Status>> {
        let channel = self.channel(direction);
        axi::outcome("PL DMA", channel.status.read(), axi::ERRORS | HALTED)
            .map_ok(|()| channel.bytes.read())
    }

    /// The engine has one reset for both channels, so the other one halts and its transfer fails.
    /// That one must not reset in turn, or it would end this channel's next transfer.
    fn stop(&self, direction: Direction) {
        let channel = self.channel(direction);
        let is_off = channel.control.read() & RUN == 0;
        if !is_off || channel.status.read() & (axi::ERRORS | HALTED) != HALTED {
            axi::reset("PL DMA", &channel.control);
        }
    }
}
