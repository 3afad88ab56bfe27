//! `aie selftest`.

use std::io::{Write, stdout};
use std::num::NonZeroU32;
use std::path::PathBuf;

use aie_runtime::selftest::{self, Check, Report, Verdict};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::device::Selection;
use crate::report::ReportFile;

/// Check a device's memory, queues, tiles and DMA. This resets the array.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie selftest --json translate\n  aie selftest --device vfio:03:00.0 --junit results.xml dma"
)]
pub(crate) struct Selftest {
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    /// Also write the results to a JUnit XML file.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run the checks this many times.
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Run only the checks whose name contains this.
    filter: Option<String>,
}

impl Selftest {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let filter = self.filter.as_deref().unwrap_or_default();
        let checks: Vec<Check> =
            selftest::checks().filter(|it| it.name().contains(filter)).collect();
        ensure!(!checks.is_empty(), "no check has {filter:?} in its name");
        let junit = self.junit.map(ReportFile::create).transpose()?;
        let device = device.open()?;

        let bar = ProgressBar::new(checks.len() as u64 * u64::from(self.repeat.get()))
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
        let mut reports: Vec<Report> = Vec::new();
        for check in (0..self.repeat.get()).flat_map(|_| &checks) {
            bar.set_message(check.name());
            let report = check.run(&device);
            if !self.json {
                let Report { verdict, name, detail, .. } = &report;
                bar.suspend(|| writeln!(stdout(), "{verdict}  {name:24} {detail}"))?;
            }
            bar.inc(1);
            reports.push(report);
        }
        bar.finish_and_clear();

        let count = |verdict| reports.iter().filter(|report| report.verdict == verdict).count();
        let [passed, failed, skipped] = [Verdict::Pass, Verdict::Fail, Verdict::Skip].map(count);
        let name = &device.info().name;
        match self.json {
            true => writeln!(stdout(), "{}", selftest::to_json(&reports)),
            false => {
                writeln!(stdout(), "{name}: {passed} passed, {failed} failed, {skipped} skipped")
            }
        }?;
        if let Some(file) = junit {
            file.finish(&selftest::to_junit(name, &reports))?;
        }
        ensure!(failed == 0, "{failed} of {} checks failed", reports.len());
        Ok(())
    }
}
