//! A kernel in a graph, and what is connected to it.

use std::sync::Arc;

use aie_hal::TileId;

use super::fuse::Turn;
use super::movement::common_multiple;
use super::relay::Duty;
use super::stencil::Stencil;
use super::{Code, Edge, Fifo, Graph, Parameter, View, saturated};
use crate::Typed;
use crate::handover::Awaits;

#[derive(Clone, Debug)]
pub(super) struct KernelSpec {
    pub(super) name: String,
    pub(super) code: Code,
    pub(super) arguments: Vec<Argument>,
    pub(super) constants: Vec<(String, i64)>,
    pub(super) pin: Option<TileId>,
    /// What it does, if it is a relay.
    pub(super) duty: Option<Arc<Duty>>,
    /// The buffers that it has at first for each FIFO that it reads, if that is ours to choose.
    pub(super) depth: Option<u8>,
    /// A round has a multiple of so many firings.
    pub(super) period: u32,
    /// Set if it shares its core.
    pub(super) turn: Option<Turn>,
    /// Whether no job needs what an earlier one left in its variables.
    pub(super) is_scratch: bool,
}

impl KernelSpec {
    pub(super) fn new(name: &str, code: &Code) -> Self {
        let (arguments, constants, pin, duty, depth, turn, is_scratch) = Default::default();
        let (name, code) = (name.into(), code.clone());
        Self { name, code, arguments, constants, pin, duty, depth, turn, is_scratch, period: 1 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Argument {
    /// Firing `k` sees objects `k - delay - window + 1` to `k - delay`. One that holds an object for
    /// several `firings` has no window or delay, nor has one that takes a `batch` of objects as one.
    /// A `stencil` moves the window on by its radius.
    Read {
        view: View,
        window: u8,
        delay: u8,
        firings: u32,
        batch: u32,
        stencil: Option<Stencil>,
    },
    Write {
        fifo: usize,
        /// If it accumulates, for how many firings.
        firings: Option<u32>,
    },
    Parameter(usize),
}

impl Argument {
    pub(super) fn read(view: View) -> Self {
        Self::lagging(view, 1, 0)
    }

    fn lagging(view: View, window: u8, delay: u8) -> Self {
        Self::Read { view, window, delay, firings: 1, batch: 1, stencil: None }
    }

    pub(super) fn held(view: View, firings: usize, batch: usize) -> Self {
        let (firings, batch) = (saturated(firings), saturated(batch));
        Self::Read { view, window: 1, delay: 0, firings, batch, stencil: None }
    }

    pub(super) fn write(fifo: usize) -> Self {
        Self::Write { fifo, firings: None }
    }

    pub(super) fn fifo(self) -> Option<usize> {
        match self {
            Self::Read { view: View { fifo, .. }, .. } | Self::Write { fifo, .. } => Some(fifo),
            Self::Parameter(_) => None,
        }
    }

    /// For how many firings the kernel keeps each object.
    pub(super) fn firings(self) -> u32 {
        match self {
            Self::Read { firings, .. } | Self::Write { firings: Some(firings), .. } => firings,
            _ => 1,
        }
    }

    /// How many objects of its FIFO make one of the kernel's.
    pub(super) fn batch(self) -> u32 {
        match self {
            Self::Read { batch, .. } => batch,
            _ => 1,
        }
    }

    /// Whether each object is zeroed before the kernel gets it.
    pub(super) fn accumulates(self) -> bool {
        matches!(self, Self::Write { firings: Some(_), .. })
    }

    /// How many objects the kernel sees at once.
    pub(super) fn window(self) -> usize {
        match self {
            Self::Read { window, .. } => window.into(),
            _ => 1,
        }
    }

    /// The fewest buffers with which the kernel can fire.
    pub(super) fn least_depth(self) -> usize {
        match self {
            Self::Read { window, delay, .. } => (usize::from(window) + usize::from(delay)).max(1),
            _ => 1,
        }
    }

    /// How many objects it reaches back into the firings, and the jobs, before.
    pub(super) fn history(self) -> usize {
        if self.stencil().is_some() { 0 } else { self.least_depth() - 1 }
    }

    pub(super) fn stencil(self) -> Option<Stencil> {
        match self {
            Self::Read { stencil, .. } => stencil,
            _ => None,
        }
    }

    /// Whether zeros sometimes stand in for an object.
    pub(super) fn sees_zeros(self) -> bool {
        self.history() != 0 || self.stencil().is_some_and(|it| it.edge == Edge::Zeros)
    }

    /// After how many firings its count starts again, if the kernel's loop keeps one for it.
    pub(super) fn counts(self) -> Option<u32> {
        self.stencil().map(|it| it.rows).or(Some(self.firings()).filter(|&firings| firings > 1))
    }

    /// What an object must be before the kernel can have it.
    pub(super) fn awaits(self) -> Option<Awaits> {
        match self {
            Self::Read { .. } => Some(Awaits::Full),
            Self::Write { .. } => Some(Awaits::Empty),
            Self::Parameter(_) => None,
        }
    }
}

/// A kernel that has just been added to a [`Graph`], to be connected.
///
/// [`Graph::kernel`] returns one. Each call that connects a FIFO or a parameter gives the kernel its
/// next argument, so make those calls in the order of the function's parameters. A mistake is reported
/// by [`Graph::build`].
///
/// ```
/// use aie_kernel::kernel;
/// use aie_program::graph::{Code, Graph};
///
/// #[kernel]
/// fn rise(old: &i32, new: &i32, gain: &i32, step: &mut i32, offset: i32) {
///     *step = (new - old) * gain + offset;
/// }
///
/// let mut graph = Graph::new();
/// let (x, step) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("step", 1));
/// let gain = graph.parameter("gain", &[2]);
/// graph
///     .kernel("rise", &Code::kernel::<rise>())
///     .reads_window(x, 2) // `old` and `new`
///     .takes(gain)
///     .writes(step)
///     .constant("offset", 100);
/// graph.output("step", step);
/// graph.build(aie_hal::tile::Description::NPU1)?;
/// # Ok::<(), aie_program::graph::GraphError>(())
/// ```
#[derive(Debug)]
pub struct Node<'g> {
    graph: &'g mut Graph,
    index: usize,
}

impl<'g> Node<'g> {
    pub(super) fn new(graph: &'g mut Graph, name: &str, code: &Code) -> Self {
        graph.kernels.push(KernelSpec::new(name, code));
        Self { index: graph.kernels.len() - 1, graph }
    }

    /// The next argument is the next object of `fifo`.
    pub fn reads<T: Typed>(self, fifo: Fifo<T>) -> Self {
        self.read(fifo, Argument::read)
    }

    /// The next `objects` arguments are the latest that many objects of `fifo`, oldest first. The
    /// window slides by one at each firing. Objects from before the start are zeros.
    pub fn reads_window<T: Typed>(self, fifo: Fifo<T>, objects: usize) -> Self {
        let window = self.graph.small(&self.name(), "window", objects);
        self.read(fifo, |view| Argument::lagging(view, window, 0))
    }

    /// Each object of `fifo` is a row of an image that has `rows`. The next `2 * radius + 1`
    /// arguments are the firing's own row between its neighbours, from top to bottom.
    ///
    /// The kernel fires once for each row, and a round is whole images.
    pub fn reads_stencil<T: Typed>(
        self,
        fifo: Fifo<T>,
        [rows, radius]: [usize; 2],
        edge: Edge,
    ) -> Self {
        let name = self.name();
        let window = self.graph.small(&name, "window", radius.saturating_mul(2).saturating_add(1));
        if rows == 0 {
            self.graph.refuse(&name, "its stencil is over an image of no rows".into());
        }
        let period = &mut self.graph.kernels[self.index].period;
        *period = saturated(common_multiple(*period as usize, rows.max(1)));
        let stencil = Stencil { radius: saturated(radius), rows: saturated(rows), edge };
        let stencil = (radius != 0).then_some(stencil);
        self.read(fifo, |view| Argument::Read {
            view,
            window,
            delay: 0,
            firings: 1,
            batch: 1,
            stencil,
        })
    }

    /// The next argument is the object of `fifo` from `firings` ago, or zeros at the start. Every
    /// cycle needs such a delay.
    pub fn reads_delayed<T: Typed>(self, fifo: Fifo<T>, firings: usize) -> Self {
        let delay = self.graph.small(&self.name(), "delay", firings);
        self.read(fifo, |view| Argument::lagging(view, 1, delay))
    }

    /// The next argument is an object of `fifo`, and stays the same one for `firings` firings.
    pub fn reads_held<T: Typed>(self, fifo: Fifo<T>, firings: usize) -> Self {
        self.read(fifo, |view| Argument::held(view, firings, 1))
    }

    /// The next argument is an object of `fifo`, which the kernel must fill.
    pub fn writes<T: Typed>(self, fifo: Fifo<T>) -> Self {
        self.write(fifo, None)
    }

    /// The next argument is an object of `fifo` that starts as zeros. The kernel may read and write
    /// it for `firings` firings, and only then does it go to the readers. `build` refuses a
    /// `#[kernel]` that only overwrites it.
    pub fn accumulates<T: Typed>(self, fifo: Fifo<T>, firings: usize) -> Self {
        self.write(fifo, Some(saturated(firings)))
    }

    /// The next argument is the values of `parameter`.
    ///
    /// Each firing sees the values that stood when its job was submitted. A kernel that waits for no
    /// input is held back for that, until a job asks for its output.
    pub fn takes<T: Typed>(self, parameter: Parameter<T>) -> Self {
        let is_own = parameter.graph == self.graph.id;
        if !is_own {
            let name = self.name();
            self.graph.refuse(&name, "it was given a parameter of another graph".into());
        }
        self.with(is_own.then_some(Argument::Parameter(parameter.index)))
    }

    /// Gives a value to a parameter that a `#[kernel]` takes by value, to a constant of a `Signature`,
    /// or to a symbol that assembly declares with `.extern`. One that the code does not use is an error.
    pub fn constant(self, name: &str, value: i32) -> Self {
        let constants = &mut self.graph.kernels[self.index].constants;
        constants.retain(|(other, _)| other != name);
        constants.push((name.into(), value.into()));
        self
    }

    /// Promises that each job sets the kernel's variables before it reads them. No job then fails
    /// because an NPU's driver has loaded the design again, and `Design::replace` may drop them.
    pub fn scratch_variables(self) -> Self {
        self.graph.kernels[self.index].is_scratch = true;
        self
    }

    /// Puts the kernel on `tile`, rather than where placement would.
    pub fn at(self, tile: TileId) -> Self {
        self.graph.kernels[self.index].pin = Some(tile);
        self
    }

    fn read<T>(self, fifo: Fifo<T>, argument: impl FnOnce(View) -> Argument) -> Self {
        let name = self.name();
        let view = self.graph.own(&name, fifo);
        self.with(view.map(argument))
    }

    fn write<T>(self, fifo: Fifo<T>, firings: Option<u32>) -> Self {
        let name = self.name();
        let view = self.graph.own(&name, fifo);
        if view.is_some_and(|view| !self.graph.is_whole(view)) {
            self.graph.refuse(
                &name,
                "a part of a split cannot be written; join separate FIFOs instead".into(),
            );
        }
        self.with(view.map(|view| Argument::Write { fifo: view.fifo, firings }))
    }

    fn name(&self) -> String {
        self.graph.kernels[self.index].name.clone()
    }

    fn with(self, argument: Option<Argument>) -> Self {
        self.graph.kernels[self.index].arguments.extend(argument);
        self
    }
}
