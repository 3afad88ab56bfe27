//! What graphs promise, and what they refuse.

use std::process::Command;
use std::time::Duration;

use aie_runtime::graph::{Code, Graph, GraphError};
use aie_runtime::hal::tile::{Description, Generation};
use aie_runtime::program::{Module, SymbolKind};
use aie_runtime::{Bytes, Device, Program};

use crate::{LONG, assert_says, board, hang, run, scale, tile};

const CHIP: &Description = Description::XCVC1902;

/// `x`, then `stages` kernels that each multiply by `gain`, then `y`.
pub(crate) fn pipeline(stages: usize, len: usize) -> Graph {
    let (mut graph, code) = (Graph::new(), scale());
    let (mut fifo, gain) = (graph.input::<i32>("x", len), graph.parameter("gain", &[2]));
    for stage in 0..stages {
        let next = graph.fifo(&format!("after{stage}"), len);
        graph.kernel(&format!("scale{stage}"), &code).reads(fifo).writes(next).takes(gain);
        fifo = next;
    }
    graph.output("y", fifo);
    graph
}

#[track_caller]
fn refusal(connect: impl FnOnce(&mut Graph)) -> GraphError {
    let mut graph = Graph::new();
    connect(&mut graph);
    graph.build(CHIP).unwrap_err()
}

#[test]
fn a_resident_graph_takes_jobs_side_by_side_and_keeps_its_parameters_through_a_failure() {
    let built = pipeline(3, 8).build(CHIP).unwrap();
    let saved = Program::from_bytes(built.to_airbin().unwrap()).unwrap();
    for (name, program) in [("virtual:vck5000", &built), ("virtual:vck5000,stock", &saved)] {
        let device = Device::open(name).unwrap();
        let design = device.load(program).unwrap();
        let start = |value: i32| {
            let (x, y) =
                (device.pool().copy_from(&[value; 24]).unwrap(), device.pool().zeroed(24).unwrap());
            design
                .submit([x.to(design.port("x").unwrap()), y.from(design.port("y").unwrap())])
                .unwrap()
        };
        for (value, job) in (1..6).zip((1..6).map(start).collect::<Vec<_>>()) {
            assert_eq!(job.wait(LONG).unwrap()[1].to_vec().unwrap(), [8 * value; 24]);
        }
        design.global("gain").unwrap().set(-3).unwrap();
        assert_says(
            run(&design, &[1; 12], 8).unwrap_err(),
            &["multiples of 32 bytes", "leave 16 over"],
        );
        assert_eq!(device.virtual_board().unwrap().incidents(), []);
        assert_says(hang(&design, &[1; 8], 16), &["scale0", "x"]);
        assert_eq!(run(&design, &[1; 8], 8).unwrap(), [-27; 8]);
    }
}

#[test]
fn rearming_starts_a_graph_from_its_first_buffers() {
    let design = board().load(&pipeline(2, 1).build(CHIP).unwrap()).unwrap();
    assert_eq!(run(&design, &[1], 1).unwrap(), [4]);
    design.rearm().unwrap();
    assert_eq!(run(&design, &[2, 3], 2).unwrap(), [8, 12]);
}

#[test]
fn neighbours_share_memory_and_buffers_are_aligned_in_different_banks() {
    let program = pipeline(20, 3).build(CHIP).unwrap();
    let description: serde_json::Value =
        serde_json::from_str(&program.inspect().to_json()).unwrap();
    assert_eq!(
        description["images"][0]["routes"].as_array().unwrap().len(),
        2,
        "only the host's FIFOs need a route"
    );
    let symbols = program.images()[0].symbols();
    assert!(
        symbols.iter().filter(|symbol| symbol.kind != SymbolKind::Kernel).all(|symbol| symbol
            .offset
            .0
            % 32
            == 0)
    );
    let bank =
        |name: &str| symbols.iter().find(|symbol| symbol.name == name).unwrap().offset.0 / 8192;
    assert_ne!(bank("after7[0]"), bank("after7[1]"));
}

