use std::process::Command;

use aie_runtime::Device;
use aie_tests::{Server, aie, example, succeed, words};
use serde_json::{Value, json};

use crate::{Loop, OBJECT, assert_mentions};

fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&succeed(command.arg("--json"))).unwrap()
}

#[test]
fn quickstart_takes_any_length_on_every_kind_of_virtual_board() {
    let (server, folder) = (Server::start("virtual:vck5000"), tempfile::tempdir().unwrap());
    for device in ["", "virtual:vck5000,stock", &server.name()] {
        let quickstart = || {
            let mut command = example("quickstart");
            command.env("AIE_DEVICE", device);
            command
        };
        assert_mentions(
            succeed(&mut quickstart()),
            &["host address 0x", "device address 0x8", "(2, 1)"],
        );
        for len in [0, 1, 4097, (128 << 10) + 3] {
            let file = folder.path().join("input");
            std::fs::write(
                &file,
                words(1, len).into_iter().map(|word| word as u8).collect::<Vec<_>>(),
            )
            .unwrap();
            assert_mentions(succeed(quickstart().arg(&file)), &[&format!("all {len} bytes")]);
        }
    }
}

#[test]
fn the_self_test_passes_everywhere_and_keeps_the_vendor_firmwares_rules() {
    let server = Server::start("virtual:vck5000");
    let devices = ["virtual:vck5000", "virtual:vck5000,host-window", "virtual:vek280"];
    for device in devices.into_iter().chain([&*server.name()]) {
        let results = json_of(aie().args(["selftest", "--device", device]));
        let checks = results["checks"].as_array().unwrap();
        assert!(checks.len() >= 19);
        let may_skip =
            |check: &Value| !device.ends_with("host-window") && check["status"] == "skip";
        assert!(
            checks.iter().all(|check| check["status"] == "pass" || may_skip(check)),
            "{results}"
        );
    }
    let stock = Device::open("virtual:vck5000,stock").unwrap();
    for report in aie_runtime::selftest::checks().map(|check| check.run(&stock)) {
        assert_ne!(report.verdict, aie_runtime::selftest::Verdict::Fail, "{report:?}");
        assert_eq!(stock.virtual_board().unwrap().incidents(), [], "{}", report.name);
    }
}

#[test]
fn the_self_test_fails_on_a_broken_board() {
    use aie_runtime::hal::tile::ChannelId;
    use aie_runtime::selftest::{self, Verdict};
    let device = Device::open("virtual:vck5000").unwrap();
    device.set_timeout(std::time::Duration::from_millis(300));
    let shim = aie_runtime::TileId::shim(aie_runtime::Col(35));
    device.virtual_board().unwrap().stall(shim, ChannelId::mm2s(1), true).unwrap();
    let report = selftest::checks().find(|check| check.name() == "dma.shim").unwrap().run(&device);
    assert_eq!(report.verdict, Verdict::Fail);
    let reports = [report, selftest::Report::failure("a \"<name>\"", "bell \x07 & ]]>")];
    let junit = selftest::to_junit("a <board>", &reports);
    let document = roxmltree::Document::parse(&junit).unwrap();
    let all = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
    let suite = all("testsuite").next().unwrap();
    assert_eq!(["name", "failures"].map(|it| suite.attribute(it)), [Some("a <board>"), Some("2")]);
    assert_eq!(all("testcase").nth(1).unwrap().attribute("name"), Some("a \"<name>\""));
    let texts: Vec<_> = all("failure").filter_map(|node| node.text()).collect();
    assert_mentions(texts[0], &["MM2S 1 of shim (35, 0)"]);
    assert_eq!(texts[1], "bell   & ]]>");
}

#[test]
fn no_check_passes_on_a_board_whose_server_was_killed() {
    use aie_runtime::selftest::{self, Verdict};
    let mut server = Server::start("virtual:vck5000");
    let device = Device::open(&server.name()).unwrap();
    server.end("KILL");
    for report in selftest::checks().map(|check| check.run(&device)) {
        assert_eq!(report.verdict, Verdict::Fail, "{report:?}");
    }
}

#[test]
fn a_self_test_that_does_not_finish_leaves_a_red_report() {
    use std::io::BufRead;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("results.xml");
    let report = || std::fs::read_to_string(&file).unwrap();
    let selftest = |arguments: &str| {
        succeed(aie().args(["selftest", "translate", "--junit"]).arg(&file));
        assert_mentions(report(), &["failures=\"0\""]);
        let mut command = aie();
        command.args(["selftest", "--junit"]).arg(&file).args(arguments.split(' '));
        command
    };
    let absent = format!("pci:{}", folder.path().join("absent").display());
    for (arguments, cause) in [(&*format!("--device={absent}"), &*absent), ("nothing", "no check")]
    {
        assert_eq!(selftest(arguments).output().unwrap().status.code(), Some(1));
        assert_mentions(report(), &["failures=\"1\"", cause]);
    }

    let mut endless = selftest("--repeat 1000000 translate");
    let mut running = endless.stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::BufReader::new(running.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    running.kill().unwrap();
    running.wait().unwrap();
    assert_mentions(report(), &["failures=\"1\"", "stopped before it had finished"]);
}

#[test]
fn the_self_test_names_its_device_and_refuses_an_empty_name() {
    let selftest = |variable: &str| {
        let mut command = aie();
        command.args(["selftest", "translate"]).env("AIE_DEVICE", variable);
        command
    };
    let refused = selftest("virtual:npu1").args(["--device", ""]).output().unwrap();
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(2), 0));
    assert_eq!(json_of(&mut selftest(""))["device"], "virtual:vck5000");
    assert_eq!(json_of(&mut selftest("virtual:npu1"))["device"], "virtual:npu1");
    assert_mentions(succeed(&mut selftest("")), &["virtual:vck5000: 2 passed"]);
}

