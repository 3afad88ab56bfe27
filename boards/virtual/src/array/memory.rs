//! The memory outside the array, and the memories inside it.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut, Range};

use aie_hal::DeviceAddr;
use aie_hal::mem::View;
use memmap2::{MmapMut, MmapOptions};
use zerocopy::IntoBytes;

/// The memory that shim DMAs, the CDMA and the PL DMA reach.
pub trait SystemMemory {
    /// A view of exactly the `len` bytes at `address`, or `None` unless all of them exist.
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>>;
}

/// One region, at the given address.
impl SystemMemory for (DeviceAddr, View<'_>) {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.1.slice(usize::try_from(address.offset_from(self.0)?.0).ok()?, len).ok()
    }
}

/// Several regions. An access lies within one of them.
impl<M: SystemMemory, const N: usize> SystemMemory for [M; N] {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.iter().find_map(|region| region.view(address, len))
    }
}

const BLANK: [u8; 4096] = [0; 4096];

/// No array has more memory.
pub(crate) const ARENA_BYTES: usize = 64 << 20;

/// The arena, with room for any access that starts in it. With its length fixed, an offset that has
/// been masked needs no check.
pub(crate) type Memories = [u8; ARENA_BYTES + 4096];

/// The data and program memories of all tiles, in one mapping whose pages cost nothing until they
/// are touched.
#[derive(Default)]
pub(crate) struct Arena(Option<MmapMut>);

impl Arena {
    pub(crate) fn new() -> Self {
        let map = MmapOptions::new().len(size_of::<Memories>()).no_reserve_swap().map_anon();
        // Failing to map that is running out of memory, and ends as that always does.
        Self(Some(map.unwrap_or_else(|_| handle_alloc_error(Layout::new::<Memories>()))))
    }

    #[inline(always)]
    #[expect(clippy::expect_used, reason = "only a fabric with no tiles lacks the mapping")]
    pub(crate) fn whole(&mut self) -> &mut Memories {
        self.first_chunk_mut().expect("an array with tiles has an arena")
    }

    /// Stores `words` from byte `start` on. Pages of zeros stay out of memory, if they were.
    pub(crate) fn store(&mut self, start: usize, words: &[u32]) {
        let bytes = words.as_bytes();
        let pages = self[start..start + bytes.len()].chunks_mut(BLANK.len());
        for (page, values) in pages.zip(bytes.chunks(BLANK.len())) {
            if *values != BLANK || *page != BLANK {
                page.copy_from_slice(values);
            }
        }
    }

    /// Zeroes whole pages, without making those that were never written resident.
    pub(crate) fn zero(&mut self, pages: Range<usize>) {
        let written = self[pages].as_chunks_mut().0.iter_mut().filter(|page| **page != BLANK);
        written.for_each(|page| *page = BLANK);
    }
}

impl Deref for Arena {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl DerefMut for Arena {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.0.as_deref_mut().unwrap_or_default()
    }
}

pub(crate) fn load_words(bytes: &[u8], words: &mut [u32]) {
    for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u32::from_le_bytes(*bytes);
    }
}

pub(crate) fn store_words(bytes: &mut [u8], words: &[u32]) {
    for (bytes, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
}
