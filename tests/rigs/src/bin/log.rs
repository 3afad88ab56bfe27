//! Decodes the firmware's `defmt` log, from a serial port or a capture of one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use defmt_decoder::{DecodeError, Table};

#[derive(Parser)]
struct Arguments {
    /// The image that wrote the log: it holds the text of the messages.
    elf: PathBuf,
    /// The serial port or the capture.
    input: PathBuf,
}

fn main() -> Result<()> {
    let Arguments { elf, input } = Arguments::parse();
    let image = std::fs::read(&elf).with_context(|| format!("cannot read {}", elf.display()))?;
    let table = Table::parse(&image)
        .with_context(|| format!("{} is not a firmware image", elf.display()))?
        .with_context(|| format!("{} has no defmt messages", elf.display()))?;
    let mut port =
        File::open(&input).with_context(|| format!("cannot open {}", input.display()))?;

    let mut decoder = table.new_stream_decoder();
    let mut bytes = [0; 4096];
    loop {
        let len = port.read(&mut bytes)?;
        if len == 0 {
            return Ok(());
        }
        decoder.received(&bytes[..len]);
        loop {
            match decoder.decode() {
                Ok(frame) => writeln!(io::stdout(), "{}", frame.display(false))?,
                Err(DecodeError::UnexpectedEof) => break,
                // The boot loader shares the port and writes plain text.
                Err(DecodeError::Malformed) => eprintln!("(skipped bytes that are no message)"),
            }
        }
    }
}
