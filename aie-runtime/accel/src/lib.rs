//! A model of Linux's `amdxdna` driver with a virtual Ryzen AI NPU behind it, and [`exec()`], which
//! puts that model at `/dev/accel/accel0` for an unmodified program.
//!
//! [`Driver`] knows nothing of how calls reach it: it sees its callers through [`Process`]. The crate
//! serves the `aie` command and this project's tests, and any release may change it. It is empty
//! except on x86-64 Linux. `docs/migrating.md` is the guide.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod driver;
mod exec;
mod options;
mod process;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use driver::{Driver, File, Injected};
pub use exec::{ExecError, exec};
pub use options::{Chip, Linux, Options, Report};
pub use process::Process;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
