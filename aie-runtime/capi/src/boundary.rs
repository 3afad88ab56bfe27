//! Crossing between C and Rust.

use std::ffi::c_void;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hsa_sys::*;

use crate::runtime::Runtime;

pub(crate) type Outcome<T = ()> = Result<T, hsa_status_t>;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For causes that a status code cannot carry.
pub(crate) fn complain(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "aie: {message}");
}

/// Runs `work`, and keeps a panic from reaching the caller.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(HSA_STATUS_ERROR_EXCEPTION))
}

/// The body of a function that returns a status.
pub(crate) fn call(work: impl FnOnce(&Runtime) -> Outcome) -> hsa_status_t {
    guarded(|| work(&*Runtime::current()?)).err().unwrap_or(HSA_STATUS_SUCCESS)
}

/// The body of a function that has no way to report an error. It then returns zero.
pub(crate) fn value<T: Default>(work: impl FnOnce(&Runtime) -> Outcome<T>) -> T {
    guarded(|| work(&*Runtime::current()?)).unwrap_or_default()
}

pub(crate) fn require(condition: bool, otherwise: hsa_status_t) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// Where the caller wants a result.
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    /// # Safety
    /// `place` must be null, or have room for what is stored.
    pub(crate) unsafe fn new(place: *mut T) -> Outcome<Self> {
        require(!place.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT).map(|()| Self(place))
    }

    pub(crate) fn set(self, value: T) -> Outcome {
        // SAFETY: see `new`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }
}

impl Out<c_void> {
    /// Stores an attribute, which has a type of its own.
    pub(crate) fn set_as<T>(self, value: T) -> Outcome {
        Out(self.0.cast()).set(value)
    }
}

/// Shows `item` to a callback. Its status becomes that of the iteration.
///
/// # Safety
/// `data` must be what `visitor` expects.
pub(crate) unsafe fn visit<T>(visitor: Visitor<T>, item: T, data: *mut c_void) -> Outcome {
    // SAFETY: the caller's promise.
    let status = unsafe { visitor.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?(item, data) };
    require(status == HSA_STATUS_SUCCESS, status)
}
