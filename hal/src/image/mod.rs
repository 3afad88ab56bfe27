//! Images: texel formats, memory layouts, region copies, sampling and tiling.
//!
//! A [`Layout`] says where each texel lies, and owns no memory. An [`Image`] joins one with memory
//! to read and write texels, and a [`Sampled`] image filters them by OpenCL's rules. Bulk moves are
//! planned here and carried out elsewhere, usually by the command processor: a [`StridedCopy`] for
//! a region, a [`Tiling`] for a stream of tiles with halos.
//!
//! ```
//! use aie_hal::image::{Filter, Format, Image, Layout, Sampler, Shape, Texel};
//! use aie_hal::mem::View;
//!
//! let format: Format = "r:unorm8".parse()?;
//! let layout = Layout::packed(format, Shape::D2 { width: 2, height: 1 })?;
//! let mut texels = [0, 255];
//! let image = Image::new(layout, View::from_mut(&mut texels))?;
//!
//! let smooth = image.sampled(Sampler::new().filter(Filter::Linear))?;
//! assert_eq!(smooth.sample([1.0, 0.5, 0.0])?, Texel::Float([0.5, 0.0, 0.0, 1.0]));
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```

mod error;
mod format;
mod half;
mod handle;
mod layout;
mod mip;
mod piece;
mod region;
mod sampler;
mod texel;
mod tiling;

pub use error::{Axis, ImageError};
pub use format::{Channel, Format, Order, ParseFormatError};
pub use handle::Image;
pub use layout::{Layout, Shape};
pub use piece::{Piece, Pieces};
pub use region::{Region, StridedCopy, Strides};
pub use sampler::{AddressMode, Filter, Sampled, Sampler};
pub use texel::Texel;
pub use tiling::Tiling;
pub(crate) use tiling::TilingSpec;
