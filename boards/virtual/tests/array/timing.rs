//! Cycles, against what a real NPU has traced. `docs/fidelity.md` has the sources.

use std::ops::Range;

use aie_hal::Bytes;
use aie_hal::TileId;
use aie_hal::tile::{ChannelId, Event, Generation, ModuleKind, PacketHeader, Port, TraceMode};
use aie_virtual::HardwareTrace;

use crate::rig::*;

const TILE: TileId = at(1, 2);
const TRACE: usize = 0x4_0000;
const START: u8 = 127;
const STOP: u8 = 126;
/// Lock stalls, instruction events 0 and 1, multiplies, the DMA's two ports, releases, conflicts.
const EVENTS: [u8; 8] = [26, 33, 34, 37, 75, 79, 45, 23];

fn start_core(rig: &Rig, tile: TileId, source: &str) {
    let object = aie_isa::assemble_unchecked(rig.array.description().generation(), source).unwrap();
    start_code(rig, tile, object.code());
}

fn start_code(rig: &Rig, tile: TileId, code: &[u8]) {
    let padded = [code, &[0; 3]].concat();
    (0x2_0000..).step_by(4).zip(to_words(&padded)).for_each(|(at, word)| rig.poke(tile, at, word));
    rig.tile(tile).core().unwrap().start().unwrap();
}

/// Traces [`EVENTS`] of the core while `work` runs. The packets leave by the next column.
fn traced(work: impl FnOnce(&Rig)) -> [Vec<Range<u64>>; 8] {
    let rig = Rig::npu1();
    rig.connect(TILE, Port::trace(0), Port::south(1));
    rig.connect(at(1, 1), Port::north(1), Port::south(1));
    rig.connect(at(1, 0), Port::north(1), Port::east(0));
    let to_host = rig.array.shim(aie_hal::Col(2)).unwrap().link_dma(S2MM).unwrap();
    rig.connect(at(2, 0), Port::west(0), to_host);
    rig.start(at(2, 0), S2MM, 3, external(TRACE, 4096));
    let module = rig.tile(TILE).module(ModuleKind::Core).unwrap();
    (0..).zip(EVENTS).for_each(|(slot, it)| module.set_trace_event(slot, Event(it)).unwrap());
    module.set_trace_packet(PacketHeader { id: 1, kind: 0 }).unwrap();
    module.set_trace_control(Event(START), Event(STOP), TraceMode::EventTime).unwrap();
    // Master 1 and slave 1 are those of DMA channel 0.
    rig.poke(TILE, 0x3_FF00, 0x121);
    module.generate(Event(START)).unwrap();
    work(&rig);
    rig.settle();
    module.generate(Event(STOP)).unwrap();
    rig.settle();
    assert_eq!(rig.causes(), []);
    let trace = HardwareTrace::decode(&to_bytes(&rig.read_dram(TRACE, 4096))).unwrap();
    assert_eq!((trace.units.len(), trace.units[0].tile), (1, TILE));
    trace.units[0].slots.clone()
}

fn lengths(spans: &[Range<u64>]) -> Vec<u64> {
    spans.iter().map(|span| span.end - span.start).collect()
}

/// The calls and lock operations lie as far apart as in the traced design.
const PIPELINE: &str = "mov r0, #-1\nmov r1, #1\nmov r2, #48\nmov r3, #49\nmov r4, #50\nmov r5, #51\n\
    again: nop\n.raw\nacq r4, r0\nnop\nnop\nnop\nacq r3, r0\nnop\nnop\nnop\nnop\nevent #0\nnop\nnop\nevent #1\n\
    rel r2, r1\nnop\nnop\nnop\nrel r5, r1\nnop\nnop\nnop\n.endraw\nj #again";

fn stream_through(rig: &Rig, words: usize, credits: u8) {
    rig.route_up(TILE, Port::dma(0));
    rig.route_down(TILE, Port::dma(0));
    rig.write_memory(TILE, 0x8000, &data(2, words));
    rig.tile(TILE).lock(0).unwrap().set_value(credits).unwrap();
    rig.tile(TILE).lock(2).unwrap().set_value(2).unwrap();
    rig.start(TILE, S2MM, 0, local(0, words).acquiring(0, -1).releasing(1, 1).then(0));
    rig.start(TILE, MM2S, 1, local(0x8000, words).acquiring(3, -1).releasing(2, 1).then(1));
    rig.send(1, &data(1, 4 * words));
    rig.expect(1, 4 * words);
}

