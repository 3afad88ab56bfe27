//! What a kernel runs.

use std::fmt::{self, Write};
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::tile::Generation;

use super::Signature;
use super::function::{Function, Origin};
use crate::Library;

/// What a kernel does at each firing. Clones are cheap, and kernels may share one.
#[derive(Clone)]
pub struct Code(pub(super) Arc<Body>);

pub(super) enum Body {
    Assembly(String),
    Function(Function),
    /// The bytes of its own tile's memory that its stack and variables may use.
    External(u32),
    /// No code at all: the DMA of a memory tile moves the data.
    Relay,
    #[cfg(feature = "virtual")]
    Rust(super::firing::Function),
}

impl Code {
    /// Assembly for one firing, which ends at its last line or with `ret lr`. It is assembled for
    /// the generation of the chip that the graph is built for.
    ///
    /// Argument `n`, of at most eight, has its address in `pn` and its number of elements in `rn`.
    /// Objects and the parts of a split start at multiples of 32 bytes, or 64 on AIE2P.
    /// Every register but `lr` may
    /// be changed, none keeps its value for the next firing, and there is no stack. What it reads, it
    /// must not write.
    pub fn assembly(source: &str) -> Self {
        Self(Arc::new(Body::Assembly(source.into())))
    }

    /// The function `symbol` of `library`, called at each firing with the arguments that
    /// `signature` describes.
    ///
    /// Only what it reaches is linked, and its stack is sized from the frames. Its variables keep
    /// their values between firings, and the host sees them as `KERNEL.NAME`.
    pub fn function(library: &Library, symbol: &str, signature: Signature) -> Self {
        Self::of_function(symbol, signature, Origin::Library(library.clone()))
    }

    /// As [`function`](Self::function), from the relocatable object that `compile` makes when a
    /// graph is first built for a generation.
    #[doc(hidden)]
    pub fn compiled(
        symbol: &str,
        signature: Signature,
        compile: impl Fn(Generation) -> Result<aie_isa::Object, String> + Send + Sync + 'static,
    ) -> Self {
        Self::of_function(
            symbol,
            signature,
            Origin::Compiler(Box::new(compile), Default::default()),
        )
    }

    fn of_function(symbol: &str, signature: Signature, origin: Origin) -> Self {
        Self(Arc::new(Body::Function(Function { symbol: symbol.into(), signature, origin })))
    }

    /// A whole core program that another compiler will build, with `memory` for its stack and
    /// variables. [`Layout`](super::Layout) writes its header and linker script, and takes its ELF.
    /// This is for AIE1 only.
    pub fn external(memory: Bytes) -> Self {
        Self(Arc::new(Body::External(memory.0.try_into().unwrap_or(u32::MAX))))
    }

    /// A Rust function, called at each firing. Only a virtual board in this process can run it.
    #[cfg(feature = "virtual")]
    pub fn rust(
        function: impl Fn(&mut super::Firing<'_>) -> Result<(), aie_virtual::KernelError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self(Arc::new(Body::Rust(Arc::new(function))))
    }

    pub(super) fn relay() -> Self {
        Self(Arc::new(Body::Relay))
    }

    pub(super) fn is_relay(&self) -> bool {
        matches!(*self.0, Body::Relay)
    }

    /// Copies its first `parts` arguments, end to end, into the next.
    pub(super) fn concatenation(parts: usize) -> Self {
        let mut source = String::new();
        for part in 0..parts {
            let _ = writeln!(source, ".extern words{part}\nmov.u20 r8, #words{part}\nmov lc, r8");
            let _ =
                writeln!(source, ".loop\nlda r9, [p{part}], #4\nst r9, [p{parts}], #4\n.endloop");
        }
        Self::assembly(&source)
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self.0 {
            Body::Assembly(_) => "assembly",
            Body::Function(_) => "a compiled function",
            Body::Relay => "a relay",
            Body::External(_) => "an external program",
            #[cfg(feature = "virtual")]
            Body::Rust(_) => "a Rust function",
        })
    }
}
