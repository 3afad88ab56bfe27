//! The firmware's PDI loader. It runs only the first partition, which it expects at a fixed place,
//! and knows writes, masked writes, block writes and padding.

use std::ops::Range;

use aie_hal::bus::Bus;
use aie_hal::txn::Target;
use aie_hal::{Col, RegAddr};

use super::{Npu, NpuError};

/// The word of the partition's header that holds its length in words.
const PARTITION_WORDS: usize = 0x35;
const CDO_MAGIC: [u32; 2] = [4, u32::from_le_bytes(*b"CDO\0")];
const CDO_HEADER_WORDS: usize = 5;
/// A command's length that says the true one follows.
const LONG_COMMAND: u32 = 255;

const POLL: u32 = 0x101;
const MASKED_WRITE: u32 = 0x102;
const WRITE: u32 = 0x103;
const BLOCK_WRITE: u32 = 0x105;
const POLL_64: u32 = 0x106;
const MASKED_WRITE_64: u32 = 0x107;
const WRITE_64: u32 = 0x108;
const PADDING: u32 = 0x111;

impl Npu {
    /// How many bytes of a PDI come before its first partition.
    pub const PDI_HEADER: usize = 0x150;

    /// How much of a PDI the loader reads, from its first [`PDI_HEADER`](Self::PDI_HEADER) bytes.
    pub fn pdi_len(first: &[u8]) -> Option<usize> {
        let words = u32::from_le_bytes(*first.as_chunks().0.get(PARTITION_WORDS)?);
        usize::try_from(words).ok()?.checked_mul(4)?.checked_add(Self::PDI_HEADER)
    }

    /// Resets the tiles of `columns` and runs `pdi` there. Bytes after its end are ignored.
    ///
    /// Memories keep their contents, which compilers rely on to restart a design without its code.
    /// [`reset`](Self::reset) clears them.
    pub fn load_pdi(&mut self, pdi: &[u8], columns: Range<u8>) -> Result<(), NpuError> {
        let partition = Self::pdi_len(pdi).and_then(|len| pdi.get(Self::PDI_HEADER..len));
        let partition = partition.ok_or(NpuError::BadPdi("it is cut short"))?;
        let words: Vec<u32> =
            partition.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let (header, body) = (words.split_first_chunk::<CDO_HEADER_WORDS>())
            .filter(|(header, _)| header.starts_with(&CDO_MAGIC))
            .ok_or(NpuError::BadPdi("its first partition is not a CDO"))?;
        let mut rest = body.get(..header[3] as usize).ok_or(NpuError::BadPdi("it is cut short"))?;

        columns.clone().for_each(|col| self.platform().array.reset_column(Col(col)));
        while !rest.is_empty() {
            let (code, operands) =
                next_command(&mut rest).ok_or(NpuError::BadPdi("a command is cut short"))?;
            self.run_command(code, operands, &columns)?;
        }
        Ok(())
    }

    /// What the driver does to a context after a pause: it starts again from `pdi`, with no data.
    /// Kernels that are Rust functions stay attached.
    pub fn reload(&mut self, pdi: &[u8], columns: Range<u8>) -> Result<(), NpuError> {
        self.last_pdi.remove(&columns.start);
        columns.clone().for_each(|col| self.platform().array.zero_column(Col(col)));
        self.load_pdi(pdi, columns)
    }

    fn run_command(
        &self,
        code: u32,
        operands: &[u32],
        columns: &Range<u8>,
    ) -> Result<(), NpuError> {
        let place = |address, words: usize| {
            let partition = Target::of(self.chip).with_columns(columns.len() as u8);
            (partition.relocate(RegAddr(address), words as u32, Col(columns.start)))
                .ok_or(NpuError::BadPdi("it writes outside the context's columns"))
        };
        let written = match (code, operands) {
            (PADDING, _) => Ok(()),
            (WRITE, &[address, value]) | (WRITE_64, &[0, address, value]) => {
                self.write(place(address, 1)?, value)
            }
            (MASKED_WRITE, &[address, mask, value])
            | (MASKED_WRITE_64, &[0, address, mask, value]) => {
                self.write_masked(place(address, 1)?, mask, value & mask)
            }
            (BLOCK_WRITE, &[0, address, ref data @ ..]) => {
                self.write_block(place(address, data.len())?, data)
            }
            (POLL | POLL_64, _) => return Err(NpuError::BadPdi("the loader cannot poll")),
            _ => return Err(NpuError::BadPdi("it has a command that the loader lacks")),
        };
        written.map_err(|_| NpuError::BadPdi("it writes outside the array"))
    }
}

fn next_command<'a>(words: &mut &'a [u32]) -> Option<(u32, &'a [u32])> {
    let head = *words.split_off_first()?;
    let len = match head >> 16 & 0xFF {
        LONG_COMMAND => *words.split_off_first()?,
        len => len,
    };
    Some((head & 0xFFFF, words.split_off(..len as usize)?))
}
