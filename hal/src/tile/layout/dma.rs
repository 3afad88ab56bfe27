//! The shape of a DMA engine's registers.

use super::{Bits, at, bits};
use crate::tile::ChannelId;

/// The DMA engine of a tile.
#[derive(Clone, Copy, Debug)]
pub struct DmaLayout {
    pub descriptors: u8,
    pub descriptor_base: u32,
    pub descriptor_stride: u32,
    pub descriptor: &'static DescriptorLayout,
    /// Whether even channels reach only the lower half of the descriptors, and odd ones the upper.
    pub banked: bool,
    /// Channels per direction.
    pub channels: u8,
    /// The control register of S2MM 0. Each channel has it and a task queue register.
    pub channel_base: u32,
    pub channel: ChannelBits,
    /// The status register of channel 0, by direction.
    pub status_base: [u32; 2],
    /// Whether a direction's channels share one status register, their fields side by side.
    pub shared_status: bool,
    pub status: StatusBits,
    /// The words that S2MM 0 has written for its current descriptor; the other channels follow.
    pub write_count: Option<u32>,
    /// The register of S2MM 0 from which a read pops a finish-on-TLAST count; the others follow.
    pub count_fifo: Option<u32>,
    /// The word that MM2S 0 pads with; the other channels follow.
    pub pad_value: Option<u32>,
}

impl DmaLayout {
    /// Tasks that can wait behind the running one. The hardware drops a further push.
    pub const QUEUE_DEPTH: u8 = 4;

    #[inline]
    pub const fn descriptor_offset(&self, index: u8) -> u32 {
        self.descriptor_base + index as u32 * self.descriptor_stride
    }

    #[inline]
    pub const fn control_offset(&self, channel: ChannelId) -> u32 {
        let first = channel.direction as u32 * self.channels as u32;
        self.channel_base + 8 * (first + channel.index as u32)
    }

    #[inline]
    pub const fn queue_offset(&self, channel: ChannelId) -> u32 {
        self.control_offset(channel) + 4
    }

    #[inline]
    pub const fn status_offset(&self, channel: ChannelId) -> u32 {
        // As arithmetic, since a choice between the two would stay a load from the table.
        let [s2mm, mm2s] = self.status_base;
        let base = s2mm + channel.direction as u32 * (mm2s - s2mm);
        if self.shared_status { base } else { base + 4 * channel.index as u32 }
    }

    /// Where `channel` has `field`, one of [`Self::status`].
    #[inline]
    pub const fn status_field(&self, channel: ChannelId, field: Bits) -> Bits {
        if self.shared_status { field.nth(channel.index) } else { field }
    }

    /// The descriptors that a channel can run.
    #[inline]
    pub const fn reach(&self, channel: ChannelId) -> core::ops::Range<u8> {
        match (self.banked, channel.index % 2) {
            (false, _) => 0..self.descriptors,
            (true, 0) => 0..self.descriptors / 2,
            (true, _) => self.descriptors / 2..self.descriptors,
        }
    }
}

/// The fields of a channel's control register, then those of its task queue register.
#[derive(Clone, Copy, Debug)]
pub struct ChannelBits {
    pub enable: Bits,
    pub reset: Bits,
    pub pause_memory: Bits,
    pub pause_stream: Bits,
    pub out_of_order: Bits,
    pub compression: Bits,
    pub controller_id: Bits,
    pub finish_on_tlast: Bits,
    pub start: Bits,
    /// Runs minus one.
    pub repeat: Bits,
    pub token: Bits,
}

impl ChannelBits {
    pub(super) const NONE: Self = Self {
        enable: Bits::ABSENT,
        reset: Bits::ABSENT,
        pause_memory: Bits::ABSENT,
        pause_stream: Bits::ABSENT,
        out_of_order: Bits::ABSENT,
        compression: Bits::ABSENT,
        controller_id: Bits::ABSENT,
        finish_on_tlast: Bits::ABSENT,
        start: bits(0, 4),
        repeat: Bits::ABSENT,
        token: Bits::ABSENT,
    };
}

/// The fields of a channel's status.
#[derive(Clone, Copy, Debug)]
pub struct StatusBits {
    /// Not zero while the channel has a task.
    pub running: Bits,
    pub queued: Bits,
    pub descriptor: Bits,
    pub overflow: Bits,
    pub acquire_stall: Bits,
    pub release_stall: Bits,
    pub stream_stall: Bits,
    pub token_stall: Bits,
    pub lock_unavailable: Bits,
    pub memory_unavailable: Bits,
    pub descriptor_unavailable: Bits,
    pub descriptor_invalid: Bits,
    pub finish_on_tlast: Bits,
    pub axi_decode: Bits,
    pub axi_slave: Bits,
}

