//! Conversions of lanes, whose widths AIE2P takes from control registers.

use crate::cpu::aie2::convert::{
    narrow, pack_bytes, pack_nibbles, unpack_bytes, unpack_nibbles, upshift,
};
use crate::cpu::aie2::{self, float};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::rounding::Rounding;
use crate::cpu::step::Step;
use crate::cpu::translate::{Lowering, NotModelled, Operand};

/// The input that holds the control register.
const MODE: usize = 5;

/// The first action if the control register is 0, and the second if it is 1.
macro_rules! by_mode {
    ($clear:expr, $set:expr) => {{
        #[inline(always)]
        fn choose(file: &mut File, step: &Step) -> Result<(), crate::cpu::step::Unknown> {
            if file.input::<u32>(step, MODE) == 0 { $clear(file, step) } else { $set(file, step) }
        }
        vectorised!(choose)
    }};
}

/// Converts `from` into `to`.
pub(super) fn lower(
    op: &mut Lowering,
    conversion: &str,
    types: &[&str],
    from: Operand,
    to: Operand,
) -> Result<(), NotModelled> {
    let (action, mode): (Routine, _) = match (conversion, types) {
        ("ups", _) => (upshift_for(from.len(), to.len())?, "crupsmode"),
        ("srs", _) => (narrow_for(from.len(), to.len())?, "crsrsmode"),
        ("pack", []) if to.len() == 32 => {
            (by_mode!(pack_nibbles::<32>, pack_bytes::<32>), "crpacksize")
        }
        ("pack", []) => (by_mode!(pack_nibbles::<64>, pack_bytes::<64>), "crpacksize"),
        ("unpack", []) if from.len() == 32 => {
            (by_mode!(unpack_nibbles::<64>, unpack_bytes::<32>), "crunpacksize")
        }
        ("unpack", []) => (by_mode!(unpack_nibbles::<128>, unpack_bytes::<64>), "crunpacksize"),
        ("exp2" | "tanh", []) => {
            op.guess(Guess::Approximation);
            op.act(routine!(function), (conversion == "tanh").into(), &[from], &[to]);
            return Ok(());
        }
        ("floor", [types @ .., half @ ("half0" | "half1")]) => {
            let from = from.part(if *half == "half0" { 0 } else { 32 }, 32);
            return aie2::convert::lower(op, conversion, types, from, to);
        }
        _ => return aie2::convert::lower(op, conversion, types, from, to),
    };
    let [sign, shift, saturation, rounding, mode] =
        ["g", "s", "crsat", "crrnd", mode].map(|name| op.input(name));
    op.act(action, 0, &[from, sign, shift, saturation, rounding, mode], &[to]);
    Ok(())
}

fn upshift_for(from_bytes: u16, to_bytes: u16) -> Result<Routine, NotModelled> {
    Ok(match (from_bytes, to_bytes) {
        (32, 64) => by_mode!(upshift::<i16, i32, 16>, upshift::<i32, i64, 8>),
        (64, 128) => by_mode!(upshift::<i16, i32, 32>, upshift::<i32, i64, 16>),
        (32, 128) => by_mode!(upshift::<i8, i32, 32>, upshift::<i16, i64, 16>),
        (64, 256) => by_mode!(upshift::<i8, i32, 64>, upshift::<i16, i64, 32>),
        _ => return Err(NotModelled),
    })
}

fn narrow_for(from_bytes: u16, to_bytes: u16) -> Result<Routine, NotModelled> {
    Ok(match (from_bytes, to_bytes) {
        (64, 32) => by_mode!(narrow::<i32, i16, 16>, narrow::<i64, i32, 8>),
        (128, 64) => by_mode!(narrow::<i32, i16, 32>, narrow::<i64, i32, 16>),
        (128, 32) => by_mode!(narrow::<i32, i8, 32>, narrow::<i64, i16, 16>),
        (256, 64) => by_mode!(narrow::<i32, i8, 64>, narrow::<i64, i16, 32>),
        _ => return Err(NotModelled),
    })
}

/// The hyperbolic tangent of each lane if the parameter is 1, else two to its power.
fn function(file: &mut File, step: &Step) {
    let exact = if step.parameter == 1 { f64::tanh } else { f64::exp2 };
    let values = file.input::<[f32; 16]>(step, 0).map(|lane| exact(lane.into()) as f32);
    file.output(step, 0, values.map(|value| float::to_bfloat(value, Rounding::NEAREST)));
}
