//! A 10ee:b034 function behind QEMU's `x-pci-proxy-dev`, with a board's files for its BARs.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr::NonNull;

use aie_hal::aql::bram;
use aie_hal::mem::View;
use anyhow::{Context, Result, bail};
use memmap2::{MmapOptions, MmapRaw};

use crate::rig::Board;

// The proxy's commands. It expects no reply to others.
const REPLY: u64 = 1;
const CONFIG_WRITE: u64 = 2;
const CONFIG_READ: u64 = 3;
const BAR_WRITE: u64 = 4;
const BAR_READ: u64 = 5;
const RESET: u64 = 7;

/// The configuration offset, size and flags of each BAR. The proxy cannot present BAR 0's 8 GiB.
const BARS: [(usize, u32, u32); 2] = [(0x10, 256 << 20, 0b1100), (0x18, 1 << 20, 0b0100)];

/// How many accesses crossed the bus.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) reads: u64,
    pub(super) writes: u64,
}

pub(super) struct Function {
    config: [u8; 256],
    writable: [u8; 256],
    /// The part of each BAR that the board decodes.
    memories: [MmapRaw; 2],
}

impl Function {
    pub(super) fn new(board: &Board) -> Result<Self> {
        let map = |name: &str, len: usize| -> Result<MmapRaw> {
            let file = File::options().read(true).write(true).open(board.file(name))?;
            Ok(MmapOptions::new().len(len).map_raw(&file)?)
        };
        let memories = [map("resource0", BARS[0].1 as usize)?, map("resource2", bram::SIZE)?];
        let mut function = Self { config: [0; 256], writable: [0; 256], memories };
        function.define(0x00, 0xB034_10EE, 0);
        function.define(0x04, 0, 0x0406);
        function.define(0x08, 0x0580_0000, 0);
        function.define(0x2C, 0x0007_10EE, 0);
        for (offset, size, flags) in BARS {
            function.define(offset, flags, !(size - 1));
        }
        Ok(function)
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.config[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    /// Answers QEMU until it ends.
    pub(super) fn serve(mut self, socket: &UnixStream) -> Result<Traffic> {
        let (mut input, mut output) = (BufReader::new(socket), socket);
        let mut traffic = Traffic::default();
        let (mut header, mut buffer) = ([0; 16], [0; 256]);
        while input.read_exact(&mut header).is_ok() {
            let payload = buffer.get_mut(..number(&header[8..]) as usize);
            input.read_exact(payload.context("an overlong message from QEMU")?)?;
            let field = |at: usize, len: usize| number(&buffer[at..][..len]);
            let reply = match number(&header[..4]) {
                CONFIG_READ => self.read_config(field(0, 4) as usize, field(8, 4) as usize),
                CONFIG_WRITE => {
                    self.write_config(field(0, 4) as usize, &buffer[4..][..field(8, 4) as usize]);
                    0
                }
                BAR_READ => {
                    traffic.reads += 1;
                    load(self.decode(field(0, 8), field(16, 4))?)?
                }
                BAR_WRITE => {
                    traffic.writes += 1;
                    store(self.decode(field(0, 8), field(16, 4))?, field(8, 8))?;
                    0
                }
                RESET => {
                    // QEMU has sized the BARs by now, and would have taken these for BARs too.
                    BARS.iter().for_each(|(offset, ..)| self.define(offset + 4, 0, u32::MAX));
                    0
                }
                _ => continue,
            };
            if output.write_all([REPLY, 8, reply].map(u64::to_le_bytes).as_flattened()).is_err() {
                break;
            }
        }
        Ok(traffic)
    }

    fn read_config(&self, offset: usize, len: usize) -> u64 {
        self.config.get(offset..offset + len).map_or(0, number)
    }

    fn write_config(&mut self, offset: usize, bytes: &[u8]) {
        let places = self.config.iter_mut().zip(self.writable).skip(offset);
        for ((place, writable), byte) in places.zip(bytes) {
            *place = *place & !writable | byte & writable;
        }
    }

    fn decode(&self, address: u64, len: u64) -> Result<View<'_>> {
        for ((offset, ..), memory) in BARS.into_iter().zip(&self.memories) {
            let start = NonNull::new(memory.as_mut_ptr()).context("mapped at address zero")?;
            // SAFETY: the mapping outlives the view, and hands out no references.
            let memory = unsafe { View::device(start, memory.len()) };
            let offset = address.wrapping_sub(self.read_config(offset, 8) & !0xF);
            if let Ok(place) = memory.slice(offset as usize, len as usize) {
                return Ok(place);
            }
        }
        bail!("the guest accessed {address:#x}, which the board does not decode")
    }
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// One access of the same width, so that the firmware sees a word change as a whole.
fn load(place: View<'_>) -> Result<u64> {
    Ok(match place.len() {
        1 => place.load::<u8>(0)?.into(),
        2 => place.load::<u16>(0)?.into(),
        4 => place.load::<u32>(0)?.into(),
        _ => place.load(0)?,
    })
}

fn store(place: View<'_>, value: u64) -> Result<()> {
    Ok(match place.len() {
        1 => place.store(0, value as u8),
        2 => place.store(0, value as u16),
        4 => place.store(0, value as u32),
        _ => place.store(0, value),
    }?)
}
