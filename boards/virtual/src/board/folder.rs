//! The folder of a served board. It and its files are for their owner alone, and go with the board.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::BoardError;

pub(super) const LOCK_FILE: &str = "server.lock";
pub(super) const MONITOR_FILE: &str = "monitor";
pub(super) const DRAM_FILE: &str = "resource0";
pub(super) const BRAM_FILE: &str = "resource2";
const FILES: [&str; 4] = [BRAM_FILE, DRAM_FILE, MONITOR_FILE, LOCK_FILE];

pub(super) struct Folder {
    /// As the user gave it, for messages.
    pub(super) name: PathBuf,
    /// Where it is, whatever becomes of the working directory.
    path: PathBuf,
    /// Locked for as long as the board lives here.
    claim: File,
    is_new: bool,
}

pub(super) fn creating(path: &Path) -> impl FnOnce(io::Error) -> BoardError {
    move |cause| BoardError::Create { path: path.into(), cause }
}

fn private_options() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.read(true).write(true);
    options
}

/// Makes a folder, and those above it, that nobody else can enter.
pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Replaces the file at `path` with an empty one that nobody else can open.
pub(super) fn create_private_file(path: &Path) -> io::Result<File> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => private_options().create_new(true).open(path),
    }
}

impl Folder {
    pub(super) fn claim(name: &Path) -> Result<Self, BoardError> {
        let (path, is_new) = (std::path::absolute(name).map_err(creating(name))?, !name.exists());
        create_private_folder(name).map_err(creating(name))?;
        let lock = name.join(LOCK_FILE);
        // A server that was killed leaves its lock file too.
        if !lock.exists()
            && let Some(file) =
                FILES.iter().map(|file| name.join(file)).find(|it| it.symlink_metadata().is_ok())
            && file != lock
        {
            let why = "a file of that name is there already; serve the board in another folder";
            return Err(creating(&file)(io::Error::new(ErrorKind::AlreadyExists, why)));
        }
        let claim = private_options().create(true).open(&lock).map_err(creating(&lock))?;
        claim.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => BoardError::AlreadyServed(name.into()),
            TryLockError::Error(cause) => creating(&lock)(cause),
        })?;
        // A server that was ending has removed the file that we opened.
        #[cfg(unix)]
        if claim.metadata().is_ok_and(|file| file.nlink() == 0) {
            return Self::claim(name);
        }
        Ok(Self { name: name.into(), path, claim, is_new })
    }

    /// Makes one of the board's files, in place of an earlier board's.
    pub(super) fn create(&self, file: &str) -> Result<File, BoardError> {
        let file = create_private_file(&self.path.join(file)).map_err(self.creating(file))?;
        #[cfg(unix)]
        self.keep_others_out(&file).map_err(creating(&self.name))?;
        Ok(file)
    }

    pub(super) fn creating(&self, file: &str) -> impl FnOnce(io::Error) -> BoardError + use<> {
        let path = self.name.join(file);
        move |cause| BoardError::Create { path, cause }
    }

    /// Closes a folder that was there already, unless it has other uses. `ours` shows who we are.
    #[cfg(unix)]
    fn keep_others_out(&self, ours: &File) -> io::Result<()> {
        let (owner, us) = (fs::metadata(&self.path)?.uid(), ours.metadata()?.uid());
        if ![us, 0].contains(&owner) {
            let why = "it belongs to another user, who could replace the board's files";
            return Err(io::Error::new(ErrorKind::PermissionDenied, why));
        }
        let mut entries = fs::read_dir(&self.path)?.flatten();
        let is_shared = fs::metadata(&self.path)?.mode() & 0o1000 != 0;
        if owner == us
            && !is_shared
            && entries.all(|it| FILES.iter().any(|&file| it.file_name() == file))
        {
            fs::set_permissions(&self.path, fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }
}

impl Drop for Folder {
    /// Clients keep their mappings, and the bytes go when the last of those does.
    fn drop(&mut self) {
        FILES.iter().for_each(|file| drop(fs::remove_file(self.path.join(file))));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
        // Closing is not enough: a child that another thread is starting has a copy of the file.
        let _ = self.claim.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_file_with_one_of_our_names_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(MONITOR_FILE);
        fs::write(&file, "mine").unwrap();
        let error = Folder::claim(folder.path()).err().unwrap();
        assert!(error.to_string().contains("monitor: a file of that name"), "{error}");
        assert_eq!(fs::read(file).unwrap(), b"mine");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_copy_of_the_lock_file_does_not_keep_the_folder_taken() {
        let folder = tempfile::tempdir().unwrap();
        let first = Folder::claim(folder.path()).unwrap();
        let inherited = first.claim.try_clone().unwrap();
        assert!(matches!(Folder::claim(folder.path()), Err(BoardError::AlreadyServed(_))));
        let witness = File::open(folder.path().join(LOCK_FILE)).unwrap();
        drop(first);
        assert!(witness.try_lock_shared().is_ok() && Folder::claim(folder.path()).is_ok());
        drop(inherited);
    }
}
