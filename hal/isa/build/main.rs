//! Turns the text under `tables/` into the statics of `src/table.rs`, so that no process parses it.
//! `tables/README.md` gives the syntax.

mod layout;
mod operations;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use self::layout::Layout;
use self::operations::Operations;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tables");
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    for generation in ["aie1", "aie2", "aie2p"] {
        let read = |file| fs::read_to_string(format!("tables/{generation}/{file}.txt"));
        let source = table(&read("layout")?, &read("operations")?)
            .map_err(|line| format!("tables/{generation} has a mistake in this line: {line}"))?;
        fs::write(folder.join(format!("{generation}.rs")), source)?;
    }
    Ok(())
}

/// The source of one generation's `TABLE`, or the line at fault.
fn table<'a>(layout_text: &'a str, operations_text: &'a str) -> Result<String, &'a str> {
    let (mut layout, mut operations) = (Layout::default(), Operations::default());
    // Formats need the slots' widths, which the operations give.
    let (formats, definitions): (Vec<_>, Vec<_>) =
        lines(layout_text).partition(|line| line.starts_with("format"));
    for line in definitions {
        layout.define(line).ok_or(line)?;
    }
    for line in lines(operations_text) {
        operations.add(line, &layout).ok_or(line)?;
    }
    let formats = formats.into_iter().map(|line| operations.format(line).ok_or(line));
    let mut formats = formats.collect::<Result<Vec<_>, _>>()?;
    formats.sort_by_key(|&(bytes, _)| bytes);
    Ok(format!(
        "{}{}pub(super) static TABLE: Table = Table {{ names: &[{}], lengths: {:?}, formats: &[{}], slots: &[{}] }};\n",
        layout.statics(),
        operations.statics(),
        layout.names(),
        layout.lengths,
        list(formats.into_iter().map(|(_, source)| source)),
        operations.slots(),
    ))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.split("//").next()).filter(|line| !line.trim().is_empty())
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(",\n")
}

fn positions_of(symbol: u8, pattern: &str) -> u128 {
    pattern.bytes().fold(0, |mask, byte| mask << 1 | u128::from(byte == symbol))
}

/// The mask of a pattern's fixed bits, and their values.
fn fixed_bits(pattern: &str) -> (u128, u128) {
    let bits = positions_of(b'1', pattern);
    (bits | positions_of(b'0', pattern), bits)
}
