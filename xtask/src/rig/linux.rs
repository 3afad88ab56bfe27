//! The rigs that run the host's side against a real Linux kernel.

use std::path::Path;

use anyhow::Result;

use super::Board;
use super::guest::Guest;
use super::host::Programs;
use crate::cargo::{build_executable, cargo};

/// Where Debian's `libhsa-runtime64-1` puts ROCr.
const ROCR: &str = "/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1";
const GUEST_ROCR: &str = "/lib/libhsa-runtime64.so.1";

pub(super) fn vfio() -> Result<()> {
    let programs = Programs::build()?;
    let mut guest = guest_with(&programs)?;
    guest.insert("vfio_iommu_type1")?;
    guest.insert("vfio-pci")?;
    guest.insert("vgem")?;
    guest.run("vfio", &[Board::served(&programs.aie)?, Board::served(&programs.aie)?])
}

/// With `image`, the board is that firmware on an emulated processor.
pub(super) fn amdair(module: &Path, rocr: Option<&Path>, image: Option<&Path>) -> Result<()> {
    let programs = Programs::build()?;
    let mut guest = guest_with(&programs)?;
    guest.install("/modules/amdair.ko", module)?;
    if let Some(rocr) = rocr {
        guest.install(GUEST_ROCR, rocr)?;
    }
    guest.run("amdair", &[image.map_or_else(|| Board::served(&programs.aie), Board::emulated)?])
}

fn guest_with(programs: &Programs) -> Result<Guest> {
    let mut guest = Guest::new()?;
    guest.install("/bin/aie", &programs.aie)?;
    guest.install("/bin/client", &programs.client)?;
    Ok(guest)
}

pub(super) fn hsa() -> Result<()> {
    let mut build = cargo("build --quiet --release --package aie-rigs --features rocr --bin rocr");
    let mut guest = guest_with(&Programs::build()?)?;
    guest.insert("amdgpu")?;
    guest.install(GUEST_ROCR, Path::new(ROCR))?;
    guest.install("/bin/rocr", &build_executable(&mut build)?)?;
    guest.run("hsa", &[])
}
