//! How DMA channels follow their descriptors. [`super::burst`] moves the data.

use aie_hal::{DeviceAddr, Direction};

use super::channel::{Halt, Phase};
use super::descriptor::Checked;
use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::{DmaLayout, Role};
use super::lock::LockOp;
use super::memory::SystemMemory;
use super::packet;
use super::trace::RecordKind;
use crate::cpu::Guess;

/// Bursts and descriptors that a channel gets through before the next unit's turn.
const TURN: u32 = 16;

/// Why a channel is to [halt](Halt), with what its report needs.
pub(super) enum Failure {
    InvalidDescriptor,
    NoMemory,
    NoLock(u8),
    NotModelled(&'static str),
    Overrun,
}

impl Fabric {
    pub(crate) fn step_channel(&mut self, index: usize, system: &dyn SystemMemory) {
        if self.tiles[self.channels[index].tile].gated {
            return;
        }
        let mut bursts = self.share(TURN);
        while bursts > 0 {
            bursts -= 1;
            self.prepare(index, system);
            let channel = &self.channels[index];
            if !channel.can_move() {
                return;
            }
            let moved = match channel.id.direction {
                Direction::Mm2s if channel.state.header.is_some() => {
                    self.send_header(index, system)
                }
                _ if channel.remaining() == 0 => {
                    std::hint::cold_path();
                    self.finish(index);
                    true
                }
                Direction::Mm2s => match self.send_to_peer(index, &mut bursts, system) {
                    Some(has_moved) => has_moved,
                    None => self.send_burst(index, system),
                },
                Direction::S2mm => self.drain_inlet(index, system),
            };
            if !moved {
                return;
            }
            // Designs deal a memory tile's counting lock out to several channels, and rely on each
            // getting its share before any comes back for more.
            let channel = &self.channels[index];
            if channel.role == Role::Memory && matches!(channel.state.phase, Phase::Fetch) {
                break;
            }
        }
        self.wake(Unit::Channel(index as u16));
    }

    /// Has the channels that held back put what fits into the inlets before them.
    pub(crate) fn fill_up(&mut self, system: &dyn SystemMemory) {
        self.filling_up = true;
        while let Some(index) = self.holding_back.pop() {
            self.channels[usize::from(index)].holding_back = false;
            self.step_channel(index.into(), system);
        }
        self.filling_up = false;
    }

    /// Takes a channel as far towards [`Phase::Move`] as it can go.
    #[inline(always)]
    pub(super) fn prepare(&mut self, index: usize, system: &dyn SystemMemory) {
        let channel = &mut self.channels[index];
        let (phase, number) = (channel.state.phase, channel.state.number);
        if matches!(phase, Phase::Move) || !channel.is_enabled() {
            return;
        }
        if matches!(phase, Phase::Acquire)
            || matches!(phase, Phase::Fetch)
                && channel.fetch_again(index, &self.tiles[channel.tile].state.descriptors, number)
            || self.begin(index, system)
        {
            self.acquire(index);
        }
    }

    /// Starts the next task if there is none, and fetches. Returns whether it has a descriptor.
    #[inline(never)]
    fn begin(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
        let channel = &mut self.channels[index];
        let Some(layout) = channel.layout else { return false };
        let state = &mut channel.state;
        if matches!(state.phase, Phase::Idle) {
            let Some(task) = state.queue.pop_front() else { return false };
            (state.task, state.number, state.phase) = (Some(task), task.first, Phase::Fetch);
            self.time_task(index);
        }
        let channel = &self.channels[index];
        matches!(channel.state.phase, Phase::Fetch)
            && (!channel.awaits_header() || self.take_header(index))
            && self.fetch(index, layout, system).map_err(|stop| self.halt(index, stop)).is_ok()
    }

