//! A Linux guest under QEMU, with an IOMMU and boards on its PCI bus.

mod initramfs;
mod kernel;
mod pci;

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rustix::io::{FdFlags, fcntl_setfd};

use self::initramfs::{Initramfs, read};
pub(super) use self::kernel::Kernel;
use super::Board;
use super::process::Process;
use crate::cross::tools_dir;

const EVERY_MACHINE: &str =
    "-accel tcg -nodefaults -nic none -display none -serial stdio -no-reboot";
const MACHINE: &str = "-M q35,memory-backend=ram -cpu max -m 512 -device intel-iommu,intremap=on \
    -object memory-backend-memfd,id=ram,size=512M,share=on";
/// On a busy host Linux's test of its timer can fail, which it takes for broken hardware.
const KERNEL_OPTIONS: &str = "console=ttyS0 loglevel=3 panic=-1 intel_iommu=on mitigations=off \
    cryptomgr.notests no_timer_check";
/// The PCI slot of the first board.
const FIRST_SLOT: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(900);

pub(super) struct Guest {
    kernel: Kernel,
    files: Initramfs,
    /// The guest's paths of the modules to insert, in order.
    modules: Vec<String>,
}

impl Guest {
    pub(super) fn new() -> Result<Self> {
        Self::with_kernel(Kernel::all(&tools_dir().join("guest"))?.remove(0))
    }

    pub(super) fn with_kernel(kernel: Kernel) -> Result<Self> {
        let mut guest = Self { kernel, files: Initramfs::default(), modules: Vec::new() };
        guest.files.add("/init", &script("init")?);
        guest.install("/bin/busybox", &tools_dir().join("guest/bin/busybox"))?;
        Ok(guest)
    }

    /// Copies a file of this machine to `path` in the guest, with any libraries that it needs.
    pub(super) fn install(&mut self, path: &str, file: &Path) -> Result<()> {
        self.files.add_linked(path, file)
    }

    pub(super) fn write(&mut self, path: &str, contents: &[u8]) {
        self.files.add(path, contents);
    }

    /// Has the guest insert one of its kernel's modules, and those that it needs, at boot.
    pub(super) fn insert(&mut self, name: &str) -> Result<()> {
        let name = name.replace('-', "_");
        let path = format!("/modules/{name}.ko");
        if !self.modules.contains(&path) {
            let module = self.kernel.module(&name)?;
            kernel::dependencies(&module)?.iter().try_for_each(|needed| self.insert(needed))?;
            self.files.add(&path, &module);
            self.modules.push(path);
        }
        Ok(())
    }

    /// Boots on the machine that `qemu` describes, with further kernel `options`. The guest runs
    /// the script `name` of `tests/rigs/guest` to its end or its first failure.
    pub(super) fn boot(mut self, mut qemu: Command, options: &str, name: &str) -> Result<Booted> {
        self.files.add("/checks", &script(name)?);
        self.files.add("/modules/order", self.modules.join("\n").as_bytes());
        let initramfs = tempfile::NamedTempFile::new()?;
        std::fs::write(&initramfs, self.files.finish())?;

        qemu.args(EVERY_MACHINE.split_whitespace());
        qemu.arg("-append").arg(format!("{KERNEL_OPTIONS} {options}"));
        qemu.arg("-kernel").arg(&self.kernel.image).arg("-initrd").arg(initramfs.path());
        Ok(Booted { qemu: Process::start(qemu.stdin(Stdio::null()))?, _initramfs: initramfs })
    }

    /// Runs the script `name` with `boards` on the bus.
    pub(super) fn run(self, name: &str, boards: &[Board]) -> Result<()> {
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(MACHINE.split_whitespace());
        let (mut functions, mut inherited) = (Vec::new(), Vec::new());
        for (slot, board) in (FIRST_SLOT..).zip(boards) {
            let (ours, theirs) = UnixStream::pair()?;
            fcntl_setfd(&theirs, FdFlags::empty())?;
            let socket = theirs.as_raw_fd();
            qemu.arg("-device").arg(format!("x-pci-proxy-dev,id=b{slot},fd={socket},addr={slot}"));
            inherited.push(theirs);
            let function = pci::Function::new(board)?;
            functions.push(std::thread::spawn(move || function.serve(&ours)));
        }

        let booted = self.boot(qemu, "", name)?;
        drop(inherited);
        let outcome = booted.finish("");
        for (slot, function) in (FIRST_SLOT..).zip(functions) {
            let pci::Traffic { reads, writes } =
                function.join().map_err(|_| anyhow!("the PCI function panicked"))??;
            println!("slot {slot}: {reads} bus reads, {writes} bus writes");
        }
        outcome
    }
}

/// A guest that runs. Dropping it ends QEMU.
pub(super) struct Booted {
    qemu: Process,
    _initramfs: tempfile::NamedTempFile,
}

impl Booted {
    /// Prints each line of the console after `prefix`, until the script has ended.
    pub(super) fn finish(self, prefix: &str) -> Result<()> {
        let status = self.qemu.read_until(TIMEOUT, |line| {
            println!("{prefix}{line}");
            line.strip_prefix("checks ended with status ").map(str::to_owned)
        })?;
        ensure!(status == "0", "a check failed in the guest");
        Ok(())
    }
}

fn script(name: &str) -> Result<Vec<u8>> {
    read(&crate::cargo::root().join(format!("tests/rigs/guest/{name}.sh")))
}
