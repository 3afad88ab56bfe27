//! The rigs that run the host's side against a real Linux kernel.

use std::path::Path;

use anyhow::Result;

use super::guest::Guest;
use crate::cargo::{build_executable, cargo};

/// Where Debian's `libhsa-runtime64-1` puts ROCr.
const ROCR: &str = "/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1";

pub(super) fn hsa() -> Result<()> {
    let mut build = cargo("build --quiet --release --package aie-rigs --features rocr --bin rocr");
    let mut guest = Guest::new()?;
    guest.insert("amdgpu")?;
    guest.install("/lib", Path::new(ROCR))?;
    guest.install("/bin", &build_executable(&mut build)?)?;
    guest.run("hsa", &[])
}
