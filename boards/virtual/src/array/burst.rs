//! How DMA channels move the data of a descriptor.

use aie_hal::DeviceAddr;
use aie_hal::mem::View;

use super::channel::Phase;
use super::dma::Failure;
use super::fabric::{Fabric, Unit};
use super::layout::Role;
use super::memory::SystemMemory;
use super::pattern::Pattern;
use super::route::Origin;
use super::stream::{Payload, Reader, copy};
use super::written;

/// The most words in one burst, which keeps staged data in the host's first-level cache.
pub(super) const BURST: u32 = 4096;

impl Fabric {
    /// The system memory of a shim's transfer. The channel halts if that has gone.
    fn system_view<'m>(&mut self, index: usize, system: &'m dyn SystemMemory) -> Option<View<'m>> {
        let channel = &self.channels[index];
        let (address, len) = (channel.state.base, 4 * channel.state.transfer.span as usize);
        let view = system.view(DeviceAddr(address), len).filter(|view| view.len() == len);
        if view.is_none() {
            self.halt(index, Failure::NoMemory);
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
        let room = self.plan(&[route], Unit::Channel(index as u16));
        if let [inlet] = self.routes[usize::from(route)].inlets[..]
            && let Reader::Channel(peer) = self.inlets[usize::from(inlet)].reader
        {
            self.channels[index].peer = Some((inlet, peer as u16));
        }
        room
    }

    #[inline(always)]
    pub(super) fn count_sent(&mut self, index: usize, words: u32) {
        let channel = &mut self.channels[index];
        channel.state.moved += words;
        if channel.remaining() == 0 {
            self.finish(index);
        }
    }

    #[inline(never)]
    pub(super) fn send_header(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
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

    #[inline(never)]
    pub(super) fn send_burst(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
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
        let last = state.moved + words == state.transfer.words && !state.transfer.suppress_last;
        if state.pattern.is_none() {
            self.deliver(source.skip(4 * state.moved as usize), words, last, system);
        } else {
            self.deliver_staged(index, source, words, last, system);
        }
        self.count_sent(index, words);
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
        let pattern = state.pattern.as_deref().unwrap_or(&Pattern::Linear);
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
    #[inline(always)]
    pub(super) fn drain_inlet(&mut self, index: usize, system: &dyn SystemMemory) -> bool {
        let Some(inlet) = self.channels[index].link else { return false };
        let is_empty = self.inlets[usize::from(inlet)].fifo.is_empty();
        match is_empty {
            true => self.wake_writer(inlet),
            false => self.receive_waiting(index, inlet, system),
        }
        !is_empty
    }

    #[inline(never)]
    fn receive_waiting(&mut self, index: usize, inlet: u16, system: &dyn SystemMemory) {
        let (words, last) =
            self.inlets[usize::from(inlet)].fifo.front(self.channels[index].remaining());
        let fifo = std::mem::take(&mut self.inlets[usize::from(inlet)].fifo);
        self.receive(index, Payload::Staged(fifo.bytes()), words, last, system);
        self.inlets[usize::from(inlet)].fifo = fifo;
        self.pop(inlet, words);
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
        self.prepare_receiver(index, system);
    }

    pub(super) fn prepare_receiver(&mut self, index: usize, system: &dyn SystemMemory) {
        self.prepare(index, system);
        if matches!(self.channels[index].state.phase, Phase::Move)
            && self.channels[index].remaining() == 0
        {
            self.wake(Unit::Channel(index as u16));
        }
    }

    /// Stores `words`, which the descriptor in progress must have room for.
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
        match (state.pattern.as_deref(), target, payload) {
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
        self.count_received(index, words, last);
    }

    #[inline(always)]
    pub(super) fn count_received(&mut self, index: usize, words: u32, last: bool) {
        let channel = &mut self.channels[index];
        channel.state.moved += words;
        let ends = channel.remaining() == 0 || last && channel.finishes_on_last();
        if ends && !last && channel.layout.is_none() {
            self.halt(index, Failure::Overrun);
        } else if ends {
            self.finish(index);
        }
    }
}
