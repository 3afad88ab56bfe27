//! AIE2's scalar unit, addressing, locks, streams and cascade.

use aie_isa::Generation::Aie2;

use super::*;

#[test]
fn scalar_arithmetic() {
    let divide = format!("mov r31, r1\n{}mov r3, r31", "divs r4, r31, r4, r2\n".repeat(32));
    check_scalars(
        Aie2,
        &[
            ("add r4, r1, r2\nadd.nc r4, r0, #1\nadc r3, r0, r0", -1, 1, 1),
            ("sub r4, r1, r2\nsbc r3, r0, r0", 1, 2, -1),
            ("add.nc s0, r1, #2\nmov r3, s0", 63, 0, 1),
            ("movxm r3, #0x87654321", 0, 0, 0x8765_4321_u32 as i32),
            ("mova m0, #-1\nmov r3, m0", 0, 0, 0xF_FFFF),
            ("movx crrnd, r1\nmov r3, crrnd", 0x1C, 0, 12),
            ("mov r3, core_id", 0, 0, 2 << 16 | 3),
            ("mov r17:r16, cntr\nnop\nmov r19:r18, cntr\nsub r3, r18, r16", 0, 0, 2),
            ("sel.nez r3, r1, r2, r27", 1, 2, 2),
            ("sel.eqz r3, r1, r2, r27", 1, 2, 1),
            ("extend.s8 r3, r1", 0x180, 0, -128),
            ("extend.u16 r3, r1", -1, 0, 0xFFFF),
            ("clz r3, r1", 1, 0, 31),
            ("clb r3, r1", -16, 0, 28),
            ("ashl r3, r1, r2", -16, -40, -1),
            (&divide, -2, 7, (u32::MAX - 1).div_euclid(7) as i32),
            ("jz r1, #out\nmov r3, r2\nout:", 0, 5, 0),
            ("movxm p0, #f\njl p0\ndone\nf: mov r3, r2\nret lr", 0, 5, 5),
            ("movxm p1, #top\ntop: add r3, r3, r2\njnzd r1, r1, p1", 3, 5, 20),
        ],
    );
}

