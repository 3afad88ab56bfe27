//! A started runtime, its errors, and the shapes that its C calls share.

use core::ffi::{CStr, c_void};

use hsa_sys::{Api, HSA_STATUS_SUCCESS, Visitor, hsa_status_t};

use super::AgentKind;

/// Why the runtime gave no agent, pool, queue or signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum HsaError {
    /// A call failed. [`Runtime::describe`] gives the library's words for the status.
    #[error("{function} failed with HSA status {status:#x}")]
    Call {
        /// The C function.
        function: &'static str,
        /// What it returned.
        status: u32,
    },
    /// The library lacks this function.
    #[error("the HSA library has no {0}")]
    Unsupported(&'static str),
    /// This function reported success, but what it handed back cannot be used.
    #[error("{0} returned a null, misaligned or wrongly sized object")]
    BadReply(&'static str),
    /// There are too few agents of that kind.
    #[error("the HSA runtime has {found} agents of kind {kind:?}, so there is no number {wanted}")]
    NoAgent {
        /// The kind asked for.
        kind: AgentKind,
        /// Which of them, from zero.
        wanted: usize,
        /// How many there are.
        found: usize,
    },
    /// The agent has no memory in the global segment.
    #[error("the HSA agent has no global memory")]
    NoGlobalMemory,
}

pub(super) fn check(function: &'static str, status: hsa_status_t) -> Result<(), HsaError> {
    if status == HSA_STATUS_SUCCESS { Ok(()) } else { Err(HsaError::Call { function, status }) }
}

/// Calls a required function of `$api`, and names it if it fails.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        $crate::hsa::runtime::check(stringify!($function), ($api.$function)($($argument),*))
    };
}

/// As `call!`, for a function that the library may lack.
macro_rules! call_optional {
    ($api:expr, $function:ident($($argument:expr),*)) => {
        match $api.$function {
            Some(function) => {
                $crate::hsa::runtime::check(stringify!($function), function($($argument),*))
            }
            None => Err($crate::hsa::HsaError::Unsupported(stringify!($function))),
        }
    };
}

pub(super) use {call, call_optional};

/// One use of an HSA runtime, from `hsa_init` to `hsa_shut_down`.
#[derive(Debug)]
pub struct Runtime<'a> {
    pub(super) api: &'a Api,
}

impl<'a> Runtime<'a> {
    /// Starts the runtime.
    ///
    /// # Safety
    /// The functions must stay loaded for `'a` and behave as the HSA standard says, from any
    /// thread. As in AMD's runtimes, a signal's handle must be the address of an `amd_signal_t`.
    ///
    /// # Errors
    /// If the runtime does not start.
    pub unsafe fn new(api: &'a Api) -> Result<Self, HsaError> {
        // SAFETY: the caller vouches for the function.
        unsafe { call!(api, hsa_init()) }.map(|()| Self { api })
    }

    /// Another use of the same runtime, which counts its users.
    pub(super) fn share(&self) -> Result<Self, HsaError> {
        // SAFETY: the table was vouched for when `self` was made.
        unsafe { Self::new(self.api) }
    }

    /// The library's description of a status code.
    pub fn describe(&self, status: u32) -> Option<&str> {
        let mut text = core::ptr::null();
        // SAFETY: on success `text` is a C string that lasts as long as the runtime.
        unsafe {
            call!(self.api, hsa_status_string(status, &mut text)).ok()?;
            CStr::from_ptr(text.as_ref().map(|_| text)?).to_str().ok()
        }
    }
}

impl Drop for Runtime<'_> {
    fn drop(&mut self) {
        // SAFETY: this matches the `hsa_init` in `new`.
        unsafe { (self.api.hsa_shut_down)() };
    }
}

/// Hands `visit` to the C iteration function that `iterate` calls.
pub(super) fn for_each<T, F: FnMut(T)>(
    iterate: impl FnOnce(Visitor<T>, *mut c_void) -> Result<(), HsaError>,
    mut visit: F,
) -> Result<(), HsaError> {
    unsafe extern "C" fn forward<T, F: FnMut(T)>(item: T, visit: *mut c_void) -> hsa_status_t {
        // SAFETY: this is the pointer made below, and the iteration ends before `visit` does.
        unsafe { (*visit.cast::<F>())(item) };
        HSA_STATUS_SUCCESS
    }
    iterate(Some(forward::<T, F>), (&raw mut visit).cast())
}

/// Reads a `bool`, 32-bit or `size_t` attribute through `get`. All fit, low byte first, in a `u64`.
pub(super) fn attribute(
    get: impl FnOnce(*mut c_void) -> Result<(), HsaError>,
) -> Result<u64, HsaError> {
    let mut value = 0u64;
    get((&raw mut value).cast()).map(|()| value)
}