#[test]
fn a_kernel_borrows_its_neighbours_channels_and_keeps_its_variables() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 6), graph.fifo::<i32>("y", 1));
    let adds: String = (0..6).map(|n| format!("lda r9, [p{n}]\nadd r8, r8, r9\n")).collect();
    let source = format!(
        "mov.u20 p7, #sum\nlda r8, [p7]\n{adds}st r8, [p7]\nst r8, [p6]\n.data 0x28000\nsum: .word 100"
    );
    let parts = graph.split(x, 6);
    parts
        .into_iter()
        .fold(graph.kernel("total", &Code::assembly(&source)), |kernel, part| kernel.reads(part))
        .writes(y);
    graph.output("y", y);
    let design = board().load(&graph.build(CHIP).unwrap()).unwrap();
    assert_eq!(run(&design, &[1, 2, 3, 4, 5, 6, 1, 1, 1, 1, 1, 1], 2).unwrap(), [121, 127]);
    assert_eq!(design.global::<i32>("total.sum").unwrap().get().unwrap(), 127);
}

#[test]
fn wrong_connections_are_refused_by_name() {
    let code = Code::assembly("");
    let through = |graph: &mut Graph, window| {
        let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
        graph.kernel("k", &code).reads_window(x, window).writes(y);
        graph.output("y", y);
        (x, y)
    };
    let says = |connect: &dyn Fn(&mut Graph), parts: &[&str]| assert_says(refusal(connect), parts);
    says(&|_| (), &["no FIFO"]);
    says(&|graph| _ = graph.input::<i32>("x", 4), &["`x`: nothing reads it"]);
    says(&|graph| _ = graph.fifo::<i32>("x", 4), &["`x`: nothing writes it"]);
    says(&|graph| _ = graph.input::<u8>("x", 6), &["6 u8 is not"]);
    says(&|graph| _ = through(graph, 0), &["window of no objects"]);
    says(&|graph| _ = through(graph, 256), &["`k`: its window is 256, and the limit is 255"]);
    says(&|graph| _ = through(graph, 8), &["`k`: it has 9 arguments"]);
    says(&|graph| _ = (through(graph, 1), through(graph, 1)), &["two kernels"]);
    says(
        &|graph| _ = (through(graph, 1), graph.parameter("p", &[1])),
        &["`p`: no kernel takes it"],
    );
    says(&|graph| graph.grid("g", [usize::MAX, 0], &code, |_, _, _| ()), &["no FIFO"]);
    says(&|graph| graph.grid("g", [usize::MAX, 2], &code, |_, _, _| ()), &["`g`: no array has"]);
    for (len, parts, cause) in
        [(4, 0, "into 0 equal"), (4, usize::MAX, "do not split"), (1 << 30, 1 << 30, "the limit")]
    {
        let split = |graph: &mut Graph| {
            let x = graph.input::<i32>("x", len);
            _ = graph.split(x, parts);
        };
        says(&split, &["`x`", cause]);
    }
    says(&|graph| graph.output("y", Graph::new().input::<i32>("x", 4)), &["another graph"]);
    says(
        &|graph| {
            let (x, _) = through(graph, 3);
            graph.set_depth(x, 2)
        },
        &["depth is 2", "`k` needs 3"],
    );
    says(
        &|graph| {
            let (x, _) = through(graph, 1);
            _ = graph.split(x, 3);
        },
        &["do not split into 3"],
    );
    says(
        &|graph| {
            let (_, y) = through(graph, 1);
            graph.kernel("rival", &code).writes(y);
        },
        &["both `k` and `rival` write it"],
    );
    says(
        &|graph| {
            let (x, _) = through(graph, 1);
            graph.kernel("low", &code).reads(x).at(tile(2, 0));
        },
        &["no core at (2, 0)"],
    );
    says(
        &|graph| {
            let (x, _) = through(graph, 1);
            graph.kernel("typo", &Code::assembly("\nlda r1, [q0]")).reads(x);
        },
        &["`typo`: line 2"],
    );
}

