//! The installed C library, as CMake, pkg-config and the dynamic loader find it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::capi;
use crate::cargo::{output, root};

const PROJECT: &str = "cmake_minimum_required(VERSION 3.16)
project(host C)
find_package(hsa-runtime64 1.0 REQUIRED)
add_executable(host host.c)
target_link_libraries(host hsa-runtime64::hsa-runtime64)
";

pub(super) fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (dir, prefix) = (scratch.path(), scratch.path().join("moved"));
    fs::rename(capi::install(Some(dir.join("rocm")), "dev")?, &prefix)?;
    fs::write(dir.join("CMakeLists.txt"), PROJECT)?;
    fs::copy(root().join("aie-runtime/capi/tests/host.c"), dir.join("host.c"))?;
    let tool = |name: &str| {
        let mut command = Command::new(name);
        command.current_dir(dir).env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
        command
    };

    output(tool("cmake").args(["-S", ".", "-B", "build"]).env("CMAKE_PREFIX_PATH", &prefix))?;
    output(tool("cmake").args(["--build", "build"]))?;
    passes(&mut host(&dir.join("build/host")))?;
    let needs = output(tool("objdump").args(["-p", "build/host"]))?;
    let (_, versions) =
        needs.split_once("required from libhsa-runtime64.so.1:").unwrap_or_default();
    ensure!(versions.contains("ROCR_1"), "the host does not need ROCr's names:\n{needs}");

    let flags = output(tool("pkg-config").args(["--cflags", "--libs", "hsa-runtime64"]))?;
    output(tool("cc").arg("host.c").args(flags.split_whitespace()))?;
    passes(host(&dir.join("a.out")).env("LD_LIBRARY_PATH", prefix.join("lib")))
}

fn host(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg("native").env("AIE_CAPI_DEVICE", "virtual:vck5000");
    command
}

fn passes(host: &mut Command) -> Result<()> {
    let printed = output(host)?;
    ensure!(printed == "passed\n", "{host:?} printed {printed:?}");
    Ok(())
}
