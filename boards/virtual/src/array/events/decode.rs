//! Reading what trace units have written, on a model or on silicon.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::txn::{self, Op, Transaction};
use aie_hal::{Col, Row, TileId};

use super::layout::{TRACE_EVENTS, TRACE_PACKET, modules};
use crate::array::layout::Role;

/// A few bytes of repeats can stand for thousands of spans.
const MAX_SPANS: usize = 1 << 22;
/// More than the trace units of any array.
const MAX_UNITS: usize = 1 << 10;

/// A buffer of trace packets in event-time mode, decoded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HardwareTrace {
    /// The senders, by tile, packet type and packet id.
    pub units: Vec<TraceUnit>,
}

/// What one module of a tile has traced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceUnit {
    /// Where it is.
    pub tile: TileId,
    /// The type of its packets, which the design chooses.
    pub packet_type: u8,
    /// Their id.
    pub packet_id: u8,
    /// Its module's timer when it first started.
    pub start: u64,
    /// What each slot watches: `slot 3`, until [`HardwareTrace::name_events`] knows better.
    pub names: [String; 8],
    /// The values of the timer while each slot's event was active.
    pub slots: [Vec<Range<u64>>; 8],
}

/// Why a buffer is no trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// Where a packet should start, there is no header.
    #[error("the word {word:#010x} at byte {offset} is not a packet header")]
    BadHeader {
        /// Its place in the buffer.
        offset: usize,
        /// Its value.
        word: u32,
    },
    /// A sender's data is damaged, or in another mode.
    #[error("tile {tile} sent the byte {byte:#04x}, which starts no frame of an event-time trace")]
    BadFrame {
        /// The sender.
        tile: TileId,
        /// The frame's first byte.
        byte: u8,
    },
    /// The buffer is not made of whole words.
    #[error("its {0} bytes are not a multiple of 4")]
    Length(usize),
    /// The buffer holds too much.
    #[error("it holds more than {MAX_SPANS} spans or {MAX_UNITS} senders; decode a part of it")]
    TooLong,
}

impl HardwareTrace {
    /// Decodes little-endian words. Zeros between packets are room that was not used.
    ///
    /// # Errors
    /// Any [`TraceError`].
    pub fn decode(buffer: &[u8]) -> Result<Self, TraceError> {
        let (words, []) = buffer.as_chunks() else { return Err(TraceError::Length(buffer.len())) };
        let mut words = words.iter().map(|word| u32::from_le_bytes(*word)).enumerate();
        let mut senders: BTreeMap<_, Vec<u8>> = BTreeMap::new();
        while let Some((index, word)) = words.find(|(_, word)| *word != 0) {
            if word.count_ones().is_multiple_of(2) || word & 0x7000_8FE0 != 0 {
                return Err(TraceError::BadHeader { offset: 4 * index, word });
            }
            let tile = TileId::new(Col((word >> 21) as u8 & 0x7F), Row((word >> 16) as u8 & 0x1F));
            let data = words.by_ref().take(7).flat_map(|(_, word)| word.to_be_bytes());
            senders.entry((tile, (word >> 12) as u8 & 7, word as u8)).or_default().extend(data);
            if senders.len() > MAX_UNITS {
                return Err(TraceError::TooLong);
            }
        }
        let mut room = MAX_SPANS;
        let units = senders.into_iter().map(|((tile, packet_type, packet_id), data)| {
            let names = std::array::from_fn(|slot| format!("slot {slot}"));
            let mut unit =
                TraceUnit { tile, packet_type, packet_id, names, ..TraceUnit::default() };
            unit.read_frames(&data, &mut room).map(|()| unit)
        });
        Ok(Self { units: units.collect::<Result<_, _>>()? })
    }

    /// Names the slots from the instruction stream that has set the trace units up.
    ///
    /// # Errors
    /// If the stream is damaged.
    pub fn name_events(&mut self, stream: &[u8]) -> Result<(), txn::Error> {
        let stream = Transaction::parse(stream)?;
        let (target, mut written) = (stream.header().target, BTreeMap::new());
        for op in stream.ops() {
            let (address, values) = match op? {
                Op::Write { address, value } => (address, vec![value]),
                Op::BlockWrite { address, data } => (address, data.words().collect()),
                _ => continue,
            };
            let (tile, offset) = target.locate(address);
            written.extend((offset..).step_by(4).map(|offset| (tile, offset)).zip(values));
        }
        // The stream counts columns from its own first, so like units are told apart by order.
        let mut ranks: BTreeMap<_, usize> = BTreeMap::new();
        for unit in &mut self.units {
            let packet = u32::from(unit.packet_type) << 12 | u32::from(unit.packet_id);
            let rank = *ranks.entry((unit.tile.row, packet)).and_modify(|n| *n += 1).or_default();
            let roles: &[_] =
                if unit.tile.row.0 == 0 { &[Role::Shim] } else { &[Role::Core, Role::Memory] };
            let layouts =
                || roles.iter().flat_map(|&role| modules(target.family.generation(), role));
            let mut senders = written.iter().filter_map(|(&(tile, offset), &value)| {
                let layout = layouts().find(|it| it.base + TRACE_PACKET == offset)?;
                (tile.row == unit.tile.row && value == packet).then_some((tile, layout))
            });
            let Some((tile, layout)) = senders.nth(rank) else { continue };
            for (slot, name) in (0..).zip(&mut unit.names) {
                if let Some(events) =
                    written.get(&(tile, layout.base + TRACE_EVENTS + slot / 4 * 4))
                {
                    *name = layout.name((events >> (slot % 4 * 8)) as u8 & layout.mask);
                }
            }
        }
        Ok(())
    }
}

