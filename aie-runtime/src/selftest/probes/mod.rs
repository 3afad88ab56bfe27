//! Probes: small experiments that show whether a device behaves as the model guesses.
//!
//! Each runs once on the device and once on a new virtual device of the same chip. It holds no
//! expected values, so it follows the model when that changes.

mod aie1;
mod aie2;
mod aie2p;
mod experiment;
mod host;
mod shared;

use std::fmt;

use aie_hal::tile::{Description, Generation};
use aie_virtual::internal::Guess;
use serde_json::{Value, json};

use self::experiment::Experiment;
use super::{MAY_HANG, Report, has_only_jobs, report};
use crate::{Device, Error, Info, Result};

const NO_REGISTERS: &str =
    "it needs the tiles' registers, which an NPU's driver hides from the host";

/// What a probe saw, one value on each line.
type Seen = Vec<String>;

/// An experiment on one behaviour that the model guesses.
///
/// ```
/// use aie_runtime::selftest::{Agreement, probes};
///
/// let device = aie_runtime::Device::open("virtual:npu1")?;
/// for probe in probes(device.info().chip).filter(|it| it.name() == "guess.long_shift") {
///     assert_eq!(probe.run(&device).agreement, Agreement::Same);
/// }
/// # Ok::<(), aie_runtime::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    guess: Guess,
    method: Method,
    /// Whether to leave it out on a real device.
    avoids_hardware: bool,
    /// Whether the model counts what it does as a fault.
    is_misuse: bool,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Core(Experiment),
    /// The host works the registers, which an NPU's driver does not allow.
    Host(fn(&Device) -> Result<Seen>),
    /// No host can see the behaviour, for this reason.
    Impossible(&'static str),
}

/// How a probe ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Agreement {
    /// The device did what the model does.
    Same,
    /// It gave other values, or failed where the model does not.
    Differs,
    /// The behaviour was not probed.
    Unknown,
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Same => "same",
            Self::Differs => "differs",
            Self::Unknown => "unknown",
        })
    }
}

/// One run of one probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The probe's name.
    pub name: String,
    /// What the model assumes.
    pub guess: String,
    /// How it ended.
    pub agreement: Agreement,
    /// The first difference, or why the behaviour was not probed.
    pub detail: String,
    /// The values that the device gave.
    pub device: Vec<String>,
    /// Those that the model gave.
    pub model: Vec<String>,
}

/// A probe for each guess that the model makes about the generation of `chip`.
pub fn probes(chip: &Description) -> impl Iterator<Item = Probe> + use<> {
    let groups: &[&[Probe]] = match chip.generation() {
        Generation::Aie1 => &[shared::PROBES, aie1::PROBES, host::PROBES, host::AIE1],
        Generation::Aie2 => &[shared::PROBES, aie2::FROM_AIE2, aie2::PROBES, host::PROBES],
        Generation::Aie2p => &[shared::PROBES, aie2::FROM_AIE2, aie2p::PROBES, host::PROBES],
    };
    groups.concat().into_iter()
}

impl Probe {
    const fn new(guess: Guess, method: Method) -> Self {
        Self { guess, method, avoids_hardware: false, is_misuse: false }
    }

    const fn core(guess: Guess, code: &'static str) -> Self {
        Self::of(guess, Experiment::new(code))
    }

    const fn of(guess: Guess, experiment: Experiment) -> Self {
        Self::new(guess, Method::Core(experiment))
    }

    const fn host(guess: Guess, body: fn(&Device) -> Result<Seen>) -> Self {
        Self::new(guess, Method::Host(body))
    }

    const fn impossible(guess: Guess, reason: &'static str) -> Self {
        Self::new(guess, Method::Impossible(reason))
    }

    const fn misuse(self) -> Self {
        Self { is_misuse: true, ..self.hanging() }
    }

    /// Marks a probe that may wait for ever, or stop the device, if the guess is wrong.
    const fn hanging(self) -> Self {
        Self { avoids_hardware: true, ..self }
    }

    /// Lets it run on a real device even if it may hang there, as `--hang` does.
    #[must_use]
    pub const fn allow_hang(self) -> Self {
        Self { avoids_hardware: false, ..self }
    }

