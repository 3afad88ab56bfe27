//! What stops a device from opening, and how to fix it.
//!
//! ```
//! use aie_runtime::doctor::{Health, examine};
//!
//! let observations = examine("pci:/no/such/board")?;
//! let problem = observations.iter().find(|observation| observation.health == Health::Problem).unwrap();
//! assert!(problem.fix.as_ref().unwrap().contains("aie serve"));
//! # Ok::<(), aie_runtime::Error>(())
//! ```

#[cfg(target_os = "linux")]
mod function;
#[cfg(target_os = "linux")]
mod system;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod xdna;

use std::fmt;

#[cfg(target_os = "linux")]
use crate::backend::pci;
use crate::backend::{Name, Role};
use crate::{Device, Error, Firmware, Info, Result};

/// The outcome of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// The name of the device that it is about, or `host`.
    pub subject: String,
    /// What was checked, such as `driver`.
    pub check: &'static str,
    /// How that went.
    pub health: Health,
    /// What was found.
    pub detail: String,
    /// What to do about it. There is one for every warning and problem.
    pub fix: Option<String>,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// All is well.
    Ok,
    /// It does not keep the device from opening, but limits it.
    Warning,
    /// It keeps the device from opening.
    Problem,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Problem => "problem",
        })
    }
}

/// Checks all that the named device needs and, if nothing is amiss, opens and closes it.
///
/// # Errors
/// Only [`Error::DeviceName`].
pub fn examine(device: &str) -> Result<Vec<Observation>> {
    Ok(examine_named(&device.parse()?))
}

/// Examines every AMD FPGA card and NPU in this machine through the driver that it is bound to,
/// and then the machine itself.
pub fn survey() -> Vec<Observation> {
    let mut host = Report::about("host");
    #[cfg(target_os = "linux")]
    let cards = pci::discover(|[vendor, _]| vendor == pci::IDS[0]);
    #[cfg(not(target_os = "linux"))]
    let cards = Vec::<Name>::new();
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    let cards: Vec<Name> = cards.into_iter().chain(crate::backend::xdna::discover()).collect();
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    xdna::check_unbound(&mut host);
    if cards.is_empty() && !host.has_problem() {
        host.warning(
            "boards",
            "there is no VCK5000 on the PCI bus, and no NPU with its driver",
            "the virtual devices need no hardware. If a card is fitted, program it and then reboot \
             without cutting the power",
        );
    }
    #[cfg(target_os = "linux")]
    system::check_host(&mut host);
    cards.iter().flat_map(examine_named).chain(host.observations).collect()
}

const RELOAD: &str = "load the firmware again, as docs/firmware.md describes";
const CHOOSE_ANOTHER: &str = "choose one of the devices that `aie list` shows";

fn examine_named(name: &Name) -> Vec<Observation> {
    let mut report = Report::about(name);
    let advice = check_access(&mut report, name);
    if !report.has_problem() {
        check_firmware(&mut report, name, advice);
    }
    report.observations
}

/// Checks what it takes to reach a device, which has no backend to ask until it is open. Returns
/// what to do if it does not open even so.
#[cfg(target_os = "linux")]
fn check_access(report: &mut Report, name: &Name) -> String {
    match name {
        Name::Pci(folder) => function::check_for_pci(report, folder),
        Name::Vfio(address) => function::check_for_vfio(report, address),
        Name::Amdair => system::check_amdair(report),
        #[cfg(target_arch = "x86_64")]
        Name::Xdna(number) => {
            xdna::check(report, *number);
            return "the driver needs the IOMMU, with PASID: switch it on in the firmware set-up, \
                    and boot without amd_iommu=off. `dmesg` has the driver's own reasons"
                .into();
        }
        Name::Hsa(library) => {
            system::check_hsa(report, library.as_deref());
            return "only AMD's ROCr for the VCK5000 has an AIE agent: name that library as \
                    hsa:PATH, and see that `aie doctor --device amdair` passes"
                .into();
        }
        _ => return CHOOSE_ANOTHER.into(),
    }
    format!(
        "{RELOAD}. A card that reads as all ones has lost its link: reboot without cutting the \
         power. A served board must be served again"
    )
}

#[cfg(not(target_os = "linux"))]
fn check_access(_: &mut Report, _: &Name) -> String {
    format!("{CHOOSE_ANOTHER}. A served board must be served again")
}

fn check_firmware(report: &mut Report, name: &Name, advice: String) {
    let error = match Device::connect(name, Role::Owner).map(|device| device.info().clone()) {
        Ok(Info { firmware: Firmware::Npu { version: None }, chip, .. }) => {
            return report.ok("model", format!("{chip} in this process; it needs no driver"));
        }
        Ok(info) => return report.ok("firmware", format!("{} answers", info.firmware)),
        Err(error) => error,
    };
    let fix = match error {
        Error::Busy { .. } => "wait for the other process, or end it".into(),
        Error::FirmwareStopped { .. } => format!("report that location, and {RELOAD}"),
        _ => advice,
    };
    let detail = error.to_string();
    report.problem("firmware", detail.trim_end_matches(Name::SEE_DOCTOR), fix);
}

struct Report {
    subject: String,
    observations: Vec<Observation>,
}

impl Report {
    fn about(subject: &(impl ToString + ?Sized)) -> Self {
        Self { subject: subject.to_string(), observations: Vec::new() }
    }

    fn ok(&mut self, check: &'static str, detail: impl Into<String>) {
        self.add(check, Health::Ok, detail.into(), None);
    }

    fn warning(&mut self, check: &'static str, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(check, Health::Warning, detail.into(), Some(fix.into()));
    }

    fn problem(&mut self, check: &'static str, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(check, Health::Problem, detail.into(), Some(fix.into()));
    }

    fn add(&mut self, check: &'static str, health: Health, detail: String, fix: Option<String>) {
        self.observations.push(Observation {
            subject: self.subject.clone(),
            check,
            health,
            detail,
            fix,
        });
    }

    fn has_problem(&self) -> bool {
        self.observations.iter().any(|observation| observation.health == Health::Problem)
    }
}
