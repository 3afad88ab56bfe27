//! Files that tell of a command's work.

use std::io::Write;
use std::path::PathBuf;

use aie_runtime::OutputFile;
use anyhow::{Context, Result};

/// Started before the work, so that a bad path stops the command while nothing has changed.
pub(crate) struct ReportFile {
    path: PathBuf,
    output: OutputFile,
}

impl ReportFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let output = OutputFile::create(&path).with_context(|| cannot_write(&path))?;
        Ok(Self { path, output })
    }

    pub(crate) fn finish(self, text: &str) -> Result<()> {
        let Self { path, mut output } = self;
        let written = output.write_all(text.as_bytes()).and_then(|()| output.commit());
        written.with_context(|| cannot_write(&path))
    }
}

fn cannot_write(path: &std::path::Path) -> String {
    format!("cannot write {}", path.display())
}
