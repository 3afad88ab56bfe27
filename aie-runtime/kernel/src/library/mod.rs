//! Ready-made kernels. Each is also a helper for your own, and an ordinary function.
//!
//! Slices take their lengths from the graph's FIFOs, and an argument that is passed by value comes
//! from `Node::constant`. Lengths that do not suit a kernel are refused when the graph is built.

mod elementwise;
mod filter;
mod matrix;
mod neural;
mod reduction;

pub use elementwise::*;
pub use filter::*;
pub use matrix::*;
pub use neural::*;
pub use reduction::*;

/// The lanes that these kernels take at a time.
pub const LANES: usize = 32;
