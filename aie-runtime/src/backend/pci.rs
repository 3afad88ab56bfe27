//! `pci:DIR`: both BARs mapped from files, those of sysfs or those of a served board.

#![allow(unsafe_code)]

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::ptr::NonNull;

use aie_hal::mem::View;
use memmap2::MmapRaw;

use super::{Connection, Link, Name, Role};
use crate::{Error, Result};

/// The vendor and device ids of a VCK5000 that runs the ROCm AIR platform.
pub(crate) const IDS: [u16; 2] = [0x10EE, 0xB034];

struct Files {
    /// BAR 0 and BAR 2. One of them carries our lock.
    bars: [(File, MmapRaw); 2],
    /// The folder, if a server held its lock when we opened it.
    served: Option<File>,
}

impl Link for Files {
    fn is_alive(&self) -> bool {
        self.served.as_ref().is_none_or(is_locked)
    }
}

fn is_locked(folder: &File) -> bool {
    let locked = matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = folder.unlock();
    locked
}

/// The ids of the PCI function whose sysfs folder this is, or `None` for any other folder.
pub(crate) fn ids(folder: &Path) -> Option<[u16; 2]> {
    let id = |file: &str| {
        let text = fs::read_to_string(folder.join(file)).ok()?;
        u16::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()
    };
    Some([id("vendor")?, id("device")?])
}

/// Each VCK5000 on the bus, under the name that suits the driver that it is bound to.
pub(super) fn discover() -> Vec<Name> {
    let functions = fs::read_dir(Name::PCI_DEVICES).into_iter().flatten().flatten();
    let mut boards: Vec<_> = functions.filter(|entry| ids(&entry.path()) == Some(IDS)).collect();
    boards.sort_by_key(fs::DirEntry::file_name);
    let name = |board: &fs::DirEntry| match fs::read_link(board.path().join("driver")) {
        Ok(driver) if driver.ends_with("vfio-pci") => {
            Name::Vfio(board.file_name().to_string_lossy().into())
        }
        Ok(driver) if driver.ends_with("amdair") => Name::Amdair,
        _ => Name::Pci(board.path()),
    };
    boards.iter().map(name).collect()
}

pub(super) fn connect(name: &Name, folder: &Path, role: Role) -> Result<Connection> {
    let function = ids(folder);
    if let Some([vendor, device]) = function.filter(|&ids| ids != IDS) {
        return Err(
            name.refusal(format!("it is {vendor:04x}:{device:04x}, not a VCK5000 (10ee:b034)"))
        );
    }
    let map = |bar: &str| {
        let file = File::options().read(true).write(true).open(folder.join(bar));
        let mapped = file.and_then(|file| MmapRaw::map_raw(&file).map(|map| (file, map)));
        mapped.map_err(|cause| name.refusal(format!("{bar}: {cause}")))
    };
    let bars = [map("resource0")?, map("resource2")?];
    // Observers take turns among themselves, without keeping the owner out.
    match bars[usize::from(role == Role::Owner)].0.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(Error::Busy { device: name.to_string() }),
        Err(TryLockError::Error(cause)) => return Err(name.refusal(format!("locking it: {cause}"))),
    }
    if function.is_some() {
        enable(folder);
    }
    let files = Files { bars, served: File::open(folder).ok().filter(is_locked) };
    let [dram, control] = files.bars.each_ref().map(|(_, map)| {
        let start = NonNull::new(map.as_mut_ptr())?;
        // SAFETY: the connection keeps `files`, and so the mapping, for as long as the views. A
        // server replaces its files and never shortens them.
        Some(unsafe {
            if function.is_some() {
                View::device(start, map.len())
            } else {
                View::ram(start, map.len())
            }
        })
    });
    let views = dram.zip(control).ok_or_else(|| name.refusal("a BAR is mapped at address 0"))?;
    Connection::over_bars(name, views.into(), Box::new(files), role)
}

/// A function with no driver may have memory decoding off. If this fails, the board reads as all
/// ones and opening says so.
fn enable(folder: &Path) {
    let switch = folder.join("enable");
    if fs::read_to_string(&switch).is_ok_and(|count| count.trim() == "0") {
        let _ = fs::write(switch, "1");
    }
}
