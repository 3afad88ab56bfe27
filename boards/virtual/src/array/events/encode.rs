//! The frames and packets of a trace unit in event-time mode.

use std::collections::VecDeque;

const FILLER: u8 = 0xFE;
const MAX_DELAY: u64 = (1 << 18) - 1;
const MAX_REPEATS: u64 = (1 << 10) - 1;
const PACKET_BYTES: usize = 28;
/// Beyond this many words that no route takes, further packets are lost.
const MAX_WAITING: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Encoder {
    /// The header of its packets.
    header: u32,
    /// The first cycle that the frames so far do not cover.
    cursor: u64,
    /// The slots of the last frame if it had no delay, and the repeats of it still to be written.
    last: Option<u8>,
    repeats: u64,
    /// The data of the packet in progress.
    bytes: Vec<u8>,
    /// Whole packets.
    pub(super) words: VecDeque<u32>,
}

impl Encoder {
    pub(super) fn start(&mut self, header: u32, cycle: u64, timer: u64) {
        // The first frame can say no earlier than the next cycle.
        (self.header, self.cursor, self.last) = (header, cycle + 1, None);
        self.frame(0xF000_0000 | (timer >> 32) as u32 & 0xFF_FFFF, 4);
        self.frame(timer as u32, 4);
    }

    /// Ends the trace, and fills its last packet.
    pub(super) fn stop(&mut self) {
        self.write_repeats();
        self.frame(0xDC00_0000, 4);
        while !self.bytes.is_empty() {
            self.push(FILLER);
        }
    }

    /// Records that the events of `slots` were active in all of `cycles`.
    pub(super) fn record(&mut self, slots: u8, cycles: std::ops::Range<u64>) {
        let mut cycle = cycles.start.max(self.cursor);
        while cycle < cycles.end && slots != 0 {
            let delay = cycle - self.cursor;
            if delay == 0 && self.last == Some(slots) {
                self.repeats += cycles.end - cycle;
                cycle = cycles.end;
            } else {
                self.write_repeats();
                (0..delay / (MAX_DELAY + 1)).for_each(|_| self.events(0, MAX_DELAY as u32));
                self.events(slots, (delay & MAX_DELAY) as u32);
                self.last = (delay == 0).then_some(slots);
                cycle += 1;
            }
            self.cursor = cycle;
        }
    }

    fn events(&mut self, slots: u8, delay: u32) {
        let (mask, slot) = (u32::from(slots), slots.trailing_zeros());
        match (slots.is_power_of_two(), delay) {
            (true, ..16) => self.frame(slot << 4 | delay, 1),
            (true, ..1024) => self.frame(0b100 << 13 | slot << 10 | delay, 2),
            (true, _) => self.frame(0b101 << 21 | slot << 18 | delay, 3),
            (false, ..16) => self.frame(0b1100 << 12 | mask << 4 | delay, 2),
            (false, ..1024) => self.frame(0b11_0100 << 18 | mask << 10 | delay, 3),
            (false, _) => self.frame(0b11_0101 << 26 | mask << 18 | delay, 4),
        }
    }

    fn write_repeats(&mut self) {
        while self.repeats > 0 {
            let count = self.repeats.min(MAX_REPEATS);
            self.repeats -= count;
            match count as u32 {
                count @ ..16 => self.frame(0xE0 | count, 1),
                count => self.frame(0b11_0110 << 10 | count, 2),
            }
        }
    }

    /// No frame crosses a word.
    fn frame(&mut self, bits: u32, len: usize) {
        while self.bytes.len() % 4 + len > 4 {
            self.push(FILLER);
        }
        bits.to_be_bytes()[4 - len..].iter().for_each(|&byte| self.push(byte));
    }

    fn push(&mut self, byte: u8) {
        self.bytes.push(byte);
        if self.bytes.len() == PACKET_BYTES {
            if self.words.len() < MAX_WAITING {
                self.words.push_back(self.header);
                self.words
                    .extend(self.bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word)));
            }
            self.bytes.clear();
        }
    }
}
