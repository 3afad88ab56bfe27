//! Replays recordings of the vendor's firmware, and compares what a host and the array would see.

mod bench;
mod changes;
mod effects;

use std::collections::BTreeMap;
use std::path::Path;

use aie_firmware::{Activity, Processor};
use aie_hal::aql::Status;
use aie_hal::aql::bram::{self, csr, descriptor, signal};
use aie_hal::mem::View;
use memmap2::MmapOptions;
use serde_json::Value;

use crate::bench::Bench;
use crate::effects::Effects;

/// Enough for the longest recording, and for a second of the bench's clock to pass.
const STEPS: usize = 3000;

/// Everything that a scenario leaves behind.
#[derive(Debug, PartialEq)]
struct Outcome {
    slots: Vec<[u64; 8]>,
    signals: Vec<(i64, Status)>,
    read_index: u64,
    /// The queue's first failure and its packet's index.
    failure: Option<(Status, u64)>,
    memory: BTreeMap<u64, Vec<u8>>,
    hellos: Vec<u32>,
    effects: Effects,
}

fn number(value: &Value) -> u64 {
    match value.as_str() {
        Some(text) => u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap(),
        None => value.as_u64().unwrap(),
    }
}

fn bytes(hex: &Value) -> Vec<u8> {
    let digits = hex.as_str().unwrap();
    (0..digits.len())
        .step_by(2)
        .map(|n| u8::from_str_radix(&digits[n..n + 2], 16).unwrap())
        .collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn by_address(map: &Value) -> impl Iterator<Item = (u64, &Value)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (number(&key.as_str().into()), value))
}

fn packet(hex: &Value) -> [u64; 8] {
    let bytes = bytes(hex);
    std::array::from_fn(|n| u64::from_le_bytes(bytes[8 * n..][..8].try_into().unwrap()))
}

/// What the vendor's firmware did.
fn recorded(row: &Value) -> Outcome {
    let accesses = |key: &str| {
        let access =
            |a: &Value| (a[0].as_str().unwrap().into(), number(&a[1]), number(&a[2]) as u32);
        list(&row[key]).map(access).collect::<Vec<_>>()
    };
    let copies = list(&row["cdma_transfers"]).map(|copy| [0, 1, 2].map(|n| number(&copy[n])));
    Outcome {
        slots: list(&row["packets_after"]).map(packet).collect(),
        signals: list(&row["signals"])
            .map(|s| (s["after"].as_i64().unwrap(), Status::OK))
            .collect(),
        read_index: number(&row["read_index_after"]),
        failure: None,
        memory: by_address(&row["memory_after"]).map(|(at, hex)| (at, bytes(hex))).collect(),
        hellos: Vec::new(),
        effects: Effects::of(&accesses("writes"), &accesses("reads"), copies.collect()),
    }
}

