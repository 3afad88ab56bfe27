//! Breakpoints, watchpoints and single steps, through a tile's debug registers.

use aie_hal::tile::Generation;

use super::engine::Ports;
use super::events::core_event;
use super::fabric::{Fabric, Tile};
use super::layout::Role;

const HALT_EVENTS: u32 = 0x3_2014;
const HALT_CAUSES: u32 = 0x3_2018;
const PC_EVENTS: u32 = 0x3_2020;
const WATCHPOINTS: u32 = 0x1_4100;
const MEMORY_BROADCASTS: u32 = 0x1_4010;
const WATCHPOINT_EVENT_0: u32 = 16;

/// In the debug status register.
pub(super) const HALTED: u32 = 1;
pub(super) const BY_BREAKPOINT: u32 = 1 << 1;
const BY_EVENT_0: u32 = 1 << 5;

impl Tile {
    fn breakpoints(&self) -> impl Iterator<Item = u32> {
        let count = if self.register(HALT_CAUSES) & 1 == 1 { 4 } else { 0 };
        let registers = (0..count).map(|n| self.register(PC_EVENTS + 4 * n));
        registers.filter(|value| value >> 31 == 1).map(|value| value & 0x3FFF)
    }

    pub(super) fn has_breakpoint(&self, pc: u32) -> bool {
        self.breakpoints().any(|address| address == pc)
    }

    /// The status bits of the halt events that broadcast `channel` raises.
    pub(super) fn halts_on(&self, channel: u8) -> u32 {
        let events = self.register(HALT_EVENTS).to_le_bytes();
        let is_it = |n: usize| u32::from(events[2 + n] == core_event::BROADCAST_0 + channel);
        BY_EVENT_0 * (is_it(0) | is_it(1) << 1)
    }
}

impl Fabric {
    /// Follows a store that has been made, if it is to a debug register.
    pub(super) fn write_debug_register(&mut self, tile: usize, offset: u32, value: u32) {
        let is_debug = [HALT_CAUSES, WATCHPOINTS, WATCHPOINTS + 4].contains(&offset);
        self.is_debugged |= is_debug && value != 0 && self.tiles[tile].layout.role == Role::Core;
    }

    /// Whether the core of `tile` has to go one bundle at a time.
    #[inline]
    pub(super) fn needs_single_steps(&self, tile: usize) -> bool {
        let is_watched =
            |&home: &usize| (0..2).any(|n| self.tiles[home].register(WATCHPOINTS + 4 * n) != 0);
        self.is_debugged
            && (self.tiles[tile].breakpoints().next().is_some()
                || self.tiles[tile].sides.iter().flatten().any(is_watched))
    }
}

impl Ports<'_> {
    /// Raises the broadcasts of the watchpoints that a core's access meets.
    #[inline]
    pub(crate) fn check_watchpoints(&mut self, address: u32, bytes: u32, is_store: bool) {
        let fabric = &mut *self.fabric;
        let Some((home, offset)) =
            fabric.is_debugged.then(|| fabric.resolve(self.tile, address)).flatten()
        else {
            return;
        };
        let tile = &fabric.tiles[home];
        for n in 0..2 {
            let value = tile.register(WATCHPOINTS + 4 * n);
            // A line of the memory, and a bit for each of its words.
            let (line, words) = match fabric.device.generation {
                Generation::Aie1 | Generation::Aie2 => (value & 0xFFF0, value >> 20 & 0xF),
                Generation::Aie2p => ((value & 0x7FF) << 5, value >> 16 & 0xFF),
            };
            let is_touched =
                |word: u32| line + 4 * word < offset + bytes && offset < line + 4 * word + 4;
            if value >> (31 - u32::from(is_store)) & 1 == 1
                && value >> 24 & 0xF != 0
                && (0..8).any(|word| words >> word & 1 == 1 && is_touched(word))
            {
                let selects_it = |channel: &u8| {
                    tile.register(MEMORY_BROADCASTS + 4 * u32::from(*channel))
                        == WATCHPOINT_EVENT_0 + n
                };
                fabric.broadcasts.extend((0..16).filter(selects_it).map(|channel| (home, channel)));
            }
        }
    }
}
