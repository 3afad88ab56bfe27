//! AIE2's lane operations, permutations and conversions.

use std::array::from_fn;

use aie_isa::Generation::Aie2;

use super::*;

/// The lanes of `bytes`, each `bits` wide.
pub(super) fn lanes(bytes: &[u8], bits: usize, signed: bool) -> Vec<i64> {
    let lane = |index: usize| {
        let bit = |at: usize| i64::from(bytes[at / 8] >> (at % 8) & 1);
        let value = (0..bits).fold(0, |value, at| value | bit(index * bits + at) << at);
        if signed { value << (64 - bits) >> (64 - bits) } else { value }
    };
    (0..bytes.len() * 8 / bits).map(lane).collect()
}

/// Random vectors with some equal lanes and some zeros.
fn operands() -> [[u8; 64]; 2] {
    let [mut a, mut b] = Noise(5).value::<[[u8; 64]; 2]>();
    b[..8].copy_from_slice(&a[..8]);
    a[8..16].fill(0);
    [a, b]
}

#[test]
fn lane_arithmetic_at_every_width_and_sign() {
    type LaneFn = fn(i64, i64, bool) -> (i64, bool);
    let cases: [(&str, LaneFn); 14] = [
        ("vadd.N x2, x0, x1", |a, b, _| (a + b, false)),
        ("vsub.N x2, x0, x1", |a, b, _| (a - b, false)),
        ("vsel.N x2, x0, x1, IN", |a, b, chosen| (if chosen { b } else { a }, false)),
        ("vaddsub.N x2, x0, x1, IN", |a, b, chosen| (if chosen { a - b } else { a + b }, false)),
        ("veqz.N OUT, x0", |a, _, _| (0, a == 0)),
        ("vlt.dN OUT, x0, x1", |a, b, _| (0, a < b)),
        ("vge.dN OUT, x0, x1", |a, b, _| (0, a >= b)),
        ("vmax_lt.dN x2, OUT, x0, x1", |a, b, _| (a.max(b), a < b)),
        ("vmin_ge.dN x2, OUT, x0, x1", |a, b, _| (a.min(b), a >= b)),
        ("vsub_lt.dN x2, OUT, x0, x1", |a, b, _| (a - b, a < b)),
        ("vmaxdiff_lt.dN x2, OUT, x0, x1", |a, b, _| ((a - b).max(0), a < b)),
        ("vabs_gtz.dN x2, OUT, x0", |a, _, _| (a.abs(), a > 0)),
        ("vbneg_ltz.sN x2, OUT, x0", |a, _, _| (!a, a < 0)),
        ("vneg_gtzN x2, OUT, x0", |a, _, _| (-a, a > 0)),
    ];
    let ([a, b], choice, mut rig) = (operands(), 0x9E37_79B9_7F4A_7C15_u64, Rig::empty(Aie2));
    for (template, lane) in cases {
        for (bits, control) in [(8, 0), (8, 1), (16, 0), (16, 1), (32, 0), (32, 1)] {
            let [input, output] = if bits == 8 { ["r19:r18", "r17:r16"] } else { ["r18", "r16"] };
            let source = template.replace("IN", input).replace("OUT", output);
            rig.prepare(&source.replace('N', &bits.to_string())).set("x0", [a, b]);
            rig.set("r18", choice as u32).set("r19", (choice >> 32) as u32);
            let result: [u8; 64] = rig.set("cr", control << 13).finish().get("x2");
            let mask = u64::from(rig.get::<u32>("r17")) << 32 | u64::from(rig.get::<u32>("r16"));

            let signed = control == 1 || !template.contains(".d");
            let [a, b, result] = [a, b, result].map(|bytes| lanes(&bytes, bits, signed));
            for k in 0..512 / bits {
                let (value, bit) = lane(a[k], b[k], choice >> k & 1 == 1);
                let actual = ((result[k] - value) % (1 << bits), mask >> k & 1 == 1);
                assert_eq!(actual, (0, bit), "{template} on {bits} bits, lane {k}");
            }
        }
    }
    rig.prepare("vband x2, x0, x1\nvbor x3, x0, x1").set("x0", [[12u8; 64], [10; 64]]).finish();
    assert_eq!(rig.get::<[[u8; 64]; 2]>("x2"), [[8; 64], [14; 64]]);
}

