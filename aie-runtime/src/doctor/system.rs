//! Checks of the machine: permissions, limits, the vendor's driver and the HSA library.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::{Resource, getrlimit};

use super::{Report, function};
use crate::backend::{amdair, hsa};

const HSA_CHECK: &str = "HSA library";

pub(super) fn check_host(report: &mut Report) {
    check_locked_memory(report);
    match hsa::load(None) {
        Ok(_) => report.ok(HSA_CHECK, format!("{} loads", hsa::DEFAULT_LIBRARY)),
        Err(reason) => report.ok(HSA_CHECK, format!("none, which only hsa: needs ({reason})")),
    }
}

/// Asks without opening, since merely opening the vendor's driver does harm.
pub(super) fn check_access(report: &mut Report, files: &[PathBuf], fix: &str) {
    let refusal = files.iter().find_map(|file| {
        let cause = access(file, Access::READ_OK | Access::WRITE_OK).err()?;
        Some(format!("{}: {cause}", file.display()))
    });
    match refusal {
        Some(refusal) => report.problem("permissions", refusal, fix),
        None => report.ok("permissions", "this user may read and write it"),
    }
}

/// Secure Boot switches lockdown on.
pub(super) fn check_lockdown(report: &mut Report, address: &str) {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown");
    if modes.is_ok_and(|modes| !modes.contains("[none]")) {
        let detail = "the kernel is locked down, and maps no BAR through sysfs";
        report.problem("lockdown", detail, format!("use vfio:{address}"));
    }
}

pub(super) fn check_locked_memory(report: &mut Report) {
    const CHECK: &str = "locked memory";
    const USUAL: u64 = 8 << 20;
    match getrlimit(Resource::Memlock).current {
        Some(limit) if limit < USUAL => report.warning(
            CHECK,
            format!(
                "{} KiB. A board needs none, but storage batches pin their buffers",
                limit >> 10
            ),
            "raise `ulimit -l` to 8192 or more, with `memlock` in /etc/security/limits.conf",
        ),
        Some(limit) => report.ok(CHECK, format!("up to {} KiB", limit >> 10)),
        None => report.ok(CHECK, "unlimited"),
    }
}

pub(super) fn check_amdair(report: &mut Report) {
    if !Path::new(amdair::FUNCTION).exists() {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let detail = "amdair is not loaded, or has found no card";
        return report.problem("driver", detail, missing_driver_fix(release.trim()));
    }
    report.ok("driver", "amdair");
    function::check_card(report, amdair::FUNCTION.as_ref());
    check_access(report, &[amdair::NODE.into()], &format!("as root: chmod 666 {}", amdair::NODE));
}

pub(super) fn missing_driver_fix(kernel_release: &str) -> String {
    const INSTEAD: &str = "use vfio:ADDRESS, which needs no module from outside the kernel";
    let mut numbers = kernel_release.split(['.', '-']).map(|n| n.parse::<u32>().unwrap_or(0));
    if [numbers.next(), numbers.next()] >= [Some(6), Some(4)] {
        format!(
            "{INSTEAD}. amdair does not compile on Linux {kernel_release}: it passes \
             `class_create` an argument that Linux 6.4 removed"
        )
    } else {
        format!("as root: insmod amdair.ko; or {INSTEAD}")
    }
}

pub(super) fn check_hsa(report: &mut Report, library: Option<&Path>) {
    match hsa::load(library) {
        Ok(_) => report.ok(HSA_CHECK, "it loads, and has the functions that we call"),
        Err(reason) => report.problem(
            HSA_CHECK,
            reason,
            "name AMD's ROCr for the VCK5000 as hsa:PATH, or add its folder to LD_LIBRARY_PATH",
        ),
    }
}
