//! What a loader has told the model about its design.

use std::ops::Range;

use aie_hal::{Col, TileId};

use super::{Array, Fabric};
use crate::monitor::Watch;

/// A core's four windows follow each other from this many times their size.
const FIRST_WINDOW: u32 = 4;

impl Array {
    /// See [`Monitor::watch`](crate::monitor::Monitor::watch).
    pub(crate) fn watch(&mut self, columns: Range<u8>, watch: &Watch) {
        let fabric = &mut self.fabric;
        fabric.incidents.forget(columns.clone());
        for col in columns.clone() {
            let Some(shim) = fabric.index(TileId::shim(Col(col))) else { break };
            fabric.tiles[shim].partition = columns.start;
            for tile in fabric.column(shim) {
                fabric.tiles[tile].partition = columns.start;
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

/// Memory that a core may use, at the addresses by which it does.
pub(crate) struct Allowed<'a> {
    name: &'a str,
    pub(crate) addresses: Range<u32>,
    pub(crate) writable: bool,
}

impl Fabric {
    /// The addresses at which the core of `tile` sees `bytes` of the memory of `home`.
    pub(crate) fn addresses(
        &self,
        tile: usize,
        home: TileId,
        bytes: &Range<u32>,
    ) -> Option<Range<u32>> {
        let (home, size) = (self.index(home)?, self.tiles[tile].layout.memory as u32);
        let side = self.tiles[tile].sides.iter().position(|&side| side == Some(home))?;
        let start = (FIRST_WINDOW + side as u32) * size;
        Some(start + bytes.start.min(size)..start + bytes.end.min(size))
    }

    /// The tile whose memory the core of `tile` reaches at `address`, and the offset there.
    #[inline]
    pub(crate) fn resolve(&self, tile: usize, address: u32) -> Option<(usize, u32)> {
        let (tile, size) = (&self.tiles[tile], self.tiles[tile].layout.memory as u32);
        let side = (address >> size.trailing_zeros()).checked_sub(FIRST_WINDOW)?;
        Some(((*tile.sides.get(side as usize)?)?, address & (size - 1)))
    }

    /// The stack and the regions of the core of `tile`, if it may use nothing else.
    pub(crate) fn allowed(&self, tile: usize) -> Option<Vec<Allowed<'_>>> {
        let regions = self.tiles[tile].kernel.as_ref()?.regions.as_ref()?.iter();
        let regions = regions.map(|it| (it.name.as_str(), it.tile, &it.bytes, it.writable));
        let stack = self.tiles[tile].stack.iter().map(|it| ("its stack", it.tile, &it.bytes, true));
        let placed = regions.chain(stack).filter_map(|(name, home, bytes, writable)| {
            Some(Allowed { name, addresses: self.addresses(tile, home, bytes)?, writable })
        });
        Some(placed.collect())
    }

    /// Says where `address` lies for the core of `tile`, by the nearest thing that has a name.
    pub(crate) fn describe_address(&self, tile: usize, address: u32) -> String {
        let size = self.tiles[tile].layout.memory as u32;
        let allowed = self.allowed(tile).unwrap_or_default();
        // Code that overruns a buffer usually passes its end, so that wins a tie.
        let distance = |it: &&Allowed<'_>| match address {
            _ if it.addresses.contains(&address) => (0, false),
            _ if address >= it.addresses.end => (1 + address - it.addresses.end, false),
            _ => (it.addresses.start - address, true),
        };
        let nearest = allowed.iter().min_by_key(distance).filter(|it| distance(it).0 < size);
        let near = nearest.map(|Allowed { name, addresses, writable }| match address {
            _ if address < addresses.start => {
                format!("{} bytes before {name}", addresses.start - address)
            }
            _ if address >= addresses.end => format!(
                "byte {} of {name}, which has {} bytes",
                address - addresses.start,
                addresses.len()
            ),
            _ if *writable => format!("byte {} of {name}", address - addresses.start),
            _ => format!("byte {} of the read-only {name}", address - addresses.start),
        });
        match (near, self.resolve(tile, address)) {
            (Some(near), _) => near,
            (None, Some((home, offset))) => {
                format!("offset {offset:#x} of tile {}", self.tiles[home].id)
            }
            (None, None) => "outside the core's memories".into(),
        }
    }
}
