//! `aie log`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use aie_runtime::program::internal::read_at_most;
use anyhow::{Context, Result, anyhow, ensure};
use defmt_decoder::{DecodeError, Table};

const MAX_IMAGE_BYTES: u64 = 1 << 28;

/// Decode the log of a firmware image, from a serial port or a capture of one.
///
/// Make a serial port raw first, as with `stty -F /dev/ttyUSB2 115200 raw`. Bytes that are no message, such as the boot
/// loader's text, are skipped.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie log firmware.elf capture.bin")]
pub(crate) struct Log {
    /// The ELF file of the image that wrote the log, which holds the text of the messages.
    image: PathBuf,
    /// The serial port or the capture. Without one, standard input is read.
    input: Option<PathBuf>,
}

fn messages(image: &Path) -> Result<Table> {
    let name = image.display();
    // The port given in its place would never end.
    let metadata = std::fs::metadata(image).with_context(|| format!("cannot read {name}"))?;
    ensure!(metadata.is_file(), "{name} is not a firmware image: name the image first");
    let bytes =
        read_at_most(image, MAX_IMAGE_BYTES).with_context(|| format!("cannot read {name}"))?;
    Table::parse(&bytes)
        .map_err(|cause| anyhow!("{name} is not a firmware image: {cause}"))?
        .with_context(|| format!("{name} has no defmt messages"))
}

impl Log {
    pub(crate) fn run(self) -> Result<()> {
        let table = messages(&self.image)?;
        let (mut input, name): (Box<dyn Read>, _) = match &self.input {
            Some(path) => {
                let file = File::open(path);
                let name = path.display().to_string();
                (Box::new(file.with_context(|| format!("cannot open {name}"))?), name)
            }
            None => (Box::new(io::stdin()), "standard input".into()),
        };

        let (mut decoder, mut bytes) = (table.new_stream_decoder(), [0; 4096]);
        let (mut is_empty, mut has_message) = (true, false);
        loop {
            let len = input.read(&mut bytes).with_context(|| format!("cannot read {name}"))?;
            if len == 0 {
                let image = self.image.display();
                ensure!(is_empty || has_message, "{name} holds no message of {image}");
                return Ok(());
            }
            is_empty = false;
            decoder.received(&bytes[..len]);
            loop {
                match decoder.decode() {
                    Ok(frame) => {
                        has_message = true;
                        writeln!(io::stdout(), "{}", frame.display(false))?;
                    }
                    Err(DecodeError::UnexpectedEof) => break,
                    Err(DecodeError::Malformed) => {
                        let can_go_on = table.encoding().can_recover();
                        ensure!(can_go_on, "{name} is damaged, and its encoding has no frames");
                        eprintln!("(skipped bytes that are not a message)");
                    }
                }
            }
        }
    }
}
