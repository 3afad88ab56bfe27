//! Choosing a core for each kernel.
//!
//! Kernels are taken in the order that data flows through them, and fill the array along a path
//! that runs up one column and down the next. A pipeline then shares memory at every step. One
//! that starts at a port moves on to that port's column, where the design has room to spare.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use aie_hal::tile::{Compass, Description, TileKind};
use aie_hal::{Col, Row, TileId};

use super::check::Ends;
use super::node::Argument;
use super::{Graph, GraphError, Result, View};

/// How many of the next free tiles a kernel may choose among.
const CHOICES: usize = 12;

/// Which tiles get kernels. Sparser ones leave more memory, channels and wires to each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spacing {
    columns: u8,
    rows: u8,
}

impl Spacing {
    const ALL: [Self; 5] = [
        Self { columns: 1, rows: 1 },
        Self { columns: 1, rows: 2 },
        Self { columns: 1, rows: 3 },
        Self { columns: 2, rows: 3 },
        Self { columns: 4, rows: 3 },
    ];

    /// All of them, in the order to try. Where relays take many tiles of cores, the first leaves
    /// those free among the kernels, so that no stream has far to go.
    pub(super) fn choices(graph: &Graph, chip: &'static Description) -> [Self; 5] {
        let (mut all, kernels, relays) = (Self::ALL, graph.cores(), graph.relay_tiles(chip));
        if relays > usize::from(chip.rows()).max(kernels / 2) {
            let room = |it: &Self| kernels * usize::from(it.columns * it.rows - 1);
            let first = all.iter().position(|it| room(it) + usize::from(chip.rows()) >= relays);
            all.rotate_left(first.unwrap_or(0));
        }
        all
    }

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

pub(super) fn is_usable_core(chip: &Description, tile: TileId) -> bool {
    chip.kind(tile) == Some(TileKind::Core) && usable_columns(chip).contains(&tile.col.0)
}

/// The tiles whose memory the core of `tile` reaches, its own first.
pub(super) fn reach(chip: &Description, tile: TileId) -> impl Iterator<Item = TileId> + Clone {
    let usable = usable_columns(chip);
    let is_other = |other: &TileId| *other != tile && usable.contains(&other.col.0);
    let neighbours = Compass::ALL.map(|side| chip.core_window(tile, side).filter(is_other));
    [tile].into_iter().chain(neighbours.into_iter().flatten())
}

/// Tiles that together hold `bytes`, and whose memories the core of `tile` sees one after the other.
/// Its own can only be the last, and not if that starts with variables.
pub(super) fn span(
    chip: &Description,
    tile: TileId,
    bytes: usize,
    has_variables: bool,
) -> Option<Vec<TileId>> {
    let usable = usable_columns(chip);
    let windows = Compass::ALL
        .map(|side| chip.core_window(tile, side).filter(|home| usable.contains(&home.col.0)));
    let count = bytes.div_ceil(chip.data_memory(TileKind::Core).0 as usize).max(1);
    let runs = windows.windows(count).filter_map(|run| run.iter().copied().collect());
    runs.filter(|run: &Vec<TileId>| !run[..count - usize::from(!has_variables)].contains(&tile))
        .min_by_key(|run| run.contains(&tile))
}

pub(super) fn distance(a: TileId, b: TileId) -> u32 {
    u32::from(a.col.0.abs_diff(b.col.0)) + u32::from(a.row.0.abs_diff(b.row.0))
}

/// Where ports will lie, if the kernels take them in the order in which they are placed.
struct Shims {
    /// The column of each channel in one direction.
    columns: Vec<Col>,
    /// How many inputs and outputs the kernels so far have.
    taken: [usize; 2],
    /// The design reaches at least this far, for all its ports.
    last: Col,
}

impl Shims {
    fn of(graph: &Graph, chip: &Description) -> Self {
        let channels = chip.channels(TileKind::ShimNoc).into();
        let columns = Vec::from_iter(
            chip.shim_dma_columns().flat_map(|it| std::iter::repeat_n(it, channels)),
        );
        let inputs = graph.fifos.iter().filter(|fifo| fifo.from_host).count();
        let outputs = graph.fifos.iter().map(|fifo| fifo.to_host.len()).sum();
        let last = columns.iter().take(inputs.max(outputs)).next_back();
        Self { last: last.copied().unwrap_or(Col(0)), columns, taken: [0; 2] }
    }

