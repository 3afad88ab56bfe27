//! What the user sees of the jobs: progress, and where the cycles went.

use aie_runtime::Device;
use aie_runtime::virtual_board::{Cause, Profile};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

/// All jobs of one name.
struct Stage {
    name: &'static str,
    cycles: u64,
    /// The cycles in which the mean core computed.
    busy: u64,
}

pub(crate) struct Watch {
    device: Device,
    bar: ProgressBar,
    /// The sum of the jobs so far, if cycles are counted.
    profile: Option<Profile>,
    stages: Vec<Stage>,
}

impl Watch {
    pub(crate) fn new(device: &Device, counts_cycles: bool) -> Result<Self> {
        let profile = counts_cycles.then(|| device.start_profile().map(|()| Profile::default()));
        let (device, bar) = (device.clone(), ProgressBar::hidden());
        Ok(Self { device, bar, profile: profile.transpose()?, stages: Vec::new() })
    }

    /// Shows a bar, if standard error is a terminal.
    pub(crate) fn expect_jobs(&mut self, jobs: usize) -> Result<()> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} jobs, {eta} left: {msg}")?;
        let bar = ProgressBar::new(jobs as u64).with_finish(ProgressFinish::AndClear);
        self.bar = bar.with_style(style).with_message("loading the design");
        self.bar.tick();
        Ok(())
    }

    pub(crate) fn job(
        &mut self,
        name: &'static str,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.bar.set_message(name);
        if self.profile.is_some() {
            self.device.start_profile()?;
        }
        run().with_context(|| format!("the job for the {name} failed"))?;
        self.bar.inc(1);
        let Some(total) = &mut self.profile else { return Ok(()) };
        let profile = self.device.stop_profile()?;
        let known = self.stages.iter().position(|stage| stage.name == name);
        let stage = match known {
            Some(known) => &mut self.stages[known],
            None => self.stages.push_mut(Stage { name, cycles: 0, busy: 0 }),
        };
        let busy: u64 = profile.cores.iter().map(|core| core.busy()).sum();
        stage.cycles += profile.cycles;
        stage.busy += busy / profile.cores.len().max(1) as u64;
        total.append(&profile);
        Ok(())
    }

    /// Names each guess of a virtual device's that the results rest on, and any fault.
    pub(crate) fn finish(&self) {
        self.bar.finish_and_clear();
        let mut guesses = std::collections::HashSet::new();
        for incident in self.device.incidents() {
            match &incident.cause {
                Cause::Guess(guess)
                    if guesses.insert(guess.split(" (").next().map(String::from)) =>
                {
                    eprintln!("note: {incident}");
                }
                cause if cause.is_fault() => eprintln!("warning: {incident}"),
                _ => {}
            }
        }
    }

    /// Prints where the cycles went, and gives what `aie run --profile` writes, with `stages` added.
    pub(crate) fn report(&self) -> Result<String> {
        let total = self.profile.as_ref().context("no cycles were counted")?;
        eprintln!("{total}");
        for Stage { name, cycles, busy } in &self.stages {
            let (share, busy) = (100 * cycles / total.cycles.max(1), 100 * busy / cycles.max(&1));
            eprintln!("  {name:<20}{cycles:>10} cycles, {share:>2}% of all; cores busy {busy}%");
        }
        let stage = |it: &Stage| json!({"name": it.name, "cycles": it.cycles, "busy": it.busy});
        let mut report: Value = serde_json::from_str(&aie_runtime::profile_json(total))?;
        report["stages"] = self.stages.iter().map(stage).collect();
        Ok(format!("{report:#}\n"))
    }
}
