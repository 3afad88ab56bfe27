//! The early AIRBIN: one column's configuration as hexadecimal text.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::tile::Description;
use aie_hal::{Col, Row, TileId};

use super::region::Region;
use super::{Found, Part, hex};
use crate::config::{Action, Config};
use crate::{Image, Result};

const MAGIC: &[u8] = b"\x7fAIR";
const HEADER_BYTES: u64 = 32;
const ARCHITECTURE_AIE1: u64 = 1;
const SHIM_ENTRIES: usize = 6;
const ENTRIES_PER_CORE: usize = 8;
const LOAD: u32 = 1;
/// The shim's channel registers. Loading them would queue an empty descriptor on each channel.
const SHIM_CHANNELS: Range<u32> = 0x1D140..0x1D160;
/// The name of the section that the first writer ends with, leaving out its last pages.
const REST_OF_DATA: u32 = 11;
/// The writer counted its offsets in lines of eight digits and a line feed.
const LINE_BYTES: u64 = 9;
const MAX_SECTION_BYTES: u32 = 0x8000;

pub(super) fn recognise(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(MAGIC)
}

pub(super) fn read(file: Region<'_>) -> Result<Found> {
    let mark = file.len() - file.bytes().trim_ascii_start().len() as u64;
    let header = file.part("AIRBIN header", mark, HEADER_BYTES)?;
    let field = |offset, digits| {
        let text = header.part("AIRBIN header", offset, digits)?.text(0)?;
        u64::from_str_radix(&text, 16).map_err(|_| {
            header.invalid(offset, format_args!("`{text}` is not a hexadecimal number"))
        })
    };
    if field(18, 2)? != ARCHITECTURE_AIE1 {
        return Err(header.invalid(18, "only first-generation text AIRBINs are known"));
    }
    let count = field(22, 2)? as usize;

    // Offsets are taken as the writer meant them, whatever an editor has since done to the lines.
    let body = file.rest("text AIRBIN", mark + HEADER_BYTES)?;
    let mut next = field(24, 8)? + 1;
    let lines: Vec<Line<'_>> = hex::lines(body.bytes())
        .map(|(offset, text)| {
            let written_at = next;
            next += if hex::word(text).is_some() { LINE_BYTES } else { text.len() as u64 + 1 };
            Line { offset, written_at, text }
        })
        .collect();
    let word = |line: &Line<'_>| hex::expect_word(body, line.offset, line.text);
    let cut_short =
        |what: &str| body.invalid(body.len(), format_args!("the file ends within {what}"));

    let mut part = Part::new("text AIRBIN", file);
    let mut config = Config::new(Description::XCVC1902, Arc::default());
    let mut bytes = Vec::new();
    // The first writer implies rows by position; a later one has them in bits 15:8 of each name.
    let mut names = lines.iter().step_by(8).take(count).filter_map(|line| hex::word(line.text));
    let names_have_rows = names.any(|name| name > 0xFF);
    for index in 0..count {
        let entry =
            lines.get(8 * index..8 * index + 8).ok_or_else(|| cut_short("the section table"))?;
        let invalid =
            |cause: String| body.invalid(entry[0].offset, format_args!("section {index} {cause}"));
        let field = |n: usize| word(&entry[n]);
        let (name, address, offset, size) = (field(0)?, field(3)?, field(5)?, field(7)?);
        if field(1)? != LOAD {
            continue;
        }
        if field(2)? | field(4)? | field(6)? != 0 || size > MAX_SECTION_BYTES || size % 4 != 0 {
            return Err(invalid("has an impossible address, offset or size".into()));
        }
        // The later writer points at the line feed before a section.
        let offset = u64::from(offset) + u64::from(names_have_rows);
        let first = match lines.binary_search_by_key(&offset, |line| line.written_at) {
            Ok(first) => first + usize::from(lines[first].text.ends_with(b":")),
            Err(after) if after == lines.len() => {
                return Err(cut_short(&format!("section {index}")));
            }
            Err(_) => {
                return Err(invalid(format!("starts at {offset:#x}, in the middle of a line")));
            }
        };
        let words = size as usize / 4;
        let data = &lines[first..lines.len().min(first + words)];
        if data.len() < words && (name != REST_OF_DATA || !data.len().is_multiple_of(1024)) {
            return Err(cut_short(&format!("section {index}")));
        }
        body.spend(size.into())?;
        let start = bytes.len();
        for line in data {
            bytes.extend(word(line)?.to_le_bytes());
        }
        bytes.resize(start + size as usize, 0);
        let row = match index.checked_sub(SHIM_ENTRIES) {
            _ if names_have_rows => (name >> 8) as usize,
            Some(n) => 1 + n / ENTRIES_PER_CORE,
            None => 0,
        };
        if row == 0 && address < SHIM_CHANNELS.end && address + size > SHIM_CHANNELS.start {
            bytes.truncate(start + SHIM_CHANNELS.start.saturating_sub(address) as usize);
        }
        let row = u8::try_from(row).map_err(|_| invalid(format!("is for row {row}")))?;
        let tile = TileId::new(Col(0), Row(row));
        config.push(tile, address, Action::Write(start..bytes.len())).map_err(invalid)?;
    }
    part.detail = format!("{} of {count} sections to load", config.steps.len());
    config.bytes = Arc::new(bytes);
    config.is_flat = true;
    config.cores = config.programmed_cores().into_iter().collect();
    Ok(Found::one(part, Image::of(config)))
}

struct Line<'a> {
    offset: u64,
    written_at: u64,
    text: &'a [u8],
}
