//! Device names, as `AIE_DEVICE` and `--device` take them.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aie_hal::tile::Description;

use crate::error::Error;

const FORMS: &str = "use virtual:vck5000, virtual:vek280, virtual:npu1, virtual:npu2, pci:DIR, vfio:ADDRESS, amdair, hsa[:LIBRARY] or xdna[:N]";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    Virtual {
        /// One of [`Name::CARDS`].
        card: &'static str,
        stock: bool,
        host_window: bool,
    },
    /// A virtual device whose units run in the order that a seed chooses.
    Seeded(Box<Name>, u64),
    VirtualNpu {
        chip: &'static Description,
        /// Whether a design is loaded again before every job, as the real driver may do.
        reloads: bool,
    },
    Pci(PathBuf),
    /// A full PCI address, such as `0000:03:00.0`.
    Vfio(String),
    Amdair,
    Hsa(Option<PathBuf>),
    Xdna(u32),
}

impl Name {
    pub(crate) const VARIABLE: &str = "AIE_DEVICE";

    /// The virtual boards that take AQL packets. The first is the default device.
    pub(crate) const CARDS: [&str; 2] = ["vck5000", "vek280"];

    /// Where Linux lists PCI functions.
    pub(crate) const PCI_DEVICES: &str = "/sys/bus/pci/devices";

    /// The device that the environment names, or else the virtual VCK5000.
    pub(crate) fn from_env() -> Result<Self, Error> {
        match std::env::var_os(Self::VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => name.to_string_lossy().parse(),
            None => Ok(Self::Virtual { card: Self::CARDS[0], stock: false, host_window: false }),
        }
    }

    /// How a refusal ends when the cause lies in the machine's set-up.
    pub(crate) const SEE_DOCTOR: &str = "; `aie doctor` says how to fix that";

    /// The error for a device of this name that does not open.
    pub(crate) fn refusal(&self, reason: impl Into<String>) -> Error {
        Error::Open { device: self.to_string(), reason: reason.into() }
    }

    /// As [`refusal`](Self::refusal), pointing to `aie doctor`.
    #[cfg(unix)]
    pub(crate) fn setup_refusal(&self, reason: impl Into<String>) -> Error {
        self.refusal(reason.into() + Self::SEE_DOCTOR)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let sysfs = |address: String| Self::Pci(Path::new(Self::PCI_DEVICES).join(address));
        match (kind, rest) {
            ("virtual", _) => Self::parse_virtual(rest),
            ("pci", "") => Err("pci: needs a folder or a PCI address".into()),
            ("pci", _) => Ok(pci_address(rest).map_or_else(|| Self::Pci(rest.into()), sysfs)),
            ("vfio", _) => pci_address(rest)
                .map(Self::Vfio)
                .ok_or_else(|| "vfio: needs a PCI address such as 0000:03:00.0".into()),
            ("amdair", "") => Ok(Self::Amdair),
            ("hsa", _) => Ok(Self::Hsa((!rest.is_empty()).then(|| rest.into()))),
            ("xdna", "") => Ok(Self::Xdna(0)),
            ("xdna", _) => rest.parse().map(Self::Xdna).map_err(|_| "xdna: needs a number".into()),
            _ => pci_address(text).map(sysfs).ok_or_else(|| FORMS.into()),
        }
    }

    fn parse_virtual_npu<'a>(
        chip: &'static Description,
        options: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let mut reloads = false;
        for option in options {
            match option {
                "reload" => reloads = true,
                _ => {
                    return Err(format!(
                        "{option:?} is not an option; an NPU takes reload and seed=N"
                    ));
                }
            }
        }
        Ok(Self::VirtualNpu { chip, reloads })
    }

    fn parse_virtual(text: &str) -> Result<Self, String> {
        if let Some((before, rest)) = text.split_once(",seed=") {
            let (seed, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            let seed =
                seed.parse().map_err(|_| format!("the seed {seed:?} is not a whole number"))?;
            return match Self::parse_virtual(&format!("{before}{after}"))? {
                Self::Seeded(..) => Err("it has two seeds".into()),
                name => Ok(Self::Seeded(name.into(), seed)),
            };
        }
        let mut parts = text.split(',');
        let card = match parts.next() {
            Some("") => Self::CARDS[0],
            Some("npu1") => return Self::parse_virtual_npu(Description::NPU1, parts),
            Some("npu2") => return Self::parse_virtual_npu(Description::NPU2, parts),
            name => (Self::CARDS.into_iter().find(|&card| Some(card) == name))
                .ok_or("the virtual boards are vck5000, vek280, npu1 and npu2")?,
        };
        let (mut stock, mut host_window) = (false, false);
        for option in parts {
            match option {
                "stock" => stock = true,
                "host-window" => host_window = true,
                _ => {
                    return Err(format!(
                        "{option:?} is not an option; there are stock, host-window and seed=N"
                    ));
                }
            }
        }
        if stock && host_window {
            return Err("the stock platform has no host window".into());
        }
        Ok(Self::Virtual { card, stock, host_window })
    }
}

