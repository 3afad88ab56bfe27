//! An image in memory, read and written texel by texel.

use super::texel::{Components, Stored};
use super::{ImageError, Layout, Region, Texel};
use crate::Bytes;
use crate::mem::View;

/// An unsampled handle: a [`Layout`] joined with the memory that it describes.
///
/// Each texel is an access of its own, which across PCIe is a round trip. Copy regions to work on
/// many.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    layout: Layout,
    memory: View<'a>,
}

impl<'a> Image<'a> {
    /// The image that `layout` describes in `memory`.
    ///
    /// # Errors
    /// If `memory` is smaller than the layout needs.
    pub fn new(layout: Layout, memory: View<'a>) -> Result<Self, ImageError> {
        layout.check_fits(Bytes(memory.len() as u64))?;
        Ok(Self { layout, memory })
    }

    /// Its format, shape and pitches.
    pub const fn layout(&self) -> &Layout {
        &self.layout
    }

    /// One mip level, as an image over the same memory.
    ///
    /// # Errors
    /// If there is no such level.
    pub fn level(&self, level: u32) -> Result<Self, ImageError> {
        Ok(Self { layout: self.layout.level(level)?, ..*self })
    }

    /// The texel at `position`.
    pub fn read(&self, position: [u32; 3]) -> Result<Texel, ImageError> {
        Ok(self.layout.format().texel(self.load(position)?))
    }

    /// Stores `texel` at `position`.
    ///
    /// Floats are rounded to the nearest value that the format holds, so normalised channels
    /// saturate. An integer that does not fit its channel is refused.
    pub fn write(&self, position: [u32; 3], texel: Texel) -> Result<(), ImageError> {
        self.store(position, self.layout.format().admit(texel)?)
    }

    pub(super) fn load(&self, position: [u32; 3]) -> Result<Components, ImageError> {
        let (format, mut stored) = (self.layout.format(), Stored::default());
        self.memory.read(self.offset(position)?, &mut stored[..format.texel_size()])?;
        Ok(format.decode(&stored))
    }

    pub(super) fn store(&self, position: [u32; 3], value: Components) -> Result<(), ImageError> {
        let format = self.layout.format();
        let stored = format.encode(value);
        Ok(self.memory.write(self.offset(position)?, &stored[..format.texel_size()])?)
    }

    fn offset(&self, position: [u32; 3]) -> Result<usize, ImageError> {
        // The layout fits in the memory, so its offsets fit in a `usize`.
        Ok(self.layout.locate(Region::new(position, [1; 3]))?.offset.0 as usize)
    }
}
