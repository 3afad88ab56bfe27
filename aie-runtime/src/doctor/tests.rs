//! Folders laid out as sysfs would have them. `cargo xtask rig vfio` has the real thing.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::*;

const GOOD_BARS: &str =
    "0x6000000000 0x61ffffffff 0x14220c\n0x0 0x0 0x0\n0xa0000000 0xa00fffff 0x140204\n";

fn function(root: &Path, address: &str, device: &str, bars: &str) -> PathBuf {
    let folder = root.join(address);
    fs::create_dir_all(&folder).unwrap();
    for (file, text) in [("vendor", "0x10ee\n"), ("device", device), ("resource", bars)] {
        fs::write(folder.join(file), text).unwrap();
    }
    for bar in ["resource0", "resource2"] {
        fs::write(folder.join(bar), vec![0xFF; 1 << 17]).unwrap();
    }
    folder
}

/// The first observation of `check`, as its health and all its words.
fn found(observations: &[Observation], check: &str) -> (Health, String) {
    assert!(
        observations.iter().all(|f| f.fix.is_some() == (f.health != Health::Ok)),
        "{observations:?}"
    );
    let observation = observations.iter().find(|f| f.check == check).expect(check);
    (
        observation.health,
        format!("{} {}", observation.detail, observation.fix.as_deref().unwrap_or_default()),
    )
}

#[test]
fn each_fault_of_a_card_is_named_with_its_fix() {
    let small = GOOD_BARS.replace("0x61ffffffff", "0x60007fffff");
    let unassigned = GOOD_BARS.replace("0x6000000000 0x61ffffffff", "0x0 0x0");
    for (device, bars, check, health, words) in [
        (
            "0x5048\n",
            GOOD_BARS,
            "ids",
            Health::Problem,
            "10ee:5048, not 10ee:b034 if this is a VCK",
        ),
        ("0xb034\n", GOOD_BARS, "BARs", Health::Ok, "8192 MiB and BAR 2 has 1024 KiB"),
        ("0xb034\n", &small, "BARs", Health::Warning, "BAR 0 has 8 MiB"),
        ("0xb034\n", &unassigned, "BARs", Health::Problem, "Above 4G decoding"),
        ("0xb034\n", "garbage", "BARs", Health::Problem, "no address"),
    ] {
        let root = tempfile::tempdir().unwrap();
        let folder = function(root.path(), "card", device, bars);
        let observation = found(&examine(&format!("pci:{}", folder.display())).unwrap(), check);
        assert!(observation.0 == health && observation.1.contains(words), "{observation:?}");
    }
}

#[test]
fn a_board_that_does_not_answer_is_a_problem() {
    let root = tempfile::tempdir().unwrap();
    let folder = function(root.path(), "served", "", "");
    let (health, words) =
        found(&examine(&format!("pci:{}", folder.display())).unwrap(), "firmware");
    assert!(health == Health::Problem && words.contains("all ones"), "{words}");
}

#[test]
fn a_group_is_usable_only_if_its_other_functions_have_harmless_drivers() {
    let root = tempfile::tempdir().unwrap();
    let card = function(root.path(), "0000:03:00.0", "0xb034\n", GOOD_BARS);
    let group = || {
        let mut report = Report::about("card");
        function::check_group(&mut report, &card);
        found(&report.observations, "IOMMU group")
    };
    assert!(group().1.contains("intel_iommu=on"));

    symlink(root.path().join("17"), card.join("iommu_group")).unwrap();
    let join = |address: &str, driver: &str| {
        let member = function(&root.path().join("17/devices"), address, "0x1234\n", "");
        symlink(format!("../drivers/{driver}"), member.join("driver")).unwrap();
    };
    join("0000:03:00.0", "amdair");
    join("0000:00:01.0", "pcieport");
    assert_eq!(group(), (Health::Ok, "number 17 ".into()));
    join("0000:04:00.0", "nvme");
    assert!(matches!(group(), (Health::Problem, words) if words.contains("holds 0000:04:00.0,")));
}

#[test]
fn a_kernel_too_new_for_the_vendors_driver_is_named() {
    for (release, too_new) in [
        ("5.11.0-27-generic", false),
        ("6.1.0", false),
        ("6.4-rc1", true),
        ("6.12.9", true),
        ("7.0", true),
    ] {
        let fix = system::missing_driver_fix(release);
        assert_eq!(fix.contains("class_create"), too_new, "{fix}");
        assert!(fix.contains("vfio:"));
    }
}

#[test]
fn a_library_that_is_no_hsa_runtime_is_refused() {
    for (library, words) in [("hsa:/no/such.so", "/no/such.so"), ("hsa:libm.so.6", "hsa_init")] {
        let observation = found(&examine(library).unwrap(), "HSA library");
        assert!(
            observation.0 == Health::Problem && observation.1.contains(words),
            "{observation:?}"
        );
        assert!(Device::open(library).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn a_reset_on_each_open_is_warned_of() {
    let root = tempfile::tempdir().unwrap();
    for (methods, health, words) in [("bus\n", Health::Warning, "echo > "), ("", Health::Ok, "not")]
    {
        fs::write(root.path().join("reset_method"), methods).unwrap();
        let mut report = Report::about("card");
        function::check_reset(&mut report, root.path());
        let observation = found(&report.observations, "reset");
        assert!(observation.0 == health && observation.1.contains(words), "{observation:?}");
    }
}
