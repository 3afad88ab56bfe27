//! A Ryzen AI NPU as Linux's `amdxdna` driver sees it: a PCI function for QEMU's `vfio-user-pci`,
//! with the virtual NPU behind its mailbox.
//!
//! | Module | Plays |
//! |---|---|
//! | `vfio_user` | QEMU's peer |
//! | `function` | configuration space, the BARs, and the PSP and SMU that start the firmware |
//! | `iommu`, `memory` | a VT-d unit, and a process's memory as the device reaches it by PASID |
//! | `mailbox`, `firmware`, `context` | the rings, the management channel, and a context's jobs |
//!
//! A request that it does not know ends it with an error, so nothing is answered by a guess.

#[cfg(target_os = "linux")]
mod device;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    device::run()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("this rig needs Linux");
    std::process::exit(1);
}
