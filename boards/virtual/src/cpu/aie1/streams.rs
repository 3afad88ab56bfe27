//! The 32-bit stream ports. A bit of md0 chooses the stream, and mc0 takes the status.

use crate::cpu::common;
use crate::cpu::guess::Guess;
use crate::cpu::step::{PortOp, scalar};
use crate::cpu::translate::{Lowering, Operand};

// Bits of mc0 for stream 0. Those of stream 1 lie one higher.
const INPUT_WAS_LAST: u32 = 1;
const INPUT_SUCCEEDED: u32 = 5;
const OUTPUT_SUCCEEDED: u32 = 7;

fn stream(op: &mut Lowering) -> Operand {
    let bit = Operand::constant(op.text("k").parse().unwrap_or(0));
    op.value(scalar!(|modes, bit| modes >> bit & 1), &[op.input("md0"), bit], 4)
}

/// Copies bit `from` of `status` to the bit of mc0 that `to` gives for `stream`.
fn flag(op: &mut Lowering, stream: Operand, status: Operand, from: u32, to: u32) {
    let merge = scalar!(|flags, stream, status, from, to| {
        flags & !(1 << (to + stream)) | (status >> from & 1) << (to + stream)
    });
    op.merge_flags("mc0", merge, &[stream, status, Operand::constant(from), Operand::constant(to)]);
}

pub(super) fn get(op: &mut Lowering) {
    op.guess(Guess::StreamChoice);
    let (stream, status, blocking) = (stream(op), op.temporary(4), op.text("n").is_empty());
    op.port(PortOp::Get { blocking }, 1, &[stream], &[op.output("d"), status]);
    flag(op, stream, status, 1, INPUT_WAS_LAST);
    if !blocking {
        flag(op, stream, status, 0, INPUT_SUCCEEDED);
    }
}

pub(super) fn put(op: &mut Lowering) {
    let word = match op.row().family {
        "packet_header" => common::packet_header(op),
        "control_header" => {
            op.guess(Guess::ControlHeader);
            common::control_header(op)
        }
        _ => op.input("a"),
    };
    let (stream, status, blocking) = (stream(op), op.temporary(4), op.text("n").is_empty());
    let stage = if op.number("t").is_some() { 1 } else { 2 };
    op.port(PortOp::Put { blocking }, stage, &[stream, word, op.input("t")], &[status]);
    if !blocking {
        flag(op, stream, status, 0, OUTPUT_SUCCEEDED);
    }
}
