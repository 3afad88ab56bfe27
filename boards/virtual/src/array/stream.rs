//! Moving bursts along routes.
//!
//! The small buffers of all the switches on a route are lumped into one [`Inlet`] at each of its
//! ends. A sender first [plans](Fabric::plan) a burst, which finds how much every end can take, and
//! then [delivers](Fabric::deliver) it. Data enters an inlet only when the reader behind it is not
//! ready, so a burst between two DMA channels is one copy however far apart they are.

use aie_hal::mem::View;

use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::memory::SystemMemory;
use super::packet::Grant;
use super::route::{End, Origin};
use super::undefined::UndefinedWord;

/// One word on a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Beat {
    pub(crate) word: u32,
    /// TLAST: the word ends a packet.
    pub(crate) last: bool,
}

/// Where the words of a burst lie.
#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Arena(usize),
    /// A view that holds the whole burst from this offset on.
    System(View<'a>, usize),
    Staged(&'a [u8]),
}

impl Payload<'_> {
    #[inline]
    pub(crate) fn skip(self, bytes: usize) -> Self {
        match self {
            Self::Arena(at) => Self::Arena(at + bytes),
            Self::System(view, at) => Self::System(view, at + bytes),
            Self::Staged(staged) => Self::Staged(&staged[bytes..]),
        }
    }

    #[inline(always)]
    pub(crate) fn read(self, arena: &[u8], target: &mut [u8]) {
        match self {
            Self::Arena(at) => copy(target, &arena[at..at + target.len()]),
            Self::System(view, at) => _ = view.read(at, target),
            Self::Staged(staged) => copy(target, &staged[..target.len()]),
        }
    }
}

/// `copy_from_slice` without a call for the short runs that strided patterns are made of.
#[inline(always)]
pub(crate) fn copy(target: &mut [u8], source: &[u8]) {
    match source.len() {
        4 => target[..4].copy_from_slice(source),
        8 => target[..8].copy_from_slice(source),
        16 => target[..16].copy_from_slice(source),
        32 => target[..32].copy_from_slice(source),
        _ => target.copy_from_slice(source),
    }
}

#[derive(Default)]
pub(crate) struct Fifo {
    bytes: Vec<u8>,
    /// Bit n: word n ends a packet.
    lasts: u128,
}

impl Fifo {
    pub(crate) const MAX_DEPTH: u32 = u128::BITS;

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub(crate) fn len(&self) -> u32 {
        (self.bytes.len() / 4) as u32
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many of the first `limit` words belong to one packet, and whether they end it.
    #[inline]
    pub(crate) fn front(&self, limit: u32) -> (u32, bool) {
        let packet = self.lasts.trailing_zeros() + 1;
        let words = self.len().min(limit).min(packet);
        (words, words == packet)
    }

    pub(crate) fn first(&self) -> Option<Beat> {
        let word = u32::from_le_bytes(*self.bytes.first_chunk()?);
        Some(Beat { word, last: self.lasts & 1 != 0 })
    }
}

/// Who takes words from an inlet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reader {
    Channel(usize),
    Core {
        tile: usize,
        stream: u8,
    },
    /// A slave port in packet mode.
    Switch {
        tile: usize,
        slave: usize,
    },
    Control {
        tile: usize,
    },
}

pub(crate) struct Inlet {
    pub(crate) tile: usize,
    pub(crate) reader: Reader,
    pub(crate) fifo: Fifo,
    /// Those of its words that are undefined, in order.
    pub(crate) undefined: Vec<UndefinedWord>,
    /// The words that the switches before it can hold.
    pub(crate) depth: u32,
    /// The unit that waits for room.
    pub(crate) writer: Option<Unit>,
    /// A packet port's way on, while a packet passes.
    pub(crate) grant: Option<Grant>,
}

impl Inlet {
    pub(crate) fn clear(&mut self) {
        self.fifo = Fifo::default();
        self.undefined.clear();
        self.grant = None;
    }
}

/// What a planned burst does at one inlet.
#[derive(Clone, Copy)]
pub(crate) enum Leg {
    /// It passes the empty inlet, into the memory of this channel.
    Direct(usize),
    /// It passes this empty packet port, which already has its grant.
    Through(u16),
    Wait(u16),
}

