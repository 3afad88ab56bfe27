//! How a core stops, and how it does not.

use aie_isa::Generation::{Aie1, Aie2};

use super::*;

const DEBUG_CONTROL: u32 = 0x3_2010;

#[test]
fn what_is_not_known_stops_the_core_with_its_place_and_name() {
    for (isa, source, expected) in [
        (Aie1, "lda r1, [p0], m0, cyc0", "tile (2, 3): `lda r1, [p0], m0, cyc0`, in the bundle 03"),
        (Aie1, "vmovs.48.srsb vl0, bm0, s0", "at 0x8, is not modelled"),
        (Aie1, "vsel xc, ya.s32, r0, c0, r0, c0, c0, r0", "the vector configuration 0x0"),
        (Aie1, "j #16384", "no bundle of program memory is at 0x4000"),
        (Aie1, "j #3", "no bundle of program memory is at 0x3"),
        (Aie2, "vldb.compr.fill [p0]", "`vldb.compr.fill [p0]`"),
        (Aie2, "vmul cm0, x0, qx0, r0", "`vmul cm0, x0, qx0, r0`"),
        (Aie2, "vshift.align x0, x0, s0, x0, r0", "`vshift.align"),
        (Aie2, "mov r0, #48\nvshuffle x0, x0, x0, r0", "the shuffle mode 0x30"),
        (Aie2, "mov r0, #6\nvmul cm0, x0, x0, r0", "the multiplier configuration 0x6"),
    ] {
        let mut rig = Rig::new(isa, &format!("add r5, r5, #1\n{source}"));
        assert_ne!(rig.run().read(STATUS) & ERROR_HALT, 0, "{source}");
        assert!(rig.incidents().contains(expected), "{source}: {}", rig.incidents());
        assert_eq!(rig.get::<u32>("r5"), 1, "{source}");
    }
}

#[test]
fn bytes_that_do_not_decode_are_shown() {
    let mut rig = Rig::empty(Aie2);
    rig.write(PROGRAM, 0x0011_0001).run();
    assert_eq!(rig.incidents(), "tile (2, 3): the core stopped: unknown instruction 1100 at 0x2\n");
    assert_eq!(rig.get::<u32>("pc"), 2);
}

#[test]
fn a_guess_is_reported_once() {
    let mut rig = Rig::new(Aie2, ".loop\nlshl r1, r1, r2\n.endloop");
    rig.set("lc", 3).set("r2", 31).finish();
    assert_eq!(rig.incidents(), "");
    rig.prepare(".loop\nlshl r1, r1, r2\n.endloop").set("lc", 3).set("r2", 32).finish();
    let expected = "a shift by more than 31 shifts every bit out (first at 0x70)\n";
    assert_eq!(rig.incidents(), format!("tile (2, 3): the model relied on a guess: {expected}"));
}

#[test]
fn a_jump_to_itself_costs_nothing() {
    for isa in [Aie1, Aie2] {
        let mut rig = Rig::new(isa, "nop\nend: j #end");
        assert_eq!(rig.run().read(STATUS), 1);
        assert_eq!(rig.get::<u32>("pc"), rig.label("end"));
    }
}

#[test]
fn a_busy_core_leaves_time_for_others_and_can_be_halted() {
    let mut rig = Rig::empty(Aie1);
    rig.load("again: add r1, r1, #1\nj #again").write(CONTROL, 1);
    rig.at(5, 1).load("done").write(CONTROL, 1);
    assert!(rig.platform.run(&NoMemory));
    assert_ne!(rig.read(STATUS) & DONE, 0);

    let count: u32 = rig.at(2, 3).write(DEBUG_CONTROL, 1).get("r1");
    assert!(count > 0);
    assert_eq!(rig.run().get::<u32>("r1"), count);
    rig.write(DEBUG_CONTROL, 0).platform.run(&NoMemory);
    assert!(rig.get::<u32>("r1") > count);
}

#[test]
fn the_host_can_move_the_program_counter_and_replace_the_code() {
    let mut rig = Rig::new(Aie1, "add r1, r1, #1\nskip: add r1, r1, #2");
    let skip = rig.label("skip");
    assert_eq!(rig.set("pc", skip).finish().get::<u32>("r1"), 2);

    rig.load("spin: j #spin").run();
    let patch = assemble_unchecked(Aie1, "mov.s12 r1, #9\ndone").unwrap();
    assert_eq!(rig.write_bytes(PROGRAM, patch.code()).finish().get::<u32>("r1"), 9);
}

#[test]
fn a_program_with_more_constants_than_fit_still_runs() {
    let values = 1000..4300;
    let moves: String = values.clone().map(|value| format!("mov.u20 r1, #{value}\n")).collect();
    let mut rig = Rig::new(Aie1, &format!("again: {moves}add r2, r2, #-1\nbnez r2, #again"));
    assert_eq!(rig.set("r2", 2).finish().scalars("r1 r2"), [values.end - 1, 0]);
}

#[test]
fn the_host_can_take_a_core_out_of_a_loop_that_costs_nothing() {
    let mut rig = Rig::new(Aie1, "spin: j #spin\nout: add r1, r1, #2");
    let out = rig.run().label("out");
    assert_eq!(rig.set("pc", out).finish().get::<u32>("r1"), 2);
    rig.prepare("wait: beqz r2, #wait").run().set("r2", 1).finish();
}
