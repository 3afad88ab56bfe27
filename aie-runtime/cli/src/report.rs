//! Files that tell of a command's work.

use std::io::Write;
use std::path::{Path, PathBuf};

use aie_runtime::OutputFile;
use anyhow::{Context, Result};

use crate::Usage;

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

    /// Makes `text` the file's content until the report is finished. A pipe gets only the report.
    pub(crate) fn write_meanwhile(&self, text: &str) -> Result<()> {
        let Some(target) = self.output.target() else { return Ok(()) };
        OutputFile::replace(target, text.as_bytes()).with_context(|| cannot_write(&self.path))
    }

    pub(crate) fn finish(self, text: &str) -> Result<()> {
        let Self { path, mut output } = self;
        let written = output.write_all(text.as_bytes()).and_then(|()| output.commit());
        written.with_context(|| cannot_write(&path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Refuses an `option` that would write `path` if that is one of `others`, by whatever name.
pub(crate) fn check_distinct<'a>(
    option: &str,
    path: &Path,
    others: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Usage> {
    let Some(own) = real_name(path) else { return Ok(()) };
    match others.into_iter().find(|other| real_name(other).as_ref() == Some(&own)) {
        Some(other) => Err(Usage(format!(
            "{option} {} would overwrite {}, which this command also uses; choose another name",
            path.display(),
            other.display()
        ))),
        None => Ok(()),
    }
}

/// The one name of the regular file that is at `path`, or would be.
fn real_name(path: &Path) -> Option<PathBuf> {
    match path.metadata() {
        Ok(found) => path.canonicalize().ok().filter(|_| found.is_file()),
        Err(_) => OutputFile::create(path).ok()?.target().map(Into::into),
    }
}
