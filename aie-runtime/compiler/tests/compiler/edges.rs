//! What random kernels do not reach: special floats, long loops, far offsets and guarded indices.

use aie_compiler::{Generation, compile};
use aie_kernel::{Kernel, Lane, Vector, Vectors, kernel};
use zerocopy::IntoBytes;

use crate::random::Noise;
use crate::rig::{Call, Rig};

/// Checks each generation against the host, with no guess or misuse on the way.
#[track_caller]
fn agree<K: Kernel, T: Lane>(native: fn(&[T], &mut [T]), x: &[T], outputs: usize) {
    let mut expected = vec![T::default(); outputs];
    native(x, &mut expected);
    let function = K::function(&[x.len(), outputs], &[]).unwrap();
    for generation in Generation::ALL {
        let compiled = compile(&function, generation).unwrap();
        let objects = std::slice::from_ref(compiled.object());
        let call = Call { objects, symbol: &function.name, ..Call::default() };
        let mut memory = [x.as_bytes().to_vec(), vec![0; size_of_val(&expected[..])]];
        let mut outcome = Rig::new(generation).call(&call, &mut memory);
        outcome.incidents.retain(|it| !it.to_string().contains("sum of several floats"));
        assert!(!outcome.has_failed && outcome.incidents.is_empty(), "{generation}: {outcome:?}");
        let found = memory[1].chunks(size_of::<T>()).map(|it| T::read_from_bytes(it).unwrap());
        for (at, (found, expected)) in found.zip(&expected).enumerate() {
            let are_nan = [found, *expected].iter().all(|it| it.partial_cmp(it).is_none());
            assert!(
                found == *expected || are_nan,
                "{generation}: {found:?} at {at}, not {expected:?}"
            );
        }
    }
}

#[kernel]
fn pairs(x: &[f32], y: &mut [f32]) {
    for (at, y) in y.chunks_exact_mut(8).enumerate() {
        let (a, b) = (x[at / 8], x[at % 8]);
        let order =
            u8::from(a < b) + 2 * u8::from(a <= b) + 4 * u8::from(a == b) + 8 * u8::from(a != b);
        y.copy_from_slice(&[
            a + b,
            a - b,
            a * b,
            a / b,
            a.min(b),
            a.max(b),
            order.into(),
            a as i64 as f32,
        ]);
    }
}

#[test]
fn scalars_keep_to_ieee_for_nan_and_infinity() {
    let x = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, 1.5, -7.0, 1.0e30];
    agree::<pairs, _>(pairs, &x, 512);
    // These have infinity's mantissa, and exponents that differ from its by multiples of 32.
    let x =
        [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 1.0, -1.0, 4294967296.0, -2.3283064e-10, -0.0];
    agree::<pairs, _>(pairs, &x, 512);
}

#[kernel]
fn roots(x: &[f32], y: &mut [f32]) {
    for (x, y) in x.iter().zip(y) {
        *y = x.sqrt();
    }
}

#[test]
fn a_scalar_root_has_the_hosts_bits() {
    let mut noise = Noise(3);
    let random = (0..200).map(|_| f32::from_bits(noise.word() as u32 >> 1 | 1 << 23));
    let edges = [-1.0, -0.0, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];
    let x = Vec::from_iter((0..50).map(|n| (n * n) as f32).chain(edges).chain(random));
    agree::<roots, _>(roots, &x, x.len());
}

#[kernel]
fn halve(x: &[f32], y: &mut [f32]) {
    y.store(0, x.load::<64>(0) * 0.5);
}

#[test]
fn the_largest_floats_can_be_multiplied() {
    agree::<halve, _>(halve, &[f32::MAX, f32::MIN, 3.0, -0.75].repeat(16), 64);
}

#[kernel]
fn guarded(x: &[u32], y: &mut [u32]) {
    let (v, far) = (x.load::<16>(0) + 1, x[0]);
    for y in y {
        *y = 1;
        if far < 16 {
            *y = v[far as usize] << far;
        }
    }
}

#[test]
fn an_index_is_not_used_outside_its_guard() {
    for first in [3, 100] {
        agree::<guarded, u32>(guarded, &[first; 16], 64);
    }
}

#[kernel]
fn far_and_long(x: &[u8], y: &mut [u8]) {
    let mut sum = 0u8;
    for i in 0..5000 {
        sum = sum.wrapping_mul(3) ^ x[i + 2999];
        y[4999 - i] = sum;
    }
    for row in 0..3 {
        y.store(5000 + 33 * row, x.load::<32>(7967 - 3000 * row));
    }
}

#[test]
fn long_loops_and_far_offsets_reach_the_ends_of_their_buffers() {
    let mut noise = Noise(5);
    let x = Vec::from_iter((0..7999).map(|_| noise.word() as u8));
    agree::<far_and_long, _>(far_and_long, &x, 5098);
}

#[kernel]
fn rotated(x: &[i32], y: &mut [i32]) {
    let bytes = Vector::<i32, 16>::splat(x[0]).bitcast::<u8, 64>();
    y.store(0, bytes.part::<32>(1).bitcast::<i32, 8>());
    y.store(8, bytes.part::<8>(34).bitcast::<i32, 2>());
}

#[test]
fn a_part_of_a_splat_may_start_within_a_lane() {
    agree::<rotated, _>(rotated, &[0x0403_0201], 10);
}
