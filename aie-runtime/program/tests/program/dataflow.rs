//! What a graph tells the runtime of its rates, state and memory.

use aie_hal::tile::Description;
use aie_hal::{Bytes, Col};
use aie_program::Program;
use aie_program::graph::{Code, Graph};
use aie_program::internal::{Dataflow, Dependence, KernelInfo};

use crate::{assert_says, refusal};

const CHIP: &Description = Description::XCVC1902;

fn dataflow(program: &Program, chip: &'static Description) -> Dataflow {
    program.place(chip).unwrap().dataflow.unwrap()
}

fn kernel<'d>(dataflow: &'d Dataflow, name: &str) -> &'d KernelInfo {
    dataflow.kernels().find(|kernel| kernel.name == name).unwrap()
}

fn leads(inputs: &[Dependence]) -> Vec<(&str, u64)> {
    inputs.iter().map(|input| (input.port.as_str(), input.lead)).collect()
}

/// Two components: delays and rate changes between `a`, `b` and `y`; and a source.
fn sample(frame: Option<usize>) -> Graph {
    let (mut graph, code) = (Graph::new(), Code::assembly("nop"));
    let [a, b] = ["a", "b"].map(|name| graph.input::<i32>(name, 8));
    let [late, y, z] = ["late", "y", "z"].map(|name| graph.fifo::<i32>(name, 4));
    let gain = graph.parameter("gain", &[1]);
    graph.kernel("delay", &code).reads_delayed(a, 3).accumulates(late, 2).takes(gain);
    graph.kernel("mix", &code).reads_held(late, 4).reads(b).writes(y).takes(gain);
    graph.kernel("source", &Code::assembly("nop\n.bss\ncount: .zero 4")).writes(z);
    graph.output("y", y);
    graph.output("z", z);
    frame.into_iter().for_each(|rounds| graph.set_frame(rounds));
    graph
}

#[test]
fn leads_follow_delays_and_rates() {
    for chip in [CHIP, Description::NPU1, Description::NPU2] {
        let found = dataflow(&sample(None).build(chip).unwrap(), chip);
        let [first, second] = &found.components[..] else { panic!("{found:?}") };
        assert_eq!(first.inputs, ["a", "b"]);
        // Three firings of `delay` make one whole object, which lasts `mix` for four.
        assert_eq!(leads(&first.outputs[0].1), [("a", 4 * 16), ("b", 0)]);
        assert_eq!((second.inputs.len(), &second.outputs[..]), (0, &[("z".into(), vec![])][..]));
        for (name, firings, inputs, is_gated) in [
            ("delay", 2, &[("a", 3)][..], true),
            ("mix", 4, &[("a", 4), ("b", 0)], false),
            ("source", 1, &[], true),
        ] {
            let pace = kernel(&found, name).pace.as_ref().unwrap();
            assert_eq!(
                (pace.firings_per_round, &leads(&pace.inputs)[..], pace.gate.is_some()),
                (firings, inputs, is_gated)
            );
        }
    }
}

#[test]
fn frames_end_delays_but_not_variables() {
    let states = |frame| {
        let found = dataflow(&sample(frame).build(CHIP).unwrap(), CHIP);
        let firings = kernel(&found, "mix").pace.as_ref().unwrap().firings_per_round;
        (Vec::from_iter(found.components.into_iter().map(|it| it.state)), firings)
    };
    let count = Some("`source.count`".to_owned());
    assert_eq!(states(None), (vec![Some("the delay on `a`".into()), count.clone()], 4));
    assert_eq!(states(Some(5)), (vec![None, count], 20));
}

#[test]
fn a_part_of_a_split_is_a_read_only_region_by_itself() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 12), graph.fifo::<i32>("y", 1));
    let part = graph.split(x, 4)[1];
    graph.kernel("k", &Code::assembly("nop")).reads(part).writes(y);
    graph.output("y", y);
    let found = dataflow(&graph.build(CHIP).unwrap(), CHIP);
    let KernelInfo { regions, pace, .. } = kernel(&found, "k");
    let named = |name: &str| {
        let regions = regions.iter().flatten().filter(|region| region.name == name);
        Vec::from_iter(regions.map(|it| (it.bytes.start % 32, it.bytes.len(), it.writable)))
    };
    assert_eq!(named("argument 0 (`x`)"), [(0, 12, false); 2]);
    assert_eq!(named("argument 1 (`y`)"), [(0, 4, true); 2]);
    assert_eq!((pace, &found.components[0].state), (&None, &None));
}

