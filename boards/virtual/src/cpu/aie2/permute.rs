//! Moving lanes about.

use std::array::from_fn;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::LaneType;
use super::convert::LaneValue;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::step::{Action, Compute, Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

type Vector = [u8; 64];

pub(super) fn lower(op: &mut Lowering, name: &str, types: &[&str]) -> Result<(), NotModelled> {
    let (a, b, d) = (op.input("a"), op.input("b"), op.output("d"));
    let (form, lane_type) = match (name, types) {
        ("vshuffle", []) => {
            op.act(Action::Checked(shuffle), 0, &[a, b, op.input("c")], &[d]);
            return Ok(());
        }
        ("vbcstshfl", [lane_type]) => {
            let lanes = op.temporary(d.len());
            one_lane(op, "vbcst", lane_type, lanes)?;
            let inputs = [lanes, Operand::ZERO, op.input("c")];
            op.act(Action::Checked(shuffle_broadcast), 0, &inputs, &[d]);
            return Ok(());
        }
        ("vshift", []) => {
            op.compute(shift, &[a, b, op.input("s")], &[d]);
            return Ok(());
        }
        ("vpush", [end, lane_type]) => (*end, lane_type),
        (_, [lane_type]) => (name, lane_type),
        _ => return Err(NotModelled),
    };
    if form == "hi" {
        op.guess(Guess::LaneMoves);
    }
    one_lane(op, form, lane_type, d)
}

/// Lowers a form that deals in one lane, with its result in `to`.
pub(in crate::cpu) fn one_lane(
    op: &mut Lowering,
    form: &str,
    lane_type: &str,
    to: Operand,
) -> Result<(), NotModelled> {
    let LaneType { bits, sign } = LaneType::parse(op, lane_type, "crvaddsign")?;
    let compute = match bits {
        8 => single_lane::<i8, 64>(form),
        16 => single_lane::<i16, 32>(form),
        32 => single_lane::<i32, 16>(form),
        _ => single_lane::<i64, 8>(form),
    };
    op.compute(compute, &[op.input("a"), op.input("i"), op.input("v"), sign], &[to]);
    Ok(())
}

pub(in crate::cpu) fn index<const N: usize>(file: &mut File, step: &Step) -> usize {
    let index = file.input::<u32>(step, 1) as usize;
    if index >= N {
        file.guess(Guess::LaneIndex, step.pc);
    }
    index % N
}

/// The forms that deal in one lane. Their inputs are `a`, an index, a scalar and the sign.
fn single_lane<T: LaneValue, const N: usize>(form: &str) -> Compute {
    match form {
        "vbcst" => |file, step| file.output(step, 0, [file.input::<T>(step, 0); N]),
        "vextbcst" => |file, step| {
            let lane = file.input::<[T; N]>(step, 0)[index::<N>(file, step)];
            file.output(step, 0, [lane; N]);
        },
        "vextract" => |file, step| {
            let lane = file.input::<[T; N]>(step, 0)[index::<N>(file, step)];
            let value = lane.widen(file.input::<u32>(step, 3) == 1);
            if T::BITS == 64 {
                file.output(step, 0, value)
            } else {
                file.output(step, 0, value as u32)
            }
        },
        "vinsert" => |file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes[index::<N>(file, step)] = file.input(step, 2);
            file.output(step, 0, lanes);
        },
        "lo" => |file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes.copy_within(..N - 1, 1);
            lanes[0] = file.input(step, 2);
            file.output(step, 0, lanes);
        },
        _ => |file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes.copy_within(1.., 0);
            lanes[N - 1] = file.input(step, 2);
            file.output(step, 0, lanes);
        },
    }
}

fn shift(file: &mut File, step: &Step) {
    let joined: [Vector; 3] = [file.input(step, 0), file.input(step, 1), [0; _]];
    let count = file.input::<u32>(step, 2) as usize;
    if count > 63 {
        file.guess(Guess::LongVectorShift, step.pc);
    }
    let start = count % 128;
    file.bytes_mut(step.outputs[0], 64).copy_from_slice(&joined.as_flattened()[start..start + 64]);
}

/// Reads both inputs as one matrix of `ROWS` by `COLUMNS` elements, and gives `N` elements of its
/// transpose from `FIRST` on.
pub(in crate::cpu) fn transpose<
    T,
    const N: usize,
    const ROWS: usize,
    const COLUMNS: usize,
    const FIRST: usize,