#[test]
fn shuffles_are_the_documented_transposes() {
    // The first mode, the element's bits, and the rows and columns.
    let two_inputs = "0:8,64,2 2:16,32,2 4:32,16,2 6:64,8,2 8:128,4,2 10:256,2,2 12:128,2,4 \
        14:64,2,8 16:32,2,16 18:16,2,32 20:8,2,64 22:512,1,2 24:16,16,4 26:16,4,16 30:32,8,4 32:32,4,8";
    let one_input = "28:16,8,4 29:16,4,8 34:32,4,4 35:8,8,8 36:8,16,4 37:8,4,16 44:16,16,2 45:16,2,16 \
        39:16,4,4 40:16,4,2 41:16,2,4 42:16,8,2 43:16,2,8 46:8,8,4 47:8,4,8";
    let (input, mut rig) = (from_fn::<u8, 128, _>(|byte| byte as u8), Rig::empty(Aie2));
    let mut shuffle = |mode: usize| {
        rig.prepare("vshuffle x2, x0, x1, r0").set("x0", input).set("r0", mode as u32);
        rig.finish().get::<[u8; 64]>("x2")
    };
    for case in two_inputs.split_whitespace().chain(one_input.split_whitespace()) {
        let numbers: Vec<usize> = case.split([':', ',']).map(|n| n.parse().unwrap()).collect();
        let [mode, bits, rows, columns] = numbers[..] else { panic!("{case}") };
        let elements: Vec<_> = input.chunks(bits / 8).take(rows * columns).collect();
        let by_column = (0..columns).flat_map(|first| elements.iter().skip(first).step_by(columns));
        let transposed: Vec<u8> = by_column.flat_map(|element| element.to_vec()).collect();
        for (half, expected) in transposed.chunks(64).enumerate() {
            assert_eq!(&shuffle(mode + half)[..expected.len()], expected, "mode {}", mode + half);
        }
    }
    assert_eq!(shuffle(38)[..8], [2, 3, 0, 1, 6, 7, 4, 5]);
}

#[test]
fn single_lanes_move_and_vectors_shift() {
    let source = "
        vbcst.16 x2, r1
        vextbcst.32 x3, x0, #3
        vinsert.8 x4, x0, r29, r1
        vpush.lo.16 x5, r1, x0
        vpush.hi.64 x6, x0, r17:r16
        vshift x7, x0, x1, r16
        vextract.s8 r2, x1, r16
        vextract.d8 r3, x1, r16
        vextract.s64 r19:r18, x0, r17";
    let input = from_fn::<u8, 128, _>(|byte| 2 * byte as u8);
    let mut rig = Rig::new(Aie2, source);
    rig.set("x0", input).set("r1", 0x1_2345).set("r29", 2).set("r16", 5).set("r17", 1).finish();
    assert_eq!(rig.get::<[u16; 32]>("x2"), [0x2345; 32]);
    assert_eq!(rig.get::<[[u8; 4]; 16]>("x3"), [[24, 26, 28, 30]; 16]);
    assert_eq!(rig.get::<[u8; 4]>("x4"), [0, 2, 0x45, 6]);
    assert_eq!(rig.get::<[u8; 64]>("x5")[..], [&[0x45, 0x23], &input[..62]].concat());
    assert_eq!(rig.get::<[u8; 64]>("x6")[..], [&input[8..64], &[5, 0, 0, 0, 1, 0, 0, 0]].concat());
    assert_eq!(rig.get::<[u8; 64]>("x7"), input[5..69]);
    assert_eq!(rig.scalars("r2 r3 r18 r19"), [138 - 256, 138, 0x1614_1210, 0x1E1C_1A18]);
    assert_eq!(rig.incidents().lines().count(), 1, "only `vpush.hi` is a guess");
}

