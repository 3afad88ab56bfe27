//! A buffer descriptor as plain data, for every generation and kind of tile.

use core::fmt;

use crate::{Bytes, DeviceAddr};

/// Where a descriptor's buffer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Address {
    /// In a core tile, an offset in its memory. In a memory tile, an offset in the memories of its
    /// west neighbour, itself (from [`Address::MEMORY_TILE_OWN`]) and its east neighbour.
    Local(Bytes),
    /// In a shim, an address outside the array.
    External(DeviceAddr),
}

impl Address {
    /// The local address at which a memory tile finds its own memory.
    pub const MEMORY_TILE_OWN: Bytes = Bytes(0x8_0000);

    /// The address in bytes, of whichever kind.
    #[inline]
    pub const fn raw(self) -> u64 {
        match self {
            Self::Local(Bytes(address)) | Self::External(DeviceAddr(address)) => address,
        }
    }
}

/// A lock that a descriptor acquires before its transfer, or releases after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct LockUse {
    /// The lock, as [`Lock::dma_id`](crate::tile::Lock::dma_id) numbers it.
    pub lock: u8,
    /// As for [`Lock::acquire`](crate::tile::Lock::acquire) and
    /// [`Lock::release`](crate::tile::Lock::release).
    pub value: Option<i8>,
}

/// The header that goes in front of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PacketHeader {
    /// What switches route by, 0 to 31.
    pub id: u8,
    /// The packet type, 0 to 7, which is for the receiver.
    pub kind: u8,
}

/// How a shim's transfers appear on the AXI bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Axi {
    /// The stream id for an IOMMU, 0 to 15.
    pub smid: u8,
    /// 128-bit beats per burst: 4, 8 or 16, and on AIE2P also 32.
    pub burst_beats: u8,
    /// Quality of service, 0 to 15.
    pub qos: u8,
    /// The AxCACHE bits.
    pub cache: u8,
    /// Whether accesses are marked secure.
    pub secure: bool,
}

impl Axi {
    /// What AMD's firmware gives the VCK5000's shims: secure bursts of 16 beats.
    pub const VCK5000: Self = Self { secure: true, ..Self::burst(16) };

    /// Bursts of `beats`, and everything else zero.
    #[inline]
    pub const fn burst(beats: u8) -> Self {
        Self { smid: 0, burst_beats: beats, qos: 0, cache: 0, secure: false }
    }
}

/// One loop of a descriptor's address pattern, from AIE2 on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Dimension {
    /// Words from one step to the next; at least 1.
    pub stride: u32,
    /// Steps before the next dimension moves. 0 means never, which the hardware's outermost
    /// dimension demands.
    pub wrap: u32,
}

/// An offset that moves on each time the descriptor has run, from AIE2 on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Iteration {
    /// Words from one run to the next; at least 1.
    pub stride: u32,
    /// Runs before the offset returns to zero, 1 to 64.
    pub wrap: u8,
    /// The run to begin with, 0 to 63.
    pub current: u8,
}

/// Steps of padding that a memory tile sends around one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Padding {
    /// Steps before the data.
    pub before: u8,
    /// Steps after it.
    pub after: u8,
}

/// One of the two counters of an AIE1 core tile. Word `n` of a transfer lies at the sum over both
/// of `n / increment % wrap * offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Axis {
    /// Words per step, 0 to 8191.
    pub offset: u16,
    /// Steps before the counter returns to zero, 1 to 256.
    pub wrap: u16,
    /// Words moved between steps, 1 to 256.
    pub increment: u16,
}

impl Axis {
    /// The X and Y that give consecutive addresses.
    pub const LINEAR: [Self; 2] = [
        Self { offset: 1, wrap: 256, increment: 1 },
        Self { offset: 256, wrap: 256, increment: 256 },
    ];
}

/// A second buffer of the same length, with which an AIE1 core tile's descriptor alternates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BufferB {
    /// Its offset in the tile's memory.
    pub address: Bytes,
    /// The lock to acquire before using it.
    pub acquire: Option<LockUse>,
    /// The lock to release afterwards, which must be the same.
    pub release: Option<LockUse>,
}

/// Lets an AIE1 core tile move to the next descriptor after part of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Interleave {
    /// Whether to begin in buffer B.
    pub on_b: bool,
    /// Words per turn, 1 to 256.
    pub count: u16,
    /// The word to begin with, 0 to 8191.
    pub current: u16,
}

