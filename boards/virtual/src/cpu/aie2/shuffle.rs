//! The modes of `vshuffle`. Nearly all are transposes.

use std::array::from_fn;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::convert::map;
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::with_avx2;
use crate::cpu::step::{Step, Unknown};

/// AIE2 has the modes below the first, and AIE2P those below the second.
pub(super) const AIE2_MODES: u32 = 48;
pub(in crate::cpu) const AIE2P_MODES: u32 = 56;

/// Reads both inputs as one matrix of `ROWS` by `COLUMNS` elements, and gives `N` elements of its
/// transpose from `FIRST` on.
#[inline(never)]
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
    file.output(step, 0, result);
}

/// Calls `$with!` on each mode that is a transpose: its number, the bytes of an element, the rows
/// and columns, and which half of the result it gives.
macro_rules! transposes {
    ($with:ident) => {
        $with! {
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
        }
    };
}

/// The byte of the two inputs that goes to byte `at` of the result, if any does.
pub(super) const fn source(mode: u32, at: usize) -> Option<usize> {
    macro_rules! by_mode {
        ($($number:literal: $bytes:literal, $rows:literal x $columns:literal, $half:literal;)*) => {
            match mode {
                $($number => [$bytes, $rows, $columns, $half],)*
                38 => return Some(at ^ 2),
                54 => return Some(at ^ 60),
                _ => return Some(at ^ 3),
            }
        };
    }
    let [bytes, rows, columns, half] = transposes!(by_mode);
    let element = (64 * half + at) / bytes;
    let source = (element % rows * columns + element / rows) * bytes + at % bytes;
    if at < bytes * rows * columns { Some(source) } else { None }
}

/// A bit for each mode that fills only part of its result.
const PARTIAL_MODES: u64 = {
    let (mut modes, mut mode) = (0, 0);
    while mode < AIE2P_MODES {
        modes |= (source(mode, 63).is_none() as u64) << mode;
        mode += 1;
    }
    modes
};

#[inline(always)]
pub(super) fn note_if_partial(mode: u32, file: &mut File, step: &Step) {
    if PARTIAL_MODES >> mode & 1 == 1 {
        file.guess(Guess::PartialShuffle, step.pc);
    }
}

/// The step's parameter is the number of modes, and above that the bits of a mode to ignore.
#[inline(always)]
pub(super) fn mode(file: &File, step: &Step) -> Result<u32, Unknown> {
    let mode = file.input::<u32>(step, 2) & !(step.parameter & !0xFF);
    let unknown = Unknown { what: &"the shuffle mode", value: mode.into() };
    if mode < step.parameter & 0xFF { Ok(mode) } else { Err(unknown) }
}

pub(in crate::cpu) fn portable(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (mode, lanes) = (mode(file, step)?, file.input::<[u32; 16]>(step, 0));
    note_if_partial(mode, file, step);
    macro_rules! by_mode {
        ($($number:literal: $bytes:literal, $rows:literal x $columns:literal, $half:literal;)*) => {
            match mode {
                $($number => transpose::<
                    [u8; $bytes], { 64 / $bytes }, $rows, $columns, { $half * 64 / $bytes }
                >(file, step),)*
                38 => file.output(step, 0, map(&lanes, |pair| pair.rotate_left(16))),
                54 => file.output::<[u32; 16]>(step, 0, from_fn(|lane| lanes[15 - lane])),
                _ => file.output(step, 0, map(&lanes, u32::swap_bytes)),
            }
        };
    }
    transposes!(by_mode);
    Ok(())
}

/// The best version that this host has.
pub(in crate::cpu) fn fastest() -> Routine {
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    if !crate::cpu::host::is_portable() {
        return routine!(super::neon::shuffle);
    }
    with_avx2!(|file, step| super::avx2::shuffle(file, step)).unwrap_or(routine!(portable))
}

/// Silicon is reported to shuffle a broadcast with zeros, and to do something else in mode 0.
pub(super) fn of_broadcast(file: &mut File, step: &Step) -> Result<(), Unknown> {
    match file.input::<u32>(step, 2) {
        0 => Err(Unknown { what: &"the shuffle mode of a broadcast", value: 0 }),
        _ => portable(file, step),
    }
}
