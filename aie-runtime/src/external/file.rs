//! Memory behind a file descriptor, reached so that nothing its other holders do can raise a signal.
//!
//! Touching a mapping past the end of its file raises `SIGBUS`. So a file is mapped only if it can
//! never shrink, and any other is reached through system calls, which fail politely.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use aie_hal::Bytes;
use aie_hal::mem::{View, fence};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{OFlags, SealFlags, SeekFrom};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

use super::ExternalError;
use crate::file_limit;

const TMPFS_MAGIC: u32 = 0x0102_1994;
const DMA_BUF_MAGIC: u32 = 0x444D_4142;

const DMA_BUF_IOCTL_SYNC: Opcode = opcode::write::<u64>(b'b', 0);
const DMA_BUF_SYNC_READ: u64 = 1;
/// A store may cover only part of a cache line, so the rest must be up to date too.
const DMA_BUF_SYNC_READ_WRITE: u64 = 3;
const DMA_BUF_SYNC_END: u64 = 4;
/// How long an exporter may keep asking for another try.
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Writable shared memory that is sealed against shrinking.
    Sealed,
    /// Its size is fixed, and it has no `read` or `write`.
    DmaBuf,
    /// Any other regular file.
    Plain,
}

/// The first `size` bytes behind a descriptor.
#[derive(Debug)]
pub(super) struct SharedFile {
    file: File,
    kind: Kind,
    size: Bytes,
    is_writable: bool,
    mapping: Option<MmapRaw>,
}

impl SharedFile {
    pub(super) fn open(descriptor: OwnedFd, size: Bytes) -> Result<Self, ExternalError> {
        let file = File::from(descriptor);
        let flags = rustix::fs::fcntl_getfl(&file).map_err(ExternalError::io("examine"))?;
        let (kind, is_writable) =
            (kind_of(&file, flags)?, flags & OFlags::RWMODE != OFlags::RDONLY);
        let mut shared = Self { file, kind, size, is_writable, mapping: None };
        shared.check_size()?;
        if kind != Kind::Plain {
            let len = usize::try_from(size.0).map_err(|_| ErrorKind::OutOfMemory.into());
            let mapping = len.and_then(|len| match is_writable {
                true => MmapOptions::new().len(len).map_raw(&shared.file),
                false => MmapOptions::new().len(len).map_raw_read_only(&shared.file),
            });
            shared.mapping = Some(mapping.map_err(ExternalError::io("map"))?);
        }
        Ok(shared)
    }

    pub(super) fn size(&self) -> Bytes {
        self.size
    }

    /// The memory, if it is mapped.
    fn view(&self) -> Option<View<'_>> {
        let mapping = self.mapping.as_ref()?;
        // SAFETY: the mapping lives as long as `self` and is never lent as a reference. Its file
        // cannot shrink, so every page stays backed. Only `load` uses one that is read-only.
        Some(unsafe { View::ram(NonNull::new(mapping.as_mut_ptr())?, mapping.len()) })
    }

    /// The memory, if a device may use it at any time. A dma-buf's exporter must be told of each
    /// access through a mapping, which a device does not do.
    pub(super) fn coherent_view(&self) -> Option<View<'_>> {
        self.view().filter(|_| self.kind == Kind::Sealed)
    }

    fn check_writable(&self) -> Result<(), ExternalError> {
        if self.is_writable { Ok(()) } else { Err(ExternalError::ReadOnly) }
    }

    /// Fails if the file is shorter than what was imported.
    fn check_size(&self) -> Result<(), ExternalError> {
        let size = match self.kind {
            Kind::DmaBuf => rustix::fs::seek(&self.file, SeekFrom::End(0)).map_err(io::Error::from),
            // Not by seeking: the position is shared with the descriptor's other holders.
            Kind::Sealed | Kind::Plain => self.file.metadata().map(|metadata| metadata.len()),
        };
        match Bytes(size.map_err(ExternalError::io("measure"))?) {
            size if size < self.size => Err(ExternalError::TooShort { needed: self.size, size }),
            _ => Ok(()),
        }
    }

    /// Fills `target` with the bytes at `offset`, all of which are within the imported size.
    pub(super) fn load(&self, offset: usize, target: View<'_>) -> Result<(), ExternalError> {
        self.in_chunks(DMA_BUF_SYNC_READ, target.len(), |at, chunk| {
            match self.view() {
                Some(view) => view.read(offset + at, chunk).map_err(io::Error::other)?,
                None => self.file.read_exact_at(chunk, (offset + at) as u64)?,
            }
            target.write(at, chunk).map_err(io::Error::other)
        })
        .or_else(|error| self.check_size().and(Err(error)))
    }

    /// Stores `source` at `offset`, all of which is within the imported size.
    pub(super) fn store(&self, offset: usize, source: View<'_>) -> Result<(), ExternalError> {
        self.check_writable()?;
        self.in_chunks(DMA_BUF_SYNC_READ_WRITE, source.len(), |at, chunk| {
            source.read(at, chunk).map_err(io::Error::other)?;
            match self.view() {
                Some(view) => view.write(offset + at, chunk).map_err(io::Error::other),
                None => {
                    file_limit::check((offset + source.len()) as u64)?;
                    self.file.write_all_at(chunk, (offset + at) as u64)
                }
            }
        })
    }

    fn in_chunks(
        &self,
        access: u64,
        len: usize,
        mut copy: impl FnMut(usize, &mut [u8]) -> io::Result<()>,
    ) -> Result<(), ExternalError> {
        const CHUNK: usize = 256 << 10;
        // A write would quietly grow a file that has shrunk.
        self.check_size()?;
        let mut chunk = vec![0; len.min(CHUNK)];
        self.tell_exporter(access)?;
        let copied =
            (0..len).step_by(CHUNK).try_for_each(|at| copy(at, &mut chunk[..CHUNK.min(len - at)]));
        fence();
        self.tell_exporter(access | DMA_BUF_SYNC_END)?;
        copied.map_err(ExternalError::io("copy through"))
    }

    fn tell_exporter(&self, flags: u64) -> Result<(), ExternalError> {
        if self.kind != Kind::DmaBuf {
            return Ok(());
        }
        // SAFETY: the file is a dma-buf, whose sync request reads one `u64` of flags.
        let sync = || unsafe { ioctl(&self.file, Setter::<DMA_BUF_IOCTL_SYNC, u64>::new(flags)) };
        repeat_while_busy(sync).map_err(ExternalError::io("synchronise"))
    }
}

