//! The rows that one ND_MEMCPY packet moves.

use crate::Bytes;

/// One of the three outer loops of an [`NdShape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Dimension {
    /// How many times the loop runs.
    pub count: u16,
    /// How many bytes each turn advances.
    pub stride: u16,
}

impl Dimension {
    /// A loop that runs once.
    pub const ONCE: Self = Self { count: 1, stride: 0 };
}

/// Contiguous rows in up to three nested loops. The fields are as wide as the packet's, so
/// nothing is cut off; [`crate::pattern`] turns larger patterns into several shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NdShape {
    /// The length of each row.
    pub row_bytes: u32,
    /// The loops, innermost first.
    pub outer: [Dimension; 3],
}

impl NdShape {
    /// A single row.
    #[inline]
    pub const fn linear(row_bytes: u32) -> Self {
        Self { row_bytes, outer: [Dimension::ONCE; 3] }
    }

    /// How many rows there are.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.outer.iter().map(|dimension| u64::from(dimension.count)).product()
    }

    /// The distance from the first byte to the end of the furthest row.
    #[inline]
    pub fn extent(&self) -> Bytes {
        let reach = |d: &Dimension| u64::from(d.count.saturating_sub(1)) * u64::from(d.stride);
        Bytes(u64::from(self.row_bytes) + self.outer.iter().map(reach).sum::<u64>())
    }

    /// Where each row starts, in the order that they move.
    pub fn row_offsets(&self) -> impl Iterator<Item = Bytes> + Clone + use<> {
        let steps = |d: Dimension| (0..u64::from(d.count)).map(move |n| n * u64::from(d.stride));
        let [inner, middle, outer] = self.outer;
        steps(outer).flat_map(move |a| {
            steps(middle).flat_map(move |b| steps(inner).map(move |c| Bytes(a + b + c)))
        })
    }
}
