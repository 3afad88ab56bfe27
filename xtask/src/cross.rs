//! Cargo commands for bare-metal targets.
//!
//! `rustup target add TARGET` is all that is needed. Where rustup cannot fetch targets, `core` is
//! built from the compiler's own sources, which `.ci/install` provides.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};

use crate::cargo::{cargo, output, root};

/// Where `core`'s sources lie, below a toolchain's prefix.
const LIBRARY_SOURCES: &str = "lib/rustlib/src/rust/library";

/// Where `.ci/install` puts what it does not install system-wide.
pub(crate) fn tools_dir() -> PathBuf {
    let cache = || Some(std::env::home_dir()?.join(".cache/aie-tools"));
    let named = std::env::var_os("AIE_TOOLS").map(PathBuf::from);
    named.or_else(cache).unwrap_or_else(|| root().join("target/tools"))
}

/// A Cargo command with the given blank-separated arguments, for the `no_std` target `target`.
pub(crate) fn cargo_for(target: &str, arguments: &str) -> Result<Command> {
    let mut command = cargo(arguments);
    command.args(["--target", target]);
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?);
    if sysroot.join("lib/rustlib").join(target).is_dir() {
        return Ok(command);
    }
    let version = rustc(&["--version"])?;
    let version = version.split_whitespace().nth(1).unwrap_or_default();
    let prefixes = [sysroot, tools_dir().join(format!("rust-src-{version}"))];
    let Some(sources) = prefixes.iter().map(|p| p.join(LIBRARY_SOURCES)).find(|p| p.is_dir())
    else {
        bail!("the {target} target is missing: run `rustup target add {target}`, or `.ci/install`");
    };
    command
        .arg("-Zbuild-std=core")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", sources);
    Ok(command)
}

fn rustc(arguments: &[&str]) -> Result<String> {
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    Ok(output(Command::new(rustc).args(arguments))?.trim().to_owned())
}
