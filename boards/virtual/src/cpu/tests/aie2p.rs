//! What AIE2P adds to the scalar and vector units, and the forms that stop a core.

use std::array::from_fn;

use aie_isa::Generation::Aie2p;

use super::aie2_vector::lanes;
use super::*;

pub(super) fn bfloat(value: f32) -> u16 {
    (value.to_bits() >> 16) as u16
}

#[test]
fn scalar_operations() {
    let float = |value: f32| value.to_bits() as i32;
    check_scalars(
        Aie2p,
        &[
            ("mova r3, #100\nmac r3, r3, r1, r2", 6, -7, 58),
            ("mova r3, #100\nmsc r3, r3, r1, r2", 6, -7, 142),
            ("popcount r3, r1", -2, 0, 31),
            ("movs p1, r1\nmov r3, p1", 0x12_3456, 0, 0x2_3456),
            ("mov sp, r1\npaddxm [sp], #-128\nmov r3, sp", 0x7_0400, 0, 0x7_0380),
            ("mov eh3, r1\nvmov ex4, ex3\nmov r3, eh4", -5, 0, -5),
            ("inv r3, r1", float(8.0), 0, float(0.125)),
            ("invsqrt r3, r1", float(16.0), 0, float(0.25)),
            ("mov s2, r2\nmov r3, r1.fx2flt, s2", -20, 3, float(-2.5)),
            ("mov s3, r2\nmov r3, r1.flt2fx, s3", float(-2.5), 3, -20),
            ("mov s2, r2\nmov s3, #4\nsqrt r3.flt2fx, s3, r1.fx2flt, s2", 25, 2, 40),
            ("mov r1, srssign1\nmov r2, srssign0\nsub r3, r1, r2", 0, 0, 1),
        ],
    );
}

#[test]
fn control_registers_choose_the_widths_of_conversions() {
    let (mut rig, x) = (Rig::empty(Aie2p), Noise(3).value::<[u8; 64]>());
    for (ratio, register, mode, narrow) in
        [("2x", "cml0", 0, 16), ("2x", "cml0", 1, 32), ("4x", "dm0", 0, 8), ("4x", "dm0", 1, 16)]
    {
        for sign in 0..2 {
            let source = format!(
                "movx crupsmode, #{mode}\nmovx crsrsmode, #{mode}\nmov s0, #3\n\
                 vups.{ratio} {register}, x0, s0, upssign{sign}\n\
                 vsrs.{ratio} x1, {register}, s0, srssign{sign}"
            );
            rig.prepare(&source).set("x0", x).finish();
            let wide = lanes(&rig.get::<[u8; 256]>("dm0"), 32 << mode, true);
            let shifted: Vec<_> = lanes(&x, narrow, sign == 1).iter().map(|x| x << 3).collect();
            assert_eq!(wide[..shifted.len()], shifted, "{source}");
            assert_eq!(rig.get::<[u8; 64]>("x1"), x, "{source}");
        }
    }
    for (size, bits) in [(0, 4), (1, 8)] {
        let source = format!(
            "movx crunpacksize, #{size}\nmovx crpacksize, #{size}\n\
             vunpack y1, x0, unpacksign1\nvpack x1, y1, packsign1"
        );
        rig.prepare(&source).set("x0", x).finish();
        assert_eq!(lanes(&rig.get::<[u8; 128]>("x2"), 2 * bits, true), lanes(&x, bits, true));
        assert_eq!(rig.get::<[u8; 64]>("x1"), x);
    }
}

#[test]
fn a_sign_register_decides_a_comparison() {
    let mut rig = Rig::empty(Aie2p);
    for (sign, larger, mask) in [(0, -1, 0), (1, 1, u32::MAX)] {
        rig.prepare(&format!("vmax_lt.16 x2, r16, x0, x1, vaddsign{sign}"));
        rig.set("x0", [[-1i16; 32], [1; 32]]).finish();
        assert_eq!((rig.get("x2"), rig.get("r16")), ([larger as i16; 32], mask));
    }
}

