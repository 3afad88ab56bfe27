//! `pci:DIR`: both BARs mapped from files, those of sysfs or those of a served board.

#![allow(unsafe_code)]

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::ptr::NonNull;

use aie_hal::mem::View;
use memmap2::MmapRaw;

use super::aql::{Connection, Link};
use super::{Model, Name, Role};
use crate::error::{Error, Result};

/// The vendor and device ids of a VCK5000 that runs the ROCm AIR platform.
pub(crate) const IDS: [u16; 2] = [0x10EE, 0xB034];

struct Files {
    /// First, since it guards a mapping and so has to go before that.
    model: Option<Box<dyn Model>>,
    /// BAR 0 and BAR 2. One of them carries our lock.
    bars: [(File, MmapRaw); 2],
    /// A server's lock file, if it was locked when we opened the board.
    served: Option<File>,
    follows_crash: bool,
    _claim: Option<Claim>,
}

/// A locked file. Closing it is not enough to free the board: while another thread starts a child
/// process, that child has a copy of every descriptor.
pub(super) struct Claim(File);

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.bars.iter().for_each(|(file, _)| drop(file.unlock()));
    }
}

impl Link for Files {
    fn owns_memory(&self) -> bool {
        true
    }

    fn model(&self) -> Option<&dyn Model> {
        self.model.as_deref()
    }

    fn follows_crash(&self) -> bool {
        self.follows_crash
    }

    fn is_alive(&self) -> bool {
        // The next server takes the same lock, but first unlinks these files.
        let is_linked = || self.bars[1].0.metadata().is_ok_and(|file| file.nlink() > 0);
        self.served.as_ref().is_none_or(|claim| is_linked() && is_locked(claim))
    }
}

fn is_locked(claim: &File) -> bool {
    let locked = matches!(claim.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = claim.unlock();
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

/// The last part of the path that a link in a sysfs folder leads to, such as a driver's name.
pub(crate) fn linked(folder: &Path, link: &str) -> Option<String> {
    Some(fs::read_link(folder.join(link)).ok()?.file_name()?.to_string_lossy().into())
}

/// Each function with `wanted` ids, under the name that suits the driver that it is bound to.
pub(crate) fn discover(wanted: impl Fn([u16; 2]) -> bool) -> Vec<Name> {
    let functions = fs::read_dir(Name::PCI_DEVICES).into_iter().flatten().flatten();
    let mut boards: Vec<_> = functions.filter(|it| ids(&it.path()).is_some_and(&wanted)).collect();
    boards.sort_by_key(fs::DirEntry::file_name);
    let name = |board: &fs::DirEntry| match linked(&board.path(), "driver").as_deref() {
        Some("vfio-pci") => Name::Vfio(board.file_name().to_string_lossy().into()),
        Some("amdair") => Name::Amdair,
        _ => Name::Pci(board.path()),
    };
    boards.iter().map(name).collect()
}

/// Whether `folder` is a PCI function's. It refuses any function but a board.
pub(super) fn is_function(name: &Name, folder: &Path) -> Result<bool> {
    match ids(folder) {
        Some([vendor, device]) if [vendor, device] != IDS => {
            Err(name.refusal(format!("it is {vendor:04x}:{device:04x}, not a VCK5000 (10ee:b034)")))
        }
        ids => Ok(ids.is_some()),
    }
}

/// Keeps other owners off a function until the file is closed, whichever backend they use. The
/// lock is on a file that every user can open.
pub(super) fn claim(name: &Name, folder: &Path) -> Result<Claim> {
    let file = File::open(folder.join("vendor"));
    let file = file.map_err(|cause| name.refusal(format!("{}: {cause}", folder.display())))?;
    take_lock(name, &file).map(|()| Claim(file))
}

fn take_lock(name: &Name, file: &File) -> Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Error::Busy { device: name.to_string(), holder: holder(file) },
        TryLockError::Error(cause) => name.refusal(format!("locking it: {cause}")),
    })
}

