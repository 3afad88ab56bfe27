//! `aie run`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_runtime::program::Instructions;
use aie_runtime::{Col, Error, Program};
use aie_virtual::Cause;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, ValueHint};

use super::naming;
use crate::device::Selection;
use crate::forms::{File, input, output, seconds, setting};
use crate::report::ReportFile;

/// About as many as Perfetto opens with ease.
const TRACE_EVENTS: usize = 1 << 20;

/// Run a compiled design on your data.
#[derive(clap::Args)]
#[command(
    after_help = "A path that ends in .npy is a NumPy file, and any other holds raw bytes. PORT is a \
    port's name or COL.CH; `aie inspect` lists them. Without it, files take the ports in order. NPU \
    buffers go in argument order. Without --device, an NPU design runs on virtual:npu1.\n\nExamples:\n  \
    aie run add.airbin --in a.npy --in b.npy --out 'sum.npy:i32[16,16]'\n  \
    aie run final.xclbin --insts insts.bin --in in.raw --out 'out.raw:u8[4096]'"
)]
pub(crate) struct Run {
    /// The design file.
    design: PathBuf,
    /// The instruction stream of an NPU design.
    #[arg(long, value_name = "FILE")]
    insts: Option<PathBuf>,
    /// Load the design with its first column here.
    #[arg(long, value_name = "N")]
    column: Option<u8>,
    /// Give a parameter or global its first value, or several with commas between.
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Give up after this long.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Write a timeline for Perfetto, also if the job fails.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

/// Every `--in` and `--out`, in the order given, which a derived parser would lose.
struct Files(Vec<File>);

impl clap::Args for Files {
    fn augment_args(command: clap::Command) -> clap::Command {
        let file = |name| {
            Arg::new(name).long(name).action(ArgAction::Append).value_hint(ValueHint::FilePath)
        };
        command
            .arg(file("in").value_name("PATH[@PORT]").value_parser(input).help("A file to send"))
            .arg(
                file("out")
                    .value_name("PATH:SHAPE[@PORT]")
                    .value_parser(output)
                    .help("A file to fill; SHAPE is like i32[512,512]"),
            )
            .group(ArgGroup::new("files").args(["in", "out"]).multiple(true).required(true))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Files {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name| {
            matches
                .indices_of(name)
                .into_iter()
                .flatten()
                .zip(matches.get_many::<File>(name).into_iter().flatten())
        };
        let mut files: Vec<_> = given("in").chain(given("out")).collect();
        files.sort_by_key(|&(position, _)| position);
        Ok(Self(files.into_iter().map(|(_, file)| file.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|files| *self = files)
    }
}

/// Only the name decides a file's format, so a NumPy file with another is sent with its header.
fn warn_of_numpy_header(path: &Path) {
    let is_npy = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"));
    let mut start = [0; 6];
    // Reading from a pipe would take the bytes away.
    if !is_npy
        && path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x93NUMPY"
    {
        let path = path.display();
        eprintln!(
            "warning: {path} is sent as raw bytes with its NumPy header; end its name in .npy"
        );
    }
}

/// Tells what puts the results in doubt: faults, reads of unwritten memory, and each guess once,
/// with the first tile that relied on it.
fn note_doubts(device: &aie_runtime::Device) {
    let mut named = std::collections::HashSet::new();
    for incident in device.incidents() {
        match &incident.cause {
            Cause::Guess(guess) if named.insert(guess.split(" (").next().map(String::from)) => {
                eprintln!("note: {incident}")
            }
            cause if cause.is_fault() || matches!(cause, Cause::UnwrittenRead { .. }) => {
                eprintln!("warning: {incident}")
            }
            _ => {}
        }
    }
}

impl Run {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let mut program = naming(&self.design, Program::open(&self.design))?;
        program.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        if let Some(column) = self.column {
            program = program.at_column(Col(column));
        }
        for (name, value) in &self.set {
            program = program.with_setting(name, value)?;
        }
        let mut run = aie_runtime::Run::new(program);
        if let Some(path) = &self.insts {
            run = run.instructions(naming(path, Instructions::open(path))?);
        }
        for File { path, shape, port } in self.files.0 {
            run = match shape {
                None => {
                    warn_of_numpy_header(&path);
                    run.input(path, port.as_deref())
                }
                Some(shape) => run.output(path, shape, port.as_deref()),
            };
        }
        let device =
            aie_runtime::Device::open(device.given().map_or_else(|| run.virtual_device(), Ok)?)?;
        let trace_file = self.trace.map(ReportFile::create).transpose()?;
        if trace_file.is_some() {
            device.start_trace(TRACE_EVENTS);
        }
        let outcome = run.execute(&device, self.timeout);
        note_doubts(&device);
        // A request that was refused has no timeline, and must not replace an old one.
        let is_refused =
            matches!(outcome, Err(Error::Invalid(_) | Error::Program(_) | Error::Io { .. }));
        let Some(file) = trace_file.filter(|_| !is_refused) else { return Ok(outcome?) };
        let trace = device.stop_trace();
        if trace.overrun() != 0 {
            eprintln!("warning: the trace lacks its last {} events", trace.overrun());
        }
        let saved = file.finish(&trace.to_json());
        outcome?;
        saved
    }
}
