//! A program that fails leaves no partial file, and every old one as it was.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use aie_tests::{aie, assert_mentions, example};

/// Every command and example that writes a file, but for `file_pipeline`, which has its own test.
const WRITERS: [&str; 11] = [
    "aie run add.airbin --in a.npy --in b.npy --out old.npy:i32[256]",
    "aie run add.airbin --in a.npy --in b.npy --out new:i32[256] --trace old.npy",
    "aie run add.airbin --in a.npy --in b.npy --out a.npy:i32[256]",
    "aie inspect add.airbin --svg old.npy",
    "aie selftest --repeat 9 --junit old.npy translate",
    "aie status --device virtual:npu1 --save old.npy",
    "blur a.png old.npy",
    "deadlock old.npy",
    "matmul a.npy b.npy old.npy",
    "stencil a.npy old.npy",
    "transpose a.npy old.npy",
];

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// Runs `line` after the shell commands `first`. It must fail and change nothing.
fn errors_of(first: &str, line: &str) -> String {
    let folder = crate::folder();
    let pictures = include_str!("../../../examples/blur/samples.tsv").lines();
    let picture = pictures.filter_map(|row| row.split('\t').nth(2)).next().unwrap();
    fs::write(folder.path().join("a.png"), crate::from_hex(picture)).unwrap();
    fs::write(folder.path().join("old.npy"), "precious").unwrap();
    let before = contents(folder.path());

    let (name, arguments) = line.split_once(' ').unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{first}; exec \"$@\""), "sh"]).arg(example(name).get_program());
    shell.args(arguments.split(' ')).env_remove("AIE_DEVICE").current_dir(&folder);
    let ended = shell.output().unwrap();
    assert!(!ended.status.success(), "{line}");
    assert!(contents(folder.path()) == before, "{line}");
    String::from_utf8(ended.stderr).unwrap()
}

#[test]
fn a_write_that_fails_changes_nothing() {
    for line in WRITERS {
        assert_mentions(
            errors_of("trap '' XFSZ; ulimit -f 0", line),
            &["cannot write", "too large"],
        );
    }
}

#[test]
fn a_write_that_fails_halfway_changes_nothing() {
    // The pictures are smaller than one block.
    // So is the report of a self-test that has not finished, which is meant to replace an old one.
    for line in WRITERS.iter().filter(|line| !line.starts_with("blur") && !line.contains("junit")) {
        assert_mentions(errors_of("trap '' XFSZ; ulimit -f 1", line), &["too large"]);
    }
}

#[test]
fn one_output_that_fails_holds_back_the_others() {
    let run = "aie run add.airbin --in a.npy@a --in b.npy@b --out old.npy:i32[128]@sum";
    for (rest, cause) in [
        ("--out /dev/full:i32[128]@sum", "cannot write /dev/full"),
        ("--out new:i32[128]@sum --trace no/trace", "cannot write no/trace"),
        ("--in missing@a --trace a.png", "cannot read missing"),
    ] {
        assert_mentions(errors_of(":", &format!("{run} {rest}")), &[cause]);
    }
}

#[test]
fn a_closed_standard_output_is_no_panic() {
    for line in ["list", "info", "completions zsh", "status --device virtual:npu1"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = aie().args(line.split(' ')).stdout(writer).output().unwrap();
        assert!(matches!(ended.status.code(), Some(0 | 1)) && ended.stderr.is_empty(), "{line}");
    }
}