#[test]
fn it_is_moved_and_saved_with_its_design() {
    let built = sample(None).build(CHIP).unwrap();
    let saved = Program::from_bytes(built.to_airbin().unwrap()).unwrap();
    assert_eq!(dataflow(&saved, CHIP), dataflow(&built, CHIP));

    let moved = saved.at_column(Col(10)).place(CHIP).unwrap();
    for KernelInfo { tile, regions, pace, .. } in moved.dataflow.as_ref().unwrap().kernels() {
        let pace = pace.as_ref().unwrap();
        let gate = pace.gate.iter().flat_map(|gate| [gate.limit.0, gate.lock.0]);
        assert!(gate.chain([pace.counter.0]).all(|other| other == *tile));
        let tiles = regions.iter().flatten().map(|region| region.tile).chain([*tile]);
        assert!(tiles.into_iter().all(|tile| moved.columns.contains(&tile.col.0)));
    }
}

#[test]
fn a_pass_through_is_one_stateless_component() {
    for tiles in [0, 2] {
        let program = Program::pass_through(Col(2), tiles, Bytes(64)).unwrap();
        for chip in [CHIP, Description::NPU1, Description::NPU2] {
            let [component] = &dataflow(&program, chip).components[..] else { panic!() };
            assert_eq!(
                (leads(&component.outputs[0].1), &component.state),
                (vec![("in", 0)], &None)
            );
            assert!(program.place(chip).unwrap().ports.iter().all(|it| it.object_size().is_some()));
        }
    }
}

#[test]
fn damaged_records_are_refused_or_still_place() {
    let file = sample(None).build(CHIP).unwrap().to_airbin().unwrap();
    let find = |bytes: &[u8]| file.windows(bytes.len()).rposition(|it| it == bytes).unwrap();
    let (first, last) = (find(b"the delay on") - 16, find(b"its variables") + 48);
    for at in first..last {
        let mut damaged = file.clone();
        damaged[at] ^= [0x01, 0x80, 0xFF][at % 3];
        if let Ok(program) = Program::from_bytes(damaged) {
            let _ = program.at_column(Col(10)).place(CHIP).map(|config| config.keeping_data());
        }
    }
    let mut renamed = file.clone();
    renamed[find(b"\x01\0\0\0z") + 4] = b'q';
    assert_says(refusal(renamed), &["`q` is not a port"]);
}

#[test]
fn a_constant_that_has_no_effect_is_refused() {
    let build = |source: &str, name: &str| {
        let mut graph = Graph::new();
        let y = graph.fifo::<i32>("y", 1);
        graph.kernel("k", &Code::assembly(source)).writes(y).constant(name, 3);
        graph.output("y", y);
        graph.build(CHIP)
    };
    let uses = "mov.u20 r4, #gain\nst r4, [p0]";
    build(&format!(".extern gain\n{uses}"), "gain").unwrap();
    for (source, name) in [
        (format!(".equ gain, 1\n{uses}"), "gain"),
        (format!("{uses}\n.data\ngain: .word 1"), "gain"),
        (".extern gain\nnop".into(), "gain"),
        (format!(".extern gain\n{uses}"), "gian"),
        ("nop".into(), "__table"),
    ] {
        assert_says(build(&source, name).unwrap_err(), &["`k`", "does not use the constant", name]);
    }
}

#[test]
fn constant_tables_are_read_only_and_no_state() {
    for (variables, state) in [("", None), (".data\nsum: .word 1", Some("`k.sum`"))] {
        let mut graph = Graph::new();
        let y = graph.fifo::<i32>("y", 1);
        let code = Code::assembly(&format!("nop\n.rodata\ntable: .word 1, 2\n{variables}"));
        graph.kernel("k", &code).writes(y);
        graph.output("y", y);
        let program = graph.build(CHIP).unwrap().with_values("k.table", &[3]).unwrap();
        let found = dataflow(&program, CHIP);
        let mut regions = kernel(&found, "k").regions.iter().flatten();
        let table = regions.find(|region| region.name == "its constants").unwrap();
        assert_eq!((&table.bytes, table.writable), (&(0..8), false));
        assert_eq!(found.components[0].state.as_deref(), state);
    }
}
