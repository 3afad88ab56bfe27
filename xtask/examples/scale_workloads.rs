//! `scale_workloads NAME TIMES` does one of the tests' scaled jobs at so many times its usual size.

use anyhow::{Context, Result};

#[inline(never)]
fn measured(job: &dyn Fn()) {
    job();
    // Keeps this frame on the stack, for the profiler to count within.
    std::hint::black_box(());
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (name, times) = arguments.next().zip(arguments.next()).context("expected NAME TIMES")?;
    let known = aie_tests::SCALED_JOBS.into_iter().find(|&(known, _)| known == name);
    let (_, prepare) = known.context("no job has that name")?;
    // Tables that are built once would make the small job look larger than it is.
    prepare(1)();
    measured(&prepare(times.parse()?));
    Ok(())
}
