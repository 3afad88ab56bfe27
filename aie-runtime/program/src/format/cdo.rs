//! CDO, the list of register commands that sets an NPU's array up, and the PDI that wraps it.

use std::ops::Range;

use super::region::Region;
use super::{Found, Part};
use crate::config::{Action, Config};
use crate::{Image, Result};

pub(super) const CDO_MAGIC: &[u8] = b"\x04\0\0\0CDO\0";
pub(super) const CDO_HEADER_BYTES: u64 = 20;
pub(super) const PDI_MAGIC: &[u8] = b"\xdd\0\0\0\x44\x33\x22\x11\x88\x77\x66\x55\xcc\xbb\xaa\x99";
/// A payload length that says the true one follows.
pub(super) const LONG_PAYLOAD: u64 = 255;

const POLL: u32 = 0x101;
pub(super) const MASKED_WRITE: u32 = 0x102;
pub(super) const WRITE: u32 = 0x103;
pub(super) const BLOCK_WRITE: u32 = 0x105;
const POLL_64: u32 = 0x106;
const MASKED_WRITE_64: u32 = 0x107;
const WRITE_64: u32 = 0x108;
pub(super) const PADDING: u32 = 0x111;

/// The words of a partition header in which the vendor's packager marks a transformed PDI: the form,
/// the length of its commands, and a check of both. It leaves the header's checksum as it was.
const TRANSFORM_WORDS: Range<usize> = 28..31;
const TRANSFORM_MARK: u32 = 0x8866;
/// The only form: groups of like commands, and then the data of all block writes.
const COMMANDS_THEN_DATA: u32 = 1;

pub(super) fn is_cdo(bytes: &[u8]) -> bool {
    bytes.starts_with(CDO_MAGIC)
}

pub(super) fn is_pdi(bytes: &[u8]) -> bool {
    // A boot-ROM header follows the same four words in an image for a whole Versal device.
    bytes.starts_with(PDI_MAGIC) && bytes.get(20..24) != Some(b"XNLX")
}

pub(super) fn read_cdo(cdo: Region<'_>) -> Result<Found> {
    let mut config = Config::for_npu(cdo.file());
    let part = append_cdo(cdo, &mut config)?;
    config.infer_generation();
    Ok(Found::one(part, Image::of(config)))
}

pub(super) fn read_pdi(pdi: Region<'_>) -> Result<Found> {
    let (part, config) = configuration_of_pdi(pdi, 0)?;
    Ok(Found::one(part, Image::of(config)))
}

/// The commands of all of a PDI's partitions, in order. A transformed one may lack exactly `lost`
/// bytes at its end.
pub(super) fn configuration_of_pdi(pdi: Region<'_>, lost: u64) -> Result<(Part, Config)> {
    let pdi = pdi.named("PDI").followed()?;
    if !is_pdi(pdi.bytes()) {
        return Err(pdi.invalid(0, "does not start as a PDI does"));
    }
    let table = checked(pdi.part("PDI header table", 16, 128)?)?;
    for image in pdi.table("PDI image header", table.word(2)? * 4, table.word(1)?, 64)? {
        checked(image)?;
    }
    if table.word(3)? == 0 {
        return Err(table.invalid(12, "lists no partition"));
    }

    let mut part = Part::new("PDI", pdi);
    let mut config = Config::for_npu(pdi.file());
    config.pdi = Some(pdi.span());
    let mut next = table.word(4)?;
    for _ in 0..table.word(3)? {
        let header = pdi.part("PDI partition header", next * 4, 128)?.followed()?;
        let start = checked_without(header, TRANSFORM_WORDS)?.word(8)? * 4;
        part.children.push(match transformed_commands(header)? {
            Some(size) => {
                append_transformed(pdi.rest("PDI partition", start)?, size, lost, &mut config)?
            }
            None => {
                append_cdo(pdi.part("PDI partition", start, header.word(1)? * 4)?, &mut config)?
            }
        });
        next = header.word(3)?;
    }
    config.infer_generation();
    Ok((part, config))
}

