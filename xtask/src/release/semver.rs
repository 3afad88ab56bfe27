//! `cargo xtask semver`: no published library may break a user of the last release.

use anyhow::{Context, Result, ensure};

use super::{Package, Workspace, git, last_release, selection};
use crate::cargo::{cargo, output, run};

/// They are empty unless they are built for a board.
const BARE_METAL: [&str; 3] = ["aie-vck5000", "aie-vek280", "aie-versal"];

pub(crate) fn check(revision: Option<String>, only: Option<String>) -> Result<()> {
    let Some(baseline) = revision.map_or_else(last_release, |revision| Ok(Some(revision)))? else {
        println!(
            "Nothing was compared: no commit has set `released` in Cargo.toml, so there is no \
            release yet. Name a revision to compare with that."
        );
        return Ok(());
    };
    let commit = git(&["rev-parse", "--verify", "--quiet", &format!("{baseline}^{{commit}}")])
        .ok()
        .with_context(|| format!("`{baseline}` is not a commit"))?;
    output(&mut cargo("semver-checks --version"))
        .context("this needs `cargo install --locked cargo-semver-checks`")?;
    println!("Comparing with {}", git(&["log", "-1", "--format=%h, \"%s\"", &commit])?);

    let is_compared = |package: &Package| {
        let pattern = format!("^name = \"{}\"$", package.name);
        let manifest = git(&["grep", "--name-only", &pattern, &commit, "--", "*Cargo.toml"]);
        let library = manifest.unwrap_or_default().replace("Cargo.toml", "src/lib.rs");
        let is_old = git(&["rev-parse", "--verify", "--quiet", &library]).is_ok();
        let is_chosen = only.as_ref().is_none_or(|name| *name == package.name);
        package.has_library && !BARE_METAL.contains(&&*package.name) && is_old && is_chosen
    };
    let libraries: Vec<Package> =
        Workspace::read()?.packages.into_iter().filter(is_compared).collect();
    ensure!(!libraries.is_empty(), "that commit has no such published library");
    // Whatever the version says, a release may only add.
    let mut check = cargo(&format!("semver-checks --release-type minor --baseline-rev {commit}"));
    run(check.args(selection(&libraries)))
}
