//! Running Cargo and other tools from the workspace root.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The packages of a release build. No task needs the example that has the most dependencies.
pub(crate) const RELEASE: &str = "--release --workspace --exclude aie-embed";

/// The workspace's top folder.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// A Cargo command with the given blank-separated arguments.
pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(arguments.split_whitespace());
    command
}

/// Runs `command`, which must succeed, and lets it print.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs `command` and returns its standard output. Its standard error goes to ours.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run `{program}`; is it installed?"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a `cargo build` command that makes one executable, and returns the executable's path.
pub(crate) fn build_executable(build: &mut Command) -> Result<PathBuf> {
    executables(build)?.pop().context("Cargo built no executable")
}

fn executables(build: &mut Command) -> Result<Vec<PathBuf>> {
    let path =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    Ok(output(build.arg("--message-format=json-render-diagnostics"))?
        .lines()
        .filter_map(path)
        .collect())
}

/// Builds a program of the workspace, such as `--bin aie`, with optimisation, and returns its path.
pub(crate) fn build_release(target: &str) -> Result<PathBuf> {
    // The same packages each time, and always an example, which brings the development
    // dependencies. Otherwise Cargo would pick other features, and build all anew.
    let mut build = cargo(&format!("build --quiet {RELEASE} --example globals {target}"));
    let name = target.split(' ').next_back();
    executables(&mut build)?
        .into_iter()
        .find(|path| path.file_stem().and_then(|stem| stem.to_str()) == name)
        .with_context(|| format!("Cargo did not build {target}"))
}
