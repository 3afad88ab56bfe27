//! The probes with which `aie selftest` compares a real device with the model's guesses.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use aie_runtime::hal::tile::ChannelId;
use aie_runtime::selftest::{Agreement, Comparison, probes};
use aie_runtime::{Col, Device, Row, TileId};
use aie_tests::{ServingThread, aie};
use aie_virtual::Cause;
use aie_virtual::internal::Guess;
use serde_json::Value;

use crate::assert_mentions;

/// No host can see these. Every other guess must have a probe that runs.
const UNSEEN: [Guess; 5] = [
    Guess::BusErrorPages,
    Guess::CdmaAlignment,
    Guess::MemoryAtPowerUp,
    Guess::OtherEvents,
    Guess::ShimResetClock,
];

/// What the probes of silent guesses must see if they do meet their guess, worked out from its text.
const SILENT: [(&str, &str); 13] = [
    ("arbiter_order", "scratch = 00000001 00000002 00000003 00000001 00000003 00000002"),
    ("blank_descriptor", "channel = idle"),
    ("blank_program", "core = running"),
    ("done_finishes", "scratch = 00000007"),
    ("halt_point", "bytes past the breakpoint = 0"),
    ("lock_equality", "r2 = 00000003"),
    ("lock_range", "r2 = 0000003e"),
    ("out_of_order_header", "r1 = 000005a1"),
    ("stall_freezes", "r2 = 00000001"),
    ("switch_depth", "r2 = 00000010"),
    ("unfinished_route", "r2 = 00000000"),
    ("unmatched_packet", "scratch = 00000000 00000000"),
    ("watchpoints", "halt = Watchpoint"),
];

#[test]
fn every_guess_has_a_probe_that_meets_it() {
    let mut met = Vec::new();
    for name in ["virtual:vck5000", "virtual:vek280", "virtual:npu2"] {
        let device = Device::open(name).unwrap();
        for probe in probes(device.info().chip) {
            let Comparison { name, guess, agreement, detail, model, .. } = probe.run(&device);
            let guess = *Guess::ALL.iter().find(|it| it.to_string() == guess).unwrap();
            if agreement == Agreement::Unknown {
                assert!(UNSEEN.contains(&guess) || detail.contains(" NPU"), "{name}: {detail}");
                met.extend(UNSEEN.contains(&guess).then_some(guess));
                continue;
            }
            assert_eq!(agreement, Agreement::Same, "{name} on {device:?}: {detail}");
            if let Some((_, first)) = SILENT.iter().find(|(it, _)| name == format!("guess.{it}")) {
                assert_eq!(model[0], *first, "{name} on {device:?}");
            }
            let names_it =
                |cause| matches!(cause, Cause::Guess(text) if text.starts_with(&guess.to_string()));
            let is_reported = device.incidents().into_iter().map(|it| it.cause).any(names_it);
            assert!(is_reported || guess.is_silent(), "{name} on {device:?} misses its guess");
            met.push(guess);
        }
    }
    let unprobed = Vec::from_iter(Guess::ALL.iter().filter(|guess| !met.contains(guess)));
    assert!(unprobed.is_empty(), "no probe for {unprobed:?}");
}

#[test]
fn the_model_reports_no_guess_that_its_list_lacks() {
    fn makers(path: &Path) -> Vec<String> {
        if path.is_dir() {
            return path.read_dir().unwrap().flat_map(|it| makers(&it.unwrap().path())).collect();
        }
        let makes_one = std::fs::read_to_string(path).unwrap().contains("Cause::Guess(");
        Vec::from_iter(makes_one.then(|| path.file_name().unwrap().display().to_string()))
    }
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("../boards/virtual/src");
    assert_eq!(makers(&model), ["guess.rs"]);
}

/// Runs `command` in an empty folder. Gives all that it printed, and the report that it left there.
fn report_of(command: &mut Command) -> (String, Option<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let output = command.current_dir(&folder).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{printed}");
    let named = printed.split_once("wrote ").and_then(|(_, rest)| rest.split_once(';'));
    assert_eq!(folder.path().read_dir().unwrap().count(), named.iter().count(), "{printed}");
    let file = named.map(|(name, _)| std::fs::read(folder.path().join(name)).unwrap());
    (printed, file.map(|bytes| serde_json::from_slice(&bytes).unwrap()))
}

