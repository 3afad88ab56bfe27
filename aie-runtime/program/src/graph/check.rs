//! The checks that need no chip.

use std::collections::HashSet;

use super::code::Body;
use super::node::Argument;
use super::{FifoSpec, Graph, GraphError, Result};
use crate::printable;

/// One argument of one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Terminal {
    pub(super) kernel: usize,
    pub(super) argument: usize,
}

/// The kernels at the ends of one FIFO, and what follows from them.
#[derive(Clone, Debug, Default)]
pub(super) struct Ends {
    /// `None` for the host.
    pub(super) writer: Option<Terminal>,
    /// In rising order.
    pub(super) readers: Vec<Terminal>,
    /// How many objects, or batches of them, each reader's memory holds.
    pub(super) depths: Vec<usize>,
    /// Its objects in a round.
    pub(super) rate: u32,
    /// The same for all FIFOs that kernels link, however indirectly.
    pub(super) component: usize,
    /// The most kernels that fire one after another before it has its first object.
    pub(super) stage: u32,
    /// If it has a port: when each object of a round moves, among those of its component's ports.
    pub(super) turns: Vec<u32>,
}

impl Ends {
    /// How many objects the memory of `terminal` may hold. A writer may share any reader's.
    pub(super) fn depth(&self, terminal: Terminal) -> usize {
        match self.readers.binary_search(&terminal) {
            Ok(reader) => self.depths[reader],
            Err(_) => self.depths.iter().copied().max().unwrap_or(0),
        }
    }
}

impl Graph {
    pub(super) fn argument(&self, terminal: Terminal) -> Argument {
        self.kernels[terminal.kernel].arguments[terminal.argument]
    }

    /// The ends of each FIFO, if the graph is sound.
    pub(super) fn check(&self) -> Result<Vec<Ends>> {
        if let Some((name, cause)) = &self.mistake {
            return Err(GraphError::invalid(name, cause));
        }
        self.check_names()?;
        if self.fifos.is_empty() {
            return Err(GraphError::invalid("graph", "it has no FIFO"));
        }
        if self.frame == Some(0) {
            return Err(GraphError::invalid("frame", "it must have at least one round"));
        }
        let mut ends = self.ends()?;
        self.balance(&mut ends)?;
        self.fifos.iter().zip(&ends).try_for_each(|(fifo, ends)| self.check_fifo(fifo, ends))?;
        for (fifo, ends) in ends.iter().enumerate() {
            if let Some(cause) = self.transport_fault(fifo, ends) {
                return Err(GraphError::invalid(&self.fifos[fifo].name, cause));
            }
        }
        self.simulate_round(&mut ends, &[])?;
        self.check_external_pacing(&ends)?;
        Ok(ends)
    }

