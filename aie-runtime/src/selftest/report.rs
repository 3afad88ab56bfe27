//! The results of checks, and the forms in which tools read them.

use std::time::Duration;
use std::{fmt, io};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde_json::{Value, json};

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

impl Report {
    /// A failure that is no check's, such as a device that does not open.
    pub fn failure(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Fail, detail: detail.into(), elapsed: Duration::ZERO }
    }
}

/// `{"device", "checks": [{"name", "status", "detail"}]}`.
pub fn to_json(device: &str, reports: &[Report]) -> String {
    json!({"device": device, "checks": rows(reports)}).to_string()
}

pub(super) fn rows(reports: &[Report]) -> Value {
    let row = |it: &Report| json!({"name": it.name, "status": it.verdict.to_string(), "detail": it.detail});
    reports.iter().map(row).collect()
}

/// A JUnit XML document with one suite, named after `device`.
pub fn to_junit(device: &str, reports: &[Report]) -> String {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    // Writing to a vector cannot fail.
    let _ = write_junit(&mut xml, device, reports);
    String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n"
}

fn write_junit(xml: &mut Writer<Vec<u8>>, device: &str, reports: &[Report]) -> io::Result<()> {
    let count = |verdict| reports.iter().filter(|it| it.verdict == verdict).count().to_string();
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes([
            ("name", &*xml_characters(device)),
            ("tests", &reports.len().to_string()),
            ("failures", &count(Verdict::Fail)),
            ("errors", "0"),
            ("skipped", &count(Verdict::Skip)),
        ]);
        suite.write_inner_content(|xml| reports.iter().try_for_each(|it| write_case(xml, it)))?;
        Ok(())
    })?;
    Ok(())
}

fn write_case(xml: &mut Writer<Vec<u8>>, report: &Report) -> io::Result<()> {
    let detail = xml_characters(&report.detail);
    let message = ("message", detail.lines().next().unwrap_or_default());
    let case = xml.create_element("testcase").with_attributes([
        ("classname", "aie.selftest"),
        ("name", &xml_characters(report.name)),
        ("time", &format!("{:.6}", report.elapsed.as_secs_f64())),
    ]);
    case.write_inner_content(|xml| {
        let element = match report.verdict {
            Verdict::Pass => xml.create_element("system-out"),
            Verdict::Fail => xml.create_element("failure").with_attribute(message),
            Verdict::Skip => xml.create_element("skipped").with_attribute(message),
        };
        element.write_text_content(BytesText::new(&detail)).map(drop)
    })?;
    Ok(())
}

/// XML cannot hold most control characters, even escaped.
fn xml_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' || matches!(c, '\u{FFFE}' | '\u{FFFF}'), " ")
}
