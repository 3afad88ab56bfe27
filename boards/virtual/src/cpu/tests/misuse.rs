//! Accesses that break the rules, and those that only seem to.

use aie_hal::{Col, Row, TileId};

use super::*;
use crate::monitor::{Watch, WatchedKernel, WatchedRegion, WatchedStack};

const TILE: TileId = TileId::new(Col(2), Row(3));
const BOTH: [(Generation, u32); 2] = [(Generation::Aie1, 0x3_8000), (Generation::Aie2, 0x7_0000)];

/// A kernel with 20 bytes to read at p0, 32 to write at p1, and a stack. A last line `TEST r1`
/// branches on that register.
fn kernel(isa: Generation, own: u32, source: &str) -> Rig {
    let region = |name: &str, bytes, writable| WatchedRegion {
        name: name.into(),
        tile: TILE,
        bytes,
        writable,
    };
    let regions = Some(vec![region("`x`", 0x400..0x414, false), region("`y`", 0x440..0x460, true)]);
    let watch = Watch {
        stacks: vec![WatchedStack { tile: TILE, name: "main".into(), bytes: 0x100..0x200 }],
        kernels: vec![WatchedKernel { tile: TILE, name: "k".into(), regions }],
        keeps_data: false,
    };
    let branch = match isa {
        Generation::Aie1 => "beqz",
        Generation::Aie2 | Generation::Aie2p => "jz",
    };
    let source = &match source.split_once("TEST") {
        Some((before, register)) => format!("{before}{branch}{register}, #end\nend: nop"),
        None => source.into(),
    };
    let mut rig = Rig::empty(isa);
    rig.platform.watch(2..3, &watch);
    rig.write_bytes(0x400, &[1; 64]).prepare(source);
    rig.set("p0", own + 0x400).set("p1", own + 0x440).set("p2", own + 0x100).set("sp", own + 0x120);
    rig
}

/// The one fault of a kernel that has run to its end, from its first data address on.
fn fault(rig: &mut Rig) -> String {
    let faults = rig.finish().platform.faults(2..3);
    assert_eq!(faults.len(), 1, "{}", rig.incidents());
    let text = faults[0].to_string();
    assert!(text.starts_with("tile (2, 3): kernel `k`: the instruction at 0x"), "{text}");
    text.splitn(3, " 0x").nth(2).unwrap().split_once(", ").unwrap().1.into()
}

#[test]
fn a_stray_store_names_the_argument_once_and_the_core_goes_on() {
    for (isa, own) in BOTH {
        let mut rig = kernel(isa, own, ".loop\nst r1, [p1], #4\n.endloop");
        assert_eq!(rig.set("lc", 8).finish().incidents(), "");
        let mut rig = kernel(isa, own, ".loop\nst r1, [p1], #4\n.endloop");
        assert_eq!(fault(rig.set("lc", 300).set("r1", 5)), "byte 32 of `y`, which has 32 bytes");
        assert_eq!(rig.read(0x440 + 4 * 299), 5);

        assert_eq!(
            fault(&mut kernel(isa, own, "padda [p0], #4\nst r1, [p0], #0")),
            "byte 4 of the read-only `x`"
        );
        assert_eq!(
            fault(&mut kernel(isa, own, "padda [p1], #-4\nst r1, [p1], #0")),
            "4 bytes before `y`"
        );
        let mut rig = kernel(isa, own, "st r1, [p1], #0");
        assert_eq!(fault(rig.set("p1", 0x18)), "outside the core's memories");
    }
}