fn by_name<'a>(report: &'a Value, list: &str) -> BTreeMap<&'a str, &'a Value> {
    report[list].as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap(), it)).collect()
}

#[cfg(unix)]
#[test]
fn a_card_that_differs_from_the_model_is_reported_and_hangs_are_opt_in() {
    // With only its two BARs to be seen, a served board passes for a card.
    let (server, card) = (ServingThread::start(""), tempfile::tempdir().unwrap());
    for bar in ["resource0", "resource2"] {
        std::os::unix::fs::symlink(server.dir().join(bar), card.path().join(bar)).unwrap();
    }
    let selftest = |arguments: &str| {
        let device = format!("--device=pci:{}", card.path().display());
        report_of(aie().args(["selftest", &device]).args(arguments.split(' ')))
    };

    assert_mentions(selftest("dma.cancel").0, &["skip  dma.cancel", "--hang"]);
    let (printed, report) = selftest("dma.cancel --hang");
    assert!(printed.contains("pass  dma.cancel") && report.is_none(), "{printed}");
    assert_mentions(selftest("clock_off").0, &["unknown  guess.clock_off", "--hang"]);
    assert_mentions(selftest("clock_off --hang").0, &["same     guess.clock_off"]);
    assert_eq!(selftest("lock --no-probes").1, None);
    assert_mentions(selftest("axes").0, &["same     guess.axes", "wrote aie-probes.json"]);

    server.board().stall(TileId::new(Col(2), Row(1)), ChannelId::s2mm(1), true).unwrap();
    let (printed, report) = selftest("axes");
    assert_mentions(printed, &["differs  guess.axes", "where the model has", "1 different"]);
    let report = report.unwrap();
    assert!(report["finished"] == true && report["device"]["virtual"] == false, "{report}");
    let axes = by_name(&report, "probes")["guess.axes"];
    assert_eq!(axes["result"], "differs");
    assert_eq!(axes["device"][0], format!("scratch ={}", " 00000000".repeat(16)));
    assert_ne!(axes["model"], axes["device"]);
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn one_command_gives_a_whole_report_on_an_npu_behind_its_driver() {
    let behind = |wrapper: &[&str], arguments: &[&str]| {
        let own = aie().get_program().to_owned();
        let mut command = aie();
        command.args(["exec", "--device", "virtual:npu2", "--"]).args(wrapper).arg(own);
        command.args(["selftest", "--device", "xdna"]);
        report_of(command.args(arguments))
    };
    let selftest = |arguments: &[&str]| behind(&[], arguments);
    // Without that variable it passes for silicon.
    let (printed, report) = behind(&["env", "-u", "AIE_EXEC"], &[]);
    assert_mentions(printed, &["wrote aie-report.json"]);
    let report = report.unwrap();
    let (checks, found) = (by_name(&report, "checks"), by_name(&report, "probes"));
    assert_eq!(["dma.tiles", "dma.cancel"].map(|it| &checks[it]["status"]), ["pass", "skip"]);
    assert_eq!(found.len(), probes(aie_runtime::hal::tile::Description::NPU2).count());
    assert!(found.values().filter(|it| it["result"] == "same").count() > 30, "{report}");
    assert!(found.values().all(|it| it["result"] != "differs"), "{report}");
    for (name, reason) in [("guess.pause", "driver hides"), ("guess.lock_range", "--hang")] {
        assert_eq!(found[name]["result"], "unknown");
        assert_mentions(found[name]["detail"].as_str().unwrap(), &[reason]);
    }

    let (printed, report) = selftest(&["--hang", "lock_range"]);
    assert_mentions(printed, &["unknown", "a virtual NPU fails"]);
    assert_eq!(report.unwrap()["device"]["virtual"], true);
    assert_mentions(selftest(&["--hang", "dma.cancel"]).0, &["pass  dma.cancel"]);
}

#[test]
fn a_virtual_device_is_probed_only_on_request() {
    let selftest = |line: &str| report_of(aie().arg("selftest").args(line.split(' ')));
    assert_eq!(selftest("lock").1, None);
    assert_eq!(selftest("long_shift --probes").1.unwrap()["device"]["virtual"], true);
    assert_mentions(selftest("--list guess").0, &["guess.axes\n", "guess.fifo\n"]);
}
