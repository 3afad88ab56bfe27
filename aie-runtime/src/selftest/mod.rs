//! Checks of a device, as `aie selftest` runs them.
//!
//! They reset columns and fill the pool, so nothing else should be using the device. A [`Check`]
//! tells whether a device works. A `Probe` tells whether it behaves as the model guesses.
//!
//! ```
//! use aie_runtime::selftest::{self, Verdict};
//!
//! let device = aie_runtime::Device::open("virtual:vck5000")?;
//! for check in selftest::checks().filter(|check| check.name().starts_with("translate")) {
//!     let report = check.run(&device);
//!     assert_eq!(report.verdict, Verdict::Pass, "{}", report.detail);
//! }
//! # Ok::<(), aie_runtime::Error>(())
//! ```

mod dma;
#[cfg(target_os = "linux")]
mod external;
mod images;
mod memory;
#[cfg(feature = "virtual")]
mod probes;
mod queues;
mod report;
#[cfg(unix)]
mod storage;
mod tiles;
mod transfers;

use std::any::Any;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

#[cfg(feature = "virtual")]
pub use probes::{Agreement, Comparison, Probe, is_virtual, probes, to_hardware_report};
pub use report::{Report, Verdict, to_json, to_junit};

use crate::{Device, Error, Event, Result, Status};

/// One check.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    name: &'static str,
    /// Says what it saw. [`Error::Unsupported`] is a skip.
    body: fn(&Device) -> Result<String>,
    /// Whether to leave it out on a real device.
    avoids_hardware: bool,
}

/// Why a check or a probe that may hang a real device did not run.
const MAY_HANG: &str = "it may hang the device, which could then need a reboot; --hang runs it";

/// Every check, the most basic first.
pub fn checks() -> impl Iterator<Item = Check> {
    let groups: &[&[Check]] = &[
        memory::CHECKS,
        queues::CHECKS,
        tiles::CHECKS,
        dma::CHECKS,
        #[cfg(unix)]
        storage::CHECKS,
        transfers::CHECKS,
        images::CHECKS,
        #[cfg(target_os = "linux")]
        external::CHECKS,
    ];
    groups.iter().copied().flatten().copied()
}

impl Check {
    /// A check of your own. `body` says what it saw. It is skipped if it gives
    /// [`Error::Unsupported`], and fails if it gives another error or panics, as `assert!` does.
    pub const fn new(name: &'static str, body: fn(&Device) -> Result<String>) -> Self {
        Self { name, body, avoids_hardware: false }
    }

    /// Marks a check that hangs the device on purpose. A real device then skips it, unless
    /// [`allow_hang`](Self::allow_hang) is called.
    #[must_use]
    pub const fn hanging(self) -> Self {
        Self { avoids_hardware: true, ..self }
    }

    /// Lets it run on a real device even if it is [`hanging`](Self::hanging), as `--hang` does.
    #[must_use]
    pub const fn allow_hang(self) -> Self {
        Self { avoids_hardware: false, ..self }
    }

    /// Its name, such as `queue.wrap`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Runs it on `device`.
    pub fn run(&self, device: &Device) -> Report {
        let started = Instant::now();
        let panicked = |panic: Box<dyn Any + Send>| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(Error::Invalid(
                text.or(panic.downcast_ref().copied()).unwrap_or("it panicked").into(),
            ))
        };
        let body = || match self.avoids_hardware && !device.info().records_incidents {
            true => Err(Error::Unsupported(MAY_HANG.into())),
            false => (self.body)(device),
        };
        let outcome = match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked) {
            // The memory of a board that is gone may go on answering.
            outcome @ (Ok(_) | Err(Error::Unsupported(_))) => device.check_health().and(outcome),
            failure => failure,
        };
        let (verdict, detail) = match outcome {
            Ok(detail) => (Verdict::Pass, detail),
            Err(Error::Unsupported(reason)) => (Verdict::Skip, reason),
            Err(error) => (Verdict::Fail, error.to_string()),
        };
        Report { name: self.name, verdict, detail, elapsed: started.elapsed() }
    }
}

/// Skips the check on a device that takes no packets.
fn needs_packets(device: &Device) -> Result<()> {
    match device.info().queues {
        0 => Err(Error::Unsupported("an NPU has no AQL queues and takes no packets".into())),
        _ => Ok(()),
    }
}

/// Whether all that the host can do on `device` is to load designs and run jobs.
fn has_only_jobs(device: &Device) -> bool {
    needs_packets(device).is_err()
}

/// Waits for `event`, which may fail.
fn status_of(event: &Event, device: &Device) -> Result<Status> {
    event.wait(device.timeout()).map(|()| Status::OK).or_else(|error| error.status().ok_or(error))
}

/// Fails the check unless `seen` is `expected`.
fn expect<T: PartialEq + Debug>(what: impl std::fmt::Display, seen: T, expected: T) -> Result<()> {
    if seen == expected {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} is {seen:x?}, not {expected:x?}")))
}

/// Fails the check at the first element that differs.
fn expect_all<T: PartialEq + Debug>(what: &str, seen: &[T], expected: &[T]) -> Result<()> {
    expect(format_args!("the length of {what}"), seen.len(), expected.len())?;
    match seen.iter().zip(expected).position(|(seen, expected)| seen != expected) {
        Some(n) => expect(format_args!("element {n} of {what}"), &seen[n], &expected[n]),
        None => Ok(()),
    }
}

/// `len` different words that flip all bits about equally often, and differ for each `seed`.
fn noise(seed: u32, len: usize) -> Vec<u32> {
    let start = seed.wrapping_mul(0x85EB_CA6B);
    (0..len as u32)
        .map(|n| start.wrapping_add(n).wrapping_mul(0x9E37_79B1).rotate_left(13))
        .collect()
}

/// As [`noise`], in bytes.
fn noise_bytes(seed: u32, len: usize) -> Vec<u8> {
    noise(seed, len.div_ceil(4)).into_iter().flat_map(u32::to_le_bytes).take(len).collect()
}
