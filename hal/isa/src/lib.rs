//! The instruction sets of AI Engine cores: decode, print and assemble.
//!
//! A core issues one *bundle* of operations per cycle and never waits for a result, so
//! [`assemble`] inserts the no-ops that make straight-line code mean what it says.
//!
//! ```
//! use aie_isa::{Isa, assemble, decode};
//!
//! let module = assemble(Isa::Aie1, "
//!     mov.u20 p0, #counter
//!     lda r1, [p0]
//!     add r1, r1, #1
//!     st r1, [p0]
//!     done
//! .data
//! counter: .word 41
//! ")?;
//! assert_eq!(decode(Isa::Aie1, module.code())?.to_string(), "mov.u20 p0, #229376");
//! assert_eq!(&module.to_elf()[..4], b"\x7fELF");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod asm;
mod bundle;
mod elf;
mod listing;
mod module;
mod relocation;
// Shared with the virtual board's interpreters, and free to change in any release.
#[doc(hidden)]
#[allow(missing_docs, reason = "the tables' README describes the fields")]
pub mod table;

use std::fmt;

pub use asm::{AssembleError, assemble};
pub use bundle::{Bundle, DecodeError, decode};
pub use listing::Listing;
pub use module::Module;
// For the runtime's linker, and as free to change as the tables.
#[doc(hidden)]
pub use relocation::{RelocateError, Relocation};

/// The instruction set of one generation of cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// The first generation, as on the VCK5000.
    Aie1,
    /// AIE-ML, as in the first Ryzen AI NPUs.
    Aie2,
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aie1 => "AIE1",
            Self::Aie2 => "AIE2",
        })
    }
}
