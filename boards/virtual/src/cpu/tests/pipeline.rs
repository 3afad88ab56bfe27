//! The rules of the exposed pipeline, in programs that keep their own bundles.

use aie_isa::Generation::{Aie1, Aie2};

use super::*;

fn raw(isa: Generation, lines: &[&str]) -> Rig {
    Rig::new(isa, &format!(".raw\n{}\n.endraw\n.data\nvalue: .word 7\n.zero 60", lines.join("\n")))
}

/// After how many bundles `observer` first sees what `producer` does.
fn latency(
    isa: Generation,
    producer: &str,
    observer: &str,
    sees: impl Fn(&mut Rig) -> bool,
) -> usize {
    let arrived = |gap: usize| {
        let mut rig = raw(isa, &[producer, &"nop\n".repeat(gap - 1), observer]);
        let (value, vector) = (rig.label("value"), if isa == Aie1 { "wr0" } else { "x0" });
        sees(rig.set("p0", value).set("r4", 3).set("r5", 0x38).set(vector, [1; 8]).finish())
    };
    (1..12).find(|&gap| arrived(gap)).unwrap()
}

#[test]
fn results_land_at_their_stage_and_no_sooner() {
    let r2 = |rig: &mut Rig| rig.get::<u32>("r2") != 0;
    assert_eq!(latency(Aie1, "add r1, r4, #1", "mov r2, r1", r2), 1);
    assert_eq!(latency(Aie1, "mul r1, r4, r4", "mov r2, r1", r2), 3);
    assert_eq!(latency(Aie1, "lda r1, [p0]", "mov r2, r1", r2), 8);
    assert_eq!(latency(Aie1, "vlda wr1, [p0]", "vext.32 r2, vl1[0]", r2), 7);
    assert_eq!(latency(Aie1, "st r4, [p0]", "lda r2, [p0]", |rig| rig.get::<u32>("r2") == 3), 1);
    assert_eq!(latency(Aie2, "mul r1, r4, r4", "mov r2, r1", r2), 2);
    assert_eq!(latency(Aie2, "lda r1, [p0, #0]", "mov r2, r1", r2), 7);
    assert_eq!(latency(Aie2, "mov.d4 r1, r4", "mov r2, r1", r2), 5);
}

#[test]
fn aie1_reads_an_index_one_cycle_early() {
    let missed = |rig: &mut Rig| rig.get::<u32>("r2") == 0;
    assert_eq!(latency(Aie1, "mov.s12 cs0, #4", "lda r2, [p0, cs0]", missed), 2);
}

#[test]
fn bypasses_save_a_cycle_only_on_their_own_network() {
    let x2 = |rig: &mut Rig| rig.get::<[u32; 16]>("x2")[0] != 0;
    assert_eq!(latency(Aie2, "vbcst.32 x1, r4", "vadd.32 x2, x1, x1", x2), 1);
    assert_eq!(latency(Aie2, "vbcst.32 x1, r4", "vpack.d8.d16 wl2, x1", x2), 2);
    assert_eq!(latency(Aie2, "vmov wl1, wl0", "vadd.32 x2, x1, x1", x2), 1);
    assert_eq!(latency(Aie2, "vmov wh1, wl0", "vmov wl2, wh1", x2), 2);
    let cm2 = |rig: &mut Rig| rig.get::<u32>("cm2") != 0;
    assert_eq!(latency(Aie2, "vmul cm1, x0, x0, r5", "vneg cm2, cm1, r5", cm2), 2);
    assert_eq!(latency(Aie2, "vmul cm1, x0, x0, r5", "vmov.d cm2, cm1", cm2), 3);
    assert_eq!(latency(Aie2, "vmul cm1, x0, x0, r5", "vmov cm2, cm1", cm2), 5);
}

#[test]
fn a_late_read_sees_a_later_write() {
    let mut rig =
        raw(Aie2, &["st.s8 r1, [p0, #0]", "nop\nnop\nnop\nnop", "mov r1, #5", "mov r1, #6"]);
    let value = rig.label("value");
    assert_eq!(rig.set("p0", value).finish().data::<u32>("value"), 5);
}

