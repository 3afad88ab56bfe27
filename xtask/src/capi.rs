//! `cargo xtask capi`: the C library under the vendor's name, with its headers.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::{cargo, output, root};

/// What linkers and loaders ask for, and what the vendor's makefiles name.
const VENDOR_NAMES: [&str; 3] =
    ["libhsa-runtime64.so", "libhsa-runtime64.so.1", "libhsa-runtime64.so.1.9.0"];

/// Prints the folder, which serves as `ROCM_ROOT`.
pub(crate) fn run(dir: Option<PathBuf>, profile: &str) -> Result<()> {
    let name = format!("{DLL_PREFIX}aie_capi{DLL_SUFFIX}");
    let mut build =
        cargo("build --quiet --package aie-capi --message-format=json-render-diagnostics");
    let library = output(build.args(["--profile", profile]))?
        .lines()
        .filter_map(|line| {
            serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned()
        })
        .flatten()
        .find_map(|file| file.as_str().map(PathBuf::from).filter(|file| file.ends_with(&name)))
        .context("Cargo built no shared library")?;

    let dir = dir.unwrap_or_else(|| library.with_file_name("rocm"));
    let (lib, include) = (dir.join("lib"), dir.join("include/hsa"));
    for folder in [&lib, &include] {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let ours = lib.join(&name);
    replace(&ours, || fs::copy(&library, &ours).map(drop))?;
    for alias in VENDOR_NAMES.map(|alias| lib.join(alias)) {
        replace(&alias, || fs::hard_link(&ours, &alias))?;
    }
    for header in fs::read_dir(root().join("aie-runtime/capi/include/hsa"))? {
        let header = header?;
        let copy = include.join(header.file_name());
        replace(&copy, || fs::copy(header.path(), &copy).map(drop))?;
    }
    println!("{}", dir.display());
    Ok(())
}

/// Unlinks first, since a running program may have the old file mapped.
fn replace(file: &Path, create: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
    let _ = fs::remove_file(file);
    create().with_context(|| format!("cannot create {}", file.display()))
}
