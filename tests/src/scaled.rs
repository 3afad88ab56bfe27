//! Graphs, files and jobs that come in any size, to see how their cost grows.
//!
//! The abuse tests count the bytes that each job allocates, and `cargo xtask bench scale/` its
//! instructions.

use std::fmt::Write;

use aie_hal::tile::{Description, Generation};
use aie_hal::txn::{Op, Recorder, Target, Version};
use aie_hal::{Bytes, Col, RegAddr, Row, TileId};
use aie_runtime::graph::{Code, Graph};
use aie_runtime::program::Module;
use aie_runtime::{Design, Device, Program, Result, Tensor};

use crate::COPY;

type Job = Box<dyn Fn()>;

/// Sets up a job of so many times the usual size, up to 10.
pub type Prepare = fn(usize) -> Job;

/// Each job's name and set-up.
pub const SCALED_JOBS: [(&str, Prepare); 14] = [
    ("graph/pipeline", |times| compile(chains(1, 40 * times))),
    ("graph/chains", |times| compile(chains(2 * times, 20))),
    ("graph/broadcast", |times| compile(broadcast(3 * times))),
    ("graph/split-join", |times| compile(split_and_join(8 * times))),
    ("graph/fused", |times| compile(fused(40 * times))),
    ("file/airbin", |times| save_and_inspect(build(&chains(2 * times, 20)))),
    ("file/symbols", |times| save_and_inspect(buffers(500 * times))),
    ("file/stream", |times| hexadecimal_stream(1000 * times)),
    ("file/assembly", |times| assembly(80 * times)),
    ("file/npy", |times| fortran_array(100 * times)),
    ("jobs/shared-queue", |times| queued_jobs("virtual:vck5000", 5, false, 300 * times)),
    ("jobs/trigger", |times| queued_jobs("virtual:vck5000", 1, true, 300 * times)),
    ("jobs/trigger-npu", |times| queued_jobs("virtual:npu1", 1, true, 300 * times)),
    ("jobs/wide", |times| wide_job(500 * times)),
];

fn chains(count: usize, stages: usize) -> Graph {
    let (mut graph, copy) = (Graph::new(), Code::assembly(COPY));
    for chain in 0..count {
        let mut fifo = graph.input::<i32>(&format!("x{chain}"), 64);
        for stage in 0..stages {
            let next = graph.fifo(&format!("f{chain}.{stage}"), 64);
            graph.kernel(&format!("k{chain}.{stage}"), &copy).reads(fifo).writes(next);
            fifo = next;
        }
        graph.output(&format!("y{chain}"), fifo);
    }
    graph
}

fn broadcast(readers: usize) -> Graph {
    let (mut graph, copy) = (Graph::new(), Code::assembly(COPY));
    let input = graph.input::<i32>("x", 64);
    for reader in 0..readers {
        let output = graph.fifo::<i32>(&format!("f{reader}"), 64);
        graph.kernel(&format!("k{reader}"), &copy).reads(input).writes(output);
        graph.output(&format!("y{reader}"), output);
    }
    graph
}

fn split_and_join(parts: usize) -> Graph {
    let (mut graph, copy) = (Graph::new(), Code::assembly(COPY));
    let (input, mut copies) = (graph.input::<i32>("x", 64 * parts), Vec::new());
    for (n, part) in graph.split(input, parts).into_iter().enumerate() {
        copies.push(graph.fifo::<i32>(&format!("f{n}"), 64));
        graph.kernel(&format!("k{n}"), &copy).reads(part).writes(copies[n]);
    }
    let output = graph.join("y", &copies);
    graph.output("y", output);
    graph
}

/// A pipeline with four kernels on each core.
fn fused(stages: usize) -> Graph {
    let mut graph = chains(1, stages);
    for first in (0..stages).step_by(4) {
        graph.fuse(
            &[0, 1, 2, 3].map(|n| format!("k0.{}", first + n)).each_ref().map(String::as_str),
        );
    }
    graph
}

fn build(graph: &Graph) -> Program {
    graph.build(Description::XCVC1902).expect("the graph fits")
}

fn compile(graph: Graph) -> Job {
    Box::new(move || drop(build(&graph)))
}

