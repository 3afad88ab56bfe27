//! Maps each recorded operation to its HAL call.

use aie_hal::Col;
use aie_hal::tile::{
    Array, BroadcastSwitch, ChannelConfig, ChannelId, Chip, Combo, ComboLogic, Compass, Field,
    FinishOnTlast, InitOptions, ModuleKind, PacketMaster, PacketRule, ShimLink, Side, Task, Tile,
    TraceMode,
};
use aie_hal::wait::NoWait;
use anyhow::anyhow;

use super::args::{Args, Outcome, Stop};
use super::descriptor;
use super::effects::Log;

pub(super) fn perform<C: Chip>(array: &Array<C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let tile = || Ok::<_, Stop>(array.tile(args.tile()?)?);
    match op.split('_').next().unwrap_or_default() {
        "column" | "partition" => whole_array(array, op, args),
        "shim" => shim(array, op, args),
        "core" => core(tile()?, op),
        "lock" => lock(tile()?, op, args),
        "bd" if op == "bd_write" => write_descriptor(tile()?, args),
        "channel" => channel(tile()?, op, args),
        "mem" => memory(tile()?, op, args),
        "circuit" | "packet" => switch(tile()?, op, args),
        "event" if op == "event_select_port" => switch(tile()?, op, args),
        "timer" | "perf" | "event" | "trace" => module(tile()?, op, args),
        _ => unknown(op),
    }
}

fn unknown(op: &str) -> Outcome {
    Err(Stop::BadRow(anyhow!("unknown operation {op}")))
}

fn whole_array<C: Chip>(array: &Array<C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let npi = array.bus();
    Ok(match op {
        "column_clock" => {
            let (first, count) = (Col(args.number("first_col")?), args.number("num_cols")?);
            array.set_column_clocks(npi, first, count, args.flag("enable")?)
        }
        "partition_init" => {
            let mut options = InitOptions::default();
            options.column_reset = args.flag("column_reset")?;
            options.shim_reset = args.flag("shim_reset")?;
            options.block_axi_errors = args.flag("block_axi_errors")?;
            options.isolate = args.flag("isolate")?;
            options.zero_memory = args.flag("zero_memory")?;
            array.initialize(npi, options, NoWait)
        }
        "partition_teardown" => array.tear_down(npi, NoWait),
        _ => return unknown(op),
    }?)
}

fn shim<C: Chip>(array: &Array<C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let (side, key) = match op {
        "shim_mux" => (Side::Slave, "source"),
        "shim_demux" => (Side::Master, "sink"),
        _ => return unknown(op),
    };
    let links = [("pl", ShimLink::Pl), ("dma", ShimLink::Dma), ("noc", ShimLink::Noc)];
    let shim = array.tile(args.tile()?)?.shim()?;
    Ok(shim.set_link(side, args.number("port")?, args.choice(key, &links)?)?)
}

fn core<C: Chip>(tile: Tile<'_, C, &Log>, op: &str) -> Outcome {
    let core = tile.core()?;
    Ok(match op {
        "core_enable" => core.enable(),
        "core_disable" => core.disable(),
        "core_reset" => core.set_reset(true),
        "core_unreset" => core.set_reset(false),
        "core_debug_halt" => core.set_debug_halt(true),
        "core_debug_unhalt" => core.set_debug_halt(false),
        "core_wait_done" => core.wait_done(NoWait),
        "core_wait_disabled" => core.wait_disabled(NoWait),
        "core_read_status" => core.status().map(drop),
        "core_read_pc" => core.program_counter().map(drop),
        "core_configure_done" => core.configure_done(),
        _ => return unknown(op),
    }?)
}

fn lock<C: Chip>(tile: Tile<'_, C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let lock = tile.lock(args.number("lock")?)?;
    Ok(match op {
        "lock_acquire" => lock.acquire(args.optional_number::<i8>("value")?, NoWait),
        "lock_release" => lock.release(args.optional_number::<i8>("value")?, NoWait),
        "lock_set_value" => lock.set_value(args.number("value")?),
        "lock_get_value" => lock.state().map(drop),
        _ => return unknown(op),
    }?)
}

#[allow(unsafe_code)]
fn write_descriptor<C: Chip>(tile: Tile<'_, C, &Log>, args: Args<'_>) -> Outcome {
    let (slot, in_shim) = (tile.slot(args.number("bd")?)?, tile.kind().is_shim());
    let descriptor = descriptor::parse(args, in_shim)?;
    // SAFETY: a log has no DMA engine.
    Ok(if in_shim { unsafe { slot.write_external(&descriptor) } } else { slot.write(&descriptor) }?)
}

fn channel<C: Chip>(tile: Tile<'_, C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    if op == "channel_pad_value" {
        let channel = tile.channel(ChannelId::mm2s(args.number("channel")?))?;
        return Ok(channel.set_pad_value(args.number("value")?)?);
    }
    let channel = tile.channel(args.channel()?)?;
    Ok(match op {
        "channel_enable" => channel.enable(),
        "channel_disable" => channel.disable(),
        "channel_push_bd" => channel.push_unchecked(Task::new(args.number("bd")?)),
        "channel_start" => {
            let task = Task::new(args.number("bd")?).repeat(args.number("repeat")?);
            channel.push_unchecked(if args.flag("token")? { task.with_token() } else { task })
        }
        "channel_config" => channel.configure(channel_config(args)?),
        "channel_reset" => channel.set_reset(args.flag("asserted")?),
        "channel_wait_done" => channel.wait_idle(NoWait),
        _ => return unknown(op),
    }?)
}

