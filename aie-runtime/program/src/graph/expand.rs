//! Turning a user's graph into the one that is laid out on a chip.
//!
//! Joins become kernels that copy. Where the chip has memory tiles they become relays instead,
//! and so can splits and the host's broadcasts. Relays come after all kernels that need a core.

use std::collections::BTreeSet;

use aie_hal::tile::{Description, TileKind};

use super::node::{Argument, KernelSpec};
use super::{Code, FifoSpec, Graph, View};

/// As many streams as can come down into a memory tile.
const MAX_RELAYED_PARTS: usize = 4;
/// As many channels as a core's tile has for receiving.
const MAX_COPIED_PARTS: usize = 2;

pub(super) fn has_memory_tiles(chip: &Description) -> bool {
    chip.data_memory(TileKind::Memory).0 != 0
}

impl Graph {
    /// The same graph, with kernels or relays for its joins.
    pub(super) fn expanded(&self, chip: &Description) -> Self {
        let mut graph = Self {
            id: self.id,
            fifos: self.fifos.clone(),
            kernels: self.kernels.clone(),
            parameters: self.parameters.clone(),
            joins: Vec::new(),
            frame: self.frame,
            mistake: self.mistake.clone(),
        };
        let movers = match has_memory_tiles(chip) {
            true => vec![Code::relay(); MAX_RELAYED_PARTS],
            false => (1..=MAX_COPIED_PARTS).map(Code::concatenation).collect(),
        };
        for (joined, parts) in &self.joins {
            let (mut level, mut stage) = (parts.clone(), 0);
            while level.len() > movers.len() {
                let mut gather = |group: &[View]| {
                    if let &[odd] = group {
                        return odd;
                    }
                    let len = group.iter().fold(0, |len, part| part.len.saturating_add(len));
                    let between = graph.derive(*joined, &stage.to_string(), len, None);
                    stage += 1;
                    graph.concatenate(&movers[group.len() - 1], group, between.fifo);
                    between
                };
                level = level.chunks(movers.len()).map(&mut gather).collect();
            }
            graph.concatenate(&movers[level.len() - 1], &level, *joined);
        }
        graph
    }

    /// Adds a relay for each FIFO that its readers split, so that each gets only its part, and for
    /// each that the host broadcasts. Returns whether there is any.
    pub(super) fn stage(&mut self, chip: &Description) -> bool {
        let (cores, before) = (self.cores(), self.kernels.len());
        for fifo in 0..self.fifos.len() {
            let arguments = self.kernels[..cores].iter().flat_map(|kernel| &kernel.arguments);
            let reads: Vec<_> = arguments
                .filter_map(|argument| match *argument {
                    Argument::Read { view, .. } if view.fifo == fifo => {
                        Some((view.start, view.len))
                    }
                    _ => None,
                })
                .collect();
            let parts = Vec::from_iter(BTreeSet::from_iter(reads.iter().copied()));
            let end =
                parts.iter().try_fold(0, |end, &(start, len)| (start == end).then(|| end + len));
            let FifoSpec { len, depth, from_host, .. } = self.fifos[fifo];
            let is_worth_it = parts.len() > 1 || from_host && reads.len() > 1;
            let fits = parts.len() <= chip.channels(TileKind::Memory).into();
            if !(end == Some(len) && is_worth_it && fits) {
                continue;
            }

            let whole = View { fifo, start: 0, len };
            let mut relayed = vec![Argument::read(whole)];
            for (n, &(start, len)) in parts.iter().enumerate() {
                let suffix = if parts.len() == 1 { "staged".into() } else { format!("part{n}") };
                let part = self.derive(fifo, &suffix, len, depth);
                relayed.push(Argument::write(part.fifo));
                for argument in self.kernels[..cores].iter_mut().flat_map(|it| &mut it.arguments) {
                    if let Argument::Read { view, .. } = argument
                        && (view.fifo, view.start) == (fifo, start)
                    {
                        *view = part;
                    }
                }
            }
            let name = format!("stage {}", self.fifos[fifo].name);
            let (code, constants) = (Code::relay(), Vec::new());
            self.kernels.push(KernelSpec { name, code, arguments: relayed, constants, pin: None });
        }
        self.kernels.len() != before
    }

    /// How many of the kernels, from the first on, run on cores.
    pub(super) fn cores(&self) -> usize {
        self.kernels.partition_point(|kernel| !kernel.code.is_relay())
    }

    /// A new FIFO that is named after `parent`.
    fn derive(&mut self, parent: usize, suffix: &str, len: usize, depth: Option<u8>) -> View {
        let FifoSpec { name, element, .. } = &self.fifos[parent];
        let (name, element, to_host) = (format!("{name}.{suffix}"), *element, Vec::new());
        self.fifos.push(FifoSpec { name, element, len, depth, from_host: false, to_host });
        View { fifo: self.fifos.len() - 1, start: 0, len }
    }

    /// Adds the kernel that fills `joined` from `parts`.
    fn concatenate(&mut self, code: &Code, parts: &[View], joined: usize) {
        let FifoSpec { name, element, .. } = &self.fifos[joined];
        let reads = parts.iter().map(|&view| Argument::read(view));
        let words = |(index, part): (usize, &View)| {
            (format!("words{index}"), (part.len.saturating_mul(element.size()) / 4) as i64)
        };
        self.kernels.push(KernelSpec {
            name: format!("join {name}"),
            code: code.clone(),
            arguments: reads.chain([Argument::write(joined)]).collect(),
            constants: parts.iter().enumerate().map(words).collect(),
            pin: None,
        });
    }
}
