//! The multiplier of AIE2 and AIE2P: each shape against its definition, and the host's versions against each other.

use std::array::from_fn;

use aie_isa::Generation::{Aie2, Aie2p};

use super::aie2_vector::lanes;
use super::*;
use crate::cpu::chain::routine;
use crate::cpu::guess::Guess;
use crate::cpu::{aie2, aie2p};

/// For a lane of the result and a term of its sum, the lanes of `a` and `b` to multiply.
type Shape = fn(usize, usize) -> (usize, usize);

fn matrix<const K: usize, const N: usize>(lane: usize, k: usize) -> (usize, usize) {
    (lane / N * K + k, k * N + lane % N)
}

/// The configuration, the bits of `a` and `b`, the number of terms and the shape.
type Mode = (u32, usize, usize, usize, Shape);

const AIE2_MODES: [Mode; 16] = [
    (0x00, 8, 4, 16, matrix::<16, 8>),
    (0x08, 8, 8, 8, matrix::<8, 8>),
    (0x28, 8, 8, 2, |i, k| (i + 32 * k, i + 32 * k)),
    (0x48, 8, 8, 4, |i, k| (i + 8 * k, i % 8 + 8 * k)),
    (0x68, 8, 8, 8, |i, k| (i + 4 * k, i % 4 + 4 * k)),
    (0x88, 8, 8, 8, |i, k| (i + k, k)),
    (0x10, 16, 8, 4, matrix::<4, 8>),
    (0x18, 16, 16, 2, matrix::<2, 8>),
    (0x38, 16, 16, 1, |i, _| (i, i)),
    (0x12, 16, 8, 8, matrix::<8, 8>),
    (0x32, 16, 8, 8, matrix::<8, 4>),
    (0x1A, 16, 16, 4, matrix::<4, 8>),
    (0x3A, 16, 16, 4, matrix::<4, 4>),
    (0x5A, 16, 16, 2, |i, k| (i + 16 * k, i + 16 * k)),
    (0x7A, 16, 16, 4, |i, k| (i + k, k)),
    (0x02, 32, 16, 2, matrix::<2, 4>),
];

const AIE2P_MODES: [Mode; 15] = [
    (0x08, 8, 8, 8, matrix::<8, 8>),
    (0xC8, 8, 8, 8, matrix::<8, 16>),
    (0x28, 8, 8, 2, |i, k| (i + 64 * k, i + 64 * k)),
    (0x48, 8, 8, 8, |i, k| (i + 8 * k, i % 8 + 8 * k)),
    (0x88, 8, 8, 8, |i, k| (i + k, k)),
    (0x10, 16, 8, 4, matrix::<4, 8>),
    (0x30, 16, 8, 4, |i, k| (i / 16 * 16 + 4 * k + i % 4, 16 * k + i % 16)),
    (0x18, 16, 16, 2, matrix::<2, 8>),
    (0x38, 16, 16, 1, |i, _| (i, i)),
    (0x12, 16, 8, 8, matrix::<8, 8>),
    (0x1A, 16, 16, 4, matrix::<4, 8>),
    (0x3A, 16, 16, 4, |i, k| (i + 8 * k, i % 8 + 8 * k)),
    (0x5A, 16, 16, 2, |i, k| (i + 32 * k, i + 32 * k)),
    (0x7A, 16, 16, 4, |i, k| (i + k, k)),
    (0x02, 32, 16, 2, matrix::<2, 8>),
];

/// `source` multiplies the first `bytes` of x0 and of x2, and adds `N` bytes of accumulator 0.
fn check_shapes<const N: usize>(isa: Generation, modes: &[Mode], source: &str, bytes: usize) {
    let (mut noise, mut rig) = (Noise(6), Rig::empty(isa));
    let accumulator = source.split([' ', ',']).nth(1).unwrap();
    for &(mode, a_bits, b_bits, terms, shape) in modes {
        for signs in 0..4 {
            let (mut inputs, before) = (noise.value::<[[u8; 128]; 2]>(), noise.value::<[u8; N]>());
            rig.prepare(source).set("x0", inputs).set(accumulator, before);
            let after: [u8; N] = rig.set("r0", mode | signs << 8).finish().get(accumulator);

            inputs.iter_mut().for_each(|input| input[bytes..].fill(0));
            let a = lanes(&inputs[0], a_bits, signs & 2 != 0);
            let b = lanes(&inputs[1], b_bits, signs & 1 != 0);
            let bits = if mode & 2 == 0 { 32 } else { 64 };
            let pairs = lanes(&before, bits, true).into_iter().zip(lanes(&after, bits, true));
            for (lane, (before, after)) in pairs.enumerate() {
                let sum: i64 = (0..terms).map(|k| shape(lane, k)).map(|(i, j)| a[i] * b[j]).sum();
                let error = after.wrapping_sub(before).wrapping_sub(sum);
                assert_eq!(error << (64 - bits), 0, "{source}: {mode:#x}, {signs}, lane {lane}");
            }
        }
    }
}

