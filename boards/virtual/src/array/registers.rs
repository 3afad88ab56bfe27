//! The address map of a tile.

use aie_hal::bus::BusError;
use aie_hal::{Col, RegAddr, Row, TileId};

use super::descriptor::signed7;
use super::fabric::Unit;
use super::incident::Cause;
use super::layout::{
    CASCADE_CONTROL, DmaLayout, Generation, LockLayout, PROGRAM_MEMORY, PROGRAM_SIZE, Role,
    SHIM_DEMUX, SHIM_MUX, item,
};
use super::lock::{LockOp, MAX_COUNT};
use super::memory::load_words;
use super::route::Switch;
use super::{Array, core, written};

/// What lies at an offset. Channels are indices into the fabric's list.
enum Register {
    /// Data or program memory: its place in the arena, and the bytes from there to its end.
    Memory {
        at: usize,
        room: usize,
        is_program: bool,
    },
    Descriptor(&'static DmaLayout, usize),
    ChannelControl(usize),
    TaskQueue(&'static DmaLayout, usize),
    /// AIE1: the status of this channel and the next.
    PairStatus(usize),
    ChannelStatus(usize),
    WriteCount(usize),
    LockRequest(u8, LockOp),
    /// AIE1: the state of all locks.
    LockStates,
    LockValue(u8),
    Switch(usize),
    Core,
    Plain,
}

fn decode_dma(
    dma: &'static DmaLayout,
    generation: Generation,
    first: usize,
    offset: u32,
) -> Option<Register> {
    let channels = usize::from(dma.channels);
    if let Some(word) = dma.descriptor_word(offset) {
        return Some(Register::Descriptor(dma, word));
    }
    match dma.channel_register(offset) {
        Some((n, false)) => return Some(Register::ChannelControl(first + n)),
        Some((n, true)) => return Some(Register::TaskQueue(dma, first + n)),
        None => {}
    }
    for (base, first) in dma.status.into_iter().zip([first, first + channels]) {
        match (generation, item(offset, base, channels, 4)) {
            (Generation::Aie1, Some((0, _))) => return Some(Register::PairStatus(first)),
            (Generation::Aie2 | Generation::Aie2p, Some((n, _))) => {
                return Some(Register::ChannelStatus(first + n));
            }
            _ => {}
        }
    }
    item(offset, dma.write_counts?, channels, 4).map(|(n, _)| Register::WriteCount(first + n))
}

fn decode_lock(locks: &LockLayout, generation: Generation, offset: u32) -> Option<Register> {
    let count = locks.count.into();
    let request = |lock: usize, acquire: bool, value| {
        let op = if acquire { LockOp::Acquire(value) } else { LockOp::Release(value) };
        Register::LockRequest(lock as u8, op)
    };
    match generation {
        Generation::Aie1 if offset == locks.values => Some(Register::LockStates),
        Generation::Aie1 => item(offset, locks.requests, count, 0x80).map(|(lock, bits)| {
            request(lock, bits & 0x40 != 0, (bits & 0x20 != 0).then_some((bits >> 4 & 1) as i8))
        }),
        Generation::Aie2 | Generation::Aie2p => match item(offset, locks.values, count, 0x10) {
            Some((lock, 0)) => Some(Register::LockValue(lock as u8)),
            _ => item(offset, locks.requests, count, 0x400).map(|(lock, bits)| {
                request(lock, bits & 0x200 != 0, Some(signed7(bits as u32 >> 2)))
            }),
        },
    }
}

impl Array {
    /// The tile and the offset in it.
    #[inline]
    pub(crate) fn split(&self, address: RegAddr) -> Option<(usize, u32)> {
        let device = self.fabric.device;
        let col = u8::try_from(address.0 >> device.col_shift).ok()?;
        let row = (address.0 & ((1 << device.col_shift) - 1)) >> device.row_shift;
        let tile = self.fabric.index(TileId::new(Col(col), Row(row as u8)))?;
        address.0.is_multiple_of(4).then_some((tile, address.0 & ((1 << device.row_shift) - 1)))
    }

    /// As [`split`](Self::split), for an address that is being accessed.
    #[inline]
    fn locate(&mut self, address: RegAddr, writes: bool) -> Result<(usize, u32), BusError> {
        let (tile, offset) = self.split(address).ok_or(BusError::BadAddress(address))?;
        if !self.fabric.tiles[tile].layout.pages.hold(offset) && self.raises_bus_error(tile, offset)
        {
            return Err(BusError::BadAddress(address));
        }
        if self.fabric.tiles[tile].gated {
            self.fabric
                .report(tile, if writes { Cause::WriteWithClockOff } else { Cause::ClockOff });
        }
        self.fabric.time_host_access();
        Ok((tile, offset))
    }

    /// Whether a write here would overflow a task queue, or change a descriptor that a channel has
    /// queued but not read.
    pub(crate) fn is_too_early(&self, address: RegAddr) -> bool {
        let Some((tile, offset)) = self.split(address) else { return false };
        match self.decode(tile, offset) {
            Register::TaskQueue(_, n) => self.fabric.channels[n].is_full(),
            Register::Descriptor(dma, word) => {
                let number = (word / usize::from(dma.descriptor_words)) as u8;
                let channels = &self.fabric.channels[self.fabric.tiles[tile].channels.clone()];
                channels.iter().any(|channel| channel.will_fetch(number))
            }
            _ => false,
        }
    }

    fn decode(&self, index: usize, offset: u32) -> Register {
        let (tile, generation) = (&self.fabric.tiles[index], self.fabric.device.generation);
        let (layout, at) = (tile.layout, offset as usize);
        if at < layout.memory {
            return Register::Memory {
                at: tile.memory + at,
                room: layout.memory - at,
                is_program: false,
            };
        }
        if layout.role == Role::Core {
            if let Some((_, at)) = item(offset, PROGRAM_MEMORY, 1, PROGRAM_SIZE) {
                return Register::Memory {
                    at: tile.program + at,
                    room: PROGRAM_SIZE - at,
                    is_program: true,
                };
            }
            if core::REGISTERS.contains(&offset) && !self.fabric.is_counter(index, offset) {
                return Register::Core;
            }
        }
        let dma = || decode_dma(layout.dma.as_ref()?, generation, tile.channels.start, offset);
        let lock = || decode_lock(layout.locks.as_ref()?, generation, offset);
        let switch = item(offset, layout.switch.base, Switch::WORDS, 4);
        switch
            .map(|(word, _)| Register::Switch(word))
            .or_else(dma)
            .or_else(lock)
            .unwrap_or(Register::Plain)
    }

    pub(crate) fn read(&mut self, address: RegAddr) -> Result<u32, BusError> {
        let (tile, offset) = self.locate(address, false)?;
        Ok(self.read_tile(tile, offset))
    }

    pub(crate) fn write(&mut self, address: RegAddr, value: u32) -> Result<(), BusError> {
        let (tile, offset) = self.locate(address, true)?;
        self.write_tile(tile, offset, value);
        Ok(())
    }

    /// The tile, offset and register of word `n` of a block.
    fn block_word(
        &mut self,
        block: RegAddr,
        n: usize,
        writes: bool,
    ) -> Result<(usize, u32, Register), BusError> {
        let address = u32::try_from(u64::from(block.0) + 4 * n as u64);
        let (tile, offset) =
            self.locate(RegAddr(address.or(Err(BusError::BadAddress(block)))?), writes)?;
        Ok((tile, offset, self.decode(tile, offset)))
    }

    pub(crate) fn read_block(
        &mut self,
        address: RegAddr,
        values: &mut [u32],
    ) -> Result<(), BusError> {
        let mut done = 0;
        while done < values.len() {
            done += match self.block_word(address, done, false)? {
                (_, _, Register::Memory { at, room, .. }) => {
                    load_words(&self.fabric.memory[at..at + room], &mut values[done..]);
                    room / 4
                }
                (tile, offset, _) => {
                    values[done] = self.read_tile(tile, offset);
                    1
                }
            };
        }
        Ok(())
    }

    pub(crate) fn write_block(&mut self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        let mut done = 0;
        while done < values.len() {
            done += match self.block_word(address, done, true)? {
                (tile, _, Register::Memory { at, room, is_program }) => {
                    self.store(tile, at..at + room, is_program, &values[done..]);
                    room / 4
                }
                (tile, offset, _) => {
                    self.write_tile(tile, offset, values[done]);
                    1
                }
            };
        }
        Ok(())
    }

    fn store(
        &mut self,
        tile: usize,
        place: std::ops::Range<usize>,
        is_program: bool,
        values: &[u32],
    ) {
        let end = place.end.min(place.start + 4 * values.len());
        self.fabric.memory.store(place.start, &values[..(end - place.start) / 4]);
        match is_program {
            true => self.program_changed(tile),
            false => written::mark(&mut self.fabric.memory, place.start..end),
        }
    }

    pub(super) fn read_tile(&mut self, tile: usize, offset: u32) -> u32 {
        let register = self.decode(tile, offset);
        let fabric = &mut self.fabric;
        let state = &fabric.tiles[tile].state;
        match register {
            Register::Memory { at, .. } => {
                let mut word = [0];
                load_words(&fabric.memory[at..at + 4], &mut word);
                word[0]
            }
            Register::Descriptor(_, word) => state.descriptors.read(word),
            Register::ChannelControl(n) => fabric.channels[n].control(),
            Register::TaskQueue(_, n) => fabric.channels[n].state.pushed,
            Register::PairStatus(n) => {
                fabric.channels[n].aie1_status() | fabric.channels[n + 1].aie1_status()
            }
            Register::ChannelStatus(n) => {
                fabric.channels[n].aie2_status(fabric.ready.is_woken(Unit::Channel(n as u16)))
            }
            Register::WriteCount(n) => fabric.channels[n].state.moved,
            Register::LockRequest(lock, op) => fabric.request_lock(tile, lock, op).into(),
            Register::LockStates => {
                state.locks.states[..16].iter().rev().fold(0, |states, lock| {
                    states << 2 | u32::from(lock.value) << 1 | u32::from(lock.held)
                })
            }
            Register::LockValue(lock) => fabric.lock(tile, lock).value.into(),
            Register::Switch(word) => state.switch.read(word),
            Register::Core => self.read_core(tile, offset),
            Register::Plain => fabric
                .read_event_register(tile, offset)
                .unwrap_or_else(|| fabric.tiles[tile].register(offset)),
        }
    }

    pub(super) fn write_tile(&mut self, tile: usize, offset: u32, value: u32) {
        let register = self.decode(tile, offset);
        if matches!(register, Register::Plain) && self.refuses_write(tile, offset) {
            return;
        }
        let fabric = &mut self.fabric;
        match register {
            Register::Memory { at, is_program, .. } => {
                self.store(tile, at..at + 4, is_program, &[value])
            }
            Register::Descriptor(dma, word) => fabric.write_descriptor(tile, dma, word, value),
            Register::ChannelControl(n) => fabric.write_channel_control(n, value),
            Register::TaskQueue(dma, n) => fabric.push_task(n, dma, value),
            // Writing a one clears a queue's overflow flag.
            Register::PairStatus(n) => {
                fabric.channels[n].state.overflowed &= value >> 28 & 1 == 0;
                fabric.channels[n + 1].state.overflowed &= value >> 29 & 1 == 0;
            }
            Register::ChannelStatus(n) => {
                fabric.channels[n].state.overflowed &= value >> 18 & 1 == 0
            }
            Register::WriteCount(_) | Register::LockRequest(..) | Register::LockStates => {}
            Register::LockValue(lock) => {
                fabric.lock(tile, lock).value = value as u8 & MAX_COUNT;
                fabric.time_lock_value(tile, lock, value as u8 & MAX_COUNT);
                fabric.tiles[tile].state.locks.wake(lock, &mut fabric.ready);
            }
            Register::Switch(word) => {
                fabric.rewired |= fabric.tiles[tile].state.switch.write(word, value)
            }
            Register::Core => self.write_core(tile, offset, value),
            Register::Plain => {
                self.write_plain(tile, offset, value);
                self.fabric.write_event_register(tile, offset, value);
                self.fabric.write_debug_register(tile, offset, value);
            }
        }
    }

    /// Stores to a register that holds its value, and follows those that others depend on.
    fn write_plain(&mut self, index: usize, offset: u32, mut value: u32) {
        let layout = self.fabric.tiles[index].layout;
        if value & 1 != 0 && Some(offset) == layout.zero_data {
            self.zero_data(index);
            let start = self.fabric.tiles[index].memory;
            written::mark(&mut self.fabric.memory, start..start + layout.memory);
            value &= !1;
        } else if value & 1 != 0 && Some(offset) == layout.zero_program {
            self.zero_program(index);
            value &= !1;
        }
        let (device, tile) = (self.fabric.device, &mut self.fabric.tiles[index]);
        let changed = tile.register(offset) ^ value;
        if changed == 0 {
            return;
        }
        tile.state.registers.insert(offset, value);
        match (tile.layout.role, offset) {
            (Role::Shim, SHIM_MUX | SHIM_DEMUX) | (Role::Core, CASCADE_CONTROL) => {
                self.fabric.rewired = true
            }
            (Role::Shim, _) if offset == device.column_clock => self.follow_column_clock(index),
            // On both edges, so that what was written during the reset is lost.
            (Role::Shim, _) if offset == device.column_reset && changed & 1 != 0 => {
                self.fabric.column(index).for_each(|tile| self.reset_tile(tile));
            }
            _ => {}
        }
    }
}
