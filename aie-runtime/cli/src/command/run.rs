//! `aie run`.

use std::path::PathBuf;
use std::time::Duration;

use aie_runtime::program::Instructions;
use aie_runtime::{Col, Error, Program};
use aie_virtual::Cause;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, ValueHint};

use super::naming;
use crate::device::Selection;
use crate::forms::{File, in_out, input, output, seconds, setting};
use crate::report::{ReportFile, check_distinct};

/// About as many as Perfetto opens with ease.
const TRACE_EVENTS: usize = 1 << 20;

const LACKS_STREAM: &str =
    "no instruction stream was given, and a compiled NPU design needs its own, as `--insts FILE`";

/// Run a compiled design on your data.
#[derive(clap::Args)]
#[command(
    after_help = "A file is a NumPy array (.npy), rows of numbers (.csv, .tsv, .txt) or raw bytes. SHAPE \
    is like i32[512,512]; text needs it where the design declares no type. PORT is a \
    port's name or COL.CH; `aie inspect` lists them. Without it, files take the ports in order. NPU \
    buffers go in argument order. Without --device, an NPU design runs on a virtual NPU.\n\nExamples:\n  \
    aie run add.airbin --in a.npy --in b.npy --out 'sum.npy:i32[16,16]'\n  \
    aie run final.xclbin --insts insts.bin --in 'in.csv:u8[4096]' --out 'out.raw:u8[4096]'"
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
    /// Set the first elements of a parameter or variable, with commas between them; the rest keep
    /// their values. One with no declared type needs TYPE, as in step=i32:3.
    #[arg(long, value_name = "NAME=[TYPE:]VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    /// Accept files that the instruction stream reaches only part of, or results that are left over.
    #[arg(long)]
    partial: bool,
    /// Give up after this long.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Write a timeline for Perfetto, also if the job fails.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Count cycles on a virtual device, write where they went as JSON, and name the bottleneck.
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy)]
enum Role {
    In,
    Out,
    InOut,
}

const ROLES: [(&str, Role); 3] = [("in", Role::In), ("out", Role::Out), ("in-out", Role::InOut)];

/// Every `--in`, `--out` and `--in-out`, in the order given, which a derived parser would lose.
struct Files(Vec<(Role, File)>);

impl clap::Args for Files {
    fn augment_args(command: clap::Command) -> clap::Command {
        let file = |name| {
            Arg::new(name).long(name).action(ArgAction::Append).value_hint(ValueHint::FilePath)
        };
        command
            .arg(
                file("in")
                    .value_name("PATH[:SHAPE][@PORT]")
                    .value_parser(input)
                    .help("A file to send"),
            )
            .arg(
                file("out")
                    .value_name("PATH:SHAPE[@PORT]")
                    .value_parser(output)
                    .help("A file to fill"),
            )
            .arg(
                file("in-out")
                    .value_name("PATH[:SHAPE]")
                    .value_parser(in_out)
                    .help("A file that the instruction stream updates in place"),
            )
            .group(
                ArgGroup::new("files")
                    .args(ROLES.map(|(name, _)| name))
                    .multiple(true)
                    .required(true),
            )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Files {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(name, role)| {
            let files = matches.get_many::<File>(name).into_iter().flatten();
            let positions = matches.indices_of(name).into_iter().flatten();
            positions.zip(files.map(move |file| (role, file.clone())))
        };
        let mut files: Vec<_> = ROLES.into_iter().flat_map(given).collect();
        files.sort_by_key(|&(position, _)| position);
        Ok(Self(files.into_iter().map(|(_, file)| file).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|files| *self = files)
    }
}

/// Tells what puts the results in doubt: faults, and each guess once, with the first
/// tile that relied on it.
fn note_doubts(device: &aie_runtime::Device) {
    let mut named = std::collections::HashSet::new();
    for incident in device.incidents() {
        match &incident.cause {
            Cause::Guess(guess) if named.insert(guess.split(" (").next().map(String::from)) => {
                eprintln!("note: {incident}")
            }
            Cause::ShortLoop(_) => eprintln!("warning: {incident}"),
            cause if cause.is_fault() => {
                eprintln!("warning: {incident}")
            }
            _ => {}
        }
    }
}

impl Run {
    /// An output may replace an input, which has been read by then, and no other file may be lost.
    fn check_paths(&self) -> Result<()> {
        let sources = || [&self.design].into_iter().chain(&self.insts);
        for (role, file) in &self.files.0 {
            match role {
                Role::In => {}
                Role::Out => check_distinct("--out", &file.path, sources())?,
                Role::InOut => check_distinct("--in-out", &file.path, sources())?,
            }
        }
        let all = sources().chain(self.files.0.iter().map(|(_, file)| &file.path));
        self.trace
            .as_ref()
            .map(|trace| check_distinct("--trace", trace, all.clone()))
            .transpose()?;
        let all = all.chain(&self.trace);
        self.profile.as_ref().map(|path| check_distinct("--profile", path, all)).transpose()?;
        Ok(())
    }

    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        self.check_paths()?;
        let mut program = naming(&self.design, Program::open(&self.design))?;
        program.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        if let Some(column) = self.column {
            program = program.at_column(Col(column));
        }
        for (name, value) in &self.set {
            program = program.with_setting(name, value)?;
        }
        // A design that has names was saved from a graph or a builder, and needs no stream.
        let is_bare = self.insts.is_none()
            && Instructions::of(&program).is_err()
            && program.images().iter().all(|it| it.symbols().is_empty());
        let mut run = aie_runtime::Run::new(program);
        if self.partial {
            run = run.partial();
        }
        if let Some(path) = &self.insts {
            run = run.instructions(naming(path, Instructions::open(path))?);
        }
        for (role, File { path, shape, port }) in self.files.0 {
            run = match (role, shape) {
                (Role::InOut, shape) => run.in_out(path, shape),
                (Role::Out, Some(shape)) => run.output(path, shape, port.as_deref()),
                (_, Some(shape)) => run.input_as(path, shape, port.as_deref()),
                (_, None) => run.input(path, port.as_deref()),
            };
        }
        let device =
            aie_runtime::Device::open(device.given().map_or_else(|| run.virtual_device(), Ok)?)?;
        let trace_file = self.trace.map(ReportFile::create).transpose()?;
        if trace_file.is_some() {
            device.start_trace(TRACE_EVENTS);
        }
        let profile_file = self.profile.map(ReportFile::create).transpose()?;
        if profile_file.is_some() {
            device.start_profile()?;
        }
        let outcome = run.execute(&device, self.timeout);
        note_doubts(&device);
        // A request that was refused has no timeline, and must not replace an old one.
        let is_refused =
            matches!(outcome, Err(Error::Invalid(_) | Error::Program(_) | Error::Io { .. }));
        let lacks_stream = is_bare && device.info().chip.is_npu();
        let outcome = outcome.map_err(|error| match lacks_stream && error.diagnosis().is_some() {
            true => anyhow::Error::new(error).context(LACKS_STREAM),
            false => error.into(),
        });
        let trace = device.stop_trace();
        let outcome = outcome.and_then(|()| {
            let Some(file) = profile_file else { return Ok(()) };
            let profile = device.stop_profile()?;
            eprintln!("{profile}");
            file.finish(&(aie_runtime::profile_json(&profile) + "\n"))
        });
        let Some(file) = trace_file.filter(|_| !is_refused) else { return outcome };
        if trace.overrun() != 0 {
            eprintln!("warning: the trace lacks its last {} events", trace.overrun());
        }
        let saved = file.finish(&trace.to_json());
        outcome?;
        saved
    }
}
