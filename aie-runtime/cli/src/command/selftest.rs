//! `aie selftest`.

use std::collections::HashSet;
use std::io::{Write, stdout};
use std::num::NonZeroU32;
use std::path::PathBuf;

use aie_runtime::Device;
use aie_runtime::selftest::{self, Check, Report, Verdict};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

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
    /// Stop at the first check that fails.
    #[arg(long)]
    fail_fast: bool,
    /// Print the names of the checks, and run none. It opens no device.
    #[arg(long, conflicts_with = "junit")]
    list: bool,
    /// Run only the checks whose name contains this.
    filter: Option<String>,
}

fn count(reports: &[Report], verdict: Verdict) -> usize {
    reports.iter().filter(|report| report.verdict == verdict).count()
}

impl Selftest {
    pub(crate) fn run(
        self,
        device: &Selection,
        checks: impl IntoIterator<Item = Check>,
    ) -> Result<()> {
        let checks = self.choose(checks);
        if self.list {
            return self.print_names(&checks?);
        }
        let junit = self.junit.clone().map(ReportFile::create).transpose()?;
        let (mut name, mut reports) = (device.name().to_owned(), Vec::new());
        if let Some(file) = &junit {
            // An earlier run's passes must not outlive a run that is interrupted or killed.
            let unfinished = Report::failure("selftest", "it was stopped before it had finished");
            file.write_meanwhile(&selftest::to_junit(&name, &[unfinished]))?;
        }
        let outcome = checks.and_then(|checks| {
            let device = device.open()?;
            name.clone_from(&device.info().name);
            self.run_checks(&checks, &device, &mut reports)?;
            Ok(self.summarise(&name, &reports)?)
        });
        if let Err(error) = &outcome {
            reports.push(Report::failure("selftest", format!("{error:#}")));
        }
        let saved = junit.map(|file| file.finish(&selftest::to_junit(&name, &reports)));
        outcome?;
        saved.transpose()?;
        let failed = count(&reports, Verdict::Fail);
        ensure!(failed == 0, "{failed} of {} checks failed", reports.len());
        Ok(())
    }

    fn summarise(&self, device: &str, reports: &[Report]) -> std::io::Result<()> {
        if self.json {
            return writeln!(stdout(), "{}", selftest::to_json(device, reports));
        }
        let [passed, failed, skipped] =
            [Verdict::Pass, Verdict::Fail, Verdict::Skip].map(|verdict| count(reports, verdict));
        writeln!(stdout(), "{device}: {passed} passed, {failed} failed, {skipped} skipped")
    }

    fn print_names(&self, checks: &[Check]) -> Result<()> {
        if self.json {
            let checks = Vec::from_iter(checks.iter().map(|it| json!({"name": it.name()})));
            return Ok(writeln!(stdout(), "{}", json!({"checks": checks}))?);
        }
        Ok(checks.iter().try_for_each(|check| writeln!(stdout(), "{}", check.name()))?)
    }

    fn choose(&self, checks: impl IntoIterator<Item = Check>) -> Result<Vec<Check>> {
        let (mut checks, mut names) = (Vec::from_iter(checks), HashSet::new());
        for name in checks.iter().map(Check::name) {
            ensure!(names.insert(name), "two checks are called {name:?}");
        }
        let filter = self.filter.as_deref().unwrap_or_default();
        checks.retain(|check| check.name().contains(filter));
        ensure!(!checks.is_empty(), "no check has {filter:?} in its name");
        Ok(checks)
    }

    fn run_checks(
        &self,
        checks: &[Check],
        device: &Device,
        reports: &mut Vec<Report>,
    ) -> Result<()> {
        let bar = ProgressBar::new(checks.len() as u64 * u64::from(self.repeat.get()))
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
        for check in (0..self.repeat.get()).flat_map(|_| checks) {
            bar.set_message(check.name());
            let report = check.run(device);
            if !self.json {
                let Report { verdict, name, detail, .. } = &report;
                bar.suspend(|| writeln!(stdout(), "{verdict}  {name:24} {detail}"))?;
            }
            bar.inc(1);
            let stops = self.fail_fast && report.verdict == Verdict::Fail;
            reports.push(report);
            if stops {
                break;
            }
        }
        bar.finish_and_clear();
        Ok(())
    }
}
