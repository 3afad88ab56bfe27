//! A layout's rates, state and memory, as the runtime needs them.

use std::collections::BTreeMap;

use aie_hal::{Bytes, Direction};

use super::code::Body;
use super::inventory::Ring;
use super::node::Argument;
use super::pacing::Leads;
use super::variables::{Variables, stack, variables};
use super::{Layout, Transport};
use crate::dataflow::{Component, Dataflow, Dependence, Gate, KernelInfo, Pace, Region};
use crate::printable;
use crate::schedule::Turns;

/// Each input port, and how far the graph gets without it.
type Inputs = [(String, Leads)];

impl Layout {
    /// A chip has few shim channels, so one walk from each input is linear in the graph.
    pub(super) fn dataflow(&self) -> Dataflow {
        let (inputs, outputs): (Vec<_>, Vec<_>) = (self.allocation.ports.iter())
            .partition(|port| port.channel.direction == Direction::Mm2s);
        let leads = Vec::from_iter(inputs.iter().map(|port| {
            (printable(port.name.as_bytes()), self.graph.leads(&self.ends, [port.fifo]))
        }));
        let mut components: BTreeMap<usize, Component> = BTreeMap::new();
        for (port, (name, _)) in inputs.iter().zip(&leads) {
            let component = components.entry(self.ends[port.fifo].component).or_default();
            component.inputs.push(name.clone());
        }
        for port in outputs {
            let bytes = self.graph.fifos[port.fifo].bytes() as u64;
            let inputs = dependences(&leads, |it| Some(it.fifos[port.fifo]?.saturating_mul(bytes)));
            let component = components.entry(self.ends[port.fifo].component).or_default();
            component.outputs.push((printable(port.name.as_bytes()), inputs));
        }
        // Only an instruction stream has to choose which port to wait for.
        for port in self.allocation.ports.iter().filter(|_| self.chip.is_npu()) {
            let (ends, object) = (&self.ends[port.fifo], self.graph.fifos[port.fifo].bytes());
            let turns = Turns::new(printable(port.name.as_bytes()), object as u32, &ends.turns);
            components.entry(ends.component).or_default().schedule.push(turns);
        }
        for (kernel, spec) in self.graph.kernels[..self.tiles.len()].iter().enumerate() {
            let Some(fifo) = spec.arguments.iter().find_map(|it| it.fifo()) else { continue };
            let component = components.entry(self.ends[fifo].component).or_default();
            component.state = component.state.take().or_else(|| self.state(kernel));
            component.kernels.push(KernelInfo {
                name: printable(spec.name.as_bytes()),
                tile: self.tiles[kernel],
                regions: self.regions(kernel),
                pace: self.pace(kernel, &leads),
            });
        }
        Dataflow { components: components.into_values().collect() }
    }

    fn pace(&self, kernel: usize, leads: &Inputs) -> Option<Pace> {
        let (own, tile) = (&self.allocation.kernels[kernel], self.tiles[kernel]);
        let counter = Bytes(self.allocation.rings[own.pace?].offsets[0].into());
        let rate = self.graph.kernels[kernel].rate(&self.ends);
        Some(Pace {
            counter: (tile, counter),
            firings_per_round: u64::from(rate) * u64::from(self.graph.frame.unwrap_or(1)),
            inputs: dependences(leads, |leads| leads.kernels[kernel]),
            gate: own
                .gate
                .map(|lock| Gate { limit: (tile, Bytes(counter.0 + 4)), lock: (tile, lock) }),
        })
    }

    /// The first thing that `kernel` carries from one round to the next.
    fn state(&self, kernel: usize) -> Option<String> {
        let spec = &self.graph.kernels[kernel];
        let external = matches!(*spec.code.0, Body::External(_))
            .then(|| format!("the variables of the external kernel `{}`", spec.name));
        let variable = || {
            let Variables { first, .. } = self.variables(kernel).find(|it| it.is_state)?;
            Some(match first {
                Some(name) => format!("`{}.{name}`", spec.name),
                None => format!("the variables of `{}`", spec.name),
            })
        };
        let history = || {
            let reaches_back = |it: &&Argument| it.history() != 0 && self.graph.frame.is_none();
            let argument = spec.arguments.iter().find(reaches_back)?;
            let what = if argument.window() > 1 { "window" } else { "delay" };
            Some(format!("the {what} on `{}`", self.graph.describe(argument).0))
        };
        external
            .or_else(variable)
            .filter(|_| !spec.is_scratch)
            .or_else(history)
            .map(|state| printable(state.as_bytes()))
    }

    fn variables(&self, kernel: usize) -> impl Iterator<Item = Variables<'_>> {
        let (module, tile) = (self.modules[kernel].iter(), self.tiles[kernel]);
        module.flat_map(move |module| variables(self.chip, module, tile).unwrap_or_default())
    }

    fn regions(&self, kernel: usize) -> Option<Vec<Region>> {
        if matches!(*self.graph.kernels[kernel].code.0, Body::External(_)) {
            return None;
        }
        let mut regions = Vec::new();
        let mut add = |name: &str, ring: &Ring, start: u32, size: usize, writable| {
            let pieces =
                ring.offsets.iter().flat_map(|offset| ring.pieces(self.chip, offset + start));
            regions.extend(pieces.map(|(tile, offset, bytes)| Region {
                name: printable(name.as_bytes()),
                tile,
                bytes: offset..offset + size.min(bytes.len()) as u32,
                writable,
            }));
        };
        let mut number = 0;
        for (argument, ring, start) in self.arguments(kernel) {
            let name = match argument.window() {
                1 => format!("argument {number} (`{}`)", ring.name),
                window => {
                    format!("arguments {number} to {} (`{}`)", number + window - 1, ring.name)
                }
            };
            number += argument.window();
            // The loop itself stores what comes through the core's own port.
            let writable = matches!(argument, Argument::Write { .. })
                || self.graph.transport(argument) != Transport::Memory;
            add(&name, ring, start, self.graph.bytes(&argument), writable);
        }
        let own = &self.allocation.kernels[kernel];
        for (name, ring, writable) in [
            ("the zeros from before its first object", own.zeros, false),
            ("its loop's table", own.table, true),
            ("its firing counter", own.pace, true),
        ] {
            if let Some(ring) = ring.map(|ring| &self.allocation.rings[ring]) {
                add(name, ring, 0, ring.bytes, writable);
            }
        }
        regions.extend(self.variables(kernel).map(|Variables { bytes, is_writable, .. }| Region {
            name: if is_writable { "its variables" } else { "its constants" }.into(),
            tile: self.tiles[kernel],
            bytes,
            writable: is_writable,
        }));
        let tile = self.tiles[kernel];
        let stack = self.modules[kernel].iter().filter_map(|it| stack(self.chip, it, tile));
        let region = |bytes| Region { name: "its stack".into(), tile, bytes, writable: true };
        regions.extend(stack.filter(|bytes| !bytes.is_empty()).map(region));
        Some(regions)
    }
}

fn dependences(leads: &Inputs, lead: impl Fn(&Leads) -> Option<u64>) -> Vec<Dependence> {
    let dependence =
        |(port, leads): &(String, _)| Some(Dependence { lead: lead(leads)?, port: port.clone() });
    leads.iter().filter_map(dependence).collect()
}
