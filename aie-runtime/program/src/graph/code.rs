//! What a kernel runs.

use std::fmt;
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::tile::Description;

use super::Signature;
use super::function::{Function, Origin};
use super::source::Source;
use crate::Library;

/// What a kernel does at each firing. Clones are cheap, and kernels may share one.
///
/// Give it to [`Graph::kernel`](super::Graph::kernel). It is compiled, assembled or linked only when the
/// graph is built, which reports any mistake in it.
///
/// ```
/// use aie_kernel::kernel;
/// use aie_program::graph::{Code, Graph};
///
/// #[kernel]
/// fn double(x: &i32, y: &mut i32) {
///     *y = 2 * x;
/// }
/// let in_rust = Code::kernel::<double>();
/// let in_assembly = Code::assembly("lda r2, [p0]\n add r2, r2, r2\n st r2, [p1]");
///
/// let mut graph = Graph::new();
/// let x = graph.input::<i32>("x", 1);
/// let (y, z) = (graph.fifo::<i32>("y", 1), graph.fifo::<i32>("z", 1));
/// graph.kernel("first", &in_rust).reads(x).writes(y);
/// graph.kernel("second", &in_assembly).reads(y).writes(z);
/// graph.output("z", z);
/// graph.build(aie_hal::tile::Description::NPU1)?;
/// # Ok::<(), aie_program::graph::GraphError>(())
/// ```
#[derive(Clone)]
pub struct Code(pub(super) Arc<Body>);

pub(super) enum Body {
    Assembly(String),
    Function(Function),
    /// The bytes of its own tile's memory that its stack and variables may use.
    External(u32),
    /// No code at all: DMA channels move the data.
    Relay,
    #[cfg(feature = "virtual")]
    Rust(super::firing::Function),
}

impl Code {
    /// A Rust function under `#[kernel]`, named as a type: `Code::kernel::<filter<32>>()`. It is
    /// compiled when the graph is built, for the chip and for the lengths of each node's FIFOs.
    /// `docs/kernels.md` is the guide.
    pub fn kernel<K: aie_kernel::Kernel>() -> Self {
        Self::of_function("", Signature::new(), Origin::Source(Source::new(K::definition)))
    }

    /// Whether the cores of `chip` multiply tiles of `T` in one operation. Those that do not are
    /// fastest on tiles whose rows fill a vector.
    pub fn has_matrix_mode<T: aie_kernel::Lane>(chip: &Description) -> bool {
        aie_compiler::has_matrix_mode(chip.generation(), T::ELEMENT)
    }

    /// Assembly for one firing, which ends at its last line or with `ret lr`. It is assembled for
    /// the generation of the chip that the graph is built for.
    ///
    /// Argument `n`, of at most eight, has its address in `pn` and its number of elements in `rn`.
    /// Objects and the parts of a split start at multiples of 32 bytes, or 64 on AIE2P.
    /// The code may change every register but `lr`. No register keeps its value for the next firing,
    /// and there is no stack. It must not write to its inputs.
    ///
    /// It may have `.data` and `.bss`, and the host sees a variable as `KERNEL.NAME`. On AIE1, data at
    /// the default address puts the kernel in an odd row, and data at 0x28000 in an even one.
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

    pub(super) fn of_function(symbol: &str, signature: Signature, origin: Origin) -> Self {
        Self(Arc::new(Body::Function(Function { symbol: symbol.into(), signature, origin })))
    }

    /// A whole core program that another compiler will build, with `memory` for its stack and
    /// variables. [`Layout`](super::Layout) writes its header and linker script, and takes its ELF.
    /// The program does its own locking, and supplies the zeros for windows, delays and frames.
    ///
    /// This is for AIE1 only. No AIE1 compiler is public, so the files have been tried only with a
    /// host's C compiler and our assembler.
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

    /// Whether it can lie anywhere in a core's memories, as all but the first on a core must.
    pub(super) fn can_move(&self, chip: &Description) -> bool {
        match &*self.0 {
            Body::Assembly(body) => aie_isa::assemble_relocatable(chip.generation(), body).is_ok(),
            other => !matches!(other, Body::External(_)),
        }
    }

    pub(super) fn is_relay(&self) -> bool {
        matches!(*self.0, Body::Relay)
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
