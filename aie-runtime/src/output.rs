//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file being written. Dropping it without [`commit`](Self::commit) leaves the old one as it was.
#[derive(Debug)]
pub(crate) enum Output {
    /// A temporary file beside the path that it will take.
    Staged(NamedTempFile, PathBuf),
    /// A pipe or device, which cannot be replaced.
    Direct(File),
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return File::options().write(true).open(path).map(Self::Direct);
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // A symbolic link stays one.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let create = |name: &Path| File::options().write(true).create_new(true).open(name);
        let staged = tempfile::Builder::new().prefix(".aie-").make_in(folder, create)?;
        if let Some(old) = old {
            staged.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self::Staged(staged, path))
    }

    /// Makes `bytes` the whole content of `path`.
    pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = Self::create(path)?;
        file.write_all(bytes)?;
        file.commit()
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        match self {
            Self::Staged(staged, path) => {
                staged.as_file().sync_all()?;
                staged.persist(path).map(drop).map_err(|failure| failure.error)
            }
            Self::Direct(_) => Ok(()),
        }
    }

    fn file(&mut self) -> &mut File {
        match self {
            Self::Staged(staged, _) => staged.as_file_mut(),
            Self::Direct(file) => file,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}