    #[inline(always)]
    fn acquire(&mut self, index: usize) {
        if self.timing.is_some() {
            std::hint::cold_path();
            self.time_request(index);
        }
        let channel = &self.channels[index];
        if let Some((lock, value)) = channel.state.transfer.acquire {
            let (owner, lock) = channel.lock_place(lock);
            if !self.acquire_or_wait(owner, lock, value, Unit::Channel(index as u16)) {
                return;
            }
        }
        self.channels[index].state.phase = Phase::Move;
        if self.is_observed() {
            self.observe_start(index);
        }
    }

    #[cold]
    fn observe_start(&mut self, index: usize) {
        self.time_grant(index);
        let channel = &self.channels[index];
        let (tile, channel, descriptor) = (channel.tile, channel.id, channel.state.number);
        self.trace(tile, RecordKind::TransferStarted { channel, descriptor });
    }

    /// Has an out-of-order channel go to the descriptor that the next packet names, if one is there.
    #[cold]
    fn take_header(&mut self, index: usize) -> bool {
        let Some(inlet) = self.channels[index].link else { return false };
        let Some(header) = self.inlets[usize::from(inlet)].fifo.first() else {
            return false;
        };
        self.check_first_word(inlet);
        self.pop(inlet, 1);
        self.channels[index].state.number = packet::descriptor_of(header.word);
        true
    }

    /// Copies the next descriptor into the channel, and checks all that it will touch.
    fn fetch(
        &mut self,
        index: usize,
        layout: &DmaLayout,
        system: &dyn SystemMemory,
    ) -> Result<(), Failure> {
        let channel = &mut self.channels[index];
        let (tile, id, number) = (&mut self.tiles[channel.tile], channel.id, channel.state.number);
        // Even channels of a memory tile reach the lower half of its descriptors, odd ones the upper.
        if channel.role == Role::Memory
            && (number >= layout.descriptor_count / 2) != (id.index % 2 == 1)
        {
            return Err(Failure::InvalidDescriptor);
        }
        let decoded =
            tile.state.descriptors.get(layout, number).ok_or(Failure::InvalidDescriptor)?;
        let (state, unmodelled) = (&mut channel.state, decoded.unmodelled);
        (state.transfer, state.pattern, state.moved) =
            (decoded.descriptor, decoded.pattern.clone(), 0);
        if state.transfer.iterates {
            state.transfer.address += tile.state.descriptors.iterate(layout, number);
        }
        let packet = state.transfer.packet.filter(|_| id.direction == Direction::Mm2s);
        state.header = packet.map(|(id, kind)| {
            packet::for_descriptor(
                packet::header(tile.id, id, kind),
                state.transfer.out_of_order_id,
            )
        });
        if channel.is_out_of_order() {
            channel.state.transfer.next = None;
        }
        let is_padded = channel.is_padded();
        let pad_value = |first| tile.register(first + 4 * u32::from(id.index));
        let padding = match id.direction {
            _ if !is_padded => None,
            Direction::S2mm => Some("zero padding of an input"),
            Direction::Mm2s => (self.device.pad_values.map_or(0, pad_value) != 0)
                .then_some("padding with a value other than zero"),
        };
        if let Some(feature) = padding.or(unmodelled).or(channel.unmodelled_mode()) {
            return Err(Failure::NotModelled(feature));
        }
        if let Some(lock) = self.unreachable_lock(index) {
            return Err(Failure::NoLock(lock));
        }
        let base = self.locate(index, system).ok_or(Failure::NoMemory)?;
        let channel = &mut self.channels[index];
        (channel.state.base, channel.state.phase) = (base, Phase::Acquire);
        if channel.role == Role::Shim {
            if self.device.wants_aligned_shim_buffers && base % 16 != 0 {
                let (tile, rest) = (channel.tile, base % 16);
                self.report(
                    tile,
                    Guess::UnalignedShim.cause(format_args!("{rest} bytes past that")),
                );
            }
        } else if !(is_padded || channel.state.transfer.iterates || channel.is_out_of_order())
            && channel.remaining() > 0
            && let Some(decoded) = self.tiles[channel.tile].state.descriptors.get(layout, number)
        {
            // All of the above then depends only on the descriptor and the channel's control register.
            let by = (index as u32, channel.control());
            decoded.checked = Some(Checked { by, base, header: channel.state.header });
        }
        Ok(())
    }

