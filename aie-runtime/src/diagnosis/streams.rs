//! Who is at the other end of the stream that a core or a channel waits for.

use aie_hal::Direction;
use aie_hal::tile::{ChannelStall, CoreStall, ShimLink, Side, WireBundle};

use super::packets::Flow;
use super::search::{Party, Search, State};
use aie_program::internal::{End, Walk};

impl Search<'_> {
    /// A wait for room in the slave port `source`.
    pub(super) fn awaits_room(&mut self, source: End, id: Option<u8>) -> State {
        let (walk, ends) = self.follow(Side::Slave, source, id);
        let mut others: Vec<Party> = ends.into_iter().map(|(_, party)| party).collect();
        // Of a broadcast's receivers, those that are ready for data do not hold it up.
        if !others.iter().all(|&party| self.is_moving(party, Side::Master)) {
            others.retain(|&party| !self.is_moving(party, Side::Master));
        } else if let Some(sender) = self.party_at(Side::Slave, source)
            && walk.dead_ends.is_empty()
        {
            let blockers = self.blockers(&Flow { sender, source, id, walk });
            if !blockers.is_empty() {
                others = blockers;
            } else if !others.is_empty() {
                let receivers: Vec<String> = others.iter().map(|&it| self.name(it)).collect();
                let (sender, receivers) = (self.name(sender), receivers.join(" and "));
                let text =
                    format!("nothing moves from {sender} to {receivers}, though all are ready");
                self.diagnosis.blame(Some(source.tile), text);
                self.diagnosis.may_need(super::Remedy::Unknown);
            }
        }
        let packet = id.map_or(String::new(), |id| format!(" for packet {id}"));
        State::Waits(format!("waits for room in stream port {}{packet}", source.port), others)
    }

    /// A wait for data from the master port `sink`.
    pub(super) fn awaits_data(&mut self, sink: End) -> State {
        let (walk, ends) = self.follow(Side::Master, sink, None);
        let others = match walk.arbiters.is_empty() {
            true => ends.into_iter().map(|(_, party)| party).collect(),
            false => self.packet_senders(sink, &ends),
        };
        State::Waits(format!("waits for data from stream port {}", sink.port), others)
    }

    pub(super) fn walk(&mut self, side: Side, start: End, packet: Option<u8>) -> Walk {
        Walk::new(self.snapshot.chip, (side, start), packet, |tile| self.switch(tile))
    }

    /// The parties at the far ends of a stream. It blames the places where there is none.
    fn follow(&mut self, near: Side, start: End, packet: Option<u8>) -> (Walk, Vec<(End, Party)>) {
        if self.party_at(near, start).is_none() {
            let text = format!("the shim's multiplexer does not link {start} to its DMA");
            self.diagnosis.blame(Some(start.tile), text);
            return Default::default();
        }
        let (walk, mut ends) = (self.walk(near, start, packet), Vec::new());
        for &End { tile, port } in &walk.dead_ends {
            let place = format!("{port} of the switch in tile {tile}");
            let text = match (near, packet) {
                (Side::Master, _) => format!("no route feeds output {place}"),
                (_, Some(id)) => format!("packet {id} has no route from input {place}"),
                (_, None) => format!("no route leaves input {place}"),
            };
            self.diagnosis.blame(Some(tile), text);
        }
        let far = if near == Side::Slave { Side::Master } else { Side::Slave };
        for &end @ End { tile, port } in &walk.sinks {
            match self.party_at(far, end) {
                Some(party) => ends.push((end, party)),
                None => self.diagnosis.blame(Some(tile), format!(
                    "the route ends at port {port} of tile {tile}, where there is no DMA or core"
                )),
            }
        }
        (walk, ends)
    }

    /// The core or channel that writes to a slave port, or reads from a master port.
    pub(super) fn party_at(&mut self, side: Side, end: End) -> Option<Party> {
        if end.port.bundle == WireBundle::Core {
            return Some(Party::Core(end.tile));
        }
        let channel = end.channel(direction(side))?;
        let is_linked = end.port.bundle == WireBundle::Dma
            || self.tile(end.tile)?.link(side, end.port.index) == Some(ShimLink::Dma);
        is_linked.then_some(Party::Channel(end.tile, channel))
    }

    /// Whether only the stream holds back the party at a port of this `side`.
    pub(super) fn is_moving(&mut self, party: Party, side: Side) -> bool {
        let Some(tile) = self.tile(party.parts().0) else { return false };
        match party {
            Party::Channel(_, id) => tile.channel(id).is_some_and(|it| {
                let has_buffer =
                    it.status.running && it.status.stall != Some(ChannelStall::Acquire);
                has_buffer && it.enabled && !it.halted && it.status.fault.is_none()
            }),
            Party::Core(_) => matches!(
                (side, tile.core().and_then(|core| core.status.stall)),
                (Side::Master, Some(CoreStall::StreamIn(_)))
                    | (Side::Slave, Some(CoreStall::StreamOut(_)))
            ),
        }
    }
}

fn direction(side: Side) -> Direction {
    if side == Side::Slave { Direction::Mm2s } else { Direction::S2mm }
}
