//! Checks of what is published. `docs/releases.md` describes them.

pub(crate) mod install;
pub(crate) mod semver;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{cargo, output, root};

/// A crate that is published.
struct Package {
    name: String,
    version: String,
    has_library: bool,
}

struct Workspace {
    packages: Vec<Package>,
    target_dir: PathBuf,
}

impl Workspace {
    fn read() -> Result<Self> {
        let metadata = output(&mut cargo("metadata --no-deps --format-version 1"))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let package = |package: &Value| {
            let kinds = package["targets"].as_array()?.iter().map(|target| &target["kind"][0]);
            Some(Package {
                name: package["name"].as_str()?.into(),
                version: package["version"].as_str()?.into(),
                has_library: kinds.clone().any(|kind| kind == "lib"),
            })
        };
        let all = metadata["packages"].as_array().into_iter().flatten();
        let packages = all.filter(|it| it["publish"].is_null()).map(package).collect();
        let found = Option::zip(packages, metadata["target_directory"].as_str());
        let (packages, target_dir) = found.context("Cargo's metadata is incomplete")?;
        Ok(Self { packages, target_dir: target_dir.into() })
    }
}

/// The arguments that make Cargo work on `packages`.
fn selection(packages: &[Package]) -> impl Iterator<Item = &str> {
    packages.iter().flat_map(|package| ["--package", &package.name])
}

/// What Git prints, without the last line feed.
fn git(arguments: &[&str]) -> Result<String> {
    Ok(output(Command::new("git").current_dir(root()).args(arguments))?.trim_end().into())
}

/// The commits that were released, newest first.
fn releases() -> Result<Vec<String>> {
    // A release changes this line of `Cargo.toml`. Unlike a tag or a commit's name, it outlives any
    // copying or rebasing of the history.
    let commits = git(&["log", "--format=%H", "-G", r#"^released = "[0-9]"#, "--", "Cargo.toml"])?;
    // The oldest commit of a shallow clone seems to add every line.
    ensure!(
        commits.is_empty() || git(&["rev-parse", "--is-shallow-repository"])? == "false",
        "a shallow clone cannot tell which commit was released; run `git fetch --unshallow`"
    );
    Ok(commits.lines().map(String::from).collect())
}

fn last_release() -> Result<Option<String>> {
    Ok(releases()?.into_iter().next())
}

pub(crate) fn first_release() -> Result<Option<String>> {
    Ok(releases()?.pop())
}