    /// Counts the ports that only the core of `kernel` uses, and gives the last one's column.
    fn take(&mut self, graph: &Graph, ends: &[Ends], kernel: usize) -> Option<Col> {
        let arguments = graph.mates(kernel).flat_map(|mate| &graph.kernels[mate].arguments);
        let column = |argument: &Argument| {
            let (side, count) = match *argument {
                Argument::Read { view: View { fifo, .. }, .. } => {
                    (0, usize::from(graph.fifos[fifo].from_host && ends[fifo].readers.len() == 1))
                }
                Argument::Write { fifo, .. } => (1, graph.fifos[fifo].to_host.len()),
                Argument::Parameter(_) => return None,
            };
            self.taken[side] += count;
            (count != 0).then(|| self.columns.get(self.taken[side] - 1).copied())?
        };
        arguments.filter_map(column).max()
    }
}

impl Graph {
    /// The tile of each kernel that needs a core. `claims` gives the other tiles that a kernel
    /// needs to itself if it runs on a tile, or why it cannot run there.
    pub(super) fn place(
        &self,
        chip: &Description,
        ends: &[Ends],
        spacing: Spacing,
        claims: impl Fn(usize, TileId) -> Result<Vec<TileId>, &'static str>,
    ) -> Result<Vec<TileId>> {
        let (mut tiles, cores) = (self.pins(chip, &claims)?, self.cores());
        let firsts = Vec::from_iter((0..cores).filter(|&kernel| self.starts_core(kernel)));
        let mut free = spacing.path(chip, firsts.len());
        let pinned = BTreeSet::from_iter(tiles.iter().flatten().copied());
        let claimed = |kernel, tile| claims(kernel, tile).into_iter().flatten().chain([tile]);
        let pins = firsts.iter().filter_map(|&kernel| Some((kernel, tiles[kernel]?)));
        let mut taken = BTreeSet::from_iter(pins.flat_map(|(kernel, tile)| claimed(kernel, tile)));
        free.retain(|tile| !taken.contains(tile));

        // A cascade is placed as a whole from its first kernel, and before all else.
        let next = |kernel: usize| self.cascades_to(ends, kernel);
        let fed = BTreeSet::from_iter(firsts.iter().filter_map(|&kernel| next(kernel)));
        let mut order = self.flow_order(ends);
        order
            .retain(|kernel| *kernel < cores && self.starts_core(*kernel) && !fed.contains(kernel));
        order.sort_by_key(|&kernel| next(kernel).is_none());
        let (mut shims, mut left) = (Shims::of(self, chip), firsts.len());
        for kernel in order {
            let peers = self.mates(kernel).flat_map(|mate| self.peers(ends, mate));
            let peers: Vec<TileId> = peers.filter_map(|peer| tiles[peer]).collect();
            if let Some(col) = shims.take(self, ends, kernel).filter(|_| peers.is_empty()) {
                let passed = free.iter().take_while(|tile| tile.col < col).count();
                let room = free[passed..].iter().take_while(|tile| tile.col <= shims.last);
                if passed != 0 && room.take(left).count() == left {
                    free.rotate_left(passed);
                    // The path should start again beside the shim.
                    if matches!(free[..], [a, b, ..] if a.col == b.col && a.row > b.row) {
                        free.chunk_by_mut(|a, b| a.col == b.col).for_each(<[_]>::reverse);
                    }
                }
            }
            let suits = |kernel: usize, tile: TileId| match self.kernels[kernel].pin {
                Some(pin) => pin == tile,
                None => {
                    let is_free = |tile: &TileId| !taken.contains(tile);
                    is_usable_core(chip, tile)
                        && is_free(&tile)
                        && claims(kernel, tile).is_ok_and(|others| others.iter().all(is_free))
                }
            };
            let cascade = |first: TileId| {
                let mut run = vec![(kernel, Some(first).filter(|&tile| suits(kernel, tile))?)];
                while let Some(&(last, tile)) = run.last()
                    && let Some(reader) = next(last)
                {
                    let sides = [Compass::South, Compass::East].into_iter();
                    let mut beside = sides.filter_map(|side| chip.neighbour(tile, side));
                    run.push((reader, beside.find(|&tile| suits(reader, tile))?));
                }
                Some(run)
            };
            // Beside a pinned kernel is worth a look, however far along the path that is.
            let choices =
                if peers.iter().any(|peer| pinned.contains(peer)) { usize::MAX } else { CHOICES };
            let pin = self.kernels[kernel].pin;
            let starts = if pin.is_some() { pin.as_slice() } else { &free };
            let wires = |tile| peers.iter().map(|&peer| distance(peer, tile)).sum::<u32>();
            let mut candidates =
                starts.iter().enumerate().filter_map(|(n, &it)| Some((n, cascade(it)?))).peekable();
            // Nothing beats the next tile if it lies beside every peer.
            let is_best =
                |(n, run): &(_, Vec<(_, _)>)| *n == 0 && wires(run[0].1) as usize == peers.len();
            let choices = if candidates.peek().is_some_and(is_best) { 1 } else { choices };
            let best = candidates.take(choices).min_by_key(|(position, run)| {
                // Leaving a tile behind costs a little, or a pipeline would strand it.
                (u32::from(*position != 0) + 2 * wires(run[0].1), *position)
            });
            let Some((_, run)) = best else {
                let mut all = chip.tiles().filter(|&tile| is_usable_core(chip, tile));
                let cause = all.try_fold("", |_, tile| claims(kernel, tile).err());
                return Err(self.unplaced(kernel, cause, next(kernel).is_some()));
            };
            left -= run.len();
            for (kernel, tile) in run {
                self.mates(kernel).for_each(|mate| tiles[mate] = Some(tile));
                for tile in claimed(kernel, tile) {
                    taken.insert(tile);
                    free.iter().position(|&it| it == tile).map(|position| free.remove(position));
                }
            }
        }
        Ok(tiles.into_iter().flatten().collect())
    }

