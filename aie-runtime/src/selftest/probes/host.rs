//! Probes in which the host works the registers. Each finds the array reset, and need not clean up.

use std::time::Duration;

use aie_hal::aql::NdShape;
use aie_hal::aql::command::{Channel, Command, NdMemcpy};
use aie_hal::tile::{ChannelId, Description, Descriptor, Port, Tile};
use aie_hal::wait::{NoWait, Wait};
use aie_hal::{Bytes, Col, Direction, HostAddr, TileId};
use aie_virtual::internal::Guess;

use super::experiment::{Experiment, INPUT, SCRATCH, finish, home, input, route_to_host, start};
use super::{Probe, Seen, line};
use crate::{Device, Error, Registers, Result, ShimPort, Status};

pub(super) const PROBES: &[Probe] = &[
    Probe::host(Guess::MemoryKept, memory_kept),
    Probe::host(Guess::BlankProgram, blank_program),
    Probe::host(Guess::HaltPoint, halt_point),
    Probe::host(Guess::WordsInFlight, words_in_flight),
    Probe::host(Guess::Pause, pause),
    Probe::impossible(
        Guess::BusErrorPages,
        "firmware blocks bus errors, and one that got through would stop the command processor",
    ),
    Probe::impossible(
        Guess::CdmaAlignment,
        "only a Versal's firmware programs the CDMA, and it never gives it such an address",
    ),
];

pub(super) const AIE1: &[Probe] = &[
    Probe::host(Guess::AccumulatorLanes, accumulator_lanes),
    Probe::host(Guess::Watchpoints, watchpoints),
    Probe::host(Guess::BlankDescriptor, blank_descriptor),
    Probe::host(Guess::UnalignedShim, unaligned_shim).hanging(),
    Probe::host(Guess::PlWiring, pl_wiring).hanging(),
    Probe::host(Guess::ClockOff, clock_off).hanging(),
];

fn tile(device: &Device) -> Result<Tile<'_, &'static Description, Registers>> {
    Ok(device.array().tile(home(device.info().chip))?)
}

/// Lets the array run for a moment.
fn settle(device: &Device) {
    let mut moment = device.deadline(Duration::from_millis(20));
    while moment.pause().is_ok() {}
}

/// `words` words of the input, from word number `first` on.
fn of_input(first: u64, words: u64) -> Descriptor {
    Descriptor::local(Bytes(INPUT + 4 * first), Bytes(4 * words))
}

/// Fills the input, clears the scratch area, and joins MM2S 1 to S2MM 1.
fn prepare(device: &Device) -> Result<Tile<'_, &'static Description, Registers>> {
    let tile = tile(device)?;
    tile.data_memory()?.write_words(Bytes(INPUT), &input()[..8])?;
    tile.data_memory()?.fill(Bytes(SCRATCH), Bytes(32), 0)?;
    tile.switch().connect(Port::dma(1), Port::dma(1))?;
    Ok(tile)
}

fn scratch(device: &Device) -> Result<String> {
    let mut words = [0; 8];
    tile(device)?.data_memory()?.read_words(Bytes(SCRATCH), &mut words)?;
    Ok(line("scratch", &words))
}

fn memory_kept(device: &Device) -> Result<Seen> {
    let (tile, mut seen) = (tile(device)?, [0; 4]);
    let memories = [("data", tile.data_memory()?), ("program", tile.program_memory()?)];
    for (_, memory) in memories {
        memory.write_words(Bytes(0x100), &input()[..4])?;
    }
    device.reset()?;
    let read = |(label, memory): (_, aie_hal::tile::Memory<'_, _, _>)| {
        memory.read_words(Bytes(0x100), &mut seen)?;
        Ok(line(label, &seen))
    };
    memories.into_iter().map(read).collect()
}

fn blank_program(device: &Device) -> Result<Seen> {
    let id = home(device.info().chip);
    device.configure(|array| {
        let (memory, core) = (array.tile(id)?.program_memory()?, array.tile(id)?.core()?);
        memory.fill(Bytes(0), memory.size(), 0)?;
        Ok(core.start()?)
    })?;
    settle(device);
    let core = tile(device)?.core()?;
    let has_moved = core.program_counter()? != 0;
    Ok(vec![format!("core = {}", core.status()?), format!("has moved = {has_moved}")])
}

/// Lets a core go that waits in `await 50`.
fn signal(device: &Device) -> Result<()> {
    Ok(tile(device)?.lock(2)?.release(1, NoWait)?)
}

fn halt_point(device: &Device) -> Result<Seen> {
    let code = "set r1, 0
        await 50
        add r1, r1, #1
        add r1, r1, #2
        .global here
        here: add r1, r1, #4
        add r1, r1, #8
        add r1, r1, #16";
    let (design, _) = Experiment::new(code).load(device, false)?;
    let (here, mut core) = (design.symbol("here")?, design.debugger(tile(device)?.id())?);
    core.break_at(here.offset)?;
    signal(device)?;
    core.wait(device.timeout())?;
    let past = i64::from(tile(device)?.core()?.program_counter()?) - here.offset.0 as i64;
    Ok(vec![format!("bytes past the breakpoint = {past}"), line("r1", &core.register("r1")?)])
}

fn watchpoints(device: &Device) -> Result<Seen> {
    let code = "await 50\npoint p0, SCRATCH\nst p0, [p0]\nsettle";
    let ((design, _), id) = (Experiment::new(code).load(device, false)?, tile(device)?.id());
    let mut core = design.debugger(id)?;
    core.watch_stores(id, Bytes(SCRATCH))?;
    signal(device)?;
    Ok(vec![format!("halt = {:?}", core.wait(device.timeout())?)])
}

