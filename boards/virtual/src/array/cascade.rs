//! The accumulator cascade from one core to the next.

use super::engine::CascadeWord;
use super::fabric::{Fabric, Unit};
use super::layout::{CASCADE_CONTROL, Generation, Role};

/// Two words wait at the sender's output and two at the receiver's input.
const DEPTH: usize = 4;

impl Fabric {
    fn cascade_target(&self, tile: usize) -> Option<usize> {
        match self.device.generation {
            // Odd rows run east and even rows west; each goes on in the row above.
            Generation::Aie1 => {
                let east = if self.tiles[tile].id.row.0 % 2 == 1 { 1 } else { -1 };
                self.neighbour(tile, east, 0).or_else(|| self.neighbour(tile, 0, 1))
            }
            Generation::Aie2 | Generation::Aie2p => {
                let eastward = self.tiles[tile].register(CASCADE_CONTROL) & 2 != 0;
                let (east, north) = if eastward { (1, 0) } else { (0, -1) };
                self.neighbour(tile, east, north).filter(|&target| {
                    let target = &self.tiles[target];
                    let from_west = target.register(CASCADE_CONTROL) & 1 != 0;
                    target.layout.role == Role::Core && from_west == eastward
                })
            }
        }
    }

    pub(crate) fn cascade_put(&mut self, tile: usize, word: &CascadeWord) -> bool {
        let Some(target) = self.cascade_target(tile) else { return false };
        let state = &mut self.tiles[target].state;
        if state.cascade.len() == DEPTH {
            state.cascade_writer = Some(Unit::Core(tile as u16));
            return false;
        }
        state.cascade.push_back(*word);
        self.time_cascade(target, DEPTH, true);
        self.wake(Unit::Core(target as u16));
        true
    }

    pub(crate) fn cascade_get(&mut self, tile: usize) -> Option<CascadeWord> {
        let state = &mut self.tiles[tile].state;
        let word = state.cascade.pop_front()?;
        if let Some(writer) = state.cascade_writer.take() {
            self.wake(writer);
        }
        self.time_cascade(tile, DEPTH, false);
        Some(word)
    }
}