#[test]
fn address_modes_and_widths() {
    let source = "
        movxm p0, #table
        movxm sp, #table
        padda [sp], #32
        mov dj1, #8
        mov m2, #-4
        lda r0, [p0], #12
        lda r1, [p0], m2
        lda r2, [p0, dj1]
        lda r3, [sp, #-4]
        lda q1, [sp, #-16]
        st q1, [p0, dj1]
        movxm p1, #narrow
        lda.s8 r4, [p1, #1]
        lda.u16 r5, [p1, #2]
        st.s8 r1, [p1, #0]
        st.s16 r2, [p1, #2]
        vlda.128 wl0, [p6]
        vldb wh0, [p6, #0]
        vmov wl1, q1
        .data
        table: .word 10, 11, 12, 13, 14, 15, 16, 17
        narrow: .word 0xAAAA8182";
    let mut rig = Rig::new(Aie2, source);
    rig.set("p6", 0x7_0000).set("x0", [9; 32]).finish();
    assert_eq!(rig.scalars("r0 r1 r2 r3 r4 r5"), [10, 13, 14, 17, -0x7F, 0xAAAA]);
    assert_eq!(rig.data::<u32>("narrow"), 0x000E_810D);
    let expected = [10, 11, 12, 13, 0, 0, 0, 0, 10, 11, 12, 13, 14, 15, 16, 17];
    assert_eq!(rig.get::<[u32; 16]>("x0"), expected);
    assert_eq!(rig.get::<[u32; 9]>("x1"), [14, 15, 16, 17, 0, 0, 0, 0, 9]);
}

#[test]
fn pointers_walk_in_two_and_three_dimensions() {
    for (form, expected) in
        [("2d", [0, 1, 2, 102, 103, 104, 204, 205]), ("3d", [0, 1, 2, 12, 13, 14, 114, 115])]
    {
        let source = format!(".loop\nst p0, [p1], #4\npadda.{form} [p0], d1\n.endloop");
        let mut rig = Rig::new(Aie2, &source);
        rig.set("m1", 100).set("dn1", 2).set("dj1", 1).set("dn5", 1).set("dj5", 10);
        assert_eq!(
            rig.set("p1", 0x7_0000).set("lc", 8).finish().read_value::<[u32; 8]>(0),
            expected
        );
    }
}

#[test]
fn windows_reach_the_neighbours() {
    let mut rig = Rig::new(Aie2, ".loop\nadd r0, r0, #1\nst r0, [p0], m0\n.endloop");
    rig.set("p0", 0x4_FFFC).set("m0", 0x1_0000).set("lc", 4).finish();
    let sides = [(2, 2), (1, 3), (2, 4), (2, 3)];
    assert_eq!(sides.map(|(col, row)| rig.at(col, row).read(0xFFFC)), [1, 2, 3, 4]);
}

#[test]
fn tables_are_read_four_entries_at_a_time() {
    let mut rig = Rig::new(Aie2, "vldb.4x16.hi wl1, wl0\nvldb.4x32.lo wh1, wl0");
    rig.write_bytes(0, &std::array::from_fn::<u8, 64, _>(|byte| byte as u8));
    rig.set("x0", [0, 8, 24, 40, 0, 4, 28, 36].map(|offset| 0x7_0000 + offset)).finish();
    let expected =
        [0x100, 0x302, 0xF0E, 0x2322, 0x0302_0100, 0x0706_0504, 0x0F0E_0D0C, 0x2726_2524];
    assert_eq!(rig.get::<[u64; 8]>("x1"), expected);
}

#[test]
fn locks_count() {
    let source = "rel #49, r1\nacq #49, r1\nacq r3, r2\nacq.cond #49, r2, r26\nlast: acq #49, r2";
    let mut rig = Rig::new(Aie2, source);
    rig.set("r1", 3).set("r2", -2).set("r3", 49).run();
    assert_eq!(rig.get::<u32>("pc"), rig.label("last"));
    assert_eq!(rig.read(0x1_F010), 1);
}

#[test]
fn cores_keep_in_step_from_release_to_release() {
    let source = ".loop\nlda r1, [p0, #0]\nadd r1, r1, r1\nor r1, r1, r2\nst r1, [p0, #0]\nrel #48, r0\n.endloop";
    let mut rig = Rig::new(Aie2, source);
    rig.set("p0", 0x7_0000).set("r2", 1).set("lc", 4);
    rig.at(2, 4).prepare(source).set("p0", 0x4_0000).set("lc", 4);
    rig.at(2, 3).write(CONTROL, 1).at(2, 4).finish();
    assert_eq!(rig.at(2, 3).read(0), 0b1010_1010);
}

#[test]
fn a_store_just_after_a_release_lands_before_anybody_reacts() {
    let mut rig = Rig::empty(Aie2);
    rig.at(2, 4).prepare("acq #0, r0\nlda r1, [p0, #0]").set("r0", -1).set("p0", 0x4_0000).run();
    rig.at(2, 3).prepare(".raw\nrel #48, r0\nnop\nst r1, [p0, #0]\n.endraw");
    rig.write(0, 1).set("r0", 1).set("r1", 2).set("p0", 0x7_0000).finish();
    assert_eq!(rig.at(2, 4).get::<u32>("r1"), 2);
}

#[test]
fn the_processor_bus_reaches_the_tile_once_it_is_enabled() {
    let source = "movxm p0, #0x9F020\nlda.tm r1, [p0]\nadd r1, r1, #1\nst.tm r1, [p0]";
    let mut rig = Rig::new(Aie2, source);
    assert!(rig.run().incidents().contains("register 0x1f020 while its processor bus was off"));
    rig.prepare(source).write(0x3_2038, 1).write(0x1_F020, 5).finish();
    assert_eq!(rig.read(0x1_F020), 6);
}

#[test]
fn streams_carry_words_and_headers() {
    let source = "
        mov.nb r2, ss
        mov r3, srss0
        mov.ph ms, r1, #2
        mov r4, ss
        mov.cph ms, m0, #1, #1, r1
        mov r5, ss
        mov.nb.tlast ms, r1
        mov r6, ss";
    let mut rig = Rig::new(Aie2, source);
    rig.loop_stream_back(0).set("r1", 9).set("m0", 0x400).finish();
    let headers = [2 << 21 | 3 << 16 | 2 << 12 | 9 | 1 << 31, 9 << 24 | 1 << 22 | 1 << 20 | 0x400];
    assert_eq!(rig.scalars("r3 r4 r5 r6 sr"), [0, headers[0], headers[1], 9, 0b1110]);
}

#[test]
fn the_cascade_carries_accumulators_south() {
    let mut rig = Rig::new(Aie2, "vmov x0, scd\nvmov.hi cm1, scd");
    assert_eq!(rig.set("cm1", [9; 32]).run().read(STATUS), 1 << 14 | 1);
    let source = "vmov mcd, x3\nmov crmcden, #0\nvmov mcd, x3\nmov crmcden, #1\nvmov mcd, bml2";
    rig.at(2, 4).prepare(source).set("x3", [1; 16]).set("cm2", [2; 16]).finish();
    assert_eq!(rig.at(2, 3).get::<[u32; 16]>("x0"), [1; 16]);
    assert_eq!(rig.get::<[[u32; 16]; 2]>("cm1"), [[0; 16], [2; 16]]);
}
