//! A shared library that stands in for AMD's experimental `libhsa-runtime64`, on any backend of
//! `aie-runtime`. Its interface is that of the headers in `include/hsa`; see `docs/c-library.md`.
//!
//! Handles are looked up, never dereferenced. Other pointers must be null or valid for the type
//! that the header gives them: every `unsafe` function here has that one condition.

#![allow(unsafe_code)]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod boundary;
mod memory;
mod queue;
mod runtime;
mod signal;
mod status;