#[test]
fn the_self_test_filters_repeats_and_writes_junit() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("results.xml");
    let arguments =
        ["selftest", "translate", "--repeat", "3", "--device", "virtual:vck5000,stock", "--junit"];
    assert_mentions(succeed(aie().args(arguments).arg(&file)), &["3 passed, 0 failed, 3 skipped"]);
    assert_mentions(std::fs::read_to_string(file).unwrap(), &["tests=\"6\"", "<skipped message="]);
}

#[test]
fn list_and_info_describe_the_virtual_board() {
    assert!(
        json_of(aie().arg("list"))
            .as_array()
            .unwrap()
            .contains(&json!({"name": "virtual:vck5000"}))
    );
    let info = json_of(aie().arg("info").env("AIE_DEVICE", "virtual:vck5000,stock"));
    assert_eq!((&info["firmware"], &info["array"]["columns"]), (&json!("stock"), &json!(50)));
    assert_mentions(succeed(aie().arg("info")), &["aie-firmware", "8192 MiB", "xcvc1902"]);
}

#[test]
fn a_poke_stays_for_the_next_process_until_a_reset() {
    for board in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let server = Server::start(board);
        let run =
            |line: &str| succeed(aie().env("AIE_DEVICE", server.name()).args(line.split(' ')));
        run("poke 7 3 0x100 0xCAFE 42");
        run("poke 7 3 0x3F000 0x80000005");
        assert_eq!(run("peek 7 3 256 --words 2"), "0x00100: 0x0000cafe 0x0000002a\n");
        assert_eq!(run("peek 7 3 0x3F000 --json"), "[2147483653]\n");
        run("reset");
        assert_eq!(run("peek 7 3 0x3F000 --json"), "[0]\n");
    }
}

#[test]
fn failures_exit_with_one_and_wrong_usage_with_two() {
    for (line, code, cause) in [
        ("peek 50 1 0", 1, "(50, 1)"),
        ("peek 6 1 2", 1, "multiple of 4"),
        ("peek 6 1 0x1E060", 1, "lock request"),
        ("poke 6 1 0x3FFFC 1 2", 1, "pass the tile's end"),
        ("selftest nothing", 1, "no check"),
        ("info --device pci:/nowhere", 1, "cannot open pci:/nowhere"),
        ("status --from /dev/null", 1, "not a snapshot"),
        ("info --device gpu", 2, "does not name a device"),
        ("poke 6 1 0 0x100000000", 2, "32 bits"),
        ("serve", 2, "--dir"),
        ("serve --dir /nowhere --device virtual:npu1", 2, "only virtual:vck5000"),
        ("serve --dir /nowhere --device virtual:vck5000,fast", 2, "fast"),
        ("selftest --junit /nowhere/results.xml", 1, "cannot write"),
        ("completions cmd", 2, "bash"),
    ] {
        let output = aie().args(line.split(' ')).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &[][..]), "{line}");
        assert_mentions(String::from_utf8_lossy(&output.stderr), &[cause]);
    }
}

#[test]
fn status_explains_another_processs_hang_live_and_from_a_file() {
    let (server, folder) = (Server::start("virtual:vck5000"), tempfile::tempdir().unwrap());
    let (device, file) = (Device::open(&server.name()).unwrap(), folder.path().join("hang.json"));
    let status = || {
        let mut command = aie();
        command.args(["status", "--device", &server.name()]);
        command
    };
    let tiles = Loop::new(&device, 2, 2);
    assert_eq!(json_of(&mut status())["state"], "idle");

    let data = words(2, 2 * OBJECT);
    let job = tiles.start(&data[..OBJECT], data.len());
    let live = succeed(status().arg("--save").arg(&file));
    assert_mentions(
        &live,
        &["stuck", "`out` [S2MM 0 of shim (2, 0)] still owes 256 words", "cause: `in`"],
    );
    assert_eq!(succeed(aie().args(["status", "--from"]).arg(&file)), live);

    let rest = device.pool().copy_from(&data[OBJECT..]).unwrap();
    tiles.design.submit(rest.to(tiles.into)).unwrap().wait(crate::LONG).unwrap();
    assert_eq!(job.wait(crate::LONG).unwrap()[1].to_vec().unwrap(), data);
}

#[test]
fn a_served_vek280_tells_its_chip_and_runs_the_quickstart() {
    let server = Server::start("virtual:vek280");
    assert_mentions(succeed(aie().args(["info", "--device", &server.name()])), &["xcve2802"]);
    let printed = succeed(example("quickstart").env("AIE_DEVICE", server.name()));
    assert_mentions(printed, &["(2, 3)", "came back inverted"]);
    let refusal = Device::open("virtual:vek280,stock").unwrap_err();
    assert_mentions(refusal, &["no firmware for the vek280"]);
}
