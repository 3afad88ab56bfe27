//! Access patterns: nested loops over a buffer, cut into what the DMA engines can run.
//!
//! A [`Pattern`] is sizes and strides of any rank, in elements. Loops that continue one another
//! are merged, those too long for a hardware field are factored, and what still does not fit is
//! split into several pieces. The pieces, run in order, touch the same addresses in the same order
//! as the plain loops.
//!
//! ```
//! use aie_hal::Bytes;
//! use aie_hal::pattern::Pattern;
//!
//! // The 64 x 64 tiles of a 256 x 256 matrix of `f32`, one tile after another.
//! let tiles = Pattern::of::<f32>(&[4, 4, 64, 64], &[64 * 256, 64, 256, 1])?;
//! assert_eq!(tiles.size(), Bytes(256 * 256 * 4));
//!
//! // A row of tiles is 65,536 bytes, one more than a packet's stride holds.
//! let starts: Vec<_> = tiles.packets()?.map(|(offset, _shape)| offset.0).collect();
//! assert_eq!(starts, [0, 0x10000, 0x20000, 0x30000]);
//! # Ok::<(), aie_hal::pattern::PatternError>(())
//! ```
//!
//! # How a pattern is cut
//!
//! 1. Loops that continue one another are merged, and loops that run once are dropped.
//! 2. Each remaining loop goes to a hardware loop, innermost first. One that is too long for its
//!    field is factored.
//! 3. A loop whose stride no hardware loop takes, or whose count has no useful factor, is split into
//!    several pieces, and so is every loop outside it.
//!
//! [`Pattern::packets`] gives the pieces as ND_MEMCPY packets, and [`Pattern::tasks`] as a tile's
//! descriptors. `docs/data.md` lists the loops that each engine has.

mod fit;
mod loops;
mod packets;
mod tasks;

pub use loops::{Pattern, PatternError};
pub use packets::Packets;
pub use tasks::{Piece, Tasks};
