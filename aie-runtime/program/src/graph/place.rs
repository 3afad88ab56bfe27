//! Choosing a core for each kernel.
//!
//! Kernels are taken in the order that data flows through them, and fill the array along a path
//! that runs up one column and down the next. A pipeline then shares memory at every step.

use std::ops::RangeInclusive;

use aie_hal::tile::{Compass, Description, TileKind};
use aie_hal::{Col, Row, TileId};

use super::check::Ends;
use super::node::Argument;
use super::{Graph, GraphError, Result};

/// How many of the next free tiles a kernel may choose among.
const CHOICES: usize = 12;

/// Which tiles get kernels. Sparser ones leave more memory, channels and wires to each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spacing {
    columns: u8,
    rows: u8,
}

impl Spacing {
    pub(super) const ALL: [Self; 4] = [
        Self { columns: 1, rows: 1 },
        Self { columns: 1, rows: 2 },
        Self { columns: 2, rows: 3 },
        Self { columns: 4, rows: 3 },
    ];

    /// The tiles in the order of filling, from the first column with shim DMA on.
    fn path(self, chip: &Description, kernels: usize) -> Vec<TileId> {
        let column = |(turn, col): (usize, u8)| {
            // Odd and even rows both get kernels, since one with variables can use only one sort.
            let first = chip.first_core_row().0 + u8::from(self.rows > 1 && turn % 2 == 1);
            let mut rows: Vec<u8> = (first..chip.rows()).step_by(self.rows.into()).collect();
            if turn % 2 == 1 {
                rows.reverse();
            }
            rows.into_iter().map(move |row| TileId::new(Col(col), Row(row)))
        };
        let from = |first: u8| -> Vec<TileId> {
            (first..chip.columns())
                .step_by(self.columns.into())
                .enumerate()
                .flat_map(column)
                .collect()
        };
        let path = from(chip.shim_dma_columns().next().map_or(0, |col| col.0));
        if path.len() >= kernels { path } else { from(*usable_columns(chip).start()) }
    }
}

/// The columns that a graph may use. On an NPU every column of a design needs shim DMA.
pub(super) fn usable_columns(chip: &Description) -> RangeInclusive<u8> {
    chip.first_usable_column().0..=chip.columns() - 1
}

/// The tiles whose memory the core of `tile` reaches, its own first.
pub(super) fn reach(chip: &Description, tile: TileId) -> impl Iterator<Item = TileId> + Clone {
    let usable = usable_columns(chip);
    let is_other = |other: &TileId| *other != tile && usable.contains(&other.col.0);
    let neighbours = Compass::ALL.map(|side| chip.core_window(tile, side).filter(is_other));
    [tile].into_iter().chain(neighbours.into_iter().flatten())
}

pub(super) fn distance(a: TileId, b: TileId) -> u32 {
    u32::from(a.col.0.abs_diff(b.col.0)) + u32::from(a.row.0.abs_diff(b.row.0))
}

impl Graph {
    /// The tile of each kernel that needs a core. `suits` says whether a kernel's code can run on a tile.
    pub(super) fn place(
        &self,
        chip: &Description,
        ends: &[Ends],
        spacing: Spacing,
        suits: impl Fn(usize, TileId) -> bool,
    ) -> Result<Vec<TileId>> {
        let (mut tiles, cores) = (self.pins(chip, &suits)?, self.cores());
        let mut free = spacing.path(chip, cores);
        let pinned: Vec<TileId> = tiles.iter().flatten().copied().collect();
        free.retain(|tile| !pinned.contains(tile));
        for kernel in self.flow_order(ends) {
            if tiles[kernel].is_some() || kernel >= cores {
                continue;
            }
            let peers: Vec<TileId> =
                self.peers(ends, kernel).filter_map(|peer| tiles[peer]).collect();
            // Beside a pinned kernel is worth a look, however far along the path that is.
            let choices =
                if peers.iter().any(|peer| pinned.contains(peer)) { usize::MAX } else { CHOICES };
            let candidates =
                free.iter().enumerate().filter(|&(_, &tile)| suits(kernel, tile)).take(choices);
            let best = candidates.min_by_key(|&(position, &tile)| {
                let wires: u32 = peers.iter().map(|&peer| distance(peer, tile)).sum();
                // Leaving a tile behind costs a little, or a pipeline would strand it.
                (u32::from(position != 0) + 2 * wires, position)
            });
            let (position, _) = best.ok_or_else(|| GraphError::DoesNotFit {
                resource: "cores",
                tile: None,
                detail: format!(
                    "none that suits `{}` is left for it, among {cores} kernels",
                    self.kernels[kernel].name
                ),
            })?;
            tiles[kernel] = Some(free.remove(position));
        }
        Ok(tiles.into_iter().flatten().collect())
    }

    fn pins(
        &self,
        chip: &Description,
        suits: impl Fn(usize, TileId) -> bool,
    ) -> Result<Vec<Option<TileId>>> {
        for (index, kernel) in self.kernels.iter().enumerate() {
            let Some(tile) = kernel.pin else { continue };
            let cause = match self.kernels[..index].iter().find(|other| other.pin == kernel.pin) {
                Some(other) => format!("`{}` is pinned to tile {tile} too", other.name),
                None if chip.kind(tile) != Some(TileKind::Core) => {
                    format!("{chip} has no core at {tile}")
                }
                None if !usable_columns(chip).contains(&tile.col.0) => {
                    format!(
                        "a design for {chip} cannot use column {}, which has no shim DMA",
                        tile.col
                    )
                }
                None if !suits(index, tile) => format!(
                    "its variables are not at the addresses of the own memory of tile {tile}"
                ),
                None => continue,
            };
            return Err(GraphError::invalid(&kernel.name, cause));
        }
        Ok(self.kernels.iter().map(|kernel| kernel.pin).collect())
    }

    /// The kernels that write what `kernel` reads, or read what it writes.
    pub(super) fn peers(&self, ends: &[Ends], kernel: usize) -> impl Iterator<Item = usize> {
        let others = |argument: &Argument| match *argument {
            Argument::Read { view, .. } => ends[view.fifo].writer.as_slice(),
            Argument::Write { fifo, .. } => &ends[fifo].readers[..],
            Argument::Parameter(_) => &[],
        };
        self.kernels[kernel].arguments.iter().flat_map(others).map(|terminal| terminal.kernel)
    }

    /// Every kernel, each soon after those that feed it.
    fn flow_order(&self, ends: &[Ends]) -> Vec<usize> {
        let writers = |kernel: usize| {
            self.kernels[kernel].arguments.iter().filter_map(|argument| match argument {
                Argument::Read { view, .. } => Some(ends[view.fifo].writer?.kernel),
                _ => None,
            })
        };
        let last = ends
            .iter()
            .zip(&self.fifos)
            .filter(|(_, fifo)| !fifo.to_host.is_empty())
            .filter_map(|(ends, _)| Some(ends.writer?.kernel));
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.kernels.len()]);
        for root in last.chain(0..self.kernels.len()) {
            if std::mem::replace(&mut is_seen[root], true) {
                continue;
            }
            let mut trail = vec![root];
            while let Some(&kernel) = trail.last() {
                match writers(kernel).find(|&writer| !is_seen[writer]) {
                    Some(writer) => {
                        is_seen[writer] = true;
                        trail.push(writer);
                    }
                    None => order.extend(trail.pop()),
                }
            }
        }
        order
    }
}
