//! What a release promises: its command line, its files and its manual.

mod cores;
mod cycles;
mod help;
mod json;
mod log;
mod manual;
mod numpy;
#[cfg(unix)]
mod outputs;
mod saved;
mod targets;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::Description;
use aie_runtime::{Program, Tensor};
use tempfile::TempDir;

/// A graph that adds ports `a` and `b`, in objects of 4.
fn adder() -> Program {
    let code = "mov lc, r0\n.loop\nlda r4, [p0], #4; ldb r5, [p1], #4\nadd r4, r4, r5\nst r4, [p2], #4\n.endloop";
    let mut graph = Graph::new();
    let (a, b) = (graph.input::<i32>("a", 4), graph.input::<i32>("b", 4));
    let sum = graph.fifo::<i32>("sum", 4);
    graph.kernel("adder", &Code::assembly(code)).reads(a).reads(b).writes(sum);
    graph.output("sum", sum);
    graph.build(Description::XCVC1902).unwrap()
}

/// A folder with that graph as `add.airbin`, and two matrices of 16 x 16 as `a.npy` and `b.npy`.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    adder().save(folder.path().join("add.airbin")).unwrap();
    for (name, value) in [("a.npy", 1), ("b.npy", 2)] {
        Tensor::new(&[value; 256], &[16, 16]).unwrap().save(folder.path().join(name)).unwrap();
    }
    folder
}

use aie_tests::from_hex;
