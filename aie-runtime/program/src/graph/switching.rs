//! Setting the switches along routed nets.
//!
//! A net is a circuit wherever all that enters a switch goes the same ways. Where its FIFOs part,
//! or a header must come off, it is switched as packets, through an arbiter that no other net uses.

use std::collections::BTreeMap;

use aie_hal::TileId;
use aie_hal::tile::layout::SwitchLayout;
use aie_hal::tile::{self, PacketMaster, PacketRule, Port};

use super::{GraphError, Result};
use crate::recording::RecordingArray;

/// One net's way through one switch.
#[derive(Debug)]
pub(super) struct Junction {
    pub(super) tile: TileId,
    pub(super) slave: Port,
    pub(super) exits: Vec<Exit>,
    /// Whether the net has several FIFOs, and so headers.
    pub(super) has_headers: bool,
    pub(super) arbiter: Option<u8>,
}

#[derive(Debug)]
pub(super) struct Exit {
    pub(super) master: Port,
    /// Bit n is for the net's FIFO number n, whose packets have n as their id.
    pub(super) flows: u8,
    /// Whether it leads to a reader, and not to another switch.
    pub(super) is_last: bool,
}

/// Gives an arbiter to each junction that needs one.
pub(super) fn assign_arbiters(junctions: &mut [Junction]) -> Result<()> {
    let mut taken: BTreeMap<TileId, u8> = BTreeMap::new();
    for junction in junctions.iter_mut().filter(|junction| junction.sorts_packets()) {
        let count = taken.entry(junction.tile).or_default();
        if *count == SwitchLayout::ARBITERS {
            return Err(GraphError::DoesNotFit {
                resource: "arbiters",
                tile: Some(junction.tile),
                detail: format!(
                    "it has {count}, and packets also enter at port {}",
                    junction.slave
                ),
            });
        }
        junction.arbiter = Some(*count);
        *count += 1;
    }
    Ok(())
}

impl Junction {
    pub(super) fn flows(&self) -> u8 {
        self.exits.iter().fold(0, |flows, exit| flows | exit.flows)
    }

    fn sorts_packets(&self) -> bool {
        self.has_headers && self.exits.iter().any(|exit| exit.is_last || exit.flows != self.flows())
    }

    pub(super) fn configure(&self, array: &RecordingArray) -> Result<(), tile::Error> {
        let switch = array.tile(self.tile)?.switch();
        let Some(arbiter) = self.arbiter else {
            return self.exits.iter().try_for_each(|exit| switch.connect(self.slave, exit.master));
        };
        for &Exit { master, flows, is_last } in &self.exits {
            let sends = PacketMaster { arbiter, select_mask: flows, drop_header: is_last };
            switch.enable_packet_master(master, sends)?;
        }
        for id in (0..SwitchLayout::RULES_PER_PORT).filter(|id| self.flows() >> id & 1 != 0) {
            switch.set_rule(self.slave, id, PacketRule::exact(id, arbiter, id))?;
        }
        switch.enable_packet_slave(self.slave)
    }
}
