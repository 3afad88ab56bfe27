//! Fitting an image to a chip, and moving it to other columns.

use std::collections::BTreeSet;
use std::ops::Range;

use aie_hal::tile::Description;
use aie_hal::{Col, TileId};

use super::config::{Action, Config, Step};
use super::{ProgramError, Result, Symbol, choices};

/// The registers that only a shim with DMA has: locks, descriptors, channels and multiplexer.
const DMA_SHIM_REGISTERS: Range<u32> = 0x1_4000..0x2_0000;

fn is_for_dma_shim(step: &Step) -> bool {
    step.tile.row.0 == 0 && DMA_SHIM_REGISTERS.contains(&step.offset)
}

impl Config {
    /// Why the image cannot run on `chip` at any column, if that is so.
    pub(super) fn misfit(&self, chip: &'static Description) -> Option<String> {
        let generation = self.generation.unwrap_or(self.chip.generation());
        let either_npu =
            self.generation.is_none() && chip.first_core_row() == self.chip.first_core_row();
        if !chip.generation().runs(generation) && !either_npu {
            Some(format!("built for {}, not {}", self.target(), chip.generation()))
        } else if chip.first_core_row() != self.chip.first_core_row() || self.rows > chip.rows() {
            Some(format!("built for the rows of {}", self.chip))
        } else if self.columns.is_empty() {
            Some("configures no tile".into())
        } else if self.columns.len() > chip.columns().into() {
            Some(format!("needs {} columns, and there are {}", self.columns.len(), chip.columns()))
        } else if self.first_columns(chip).is_empty() {
            Some("no place has shim DMA in all the columns that need it".into())
        } else {
            None
        }
    }

    /// The columns that need a shim with DMA. Files also hold zeros for those that do not.
    fn dma_columns(&self) -> BTreeSet<Col> {
        let in_use = |step: &&Step| {
            is_for_dma_shim(step)
                && (self.stores_ones(step)
                    || matches!(step.action, Action::Poll { .. } | Action::Request))
        };
        let steps = self.steps.iter().filter(in_use).map(|step| step.tile.col);
        steps.chain(self.ports.iter().map(|port| port.col)).collect()
    }

    /// The columns of `chip` at which the image can start, from west to east.
    pub(super) fn first_columns(&self, chip: &Description) -> Vec<Col> {
        let dma = self.dma_columns();
        (0..chip.columns())
            .map(Col)
            .filter(|&first| self.obstacle(chip, &dma, first).is_none())
            .collect()
    }

    fn obstacle(&self, chip: &Description, dma: &BTreeSet<Col>, first: Col) -> Option<Obstacle> {
        if usize::from(first.0) + self.columns.len() > chip.columns().into() {
            return Some(Obstacle::Edge);
        }
        // A driver gives out the column without shim DMA only with the whole array.
        let is_narrower = self.columns.len() < chip.columns().into();
        if self.partition.is_some() && is_narrower && !chip.has_shim_dma(first) {
            return Some(Obstacle::NoDma(first));
        }
        let mut moved = dma.iter().map(|&col| self.moved(col, first));
        moved.find(|&col| !chip.has_shim_dma(col)).map(Obstacle::NoDma)
    }

    fn moved(&self, col: Col, first: Col) -> Col {
        Col(col.0 - self.columns.start + first.0)
    }

    /// The image on `chip`, which it must fit. It starts at `first`; or else at its own first
    /// column where that is possible, and at the lowest that is possible where not.
    pub(super) fn placed(&self, chip: &'static Description, first: Option<Col>) -> Result<Self> {
        let (home, possible) = (Col(self.columns.start), self.first_columns(chip));
        let fallback = possible.first().copied().filter(|_| !possible.contains(&home));
        let first = first.or(fallback).unwrap_or(home);
        if let Some(obstacle) = self.obstacle(chip, &self.dma_columns(), first) {
            let why = match obstacle {
                Obstacle::Edge => format!(
                    "its {} columns would pass the last of the {} on {chip}",
                    self.columns.len(),
                    chip.columns()
                ),
                Obstacle::NoDma(col) => format!("column {col} has no shim DMA"),
            };
            let cause = format!("{why}; {}", choices(possible.iter().map(Col::to_string)));
            return Err(ProgramError::BadColumn { column: first, cause });
        }

        let mut placed = Self { chip, generation: Some(chip.generation()), ..self.clone() };
        placed.columns = first.0..self.moved(Col(self.columns.end), first).0;
        #[cfg(feature = "virtual")]
        placed.kernels.iter_mut().for_each(|(tile, _)| tile.col = self.moved(tile.col, first));
        let tiles = (placed.steps.iter_mut().map(|step| &mut step.tile))
            .chain(&mut placed.cores)
            .chain(placed.modules.iter_mut().map(|(tile, _)| tile))
            .chain(placed.symbols.iter_mut().flat_map(|Symbol { tile, further, .. }| {
                further.iter_mut().map(|(tile, ..)| tile).chain([tile])
            }))
            .chain(placed.dataflow.iter_mut().flat_map(|dataflow| dataflow.tiles_mut()))
            .chain(placed.labels.iter_mut().map(|label| &mut label.tile));
        let columns = tiles.map(|tile: &mut TileId| &mut tile.col);
        for col in columns.chain(placed.ports.iter_mut().map(|port| &mut port.col)) {
            *col = self.moved(*col, first);
        }
        placed.steps.retain(|step| !is_for_dma_shim(step) || chip.has_shim_dma(step.tile.col));
        Ok(placed)
    }
}

enum Obstacle {
    Edge,
    NoDma(Col),
}
