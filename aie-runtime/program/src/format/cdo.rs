//! CDO, the list of register commands that sets an NPU's array up, and the PDI that wraps it.

use super::region::Region;
use super::{Found, Part};
use crate::config::{Action, Config};
use crate::{Image, Result};

pub(super) const CDO_MAGIC: &[u8] = b"\x04\0\0\0CDO\0";
const CDO_HEADER_BYTES: u64 = 20;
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
    Ok(Found::one(part, Image::of(config)))
}

pub(super) fn read_pdi(pdi: Region<'_>) -> Result<Found> {
    let (part, config) = configuration_of_pdi(pdi)?;
    Ok(Found::one(part, Image::of(config)))
}

/// The commands of all of a PDI's partitions, in order.
pub(super) fn configuration_of_pdi(pdi: Region<'_>) -> Result<(Part, Config)> {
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
        if header.word(28)? | header.word(29)? | header.word(30)? != 0 {
            return Err(header.invalid(
                28 * 4,
                "the vendor's packager has transformed this PDI into a private form; \
                 use the PDI or xclbin from before that step",
            ));
        }
        checked(header)?;
        let payload = pdi.part("PDI partition", header.word(8)? * 4, header.word(1)? * 4)?;
        part.children.push(append_cdo(payload, &mut config)?);
        next = header.word(3)?;
    }
    Ok((part, config))
}

/// `header`, if its last word is the complement of the sum of the others.
fn checked(header: Region<'_>) -> Result<Region<'_>> {
    let last = header.len() - 4;
    let words = header.bytes()[..last as usize].as_chunks().0;
    let expected =
        !words.iter().fold(0u32, |sum, word| sum.wrapping_add(u32::from_le_bytes(*word)));
    match header.u32(last)? {
        stored if stored == expected => Ok(header),
        stored => Err(header.invalid(
            last,
            format_args!("the checksum is {stored:#010x}, but the header sums to {expected:#010x}"),
        )),
    }
}

fn append_cdo(cdo: Region<'_>, config: &mut Config) -> Result<Part> {
    let cdo = cdo.named("CDO").followed()?;
    if !is_cdo(cdo.bytes()) {
        return Err(cdo.invalid(0, "does not start as a CDO does"));
    }
    let header = checked(cdo.part("CDO header", 0, CDO_HEADER_BYTES)?)?;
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
