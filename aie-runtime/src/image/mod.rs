//! Images in a device's memory or the host's, and the queued operations on them.
//!
//! ```
//! use aie_runtime::Device;
//! use aie_runtime::image::{Layout, Region, Shape};
//!
//! let device = Device::from_env()?;
//! let layout = Layout::pitched("r:u8".parse()?, Shape::D2 { width: 4, height: 2 })?;
//! let image = device.pool().image(layout)?;
//! image.write(layout.region(), b"abcdefgh")?;
//!
//! device.queue().copy_region(&image, Region::rectangle([0, 0], [2, 2]), &image, [1, 0, 0])?;
//! assert_eq!(image.read(layout.region())?, b"aabdeefh");
//! # Ok::<(), aie_runtime::Error>(())
//! ```

mod host;
mod queue;

use std::ops::Range;

use aie_hal::Bytes;
pub use aie_hal::image::{
    AddressMode, Axis, Channel, Filter, Format, ImageError, Layout, Order, ParseFormatError,
    Region, Sampled, Sampler, Shape, Texel, Tiling,
};
use aie_hal::image::{Piece, StridedCopy};
use aie_hal::mem::{Element, Pool as _};

use self::host::{HostBytes, zeroed};
use crate::memory::{Allocation, Use};
use crate::{Buffer, Device, Error, Pool, Result};

/// Texels in a [`Layout`].
///
/// Like a [`Buffer`], it orders the operations on it by itself, and its memory lasts until they
/// are over. Regions count in the first mip level; [`level`](Self::level) gives the others.
#[derive(Debug)]
pub struct Image {
    layout: Layout,
    memory: Buffer<u8>,
    on_host: bool,
}

impl Pool<'_> {
    /// Allocates an image, which reads as zeros. [`Layout::pitched`] suits DMA best.
    ///
    /// # Errors
    /// [`Error::Pool`] if the pool has no free range that large.
    pub fn image(&self, layout: Layout) -> Result<Image> {
        let size = usize::try_from(layout.size().0).or(Err(ImageError::Overflow))?;
        Image::over(&self.alloc::<u8>(size)?, layout)
    }
}

impl Image {
    /// An image that shares the memory of `buffer`.
    ///
    /// # Errors
    /// [`Error::Image`] if the memory is smaller than the layout needs.
    pub fn over<T: Element>(buffer: &Buffer<T>, layout: Layout) -> Result<Self> {
        let memory = buffer.cast::<u8>()?;
        layout.check_fits(Bytes(memory.len() as u64))?;
        Ok(Self { layout, memory, on_host: false })
    }

    /// An image in the host's own memory, as the far side of queued copies to and from `device`.
    /// The host carries those out, while a thread waits on the device.
    ///
    /// # Errors
    /// [`Error::Image`] if the memory is smaller than the layout needs.
    pub fn on_host(device: &Device, layout: Layout, bytes: Vec<u8>) -> Result<Self> {
        layout.check_fits(Bytes(bytes.len() as u64))?;
        let memory = Buffer::over(device, Allocation::new(Box::new(HostBytes::new(bytes))));
        Ok(Self { layout, memory, on_host: true })
    }

    /// Its format, shape, pitches and size.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The memory that the layout describes, unless the image is [on the host](Self::on_host).
    pub fn buffer(&self) -> Option<&Buffer<u8>> {
        (!self.on_host).then_some(&self.memory)
    }

