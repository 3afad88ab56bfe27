//! `aie selftest`.

use std::collections::{BTreeSet, HashSet};
use std::io::{Write, stdout};
use std::num::NonZeroU32;
use std::path::PathBuf;

use aie_runtime::Device;
use aie_runtime::hal::tile::Description;
use aie_runtime::selftest::{self, Agreement, Check, Comparison, Probe, Report, Verdict};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::device::Selection;
use crate::report::{ReportFile, check_distinct};

/// Where the report on a real device goes, unless `--report` says otherwise.
const REPORT: &str = "aie-report.json";
/// The same for a filtered run or a virtual device, which must not replace that report.
const LESSER_REPORT: &str = "aie-probes.json";

/// Check a device's memory, queues, tiles and DMA. This resets the array.
///
/// On a real device it also probes each behaviour that the model guesses, and writes a report to
/// send to this project. A difference from the model does not fail the run.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie selftest --device xdna\n  aie selftest --json translate\n  aie selftest --device vfio:03:00.0 --junit results.xml dma"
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
    /// Compare the device with the model's guesses. `aie selftest` does so on a real device anyway.
    #[arg(long, conflicts_with = "no_probes")]
    probes: bool,
    /// Run only the checks.
    #[arg(long)]
    no_probes: bool,
    /// Write the report to this file. If any probe runs, the default is aie-report.json, or
    /// aie-probes.json with a filter or on a virtual device.
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    report: Option<PathBuf>,
    /// Also run what may hang a real device, which could then need a reboot.
    #[arg(long)]
    hang: bool,
    /// Run only the checks and probes whose name contains this.
    filter: Option<String>,
}

fn count(reports: &[Report], verdict: Verdict) -> usize {
    reports.iter().filter(|report| report.verdict == verdict).count()
}

/// If the run is interrupted or killed, its failures must outlive it and an earlier run's passes not.
fn write_unfinished(junit: Option<&ReportFile>, device: &str, so_far: &[Report]) -> Result<()> {
    let Some(file) = junit else { return Ok(()) };
    let unfinished = Report::failure("selftest", "it was stopped before it had finished");
    file.write_meanwhile(&selftest::to_junit(device, &[so_far, &[unfinished]].concat()))
}

/// Whose checks a run has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Suite {
    /// Those of `aie selftest`, which probes a real device without being asked.
    BuiltIn,
    Harness,
}

/// What a run has found so far.
#[derive(Default)]
struct Results {
    checks: Vec<Report>,
    probes: Vec<Comparison>,
    /// The report's path, once it has been written.
    report: Option<PathBuf>,
}

