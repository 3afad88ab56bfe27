//! Functions that fill and copy memory. They need [`Features::FILL_COPY`](super::Features).
//!
//! Each is one packet, whatever its size or alignment. The firmware checks every operand before it
//! writes a byte, then works in slices between which it serves the other queues.

use core::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use super::Command;
use crate::aql::{AgentDispatch, Status};
use crate::image::{
    AddressMode, ImageError, Pieces, Region, StridedCopy, Strides, Tiling, TilingSpec,
};
use crate::{Bytes, HostAddr};

/// What [`Fill`] repeats. Make one from a `u8`, `u16`, `u32` or `u64`; it is stored little endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct FillPattern(u64);

macro_rules! patterns {
    ($($int:ty),*) => {$(
        impl From<$int> for FillPattern {
            #[inline]
            fn from(value: $int) -> Self {
                Self(u64::from(value) * (u64::MAX / u64::from(<$int>::MAX)))
            }
        }
    )*};
}

patterns!(u8, u16, u32, u64);

impl FillPattern {
    /// The eight bytes that lie `offset` bytes into a fill.
    #[inline]
    pub const fn at(self, offset: Bytes) -> [u8; 8] {
        self.0.rotate_right(8 * (offset.0 % 8) as u32).to_le_bytes()
    }
}

/// Repeats a pattern over a range. The pattern starts at the range's first byte, and its last
/// repeat may be cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Fill {
    /// The first byte.
    pub target: HostAddr,
    /// How many there are.
    pub len: Bytes,
    /// What they become.
    pub pattern: FillPattern,
}

impl Command for Fill {
    const FUNCTION: u16 = 0x210;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.target.0, self.pattern.0, self.len.0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [target, pattern, len, _] = call.args;
        Ok(Self { target: HostAddr(target), len: Bytes(len), pattern: FillPattern(pattern) })
    }
}

/// Copies a range. The two sides may overlap, as for `memmove`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CopyBytes {
    /// The first byte written.
    pub target: HostAddr,
    /// The first byte read.
    pub source: HostAddr,
    /// How many there are.
    pub len: Bytes,
}

impl Command for CopyBytes {
    const FUNCTION: u16 = 0x211;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.target.0, self.source.0, self.len.0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [target, source, len, _] = call.args;
        Ok(Self { target: HostAddr(target), source: HostAddr(source), len: Bytes(len) })
    }
}

/// Carries out a [`Plan`], which is too large for the packet and lies in the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CopyPlanned {
    /// What the plan's target offsets count from.
    pub target: HostAddr,
    /// What its source offsets count from.
    pub source: HostAddr,
    /// The result of [`Plan::to_bytes`]. It is read once, when the packet starts.
    pub plan: HostAddr,
}

impl Command for CopyPlanned {
    const FUNCTION: u16 = 0x212;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.target.0, self.source.0, self.plan.0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [target, source, plan, _] = call.args.map(HostAddr);
        Ok(Self { target, source, plan })
    }
}

/// A copy in many pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Plan {
    /// Rows in slices. The sides may overlap if their pitches are equal.
    Region(StridedCopy),
    /// From an image to a stream of tiles. The sides must not overlap.
    Gather(Tiling),
    /// From a stream of tiles to an image. The sides must not overlap.
    Scatter(Tiling),
}

/// A plan in memory. Fields that its kind does not use are zero.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Stored {
    kind: u32,
    texel_size: u32,
    /// Offset, row pitch and slice pitch of a region's source, or of a tiling's image.
    first: [u64; 3],
    /// Those of a region's target.
    second: [u64; 3],
    row_bytes: u64,
    /// Texels, rows and slices.
    extent: [u32; 3],
    region: [[u32; 3]; 2],
    tile: [u32; 2],
    halo: [u32; 2],
    address: [u16; 2],
    reserved: [u32; 2],
}

impl Plan {
    /// The size of a plan in memory.
    pub const BYTES: usize = size_of::<Stored>();

    const REGION: u32 = 1;
    const GATHER: u32 = 2;
    const SCATTER: u32 = 3;

    /// The offsets that may be read, and those that may be written.
    pub fn spans(&self) -> [Range<Bytes>; 2] {
        let image = |tiling: &Tiling| tiling.spec.strides.offset..tiling.image_size;
        match self {
            Self::Region(copy) => {
                [copy.source.offset..copy.source_size(), copy.target.offset..copy.target_size()]
            }
            Self::Gather(tiling) => [image(tiling), Bytes(0)..tiling.stream_size()],
            Self::Scatter(tiling) => [Bytes(0)..tiling.stream_size(), image(tiling)],
        }
    }

    /// The pieces, for a source and a target at these two places in one address space. Move each
    /// as by `memmove`, in this order.
    ///
    /// # Errors
    /// If the sides overlap in a way that the plan does not allow, or overflow the address space.
    pub fn pieces(&self, source: u64, target: u64) -> Result<Pieces, ImageError> {
        match self {
            Self::Region(copy) => copy.pieces_at(source, target),
            Self::Gather(tiling) => tiling.check_apart(source, target).map(|()| tiling.gather()),
            Self::Scatter(tiling) => tiling.check_apart(target, source).map(|()| tiling.scatter()),
        }
    }

    /// The plan as it lies in memory.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let words = |side: Strides| [side.offset.0, side.row_pitch.0, side.slice_pitch.0];
        let tiles = |kind, spec: &TilingSpec| Stored {
            kind,
            texel_size: spec.texel_size,
            first: words(spec.strides),
            extent: spec.extent,
            region: [spec.region.origin, spec.region.extent],
            tile: spec.tile,
            halo: spec.halo,
            address: spec.address.map(|mode| mode as u16),
            ..Stored::default()
        };
        transmute!(match self {
            Self::Region(copy) => Stored {
                kind: Self::REGION,
                first: words(copy.source),
                second: words(copy.target),
                row_bytes: copy.row.0,
                extent: [0, copy.rows, copy.slices],
                ..Stored::default()
            },
            Self::Gather(tiling) => tiles(Self::GATHER, &tiling.spec),
            Self::Scatter(tiling) => tiles(Self::SCATTER, &tiling.spec),
        })
    }

    /// The plan that `bytes` hold, checked as its constructors would.
    ///
    /// # Errors
    /// [`Status::MALFORMED`].
    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Result<Self, Status> {
        let stored: Stored = transmute!(bytes);
        let side = |words: [u64; 3]| {
            let [offset, row_pitch, slice_pitch] = words.map(Bytes);
            Strides { offset, row_pitch, slice_pitch }
        };
        let tiling = || {
            let mode = |axis: usize| AddressMode::ALL.get(usize::from(stored.address[axis]));
            let spec = TilingSpec {
                strides: side(stored.first),
                extent: stored.extent,
                texel_size: stored.texel_size,
                region: Region::new(stored.region[0], stored.region[1]),
                tile: stored.tile,
                halo: stored.halo,
                address: [*mode(0)?, *mode(1)?],
            };
            spec.check().ok()
        };
        let plan = match stored.kind {
            Self::REGION => {
                let [_, rows, slices] = stored.extent;
                let (source, target) = (side(stored.first), side(stored.second));
                let copy = StridedCopy::new(source, target, Bytes(stored.row_bytes), rows, slices);
                copy.ok().map(Self::Region)
            }
            Self::GATHER => tiling().map(Self::Gather),
            Self::SCATTER => tiling().map(Self::Scatter),
            _ => None,
        };
        plan.ok_or(Status::MALFORMED)
    }
}
