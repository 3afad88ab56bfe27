//! Puts the linker script where the linker of any dependent image finds it.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=versal.x");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("none") {
        return Ok(());
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::copy("versal.x", out.join("versal.x"))?;
    println!("cargo::rustc-link-search={}", out.display());
    Ok(())
}
