//! Imports, neighbour windows, and the checks that come before any write.

use aie_hal::tile::Description;
use aie_hal::{Bytes, TileId};
use aie_isa::Generation;
use aie_program::{Builder, Module, Program, ProgramError, Resource};

use crate::samples::{self, Section, module, section, words};
use crate::saving::load;
use crate::{assert_says, tile};

fn builder() -> Builder {
    Program::builder(Description::XCVC1902)
}

fn link(modules: &[(TileId, &Module)], mut builder: Builder) -> Result<Program, ProgramError> {
    for (tile, module) in modules {
        builder.module(*tile, module)?;
    }
    builder.build()
}

fn with_buffer(name: &str, home: TileId, offset: u64) -> Builder {
    let mut builder = builder();
    builder.buffer::<u32>(name, home, Bytes(offset), 16).unwrap();
    builder
}

fn first_bundle(program: &Program) -> String {
    aie_isa::decode(Generation::Aie1, &program.images()[0].code()[0].1).unwrap().to_string()
}

fn importer() -> Module {
    module("user", ".extern shared\nmov.u20 p0, #shared + 8")
}

#[test]
fn an_import_is_seen_through_the_window_that_the_row_gives() {
    let cases = [
        (3, tile(7, 2), 0x20000),
        (3, tile(6, 3), 0x28000),
        (3, tile(7, 4), 0x30000),
        (3, tile(7, 3), 0x38000),
        (4, tile(7, 3), 0x20000),
        (4, tile(7, 4), 0x28000),
        (4, tile(7, 5), 0x30000),
        (4, tile(8, 4), 0x38000),
    ];
    for (row, home, window) in cases {
        let program =
            link(&[(tile(7, row), &importer())], with_buffer("shared", home, 0x100)).unwrap();
        assert_eq!(first_bundle(&program), format!("mov.u20 p0, #{}", window + 0x108));
    }
    for (row, home) in [(3, tile(8, 3)), (4, tile(6, 4)), (3, tile(7, 5))] {
        let error =
            link(&[(tile(7, row), &importer())], with_buffer("shared", home, 0)).unwrap_err();
        assert!(
            matches!(&error, ProgramError::Unreachable { symbol, .. } if symbol == "shared"),
            "{error}"
        );
    }
}

#[test]
fn modules_import_each_others_data_but_not_a_neighbours_code() {
    let data = module("data", ".global shared\n.data 0x28020\nshared: .word 5");
    let program = link(&[(tile(7, 3), &importer()), (tile(7, 4), &data)], builder()).unwrap();
    assert_eq!(first_bundle(&program), format!("mov.u20 p0, #{}", 0x30028));

    let code = module("code", ".global shared\nshared: done");
    let error = link(&[(tile(7, 3), &importer()), (tile(7, 4), &code)], builder()).unwrap_err();
    assert_says(error, &["(7, 3) cannot reach `shared`", "(7, 4)"]);
}

#[test]
fn a_named_lock_is_imported_as_the_id_that_the_core_uses() {
    let mut builder = builder();
    builder.name("shared", tile(7, 4), Resource::Lock(3)).unwrap();
    assert_eq!(
        first_bundle(&link(&[(tile(7, 3), &importer())], builder).unwrap()),
        "mov.u20 p0, #43"
    );
}

#[test]
fn unresolved_and_duplicate_symbols_are_named() {
    assert_says(
        link(&[(tile(7, 3), &importer())], builder()).unwrap_err(),
        &["`user` on tile (7, 3) imports `shared`"],
    );

    let data = module("data", ".global shared\n.data 0x28020\nshared: .word 5");
    let twice = [(tile(7, 2), &data), (tile(7, 4), &data)];
    link(&twice, builder()).expect("each core may have its own, while nobody else asks for it");
    let ambiguous = link(&[twice[0], twice[1], (tile(7, 3), &importer())], builder());
    for error in [
        ambiguous.unwrap_err(),
        link(&twice[..1], with_buffer("shared", tile(9, 1), 0)).unwrap_err(),
    ] {
        assert!(
            matches!(&error, ProgramError::Duplicate { symbol, .. } if symbol == "shared"),
            "{error}"
        );
    }
}

#[test]
fn overlaps_name_both_sides() {
    let (code, data) = (module("a", "done"), module("b", ".data 0x30000\n.zero 260"));
    assert_says(
        link(&[(tile(2, 1), &code), (tile(2, 1), &code)], builder()).unwrap_err(),
        &["the code of `a` and the code of `a`"],
    );
    let error =
        link(&[(tile(2, 1), &data)], with_buffer("samples", tile(2, 2), 0x100)).unwrap_err();
    assert_says(error, &["the data of `b` and buffer `samples` overlap at offset 0x100", "(2, 2)"]);
    link(&[(tile(2, 1), &data)], with_buffer("samples", tile(2, 2), 0x104)).unwrap();
}

