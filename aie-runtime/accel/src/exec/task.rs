//! A thread of the program, as `/proc` shows it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub(super) struct Task {
    pub(super) id: u32,
    /// It stays with this address space, whatever becomes of the id.
    memory: File,
}

/// A line of `/proc/ID/maps`.
pub(super) struct Mapping {
    pub(super) addresses: Range<u64>,
    pub(super) is_private_data: bool,
    pub(super) offset: u64,
    /// The device and inode of its file.
    pub(super) file: (u64, u64),
}

impl Task {
    pub(super) fn open(id: u32) -> io::Result<Self> {
        Ok(Self {
            id,
            memory: File::options().read(true).write(true).open(format!("/proc/{id}/mem"))?,
        })
    }

    pub(super) fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(bytes, address).map_err(|_| rustix::io::Errno::FAULT.into())
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, address).map_err(|_| rustix::io::Errno::FAULT.into())
    }

    /// The path at `address`, unless it is longer than any of ours would be.
    pub(super) fn path(&self, address: u64) -> Option<PathBuf> {
        let mut bytes = [0; 512];
        let len = self.memory.read_at(&mut bytes, address).ok()?;
        let end = bytes[..len].iter().position(|&byte| byte == 0)?;
        Some(std::ffi::OsString::from_vec(bytes[..end].into()).into())
    }

    /// The folder from which a relative path starts.
    pub(super) fn folder(&self, descriptor: i32) -> Option<PathBuf> {
        let link = match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.id),
            _ => format!("/proc/{}/fd/{descriptor}", self.id),
        };
        fs::read_link(link).ok()
    }

    fn status<const N: usize>(&self, fields: [(&str, u32); N]) -> [u64; N] {
        let bytes = fs::read(format!("/proc/{}/status", self.id)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        fields.map(|(name, radix)| {
            let value = text.lines().find_map(|line| line.strip_prefix(name));
            value.and_then(|it| u64::from_str_radix(it.trim(), radix).ok()).unwrap_or_default()
        })
    }

    pub(super) fn process_id(&self) -> u32 {
        self.status([("Tgid:", 10)])[0] as u32
    }

    /// Whether a signal waits for this thread. Linux gives one that is for the whole process to the
    /// main thread, unless that blocks it.
    pub(super) fn has_signal(&self) -> bool {
        let [process, own, shared, blocked] =
            self.status([("Tgid:", 10), ("SigPnd:", 16), ("ShdPnd:", 16), ("SigBlk:", 16)]);
        (own | if process == u64::from(self.id) { shared } else { 0 }) & !blocked != 0
    }
}

/// The mappings of a process or thread, or none if they cannot be read.
pub(super) fn mappings(id: u32) -> Vec<Mapping> {
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let parse = |line: &str| {
        let mut fields = line.split_whitespace();
        let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
        let (offset, (major, minor)) = (hex(fields.next()?)?, fields.next()?.split_once(':')?);
        let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
        let file = (device, fields.next()?.parse().ok()?);
        let is_private_data = access == "rw-p" && file.1 == 0;
        Some(Mapping { addresses: hex(start)?..hex(end)?, is_private_data, offset, file })
    };
    let bytes = fs::read(format!("/proc/{id}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect()
}

impl Mapping {
    pub(super) fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + (self.addresses.end - self.addresses.start)
    }
}
