//! Changing the width of integer lanes.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{LaneType, float};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::rounding::{Direction, Rounding, Saturation};
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

/// A lane's bits, which an operation reads as signed or not.
pub(in crate::cpu) trait LaneValue:
    Copy + FromBytes + IntoBytes + Immutable
{
    const BITS: u32 = 8 * size_of::<Self>() as u32;

    fn widen(self, signed: bool) -> i64;
    fn wrap(value: i64) -> Self;
    fn shift_left(self, count: u32) -> Self;
}

macro_rules! lane {
    ($($signed:ty, $unsigned:ty;)*) => {$(
        impl LaneValue for $signed {
            #[inline(always)]
            fn widen(self, signed: bool) -> i64 {
                i64::from(self) & if signed { -1 } else { <$unsigned>::MAX as i64 }
            }

            #[inline(always)]
            fn wrap(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn shift_left(self, count: u32) -> Self {
                self.wrapping_shl(count)
            }
        }
    )*};
}

lane!(i8, u8; i16, u16; i32, u32; i64, u64;);

/// As `array::map`, which compilers do not always inline, and then cannot vectorise.
#[inline(always)]
pub(in crate::cpu) fn map<S: Copy, D: FromBytes, const N: usize>(
    lanes: &[S; N],
    change: impl Fn(S) -> D,
) -> [D; N] {
    let mut changed = <[D; N]>::new_zeroed();
    for lane in 0..N {
        changed[lane] = change(lanes[lane]);
    }
    changed
}

/// Converts `from` into `to`. The types name the result first.
pub(in crate::cpu) fn lower(
    op: &mut Lowering,
    conversion: &str,
    types: &[&str],
    from: Operand,
    to: Operand,
) -> Result<(), NotModelled> {
    let &[result, source] = types else { return Err(NotModelled) };
    let [shift, saturation, rounding] = ["s", "crsat", "crrnd"].map(|name| op.input(name));
    match conversion {
        "ups" => {
            let source = LaneType::parse(op, source, "crupssign")?;
            let action = upshift_for(source.bits, result, from.len())?;
            op.act(action, 0, &[from, source.sign, shift, saturation], &[to]);
        }
        "srs" | "srsm" => {
            let result = LaneType::parse(op, result, "crsrssign")?;
            let inputs = [from, result.sign, shift, saturation, rounding];
            op.act(narrow_for(source, result.bits, from.len())?, 0, &inputs, &[to]);
        }
        "pack" => {
            let LaneType { bits, sign } = LaneType::parse(op, result, "crpacksign")?;
            let pack = if bits == 4 {
                routine!(pack_nibbles::<32>)
            } else {
                vectorised!(pack_bytes::<32>)
            };
            op.act(pack, 0, &[from, sign, Operand::ZERO, saturation], &[to]);
        }
        "unpack" => {
            let LaneType { bits, sign } = LaneType::parse(op, source, "crunpacksign")?;
            let unpack = if bits == 4 {
                vectorised!(unpack_nibbles::<64>)
            } else {
                vectorised!(unpack_bytes::<32>)
            };
            op.act(unpack, 0, &[from, sign], &[to]);
        }
        "conv" => {
            let convert = match (result, from.len()) {
                ("fp32", 32) => vectorised!(float::widen::<16>),
                ("fp32", _) => vectorised!(float::widen::<32>),
                (_, 64) => vectorised!(float::narrow::<16>),
                _ => vectorised!(float::narrow::<32>),
            };
            op.act(convert, 0, &[from, rounding], &[to]);
        }
        "floor" => op.compute(routine!(float::floor), &[from, shift], &[to]),
        _ => return Err(NotModelled),
    }
    Ok(())
}

fn upshift_for(source_bits: u16, result: &str, source_bytes: u16) -> Result<Routine, NotModelled> {
    Ok(match (source_bits, result, source_bytes) {
        (8, "s32", 32) => vectorised!(upshift::<i8, i32, 32>),
        (16, "s32", 32) => vectorised!(upshift::<i16, i32, 16>),
        (16, "s32", 64) => vectorised!(upshift::<i16, i32, 32>),
        (16, "s64", 32) => vectorised!(upshift::<i16, i64, 16>),
        (32, "s64", 32) => vectorised!(upshift::<i32, i64, 8>),
        (32, "s64", 64) => vectorised!(upshift::<i32, i64, 16>),
        _ => return Err(NotModelled),
    })
}

fn narrow_for(source: &str, result_bits: u16, source_bytes: u16) -> Result<Routine, NotModelled> {
    Ok(match (source, result_bits, source_bytes) {
        ("s32", 8, 128) => vectorised!(narrow::<i32, i8, 32>),
        ("s32", 16, 64) => vectorised!(narrow::<i32, i16, 16>),
        ("s32", 16, 128) => vectorised!(narrow::<i32, i16, 32>),
        ("s64", 16, 128) => vectorised!(narrow::<i64, i16, 16>),
        ("s64", 32, 64) => vectorised!(narrow::<i64, i32, 8>),
        ("s64", 32, 128) => vectorised!(narrow::<i64, i32, 16>),
        _ => return Err(NotModelled),
    })
}

#[inline(always)]
fn saturation(mode: u32) -> Result<Saturation, Unknown> {
    match mode {
        0 => Ok(Saturation::None),
        1 => Ok(Saturation::Full),
        3 => Ok(Saturation::Symmetric),
        _ => Err(Unknown { what: &"the saturation mode", value: mode.into() }),
    }
}

#[inline(always)]
pub(in crate::cpu) fn rounding(mode: u32) -> Result<Rounding, Unknown> {
    use Direction::{AwayFromZero, Down, ToEven, ToOdd, TowardZero, Up};
    let directions = [Down, Up, TowardZero, AwayFromZero, ToEven, ToOdd];
    match mode as usize {
        mode @ 0..4 => Ok(Rounding::Always(directions[mode])),
        mode @ 8..14 => Ok(Rounding::Nearest(directions[mode - 8])),
        _ => Err(Unknown { what: &"the rounding mode", value: mode.into() }),
    }
}

/// The top four values of a shift register are negative. A 64-bit lane can use all the others.
#[inline(always)]
pub(in crate::cpu) fn shift_count(file: &mut File, step: &Step, register: u32) -> i32 {
    if (32..60).contains(&register) {
        file.guess(Guess::LongVectorShift, step.pc);
    }
    if register < 60 { register as i32 } else { register as i32 - 64 }
}

#[inline(always)]
pub(in crate::cpu) fn upshift<S: LaneValue, D: LaneValue, const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let source: [S; N] = file.input(step, 0);
    let [_, sign, shift] = file.words(step);
    if shift + S::BITS + (1 - sign) <= D::BITS {
        file.output(step, 0, map(&source, |lane| D::wrap(lane.widen(sign == 1)).shift_left(shift)));
        return Ok(());
    }
    upshift_far::<S, D, N>(file, step)
}

