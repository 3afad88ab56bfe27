//! The shims' descriptors as a stream writes and starts them, with no data moving.

use std::collections::BTreeMap;

use aie_hal::tile::layout::{DescriptorLayout, DmaLayout};
use aie_hal::tile::{ChannelId, Description};
use aie_hal::txn::{APERTURE, Family, Op, TRANSLATED_BUFFERS, Target, Transaction};
use aie_hal::{Bytes, Col, Direction, RegAddr};

use super::footprint::Budget;
use super::{ArgumentReach, Reach};

/// The most buffers that a stream may name.
const MAX_ARGUMENTS: u32 = 1 << 16;
/// Both NPUs' shims have the same descriptors and queues.
const TILES: &Description = Description::NPU2;

#[derive(Clone, Copy, Default)]
struct Slot {
    words: [u32; DescriptorLayout::MAX_WORDS],
    has_length: bool,
    /// The argument and offset that its address stands for.
    buffer: Option<(usize, u64)>,
}

struct Shims {
    target: Target,
    dma: &'static DmaLayout,
    slots: BTreeMap<(Col, u8), Slot>,
    reach: Reach,
    budget: Budget,
    /// How many waits the stream has made, and how many it had at each argument's first write.
    waits: u64,
    first_writes: BTreeMap<usize, u64>,
}

impl Reach {
    /// Follows `stream`, or says what is wrong with it.
    pub(crate) fn of(stream: &[u8]) -> Result<Self, StreamFault> {
        let stream = Transaction::parse(stream)?;
        let target = stream.header().target;
        let dma = TILES.layout().shim_noc.dma;
        let dma = dma.filter(|_| target.family.chip().is_npu());
        let mut shims = Shims {
            target,
            dma: dma.ok_or(StreamFault::NotForNpu(target.family))?,
            slots: BTreeMap::new(),
            reach: Self::default(),
            budget: Budget::default(),
            waits: 0,
            first_writes: BTreeMap::new(),
        };
        stream.ops().try_for_each(|op| shims.apply(op?))?;
        TILES.check_tokens(stream.ops().flatten())?;
        Ok(shims.finish())
    }
}

/// Why no NPU can run a stream. Unlike a `ProgramError` it can be kept and handed out again.
#[derive(Clone, Debug)]
pub(crate) enum StreamFault {
    Transaction(aie_hal::txn::Error),
    Tile(aie_hal::tile::Error),
    NotForNpu(Family),
    BadPatch(RegAddr),
    BadOffset(u32, Bytes),
}

impl From<aie_hal::txn::Error> for StreamFault {
    fn from(cause: aie_hal::txn::Error) -> Self {
        Self::Transaction(cause)
    }
}

impl From<aie_hal::tile::Error> for StreamFault {
    fn from(cause: aie_hal::tile::Error) -> Self {
        Self::Tile(cause)
    }
}

impl From<StreamFault> for crate::ProgramError {
    fn from(fault: StreamFault) -> Self {
        let invalid = |cause| Self::InvalidBinary { place: "instruction stream".into(), cause };
        match fault {
            StreamFault::Transaction(cause) => cause.into(),
            StreamFault::Tile(cause) => cause.into(),
            StreamFault::NotForNpu(family) => {
                Self::Unsupported(format!("a stream for {family:?} does not run on an NPU"))
            }
            StreamFault::BadPatch(address) => invalid(format!(
                "it patches {address}, which is not the address word of a shim descriptor"
            )),
            StreamFault::BadOffset(argument, offset) => {
                invalid(format!("no descriptor can start {offset} into buffer {argument}"))
            }
        }
    }
}

impl Shims {
    fn apply(&mut self, op: Op<&[u8]>) -> Result<(), StreamFault> {
        match op {
            Op::Write { address, value } => self.write(address, u32::MAX, value),
            Op::MaskedWrite { address, mask, value } => self.write(address, mask, value),
            Op::BlockWrite { address, data } => {
                for (at, word) in (address.0..=u32::MAX).step_by(4).zip(data.words()) {
                    self.write(RegAddr(at), u32::MAX, word);
                }
            }
            Op::Patch { address, argument, offset } => self.patch(address, argument, offset)?,
            Op::Poll { address, .. } => {
                self.name_column(self.target.locate(address).0.col.0);
                self.waits += 1;
            }
            Op::Sync(sync) => {
                self.name_column(sync.tile.col.0.saturating_add(sync.columns.saturating_sub(1)));
                self.waits += 1;
            }
            Op::LoadPdi { .. } => self.reach.loads_pdi = true,
            _ => {}
        }
        Ok(())
    }

    fn name_column(&mut self, col: u8) {
        self.reach.columns = self.reach.columns.max(col.saturating_add(1));
    }

