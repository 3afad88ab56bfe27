//! Reading, linking and saving programs. No device is involved.

mod damage;
mod dataflow;
mod embedded;
mod formats;
mod linking;
mod npu_files;
mod offload;
mod reach;
mod samples;
mod saving;

use aie_hal::{Col, Row, TileId};
use aie_program::{Program, ProgramError};
use serde_json::Value;

fn tile(col: u8, row: u8) -> TileId {
    TileId::new(Col(col), Row(row))
}

fn inspect(program: &Program) -> Value {
    serde_json::from_str(&program.inspect().to_json()).unwrap()
}

/// The text of the `InvalidBinary` error that `bytes` must give.
#[track_caller]
fn refusal(bytes: impl Into<Vec<u8>>) -> String {
    match Program::from_bytes(bytes) {
        Err(error @ ProgramError::InvalidBinary { .. }) => error.to_string(),
        other => panic!("expected an invalid binary, got {other:?}"),
    }
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