    /// A lock of the descriptor that belongs to a neighbour which the channel's tile lacks.
    fn unreachable_lock(&self, index: usize) -> Option<u8> {
        let channel = Some(&self.channels[index]).filter(|channel| channel.role == Role::Memory)?;
        let locks = [channel.state.transfer.acquire, channel.state.transfer.release];
        locks.into_iter().flatten().map(|(lock, _)| lock).find(|lock| {
            lock / 64 == 3 || self.neighbour(channel.tile, (lock / 64) as i8 - 1, 0).is_none()
        })
    }

    /// The base of the transfer, if all of it lies in memory that the channel reaches.
    fn locate(&self, index: usize, system: &dyn SystemMemory) -> Option<u64> {
        let channel = &self.channels[index];
        let (tile, address) = (&self.tiles[channel.tile], channel.state.transfer.address);
        let (len, size) = (4 * channel.state.transfer.span, tile.layout.memory as u64);
        match channel.role {
            Role::Shim if len == 0 => Some(address),
            Role::Shim => system.view(DeviceAddr(address), len.try_into().ok()?).map(|_| address),
            _ if len == 0 => Some(tile.memory as u64),
            Role::Core => (address + len <= size).then_some(tile.memory as u64 + address),
            Role::Memory => {
                let reaches = |side| self.neighbour(channel.tile, side, 0).is_some();
                let start = if reaches(-1) { 0 } else { size };
                let end = if reaches(1) { 3 * size } else { 2 * size };
                (address >= start && address + len <= end)
                    .then(|| tile.memory as u64 + address - size)
            }
        }
    }

    #[cold]
    pub(super) fn halt(&mut self, index: usize, failure: Failure) {
        let halted = &self.channels[index];
        let (channel, descriptor) = (halted.id, halted.state.number);
        let (halt, cause) = match failure {
            Failure::InvalidDescriptor => {
                (Halt::InvalidDescriptor, Cause::InvalidDescriptor { channel, descriptor })
            }
            Failure::NoMemory => {
                let address = halted.state.transfer.address;
                (Halt::NoMemory, Cause::DmaOutOfRange { channel, address })
            }
            Failure::NoLock(lock) => (Halt::NoLock, Cause::LockOutOfRange { channel, lock }),
            Failure::Overrun => {
                let (address, why) =
                    (DeviceAddr(halted.state.base), "the packet is longer than the receive");
                (Halt::Overrun, Cause::TransferRefused { engine: "PL DMA", address, why })
            }
            Failure::NotModelled(feature) => {
                let what = format!("{feature} ({channel}, descriptor {descriptor})");
                (Halt::NotModelled, Cause::NotModelled(what))
            }
        };
        self.report(halted.tile, cause);
        self.channels[index].state.phase = Phase::Halted(halt);
    }

    /// Ends a descriptor: releases its lock and chooses the next one.
    pub(super) fn finish(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        let state = &mut channel.state;
        let tokens = state.tokens;
        state.phase = Phase::Fetch;
        match (state.transfer.next, &mut state.task) {
            (Some(next), _) => state.number = next,
            (None, Some(task)) if task.repeats > 0 => {
                task.repeats -= 1;
                state.number = task.first;
            }
            (None, task) => {
                let token = task.take().is_some_and(|task| task.wants_token);
                state.tokens = state.tokens.saturating_add(token.into());
                state.phase = Phase::Idle;
            }
        }
        let (words, release) = (state.moved, state.transfer.release);
        let release = release.map(|(lock, value)| (channel.lock_place(lock), value));
        let (tile, channel) = (channel.tile, channel.id);
        if self.is_observed() {
            self.time_finish(index, tokens);
            self.trace(tile, RecordKind::TransferFinished { channel, words });
        }
        if let Some(((owner, lock), value)) = release {
            self.request_lock(owner, lock, LockOp::Release(value));
        }
    }
}
