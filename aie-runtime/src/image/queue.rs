//! Queued operations on images.

use aie_hal::Bytes;
use aie_hal::aql::command::Plan;
use aie_hal::image::{self as hal, StridedCopy};
use aie_hal::mem::{Element, Pool as _, View};

use super::host::zeroed;
use super::{Image, ImageError, Region, Tiling};
use crate::backend::Context;
use crate::sched::Operation;
use crate::{Buffer, Error, Event, Queue, Result, ShimPort, Transfer};

impl Queue {
    /// Copies `region` of `source` to `origin` in `target`, which has the same format.
    ///
    /// Either image may be [on the host](Image::on_host). Within one image the two places may
    /// overlap, and the target gets the texels from before the copy.
    pub fn copy_region(
        &self,
        source: &Image,
        region: Region,
        target: &Image,
        origin: [u32; 3],
    ) -> Result<Event> {
        let plan =
            Plan::Region(StridedCopy::between(&source.layout, region, &target.layout, origin)?);
        let on_host = source.on_host || target.on_host;
        self.copy_planned("the region copy", plan, [&source.memory, &target.memory], on_host)
    }

    /// Writes the tiles of `image`, halos and all, one after another from the start of `stream`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the tiling was made for another layout, or `stream` is too short.
    pub fn gather_tiles<T: Element>(
        &self,
        image: &Image,
        tiling: &Tiling,
        stream: &Buffer<T>,
    ) -> Result<Event> {
        let sides = [&image.memory, &checked_stream(image, tiling, stream)?];
        self.copy_planned("gathering the tiles", Plan::Gather(*tiling), sides, image.on_host)
    }

    /// Puts a stream of tiles back into `image`. Their halos, and whatever overhangs the tiling's
    /// region, are left out. `stream` has [`Tiling::stream_size`], or that rounded up to whole words.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the tiling was made for another layout, or `stream` has another size.
    pub fn scatter_tiles<T: Element>(
        &self,
        stream: &Buffer<T>,
        tiling: &Tiling,
        image: &Image,
    ) -> Result<Event> {
        let sides = [&checked_stream(image, tiling, stream)?, &image.memory];
        // A longer stream was most likely made for another tiling, such as one with halos.
        let (needed, size) = (tiling.stream_size(), Bytes(sides[0].len() as u64));
        if size.0 > needed.0.next_multiple_of(4) {
            return Err(Error::Invalid(format!(
                "the tiles take {needed}, but the buffer holds {size}; give a slice to drop the rest"
            )));
        }
        self.copy_planned("scattering the tiles", Plan::Scatter(*tiling), sides, image.on_host)
    }

    /// A transfer that streams the tiles of `image` into the array, for [`submit`](Self::submit).
    ///
    /// The tiles are gathered into a new buffer of [`Tiling::stream_size`], which must be whole
    /// 32-bit words. To bound that memory, stream a large image region by region.
    ///
    /// # Errors
    /// As [`gather_tiles`](Self::gather_tiles), or [`Error::Pool`] if there is no room for the
    /// tiles.
    pub fn tiles_to(&self, image: &Image, tiling: &Tiling, port: ShimPort) -> Result<Transfer<u8>> {
        let size = usize::try_from(tiling.stream_size().0).or(Err(ImageError::Overflow))?;
        let stream = self.device.pool().alloc(size)?;
        self.gather_tiles(image, tiling, &stream)?;
        Ok(stream.to(port))
    }

    /// Computes every mip level after the first, as the average of the area that each texel
    /// covers. The host does the filtering.
    ///
    /// # Errors
    /// [`Error::Invalid`] for an image of another device.
    pub fn build_levels(&self, image: &Image) -> Result<Event> {
        self.device.check_owns(image.memory.device(), "image")?;
        let name = "building the mip levels";
        if image.layout.levels() == 1 {
            return self.enqueue(Operation::new(name, None));
        }
        let (layout, levels) = (image.layout, image.layout.levels());
        let split = (layout.level(0)?.size().0 - layout.offset().0) as usize;
        let first = image.levels(0..1, Buffer::reading)?;
        let rest = image.levels(1..levels, Buffer::writing)?;
        let start = layout.offset().0 as usize;
        let memory = image.memory.slice(start..layout.size().0 as usize)?.writing();
        // Later levels are aligned within the memory, so the copy keeps the image's place in a row.
        let skew = start % hal::Layout::ROW_ALIGNMENT.0 as usize;
        let local = layout.at(Bytes(skew as u64))?;
        let work = move |Context { backend, .. }: &Context<'_>| {
            let mut bytes = zeroed(local.size())?;
            backend.heap().sync_for_cpu(memory.view());
            memory.view().read(0, &mut bytes[skew..])?;
            hal::Image::new(local, View::from_mut(&mut bytes))?.build_levels()?;
            memory.view().write(split, &bytes[skew + split..])?;
            backend.check_health()
        };
        let operation = Operation::new(name, Some(Box::new(work)));
        self.enqueue(Operation { uses: vec![first, rest], ..operation })
    }
}

fn checked_stream<T: Element>(
    image: &Image,
    tiling: &Tiling,
    stream: &Buffer<T>,
) -> Result<Buffer<u8>> {
    if !tiling.is_of(&image.layout) {
        return Err(Error::Invalid("the tiling was made for an image of another layout".into()));
    }
    let stream = stream.cast::<u8>()?;
    let (needed, size) = (tiling.stream_size(), Bytes(stream.len() as u64));
    if size < needed {
        return Err(Error::Invalid(format!(
            "the tiles need {needed}, but the buffer holds {size}"
        )));
    }
    Ok(stream)
}
