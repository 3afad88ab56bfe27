//! Moving lanes about.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::LaneType;
use super::convert::LaneValue;
use super::shuffle::{self, AIE2_MODES};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::step::Step;
use crate::cpu::translate::{Lowering, NotModelled, Operand};

type Vector = [u8; 64];

pub(super) fn lower(op: &mut Lowering, name: &str, types: &[&str]) -> Result<(), NotModelled> {
    let (a, b, d) = (op.input("a"), op.input("b"), op.output("d"));
    let (form, lane_type) = match (name, types) {
        ("vshuffle", []) => {
            op.act(shuffle::fastest(), AIE2_MODES, &[a, b, op.input("c")], &[d]);
            return Ok(());
        }
        ("vbcstshfl", [lane_type]) => {
            let lanes = op.temporary(d.len());
            one_lane(op, "vbcst", lane_type, lanes)?;
            let inputs = [lanes, Operand::ZERO, op.input("c")];
            op.act(routine!(shuffle::of_broadcast), AIE2_MODES, &inputs, &[d]);
            return Ok(());
        }
        ("vshift", []) => {
            op.compute(vectorised!(shift), &[a, b, op.input("s")], &[d]);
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
    macro_rules! of {
        ($lane:ty, $count:literal) => {
            match form {
                "vbcst" => vectorised!(broadcast::<$lane, $count>),
                "vextbcst" => vectorised!(broadcast_lane::<$lane, $count>),
                _ => single_lane::<$lane, $count>(form),
            }
        };
    }
    let compute = match bits {
        8 => of!(i8, 64),
        16 => of!(i16, 32),
        32 => of!(i32, 16),
        _ => of!(i64, 8),
    };
    op.compute(compute, &[op.input("a"), op.input("i"), op.input("v"), sign], &[to]);
    Ok(())
}

#[inline(always)]
fn index<const N: usize>(file: &mut File, step: &Step) -> usize {
    let index = file.input::<u32>(step, 1) as usize;
    if index >= N {
        file.guess(Guess::LaneIndex, step.pc);
    }
    index % N
}

#[inline(always)]
fn broadcast<T: LaneValue, const N: usize>(file: &mut File, step: &Step) {
    file.output(step, 0, [file.input::<T>(step, 0); N]);
}

#[inline(always)]
pub(in crate::cpu) fn broadcast_lane<
    T: Copy + FromBytes + IntoBytes + Immutable,
    const N: usize,
>(
    file: &mut File,
    step: &Step,
) {
    let offset = index::<N>(file, step) * size_of::<T>();
    file.output(step, 0, [file.get::<T>(step.inputs[0] + offset as u16); N]);
}

/// The other forms that deal in one lane. Their inputs are `a`, an index, a scalar and the sign.
fn single_lane<T: LaneValue, const N: usize>(form: &str) -> Routine {
    match form {
        "vextract" => routine!(|file, step| {
            let lane = file.input::<[T; N]>(step, 0)[index::<N>(file, step)];
            let value = lane.widen(file.input::<u32>(step, 3) == 1);
            if T::BITS == 64 {
                file.output(step, 0, value)
            } else {
                file.output(step, 0, value as u32)
            }
        }),
        "vinsert" => routine!(|file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes[index::<N>(file, step)] = file.input(step, 2);
            file.output(step, 0, lanes);
        }),
        "lo" => routine!(|file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes.copy_within(..N - 1, 1);
            lanes[0] = file.input(step, 2);
            file.output(step, 0, lanes);
        }),
        _ => routine!(|file, step| {
            let mut lanes: [T; N] = file.input(step, 0);
            lanes.copy_within(1.., 0);
            lanes[N - 1] = file.input(step, 2);
            file.output(step, 0, lanes);
        }),
    }
}

#[inline(always)]
fn shift(file: &mut File, step: &Step) {
    let joined: [Vector; 3] = [file.input(step, 0), file.input(step, 1), [0; _]];
    let count = file.input::<u32>(step, 2) as usize;
    if count > 63 {
        file.guess(Guess::LongVectorShift, step.pc);
    }
    let start = count % 128;
    file.bytes_mut(step.outputs[0], 64).copy_from_slice(&joined.as_flattened()[start..start + 64]);
}
