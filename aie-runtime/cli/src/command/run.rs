//! `aie run`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_runtime::program::{Instructions, ProgramError};
use aie_runtime::{Col, Program, Shape};
use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches};

use crate::device::Selection;

/// About as many as Perfetto opens with ease.
const TRACE_EVENTS: usize = 1 << 20;

/// Run a compiled design on your data.
#[derive(clap::Args)]
#[command(
    after_help = "A path that ends in .npy is a NumPy file, and any other holds raw bytes. PORT is a \
    port's name or COL.CH; `aie inspect` lists them. Without it, files take the ports in order. NPU \
    buffers go in argument order.\n\nExample:\n  aie run matadd.airbin --in a.npy --in b.npy --out 'sum.npy:i32[192,192]'"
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

#[derive(Clone)]
struct File {
    path: PathBuf,
    shape: Option<Shape>,
    port: Option<String>,
}

/// Every `--in` and `--out`, in the order given, which a derived parser would lose.
struct Files(Vec<File>);

impl clap::Args for Files {
    fn augment_args(command: clap::Command) -> clap::Command {
        let file = |name| Arg::new(name).long(name).action(ArgAction::Append);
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

fn setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).context("expected a number of seconds above 0")
}

/// A file may have an `@` in its own name.
fn input(text: &str) -> Result<File> {
    let (path, port) = match text.rsplit_once('@') {
        Some((path, port)) if !port.contains('/') && !Path::new(text).exists() => {
            (path, Some(port.into()))
        }
        _ => (text, None),
    };
    ensure!(!path.is_empty(), "the path is missing");
    Ok(File { path: path.into(), shape: None, port })
}

fn output(text: &str) -> Result<File> {
    let (file, port) = match text.rfind("]@") {
        Some(end) => (&text[..=end], Some(text[end + 2..].into())),
        None => (text, None),
    };
    let (path, shape) =
        file.rsplit_once(':').context("expected PATH:SHAPE, such as sum.npy:i32[512,512]")?;
    ensure!(!path.is_empty(), "the path is missing");
    Ok(File { path: path.into(), shape: Some(shape.parse()?), port })
}

/// Puts the file's name in front of an error that lacks it.
pub(super) fn naming<T>(path: &Path, outcome: Result<T, ProgramError>) -> Result<T> {
    match outcome {
        Err(ProgramError::Io { .. }) => Ok(outcome?),
        _ => outcome.with_context(|| path.display().to_string()),
    }
}

/// Names each guess once, with the first tile that relied on it.
fn note_guesses(device: &aie_runtime::Device) {
    let mut named = std::collections::HashSet::new();
    for incident in device.incidents() {
        if let aie_virtual::Cause::Guess(guess) = &incident.cause
            && named.insert(guess.split(" (").next().map(String::from))
        {
            eprintln!("note: {incident}");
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
                None => run.input(path, port.as_deref()),
                Some(shape) => run.output(path, shape, port.as_deref()),
            };
        }
        let device =
            aie_runtime::Device::open(device.given().map_or_else(|| run.virtual_device(), Ok)?)?;
        if self.trace.is_some() {
            device.start_trace(TRACE_EVENTS);
        }
        let outcome = run.execute(&device, self.timeout);
        note_guesses(&device);
        let Some(path) = self.trace else { return Ok(outcome?) };
        let trace = device.stop_trace();
        if trace.overrun() != 0 {
            eprintln!("warning: the trace lacks its last {} events", trace.overrun());
        }
        Ok(outcome.and(trace.save(path))?)
    }
}
