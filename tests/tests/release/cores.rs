//! `aie asm` and `aie check`.

use std::fs;

use aie_tests::{aie, assert_mentions, succeed};
use serde_json::Value;

#[test]
fn an_assembled_file_opens_and_passes_a_strict_check() {
    let folder = tempfile::tempdir().unwrap();
    let command = |line: &str| {
        let mut command = aie();
        command.args(line.split(' ')).current_dir(&folder);
        command
    };
    let source = "\u{feff}MOV LC, R0\r\n.loop\r\nADD R1, R1, #0X1F\r\n.endloop\r\ndone\r\n";
    fs::write(folder.path().join("sum.s"), source).unwrap();
    for target in ["aie1", "AIE2", "aie2p"] {
        succeed(&mut command(&format!("asm sum.s --target {target}")));
        assert_mentions(
            succeed(&mut command("disasm sum.elf")),
            &[&target.to_uppercase(), "add r1, r1, #31"],
        );
        assert_mentions(succeed(&mut command("check sum.elf --strict")), &["no hazard in"]);
    }

    fs::write(folder.path().join("bad.s"), "nop\nadd r1, r1 r2").unwrap();
    for (line, status, words) in [
        ("asm bad.s -t aie2 -o sum.elf", 1, "line 2, column 12: expected `,`"),
        ("asm sum.s -t aie2 -o ./sum.s", 2, "would replace the source"),
        ("asm sum.s -t aie3", 2, "expected aie1, aie2 or aie2p"),
    ] {
        let refused = command(line).output().unwrap();
        assert_eq!(refused.status.code(), Some(status), "{line}");
        assert_mentions(String::from_utf8_lossy(&refused.stderr), &[words]);
    }
    assert_eq!(fs::read_to_string(folder.path().join("sum.s")).unwrap(), source);
    succeed(&mut command("check sum.elf"));
}

#[test]
fn the_short_loop_that_the_first_release_saved_is_flagged() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, crate::from_hex(include_str!("../../data/saved/0.1.0/amplifier.pdi.hex")))
        .unwrap();
    let output = aie().arg("check").arg(file.path()).arg("--json").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["rule"] == "loop-setup").unwrap();
    assert!(finding["tile"].is_array() && finding["address"].is_u64(), "{finding}");
    assert_mentions(&finding["text"], &["before the loop's end"]);
}