/// Packet ports that a burst passes at once; at the next it waits its turn.
const MAX_PASSED: u32 = 64;

impl Fabric {
    /// The inlet of `reader`, made on first use.
    pub(crate) fn inlet(&mut self, tile: usize, reader: Reader) -> u16 {
        *self.inlet_ids.entry(reader).or_insert_with(|| {
            let id = self.inlets.len() as u16;
            let fifo = Fifo::default();
            self.ready.add(Unit::Inlet(id));
            self.inlets.push(Inlet {
                tile,
                reader,
                fifo,
                undefined: Vec::new(),
                depth: 0,
                writer: None,
                grant: None,
            });
            match reader {
                Reader::Channel(index) => self.channels[index].link = Some(id),
                Reader::Core { stream, .. } => {
                    self.tiles[tile].core_inlets[usize::from(stream)] = Some(id);
                }
                Reader::Switch { .. } | Reader::Control { .. } => {}
            }
            id
        })
    }

    /// How many words all ends of `routes` take now. If none, `writer` is woken when that changes.
    #[inline(always)]
    pub(crate) fn plan(&mut self, routes: &[u16], writer: Unit) -> u32 {
        self.legs.clear();
        routes.iter().fold(u32::MAX, |room, &route| room.min(self.plan_route(route, writer, 0)))
    }

    /// Whether every branch of a route that has data to carry ends at a reader.
    #[inline]
    fn is_complete(&mut self, route: usize) -> bool {
        if self.routes[route].stale {
            self.compile(route);
        }
        if let Some(End::NotModelled(tile, what)) = &self.routes[route].dead_end {
            self.report(*tile, Cause::NotModelled(what.clone()));
        }
        self.routes[route].dead_end.is_none()
    }

    fn plan_route(&mut self, id: u16, writer: Unit, passed: u32) -> u32 {
        let id = usize::from(id);
        if !self.is_complete(id) {
            return 0;
        }
        let mut room = u32::MAX;
        for n in 0..self.routes[id].inlets.len() {
            room = room.min(self.plan_inlet(self.routes[id].inlets[n], writer, passed));
        }
        room
    }

    #[inline(always)]
    fn plan_inlet(&mut self, id: u16, writer: Unit, passed: u32) -> u32 {
        let inlet = &self.inlets[usize::from(id)];
        if inlet.fifo.is_empty() {
            if let Reader::Channel(index) = inlet.reader {
                let channel = &self.channels[index];
                if channel.can_move() && channel.remaining() > 0 {
                    self.legs.push(Leg::Direct(index));
                    return channel.remaining();
                }
                if let Unit::Channel(sender) = writer
                    && self.holds_back(sender, id)
                {
                    return 0;
                }
            } else if let Some(grant) = inlet.grant.as_ref().filter(|_| passed < MAX_PASSED) {
                let (outputs, before) = (grant.outputs, self.legs.len());
                let plan = |room: u32, &route| room.min(self.plan_route(route, writer, passed + 1));
                let room = outputs.routes().iter().fold(u32::MAX, plan);
                if room > 0 && !outputs.routes().is_empty() {
                    self.legs.push(Leg::Through(id));
                    return room;
                }
                self.legs.truncate(before);
            }
        }
        let inlet = &mut self.inlets[usize::from(id)];
        let room = inlet.depth.saturating_sub(inlet.fifo.len());
        if room == 0 {
            inlet.writer = Some(writer);
        }
        self.legs.push(Leg::Wait(id));
        room
    }

    /// Has channel `sender` wait for the reader of an empty inlet, unless it is to fill that now.
    #[inline(always)]
    pub(super) fn holds_back(&mut self, sender: u16, inlet: u16) -> bool {
        if self.filling_up || self.timing.is_some() || self.order.is_some() {
            return false;
        }
        self.inlets[usize::from(inlet)].writer = Some(Unit::Channel(sender));
        if !std::mem::replace(&mut self.channels[usize::from(sender)].holding_back, true) {
            self.holding_back.push(sender);
        }
        true
    }

