//! Random kernels on seeded inputs. The IR gives the native result, and fails where Rust panics.

#![allow(unused, unused_comparisons, clippy::all, clippy::pedantic)]

use std::panic::catch_unwind;

use aie_kernel::ir::Stop;
use aie_kernel::{Kernel, Vectors, kernel};

use crate::{random, run};

const OUTPUTS: usize = 40;

#[kernel]
fn mix(sum: i32, n: i32) -> i32 {
    sum.wrapping_mul(31).wrapping_add(n)
}

fn compare<K: Kernel>(native: fn(&[i32], &mut [i32])) {
    let function = K::function(&[16, OUTPUTS], &[]).unwrap_or_else(|error| panic!("{error}"));
    for seed in 0..64 {
        // Small numbers meet more of the comparisons.
        let x = Vec::from_iter(random::<i32>(16, seed).iter().map(|n| n >> (seed % 32)));
        let expected = catch_unwind(|| {
            let mut y = vec![0; OUTPUTS];
            native(&x, &mut y);
            y
        });
        match (run::<_, i32>(&function, &x, OUTPUTS), expected.ok()) {
            (Err(Stop::Check { .. }), None) => {}
            (Ok(found), Some(expected)) if found == expected => {}
            (found, expected) => {
                panic!("{} gives {found:?}, not {expected:?}, for {x:?}", function.name)
            }
        }
    }
}

include!("kernels.rs");
