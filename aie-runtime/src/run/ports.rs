//! A run whose files go through the design's ports.

use std::time::{Duration, Instant};

use aie_hal::Direction;
use aie_program::Port;
use aie_program::internal::{Component, Config};

use super::Run;
use super::file::{self, File, Opened, Role};
use crate::{Buffer, Design, Device, Error, Result};

/// How long an idle design is watched for results that are left over.
const GRACE: Duration = Duration::from_millis(20);

/// The files, each with its port.
struct Traffic<'a> {
    config: &'a Config,
    files: Vec<(Opened<'a>, &'a Port)>,
}

impl Run {
    pub(super) fn through_ports<'a>(
        &'a self,
        device: &Device,
        config: &'a Config,
        timeout: Duration,
    ) -> Result<Vec<(Opened<'a>, Buffer<u8>)>> {
        let ports = self.ports(config)?;
        let opened = file::open(self.files.iter().zip(ports.iter().map(|port| port.element())))?;
        let mut traffic = Traffic { config, files: opened.into_iter().zip(ports).collect() };
        traffic.files.iter().try_for_each(|(opened, port)| check_file(opened, port))?;
        match &config.dataflow {
            Some(dataflow) => {
                dataflow.components.iter().try_for_each(|part| traffic.check_rates(part))?;
            }
            None if self.partial => {}
            None => traffic.check_receivers()?,
        }

        let mut transfers = Vec::new();
        for (opened, port) in &mut traffic.files {
            let (buffer, end) = (opened.buffer(device)?, (*port).into());
            transfers.push(if port.is_input() { buffer.to(end) } else { buffer.from(end) });
        }
        let design = device.load(&self.program.stateless())?;
        let started = Instant::now();
        let buffers = design.submit(transfers)?.wait(timeout)?;
        if config.dataflow.is_none() && !self.partial {
            traffic.check_drained(&design, started.elapsed())?;
        }
        design.unload()?;
        Ok(traffic.files.into_iter().map(|(opened, _)| opened).zip(buffers).collect())
    }

    /// Each file's port.
    fn ports<'c>(&self, config: &'c Config) -> Result<Vec<&'c Port>> {
        if let Some(file) = self.files.iter().find(|file| matches!(file.role, Role::InOut(_))) {
            return Err(file.invalid(
                "only an instruction stream updates a buffer in place; give one with `--insts`, or give the file as both an input and an output",
            ));
        }
        // The stream also sets parameters and the order of the data, so a guess could run and be wrong.
        let expects_stream = config.entry.is_some() && config.dataflow.is_none();
        if expects_stream && self.files.iter().any(|file| file.port.is_none()) {
            return Err(Error::Invalid(
                "an xclbin needs the instruction stream that it was compiled with; give it with `--insts`, or name the port of every file".into(),
            ));
        }
        let named = |file: &File| {
            file.port.as_ref().map(|name| config.port(name, Some(file.direction()))).transpose()
        };
        let chosen: Vec<Option<&Port>> = self.files.iter().map(named).collect::<Result<_, _>>()?;
        let mut free: Vec<&Port> =
            config.ports.iter().filter(|port| !chosen.contains(&Some(port))).collect();
        let choose = |(file, port): (&File, &Option<&'c Port>)| match port {
            Some(port) => Ok(*port),
            None => match free.iter().position(|port| port.channel().direction == file.direction())
            {
                Some(first) => Ok(free.remove(first)),
                None => Err(file.invalid(match file.direction() {
                    Direction::Mm2s => "the design has no input port left for it",
                    Direction::S2mm => "the design has no output port left for it",
                })),
            },
        };
        self.files.iter().zip(&chosen).map(choose).collect()
    }
}

/// Compares a file with what the design says of its port.
fn check_file(opened: &Opened<'_>, port: &Port) -> Result<()> {
    let (file, shape) = (opened.file, &opened.shape);
    match port.element() {
        None => opened.check_untyped(format_args!("port {port}"))?,
        Some(wanted) if opened.element().is_some_and(|element| element != wanted) => {
            let remedy = match file.stated_shape() {
                Some(_) => "give that type in its shape",
                None => "convert it with `astype`",
            };
            let why = format!("it is {shape}, and port {port} carries {wanted}; {remedy}");
            return Err(file.invalid(why));
        }
        Some(_) => {}
    }
    match port.object_size() {
        Some(object) if !opened.bytes().is_multiple_of(object.0) => Err(file.invalid(format!(
            "it has {} bytes, and port {port} takes multiples of {object} (an object, or a graph's round or frame); make it {} bytes",
            opened.bytes(),
            opened.bytes().next_multiple_of(object.0)
        ))),
        _ => Ok(()),
    }
}

