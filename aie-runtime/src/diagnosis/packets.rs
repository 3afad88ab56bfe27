//! Packet flows that wait behind each other.
//!
//! No register shows who holds an arbiter. But a sender that is stuck in a packet which its
//! receiver cannot take holds every port and arbiter on the way. A short packet may lie wholly in
//! the switches while its sender has gone on, and can then only be suspected.

use std::collections::BTreeSet;

use aie_hal::TileId;
use aie_hal::tile::Side;

use super::search::{Party, Search};
use aie_program::internal::{End, Walk};

/// The packets of one id from one sender.
pub(super) struct Flow {
    pub(super) sender: Party,
    pub(super) source: End,
    /// `None` if the headers are not a descriptor's, and so may have any id.
    pub(super) id: Option<u8>,
    pub(super) walk: Walk,
}

/// Another flow that could be in a flow's way.
struct Rival {
    flow: Flow,
    /// What the two share.
    place: (TileId, String),
    /// Whether its sender is in the middle of one of its packets.
    is_sending: bool,
    /// Its receivers that cannot take data, or `None` if there is nothing wrong with its way.
    obstacles: Option<Vec<Party>>,
}

impl Rival {
    fn is_certain(&self) -> bool {
        self.is_sending && self.obstacles.is_some()
    }
}

impl Search<'_> {
    /// Those of `ends` that send packets to `sink`, or whoever keeps their packets from it.
    pub(super) fn packet_senders(&mut self, sink: End, ends: &[(End, Party)]) -> Vec<Party> {
        let (mut others, mut strangers) = (Vec::new(), Vec::new());
        for &(source, sender) in ends {
            let (own, astray): (Vec<_>, Vec<_>) = self
                .flows(source, sender)
                .into_iter()
                .partition(|it| it.walk.sinks.contains(&sink));
            // A shim's next task may have any id.
            if own.is_empty() && source.tile.row.0 > 0 {
                strangers.extend(astray);
                continue;
            }
            let mut held_up = Vec::new();
            for flow in &own {
                // A sender that is stuck in this very packet tells of its rivals itself.
                if !self.is_sending(flow) {
                    let mut rivals = self.rivals(flow);
                    rivals.retain(|rival| rival.obstacles.is_some());
                    let is_certain = rivals.iter().any(Rival::is_certain);
                    let blockers = self.report(flow, rivals);
                    held_up.extend(blockers.into_iter().filter(|_| is_certain));
                }
            }
            others.extend(held_up);
            others.push(sender);
        }
        if others.is_empty() {
            for flow in strangers {
                let text = format!(
                    "{} does not lead to port {} of tile {}",
                    self.describe(&flow),
                    sink.port,
                    sink.tile
                );
                self.diagnosis.blame(Some(flow.source.tile), text);
                others.push(flow.sender);
            }
        }
        others
    }

    /// Who keeps the stuck sender of `flow` from receivers that are ready for it.
    pub(super) fn blockers(&mut self, flow: &Flow) -> Vec<Party> {
        let rivals = self.rivals(flow);
        self.report(flow, rivals)
    }

    /// Notes the likeliest of `rivals`, and returns whom they wait for.
    fn report(&mut self, flow: &Flow, mut rivals: Vec<Rival>) -> Vec<Party> {
        let is_certain = rivals.iter().any(Rival::is_certain);
        rivals.retain(|rival| rival.is_certain() == is_certain);
        let mut blockers = Vec::new();
        for Rival { flow: rival, place: (tile, place), is_sending, obstacles } in rivals {
            let verb = if is_certain { "waits" } else { "may wait" };
            let text = format!(
                "{} {verb} behind {}, with which it shares {place}",
                self.describe(flow),
                self.describe(&rival)
            );
            self.remarks.push((tile, text));
            match is_sending {
                true => blockers.push(rival.sender),
                false => blockers.extend(obstacles.into_iter().flatten()),
            }
        }
        blockers
    }

    /// The flows that share a port or an arbiter with `flow`, and are not known to be out of its way.
    fn rivals(&mut self, flow: &Flow) -> Vec<Rival> {
        let mut rivals = Vec::new();
        for source in self.sources_near(&flow.walk) {
            let Some(sender) = self.party_at(Side::Slave, source) else { continue };
            for other in self.flows(source, sender) {
                let Some(place) = shared(&flow.walk, &other.walk) else { continue };
                let (is_sending, obstacles) = (self.is_sending(&other), self.obstacles(&other));
                if (source, other.id) != (flow.source, flow.id)
                    && (is_sending || obstacles.is_some())
                {
                    rivals.push(Rival { flow: other, place, is_sending, obstacles });
                }
            }
        }
        rivals
    }

    /// Where the data comes from that can reach the ports and arbiters of `walk`.
    fn sources_near(&mut self, walk: &Walk) -> BTreeSet<End> {
        let (mut slaves, mut sources) = (walk.packet_ports.clone(), BTreeSet::new());
        for &(tile, arbiter) in &walk.arbiters {
            let switch = self.switch(tile);
            slaves.extend(
                switch.iter().flat_map(|it| it.users(arbiter)).map(|port| End { tile, port }),
            );
        }
        for slave in slaves {
            match slave.across(self.snapshot.chip) {
                Some(master) => sources.extend(self.walk(Side::Master, master, None).sinks),
                None => sources.extend([slave]),
            }
        }
        sources
    }

    /// A flow for each id that `sender` sends, or sent last.
    fn flows(&mut self, source: End, sender: Party) -> Vec<Flow> {
        let chain = self.chain(sender).into_iter().map(|(_, link)| link.packet.map(|it| it.id));
        let ids: BTreeSet<_> = chain.chain([self.current_id(sender)]).collect();
        let flow = |id| Flow { sender, source, id, walk: self.walk(Side::Slave, source, id) };
        ids.into_iter().map(flow).collect()
    }

    fn current_id(&mut self, sender: Party) -> Option<u8> {
        let Party::Channel(tile, id) = sender else { return None };
        let tile = self.tile(tile)?;
        Some(tile.descriptor(tile.channel(id)?.status.descriptor)?.packet?.id)
    }

    fn is_sending(&mut self, flow: &Flow) -> bool {
        self.is_moving(flow.sender, Side::Slave) && self.current_id(flow.sender) == flow.id
    }

    fn obstacles(&mut self, flow: &Flow) -> Option<Vec<Party>> {
        let sinks = flow.walk.sinks.iter();
        let mut receivers: Vec<_> =
            sinks.filter_map(|&sink| self.party_at(Side::Master, sink)).collect();
        receivers.retain(|&receiver| !self.is_moving(receiver, Side::Master));
        (!receivers.is_empty() || !flow.walk.dead_ends.is_empty()).then_some(receivers)
    }

    fn describe(&self, flow: &Flow) -> String {
        let packet = flow.id.map_or("a packet".into(), |id| format!("packet {id}"));
        format!("{packet} from {}", self.name(flow.sender))
    }
}

fn shared(one: &Walk, other: &Walk) -> Option<(TileId, String)> {
    let arbiter = one.arbiters.intersection(&other.arbiters).next();
    let port = one.packet_ports.intersection(&other.packet_ports).next();
    let (tile, part) = (arbiter.map(|&(tile, arbiter)| (tile, format!("arbiter {arbiter}"))))
        .or(port.map(|end| (end.tile, format!("input {}", end.port))))?;
    Some((tile, format!("{part} of the switch in tile {tile}")))
}
