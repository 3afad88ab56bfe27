//! The timer, counters, events and trace unit that every module has.

use super::{Bits, bits};

/// One module's event registers. They differ between modules only in these few numbers.
#[derive(Clone, Copy, Debug)]
pub struct ModuleLayout {
    /// The timer's control register, from which the offsets below count.
    pub base: u32,
    /// The first performance counter control register, from which the `COUNTER_` offsets count.
    pub counter_base: u32,
    pub counters: u8,
    pub last_event: u8,
    /// An event number in the lowest byte of a register. Further ones take a byte each.
    pub event: Bits,
    pub has_switch_b: bool,
    pub has_trace_mode: bool,
}

impl ModuleLayout {
    pub const TIMER_CONTROL: u32 = 0x00;
    pub const GENERATE: u32 = 0x08;
    pub const BROADCAST: u32 = 0x10;
    /// Switch A's south side: set, clear, value. Sides lie 0x10 apart and switches 0x40.
    pub const BROADCAST_BLOCK: u32 = 0x50;
    pub const TRACE_CONTROL: u32 = 0xd0;
    pub const TRACE_PACKET: u32 = 0xd4;
    pub const TRACE_EVENTS: u32 = 0xe0;
    pub const TIMER_TRIGGER: u32 = 0xf0;
    pub const TIMER: u32 = 0xf8;
    pub const COMBO_INPUTS: u32 = 0x400;
    pub const COMBO_CONTROL: u32 = 0x404;

    pub const COUNTER_RESET_EVENTS: u32 = 0x08;
    pub const COUNTER_VALUES: u32 = 0x20;
    pub const COUNTER_THRESHOLDS: u32 = 0x80;

    pub const TIMER_RESET: Bits = bits(31, 1);
    pub const TRACE_ID: Bits = bits(0, 5);
    pub const TRACE_KIND: Bits = bits(12, 3);

    /// The modules of a generation, by `ModuleKind`. Only the core's counters ever moved.
    pub(super) const fn all(core_counter_base: u32) -> [Self; 4] {
        let memory = Self {
            base: 0x1_4000,
            counter_base: 0x1_1000,
            counters: 2,
            last_event: 127,
            event: bits(0, 7),
            has_switch_b: false,
            has_trace_mode: false,
        };
        let core = Self {
            base: 0x3_4000,
            counter_base: core_counter_base,
            counters: 4,
            has_trace_mode: true,
            ..memory
        };
        let shim = Self { base: 0x3_4000, counter_base: 0x3_1000, has_switch_b: true, ..memory };
        let memory_tile = Self {
            base: 0x9_4000,
            counter_base: 0x9_1000,
            counters: 4,
            last_event: 160,
            event: bits(0, 8),
            ..shim
        };
        [core, memory, memory_tile, shim]
    }
}
