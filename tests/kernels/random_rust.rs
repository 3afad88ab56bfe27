//! Random kernels give on each generation what rustc's code gives, and fail where that panics.
//!
//! The build script writes them. `AIE_SEED=N AIE_KERNELS=1` leaves just kernel N.

use std::panic::catch_unwind;
use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Design, Device};

const OBJECT: usize = 80;
const FIRINGS: usize = 3;
const JOBS: u32 = 4;

type Native = fn(&[i32; OBJECT], &mut [i32; OBJECT], &mut [i32; 8]);
type Case = (u64, Native, fn() -> Code);

#[allow(unused, unused_comparisons, unconditional_panic, clippy::all)]
mod written {
    use aie_runtime::graph::Code;
    use aie_runtime::kernel::{Vector, Vectors, bf16, kernel};

    use crate::Case;

    #[kernel]
    fn mix(sum: i32, n: i32) -> i32 {
        sum.wrapping_mul(31).wrapping_add(n)
    }

    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn on_host(native: Native, input: &[i32]) -> Option<Vec<i32>> {
    let run = || {
        let (mut output, mut state) = (vec![0; input.len()], [0; 8]);
        for (x, y) in input.as_chunks().0.iter().zip(output.as_chunks_mut().0) {
            native(x, y, &mut state);
        }
        output
    };
    catch_unwind(run).ok()
}

fn on_core(device: &Device, design: &Design, input: &[i32]) -> aie_runtime::Result<Vec<i32>> {
    let x = device.pool().copy_from(input)?.to(design.port("x")?);
    let y = device.pool().alloc::<i32>(input.len())?.from(design.port("y")?);
    design.submit([x, y])?.wait(Duration::from_secs(60))?[1].to_vec()
}

/// Gives how many jobs ran to their end, or nothing if the kernel is rightly refused: its code is
/// too long for a core, or it fails in every firing.
fn compare(device: &Device, &(seed, native, code): &Case) -> Result<Option<u32>, String> {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", OBJECT), graph.fifo::<i32>("y", OBJECT));
    graph.kernel("random", &code()).reads(x).writes(y);
    graph.output("y", y);
    let mut random = fastrand::Rng::with_seed(seed);
    // Small numbers meet more of the comparisons.
    let input = |job| Vec::from_iter((0..FIRINGS * OBJECT).map(|_| random.i32(..) >> (9 * job)));
    let inputs = Vec::from_iter((0..JOBS).map(input));
    let always_panics = || inputs.iter().all(|input| on_host(native, input).is_none());
    let program = match graph.build(device.info().chip).map_err(|error| error.to_string()) {
        Ok(program) => program,
        Err(error) if error.contains("16384") => return Ok(None),
        Err(error) if error.contains("kernels.rs:") && always_panics() => return Ok(None),
        Err(error) => return Err(error),
    };
    let mut completed = 0;
    for (job, input) in inputs.iter().enumerate() {
        let design = device.load(&program).map_err(|error| error.to_string())?;
        match (on_core(device, &design, input), on_host(native, input)) {
            (Ok(found), Some(expected)) if found == expected => completed += 1,
            (Err(error), None) if error.to_string().contains("kernels.rs:") => {}
            (found, expected) => return Err(format!("job {job} gave {found:?}, not {expected:?}")),
        }
    }
    Ok(Some(completed))
}

fn agree_on(name: &str) {
    let device = Device::open(name).unwrap();
    let (mut built, mut completed, mut failures) = (0, 0, Vec::new());
    for case in written::CASES {
        match compare(&device, case) {
            Ok(jobs) => {
                (built, completed) = (built + jobs.iter().len(), completed + jobs.unwrap_or(0))
            }
            Err(reason) => failures.push(format!("AIE_SEED={} AIE_KERNELS=1: {reason}", case.0)),
        }
    }
    let count = written::CASES.len();
    println!("{name}: {built} of {count} kernels were built and agreed; {completed} jobs ended");
    assert!(failures.is_empty(), "in {}:\n{}", env!("OUT_DIR"), failures.join("\n"));
    assert!(2 * completed >= JOBS * count as u32, "only {completed} jobs ran to their end");
}

#[test]
fn random_rust_on_aie1() {
    agree_on("virtual:vck5000");
}

#[test]
fn random_rust_on_aie2() {
    agree_on("virtual:npu1");
}

#[test]
fn random_rust_on_aie2p() {
    agree_on("virtual:npu2");
}
