//! `cargo xtask bench`: every speed and size target, measured beside its baseline.

mod array;
mod cores;
mod edges;
mod firmware;
mod host;
mod kernel;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod launch;
mod program;
mod runs;
mod scale;
mod storage;
mod tile;
mod transfer;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// The bound that `ours / baseline` must keep.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// One measurement.
pub(crate) struct Figure {
    pub(crate) ours: f64,
    pub(crate) baseline: f64,
}

/// A named measurement and its target.
pub(crate) struct Benchmark {
    pub(crate) name: String,
    pub(crate) unit: &'static str,
    pub(crate) target: Target,
    pub(crate) measure: Box<dyn Fn() -> Result<Figure>>,
}

fn benchmarks() -> Vec<Benchmark> {
    [
        host::benchmarks(),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        launch::benchmarks(),
        tile::benchmarks(),
        firmware::benchmarks(),
        program::benchmarks(),
        scale::benchmarks(),
        transfer::benchmarks(),
        storage::benchmarks(),
        cores::benchmarks(),
        runs::benchmarks(),
        kernel::benchmarks(),
        array::benchmarks(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Runs the benchmarks whose name contains `filter`, and fails if one misses its target.
pub(crate) fn run(as_json: bool, filter: &str) -> Result<()> {
    let mut rows: Vec<Value> = Vec::new();
    for Benchmark { name, unit, target, measure } in benchmarks() {
        if !name.contains(filter) {
            continue;
        }
        let Figure { ours, baseline } = measure()?;
        let ratio = ours / baseline;
        let (met, target) = match target {
            Target::AtMost(bound) => (ratio <= bound, format!("<= {bound:.3} x baseline")),
            Target::AtLeast(bound) => (ratio >= bound, format!(">= {bound:.3} x baseline")),
        };
        if !as_json {
            let verdict = if met { "met" } else { "MISSED" };
            println!(
                "{name:36} {ours:>12.3} / {baseline:>12.3} {unit:14} = {ratio:7.3}  {target}  {verdict}"
            );
        }
        rows.push(json!({"name": name, "ours": ours, "baseline": baseline, "unit": unit, "target": target, "met": met}));
    }
    ensure!(!rows.is_empty(), "no benchmark has `{filter}` in its name");
    let missed = rows.iter().filter(|row| row["met"] == false).count();
    if as_json {
        println!("{}", Value::Array(rows));
    }
    ensure!(missed == 0, "{missed} targets missed");
    Ok(())
}

/// A file or folder of the corpus that `AIE_CORPUS` names, if it is there.
fn in_corpus(path: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("AIE_CORPUS")?).join(path)).filter(|path| path.exists())
}

/// Has `tool` run `command`, in its folder and its environment.
fn wrap<'a>(tool: &'a mut Command, command: &Command) -> &'a mut Command {
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => tool.env(name, value),
            None => tool.env_remove(name),
        };
    }
    if let Some(folder) = command.get_current_dir() {
        tool.current_dir(folder);
    }
    tool.arg(command.get_program()).args(command.get_args())
}

/// The instructions that `command` runs within the functions that match `pattern`, and its output.
/// With several patterns between `|`, a match within another is left out. With none, all count.
fn count_instructions(pattern: &str, command: &Command) -> Result<(f64, String)> {
    let profile = tempfile::NamedTempFile::new()?;
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--quiet", "--tool=callgrind"])
        .args(pattern.split_terminator('|').map(|name| format!("--toggle-collect={name}")))
        .arg(format!("--callgrind-out-file={}", profile.path().display()));
    let text = crate::cargo::output(wrap(&mut valgrind, command))?;
    let profile = std::fs::read_to_string(profile.path())?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
    let total: f64 = total.context("callgrind wrote no total")?.trim().parse()?;
    ensure!(total > 0.0, "callgrind did not find the measured function");
    Ok((total, text))
}
