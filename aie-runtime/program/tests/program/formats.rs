//! Each format reads as its description says.

use aie_hal::Col;
use aie_hal::tile::{Description, Generation};
use aie_program::{Instructions, Program, ProgramError, SymbolKind};
use serde_json::json;

use crate::samples::{self, hex_text, words};
use crate::{assert_says, inspect, refusal, tile};

fn open(bytes: impl Into<Vec<u8>>) -> Program {
    Program::from_bytes(bytes).unwrap()
}

/// What editors, shells and other systems make of clean text that starts after `header` bytes.
fn reworked(clean: &[u8], header: usize) -> Vec<Vec<u8>> {
    let (head, text) = (&clean[..header], str::from_utf8(&clean[header..]).unwrap());
    let prefixed = |prefix: &str| {
        text.lines()
            .map(|line| match line.len() == 8 && !line.ends_with(':') {
                true => format!("{prefix}{line}\n"),
                false => format!("{line}\n"),
            })
            .collect::<String>()
    };
    let texts = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.to_uppercase(),
        prefixed("0x"),
        prefixed("  0X").replace('\n', " \r\n\r\n"),
        text.replace('\n', "\n\n"),
        text.trim_end().into(),
    ];
    let files = texts.into_iter().map(|text| [head, text.as_bytes()].concat());
    let files = files.chain([[b"\r\n", clean].concat()]);
    let utf16 =
        |file: &[u8]| [0xFF, 0xFE].into_iter().chain(file.iter().flat_map(|&b| [b, 0])).collect();
    files.flat_map(|file| [[b"\xef\xbb\xbf", &file[..]].concat(), utf16(&file), file]).collect()
}

#[test]
fn a_program_can_cross_threads() {
    fn check<T: Clone + Send + Sync + 'static>() {}
    check::<Program>();
    check::<(aie_program::Module, aie_program::Instructions, aie_program::Image)>();
}

#[test]
fn a_cdo_reads_the_same_in_a_pdi_and_an_xclbin() {
    for file in [samples::cdo(), samples::pdi(), samples::xclbin(samples::KERNEL_XML)] {
        let program = open(file);
        let image = program.image_for(Description::NPU1).unwrap();
        assert_eq!(image.code(), [(tile(0, 2), words(&(1..=300).collect::<Vec<_>>()))]);
        let route = &inspect(&program)["images"][0]["routes"][0];
        assert_eq!(route["source"]["text"], "(0, 0) MM2S 0 `in0`");
        assert_eq!(route["sinks"][0]["text"], "(0, 0) S2MM 0 `out0`");
        assert_says(
            program.image_for(Description::XCVC1902).unwrap_err(),
            &["AIE2 or AIE2P, not AIE1"],
        );
    }
}

#[test]
fn an_xclbin_gives_the_arguments_of_its_dpu_kernel() {
    let image = &inspect(&open(samples::xclbin(samples::KERNEL_XML)))["images"][0];
    assert_eq!((&image["name"], &image["version"]), (&json!("MLIR_AIE"), &json!("2.19.3")));
    assert_eq!(
        image["entry"]["arguments"],
        json!([
            {"name": "opcode", "offset": 0, "size": 8, "buffer": false},
            {"name": "bo0", "offset": 20, "size": 8, "buffer": true},
        ])
    );
}

#[test]
fn all_three_airbin_forms_give_the_same_design() {
    let expected = open(samples::airbin()).to_airbin().unwrap();
    for labels in [true, false] {
        let clean = samples::text_airbin(labels);
        for file in reworked(&clean, 32).into_iter().chain([clean]) {
            assert_eq!(open(file).at_column(Col(6)).to_airbin().unwrap(), expected);
        }
    }
}

#[test]
fn a_design_moves_only_to_columns_with_shim_dma() {
    let moved = |program: &Program| open(program.to_airbin().unwrap()).images()[0].ports()[0].col();
    let program = open(samples::airbin());
    assert_eq!(moved(&program), Col(6));
    assert_eq!(moved(&program.at_column(Col(47))), Col(47));
    assert_eq!(moved(&open(samples::text_airbin(true))), Col(2));
    for (column, why) in [
        (4, "column 4 has no shim DMA; choose from 2, 3, 6"),
        (50, "pass the last"),
        (255, "pass the last"),
    ] {
        let error = program.at_column(Col(column)).to_airbin().unwrap_err();
        assert!(matches!(error, ProgramError::BadColumn { .. }));
        assert_says(error, &[why]);
    }
}

