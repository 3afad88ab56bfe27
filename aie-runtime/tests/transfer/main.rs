//! Fills, copies, images and shared memory, on our firmware and by the route for the vendor's.

#![cfg(feature = "virtual")]

mod bulk;
#[cfg(target_os = "linux")]
mod external;
mod images;
#[cfg(target_os = "linux")]
mod two_processes;

use std::time::Duration;

use aie_runtime::Device;

const PATIENCE: Duration = Duration::from_secs(60);

const OURS: &str = "virtual:vck5000";
const STOCK: &str = "virtual:vck5000,stock";
const HOST_WINDOW: &str = "virtual:vck5000,host-window";

fn open(name: &str) -> Device {
    let device = Device::open(name).unwrap();
    device.set_timeout(PATIENCE);
    device
}

/// Runs `test` on both kinds of firmware, neither of which may see anything amiss.
fn on_both(test: impl Fn(&Device)) {
    thread_local!(static DEVICES: [Device; 2] = [OURS, STOCK].map(open));
    DEVICES.with(|devices| {
        for device in devices {
            test(device);
            assert_eq!(device.virtual_board().unwrap().take_incidents(), []);
        }
    });
}

fn noise(seed: u32, len: usize) -> Vec<u8> {
    (0..len as u32).map(|n| ((n ^ seed << 20).wrapping_mul(0x9E37_79B1) >> 24) as u8).collect()
}

#[test]
fn the_self_test_passes_with_zero_copy_only_through_a_host_window() {
    use aie_runtime::selftest::{Verdict, checks};
    for name in [OURS, STOCK, HOST_WINDOW] {
        let device = open(name);
        let groups = ["fill", "copy", "image", "external"];
        for check in checks().filter(|check| groups.iter().any(|it| check.name().starts_with(it))) {
            let report = check.run(&device);
            let skips = check.name() == "external.zero_copy" && name != HOST_WINDOW;
            let expected = if skips { Verdict::Skip } else { Verdict::Pass };
            assert_eq!(report.verdict, expected, "{name}, {}: {}", check.name(), report.detail);
        }
    }
}