fn buffers(count: usize) -> Program {
    let (mut builder, tile) =
        (Program::builder(Description::XCVC1902), TileId::new(Col(2), Row(1)));
    for n in 0..count {
        builder.buffer::<u32>(&format!("b{n}"), tile, Bytes(4 * n as u64), 1).expect("it fits");
    }
    builder.build().expect("nothing overlaps")
}

fn inspect(file: &[u8]) {
    let program = Program::from_bytes(file).expect("the file opens");
    drop((program.inspect().to_string(), program.inspect().to_json(), program.inspect().to_svg()));
}

fn save_and_inspect(program: Program) -> Job {
    Box::new(move || inspect(&program.to_airbin().expect("it has an AIRBIN form")))
}

fn hexadecimal_stream(writes: usize) -> Job {
    let recorder = Recorder::new(Vec::new(), Version::Original, Target::NPU1);
    for value in 0..writes as u32 {
        recorder.push::<&[u8]>(Op::Write { address: RegAddr(2 << 20), value }).expect("it fits");
    }
    let mut text = String::new();
    for &word in recorder.finish().expect("it fits").as_chunks().0 {
        let _ = writeln!(text, "{:08X}", u32::from_le_bytes(word));
    }
    Box::new(move || inspect(text.as_bytes()))
}

fn assembly(lines: usize) -> Job {
    let code = (0..lines).map(|n| format!("code{n}: mov.u20 p0, #data{n}\n"));
    let data = (0..lines).map(|n| format!(".global data{n}\ndata{n}: .word code{n}\n"));
    let source: String = code.chain([".data\n".into()]).chain(data).collect();
    Box::new(move || drop(Module::assemble("long", Generation::Aie1, &source).expect("it fits")))
}

fn fortran_array(rows: usize) -> Job {
    let header = format!("{{'descr': '>i4', 'fortran_order': True, 'shape': ({rows}, 1000)}}\n");
    let start = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()];
    let file = tempfile::NamedTempFile::with_suffix(".npy").expect("a temporary file");
    std::fs::write(&file, [start.concat(), vec![1; rows * 4000]].concat()).expect("there is room");
    Box::new(move || drop(Tensor::open(&file).expect("the file opens")))
}

/// So many designs that pass data through. The fifth shares a queue with the first.
fn loops(device: &str, count: usize) -> Vec<Design> {
    let device = Device::open(device).expect("it opens");
    let program = Program::pass_through(Col(2), 1, Bytes(64)).expect("it fits");
    let load = |&col: &u8| device.load(&program.at_column(Col(col))).expect("it loads");
    [2, 3, 6, 7, 10][..count].iter().map(load).collect()
}

/// Submits `count` jobs to the last of `designs` before it waits for any.
fn queued_jobs(device: &str, designs: usize, is_held: bool, count: usize) -> Job {
    let designs = loops(device, designs);
    let run = move || -> Result<()> {
        let design = &designs[designs.len() - 1];
        let (pool, into, out_of) =
            (design.device().pool(), design.port("in")?, design.port("out")?);
        let (input, trigger) = (pool.copy_from(&[7u32; 16])?, design.queue().trigger()?);
        let queue = design.queue().after(is_held.then(|| trigger.event()))?;
        let submit = |_| {
            Ok(design
                .submit_on(&queue, [input.slice(..)?.to(into), pool.alloc(16)?.from(out_of)])?)
        };
        let jobs = (0..count).map(submit).collect::<Result<Vec<_>>>()?;
        trigger.fire();
        for job in jobs {
            assert_eq!(job.wait(crate::LONG)?[1].to_vec()?, [7; 16]);
        }
        Ok(())
    };
    Box::new(move || run().expect("the jobs succeed"))
}

/// One job of `pairs` of transfers, on slices of two buffers.
fn wide_job(pairs: usize) -> Job {
    let (design, data) = (loops("virtual:vck5000", 1).remove(0), crate::words(1, 16 * pairs));
    let run = move || -> Result<()> {
        let pool = design.device().pool();
        let (input, output, mut transfers) =
            (pool.copy_from(&data)?, pool.alloc(data.len())?, vec![]);
        for start in (0..data.len()).step_by(16) {
            transfers.push(input.slice(start..start + 16)?.to(design.port("in")?));
            transfers.push(output.slice(start..start + 16)?.from(design.port("out")?));
        }
        design.submit(transfers)?.wait(crate::LONG)?;
        assert!(output.to_vec()? == data);
        Ok(())
    };
    Box::new(move || run().expect("the job succeeds"))
}
