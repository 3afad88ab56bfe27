//! What a harness of the user's own relies on.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use aie_runtime::hal::aql::AgentDispatch;
use aie_runtime::hal::aql::command::Translate;
use aie_runtime::hal::tile::ChannelId;
use aie_runtime::selftest::{self, Verdict};
use aie_runtime::virtual_board::{Board, Fault, Turn};
use aie_runtime::{Col, Device, Error, HostAddr, Row, Status, TileId};
use aie_tests::{Server, aie, example, succeed, words};
use serde_json::{Value, json};

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

fn harness(line: &str) -> (Option<i32>, String) {
    let output = example("harness").args(line.split(' ')).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_users_checks_run_beside_ours_with_the_same_options() {
    let ours = succeed(aie().args(["selftest", "--list", "--device", "pci:/nowhere"]));
    assert_mentions(&ours, &["\nqueue.wrap\n"]);
    assert_eq!(harness("--list"), (Some(0), ours + "mine.is_wide\nmine.round_trip\n"));
    let listed: Value = serde_json::from_str(&harness("--list --json is_wide").1).unwrap();
    assert_eq!(listed, json!({"checks": [{"name": "mine.is_wide"}]}));

    let statuses = |line: &str| {
        let (code, text) = harness(line);
        let checks = serde_json::from_str::<Value>(&text).unwrap()["checks"].take();
        (code, Value::from_iter(checks.as_array().unwrap().iter().map(|it| it["status"].clone())))
    };
    assert_eq!(statuses("--json mine"), (Some(0), json!(["pass", "pass"])));
    assert_eq!(statuses("--json mine --device virtual:npu1"), (Some(0), json!(["skip", "pass"])));
    let failing = "--json mine --device virtual:vek280";
    assert_eq!(statuses(failing), (Some(1), json!(["fail", "pass"])));
    let folder = tempfile::tempdir().unwrap();
    let junit = folder.path().join("results.xml");
    let line = format!("{failing} --fail-fast --repeat 3 --junit {}", junit.display());
    assert_eq!(statuses(&line), (Some(1), json!(["fail"])));
    assert_mentions(std::fs::read_to_string(junit).unwrap(), &["mine.is_wide", "only 38 columns"]);
}

#[test]
fn replies_outlast_their_slots() {
    on_both_firmwares(|device| {
        let (queue, buffer) = (device.queue(), device.pool().alloc::<u8>(4096).unwrap());
        let ask = |n| Translate { address: HostAddr(buffer.host_address().0 + 16 * n) };
        let replies = Vec::from_iter((0..200).map(|n| queue.query(&ask(n), &[]).unwrap()));
        for (n, reply) in replies.iter().enumerate().rev() {
            assert_eq!(reply.wait(LONG).unwrap(), device.query(&ask(n as u64)).unwrap());
        }
    });
}

#[test]
fn a_call_on_a_queue_can_be_cancelled_and_keeps_its_reply_behind_one_that_waits() {
    let board = Board::new(Default::default()).unwrap();
    board.set_user_function(|call| {
        call.reply = 2 * call.args[0];
        Ok(if call.args[0] == 0 { Turn::Waiting } else { Turn::Done })
    });
    let device = Device::from_board(board).unwrap();
    let queue = device.queue();
    let call = |number| queue.call(AgentDispatch::new(0x8000, [number, 0, 0, 0]), &[]).unwrap();
    let (stuck, later) = (call(0), call(21));
    assert!(matches!(stuck.wait(SHORT), Err(Error::Timeout { .. })));
    stuck.event().cancel().unwrap();
    assert_eq!(stuck.wait(LONG).unwrap_err().status(), Some(Status::CANCELLED));
    assert_eq!(later.wait(LONG).unwrap().return_value, 42);
}

#[test]
fn a_served_board_takes_faults_which_end_with_its_owner() {
    let server = Server::start("virtual:vck5000");
    let open = || Device::open(&server.name()).unwrap();
    let inject = |line: &str| {
        succeed(aie().arg("inject").args(line.split(' ')).env("AIE_DEVICE", server.name()))
    };
    let shim = TileId::shim(Col(2));
    {
        let device = open();
        let tiles = Loop::new(&device, 2, 1);
        inject("stall 2 0 s2mm0");
        let failure = tiles.start(&words(1, OBJECT), OBJECT).wait(10 * SHORT).unwrap_err();
        assert_mentions(failure, &["S2MM 0 of shim (2, 0)"]);
        device.inject(Fault::Resume(shim, ChannelId::s2mm(0))).unwrap();
        tiles.assert_works(2);
        device.inject(Fault::DropCompletions(1)).unwrap();
        let failure = tiles.start(&words(3, OBJECT), OBJECT).wait(20 * SHORT).unwrap_err();
        assert_mentions(failure, &["completion was lost"]);
        assert_mentions(
            device.inject(Fault::Stall(shim, ChannelId::mm2s(9))).unwrap_err(),
            &["no channel"],
        );
        device.inject(Fault::Stall(shim, ChannelId::mm2s(0))).unwrap();
    }
    {
        let device = open();
        let tiles = Loop::new(&device, 2, 1);
        tiles.assert_works(4);
        let job = tiles.start(&words(5, OBJECT), 2 * OBJECT);
        device.inject(Fault::KillLink).unwrap();
        assert!(matches!(job.wait(LONG).unwrap_err().error(), Error::Gone { .. }));
        let (peeked, poked) = (device.peek(shim, 0).map(drop), device.poke(shim, 0, 0));
        for result in [peeked, poked, device.snapshot().map(drop), device.reset()] {
            assert!(matches!(result, Err(Error::Gone { .. })), "{result:?}");
        }
    }
    Loop::new(&open(), 2, 1).assert_works(6);
    // An open that fails leaves as a crash does, and the next fault is not its to end.
    for _ in 0..2 {
        inject("kill-link");
        assert_mentions(Device::open(&server.name()).unwrap_err(), &["the board is gone"]);
    }
    Loop::new(&open(), 2, 1).assert_works(7);
    let npu = Device::open("virtual:npu1").unwrap();
    assert!(matches!(npu.inject(Fault::Clear), Err(Error::Unsupported(_))));
}

/// The next test runs this in a process of its own, on a board that is taken.
#[test]
fn a_test_gets_a_board() {
    assert_eq!(
        Device::for_test().unwrap().pool().copy_from(&[7u32]).unwrap().to_vec().unwrap(),
        [7]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_test_that_waits_for_a_board_names_its_holder_at_once_and_takes_a_limit() {
    let server = Server::start("virtual:vck5000");
    let holder = Device::open(&server.name()).unwrap();
    let start = |limit| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--exact", "harness::a_test_gets_a_board"]).env("AIE_DEVICE", server.name());
        test.env("AIE_TEST_WAIT", limit)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let by_us = format!("in use by process {} (runtime", std::process::id());
    for (limit, cause) in [("0.05", &*by_us), ("soon", "not a number of seconds")] {
        let output = start(limit).wait_with_output().unwrap();
        assert!(!output.status.success());
        assert_mentions(
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()),
            &[cause],
        );
    }

    let (mut patient, mut line) = (start("60"), String::new());
    let mut errors = BufReader::new(patient.stderr.take().unwrap());
    errors.read_line(&mut line).unwrap();
    assert_mentions(&line, &["waiting up to 60s", &by_us]);
    drop(holder);
    errors.read_to_string(&mut line).unwrap();
    assert!(patient.wait_with_output().unwrap().status.success(), "{line}");
}

#[test]
fn peek_and_poke_take_names_and_every_spelling_of_a_number() {
    let server = Server::start("virtual:vck5000");
    let run = |line: &str| succeed(aie().args(line.split(' ')).args(["--device", &server.name()]));
    run("poke 7 3 Data_Memory -1 -0x10 0b11 -1_000,0o17 f32:-0.5 i16:-2,1 4294967295");
    let found: Vec<u32> = serde_json::from_str(&run("peek 7 3 0 --words 8 --json")).unwrap();
    let wanted = [-1, -16, 3, -1000, 15, (-0.5f32).to_bits() as i32, 0x1_FFFE, -1];
    assert_eq!(found, wanted.map(i32::cast_unsigned));
    run("poke 7 3 dma_bd2_addA 0x40");
    assert_eq!(run("peek 7 3 0x1D040"), "0x1d040: 0x00000040\n");
    for (line, code, cause) in [
        ("poke 7 3 0 -0x80000001", 2, "32 bits"),
        ("poke 7 3 0 0.5", 2, "f32:0.5"),
        ("poke 7 3 0 i8:1,2", 2, "whole 32-bit words"),
        ("peek 7 3 core_stats", 1, "core.CORE_STATUS"),
        ("peek 7 3 timer_low", 1, "write core.TIMER_LOW or memory.TIMER_LOW"),
        ("peek 7 0 core_status", 1, "has no register"),
        ("peek 7 3 lock0_acq_v0", 1, "lock request"),
    ] {
        let output = aie().args(line.split(' ')).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}");
        assert_mentions(String::from_utf8_lossy(&output.stderr), &[cause]);
    }
}

#[test]
fn register_names_lead_to_what_the_drivers_write() {
    for name in ["virtual:vck5000", "virtual:npu1", "virtual:npu2"] {
        let (device, id) = (Device::open(name).unwrap(), TileId::new(Col(2), Row(3)));
        let control = device.register_offset(id, "Core_Control").unwrap();
        assert_eq!(device.peek(id, control).unwrap() & 1, 0);
        device.array().tile(id).unwrap().core().unwrap().enable().unwrap();
        assert_eq!(device.peek(id, control).unwrap() & 1, 1, "{name}");
    }
    let (device, id) = (Device::open("virtual:npu2").unwrap(), TileId::new(Col(1), Row(1)));
    device.array().tile(id).unwrap().lock(40).unwrap().set_value(9).unwrap();
    assert_eq!(device.peek(id, device.register_offset(id, "Lock40_value").unwrap()).unwrap(), 9);
}

#[test]
fn the_self_test_finds_any_dead_tile_channel() {
    let check = selftest::checks().find(|check| check.name() == "tile.channels").unwrap();
    for (name, col, row, channel) in [
        ("virtual:vck5000", 20, 4, ChannelId::s2mm(1)),
        ("virtual:vek280", 37, 2, ChannelId::mm2s(5)),
    ] {
        let device = Device::open(name).unwrap();
        assert_eq!(check.run(&device).verdict, Verdict::Pass);
        device.inject(Fault::Stall(TileId::new(Col(col), Row(row)), channel)).unwrap();
        let report = check.run(&device);
        assert_eq!(report.verdict, Verdict::Fail);
        assert_mentions(report.detail, &[&format!("{channel}"), &format!("({col}, {row})")]);
    }
}

#[test]
fn status_does_not_call_a_board_idle_that_it_had_to_reset() {
    let server = Server::start("virtual:vck5000,stock");
    let monitor = aie_virtual::internal::ServedMonitor::connect(server.dir());
    // An owner that never releases the board.
    monitor.unwrap().unwrap().take_over().unwrap();
    let output = aie().args(["status", "--device", &server.name()]).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert_mentions(String::from_utf8(output.stderr).unwrap(), &["crashed", "reset the array"]);
}