/// One transfer: a buffer, how to walk it, its locks and what comes next.
///
/// Any values may be set. They are checked against a tile when the descriptor is written to one
/// of its [`Slot`](crate::tile::Slot)s, and a feature that the tile lacks is refused there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[must_use]
pub struct Descriptor {
    /// Where the buffer starts: a multiple of 4, and of 16 in an AIE1 shim.
    pub address: Address,
    /// How much to move: a multiple of 4.
    pub length: Bytes,
    /// Whether a channel may run it.
    pub valid: bool,
    /// The slot to run next.
    pub next: Option<u8>,
    /// The lock to acquire first.
    pub acquire: Option<LockUse>,
    /// The lock to release at the end. On AIE1 it must be the one acquired.
    pub release: Option<LockUse>,
    /// The packet header to send first.
    pub packet: Option<PacketHeader>,
    /// Shims: bus attributes. `None` is [`Axi::burst`] of 4.
    pub axi: Option<Axi>,
    /// From AIE2 on: the address pattern, innermost first. Only memory tiles have the fourth.
    /// `None` is a stride of 1 without a wrap.
    pub dimensions: [Option<Dimension>; 4],
    /// From AIE2 on: an offset that moves with each run.
    pub iteration: Option<Iteration>,
    /// Memory tiles: padding for each dimension, innermost first.
    pub padding: [Option<Padding>; 3],
    /// From AIE2 on, except in shims: whether the stream is compressed.
    pub compression: bool,
    /// From AIE2 on: the descriptor that an out-of-order receiver is to use.
    pub out_of_order_id: Option<u8>,
    /// From AIE2 on: whether to leave TLAST off the last word.
    pub suppress_tlast: bool,
    /// AIE1 core tiles: the X and Y counters. `None` is [`Axis::LINEAR`].
    pub axes: Option<[Axis; 2]>,
    /// AIE1 core tiles: a second buffer.
    pub buffer_b: Option<BufferB>,
    /// AIE1 core tiles: use the buffer as a FIFO with this counter, 0 or 1.
    pub fifo_counter: Option<u8>,
    /// AIE1 core tiles: interleaving.
    pub interleave: Option<Interleave>,
}

impl Descriptor {
    /// A valid, linear descriptor for a core tile or a memory tile. See [`Address::Local`].
    #[inline]
    pub const fn local(address: Bytes, length: Bytes) -> Self {
        Self::new(Address::Local(address), length)
    }

    /// A valid, linear descriptor for a shim. Writing it to one is `unsafe`.
    #[inline]
    pub const fn external(address: DeviceAddr, length: Bytes) -> Self {
        Self::new(Address::External(address), length)
    }

    #[inline]
    const fn new(address: Address, length: Bytes) -> Self {
        Self {
            address,
            length,
            valid: true,
            next: None,
            acquire: None,
            release: None,
            packet: None,
            axi: None,
            dimensions: [None; 4],
            iteration: None,
            padding: [None; 3],
            compression: false,
            out_of_order_id: None,
            suppress_tlast: false,
            axes: None,
            buffer_b: None,
            fifo_counter: None,
            interleave: None,
        }
    }

    /// Acquires `lock` with `value` before the transfer.
    #[inline]
    pub const fn acquiring(mut self, lock: u8, value: i8) -> Self {
        self.acquire = Some(LockUse { lock, value: Some(value) });
        self
    }

    /// Releases `lock` with `value` after the transfer.
    #[inline]
    pub const fn releasing(mut self, lock: u8, value: i8) -> Self {
        self.release = Some(LockUse { lock, value: Some(value) });
        self
    }

    /// Goes on to the descriptor in slot `next`.
    #[inline]
    pub const fn then(mut self, next: u8) -> Self {
        self.next = Some(next);
        self
    }

    /// Sends the data as a packet.
    #[inline]
    pub const fn with_packet(mut self, header: PacketHeader) -> Self {
        self.packet = Some(header);
        self
    }

    /// Sets a shim's bus attributes.
    #[inline]
    pub const fn with_axi(mut self, axi: Axi) -> Self {
        self.axi = Some(axi);
        self
    }

    /// Sets the address pattern, innermost dimension first.
    #[inline]
    pub fn with_dimensions<const N: usize>(mut self, dimensions: [Dimension; N]) -> Self {
        const { assert!(N <= 4, "no descriptor has more than four dimensions") };
        self.dimensions = core::array::from_fn(|n| dimensions.get(n).copied());
        self
    }
}

impl fmt::Display for LockUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lock {}", self.lock)?;
        self.value.map_or(Ok(()), |value| write!(f, " with {value}"))
    }
}

/// Shows the buffer and each feature in use, on one line.
impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! show {
            ($items:expr, $item:pat => $($format:tt)*) => {
                IntoIterator::into_iter($items).try_for_each(|$item| write!(f, $($format)*))?
            };
        }
        write!(f, "{} at {:#x}", self.length, self.address.raw())?;
        show!(self.dimensions.iter().flatten(), d => ", stride {} wrap {}", d.stride, d.wrap);
        show!(self.axes.iter().flatten(), a => ", axis {} x {} every {}", a.offset, a.wrap, a.increment);
        show!(self.padding.iter().flatten(), p => ", pad {}+{}", p.before, p.after);
        show!(self.iteration, i => ", iteration {} of {} stride {}", i.current, i.wrap, i.stride);
        show!(self.acquire, lock => ", acquires {lock}");
        show!(self.release, lock => ", releases {lock}");
        if let Some(b) = self.buffer_b {
            write!(f, ", buffer B at {:#x}", b.address.0)?;
            show!(b.acquire, lock => ", B acquires {lock}");
            show!(b.release, lock => ", B releases {lock}");
        }
        show!(self.packet, p => ", packet id {} type {}", p.id, p.kind);
        show!(self.out_of_order_id, id => ", out-of-order id {id}");
        show!(self.fifo_counter, counter => ", FIFO counter {counter}");
        show!(self.interleave, i => ", interleaves {} words", i.count);
        show!(self.axi, axi => ", bursts of {}", axi.burst_beats);
        show!(self.compression.then_some(()), () => ", compressed");
        show!(self.suppress_tlast.then_some(()), () => ", no TLAST");
        show!(self.next, next => ", then descriptor {next}");
        show!((!self.valid).then_some(()), () => ", not valid");
        Ok(())
    }
}
