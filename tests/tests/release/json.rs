//! The keys of `--json`. A release may add to them, and never takes one away.

use aie_tests::{aie, succeed};
use serde_json::Value;

#[test]
fn every_key_that_the_manual_lists_is_printed() {
    let folder = crate::folder();
    for (line, pointer, keys) in [
        ("list", "/0", "name"),
        ("info", "", "name firmware features queues serial pools array"),
        ("info", "/pools/0", "bytes free"),
        ("info", "/array", "chip generation columns rows shim_dma_columns"),
        ("doctor --device virtual:npu1", "/checks/0", "subject name status detail fix"),
        ("selftest translate", "", "device checks"),
        ("selftest translate", "/checks/0", "name status detail"),
        ("status --device virtual:npu1", "", "state findings"),
        ("check add.airbin", "", "findings bundles unknown"),
        ("inspect add.airbin", "", "container images warnings"),
        ("inspect add.airbin", "/images/0", "kind name version compile_options link_options"),
        ("inspect add.airbin", "/images/0", "target first_column columns rows entry tiles"),
        ("inspect add.airbin", "/images/0", "ports symbols routes more_routes chains"),
    ] {
        let printed = succeed(aie().args(line.split(' ')).arg("--json").current_dir(&folder));
        let value: Value = serde_json::from_str(&printed).unwrap();
        for key in keys.split(' ') {
            assert!(value.pointer(&format!("{pointer}/{key}")).is_some(), "{line}: {key}");
        }
    }
}
