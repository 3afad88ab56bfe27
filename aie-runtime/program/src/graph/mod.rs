//! Dataflow graphs: kernels and the FIFOs between them, with no descriptor in sight.
//!
//! A kernel *fires* when each FIFO that it reads has an object and each that it writes has room
//! for one. [`Graph::build`] places the kernels, routes the FIFOs and gives an ordinary
//! [`Program`]. `docs/graphs.md` is the guide.
//!
//! ```
//! use aie_hal::tile::Description;
//! use aie_kernel::kernel;
//! use aie_program::graph::{Code, Graph};
//!
//! #[kernel]
//! fn scale(x: &[i32], y: &mut [i32], gain: &i32) {
//!     for (x, y) in x.iter().zip(y) {
//!         *y = x * gain;
//!     }
//! }
//!
//! let mut graph = Graph::new();
//! let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
//! let gain = graph.parameter("gain", &[3]);
//! graph.kernel("scale", &Code::kernel::<scale>()).reads(x).writes(y).takes(gain);
//! graph.output("y", y);
//!
//! let program = graph.build(Description::XCVC1902)?;
//! assert_eq!(program.images()[0].ports().len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocate;
mod banks;
mod chain;
mod check;
mod code;
mod dataflow;
mod error;
mod expand;
mod external;
#[cfg(feature = "virtual")]
mod firing;
mod fit;
mod function;
mod fuse;
mod inventory;
mod layout;
mod liveness;
mod lower;
mod movement;
mod multiplex;
mod node;
mod order;
mod pacing;
mod place;
mod rates;
mod relay;
mod route;
mod segment;
mod signature;
mod source;
mod stencil;
mod switching;
mod transport;
mod variables;
mod view;
mod wrapper;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use aie_compiler::{Compiled, LoopReport};
use aie_hal::tile::Description;
use zerocopy::IntoBytes;

pub use self::code::Code;
pub use self::error::GraphError;
#[cfg(feature = "virtual")]
pub use self::firing::Firing;
pub use self::layout::Layout;
use self::movement::Movement;
pub use self::node::Node;
use self::node::{Argument, KernelSpec};
pub use self::signature::{Signature, Slot};
pub use self::stencil::Edge;
pub use self::transport::Transport;
use self::view::View;
use crate::{ElementType, Program, Typed};

type Result<T, E = GraphError> = std::result::Result<T, E>;

/// Kernels, FIFOs and parameters. Mistakes are reported when it is built.
///
/// ```
/// use aie_hal::tile::Description;
/// use aie_kernel::library::add;
/// use aie_program::graph::{Code, Graph};
///
/// let mut graph = Graph::new();
/// let (a, b) = (graph.input::<i32>("a", 16), graph.input::<i32>("b", 16));
/// let sum = graph.fifo::<i32>("sum", 16);
/// graph.kernel("add", &Code::kernel::<add<i32>>()).reads(a).reads(b).writes(sum);
/// graph.output("sum", sum);
/// let program = graph.build(Description::NPU1)?;
/// assert_eq!(program.images()[0].ports().len(), 3);
/// # Ok::<(), aie_program::graph::GraphError>(())
/// ```
#[derive(Debug)]
pub struct Graph {
    /// Tells its handles from those of another graph.
    id: u64,
    fifos: Vec<FifoSpec>,
    kernels: Vec<KernelSpec>,
    parameters: Vec<ParameterSpec>,
    /// The names of the output ports, in the order of the calls that made them.
    outputs: Vec<String>,
    frame: Option<u32>,
    /// The first mistake that a call has seen: a name and a cause.
    mistake: Option<(String, String)>,
    /// Each FIFO that no kernel writes and no port, and where its objects come from.
    movements: Vec<(usize, Movement)>,
    /// The names of the kernels that the user has put on one core.
    fusions: Vec<Vec<String>>,
}

#[derive(Clone, Debug)]
struct FifoSpec {
    name: String,
    element: ElementType,
    len: usize,
    depth: Option<u8>,
    from_host: bool,
    /// The names of the host's output ports.
    to_host: Vec<String>,
    /// Whether its one reader makes its objects, so that it carries nothing.
    is_absorbed: bool,
    transport: Transport,
}

