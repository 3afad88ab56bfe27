//! A tile's buffer descriptors: the words as written, and what they mean.

use std::sync::Arc;

use super::layout::{Addressing, DmaLayout, Field, Format, LockFields};
use super::pattern::{Counter, Loop, Pattern};

/// A lock as the descriptor numbers it, and the value of the request.
pub(crate) type LockUse = (u8, Option<i8>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Descriptor {
    /// In bytes.
    pub(crate) address: u64,
    pub(crate) words: u32,
    /// The words from `address` on that the pattern stays within.
    pub(crate) span: u64,
    pub(crate) next: Option<u8>,
    pub(crate) acquire: Option<LockUse>,
    pub(crate) release: Option<LockUse>,
    /// The id and type of the header to send first.
    pub(crate) packet: Option<(u8, u8)>,
    /// The descriptor that its header asks an out-of-order receiver to use.
    pub(crate) out_of_order_id: u8,
    pub(crate) suppress_last: bool,
    pub(crate) iterates: bool,
}

/// What the words of a descriptor mean.
#[derive(Clone)]
pub(crate) struct Decoded {
    pub(crate) descriptor: Descriptor,
    /// `None` if the words are consecutive, which keeps the common descriptor cheap to copy.
    pub(crate) pattern: Option<Arc<Pattern>>,
    pub(crate) unmodelled: Option<&'static str>,
    /// What the last channel to fetch it has found, if that will find the same again.
    pub(crate) checked: Option<Checked>,
}

/// A descriptor has passed the checks of a channel with this index and control register.
#[derive(Clone, Copy)]
pub(crate) struct Checked {
    pub(crate) by: (u32, u32),
    pub(crate) base: u64,
    pub(crate) header: Option<u32>,
}

impl Decoded {
    fn decode(format: &Format, raw: &[u32]) -> Self {
        let get = |field: Field| field.get(raw);
        let words = get(format.length) + format.length_bias;
        let pattern = match format.addressing {
            Addressing::Linear => Pattern::Linear,
            Addressing::Xy(fields) => {
                let [x, y] = fields.map(|[offset, wrap, period]| Counter {
                    offset: get(offset),
                    wrap: get(wrap) + 1,
                    period: get(period) + 1,
                });
                Pattern::xy(x, y)
            }
            Addressing::Nested(loops) => Pattern::nested(loops.iter().map(|fields| {
                let [step, wrap, before, after] = fields.map(|field| u64::from(get(field)));
                let count = if wrap == 0 { Loop::ENDLESS } else { wrap };
                Loop { step: step + 1, count, before, after }
            })),
        };
        let (acquire, release) = match format.locks {
            LockFields::Binary { id, acquire, release } => {
                let request = |bits: u32| {
                    let value = (bits & 1 != 0).then_some((bits >> 1 & 1) as i8);
                    (bits & 4 != 0).then_some((get(id) as u8, value))
                };
                (request(get(acquire)), request(get(release)))
            }
            LockFields::Counting { use_acquire, acquire, release } => {
                let request = |[id, value]: [Field; 2]| (get(id) as u8, Some(signed7(get(value))));
                let acquire = use_acquire.is_set(raw).then(|| request(acquire));
                (acquire, release[1].is_set(raw).then(|| request(release)))
            }
        };
        let descriptor = Descriptor {
            address: u64::from(get(format.address_high)) << 32
                | u64::from(get(format.address)) << 2,
            words,
            span: pattern.span(words),
            next: format.use_next.is_set(raw).then(|| get(format.next) as u8),
            acquire,
            release,
            packet: format
                .use_packet
                .is_set(raw)
                .then(|| (get(format.packet_id) as u8, get(format.packet_type) as u8)),
            out_of_order_id: get(format.out_of_order_id) as u8,
            suppress_last: format.suppress_last.is_set(raw),
            iterates: format.iteration.wrap.is_set(raw) || format.iteration.current.is_set(raw),
        };
        Self {
            descriptor,
            pattern: (pattern != Pattern::Linear).then(|| Arc::new(pattern)),
            unmodelled: format.unmodelled.iter().find(|(bits, _)| bits.is_set(raw)).map(|f| f.1),
            checked: None,
        }
    }
}

/// The low seven bits as a signed number.
pub(crate) fn signed7(bits: u32) -> i8 {
    (bits as i8) << 1 >> 1
}

/// The descriptors of one tile. It is empty until one is written.
#[derive(Default)]
pub(crate) struct DescriptorTable {
    raw: Vec<u32>,
    decoded: Vec<Option<Decoded>>,
}

impl DescriptorTable {
    pub(crate) fn read(&self, word: usize) -> u32 {
        self.raw.get(word).copied().unwrap_or(0)
    }

    /// Returns whether the word changed.
    pub(crate) fn write(&mut self, layout: &DmaLayout, word: usize, value: u32) -> bool {
        if self.read(word) == value {
            return false;
        }
        let (count, size) = (layout.descriptor_count.into(), usize::from(layout.descriptor_words));
        self.raw.resize(count * size, 0);
        self.decoded.resize(count, None);
        self.raw[word] = value;
        self.decoded[word / size] = None;
        true
    }

    fn words(&self, layout: &DmaLayout, number: u8) -> Option<&[u32]> {
        self.raw.chunks_exact(layout.descriptor_words.into()).nth(number.into())
    }

    pub(crate) fn is_blank(&self, layout: &DmaLayout, number: u8) -> bool {
        self.words(layout, number).is_none_or(|raw| raw.iter().all(|&word| word == 0))
    }

    /// Descriptor `number`, if it exists and is valid.
    #[cold]
    pub(crate) fn peek(&self, layout: &DmaLayout, number: u8) -> Option<Decoded> {
        let raw = self.words(layout, number).filter(|raw| layout.format.valid.is_set(raw))?;
        Some(Decoded::decode(&layout.format, raw))
    }

    /// As [`peek`](Self::peek), but decoding each descriptor only once.
    #[inline]
    pub(crate) fn get(&mut self, layout: &DmaLayout, number: u8) -> Option<&mut Decoded> {
        let slot = usize::from(number);
        if self.decoded.get(slot)?.is_none() {
            self.decoded[slot] = self.peek(layout, number);
        }
        self.decoded[slot].as_mut()
    }

    /// Descriptor `number`, if it has not been written since it was decoded.
    #[inline(always)]
    pub(crate) fn known(&self, number: u8) -> Option<&Decoded> {
        self.decoded.get(usize::from(number))?.as_ref()
    }

    /// Steps the iteration of a valid descriptor, and returns the bytes that this run adds to its
    /// address.
    pub(crate) fn iterate(&mut self, layout: &DmaLayout, number: u8) -> u64 {
        let size = usize::from(layout.descriptor_words);
        let raw = &mut self.raw[usize::from(number) * size..][..size];
        let fields = &layout.format.iteration;
        let current = fields.current.get(raw);
        fields.current.set(raw, if current >= fields.wrap.get(raw) { 0 } else { current + 1 });
        4 * u64::from(current) * u64::from(fields.step.get(raw) + 1)
    }
}
