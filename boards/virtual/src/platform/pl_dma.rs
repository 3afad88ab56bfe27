//! The AXI DMA in the programmable logic, in its direct register mode. It is 64 bits wide and
//! cannot realign, as in the VCK5000's platform.

use aie_hal::{DeviceAddr, Direction};

use super::set_half;
use crate::array::{Cause, Fabric, PlProgress};

/// The registers of MM2S come first, then those of S2MM.
const CHANNEL_SIZE: u32 = 0x30;
const CONTROL: u32 = 0x00;
const STATUS: u32 = 0x04;
const ADDRESS: u32 = 0x18;
const ADDRESS_HIGH: u32 = 0x1C;
const LENGTH: u32 = 0x28;

const RUN: u32 = 1;
const RESET: u32 = 1 << 2;

const HALTED: u32 = 1;
const IDLE: u32 = 1 << 1;
const INTERNAL_ERROR: u32 = 1 << 4;
const DECODE_ERROR: u32 = 1 << 6;
const COMPLETED: u32 = 1 << 12;

#[derive(Clone, Copy, Default)]
struct Registers {
    control: u32,
    address: u64,
    length: u32,
    started: bool,
    refused: bool,
}

#[derive(Default)]
pub(super) struct PlDma([Registers; 2]);

fn decode(offset: u32) -> Option<(Direction, u32)> {
    let direction = *[Direction::Mm2s, Direction::S2mm].get((offset / CHANNEL_SIZE) as usize)?;
    Some((direction, offset % CHANNEL_SIZE))
}

impl PlDma {
    pub(super) fn read(&self, offset: u32, fabric: &Fabric) -> Option<u32> {
        let (direction, offset) = decode(offset)?;
        let (channel, progress) = (&self.0[direction as usize], fabric.pl_progress(direction));
        Some(match (offset, progress) {
            (CONTROL, _) => channel.control,
            (STATUS, _) if channel.refused => HALTED | INTERNAL_ERROR,
            (STATUS, PlProgress::Overrun) => HALTED | INTERNAL_ERROR,
            (STATUS, PlProgress::Failed) => HALTED | DECODE_ERROR,
            (STATUS, PlProgress::Idle(_)) if channel.control & RUN == 0 => HALTED,
            (STATUS, PlProgress::Idle(_)) if channel.started => IDLE | COMPLETED,
            (STATUS, _) => 0,
            (ADDRESS, _) => channel.address as u32,
            (ADDRESS_HIGH, _) => (channel.address >> 32) as u32,
            (LENGTH, PlProgress::Idle(words)) if channel.started => 4 * words,
            (LENGTH, _) => channel.length,
            _ => return None,
        })
    }

    pub(super) fn write(&mut self, offset: u32, value: u32, fabric: &mut Fabric) {
        let Some((direction, offset)) = decode(offset) else { return };
        let channel = &mut self.0[direction as usize];
        match offset {
            // Either channel's reset bit resets both.
            CONTROL if value & RESET != 0 => {
                *self = Self::default();
                fabric.stop_pl(Direction::Mm2s);
                fabric.stop_pl(Direction::S2mm);
            }
            CONTROL => channel.control = value,
            ADDRESS | ADDRESS_HIGH => set_half(&mut channel.address, offset, value),
            LENGTH if matches!(fabric.pl_progress(direction), PlProgress::Idle(_)) => {
                channel.length = value & ((1 << 26) - 1);
                let address = DeviceAddr(channel.address);
                if channel.control & RUN == 0 || channel.length == 0 || channel.refused {
                    return;
                }
                channel.refused = !address.0.is_multiple_of(8) || !channel.length.is_multiple_of(4);
                channel.started = !channel.refused;
                if channel.refused {
                    let why = "the address must be a multiple of 8, and the length of 4";
                    fabric
                        .incidents
                        .record(None, Cause::TransferRefused { engine: "PL DMA", address, why });
                } else {
                    fabric.start_pl(direction, address, channel.length / 4);
                }
            }
            _ => {}
        }
    }
}