#[test]
fn an_undefined_value_that_is_dropped_is_no_incident() {
    for (isa, own) in BOTH {
        for source in [
            "lda r1, [p3], #0",
            // Overwritten, multiplied by zero, and spilled to the stack.
            "padda [p0], #20\nlda r1, [p0], #0\nadd r1, r5, #1\nTEST r1",
            "padda [p0], #20\nlda r1, [p0], #0\nmul r1, r1, r5\nTEST r1",
            "lda r1, [p3], #0\nst r1, [p2], #0\nst r5, [p2], #0\nlda r2, [p2], #0\nTEST r2",
            "lda r1, [p3], #0\nst r1, [p2], #0\npadda [p2], #4\nst r5, [p2], #0\nlda r2, [p2], #0\nTEST r2",
            // A loop that loads one element ahead.
            ".loop\nadd r2, r2, r1\nlda r1, [p0], #4\n.endloop\nTEST r2",
        ] {
            assert_eq!(kernel(isa, own, source).set("lc", 6).finish().incidents(), "", "{source}");
        }
    }
}

#[test]
fn an_undefined_value_that_steers_the_program_names_its_load() {
    let past = "byte 20 of `x`, which has 20 bytes, and the value";
    for (isa, own) in BOTH {
        for (source, expected) in [
            ("padda [p0], #20\nlda r1, [p0], #0\nTEST r1", format!("{past} steered the program")),
            (
                "padda [p1], #8\nlda r1, [p1], #0\nst r1, [p2], #0\nlda r2, [p2], #0\nTEST r2",
                "byte 8 of `y`, which nothing has written, and the value steered the program"
                    .into(),
            ),
            (
                ".loop\nor r2, r1, r1\nlda r1, [p0], #4\n.endloop\nTEST r2",
                "byte 20 of `x`, which has 20 bytes, and the value steered the program".into(),
            ),
            (
                "padda [p0], #20\nlda r1, [p0], #0\nmov p3, r1\nst r2, [p3], #0",
                format!("{past} became the address of a store"),
            ),
        ] {
            assert_eq!(fault(kernel(isa, own, source).set("lc", 7)), expected, "{source}");
        }
    }
}

#[test]
fn a_register_saved_before_there_is_a_stack_matters_only_if_it_is_used() {
    let source = "st.spil r1, [sp, #-4]\nlda.spil r1, [sp, #-4]\n";
    let run = |end| kernel(Generation::Aie1, 0x3_8000, &format!("{source}{end}"));
    assert_eq!(run("nop").set("sp", 32).finish().incidents(), "");
    assert!(fault(run("TEST r1").set("sp", 32)).starts_with("outside the core's memories"));
}

#[test]
fn only_the_lanes_past_the_end_are_undefined() {
    let source =
        "vlda wl0, [p0], #0\nvst wl0, [p1], #0\npadda [p1], #OFFSET\nlda r1, [p1], #0\nTEST r1";
    let at = |offset| kernel(Generation::Aie2, 0x7_0000, &source.replace("OFFSET", offset));
    assert_eq!(at("16").finish().incidents(), "");
    assert!(fault(&mut at("20")).starts_with("byte 20 of `x`"));
}

#[test]
fn a_vector_load_off_its_boundary_gives_other_lanes_and_is_a_fault() {
    let mut rig = kernel(Generation::Aie2, 0x7_0000, "vlda wl0, [p1], #0");
    let lanes: [u32; 8] = std::array::from_fn(|lane| lane as u32 + 1);
    rig.write_bytes(0x440, lanes.as_bytes()).set("p1", 0x7_0450);
    assert_eq!(fault(&mut rig), "byte 16 of `y`, which is not aligned to 32 bytes");
    assert_eq!(rig.get::<[u32; 8]>("x0"), lanes);
}

#[test]
fn a_stack_pointer_that_passes_the_end_is_reported_even_if_it_comes_back() {
    for (isa, own) in BOTH {
        for (frame, expected) in [(224, ""), (256, "kernel `k`: `main` overflowed")] {
            let mut rig = kernel(isa, own, &format!("padda [sp], #{frame}\npadda [sp], #-{frame}"));
            assert_eq!(rig.finish().incidents().is_empty(), expected.is_empty());
            assert!(rig.incidents().contains(expected), "{}", rig.incidents());
        }
    }
}
