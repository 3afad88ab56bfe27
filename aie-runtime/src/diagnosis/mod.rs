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
mod streams;
mod waits;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::TileId;
use aie_program::internal::Config;
pub(crate) use late::Late;
pub(crate) use names::publish_names;
pub use snapshot::Snapshot;

use crate::backend::Backend;
use crate::sync::Limit;

/// The way to a live array.
pub(crate) struct Probe<'a> {
    pub(crate) backend: &'a dyn Backend,
    pub(crate) limit: Limit,
    /// The designs that this process has loaded, and whether each is still in its tiles.
    pub(crate) designs: Vec<(Arc<Config>, bool)>,
    /// Whether the latest turn found that nothing moves until the host acts.
    pub(crate) is_still: bool,
    /// Keeps the device running for a while.
    pub(crate) let_time_pass: &'a dyn Fn(Duration),
}

/// What the host could do to end a standstill. A later one is likelier to happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Remedy {
    #[default]
    Nothing,
    /// A register access, such as the release of a lock.
    Register,
    /// A transfer on a port that has none.
    Transfer,
    /// It may be anything.
    Unknown,
}

/// A long chain of waits is cut to this many lines in print.
const SHOWN: usize = 24;

/// Who waits for whom. It prints as one line per [`Finding`], and then the causes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    findings: Vec<Finding>,
    progressing: bool,
    deadlock: bool,
    remedy: Remedy,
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

    /// Whether it is certain that waiting longer cannot help. Only a virtual device in this
    /// process can know.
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

    pub(crate) fn unanswered() -> Self {
        Self::stating("the command processor does not answer")
    }

    /// The same findings, as a deadlock.
    pub(crate) fn certain(self) -> Self {
        Self { deadlock: true, progressing: false, ..self }
    }

    pub(crate) fn remedy(&self) -> Remedy {
        if self.progressing || self.causes().next().is_none() {
            Remedy::Unknown
        } else {
            self.remedy
        }
    }

    fn may_need(&mut self, remedy: Remedy) {
        self.remedy = self.remedy.max(remedy);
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

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}