fn accumulator_lanes(device: &Device) -> Result<Seen> {
    let code = "set cl1, 0x76543210
        set ch1, 0xFEDCBA98
        set cl0, 0x100000
        set ch0, 0
        set r0, 0
        vlda wc1, [p0]
        vmul.80 bm1, ya.s32, r0, c1, r0, wc1.s32, #2, c1, c0";
    let (design, _) = Experiment::new(code).load(device, false)?;
    finish(device)?;
    let lanes = design.debugger(tile(device)?.id())?.register("bm1")?;
    Ok(vec![line("bm1", &lanes)])
}

/// Four words wait in the switch while their receiver is reset.
fn words_in_flight(device: &Device) -> Result<Seen> {
    let (tile, receiver) = (prepare(device)?, ChannelId::s2mm(1));
    start(tile, ChannelId::mm2s(1), 0, of_input(0, 4))?;
    settle(device);
    tile.channel(receiver)?.set_reset(true)?;
    tile.channel(receiver)?.set_reset(false)?;
    start(tile, receiver, 1, Descriptor::local(Bytes(SCRATCH), Bytes(16)))?;
    settle(device);
    Ok(vec![scratch(device)?])
}

/// A shim is paused halfway through a transfer. So is a tile's channel, where it can be disabled.
fn pause(device: &Device) -> Result<Seen> {
    let (tile, receiver) = (prepare(device)?, ChannelId::s2mm(1));
    let col = tile.id().col;
    route_to_host(device.array(), tile.id())?;
    let output = device.pool().zeroed::<u32>(8)?.from(ShimPort::new(col, 0));
    let job = device.queue().submit([output])?;
    start(tile, receiver, 2, Descriptor::local(Bytes(SCRATCH), Bytes(24)))?;
    start(tile, receiver, 3, Descriptor::local(Bytes(SCRATCH + 24), Bytes(8)))?;
    let send_half = |half: u8| {
        let words = of_input(4 * u64::from(half), 4);
        (0..2).try_for_each(|n| start(tile, ChannelId::mm2s(n), 4 + 2 * half + n, words))?;
        settle(device);
        Ok::<_, Error>(())
    };
    send_half(0)?;
    let shim = device.array().tile(TileId::shim(col))?.channel(ChannelId::s2mm(0))?;
    shim.set_paused(true)?;
    if tile.description().generation().channels_need_enable() {
        tile.channel(receiver)?.disable()?;
        tile.channel(receiver)?.enable()?;
    }
    shim.set_paused(false)?;
    send_half(1)?;
    let [output] = job.wait(device.timeout())?;
    Ok(vec![line("received", &output.to_vec()?), scratch(device)?])
}

fn blank_descriptor(device: &Device) -> Result<Seen> {
    let shim = device.array().tile(TileId::shim(home(device.info().chip).col))?;
    let channel = shim.channel(ChannelId::mm2s(0))?;
    shim.slot(0)?.clear()?;
    channel.push_unchecked(0)?;
    channel.enable()?;
    settle(device);
    Ok(vec![format!("channel = {}", channel.status()?)])
}

/// Sends eight words from `skip` bytes into a buffer on one channel, and receives them on another.
fn round_trip(device: &Device, [from, to]: [Channel; 2], skip: u64) -> Result<Seen> {
    if !device.info().can_cancel {
        let reason = "AMD's firmware could not cancel the transfer if the guess were wrong";
        return Err(Error::Unsupported(reason.into()));
    }
    let (sent, received) = (device.pool().copy_from(&input())?, device.pool().zeroed::<u32>(8)?);
    let source = HostAddr(sent.host_address().0 + skip);
    let packets = [(to, received.host_address()), (from, source)]
        .map(|(channel, buffer)| NdMemcpy { channel, buffer, shape: NdShape::linear(32) }.packet());
    let event = device.queue().dispatch(&packets, &[sent.as_input(), received.as_output()])?;
    match event.wait(device.timeout()) {
        Err(error) if error.status() == Some(Status::UNSUPPORTED) => {
            Err(Error::Unsupported("this platform does not have that DMA engine".into()))
        }
        outcome => outcome.and_then(|()| Ok(vec![line("received", &received.to_vec()?)])),
    }
}

fn unaligned_shim(device: &Device) -> Result<Seen> {
    let col = home(device.info().chip).col;
    let shim = device.array().shim(col)?;
    let (from, to) = (shim.link_dma(ChannelId::mm2s(0))?, shim.link_dma(ChannelId::s2mm(0))?);
    shim.tile().switch().connect(from, to)?;
    round_trip(device, [Direction::Mm2s, Direction::S2mm].map(|it| Channel::shim(col, it, 0)), 4)
}

fn pl_wiring(device: &Device) -> Result<Seen> {
    let switch = device.array().tile(TileId::shim(Col(24)))?.switch();
    switch.connect(Port::south(0), Port::south(0))?;
    round_trip(device, [Direction::Mm2s, Direction::S2mm].map(Channel::pl), 0)
}

fn clock_off(device: &Device) -> Result<Seen> {
    let tile = prepare(device)?;
    let shim = device.array().shim(tile.id().col)?;
    shim.set_column_clock(false)?;
    let word = tile.data_memory()?.read_word(Bytes(INPUT));
    shim.set_column_clock(true)?;
    Ok(vec![line("word", &[word?])])
}
