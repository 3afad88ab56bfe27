//! Kernels that are functions in relocatable objects.

use aie_runtime::graph::{Code, Graph, Signature};
use aie_runtime::hal::tile::Generation;
use aie_runtime::program::{Library, SymbolKind};
use aie_runtime::{Bytes, Design, Device, Program};

use crate::{assert_says, run, tile};

pub(crate) fn devices() -> [Device; 3] {
    ["virtual:vck5000", "virtual:npu1", "virtual:npu2"].map(|name| Device::open(name).unwrap())
}

/// Spells `source` for `generation`. `N0` to `N3` are the registers of a function's first numbers,
/// and `A` and `B` those of one that returns a number.
pub(crate) fn spell(generation: Generation, source: &str) -> String {
    let words: &[(&str, &str)] = match generation {
        Generation::Aie1 => &[
            ("WIDE", "mov.u20"),
            ("CALL", "jal"),
            ("JNZ", "bnez"),
            ("FRAME", "padda"),
            ("N0", "r6"),
            ("N1", "r7"),
            ("N2", "r8"),
            ("N3", "r9"),
            ("$A", "r6"),
            ("$B", "r7"),
        ],
        _ => &[
            ("WIDE", "movxm"),
            ("CALL", "jl"),
            ("JNZ", "jnz"),
            ("FRAME", if matches!(generation, Generation::Aie2) { "padda" } else { "paddxm" }),
            ("N0", "r0"),
            ("N1", "r1"),
            ("N2", "r2"),
            ("N3", "r3"),
            ("$A", "r1"),
            ("$B", "r2"),
        ],
    };
    words.iter().fold(source.into(), |text, (word, spelt)| text.replace(word, spelt))
}

/// `source` for every generation.
pub(crate) fn library(source: &str) -> Library {
    let one = |it| Library::assemble("test.s", it, &spell(it, source)).unwrap();
    Generation::ALL.into_iter().map(one).fold(Library::default(), Library::and)
}

/// A graph of one kernel `k`, from port `x` to port `y`.
pub(crate) fn pipe(code: &Code, x: usize, y: usize) -> Graph {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", x), graph.fifo::<i32>("y", y));
    graph.kernel("k", code).reads(x).writes(y);
    graph.output("y", y);
    graph
}

pub(crate) fn load(device: &Device, graph: &Graph) -> Design {
    device.load(&graph.build(device.info().chip).unwrap()).unwrap()
}

fn words(x: usize, y: usize) -> Signature {
    Signature::new().input::<i32>(x).output::<i32>(y)
}

fn size_of(program: &Program, name: &str) -> Option<u64> {
    program.images()[0].symbols().iter().find(|it| it.name == name).map(|it| it.size.0)
}

/// `outer` adds each element, times a constant from a table, to a total that it keeps.
const TOTALS: &str = "
        .global unused, outer, inner, total
        .extern missing
unused: CALL #missing
        ret lr
