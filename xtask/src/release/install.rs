//! `cargo xtask release-check`: each way of installing works outside the checkout.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Package, Workspace, git, selection};
use crate::cargo::{cargo, root, run};

struct Check {
    /// Outside the workspace, so that Cargo finds neither it nor its settings.
    scratch: tempfile::TempDir,
    /// Kept between the steps and between runs, for the sake of other people's crates.
    target_dir: PathBuf,
    is_debug: bool,
}

pub(crate) fn check(is_debug: bool) -> Result<()> {
    ensure!(git(&["status", "--porcelain"])?.is_empty(), "commit first: Git installs only that");
    let Workspace { packages, target_dir } = Workspace::read()?;
    let target_dir = target_dir.join("release-check");
    let check = Check { scratch: tempfile::tempdir()?, target_dir, is_debug };
    let (url, commit) = (format!("file://{}", root().display()), git(&["rev-parse", "HEAD"])?);

    // Cargo would take what it built from an earlier commit of the same URL for this one.
    let mut clean = check.cargo(root(), "clean --quiet");
    run(clean.args(selection(&packages)).args((!is_debug).then_some("--release")))?;

    check.install("git", &["--git", &url, "--rev", &commit, "aie-cli"])?;
    check.depend_on_git(&url, &commit)?;
    let archives = check.unpack_archives(&packages)?;
    let command = archives.join("aie-cli").display().to_string();
    check.install("archives", &["--path", &command])?;
    // No test or example may include a file that its archive lacks.
    let mut compile = check.cargo(&archives, "check --workspace --all-targets");
    run(compile.args((!is_debug).then_some("--release")))?;
    println!("`aie` installs from Git and from the archives, and the README's program runs.");
    Ok(())
}

impl Check {
    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.path().join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn cargo(&self, folder: &Path, arguments: &str) -> Command {
        let mut command = cargo(arguments);
        command.current_dir(folder).env("CARGO_TARGET_DIR", &self.target_dir);
        command.env_remove("AIE_DEVICE");
        command
    }

    /// Installs `aie` from `source`, and runs its self-test in an empty folder and a pyxrt host.
    fn install(&self, name: &str, source: &[&str]) -> Result<()> {
        let (prefix, empty) = (self.folder(&format!("from-{name}"))?, self.folder("empty")?);
        let mut install = self.cargo(&empty, "install");
        run(install
            .args(source)
            .args(self.is_debug.then_some("--debug"))
            .arg("--root")
            .arg(&prefix))?;
        run(Command::new(prefix.join("bin/aie")).arg("selftest").env_clear().current_dir(&empty))?;
        ensure!(empty.read_dir()?.next().is_none(), "the self-test left a file behind");
        crate::rig::xrt::run_python_host(&prefix.join("bin/aie"))
    }

    /// Runs the README's first program in a crate of its own.
    fn depend_on_git(&self, url: &str, commit: &str) -> Result<()> {
        let readme = fs::read_to_string(root().join("README.md"))?;
        let program = readme.split_once("```rust\n").and_then(|(_, rest)| rest.split_once("```"));
        let (program, _) = program.context("the README has no Rust program")?;
        let folder = self.folder("stranger")?;
        run(&mut self.cargo(&folder, "init --quiet --vcs none"))?;
        run(self.cargo(&folder, "add --quiet aie-runtime --git").args([url, "--rev", commit]))?;
        fs::write(folder.join("src/main.rs"), program)?;
        run(self.cargo(&folder, "run").args((!self.is_debug).then_some("--release")))
    }

    /// Makes a workspace of the unpacked archives, in which they stand in for the registry's.
    fn unpack_archives(&self, packages: &[Package]) -> Result<PathBuf> {
        run(self.cargo(root(), "package --no-verify").args(selection(packages)))?;

        let (folder, mut patches) = (self.folder("archives")?, String::new());
        for Package { name, version, .. } in packages {
            let archive = self.target_dir.join(format!("package/{name}-{version}.crate"));
            let unpacked = self.folder(&format!("archives/{name}"))?;
            let mut tar = Command::new("tar");
            run(tar.arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&unpacked))?;
            for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
                let is_whole =
                    fs::read(unpacked.join(file)).ok() == Some(fs::read(root().join(file))?);
                ensure!(is_whole, "the archive of {name} lacks {file}");
            }
            writeln!(patches, "{name} = {{ path = \"{name}\" }}")?;
        }
        let members: Vec<&String> = packages.iter().map(|package| &package.name).collect();
        let manifest = format!(
            "[workspace]\nresolver = \"3\"\nmembers = {members:?}\n\n[patch.crates-io]\n{patches}"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        Ok(folder)
    }
}
