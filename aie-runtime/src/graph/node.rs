//! A kernel in a graph, and what is connected to it.

use aie_hal::TileId;

use super::{Code, Fifo, Graph, Parameter, View};
use crate::program::Typed;
use crate::program::handover::Awaits;

#[derive(Clone, Debug)]
pub(super) struct KernelSpec {
    pub(super) name: String,
    pub(super) code: Code,
    pub(super) arguments: Vec<Argument>,
    pub(super) constants: Vec<(String, i64)>,
    pub(super) pin: Option<TileId>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Argument {
    /// Firing `k` sees objects `k - delay - window + 1` to `k - delay`.
    Read {
        view: View,
        window: u8,
        delay: u8,
    },
    Write(usize),
    Parameter(usize),
}

impl Argument {
    /// How many objects the kernel sees at once.
    pub(super) fn window(self) -> usize {
        match self {
            Self::Read { window, .. } => window.into(),
            _ => 1,
        }
    }

    /// How many firings ago the oldest of them was the newest.
    pub(super) fn history(self) -> usize {
        match self {
            Self::Read { window, delay, .. } => {
                (usize::from(window) + usize::from(delay)).saturating_sub(1)
            }
            _ => 0,
        }
    }

    /// What an object must be before the kernel can have it.
    pub(super) fn awaits(self) -> Option<Awaits> {
        match self {
            Self::Read { .. } => Some(Awaits::Full),
            Self::Write(_) => Some(Awaits::Empty),
            Self::Parameter(_) => None,
        }
    }
}

/// A kernel that has just been added to a [`Graph`], to be connected.
#[derive(Debug)]
pub struct Node<'g> {
    graph: &'g mut Graph,
    index: usize,
}

impl<'g> Node<'g> {
    pub(super) fn new(graph: &'g mut Graph, name: &str, code: &Code) -> Self {
        let (arguments, constants) = (Vec::new(), Vec::new());
        graph.kernels.push(KernelSpec {
            name: name.into(),
            code: code.clone(),
            arguments,
            constants,
            pin: None,
        });
        Self { index: graph.kernels.len() - 1, graph }
    }

    /// The next argument is the next object of `fifo`.
    pub fn reads<T: Typed>(self, fifo: Fifo<T>) -> Self {
        self.read(fifo, 1, 0)
    }

    /// The next `objects` arguments are the latest that many objects of `fifo`, oldest first. The
    /// window slides by one at each firing. Objects from before the start are zeros.
    pub fn reads_window<T: Typed>(self, fifo: Fifo<T>, objects: u8) -> Self {
        self.read(fifo, objects, 0)
    }

    /// The next argument is the object of `fifo` from `firings` ago, or zeros at the start. Every
    /// cycle needs such a delay.
    pub fn reads_delayed<T: Typed>(self, fifo: Fifo<T>, firings: u8) -> Self {
        self.read(fifo, 1, firings)
    }

    /// The next argument is an object of `fifo`, which the kernel must fill.
    pub fn writes<T: Typed>(self, fifo: Fifo<T>) -> Self {
        let name = self.graph.kernels[self.index].name.clone();
        let view = self.graph.own(&name, fifo);
        if view.is_some_and(|view| view.len != self.graph.fifos[view.fifo].len) {
            self.graph.refuse(
                &name,
                "a part of a split cannot be written; join separate FIFOs instead".into(),
            );
        }
        self.with(view.map(|view| Argument::Write(view.fifo)))
    }

    /// The next argument is the values of `parameter`.
    pub fn takes(self, parameter: Parameter) -> Self {
        let is_own = parameter.graph == self.graph.id;
        if !is_own {
            let name = self.graph.kernels[self.index].name.clone();
            self.graph.refuse(&name, "it was given a parameter of another graph".into());
        }
        self.with(is_own.then_some(Argument::Parameter(parameter.index)))
    }

    /// Gives a value to a symbol that the kernel's assembly declares with `.extern`.
    pub fn constant(self, name: &str, value: i32) -> Self {
        let constants = &mut self.graph.kernels[self.index].constants;
        constants.retain(|(other, _)| other != name);
        constants.push((name.into(), value.into()));
        self
    }

    /// Puts the kernel on `tile`, rather than where placement would.
    pub fn at(self, tile: TileId) -> Self {
        self.graph.kernels[self.index].pin = Some(tile);
        self
    }

    fn read<T>(self, fifo: Fifo<T>, window: u8, delay: u8) -> Self {
        let name = self.graph.kernels[self.index].name.clone();
        let view = self.graph.own(&name, fifo);
        self.with(view.map(|view| Argument::Read { view, window, delay }))
    }

    fn with(self, argument: Option<Argument>) -> Self {
        self.graph.kernels[self.index].arguments.extend(argument);
        self
    }
}
