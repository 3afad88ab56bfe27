//! `cargo xtask capi`: the C library, installed as ROCr installs its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::{self, cargo, output, root};

/// That of ROCm 5.6, on which the vendor's library for the card is built.
const VERSION: &str = "1.9.0";
const SONAME: &str = "libhsa-runtime64.so.1";
/// What loaders and linkers ask for, and our own name.
const LINKS: [&str; 3] = [SONAME, "libhsa-runtime64.so", "libaie_capi.so"];
/// What Rust's standard library needs on Linux.
const SYSTEM_LIBRARIES: &str = "-lgcc_s -lutil -lrt -lpthread -lm -ldl";

/// Each file of the crate that is installed, and its folder.
const FILES: [(&str, &str); 8] = [
    ("include/hsa/hsa.h", "include/hsa"),
    ("include/hsa/hsa_ext_amd.h", "include/hsa"),
    ("include/hsa/hsa_ext_aie.h", "include/hsa"),
    ("package/hsa-runtime64.pc", "lib/pkgconfig"),
    ("package/hsa-runtime64-config.cmake", "lib/cmake/hsa-runtime64"),
    ("package/hsa-runtime64-config-version.cmake", "lib/cmake/hsa-runtime64"),
    ("sim/ess.c", "share/aie"),
    ("sim/main_rts.h", "share/aie"),
];

/// Prints the folder, which serves as `ROCM_ROOT`.
pub(crate) fn run(dir: Option<PathBuf>, profile: &str) -> Result<()> {
    println!("{}", install(dir, profile)?.display());
    Ok(())
}

pub(crate) fn install(dir: Option<PathBuf>, profile: &str) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "ROCr, for which the library stands in, is only for Linux");
    let (archive, source) = (build_archive(profile)?, root().join("aie-runtime/capi"));
    let dir = std::path::absolute(dir.unwrap_or_else(|| archive.with_file_name("rocm")))?;
    for (file, folder) in FILES.map(|(file, folder)| (source.join(file), dir.join(folder))) {
        let text = fs::read_to_string(&file)?.replace("@VERSION@", VERSION);
        replace(&folder.join(file.file_name().unwrap_or_default()), |new| {
            Ok(fs::write(new, text)?)
        })?;
    }

    // rustc gives the symbols of a shared library no version, and takes no second script for them.
    let (lib, name) = (dir.join("lib"), format!("libhsa-runtime64.so.{VERSION}"));
    replace(&lib.join(&name), |new| {
        let mut link = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        link.current_dir(source.join("package")).arg("-o").arg(new);
        link.args(["-shared", "-Wl,--version-script=exports.map,--gc-sections,-z,defs"]);
        link.arg(format!("-Wl,-soname,{SONAME},--strip-debug,--whole-archive")).arg(&archive);
        cargo::run(link.arg("-Wl,--no-whole-archive").args(SYSTEM_LIBRARIES.split(' ')))
    })?;
    for link in LINKS {
        #[cfg(unix)]
        replace(&lib.join(link), |new| Ok(std::os::unix::fs::symlink(&name, new)?))?;
    }
    Ok(dir)
}

fn build_archive(profile: &str) -> Result<PathBuf> {
    let mut build = cargo("rustc --quiet --package aie-capi --lib --crate-type staticlib");
    build.args(["--message-format=json-render-diagnostics", "--profile", profile]);
    let files = |line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned();
    let archive =
        |file: Value| file.as_str().map(PathBuf::from).filter(|it| it.ends_with("libaie_capi.a"));
    output(&mut build)?
        .lines()
        .filter_map(files)
        .flatten()
        .find_map(archive)
        .context("Cargo built no library")
}

/// Has `create` make the file under another name, since a running program may have the old one mapped.
fn replace(file: &Path, create: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let replace = || {
        let folder = file.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        let new = scratch.path().join("new");
        create(&new).and_then(|()| Ok(fs::rename(&new, file)?))
    };
    replace().with_context(|| format!("cannot create {}", file.display()))
}
