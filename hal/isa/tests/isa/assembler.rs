//! Scheduling, directives and errors. The virtual board's tests run what the assembler makes.

use aie_isa::{Generation, Listing, assemble, decode};
use proptest::prelude::*;

/// The text of each bundle, with `-` for one that holds only no-ops.
fn bundles(isa: Generation, source: &str) -> String {
    let module = assemble(isa, source).unwrap();
    let (mut code, mut texts) = (module.code(), Vec::new());
    while let Ok(bundle) = decode(isa, code) {
        let text = bundle.to_string();
        let idle = text.split("; ").all(|one| one.starts_with("nop"));
        texts.push(if idle { "-".into() } else { text.split(' ').next().unwrap().to_owned() });
        code = &code[bundle.size()..];
    }
    texts.join(" ")
}

#[test]
fn no_ops_cover_exactly_each_latency() {
    for (isa, source, expected) in [
        (Generation::Aie1, "lda r1, [p0]\nadd r2, r1, #1", "lda - - - - - - - add"),
        (Generation::Aie1, "lda r1, [p0]\nadd r2, r3, #1", "lda add"),
        (Generation::Aie1, "mul r1, r2, r3\nmov.s12 r1, #1", "mul - - mov.s12"),
        (Generation::Aie1, "lda r1, [p0], #4\nlda r2, [p0], #4\nmov r3, p0", "lda lda - mov"),
        (Generation::Aie1, "mov.s12 cs0, #4\nlda r1, [p0, cs0]", "mov.s12 - lda"),
        (Generation::Aie1, "st r1, [p0]\nrel #0, #1, r0", "st - - - - rel"),
        (Generation::Aie2, "lda r1, [p0, #0]\nadd r2, r1, #1", "lda - - - - - - add"),
        (
            Generation::Aie2,
            "vunpack.s16.s8 x0, wl1\nvbcst.8 x1, r0",
            "vunpack.s16.s8 - - - - vbcst.8",
        ),
        (
            Generation::Aie2,
            "vbcst.8 x1, r0\nvadd.8 x2, x1, x1\nvst wl2, [p0, #0]",
            "vbcst.8 vadd.8 - vst",
        ),
        // The product and the sum would need the same write port.
        (Generation::Aie2, "mul r1, r2, r3\nadd r4, r5, r6", "mul - add"),
        (Generation::Aie2, "mov r1, r2; st r1, [p0]", "st mov"),
        (Generation::Aie2, "j #0\ndone", "j - - - - - done"),
        (Generation::Aie2, ".raw\nlda r1, [p0, #0]\nadd r2, r1, #1\nj #0\ndone", "lda add j done"),
    ] {
        assert_eq!(bundles(isa, source), expected, "{source}");
    }
}

#[test]
fn labels_and_return_addresses_are_aligned() {
    for (isa, call) in [(Generation::Aie1, "jal"), (Generation::Aie2, "jl")] {
        for before in 0..8 {
            let source =
                format!("{}{call} #f\n.raw\nback:\n.endraw\nnop\nf:", "nop\n".repeat(before));
            let module = assemble(isa, &source).unwrap();
            assert_eq!(module.address_of("back").unwrap() % 16, 0);
            assert_eq!(module.address_of("f").unwrap() % 16, 0);
        }
    }
}

#[test]
fn data_is_laid_out_as_written() {
    let source = "\u{feff}.equ N, 2\r\n.data 0x28000\r\na: .byte 1, -1\n.align 4\n.half 0x1234, N+1
        b: .word a+N, -2 // a comment\r.bss\nc: .zero N";
    let module = assemble(Generation::Aie1, source).unwrap();
    let first = [1, 255, 0, 0, 0x34, 0x12, 3, 0, 2, 0x80, 2, 0, 254, 255, 255, 255];
    let data = module.sections()[1..].iter().map(|it| (it.address, it.size, &it.bytes[..]));
    assert_eq!(Vec::from_iter(data), [(0x28000, 16, &first[..]), (0x28010, 2, &[][..])]);
    assert_eq!(module.address_of("b"), Some(0x28008));
}

#[test]
fn what_people_type_gives_the_same_code() {
    for generation in [Generation::Aie2, Generation::Aie2p] {
        let code = |source: &str| assemble(generation, source).unwrap().code().to_vec();
        for (typed, plain) in [
            ("ADD R1, R2, #0X1F\nDone", "add r1, r2, #31\ndone"),
            (".L1: .l$2:\njnz r1, #.L1", "a: jnz r1, #a"),
            ("nop /* a\r\n b // */ \n", "nop"),
            ("add r1, /* one */ r2, r3 // no /* here", "add r1, r2, r3"),
            ("lda r1, [p2]\nvst wl0, [ p1 ]", "lda r1, [p2, #0]\nvst wl0, [p1, #0]"),
            (".EQU N, 4\nmovxm r0, #2 + N * (N - 1) << 1 | ~-2 & 7 / 2 % 2", "movxm r0, #29"),
            (".rept 2\nnop\n.rept 1 + 1\ndone\n.endr\n.endr", "nop\ndone\ndone\nnop\ndone\ndone"),
            (".rept 0\n.rept 3\nfrob\n.endr\n.ENDR\ndone", "done"),
        ] {
            assert_eq!(code(typed), code(plain), "{typed}");
        }
    }
}

