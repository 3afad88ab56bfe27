//! Where things lie in the memory that host and firmware share. All offsets count bytes.
//!
//! The layout is the vendor's. Fields marked *ours* lie in space that its firmware leaves alone.

/// How much of BAR 2 is decoded.
pub const SIZE: usize = 0x2_0000;
/// How many queues there are.
pub const QUEUES: usize = 7;
/// The queue that is kept for an observer. Our firmware lets it change nothing.
pub const OBSERVER_QUEUE: usize = QUEUES - 1;
/// How many packets a ring holds at most.
pub const SLOTS: u32 = 64;
/// The size of a queue's descriptor, ring and doorbell page.
pub const PAGE: usize = 0x1000;
/// The pages between the rings and the doorbells. The vendor's layout sets them aside for heaps,
/// but no firmware uses them, so hosts may.
pub const SPARE: core::ops::Range<usize> = ring(QUEUES)..doorbell(0);
/// The device address of the first byte of the VCK5000's BAR 0.
pub const DRAM_BASE: crate::DeviceAddr = crate::DeviceAddr(0x8_0000_0000);
/// The size of BAR 0, and of a queue's heap until a packet sets another.
pub const DRAM_SIZE: crate::Bytes = crate::Bytes(8 << 30);

/// The offset of `queue`'s descriptor; see [`mod@descriptor`].
#[inline]
pub const fn descriptor(queue: usize) -> usize {
    0x1000 + PAGE * queue
}

/// The offset of `queue`'s ring.
#[inline]
pub const fn ring(queue: usize) -> usize {
    0x8000 + PAGE * queue
}

/// The offset of `queue`'s doorbell: a u64 with the index of the last published packet, or all
/// ones before the first.
#[inline]
pub const fn doorbell(queue: usize) -> usize {
    0x1_6000 + PAGE * queue
}

/// The first page, which describes the rest.
pub mod csr {
    /// u32: 1. All ones means that the board is gone.
    pub const VERSION: usize = 0x00;
    /// u32: the number of queues.
    pub const QUEUES: usize = 0x04;
    /// u32: the slots in a ring.
    pub const SLOTS: usize = 0x08;
    /// Four u32: the chip's serial number.
    pub const DNA: usize = 0x1A8;
    /// u64, *ours*: not zero, and different after each boot.
    pub const BOOT_ID: usize = 0x200;
    /// u32, *ours*: [`PL_DMA_MARK`] once a packet has used the DMA in the programmable logic.
    /// Boot keeps it, and touches that engine only if it is set: not every platform has one.
    pub const PL_DMA_USED: usize = 0x208;
    /// The value that sets [`PL_DMA_USED`].
    pub const PL_DMA_MARK: u32 = u32::from_le_bytes(*b"PDMA");
    /// u32, *ours*: [`STOPPED_MARK`] once the firmware has panicked or faulted. Boot clears it,
    /// and so does the vendor's, which zeroes this word and never uses it.
    pub const STOPPED: usize = 0xC0;
    /// The value that makes [`STOPPED_TEXT`] valid. It is stored after the text.
    pub const STOPPED_MARK: u32 = u32::from_le_bytes(*b"STOP");
    /// *Ours*: where and why it stopped, as UTF-8 padded with zeros.
    pub const STOPPED_TEXT: usize = 0x408;
    /// The size of [`STOPPED_TEXT`].
    pub const STOPPED_TEXT_BYTES: usize = 248;

    /// u64: the host address at which `queue`'s heap starts, or zero. The host writes it.
    #[inline]
    pub const fn heap(queue: usize) -> usize {
        0x30 + 8 * queue
    }
}

/// Fields of a queue's descriptor.
pub mod descriptor {
    /// u64: the ring's address. Nobody uses it to find the ring.
    pub const RING: usize = 8;
    /// u32: the slots in use. The host writes it.
    pub const SIZE: usize = 24;
    /// u64: how many slots the host has reserved. The firmware never reads it.
    pub const WRITE_INDEX: usize = 56;
    /// u64: how many packets the firmware has retired.
    pub const READ_INDEX: usize = 128;
    /// u32, *ours*: the queue's first failure as a [`Status`](crate::aql::Status), until the host
    /// zeroes it.
    pub const FAILURE: usize = 0x200;
    /// u64, *ours*: the index of the packet that failed so.
    pub const FAILURE_INDEX: usize = 0x208;
}

/// Fields of a signal, which lies in the heap.
pub mod signal {
    /// Its size and alignment.
    pub const SIZE: usize = 64;
    /// i64: 1 for a signal that packets may name.
    pub const KIND: usize = 0;
    /// i64: the value.
    pub const VALUE: usize = 8;
    /// u32, *ours*: the first failure as a [`Status`](crate::aql::Status).
    pub const STATUS: usize = 28;
    /// u64: the tick at which the packet started, when timing is on.
    pub const START: usize = 32;
    /// u64: the tick at which it ended.
    pub const END: usize = 40;
}
