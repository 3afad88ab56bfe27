//! What a whole `aie run` of a compiled design costs, beside what it cost in release 0.1.0.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use aie_hal::tile::Description;
use aie_runtime::program::bf16;
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Benchmark, Figure, Target, array, count_instructions};
use crate::cargo::{build_executable, build_release, cargo, root, run};
use crate::corpus::{self, Staged};
use crate::release::first_release;

/// Each design, with the millions of instructions that it took then and that it may take now.
const DESIGNS: [(&str, f64, f64); 6] = [
    ("aie1_sparta", 443.0, 130.0),
    ("rocr_add_one", 13.2, 5.0),
    ("gemm_i16_512_16core", 916.0, 550.0),
    ("riallto_edge_detect_720p", 432.0, 220.0),
    ("riallto_color_detect_720p", 532.0, 300.0),
    ("riallto_passthrough", 1121.0, 600.0),
];

/// A shorter run is mostly the kernel's work of starting a process.
const LONG_RUN: f64 = 100.0;
const ROUNDS: usize = 15;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for (name, before, most) in DESIGNS {
        let Some(folder) = super::in_corpus(name) else { continue };
        let copy = folder.clone();
        all.push(Benchmark {
            name: format!("run/{name}/instructions"),
            unit: "millions",
            target: Target::AtMost(most / before),
            measure: Box::new(move || {
                Ok(Figure { ours: instructions(&copy)? / 1e6, baseline: before })
            }),
        });
        all.extend((before > LONG_RUN).then(|| Benchmark {
            name: format!("run/{name}/cpu"),
            unit: "ms",
            target: Target::AtMost(2.0 / 3.0),
            measure: Box::new(move || {
                let job = Job::stage(&folder)?;
                job.compare(
                    job.command(&build_release("--bin aie")?),
                    job.command(&released_aie()?),
                )
            }),
        }));
    }
    all.extend(super::in_corpus("gemm_i16_512_16core").map(|folder| Benchmark {
        name: "run/gemm_i16_512_16core/timed".into(),
        unit: "ms",
        target: Target::AtMost(5.0),
        measure: Box::new(move || {
            let (job, aie) = (Job::stage(&folder)?, build_release("--bin aie")?);
            let mut timed = job.command(&aie);
            timed.arg("--profile=profile.json");
            job.compare(timed, job.command(&aie))
        }),
    }));
    all.extend(super::in_corpus("gemm_i16_512_16core").map(|folder| Benchmark {
        name: "run/gemm_bf16_512_16core/instructions".into(),
        unit: "millions",
        target: Target::AtMost(2.0),
        measure: Box::new(move || {
            let (ours, baseline) =
                (Job::bfloat_product(512)?.instructions()?, instructions(&folder)?);
            Ok(Figure { ours: ours / 1e6, baseline: baseline / 1e6 })
        }),
    }));
    all
}

/// A design's files and inputs in a folder of their own.
struct Job {
    scratch: TempDir,
    staged: Staged,
}

impl Job {
    fn stage(design: &Path) -> Result<Self> {
        let scratch = TempDir::new()?;
        Ok(Self { staged: corpus::stage(design, scratch.path())?, scratch })
    }

    /// The corpus has no such design with a known answer, so it is our own.
    fn bfloat_product(side: usize) -> Result<Self> {
        let design = array::export(array::product::<bf16>(Description::NPU1, [side; 3])?)?;
        let scratch = TempDir::new()?;
        Ok(Self {
            staged: corpus::stage_bfloat_product(side, design.path(), scratch.path())?,
            scratch,
        })
    }

    /// The host instructions of a run. Its answer must be right.
    fn instructions(&self) -> Result<f64> {
        let (count, _) = count_instructions("", &self.command(&build_release("--bin aie")?))?;
        self.staged.check_output().map(|()| count)
    }

    fn command(&self, aie: &Path) -> Command {
        let mut command = Command::new(aie);
        command.arg("run").args(&self.staged.arguments).current_dir(&self.scratch);
        command.env_remove("AIE_DEVICE");
        command
    }

    /// The milliseconds of CPU that a run takes. Its answer must be right.
    fn time(&self, command: &Command) -> Result<f64> {
        let time = cpu_time(command)?;
        self.staged.check_output().map(|()| time)
    }

    /// The least time of each, by turns, so that both meet the same load.
    fn compare(&self, ours: Command, baseline: Command) -> Result<Figure> {
        (0..ROUNDS).try_fold(Figure { ours: f64::MAX, baseline: f64::MAX }, |best, _| {
            let (ours, baseline) = (self.time(&ours)?, self.time(&baseline)?);
            Ok(Figure { ours: best.ours.min(ours), baseline: best.baseline.min(baseline) })
        })
    }
}

pub(super) fn instructions(design: &Path) -> Result<f64> {
    Job::stage(design)?.instructions()
}

/// The user and system milliseconds of `command`, as Bash reports them.
fn cpu_time(command: &Command) -> Result<f64> {
    let mut timer = Command::new("bash");
    timer.args(["-c", r#"TIMEFORMAT='%3U %3S'; time "$@" 2>/dev/null"#, "bash"]).env("LC_ALL", "C");
    let ended = super::wrap(&mut timer, command).stdout(Stdio::null()).output()?;
    ensure!(ended.status.success(), "{command:?} failed");
    let times = String::from_utf8(ended.stderr)?;
    times.split_whitespace().map(|seconds| Ok(1e3 * seconds.parse::<f64>()?)).sum()
}

/// The command as release 0.1.0 built it.
fn released_aie() -> Result<PathBuf> {
    let source = root().join("target/first-release");
    if !source.exists() {
        let commit = first_release()?.context("the history holds no release")?;
        let unfinished = TempDir::new_in(root().join("target"))?;
        let archive = unfinished.path().join("source.tar");
        run(Command::new("git")
            .current_dir(root())
            .args(["archive", &commit, "-o"])
            .arg(&archive))?;
        run(Command::new("tar").current_dir(&unfinished).arg("-xf").arg(&archive))?;
        std::fs::rename(unfinished.keep(), &source)?;
    }
    build_executable(cargo("build --quiet --release --locked -p aie-cli").current_dir(source))
}