/// `header`, if its last word is the complement of the sum of the others.
fn checked(header: Region<'_>) -> Result<Region<'_>> {
    checked_without(header, 0..0)
}

fn checked_without(header: Region<'_>, skipped: Range<usize>) -> Result<Region<'_>> {
    let last = header.len() - 4;
    let words = header.bytes()[..last as usize].as_chunks().0.iter().enumerate();
    let words = words.filter(|(index, _)| !skipped.contains(index));
    let expected = !words.fold(0u32, |sum, (_, word)| sum.wrapping_add(u32::from_le_bytes(*word)));
    match header.u32(last)? {
        stored if stored == expected => Ok(header),
        stored => Err(header.invalid(
            last,
            format_args!("the checksum is {stored:#010x}, but the header sums to {expected:#010x}"),
        )),
    }
}

fn cdo_header(cdo: Region<'_>) -> Result<Region<'_>> {
    if !is_cdo(cdo.bytes()) {
        return Err(cdo.invalid(0, "does not start as a CDO does"));
    }
    checked(cdo.part("CDO header", 0, CDO_HEADER_BYTES)?)
}

/// The size of the commands, if the partition of `header` is transformed.
fn transformed_commands(header: Region<'_>) -> Result<Option<u64>> {
    let at = 4 * TRANSFORM_WORDS.start as u64;
    match [header.u32(at)?, header.u32(at + 4)?, header.u32(at + 8)?] {
        [0, 0, 0] => Ok(None),
        [form @ COMMANDS_THEN_DATA, size, check]
            if check == TRANSFORM_MARK | form << 8 | size.rotate_left(16) =>
        {
            Ok(Some(size.into()))
        }
        _ => Err(header.invalid(at, "the mark of a transformed PDI is damaged, or of a new form")),
    }
}

/// The lengths in the headers are still those from before the transformation.
fn append_transformed(cdo: Region<'_>, size: u64, lost: u64, config: &mut Config) -> Result<Part> {
    let cdo = cdo.named("transformed CDO").followed()?;
    cdo_header(cdo)?;
    let groups = cdo.part("command groups", CDO_HEADER_BYTES, size)?;
    let data = cdo.rest("block data", CDO_HEADER_BYTES + size)?;
    let (mut at, mut commands, mut end) = (0, 0, 0);
    while at < groups.len() {
        let (code, count) = (groups.u32(at)? & 0xFF | 0x100, u64::from(groups.u32(at + 4)?));
        let size = match code {
            WRITE => 8,
            MASKED_WRITE | WRITE_64 => 12,
            MASKED_WRITE_64 | BLOCK_WRITE => 16,
            _ => return Err(groups.invalid(at, format_args!("command {code:#06x} is not known"))),
        };
        for command in groups.table("CDO command", at + 8, count, size)? {
            if code != BLOCK_WRITE {
                append_command(code, command, config)?;
                continue;
            }
            // The length's upper half only says that the data is all zeros.
            let (start, len) = (command.word(2)?, (command.word(3)? & 0xFFFF) * 4);
            end = end.max(start + len);
            let start = start.min(data.len());
            let block = data.part("block data", start, len.min(data.len() - start) & !3)?;
            let address = command.word(0)? << 32 | command.word(1)?;
            config
                .push_at(address, Action::Write(block.followed()?.span()))
                .map_err(|cause| command.invalid(0, cause))?;
        }
        at += 8 + count * size;
        commands += count;
    }
    let detail = match end.saturating_sub(data.len()) {
        0 => format!("{commands} commands"),
        missing if missing == lost => {
            format!("{commands} commands, whose last {lost} bytes the packager has left out")
        }
        missing => {
            let cause = format_args!("{missing} bytes are missing; is the file cut short?");
            return Err(data.invalid(data.len(), cause));
        }
    };
    Ok(Part::new("transformed CDO", cdo).with_detail(detail))
}

pub(super) fn append_cdo(cdo: Region<'_>, config: &mut Config) -> Result<Part> {
    let cdo = cdo.named("CDO").followed()?;
    let header = cdo_header(cdo)?;
    let body = cdo.part("CDO body", CDO_HEADER_BYTES, header.word(3)? * 4)?;
    let (mut at, mut commands) = (0, 0);
    while at < body.len() {
        let command = body.u32(at)?;
        let (start, words) = match u64::from(command >> 16 & 0xFF) {
            LONG_PAYLOAD => (at + 8, body.u32(at + 4)?.into()),
            words => (at + 4, words),
        };
        let payload = body.part("CDO command", start, words * 4)?;
        append_command(command & 0xFFFF, payload, config)?;
        at = start + payload.len();
        commands += 1;
    }
    Ok(Part::new("CDO", cdo).with_detail(format!("{commands} commands")))
}

fn append_command(code: u32, payload: Region<'_>, config: &mut Config) -> Result<()> {
    let (address, operands) = match code {
        PADDING => return Ok(()),
        POLL | MASKED_WRITE | WRITE => (payload.word(0)?, payload.rest("CDO command", 4)?),
        BLOCK_WRITE | POLL_64 | MASKED_WRITE_64 | WRITE_64 => {
            (payload.word(0)? << 32 | payload.word(1)?, payload.rest("CDO command", 8)?)
        }
        _ => {
            return Err(payload.invalid(
                0,
                format_args!("command {code:#06x} is not a register operation that we know"),
            ));
        }
    };
    let action = match code {
        BLOCK_WRITE => Action::Write(operands.span()),
        WRITE | WRITE_64 => Action::Write(operands.part("CDO value", 0, 4)?.span()),
        POLL | POLL_64 => Action::Poll { mask: operands.u32(0)?, value: operands.u32(4)? },
        _ => {
            let mask = operands.u32(0)?;
            Action::Modify { mask, value: operands.u32(4)? & mask }
        }
    };
    config.push_at(address, action).map_err(|cause| payload.invalid(0, cause))
}