#[test]
fn what_does_not_fit_is_refused() {
    let fault =
        |file| link(&[(tile(2, 1), &Module::from_elf("m", file).unwrap())], builder()).unwrap_err();
    let data = |address, memory| Section {
        flags: 3,
        address,
        memory: Some(memory),
        ..section(".bss", 1, [])
    };
    let elf = |one| samples::elf(0, 264, 1, &[one]);
    assert_says(
        fault(elf(Section { memory: Some(0x4001), ..samples::code() })),
        &["no program memory for the 16385 bytes"],
    );
    assert_says(fault(elf(data(0x3FFFC, 8))), &["no data memory for the 8 bytes at 0x3fffc"]);
    assert_says(fault(elf(data(0x38000, u32::MAX))), &["no data memory"]);
    // Row 1 has no memory to its south.
    assert_says(fault(elf(data(0x20000, 4))), &["no data memory"]);
    assert_says(fault(samples::core_elf(Generation::Aie2)), &["for AIE2, not AIE1"]);
    assert_says(
        builder().buffer::<u64>("b", tile(2, 1), Bytes(0x7FF8), 2).unwrap_err(),
        &["16 bytes at offset 0x7ff8"],
    );
}

#[test]
fn a_relocation_of_an_unknown_type_is_refused_by_number_and_symbol() {
    let [table, names] = samples::symbols(2, 3, &[("shared", 0, 0, 0x10, 0)]);
    let relocations =
        Section { link: 2, info: 1, ..section(".rela.text", 4, words(&[4, 1 << 8 | 150, 0])) };
    let module = Module::from_elf(
        "m",
        samples::elf(0, 264, 1, &[samples::code(), table, names, relocations]),
    )
    .unwrap();
    assert_says(
        link(&[(tile(2, 1), &module)], with_buffer("shared", tile(2, 1), 0)).unwrap_err(),
        &["`shared`: relocation type 150"],
    );
}

/// A compiled core whose stack starts at 0x38000, with one frame and a buffer at 0x38800.
pub(crate) fn with_stack(end: Option<u32>, frame: u16) -> Vec<u8> {
    let mut list = vec![
        ("filter", 0, 16, 0x12, 1),
        ("_sp_start_value_DM_stack", 0x38000, 0, 0x10, 0xFFF1),
        ("ping", 0x38800, 0, 0x10, 0xFFF1),
    ];
    list.extend(end.map(|end| ("_sp_end_value_DM_stack", end, 0, 0x11, 0xFFF1)));
    let [table, names] = samples::symbols(2, 3, &list);
    let sizes = section(".stack_sizes", 1, [0, 0, 0, 0, frame as u8 | 0x80, (frame >> 7) as u8]);
    samples::elf(0, 264, 1, &[samples::code(), table, names, sizes])
}

#[test]
fn a_stack_must_hold_its_largest_frame_and_keep_clear_of_buffers() {
    let try_link = |end, frame, builder| {
        link(&[(tile(2, 1), &Module::from_elf("m", with_stack(end, frame)).unwrap())], builder)
    };
    try_link(Some(0x38400), 1024, with_buffer("next", tile(2, 1), 0x400)).unwrap();
    assert_says(
        try_link(Some(0x38400), 1216, builder()).unwrap_err(),
        &["`filter` needs 1216 bytes of stack, and the stack has 1024"],
    );
    assert_says(try_link(None, 2049, builder()).unwrap_err(), &["the stack has 2048"]);
    assert_says(
        try_link(Some(0x38400), 64, with_buffer("next", tile(2, 1), 0x3FC)).unwrap_err(),
        &["the stack of `m` and buffer `next`"],
    );
}

#[test]
fn the_tail_of_a_segment_is_zeros_not_the_bytes_that_follow_it_in_the_file() {
    let data = Section {
        flags: 3,
        address: 0x38010,
        memory: Some(64),
        ..section(".data", 1, [1, 2, 3, 4])
    };
    let file = samples::elf(0, 264, 1, &[data, section(".comment", 1, [b'x'; 80])]);
    let program = link(&[(tile(2, 1), &Module::from_elf("m", file).unwrap())], builder()).unwrap();
    let memory = load(&program.to_airbin().unwrap());
    let stored: Vec<u32> = (0..16).map(|word| memory[&(tile(2, 1), 0x10 + 4 * word)]).collect();
    assert_eq!((stored[0], &stored[1..]), (0x0403_0201, &[0; 15][..]));
}

#[test]
fn a_mistake_in_assembly_shows_its_line_and_generation() {
    let source = "nop\r\n\tmov.s12\tr0, #1\ndone";
    let error = Module::assemble("fir", Description::NPU1.generation(), source).unwrap_err();
    assert_says(format!("{error:?}"), &["`fir`: line 2", "AIE2 code:\n  mov.s12 r0, #1"]);
}
