//! `aie exec` as a command. `cargo xtask rig xrt` runs XRT under it.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

fn aie() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_aie"));
    command.env_remove("AIE_DEVICE");
    command
}

#[track_caller]
fn assert_mentions(text: String, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

/// Runs a shell script, in which `$0` is the `aie` command. Returns its status, output and errors.
fn script(options: &[&str], text: &str) -> (Option<i32>, String, String) {
    let mut command = aie();
    let own = command.get_program().to_owned();
    let ended =
        command.arg("exec").args(options).args(["--", "sh", "-c", text]).arg(own).output().unwrap();
    let [output, errors] = [ended.stdout, ended.stderr].map(|it| String::from_utf8(it).unwrap());
    (ended.status.code(), output, errors)
}

#[test]
fn our_own_backend_passes_its_self_test_on_both_drivers() {
    for linux in ["6.18", "7"] {
        let (status, output, errors) =
            script(&["--linux", linux], "$0 selftest --device xdna dma.");
        assert_eq!(status, Some(0), "{output}{errors}");
        assert_mentions(output, "pass  dma.tiles");
    }
}

#[test]
fn the_device_and_its_attributes_are_where_programs_look() {
    let text = "stat -c '%F %t:%T' /dev/accel/accel0; cd /sys/class && cat accel/accel0/device/device; \
        basename $(realpath /sys/class/accel/accel0/device/driver); ls /sys/bus/pci/devices | grep -c 00ae; \
        test -e /dev/accel/accel1 || echo 1 > /sys/class/accel/accel0/device/vendor || echo refused";
    for (device, id) in [("virtual:npu1", "0x1502"), ("virtual:npu2", "0x17f0")] {
        let expected = format!("character special file 105:0\n{id}\namdxdna\n1\nrefused\n");
        assert_eq!(script(&["--device", device], text).1, expected);
    }
}

#[test]
fn the_status_is_the_programs() {
    assert_eq!(script(&[], "exit 42").0, Some(42));
    assert_eq!(script(&[], "kill -9 $$").0, Some(137));
    let trapped = "trap 'exit 7' TERM; kill -TERM $PPID; for n in $(seq 600); do sleep 0.1; done";
    assert_eq!(script(&[], trapped).0, Some(7));
    assert_eq!(aie().args(["exec", "--", "./absent"]).output().unwrap().status.code(), Some(127));

    let (status, _, errors) = script(&["--device", "virtual:vck5000"], "true");
    assert_eq!(status, Some(2));
    assert_mentions(errors, "virtual:npu1 or virtual:npu2");
    let (status, _, errors) = script(&[], "$0 exec -- true");
    assert_eq!(status, Some(1));
    assert_mentions(errors, "outside any other `aie exec`");
}

#[test]
fn a_process_that_outlives_the_program_keeps_the_device() {
    let text =
        "(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; $0 info --device xdna) & exit 3";
    let (status, output, _) = script(&[], text);
    assert_eq!(status, Some(3));
    assert_mentions(output, "npu1");
}

/// It runs itself again under `aie exec`, on the driver that a child's exit would upset.
#[test]
fn a_child_process_leaves_our_designs_loaded() {
    use aie_runtime::{Bytes, Col, Device, Program};
    const NAME: &str = "a_child_process_leaves_our_designs_loaded";
    if std::env::var_os("UNDER_AIE_EXEC").is_none() {
        let own = std::env::current_exe().unwrap();
        let text = format!("UNDER_AIE_EXEC=1 '{}' --exact {NAME}", own.display());
        let (status, output, errors) = script(&["--linux", "6.18"], &text);
        assert_eq!((status, &errors[..]), (Some(0), ""), "{output}");
        return assert_mentions(output, "1 passed");
    }
    let (reader, writer) = std::io::pipe().unwrap();
    let device = Device::open("xdna").unwrap();
    drop(writer);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "", "no copy of the pipe is kept open");

    let design = device.load(&Program::pass_through(Col(2), 1, Bytes(64)).unwrap()).unwrap();
    let (pool, port) = (device.pool(), |name| design.port(name).unwrap());
    let echo = |word: u32| {
        let (x, y) = (pool.copy_from(&[word; 16]).unwrap(), pool.zeroed(16).unwrap());
        let job = design.submit([x.to(port("in")), y.from(port("out"))]).unwrap();
        assert!(Command::new("true").status().unwrap().success());
        assert_eq!(job.wait(device.timeout()).unwrap()[1].to_vec().unwrap(), [word; 16]);
    };
    std::thread::scope(|scope| {
        for first in [0, 10, 20] {
            scope.spawn(move || (first..first + 3).for_each(echo));
        }
    });
}
