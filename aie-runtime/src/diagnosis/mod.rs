//! Why the array, or an operation on it, does not get on.
//!
//! The reasoning uses registers alone, so it is the same on a real board, from a second process,
//! and from a saved file.

mod file;
mod late;
mod lengths;
mod locks;
mod names;
mod packets;
mod search;
mod snapshot;
pub(crate) mod stacks;
mod streams;
mod waits;

use std::fmt;

use aie_hal::TileId;
use aie_hal::bus::BusError;
pub use snapshot::Snapshot;

use crate::Error;

/// A long chain of waits is cut to this many lines in print.
const SHOWN: usize = 24;

/// Who waits for whom. It prints as one line per [`Finding`], and then the causes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    findings: Vec<Finding>,
    progressing: bool,
    deadlock: bool,
}

/// One line of a [`Diagnosis`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The tile that it is about.
    pub tile: Option<TileId>,
    /// What was found there.
    pub text: String,
    /// Whether the waiting ends here, in a dead end or a cycle, and does not just pass through.
    pub is_cause: bool,
}

impl Diagnosis {
    /// What was found, from the outside in.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The dead ends and cycles.
    pub fn causes(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_cause)
    }

    /// Whether data was still moving, or a core that the rest waits for was still computing.
    pub fn is_progressing(&self) -> bool {
        self.progressing
    }

    /// Whether it is certain that waiting longer cannot help. Only the virtual board can know,
    /// and only in a process with no other thread.
    pub fn is_deadlock(&self) -> bool {
        self.deadlock
    }

    /// Its lines, to follow a sentence of which they are the details.
    pub(crate) fn indented(&self) -> String {
        self.lines().iter().map(|line| format!("\n  {line}")).collect()
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (is_cause, prefix) in [(false, ""), (true, "cause: ")] {
            let mut found = self.findings.iter().filter(|finding| finding.is_cause == is_cause);
            lines.extend(found.by_ref().take(SHOWN).map(|it| format!("{prefix}{}", it.text)));
            match found.count() {
                0 => {}
                rest => lines.push(format!("and {rest} more")),
            }
        }
        if self.progressing {
            lines.push("it is still making progress, so more time may be all that it needs".into());
        }
        lines
    }

    pub(crate) fn stating(cause: &str) -> Self {
        let mut diagnosis = Self::default();
        diagnosis.blame(None, cause.into());
        diagnosis
    }

    pub(crate) fn certain(self, deadlock: bool) -> Self {
        Self { deadlock, progressing: self.progressing && !deadlock, ..self }
    }

    fn note(&mut self, tile: Option<TileId>, text: String) {
        self.findings.push(Finding { tile, text, is_cause: false });
    }

    fn blame(&mut self, tile: Option<TileId>, text: String) {
        if !self.causes().any(|cause| cause.text == text) {
            self.findings.push(Finding { tile, text, is_cause: true });
        }
    }
}

/// Whether `error` says that the device keeps its registers from the host.
fn is_out_of_sight(error: &Error) -> bool {
    matches!(error, Error::Tile(aie_hal::tile::Error::Bus { cause: BusError::NoAccess, .. }))
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}
