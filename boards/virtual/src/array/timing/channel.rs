//! When DMA channels and packet ports move their words.

use std::collections::VecDeque;
use std::ops::Range;

use aie_hal::Direction;

use super::Timing;
use super::banks::halves;
use super::figures::{CHANNEL_BUFFER, DESCRIPTOR_GAP, Figures};
use crate::array::events::DmaEvent;
use crate::array::fabric::{Fabric, Unit};
use crate::array::layout::Role;
use crate::array::route::SWITCH_DEPTH;
use crate::array::stream::{Inlet, Leg, Reader};

/// No more are ever waited for one by one.
const MAX_TOKENS: usize = 256;

#[derive(Default)]
pub(super) struct ChannelClock {
    /// When it can move its next word.
    pub(super) time: u64,
    /// When it would have been able to, had it not waited for its lock.
    asked: u64,
    pub(super) busy: u64,
    pub(super) words: u64,
    /// The length of its last descriptor.
    pub(super) transfer_words: u32,
    pub(super) lock_stalls: u64,
    pub(super) stream_stalls: u64,
    pub(super) memory_stalls: u64,
    /// When each queued task was pushed, and when each token that nobody has taken came.
    pushes: VecDeque<u64>,
    tokens: VecDeque<u64>,
}

impl ChannelClock {
    pub(super) fn reset(&mut self) {
        self.pushes.clear();
        self.tokens.clear();
    }

    /// Starts counting anew at `time`.
    pub(super) fn restart(&mut self, time: u64) {
        let (pushes, tokens) = (std::mem::take(&mut self.pushes), std::mem::take(&mut self.tokens));
        *self = Self { time, asked: time, pushes, tokens, ..Self::default() };
    }
}

impl Inlet {
    fn latency(&self, figures: &Figures) -> u64 {
        u64::from((self.depth / SWITCH_DEPTH).saturating_sub(1)) * figures.hop + figures.last_hop
    }

    fn capacity(&self) -> u32 {
        self.depth + if matches!(self.reader, Reader::Channel(_)) { CHANNEL_BUFFER } else { 0 }
    }
}

impl Fabric {
    pub(crate) fn time_push(&mut self, index: usize) {
        let Some(timing) = &mut self.timing else { return };
        let (pushes, queued) =
            (&mut timing.channels[index].pushes, self.channels[index].state.queue.len());
        pushes.push_back(timing.at);
        pushes.drain(..pushes.len().saturating_sub(queued));
    }

    /// Times the start of a task, which has just left the queue.
    pub(crate) fn time_task(&mut self, index: usize) {
        let Some(timing) = &mut self.timing else { return };
        let (clock, channel) = (&mut timing.channels[index], &self.channels[index]);
        let is_known = clock.pushes.len() > channel.state.queue.len();
        let pushed = is_known.then(|| clock.pushes.pop_front()).flatten().unwrap_or(timing.start);
        let start = clock.time.max(pushed);
        // A queued task's reads are under way while the one before it moves.
        let reads_host = channel.role == Role::Shim && channel.id.direction == Direction::Mm2s;
        clock.time = start.max(pushed + if reads_host { timing.figures.read_latency } else { 0 });
        clock.memory_stalls += clock.time - start;
        self.raise_dma_event(index, DmaEvent::TaskStarted, start..start + 1);
    }

    /// Starts a channel's request for its descriptor's lock.
    pub(crate) fn time_request(&mut self, index: usize) {
        let Some(timing) = &mut self.timing else { return };
        // It asks ahead, so a lock that is free in time costs nothing.
        let time = timing.channels[index].time;
        timing.at = 0;
        self.hold_dma_event(index, DmaEvent::LockStall, Some(time));
    }

