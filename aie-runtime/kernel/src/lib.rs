//! Kernels for AI Engine cores, written in Rust.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod ir;
