//! The same NPU job again and again, for `cargo xtask bench` to count what the host spends.

use aie_runtime::{Buffer, Bytes, Col, Device, Pattern, Program, Row, TileId};
use anyhow::{Result, ensure};

use crate::TIMEOUT;

const BYTES: u64 = 8192;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Kind {
    /// With `Design::submit`.
    Submit,
    /// With `Design::launch`.
    Launch,
    /// The same, with 500 more operations in the stream.
    LongStream,
    /// With one `PreparedJob` of the first launch, started again and again.
    Restart,
}

pub(crate) fn run(device: &Device, kind: Kind, jobs: u64) -> Result<()> {
    let (program, all) =
        (Program::pass_through(Col(2), 1, Bytes(BYTES))?, Pattern::contiguous(Bytes(BYTES))?);
    let mut stream =
        program.instructions(device.info().chip, &[("in", all.clone()), ("out", all)])?;
    for word in (0..500).filter(|_| kind == Kind::LongStream) {
        stream = stream.with_parameter(TileId::new(Col(0), Row(1)), Bytes(BYTES + 4 * word), 1)?;
    }
    let (design, data) = (device.load(&program)?, vec![7u8; BYTES as usize]);
    let (from, to) = (design.port("in")?, design.port("out")?);
    let mut buffers = [device.pool().copy_from(&data)?, device.pool().zeroed(data.len())?];
    let arguments = |[input, output]: &[Buffer<u8>; 2]| [input.as_input(), output.as_output()];
    let prepared = design.prepare_launch(&stream, &arguments(&buffers))?;
    for _ in 0..jobs {
        match kind {
            Kind::Submit => {
                let [input, output] = buffers;
                buffers = design.submit([input.to(from), output.from(to)])?.wait(TIMEOUT)?;
            }
            Kind::Launch | Kind::LongStream => {
                design.launch(&stream, &arguments(&buffers))?.wait(TIMEOUT)?;
            }
            Kind::Restart => prepared.start()?.wait(TIMEOUT)?,
        }
    }
    ensure!(buffers[1].to_vec()? == data, "the data did not come back");
    println!("{}", device.counts().flushed_bytes.saturating_sub(jobs * BYTES));
    Ok(())
}
