//! Packet switching: a slave port reads each header, and holds an arbiter until the packet ends.

use aie_hal::TileId;

use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::memory::SystemMemory;
use super::route::{Mode, Origin};
use super::stream::{Fifo, Payload, Reader};

const RULE_ENABLE: u32 = 1 << 8;
const DROP_HEADER: u32 = 1 << 7;

/// Sets bit 31 so that the word has an odd number of ones.
pub(crate) fn with_parity(word: u32) -> u32 {
    word | (!word.count_ones() & 1) << 31
}

/// No source gives the place of a header's out-of-order id. These bits are otherwise unused.
const OUT_OF_ORDER_SHIFT: u32 = 5;

pub(crate) fn header(source: TileId, id: u8, kind: u8) -> u32 {
    let (col, row) = (u32::from(source.col.0), u32::from(source.row.0));
    with_parity(col << 21 | row << 16 | u32::from(kind & 7) << 12 | u32::from(id & 0x1F))
}

/// `header`, asking an out-of-order receiver to use `descriptor`.
pub(crate) fn for_descriptor(header: u32, descriptor: u8) -> u32 {
    with_parity(header & !(1 << 31) | u32::from(descriptor) << OUT_OF_ORDER_SHIFT)
}

pub(crate) fn descriptor_of(header: u32) -> u8 {
    (header >> OUT_OF_ORDER_SHIFT & 0x3F) as u8
}

/// The routes from the masters that a packet leaves by.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outputs {
    routes: [u16; 32],
    count: u8,
    /// The routes that get the header too come first.
    with_header: u8,
}

impl Outputs {
    pub(crate) fn routes(&self) -> &[u16] {
        &self.routes[..self.count.into()]
    }
}

/// A port's hold on an arbiter.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    /// The rule that the header matched.
    rule: u32,
    pub(crate) outputs: Outputs,
    header_sent: bool,
}

fn arbiter(register: u32) -> u32 {
    register & 7
}

impl Fabric {
    /// Passes on what waits at a packet port, as far as the end of one packet.
    pub(crate) fn step_switch(
        &mut self,
        id: u16,
        tile: usize,
        slave: usize,
        system: &dyn SystemMemory,
    ) {
        let index = usize::from(id);
        while let Some(first) = self.inlets[index].fifo.first() {
            let Some(mut grant) =
                self.inlets[index].grant.or_else(|| self.arbitrate(id, tile, slave, first.word))
            else {
                return;
            };
            self.inlets[index].grant = Some(grant);
            let outputs = grant.outputs;
            let (routes, limit) = match grant.header_sent {
                true => (outputs.routes(), Fifo::MAX_DEPTH),
                false => (&outputs.routes[..outputs.with_header.into()], 1),
            };
            let room = if outputs.count == 0 { 0 } else { self.plan(routes, Unit::Inlet(id)) };
            let (words, last) = self.inlets[index].fifo.front(limit.min(room));
            if words == 0 {
                return;
            }
            // A route may lead back to this very inlet, so send from a copy.
            let mut bytes = [0; 4 * Fifo::MAX_DEPTH as usize];
            let len = 4 * words as usize;
            bytes[..len].copy_from_slice(&self.inlets[index].fifo.bytes()[..len]);
            if self.has_sent_undefined {
                self.undefined_burst = self.take_undefined(id, words);
            }
            if self.timing.is_some() {
                self.time_burst(Unit::Inlet(id), words);
            }
            self.deliver(Payload::Staged(&bytes), words, last, system);
            self.pop(id, words);
            if last {
                self.end_packet(id);
                return self.wake(Unit::Inlet(id));
            }
            if grant.header_sent {
                return self.wake(Unit::Inlet(id));
            }
            grant.header_sent = true;
            self.inlets[index].grant = Some(grant);
        }
    }

    /// Finds the first rule that matches a header, and takes its arbiter if that is free.
    fn arbitrate(&mut self, id: u16, tile: usize, slave: usize, header: u32) -> Option<Grant> {
        let packet = header & 0x1F;
        let matches =
            |rule: &u32| rule & RULE_ENABLE != 0 && packet & rule >> 16 == rule >> 24 & 0x1F;
        let rule = self.tiles[tile].state.switch.rules(slave).find(matches);
        let grant =
            rule.map(|rule| Grant { rule, outputs: self.outputs(tile, rule), header_sent: false });
        let Some(grant) = grant.filter(|grant| grant.outputs.count > 0) else {
            let port = self.tiles[tile].layout.switch.slaves.iter().nth(slave)?.into();
            self.report(tile, Cause::UnroutedPacket { port, id: packet as u8 });
            return None;
        };
        let switch = &mut self.tiles[tile].state.switch;
        let bit = 1 << arbiter(grant.rule);
        if switch.busy_arbiters & bit == 0 {
            switch.busy_arbiters |= bit;
            return Some(grant);
        }
        if !switch.waiting.contains(&id) {
            switch.waiting.push(id);
        }
        None
    }

    fn outputs(&mut self, tile: usize, rule: u32) -> Outputs {
        let mut outputs = Outputs::default();
        let select = 1 << (3 + (rule >> 4 & 3));
        for (master, port) in self.tiles[tile].layout.switch.masters.iter().enumerate() {
            let register = self.tiles[tile].state.switch.master(master);
            if Mode::of(register) == Mode::Packet
                && arbiter(register) == arbiter(rule)
                && register & select != 0
            {
                outputs.routes[usize::from(outputs.count)] =
                    self.route(Origin::Master { tile, port });
                if register & DROP_HEADER == 0 {
                    outputs.routes.swap(outputs.with_header.into(), outputs.count.into());
                    outputs.with_header += 1;
                }
                outputs.count += 1;
            }
        }
        outputs
    }

    /// Follows a change to the masters in the middle of a packet.
    pub(crate) fn renew_grant(&mut self, id: u16) {
        let inlet = &self.inlets[usize::from(id)];
        if let (Some(grant), Reader::Switch { tile, .. }) = (inlet.grant, inlet.reader) {
            let outputs = self.outputs(tile, grant.rule);
            self.inlets[usize::from(id)].grant = Some(Grant { outputs, ..grant });
        }
    }

    /// Frees a port's arbiter. Ports that waited get their turn before this one's next packet.
    pub(crate) fn end_packet(&mut self, id: u16) {
        let inlet = &mut self.inlets[usize::from(id)];
        let Some(grant) = inlet.grant.take() else { return };
        let switch = &mut self.tiles[inlet.tile].state.switch;
        switch.busy_arbiters &= !(1 << arbiter(grant.rule));
        std::mem::take(&mut switch.waiting).into_iter().for_each(|id| self.wake(Unit::Inlet(id)));
    }
}