/// A port's share of a round.
fn round(port: &Port) -> u64 {
    port.object_size().map_or(4, |size| size.0)
}

impl Traffic<'_> {
    fn at<'s>(&'s self, port: &'s Port) -> impl Iterator<Item = &'s Opened<'s>> {
        self.files.iter().filter(move |(_, own)| *own == port).map(|(opened, _)| opened)
    }

    fn bytes(&self, port: &Port) -> u64 {
        self.at(port).map(Opened::bytes).fold(0, u64::saturating_add)
    }

    /// The ports that have a file and pass `filter`.
    fn ports(&self, filter: fn(&Port) -> bool) -> impl Iterator<Item = &Port> {
        self.config.ports.iter().filter(move |port| filter(port) && self.bytes(port) != 0)
    }

    /// Such as "x.npy has 64 bytes for port `x` (column 2, MM2S 0)".
    fn describe(&self, port: &Port) -> String {
        let names: Vec<_> = self.at(port).map(|it| it.file.path.display().to_string()).collect();
        let bytes = self.bytes(port);
        match (&names[..], port.is_input()) {
            ([], _) => format!("port {port} has no file"),
            ([name], true) => format!("{name} has {bytes} bytes for port {port}"),
            ([name], false) => format!("{name} takes {bytes} bytes from port {port}"),
            (_, true) => format!("{} have {bytes} bytes for port {port}", names.join(" and ")),
            (_, false) => format!("{} take {bytes} bytes from port {port}", names.join(" and ")),
        }
    }

    /// Refuses inputs that are too short for the outputs, or whose results would be dropped.
    fn check_rates(&self, part: &Component) -> Result<()> {
        let port = |name: &str| self.config.port(name, None);
        let mismatch = |input: &Port, output: &Port, makes: u64, fault: &str| {
            let (sent, taken) = (self.describe(input), self.describe(output));
            Err(Error::Invalid(format!(
                "{sent}, so the design gives {makes} bytes, but {taken}: {fault}"
            )))
        };
        let makes = |input: &Port, output: &Port| {
            (self.bytes(input) / round(input)).saturating_mul(round(output))
        };
        let outputs: Vec<&Port> =
            part.outputs.iter().map(|(name, _)| port(name)).collect::<Result<_, _>>()?;
        // The user may leave some outputs alone, but not all.
        let has_file = outputs.iter().any(|output| self.bytes(output) != 0);
        for (&output, (_, needs)) in outputs.iter().zip(&part.outputs) {
            let taken = self.bytes(output);
            for need in needs {
                let input = port(&need.port)?;
                let most = makes(input, output).saturating_add(need.lead);
                if taken > most {
                    return mismatch(input, output, most, "the rest would never be written");
                }
            }
            for name in part.inputs.iter().filter(|_| taken != 0 || !has_file) {
                let input = port(name)?;
                let least = makes(input, output);
                if taken < least {
                    return mismatch(input, output, least, "the rest would be dropped");
                }
            }
        }
        Ok(())
    }

    /// Refuses an input that ends within a tile's buffer, where nothing would ever read its end.
    fn check_receivers(&self) -> Result<()> {
        for (port, size) in self.config.receive_sizes() {
            let over = self.bytes(port) % size.0;
            if over != 0 {
                return Err(Error::Invalid(format!(
                    "{}, which fills buffers of {size}: the last {over} bytes would be dropped",
                    self.describe(port)
                )));
            }
        }
        Ok(())
    }

    /// With no rates to go by, asks each output for more. `job` is how long all the rest took.
    fn check_drained(&self, design: &Design, job: Duration) -> Result<()> {
        let sent: Vec<_> = self.ports(Port::is_input).map(|port| self.describe(port)).collect();
        // A source gives as much as is asked of it.
        if sent.is_empty() {
            return Ok(());
        }
        let mut probes = Vec::new();
        for port in self.ports(|port| !port.is_input()) {
            let more = design.device().pool().alloc::<u8>(round(port) as usize)?;
            probes.push((port, design.submit(more.from(port.into()))?));
        }
        let started = Instant::now();
        for (port, probe) in probes {
            loop {
                match probe.event().wait(GRACE) {
                    Ok(()) => {
                        return Err(Error::Invalid(format!(
                            "{} and {}, but the design has more to give; make the output larger or the input smaller, or drop the rest with `--partial`",
                            sent.join(", "),
                            self.describe(port)
                        )));
                    }
                    Err(error) => match error.diagnosis() {
                        Some(seen) if seen.is_progressing() && started.elapsed() < job => {}
                        Some(_) => break,
                        None => return Err(error),
                    },
                }
            }
        }
        Ok(())
    }
}
