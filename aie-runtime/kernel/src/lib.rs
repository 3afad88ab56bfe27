//! Kernels for AI Engine cores, written in Rust.
//!
//! A function under [`#[kernel]`](kernel) stays an ordinary function, which a test can call. A graph
//! compiles the same source for the cores of its device. `aie-runtime` has all of this as its module
//! `kernel`, and `docs/kernels.md` is the manual.
//!
//! ```
//! use aie_kernel::{Vectors, kernel};
//!
//! #[kernel]
//! fn scale(x: &[i16], y: &mut [i16], gain: &i16) {
//!     for (x, y) in x.vectors::<32>().zip(y.vectors_mut()) {
//!         *y = x.widening_mul(*gain).shift_round_saturate(8);
//!     }
//! }
//!
//! let mut y = [0; 64];
//! scale(&[100; 64], &mut y, &384);
//! assert_eq!(y, [150; 64]);
//! ```

#![forbid(unsafe_code)]

// The attribute names this crate, here too.
extern crate self as aie_kernel;

#[doc(hidden)]
pub mod ir;
mod lanes;
pub mod library;
mod lower;
mod math;
#[doc(hidden)]
pub mod syntax;
mod vector;

pub use aie_kernel_macros::kernel;
#[doc(hidden)]
pub use aie_kernel_macros::runtime_kernel;
pub use half::bf16;
pub use lanes::{Accumulates, Factor, Float, Integer, Lane};
#[doc(hidden)]
pub use lower::SourceError;
pub use vector::{Mask, Operand, Vector, Vectors};

/// A function under [`#[kernel]`](kernel), named as a type: `scale`, or `filter<32>`.
#[diagnostic::on_unimplemented(
    message = "this is not a kernel",
    label = "a core cannot run it",
    note = "write `#[kernel]` above the function",
    note = "for one of `std`, write its module too, as in `cmp::min` or `mem::swap`"
)]
pub trait Kernel {
    #[doc(hidden)]
    fn definition() -> syntax::Definition;

    /// Its IR. `lengths` has the number of elements in each argument that the graph connects, and
    /// `constants` the values of those that it takes by value.
    #[doc(hidden)]
    fn function(lengths: &[usize], constants: &[(&str, i64)]) -> Result<ir::Function, SourceError> {
        Self::definition().lower(lengths, constants)
    }
}
