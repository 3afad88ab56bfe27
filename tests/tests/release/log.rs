//! `aie log`, on an image with one message. `cargo xtask rig` decodes the logs of real ones.

use std::fs;
use std::path::Path;

use aie_tests::{aie, assert_mentions, succeed};
use object::write::{Object, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};

/// Message 1 with the argument 42, between two delimiters.
const FRAME: &[u8] = &[0, 1, 42, 0x7A, 0];

/// Writes `firmware.elf`, and `capture.bin`, which begins with a boot loader's text.
pub(crate) fn write_files(folder: &Path) {
    const MESSAGE: &str = r#"{"package":"p","tag":"defmt_info","data":"sum {=u32}","disambiguator":"0","crate_name":"p"}"#;
    let mut image = Object::new(BinaryFormat::Elf, Architecture::Aarch64, Endianness::Little);
    let table = image.add_section(Vec::new(), ".defmt".into(), SectionKind::Other);
    image.append_section_data(table, &[0; 4], 1);
    for (value, name) in (1..).zip([MESSAGE, "_defmt_version_ = 4", "_defmt_encoding_ = rzcobs"]) {
        image.add_symbol(Symbol {
            name: name.into(),
            value,
            size: 1,
            kind: SymbolKind::Data,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Section(table),
            flags: SymbolFlags::None,
        });
    }
    fs::write(folder.join("firmware.elf"), image.write().unwrap()).unwrap();
    fs::write(folder.join("capture.bin"), [b"PLM Boot Time\r\n", FRAME, FRAME].concat()).unwrap();
}

#[test]
fn messages_are_decoded_from_a_file_or_a_pipe_and_wrong_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    write_files(folder.path());
    let log = |arguments: &[&str]| {
        let mut command = aie();
        command.arg("log").args(arguments).current_dir(&folder);
        command
    };
    let (both, capture) = ("INFO sum 42\n".repeat(2), folder.path().join("capture.bin"));
    assert_eq!(succeed(&mut log(&["firmware.elf", "capture.bin"])), both);
    assert_eq!(succeed(log(&["firmware.elf"]).stdin(fs::File::open(capture).unwrap())), both);

    fs::write(folder.path().join("text"), "PLM Boot Time\r\n").unwrap();
    for (arguments, words) in [
        (["capture.bin", "firmware.elf"], "capture.bin is not a firmware image"),
        ([".", "firmware.elf"], "name the image first"),
        (["firmware.elf", "text"], "text holds no message of firmware.elf"),
        (["firmware.elf", "missing"], "cannot open missing"),
    ] {
        let output = log(&arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(String::from_utf8_lossy(&output.stderr), &[words]);
    }
}