    /// Ends that request. The descriptor can start.
    pub(crate) fn time_grant(&mut self, index: usize) {
        let Some(timing) = &mut self.timing else { return };
        let clock = &mut timing.channels[index];
        clock.asked = clock.time;
        if timing.at > 0 {
            clock.time = clock.time.max(timing.at + timing.figures.lock_to_word);
        }
        clock.lock_stalls += clock.time - clock.asked;
        clock.transfer_words = self.channels[index].state.transfer.words;
        timing.at = clock.time;
        let stall = clock.asked..clock.time;
        self.hold_dma_event(index, DmaEvent::LockStall, None);
        self.raise_dma_event(index, DmaEvent::DescriptorStarted, stall.end..stall.end + 1);
        self.raise_dma_event(index, DmaEvent::LockStall, stall);
    }

    /// Times the end of a descriptor, and so its release. Before it, the channel had `tokens`.
    pub(crate) fn time_finish(&mut self, index: usize, tokens: u32) {
        let Some(timing) = &mut self.timing else { return };
        let (clock, channel) = (&mut timing.channels[index], &self.channels[index]);
        let (mut end, ends_task) = (clock.time, channel.state.task.is_none());
        timing.at = end + timing.figures.word_to_lock;
        clock.time += DESCRIPTOR_GAP;
        if channel.role == Role::Shim && channel.id.direction == Direction::S2mm {
            end += timing.figures.write_latency;
            timing.end = timing.end.max(end);
        }
        if channel.state.tokens > tokens && clock.tokens.len() < MAX_TOKENS {
            clock.tokens.push_back(end);
        }
        timing.latest = timing.latest.max(end);
        self.raise_dma_event(index, DmaEvent::DescriptorFinished, end..end + 1);
        if ends_task {
            self.raise_dma_event(index, DmaEvent::TaskFinished, end..end + 1);
        }
    }

    /// The host has taken a token, and so goes on no earlier than that came.
    pub(crate) fn time_token(&mut self, index: usize) {
        if let Some(timing) = &mut self.timing {
            timing.host = timing.host.max(timing.channels[index].tokens.pop_front().unwrap_or(0));
        }
    }

    /// Times the planned burst of `words`, which a channel or a packet port is about to deliver.
    #[inline(never)]
    pub(crate) fn time_burst(&mut self, sender: Unit, mut words: u32) {
        let mut first = 0;
        while words > 0 {
            let Some(timing) = &mut self.timing else { return };
            let (ready, run) = match sender {
                Unit::Inlet(id) => (timing.link(id).next_arrival(), timing.link(id).next_run()),
                _ => (timing.clock_of(sender), words),
            };
            let (start, run) = timing.send(
                self.legs.iter().copied(),
                ready,
                run.min(words),
                &self.inlets,
                |index| self.channels[index].link,
            );
            match sender {
                Unit::Inlet(id) => {
                    let (depth, figures) = (self.inlets[usize::from(id)].depth, timing.figures);
                    timing.link(id).take(start, run, depth, figures);
                }
                Unit::Channel(index) => {
                    let cycles = self.book_run(index.into(), start, first..first + run);
                    self.raise_port_event(index.into(), cycles);
                }
                Unit::Core(_) => {}
            }
            (first, words) = (first + run, words - run);
        }
    }

    /// Times one word that is about to enter the inlets of `route`.
    pub(crate) fn time_word(&mut self, route: usize) {
        if let Some(timing) = &mut self.timing {
            let legs = self.routes[route].inlets.iter().map(|&id| Leg::Wait(id));
            timing.at = timing.send(legs, timing.at, 1, &self.inlets, |_| None).0;
        }
    }

    /// Times the `words` that a channel has just stored.
    #[inline(never)]
    pub(crate) fn time_receive(&mut self, index: usize, words: u32) {
        let Some(id) = self.channels[index].link else { return };
        let (capacity, mut first) = (self.inlets[usize::from(id)].capacity(), 0);
        while first < words {
            let Some(timing) = &mut self.timing else { return };
            let (figures, ChannelClock { time, asked, .. }) =
                (timing.figures, &timing.channels[index]);
            let (ready, asked) = (*time, *asked);
            let (arrival, start, run) =
                timing.link(id).take(ready, words - first, capacity, figures);
            // Words pass the switch before the channel takes them, as far as its buffer goes.
            let position = self.channels[index].state.moved + first;
            let passing = arrival.max(asked + figures.cycles_for(position)).min(start);
            let early = figures.cycles_for(CHANNEL_BUFFER.saturating_sub(position).min(run));
            let lead = figures.cycles_for(CHANNEL_BUFFER).min(start - passing);
            let cycles = self.book_run(index, start, first..first + run);
            self.raise_port_event(index, passing..passing + early);
            self.raise_port_event(index, cycles.start + early - lead..cycles.end - lead);
            first += run;
        }
    }

