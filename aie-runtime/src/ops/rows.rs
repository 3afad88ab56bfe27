//! Copies of rows between buffers, which stay on the device.

use aie_hal::aql::command::Plan;
use aie_hal::image::{StridedCopy, Strides};
use aie_hal::mem::Element;

use crate::{Buffer, Bytes, Result};

/// Rows in a buffer. Both numbers count elements.
pub(super) struct Rows<'a, T: Element> {
    pub(super) buffer: &'a Buffer<T>,
    pub(super) start: usize,
    pub(super) pitch: usize,
}

impl<T: Element> Rows<'_, T> {
    /// Copies the first `columns` of so many `rows` to `target`.
    pub(super) fn copy_to(&self, target: &Rows<'_, T>, [rows, columns]: [usize; 2]) -> Result<()> {
        let bytes = |len: usize| Bytes((len * size_of::<T>()) as u64);
        let [from, to] = [self, target].map(|side| Strides {
            offset: bytes(side.start),
            row_pitch: bytes(side.pitch),
            slice_pitch: bytes(side.pitch * rows),
        });
        let rows = u32::try_from(rows).or(Err(aie_hal::image::ImageError::Overflow))?;
        let plan = Plan::Region(StridedCopy::new(from, to, bytes(columns), rows, 1)?);
        let (device, sides) =
            (self.buffer.device(), [&self.buffer.cast()?, &target.buffer.cast()?]);
        device.queue().copy_planned("the copy of rows", plan, sides, false)?.wait(device.timeout())
    }
}
