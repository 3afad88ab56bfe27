//! Which parts of the tiles' memories hold data.
//!
//! The arena starts with one flag byte for each line of itself. A line counts as written once any
//! byte of it is, so padding and read-modify-write accesses raise no alarm.

use std::ops::Range;

use super::fabric::Fabric;

const LINE: usize = 32;
/// The flags' share of the arena, in whole pages: enough for 32 MiB.
pub(crate) const FLAG_BYTES: usize = 1 << 20;

fn lines(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / LINE..bytes.end.div_ceil(LINE) }
}

#[inline(always)]
pub(crate) fn mark(arena: &mut [u8], bytes: Range<usize>) {
    arena[lines(bytes)].fill(1);
}

/// The flag of the line that holds byte `at`.
#[inline(always)]
pub(crate) fn flag(arena: &mut [u8], at: usize) -> Option<&mut u8> {
    arena.get_mut(at / LINE)
}

/// The first of `bytes` that lies in an unwritten line.
#[inline(always)]
pub(crate) fn first_gap(arena: &[u8], bytes: Range<usize>) -> Option<usize> {
    let (lines, first) = (lines(bytes.clone()), bytes.start);
    let flags = &arena[lines.clone()];
    // This form has no early exit, and so is vectorised.
    if flags.iter().fold(1, |all, flag| all & flag) != 0 {
        return None;
    }
    flags.iter().position(|&flag| flag == 0).map(|gap| first.max((lines.start + gap) * LINE))
}

impl Fabric {
    /// Counts the data memory of `tile` as unwritten again.
    pub(crate) fn forget_writes(&mut self, tile: usize) {
        let tile = &self.tiles[tile];
        let flags = &mut self.memory[lines(tile.memory..tile.memory + tile.layout.memory)];
        // Untouched pages stay out of memory.
        if flags.contains(&1) {
            flags.fill(0);
        }
    }

    /// Records that `reader` in `tile` took byte `at` of the arena, which nothing had written.
    #[cold]
    pub(crate) fn report_unwritten(&mut self, tile: usize, reader: String, at: usize) {
        let home = self.tiles.iter().rfind(|home| home.layout.memory > 0 && home.memory <= at);
        if let Some(home) = home {
            let (memory, offset) = (home.id, (at - home.memory) as u32);
            self.report(tile, super::Cause::UnwrittenRead { reader, memory, offset });
        }
    }
}