    /// Refuses a kernel that could fire with its parameters as they were a job earlier, and whose
    /// loop is not ours to hold back.
    fn check_external_pacing(&self, ends: &[Ends]) -> Result<()> {
        for (kernel, runs_ahead) in self.kernels.iter().zip(self.runs_ahead(ends)) {
            if let Some(parameter) = kernel.arguments.iter().find(|it| it.fifo().is_none())
                && runs_ahead
                && matches!(*kernel.code.0, Body::External(_))
            {
                let cause = format!(
                    "an external kernel would fire before `{}` is set for a job; make it read a FIFO that comes from an input, without a delay",
                    self.describe(parameter).0
                );
                return Err(GraphError::invalid(&kernel.name, cause));
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let inputs = self.fifos.iter().filter(|fifo| fifo.from_host).map(|fifo| &fifo.name);
        let ports = inputs
            .chain(self.fifos.iter().flat_map(|fifo| &fifo.to_host))
            .map(|name| ("ports", name));
        let names = (self.kernels.iter().map(|kernel| ("kernels", &kernel.name)))
            .chain(self.fifos.iter().map(|fifo| ("FIFOs", &fifo.name)))
            .chain(self.parameters.iter().map(|parameter| ("parameters", &parameter.name)))
            .chain(ports);
        let mut seen = HashSet::with_capacity(self.kernels.len() + self.fifos.len());
        for (kind, name) in names {
            if name.is_empty()
                || name.contains(|letter: char| letter.is_control() || "@=".contains(letter))
            {
                return Err(GraphError::invalid(
                    &printable(name.as_bytes()),
                    "a name cannot be empty, or hold `@`, `=` or a control character",
                ));
            }
            if !seen.insert((kind, name)) {
                return Err(GraphError::invalid(name, format_args!("two {kind} have this name")));
            }
        }
        Ok(())
    }

    fn ends(&self) -> Result<Vec<Ends>> {
        let mut ends = vec![Ends::default(); self.fifos.len()];
        let mut is_taken = vec![false; self.parameters.len()];
        for (kernel, spec) in self.kernels.iter().enumerate() {
            if spec.arguments.iter().all(|argument| argument.awaits().is_none()) {
                return Err(GraphError::invalid(&spec.name, "it is connected to no FIFO"));
            }
            for (argument, &kind) in spec.arguments.iter().enumerate() {
                let terminal = Terminal { kernel, argument };
                if kind.firings() == 0 {
                    let cause = format!(
                        "it holds or accumulates `{}` for 0 firings",
                        self.describe(&kind).0
                    );
                    return Err(GraphError::invalid(&spec.name, cause));
                }
                if kind.stencil().is_some() && matches!(*spec.code.0, Body::External(_)) {
                    let cause = "an external kernel has its own loop, so give it a plain `reads` or a window and not a stencil";
                    return Err(GraphError::invalid(&spec.name, cause));
                }
                match kind {
                    Argument::Read { view, .. } => {
                        let depth = self.fifos[view.fifo].depth.filter(|_| kind.batch() == 1);
                        let depth =
                            depth.max(spec.depth).map_or(kind.least_depth() + 1, usize::from);
                        ends[view.fifo].readers.push(terminal);
                        ends[view.fifo].depths.push(depth);
                    }
                    Argument::Parameter(index) => is_taken[index] = true,
                    Argument::Write { fifo, .. } => {
                        let other = ends[fifo]
                            .writer
                            .replace(terminal)
                            .map(|other| format!("`{}`", self.kernels[other.kernel].name));
                        if let Some(other) =
                            other.or(self.fifos[fifo].from_host.then(|| "the host".into()))
                        {
                            let cause = format!(
                                "both {other} and `{}` write it; give each a FIFO and join them",
                                spec.name
                            );
                            return Err(GraphError::invalid(&self.fifos[fifo].name, cause));
                        }
                    }
                }
            }
        }
        // Kernels that take turns never use two buffers at once.
        let core = |terminal: Terminal| self.kernels[terminal.kernel].turn.map(|turn| turn.first);
        for (fifo, ends) in self.fifos.iter().zip(&mut ends) {
            if let (Some(writer), &[reader], None) = (ends.writer, &ends.readers[..], fifo.depth)
                && core(writer).is_some_and(|first| core(reader) == Some(first))
                && !fifo.has_port()
            {
                ends.depths[0] = self.argument(reader).least_depth();
            }
        }
        for (parameter, is_taken) in self.parameters.iter().zip(is_taken) {
            match (parameter.bytes.is_empty(), is_taken) {
                (true, _) => return Err(GraphError::invalid(&parameter.name, "it has no values")),
                (_, false) => {
                    return Err(GraphError::invalid(&parameter.name, "no kernel takes it"));
                }
                _ => {}
            }
        }
        Ok(ends)
    }

    fn check_fifo(&self, fifo: &FifoSpec, ends: &Ends) -> Result<()> {
        let refuse = |cause: &str| Err(GraphError::invalid(&fifo.name, cause));
        if fifo.len == 0 || !fifo.bytes().is_multiple_of(4) {
            return refuse(&format!(
                "an object of {} {} is not one or more whole 32-bit words",
                fifo.len, fifo.element
            ));
        }
        if fifo
            .len
            .checked_mul(self.frame.unwrap_or(1) as usize)
            .and_then(|len| len.checked_mul(ends.rate as usize))
            .is_none_or(|len| u32::try_from(len).is_err())
        {
            return refuse("its objects or frames have more elements than 32 bits can count");
        }
        if fifo.is_absorbed && ends.writer.is_none() {
            return Ok(());
        }
        if ends.writer.is_none() && !fifo.from_host {
            return refuse("nothing writes it");
        }
        if ends.readers.is_empty() && fifo.to_host.is_empty() {
            return refuse("nothing reads it, so its writer would stop once it was full");
        }
        if fifo.depth == Some(0) {
            return refuse("its depth is 0");
        }
        for &reader in &ends.readers {
            let (argument, name) = (self.argument(reader), &self.kernels[reader.kernel].name);
            let needed = argument.least_depth();
            if argument.window() == 0 {
                return refuse(&format!("`{name}` reads it through a window of no objects"));
            }
            if let Some(depth) = fifo.depth.filter(|&depth| usize::from(depth) < needed) {
                return refuse(&format!(
                    "its depth is {depth}, and the window or delay of `{name}` needs {needed}"
                ));
            }
        }
        Ok(())
    }
}
