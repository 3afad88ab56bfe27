//! The workspace's own programs, which `cargo test` does not build for another crate's tests.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// Built for the whole workspace, so that features match those of the tests and little is redone.
static PROGRAMS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--workspace", "--bin", "aie", "--examples"]);
    build.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let program = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    succeed(build.current_dir(env!("CARGO_MANIFEST_DIR"))).lines().filter_map(program).collect()
});

/// The `aie` command, with no device chosen.
pub fn aie() -> Command {
    example("aie")
}

/// One of the examples, with no device chosen.
pub fn example(name: &str) -> Command {
    let mut command = Command::new(&PROGRAMS[name]);
    command.env_remove("AIE_DEVICE");
    command
}

/// Runs `command`, which must succeed, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    let [out, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success(), "{command:?}: {}\n{out}{errors}", output.status);
    out
}