    /// The column and offset of an address that is in a shim.
    fn in_shim(&mut self, address: RegAddr) -> Option<(Col, u32)> {
        let (tile, offset) = self.target.locate(address);
        self.name_column(tile.col.0);
        (tile.row.0 == 0 && offset.is_multiple_of(4)).then_some((tile.col, offset))
    }

    /// The descriptor at `offset`, and which of its words that is.
    fn descriptor_word(&self, offset: u32) -> Option<(u8, u8)> {
        let (offset, stride) =
            (offset.checked_sub(self.dma.descriptor_base)?, self.dma.descriptor_stride);
        let (slot, word) = (u8::try_from(offset / stride).ok()?, (offset % stride / 4) as u8);
        (slot < self.dma.descriptors && word < self.dma.descriptor.words).then_some((slot, word))
    }

    fn write(&mut self, address: RegAddr, mask: u32, value: u32) {
        let Some((col, offset)) = self.in_shim(address) else { return };
        let dma = self.dma;
        if let Some((number, word)) = self.descriptor_word(offset) {
            let slot = self.slots.entry((col, number)).or_default();
            slot.words[usize::from(word)] = slot.words[usize::from(word)] & !mask | value;
            slot.has_length |= word == dma.descriptor.length.word;
            slot.buffer.take_if(|_| word == dma.descriptor.address.word);
        } else if let Some(channel) =
            ChannelId::all(dma.channels).find(|&channel| dma.queue_offset(channel) == offset)
        {
            for _ in 0..=dma.channel.repeat.read(&[value]) {
                self.run_chain(col, channel, dma.channel.start.read(&[value]) as u8);
            }
        }
    }

    fn run_chain(&mut self, col: Col, channel: ChannelId, first: u8) {
        let (layout, mut next, mut seen) = (self.dma.descriptor, Some(first), 0u64);
        while let Some(number) = next.filter(|number| seen >> number & 1 == 0) {
            let Some(slot) = self.slots.get_mut(&(col, number)) else { return };
            let descriptor = layout.decode(&slot.words);
            if !descriptor.valid {
                return;
            }
            let mut step = 0;
            if let Some((iteration, bits)) = descriptor.iteration.zip(layout.iteration) {
                step = 4 * u64::from(iteration.current) * u64::from(iteration.stride);
                let following = Some(iteration.current + 1).filter(|&n| n < iteration.wrap);
                let word = &mut slot.words[usize::from(bits.current.word)];
                *word = *word & !bits.current.mask()
                    | bits.current.place(following.unwrap_or(0).into());
            }
            if let Some((index, offset)) = slot.buffer {
                let argument = &mut self.reach.arguments[index];
                let footprint = match channel.direction {
                    Direction::S2mm => {
                        self.first_writes.entry(index).or_insert(self.waits);
                        &mut argument.writes
                    }
                    Direction::Mm2s => {
                        argument.reads_first |=
                            self.first_writes.get(&index).is_none_or(|&waits| waits == self.waits);
                        &mut argument.reads
                    }
                };
                footprint.add((col, channel.index), &descriptor, offset + step, &mut self.budget);
            }
            (next, seen) = (descriptor.next, seen | 1 << number);
        }
    }

    fn patch(&mut self, address: RegAddr, argument: u32, offset: Bytes) -> Result<(), StreamFault> {
        let layout = self.dma.descriptor;
        let (col, (number, _)) = self
            .in_shim(address)
            .and_then(|(col, offset)| Some((col, self.descriptor_word(offset)?)))
            .filter(|(_, (_, word))| *word == layout.address.word)
            .ok_or(StreamFault::BadPatch(address))?;
        if argument >= MAX_ARGUMENTS
            || offset.0 >= layout.address_space
            || !offset.0.is_multiple_of(layout.alignment.into())
        {
            return Err(StreamFault::BadOffset(argument, offset));
        }
        let (index, arguments) = (argument as usize, &mut self.reach.arguments);
        arguments.resize_with(arguments.len().max(index + 1), ArgumentReach::default);
        let mut offset = offset.0;
        if index >= TRANSLATED_BUFFERS {
            // Compilers have added the aperture only since they learnt that the firmware does not.
            let reach = &mut arguments[index];
            reach.lacks_aperture |= offset < APERTURE;
            offset -= if reach.lacks_aperture { 0 } else { APERTURE };
        }
        let slot = self.slots.entry((col, number)).or_default();
        slot.buffer = Some((index, offset));
        arguments[index].is_opaque |= !slot.has_length;
        Ok(())
    }

    fn finish(mut self) -> Reach {
        for argument in &mut self.reach.arguments {
            argument.reads.finish(&mut self.budget);
            argument.writes.finish(&mut self.budget);
        }
        self.reach
    }
}
