//! The system calls that name a path. Those whose path is the NPU's are made on the tree instead.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::c_long;
use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use super::Supervisor;
use super::seccomp::{Answer, Request};
use super::task::Task;
use super::tree::{MAJOR, Tree};

#[derive(Clone, Copy)]
pub(super) enum Action {
    Open,
    /// Its flags lie in a structure.
    OpenHow,
    Stat(i32),
    StatWithFlags,
    Statx,
    Access,
    ReadLink,
    GetAttribute,
    ListAttributes,
}

/// Each call, whether a folder's descriptor comes before its path, and what it does.
pub(super) const PATH_CALLS: [(c_long, bool, Action); 16] = [
    (libc::SYS_open, false, Action::Open),
    (libc::SYS_openat, true, Action::Open),
    (libc::SYS_openat2, true, Action::OpenHow),
    (libc::SYS_stat, false, Action::Stat(0)),
    (libc::SYS_lstat, false, Action::Stat(libc::AT_SYMLINK_NOFOLLOW)),
    (libc::SYS_newfstatat, true, Action::StatWithFlags),
    (libc::SYS_statx, true, Action::Statx),
    (libc::SYS_access, false, Action::Access),
    (libc::SYS_faccessat, true, Action::Access),
    (libc::SYS_faccessat2, true, Action::Access),
    (libc::SYS_readlink, false, Action::ReadLink),
    (libc::SYS_readlinkat, true, Action::ReadLink),
    (libc::SYS_getxattr, false, Action::GetAttribute),
    (libc::SYS_lgetxattr, false, Action::GetAttribute),
    (libc::SYS_listxattr, false, Action::ListAttributes),
    (libc::SYS_llistxattr, false, Action::ListAttributes),
];

const NODE_MODE: u32 = libc::S_IFCHR | 0o666;

impl Supervisor {
    pub(super) fn path_call(&self, request: &Request) -> io::Result<Answer> {
        let ours = || {
            let &(_, has_folder, action) = PATH_CALLS.iter().find(|it| it.0 == request.number)?;
            let (folder, [path, rest @ ..]) = match (has_folder, request.arguments) {
                (true, [folder, a, b, c, d, _]) => (folder as i32, [a, b, c, d]),
                (false, [a, b, c, d, ..]) => (libc::AT_FDCWD, [a, b, c, d]),
            };
            let task = Task::open(request.thread).ok()?;
            let mut path = task.path(path)?;
            if path.is_relative() {
                let folder = Tree::could_hold(&path).then(|| task.folder(folder))??;
                path = folder.join(path);
            }
            let path = self.tree.redirect(&path)?;
            self.listener.is_waiting(request).then_some((task, action, path, rest))
        };
        let Some((task, action, path, [first, second, third])) = ours() else {
            return Ok(Answer::Continue);
        };
        let is_node = self.tree.is_node(&path);
        match action {
            Action::Open => self.open(task, &path, first as u32),
            Action::OpenHow => {
                let mut flags = [0; 4];
                task.read(first, &mut flags)?;
                self.open(task, &path, u32::from_le_bytes(flags))
            }
            Action::Stat(flags) => give(&task, first, &stat(&path, flags, is_node)?),
            Action::StatWithFlags => give(&task, first, &stat(&path, second as i32, is_node)?),
            Action::Statx => give(&task, third, &statx(&path, first, second, is_node)?),
            Action::Access => {
                let wanted = Access::from_bits_retain(first as u32);
                rustix::fs::access(&path, wanted)?;
                let is_allowed = is_node || !wanted.contains(Access::WRITE_OK);
                Ok(if is_allowed { Answer::Value(0) } else { Answer::Errno(libc::EACCES) })
            }
            Action::ReadLink => {
                let target = std::fs::read_link(&path)?;
                let target = target.as_os_str().as_bytes();
                let shown = &target[..target.len().min(second as usize)];
                task.write(first, shown).map(|()| Answer::Value(shown.len() as u64))
            }
            Action::GetAttribute => path.symlink_metadata().map(|_| Answer::Errno(libc::ENODATA)),
            Action::ListAttributes => path.symlink_metadata().map(|_| Answer::Value(0)),
        }
    }

    fn open(&self, task: Task, path: &Path, flags: u32) -> io::Result<Answer> {
        let flags = OFlags::from_bits_retain(flags);
        let descriptor = if self.tree.is_node(path) && !flags.contains(OFlags::DIRECTORY) {
            self.nodes.open(&self.driver, task)?
        } else if flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC) {
            return Err(Errno::ACCESS.into());
        } else {
            // A descriptor that is only a path cannot be handed over.
            rustix::fs::open(path, flags.difference(OFlags::PATH) | OFlags::CLOEXEC, Mode::empty())?
        };
        Ok(Answer::Descriptor(descriptor, flags.contains(OFlags::CLOEXEC)))
    }
}

fn give(task: &Task, address: u64, bytes: &[u8]) -> io::Result<Answer> {
    task.write(address, bytes).map(|()| Answer::Value(0))
}

/// The kernel's `struct stat`, as bytes.
#[expect(unsafe_code)]
fn stat(path: &Path, flags: i32, is_node: bool) -> io::Result<[u8; 144]> {
    let (path, mut bytes) = (CString::new(path.as_os_str().as_bytes())?, [0; 144]);
    // SAFETY: the path ends in a zero, and the buffer is as long as the structure.
    if unsafe {
        libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, path.as_ptr(), &mut bytes, flags)
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    if is_node {
        bytes[24..28].copy_from_slice(&NODE_MODE.to_le_bytes());
        bytes[40..48].copy_from_slice(&rustix::fs::makedev(MAJOR, 0).to_le_bytes());
    }
    Ok(bytes)
}

/// The kernel's `struct statx`, as bytes.
#[expect(unsafe_code)]
fn statx(path: &Path, flags: u64, fields: u64, is_node: bool) -> io::Result<[u8; 256]> {
    let (path, mut bytes) = (CString::new(path.as_os_str().as_bytes())?, [0; 256]);
    // SAFETY: as in `stat`.
    if unsafe {
        libc::syscall(libc::SYS_statx, libc::AT_FDCWD, path.as_ptr(), flags, fields, &mut bytes)
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    if is_node {
        bytes[28..32].copy_from_slice(&NODE_MODE.to_le_bytes());
        bytes[128..132].copy_from_slice(&MAJOR.to_le_bytes());
    }
    Ok(bytes)
}
