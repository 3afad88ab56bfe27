//! Where a stream's bytes come from.

use crate::mem::View;

mod sealed {
    pub trait Sealed {}
    impl Sealed for &[u8] {}
    impl Sealed for crate::mem::View<'_> {}
}

/// The bytes of a stream: a `&[u8]`, or a [`View`] of memory that may change while it is read.
pub trait Source: Copy + core::fmt::Debug + sealed::Sealed {
    /// How many bytes there are.
    fn size(self) -> usize;

    /// Fills `target` from `offset` on, or returns `None` if the bytes end first.
    fn copy_out(self, offset: usize, target: &mut [u8]) -> Option<()>;

    /// The little-endian word at `offset`, which need not be aligned.
    #[inline]
    fn word(self, offset: usize) -> Option<u32> {
        let mut bytes = [0; 4];
        self.copy_out(offset, &mut bytes).map(|()| u32::from_le_bytes(bytes))
    }
}

impl Source for &[u8] {
    #[inline]
    fn size(self) -> usize {
        self.len()
    }

    #[inline]
    fn copy_out(self, offset: usize, target: &mut [u8]) -> Option<()> {
        target.copy_from_slice(self.get(offset..)?.get(..target.len())?);
        Some(())
    }
}

impl Source for View<'_> {
    #[inline]
    fn size(self) -> usize {
        self.len()
    }

    fn copy_out(self, offset: usize, target: &mut [u8]) -> Option<()> {
        self.read(offset, target).ok()
    }

    #[inline]
    fn word(self, offset: usize) -> Option<u32> {
        self.load(offset).map(u32::from_le).ok().or_else(|| {
            let mut bytes = [0; 4];
            self.copy_out(offset, &mut bytes).map(|()| u32::from_le_bytes(bytes))
        })
    }
}

/// The data of a block write or a custom operation, left in place in its stream.
#[derive(Clone, Copy)]
pub struct Payload<S> {
    source: S,
    start: usize,
    len: usize,
}

impl<S: Source> Payload<S> {
    /// All of `bytes`. Words are little-endian.
    pub fn new(bytes: S) -> Self {
        Self { source: bytes, start: 0, len: bytes.size() }
    }

    /// The caller has checked that the range is inside `source`, so no later read of it fails.
    pub(super) const fn within(source: S, start: usize, len: usize) -> Self {
        Self { source, start, len }
    }

    /// The size in bytes.
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no data.
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The data as whole words.
    pub fn words(&self) -> impl ExactSizeIterator<Item = u32> + use<S> {
        let Self { source, start, len } = *self;
        (0..len / 4).map(move |n| source.word(start + 4 * n).unwrap_or_default())
    }

    /// The data as bytes.
    pub fn bytes(&self) -> impl ExactSizeIterator<Item = u8> + use<S> {
        let Self { source, start, len } = *self;
        (start..start + len).map(move |offset| {
            let mut byte = [0];
            source.copy_out(offset, &mut byte).map_or(0, |()| byte[0])
        })
    }

    /// Fills `target`, which is no longer than the data.
    pub(super) fn copy_to(&self, target: &mut [u8]) {
        self.source.copy_out(self.start, target);
    }
}

impl<S: Source> PartialEq for Payload<S> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes().eq(other.bytes())
    }
}

impl<S: Source> Eq for Payload<S> {}

impl<S: Source> core::fmt::Debug for Payload<S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "Payload(")?;
        self.bytes().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        write!(f, ")")
    }
}
