//! The checks that need no chip.
//!
//! Each firing takes one object from each FIFO read and gives one to each written, so rates always
//! agree. Such a graph cannot deadlock if every cycle has a delay and every reader's memory holds
//! its window and its delay, which is what is checked here.

use std::collections::HashSet;

use super::node::Argument;
use super::{FifoSpec, Graph, GraphError, Result};
use crate::program::printable;

/// The largest count that a core can load in one instruction.
const LONGEST_FRAME: u32 = (1 << 20) - 1;

/// One argument of one kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terminal {
    pub(super) kernel: usize,
    pub(super) argument: usize,
}

/// The kernels at the ends of one FIFO.
#[derive(Clone, Debug, Default)]
pub(super) struct Ends {
    /// `None` for the host.
    pub(super) writer: Option<Terminal>,
    pub(super) readers: Vec<Terminal>,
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
        if self.frame.is_some_and(|frame| !(1..=LONGEST_FRAME).contains(&frame)) {
            return Err(GraphError::invalid(
                "frame",
                format_args!("it must have 1 to {LONGEST_FRAME} objects"),
            ));
        }
        let ends = self.ends()?;
        self.fifos.iter().zip(&ends).try_for_each(|(fifo, ends)| self.check_fifo(fifo, ends))?;
        self.check_cycles(&ends)?;
        Ok(ends)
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
                match kind {
                    Argument::Read { view, .. } => ends[view.fifo].readers.push(terminal),
                    Argument::Parameter(index) => is_taken[index] = true,
                    Argument::Write(fifo) => {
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
            .is_none_or(|len| u32::try_from(len).is_err())
        {
            return refuse("its objects or frames have more elements than 32 bits can count");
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
            let needed = argument.history() + 1;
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

    /// Takes away each kernel that can fire once those already taken have. What is left holds a cycle.
    fn check_cycles(&self, ends: &[Ends]) -> Result<()> {
        let awaited = |argument: &Argument| match *argument {
            Argument::Read { view, delay: 0, .. } => {
                Some((view.fifo, ends[view.fifo].writer?.kernel))
            }
            _ => None,
        };
        let mut waits: Vec<usize> = self
            .kernels
            .iter()
            .map(|kernel| kernel.arguments.iter().filter_map(awaited).count())
            .collect();
        let mut ready: Vec<usize> = (0..waits.len()).filter(|&kernel| waits[kernel] == 0).collect();
        while let Some(kernel) = ready.pop() {
            for argument in &self.kernels[kernel].arguments {
                let Argument::Write(fifo) = *argument else { continue };
                for &reader in ends[fifo]
                    .readers
                    .iter()
                    .filter(|&&reader| awaited(&self.argument(reader)).is_some())
                {
                    waits[reader.kernel] -= 1;
                    ready.extend((waits[reader.kernel] == 0).then_some(reader.kernel));
                }
            }
        }

        let Some(mut kernel) = waits.iter().position(|&count| count != 0) else { return Ok(()) };
        let mut trail: Vec<(usize, usize)> = Vec::new();
        while trail.iter().all(|&(seen, _)| seen != kernel)
            && let Some((fifo, writer)) = self.kernels[kernel]
                .arguments
                .iter()
                .filter_map(awaited)
                .find(|&(_, writer)| waits[writer] != 0)
        {
            trail.push((kernel, fifo));
            kernel = writer;
        }
        let cycle = trail.iter().skip_while(|&&(seen, _)| seen != kernel);
        let mut path: Vec<String> = cycle
            .flat_map(|&(reader, fifo)| {
                [self.kernels[reader].name.clone(), self.fifos[fifo].name.clone()]
            })
            .collect();
        path.push(self.kernels[kernel].name.clone());
        path.reverse();
        Err(GraphError::Cycle { path })
    }
}