/// The fields of a buffer descriptor. Addresses, lengths and strides count words.
#[derive(Clone, Copy, Debug)]
pub struct DescriptorLayout {
    pub words: u8,
    /// How many bytes the DMA can address.
    pub address_space: u64,
    pub alignment: u32,
    pub address: Bits,
    /// The address bits that `address` has no room for.
    pub address_high: Bits,
    pub length: Bits,
    /// What is taken off a length before it is stored.
    pub length_bias: u32,
    pub valid: Bits,
    pub use_next: Bits,
    pub next: Bits,
    /// How many locks the DMA can name.
    pub locks: u8,
    pub acquire: LockBits,
    pub release: LockBits,
    pub packet: PacketBits,
    pub axi: Option<AxiBits>,
    pub dimensions: [Option<DimensionBits>; 4],
    pub iteration: Option<IterationBits>,
    pub padding: Option<[PaddingBits; 3]>,
    pub compression: Bits,
    pub out_of_order_id: Bits,
    pub suppress_tlast: Bits,
    pub axes: Option<[AxisBits; 2]>,
    pub buffer_b: Option<BufferBBits>,
    pub fifo_mode: Bits,
    pub interleave: Option<InterleaveBits>,
}

impl DescriptorLayout {
    /// The most words that any descriptor has.
    pub const MAX_WORDS: usize = 8;

    pub(super) const NONE: Self = {
        let no = Bits::ABSENT;
        let lock = LockBits { lock: no, enable: no, value: no, use_value: no };
        Self {
            words: 0,
            address_space: 0,
            alignment: 4,
            address: no,
            address_high: no,
            length: no,
            length_bias: 0,
            valid: no,
            use_next: no,
            next: no,
            locks: 16,
            acquire: lock,
            release: lock,
            packet: PacketBits { enable: no, id: no, kind: no },
            axi: None,
            dimensions: [None; 4],
            iteration: None,
            padding: None,
            compression: no,
            out_of_order_id: no,
            suppress_tlast: no,
            axes: None,
            buffer_b: None,
            fifo_mode: no,
            interleave: None,
        }
    };
}

/// A descriptor's acquire or release. Only binary locks have `use_value`.
#[derive(Clone, Copy, Debug)]
pub struct LockBits {
    pub lock: Bits,
    pub enable: Bits,
    pub value: Bits,
    pub use_value: Bits,
}

impl LockBits {
    /// AIE1 keeps the three flags together, from `lsb` up, in the word of the lock's number.
    pub(super) const fn binary(lock: Bits, lsb: u8) -> Self {
        let word = lock.word;
        Self {
            lock,
            use_value: at(word, lsb, 1),
            value: at(word, lsb + 1, 1),
            enable: at(word, lsb + 2, 1),
        }
    }

    pub(super) const fn counting(lock: Bits, value: Bits, enable: Bits) -> Self {
        Self { lock, enable, value, use_value: Bits::ABSENT }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PacketBits {
    pub enable: Bits,
    pub id: Bits,
    pub kind: Bits,
}

#[derive(Clone, Copy, Debug)]
pub struct AxiBits {
    pub smid: Bits,
    pub burst: Bits,
    pub longest_burst: u8,
    pub qos: Bits,
    pub cache: Bits,
    pub secure: Bits,
}

/// The stride is stored minus one. The outermost dimension has no wrap.
#[derive(Clone, Copy, Debug)]
pub struct DimensionBits {
    pub stride: Bits,
    pub wrap: Bits,
}

/// Stride and wrap are stored minus one.
#[derive(Clone, Copy, Debug)]
pub struct IterationBits {
    pub stride: Bits,
    pub wrap: Bits,
    pub current: Bits,
}

#[derive(Clone, Copy, Debug)]
pub struct PaddingBits {
    pub before: Bits,
    pub after: Bits,
}

/// Wrap and increment are stored minus one.
#[derive(Clone, Copy, Debug)]
pub struct AxisBits {
    pub offset: Bits,
    pub wrap: Bits,
    pub increment: Bits,
}

#[derive(Clone, Copy, Debug)]
pub struct BufferBBits {
    pub enable: Bits,
    pub address: Bits,
    pub acquire: LockBits,
    pub release: LockBits,
}

/// The count is stored minus one.
#[derive(Clone, Copy, Debug)]
pub struct InterleaveBits {
    pub enable: Bits,
    pub count: Bits,
    pub on_b: Bits,
    pub current: Bits,
}
