//! Puts a file in a device's pool, has its address translated by a packet, and streams its bytes
//! through AI Engine tiles and back.
//!
//! `cargo run --release --example quickstart [FILE]`. `AIE_DEVICE` chooses the board.

use std::fs::File;
use std::io::{Cursor, Read};
use std::time::Duration;

use aie_runtime::{Bytes, Col, Device, Program, Row, TileId};
use anyhow::{Context, Result, ensure};

const COLUMN: Col = Col(6);
const TILES: u8 = 4;
/// The tiles pass data on in objects of this size.
const OBJECT: usize = 4096;
/// A file goes through in pieces, so that it may be larger than the pool.
const PIECE: usize = 512 * OBJECT;

fn main() -> Result<()> {
    let mut source: Box<dyn Read> = match std::env::args_os().nth(1) {
        Some(path) => Box::new(File::open(&path).with_context(|| format!("cannot open {path:?}"))?),
        None => Box::new(Cursor::new(aie_examples::random_bytes(1_000_003))),
    };

    let device = Device::from_env()?;
    let input = device.pool().zeroed::<u8>(PIECE)?;
    let output = device.pool().zeroed::<u8>(PIECE)?;
    println!("device  {} ({})", device.info().name, device.info().firmware);
    for (name, buffer) in [("input", &input), ("output", &output)] {
        let (host, on_device) = (buffer.host_address(), buffer.device_address()?);
        println!("{name:7} host address {host}, device address {on_device}");
    }

    let design = device.load(&Program::pass_through(COLUMN, TILES, Bytes(OBJECT as u64))?)?;
    let (into, out_of) = (design.port("in")?, design.port("out")?);
    let path = (0..=TILES).chain([0]).map(|row| TileId::new(COLUMN, Row(row)).to_string());
    println!("tiles   {}", path.collect::<Vec<_>>().join(" -> "));

    let (mut piece, mut verified) = (Vec::new(), 0);
    while source.by_ref().take(PIECE as u64).read_to_end(&mut piece).context("cannot read")? > 0 {
        input.write(0, &piece)?;
        let objects = ..piece.len().next_multiple_of(OBJECT);
        let job =
            design.submit([input.slice(objects)?.to(into), output.slice(objects)?.from(out_of)])?;
        let [_, received] = job.wait(Duration::from_secs(30))?;

        let wrong = received.to_vec()?.iter().zip(&piece).position(|(back, sent)| back != sent);
        ensure!(wrong.is_none(), "byte {} came back changed", verified + wrong.unwrap_or(0));
        verified += piece.len();
        piece.clear();
    }
    println!("ok      all {verified} bytes came back unchanged");
    Ok(())
}