#[cold]
fn upshift_far<S: LaneValue, D: LaneValue, const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let source: [S; N] = file.input(step, 0);
    let [_, sign, shift, mode] = file.words(step);
    if shift >= 60 {
        file.guess(Guess::LongVectorShift, step.pc);
    }
    let shift = shift_count(file, step, shift);
    let exact = source.map(|lane| Rounding::FLOOR.shift(lane.widen(sign == 1).into(), -shift));
    let (min, max) = Saturation::Full.limits(D::BITS, true);
    if exact.iter().any(|value| !(min..=max).contains(value)) {
        file.guess(Guess::UpshiftOverflow, step.pc);
    }
    let (min, max) = saturation(mode)?.limits(D::BITS, true);
    file.output(step, 0, exact.map(|value| D::wrap(value.clamp(min, max) as i64)));
    Ok(())
}

#[inline(always)]
pub(in crate::cpu) fn narrow<S: LaneValue, D: LaneValue, const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let source: [S; N] = file.input(step, 0);
    let [_, sign, shift, saturate, round] = file.words(step);
    if (31..60).contains(&shift) {
        return narrow_far::<S, D, N>(file, step);
    }
    let (saturation, rounding) = (saturation(saturate)?, rounding(round)?);
    let (min, max) = saturation.long_limits(D::BITS, sign == 1);
    // Each lane is worked on in its own width, which fills the host's vectors best.
    let word = |lane: S| lane.widen(true) as i32;
    let [least, most] = [min.max(i32::MIN.into()) as i32, max.min(i32::MAX.into()) as i32];
    let clamp_word = |value: i32| value.max(least).min(most);
    let fit_word = |value: i32| D::wrap(clamp_word(value).into());
    let fit = |value: i64| D::wrap(value.max(min).min(max));
    // Clamping before a shift to the left leaves room for it.
    let left = shift.wrapping_neg() % 64;
    let result = match (S::BITS, rounding, saturation) {
        (32, ..) if shift >= 60 => {
            map(&source, |lane| fit_word(clamp_word(word(lane)) << (left % 32)))
        }
        _ if shift >= 60 => map(&source, |lane| fit(lane.widen(true).max(min).min(max) << left)),
        (32, Rounding::FLOOR, _) => map(&source, |lane| fit_word(word(lane) >> shift)),
        (32, ..) => map(&source, |lane| fit_word(rounding.shift_word(word(lane), shift))),
        // The bits that an arithmetic shift would bring in are not kept.
        (_, Rounding::FLOOR, Saturation::None) => {
            map(&source, |lane| D::wrap((lane.widen(true) as u64 >> shift) as i64))
        }
        (_, Rounding::FLOOR, _) => map(&source, |lane| fit(lane.widen(true) >> shift)),
        _ => map(&source, |lane| fit(rounding.shift_long(lane.widen(true), shift))),
    };
    file.output(step, 0, result);
    Ok(())
}

