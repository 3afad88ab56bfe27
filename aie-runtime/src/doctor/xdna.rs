//! Checks of what a Ryzen AI NPU needs.

use aie_hal::tile::Description;
use rustix::process::{Resource, getrlimit};

use super::{Report, system};
use crate::backend::xdna;

pub(super) fn check(report: &mut Report, number: u32) {
    let node = format!("/dev/accel/accel{number}");
    let Some(chip) = xdna::chip_of(number) else {
        let fix = match xdna::discover().next() {
            Some(other) => format!("use {other}"),
            None => "on a Ryzen AI machine, load amdxdna (Linux 6.14 or later) with its firmware \
                     from linux-firmware. Elsewhere use virtual:npu1"
                .into(),
        };
        return report.problem("driver", format!("{node} is not a Ryzen AI NPU"), fix);
    };
    report.ok("driver", format!("amdxdna, with an {chip} at {node}"));
    let fix = format!("join the group that owns {node}, which is usually `render`");
    system::check_access(report, &[node.into()], &fix);
    check_heap(report, getrlimit(Resource::Memlock).current);
    if !Description::NPU1.generation().runs(chip.generation()) {
        report.warning(
            "array",
            format!("graphs and the self-test's designs are not built for {chip}"),
            "run designs that were compiled for it",
        );
    }
    report.warning(
        "backend",
        "it has been tested against a stand-in for the driver, never against an NPU",
        "compare a design's results with those of virtual:npu1 or of the host",
    );
}

/// A privileged process may pass the limit, so a low one is only a warning.
fn check_heap(report: &mut Report, limit: Option<u64>) {
    const CHECK: &str = "locked memory";
    const HEAP: u64 = 64 << 20;
    match limit {
        Some(limit) if limit <= HEAP => report.warning(
            CHECK,
            format!("{} KiB, and the NPU's heap alone takes 64 MiB", limit >> 10),
            "make `ulimit -l` unlimited, with `memlock` in /etc/security/limits.conf",
        ),
        Some(limit) => report.ok(CHECK, format!("up to {} KiB", limit >> 10)),
        None => report.ok(CHECK, "unlimited"),
    }
}
