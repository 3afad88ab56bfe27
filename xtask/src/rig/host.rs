//! The host programs that rigs run.

use std::path::PathBuf;

use anyhow::Result;

use crate::cargo::build_release;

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
        Ok(Self {
            aie: build_release("--bin aie")?,
            quickstart: build_release("--example quickstart")?,
            client: build_release("--bin client")?,
            matmul: build_release("--example matmul")?,
            npu_function: build_release("--bin npu-function")?,
        })
    }
}
