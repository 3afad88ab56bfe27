//! Checks of what a Ryzen AI NPU needs.

use super::{Report, system};
use crate::backend::xdna;

pub(super) fn check(report: &mut Report, number: u32) {
    let node = format!("/dev/accel/accel{number}");
    let Some(chip) = xdna::chip_of(number) else {
        check_unbound(report);
        if report.has_problem() {
            return;
        }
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
    report.warning(
        "backend",
        "it has been tested on a virtual NPU, never on a real one",
        "compare a design's results with those of a virtual NPU or of the host",
    );
}

/// Reports each NPU on the bus that has no device node.
pub(super) fn check_unbound(report: &mut Report) {
    for cause in xdna::unbound() {
        let fix = "load amdxdna (Linux 6.14 or later). If it is loaded, `dmesg` says why it gave \
                   up: usually its firmware (amdnpu, in linux-firmware) is missing or too old, or \
                   the IOMMU is off";
        report.problem("driver", cause, fix);
    }
}
