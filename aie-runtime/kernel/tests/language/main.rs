//! Kernels, run natively and through their IR.

mod control;
mod ir;
mod library;
mod memory;
mod mistakes;
mod numbers;
mod order;
mod sizes;

use aie_kernel::ir::{Function, Statement, Stop, interpret};
use aie_kernel::{Kernel, Lane, bf16};
use zerocopy::{FromBytes, IntoBytes};

/// Seeded bits.
fn random<T: Lane>(len: usize, seed: u64) -> Vec<T> {
    let next =
        |state: &u64| Some(state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(0x1405_7B7F));
    let states = std::iter::successors(next(&(seed + 77)), next).skip(2);
    states.map(|state| T::from_lane(state >> 32)).take(len).collect()
}

/// Seeded floats within `limit` of zero.
fn floats(len: usize, limit: f32, seed: u64) -> Vec<bf16> {
    random::<i16>(len, seed)
        .iter()
        .map(|&n| bf16::from_f32(f32::from(n) / 32768.0 * limit))
        .collect()
}

/// What the IR of a kernel with one input and one output gives.
fn interpreted<K: Kernel, T: Lane, U: Lane>(x: &[T], len: usize) -> Result<Vec<U>, Stop> {
    let function = K::function(&[x.len(), len], &[]).unwrap_or_else(|error| panic!("{error}"));
    run(&function, x, len)
}

fn run<T: Lane, U: Lane>(function: &Function, x: &[T], len: usize) -> Result<Vec<U>, Stop> {
    let mut memory = [x.as_bytes().to_vec(), vec![0; len * size_of::<U>()]];
    interpret(function, &mut memory)?;
    Ok(memory[1]
        .chunks(size_of::<U>())
        .map(|bytes| FromBytes::read_from_bytes(bytes).unwrap())
        .collect())
}

/// Checks that the IR gives the bits that rustc's code gives, for several seeds.
#[track_caller]
fn agree<K: Kernel, T: Lane, U: Lane>(native: fn(&[T], &mut [U]), [inputs, outputs]: [usize; 2]) {
    for seed in 0..12 {
        let (mut x, mut y) = (random::<T>(inputs, seed), vec![U::default(); outputs]);
        // The ends of the range, in turn.
        let sign = 1 << (8 * size_of::<T>() - 1);
        for (x, edge) in x
            .iter_mut()
            .zip([0, 1, u64::MAX, sign, sign - 1].iter().cycle().skip(seed as usize))
            .take(seed as usize)
        {
            *x = T::from_lane(*edge);
        }
        native(&x, &mut y);
        assert_eq!(interpreted::<K, T, U>(&x, outputs).unwrap(), y, "for {x:?}");
    }
}

/// How many statements, at any depth, are of some kind.
fn count(function: &Function, is_it: fn(&Statement) -> bool) -> usize {
    let (mut blocks, mut found) = (vec![&function.body], 0);
    while let Some(block) = blocks.pop() {
        for (statement, _) in block {
            found += usize::from(is_it(statement));
            match statement {
                Statement::If { then, otherwise, .. } => blocks.extend([then, otherwise]),
                Statement::For { body, .. } | Statement::Loop { body, .. } => blocks.push(body),
                _ => {}
            }
        }
    }
    found
}

fn checks(function: &Function) -> usize {
    count(function, |statement| matches!(statement, Statement::Check { .. }))
}
