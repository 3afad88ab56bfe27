//! The same NPU job again and again, for `cargo xtask bench` to count the host's instructions.

use std::time::Duration;

use aie_runtime::{Bytes, Col, Design, Device, Pattern, Program};
use anyhow::{Context, Result, ensure};

const WAIT: Duration = Duration::from_secs(600);
const OBJECT_WORDS: usize = 64;

/// `KIND OBJECTS JOBS`, where the kind is `submit` or `launch`.
fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [kind, objects, jobs] = arguments.as_array().context("give KIND OBJECTS JOBS")?;
    let device = Device::open("virtual:npu1")?;
    let program = Program::pass_through(Col(2), 1, Bytes(4 * OBJECT_WORDS as u64))?;
    measured(&device.load(&program)?, &program, kind == "launch", objects.parse()?, jobs.parse()?)
}

#[inline(never)]
fn measured(
    design: &Design,
    program: &Program,
    launches: bool,
    objects: usize,
    jobs: u32,
) -> Result<()> {
    let (device, data) = (design.device(), vec![7u32; objects * OBJECT_WORDS]);
    let mut buffers = [device.pool().copy_from(&data)?, device.pool().zeroed(data.len())?];
    let named = |is_input| design.ports().iter().find(|it| it.is_input() == is_input);
    let [from, to] = [named(true), named(false)].map(|port| port.context("a port is missing"));
    let (from, to) = (from?, to?);
    let all = Pattern::contiguous(Bytes(size_of_val(&data[..]) as u64))?;
    let stream = program
        .instructions(device.info().chip, &[(from.name(), all.clone()), (to.name(), all)])?;
    for _ in 0..jobs {
        let [input, output] = buffers;
        buffers = if launches {
            design.launch(&stream, &[input.as_input(), output.as_output()])?.wait(WAIT)?;
            [input, output]
        } else {
            design.submit([input.to(from.into()), output.from(to.into())])?.wait(WAIT)?
        };
    }
    ensure!(buffers[1].to_vec()? == data, "the data did not come back");
    Ok(())
}
