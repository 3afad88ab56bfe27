//! The modes of `vshuffle`. Nearly all are transposes.

use std::array::from_fn;
use std::sync::LazyLock;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::with_avx2;
use crate::cpu::step::{Compute, Step, Unknown};

/// AIE2 has the modes below the first, and AIE2P those below the second.
const AIE2_MODES: u32 = 48;
pub(in crate::cpu) const AIE2P_MODES: u32 = 56;

/// Reads both inputs as one matrix of `ROWS` by `COLUMNS` elements, and gives `N` elements of its
/// transpose from `FIRST` on.
fn transpose<T, const N: usize, const ROWS: usize, const COLUMNS: usize, const FIRST: usize>(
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

/// The portable version of a mode, and one for this host if there is one.
pub(in crate::cpu) fn versions(mode: u32) -> Option<(Compute, Option<Compute>)> {
    /// Lists the modes as `number: element bytes, rows x columns, half of the result`.
    macro_rules! transposes {
        ($($number:literal: $bytes:literal, $rows:literal x $columns:literal, $half:literal;)*) => {
            match mode {
                $($number => Some((
                    transpose::<[u8; $bytes], { 64 / $bytes }, $rows, $columns, { $half * 64 / $bytes }> as Compute,
                    with_avx2!(|file, step| -> () {
                        super::avx2::transpose::<$bytes, $rows, $columns, $half>(file, step)
                    }),
                )),)*
                _ => None,
            }
        };
    }
    let other: Compute = match mode {
        38 => |file, step| {
            file.output(step, 0, file.input::<[u32; 16]>(step, 0).map(|pair| pair.rotate_left(16)))
        },
        54 => |file, step| {
            let mut lanes: [u32; 16] = file.input(step, 0);
            lanes.reverse();
            file.output(step, 0, lanes);
        },
        55 => {
            |file, step| file.output(step, 0, file.input::<[u32; 16]>(step, 0).map(u32::swap_bytes))
        }
        _ => {
            return transposes! {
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
                45:  2,  2 x 16, 0;  46:  1,  8 x  4, 0;  47:  1,  4 x  8, 0;  48:  4,  8 x  2, 0;
                49:  4,  2 x  8, 0;  50:  8,  4 x  2, 0;  51:  8,  2 x  4, 0;  52:  2,  8 x  8, 0;
                53:  2,  8 x  8, 1;
            };
        }
    };
    Some((other, None))
}

/// Shuffles as `mode`, which must be below `modes`.
#[inline(always)]
pub(in crate::cpu) fn shuffle_as(
    mode: u32,
    modes: u32,
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    static FASTEST: LazyLock<[Option<Compute>; AIE2P_MODES as usize]> = LazyLock::new(|| {
        from_fn(|mode| versions(mode as u32).map(|(portable, host)| host.unwrap_or(portable)))
    });
    let known = FASTEST[..modes as usize].get(mode as usize).copied().flatten();
    known.ok_or(Unknown { what: "the shuffle mode", value: mode.into() })?(file, step);
    Ok(())
}

pub(super) fn shuffle(file: &mut File, step: &Step) -> Result<(), Unknown> {
    shuffle_as(file.input(step, 2), AIE2_MODES, file, step)
}

/// Silicon is reported to shuffle a broadcast with zeros, and to do something else in mode 0.
pub(super) fn shuffle_broadcast(file: &mut File, step: &Step) -> Result<(), Unknown> {
    match file.input(step, 2) {
        0 => Err(Unknown { what: "the shuffle mode of a broadcast", value: 0 }),
        mode => shuffle_as(mode, AIE2_MODES, file, step),
    }
}
