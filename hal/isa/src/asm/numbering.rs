//! Which file and line each part of the text stands for.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::object::SourceLine;

/// A `.line` directive.
struct Change {
    /// The first line of the text that it applies to, and the number that this gets.
    from: usize,
    number: u32,
    file: Arc<str>,
}

pub(super) struct Numbering(Vec<Change>);

impl Numbering {
    pub(super) fn new() -> Self {
        Self(vec![Change { from: 1, number: 1, file: "".into() }])
    }

    /// Gives the line after `at` this number. Zero leaves all lines from there on without one.
    pub(super) fn restart(&mut self, at: Cursor<'_>, number: u32, file: &str) {
        let from = at.line_number + 1;
        // `.rept` reads a directive again.
        if self.0.last().is_some_and(|last| last.from < from) {
            self.0.push(Change { from, number, file: file.into() });
        }
    }

    /// The table for code whose addresses were written at `origins`.
    pub(super) fn table(&self, origins: &[(usize, Cursor<'_>)]) -> Vec<SourceLine> {
        let entry = |&(offset, at): &(usize, Cursor<'_>)| {
            let later = self.0.partition_point(|change| change.from <= at.line_number);
            let change = self.0[..later].last()?;
            let line = match change.number {
                0 => 0,
                first => first.saturating_add((at.line_number - change.from) as u32),
            };
            Some(SourceLine { offset: offset as u32, file: change.file.clone(), line })
        };
        let mut table: Vec<_> = origins.iter().filter_map(entry).collect();
        table.dedup_by(|a, b| (a.line, &a.file) == (b.line, &b.file));
        table
    }
}