    /// Its name, such as `guess.long_shift`.
    pub fn name(&self) -> String {
        let mut name = String::from("guess");
        for (at, letter) in format!("{:?}", self.guess).char_indices() {
            name.extend(letter.is_uppercase().then_some(if at == 0 { '.' } else { '_' }));
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    /// Runs it on `device` and on the model. This may reset the device's array.
    pub fn run(&self, device: &Device) -> Comparison {
        let (name, guess) = (self.name(), self.guess.to_string());
        let ended = |agreement, detail, device, model| Comparison {
            name,
            guess,
            agreement,
            detail,
            device,
            model,
        };
        let unknown = match self.obstacle(device) {
            Some(reason) => Err(reason),
            None => {
                self.model_for(device).and_then(|it| self.observe(&it)).map_err(|error| match error
                {
                    Error::Unsupported(reason) => reason,
                    error => format!("the model could not run it: {error}"),
                })
            }
        };
        let model = match unknown {
            Ok(model) => model,
            Err(reason) => return ended(Agreement::Unknown, reason, Vec::new(), Vec::new()),
        };
        match self.observe(device) {
            Ok(seen) if seen == model => ended(Agreement::Same, String::new(), seen, model),
            Ok(seen) => {
                let first = seen.iter().zip(&model).find(|(seen, model)| seen != model);
                let detail = first.map(|(it, model)| format!("{it}, where the model has {model}"));
                ended(Agreement::Differs, detail.unwrap_or_default(), seen, model)
            }
            Err(Error::Unsupported(reason)) => ended(Agreement::Unknown, reason, Vec::new(), model),
            Err(error) => ended(Agreement::Differs, error.to_string(), Vec::new(), model),
        }
    }

    /// Why it will not run on `device`, if that is known beforehand.
    fn obstacle(&self, device: &Device) -> Option<String> {
        let usable = device.check_health().and_then(|()| match self.method {
            Method::Impossible(reason) => Err(Error::Unsupported(reason.into())),
            Method::Host(_) if has_only_jobs(device) => {
                Err(Error::Unsupported(NO_REGISTERS.into()))
            }
            Method::Host(_) | Method::Core(_) => Ok(()),
        });
        match usable {
            Err(Error::Unsupported(reason)) => Some(reason),
            Err(error) => Some(error.to_string()),
            Ok(()) if self.avoids_hardware && !device.info().records_incidents => {
                Some(MAY_HANG.into())
            }
            Ok(()) if self.is_misuse && has_only_jobs(device) && is_virtual(device.info()) => {
                Some("a virtual NPU fails the job that does this, and shows no result".into())
            }
            Ok(()) => None,
        }
    }

    fn observe(&self, device: &Device) -> Result<Seen> {
        match self.method {
            Method::Core(experiment) => experiment.run(device),
            Method::Host(body) => {
                device.reset()?;
                let seen = body(device);
                device.reset().and(seen)
            }
            Method::Impossible(reason) => Err(Error::Unsupported(reason.into())),
        }
    }

    /// A new virtual device to compare `device` with.
    fn model_for(&self, device: &Device) -> Result<Device> {
        // A virtual NPU would fail the job. This board has the same locks and switches, and needs none.
        if self.is_misuse && has_only_jobs(device) {
            return Device::open("virtual:vek280");
        }
        let chip = device.info().chip;
        let models = [
            (Description::XCVC1902, "virtual:vck5000"),
            (Description::XCVE2802, "virtual:vek280"),
            (Description::NPU1, "virtual:npu1"),
            (Description::NPU2, "virtual:npu2"),
        ];
        let found = models.into_iter().find(|(modelled, _)| modelled.name() == chip.name());
        Device::open(found.ok_or_else(|| Error::Unsupported(format!("{chip} has no model")))?.1)
    }
}

/// Whether the device is a model. An NPU behind `aie exec` is, which only `AIE_EXEC` in the
/// environment shows.
pub fn is_virtual(info: &Info) -> bool {
    info.records_incidents || !info.has_own_memory && std::env::var_os("AIE_EXEC").is_some()
}

/// One line of what a probe saw.
fn line(label: &str, words: &[u32]) -> String {
    words.iter().fold(format!("{label} ="), |text, word| format!("{text} {word:08x}"))
}

/// The file that `aie selftest` writes for a real device, as JSON:
/// `{"format", "version", "release", "system", "device", "finished", "checks", "probes"}`.
///
/// It names the device, its firmware and the operating system's release, and holds no serial
/// number or host name. `finished` is false in a file that is written while the run goes on.
pub fn to_hardware_report(
    info: &Info,
    checks: &[Report],
    probes: &[Comparison],
    finished: bool,
) -> String {
    let row = |it: &Comparison| {
        json!({"name": it.name, "guess": it.guess, "result": it.agreement.to_string(),
            "detail": it.detail, "device": it.device, "model": it.model})
    };
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let system = format!("{} {} {}", std::env::consts::ARCH, std::env::consts::OS, kernel);
    let report = json!({
        "format": "aie-hardware-report",
        "version": 1,
        "release": env!("CARGO_PKG_VERSION"),
        "system": system.trim(),
        "device": {"name": info.name, "chip": info.chip.name(), "firmware": info.firmware.to_string(),
            "virtual": is_virtual(info)},
        "finished": finished,
        "checks": report::rows(checks),
        "probes": probes.iter().map(row).collect::<Value>(),
    });
    format!("{report:#}\n")
}