impl Selftest {
    pub(crate) fn run(
        self,
        device: &Selection,
        checks: impl IntoIterator<Item = Check>,
        suite: Suite,
    ) -> Result<()> {
        let checks = self.choose(checks);
        if self.list {
            return self.print_names(&checks?);
        }
        let junit = self.junit.clone().map(ReportFile::create).transpose()?;
        let (mut name, mut results) = (device.name().to_owned(), Results::default());
        write_unfinished(junit.as_ref(), &name, &[])?;
        let outcome = checks.and_then(|checks| {
            let device = device.open()?;
            name.clone_from(&device.info().name);
            self.run_all(&checks, &device, suite, junit.as_ref(), &mut results)?;
            Ok(self.summarise(&name, &results)?)
        });
        let mut reports = results.checks;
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

    fn run_all(
        &self,
        checks: &[Check],
        device: &Device,
        suite: Suite,
        junit: Option<&ReportFile>,
        results: &mut Results,
    ) -> Result<()> {
        let info = device.info();
        let by_default = suite == Suite::BuiltIn && !info.records_incidents && !self.no_probes;
        let probes = if self.probes || by_default { self.probes_of(info.chip) } else { Vec::new() };
        ensure!(
            checks.len() + probes.len() > 0,
            "no check has {:?} in its name, and no such probe runs on {}{}",
            self.filter(),
            info.name,
            if self.probes || by_default { "" } else { " without --probes" },
        );
        let is_whole = self.filter.is_none() && !selftest::is_virtual(info);
        let name = if is_whole { REPORT } else { LESSER_REPORT };
        let path = self.report.clone().or_else(|| (!probes.is_empty()).then(|| name.into()));
        let Some(path) = path else {
            return self.run_checks(checks, device, junit, &mut results.checks);
        };
        check_distinct("--report", &path, &self.junit)?;

        // The file is kept up to date, so that it tells how far a run got that took the host down.
        let file = ReportFile::create(path.clone())?;
        let text = |it: &Results, is_finished| {
            selftest::to_hardware_report(info, &it.checks, &it.probes, is_finished)
        };
        file.write_meanwhile(&text(results, false))?;
        self.run_checks(checks, device, junit, &mut results.checks)?;
        let has_stopped = self.fail_fast && count(&results.checks, Verdict::Fail) > 0;
        for probe in probes.iter().filter(|_| !has_stopped) {
            file.write_meanwhile(&text(results, false))?;
            let comparison = probe.run(device);
            if !self.json {
                let Comparison { agreement, name, guess, detail, .. } = &comparison;
                let remark = if detail.is_empty() { guess } else { detail };
                writeln!(stdout(), "{agreement:7}  {name:27} {remark}")?;
            }
            results.probes.push(comparison);
        }
        file.finish(&text(results, !has_stopped))?;
        results.report = Some(path);
        Ok(())
    }

    fn summarise(&self, device: &str, results: &Results) -> std::io::Result<()> {
        if self.json {
            writeln!(stdout(), "{}", selftest::to_json(device, &results.checks))?;
        } else {
            let [passed, failed, skipped] =
                [Verdict::Pass, Verdict::Fail, Verdict::Skip].map(|it| count(&results.checks, it));
            writeln!(stdout(), "{device}: {passed} passed, {failed} failed, {skipped} skipped")?;
        }
        let Some(path) = &results.report else { return Ok(()) };
        let [same, differs, unknown] = [Agreement::Same, Agreement::Differs, Agreement::Unknown]
            .map(|wanted| results.probes.iter().filter(|it| it.agreement == wanted).count());
        if !results.probes.is_empty() {
            eprintln!(
                "the model's guesses: {same} same, {differs} different, {unknown} not probed"
            );
        }
        eprintln!("wrote {}; if it is from real hardware, please send it to us", path.display());
        Ok(())
    }

    fn print_names(&self, checks: &[Check]) -> Result<()> {
        let mut names = Vec::from_iter(checks.iter().map(|check| check.name().to_owned()));
        if self.probes || names.is_empty() {
            names.extend(self.probe_names());
        }
        if self.json {
            let checks = Vec::from_iter(names.iter().map(|name| json!({"name": name})));
            return Ok(writeln!(stdout(), "{}", json!({"checks": checks}))?);
        }
        Ok(names.iter().try_for_each(|name| writeln!(stdout(), "{name}"))?)
    }

    fn filter(&self) -> &str {
        self.filter.as_deref().unwrap_or_default()
    }

    fn choose(&self, checks: impl IntoIterator<Item = Check>) -> Result<Vec<Check>> {
        let (mut checks, mut names) = (Vec::from_iter(checks), HashSet::new());
        for name in checks.iter().map(Check::name) {
            ensure!(names.insert(name), "two checks are called {name:?}");
        }
        let filter = self.filter();
        checks.retain(|check| check.name().contains(filter));
        let has_any = !checks.is_empty() || !self.probe_names().is_empty();
        ensure!(has_any, "no check has {filter:?} in its name");
        Ok(checks.into_iter().map(|it| if self.hang { it.allow_hang() } else { it }).collect())
    }

    fn probes_of(&self, chip: &Description) -> Vec<Probe> {
        let chosen = selftest::probes(chip).filter(|probe| probe.name().contains(self.filter()));
        chosen.map(|probe| if self.hang { probe.allow_hang() } else { probe }).collect()
    }

    /// Those of the probes that the filter chooses, on any chip.
    fn probe_names(&self) -> BTreeSet<String> {
        let probes = Description::ALL.iter().flat_map(|chip| self.probes_of(chip));
        probes.map(|probe| probe.name()).collect()
    }

    fn run_checks(
        &self,
        checks: &[Check],
        device: &Device,
        junit: Option<&ReportFile>,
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
            let has_failed = report.verdict == Verdict::Fail;
            reports.push(report);
            if has_failed && self.fail_fast {
                break;
            } else if has_failed {
                write_unfinished(junit, &device.info().name, reports)?;
            }
        }
        bar.finish_and_clear();
        Ok(())
    }
}
