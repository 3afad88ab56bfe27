//! `cargo xtask rig`: each path to a real board, run against the most real counterpart there is.

#[cfg(target_os = "linux")]
mod amdxdna;
mod board;
mod boot;
mod cmake;
mod emulated;
#[cfg(target_os = "linux")]
mod guest;
mod host;
#[cfg(target_os = "linux")]
mod linux;
mod process;
#[cfg(target_os = "linux")]
mod pyxrt;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod xrt;

use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::board::{Board, instructions};
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) use self::{host::Programs, xrt::Stage as XrtStage};

#[derive(clap::Subcommand)]
pub(crate) enum Rig {
    /// Boot each image on QEMU's Versal machine, and decode its log.
    Boot {
        /// An image to run in place of the VCK5000's standard one.
        #[arg(long)]
        elf: Option<PathBuf>,
    },
    /// Install the C library, and build and run a host with CMake and with pkg-config.
    Cmake,
    /// Run the self-test and the quickstart against the firmware on an emulated Cortex-A72.
    Firmware {
        /// An image to run in place of the standard one, such as the vendor's.
        #[arg(long)]
        elf: Option<PathBuf>,
    },
    /// Run the self-test through `vfio:` and `pci:` in a Linux guest.
    #[cfg(target_os = "linux")]
    Vfio,
    /// Run the self-test through the vendor's kernel module in a Linux guest.
    #[cfg(target_os = "linux")]
    Amdair {
        /// `amdair.ko`, built for the guest's kernel.
        #[arg(long)]
        module: PathBuf,
        /// The vendor's `libhsa-runtime64.so` for the VCK5000, to run it through `hsa:` too.
        #[arg(long)]
        rocr: Option<PathBuf>,
        /// A firmware image to put on an emulated board, in place of the virtual one.
        #[arg(long)]
        elf: Option<PathBuf>,
    },
    /// Run the self-test, graphs and a pyxrt host through Linux's NPU driver, in guests.
    #[cfg(target_os = "linux")]
    Amdxdna {
        /// Only the guests with this in their name, such as `npu1` or a kernel's version.
        #[arg(default_value = "")]
        filter: String,
    },
    /// Drive a real HSA runtime through our bindings, in a Linux guest.
    #[cfg(target_os = "linux")]
    Hsa,
    /// Run hosts on Debian's XRT under `aie exec`, as an ordinary user.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Xrt {
        /// An `aie` command to try in place of this checkout's.
        #[arg(long)]
        aie: Option<PathBuf>,
    },
}

pub(crate) fn run(rig: Rig) -> Result<()> {
    match rig {
        Rig::Boot { elf } => boot::run(elf.as_deref()),
        Rig::Cmake => cmake::run(),
        Rig::Firmware { elf } => emulated::run(elf.as_deref()),
        #[cfg(target_os = "linux")]
        Rig::Vfio => linux::vfio(),
        #[cfg(target_os = "linux")]
        Rig::Amdair { module, rocr, elf } => {
            linux::amdair(&module, rocr.as_deref(), elf.as_deref())
        }
        #[cfg(target_os = "linux")]
        Rig::Amdxdna { filter } => amdxdna::run(&filter),
        #[cfg(target_os = "linux")]
        Rig::Hsa => linux::hsa(),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Rig::Xrt { aie } => xrt::run(aie),
    }?;
    println!("the rig passed");
    Ok(())
}