/// The process that has locked `file`. Linux lists each lock with its owner and its inode.
fn holder(file: &File) -> Option<String> {
    let (own, locks) = (file.metadata().ok()?, fs::read_to_string("/proc/locks").ok()?);
    // Some file systems show another device in that list, so the owner's open files decide.
    let has_it_open = |pid: &&str| {
        let is_same = |it: fs::Metadata| (it.dev(), it.ino()) == (own.dev(), own.ino());
        match fs::read_dir(format!("/proc/{pid}/fd")) {
            Ok(files) => files.flatten().any(|it| fs::metadata(it.path()).is_ok_and(is_same)),
            Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        }
    };
    let inode = format!(":{}", own.ino());
    let mut owners =
        locks.lines().filter_map(|line| match *Vec::from_iter(line.split_whitespace()) {
            [_, "FLOCK", _, _, pid, place, ..] if place.ends_with(&inode) => Some(pid),
            _ => None,
        });
    let pid = owners.find(has_it_open)?;
    if pid == std::process::id().to_string() {
        return Some("this process".into());
    }
    let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    Some(format!("process {pid} ({})", aie_program::internal::printable(name.trim_ascii())))
}

/// # Safety
/// The view must not be used once the mapping is gone.
pub(super) unsafe fn bar_view(mapping: &MmapRaw) -> View<'static> {
    match NonNull::new(mapping.as_mut_ptr()) {
        // SAFETY: the caller keeps the mapping, which hands out no references.
        Some(start) => unsafe { View::device(start, mapping.len()) },
        None => View::from_mut(&mut []),
    }
}

pub(super) fn connect(name: &Name, folder: &Path, role: Role) -> Result<Connection> {
    let function = is_function(name, folder)?;
    let claim = (function && role == Role::Owner).then(|| claim(name, folder)).transpose()?;
    let map = |bar: &str| {
        let file = File::options().read(true).write(true).open(folder.join(bar));
        let mapped = file.and_then(|file| MmapRaw::map_raw(&file).map(|map| (file, map)));
        mapped.map_err(|cause| name.setup_refusal(format!("{bar}: {cause}")))
    };
    let bars = [map("resource0")?, map("resource2")?];
    // Observers take turns among themselves, without keeping the owner out.
    take_lock(name, &bars[usize::from(role == Role::Owner)].0)?;
    if function {
        enable(folder);
    }
    // SAFETY: `files` drops the model before the mapping.
    let model = unsafe { super::served_model(folder, bar_view(&bars[0].1), role) };
    let (model, follows_crash) = model.map_err(|cause| name.refusal(cause.to_string()))?.unzip();
    let files = Files {
        bars,
        model,
        follows_crash: follows_crash == Some(true),
        served: File::open(folder.join("server.lock")).ok().filter(is_locked),
        _claim: claim,
    };
    // SAFETY: the connection keeps `files`, and so the mappings, for as long as the views. A server
    // replaces its files and never shortens them.
    let views = files.bars.each_ref().map(|(_, map)| unsafe {
        match NonNull::new(map.as_mut_ptr()) {
            Some(start) if !function => View::ram(start, map.len()),
            _ => bar_view(map),
        }
    });
    Connection::over_bars(name, views, Box::new(files), role)
}

/// A function with no driver may have memory decoding off. If this fails, the board reads as all
/// ones and opening says so.
fn enable(folder: &Path) {
    let switch = folder.join("enable");
    if fs::read_to_string(&switch).is_ok_and(|count| count.trim() == "0") {
        let _ = fs::write(switch, "1");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_board_is_free_again_though_a_copy_of_its_lock_lives_on() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("vendor"), "").unwrap();
        let take = || claim(&Name::Amdair, folder.path());
        let first = take().unwrap();
        let _inherited = first.0.try_clone().unwrap();
        assert!(matches!(take(), Err(Error::Busy { .. })));
        drop(first);
        assert!(take().is_ok());
    }
}
