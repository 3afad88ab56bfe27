//! The results of checks, and the forms in which tools read them.

use std::fmt::{self, Write};
use std::time::Duration;

use serde_json::json;

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The device did what it should.
    Pass,
    /// It did not.
    Fail,
    /// It lacks what the check needs.
    Skip,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skip => "skip",
        })
    }
}

/// One run of one check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The check's name.
    pub name: &'static str,
    /// How it ended.
    pub verdict: Verdict,
    /// What it measured, what was wrong, or why it was skipped.
    pub detail: String,
    /// How long it took.
    pub elapsed: Duration,
}

/// `{"checks": [{"name", "status", "detail"}]}`.
pub fn to_json(reports: &[Report]) -> String {
    let row = |it: &Report| json!({"name": it.name, "status": it.verdict.to_string(), "detail": it.detail});
    json!({"checks": reports.iter().map(row).collect::<Vec<_>>()}).to_string()
}

/// A JUnit XML document with one suite, named after `device`.
pub fn to_junit(device: &str, reports: &[Report]) -> String {
    let count = |verdict| reports.iter().filter(|report| report.verdict == verdict).count();
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{}\" \
         tests=\"{}\" failures=\"{}\" errors=\"0\" skipped=\"{}\">\n",
        escape(device),
        reports.len(),
        count(Verdict::Fail),
        count(Verdict::Skip),
    );
    for Report { name, verdict, detail, elapsed } in reports {
        let (detail, seconds) = (escape(detail), elapsed.as_secs_f64());
        let body = match verdict {
            Verdict::Pass => format!("<system-out>{detail}</system-out>"),
            Verdict::Fail => format!("<failure message=\"{detail}\"/>"),
            Verdict::Skip => format!("<skipped message=\"{detail}\"/>"),
        };
        let case = format!("classname=\"aie.selftest\" name=\"{name}\" time=\"{seconds:.6}\"");
        let _ = writeln!(xml, "    <testcase {case}>{body}</testcase>");
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn escape(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '<' | '>' | '&' | '"' | '\n' | '\t' => format!("&#{};", u32::from(letter)),
        // XML cannot hold the other control characters in any form.
        letter if letter.is_control() => " ".into(),
        letter => letter.into(),
    });
    escaped.collect()
}