>(
    file: &mut File,
    step: &Step,
) where
    T: Copy + FromBytes + IntoBytes + Immutable,
{
    let joined: [[T; N]; 2] = [file.input(step, 0), file.input(step, 1)];
    let element = |at: usize| joined.as_flattened()[at % ROWS * COLUMNS + at / ROWS];
    let result: [T; N] =
        from_fn(|at| if at < ROWS * COLUMNS { element(FIRST + at) } else { T::new_zeroed() });
    if ROWS * COLUMNS < N {
        file.guess(Guess::PartialShuffle, step.pc);
    }
    file.output(step, 0, result);
}

/// Lists the modes as `number: element bytes, rows x columns, half of the result`.
macro_rules! shuffles {
    ($mode:expr; $($number:literal: $bytes:literal, $rows:literal x $columns:literal, $half:literal;)*) => {
        match $mode {
            $($number => Some(
                transpose::<[u8; $bytes], { 64 / $bytes }, $rows, $columns, { $half * 64 / $bytes }>
                    as Compute,
            ),)*
            _ => None,
        }
    };
}

pub(in crate::cpu) use shuffles;

fn shuffle(file: &mut File, step: &Step) -> Result<(), Unknown> {
    shuffle_as(file.input(step, 2), file, step)
}

/// Silicon is reported to shuffle a broadcast with zeros, and to do something else in mode 0.
fn shuffle_broadcast(file: &mut File, step: &Step) -> Result<(), Unknown> {
    match file.input(step, 2) {
        0 => Err(Unknown { what: "the shuffle mode of a broadcast", value: 0 }),
        mode => shuffle_as(mode, file, step),
    }
}

pub(in crate::cpu) fn shuffle_as(mode: u32, file: &mut File, step: &Step) -> Result<(), Unknown> {
    const SWAP_PAIRS: u32 = 38;
    if mode == SWAP_PAIRS {
        file.output(step, 0, file.input::<[u32; 16]>(step, 0).map(|pair| pair.rotate_left(16)));
        return Ok(());
    }
    let transpose = shuffles! { mode;
         0:  1, 64 x  2, 0;   1:  1, 64 x  2, 1;   2:  2, 32 x  2, 0;   3:  2, 32 x  2, 1;
         4:  4, 16 x  2, 0;   5:  4, 16 x  2, 1;   6:  8,  8 x  2, 0;   7:  8,  8 x  2, 1;
         8: 16,  4 x  2, 0;   9: 16,  4 x  2, 1;  10: 32,  2 x  2, 0;  11: 32,  2 x  2, 1;
        12: 16,  2 x  4, 0;  13: 16,  2 x  4, 1;  14:  8,  2 x  8, 0;  15:  8,  2 x  8, 1;
        16:  4,  2 x 16, 0;  17:  4,  2 x 16, 1;  18:  2,  2 x 32, 0;  19:  2,  2 x 32, 1;
        20:  1,  2 x 64, 0;  21:  1,  2 x 64, 1;  22: 64,  1 x  2, 0;  23: 64,  1 x  2, 1;
        24:  2, 16 x  4, 0;  25:  2, 16 x  4, 1;  26:  2,  4 x 16, 0;  27:  2,  4 x 16, 1;
        28:  2,  8 x  4, 0;  29:  2,  4 x  8, 0;  30:  4,  8 x  4, 0;  31:  4,  8 x  4, 1;
        32:  4,  4 x  8, 0;  33:  4,  4 x  8, 1;  34:  4,  4 x  4, 0;  35:  1,  8 x  8, 0;
        36:  1, 16 x  4, 0;  37:  1,  4 x 16, 0;  39:  2,  4 x  4, 0;  40:  2,  4 x  2, 0;
        41:  2,  2 x  4, 0;  42:  2,  8 x  2, 0;  43:  2,  2 x  8, 0;  44:  2, 16 x  2, 0;
        45:  2,  2 x 16, 0;  46:  1,  8 x  4, 0;  47:  1,  4 x  8, 0;
    };
    transpose.ok_or(Unknown { what: "the shuffle mode", value: mode.into() })?(file, step);
    Ok(())
}