#[test]
fn a_cycle_without_a_delay_is_spelled_out() {
    let error = refusal(|graph| {
        let [a, b, c] = ["a", "b", "c"].map(|name| graph.fifo::<i32>(name, 1));
        graph.kernel("bystander", &scale()).reads(a);
        for (name, from, to) in [("one", c, a), ("two", a, b), ("three", b, c)] {
            graph.kernel(name, &scale()).reads(from).writes(to);
        }
    });
    assert_says(error, &["cycle one -> a -> two -> b -> three -> c -> one;"]);
}

#[test]
fn what_runs_out_is_named() {
    assert_says(pipeline(4000, 1).build(CHIP).unwrap_err(), &["out of cores", "4000 kernels"]);
    assert_says(
        pipeline(1, 4097).build(CHIP).unwrap_err(),
        &["out of data memory at tile (2, 1)", "`scale0` needs 2 x 16388 bytes for `x`"],
    );
    let ports = |graph: &mut Graph| {
        for n in 0..33 {
            let x = graph.input::<i32>(&format!("x{n}"), 1);
            graph.kernel(&format!("k{n}"), &Code::assembly("")).reads(x);
        }
    };
    assert_says(refusal(ports), &["out of shim DMA channels", "`x32`"]);
    let deep = |graph: &mut Graph| {
        let x = graph.input::<i32>("x", 1);
        graph.set_depth(x, 17);
        graph.kernel("k", &Code::assembly("")).reads(x);
    };
    assert_says(refusal(deep), &["out of locks at tile"]);
}

#[test]
fn a_rust_kernel_that_forgets_its_output_fails_the_job() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
    graph.kernel("lazy", &Code::rust(|_| Ok(()))).reads(x).writes(y);
    graph.output("y", y);
    assert_says(
        hang(&board().load(&graph.build(CHIP).unwrap()).unwrap(), &[1], 1),
        &["wrote no object to `y`"],
    );
}

#[test]
fn an_external_program_built_from_the_header_and_script_runs() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
    [x, y].into_iter().for_each(|fifo| graph.set_depth(fifo, 1));
    graph.kernel("negate", &Code::external(Bytes(1060))).reads(x).writes(y).at(tile(7, 4));
    graph.output("y", y);
    graph.set_frame(3);
    assert_says(graph.build(CHIP).unwrap_err(), &["`negate`", "supply"]);
    let mut layout = graph.lay_out(CHIP).unwrap();
    let (header, script) =
        (layout.header("negate").unwrap(), layout.linker_script("negate").unwrap());
    assert_says(&header, &["#define FRAME_FIRINGS 3\n"]);

    // No AIE1 compiler is public, so the host's checks the header and our assembler stands in.
    let folder = tempfile::tempdir().unwrap();
    let program = format!(
        "{header}int32_t first(void) {{ return arg0_x[0][ARG0_X_LEN - 1] + arg1_y[ARG1_Y_DEPTH - 1][0]; }}"
    );
    std::fs::write(folder.path().join("kernel.c"), program).unwrap();
    aie_tests::succeed(Command::new("cc").args(["-fsyntax-only", "kernel.c"]).current_dir(&folder));
    let defines = header.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let symbols = script
        .lines()
        .filter(|line| line.starts_with("arg"))
        .filter_map(|line| line.strip_suffix(';')?.split_once(" = "));
    // The odd size of the stack leaves the buffers after it aligned for vectors.
    assert!(symbols.clone().all(|(_, at)| u32::from_str_radix(&at[2..], 16).unwrap() % 32 == 0));
    let equates: String =
        defines.chain(symbols).map(|(name, value)| format!(".equ {name}, {value}\n")).collect();
    let lock = |operation: &str, name: &str, value: &str| {
        format!("mov.s12 r2, #{name}_{value}\n{operation} #{name}_LOCK, #1, r2\n")
    };
    let source = [
        equates, "next:\n".into(), lock("acq", "ARG0_X", "ACQUIRE"), lock("acq", "ARG1_Y", "ACQUIRE"),
        "mov.u20 p0, #arg0_x_0\nmov.u20 p1, #arg1_y_0\nlda r1, [p0]\nmov.s12 r3, #0\nsub r1, r3, r1\nst r1, [p1]\n".into(),
        lock("rel", "ARG0_X", "RELEASE"), lock("rel", "ARG1_Y", "RELEASE"), "j #next".into(),
    ];
    let stale =
        Module::assemble("stale", Generation::Aie1, ".data 0x28010\narg0_x_0: .word 0").unwrap();
    assert_says(layout.supply("negate", &stale).unwrap_err(), &["`arg0_x_0` at 0x28010"]);
    layout
        .supply("negate", &Module::assemble("negate", Generation::Aie1, &source.concat()).unwrap())
        .unwrap();
    assert_eq!(
        run(&board().load(&layout.build().unwrap()).unwrap(), &[4, -9, 0], 3).unwrap(),
        [-4, 9, 0]
    );
}

