//! Puts a file in a device's pool, has its address translated by a packet, and streams its bytes
//! through AI Engine tiles and back. On the way a core inverts every bit.
//!
//! `cargo run --example quickstart [FILE]`. `AIE_DEVICE` chooses the board or NPU.

use std::fs::File;
use std::io::{Cursor, Read};
use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::kernel::{Vectors, kernel};
use aie_runtime::{Col, Device, Error, TileId};
use anyhow::{Context, Result, ensure};

/// The core takes the data in objects of this many bytes.
const OBJECT: usize = 4096;
/// A file goes through in pieces, so that it may be larger than the pool.
const PIECE: usize = 32 * OBJECT;

/// One firing. The graph compiles this for the device's cores, with the lengths of its FIFOs.
#[kernel]
fn invert(plain: &[u32], inverted: &mut [u32]) {
    for (plain, inverted) in plain.vectors::<16>().zip(inverted.vectors_mut()) {
        *inverted = !plain;
    }
}

fn main() -> Result<()> {
    let mut source: Box<dyn Read> = match std::env::args_os().nth(1) {
        Some(path) => Box::new(File::open(&path).with_context(|| format!("cannot open {path:?}"))?),
        None => Box::new(Cursor::new(aie_examples::random_bytes(200_003))),
    };

    let device = Device::from_env()?;
    let input = device.pool().zeroed::<u8>(PIECE)?;
    let output = device.pool().zeroed::<u8>(PIECE)?;
    println!("device  {} ({})", device.info().name, device.info().firmware);
    for (name, buffer) in [("input", &input), ("output", &output)] {
        let host = buffer.host_address();
        match buffer.device_address() {
            Ok(address) => println!("{name:7} host address {host}, device address {address}"),
            // An NPU learns a buffer's address with each job.
            Err(Error::Unsupported(_)) => println!("{name:7} host address {host}"),
            Err(error) => return Err(error.into()),
        }
    }

    let mut graph = Graph::new();
    let plain = graph.input::<u32>("in", OBJECT / 4);
    let inverted = graph.fifo::<u32>("out", OBJECT / 4);
    let core = TileId::new(Col(2), device.info().chip.first_core_row());
    graph.kernel("invert", &Code::kernel::<invert>()).reads(plain).writes(inverted).at(core);
    graph.output("out", inverted);
    let design = device.load(&graph.build(device.info().chip)?)?;
    let (into, out_of) = (design.port("in")?, design.port("out")?);
    println!("tiles   {} -> {core} -> {}", TileId::shim(into.col), TileId::shim(out_of.col));

    let (mut piece, mut verified) = (Vec::new(), 0);
    while source.by_ref().take(PIECE as u64).read_to_end(&mut piece).context("cannot read")? > 0 {
        input.write(0, &piece)?;
        let objects = ..piece.len().next_multiple_of(OBJECT);
        let transfers = [input.slice(objects)?.to(into), output.slice(objects)?.from(out_of)];
        let [_, received] = design.submit(transfers)?.wait(Duration::from_secs(30))?;

        let wrong = received.to_vec()?.iter().zip(&piece).position(|(&back, &sent)| back != !sent);
        ensure!(wrong.is_none(), "byte {} came back wrong", verified + wrong.unwrap_or(0));
        verified += piece.len();
        piece.clear();
    }
    println!("ok      all {verified} bytes came back inverted");
    Ok(())
}
