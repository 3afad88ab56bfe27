//! The instruction sets of AI Engine cores: decode, print and assemble.
//!
//! A core issues one *bundle* of operations per cycle and never waits for a result, so
//! [`assemble`] inserts the no-ops that make straight-line code mean what it says.
//!
//! ```
//! use aie_isa::{Generation, assemble, decode};
//!
//! let object = assemble(Generation::Aie1, "
//!     mov.u20 p0, #counter
//!     lda r1, [p0]
//!     add r1, r1, #1
//!     st r1, [p0]
//!     done
//! .data
//! counter: .word 41
//! ")?;
//! assert_eq!(decode(Generation::Aie1, object.code())?.to_string(), "mov.u20 p0, #229376");
//! assert_eq!(&object.to_elf()[..4], b"\x7fELF");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod asm;
mod bundle;
pub mod check;
// Shared with the kernel compiler, and free to change in any release.
#[doc(hidden)]
#[allow(missing_docs, reason = "the names say it")]
pub mod emit;
mod integer;
pub mod link;
mod listing;
pub mod object;
mod reference;
mod relocation;
mod set;
// Shared with the virtual board's interpreters, and free to change in any release.
#[doc(hidden)]
#[allow(missing_docs, reason = "the tables' README describes the fields")]
pub mod table;

pub use aie_hal::tile::Generation;
pub use asm::{AssembleError, assemble, assemble_relocatable};
// For tests of the cores, which need code that breaks the rules.
#[doc(hidden)]
pub use asm::assemble_unchecked;
pub use bundle::{Bundle, DecodeError, decode};
pub use integer::parse_integer;
pub use listing::Listing;
// For the manual.
#[doc(hidden)]
pub use reference::reference;
pub use relocation::{RelocateError, RelocationKind};

pub use self::object::Object;
