//! How DMA channels follow their descriptors and move data.

use aie_hal::mem::View;
use aie_hal::{DeviceAddr, Direction};

use super::channel::{Halt, Phase};
use super::descriptor::LockUse;
use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::{DmaLayout, Role};
use super::lock::LockOp;
use super::memory::SystemMemory;
use super::pattern::Pattern;
use super::route::Origin;
use super::stream::{Payload, copy};
use super::trace::RecordKind;
use super::{packet, written};

/// The most words in one burst, which keeps staged data in the host's first-level cache.
const BURST: u32 = 4096;
/// Bursts and descriptors that a channel gets through before the next unit's turn.
const TURN: u32 = 16;

impl Fabric {
    pub(crate) fn step_channel(&mut self, index: usize, system: &dyn SystemMemory) {
        if self.tiles[self.channels[index].tile].gated {
            return;
        }
        for _ in 0..self.share(TURN) {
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
                    self.finish(index);
                    true
                }
                Direction::Mm2s => self.send_burst(index, system),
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
    fn prepare(&mut self, index: usize, system: &dyn SystemMemory) {
        let channel = &self.channels[index];
        if !matches!(channel.state.phase, Phase::Move) && channel.is_enabled() {
            self.begin(index, system);
        }
    }

    #[inline(never)]
    fn begin(&mut self, index: usize, system: &dyn SystemMemory) {
        let channel = &mut self.channels[index];
        let Some(layout) = channel.layout else { return };
        let state = &mut channel.state;
        if matches!(state.phase, Phase::Idle) {
            let Some(task) = state.queue.pop_front() else { return };
            (state.task, state.number, state.phase) = (Some(task), task.first, Phase::Fetch);
            if self.timing.is_some() {
                self.time_task(index);
            }
        }
        if self.channels[index].awaits_header() && !self.take_header(index) {
            return;
        }
        if matches!(self.channels[index].state.phase, Phase::Fetch)
            && let Err(halt) = self.fetch(index, layout, system)
        {
            return self.halt(index, halt);
        }
        let channel = &self.channels[index];
        if matches!(channel.state.phase, Phase::Acquire) {
            let (tile, id, descriptor) = (channel.tile, channel.id, channel.state.number);
            let acquire = channel.state.transfer.acquire;
            if self.timing.is_some() {
                self.time_request(index);
            }
            if let Some((owner, lock, value)) = self.resolve_lock(index, acquire)
                && !self.acquire_or_wait(owner, lock, value, Unit::Channel(index as u16))
            {
                return;
            }
            self.channels[index].state.phase = Phase::Move;
            if self.timing.is_some() {
                self.time_grant(index);
            }
            self.trace(tile, RecordKind::TransferStarted { channel: id, descriptor });
        }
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
    #[inline(always)]
    fn fetch(
        &mut self,
        index: usize,
        layout: &DmaLayout,
        system: &dyn SystemMemory,
    ) -> Result<(), Halt> {
        let channel = &mut self.channels[index];
        let (tile, id, number) = (&mut self.tiles[channel.tile], channel.id, channel.state.number);
        // Even channels of a memory tile reach the lower half of its descriptors, odd ones the upper.
        if channel.role == Role::Memory
            && (number >= layout.descriptor_count / 2) != (id.index % 2 == 1)
        {
            return Err(Halt::InvalidDescriptor);
        }
        let state = &mut channel.state;
        state.transfer =
            tile.state.descriptors.get(layout, number).ok_or(Halt::InvalidDescriptor)?.clone();
        state.moved = 0;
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
        if let Some(first) = self.device.pad_values
            && state.transfer.pattern.as_ref().is_some_and(|pattern| pattern.is_padded())
            && tile.register(first + 4 * u32::from(id.index)) != 0
        {
            state.transfer.unmodelled = Some("padding with a value other than zero");
        }
        if channel.is_out_of_order() {
            channel.state.transfer.next = None;
        }

        if channel.unmodelled_feature().is_some() {
            return Err(Halt::NotModelled);
        }
        if channel.role == Role::Memory && self.unreachable_lock(index).is_some() {
            return Err(Halt::NoLock);
        }
        let base = self.locate(index, system).ok_or(Halt::NoMemory)?;
        let channel = &mut self.channels[index];
        (channel.state.base, channel.state.phase) = (base, Phase::Acquire);
        if channel.role == Role::Shim && self.device.wants_aligned_shim_buffers && base % 16 != 0 {
            let (tile, guess) = (channel.tile, "a shim buffer need not be aligned to 16 bytes");
            self.report(tile, Cause::Guess(guess.into()));
        }
        Ok(())
    }

    fn unreachable_lock(&self, index: usize) -> Option<u8> {
        let transfer = &self.channels[index].state.transfer;
        let unreachable =
            |lock: Option<LockUse>| lock.filter(|_| self.resolve_lock(index, lock).is_none());
        unreachable(transfer.acquire).or(unreachable(transfer.release)).map(|(lock, _)| lock)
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

    /// The tile that owns a descriptor's lock, the lock's number there, and the request's value.
    #[inline]
    fn resolve_lock(&self, index: usize, lock: Option<LockUse>) -> Option<(usize, u8, Option<i8>)> {
        let (channel, (lock, value)) = (&self.channels[index], lock?);
        match (channel.role, lock / 64) {
            (Role::Memory, 3) => None,
            (Role::Memory, side) => {
                Some((self.neighbour(channel.tile, side as i8 - 1, 0)?, lock % 64, value))
            }
            _ => Some((channel.tile, lock, value)),
        }
    }

    #[cold]
    fn halt(&mut self, index: usize, halt: Halt) {
        let halted = &self.channels[index];
        let (channel, descriptor) = (halted.id, halted.state.number);
        let cause = match halt {
            Halt::InvalidDescriptor => Cause::InvalidDescriptor { channel, descriptor },
            Halt::NoMemory => {
                Cause::DmaOutOfRange { channel, address: halted.state.transfer.address }
            }
            Halt::NoLock => Cause::LockOutOfRange {
                channel,
                lock: self.unreachable_lock(index).unwrap_or_default(),
            },
            Halt::Overrun => Cause::TransferRefused {
                engine: "PL DMA",
                address: DeviceAddr(halted.state.base),
                why: "the packet is longer than the receive",
            },
            Halt::NotModelled => {
                let feature = halted.unmodelled_feature().unwrap_or_default();
                Cause::NotModelled(format!("{feature} ({channel}, descriptor {descriptor})"))
            }
        };
        self.report(halted.tile, cause);
        self.channels[index].state.phase = Phase::Halted(halt);
    }

    /// Ends a descriptor: releases its lock and chooses the next one.
    fn finish(&mut self, index: usize) {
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
        let (tile, release) = (channel.tile, state.transfer.release);
        let finished = RecordKind::TransferFinished { channel: channel.id, words: state.moved };
        if self.timing.is_some() {
            self.time_finish(index, tokens);
        }
        self.trace(tile, finished);
        if let Some((owner, lock, value)) = self.resolve_lock(index, release) {
            self.request_lock(owner, lock, LockOp::Release(value));
        }
    }

    /// The system memory of a shim's transfer. The channel halts if that has gone.
    fn system_view<'m>(&mut self, index: usize, system: &'m dyn SystemMemory) -> Option<View<'m>> {
        let channel = &self.channels[index];
        let (address, len) = (channel.state.base, 4 * channel.state.transfer.span as usize);
        let view = system.view(DeviceAddr(address), len).filter(|view| view.len() == len);
        if view.is_none() {
            self.halt(index, Halt::NoMemory);
        }
        view
    }

    /// How many words the channel's route takes now.
    #[inline]
    fn plan_for(&mut self, index: usize) -> u32 {
        let route = match self.channels[index].link {
            Some(route) => route,
            None => self.route(Origin::Channel(index)),
        };
        self.channels[index].link = Some(route);
        self.plan(&[route], Unit::Channel(index as u16))
    }

    fn send_header(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
        if self.plan_for(index) == 0 {
            return false;
        }
        let state = &mut self.channels[index].state;
        let header = state.header.take().unwrap_or_default().to_le_bytes();
        let last = state.transfer.words == 0 && !state.transfer.suppress_last;
        if self.timing.is_some() {
            self.time_burst(Unit::Channel(index as u16), 1);
        }
        self.deliver(Payload::Staged(&header), 1, last, system);
        true
    }

    fn send_burst(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
        let words =
            self.plan_for(index).min(self.channels[index].remaining()).min(self.share(BURST));
        if words == 0 {
            return false;
        }
        let source = match self.channels[index].role {
            Role::Shim => match self.system_view(index, system) {
                Some(view) => Payload::System(view, 0),
                None => return false,
            },
            _ => {
                if !written::is_defined(&self.memory, self.channels[index].state.extent(words)) {
                    self.find_undefined(index, words);
                }
                Payload::Arena(self.channels[index].state.base as usize)
            }
        };
        if self.timing.is_some() {
            self.time_burst(Unit::Channel(index as u16), words);
        }
        let state = &self.channels[index].state;
        let ends = state.moved + words == state.transfer.words;
        let last = ends && !state.transfer.suppress_last;
        if state.transfer.pattern.is_none() {
            self.deliver(source.skip(4 * state.moved as usize), words, last, system);
        } else {
            self.deliver_staged(index, source, words, last, system);
        }
        self.channels[index].state.moved += words;
        if ends {
            self.finish(index);
        }
        true
    }

    /// Gathers the next words of a channel's pattern in one place, and delivers them from there.
    #[inline(never)]
    fn deliver_staged(
        &mut self,
        index: usize,
        source: Payload<'_>,
        words: u32,
        last: bool,
        system: &dyn SystemMemory,
    ) {
        let mut staging = std::mem::take(&mut self.gathered);
        staging.resize(4 * BURST as usize, 0);
        let (state, burst) = (&self.channels[index].state, &mut staging[..4 * words as usize]);
        let pattern = state.transfer.pattern.as_deref().unwrap_or(&Pattern::Linear);
        match source {
            Payload::Arena(base) => {
                let memory = &self.memory[base..];
                pattern
                    .gather(state.moved, burst, |at, run| copy(run, &memory[at..at + run.len()]));
            }
            _ => pattern.gather(state.moved, burst, |at, run| source.skip(at).read(&[], run)),
        }
        self.deliver(Payload::Staged(&staging), words, last, system);
        self.gathered = staging;
    }

    /// Stores words that waited in the channel's inlet.
    fn drain_inlet(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
        let channel = &self.channels[index];
        let Some(inlet) = channel.link else { return false };
        let (words, last) = self.inlets[usize::from(inlet)].fifo.front(channel.remaining());
        if words == 0 {
            self.wake_writer(inlet);
            return false;
        }
        let fifo = std::mem::take(&mut self.inlets[usize::from(inlet)].fifo);
        self.receive(index, Payload::Staged(fifo.bytes()), words, last, system);
        self.inlets[usize::from(inlet)].fifo = fifo;
        self.pop(inlet, words);
        true
    }

    /// Has an S2MM channel take a burst straight from its sender, and get ready for the next.
    pub(crate) fn receive_direct(
        &mut self,
        index: usize,
        payload: Payload<'_>,
        words: u32,
        last: bool,
        system: &dyn SystemMemory,
    ) {
        self.receive(index, payload, words, last, system);
        self.prepare(index, system);
        if matches!(self.channels[index].state.phase, Phase::Move)
            && self.channels[index].remaining() == 0
        {
            self.wake(Unit::Channel(index as u16));
        }
    }

    /// Stores `words`, which the descriptor in progress must have room for.
    #[inline(always)]
    fn receive(
        &mut self,
        index: usize,
        payload: Payload<'_>,
        words: u32,
        last: bool,
        system: &dyn SystemMemory,
    ) {
        let target = match self.channels[index].role {
            Role::Shim => match self.system_view(index, system) {
                Some(view) => Some(view),
                None => return,
            },
            _ => None,
        };
        let channel = &mut self.channels[index];
        let (state, memory) = (&mut channel.state, &mut *self.memory);
        let (base, start, len) =
            (state.base as usize, 4 * state.moved as usize, 4 * words as usize);
        // Views were checked to span the transfer, so their accesses cannot fail.
        match (state.transfer.pattern.as_deref(), target, payload) {
            (None, None, Payload::Arena(from)) => {
                memory.copy_within(from..from + len, base + start)
            }
            (None, None, _) => payload.read(&[], &mut memory[base + start..][..len]),
            (None, Some(view), Payload::Arena(from)) => {
                _ = view.write(start, &memory[from..from + len])
            }
            (None, Some(view), Payload::Staged(bytes)) => _ = view.write(start, &bytes[..len]),
            // Also a copy from one view to another, which cannot be made directly.
            (pattern, ..) => {
                let (pattern, copied) = (pattern.unwrap_or(&Pattern::Linear), &mut self.scattered);
                let burst = match payload {
                    Payload::Staged(bytes) => &bytes[..len],
                    _ => {
                        copied.resize(4 * BURST as usize, 0);
                        payload.read(memory, &mut copied[..len]);
                        &copied[..len]
                    }
                };
                match target {
                    Some(view) => {
                        pattern.scatter(state.moved, burst, |at, run| _ = view.write(at, run))
                    }
                    None => {
                        let memory = &mut memory[base..];
                        pattern.scatter(state.moved, burst, |at, run| {
                            copy(&mut memory[at..at + run.len()], run)
                        });
                    }
                }
            }
        }
        if target.is_none() {
            written::mark(memory, state.extent(words));
        }
        if self.timing.is_some() {
            self.time_receive(index, words);
        }
        if self.has_sent_undefined {
            self.receive_undefined(index, words);
        }
        let channel = &mut self.channels[index];
        channel.state.moved += words;
        if channel.remaining() == 0 && !last && channel.layout.is_none() {
            self.halt(index, Halt::Overrun);
        } else if channel.remaining() == 0 || last && channel.finishes_on_last() {
            self.finish(index);
        }
    }
}