#[test]
fn errors_give_the_place_and_the_cause() {
    for (source, expected) in [
        ("nop\n  frob r1", "line 2, column 3: unknown operation `frob`"),
        ("add.x r1", "line 1, column 1: unknown operation `add.x`"),
        (
            "add",
            "line 1, column 1: `add` needs other operands; expected `add <r>, <r>, #<n>`, `add <r>, <r>, <r>`",
        ),
        ("sub r1, r16, r2", "line 1, column 9: expected r0-r15"),
        ("sub r1, r2 r3", "line 1, column 12: expected `,`"),
        ("done r1", "line 1, column 6: expected the end of the operation"),
        ("add r1, r1, #64", "column 14: 64 does not fit: the field holds -64 to 63 in steps of 1"),
        ("lda r1, [p0], #6", "6 does not fit: the field holds -32 to 28 in steps of 4"),
        ("add r1, r1, #1x", "column 14: `1x` is not a valid number"),
        ("sub r1, r1, r1; sub r2, r2, r2", "column 1: no bundle format"),
        ("j #nowhere", "column 4: `nowhere` is not a label"),
        ("mov.s12 r0, #x\n.data\nx:", "line 1, column 14: `x`: 229376 does not fit"),
        ("x:\nx:", "line 2, column 1: `x` is already defined"),
        (".extern x\nx:", "`x` is already defined"),
        (".global x", "column 9: `x` is exported, but is not a label"),
        ("mov.u20 le, #0", "set `le` with `.loop`"),
        ("j #0; lda r1, [p0]", "comes after its branch"),
        (".loop\nnop", "line 1, column 1: this `.loop` has no `.endloop`"),
        (".loop\n.loop", "line 2, column 1: a `.loop` cannot lie inside"),
        (".word 1", "data must follow"),
        (".data\nnop", "code must follow"),
        (".bss\n.word 1", "holds only zeros"),
        (".data\n.byte 256", "256 is outside -128 to 255"),
        (".data 0x3fffe\n.word 1", "past the end of data memory"),
        (".data 0x38004\n.word 1\n.data 0x38000\n.word 1, 2", "column 10: this overlaps"),
        ("nop\n.align 16384\nnop", "line 3, column 1: the code outgrows"),
        (".frob", "unknown directive `.frob`; expected .text, .data"),
        ("sbu r1, r2, r3", "unknown operation `sbu`; expected `sbc` or `sub`"),
        ("movxm r1, #1", "`movxm`, which AIE2 has but AIE1 lacks"),
        ("j there", "column 3: expected `#`"),
        ("nop /* é\n */ /* open", "line 2, column 5: this `/*` has no `*/`"),
        ("/* é */ frob", "line 1, column 9"),
        (".rept 2\nnop", "line 1, column 1: this `.rept` has no `.endr`"),
        (".rept 0\nnop", "this `.rept` has no `.endr`"),
        (".endr", "this `.endr` has no `.rept`"),
        (".rept 99999\n.rept 99999\n.endr          \n.endr", "makes over 4 MiB"),
        (".equ A, 1 / 0", "1 / 0 has no value"),
        (".equ A, 1 << 63", "has no value"),
        (".equ A, (1", "expected `)`"),
        (&format!(".equ A, {}", "(".repeat(100_000)), "nest only 32 deep"),
        ("x: j #x * 2", "`x` is not a constant"),
        ("j #18\n.align 64", "line 1, column 1: alignment"),
        (
            "lda r1, [p0]; rel #0, #1, r0",
            "cannot share a bundle: they must be 5 or more cycles apart",
        ),
    ] {
        let error = assemble(Generation::Aie1, source).unwrap_err().to_string();
        assert!(error.contains(expected), "{source:?} gave {error:?}");
    }
}

#[test]
fn a_listing_names_labels_and_skips_padding() {
    let mut code = assemble(Generation::Aie1, "j #32").unwrap().code().to_vec();
    // Stray bytes that happen to decode, as one linker leaves.
    code.push(0x03);
    code.resize(32, 0);
    code.extend(assemble(Generation::Aie1, "done").unwrap().code());
    let listing = Listing::new(Generation::Aie1, &code).label(32, "end\x1b").to_string();
    let lines: Vec<_> = listing.lines().collect();
    assert_eq!(lines.len(), 8, "{listing}");
    assert!(lines[0].ends_with("j #32  // end\\u{1b}"), "{listing}");
    assert_eq!(lines[6], "end\\u{1b}:");
    assert!(lines[7].starts_with("    20:") && lines[7].ends_with("done"), "{listing}");
}

proptest! {
    #[test]
    fn any_text_gives_a_module_or_a_place_in_it(
        source in "((lda|vlda\\.|mov|j|add|\\.(word|data|equ|rept|endr|loop|endloop|raw|align|zero)|x:) \
                   (r1|p0|x|é|-|0x|[0-9]{1,20}|[\\[\\]#,;+ ]){0,8}\n){0,4}"
    ) {
        for isa in [Generation::Aie1, Generation::Aie2] {
            if let Err(error) = assemble(isa, &source) {
                let line = source.lines().nth(error.line - 1).unwrap();
                prop_assert!(error.column <= line.chars().count() + 1);
            }
        }
    }
}

#[test]
fn code_knows_its_source_lines() {
    let source = ".raw\nnop\n\nnop\n.line 0\nnop\n.line 40 \"k.rs\"\n.rept 2\nnop\n.endr\nnop";
    let object = aie_isa::assemble(aie_isa::Generation::Aie2, source).unwrap();
    let line = |address| object.sections()[0].line_at(address).map(|line| line.to_string());
    let lines = [0, 2, 4, 6, 8, 10, 12].map(|address| line(address).unwrap_or_default());
    assert_eq!(lines, ["line 2", "line 4", "", "k.rs:41", "k.rs:41", "k.rs:43", ""]);
    let listing = object.listings(aie_isa::Generation::Aie2)[0].1.to_string();
    assert_eq!(listing.matches("// k.rs:4").count(), 2, "{listing}");
}