#[test]
fn objects_pass_a_kernel_at_the_traced_cycles() {
    for words in [512, 2048] {
        let [stalls, calls, _, _, input, output, releases, _] = traced(|rig| {
            stream_through(rig, words as usize, 2);
            start_core(rig, TILE, PIPELINE);
        });
        assert_eq!((lengths(&input), lengths(&output)), (vec![words; 4], vec![words; 4]));
        assert!(input.windows(2).all(|pair| pair[1].start - pair[0].start == words + 1));
        assert_eq!(calls[0].start - (input[0].end - 1), 12);
        assert_eq!(output[0].start - releases[1].start, 12);
        assert!(stalls.contains(&(releases[0].start + 3..releases[0].start + 4)), "{stalls:?}");
    }
}

#[test]
fn a_channel_that_waits_for_its_lock_takes_sixteen_words() {
    let late = "movxm lc, #3000\n.loop\nnop\n.endloop\nmov r1, #1\nrel #48, r1\ndone";
    let [.., input, _, releases, _] = traced(|rig| {
        stream_through(rig, 64, 0);
        start_core(rig, TILE, late);
    });
    assert_eq!(lengths(&input)[0], 16);
    assert!(input[0].end < releases[0].start && releases[0].start < input[1].start);
}

#[test]
fn a_kernel_takes_its_bundles_plus_its_bank_conflicts() {
    // Both loads of each bundle go to one half of a bank, to two halves, or to two banks.
    for (second, conflicts) in [(0x7_0020, 24), (0x7_0010, 0), (0x7_4000, 0)] {
        let body = "lda r1, [p0, #0]; vldb.128 wl0, [p1, dj0]\n".repeat(24);
        let source = format!(
            "movxm p0, #0x70000\nmovxm p1, #{second}\nnop\n.raw\nevent #0\n{body}{}event #1\n.endraw\ndone",
            "nop\n".repeat(8)
        );
        let [_, starts, ends, .., stalls] = traced(|rig| start_core(rig, TILE, &source));
        assert_eq!(lengths(&stalls).iter().sum::<u64>(), conflicts);
        assert_eq!(ends[0].start - starts[0].start, 33 + conflicts);
    }
}

#[test]
fn a_channel_and_a_core_take_turns_at_a_bank() {
    let conflicts = |address: u32| {
        let body = "vlda wl0, [p0, #0]\n".repeat(8);
        let source = format!("movxm p0, #{address}\nmovxm lc, #900\n.loop\n{body}.endloop\ndone");
        let [.., stalls] = traced(|rig| {
            stream_through(rig, 512, 1);
            start_core(rig, TILE, &source);
        });
        lengths(&stalls).iter().sum::<u64>()
    };
    assert_eq!(conflicts(0x7_4000), 0);
    assert!((32..=128).contains(&conflicts(0x7_1000)), "of the channel's 128 accesses");
}

#[test]
fn counters_and_timers_count() {
    for (rig, tile) in [(Rig::npu1(), TILE), (Rig::vck5000(), at(2, 1))] {
        let module = rig.tile(tile).module(ModuleKind::Core).unwrap();
        let [between, events] = [0, 3].map(|n| module.counter(n).unwrap());
        between.set_events(Event(33), Event(34)).unwrap();
        events.set_events(Event(33), Event(33)).unwrap();
        let before = module.timer().unwrap();
        let source = format!(
            ".raw\nevent #0\nevent #0\n{}event #1\nnop\n.endraw\ndone",
            "nop\n".repeat(998)
        );
        start_core(&rig, tile, &source);
        rig.settle();
        assert_eq!((between.count().unwrap(), events.count().unwrap()), (1000, 2));
        assert!(module.timer().unwrap() > before + 1000);
    }
}

/// The rows of the manual's table that need no core.
#[test]
fn transfers_take_about_what_was_measured() {
    let cycles = |rig: &Rig, tile: TileId, channel: ChannelId| {
        rig.settle();
        let profile = rig.platform().stop_profile();
        let it =
            profile.channels.iter().find(|it| (it.tile, it.channel) == (tile, channel)).unwrap();
        (profile.cycles, it.busy + it.stalls.iter().map(|stall| stall.1).sum::<u64>())
    };
    for (rig, tile, words, expected) in
        [(Rig::npu1(), at(1, 1), 16_384, 17_131), (Rig::vck5000(), at(2, 1), 4096, 4425)]
    {
        let base =
            if rig.array.description().generation() == Generation::Aie1 { 0 } else { 0x8_0000 };
        rig.platform().start_profile();
        rig.route_up(tile, Port::dma(0));
        rig.start(tile, S2MM, 0, local(base, words));
        rig.send(tile.col.0, &data(1, words));
        assert_eq!(cycles(&rig, TileId::shim(tile.col), MM2S).1, expected);
        assert_eq!(rig.read_memory(tile, 0, words), data(1, words));
    }

    let rig = Rig::npu1();
    rig.tile(at(1, 1)).data_memory().unwrap().write_words(Bytes(0), &data(1, 16_384)).unwrap();
    rig.platform().start_profile();
    rig.route_down(at(1, 1), Port::dma(0));
    rig.start(at(1, 1), MM2S, 0, local(0x8_0000, 16_384));
    rig.expect(1, 16_384);
    assert_eq!(cycles(&rig, at(1, 0), S2MM).0, 16_562);
}

