//! Adding, comparing and selecting, lane by lane.

use std::ops::Not;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::LaneType;
use super::convert::map;
use super::float::from_bfloat;
use crate::cpu::chain::Routine;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::step::Step;
use crate::cpu::translate::{Lowering, NotModelled};

/// One lane of the operands.
struct Pair<T> {
    a: T,
    b: T,
    /// The sign bit if the lanes are signed. Flipping it makes an unsigned comparison right.
    sign: T,
    /// All ones if the lane's bit of the input mask is set.
    chosen: T,
}

/// The top bit of each byte.
#[inline(always)]
fn gather(bytes: [u8; 16]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "compilers do not find this instruction")]
    // SAFETY: every x86-64 processor has SSE2.
    return unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
        _mm_movemask_epi8(_mm_loadu_si128(bytes.as_ptr().cast())) as u16
    };
    #[cfg(not(target_arch = "x86_64"))]
    gather_by_product(bytes)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
fn gather_by_product(bytes: [u8; 16]) -> u16 {
    let gather = |half: u64| {
        ((half & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8
    };
    let halves: [u64; 2] = zerocopy::transmute!(bytes);
    u16::from_le_bytes(halves.map(gather))
}

/// For each value of a byte, its bits as bytes of ones or zeros.
static SPREAD: [[u8; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0);
    while at < 8 * 256 {
        table[at / 8][at % 8] = ((at / 8) as u8 >> (at % 8) & 1).wrapping_neg();
        at += 1;
    }
    table
};

/// From `a`, `b`, the sign and a mask, to a vector and a mask.
#[inline(always)]
fn apply<
    T: Copy + Default + From<u8> + Not<Output = T> + FromBytes + IntoBytes + Immutable,
    const N: usize,
>(
    file: &mut File,
    step: &Step,
    sign_bit: T,
    lane: impl Fn(Pair<T>) -> (T, bool),
) {
    let (a, b): ([T; N], [T; N]) = (file.input(step, 0), file.input(step, 1));
    let sign = if file.input::<u32>(step, 2) == 1 { sign_bit } else { T::default() };
    let choices: u64 = file.input(step, 3);
    // These forms vectorise: a wider lane tests its bit in a copy of the mask as wide as itself.
    let spread = map(&choices.to_le_bytes(), |byte| SPREAD[usize::from(byte)]);
    let ones = |is_set: bool| if is_set { !T::default() } else { T::default() };
    let (mut result, mut bits) = (a, [[0; 16]; 4]);
    for index in 0..N {
        let chosen = match N {
            64 => spread.as_flattened()[index].into(),
            32 => ones((choices >> (index / 16 * 16)) as u16 & 1 << (index % 16) != 0),
            _ => ones(choices as u32 & 1 << index != 0),
        };
        let (value, bit) = lane(Pair { a: a[index], b: b[index], sign, chosen });
        (result[index], bits.as_flattened_mut()[index]) = (value, u8::from(bit).wrapping_neg());
    }
    let mask =
        (0..N / 16).fold(0, |mask, part| mask | u64::from(gather(bits[part])) << (16 * part));
    file.output(step, 0, result);
    // Only 8-bit lanes fill a pair of registers.
    if N == 64 { file.output(step, 1, mask) } else { file.output(step, 1, mask as u32) }
}

macro_rules! comparable {
    ($($lane:ty),*) => {$(
        impl Pair<$lane> {
            fn below(&self, left: $lane, right: $lane) -> bool {
                left ^ self.sign < right ^ self.sign
            }

            fn less(&self) -> bool {
                self.below(self.a, self.b)
            }

            fn choose(&self, if_set: $lane, if_clear: $lane) -> $lane {
                if_set & self.chosen | if_clear & !self.chosen
            }

            fn difference(&self) -> $lane {
                self.a.wrapping_sub(self.b)
            }
        }
    )*};
}

comparable!(u8, u16, u32);

/// The [`Routine`] for lanes of `$bits` bits.
macro_rules! each {
    ($bits:expr, |$pair:ident| $body:expr) => {
        match $bits {
            8 => each!(u8, 64, |$pair| $body),
            16 => each!(u16, 32, |$pair| $body),
            _ => each!(u32, 16, |$pair| $body),
        }
    };
    ($lane:ty, $count:literal, |$pair:ident| $body:expr) => {{
        #[inline(always)]
        fn portable(file: &mut File, step: &Step) {
            apply::<$lane, $count>(file, step, 1 << (<$lane>::BITS - 1), |$pair| $body);
        }
        vectorised!(portable)
    }};
}

pub(super) fn lower(op: &mut Lowering, name: &str, types: &[&str]) -> Result<(), NotModelled> {
    // One mnemonic has its width with no dot, and the logical ones have none.
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let width = if stem == name { "32" } else { &name[stem.len()..] };
    let (compute, sign) = match types.first().copied().unwrap_or(width) {
        "bf16" => (bfloat(stem)?, op.input("crvaddsign")),
        integer_type => {
            let LaneType { bits, sign } = LaneType::parse(op, integer_type, "crvaddsign")?;
            (integer(stem, bits)?, sign)
        }
    };
    match stem {
        "vaddsub" => op.guess(Guess::AddSubtractMask),
        "vmaxdiff_lt" | "vneg_gtz" => op.guess(Guess::ComparisonMask),
        _ => {}
    }
    let inputs = [op.input("a"), op.input("b"), sign, op.input("m")];
    op.act(compute, 0, &inputs, &[op.output("d"), op.output("m")]);
    Ok(())
}

fn integer(name: &str, bits: u16) -> Result<Routine, NotModelled> {
    Ok(match name {
        "vadd" => each!(bits, |l| (l.a.wrapping_add(l.b), false)),
        "vsub" => each!(bits, |l| (l.difference(), false)),
        "vband" => each!(bits, |l| (l.a & l.b, false)),
        "vbor" => each!(bits, |l| (l.a | l.b, false)),
        "vsel" => each!(bits, |l| (l.choose(l.b, l.a), false)),
        "vaddsub" => {
            each!(bits, |l| (l.choose(l.difference(), l.a.wrapping_add(l.b)), false))
        }
        "vlt" | "vsub_lt" => each!(bits, |l| (l.difference(), l.less())),
        "vge" | "vsub_ge" => each!(bits, |l| (l.difference(), !l.less())),
        "veqz" => each!(bits, |l| (l.a, l.a == 0)),
        "vmax_lt" => each!(bits, |l| (if l.less() { l.b } else { l.a }, l.less())),
        "vmin_ge" => each!(bits, |l| (if l.less() { l.a } else { l.b }, !l.less())),
        "vmaxdiff_lt" => each!(bits, |l| (if l.less() { 0 } else { l.difference() }, l.less())),
        "vabs_gtz" => {
            each!(bits, |l| (
                if l.below(l.a, 0) { l.a.wrapping_neg() } else { l.a },
                l.below(0, l.a)
            ))
        }
        "vneg_gtz" => each!(bits, |l| (l.a.wrapping_neg(), l.below(0, l.a))),
        "vbneg_ltz" => each!(bits, |l| (!l.a, l.below(l.a, 0))),
        _ => return Err(NotModelled),
    })
}

fn bfloat(name: &str) -> Result<Routine, NotModelled> {
    /// The result is `b` where the mask is set.
    #[inline(always)]
    fn compare<const LESS: bool>(file: &mut File, step: &Step) {
        let operands = [0, 1].map(|index| file.input::<[u16; 32]>(step, index));
        if operands.as_flattened().iter().fold(false, |any, lane| any | (lane & 0x7FFF > 0x7F80)) {
            file.guess(Guess::FloatSpecials, step.pc);
        }
        apply::<u16, 32>(file, step, 0, |Pair { a, b, .. }| {
            let (left, right) = (from_bfloat(a), from_bfloat(b));
            let holds = if LESS { left < right } else { left >= right };
            (if holds { b } else { a }, holds)
        });
    }
    match name {
        "vlt" | "vmax_lt" => Ok(vectorised!(compare::<true>)),
        "vge" | "vmin_ge" => Ok(vectorised!(compare::<false>)),
        _ => Err(NotModelled),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mask_is_gathered_alike_on_any_host() {
        for mask in 0..=u16::MAX {
            let bytes = std::array::from_fn(|bit| ((mask >> bit & 1) as u8).wrapping_neg());
            assert_eq!([gather(bytes), gather_by_product(bytes)], [mask; 2]);
        }
    }
}
