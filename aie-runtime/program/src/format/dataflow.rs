//! The records of the names section that hold a design's rates and state.
//!
//! They nest by their order: a component, its ports, then its kernels, each with what it owns.

use std::collections::BTreeMap;

use aie_hal::tile::TileKind;
use aie_hal::{Bytes, Col, TileId};

use super::names::Record;
use crate::config::Config;
use crate::dataflow::{Component, Dependence, Gate, KernelInfo, Pace, Region};
use crate::schedule::Turns;

const COMPONENT: u8 = 32;
const INPUT: u8 = 33;
const OUTPUT: u8 = 34;
const OUTPUT_DEPENDENCE: u8 = 35;
const KERNEL: u8 = 36;
const REGION: u8 = 37;
const PACE: u8 = 38;
const KERNEL_DEPENDENCE: u8 = 39;
const GATE: u8 = 40;
const TURNS: u8 = 41;
const RUN_OF_TURNS: u8 = 42;
pub(super) const KINDS: std::ops::RangeInclusive<u8> = COMPONENT..=RUN_OF_TURNS;

pub(super) fn write(config: &Config, mut emit: impl FnMut(Record<'_>)) {
    let nowhere = TileId::shim(Col(config.columns.start));
    let mut record = |kind, tile, detail, operands, name: &str| {
        emit(Record { kind, tile, detail, operands, name });
    };
    let halves = |lead: u64| [lead as u32, (lead >> 32) as u32];
    for component in config.dataflow.iter().flat_map(|dataflow| &dataflow.components) {
        record(COMPONENT, nowhere, 0, [0, 0], component.state.as_deref().unwrap_or_default());
        component.inputs.iter().for_each(|port| record(INPUT, nowhere, 0, [0, 0], port));
        for (port, inputs) in &component.outputs {
            record(OUTPUT, nowhere, 0, [0, 0], port);
            for Dependence { port, lead } in inputs {
                record(OUTPUT_DEPENDENCE, nowhere, 0, halves(*lead), port);
            }
        }
        for Turns { port, object, runs } in &component.schedule {
            record(TURNS, nowhere, 0, [*object, 0], port);
            runs.iter().for_each(|&run| record(RUN_OF_TURNS, nowhere, 0, run.into(), ""));
        }
        for KernelInfo { name, tile, regions, pace } in &component.kernels {
            record(KERNEL, *tile, 0, [0, 0], name);
            for Region { name, tile, bytes, writable } in regions.iter().flatten() {
                record(REGION, *tile, u8::from(*writable), [bytes.start, bytes.len() as u32], name);
            }
            let Some(Pace { counter, firings_per_round, inputs, gate }) = pace else { continue };
            record(PACE, counter.0, 0, [counter.1.0 as u32, *firings_per_round as u32], "");
            for Dependence { port, lead } in inputs {
                record(KERNEL_DEPENDENCE, nowhere, 0, halves(*lead), port);
            }
            if let Some(Gate { lock: (tile, lock), .. }) = gate {
                record(GATE, *tile, 0, [(*lock).into(), 0], "");
            }
        }
    }
}

/// Adds one record to `config`, or says what is wrong with it.
pub(super) fn read(record: Record<'_>, config: &mut Config) -> Result<(), &'static str> {
    const ORPHAN: &str = "the record that it belongs to does not come before it";
    let Record { kind, tile, detail, operands: [a, b], name } = record;
    let (chip, name) = (config.chip, name.to_owned());
    let is_core = chip.kind(tile) == Some(TileKind::Core);
    let is_memory =
        |size: u32| is_core && u64::from(a) + u64::from(size) <= chip.data_memory(TileKind::Core).0;
    let components = &mut config.dataflow.get_or_insert_default().components;
    if kind == COMPONENT {
        let state = Some(name).filter(|name| !name.is_empty());
        components.push(Component { state, ..Component::default() });
        return Ok(());
    }
    let Component { inputs, outputs, kernels, schedule, .. } =
        components.last_mut().ok_or(ORPHAN)?;
    let dependence = |port| Dependence { port, lead: u64::from(b) << 32 | u64::from(a) };
    let kernel = kernels.last_mut().ok_or(ORPHAN);
    match kind {
        INPUT => inputs.push(name),
        OUTPUT => outputs.push((name, Vec::new())),
        OUTPUT_DEPENDENCE => outputs.last_mut().ok_or(ORPHAN)?.1.push(dependence(name)),
        TURNS => schedule.push(Turns { port: name, object: a, runs: Vec::new() }),
        RUN_OF_TURNS => schedule.last_mut().ok_or(ORPHAN)?.runs.push((a, b)),
        KERNEL if is_core => kernels.push(KernelInfo { name, tile, regions: None, pace: None }),
        REGION if is_memory(b) => {
            let region = Region { name, tile, bytes: a..a + b, writable: detail != 0 };
            kernel?.regions.get_or_insert_default().push(region);
        }
        PACE if is_memory(Pace::BYTES) && a.is_multiple_of(4) && b != 0 => {
            let (counter, firings_per_round) = ((tile, Bytes(a.into())), b.into());
            kernel?.pace =
                Some(Pace { counter, firings_per_round, inputs: Vec::new(), gate: None });
        }
        KERNEL_DEPENDENCE => kernel?.pace.as_mut().ok_or(ORPHAN)?.inputs.push(dependence(name)),
        GATE if is_core && a < chip.locks(TileKind::Core).into() => {
            let pace = kernel?.pace.as_mut().ok_or(ORPHAN)?;
            let limit = (pace.counter.0, Bytes(pace.counter.1.0 + 4));
            pace.gate = Some(Gate { limit, lock: (tile, a as u8) });
        }
        _ => return Err("its core, memory, lock or rate is impossible"),
    }
    Ok(())
}

/// Checks what holds between records, once all ports are known.
pub(super) fn check(config: &Config) -> Result<(), String> {
    let Some(dataflow) = &config.dataflow else { return Ok(()) };
    let mut unclaimed = BTreeMap::from_iter(config.ports.iter().map(|port| (&port.name, port)));
    if unclaimed.len() != config.ports.len() {
        return Err("two ports have one name".into());
    }
    for component @ Component { inputs, outputs, kernels, schedule, .. } in &dataflow.components {
        for turns in schedule {
            let port = unclaimed.get(&turns.port).filter(|_| component.has_port(&turns.port));
            let sizes = port.and_then(|port| port.object).zip(turns.round());
            if !sizes.is_some_and(|(frame, round)| frame.0.is_multiple_of(round)) {
                return Err(format!("the schedule of `{}` does not suit that port", turns.port));
            }
        }
        let ports = inputs.iter().map(|name| (name, true));
        for (name, is_input) in ports.chain(outputs.iter().map(|(name, _)| (name, false))) {
            let port = unclaimed.remove(name);
            if !port.is_some_and(|port| port.is_input() == is_input && port.object.is_some()) {
                return Err(format!("`{name}` is not a port with that direction and a round"));
            }
        }
        let paces = kernels.iter().filter_map(|kernel| kernel.pace.as_ref());
        let mut awaited = (outputs.iter().map(|(_, inputs)| inputs))
            .chain(paces.map(|pace| &pace.inputs))
            .flatten();
        if let Some(Dependence { port, .. }) = awaited.find(|it| !inputs.contains(&it.port)) {
            return Err(format!("`{port}` is waited for, and is no input of that component"));
        }
        for KernelInfo { name, pace, .. } in kernels {
            if pace.as_ref().is_some_and(|pace| {
                pace.gate.is_some() == pace.inputs.iter().any(|input| input.lead == 0)
            }) {
                return Err(format!("the gate of `{name}` does not agree with its inputs"));
            }
        }
    }
    match unclaimed.keys().next() {
        Some(name) => Err(format!("port `{name}` belongs to no component")),
        None => Ok(()),
    }
}
