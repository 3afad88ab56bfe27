//! The C interface of an HSA runtime (AMD's ROCr), as far as AI Engine hosts use it.
//!
//! Types and constants keep their C names. The functions are the fields of an [`Api`] table, which
//! is filled either by [`Api::load`], through any symbol lookup, or with the `link` feature by
//! `Api::linked`. Building needs no ROCm headers, and without that feature no library.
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
