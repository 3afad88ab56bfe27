//! Staying within `ulimit -f`, which the kernel enforces with a signal that ends the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Fails as the system call would, but with no signal, if no file may have `size` bytes.
pub(crate) fn check(size: u64) -> rustix::io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(Errno::FBIG),
        _ => Ok(()),
    }
}

/// As `pwrite`. The kernel itself shortens a write that starts below the limit.
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    match check(offset.saturating_add(1)) {
        Err(error) if !bytes.is_empty() && file.metadata()?.is_file() => Err(error.into()),
        _ => file.write_at(bytes, offset),
    }
}
