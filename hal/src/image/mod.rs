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
//!
//! # Layouts
//!
//! | Subject | Choices |
//! |---|---|
//! | Channel orders | `a`, `r`, `rg`, `ra`, `rgba`, `bgra`, `argb`, `abgr` |
//! | Channel types | `u8`, `u16`, `u32`, `i8`, `i16`, `i32`, `unorm8`, `unorm16`, `snorm8`, `snorm16`, `f16`, `f32` |
//! | Formats | any order with any type, written like `rgba:unorm8` |
//! | Shapes | `D1`, `D2`, `D3`, `D1Array`, `D2Array`, `Cube` |
//! | Positions | `[x, y, z]`. A layer or a cube's face takes the first axis that the shape leaves free |
//! | Pitches | `packed`; `pitched`, with rows at multiples of 64 bytes; `with_pitch` for your own |
//! | Mip levels | `with_levels(n)` lays them one after another, and `level(n)` gives one as a layout |
//!
//! Writing a float rounds to the nearest value, with ties to even, and normalised channels saturate.
//! An integer that does not fit its channel is refused.
//!
//! # Samplers
//!
//! | Setting | Choices, the default first |
//! |---|---|
//! | Address mode, per axis | `ClampToEdge`, `Border` (stored channels all zero), `Repeat`, `Mirror` |
//! | Filter, mip filter | `Nearest`, `Linear` (not for integer formats) |
//! | Coordinates | texels, or normalised. The centre of texel `n` is at `n + 0.5` |
//! | Level clamps | none, or a lowest and a highest level |
//!
//! A layer's coordinate is rounded and clamped. A cube takes a direction, and does not filter across
//! the edges of its faces. Sampling is not part of the firmware image.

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
