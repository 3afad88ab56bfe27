//! `cargo xtask semver`: no published library may break a user of the last release.

use anyhow::{Context, Result, ensure};

use super::{Workspace, git};
use crate::cargo::{cargo, output, run};

/// The line of `Cargo.toml` that a release changes. Unlike a tag or a commit's name, it outlives
/// any copying or rebasing of the history.
const RELEASED: &str = r#"^released = "[0-9]"#;
/// It is empty unless it is built for the board.
const BARE_METAL: &str = "aie-vck5000";

pub(crate) fn check(revision: Option<String>) -> Result<()> {
    let Some(baseline) = revision.map_or_else(last_release, |revision| Ok(Some(revision)))? else {
        println!(
            "Nothing was compared: no commit has set `released` in Cargo.toml, so there is no \
            release yet. Name a revision to compare with that."
        );
        return Ok(());
    };
    let commit = git(&["rev-parse", "--verify", "--quiet", &format!("{baseline}^{{commit}}")])
        .with_context(|| format!("`{baseline}` is not a commit"))?;
    output(&mut cargo("semver-checks --version"))
        .context("this needs `cargo install --locked cargo-semver-checks`")?;
    println!("Comparing with {}", git(&["log", "-1", "--format=%h, \"%s\"", &commit])?);

    // Whatever the version says, a release may only add.
    let mut check = cargo(&format!("semver-checks --release-type minor --baseline-rev {commit}"));
    for package in Workspace::read()?.packages {
        let pattern = format!("^name = \"{}\"$", package.name);
        let is_new = git(&["grep", "--quiet", &pattern, &commit, "--", "*Cargo.toml"]).is_err();
        if package.has_library && package.name != BARE_METAL && !is_new {
            check.args(["--package", &package.name]);
        }
    }
    run(&mut check)
}

fn last_release() -> Result<Option<String>> {
    let commit = git(&["log", "-1", "--format=%H", "-G", RELEASED, "--", "Cargo.toml"])?;
    // The oldest commit of a shallow clone seems to add every line.
    ensure!(
        commit.is_empty() || git(&["rev-parse", "--is-shallow-repository"])? == "false",
        "a shallow clone cannot tell which commit was released; run `git fetch --unshallow`"
    );
    Ok(Some(commit).filter(|commit| !commit.is_empty()))
}
