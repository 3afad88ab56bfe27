//! Why an operation does not complete.

mod job;

use std::fmt;

use aie_hal::TileId;

/// Who waits for whom. It prints as one indented line per [`Finding`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnosis {
    findings: Vec<Finding>,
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
}

impl Diagnosis {
    /// What was found, from the operation itself towards the cause.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether it is certain that waiting longer cannot help.
    pub fn is_deadlock(&self) -> bool {
        self.deadlock
    }

    pub(crate) fn stating(text: &str) -> Self {
        let mut diagnosis = Self::default();
        diagnosis.add(None, text.into());
        diagnosis
    }

    pub(crate) fn certain(self, deadlock: bool) -> Self {
        Self { deadlock, ..self }
    }

    fn add(&mut self, tile: Option<TileId>, text: String) {
        self.findings.push(Finding { tile, text });
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| write!(f, "\n  {}", finding.text))
    }
}
