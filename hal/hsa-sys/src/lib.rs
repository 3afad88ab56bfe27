//! The C interface of an HSA runtime (AMD's ROCr), as far as AI Engine hosts use it.
//!
//! Types and constants keep their C names. The functions are the fields of an [`Api`] table, which
//! is filled either by [`Api::load`], through any symbol lookup, or with the `link` feature by
//! `Api::linked`. Building needs no ROCm headers, and without that feature no library.
//!
//! ```
//! use core::ffi::{CStr, c_void};
//!
//! use hsa_sys::{Api, HSA_STATUS_SUCCESS, MissingSymbol};
//!
//! /// Says whether a runtime starts.
//! ///
//! /// # Safety
//! /// `dlsym` must look names up in a loaded HSA library.
//! unsafe fn starts(dlsym: impl FnMut(&CStr) -> *const c_void) -> Result<bool, MissingSymbol> {
//!     // SAFETY: the caller's promise. Neither function takes an argument.
//!     unsafe {
//!         let api = Api::load(dlsym)?;
//!         Ok((api.hsa_init)() == HSA_STATUS_SUCCESS && (api.hsa_shut_down)() == HSA_STATUS_SUCCESS)
//!     }
//! }
//! ```
//!
//! `aie-hal`'s `hsa` feature wraps such a table in safe pools, queues and signals.
//!
//! The layouts are those of 64-bit little-endian targets.

#![no_std]
#![allow(non_camel_case_types, unsafe_code)]

#[cfg(test)]
extern crate std;

mod api;
mod constants;
#[cfg(test)]
mod tests;
mod types;

pub use api::{Api, MissingSymbol};
pub use constants::*;
pub use types::*;
