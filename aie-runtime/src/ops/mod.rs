//! Ready-made operations on whole arrays of any size.
//!
//! Each builds a graph for the device that holds its buffers, loads it, runs one job and unloads it
//! again, so those columns must be free. It waits for [`Device::timeout`](crate::Device::timeout),
//! and longer in step with its size.
//! [`Product`] keeps a design loaded for many jobs.
//!
//! ```
//! let device = aie_runtime::Device::open("virtual:npu1")?;
//! let a = device.pool().copy_from(&[1i16, 2, 3, 4, 5, 6])?;
//! let b = device.pool().copy_from(&[1i16, 10, 100])?;
//! assert_eq!(aie_runtime::ops::matmul(&a, &b, [2, 3, 1])?.to_vec()?, [321, 654]);
//! # Ok::<(), aie_runtime::Error>(())
//! ```

mod lanes;
mod product;
mod rows;

use aie_hal::mem::Element;
use aie_hal::tile::TileKind;
use aie_kernel::library;
use aie_program::Typed;
use aie_program::graph::Code;

use self::lanes::{Lanes, Source};
pub use self::product::{Factor, Product};
use self::rows::Rows;
use crate::{Buffer, Error, Result};

/// The elements that a kernel of [`map`] or [`reduce`] gets at each firing.
pub const OBJECT: usize = 1024;
/// The most rows of an image that one firing makes.
const BAND: usize = 8;
/// What the filter's rows are a multiple of.
const ROW_UNIT: usize = 32;

/// How long to wait for a job that moves so many `bytes` through its ports.
fn deadline(device: &crate::Device, bytes: u64) -> std::time::Duration {
    const BYTES_PER_TIMEOUT: u64 = 4 << 20;
    device.timeout().saturating_mul((1 + bytes / BYTES_PER_TIMEOUT).try_into().unwrap_or(u32::MAX))
}

/// The product of the row-major matrices `a`, of `rows` by `inner`, and `b`, of `inner` by `columns`.
/// On an NPU it runs on all cores, if the matrices are large enough to give each a share.
pub fn matmul<T: Factor>(
    a: &Buffer<T>,
    b: &Buffer<T>,
    sizes @ [rows, inner, columns]: [usize; 3],
) -> Result<Buffer<T::Sum>> {
    for (name, matrix, [high, wide]) in [("a", a, [rows, inner]), ("b", b, [inner, columns])] {
        if high.checked_mul(wide) != Some(matrix.len()) {
            let len = matrix.len();
            return Err(Error::Invalid(format!(
                "`{name}` has {len} elements, not {high} x {wide}"
            )));
        }
    }
    let (device, chip) = (a.device(), a.device().info().chip);
    let product = Product::<T>::new(chip, sizes)?;
    product.run(&device.load(&product.graph().build(chip)?)?, a, b)
}

/// Applies an element-wise kernel to `inputs`, which have one length.
///
/// The kernel reads [`OBJECT`] elements of each input, and writes as many. Zeros fill the last ones.
///
/// # Errors
/// [`Error::Invalid`] if there is no input, or their lengths differ. [`Error::Graph`] if the kernel
/// does not suit them. Otherwise as loading a design and waiting for its job.
pub fn map<T: Typed + Element, U: Typed + Element>(
    code: &Code,
    inputs: &[&Buffer<T>],
) -> Result<Buffer<U>> {
    let len = inputs.first().map_or(0, |first| first.len());
    if len == 0 || inputs.iter().any(|input| input.len() != len) {
        let lens = Vec::from_iter(inputs.iter().map(|input| input.len()));
        return Err(Error::Invalid(format!(
            "a map needs inputs of one length above 0, not {lens:?}"
        )));
    }
    let sources = Vec::from_iter(inputs.iter().map(|whole| Source {
        lead: 0,
        whole,
        filler: T::new_zeroed(),
    }));
    let lanes =
        Lanes { objects: len.div_ceil(OBJECT), read: OBJECT, step: OBJECT, written: OBJECT };
    lanes.run(&sources, code, &[], &[])?.slice(..len)
}