impl FifoSpec {
    fn new(name: String, element: ElementType, len: usize) -> Self {
        let (depth, from_host, to_host, is_absorbed, transport) = Default::default();
        Self { name, element, len, depth, from_host, to_host, is_absorbed, transport }
    }

    fn has_port(&self) -> bool {
        self.from_host || !self.to_host.is_empty()
    }

    fn bytes(&self) -> usize {
        self.len.saturating_mul(self.element.size())
    }
}

#[derive(Clone, Debug)]
struct ParameterSpec {
    name: String,
    element: ElementType,
    bytes: Arc<[u8]>,
}

/// A stream of objects, each a fixed number of `T`. It has one writer, and every reader gets every
/// object.
#[derive(Clone, Copy, Debug)]
pub struct Fifo<T> {
    graph: u64,
    view: View,
    element: PhantomData<T>,
}

/// Values that the host can change between jobs, by name. See
/// `Design::global`.
#[derive(Clone, Copy, Debug)]
pub struct Parameter<T> {
    graph: u64,
    index: usize,
    element: PhantomData<T>,
}

/// The most parts of a split, and kernels of a grid. No array has a use for so many.
const MAX_COPIES: usize = 1 << 16;

/// A count of firings. One that saturates is far beyond the longest frame, and is refused as that.
fn saturated(count: usize) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// A graph with nothing in it.
    pub fn new() -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            fifos: Vec::new(),
            kernels: Vec::new(),
            parameters: Vec::new(),
            outputs: Vec::new(),
            frame: None,
            mistake: None,
            movements: Vec::new(),
            fusions: Vec::new(),
        }
    }

    /// A FIFO of objects of `len` elements, which must be whole 32-bit words.
    #[must_use]
    pub fn fifo<T: Typed>(&mut self, name: &str, len: usize) -> Fifo<T> {
        let view = View::whole(self.fifos.len(), len);
        self.fifos.push(FifoSpec::new(name.into(), T::TYPE, len));
        Fifo { graph: self.id, view, element: PhantomData }
    }

    /// A FIFO that the host writes, through the port called `name`.
    #[must_use]
    pub fn input<T: Typed>(&mut self, name: &str, len: usize) -> Fifo<T> {
        let fifo = self.fifo(name, len);
        self.fifos[fifo.view.fifo].from_host = true;
        fifo
    }

    /// Sends `fifo` to the host, through the port called `name`. A program lists its inputs and then
    /// its outputs, each in the order that they were declared.
    pub fn output<T: Typed>(&mut self, name: &str, fifo: Fifo<T>) {
        let Some(view) = self.own(name, fifo) else { return };
        let whole = match self.is_whole(view) {
            true => fifo,
            false => self.join(&format!("{name}.copy"), &[fifo]),
        };
        self.fifos[whole.view.fifo].to_host.push(name.into());
        self.outputs.push(name.into());
    }

    /// Sets how many objects of `fifo` each reader's memory holds. Without this it is one more
    /// than that reader sees, so that the next object can arrive while it computes, or as many
    /// more as keep the graph from deadlock. The parts of a split have the depth of the whole.
    pub fn set_depth<T: Typed>(&mut self, fifo: Fifo<T>, depth: usize) {
        if let Some(view) = self.own("set_depth", fifo) {
            let name = self.fifos[view.fifo].name.clone();
            let depth = self.small(&name, "depth", depth);
            let earlier = self.fifos[view.fifo].depth;
            if !self.is_whole(view) && earlier.is_some_and(|earlier| earlier != depth) {
                self.refuse(&name, "its parts share one depth, and were given two".into());
            }
            self.fifos[view.fifo].depth = Some(depth);
        }
    }

    /// Divides every stream into frames of `rounds`. Windows and delays start each frame from
    /// zeros, and a transfer must be whole frames, so only a kernel's variables outlast a job.
    ///
    /// A round is one object of each FIFO. Where kernels [hold](Node::reads_held) or
    /// [accumulate](Node::accumulates) objects, it is the fewest after which none is half used.
    pub fn set_frame(&mut self, rounds: usize) {
        self.frame = Some(saturated(rounds));
    }

    /// A parameter with its first values. Bare integers are `i32` unless `T` is named.
    #[must_use]
    pub fn parameter<T: Typed>(&mut self, name: &str, values: &[T]) -> Parameter<T> {
        self.parameters.push(ParameterSpec {
            name: name.into(),
            element: T::TYPE,
            bytes: values.as_bytes().into(),
        });
        Parameter { graph: self.id, index: self.parameters.len() - 1, element: PhantomData }
    }

    /// Adds a kernel. Its arguments are what is then connected to it, in that order.
    pub fn kernel(&mut self, name: &str, code: &Code) -> Node<'_> {
        Node::new(self, name, code)
    }

    /// Adds `rows` by `columns` kernels called `name[row,column]`, and lets `connect` set each up.
    pub fn grid(
        &mut self,
        name: &str,
        [rows, columns]: [usize; 2],
        code: &Code,
        mut connect: impl FnMut(Node<'_>, usize, usize),
    ) {
        let count = rows.saturating_mul(columns);
        if count > MAX_COPIES {
            return self.refuse(name, format!("no array has {rows} x {columns} cores"));
        }
        for (row, column) in (0..count).map(|n| (n / columns, n % columns)) {
            connect(self.kernel(&format!("{name}[{row},{column}]"), code), row, column);
        }
    }

    /// Places and routes the graph, and links it.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] names a kernel, FIFO or parameter that is connected wrongly, or a
    /// kernel that does not compile. [`GraphError::Cycle`] names a cycle that could never start,
    /// and [`GraphError::DoesNotFit`] the resource that ran out. [`GraphError::Program`] is for
    /// code that does not assemble or link.
    pub fn build(&self, chip: &'static Description) -> Result<Program> {
        self.lay_out(chip)?.build()
    }

    /// Places and routes the graph, which is as far as it can go while kernels that are
    /// [`Code::external`] have yet to be compiled.
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn lay_out(&self, chip: &'static Description) -> Result<Layout> {
        Layout::of(self, chip)
    }

    /// What `fifo` stands for, if it is this graph's.
    fn own<T>(&mut self, user: &str, fifo: Fifo<T>) -> Option<View> {
        if fifo.graph != self.id {
            self.refuse(user, "it was given a FIFO of another graph".into());
        }
        (fifo.graph == self.id).then_some(fifo.view)
    }

    /// A count of objects that one memory is to hold.
    fn small(&mut self, name: &str, what: &str, count: usize) -> u8 {
        u8::try_from(count).unwrap_or_else(|_| {
            self.refuse(name, format!("its {what} is {count}, and the limit is {}", u8::MAX));
            u8::MAX
        })
    }

    fn refuse(&mut self, name: &str, cause: String) {
        self.mistake.get_or_insert((name.into(), cause));
    }

    fn refuse_fifo(&mut self, fifo: usize, cause: String) {
        self.mistake.get_or_insert((self.fifos[fifo].name.clone(), cause));
    }

    /// The size of what `argument` gives its kernel.
    fn bytes(&self, argument: &Argument) -> usize {
        let (_, element, len) = self.describe(argument);
        len.saturating_mul(element.size())
    }

    /// The name, element type and length of what `argument` gives its kernel.
    fn describe(&self, argument: &Argument) -> (&str, ElementType, usize) {
        match *argument {
            Argument::Read { view, batch, .. } => {
                let FifoSpec { name, element, .. } = &self.fifos[view.fifo];
                (name, *element, view.len.saturating_mul(batch as usize))
            }
            Argument::Write { fifo, .. } => {
                (&self.fifos[fifo].name, self.fifos[fifo].element, self.fifos[fifo].len)
            }
            Argument::Parameter(index) => {
                let ParameterSpec { name, element, bytes } = &self.parameters[index];
                (name, *element, bytes.len() / element.size())
            }
        }
    }
}