/// What ours does.
fn replay(row: &Value) -> Outcome {
    let map = |len| MmapOptions::new().len(len).no_reserve_swap().map_anon().unwrap();
    let (mut bram, mut dram) = (map(bram::SIZE), map(bram::DRAM_SIZE.0 as usize));
    let (bram, dram) = (View::from_mut(&mut bram), View::from_mut(&mut dram));
    let setup = &row["setup"];
    let bench = Bench::new(bram, dram, setup);
    let mut processor = Processor::new();
    processor.boot(&bench).unwrap();
    bench.forget_accesses();

    let (queue, heap) = (number(&row["queue"]) as usize, number(&setup["heap_va"]));
    let in_heap = |address: u64| (address - heap) as usize;
    let (fields, first) = (bram::descriptor(queue), number(&setup["first_index"]));
    let slot = |n: usize| bram::ring(queue) + (first as usize + n) % 64 * 64;
    // The vendor's driver writes the heap address of each queue that it hands out.
    bram.store(csr::heap(queue.max(1)), heap).unwrap();
    bram.store(fields + descriptor::SIZE, number(&setup["queue_size"]) as u32).unwrap();
    bram.store(fields + descriptor::READ_INDEX, first).unwrap();
    for (address, hex) in by_address(&setup["memory"]) {
        dram.write(in_heap(address), &bytes(hex)).unwrap();
    }
    let set_signal = |handle: &Value, value: &Value| {
        dram.store(in_heap(number(handle)) + signal::VALUE, value.as_i64().unwrap()).unwrap();
    };
    list(&row["signals"]).for_each(|s| set_signal(&s["handle"], &s["before"]));
    for (n, hex) in list(&row["packets_in"]).enumerate() {
        bram.write(slot(n), &bytes(hex)).unwrap();
    }
    bram.store(bram::doorbell(queue), number(&setup["doorbell"])).unwrap();

    let read_index = || bram.load::<u64>(fields + descriptor::READ_INDEX).unwrap();
    let mut run = || (0..STEPS).any(|_| processor.step(&bench) == Activity::Idle);
    run();
    if let Some(later) = setup.get("later") {
        assert_eq!(read_index(), number(&row["read_index_while_waiting"]));
        set_signal(&later["signal"], &later["set_to"]);
        run();
    }

    let signal = |s: &Value| {
        let at = in_heap(number(&s["handle"]));
        (dram.load(at + signal::VALUE).unwrap(), Status(dram.load(at + signal::STATUS).unwrap()))
    };
    let memory = |(address, hex)| {
        let mut data = bytes(hex);
        dram.read(in_heap(address), &mut data).unwrap();
        (address, data)
    };
    let failure = Status(bram.load(fields + descriptor::FAILURE).unwrap()).into_result().err();
    Outcome {
        slots: (0..list(&row["packets_in"]).count())
            .map(|n| std::array::from_fn(|word| bram.load(slot(n) + 8 * word).unwrap()))
            .collect(),
        signals: list(&row["signals"]).map(signal).collect(),
        read_index: read_index(),
        failure: failure.map(|f| (f, bram.load(fields + descriptor::FAILURE_INDEX).unwrap())),
        memory: by_address(&row["memory_after"]).map(memory).collect(),
        hellos: bench.hellos.take(),
        effects: bench.effects(),
    }
}

fn replay_all(recordings: &str) -> usize {
    let mut changed = 0;
    for line in recordings.lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let name = row["name"].as_str().unwrap();
        let mut expected = recorded(&row);
        changes::apply(name, &mut expected);
        changed += usize::from(expected != recorded(&row));
        assert_eq!(replay(&row), expected, "{name}");
    }
    let count = recordings.lines().count();
    println!("{count} recordings replayed, {changed} of them with a deliberate difference");
    count
}

#[test]
fn the_sample_replays() {
    assert_eq!(replay_all(include_str!("packets.jsonl")), 43);
}

fn shared(name: &str) -> Option<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/vck5000");
    let text = std::fs::read_to_string(folder.join(name)).ok();
    if text.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{name} is not in {}", folder.display());
        eprintln!("skipped: {name} is not in {}", folder.display());
    }
    text
}

#[test]
fn the_full_set_replays() {
    if let Some(recordings) = shared("packets.jsonl") {
        assert_eq!(replay_all(&recordings), 44);
    }
}

#[test]
fn boot_leaves_in_bram_what_the_vendors_firmware_does() {
    let Some(page) = shared("csr_page.txt") else { return };
    let mut memory = MmapOptions::new().len(bram::SIZE).map_anon().unwrap();
    memory.fill(0xA5);
    let bram = View::from_mut(&mut memory);
    Processor::new().boot(&Bench::new(bram, View::from_words(&mut []), &Value::Null)).unwrap();

    let mut compared = 0;
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        let fields: Vec<_> = line.split_whitespace().collect();
        let offset = number(&fields[0].into()) as usize;
        let private = (0x68..csr::DNA).contains(&offset);
        if fields[2] != "-" && !private {
            let mut value = [0; 8];
            bram.read(offset, &mut value[..fields[1].parse().unwrap()]).unwrap();
            assert_eq!(u64::from_le_bytes(value), number(&fields[2].into()), "{line}");
            compared += 1;
        }
    }
    assert_eq!(compared, 47);
}