fn channel_config(args: Args<'_>) -> Outcome<ChannelConfig> {
    let mut config = ChannelConfig::default();
    config.controller_id = args.number("controller_id")?;
    config.compression = args.flag("compression")?;
    config.out_of_order = args.flag("out_of_order")?;
    config.finish_on_tlast = match args.number::<i64>("finish_on_tlast")? {
        0 => FinishOnTlast::Off,
        1 => FinishOnTlast::NoCounts,
        2 => FinishOnTlast::CountsInToken,
        3 => FinishOnTlast::CountsInRegister,
        mode => return Err(Stop::Refused(format!("{mode} is no {}", Field::FinishOnTlast))),
    };
    Ok(config)
}

fn memory<C: Chip>(tile: Tile<'_, C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let (memory, offset) = (tile.data_memory()?, args.bytes("offset")?);
    Ok(match op {
        "mem_write_word" => memory.write_word(offset, args.number("value")?),
        "mem_read_word" => memory.read_word(offset).map(drop),
        "mem_write_block" => memory.write(offset, &args.hex("data")?),
        _ => return unknown(op),
    }?)
}

fn switch<C: Chip>(tile: Tile<'_, C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let (switch, slave, master) = (tile.switch(), || args.port("slave"), || args.port("master"));
    Ok(match op {
        "circuit_connect" => switch.connect(slave()?, master()?),
        "circuit_disconnect" => switch.disconnect(slave()?, master()?),
        "packet_master_enable" => {
            let config = PacketMaster {
                arbiter: args.number("arbiter")?,
                select_mask: args.number("msel_mask")?,
                drop_header: args.flag("drop_header")?,
            };
            switch.enable_packet_master(master()?, config)
        }
        "packet_master_disable" => switch.disable(Side::Master, master()?),
        "packet_slave_enable" => switch.enable_packet_slave(slave()?),
        "packet_slave_disable" => switch.disable(Side::Slave, slave()?),
        "packet_slot_enable" => {
            let rule = PacketRule {
                id: args.number("id")?,
                mask: args.number("id_mask")?,
                arbiter: args.number("arbiter")?,
                select: args.number("msel")?,
            };
            // The recordings count a rule that never matches as legal.
            switch.set_rule_verbatim(slave()?, args.number("slot")?, rule)
        }
        "packet_slot_disable" => switch.clear_rule(slave()?, args.number("slot")?),
        "event_select_port" => {
            let side = args.choice("side", &[("slave", Side::Slave), ("master", Side::Master)])?;
            switch.watch_port(args.number("slot")?, side, args.port("port")?)
        }
        _ => return unknown(op),
    }?)
}

const MODULES: [(&str, ModuleKind); 4] = [
    ("core", ModuleKind::Core),
    ("memory", ModuleKind::Memory),
    ("memtile", ModuleKind::MemoryTile),
    ("shim", ModuleKind::Shim),
];
const SWITCHES: [(&str, BroadcastSwitch); 2] =
    [("a", BroadcastSwitch::A), ("b", BroadcastSwitch::B)];
const LOGIC: [(&str, ComboLogic); 4] = [
    ("and", ComboLogic::And),
    ("and_not", ComboLogic::AndNot),
    ("or", ComboLogic::Or),
    ("or_not", ComboLogic::OrNot),
];
const TRACE_MODES: [(&str, TraceMode); 3] = [
    ("event_time", TraceMode::EventTime),
    ("event_pc", TraceMode::EventPc),
    ("execution", TraceMode::Execution),
];

fn module<C: Chip>(tile: Tile<'_, C, &Log>, op: &str, args: Args<'_>) -> Outcome {
    let module = tile.module(args.choice("module", &MODULES)?)?;
    let counter = || Ok::<_, Stop>(module.counter(args.number("counter")?)?);
    let (event, start, stop) =
        (|| args.event("event"), || args.event("start_event"), || args.event("stop_event"));
    Ok(match op {
        "timer_reset" => module.reset_timer(),
        "timer_read" => module.timer().map(drop),
        "timer_set_trigger" => {
            let half = |key| args.number::<u32>(key).map(u64::from);
            module.set_timer_trigger(half("high")? << 32 | half("low")?)
        }
        "timer_set_reset_event" => module.set_timer_reset_event(event()?, args.flag("reset_now")?),
        "perf_control" => counter()?.set_events(start()?, stop()?),
        "perf_reset_event" => counter()?.set_reset_event(event()?),
        "perf_set" => counter()?.set_count(args.number("value")?),
        "perf_set_threshold" => counter()?.set_threshold(args.number("value")?),
        "perf_read" => counter()?.count().map(drop),
        "event_generate" => module.generate(event()?),
        "event_broadcast" => module.broadcast(args.number("channel")?, event()?),
        "event_broadcast_block" | "event_broadcast_unblock" => {
            let (switch, named) = (args.choice("switch", &SWITCHES)?, args.list("directions")?);
            let mut sides = Compass::ALL.to_vec();
            sides.retain(|side| named.contains(&side.to_string().into()));
            let blocked = op == "event_broadcast_block";
            module.set_broadcast_blocked(switch, args.number("channel")?, &sides, blocked)
        }
        "event_combo" => {
            let combo = match args.number::<i64>("combo")? {
                0 => Combo::First(args.event("event_a")?, args.event("event_b")?),
                1 => Combo::Second(args.event("event_a")?, args.event("event_b")?),
                2 => Combo::OfBoth,
                combo => return Err(Stop::Refused(format!("there is no combo {combo}"))),
            };
            module.set_combo(combo, args.choice("logic", &LOGIC)?)
        }
        "trace_control" => {
            module.set_trace_control(start()?, stop()?, args.choice("mode", &TRACE_MODES)?)
        }
        "trace_event" => module.set_trace_event(args.number("slot")?, event()?),
        "trace_packet" => module.set_trace_packet(args.packet_header()?),
        _ => return unknown(op),
    }?)
}
