//! A mailbox channel: a ring of requests and a ring of replies in SRAM, and their registers.

use anyhow::{Result, ensure};

use super::chip::{Bars, Chip, Register};

const SRAM: usize = 2;
const FIRST_RING: usize = 0x1000;
const RING_BYTES: usize = 1024;
const HEADER_BYTES: usize = 16;
/// Stands where a message would not fit before the ring's last word. The message is at 0.
const WRAP: u32 = 0xDEAD_FACE;
const VERSION: u32 = 1 << 16;

/// A channel's registers. The driver expects the flag right after the reply ring's head.
const REQUEST_HEAD: usize = 0;
const REQUEST_TAIL: usize = 4;
const REPLY_TAIL: usize = 8;
const REPLY_HEAD: usize = 12;
const INTERRUPT_FLAG: usize = 16;
const REGISTER_BYTES: usize = 32;

pub(super) struct Request {
    id: u32,
    pub(super) opcode: u32,
    pub(super) words: Vec<u32>,
}

/// The device addresses of a ring and its registers.
pub(super) struct Ring {
    pub(super) head: u32,
    pub(super) tail: u32,
    pub(super) start: u32,
    pub(super) bytes: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub(super) chip: &'static Chip,
    /// It is also its MSI-X vector. 0 is the management channel.
    pub(super) number: usize,
}

impl Channel {
    /// Empties both rings, and says where they are: requests, then replies.
    pub(super) fn open(self, bars: &mut Bars) -> [Ring; 2] {
        bars.set(self.register(0), &[0; REGISTER_BYTES / 4]);
        let address = |offset| self.chip.mailbox.1 + (REGISTER_BYTES * self.number + offset) as u32;
        [(0, REQUEST_HEAD, REQUEST_TAIL), (1, REPLY_HEAD, REPLY_TAIL)].map(|(n, head, tail)| Ring {
            head: address(head),
            tail: address(tail),
            start: self.chip.sram_address + self.ring(n) as u32,
            bytes: RING_BYTES as u32,
        })
    }

    pub(super) fn doorbell(self) -> Register {
        self.register(REQUEST_TAIL)
    }

    pub(super) fn receive(self, bars: &mut Bars) -> Result<Option<Request>> {
        let mut head = bars.get(self.register(REQUEST_HEAD)) as usize;
        if head == bars.get(self.doorbell()) as usize {
            return Ok(None);
        }
        let word = |offset| bars.get((SRAM, self.ring(0) + offset));
        if word(head) == WRAP {
            head = 0;
        }
        let [len, version, id, opcode] = [0, 4, 8, 12].map(|offset| word(head + offset));
        let end = head + HEADER_BYTES + len as usize;
        ensure!(version == VERSION | len && end <= RING_BYTES, "a damaged request {opcode:#x}");
        let words = (head + HEADER_BYTES..end).step_by(4).map(word).collect();
        bars.set(self.register(REQUEST_HEAD), &[end as u32]);
        Ok(Some(Request { id, opcode, words }))
    }

    /// The caller raises the vector.
    pub(super) fn reply(self, bars: &mut Bars, request: &Request, words: &[u32]) -> Result<()> {
        let len = 4 * words.len() as u32;
        let message = [&[len, VERSION | len, request.id, request.opcode], words].concat();
        let [head, mut tail] =
            [REPLY_HEAD, REPLY_TAIL].map(|it| bars.get(self.register(it)) as usize);
        // The driver has too few requests in flight to fill the ring.
        let unread = (tail + RING_BYTES - head) % RING_BYTES;
        ensure!(unread < RING_BYTES / 2, "the driver does not read channel {}", self.number);
        if tail + 4 * message.len() > RING_BYTES - 4 {
            bars.set((SRAM, self.ring(1) + tail), &[WRAP]);
            tail = 0;
        }
        bars.set((SRAM, self.ring(1) + tail), &message);
        bars.set(self.register(REPLY_TAIL), &[(tail + 4 * message.len()) as u32]);
        bars.set(self.register(INTERRUPT_FLAG), &[1]);
        Ok(())
    }

    fn register(self, offset: usize) -> Register {
        let (bar, start) = self.chip.mailbox.0;
        (bar, start + REGISTER_BYTES * self.number + offset)
    }

    fn ring(self, n: usize) -> usize {
        FIRST_RING + RING_BYTES * (2 * self.number + n)
    }
}
