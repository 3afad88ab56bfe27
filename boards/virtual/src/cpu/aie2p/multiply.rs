//! The multiplier's modes. They have AIE2's configuration word, and twice its lanes.

use super::block_float;
use crate::cpu::aie2::float::{self, from_bfloat};
use crate::cpu::aie2::multiply::{
    Configuration, Factors, Terms, accumulate, by_factors, factors, parameter,
};
use crate::cpu::aie2::products::{channel_matrices, convolve, elementwise, matrix};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::{File, LONGEST_VALUE};
use crate::cpu::guess::Guess;
use crate::cpu::host::{vectorised, with_avx2};
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled};

pub(super) fn lower(op: &mut Lowering, name: &str, form: &[&str]) -> Result<(), NotModelled> {
    let factors = factors(op, name)?;
    let mut inputs = ["a", "b", "c", "e", "f"].map(|name| op.input(name)).to_vec();
    if form.contains(&"scd") {
        inputs[4] = op.temporary(LONGEST_VALUE as u16);
        super::cascade_part(op, op.input("i"), inputs[4]);
    }
    let exponents = op.inputs("a").skip(1).chain(op.inputs("b").skip(1));
    inputs.extend(exponents);
    let action = match inputs.get(6).map(|exponents| exponents.len()) {
        Some(8) => vectorised!(block_float::multiply_accumulate::<8, 64>),
        Some(_) => {
            op.guess(Guess::ProductLayout);
            vectorised!(block_float::multiply_accumulate::<16, 128>)
        }
        None if form.first() == Some(&"f") => fastest_for_floats(factors),
        None => fastest(factors),
    };
    let parameter = parameter(factors, [inputs[0], inputs[1]].map(|input| input.len() > 64));
    op.act(action, parameter, &inputs, &[op.output("d")]);
    Ok(())
}

/// The best version that this host has for an integer operation with these factors.
pub(in crate::cpu) fn fastest(factors: [i8; 3]) -> Routine {
    let version = by_factors!(factors, super::avx2::multiply);
    let version = version.or(with_avx2!(|file, step| super::avx2::other_modes(file, step)));
    version.unwrap_or(routine!(multiply_accumulate))
}

pub(in crate::cpu) fn fastest_for_floats(factors: [i8; 3]) -> Routine {
    let version = by_factors!(factors, super::avx2::floats);
    let version = version.or(with_avx2!(|file, step| super::avx2::other_floats(file, step)));
    version.unwrap_or(routine!(multiply_floats))
}

/// From `a`, `b`, the configuration and two accumulators.
#[inline(always)]
pub(in crate::cpu) fn multiply_accumulate(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let (mode, has_product) = (configuration.mode(), Terms::of(step, configuration).product != 0);
    let factors = Factors { file, step, configuration };
    let pairs_halves = matches!(mode, 0x28 | 0x5A) && factors.is_wide(0) && factors.is_wide(1);
    match (mode >> 1 & 3, has_product) {
        (0, false) => accumulate(file, step, configuration, [0i32; 64]),
        (1, false) => accumulate(file, step, configuration, [0i64; 32]),
        (0, true) => {
            let products = narrow_products(&factors).ok_or(configuration.unknown())?;
            accumulate(file, step, configuration, products);
        }
        (1, true) => {
            let products = wide_products(&factors).ok_or(configuration.unknown())?;
            accumulate(file, step, configuration, products);
        }
        _ => return Err(configuration.unknown()),
    }
    if has_product && (pairs_halves || mode == 0x30) {
        file.guess(Guess::ProductLayout, step.pc);
    }
    Ok(())
}

#[inline(always)]
fn narrow_products(of: &Factors<'_>) -> Option<[i32; 64]> {
    Some(match of.configuration.mode() {
        0x08 => matrix::<_, _, 8, 8>(&of.a::<i8, 64>(), &of.b::<i8, 64>()),
        0xC8 => matrix::<_, _, 8, 16>(&of.a::<i8, 32>(), &of.b::<i8, 128>()),
        0x28 => elementwise::<_, _, 2>(&of.a::<i8, 128>(), &of.b::<i8, 128>()),
        0x48 => convolve::<_, _, 8, 8>(&of.a::<i8, 128>(), &of.b::<i8, 64>()),
        0x88 => convolve::<_, _, 1, 8>(&of.a::<i8, 72>(), &of.b::<i8, 8>()),
        0x10 => matrix::<_, _, 4, 8>(&of.a::<i16, 32>(), &of.b::<i8, 32>()),
        0x30 => channel_matrices(&of.a::<i16, 64>(), &of.b::<i8, 64>()),
        0x18 => matrix::<_, _, 2, 8>(&of.a::<i16, 16>(), &of.b::<i16, 16>()),
        0x38 => elementwise::<_, _, 1>(&of.a::<i16, 64>(), &of.b::<i16, 64>()),
        _ => return None,
    })
}

#[inline(always)]
fn wide_products(of: &Factors<'_>) -> Option<[i64; 32]> {
    Some(match of.configuration.mode() {
        0x12 => matrix::<_, _, 8, 8>(&of.a::<i16, 32>(), &of.b::<i8, 64>()),
        0x1A => matrix::<_, _, 4, 8>(&of.a::<i16, 16>(), &of.b::<i16, 32>()),
        0x3A => convolve::<_, _, 8, 4>(&of.a::<i16, 64>(), &of.b::<i16, 32>()),
        0x5A => elementwise::<_, _, 2>(&of.a::<i16, 64>(), &of.b::<i16, 64>()),
        0x7A => convolve::<_, _, 1, 4>(&of.a::<i16, 36>(), &of.b::<i16, 4>()),
        0x02 => matrix::<_, _, 2, 8>(&of.words::<8>(), &of.b::<i16, 16>()),
        _ => return None,
    })
}

/// bf16 lanes multiply only one by one. Libraries build matrix products from that.
#[inline(always)]
pub(in crate::cpu) fn multiply_floats(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let terms = Terms::of(step, configuration);
    if terms.product == 0 {
        return float::add::<64>(file, step, configuration);
    }
    if configuration.mode() != 0x3C {
        return Err(configuration.unknown());
    }
    let (factors, mut products) = (Factors { file, step, configuration }, [0.0; 64]);
    let (a, b) = (factors.lanes::<u16, 64>(0), factors.lanes::<u16, 64>(1));
    for lane in 0..64 {
        products[lane] = f64::from(from_bfloat(a[lane])) * f64::from(from_bfloat(b[lane]));
    }
    if terms.second != 0 {
        file.guess(Guess::FloatSum, step.pc);
    }
    float::accumulate(file, step, configuration, products)
}
