//! Each family of AIE1 operations.

use std::array::from_fn;

use aie_isa::Generation::Aie1;

use super::*;

#[test]
fn scalar_arithmetic() {
    let float = |value: f32| value.to_bits() as i32;
    check_scalars(
        Aie1,
        &[
            ("add r3, r1, r2", i32::MAX, 1, i32::MIN),
            ("add r3, r1, #-64", 4, 0, -60),
            ("sub r3, r1, r2", 3, 5, -2),
            ("add r4, r1, r2\nadc r3, r0, r0", -1, 1, 1),
            ("sub r4, r1, r2\nsbc r3, r0, r0", 1, 2, -1),
            ("mul r3, r1, r2", -3, 5, -15),
            ("and r3, r1, r2", 12, 10, 8),
            ("or r3, r1, r2", 12, 10, 14),
            ("xor r3, r1, r2", 12, 10, 6),
            ("eq r3, r1, r2", 4, 4, 1),
            ("ne r3, r1, r2", 4, 4, 0),
            ("lt r3, r1, r2", -1, 0, 1),
            ("ltu r3, r1, r2", -1, 0, 0),
            ("ge r3, r1, r2", -1, 0, 0),
            ("geu r3, r1, r2", -1, 0, 1),
            ("eqz r3, r1", 0, 9, 1),
            ("nez r3, r1", 7, 7, 1),
            ("lshl r3, r1, r2", 3, 4, 48),
            ("lshl r3, r1, r2", -16, -28, 15),
            ("ashl r3, r1, r2", -16, -2, -4),
            ("abs r3, r1", -9, 0, 9),
            ("clb r3, r1", 255, 0, 24),
            ("se.8 r3, r1", 0x180, 0, -128),
            ("ze.8 r3, r1", 0x180, 0, 128),
            ("se.16 r3, r1", 0x1_8000, 0, -32768),
            ("ze.16 r3, r1", 0x1_8000, 0, 32768),
            ("ite_nez r3, r1, r2, r0", 1, 2, 2),
            ("ite_eqz r3, r1, r2, r0", 1, 2, 1),
            ("mov.u20 r3, #0xfffff\nmovt.s12 r3, #-2", 0, 0, 0xFFEF_FFFF_u32 as i32),
            ("mov.s20 r3, #-5", 0, 0, -5),
            ("mov m0, r1\nmov r3, m0", 0x8_0000, 0, -0x8_0000),
            ("mov p0, r1\nmov r3, p0", -1, 0, 0xF_FFFF),
            ("mov r3, r1[4]", 16, 0, 1),
            ("mov r3[4], r1[0]", 3, 0, 16),
            ("add s0, r1, #1\nmov r3, s0", 64 + 2, 0, 3),
            ("mov s2, r2\nmov r3, r1.fx2flt, s2", 6, 2, float(1.5)),
            ("mov s3, r2\nmov r3, r1.flt2fx, s3", float(1.5), 2, 6),
            ("sqrt r1, r2\nmov r3, r1", 0, float(9.0), float(3.0)),
            ("invsqrt r1, r2.fx2flt, s2\nmov r3, r1", 0, 4, float(0.5)),
            ("inv r1.flt2fx, s3, r2\nmov r3, r1", 0, float(0.125), 8),
            ("beqz r1, #out\nmov r3, r2\nout:", 0, 5, 0),
            ("mov.u20 cb0, #out\nja cb0\nmov r3, r2\nout:", 0, 5, 0),
            ("mov.u20 cb1, #top\ntop: add r3, r3, r2\njnzd r1, r1, cb1", 3, 5, 20),
        ],
    );
}

