use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use aie_accel::{Chip, ExecError, Linux, Options, Report};
use aie_runtime::{Device, Snapshot};
use anyhow::Result;

use crate::Usage;
use crate::device::Selection;
use crate::forms::seconds;

/// Run a program with a virtual NPU at /dev/accel/accel0, and exit with its status.
///
/// The program may use XRT, pyxrt or the `xdna` device, and needs no change and no root. `--device`
/// is `virtual:npu1`, the default, or `virtual:npu2`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  aie exec -- ./host -x final.xclbin -i insts.bin\n  \
    aie exec --device virtual:npu2 -- xrt-smi examine\n  \
    aie exec -- aie selftest --device xdna")]
pub(crate) struct Exec {
    /// The version of Linux whose driver to behave as.
    #[arg(long, value_enum, value_name = "VERSION", default_value = "7")]
    linux: Version,
    /// End a job that has reached no new part of its buffers for this long. A deadlock ends at once.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// The program to run.
    program: OsString,
    /// Its arguments.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Version {
    #[value(name = "6.18")]
    Old,
    #[value(name = "7")]
    New,
}

impl Exec {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        // `xdna` in the environment is meant for the program.
        let is_inherited = |name| std::env::var(Device::VARIABLE).is_ok_and(|it| it == name);
        let chip = match device.given() {
            None | Some("virtual:npu1") => Chip::Npu1,
            Some("virtual:npu2") => Chip::Npu2,
            Some(name) if name.starts_with("xdna") && is_inherited(name) => Chip::Npu1,
            Some(name) => {
                let text = format!("`aie exec` offers virtual:npu1 or virtual:npu2, not `{name}`");
                return Err(Usage(text).into());
            }
        };
        let mut options = Options::new(chip);
        (options.watchdog, options.report) =
            (self.timeout, Arc::new(move |it: Report<'_>| print(chip, it)));
        options.linux = match self.linux {
            Version::Old => Linux::V6_18,
            Version::New => Linux::V7,
        };
        let mut command = Command::new(self.program);
        command.args(self.arguments).env("AIE_EXEC", "1");
        // The statuses are those of a shell.
        std::process::exit(match aie_accel::exec(options, command) {
            Ok(status) => {
                status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
            }
            Err(ref error @ ExecError::Start { ref cause, .. }) => {
                eprintln!("error: {error}");
                if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
            }
            Err(error) => return Err(error.into()),
        })
    }
}

/// In one write, since the program shares the stream. A stream that is closed must not stop the job.
fn print(chip: Chip, Report { mut text, array }: Report<'_>) {
    match array.map(|it| Snapshot::of_model(chip.description(), it)) {
        Some(Ok(array)) => {
            array.diagnose().to_string().lines().for_each(|line| text += &format!("\n  {line}"))
        }
        Some(Err(error)) => text += &format!("\n  the array cannot be read: {error}"),
        None => {}
    }
    let _ =
        std::io::Write::write_all(&mut std::io::stderr(), format!("aie exec: {text}\n").as_bytes());
}