outer:  FRAME [sp], #64
        st lr, [sp, #-4]
        CALL #inner
        lda r1, [sp, #-4]
        mov lr, r1
        FRAME [sp], #-64
        ret lr
        .line 40 \"totals.c\"
inner:  FRAME [sp], #128
        WIDE p2, #pointer
        lda p2, [p2]
        lda r3, [p2]
        st r3, [sp, #-4]
        WIDE p2, #total
        lda r2, [p2]
        mov lc, N0
        .loop
        lda r1, [p0], #4
        lda r3, [sp, #-4]
        mul r1, r1, r3
        add r2, r2, r1
        st r2, [p1], #4
        .endloop
        st r2, [p2]
        FRAME [sp], #-128
        ret lr
        .data
total:  .word 100
        .rodata
pointer: .word table + 4
        .rodata
table:  .word 2, 3
";

#[test]
fn a_function_keeps_state_and_gets_just_its_stack_and_what_it_reaches() {
    let code = Code::function(&library(TOTALS), "outer", words(2, 2).value(2));
    for device in devices() {
        let program = pipe(&code, 2, 2).build(device.info().chip).unwrap();
        assert_eq!(size_of(&program, "k.stack"), Some(192));
        assert!(size_of(&program, "k.inner").is_some() && size_of(&program, "k.unused").is_none());
        assert!(
            program.check(aie_runtime::program::Level::Documented).unwrap().findings.is_empty()
        );
        assert_says(program.disassemble().unwrap(), &["totals.c:40"]);
        let design = device.load(&program).unwrap();
        assert_eq!(run(&design, &[1, 2, 3, 4], 4).unwrap(), [103, 109, 118, 130]);
        design.global::<i32>("k.total").unwrap().set(0).unwrap();
        assert_eq!(run(&design, &[5, 6], 2).unwrap(), [15, 33]);
    }

    // Odd and even rows of AIE1 see their own memories at different addresses.
    let mut graph = Graph::new();
    let x = graph.input::<i32>("x", 2);
    let (middle, y) = (graph.fifo::<i32>("middle", 2), graph.fifo::<i32>("y", 2));
    graph.kernel("odd", &code).reads(x).writes(middle).at(tile(2, 1));
    graph.kernel("even", &code).reads(middle).writes(y).at(tile(2, 2));
    graph.output("y", y);
    assert_eq!(run(&load(&crate::board(), &graph), &[1, 2], 2).unwrap(), [409, 736]);
}

#[test]
fn arguments_go_to_registers_and_then_below_the_stack_pointer() {
    for device in devices() {
        let generation = device.info().chip.generation();
        // A function that returns a number has these left for its own.
        let registers = if matches!(generation, Generation::Aie1) { 6..10 } else { 1..8 };
        let mut source = String::from(".global f\nf:\n");
        registers.clone().for_each(|n| source += &format!("st r{n}, [p0], #4\n"));
        for n in 1..=9 - registers.len() {
            source += &format!("lda r1, [sp, #-{}]\nst r1, [p0], #4\n", 4 * n);
        }
        source += &format!("lda p1, [sp, #-{}]\n", 4 * (10 - registers.len()));
        source += "lda r1, [p1]\nst r1, [p0], #4\nlda r0, [p5]\nret lr";
        let signature = (Signature::new().output::<i32>(10).value(-2i8).value(200u8).value(1.5f32))
            .scalar::<i16>()
            .value(0x8765_4321u32)
            .constant("SIX")
            .value(-70_000)
            .scalar::<u8>()
            .value(9);
        let signature = (0..6).fold(signature, |it, _| it.input::<i32>(1)).returns::<i32>();
        let code =
            Code::function(&Library::assemble("f", generation, &source).unwrap(), "f", signature);

        let mut graph = Graph::new();
        let (x, y, z) = (graph.input::<i32>("x", 1), graph.fifo("y", 10), graph.fifo("z", 1));
        let (short, byte) = (graph.parameter("short", &[-4i16]), graph.parameter("byte", &[248u8]));
        let fixed: Vec<_> =
            (0..4).map(|n| graph.parameter::<i32>(&format!("p{n}"), &[n])).collect();
        let node =
            graph.kernel("k", &code).writes::<i32>(y).takes(short).takes(byte).constant("SIX", 6);
        fixed.into_iter().fold(node, |node, it| node.takes(it)).reads_window(x, 2).writes::<i32>(z);
        let both = graph.join("both", &[y, z]);
        graph.output("y", both);
        let found = run(&load(&device, &graph), &[11, 12], 22).unwrap();
        let numbers = [-2, 200, 0x3FC0_0000, -4, 0x8765_4321u32 as i32, 6, -70_000, 248, 9];
        assert_eq!(found, [&numbers[..], &[11, 0], &numbers, &[12, 11]].concat(), "{generation}");
    }
}

#[test]
fn mistakes_are_refused_in_the_users_names() {
    let chip = aie_runtime::hal::tile::Description::NPU1;
    let refusal = |library: &Library, symbol, signature| {
        pipe(&Code::function(library, symbol, signature), 2, 2).build(chip).unwrap_err().to_string()
    };
    let plain = library(".global f, g\n.extern absent\nf: ret lr\ng: j #absent");
    for (symbol, signature, cause) in [
        ("f", words(2, 4), "`f` writes 4 i32 as argument 1, where the kernel writes 2 i32 of `y`"),
        ("f", Signature::new().input::<u32>(2).output::<i32>(2), "reads 2 u32 as argument 0"),
        ("f", Signature::new().input::<i32>(2).input::<i32>(2), "reads 2 i32 as argument 1"),
        ("f", words(2, 2).scalar::<i32>(), "takes 3 arguments, and it has 2"),
        ("f", words(2, 2).value(1u64), "u64 by value"),
        ("f", words(2, 2).constant("N"), "needs the constant `N`"),
        ("f", words(2, 2).stack(Bytes(1 << 40)), "bytes of stack"),
        ("h", words(2, 2), "no function is called `h`; choose from f, g"),
        ("g", words(2, 2), "imports `absent`"),
    ] {
        assert_says(refusal(&plain, symbol, signature), &["`k`", cause]);
    }
    let other = Library::assemble("new.o", Generation::Aie2p, ".global f\nf: ret lr").unwrap();
    assert_says(
        refusal(&other, "f", words(2, 2)),
        &["`f` in new.o is compiled for AIE2P, not AIE2"],
    );
    assert_says(
        refusal(&plain.clone().and(plain), "f", words(2, 2)),
        &["`f` is defined in test.s too"],
    );
    let large = library(".global f\nf: WIDE p0, #big\nret lr\n.bss\nbig: .zero 70000");
    assert_says(refusal(&large, "f", words(2, 2)), &["would take 70000 bytes"]);
    let moving = library(".global f\nf: mov sp, r1\nret lr");
    assert_says(refusal(&moving, "f", words(2, 2)), &["unknown amount", "Signature::stack"]);
    let deep = library(".global f\nf: FRAME [sp], #128\nFRAME [sp], #-128\nret lr");
    assert_says(refusal(&deep, "f", words(2, 2).stack(Bytes(64))), &["needs 128 bytes"]);
}

#[test]
fn recursion_needs_a_stack_size_and_is_guarded() {
    let library = library(
        "       .global f, count
        f:      lda r2, [p0]
                st r2, [p1]
        count:  JNZ r2, #deeper
                ret lr
        deeper: FRAME [sp], #64
                st lr, [sp, #-4]
                add r2, r2, #-1
                CALL #count
                lda r1, [sp, #-4]
                mov lr, r1
                FRAME [sp], #-64
                ret lr",
    );
    for device in devices() {
        let graph = |signature| pipe(&Code::function(&library, "f", signature), 1, 1);
        let error = graph(words(1, 1)).build(device.info().chip).unwrap_err();
        assert_says(error, &["the stack of `count`", "may call itself"]);
        let program = graph(words(1, 1).stack(Bytes(256))).build(device.info().chip).unwrap();
        let stacks = program.images()[0].symbols().iter().filter(|it| it.kind == SymbolKind::Stack);
        assert_eq!(stacks.count(), 2, "a stack and its guard");
        let design = device.load(&program).unwrap();
        assert_eq!(run(&design, &[4], 1).unwrap(), [4]);
        assert_says(run(&design, &[5], 1).unwrap_err(), &["the job failed"]);
        let incidents = Vec::from_iter(device.incidents().iter().map(ToString::to_string));
        assert_says(incidents.join("\n"), &["`k.stack`"]);
    }
}