#[test]
fn every_upshift_is_undone_by_its_narrowing() {
    let ([input, _], mut rig) = (operands(), Rig::empty(Aie2));
    for (wide, narrow, accumulator, vector) in [
        (32, 8, "cm0", "wl"),
        (32, 16, "bml0", "wl"),
        (32, 16, "cm0", "x"),
        (64, 16, "cm0", "wl"),
        (64, 32, "bml0", "wl"),
        (64, 32, "cm0", "x"),
    ] {
        let bytes = if vector == "x" { 64 } else { 32 };
        for sign in ["d", "s"] {
            let (up, down) = (format!("s{wide}.{sign}{narrow}"), format!("{sign}{narrow}.s{wide}"));
            let mut sources = vec![format!(
                "vups.{up} {accumulator}, {vector}0, s0\nvsrs.{down} {vector}1, {accumulator}, s0"
            )];
            sources.extend((bytes == 32).then(|| {
                format!(
                    "vst wl0, [p0, #0]\nvlda.ups.{up} {accumulator}, s0, [p0, #0]
                vst.srs.{down} {accumulator}, s0, [p0, #32]\nvlda wl1, [p0, #32]"
                )
            }));
            for source in sources {
                rig.prepare(&source).set("x0", input).set("s0", 5).set("p0", 0x7_0000).set("cr", 1);
                let shifted =
                    lanes(&input[..bytes], narrow, sign == "s").into_iter().map(|v| v << 5);
                let widened = lanes(&rig.finish().get::<[u8; 128]>("cm0"), wide, true);
                assert!(
                    shifted.zip(widened).all(|(expected, actual)| expected == actual),
                    "{source}"
                );
                assert_eq!(rig.get::<[u8; 64]>("x1")[..bytes], input[..bytes], "{source}");
            }
        }
    }
    assert_eq!(rig.incidents(), "");
}

#[test]
fn narrowing_rounds_and_saturates() {
    let mut rig = Rig::empty(Aie2);
    let mut narrowed = |form: &str, shift: u32, control: u32| {
        rig.prepare(&format!("vsrs.{form}.s32 wl0, cm0, s0")).set("s0", shift).set("cr", control);
        rig.set("cm0", [-10, -6, -1, 1, 6, 10, -4001, 4001]).finish().get::<[i8; 8]>("x0")
    };
    for (mode, expected) in [
        (0, [-3, -2, -1, 0, 1, 2]),
        (1, [-2, -1, 0, 1, 2, 3]),
        (2, [-2, -1, 0, 0, 1, 2]),
        (3, [-3, -2, -1, 1, 2, 3]),
        (8, [-3, -2, 0, 0, 1, 2]),
        (9, [-2, -1, 0, 0, 2, 3]),
        (10, [-2, -1, 0, 0, 1, 2]),
        (11, [-3, -2, 0, 0, 2, 3]),
        (12, [-2, -2, 0, 0, 2, 2]),
        (13, [-3, -1, 0, 0, 1, 3]),
    ] {
        assert_eq!(narrowed("s8", 2, mode << 2)[..6], expected, "mode {mode}");
    }
    assert_eq!(narrowed("s8", 0, 0)[6..], [95, -95]);
    assert_eq!(narrowed("s8", 0, 1)[6..], [-128, 127]);
    assert_eq!(narrowed("s8", 0, 3)[6..], [-127, 127]);
    assert_eq!(narrowed("d8", 0, 1)[6..], [0, -1]);
    assert_eq!(narrowed("s8", 62, 1), [-40, -24, -4, 4, 24, 40, -128, 127]);
}

#[test]
fn lanes_pack_and_unpack() {
    let ([input, _], mut rig) = (operands(), Rig::empty(Aie2));
    for (sign, bits) in [("s", 8), ("d", 8), ("s", 4), ("d", 4)] {
        let (narrow, wide, signed) =
            (format!("{sign}{bits}"), format!("{sign}{}", 2 * bits), sign == "s");
        let source = format!(
            "vpack.{narrow}.{wide} wl1, x0\nvunpack.{wide}.{narrow} x2, wl1
            vst.pack.{narrow}.{wide} x0, [p0, #0]\nvldb.unpack.{wide}.{narrow} x3, [p0, dj0]"
        );
        rig.prepare(&source).set("x0", input).set("p0", 0x7_0000).set("cr", 1).finish();
        let min = if signed { -1 << (bits - 1) } else { 0 };
        let mut expected = lanes(&input, 2 * bits, signed);
        expected.iter_mut().for_each(|lane| *lane = (*lane).clamp(min, min + (1 << bits) - 1));
        assert_eq!(lanes(&rig.get::<[u8; 32]>("x1"), bits, signed), expected, "{source}");
        assert_eq!(lanes(&rig.get::<[u8; 128]>("x2"), 2 * bits, signed), expected.repeat(2));
    }
}

#[test]
fn bfloat_converts_and_compares() {
    let source = "
        vconv.bf16.fp32 wl0, bml0
        mov crrnd, #12
        vst.conv.bf16.fp32 bml0, [p0, #0]
        vlda.conv.fp32.bf16 bml1, [p0, #0]
        vconv.fp32.bf16 bml2, wl0
        vfloor.s32.bf16 x1, wl0, s0
        vmax_lt.bf16 x2, r16, x0, x3";
    let mut rig = Rig::new(Aie2, source);
    rig.set("cm0", [257.5f32, -257.0, 1.5, -1.5]).set("p0", 0x7_0000).finish();
    assert_eq!(rig.get::<[f32; 4]>("cm2"), [256.0, -258.0, 1.5, -1.5]);
    assert_eq!(rig.get::<[f32; 4]>("cm1"), [258.0, -256.0, 1.5, -1.5]);
    assert_eq!(rig.get::<[i32; 4]>("x1"), [256, -258, 1, -2]);
    assert_eq!((rig.get::<[u16; 4]>("x2"), rig.get("r16")), ([0x4380, 0, 0x3FC0, 0], 0b1010_u32));
}

#[test]
fn a_broadcast_is_shuffled_with_zeros() {
    let mut rig = Rig::empty(Aie2);
    for (mode, half) in [(2u32, 0x5678u16), (3, 0x1234)] {
        rig.prepare("vbcstshfl.32 x2, r0, r29").set("r0", 0x1234_5678u32).set("r29", mode);
        assert_eq!(rig.finish().get::<[[u16; 16]; 2]>("x2"), [[half; 16], [0; 16]]);
    }
}

#[test]
fn each_shuffle_for_this_host_gives_the_portable_bits() {
    use crate::cpu::aie2::shuffle::{AIE2P_MODES, fastest, portable};
    use crate::cpu::chain::routine;
    let (mut file, mut arena) = (File::new(), Arena::new());
    file.set(0, std::array::from_fn::<u8, 128, _>(|byte| byte as u8 + 1));
    for mode in 0..AIE2P_MODES {
        file.set(512, mode);
        file.set(256, file.get::<[u8; 64]>(64));
        let [expected, found] = [routine!(portable), fastest()]
            .map(|it| perform(it, AIE2P_MODES, &mut file, &mut arena));
        assert_eq!(expected, found, "mode {mode}");
    }
}
