//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

/// A file being written, which takes its path only at [`commit`](Self::commit).
///
/// Until then any old file stays as it was. Where the file system allows it the new one has no
/// name, so that nothing is left even if the process is killed. A symbolic link stays one. A pipe,
/// a device or `/dev/stdout` cannot be replaced, and is written in place.
#[derive(Debug)]
#[must_use = "the file appears only at `commit`"]
pub struct OutputFile {
    file: File,
    /// The path that it will take, unless it is written in place.
    target: Option<PathBuf>,
    /// Its name until then, if it has to have one.
    draft: Option<TempPath>,
}

impl OutputFile {
    /// Starts an empty file that is to become `path`, with the permissions of any that is there.
    ///
    /// # Errors
    /// If the folder is missing or cannot be written, or the old file is read-only.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let old = fs::metadata(path).ok();
        let is_special = old.as_ref().is_some_and(|old| !old.is_file());
        let Some(target) = (if is_special { None } else { resolve(path)? }) else {
            let file = File::options().write(true).append(!is_special).open(path)?;
            return Ok(Self { file, target: None, draft: None });
        };
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let (file, draft) = match nameless::create(folder_of(&target)) {
            Some(file) => (file, None),
            None => {
                let (file, draft) = beside(&target, |name| File::create_new(name))?.into_parts();
                (file, Some(draft))
            }
        };
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        Ok(Self { file, target: Some(target), draft })
    }

    /// Makes `bytes` the whole content of `path`.
    ///
    /// # Errors
    /// If the file cannot be written, as on a full disk. Any old file then stays as it was.
    pub fn replace(path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        let mut file = Self::create(path)?;
        file.write_all(bytes)?;
        file.commit()
    }

    /// The file, to write at offsets or to register with a `Storage`.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// The file that it will replace.
    pub fn target(&self) -> Option<&Path> {
        self.target.as_deref()
    }

    /// Does all of [`commit`](Self::commit) that a full disk can stop, so that several files
    /// change together.
    ///
    /// # Errors
    /// If the file cannot be written, as on a full disk. Any old file then stays as it was.
    pub fn prepare(&mut self) -> io::Result<()> {
        let Some(target) = &self.target else { return Ok(()) };
        self.file.sync_all()?;
        if self.draft.is_none() {
            let draft = beside(target, |name| nameless::link(&self.file, name))?;
            self.draft = Some(draft.into_temp_path());
        }
        Ok(())
    }

    /// Makes the content durable, and then gives it the path.
    ///
    /// # Errors
    /// If the file cannot be written, as on a full disk. Any old file then stays as it was.
    pub fn commit(mut self) -> io::Result<()> {
        self.prepare()?;
        let Self { target: Some(target), draft: Some(draft), .. } = self else { return Ok(()) };
        draft.persist(&target)?;
        // Not every system opens or syncs a folder, and the file is in place by now.
        let _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes something with a fresh name in the folder of `target`.
fn beside<T>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".aie-").make_in(folder_of(target), make)
}

/// The one name of the file that `path` leads to, which need not exist. `None` if it stands for a
/// descriptor that is open already, whose holder would not see a replacement.
fn resolve(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let is_last = |name: &&std::ffi::OsStr| {
            path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes())
        };
        let name = path.file_name().filter(is_last).ok_or(ErrorKind::IsADirectory)?;
        let folder = fs::canonicalize(folder_of(&path))?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(next) => path = folder.join(next),
            Err(_) => return Ok(Some(folder.join(name))),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, PathBuf, io};

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    pub(super) fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?.into();
        handle(&file).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    use super::{ErrorKind, File, Path, io};

    pub(super) fn create(_: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn an_unfinished_file_needs_no_destructor_to_leave_nothing() {
        let folder = tempfile::tempdir().unwrap();
        if nameless::create(folder.path()).is_none() {
            return eprintln!("skipped: this file system has no nameless files");
        }
        let mut output = OutputFile::create(folder.path().join("out")).unwrap();
        output.write_all(b"half").unwrap();
        std::mem::forget(output);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[test]
    fn a_link_stays_one_and_its_file_keeps_its_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [link, file, circle] = ["link", "file", "circle"].map(|name| folder.path().join(name));
        symlink("file", &link).unwrap();
        OutputFile::replace(&link, b"first").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        OutputFile::replace(&link, b"next").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"next");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);

        symlink("circle", &circle).unwrap();
        for bad in [circle, folder.path().join("new/"), folder.path().into(), "".into()] {
            assert!(OutputFile::create(&bad).is_err(), "{}", bad.display());
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    }

    #[test]
    fn a_file_that_a_shell_has_opened_keeps_what_it_held() {
        let mut log = NamedTempFile::new().unwrap();
        log.write_all(b"old ").unwrap();
        OutputFile::replace(format!("/dev/fd/{}", log.as_raw_fd()), b"new").unwrap();
        assert_eq!(fs::read(&log).unwrap(), b"old new");
    }
}
