//! Tests that take turns at one board.

use std::io::Write;
use std::time::{Duration, Instant};

use super::Device;
use crate::error::{Error, Result};

const WAIT_VARIABLE: &str = "AIE_TEST_WAIT";
const DEFAULT_WAIT: Duration = Duration::from_secs(600);
const PERIOD: Duration = Duration::from_millis(10);

/// The last thing said, which the other tests of this process need not repeat.
static ANNOUNCED: parking_lot::Mutex<String> = parking_lot::Mutex::new(String::new());

impl Device {
    /// Opens the device for a `#[test]`: the one that `AIE_DEVICE` names, freshly reset.
    ///
    /// On the virtual board each test gets one of its own. On any other, tests take turns, across
    /// threads and processes. One that has to wait says so on standard error, with the process that
    /// holds the board. It waits for as many seconds as `AIE_TEST_WAIT` gives, or else ten minutes.
    ///
    /// # Errors
    /// As [`open`](Self::open). [`Error::Busy`] comes only after the wait.
    pub fn for_test() -> Result<Self> {
        let Some(text) = std::env::var_os(WAIT_VARIABLE).filter(|text| !text.is_empty()) else {
            return Self::for_test_within(DEFAULT_WAIT);
        };
        let seconds = text.to_str().and_then(|text| text.trim().parse().ok());
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let bad =
            || Error::Invalid(format!("{WAIT_VARIABLE} is {text:?}, not a number of seconds"));
        Self::for_test_within(limit.ok_or_else(bad)?)
    }

    /// As [`for_test`](Self::for_test), but fails with [`Error::Busy`] after `limit`.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn for_test_within(limit: Duration) -> Result<Self> {
        let (started, mut has_announced) = (Instant::now(), false);
        loop {
            match Self::from_env() {
                Err(busy @ Error::Busy { .. }) if started.elapsed() < limit => {
                    if !std::mem::replace(&mut has_announced, true) {
                        announce(format!("waiting up to {limit:?}: {busy}\n"));
                    }
                    std::thread::sleep(PERIOD);
                }
                device => return device.and_then(|device| device.reset().map(|()| device)),
            }
        }
    }
}

fn announce(line: String) {
    let mut last = ANNOUNCED.lock();
    if *last != line {
        // The test harness would hold back what `eprintln!` writes until the test is over.
        let _ = std::io::stderr().write_all(line.as_bytes());
        *last = line;
    }
}
