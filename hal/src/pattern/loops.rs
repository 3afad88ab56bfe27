//! A pattern in its simplest form, independent of any engine.

use crate::Bytes;
use crate::tile::TileKind;

/// Why a pattern is not valid, or cannot be run by an engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PatternError {
    /// There is not one stride for each size.
    #[error("{sizes} sizes were given, but {strides} strides")]
    Rank {
        /// How many sizes.
        sizes: usize,
        /// How many strides.
        strides: usize,
    },
    /// A size, or the element, is zero.
    #[error("the pattern moves nothing: a size is zero")]
    Empty,
    /// The amount moved or the furthest address does not fit in 64 bits.
    #[error("the pattern's size or reach overflows 64 bits")]
    Overflow,
    /// A contiguous run is not whole words.
    #[error("DMA moves whole 4-byte words, but the pattern's contiguous runs are {0} long")]
    PartialWord(Bytes),
    /// A loop steps to addresses at which the engine cannot start.
    #[error("a stride of {stride} is not a multiple of {alignment}, as this DMA engine needs")]
    Stride {
        /// The loop's stride.
        stride: Bytes,
        /// What the engine needs.
        alignment: Bytes,
    },
    /// The first element is at an address at which the engine cannot start.
    #[error("a start at {offset} is not a multiple of {alignment}, as this DMA engine needs")]
    Start {
        /// Where the pattern starts.
        offset: Bytes,
        /// What the engine needs.
        alignment: Bytes,
    },
    /// The pattern ends past the addresses that the engine has.
    #[error("the pattern ends at {end}, but this DMA engine reaches only {limit}")]
    OutOfReach {
        /// The end of the furthest element.
        end: Bytes,
        /// The size of the engine's address space.
        limit: Bytes,
    },
    /// The chip has no such tiles, or they have no DMA engine.
    #[error("this chip has no {0} with a DMA engine")]
    NoDma(TileKind),
}

/// One loop. The stride is in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Axis {
    pub(super) count: u64,
    pub(super) stride: u64,
}

impl Axis {
    pub(super) const ONCE: Self = Self { count: 1, stride: 0 };
}

/// Loops, innermost first. Each runs at least twice and their product fits 64 bits, so no pattern
/// has more.
pub(super) type Axes = heapless::Vec<Axis, 64>;

/// The offset of turn `turn` of the nest `axes`.
pub(super) fn offset_of(axes: &[Axis], mut turn: u64) -> u64 {
    let mut offset = 0;
    for axis in axes {
        offset += turn % axis.count * axis.stride;
        turn /= axis.count;
    }
    offset
}

/// How many turns the nest `axes` makes.
pub(super) fn turns(axes: &[Axis]) -> u64 {
    axes.iter().map(|axis| axis.count).product()
}

/// The order in which a transfer visits the elements of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub(super) start: u64,
    /// The length of each contiguous run, in bytes.
    pub(super) run: u64,
    pub(super) axes: Axes,
    /// From `start` to the end of the furthest run.
    reach: u64,
}

impl Pattern {
    /// Nested loops over elements of `element` bytes each, outermost first as in NumPy.
    ///
    /// Strides count elements. One of zero repeats the loops inside it.
    ///
    /// # Errors
    /// If sizes and strides differ in number, a size is zero, or a total passes 64 bits.
    pub fn new(element: Bytes, sizes: &[usize], strides: &[usize]) -> Result<Self, PatternError> {
        if sizes.len() != strides.len() {
            return Err(PatternError::Rank { sizes: sizes.len(), strides: strides.len() });
        }
        if element.0 == 0 || sizes.contains(&0) {
            return Err(PatternError::Empty);
        }
        Self::merged(element.0, sizes, strides).ok_or(PatternError::Overflow)
    }

    /// As [`new`](Self::new), for elements of type `T`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn of<T>(sizes: &[usize], strides: &[usize]) -> Result<Self, PatternError> {
        Self::new(Bytes(size_of::<T>() as u64), sizes, strides)
    }

    /// `len` consecutive bytes.
    ///
    /// # Errors
    /// If `len` is zero.
    pub fn contiguous(len: Bytes) -> Result<Self, PatternError> {
        Self::new(len, &[], &[])
    }

    fn merged(element: u64, sizes: &[usize], strides: &[usize]) -> Option<Self> {
        let mut pattern = Self { start: 0, run: element, axes: Axes::new(), reach: element };
        let mut size = element;
        for (&count, &stride) in sizes.iter().zip(strides).rev().filter(|&(&count, _)| count > 1) {
            let (count, stride) = (count as u64, element.checked_mul(stride as u64)?);
            size = size.checked_mul(count)?;
            pattern.reach = pattern.reach.checked_add(stride.checked_mul(count - 1)?)?;
            match pattern.axes.last_mut() {
                None if stride == pattern.run => pattern.run *= count,
                Some(inner) if inner.stride.checked_mul(inner.count) == Some(stride) => {
                    inner.count *= count;
                }
                _ => pattern.axes.push(Axis { count, stride }).ok()?,
            }
        }
        Some(pattern)
    }

    /// The same loops, starting `offset` further into the buffer.
    ///
    /// # Errors
    /// If the pattern's reach then passes 64 bits.
    pub fn offset_by(self, offset: Bytes) -> Result<Self, PatternError> {
        self.extent().0.checked_add(offset.0).ok_or(PatternError::Overflow)?;
        Ok(Self { start: self.start + offset.0, ..self })
    }

    /// How much data is moved, counting repeats.
    pub fn size(&self) -> Bytes {
        Bytes(self.run * turns(&self.axes))
    }

    /// The size of the smallest buffer that holds every element.
    pub fn extent(&self) -> Bytes {
        Bytes(self.start + self.reach)
    }

    /// Whether the loops up to some depth move more bytes than they span.
    pub(super) fn revisits(&self) -> bool {
        let (mut moved, mut span) = (self.run, self.run);
        self.axes.iter().any(|axis| {
            (moved, span) = (moved * axis.count, span + (axis.count - 1) * axis.stride);
            moved > span
        })
    }

    /// The contiguous runs in order, each as its offset and its length.
    pub fn runs(&self) -> impl Iterator<Item = (Bytes, Bytes)> + Clone {
        (0..turns(&self.axes))
            .map(|turn| (Bytes(self.start + offset_of(&self.axes, turn)), Bytes(self.run)))
    }
}