#[test]
fn a_core_elf_has_its_generation_and_symbols() {
    let program = open(samples::core_elf(Generation::Aie2));
    let image = program.image_for(Description::NPU1).unwrap();
    assert_eq!(image.generation(), Some(Generation::Aie2));
    let symbols: Vec<_> =
        image.symbols().iter().map(|symbol| (symbol.name.as_str(), symbol.kind)).collect();
    assert_eq!(symbols, [("main", SymbolKind::Kernel), ("gain", SymbolKind::Global)]);
    assert_says(program.image_for(Description::NPU2).unwrap_err(), &["AIE2, not AIE2P"]);
}

#[test]
fn untidy_hex_text_reads_as_the_binary_does() {
    for stream in [&samples::TRANSACTION[..], &samples::LEGACY] {
        let expected = Instructions::from_bytes(words(stream)).unwrap();
        let commented = format!("# A stream\n{}", hex_text(stream).replace('\n', " # word\n#\n"));
        for text in [reworked(hex_text(stream).as_bytes(), 0), vec![commented.into()]].concat() {
            assert_eq!(Instructions::from_bytes(text).unwrap().as_bytes(), expected.as_bytes());
        }
    }
}

#[test]
fn a_legacy_stream_becomes_a_transaction() {
    assert_eq!(
        inspect(&open(words(&samples::LEGACY)))["images"][0]["operations"],
        json!([
            "write (1, 0) 0x1d060 = 0x40 0x100 0x0 0x0 0x80000000 0x0 0x0 0x2000000",
            "patch (1, 0) 0x1d064 = buffer 2 + 0x100",
            "write (1, 0) 0x1d204 = 0x80000003",
            "await (1, 0) S2MM 0 on 1 x 1 tiles",
        ])
    );
}

#[test]
fn a_control_elf_is_described_but_not_run_without_its_addresses() {
    assert_says(
        open(samples::control_elf()).inspect(),
        &["byte 0x20 takes the address of `3`", "write (1, 0) 0x1d214 = 0xab"],
    );
    assert_says(
        Instructions::from_bytes(samples::control_elf()).unwrap_err(),
        &["only by ELF relocations"],
    );
    assert_says(Instructions::from_bytes(samples::pdi()).unwrap_err(), &["no instruction stream"]);
}

#[test]
fn files_that_are_not_designs_say_what_they_are() {
    assert_says(refusal(""), &["empty"]);
    assert_says(
        refusal("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
        &["Git LFS"],
    );
    assert_says(refusal(*b"\x1f\x8b\x08\0"), &["unpack it"]);
    assert_says(refusal("<!DOCTYPE html>"), &["not a core ELF"]);
    assert_says(Program::open("no/such/file").unwrap_err(), &["cannot read no/such/file"]);
}

#[test]
fn names_from_a_file_cannot_steer_a_terminal() {
    let program = open(samples::offload(1, 1, &[("arch", "\x1b[2J\nx")], &samples::spirv()));
    for text in [
        program.inspect().to_string(),
        program.image_for(Description::NPU1).unwrap_err().to_string(),
    ] {
        assert!(text.contains(r"\u{1b}[2J\nx") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn nothing_but_zeros_may_follow_a_stream() {
    let program = Program::pass_through(aie_hal::Col(2), 0, aie_hal::Bytes(4)).unwrap();
    let transfers = ["in", "out"]
        .map(|port| (port, aie_hal::pattern::Pattern::contiguous(aie_hal::Bytes(16)).unwrap()));
    let stream = program.instructions(aie_hal::tile::Description::NPU1, &transfers).unwrap();
    let followed_by = |rest: &[u8]| [stream.as_bytes(), rest].concat();
    let padded = Instructions::from_bytes(followed_by(&[0; 12])).unwrap();
    assert_eq!(padded.as_bytes(), stream.as_bytes());
    assert_says(refusal(followed_by(stream.as_bytes())), &["a second stream"]);
    assert_says(refusal(followed_by(&[0, 0, 0, 7])), &["more follows"]);
}