#[test]
fn shuffles_and_broadcasts() {
    let (mut rig, input) = (Rig::empty(Aie2p), from_fn::<u16, 64, _>(|lane| lane as u16));
    type Source = fn(usize) -> usize;
    let cases: [(&str, u32, Source); 7] = [
        ("vshuffle x2, x0, x1, r29", 52, |lane| lane % 8 * 8 + lane / 8),
        ("vshuffle x2, x0, x1, r29", 53, |lane| lane % 8 * 8 + lane / 8 + 4),
        ("vshuffle x2, x0, x1, r29", 50, |lane| [0, 2, 4, 6, 1, 3, 5, 7][lane / 4] * 4 + lane % 4),
        ("vshuffle x2, x0, x1, r29", 54, |lane| (31 - lane) ^ 1),
        ("vshuffle x2, x0, x1, r29", 3, |lane| 2 * lane + 1),
        ("vextbcst.128 x2, x1, #2", 0, |lane| 48 + lane % 8),
        ("mova r0, #3\nvextbcstshfl.64 x2, x0, r0, r29", 28, |lane| 12 + lane / 8),
    ];
    for (source, mode, expected) in cases {
        rig.prepare(source).set("x0", input).set("r29", mode).finish();
        assert_eq!(rig.get::<[u16; 32]>("x2"), from_fn(|lane| expected(lane) as u16), "{mode}");
    }
    // Interleaving blocks of eight takes their exponents along.
    rig.prepare("vshuffle ex2, ex0, ex1, r29").set("x0", input).set("r29", 0xA00 | 14);
    rig.set("e0", *b"abcdefgh").set("e1", *b"ABCDEFGH").finish();
    assert_eq!(rig.get::<[u8; 8]>("e2"), *b"aAbBcCdD");
    assert_eq!(rig.get::<[u16; 12]>("x2"), [0, 1, 2, 3, 32, 33, 34, 35, 4, 5, 6, 7]);
}

#[test]
fn the_non_linear_functions_say_that_they_are_exact() {
    let mut rig = Rig::new(Aie2p, "vexp2 wl0, bmll0\nvtanh wh0, bmlh0");
    let saturating: [f32; 16] = from_fn(|lane| [-20.0, 0.0, 20.0, 0.5][lane % 4]);
    rig.set("dm0", [from_fn(|lane| lane as f32 - 8.0), saturating]).finish();
    let [powers, tangents]: [[u16; 16]; 2] = rig.get("x0");
    assert_eq!(powers, from_fn(|lane| bfloat(2f32.powi(lane as i32 - 8))));
    assert_eq!(tangents[..4], [-1.0, 0.0, 1.0, 0.462_890_63].map(bfloat));
    assert!(rig.incidents().contains("silicon approximates"), "{}", rig.incidents());
}

#[test]
fn the_cascade_fills_or_adds_to_a_quarter_of_an_accumulator() {
    let mut rig = Rig::new(Aie2p, "vmov mcd, x0\nvmov mcd, x1\nvmov mcd, x0");
    rig.set("x0", [[5; 16], [70; 16]]).run().at(2, 2);
    rig.prepare("vmov.1 dm0, scd\nvadd dm0, dm0, scd[r31++], r0\nvadd dm0, dm0, scd[r31], r0");
    rig.set("r31", 1).finish();
    assert_eq!(rig.get::<[[i32; 16]; 4]>("dm0"), [[0; 16], [75; 16], [5; 16], [0; 16]]);
}

#[test]
fn what_no_source_describes_stops_the_core_by_name() {
    for source in [
        "vldb.popx.512 x0, [p0, lf0, r24]",
        "vlda.pop.640 qx0, [p0, lf0, r24]",
        "vmul dm0, x0, qx0, r0",
        "vshift.align x0, x1, s0, x2, r30",
    ] {
        let mut rig = Rig::new(Aie2p, source);
        assert_ne!(rig.run().read(STATUS) & ERROR_HALT, 0, "{source}");
        assert!(rig.incidents().contains(source), "{}", rig.incidents());
    }
    let mut rig = Rig::new(Aie2p, "vmul.f dm0, x0, x1, r0");
    assert!(rig.set("r0", 0x1C).run().incidents().contains("configuration 0x1c"));
}