#[test]
fn every_shape_with_every_sign() {
    check_shapes::<128>(Aie2, &AIE2_MODES, "vmac cm0, cm0, x0, x2, r0", 64);
    check_shapes::<256>(Aie2p, &AIE2P_MODES, "vmac dm0, dm0, x0, x2, r0", 64);
    check_shapes::<256>(Aie2p, &AIE2P_MODES, "vmac dm0, dm0, y0, y1, r0", 128);
}

#[test]
fn each_mnemonic_and_flag_combines_its_terms() {
    let mut rig = Rig::empty(Aie2);
    for (source, flags, expected) in [
        ("vmul cm0, x0, x1", 0, 6),
        ("vnegmul cm0, x0, x1", 0, -6),
        ("vmac cm0, cm0, x0, x1", 0, 106),
        ("vmsc cm0, cm0, x0, x1", 0, 94),
        ("vnegmac cm0, cm0, x0, x1", 0, -106),
        ("vnegmsc cm0, cm0, x0, x1", 0, -94),
        ("vaddmac cm0, cm0, cm1, x0, x1", 0, 126),
        ("vaddmsc cm0, cm0, cm1, x0, x1", 0, 114),
        ("vsubmac cm0, cm0, cm1, x0, x1", 0, 86),
        ("vsubmsc cm0, cm0, cm1, x0, x1", 0, 74),
        ("vadd cm0, cm0, cm1", 0, 120),
        ("vsub cm0, cm0, cm1", 0, 80),
        ("vnegadd cm0, cm0, cm1", 0, -120),
        ("vnegsub cm0, cm0, cm1", 0, -80),
        ("vneg cm0, cm0", 0, -100),
        ("vclr cm0\nvadd cm0, cm0, cm1", 0, 20),
        ("vaddmac cm0, cm0, cm1, x0, x1", 1, 26),
        ("vaddmac cm0, cm0, cm1, x0, x1", 1 << 10, (100 << 16) + 26),
        ("vaddmac cm0, cm0, cm1, x0, x1", 1 << 11, 114),
        ("vaddmac cm0, cm0, cm1, x0, x1", 1 << 12, -74),
        ("vaddmac cm0, cm0, cm1, x0, x1", 1 << 13, 86),
    ] {
        rig.prepare(&format!("{source}, r0")).set("x0", [[2i16; 32], [3; 32]]);
        rig.set("cm0", [[100; 32], [20; 32]]).set("r0", 0x38 | flags).finish();
        assert_eq!(rig.get::<[i32; 32]>("cm0"), [expected; 32], "{source} with {flags:#x}");
    }
}

#[test]
fn complex_products_conjugate() {
    let mut rig = Rig::empty(Aie2);
    // (1 + 2i)(3 + 4i), then with a, b and both conjugated.
    for (negated, product) in
        [(0x0A, [-5, 10]), (0xA0, [11, -2]), (0x50, [11, 2]), (0xFA, [-5, -10])]
    {
        rig.prepare("vmul cm0, x0, x2, r0\nvmul cm1, x1, x2, r1");
        rig.set("x0", [[1i16, 2]; 16]).set("x1", [[1, 2]; 8]).set("x2", [[3i16, 4]; 16]);
        rig.set("r0", 0x39A | negated << 16).set("r1", 0x322 | negated << 16).finish();
        assert_eq!(rig.get::<[[i64; 2]; 8]>("cm0"), [product.map(|part| 2 * part); 8]);
        assert_eq!(rig.get::<[[i64; 2]; 8]>("cm1"), [product; 8]);
    }
}