    /// Forgets when the words came that an inlet no longer holds.
    #[inline(never)]
    pub(crate) fn time_pop(&mut self, id: u16) {
        let Some(timing) = &mut self.timing else { return };
        let (inlet, figures) = (&self.inlets[usize::from(id)], timing.figures);
        let mut at = timing.at;
        let link = timing.link(id);
        while link.len() > inlet.fifo.len().into() {
            let surplus = link.len() as u32 - inlet.fifo.len();
            at = link.take(link.read_until, surplus, inlet.capacity(), figures).1;
        }
        timing.at = at;
    }

    /// Has a channel move some `words` of its burst from cycle `start` on. Gives those cycles.
    fn book_run(&mut self, index: usize, start: u64, words: Range<u32>) -> Range<u64> {
        let Some(timing) = &mut self.timing else { return 0..0 };
        let (clock, channel, figures) =
            (&mut timing.channels[index], &self.channels[index], timing.figures);
        let (stall, cycles) = (clock.time..start, figures.cycles_for(words.len() as u32));
        clock.stream_stalls += start - clock.time;
        clock.time = start + cycles;
        clock.busy += cycles;
        clock.words += words.len() as u64;
        timing.latest = timing.latest.max(clock.time);
        if channel.role == Role::Core {
            // One access serves the width of a bank. A pattern counts as the line through it.
            let (tile, per_access) = (&self.tiles[channel.tile], figures.bank_width / 4);
            let base = (channel.state.base as u32).wrapping_sub(tile.memory as u32);
            let (first, end) = (channel.state.moved + words.start, channel.state.moved + words.end);
            for word in (first.next_multiple_of(per_access)..end).step_by(per_access as usize) {
                let offset = base.wrapping_add(4 * word);
                let halves = halves(offset, 1, tile.layout.memory as u32, figures.bank_width);
                timing.banks[channel.tile]
                    .book_dma(start + figures.cycles_for(word - first), halves);
            }
        }
        self.raise_dma_event(index, DmaEvent::StreamStall, stall);
        start..start + cycles
    }
}

impl Timing {
    /// Sends up to `words` along `legs`, no earlier than `ready`. Gives when, and how many.
    fn send(
        &mut self,
        legs: impl Iterator<Item = Leg> + Clone,
        ready: u64,
        mut words: u32,
        inlets: &[Inlet],
        inlet_of: impl Fn(usize) -> Option<u16>,
    ) -> (u64, u32) {
        let (figures, mut start, mut passed) = (self.figures, ready, 0);
        let end_of = |leg| match leg {
            Leg::Direct(channel) => inlet_of(channel),
            Leg::Wait(id) => Some(id),
            Leg::Through(_) => None,
        };
        for leg in legs.clone() {
            if let Leg::Through(id) = leg {
                passed += inlets[usize::from(id)].latency(figures);
            }
            let Some(id) = end_of(leg) else { continue };
            if let Leg::Direct(channel) = leg {
                let ready = self.channels[channel].time;
                self.link(id).hold_until(ready, inlets[usize::from(id)].capacity());
            }
            let (free, room) = self.link(id).room();
            (start, words) = (start.max(free), words.min(room));
        }
        for id in legs.filter_map(end_of) {
            let latency = passed + inlets[usize::from(id)].latency(figures);
            self.link(id).send(start, words, latency, figures);
        }
        (start, words)
    }
}
