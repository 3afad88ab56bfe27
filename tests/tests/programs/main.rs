//! Programs and graphs on the virtual board, through the library and the `aie` command.

mod builtins;
mod commands;
mod designs;
mod files;
mod functions;
mod fusion;
mod gates;
mod graphs;
mod kernels;
mod movement;
mod networks;
mod npu;
mod ops;
mod packets;
mod random;
mod rates;
mod recipe;
mod reloads;
mod sizes;
mod transports;

use std::time::Duration;

use aie_runtime::graph::Code;
use aie_runtime::{Col, Design, Device, Row, TileId};

const LONG: Duration = Duration::from_secs(60);

fn tile(col: u8, row: u8) -> TileId {
    TileId::new(Col(col), Row(row))
}

fn board() -> Device {
    Device::open("virtual:vck5000").unwrap()
}

/// A virtual device of each generation.
fn generations() -> [Device; 3] {
    ["virtual:vck5000", "virtual:npu1", "virtual:npu2"].map(open)
}

fn open(name: &str) -> Device {
    let device = Device::open(name).unwrap();
    device.set_timeout(LONG);
    device
}

/// Multiplies its first argument by its third, into its second.
fn scale() -> Code {
    Code::assembly(
        "lda r8, [p2]\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop",
    )
}

/// One job from port `x` to port `y`.
fn run(design: &Design, x: &[i32], len: usize) -> aie_runtime::Result<Vec<i32>> {
    run_for(LONG, design, x, len)
}

/// The error of a job that cannot end. Beside other threads that shows only at its deadline.
fn hang(design: &Design, x: &[i32], len: usize) -> aie_runtime::Error {
    run_for(Duration::from_secs(1), design, x, len).unwrap_err()
}

fn run_for(
    limit: Duration,
    design: &Design,
    x: &[i32],
    len: usize,
) -> aie_runtime::Result<Vec<i32>> {
    let pool = design.device().pool();
    let job = design.submit([
        pool.copy_from(x)?.to(design.port("x")?),
        pool.zeroed(len)?.from(design.port("y")?),
    ])?;
    job.wait(limit)?[1].to_vec()
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
