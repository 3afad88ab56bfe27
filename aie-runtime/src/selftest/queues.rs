//! Checks of rings, signals, barriers and status codes.

use std::time::{Duration, Instant};

use aie_hal::aql::command::{Attribute, Command, Features, GetInfo};
use aie_hal::aql::{AgentDispatch, Barrier, Packet, SignalHandle, Status};
use aie_hal::tile::TileKind;

use super::{Check, expect, needs_packets, status_of};
use crate::{Device, Error, Event, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("queue.wrap", wrap),
    Check::new("queue.signals", signals),
    Check::new("queue.barrier.and", barrier_and),
    Check::new("queue.barrier.or", barrier_or),
    Check::new("queue.status", status),
    Check::new("queue.latency", latency),
];

const DATA_MEMORY: GetInfo = GetInfo { attribute: Attribute::DATA_MEMORY };

fn harmless() -> Packet {
    DATA_MEMORY.packet()
}

/// Fails if `event` completes while the firmware has time to.
fn expect_held(event: &Event) -> Result<()> {
    let held = matches!(event.wait(Duration::from_millis(20)), Err(Error::Timeout { .. }));
    expect("whether the barrier held", held, true)
}

fn wrap(device: &Device) -> Result<String> {
    let chip = device.info().chip;
    let program_memory = GetInfo { attribute: Attribute::PROGRAM_MEMORY };
    // Three answers against 64 slots, so that each slot's last answer is the wrong one.
    let questions = [
        (DATA_MEMORY, chip.data_memory(TileKind::Core).0),
        (program_memory, chip.program_memory().0),
        (GetInfo { attribute: Attribute::REGIONS }, 1),
    ];
    for (n, (question, answer)) in questions.iter().cycle().take(200).enumerate() {
        expect(format_args!("reply {n}"), device.query(question)?, *answer)?;
    }
    Ok("200 replies through a ring of 64".into())
}

fn signals(device: &Device) -> Result<String> {
    let queues: Vec<_> =
        (0..device.info().queues).map(|_| device.new_queue()).chain([device.queue()]).collect();
    let mut events = Vec::new();
    for batch in [1, 64, 7, 33, 64] {
        for queue in &queues {
            events.push(queue.dispatch(&vec![harmless(); batch], &[])?);
        }
    }
    events.iter().try_for_each(|event| event.wait(device.timeout()))?;
    Ok(format!("{} batches each counted their signal down", events.len()))
}

fn barrier_and(device: &Device) -> Result<String> {
    let queue = device.queue();
    let [first, second] = [queue.trigger()?, queue.trigger()?];
    let joined = if device.info().can_cancel {
        let joined = queue.join([first.event(), second.event()])?;
        first.fire();
        expect_held(&joined)?;
        second.fire();
        joined
    } else {
        // A barrier that has to wait would stop the only queue, so it gets signals that are done.
        let mut handles = [SignalHandle::NULL; 5];
        let events = [first.event().clone(), second.event().clone()];
        (handles[0], handles[3]) = events.each_ref().map(Event::signal).into();
        [first, second].into_iter().for_each(|trigger| trigger.fire());
        let joined = queue.dispatch(&[Barrier::all(handles).into()], &[])?;
        joined.wait(device.timeout())?;
        joined
    };
    joined.wait(device.timeout())?;
    Ok("it completes once both dependencies have".into())
}

fn barrier_or(device: &Device) -> Result<String> {
    needs_packets(device)?;
    if !device.info().can_cancel {
        return Err(Error::Unsupported("it needs our firmware and a second queue".into()));
    }
    let [never, soon] = [device.queue().trigger()?, device.queue().trigger()?];
    let events = [never.event().clone(), soon.event().clone()];
    let mut handles = [SignalHandle::NULL; 5];
    (handles[1], handles[4]) = events.each_ref().map(Event::signal).into();
    let either = device.queue().dispatch(&[Barrier::any(handles).into()], &[])?;
    let held = expect_held(&either);
    soon.fire();
    either.wait(device.timeout()).or_else(|error| either.cancel().and(Err(error)))?;
    held.map(|()| "it completes with one dependency, and ignores null handles".into())
}

fn status(device: &Device) -> Result<String> {
    needs_packets(device)?;
    if !device.info().features.contains(Features::BASE) {
        return Err(Error::Unsupported("the vendor's firmware has no status codes".into()));
    }
    let queue = device.queue();
    let unknown = queue.dispatch(&[AgentDispatch::new(0x7FFF, [0; 4]).into()], &[])?;
    let dependent = queue.after([&unknown])?.dispatch(&[harmless()], &[])?;
    let independent = queue.dispatch(&[harmless()], &[])?;
    expect("an unknown function's status", status_of(&unknown, device)?, Status::UNSUPPORTED)?;
    expect("its dependent's status", status_of(&dependent, device)?, Status::UNSUPPORTED)?;
    expect("the next packet's status", status_of(&independent, device)?, Status::OK)?;
    Ok("a failure spreads to its dependents and no further".into())
}

fn latency(device: &Device) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..101 {
        let started = Instant::now();
        device.queue().dispatch(&[harmless()], &[])?.wait(device.timeout())?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(format!("submission to completion: median {:.1?}, worst {:.1?}", times[50], times[100]))
}