#[test]
fn address_modes_and_widths() {
    let source = "
        mov.u20 p0, #table
        mov.u20 sp, #table + 32
        mov.s12 cs1, #8
        mov.s12 m2, #-4
        lda r0, [p0], #12
        ldb r1, [p0], m2
        lda r2, [p0, cs1]
        lda r3, [sp, #-4]
        lda.spil r8, [sp, #-8]
        mov.u20 p1, #narrow
        lda.s8 r4, [p1]
        lda.u8 r5, [p1]
        lda.s16 r6, [p1]
        lda.u16 r7, [p1], #2
        st.s8 r1, [p1]
        st r3, [sp], #32
        padda [p0], #8
        vlda wr0, [p0]
        vst wr0, [sp], #0
        .data
        table: .word 10, 11, 12, 13, 14, 15, 16, 17
        pushed: .zero 32
        copy: .zero 32
        narrow: .word 0xAAAA8182";
    let mut rig = Rig::new(Aie1, source);
    let loaded = rig.finish().scalars("r0 r1 r2 r3 r8 r4 r5 r6 r7");
    assert_eq!(loaded, [10, 13, 14, 17, 16, -0x7E, 0x82, -0x7E7E, 0x8182]);
    assert_eq!(rig.data::<u32>("narrow"), 0xAA0D_8182);
    assert_eq!(rig.data::<[u32; 8]>("copy"), [14, 15, 16, 17, 17, 0, 0, 0]);
    assert!(!rig.incidents().contains("aligned"), "256 bits need only 128-bit alignment");
}

#[test]
fn windows_reach_the_neighbours_of_odd_and_even_rows() {
    let source = "st r0, [p0], m0\nst r1, [p0], m0\nst r2, [p0], m0\nst r3, [p0]";
    for (row, sides) in
        [(3, [(2, 2), (1, 3), (2, 4), (2, 3)]), (4, [(2, 3), (2, 4), (2, 5), (3, 4)])]
    {
        let mut rig = Rig::empty(Aie1);
        rig.at(2, row).prepare(source).set("p0", 0x2_0010).set("m0", 0x8000);
        rig.set("r0", 1).set("r1", 2).set("r2", 3).set("r3", 4).finish();
        assert_eq!(sides.map(|(col, row)| rig.at(col, row).read(0x10)), [1, 2, 3, 4]);
    }
}

#[test]
fn a_lock_without_a_value_ignores_it() {
    let mut rig =
        Rig::new(Aie1, "acq #48, #0, r1\nrel #48, #0, r1\nacq r2, #1, r0\nlast: acq #48, #0, r0");
    rig.set("r1", 1).set("r2", 48).run();
    assert_eq!(rig.get::<u32>("pc"), rig.label("last"));
}

#[test]
fn streams_carry_words_and_report_in_mc0() {
    let source = "
        mov0 r5, ss.md0[8].nb
        mov r6, mc0
        pkthd ms.md0[10], r1, #2, #0
        movs ms.md0[10].nb, r1, #1
        mov0 r2, ss.md0[8]
        mov0 r3, ss.md0[8].nb";
    for stream in 0..2 {
        let mut rig = Rig::new(Aie1, source);
        rig.loop_stream_back(stream).set("md0", stream * 0x500).set("r1", 9).finish();
        let header = 2 << 21 | 3 << 16 | 2 << 12 | 9 | 1 << 31;
        assert_eq!(
            rig.scalars("r6 r2 r3 mc0"),
            [0, header, 9, (1 << 7 | 1 << 5 | 1 << 1) << stream]
        );
    }
}

/// A core with random lanes in ya, c1 picking lane k for lane k, and `configuration` in c0.
fn vector_rig(source: &str, configuration: u64) -> (Rig, [i32; 32]) {
    let (mut rig, lanes) = (Rig::new(Aie1, source), Noise(3).value::<[i32; 32]>());
    rig.set("wr0", lanes).set("cl0", configuration as u32).set("ch0", (configuration >> 32) as u32);
    rig.set("cl1", 0x7654_3210).set("ch1", 0xFEDC_BA98_u32).set("r1", 3).set("r2", 16);
    (rig, lanes)
}

#[test]
fn products_accumulate_in_80_bits() {
    let operands = "bm1, ya.s32, r1, c1, r0, wc1.s32, #2, c1";
    let source = format!(
        "vmul.80 {operands}, c0\nvmac.80 {operands}, c0\nvmac.80 {operands}, c0
        vmac.80 {operands}, c2\nvmovs.80.srss wd0, bm1, s0\nvst.80.srss bm1, s1, [p0]"
    );
    let ((mut rig, x), z) = (vector_rig(&source, 0x10_0000), Noise(4).value::<[i32; 8]>());
    rig.set("cl2", 0x10_0000).set("ch2", 0x2_0000).set("s0", 1).set("s1", 41).set("p0", 0x3_8000);
    let sums: [i128; 8] = from_fn(|k| 2 * i128::from(x[3 + k]) * i128::from(z[(2 + k) % 8]));
    assert_eq!(rig.set("wc1", z).finish().get::<[i32; 8]>("wd0"), sums.map(|sum| sum as i32));
    assert_eq!(rig.read_value::<[i32; 8]>(0), sums.map(|sum| (sum >> 40) as i32));

    let source = "vmac.80 bm0, yd.s32, r1, c1, r0, c1, c0\nvmovs.80.srss wc0, bm0, s0";
    let (mut rig, x) = vector_rig(source, 0x18_4000);
    let products = rig.set("wd0", [5; 16]).set("s0", 1).finish().get::<[i32; 8]>("wc0");
    assert_eq!(products, from_fn(|k| x[16 + k].wrapping_mul(5)));
}

#[test]
fn narrowing_rounds_and_saturates_as_md0_says() {
    let source = "vmul.80 bm0, ya.s32, r0, c1, r0, wc0.s32, #0, c2, c0\nvmovs.80.srss wd0, bm0, s0";
    let narrowed = |modes: u32, z: i32| {
        let (mut rig, _) = vector_rig(source, 0);
        rig.set("wr0", [-10, -6, -1, 1, 6, 10, 11, i32::MIN]).set("wc0", z).set("s0", 3);
        rig.set("md0", modes).finish().get::<[i32; 8]>("wd0")
    };
    let expected = [
        [-3, -2, -1, 0, 1, 2, 2],
        [-2, -1, 0, 1, 2, 3, 3],
        [-2, -1, 0, 0, 2, 3, 3],
        [-3, -2, 0, 0, 1, 2, 3],
        [-3, -2, 0, 0, 2, 3, 3],
        [-2, -1, 0, 0, 1, 2, 3],
        [-2, -2, 0, 0, 2, 2, 3],
        [-3, -1, 0, 0, 1, 3, 3],
    ];
    for (mode, expected) in (0..).zip(expected) {
        assert_eq!(narrowed(mode << 1, 1)[..7], expected, "mode {mode}");
    }
    assert_eq!([0, 1, 0x81].map(|modes| narrowed(modes, 8)[7]), [0, i32::MIN, -i32::MAX]);
}

#[test]
fn lanes_add_compare_and_select() {
    type LaneFn = fn(i32, i32) -> i32;
    let compare = "vcmp xc, r3, ya.s32, r0, c1, r2, c1, c0";
    for (configuration, lane) in [
        (0x1_0000_0000_C000, i32::wrapping_add as LaneFn),
        (0x1_0000_0001_C000, i32::wrapping_sub),
        (0x1_0000_0201_C000, i32::min),
        (0x1_0000_0281_C000, i32::max),
    ] {
        let (mut rig, x) = vector_rig(compare, configuration);
        assert_eq!(rig.finish().get::<[i32; 16]>("wc0"), from_fn(|k| lane(x[k], x[16 + k])));
    }
    let source = format!("{compare}\nvsel xd, ya.s32, r0, c1, r2, c1, c2, r3");
    let (mut rig, x) = vector_rig(&source, 0x1_0000_0099_C000);
    rig.set("cl2", 0x181_C000).set("ch2", 0x1_0000).finish();
    assert_eq!(rig.get::<[i32; 16]>("wd0"), from_fn(|k| x[k].max(x[16 + k])));
}

#[test]
fn single_lanes_move() {
    let source = "vupd.32 vl0[2], r1\nvshl0.32 wr0, r2\nvext.32 r3, vl0[3]\nvmov xd, xa
        vupd.16 vl4[1], r1\nvshl0.16 vl4, r2\nvext.16 r4, vl4[2]";
    let (mut rig, x) = vector_rig(source, 0);
    let expected = [16, x[0], x[1], 3, x[3], x[4], x[5], x[6], x[8]];
    assert_eq!(rig.finish().get::<[i32; 9]>("wd0"), expected);
    assert_eq!(rig.scalars("r3 r4"), [3, 3]);
    assert_eq!(rig.get::<[i16; 4]>("wc0"), [16, 0, 3, 0]);
}
