//! What an instruction stream does to its buffers, found by following its shim descriptors.

mod check;
mod footprint;
mod shims;

use std::ops::Range;

use aie_hal::Bytes;

pub use self::check::{ArgumentFault, Binding, Role};
use self::footprint::Footprint;
pub(crate) use self::shims::StreamFault;

/// What a stream does to the buffers of a job. [`Instructions::reach`](crate::Instructions::reach)
/// computes it once.
#[derive(Debug, Default)]
pub struct Reach {
    arguments: Vec<ArgumentReach>,
    columns: u8,
    loads_pdi: bool,
}

/// What a stream does to one buffer.
#[derive(Debug, Default)]
pub struct ArgumentReach {
    reads: Footprint,
    writes: Footprint,
    /// A read starts before the stream has waited for anything since its first write.
    reads_first: bool,
    /// Its address goes into a descriptor that the design wrote, and the stream did not.
    is_opaque: bool,
    lacks_aperture: bool,
}

impl Reach {
    /// Each buffer in order, up to the last that the stream names.
    pub fn arguments(&self) -> &[ArgumentReach] {
        &self.arguments
    }

    /// Whether the stream loads a design itself.
    pub fn loads_pdi(&self) -> bool {
        self.loads_pdi
    }

    /// One more than the highest column that the stream names.
    pub fn columns(&self) -> u8 {
        self.columns
    }
}

impl ArgumentReach {
    /// The bytes that are read, in rising order. No two ranges touch.
    pub fn reads(&self) -> &[Range<u64>] {
        self.reads.ranges()
    }

    /// The bytes that are written, likewise.
    pub fn writes(&self) -> &[Range<u64>] {
        self.writes.ranges()
    }

    /// The least size of the buffer.
    pub fn end(&self) -> Bytes {
        Bytes(self.reads.end().max(self.writes.end()))
    }

    /// Whether the ranges are exact. They are not if the stream starts a descriptor that the
    /// design wrote, or has so many separate pieces that only their bounds are kept.
    pub fn is_exact(&self) -> bool {
        !self.is_opaque && self.reads.is_exact() && self.writes.is_exact()
    }

    /// Whether the host must add the aperture to the buffer's address, since neither the firmware
    /// nor the stream does.
    pub(crate) fn lacks_aperture(&self) -> bool {
        self.lacks_aperture
    }
}
