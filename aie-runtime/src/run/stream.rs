//! A run whose files are the arguments of an instruction stream.

use std::time::Duration;

use aie_program::internal::{self, Binding, Config};
use aie_program::{ArgumentFault, ArgumentReach, Instructions, ProgramError};

use super::Run;
use super::file::{self, Opened, Role};
use crate::{Buffer, Device, Result};

impl Run {
    pub(super) fn through_stream(
        &self,
        device: &Device,
        config: &Config,
        stream: &Instructions,
        timeout: Duration,
    ) -> Result<Vec<(Opened<'_>, Buffer<u8>)>> {
        if let Some(file) = self.files.iter().find(|file| file.port.is_some()) {
            return Err(
                file.invalid("with an instruction stream, files go by order and not by port")
            );
        }
        let files = file::open(self.files.iter().map(|file| (file, None)))?;
        for (opened, reach) in files.iter().zip(stream.reach()?.arguments()) {
            check_type(opened, reach)?;
        }
        self.check_arguments(config, stream, &files)?;

        let (mut arguments, mut finished) = (Vec::new(), Vec::new());
        for mut opened in files {
            let buffer = opened.buffer(device)?;
            let argument = match opened.file.role {
                Role::In(_) => buffer.as_input(),
                Role::Out(_) => buffer.as_output(),
                Role::InOut(_) => buffer.as_in_out(),
            };
            arguments.push(if self.partial { argument.partial() } else { argument });
            finished.push((opened, buffer));
        }
        // One job leaves nothing for another.
        let design = device.load(&self.program.stateless())?;
        design.launch(stream, &arguments)?.wait(timeout)?;
        design.unload()?;
        Ok(finished)
    }

    /// Makes the launch's own checks before anything is loaded, and names the file that fails one.
    fn check_arguments(
        &self,
        config: &Config,
        stream: &Instructions,
        files: &[Opened<'_>],
    ) -> Result<()> {
        let mut end = 0u64;
        let binding = |opened: &Opened<'_>| {
            let start = end;
            end = end.saturating_add(opened.bytes());
            let role = match opened.file.role {
                Role::In(_) => internal::Role::Input,
                Role::Out(_) => internal::Role::Output,
                Role::InOut(_) => internal::Role::InOut,
            };
            Binding { addresses: start..end, role, partial: self.partial }
        };
        match config.check_launch(stream, &files.iter().map(binding).collect::<Vec<_>>()) {
            Err(ProgramError::Argument { index, fault, .. }) if index < files.len() => {
                let remedy = match fault {
                    ArgumentFault::PartlyReached { .. } | ArgumentFault::Scattered => {
                        " (`--partial`)"
                    }
                    ArgumentFault::InputWritten { .. } | ArgumentFault::OutputRead => {
                        " (`--in-out` updates a file in place)"
                    }
                    _ => "",
                };
                let Opened { file, shape, .. } = &files[index];
                Err(file.invalid(format!("argument {index}, {shape}, {fault}{remedy}")))
            }
            outcome => Ok(outcome?),
        }
    }
}

/// A stream declares no types, but a file with the right elements in too wide a type shows.
fn check_type(opened: &Opened<'_>, reach: &ArgumentReach) -> Result<()> {
    let read: u64 = reach.reads().iter().map(|range| range.end - range.start).sum();
    let Some(element) = opened.unconfirmed_element().filter(|_| read != 0) else { return Ok(()) };
    let count = opened.bytes() / element.size() as u64;
    match [1, 2, 4].into_iter().find(|size| size * count == read && read < opened.bytes()) {
        Some(size) => Err(opened.wrong_type(format_args!(
            "and the stream reads {read} of its {} bytes, which is {size} bytes for each element",
            opened.bytes()
        ))),
        None => opened.check_untyped("an instruction stream"),
    }
}