#[test]
fn a_fast_writer_cannot_stand_in_for_a_slow_one_in_a_join() {
    let mut graph = Graph::new();
    let parts = ["x", "b", "c", "d"].map(|name| graph.input::<i32>(name, 1));
    let y = graph.join("y", &parts);
    graph.output("y", y);
    for name in ["virtual:vck5000", "virtual:vek280", "virtual:npu1", "virtual:npu2"] {
        let device = Device::open(name).unwrap();
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        assert_says(hang(&design, &[1, 2, 3, 4], 16), &["`y`", "still owes", "cause: `b`"]);
    }
}

#[test]
fn every_core_of_the_array_can_be_one_pipeline() {
    let program = pipeline(400, 2).build(CHIP).unwrap().with_setting("gain", "3").unwrap();
    let design = board().load(&Program::from_bytes(program.to_airbin().unwrap()).unwrap()).unwrap();
    assert_eq!(
        run(&design, &[1, 2], 2).unwrap(),
        [1, 2].map(|x| 3i32.wrapping_pow(400).wrapping_mul(x))
    );
}

#[test]
fn a_parameter_may_be_named_like_its_kernel_or_a_buffer() {
    let code = Code::rust(|firing| {
        let gain = firing.read::<i32>(2)?;
        firing.write(1, &gain)
    });
    for name in ["gain", "y[0]"] {
        let mut graph = Graph::new();
        let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
        let gain = graph.parameter(name, &[2]);
        graph.kernel("gain", &code).reads(x).writes(y).takes(gain);
        graph.output("y", y);
        let design = board().load(&graph.build(CHIP).unwrap()).unwrap();
        design.global(name).unwrap().set(5).unwrap();
        assert_eq!(run(&design, &[0], 1).unwrap(), [5]);
    }
}

#[test]
fn a_job_that_only_sends_feeds_no_other_once_its_dependency_has_failed() {
    let device = board();
    let (design, pool) =
        (device.load(&pipeline(1, 4).build(CHIP).unwrap()).unwrap(), device.pool());
    let send = |value: i32| pool.copy_from(&[value; 4]).unwrap().to(design.port("x").unwrap());
    for is_fired in [false, true] {
        let trigger = design.queue().trigger().unwrap();
        let held = design.queue().after([trigger.event()]).unwrap();
        let output = pool.zeroed::<i32>(4).unwrap().from(design.port("y").unwrap());
        let output = design.submit(output).unwrap();
        let _inputs = [design.submit_on(&held, send(1)).unwrap(), design.submit(send(2)).unwrap()];
        if is_fired {
            trigger.fire();
            assert_eq!(output.wait(LONG).unwrap().to_vec().unwrap(), [2; 4]);
        } else {
            drop(trigger);
            assert_says(output.wait(Duration::from_secs(1)).unwrap_err(), &["shares its data"]);
        }
    }
}
