//! Writing a design as a PDI, the form in which an NPU's driver takes it.

use std::borrow::Cow;

use aie_hal::tile::ChannelId;
use aie_hal::tile::layout::{CoreLayout, DmaLayout};
use aie_hal::{Col, TileId};
use zerocopy::IntoBytes;

use super::cdo::{BLOCK_WRITE, CDO_MAGIC, LONG_PAYLOAD, MASKED_WRITE, PADDING, PDI_MAGIC, WRITE};
use crate::config::{Action, Config, Step};
use crate::{ProgramError, Result};

/// Where the image header, the partition header and the CDO start, in words.
const IMAGE: u32 = 0x24;
const PARTITION: u32 = 0x34;
const PAYLOAD: u32 = 0x54;
const CDO_HEADER_WORDS: u32 = 5;

fn text(bytes: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*bytes)
}

impl Config {
    /// The PDI that the design came from, or else one with the same effect.
    pub fn to_pdi(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(range) = &self.pdi {
            return Ok(self.data(range).into());
        }
        if !self.chip.is_npu() {
            return Err(refuse(format!("it is for NPUs, not for {}", self.chip)));
        }
        if let Some(tile) = self.rust_cores().first() {
            return Err(refuse(format!("it cannot hold the Rust function of tile {tile}")));
        }
        Ok(self.steps_as_pdi()?.into())
    }

    /// A PDI of the steps in one partition, whatever file they came from. It has no Rust kernels.
    pub fn steps_as_pdi(&self) -> Result<Vec<u8>> {
        let cdo = self.to_cdo(Col(self.columns.start))?;
        let exact = cdo.len() as u32;
        let padded = exact.next_multiple_of(4);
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
        let mut words =
            [header(32, &table), header(16, &image), header(32, &partition), cdo].concat();
        words.resize(words.len().next_multiple_of(4), 0);
        Ok([PDI_MAGIC, words.as_bytes()].concat())
    }

    /// The steps as a CDO whose columns count from `west`.
    pub(super) fn to_cdo(&self, west: Col) -> Result<Vec<u32>> {
        let body = self.commands(west)?;
        let mut fields = Vec::from_iter(CDO_MAGIC.as_chunks().0.iter().map(text).enumerate());
        fields.extend([(2, 0x200), (3, body.len() as u32)]);
        Ok([header(CDO_HEADER_WORDS as usize, &fields), body].concat())
    }

    fn commands(&self, west: Col) -> Result<Vec<u32>> {
        let address = |tile: TileId, offset| {
            let tile = TileId::new(Col(tile.col.0 - west.0), tile.row);
            self.chip.address(tile, offset).unwrap_or_default().0
        };
        let mut body = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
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
                Action::Poll { .. } if self.awaits_room_that_is_there(index) => {}
                Action::Poll { .. } | Action::Request => {
                    return Err(refuse(format!(
                        "an NPU's loader cannot wait, and the design waits at offset {:#x} of tile {}; \
                         give locks their first values with `set_value`, and queue at most four tasks",
                        step.offset, step.tile
                    )));
                }
            }
        }
        // AMD's compilers pulse the reset before they enable a core.
        let (reset, enable) = (CoreLayout::RESET.mask(), CoreLayout::ENABLE.mask());
        for at in self.cores.iter().map(|&tile| address(tile, CoreLayout::CONTROL)) {
            for (mask, value) in [(reset, reset), (reset, 0), (enable, enable)] {
                command(&mut body, MASKED_WRITE, &[at, mask, value]);
            }
        }
        Ok(body)
    }

    /// Whether step `index` waits for room in a task queue that the steps before it cannot have
    /// filled, as `Channel::push` does.
    fn awaits_room_that_is_there(&self, index: usize) -> bool {
        let Step { tile, offset, action } = &self.steps[index];
        let Some(dma) = self.chip.tile_layout(*tile).and_then(|layout| layout.dma) else {
            return false;
        };
        let is_full = dma.status.queued.place(DmaLayout::QUEUE_DEPTH.into());
        let channel = ChannelId::all(dma.channels).find(|&id| dma.status_offset(id) == *offset);
        channel.filter(|_| *action == Action::Poll { mask: is_full, value: 0 }).is_some_and(|id| {
            let is_push = |step: &&Step| (step.tile, step.offset) == (*tile, dma.queue_offset(id));
            self.steps[..index].iter().filter(is_push).count() < DmaLayout::QUEUE_DEPTH.into()
        })
    }
}

fn refuse(cause: String) -> ProgramError {
    ProgramError::Mismatch { name: "PDI".into(), cause }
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