/// `[domain:]bus:device.function`, in the form that sysfs uses.
fn pci_address(text: &str) -> Option<String> {
    let hex = |digits: &str, most: u32| {
        let plain = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        u32::from_str_radix(digits, 16).ok().filter(|&value| plain && value <= most)
    };
    let (slot, function) = text.split_once('.')?;
    let (bus, device) = slot.rsplit_once(':')?;
    let (domain, bus) = bus.split_once(':').unwrap_or(("0", bus));
    let (domain, bus) = (hex(domain, u32::MAX)?, hex(bus, 0xFF)?);
    Some(format!("{domain:04x}:{bus:02x}:{:02x}.{}", hex(device, 0x1F)?, hex(function, 7)?))
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(|reason| Error::DeviceName { name: text.into(), reason })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Virtual { card, stock: true, .. } => write!(f, "virtual:{card},stock"),
            Self::Virtual { card, host_window: true, .. } => {
                write!(f, "virtual:{card},host-window")
            }
            Self::Virtual { card, .. } => write!(f, "virtual:{card}"),
            Self::Seeded(name, seed) => write!(f, "{name},seed={seed}"),
            Self::VirtualNpu { chip, reloads: true } => write!(f, "virtual:{chip},reload"),
            Self::VirtualNpu { chip, .. } => write!(f, "virtual:{chip}"),
            Self::Pci(folder) => write!(f, "pci:{}", folder.display()),
            Self::Vfio(address) => write!(f, "vfio:{address}"),
            Self::Amdair => f.write_str("amdair"),
            Self::Hsa(None) => f.write_str("hsa"),
            Self::Hsa(Some(library)) => write!(f, "hsa:{}", library.display()),
            Self::Xdna(number) => write!(f, "xdna:{number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_to_their_full_form() {
        for (text, full) in [
            ("virtual", "virtual:vck5000"),
            ("virtual:vck5000,stock", "virtual:vck5000,stock"),
            ("virtual:vck5000,host-window", "virtual:vck5000,host-window"),
            ("pci:some/dir:with.colon", "pci:some/dir:with.colon"),
            ("pci:3:0.1", "pci:/sys/bus/pci/devices/0000:03:00.1"),
            ("0001:AF:00.0", "pci:/sys/bus/pci/devices/0001:af:00.0"),
            ("vfio:03:00.0", "vfio:0000:03:00.0"),
            ("hsa:./lib.so", "hsa:./lib.so"),
            ("virtual:npu2,reload", "virtual:npu2,reload"),
            ("virtual:vek280,host-window", "virtual:vek280,host-window"),
            ("xdna", "xdna:0"),
            ("virtual:vck5000,seed=7,stock", "virtual:vck5000,stock,seed=7"),
        ] {
            assert_eq!(text.parse::<Name>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_wrong_name_is_refused_with_the_right_forms() {
        for (text, hint) in [
            ("gpu", "use virtual:vck5000"),
            ("", "use virtual:vck5000"),
            ("virtual:vck190", "vck5000, vek280, npu1 and npu2"),
            ("virtual:vck5000,fast", "\"fast\" is not an option"),
            ("virtual:npu1,seed=x", "not a whole number"),
            ("pci:", "folder"),
            ("vfio:03:20.0", "PCI address"),
        ] {
            let message = text.parse::<Name>().unwrap_err().to_string();
            assert!(message.contains(hint), "{message}");
        }
    }
}