    /// Copies out all of that memory, wherever it is, gaps included.
    ///
    /// # Errors
    /// As [`Buffer::read`].
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        self.memory.to_vec()
    }

    /// One mip level, as an image that shares this one's memory.
    ///
    /// # Errors
    /// [`Error::Image`] if there is no such level.
    pub fn level(&self, level: u32) -> Result<Self> {
        Ok(Self { layout: self.layout.level(level)?, memory: self.memory.cast()?, ..*self })
    }

    /// Copies the texels of `region` out, packed, once earlier writes to them are over.
    ///
    /// # Errors
    /// [`Error::Image`] if the region leaves the image, and otherwise as [`Buffer::read`].
    pub fn read(&self, region: Region) -> Result<Vec<u8>> {
        let packed = self.packed(region)?;
        let copy = StridedCopy::between(&self.layout, region, &packed, [0; 3])?;
        let device = self.memory.device();
        device.scheduler().settle(&self.region(region, Buffer::reading)?)?;

        let (memory, mut bytes) = (self.memory.view(), zeroed(packed.size())?);
        device.backend().heap().sync_for_cpu(memory);
        for Piece { source, target, len } in copy.pieces() {
            let row = &mut bytes[target.0 as usize..][..len.0 as usize];
            memory.read(source.unwrap_or_default().0 as usize, row)?;
        }
        device.check_health().map(|()| bytes)
    }

    /// Copies packed texels into `region`, once earlier operations on it are over.
    ///
    /// # Errors
    /// [`Error::Image`] if the region leaves the image, and [`Error::Invalid`] if `bytes` does not
    /// have the region's size.
    pub fn write(&self, region: Region, bytes: &[u8]) -> Result<()> {
        let packed = self.packed(region)?;
        if packed.size().0 != bytes.len() as u64 {
            let (size, given) = (packed.size(), bytes.len());
            return Err(Error::Invalid(format!("the region holds {size}, but {given} were given")));
        }
        let copy = StridedCopy::between(&packed, packed.region(), &self.layout, region.origin)?;
        self.memory.device().scheduler().settle(&self.region(region, Buffer::writing)?)?;

        for Piece { source, target, len } in copy.pieces() {
            let row = &bytes[source.unwrap_or_default().0 as usize..][..len.0 as usize];
            self.memory.view().write(target.0 as usize, row)?;
        }
        Ok(())
    }

    /// Waits for the operations submitted so far, and gives a handle that reads, writes and
    /// samples single texels. The handle does not wait for later operations.
    ///
    /// # Errors
    /// As [`Buffer::read`].
    pub fn texels(&self) -> Result<aie_hal::image::Image<'_>> {
        let (levels, device) = (0..self.layout.levels(), self.memory.device());
        let all = self.levels(levels.clone(), Buffer::reading)?;
        device.scheduler().settle(&all)?;
        device.scheduler().settle(&self.levels(levels, Buffer::writing)?)?;
        device.backend().heap().sync_for_cpu(all.view());
        Ok(aie_hal::image::Image::new(self.layout, self.memory.view())?)
    }

    /// The layout of `region` on its own.
    fn packed(&self, region: Region) -> Result<Layout> {
        self.layout.locate(region)?;
        let [width, height, depth] = region.extent;
        Ok(Layout::packed(self.layout.format(), Shape::D3 { width, height, depth })?)
    }

    /// A use of the texels of `region`, which leaves out what lies between its rows.
    fn region(&self, region: Region, declare: fn(&Buffer<u8>) -> Use) -> Result<Use> {
        self.rows(vec![(self.layout, region)], declare)
    }

    /// As [`region`](Self::region), for all of some mip levels.
    fn levels(&self, levels: Range<u32>, declare: fn(&Buffer<u8>) -> Use) -> Result<Use> {
        let whole = |level| self.layout.level(level).map(|layout| (layout, layout.region()));
        self.rows(levels.map(whole).collect::<Result<_, _>>()?, declare)
    }

    /// A use of `parts`, which lie one after another.
    fn rows(&self, parts: Vec<(Layout, Region)>, declare: fn(&Buffer<u8>) -> Use) -> Result<Use> {
        let (mut copies, mut span) = (Vec::new(), None::<Range<Bytes>>);
        for (layout, region) in parts {
            let copy = StridedCopy::between(&layout, region, &self.packed(region)?, [0; 3])?;
            let start = span.map_or(layout.locate(region)?.offset, |span| span.start);
            span = Some(start..copy.source_size());
            copies.push(copy);
        }
        let Range { start, end } = span.unwrap_or_default();
        let rows = move || {
            let pieces = copies.iter().flat_map(|copy| copy.pieces());
            pieces.filter_map(|piece| Some((piece.source?, piece.len))).collect()
        };
        Ok(declare(&self.memory.slice(start.0 as usize..end.0 as usize)?).only(start, rows))
    }
}
