//! A job's buffers: where the array sees them, and how far a stream reaches into them.

use std::collections::HashMap;

use aie_hal::mem::View;
use aie_hal::txn::{Op, Transaction};
use aie_hal::{Bytes, Col, DeviceAddr, RegAddr};

use super::NpuError;
use crate::SystemMemory;
use crate::array::DescriptorTable;
use crate::array::layout::{DmaLayout, NPU1};

/// A buffer's 48-bit address holds, from the top, the job's first column, the argument plus one,
/// and the offset. So an address that nobody patched finds no memory, and neither does a transfer
/// left over from a job in other columns.
const COLUMN_SHIFT: u32 = 45;
const SHIFT: u32 = 37;
pub(super) const MAX_BUFFERS: u32 = 255;
/// Notes the time, which changes nothing that a job can see.
const RECORD_TIMER: u8 = 131;
/// Of a shim descriptor's words, the one with the low bits of the address.
const ADDRESS_WORD: usize = 1;

/// The buffers of every job in progress, each with its first column.
#[derive(Clone, Copy, Default)]
pub(super) struct Buffers<'a>(pub(super) &'a [(Col, &'a [View<'a>])]);

impl SystemMemory for Buffers<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        let (first, rest) = (address.0 >> COLUMN_SHIFT, address.0 & ((1 << COLUMN_SHIFT) - 1));
        let (_, views) = self.0.iter().find(|(col, _)| u64::from(col.0) == first)?;
        let (argument, offset) = split(rest)?;
        views.get(argument)?.slice(offset.try_into().ok()?, len).ok()
    }
}

/// What a stream does with one of its buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// How far it reaches.
    pub reach: Bytes,
    /// Whether it writes.
    pub writes: bool,
}

fn split(address: u64) -> Option<(usize, u64)> {
    let argument = (address >> SHIFT).checked_sub(1).filter(|&n| n < MAX_BUFFERS.into())?;
    Some((argument as usize, address & ((1 << SHIFT) - 1)))
}

/// A descriptor's two address words after a patch. `high` is the second of them before it.
pub(super) fn patched(first: Col, argument: u32, offset: Bytes, high: u32) -> [u32; 2] {
    let address =
        u64::from(first.0) << COLUMN_SHIFT | (u64::from(argument) + 1) << SHIFT | offset.0;
    [address as u32, high & !0xFFFF | (address >> 32) as u32]
}

/// The shims' descriptors as a stream writes them, with no data moving.
struct Rehearsal<'a> {
    stream: &'a Transaction<&'a [u8]>,
    dma: &'static DmaLayout,
    shims: HashMap<Col, DescriptorTable>,
    accesses: Vec<Access>,
}

pub(super) fn check(
    stream: &Transaction<&[u8]>,
    buffers: &[View<'_>],
) -> Result<Vec<Access>, NpuError> {
    let accesses = accesses(stream)?;
    if accesses.len() > buffers.len() {
        return Err(NpuError::TooFewBuffers { needed: accesses.len(), given: buffers.len() });
    }
    if buffers.len() > MAX_BUFFERS as usize {
        return Err(NpuError::TooManyBuffers(buffers.len()));
    }
    for (argument, (access, buffer)) in accesses.iter().zip(buffers).enumerate() {
        let (needed, given) = (access.reach, Bytes(buffer.len() as u64));
        if needed > given {
            return Err(NpuError::BufferTooShort { argument, needed, given });
        }
    }
    Ok(accesses)
}

/// Checks every operation of a stream, and finds how far its transfers reach into each buffer.
fn accesses(stream: &Transaction<&[u8]>) -> Result<Vec<Access>, NpuError> {
    // The second NPU's shims have the same descriptors and queues.
    let family = stream.header().target.family;
    let Some(dma) = NPU1.dma_shim.dma.as_ref().filter(|_| family.chip().is_npu()) else {
        return Err(NpuError::NotModelled(format!("an instruction stream for {family:?}")));
    };
    let mut rehearsal = Rehearsal { stream, dma, shims: HashMap::new(), accesses: Vec::new() };
    for op in stream.ops() {
        match op? {
            Op::Write { address, value } => rehearsal.write(address, u32::MAX, value),
            Op::MaskedWrite { address, mask, value } => rehearsal.write(address, mask, value),
            Op::BlockWrite { address, data } => {
                let addresses = (address.0..=u32::MAX).step_by(4).map(RegAddr);
                addresses
                    .zip(data.words())
                    .for_each(|(at, word)| rehearsal.write(at, u32::MAX, word));
            }
            Op::Patch { address, argument, offset } => {
                rehearsal.patch(address, argument, offset)?
            }
            Op::Poll { .. } | Op::Sync(_) | Op::NoOp | Op::Preempt { .. } => {}
            Op::Custom { opcode: RECORD_TIMER, .. } => {}
            other => {
                return Err(NpuError::NotModelled(format!("stream operation {}", other.opcode())));
            }
        }
    }
    Ok(rehearsal.accesses)
}

impl Rehearsal<'_> {
    /// The column and the offset of an address in a shim.
    fn in_shim(&self, address: RegAddr) -> Option<(Col, u32)> {
        let (tile, offset) = self.stream.header().target.locate(address);
        (tile.row.0 == 0 && offset.is_multiple_of(4)).then_some((tile.col, offset))
    }

    fn write(&mut self, address: RegAddr, mask: u32, value: u32) {
        let Some((col, offset)) = self.in_shim(address) else { return };
        let table = self.shims.entry(col).or_default();
        if let Some(word) = self.dma.descriptor_word(offset) {
            table.write(self.dma, word, table.read(word) & !mask | value);
        } else if let Some((channel, true)) = self.dma.channel_register(offset) {
            let writes = channel < usize::from(self.dma.channels);
            (0..=(value >> 16) as u8)
                .for_each(|_| self.follow_chain(col, value as u8 % 16, writes));
        }
    }

    fn follow_chain(&mut self, col: Col, first: u8, writes: bool) {
        let table = self.shims.entry(col).or_default();
        let (mut next, mut seen) = (Some(first), 0u32);
        while let Some(number) = next.filter(|number| seen >> number & 1 == 0) {
            let Some(descriptor) = table.get(self.dma, number).cloned() else { return };
            let address = descriptor.address + table.iterate(self.dma, number);
            if let Some((argument, offset)) = split(address)
                && let Some(access) =
                    self.accesses.get_mut(argument).filter(|_| descriptor.span > 0)
            {
                access.reach = Bytes(offset + 4 * descriptor.span).max(access.reach);
                access.writes |= writes;
            }
            (next, seen) = (descriptor.next, seen | 1 << number);
        }
    }

    fn patch(&mut self, address: RegAddr, argument: u32, offset: Bytes) -> Result<(), NpuError> {
        let size = usize::from(self.dma.descriptor_words);
        let (col, word) = self
            .in_shim(address)
            .and_then(|(col, offset)| Some((col, self.dma.descriptor_word(offset)?)))
            .filter(|(_, word)| word % size == ADDRESS_WORD)
            .ok_or(NpuError::BadPatch(address))?;
        if argument >= MAX_BUFFERS || offset.0 >> SHIFT != 0 || !offset.0.is_multiple_of(4) {
            return Err(NpuError::NotModelled(format!(
                "an offset of {offset} into buffer {argument}"
            )));
        }
        self.accesses.resize(self.accesses.len().max(argument as usize + 1), Access::default());
        let table = self.shims.entry(col).or_default();
        for (word, value) in (word..).zip(patched(Col(0), argument, offset, table.read(word + 1))) {
            table.write(self.dma, word, value);
        }
        Ok(())
    }
}
