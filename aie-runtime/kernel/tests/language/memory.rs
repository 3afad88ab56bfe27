//! Arrays, slices, tables, state and index checks.

use std::array;

use aie_kernel::ir::{Stop, interpret};
use aie_kernel::{Kernel, Vector, Vectors, kernel};

use crate::{agree, checks, interpreted};

const SQUARES: [u16; 256] = {
    let (mut table, mut i) = ([0; 256], 0);
    while i < 256 {
        table[i] = (i * i) as u16;
        i += 1;
    }
    table
};
static STEPS: &[(usize, u32)] = &[(3, 10), (1, 20), (2, 30)];

#[kernel]
fn ramp<const N: usize>(from: u32) -> [u32; N] {
    array::from_fn(|i| from + i as u32)
}

#[kernel]
fn arrays(x: &[u8], y: &mut [u32]) {
    const SMALL: [u32; 4] = [5, 6, 7, 8];
    let (mut few, mut many, mut seen) = ([0u32; 4], [[1u32; 5]; 16], [false; 64]);
    for &x in x {
        few[x as usize % 4] += SMALL[x as usize >> 6];
        many[x as usize / 16][x as usize % 5] += u32::from(SQUARES[x as usize]);
        y[0] += u32::from(seen[usize::from(x & 63)]);
        seen[usize::from(x & 63)] = true;
    }
    let before = many;
    many[3] = ramp(x[0].into());
    many.swap(3, x[1] as usize % 16);
    y[1..5].copy_from_slice(&few);
    y[5..85].copy_from_slice(many.as_flattened());
    y[85..90].copy_from_slice(&before[3]);
    let mut table = SQUARES;
    table[x[2] as usize] = 1;
    y[90] = table.iter().map(|&n| u32::from(n)).sum::<u32>() + u32::from(SQUARES[x[2] as usize]);
    for &(at, weight) in STEPS {
        y[91] += weight * u32::from(x[at]);
    }
    let (left, right) = y[92..].split_at_mut(x[3] as usize % 20);
    left.fill(7);
    right.fill(ramp::<20>(3)[x[4] as usize % 20]);
    let (mut old, mut new) = (ramp::<12>(0), [0; 12]);
    for round in 0..x[5] % 4 {
        for i in 0..12 {
            new[i] = old[(i + 1) % 12] + u32::from(round);
        }
        (old, new) = (new, old);
    }
    y[0] += old[2] * 100 + new[3] * 1000 + few.map(|n| n / 2)[x[6] as usize & 3];
}

#[test]
fn arrays_are_values_wherever_they_are_kept() {
    agree::<arrays, _, _>(arrays, [40, 120]);
}

#[kernel]
fn vectors(x: &[i16], y: &mut [i16]) {
    let mut sums = [Vector::<i16, 8>::zero(); 3];
    for chunk in x.chunks_exact(24) {
        for (sum, part) in sums.iter_mut().zip(chunk.vectors::<8>()) {
            *sum += part;
        }
    }
    for (i, sum) in sums.into_iter().enumerate() {
        y.store(8 * i + 1, sum);
    }
    let mut lanes = x.load::<8>(x[0] as usize & 15);
    lanes[x[1] as usize & 7] = lanes[x[2] as usize & 7] / 2;
    let mut few = lanes.to_array();
    few.store(2, Vector::<i16, 4>::from_fn(|i| i as i16 * 3 + (x[i] >> 4)));
    y.store(25, Vector::from_array(few) + sums[x[3] as u16 as usize % 3]);
    for vector in y[40..].vectors_mut::<4>() {
        vector[1] = 5;
        *vector -= 2;
    }
}

#[test]
fn vectors_go_to_and_from_any_place() {
    agree::<vectors, _, _>(vectors, [96, 48]);
}

#[kernel]
fn provable(x: &[[u8; 16]], y: &mut [u16]) {
    for row in 1..x.len() - 1 {
        for column in 0..16 {
            let left = if column > 0 { x[row - 1][column - 1] } else { 0 };
            y[16 * row + column] =
                SQUARES[usize::from(left)] / 3 + u16::from(x[row + 1][(column + 1).min(15)]);
        }
    }
    let mut at = 0;
    while at < y.len() {
        y.store(at, y.load::<16>(at) + 1);
        at += 16;
    }
    for i in 0..4 {
        y[4 * i..4 * (i + 1)].fill(1);
    }
    let some = &mut y[..usize::from(x[0][0] & 31)];
    for i in 0..some.len() {
        some[i] = 2;
    }
}

#[test]
fn usual_indices_need_no_check() {
    let function = provable::function(&[64, 64], &[]).unwrap();
    assert_eq!(checks(&function), 0, "{function}");
    assert!(function.to_string().contains("a multiple of 16]"), "{function}");
}

const LINE: u32 = line!();
#[kernel]
fn fallible(x: &[i32], y: &mut [i32]) {
    match x[0] {
        0 => y[x[1] as usize] = 1,
        1 => y[0] = i32::MIN / x[1],
        2 => y[x[1] as usize..3].fill(1),
        3 => y.store(x[1] as usize, Vector::<i32, 4>::zero()),
        4 => assert!(x[1] < 4, "too many"),
        _ => unreachable!(),
    }
}

#[test]
fn what_panics_natively_fails_at_its_line() {
    for case in 0..6 {
        for operand in [-1, 0, 3, 4, 5, 7, 8, i32::MIN] {
            let x = [case, operand];
            let native = std::panic::catch_unwind(|| fallible(&x, &mut [0; 8]));
            match interpreted::<fallible, _, i32>(&x, 8) {
                Ok(_) => assert!(native.is_ok(), "{x:?}"),
                Err(Stop::Check { location, .. }) => {
                    assert!(native.is_err(), "{x:?}");
                    assert_eq!((location.file, location.line), (file!(), LINE + 4 + case as u32));
                }
                Err(stop) => panic!("{stop}"),
            }
        }
    }
    let stop = interpreted::<fallible, _, i32>(&[0, 8], 8).unwrap_err().to_string();
    assert!(stop.ends_with("index is out of range for `y`, of length 8"), "{stop}");
}

#[kernel]
fn running(x: &u8, #[state] total: &mut u8, y: &mut u8, step: u8) {
    *total += x * step;
    *y = *total;
}

#[test]
fn state_lasts_and_constants_are_compiled_in() {
    let function = running::function(&[1, 1], &[("step", 3)]).unwrap();
    let mut memory = [vec![2], vec![0], vec![0]];
    for expected in [6, 12] {
        interpret(&function, &mut memory).unwrap();
        assert_eq!(memory[2], [expected]);
    }
}