#[cold]
fn narrow_far<S: LaneValue, D: LaneValue, const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let source: [S; N] = file.input(step, 0);
    let [_, sign, shift, saturate, round] = file.words(step);
    let (shift, saturation) = (shift_count(file, step, shift), saturation(saturate)?);
    let ((min, max), rounding) = (saturation.limits(D::BITS, sign == 1), rounding(round)?);
    let narrow =
        |lane: S| D::wrap(rounding.shift(lane.widen(true).into(), shift).clamp(min, max) as i64);
    file.output(step, 0, source.map(narrow));
    Ok(())
}

/// What packs one lane into `bits` bits.
#[inline(always)]
fn packer<S: LaneValue>(
    file: &File,
    step: &Step,
    bits: u32,
) -> Result<impl Fn(S) -> u8 + use<S>, Unknown> {
    let [_, sign, _, mode] = file.words(step);
    let (min, max) = saturation(mode)?.long_limits(bits, sign == 1);
    let (min, max) = (min.max(i32::MIN.into()) as i32, max.min(i32::MAX.into()) as i32);
    Ok(move |lane: S| (lane.widen(sign == 1) as i32).max(min).min(max) as u8)
}

#[inline(always)]
pub(in crate::cpu) fn pack_bytes<const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let packed = map(&file.input::<[i16; N]>(step, 0), packer(file, step, 8)?);
    file.output(step, 0, packed);
    Ok(())
}

pub(in crate::cpu) fn pack_nibbles<const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let (pairs, pack) = (file.input::<[[i8; 2]; N]>(step, 0), packer(file, step, 4)?);
    file.guess(Guess::NibbleOrder, step.pc);
    file.output(step, 0, pairs.map(|[low, high]| pack(low) & 15 | pack(high) << 4));
    Ok(())
}

#[inline(always)]
pub(in crate::cpu) fn unpack_bytes<const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let (bytes, sign): ([i8; N], u32) = (file.input(step, 0), file.input(step, 1));
    file.output(step, 0, map(&bytes, |byte| byte.widen(sign == 1) as i16));
    Ok(())
}

/// The 4-bit lanes of `bytes`, extended.
#[inline(always)]
pub(in crate::cpu) fn nibbles<const N: usize>(bytes: &[i8], signed: bool) -> [i8; N] {
    let mask = if signed { -1 } else { 15 };
    let mut lanes = [0; N];
    for (pair, byte) in lanes.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [byte << 4 >> 4 & mask, byte >> 4 & mask];
    }
    lanes
}

/// To `N` lanes.
#[inline(always)]
pub(in crate::cpu) fn unpack_nibbles<const N: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let (bytes, sign): ([i8; 64], u32) = (file.input(step, 0), file.input(step, 1));
    file.output(step, 0, nibbles::<N>(&bytes, sign == 1));
    Ok(())
}
