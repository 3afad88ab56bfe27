//! Several kernels on a core.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::Description;
use aie_runtime::kernel::kernel;
use aie_runtime::{Bytes, Program};
use aie_tests::COPY;

use crate::graphs::pipeline;
use crate::{assert_says, generations, hang, run, scale, tile};

fn cores(program: &Program, chip: &'static Description) -> usize {
    program.place(chip).unwrap().working_cores().len()
}

/// Counts its firings in a variable, and adds that count to its first element.
fn counter(chip: &Description) -> String {
    let wide = if chip.generation() == aie_runtime::hal::tile::Generation::Aie1 {
        "mov.u20"
    } else {
        "movxm"
    };
    format!(
        "{wide} p2, #count\nlda r8, [p2]\nadd r8, r8, #1\nst r8, [p2]\nlda r9, [p0]\nadd r9, r9, r8
         st r9, [p1]\nret lr\n.data\n.global count\ncount: .word 0"
    )
}

/// The same in Rust.
#[kernel]
fn step(x: &i32, y: &mut i32, #[state] count: &mut i32) {
    *count += 1;
    *y = x + *count;
}

#[test]
fn fused_kernels_keep_their_own_rates_variables_and_parameters() {
    for device in generations() {
        let (chip, mut graph) = (device.info().chip, Graph::new());
        let x = graph.input::<i32>("x", 1);
        let [a, b, sum, y] = ["a", "b", "sum", "y"].map(|name| graph.fifo::<i32>(name, 1));
        let gain = graph.parameter("gain", &[10]);
        let add = Code::assembly("lda r8, [p0]\nlda r9, [p1]\nadd r8, r8, r9\nst r8, [p1]");
        graph.kernel("last", &scale()).reads(sum).writes(y).takes(gain);
        graph.kernel("first", &Code::assembly(&counter(chip))).reads(x).writes(a);
        graph.kernel("second", &Code::kernel::<step>()).reads(a).writes(b);
        graph.kernel("adder", &add).reads(b).accumulates(sum, 3);
        graph.output("y", y);
        graph.fuse(&["last", "adder", "first", "second"]);

        let program = Program::from_bytes(graph.build(chip).unwrap().to_bytes().unwrap()).unwrap();
        assert_eq!(cores(&program, chip), 1);
        assert!(program.images()[0].symbols().iter().all(|symbol| symbol.name != "a[1]"));
        let design = device.load(&program).unwrap();
        assert_eq!(run(&design, &[100, 0, 0, 0, 0, 0], 2).unwrap(), [1120, 300]);
        design.global::<i32>("gain").unwrap().set(1).unwrap();
        design.global::<i32>("second.count").unwrap().set(1000).unwrap();
        assert_eq!(run(&design, &[0; 3], 1).unwrap(), [7 + 8 + 9 + 3006]);
        assert_eq!(device.incidents(), []);
        assert_says(hang(&design, &[0; 3], 2), &["`first + second + adder + last`"]);
    }
}

#[test]
fn kernels_are_fused_when_cores_run_out() {
    for (device, stages) in generations().into_iter().zip([410, 50, 33]) {
        let chip = device.info().chip;
        let program = pipeline(stages, 2).build(chip).unwrap().with_setting("gain", "3").unwrap();
        assert!(cores(&program, chip) < stages);
        let expected = [1, 2].map(|x| 3i32.wrapping_pow(stages as u32).wrapping_mul(x));
        assert_eq!(run(&device.load(&program).unwrap(), &[1, 2], 2).unwrap(), expected);
    }
}

#[test]
fn kernels_that_cannot_share_a_core_are_refused_by_name() {
    let copy = Code::assembly(COPY);
    let says = |second: &Code, change: &dyn Fn(&mut Graph), parts: &[&str]| {
        let mut graph = Graph::new();
        let x = graph.input::<i32>("x", 1);
        let [between, y] = ["between", "y"].map(|name| graph.fifo::<i32>(name, 1));
        graph.kernel("a", &copy).reads(x).writes(between).at(tile(2, 1));
        graph.kernel("b", second).reads(between).writes(y);
        graph.output("y", y);
        graph.fuse(&["a", "b"]);
        change(&mut graph);
        assert_says(graph.build(Description::XCVC1902).unwrap_err(), parts);
    };
    says(&copy, &|graph| graph.fuse(&["c"]), &["`c`", "no such kernel"]);
    says(&copy, &|graph| graph.fuse(&["b"]), &["`b`", "fused twice"]);
    says(&Code::rust(|_| Ok(())), &|_| (), &["`b`", "with `a`", "`Code::rust`"]);
    says(&Code::external(Bytes(64)), &|_| (), &["`b`", "takes a whole core"]);
    says(&Code::assembly(".data 0x38000\n.word 1"), &|_| (), &["`b`: it cannot share a core"]);
    says(&Code::assembly(".rept 8000\nnop\n.endr"), &|_| (), &["`b`"]);
    let strangers = |graph: &mut Graph| {
        for name in ["c", "d"] {
            let input = graph.input::<i32>(name, 1);
            graph.kernel(name, &Code::assembly("")).reads(input);
        }
        graph.fuse(&["c", "d"]);
    };
    says(&copy, &strangers, &["`d`", "no FIFOs connect them"]);
}
