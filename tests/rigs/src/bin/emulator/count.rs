//! Counts the instructions from a doorbell to its packet's completion.
//!
//! The doorbell rings as an idle pass of the loop starts, which is when it reads queue 0's
//! doorbell. Counting ends with the store to the signal. DMAs finish at once.

use std::cell::Cell;
use std::rc::Rc;

use aie_hal::aql::bram;
use anyhow::{Result, ensure};
use unicorn_engine::HookType;

use crate::image::Image;
use crate::machine::Machine;
use crate::map::Map;
use crate::memory::Memory;
use crate::peripherals::Peripherals;

const QUEUE: usize = 1;
const HEAP: u64 = 0x7F00_0000_0000;
const SIGNAL: usize = 0x1000;

/// A packet from the recordings of the vendor's firmware, and what shows that it was carried out.
struct Case {
    name: &'static str,
    function: u64,
    args: [u64; 4],
    reply: u64,
    rows: u64,
}

/// A fill or a copy of 1 MiB, which only our firmware has.
const fn bulk(name: &'static str, function: u64, target: u64, second: u64) -> Case {
    Case { name, function, args: [HEAP + target, second, 1 << 20, 0], reply: 0, rows: 0 }
}

const CASES: [Case; 7] = [
    Case {
        name: "translate",
        function: 0x54,
        args: [HEAP + 0x1_2340, 0, 0, 0],
        reply: bram::DRAM_BASE.0 + 0x1_2340,
        rows: 0,
    },
    Case {
        name: "nd_memcpy_1d",
        function: 0x103,
        args: [0x1040_0002_0002_0000, HEAP + 0x1_0000, 0x1_0000_2400, 0x1_0000_0001],
        reply: 0,
        rows: 1,
    },
    Case {
        name: "nd_memcpy_4d",
        function: 0x103,
        args: [
            0x1040_0006_0102_0000,
            HEAP + 0x1_0000,
            0x0100_0002_0000_0040,
            0x2000_0002_0400_0002,
        ],
        reply: 0,
        rows: 8,
    },
    bulk("fill_unaligned", 0x210, 0x10_0003, 0x0123_4567_89AB_CDEF),
    bulk("copy_alike", 0x211, 0x10_0003, HEAP + 0x30_0007),
    bulk("copy_skewed", 0x211, 0x10_0003, HEAP + 0x30_0000),
    bulk("copy_close", 0x211, 0x10_0008, HEAP + 0x10_0000),
];

pub(crate) fn run(image: &Image) -> Result<()> {
    for case in &CASES {
        println!("{} {}", case.name, count(image, case)?);
    }
    Ok(())
}

fn count(image: &Image, case: &Case) -> Result<u64> {
    let memory = Memory::private(&Map::VCK5000)?;
    let mut machine = Machine::new(&Map::VCK5000, image, &memory, Peripherals::new(None, None))?;
    let executed = Rc::new(Cell::new(0));
    let counter = executed.clone();
    machine.core.add_code_hook(1, 0, move |_, _, _| counter.set(counter.get() + 1))?;
    machine.boot()?;
    submit(&memory, case)?;
    // Long enough for the log of the boot to drain.
    machine.run(100_000)?;

    let (rung, completed) = (Rc::new(Cell::new(None)), Rc::new(Cell::new(None)));
    let (now, at) = (executed.clone(), rung.clone());
    let loop_top = Map::VCK5000.bram.0 + bram::doorbell(0) as u64;
    machine.core.add_mem_hook(HookType::MEM_READ, loop_top, loop_top, move |_, _, _, _, _| {
        if at.get().is_none() && memory.bram.store(bram::doorbell(QUEUE), 0u64).is_ok() {
            at.set(Some(now.get()));
        }
        true
    })?;
    let (now, at) = (executed, completed.clone());
    let value = bram::DRAM_BASE.0 + (SIGNAL + bram::signal::VALUE) as u64;
    machine.core.add_mem_hook(HookType::MEM_WRITE, value, value, move |_, _, _, _, _| {
        at.set(Some(now.get()));
        true
    })?;
    let writes_before = machine.state().peripherals.array_writes;
    for _ in (0..100).take_while(|_| completed.get().is_none()) {
        machine.run(100_000)?;
    }

    let name = case.name;
    let (Some(rung), Some(completed)) = (rung.get(), completed.get()) else {
        anyhow::bail!("{name} did not complete");
    };
    let status = memory.dram.load::<u32>(SIGNAL + bram::signal::STATUS)?;
    ensure!(status == 0, "{name} failed with status {status}");
    let reply = memory.bram.load::<u64>(bram::ring(QUEUE) + 8)?;
    ensure!(reply == case.reply, "{name} replied {reply:#x}");
    // The least that a row takes is its address and a push to the channel's queue.
    let writes = machine.state().peripherals.array_writes - writes_before;
    ensure!(writes >= 2 * case.rows, "{name} wrote only {writes} registers");
    Ok(completed - rung + 1)
}

/// Does all that a host does to submit the packet, short of ringing.
fn submit(memory: &Memory, case: &Case) -> Result<()> {
    const AGENT_DISPATCH: u64 = 4;
    memory.bram.store(bram::csr::heap(QUEUE), HEAP)?;
    memory.bram.store(bram::descriptor(QUEUE) + bram::descriptor::SIZE, bram::SLOTS)?;
    memory.dram.store(SIGNAL + bram::signal::KIND, 1i64)?;
    memory.dram.store(SIGNAL + bram::signal::VALUE, 1i64)?;
    let [a, b, c, d] = case.args;
    let packet = [case.function << 16 | AGENT_DISPATCH, 0, a, b, c, d, 0, HEAP + SIGNAL as u64];
    for (n, word) in packet.into_iter().enumerate() {
        memory.bram.store(bram::ring(QUEUE) + 8 * n, word)?;
    }
    Ok(())
}
