//! The guest's root file system, as a `newc` cpio archive.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

const FOLDER: u32 = 0o040_755;
const EXECUTABLE: u32 = 0o100_755;

#[derive(Default)]
pub(super) struct Initramfs {
    archive: Vec<u8>,
    paths: BTreeSet<String>,
}

impl Initramfs {
    /// Adds a file at an absolute path, with its folders, unless it is there already.
    pub(super) fn add(&mut self, path: &str, contents: &[u8]) {
        for (end, _) in path.match_indices('/').skip(1) {
            self.entry(&path[..end], FOLDER, &[]);
        }
        self.entry(path, EXECUTABLE, contents);
    }

    /// Adds a program or a library of this machine, and the libraries that it needs.
    pub(super) fn add_linked(&mut self, path: &str, source: &Path) -> Result<()> {
        self.add(path, &read(source)?);
        // It fails for a static program, and prints no paths then.
        let needed = Command::new("ldd").arg(source).output().context("cannot run `ldd`")?;
        for library in String::from_utf8(needed.stdout)?.split_whitespace() {
            if library.starts_with('/') {
                self.add(library, &read(library.as_ref())?);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.entry("TRAILER!!!", 0, &[]);
        self.archive
    }

    fn entry(&mut self, path: &str, mode: u32, contents: &[u8]) {
        if !self.paths.insert(path.into()) {
            return;
        }
        let name = format!("{}\0", path.trim_start_matches('/'));
        let (inode, mode) = (self.paths.len(), mode as usize);
        let fields = [inode, mode, 0, 0, 1, 0, contents.len(), 0, 0, 0, 0, name.len(), 0];
        let header = format!("070701{}{name}", fields.map(|field| format!("{field:08x}")).concat());
        for part in [header.as_bytes(), contents] {
            self.archive.extend(part);
            self.archive.resize(self.archive.len().next_multiple_of(4), 0);
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
