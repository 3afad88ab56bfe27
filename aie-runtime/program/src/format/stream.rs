//! Instruction streams. Every form becomes a transaction, so that only one needs running.

use aie_hal::txn::{self, Op, Payload, Recorder, TokenSync, Transaction, Version};
use aie_hal::{Bytes, Col, Direction, RegAddr, Row, TileId};

use super::region::{Region, Source};
use super::{Found, Part, dpu, hex};
use crate::{Image, Instructions, ProgramError, Result};

const MAX_PREAMBLE: u32 = 64;
const WRITE: u8 = 2;
const SYNC: u8 = 3;
const SHIM_DESCRIPTOR: u8 = 6;
const SHIM_DESCRIPTORS: u32 = 0x1D000;
const DESCRIPTOR_BYTES: u32 = 32;
/// Legacy streams do not say how wide they are. This is the whole of the first NPU.
const LEGACY_COLUMNS: u8 = 5;

/// The fourth byte counts the array's rows. With 1, 2 or 12 there, the word starts a DPU sequence.
fn is_transaction(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 1, 1..=9, ..] | [1, 0, 1..=9, ..])
        && !matches!(bytes.get(3), Some(1 | 2 | 12))
}

fn is_legacy(bytes: &[u8]) -> bool {
    bytes
        .first_chunk()
        .is_some_and(|&first| (1..=MAX_PREAMBLE).contains(&u32::from_le_bytes(first)))
}

pub(super) fn recognise(bytes: &[u8]) -> bool {
    is_transaction(bytes) || is_legacy(bytes) || dpu::recognise(bytes)
}

pub(super) fn read(stream: Region<'_>) -> Result<Found> {
    let (kind, instructions) = match stream.bytes() {
        bytes if is_legacy(bytes) => ("legacy stream", legacy(stream.named("legacy stream"))?),
        bytes if dpu::recognise(bytes) && !is_transaction(bytes) => return dpu::read(stream),
        _ => ("transaction stream", transaction(stream)?),
    };
    Ok(Found::one(Part::new(kind, stream), Image::of_stream(instructions)))
}

pub(super) fn read_text(text: Region<'_>) -> Result<Found> {
    let words = Source::new(hex::decode(text)?);
    if !recognise(words.whole().bytes()) {
        return Err(text
            .named("hexadecimal text")
            .invalid(0, "the words are not an instruction stream"));
    }
    let mut found = Found::new(Part::new("hexadecimal text", text));
    found.adopt(read(words.whole()).map_err(|error| match error {
        ProgramError::InvalidBinary { place, cause } => {
            ProgramError::InvalidBinary { place: format!("{place} of the decoded text"), cause }
        }
        other => other,
    })?);
    Ok(found)
}

fn transaction(stream: Region<'_>) -> Result<Instructions> {
    let stream = stream.named("transaction stream");
    let header = Transaction::parse(stream.bytes())
        .map_err(|error| stream.invalid(error.offset.into(), error.kind))?
        .header();
    // Tools pad a stream with zeros. Anything else would be work that silently never ran.
    let rest = stream.rest("transaction stream", header.size.into())?;
    if rest.bytes().iter().any(|&byte| byte != 0) {
        let what = match is_transaction(rest.bytes()) {
            true => "a second stream follows the first; give each a file of its own",
            false => "the stream ends here, by its header, and more follows",
        };
        return Err(rest.invalid(0, what));
    }
    Ok(Instructions::new(stream.part("transaction stream", 0, header.size.into())?.bytes(), header))
}

fn legacy(stream: Region<'_>) -> Result<Instructions> {
    let target = txn::Target::NPU1.with_columns(LEGACY_COLUMNS);
    let recorder = Recorder::new(Vec::new(), Version::Original, target);
    let mut at = stream.part("legacy preamble", 0, stream.word(0)? * 4)?.len();
    if at == stream.len() {
        return Err(stream.invalid(at, "no operation follows the preamble"));
    }
    while at < stream.len() {
        let [low, middle, col, code] = stream.u32(at)?.to_le_bytes();
        let words = match code {
            WRITE => 3,
            SYNC => 2,
            SHIM_DESCRIPTOR => 10,
            _ => return Err(stream.invalid(at, format_args!("operation code {code} is not known"))),
        };
        let op = stream.part("legacy operation", at, words * 4)?;
        let push = |one: Op<&[u8]>| recorder.push(one).map_err(|error| op.invalid(0, error.kind));
        let address = |col: u8, row: u8, offset: u32| match col < target.columns
            && row < target.rows
            && offset >> 20 == 0
        {
            true => Ok(RegAddr(u32::from(col) << 25 | u32::from(row) << 20 | offset)),
            false => Err(op.invalid(
                0,
                format_args!("offset {offset:#x} of tile ({col}, {row}) is outside the NPU"),
            )),
        };
        match code {
            WRITE => {
                push(Op::Write { address: address(col, middle, op.u32(4)?)?, value: op.u32(8)? })?
            }
            SYNC => {
                let [_, rows, columns, channel] = op.u32(4)?.to_le_bytes();
                let direction = match low {
                    0 => Direction::S2mm,
                    1 => Direction::Mm2s,
                    _ => {
                        return Err(
                            op.invalid(0, format_args!("direction {low} is neither 0 nor 1"))
                        );
                    }
                };
                let tile = TileId::new(Col(col), Row(middle));
                push(Op::Sync(TokenSync { tile, columns, rows, direction, channel }))?;
            }
            _ => {
                let descriptor = op.rest("legacy descriptor", 8)?;
                let offset = SHIM_DESCRIPTORS + u32::from(low & 0xF) * DESCRIPTOR_BYTES;
                for col in (col..=u8::MAX).take(middle.max(1).into()) {
                    let data = Payload::new(descriptor.bytes());
                    push(Op::BlockWrite { address: address(col, 0, offset)?, data })?;
                    let (argument, start) = ((low >> 4).into(), Bytes(descriptor.word(1)?));
                    push(Op::Patch {
                        address: address(col, 0, offset + 4)?,
                        argument,
                        offset: start,
                    })?;
                }
            }
        }
        at += op.len();
    }
    let header = recorder.header();
    let bytes = recorder.finish().map_err(|error| stream.invalid(0, error.kind))?;
    Ok(Instructions::new(&bytes, header))
}