    /// Why `kernel` has no tile, given any `cause` that rules out every one.
    fn unplaced(&self, kernel: usize, cause: Option<&str>, starts_cascade: bool) -> GraphError {
        let (name, cores) = (&self.kernels[kernel].name, self.cores());
        let detail = match cause {
            Some(cause) => return GraphError::invalid(name, format!("{cause} of any tile")),
            None if starts_cascade => {
                format!(
                    "the cascade from `{name}` needs a chain of free cores to the south or east"
                )
            }
            None => format!("no free core suits `{name}`, in a graph of {cores} kernels"),
        };
        GraphError::DoesNotFit { resource: "cores", tile: None, detail }
    }

    fn pins(
        &self,
        chip: &Description,
        claims: impl Fn(usize, TileId) -> Result<Vec<TileId>, &'static str>,
    ) -> Result<Vec<Option<TileId>>> {
        let mut owners = BTreeMap::new();
        for (index, kernel) in self.kernels.iter().enumerate() {
            let Some(tile) = kernel.pin.filter(|_| self.starts_core(index)) else { continue };
            let cause = match owners.insert(tile, kernel) {
                Some(other) => {
                    format!("`{}` is pinned to tile {tile} too, and they are not fused", other.name)
                }
                None if chip.kind(tile) != Some(TileKind::Core) => {
                    format!("{chip} has no core at {tile}")
                }
                None if !usable_columns(chip).contains(&tile.col.0) => {
                    format!(
                        "a design for {chip} cannot use column {}, which has no shim DMA",
                        tile.col
                    )
                }
                None => match claims(index, tile) {
                    Ok(_) => continue,
                    Err(cause) => format!("{cause} of tile {tile}"),
                },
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
    pub(super) fn flow_order(&self, ends: &[Ends]) -> Vec<usize> {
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
