//! The slots, indices and doorbell of one queue, without any policy.

use super::{Header, Packet, bram};
use crate::mem::{View, fence};

/// Why a packet could not be submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum QueueError {
    /// The ring was still full when the wait ended.
    #[error("the queue stayed full: packet {oldest} has not left its slot")]
    Full {
        /// The index of the packet in the first slot that is needed.
        oldest: u64,
    },
    /// The batch is empty, or larger than the ring or its reservation.
    #[error("a batch of {packets} packets does not fit 1 to {slots} slots")]
    BatchSize {
        /// The size of the batch.
        packets: usize,
        /// The room that there is.
        slots: u32,
    },
    /// The device reports a read index that it cannot have reached: it is gone, or was restarted.
    #[error("the queue's read index is {read:#x}, but {published} packets were published")]
    BadReadIndex {
        /// What the device reports.
        read: u64,
        /// How many packets lie under the doorbell.
        published: u64,
    },
    /// The ring's size is not a power of two.
    #[error("a ring cannot have {0} slots")]
    RingSize(u32),
    /// There is no such queue, or the mapping is too short or misaligned for it.
    #[error("the mapped memory holds no queue {0}")]
    NoSuchQueue(usize),
}

/// Raw access to one queue. A [`Ring`](super::Ring) drives it, and must be its only producer.
///
/// Indices count packets since the queue was made; packet `index` lies in slot `index % slots`.
pub trait RawQueue {
    /// The number of slots.
    fn slots(&self) -> u32;

    /// The index of the next packet to be published. It is asked once.
    fn write_index(&self) -> u64;

    /// How many packets the device has retired. Later reads see their replies.
    fn read_index(&self) -> u64;

    /// Stores all of `packet`, whose header is [`Header::INVALID`].
    fn write_body(&self, index: u64, packet: &Packet);

    /// Stores the header alone.
    fn write_header(&self, index: u64, header: Header);

    /// Loads one of the eight words of a slot.
    fn read_word(&self, index: u64, word: usize) -> u64;

    /// Tells the device that all packets up to and including `last` are ready, after every
    /// earlier write to the ring and the heap.
    fn ring_doorbell(&self, last: u64);

    /// The slots, if they lie in this address space.
    fn memory(&self) -> Option<View<'_>> {
        None
    }
}

#[cfg(any(test, feature = "std"))]
impl<Q: RawQueue + ?Sized> RawQueue for std::boxed::Box<Q> {
    fn slots(&self) -> u32 {
        (**self).slots()
    }

    fn write_index(&self) -> u64 {
        (**self).write_index()
    }

    fn read_index(&self) -> u64 {
        (**self).read_index()
    }

    fn write_body(&self, index: u64, packet: &Packet) {
        (**self).write_body(index, packet);
    }

    fn write_header(&self, index: u64, header: Header) {
        (**self).write_header(index, header);
    }

    fn read_word(&self, index: u64, word: usize) -> u64 {
        (**self).read_word(index, word)
    }

    fn ring_doorbell(&self, last: u64) {
        (**self).ring_doorbell(last);
    }

    fn memory(&self) -> Option<View<'_>> {
        (**self).memory()
    }
}

/// A queue in mapped board memory.
#[derive(Clone, Copy, Debug)]
pub struct MappedQueue<'m> {
    descriptor: View<'m>,
    ring: View<'m>,
    doorbell: View<'m>,
    heap: View<'m>,
}

impl<'m> MappedQueue<'m> {
    /// Takes over queue number `queue` of the board whose BAR 2 is `control`, with `heap`, the
    /// start of BAR 0, as its heap. It carries on from the indices that it finds.
    ///
    /// Queue 0 has no heap of its own: it borrows that of queue 1. Neither view can be checked. If
    /// `heap` starts elsewhere, the firmware reads and writes the wrong bytes.
    ///
    /// # Errors
    /// If the board has no such queue, or `control` is too short to hold it.
    pub fn open(control: View<'m>, heap: View<'m>, queue: usize) -> Result<Self, QueueError> {
        let missing = QueueError::NoSuchQueue(queue);
        if queue >= bram::QUEUES {
            return Err(missing);
        }
        let page = |offset: usize| control.slice(offset, bram::PAGE).map_err(|_| missing);
        let pages = [bram::descriptor(queue), bram::ring(queue), bram::doorbell(queue)].map(page);
        let queue_in_pages =
            Self::from_pages(pages[0]?, pages[1]?, pages[2]?, heap).ok_or(missing)?;
        if queue != 0 {
            control.store(bram::csr::heap(queue), heap.address().0).map_err(|_| missing)?;
        }
        Ok(queue_in_pages)
    }

    /// Takes over a queue whose parts a driver has mapped one by one, and whose heap address it
    /// has set. `None` if a part is too short or misaligned.
    pub fn from_pages(
        descriptor: View<'m>,
        ring: View<'m>,
        doorbell: View<'m>,
        heap: View<'m>,
    ) -> Option<Self> {
        let parts = [(descriptor, bram::PAGE), (ring, bram::PAGE), (doorbell, 8), (heap, 8)];
        if parts.iter().any(|(part, len)| part.len() < *len || part.address().0 % 8 != 0) {
            return None;
        }
        // The vendor's firmware leaves the size unset, and then never wraps.
        descriptor.store(bram::descriptor::SIZE, bram::SLOTS).ok()?;
        Some(Self { descriptor, ring, doorbell, heap })
    }

    fn slot(index: u64) -> usize {
        (index % u64::from(bram::SLOTS)) as usize * Packet::BYTES
    }
}

// `from_pages` checked sizes and alignment, so no access here fails.
impl RawQueue for MappedQueue<'_> {
    fn slots(&self) -> u32 {
        bram::SLOTS
    }

    fn memory(&self) -> Option<View<'_>> {
        Some(self.ring)
    }

    fn write_index(&self) -> u64 {
        self.doorbell.load(0).unwrap_or(u64::MAX).wrapping_add(1)
    }

    fn read_index(&self) -> u64 {
        let index = self.descriptor.load(bram::descriptor::READ_INDEX).unwrap_or(u64::MAX);
        fence();
        index
    }

    fn write_body(&self, index: u64, packet: &Packet) {
        for (n, &word) in packet.0.iter().enumerate() {
            let _ = self.ring.store(Self::slot(index) + 8 * n, word);
        }
    }

    fn write_header(&self, index: u64, header: Header) {
        let _ = self.ring.store(Self::slot(index), header.0);
    }

    fn read_word(&self, index: u64, word: usize) -> u64 {
        self.ring.load(Self::slot(index) + 8 * (word % 8)).unwrap_or(u64::MAX)
    }

    fn ring_doorbell(&self, last: u64) {
        // The next host may be the vendor's, which starts from the write index.
        let _ = self.descriptor.store(bram::descriptor::WRITE_INDEX, last.wrapping_add(1));
        fence();
        // The BARs are separate bus targets, so the doorbell could overtake writes to the heap,
        // signals included. A read from the heap drains them.
        let _ = self.heap.load::<u64>(0);
        let _ = self.doorbell.store(0, last);
    }
}
