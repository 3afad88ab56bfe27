//! Unpacks register words into a descriptor.

use super::{
    Address, Axi, Axis, BufferB, Descriptor, Dimension, Interleave, Iteration, LockUse,
    PacketHeader, Padding,
};
use crate::tile::layout::{Bits, DescriptorLayout, LockBits, signed7};
use crate::tile::{Description, TileKind};
use crate::{Bytes, DeviceAddr};

impl Descriptor {
    /// The descriptor that `words`, the registers of one slot, hold in a tile of `kind`.
    ///
    /// A feature whose fields hold their neutral values comes back as `None`. Returns `None` if
    /// such tiles have no DMA engine or `words` is too short.
    pub fn decode(chip: &Description, kind: TileKind, words: &[u32]) -> Option<Self> {
        let layout = chip.dma(kind)?.descriptor;
        Some(layout.decode(words.get(..layout.words.into())?))
    }
}

impl DescriptorLayout {
    /// Words that are missing count as zero.
    pub fn decode(&self, words: &[u32]) -> Descriptor {
        let get = |bits: Bits| bits.read(words);
        let set = |bits: Bits| get(bits) != 0;
        let high = u64::from(get(self.address_high)) << self.address.width;
        let address = 4 * (high | u64::from(get(self.address)));
        Descriptor {
            address: match self.axi {
                Some(_) => Address::External(DeviceAddr(address)),
                None => Address::Local(Bytes(address)),
            },
            length: Bytes(4 * (u64::from(get(self.length)) + u64::from(self.length_bias))),
            valid: set(self.valid),
            next: set(self.use_next).then(|| get(self.next) as u8),
            acquire: lock(self.acquire, words),
            release: lock(self.release, words),
            packet: set(self.packet.enable).then(|| PacketHeader {
                id: get(self.packet.id) as u8,
                kind: get(self.packet.kind) as u8,
            }),
            axi: (self.axi)
                .map(|bits| Axi {
                    smid: get(bits.smid) as u8,
                    burst_beats: 4 << get(bits.burst),
                    qos: get(bits.qos) as u8,
                    cache: get(bits.cache) as u8,
                    secure: set(bits.secure),
                })
                .filter(|&axi| axi != Axi::burst(4)),
            dimensions: self.dimensions.map(|bits| {
                bits.filter(|bits| set(bits.stride) || set(bits.wrap))
                    .map(|bits| Dimension { stride: get(bits.stride) + 1, wrap: get(bits.wrap) })
            }),
            iteration: (self.iteration)
                .filter(|bits| set(bits.stride) || set(bits.wrap) || set(bits.current))
                .map(|bits| Iteration {
                    stride: get(bits.stride) + 1,
                    wrap: get(bits.wrap) as u8 + 1,
                    current: get(bits.current) as u8,
                }),
            padding: self.padding.map_or([None; 3], |all| {
                all.map(|bits| {
                    let (before, after) = (get(bits.before) as u8, get(bits.after) as u8);
                    (before | after != 0).then_some(Padding { before, after })
                })
            }),
            compression: set(self.compression),
            out_of_order_id: set(self.out_of_order_id).then(|| get(self.out_of_order_id) as u8),
            suppress_tlast: set(self.suppress_tlast),
            axes: (self.axes)
                .map(|both| {
                    both.map(|bits| Axis {
                        offset: get(bits.offset) as u16,
                        wrap: get(bits.wrap) as u16 + 1,
                        increment: get(bits.increment) as u16 + 1,
                    })
                })
                .filter(|&axes| axes != Axis::LINEAR),
            buffer_b: self.buffer_b.filter(|bits| set(bits.enable)).map(|bits| BufferB {
                address: Bytes(4 * u64::from(get(bits.address))),
                acquire: lock(bits.acquire, words),
                release: lock(bits.release, words),
            }),
            fifo_counter: (get(self.fifo_mode) as u8).checked_sub(2),
            interleave: self.interleave.filter(|bits| set(bits.enable)).map(|bits| Interleave {
                on_b: set(bits.on_b),
                count: get(bits.count) as u16 + 1,
                current: get(bits.current) as u16,
            }),
        }
    }
}

fn lock(bits: LockBits, words: &[u32]) -> Option<LockUse> {
    let (lock, value) = (bits.lock.read(words), bits.value.read(words));
    // A counting release has no enable bit: it is off when it adds nothing to lock 0.
    let enabled = if bits.enable.exists() { bits.enable.read(words) } else { lock | value };
    let has_value = !bits.use_value.exists() || bits.use_value.read(words) != 0;
    (enabled != 0).then(|| LockUse { lock: lock as u8, value: has_value.then(|| signed7(value)) })
}
