//! The memory behind the two BARs.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use aie_hal::aql::bram;
use aie_hal::mem::{View, fence};
use memmap2::{MmapOptions, MmapRaw};

use super::BoardError;
#[cfg(unix)]
use super::disk::DiskGuard;
use super::folder::{BRAM_FILE, DRAM_FILE, Folder, MONITOR_FILE};
use super::mailbox::Mailbox;

const BAR2_SIZE: u64 = 1 << 20;

pub(super) struct Bars {
    served: Option<Served>,
    dram: MmapRaw,
    bram: MmapRaw,
}

struct Served {
    #[cfg(unix)]
    _guard: DiskGuard,
    dram_file: File,
    folder: Folder,
}

pub(super) fn view(map: &MmapRaw) -> View<'_> {
    let (start, len) = match NonNull::new(map.as_mut_ptr()) {
        Some(start) => (start, map.len()),
        None => (NonNull::dangling(), 0),
    };
    // SAFETY: the mapping is writable, outlives the view, and never lends out a reference.
    unsafe { View::ram(start, len) }
}

pub(super) fn map_options(len: u64) -> Result<MmapOptions, BoardError> {
    let len = usize::try_from(len).map_err(|error| BoardError::Map(io::Error::other(error)))?;
    let mut options = MmapOptions::new();
    options.len(len).no_reserve_swap();
    Ok(options)
}

impl Bars {
    pub(super) fn private() -> Result<(Self, Arc<Mailbox>), BoardError> {
        let map = |len| map_options(len)?.map_anon().map(MmapRaw::from).map_err(BoardError::Map);
        let (dram, bram) = (map(bram::DRAM_SIZE.0)?, map(bram::SIZE as u64)?);
        // Buffers are large and used whole, and a fault for each small page costs more than a copy.
        #[cfg(target_os = "linux")]
        let _ = dram.advise(memmap2::Advice::HugePage);
        let mailbox = Mailbox::private().map_err(BoardError::Map)?;
        Ok((Self { served: None, dram, bram }, Arc::new(mailbox)))
    }

    pub(super) fn shared(dir: &Path) -> Result<(Self, Arc<Mailbox>), BoardError> {
        let folder = Folder::claim(dir)?;
        let map = |file: &File, len| map_options(len)?.map_raw(file).map_err(BoardError::Map);
        // BAR 2 first: a host must not find a dead board's version word beside the new DRAM. Its
        // pages are written out, so that a full disk cannot refuse them later.
        let mut file = folder.create(BRAM_FILE)?;
        let written = file.write_all(&vec![0; bram::SIZE]).and_then(|()| file.set_len(BAR2_SIZE));
        written.map_err(folder.creating(BRAM_FILE))?;
        let bram = map(&file, bram::SIZE as u64)?;
        let mailbox = Mailbox::create(folder.create(MONITOR_FILE)?);
        let mailbox = Arc::new(mailbox.map_err(folder.creating(MONITOR_FILE))?);
        let dram_file = folder.create(DRAM_FILE)?;
        dram_file.set_len(bram::DRAM_SIZE.0).map_err(folder.creating(DRAM_FILE))?;
        let dram = map(&dram_file, bram::DRAM_SIZE.0)?;
        let served = Served {
            #[cfg(unix)]
            // SAFETY: `served` is dropped before `dram`.
            _guard: unsafe { DiskGuard::new(view(&dram), &mailbox) }.map_err(BoardError::Map)?,
            dram_file,
            folder,
        };
        Ok((Self { served: Some(served), dram, bram }, mailbox))
    }

    /// Where a served board lives.
    pub(super) fn folder(&self) -> Option<&Path> {
        self.served.as_ref().map(|served| served.folder.name.as_path())
    }

    /// Zeroes a served board's DRAM, and gives its pages back to the disk.
    pub(super) fn wipe_dram(&self) -> io::Result<()> {
        let Some(Served { dram_file, .. }) = &self.served else { return Ok(()) };
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if fallocate(dram_file, flags, 0, bram::DRAM_SIZE.0).is_ok() {
                return Ok(());
            }
        }
        dram_file.set_len(0).and_then(|()| dram_file.set_len(bram::DRAM_SIZE.0))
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
    }
}
