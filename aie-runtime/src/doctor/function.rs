//! Checks of a PCI function.

use std::fs;
use std::path::{Path, PathBuf};

use aie_hal::aql::bram;

use super::{Report, system};
use crate::backend::{Name, pci, vfio};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn address(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

pub(super) fn check_for_pci(report: &mut Report, folder: &Path) {
    let bars = [folder.join("resource0"), folder.join("resource2")];
    if pci::ids(folder).is_none() && !folder.starts_with(Name::PCI_DEVICES) {
        if !bars.iter().all(|bar| bar.exists()) {
            let fix = format!("run `aie serve --dir {}`", folder.display());
            return report.problem("board", "no board is served in that folder", fix);
        }
        return system::check_access(report, &bars, "run as the user who serves the board");
    }
    if !check_card(report, folder) {
        return;
    }
    let address = address(folder);
    match pci::linked(folder, "driver").as_deref() {
        None => report.ok("driver", "none, and none is needed"),
        Some(vfio::DRIVER) => report.warning(
            "driver",
            "it is bound to vfio-pci, which may have powered it down",
            format!("use vfio:{address}"),
        ),
        Some(other) => report.warning(
            "driver",
            format!(
                "it is bound to {other}, whose users would not notice that we are using the card"
            ),
            format!("as root: echo {address} > {}/driver/unbind", folder.display()),
        ),
    }
    system::check_access(report, &bars, &format!("run as root, or use vfio:{address}"));
    system::check_lockdown(report, &address);
}

pub(super) fn check_for_vfio(report: &mut Report, address: &str) {
    let folder = Path::new(Name::PCI_DEVICES).join(address);
    if !check_card(report, &folder) {
        return;
    }
    match pci::linked(&folder, "driver") {
        Some(driver) if driver == vfio::DRIVER => report.ok("driver", driver),
        other => report.problem(
            "driver",
            format!("it is bound to {}, not to vfio-pci", other.as_deref().unwrap_or("no driver")),
            binding_commands(&folder),
        ),
    }
    if let Some(group) = check_group(report, &folder)
        && !report.has_problem()
    {
        let node = format!("/dev/vfio/{group}");
        let fix = format!("as root: chown YOUR_NAME {node}");
        system::check_access(report, &["/dev/vfio/vfio".into(), node.into()], &fix);
    }
    system::check_locked_memory(report);
    check_reset(report, &folder);
}

/// The card's design has no function-level reset, so Linux would use a stronger one. That also
/// resets the BRAM's controller and the CDMA, under the running firmware.
pub(super) fn check_reset(report: &mut Report, folder: &Path) {
    let file = folder.join("reset_method");
    // A function that has no reset has no such file.
    let Ok(methods) = fs::read_to_string(&file) else { return };
    match methods.trim() {
        "" => report.ok("reset", "vfio-pci will not reset it"),
        methods => report.warning(
            "reset",
            format!("vfio-pci resets it on each open ({methods}), which may stop the firmware"),
            format!("as root: echo > {}", file.display()),
        ),
    }
}

fn binding_commands(folder: &Path) -> String {
    let (path, address) = (folder.display(), address(folder));
    let unbind =
        pci::linked(folder, "driver").map(|_| format!("echo {address} > {path}/driver/unbind; "));
    format!(
        "as root: modprobe vfio-pci; {}echo vfio-pci > {path}/driver_override; \
         echo {address} > /sys/bus/pci/drivers_probe",
        unbind.unwrap_or_default()
    )
}

/// Checks the ids and the BARs, and says whether the function is a board at all.
pub(super) fn check_card(report: &mut Report, folder: &Path) -> bool {
    const LIST: &str = "`aie list` shows the boards that there are";
    match pci::ids(folder) {
        Some(pci::IDS) => {
            report.ok("ids", "10ee:b034");
            check_bars(report, folder);
            return true;
        }
        Some([vendor, device]) => report.problem(
            "ids",
            format!("it is {vendor:04x}:{device:04x}, not 10ee:b034"),
            if vendor == pci::IDS[0] {
                "if this is a VCK5000, program it with AMD's ROCm AIR platform, as \
                 docs/firmware.md describes"
            } else {
                LIST
            },
        ),
        None => report.problem("ids", "there is no PCI function at that address", LIST),
    }
    false
}

fn check_bars(report: &mut Report, folder: &Path) {
    // Each line has a BAR's first and last address, or zeros if it was given no room.
    let table = fs::read_to_string(folder.join("resource")).unwrap_or_default();
    let size = |bar: usize| {
        let mut fields = table.lines().nth(bar)?.split_whitespace();
        let mut number = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
        let (first, last) = (number().filter(|&first| first != 0)?, number()?);
        last.checked_sub(first)?.checked_add(1)
    };
    let (Some(dram), Some(control)) = (size(0), size(2)) else {
        return report.problem(
            "BARs",
            "BAR 0 or BAR 2 has no address",
            "switch on \"Above 4G decoding\" in the BIOS, or boot with pci=realloc",
        );
    };
    let detail = format!("BAR 0 has {} MiB and BAR 2 has {} KiB", dram >> 20, control >> 10);
    let fix =
        "program the card with the current ROCm AIR platform, which has 8192 MiB and 1024 KiB";
    if control < bram::SIZE as u64 {
        report.problem("BARs", detail, fix);
    } else if dram < bram::DRAM_SIZE.0 {
        report.warning("BARs", format!("{detail}, so the pool is smaller than it could be"), fix);
    } else {
        report.ok("BARs", detail);
    }
}

/// VFIO hands out a whole group, so no function in it may have a driver that does DMA.
pub(super) fn check_group(report: &mut Report, folder: &Path) -> Option<String> {
    const CHECK: &str = "IOMMU group";
    let Some(group) = pci::linked(folder, "iommu_group") else {
        let fix = "switch on VT-d or AMD-Vi in the BIOS, and on Intel boot with intel_iommu=on; \
                   or, as root, use pci: instead";
        report.problem(CHECK, "it has none: the IOMMU is off", fix);
        return None;
    };
    let in_the_way = |other: &PathBuf| {
        let harmless = [vfio::DRIVER, "pci-stub", "pcieport"];
        other.file_name() != folder.file_name()
            && pci::linked(other, "driver")
                .is_some_and(|driver| !harmless.contains(&driver.as_str()))
    };
    let members = entries(&folder.join("iommu_group/devices"));
    let others: Vec<_> = members.into_iter().filter(in_the_way).map(|f| address(&f)).collect();
    if others.is_empty() {
        report.ok(CHECK, format!("number {group}"));
    } else {
        report.problem(
            CHECK,
            format!("number {group} also holds {}, with other drivers", others.join(", ")),
            "bind those to vfio-pci too, or move the card to another slot",
        );
    }
    Some(group)
}
