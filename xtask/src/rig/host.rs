//! The host programs that rigs run.

use std::path::PathBuf;

use anyhow::Result;

use crate::cargo::{build_executable, cargo};

/// They are optimised, since a guest runs them on an emulated processor.
pub(crate) struct Programs {
    pub(crate) aie: PathBuf,
    pub(crate) quickstart: PathBuf,
    pub(crate) client: PathBuf,
    pub(crate) matmul: PathBuf,
    pub(crate) npu_function: PathBuf,
}

impl Programs {
    pub(crate) fn build() -> Result<Self> {
        // The same packages each time, or Cargo would pick other features and build all anew.
        let build = |target: &str| {
            let packages = "-p aie-cli -p aie-examples -p aie-rig-client -p aie-rig-npu";
            build_executable(&mut cargo(&format!("build --quiet --release {packages} {target}")))
        };
        Ok(Self {
            aie: build("--bin aie")?,
            quickstart: build("--example quickstart")?,
            client: build("--bin client")?,
            matmul: build("--example matmul")?,
            npu_function: build("--bin npu-function")?,
        })
    }
}