#[test]
fn a_profile_names_what_sets_the_pace() {
    let summary = |source: &str| {
        let rig = Rig::npu1();
        rig.platform().start_profile();
        stream_through(&rig, 2048, 2);
        start_core(&rig, TILE, source);
        assert_eq!(rig.received(2048), data(2, 2048));
        let profile = rig.platform().stop_profile();
        let core = &profile.cores[0];
        assert_eq!(core.bundles + core.stalls.iter().map(|it| it.1).sum::<u64>(), profile.cycles);
        profile.to_string()
    };
    let fast = summary(PIPELINE);
    assert!(
        fast.contains("the 2048-word operand of the core of tile (1, 2) sets the pace"),
        "{fast}"
    );
    let slow = "again: movxm lc, #9000\n.loop\nnop\n.endloop";
    let slow = summary(&PIPELINE.replace("again: nop", slow).replace(
        "j #again",
        "add r6, r6, #1\nmov r7, #4\nlt r7, r6, r7\njnz r7, #again\nacq r3, r0",
    ));
    assert!(slow.contains("the core of tile (1, 2) sets the pace; it is busy"), "{slow}");
}

/// The kernel is another build of the one that was traced, and is not ours to keep.
#[test]
fn a_vendors_kernel_takes_the_traced_72_cycles() {
    let Some(corpus) = std::env::var_os("AIE_CORPUS") else {
        return eprintln!("skipped: AIE_CORPUS is not set");
    };
    let file = std::fs::read(std::path::Path::new(&corpus).join("link_scale/linked.elf")).unwrap();
    let object = aie_isa::Object::from_elf(&file).unwrap();
    let entry = object.address_of("vector_scalar_mul_int16_vector").unwrap();
    let call = format!(
        "movxm sp, #0x70000\nmovxm p0, #0x74000\nmovxm p1, #0x78000\nmovxm p2, #0x7c000\nmovxm r0, #1024\njl #{entry}\ndone"
    );
    let mut code = vec![0; 0x4000];
    for section in
        object.sections().iter().filter(|it| it.kind == aie_isa::object::SectionKind::Code)
    {
        code[section.address as usize..][..section.bytes.len()].copy_from_slice(&section.bytes);
    }
    let call = aie_isa::assemble_unchecked(Generation::Aie2, &call).unwrap();
    code[..call.code().len()].copy_from_slice(call.code());
    let [_, starts, ends, multiplies, ..] = traced(|rig| {
        rig.write_memory(TILE, 0x4000, &data(1, 512));
        rig.write_memory(TILE, 0xC000, &[3]);
        start_code(rig, TILE, &code);
    });
    assert_eq!(ends[0].start - starts[0].start, 72);
    let offsets: Vec<_> = multiplies.iter().map(|it| it.start - starts[0].start).collect();
    assert_eq!(offsets, Vec::from_iter((1..=32).map(|n| 2 * n)));
}

#[test]
fn seeds_find_a_race_that_the_usual_order_hides() {
    // The core hands its result over just before it has stored it.
    let source = "mov.u20 p0, #0x38000\nmov.s12 r1, #7\nmov.s12 r2, #1\nrel #48, #1, r2\nj #late\nlate: st r1, [p0], #0\ndone";
    let result = |seed: Option<u64>| {
        let (rig, tile) = (Rig::vck5000(), at(2, 1));
        seed.into_iter().for_each(|seed| rig.platform().set_seed(seed));
        rig.write_memory(tile, 0, &[0; 4]);
        rig.route_down(tile, Port::dma(0));
        rig.start(tile, MM2S, 0, local(0, 4).acquiring(0, 1).releasing(0, 0));
        rig.expect(2, 4);
        start_core(&rig, tile, source);
        rig.received(1)[0]
    };
    assert_eq!(result(None), 7);
    let results: Vec<_> = (0..24).map(Some).map(result).collect();
    assert!(results.contains(&0) && results.contains(&7), "{results:?}");
    assert_eq!(results[..6], (0..6).map(Some).map(result).collect::<Vec<_>>());
}