impl TraceUnit {
    fn read_frames(&mut self, mut data: &[u8], room: &mut usize) -> Result<(), TraceError> {
        // The timer at the last frame, and that frame's slots and delay.
        let (mut time, mut last) = (None, (0, 0));
        while let Some(&byte) = data.first() {
            let len = match byte {
                0x00..=0x7F | 0xE0..=0xEF | 0xFE | 0xFF => 1,
                0x80..=0x9F | 0xC0..=0xCF | 0xD8..=0xDB => 2,
                0xA0..=0xBF | 0xD0..=0xD3 => 3,
                0xD4..=0xD7 | 0xDC..=0xDF => 4,
                0xF0 | 0xF4 => 8,
                _ => return Err(TraceError::BadFrame { tile: self.tile, byte }),
            };
            // A full buffer ends anywhere.
            let Some(frame) = data.split_off(..len) else { break };
            let bits = frame.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let low = |count: u32| bits & ((1 << count) - 1);
            let delay_bits = [4, 10, 18][(len - 1 - usize::from(byte >= 0xC0 && len > 1)).min(2)];
            let times = match byte {
                0x00..=0xD7 => {
                    let slots = if byte < 0xC0 {
                        1 << (bits >> delay_bits & 7)
                    } else {
                        bits >> delay_bits
                    };
                    last = (slots as u8, low(delay_bits));
                    1
                }
                0xD8..=0xDB => low(10),
                0xE0..=0xEF => low(4),
                0xF0 | 0xF4 => {
                    if time.replace(low(56)).is_none() {
                        self.start = low(56);
                    }
                    continue;
                }
                _ => continue,
            };
            let (time, (slots, delay)) = (time.get_or_insert(0), last);
            if slots == 0 {
                *time += times * (delay + 1);
                continue;
            }
            let (spans, cycles) = if delay == 0 { (times.min(1), times) } else { (times, 1) };
            for _ in 0..spans {
                let start = *time + delay + 1;
                *time += delay + cycles;
                self.add(slots, start..start + cycles, room)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, slots: u8, cycles: Range<u64>, room: &mut usize) -> Result<(), TraceError> {
        for (_, spans) in self.slots.iter_mut().enumerate().filter(|(n, _)| slots >> n & 1 == 1) {
            match spans.last_mut() {
                Some(last) if last.end == cycles.start => last.end = cycles.end,
                _ => {
                    *room = room.checked_sub(1).ok_or(TraceError::TooLong)?;
                    spans.push(cycles.clone());
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::encode::Encoder;
    use super::*;

    #[test]
    fn too_many_senders_and_spans_are_refused() {
        let packet = |header: u32, data: [u8; 4]| {
            let header = header | u32::from(header.count_ones().is_multiple_of(2)) << 31;
            [header.to_le_bytes(), data, data, data, data, data, data, data].concat()
        };
        let senders = Vec::from_iter((0..2048).flat_map(|tile| packet(tile << 16, [0xFE; 4])));
        assert_eq!(HardwareTrace::decode(&senders), Err(TraceError::TooLong));
        // An event every second cycle, and then 1,023 more.
        let spans = packet(0, [0xFE, 0xFF, 0xDB, 0x01]).repeat(600);
        assert_eq!(HardwareTrace::decode(&spans), Err(TraceError::TooLong));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn spans_of_any_length_and_distance_come_back(
            spans in prop::collection::vec((1..=255u8, 0..21u32, 0..13u32, 0..3u64), 0..40),
        ) {
            let (mut encoder, mut cycle) = (Encoder::default(), 8);
            let (mut expected, mut room) = (TraceUnit::default(), MAX_SPANS);
            encoder.start(1, 7, 7);
            for (slots, gap, len, less) in spans {
                let start = cycle + (1u64 << gap).saturating_sub(less);
                cycle = start + (1 << len) + less;
                encoder.record(slots, start..cycle);
                expected.add(slots, start..cycle, &mut room).unwrap();
            }
            encoder.stop();
            let buffer: Vec<u8> = encoder.words.iter().flat_map(|word| word.to_le_bytes()).collect();
            prop_assert_eq!(&HardwareTrace::decode(&buffer).unwrap().units[0].slots, &expected.slots);
        }

        #[test]
        fn no_data_panics(data in prop::collection::vec(any::<u8>(), 28)) {
            let _ = HardwareTrace::decode(&[&[1, 0, 0, 0], &data[..]].concat());
        }
    }
}
