//! `aie peek` and `aie poke`.

use std::io::{Write, stdout};

use aie_runtime::hal::RegAddr;
use aie_runtime::hal::bus::{Bus, ReadBus};
use aie_runtime::{Col, Device, Row, TileId};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::device::Selection;
use crate::forms::{Words, number, words};

#[derive(Clone)]
enum Register {
    Offset(u32),
    Name(String),
}

fn register(text: &str) -> Result<Register> {
    match text.starts_with(|first: char| first.is_alphabetic()) {
        true => Ok(Register::Name(text.into())),
        false => number(text).map(Register::Offset),
    }
}

/// A word of a tile.
#[derive(clap::Args)]
struct Place {
    /// The tile's column.
    col: u8,
    /// Its row; the shim is row 0.
    row: u8,
    /// A register's name, such as Core_Status or memory.Timer_Low, or a byte offset in the tile. Data
    /// memory starts at 0.
    #[arg(value_name = "REGISTER", value_parser = register)]
    register: Register,
}

/// Read a tile's registers or memory.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie peek 6 1 0x1000 --words 8 --device pci:board\n  aie peek 6 1 Core_Status --device pci:board"
)]
pub(crate) struct Peek {
    #[command(flatten)]
    place: Place,
    /// How many words to read.
    #[arg(long, default_value = "1", value_parser = number)]
    words: u32,
    /// Print one JSON array.
    #[arg(long)]
    json: bool,
}

/// Write a tile's registers or memory.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie poke 6 1 0x1000 0xCAFE -42 f32:0.5 --device pci:board")]
pub(crate) struct Poke {
    #[command(flatten)]
    place: Place,
    /// Consecutive 32-bit words: integers of either sign, or TYPE:VALUE,... as for `aie run --set`.
    #[arg(required = true, value_parser = words, allow_negative_numbers = true)]
    values: Vec<Words>,
}

impl Place {
    /// The offset of the first of `words` in the tile, and its address.
    fn locate(&self, device: &Device, words: usize) -> Result<(u32, RegAddr)> {
        let (chip, id) = (device.info().chip, TileId::new(Col(self.col), Row(self.row)));
        let offset = match &self.register {
            Register::Offset(offset) => *offset,
            Register::Name(name) => device.register_offset(id, name)?,
        };
        device.array().tile(id)?;
        ensure!(offset.is_multiple_of(4), "offset {offset:#x} is not a multiple of 4");
        let span = chip.tile_span().0;
        let address =
            chip.address(id, offset).filter(|_| u64::from(offset) + 4 * words as u64 <= span);
        address
            .map(|address| (offset, address))
            .with_context(|| format!("{words} words at {offset:#x} pass the tile's end, {span:#x}"))
    }
}

impl Peek {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let device = device.open_to_look()?;
        let (start, first) = self.place.locate(&device, self.words as usize)?;
        for step in (0..self.words).map(|n| 4 * n) {
            let offset = start + step;
            let is_request = device.info().chip.read_has_effect(RegAddr(first.0 + step));
            ensure!(!is_request, "reading offset {offset:#x} would make a lock request");
        }
        let mut words = vec![0; self.words as usize];
        device.registers().read_block(first, &mut words)?;
        let mut out = stdout().lock();
        if self.json {
            return Ok(writeln!(out, "{}", json!(words))?);
        }
        for (offset, line) in (start..).step_by(16).zip(words.chunks(4)) {
            let line: Vec<String> = line.iter().map(|word| format!("{word:#010x}")).collect();
            writeln!(out, "{offset:#07x}: {}", line.join(" "))?;
        }
        Ok(())
    }
}

impl Poke {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let device = device.open()?;
        let values = Vec::from_iter(self.values.into_iter().flat_map(|words| words.0));
        let (_, first) = self.place.locate(&device, values.len())?;
        device.registers().write_block(first, &values)?;
        if device.info().name.starts_with("virtual") {
            eprintln!(
                "note: this virtual board ends with the command; `aie serve` keeps one running"
            );
        }
        Ok(())
    }
}
