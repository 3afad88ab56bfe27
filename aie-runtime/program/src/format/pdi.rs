//! Writing a design as a PDI, the form in which an NPU's driver takes it.

use std::borrow::Cow;

use aie_hal::tile::layout::CoreLayout;
use aie_hal::{Col, TileId};
use zerocopy::IntoBytes;

use super::cdo::{
    BLOCK_WRITE, CDO_MAGIC, LONG_PAYLOAD, MASKED_WRITE, PADDING, PDI_MAGIC, POLL, WRITE,
};
use crate::config::{Action, Config};
use crate::{ProgramError, Result};

/// Where the image header, the partition header and the CDO start, in words.
const IMAGE: u32 = 0x24;
const PARTITION: u32 = 0x34;
const PAYLOAD: u32 = 0x54;
const CDO_HEADER_WORDS: u32 = 5;
/// In microseconds.
const POLL_TIMEOUT: u32 = 1_000_000;

impl Config {
    /// The PDI that the design came from, or else one with the same effect.
    pub fn to_pdi(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(range) = &self.pdi {
            return Ok(self.data(range).into());
        }
        let refuse = |cause: String| ProgramError::Mismatch { name: "PDI".into(), cause };
        if !self.chip.is_npu() {
            return Err(refuse(format!("it is for NPUs, not for {}", self.chip)));
        }
        if let Some(tile) = self.rust_cores().first() {
            return Err(refuse(format!("it cannot hold the Rust function of tile {tile}")));
        }
        let body = self.commands();
        let exact = body.len() as u32 + CDO_HEADER_WORDS;
        let padded = exact.next_multiple_of(4);
        let text = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
        let table = [
            (0, 0x4_0000),
            (1, 1),
            (2, IMAGE),
            (3, 1),
            (4, PARTITION),
            (6, 0x14CA_8093),
            (10, text(b"IDPP")),
            (11, 0x20_1020),
            (12, 0x30),
            (17, 1),
        ];
        let image = [
            (0, PARTITION),
            (1, 1),
            (4, text(b"aie_")),
            (5, text(b"imag")),
            (6, text(b"e\0\0\0")),
            (8, 0x1C00_0000),
        ];
        let partition = [
            (0, padded),
            (1, exact),
            (2, padded),
            (6, u32::MAX),
            (7, u32::MAX),
            (8, PAYLOAD),
            (9, 0x200_0006),
            (10, 1),
        ];
        let mut cdo: Vec<(usize, u32)> =
            CDO_MAGIC.as_chunks().0.iter().map(text).enumerate().collect();
        cdo.extend([(2, 0x200), (3, body.len() as u32)]);

        let mut words =
            [header(32, &table), header(16, &image), header(32, &partition), header(5, &cdo), body]
                .concat();
        words.resize(words.len().next_multiple_of(4), 0);
        Ok([PDI_MAGIC, words.as_bytes()].concat().into())
    }

    /// The CDO's body. Its columns count from the design's first.
    fn commands(&self) -> Vec<u32> {
        let address = |tile: TileId, offset| {
            let tile = TileId::new(Col(tile.col.0 - self.columns.start), tile.row);
            self.chip.address(tile, offset).unwrap_or_default().0
        };
        let mut body = Vec::new();
        for step in &self.steps {
            let at = address(step.tile, step.offset);
            match &step.action {
                Action::Write(range) => {
                    let data: Vec<u32> = self
                        .data(range)
                        .as_chunks()
                        .0
                        .iter()
                        .map(|&word| u32::from_le_bytes(word))
                        .collect();
                    match data[..] {
                        [value] => command(&mut body, WRITE, &[at, value]),
                        _ => {
                            align_block(&mut body, data.len());
                            command(&mut body, BLOCK_WRITE, &[&[0, at][..], &data].concat());
                        }
                    }
                }
                &Action::Modify { mask, value } => {
                    command(&mut body, MASKED_WRITE, &[at, mask, value])
                }
                &Action::Poll { mask, value } => {
                    command(&mut body, POLL, &[at, mask, value, POLL_TIMEOUT])
                }
                Action::Request => command(&mut body, POLL, &[at, 1, 1, POLL_TIMEOUT]),
            }
        }
        // AMD's compilers pulse the reset before they enable a core.
        let (reset, enable) = (CoreLayout::RESET.mask(), CoreLayout::ENABLE.mask());
        for at in self.cores.iter().map(|&tile| address(tile, CoreLayout::CONTROL)) {
            for (mask, value) in [(reset, reset), (reset, 0), (enable, enable)] {
                command(&mut body, MASKED_WRITE, &[at, mask, value]);
            }
        }
        body
    }
}

/// `len` words with the given fields and a closing checksum.
fn header(len: usize, fields: &[(usize, u32)]) -> Vec<u32> {
    let mut words = vec![0; len - 1];
    fields.iter().for_each(|&(n, value)| words[n] = value);
    words.push(!words.iter().fold(0u32, |sum, &word| sum.wrapping_add(word)));
    words
}

fn command(body: &mut Vec<u32>, code: u32, payload: &[u32]) {
    let (len, long) = (payload.len() as u32, LONG_PAYLOAD as u32);
    body.push(len.min(long) << 16 | code);
    body.extend((len >= long).then_some(len));
    body.extend_from_slice(payload);
}

/// Pads so that the data of the next block write starts on 16 bytes, as it does in AMD's files.
fn align_block(body: &mut Vec<u32>, words: usize) {
    let lead = 3 + usize::from(words + 2 >= LONG_PAYLOAD as usize);
    let data = CDO_HEADER_WORDS as usize + body.len() + lead;
    if let Some(spare) = (data.next_multiple_of(4) - data).checked_sub(1) {
        command(body, PADDING, &[0; 3][..spare]);
    }
}