    /// Carries out the last plan with at least one word, and no more than it allowed.
    #[inline(always)]
    pub(crate) fn deliver(
        &mut self,
        payload: Payload<'_>,
        words: u32,
        last: bool,
        system: &dyn SystemMemory,
    ) {
        self.now += u64::from(words) * self.legs.len() as u64;
        if !self.undefined_burst.is_empty() {
            self.send_undefined();
        }
        for n in 0..self.legs.len() {
            match self.legs[n] {
                Leg::Direct(index) => self.receive_direct(index, payload, words, last, system),
                Leg::Through(id) if last => self.end_packet(id),
                Leg::Through(_) => {}
                Leg::Wait(id) => self.push(id, payload, words, last),
            }
        }
    }

    /// Puts one word in the inlets at the ends of a route. If one of them is full, `writer` is woken
    /// when that changes.
    pub(crate) fn send(&mut self, route: u16, beat: Beat, writer: Unit) -> bool {
        let route = usize::from(route);
        if !self.is_complete(route) {
            return false;
        }
        for &id in &self.routes[route].inlets {
            let inlet = &mut self.inlets[usize::from(id)];
            if inlet.fifo.len() >= inlet.depth {
                inlet.writer = Some(writer);
                return false;
            }
        }
        if self.timing.is_some() {
            self.time_word(route);
        }
        let word = beat.word.to_le_bytes();
        for n in 0..self.routes[route].inlets.len() {
            self.push(self.routes[route].inlets[n], Payload::Staged(&word), 1, beat.last);
        }
        true
    }

    fn push(&mut self, id: u16, payload: Payload<'_>, words: u32, last: bool) {
        let fifo = &mut self.inlets[usize::from(id)].fifo;
        let end = fifo.bytes.len();
        fifo.bytes.resize(end + 4 * words as usize, 0);
        payload.read(&self.memory, &mut fifo.bytes[end..]);
        fifo.lasts |= u128::from(last) << (fifo.len() - 1);
        self.wake_reader(id);
    }

    #[inline]
    pub(crate) fn wake_reader(&mut self, id: u16) {
        match self.inlets[usize::from(id)].reader {
            // A channel that cannot move is woken by whatever it waits for.
            Reader::Channel(index)
                if !self.channels[index].can_move() && !self.channels[index].awaits_header() => {}
            Reader::Channel(index) => self.wake(Unit::Channel(index as u16)),
            Reader::Core { tile, .. } => self.wake(Unit::Core(tile as u16)),
            Reader::Switch { .. } | Reader::Control { .. } => self.wake(Unit::Inlet(id)),
        }
    }

    /// Drops the first `words` of an inlet.
    pub(crate) fn pop(&mut self, id: u16, words: u32) {
        let inlet = &mut self.inlets[usize::from(id)];
        inlet.fifo.bytes.drain(..4 * words as usize);
        inlet.fifo.lasts = inlet.fifo.lasts.unbounded_shr(words);
        if self.timing.is_some() {
            self.time_pop(id);
        }
        self.wake_writer(id);
    }

    #[inline(always)]
    pub(crate) fn wake_writer(&mut self, id: u16) {
        if let Some(writer) = self.inlets[usize::from(id)].writer.take() {
            self.wake(writer);
        }
    }

    pub(crate) fn core_get(&mut self, tile: usize, stream: u8) -> Option<Beat> {
        let id = (*self.tiles[tile].core_inlets.get(usize::from(stream))?)?;
        let beat = self.inlets[usize::from(id)].fifo.first()?;
        self.check_first_word(id);
        if self.timing.is_some() {
            self.time_core_get(id);
        }
        self.pop(id, 1);
        Some(beat)
    }

    pub(crate) fn core_put(&mut self, tile: usize, stream: u8, beat: Beat) -> bool {
        let Some(&known) = self.tiles[tile].core_routes.get(usize::from(stream)) else {
            return false;
        };
        let route = known.unwrap_or_else(|| self.route(Origin::Core { tile, stream }));
        self.tiles[tile].core_routes[usize::from(stream)] = Some(route);
        self.send(route, beat, Unit::Core(tile as u16))
    }
}
