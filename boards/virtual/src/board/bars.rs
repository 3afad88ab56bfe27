//! The memory behind the two BARs.

#![allow(unsafe_code)]

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::ptr::NonNull;

use aie_hal::aql::bram;
use aie_hal::mem::{View, fence};
use memmap2::{MmapOptions, MmapRaw};

use super::BoardError;

pub(super) const LOCK_FILE: &str = "server.lock";
const BAR2_SIZE: u64 = 1 << 20;

pub(super) struct Bars {
    dram: MmapRaw,
    bram: MmapRaw,
    /// Locked for as long as the board lives in its directory.
    claim: Option<File>,
}

pub(super) fn view(map: &MmapRaw) -> View<'_> {
    let (start, len) = match NonNull::new(map.as_mut_ptr()) {
        Some(start) => (start, map.len()),
        None => (NonNull::dangling(), 0),
    };
    // SAFETY: the mapping is writable, outlives the view, and never lends out a reference.
    unsafe { View::ram(start, len) }
}

fn map_options(len: u64) -> Result<MmapOptions, BoardError> {
    let len = usize::try_from(len).map_err(|error| BoardError::Map(io::Error::other(error)))?;
    let mut options = MmapOptions::new();
    options.len(len).no_reserve_swap();
    Ok(options)
}

pub(super) fn creating(path: &Path) -> impl FnOnce(io::Error) -> BoardError {
    move |cause| BoardError::Create { path: path.into(), cause }
}

/// Replaces the file at `path` with an empty one.
pub(super) fn new_file(path: &Path) -> io::Result<File> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => File::create_new(path),
    }
}

/// Replaces the file at `path` with a sparse one, and maps its first `mapped` bytes.
fn map_new_file(path: &Path, size: u64, mapped: u64) -> Result<MmapRaw, BoardError> {
    let file = new_file(path).and_then(|file| file.set_len(size).map(|()| file));
    map_options(mapped)?.map_raw(&file.map_err(creating(path))?).map_err(BoardError::Map)
}

impl Bars {
    pub(super) fn private() -> Result<Self, BoardError> {
        let map = |len| map_options(len)?.map_anon().map(MmapRaw::from).map_err(BoardError::Map);
        Ok(Self { dram: map(bram::DRAM_SIZE.0)?, bram: map(bram::SIZE as u64)?, claim: None })
    }

    pub(super) fn shared(dir: &Path) -> Result<Self, BoardError> {
        fs::create_dir_all(dir).map_err(creating(dir))?;
        let path = dir.join(LOCK_FILE);
        let claim = File::options().create(true).append(true).open(&path);
        let claim = claim.map_err(creating(&path))?;
        claim.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => BoardError::AlreadyServed(dir.into()),
            TryLockError::Error(cause) => creating(&path)(cause),
        })?;
        // BAR 2 first: a host must not find a dead board's version word beside the new DRAM.
        let bram = map_new_file(&dir.join("resource2"), BAR2_SIZE, bram::SIZE as u64)?;
        let dram = map_new_file(&dir.join("resource0"), bram::DRAM_SIZE.0, bram::DRAM_SIZE.0)?;
        Ok(Self { dram, bram, claim: Some(claim) })
    }

    #[inline]
    pub(super) fn dram(&self) -> View<'_> {
        view(&self.dram)
    }

    #[inline]
    pub(super) fn bram(&self) -> View<'_> {
        view(&self.bram)
    }

    pub(super) fn read_all_ones(&self) {
        self.bram().fill(0xFF);
        fence();
        // Where this fails, DRAM keeps its contents: the version word still tells a host.
        #[cfg(target_os = "linux")]
        let _ = self.cover_dram();
    }

    /// Maps one small file of ones over all of DRAM, again and again.
    #[cfg(target_os = "linux")]
    fn cover_dram(&self) -> io::Result<()> {
        use std::io::Write;

        use rustix::fs::{MemfdFlags, memfd_create};
        use rustix::mm::{MapFlags, ProtFlags, mmap};

        const PIECE: usize = 4 << 20;
        let mut ones = File::from(memfd_create("dead-link", MemfdFlags::CLOEXEC)?);
        ones.write_all(&vec![0xFF; PIECE])?;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        for offset in (0..self.dram.len()).step_by(PIECE) {
            let place = self.dram.as_mut_ptr().wrapping_add(offset).cast();
            // SAFETY: the piece lies inside our own mapping, whose size is a multiple of it. It
            // stays readable and writable, and views expect their bytes to change.
            unsafe { mmap(place, PIECE, ProtFlags::READ | ProtFlags::WRITE, flags, &ones, 0)? };
        }
        Ok(())
    }
}

impl Drop for Bars {
    /// Other processes keep their mappings, and see what a card that is gone would show.
    fn drop(&mut self) {
        let _ = self.bram().store(bram::csr::VERSION, u32::MAX);
        // Closing is not enough: a child that another thread is starting has a copy of the file.
        let _ = self.claim.as_ref().map(File::unlock);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_lock_file_does_not_keep_the_folder_taken() {
        let folder = tempfile::tempdir().unwrap();
        let first = Bars::shared(folder.path()).unwrap();
        let _inherited = first.claim.as_ref().unwrap().try_clone().unwrap();
        assert!(matches!(Bars::shared(folder.path()), Err(BoardError::AlreadyServed(_))));
        drop(first);
        assert!(Bars::shared(folder.path()).is_ok());
    }
}