/// The kernel asks that a sync be repeated after either of two errors.
fn repeat_while_busy(mut call: impl FnMut() -> Result<(), Errno>) -> Result<(), Errno> {
    let started = Instant::now();
    loop {
        match call() {
            Err(Errno::INTR | Errno::AGAIN) if started.elapsed() < SYNC_TIMEOUT => {
                std::thread::sleep(started.elapsed() / 8);
            }
            outcome => return outcome,
        }
    }
}

impl AsFd for SharedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn kind_of(file: &File, flags: OFlags) -> Result<Kind, ExternalError> {
    let system = rustix::fs::fstatfs(file).map_err(ExternalError::io("examine"))?.f_type as u32;
    if system == DMA_BUF_MAGIC {
        return Ok(Kind::DmaBuf);
    }
    let regular = file.metadata().map_err(ExternalError::io("examine"))?.is_file();
    // In append mode, Linux ignores the offset of a positioned write.
    if !regular || flags.contains(OFlags::APPEND) {
        return Err(ExternalError::WrongKind {
            expected: "a memfd, a dma-buf or a regular file that is not open for appending",
        });
    }
    // Huge pages do not count: a hole punched in them may find no page to fill it.
    let seals = rustix::fs::fcntl_get_seals(file).unwrap_or(SealFlags::empty());
    let sealed = system == TMPFS_MAGIC
        && flags & OFlags::RWMODE == OFlags::RDWR
        && seals.contains(SealFlags::SHRINK)
        && !seals.intersects(SealFlags::WRITE | SealFlags::FUTURE_WRITE);
    Ok(if sealed { Kind::Sealed } else { Kind::Plain })
}

/// A new memfd of `size` zero bytes, sealed at that size.
pub(super) fn sealed_memfd(size: Bytes) -> Result<OwnedFd, ExternalError> {
    use rustix::fs::{MemfdFlags, fcntl_add_seals, ftruncate, memfd_create};
    let create = || {
        let memfd = memfd_create("aie", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        file_limit::check(size.0)?;
        ftruncate(&memfd, size.0)?;
        fcntl_add_seals(&memfd, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        rustix::io::Result::Ok(memfd)
    };
    create().map_err(ExternalError::io("create"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sync_is_repeated_only_while_the_exporter_asks_for_that() {
        let mut answers = [Errno::AGAIN, Errno::INTR, Errno::INVAL, Errno::AGAIN].into_iter();
        assert_eq!(repeat_while_busy(|| answers.next().map_or(Ok(()), Err)), Err(Errno::INVAL));
        assert_eq!(repeat_while_busy(|| answers.next().map_or(Ok(()), Err)), Ok(()));
    }
}