/// Reduces `x` to one value, of 32 bits or more.
///
/// The kernel reads [`OBJECT`] elements and writes one, and the host then combines those in order.
/// `neutral` fills the last object, and must change no result: 0 for a sum.
///
/// # Errors
/// As [`map`].
pub fn reduce<T: Typed + Element, A: Typed + Element>(
    code: &Code,
    x: &Buffer<T>,
    neutral: T,
    combine: impl FnMut(A, A) -> A,
) -> Result<A> {
    let empty = || Error::Invalid("there is nothing to reduce".into());
    let objects = Some(x.len().div_ceil(OBJECT)).filter(|&count| count != 0).ok_or_else(empty)?;
    let lanes = Lanes { objects, read: OBJECT, step: OBJECT, written: 1 };
    let partial = lanes.run(&[Source { lead: 0, whole: x, filler: neutral }], code, &[], &[])?;
    partial.to_vec()?.into_iter().reduce(combine).ok_or_else(empty)
}

/// Filters a row-major image of bytes with rows of `width`, and gives one of the same size.
///
/// The weights are centred on each pixel and not mirrored, and zeros lie around the image. Both of
/// their sides are odd, and there are up to 7 columns. Sums are shifted right, rounded and
/// saturated. Rows of a multiple of 32 bytes go to the array as they lie, up to a few thousand.
/// Others pass through a copy in the device's memory.
pub fn convolve<const ROWS: usize, const COLUMNS: usize>(
    image: &Buffer<u8>,
    width: usize,
    weights: &[[i8; COLUMNS]; ROWS],
    shift: u8,
) -> Result<Buffer<u8>> {
    let (len, pool) = (image.len(), image.device().pool());
    if len == 0 || !len.is_multiple_of(width) || ROWS.is_multiple_of(2) || shift > 31 {
        return Err(Error::Invalid(format!(
            "a convolution needs whole rows, an odd number of rows of weights and a shift below 32, \
             not {len} bytes in rows of {width}, {ROWS} and {shift}"
        )));
    }
    // A core holds two bands of its input and two of its output, which should have two rows each.
    let chip = image.device().info().chip;
    let room = chip.data_memory(TileKind::Core).0 as usize / 16 * 7;
    let widest = (room / (ROWS + 3) / ROW_UNIT).max(1) * ROW_UNIT;
    let strip = width.next_multiple_of(ROW_UNIT).min(widest);
    let step = ((room / strip).saturating_sub(ROWS - 1) / 2).clamp(1, BAND) * strip;
    let code = match Code::has_matrix_mode::<i8>(chip) {
        true => Code::kernel::<library::convolve<ROWS, COLUMNS>>(),
        false => Code::kernel::<library::convolve_compactly<ROWS, COLUMNS>>(),
    };
    let filter = |whole: &Buffer<u8>| {
        let (objects, read) = (whole.len().div_ceil(step), step + (ROWS - 1) * strip);
        Lanes { objects, read, step, written: step }.run::<u8, u8>(
            &[Source { lead: ROWS / 2 * strip, whole, filler: 0 }],
            &code,
            &[("width", strip as i32), ("shift", shift.into())],
            weights.as_flattened(),
        )
    };
    if strip == width {
        return filter(image)?.slice(..len);
    }

    // A wide image is cut into strips that overlap, and those are stacked with zeros between them.
    let (height, margin) = (len / width, if width > strip { COLUMNS / 2 } else { 0 });
    let (kept, pitch) = (strip.saturating_sub(2 * margin).max(1), (height + ROWS / 2) * strip);
    let strips = (0..width).step_by(kept).zip((margin..).step_by(pitch));
    let stacked = pool.zeroed(width.div_ceil(kept) * pitch)?;
    for (left, place) in strips.clone() {
        let seen = left.saturating_sub(margin)..width.min(left + kept + margin);
        let target = Rows { buffer: &stacked, start: place + seen.start - left, pitch: strip };
        let source = Rows { buffer: image, start: seen.start, pitch: width };
        source.copy_to(&target, [height, seen.len()])?;
    }
    let (filtered, result) = (filter(&stacked)?, pool.alloc(len)?);
    for (left, place) in strips {
        let target = Rows { buffer: &result, start: left, pitch: width };
        let source = Rows { buffer: &filtered, start: place, pitch: strip };
        source.copy_to(&target, [height, kept.min(width - left)])?;
    }
    Ok(result)
}

/// `buffer`, or a copy of it if it starts where no transfer can.
fn aligned<T: Element>(buffer: &Buffer<T>) -> Result<Buffer<T>> {
    let device = buffer.device();
    if buffer.view().address().0.is_multiple_of(device.backend().capabilities().alignment) {
        return buffer.slice(..);
    }
    let copy = device.pool().alloc(buffer.len())?;
    device.queue().copy(buffer, &copy)?.wait(device.timeout()).map(|()| copy)
}