#[test]
fn bfloat_products_accumulate_in_single_precision() {
    let source =
        "vmac.f bml1, bml0, x0, x1, r0\nvnegmul.f bml2, x0, x1, r1\nvsub.f bml3, bml1, bml0, r0";
    let [a, b]: [[f32; 32]; 2] = [from_fn(|i| i as f32 - 9.5), from_fn(|i| 3.0 - i as f32)];
    let mut rig = Rig::new(Aie2, source);
    rig.set("x0", [a, b].map(|lanes| lanes.map(|lane| (lane.to_bits() >> 16) as u16)));
    rig.set("cm0", [0.25f32; 16]).set("r0", 0x1C).set("r1", 0x3C).finish();
    let product = from_fn(|lane| {
        (0..8).map(|k| matrix::<8, 4>(lane, k)).map(|(i, j)| a[i] * b[j]).sum::<f32>()
    });
    assert_eq!(rig.get::<[f32; 16]>("cm3"), product);
    assert_eq!(rig.get::<[f32; 16]>("cm1"), product.map(|sum| sum + 0.25));
    assert_eq!(rig.get::<[f32; 16]>("cm2"), from_fn(|i| -a[i] * b[i] - a[i + 16] * b[i + 16]));
}

#[test]
fn the_portable_version_gives_the_same_bits_as_the_fastest() {
    let portable = routine!(aie2::multiply::multiply_accumulate);
    compare_versions(&AIE2_MODES, portable, aie2::multiply::fastest);
    let portable = routine!(aie2p::multiply::multiply_accumulate);
    compare_versions(&AIE2P_MODES, portable, aie2p::multiply::fastest);
}

/// Those of `vmul`, `vmac` and `vmsc`.
const FACTORS: [[i8; 3]; 3] = [[0, 0, 1], [1, 0, 1], [1, 0, -1]];

fn compare_versions(modes: &[Mode], portable: Routine, fastest: fn([i8; 3]) -> Routine) {
    let (mut noise, mut file, mut arena) = (Noise(7), File::new(), Arena::new());
    for round in 0..4000 {
        let factors = FACTORS[round / 128 % 3];
        let parameter = aie2::multiply::parameter(factors, [false; 2]);
        // The extremes are where narrow arithmetic would overflow.
        let extreme =
            [[0x8000_u16; 128], [0x8080; 128], [0xFFFF; 128]].get(round / 16 % 8).copied();
        (0..5).for_each(|input| file.set(256 * input, extreme.unwrap_or_else(|| noise.value())));
        let flags = noise.word() & if round % 7 == 0 { 0x3F01 } else { 0x301 };
        file.set(512, modes[round % modes.len()].0 | flags);
        let [portable, fastest] = [portable, fastest(factors)]
            .map(|version| perform(version, parameter, &mut file, &mut arena));
        assert_eq!(portable, fastest);
    }
}

#[test]
fn each_float_product_for_this_host_gives_the_portable_bits_and_guesses() {
    let narrow = routine!(aie2::float::multiply_accumulate);
    let wide = routine!(aie2p::multiply::multiply_floats);
    let (mut noise, mut arena) = (Noise(8), Arena::new());
    for round in 0..900 {
        let factors = FACTORS[round % 3];
        let (mode, versions) = match round / 3 % 3 {
            2 => (0x3C, [wide, aie2p::multiply::fastest_for_floats(factors)]),
            form => ([0x1C, 0x3C][form], [narrow, aie2::float::fastest(factors)]),
        };
        // The least exponents of the factors and of the sums, and how far they spread: any at all,
        // like sizes, sizes far apart, and results at either end of the normal numbers.
        let (factor, sum, spread) =
            [(0, 0, 256), (125, 125, 4), (100, 100, 50), (52, 0, 14), (187, 251, 4)][round / 9 % 5];
        let mut number = |least: u32| {
            let exponent = least + noise.word() % spread;
            let bits = noise.word() & 0x807F_FFFF | exponent << 23;
            if noise.word().is_multiple_of(8) { bits & 1 << 31 } else { bits }
        };
        let vectors: [[u16; 128]; 2] = from_fn(|_| from_fn(|_| (number(factor) >> 16) as u16));
        let sums: [u32; 64] = from_fn(|_| number(sum));
        let is_wide = [(); 2].map(|()| noise.word().is_multiple_of(2));
        let configuration = mode | noise.word() & if round % 7 == 0 { 0x3B01 } else { 1 };
        let [portable, fastest] = versions.map(|version| {
            let (mut file, parameter) = (File::new(), aie2::multiply::parameter(factors, is_wide));
            file.set(0, vectors);
            file.set(512, configuration);
            file.set(768, sums);
            let bits = perform(version, parameter, &mut file, &mut arena);
            (bits, [Guess::FloatSum, Guess::FloatSpecials].map(|it| file.has_guessed(it)))
        });
        assert_eq!(portable, fastest, "round {round}");
    }
}