#[test]
fn the_slots_of_a_bundle_see_the_state_before_it() {
    for isa in [Aie1, Aie2] {
        let mut rig = raw(isa, &["add r1, r2, #0; mov r2, r1"]);
        assert_eq!(rig.set("r1", 1).set("r2", 2).finish().scalars("r1 r2"), [2, 1]);
    }
}

#[test]
fn aie1_forwards_a_stepped_pointer_to_addresses_only() {
    let mut rig = raw(Aie1, &["padda [p0], #4", "lda r1, [p0]; mov r2, p0", "mov r3, p0"]);
    let value = rig.label("value") as i32;
    assert_eq!(rig.set("p0", value - 4).finish().scalars("r1 r2 r3"), [7, value - 4, value]);

    let mut rig = raw(Aie1, &["padda [p0], #4", "mov.u20 p0, #100"]);
    assert_eq!(rig.finish().get::<u32>("p0"), 100, "the later bundle wins");
}

#[test]
fn five_bundles_follow_a_call_and_a_return() {
    for (isa, call) in [(Aie1, "jal #f"), (Aie2, "jl #f")] {
        let (count, back) = ("add r1, r1, #1\n".repeat(6), "add r2, r2, #1\n".repeat(6));
        let mut rig = raw(isa, &[call, &count, "done", "f: mov r3, r1", "ret lr", &back]);
        assert_eq!(rig.finish().scalars("r1 r2 r3"), [6, 5, 5]);
    }
}

#[test]
fn a_result_crosses_the_edge_of_a_hardware_loop() {
    for (isa, set, latency) in [(Aie1, "mov.u20", 8), (Aie2, "movxm", 7)] {
        let set_up = format!("{set} ls, #body\n{set} le, #body");
        let mut rig = raw(isa, &[&set_up, "body: lda r1, [p0], m0; add r2, r2, r1"]);
        let value = rig.label("value");
        rig.set("p0", value).set("lc", 1000).finish();
        assert_eq!(rig.scalars("r2 lc"), [7 * (1000 - latency), 0]);
    }
}

#[test]
fn scheduled_loops_branches_and_calls_mean_what_they_say() {
    let aie1 = ["mov.u20", "[p0]", "jal", "bnez"];
    for (isa, [set, at_p0, call, if_set]) in
        [(Aie1, aie1), (Aie2, ["movxm", "[p0, #0]", "jl", "jnz"])]
    {
        let source = format!(
            "{set} p0, #total
            again: mov lc, r1
            .loop
                {call} #count
            .endloop
            add r1, r1, #-1
            {if_set} r1, #again
            done
            count: lda r2, {at_p0}
                add r2, r2, r1
                st r2, {at_p0}
                ret lr
            .data
            total: .word 0"
        );
        let total = Rig::new(isa, &source).set("r1", 10).finish().data::<u32>("total");
        assert_eq!(total, (1..=10).map(|n| n * n).sum());
    }
}

#[test]
fn only_bundles_that_do_something_count_as_busy() {
    let mut rig = Rig::new(Aie1, ".loop\nlda r1, [p0]\nadd r2, r2, r1\n.endloop");
    let tile = aie_hal::TileId::new(aie_hal::Col(2), aie_hal::Row(3));
    // The event, the two moves that set the loop up, and `done` come on top.
    assert_eq!(rig.set("lc", 50).finish().platform.busy_bundles(tile), Ok(104));
}

#[test]
fn a_waiting_lock_freezes_what_is_in_flight() {
    // The lock is the tile's own, which the core to the north sees in its south.
    for (isa, acquire, release) in
        [(Aie1, "acq #48, #1, r4", "rel #0, #1, r4"), (Aie2, "acq #48, r4", "rel #0, r4")]
    {
        let mut rig = raw(isa, &["lda r1, [p0], #4", &format!("wait: {acquire}"), "mov r2, r1"]);
        let (value, wait) = (rig.label("value"), rig.label("wait"));
        rig.set("p0", value).set("r4", 1).run();
        assert_eq!(rig.read(STATUS), 1 << 9 | 1, "enabled, and stalled on an east lock");
        assert_eq!(rig.scalars("pc r1"), [wait as i32, 0]);

        rig.at(2, 4).prepare(release).set("r4", 1).finish();
        assert_eq!(rig.at(2, 3).scalars("r1 r2"), [7, 0]);
    }
}
