//! What a loader has told the model about its design.

use std::ops::Range;

use aie_hal::{Col, TileId};

use super::Array;
use crate::monitor::Watch;

impl Array {
    /// See [`Monitor::watch`](crate::monitor::Monitor::watch).
    pub(crate) fn watch(&mut self, columns: Range<u8>, watch: &Watch) {
        let fabric = &mut self.fabric;
        fabric.incidents.forget(columns.clone());
        for col in columns.clone() {
            let Some(shim) = fabric.index(TileId::shim(Col(col))) else { break };
            for tile in fabric.column(shim) {
                if !watch.keeps_data {
                    fabric.forget_writes(tile);
                }
                (fabric.tiles[tile].stack, fabric.tiles[tile].kernel) = (None, None);
            }
        }
        let core = |array: &Self, tile: TileId| {
            array.core_index(tile).filter(|_| columns.contains(&tile.col.0))
        };
        for stack in &watch.stacks {
            if let Some(index) = core(self, stack.tile) {
                self.fabric.tiles[index].stack = Some(stack.clone());
            }
        }
        for kernel in &watch.kernels {
            if let Some(index) = core(self, kernel.tile) {
                self.fabric.tiles[index].kernel = Some(kernel.clone());
            }
        }
    }
}
