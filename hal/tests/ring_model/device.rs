//! A queue whose memory is as weakly ordered as `loom` can make it, and the device that serves it.

use aie_hal::aql::{Header, Packet, PacketType, RawQueue};
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::sync::atomic::{AtomicU64, fence};
use loom::sync::{Arc, Mutex};

/// The header, the return field and the first operand.
const WORDS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Device(Arc<Memory>);

#[derive(Debug)]
struct Memory {
    slots: Vec<[AtomicU64; WORDS]>,
    doorbell: AtomicU64,
    read_index: AtomicU64,
    served: Mutex<Vec<u64>>,
    /// Not a `loom` atomic, so that checking the doorbell adds no ordering.
    highest_doorbell: std::sync::atomic::AtomicU64,
}

pub(crate) fn answer(tag: u64) -> u64 {
    tag + 100
}

impl Device {
    pub(crate) fn new(slots: usize, start: u64) -> Self {
        Self(Arc::new(Memory {
            slots: (0..slots).map(|_| [1, 0, 0].map(AtomicU64::new)).collect(),
            doorbell: AtomicU64::new(start.wrapping_sub(1)),
            read_index: AtomicU64::new(start),
            served: Mutex::default(),
            highest_doorbell: start.into(),
        }))
    }

    /// Runs every packet under the doorbell, each of which must be whole.
    pub(crate) fn serve(&self) {
        let mut served = self.0.served.lock().unwrap();
        let end = self.0.doorbell.load(Relaxed).wrapping_add(1);
        fence(Acquire);
        for index in self.0.read_index.load(Relaxed)..end {
            let [header, reply, tag] = self.slot(index);
            match Header(header.load(Relaxed) as u16).packet_type() {
                Some(PacketType::AgentDispatch) => {
                    let tag = tag.load(Relaxed);
                    served.push(tag);
                    reply.store(answer(tag), Relaxed);
                }
                other => assert_eq!(other, Some(PacketType::BarrierAnd)),
            }
            header.store(Header::INVALID.0.into(), Relaxed);
            self.0.read_index.store(index + 1, Release);
        }
    }

    pub(crate) fn served(&self) -> Vec<u64> {
        self.0.served.lock().unwrap().clone()
    }

    pub(crate) fn vanish(&self) {
        self.0.read_index.store(u64::MAX, Relaxed);
    }

    fn slot(&self, index: u64) -> &[AtomicU64; WORDS] {
        &self.0.slots[index as usize % self.0.slots.len()]
    }
}

impl RawQueue for Device {
    fn slots(&self) -> u32 {
        self.0.slots.len() as u32
    }

    fn write_index(&self) -> u64 {
        self.0.doorbell.load(Relaxed).wrapping_add(1)
    }

    fn read_index(&self) -> u64 {
        self.0.read_index.load(Acquire)
    }

    fn write_body(&self, index: u64, packet: &Packet) {
        assert_eq!(packet.header(), Header::INVALID);
        for (word, &value) in self.slot(index).iter().zip(&packet.0) {
            word.store(value, Relaxed);
        }
    }

    fn write_header(&self, index: u64, header: Header) {
        self.slot(index)[0].store(header.0.into(), Relaxed);
    }

    fn read_word(&self, index: u64, word: usize) -> u64 {
        self.slot(index).get(word).map_or(0, |word| word.load(Relaxed))
    }

    fn ring_doorbell(&self, last: u64) {
        self.0.doorbell.store(last, Release);
        assert!(self.0.highest_doorbell.swap(last + 1, Relaxed) <= last, "the doorbell fell");
    }
}
