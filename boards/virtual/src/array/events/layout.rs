//! Where each module's event registers lie, and what its events are called.

use aie_hal::tile::Generation;

use crate::array::layout::Role;

/// Offsets from a module's base.
pub(super) const TIMER_CONTROL: u32 = 0x00;
pub(super) const GENERATE: u32 = 0x08;
pub(super) const BROADCASTS: u32 = 0x10;
pub(super) const TRACE_CONTROL: u32 = 0xD0;
pub(super) const TRACE_PACKET: u32 = 0xD4;
pub(super) const TRACE_STATUS: u32 = 0xD8;
pub(super) const TRACE_EVENTS: u32 = 0xE0;
pub(super) const TIMER_LOW: u32 = 0xF8;
pub(super) const TIMER_HIGH: u32 = 0xFC;
/// Offsets from the first register of its counters.
pub(super) const COUNTER_RESETS: u32 = 0x08;
pub(super) const COUNTER_VALUES: u32 = 0x20;

pub(super) const TRUE: u8 = 1;

/// The events of a core module, which all generations number alike.
pub(crate) mod core_event {
    /// Stream, cascade and lock stalls follow.
    pub(crate) const MEMORY_STALL: u8 = 23;
    pub(crate) const ACTIVE: u8 = 28;
    /// Those of instructions run from here to the lock release.
    pub(crate) const INSTRUCTION_0: u8 = 33;
    pub(crate) const CALL: u8 = 35;
    pub(crate) const RETURN: u8 = 36;
    pub(crate) const VECTOR: u8 = 37;
    pub(crate) const LOAD: u8 = 38;
    pub(crate) const STORE: u8 = 39;
    pub(crate) const STREAM_GET: u8 = 40;
    pub(crate) const STREAM_PUT: u8 = 41;
    pub(crate) const CASCADE_GET: u8 = 42;
    pub(crate) const CASCADE_PUT: u8 = 43;
    pub(crate) const ACQUIRE: u8 = 44;
    pub(crate) const RELEASE: u8 = 45;
    pub(crate) const BROADCAST_0: u8 = 107;
}

#[derive(Clone, Copy)]
pub(crate) enum DmaEvent {
    TaskStarted,
    DescriptorStarted,
    DescriptorFinished,
    TaskFinished,
    LockStall,
    StreamStall,
}

/// How a module numbers the events of its locks.
#[derive(Clone, Copy)]
pub(super) enum LockEvents {
    None,
    /// An acquire and a release for each lock, from this number on.
    Each(u8),
    /// Four for each of so many selectors, which lie at this offset and name a lock each.
    Selected {
        first: u8,
        count: u8,
        selectors: u32,
    },
}

pub(super) struct ModuleLayout {
    pub(super) base: u32,
    pub(super) counters: u32,
    pub(super) counter_count: usize,
    /// The bits of an event's number.
    pub(super) mask: u8,
    pub(super) broadcast_0: u8,
    /// The first of four for each [`DmaEvent`], or 0: S2MM 0 and 1, then MM2S 0 and 1.
    pub(super) dma: [u8; 6],
    /// The register that says which channels those are, where there are more than four.
    pub(super) dma_selector: Option<u32>,
    pub(super) locks: LockEvents,
    /// The event of the first selected port when it moves a word. Later ports are four apart.
    pub(super) port_running: Option<u8>,
}

const CORE: ModuleLayout = ModuleLayout {
    base: 0x3_4000,
    counters: 0x3_1500,
    counter_count: 4,
    mask: 0x7F,
    broadcast_0: core_event::BROADCAST_0,
    dma: [0; 6],
    dma_selector: None,
    locks: LockEvents::None,
    port_running: Some(75),
};
const MEMORY: ModuleLayout = ModuleLayout {
    base: 0x1_4000,
    counters: 0x1_1000,
    counter_count: 2,
    dma: [19, 0, 23, 27, 31, 35],
    locks: LockEvents::Selected { first: 44, count: 8, selectors: 0x1_F100 },
    port_running: None,
    ..CORE
};
const SHIM: ModuleLayout = ModuleLayout {
    counters: 0x3_1000,
    counter_count: 2,
    broadcast_0: 110,
    dma: [14, 0, 18, 22, 26, 30],
    port_running: Some(78),
    ..CORE
};
const MEMORY_TILE: ModuleLayout = ModuleLayout {
    base: 0x9_4000,
    counters: 0x9_1000,
    counter_count: 4,
    mask: 0xFF,
    broadcast_0: 142,
    dma: [21, 0, 25, 29, 33, 37],
    dma_selector: Some(0xA_06A0),
    locks: LockEvents::Selected { first: 46, count: 8, selectors: 0xC_0400 },
    port_running: Some(80),
};
const AIE1_CORE_TILE: [ModuleLayout; 2] = [
    ModuleLayout { counters: 0x3_1000, ..CORE },
    ModuleLayout { dma: [0, 21, 25, 29, 33, 0], locks: LockEvents::Each(44), ..MEMORY },
];
const AIE1_SHIM: ModuleLayout = ModuleLayout {
    broadcast_0: 107,
    dma: [0, 12, 16, 20, 24, 0],
    locks: LockEvents::Each(29),
    port_running: Some(75),
    ..SHIM
};

/// The modules of a tile, in the order of their trace ports. The first has the switch's events,
/// and the last those of the DMA and the locks.
pub(super) fn modules(generation: Generation, role: Role) -> &'static [ModuleLayout] {
    match (generation, role) {
        (Generation::Aie1, Role::Core) => &AIE1_CORE_TILE,
        (Generation::Aie1, Role::Shim) => &[AIE1_SHIM],
        (Generation::Aie2 | Generation::Aie2p, Role::Core) => &[CORE, MEMORY],
        (Generation::Aie2 | Generation::Aie2p, Role::Shim) => &[SHIM],
        (_, Role::Memory) => &[MEMORY_TILE],
    }
}

#[rustfmt::skip]
const STALL_NAMES: [&str; 6] = ["memory stall", "stream stall", "cascade stall", "lock stall", "", "active"];
#[rustfmt::skip]
const INSTRUCTION_NAMES: [&str; 13] = [
    "event 0", "event 1", "call", "return", "vector", "load", "store", "stream get", "stream put",
    "cascade get", "cascade put", "lock acquire", "lock release",
];
#[rustfmt::skip]
const DMA_NAMES: [&str; 6] = [
    "starts a task", "starts a descriptor", "ends a descriptor", "ends a task", "waits for a lock",
    "waits for its stream",
];

impl ModuleLayout {
    /// What `event` means, if the model raises it.
    fn describe(&self, event: u8) -> Option<String> {
        let among = |first: u8, count: u8| event.checked_sub(first).filter(|n| *n < count);
        let of_core = |first: u8, names: &[&str]| {
            let name = names.get(usize::from(event.checked_sub(first)?))?;
            (self.dma == CORE.dma && !name.is_empty()).then(|| name.to_string())
        };
        let dma = self.dma.iter().zip(DMA_NAMES).filter(|(first, _)| **first != 0).find_map(
            |(&first, name)| {
                among(first, 4)
                    .map(|n| format!("{} {} {name}", ["S2MM", "MM2S"][usize::from(n / 2)], n % 2))
            },
        );
        let lock = match self.locks {
            LockEvents::None => None,
            LockEvents::Each(first) => among(first, 32).map(|n| {
                format!("lock {} {}", n / 2, ["acquired", "released"][usize::from(n % 2)])
            }),
            LockEvents::Selected { first, count, .. } => among(first, 4 * count).and_then(|n| {
                let what = ["acquired if equal", "acquired", "released"].get(usize::from(n % 4))?;
                Some(format!("selected lock {} {what}", n / 4))
            }),
        };
        let port = self.port_running.and_then(|first| among(first, 32)).filter(|n| n % 4 == 0);
        (["none", "true"].get(usize::from(event)).map(ToString::to_string))
            .or(of_core(core_event::MEMORY_STALL, &STALL_NAMES))
            .or(of_core(core_event::INSTRUCTION_0, &INSTRUCTION_NAMES))
            .or(dma)
            .or(lock)
            .or(port.map(|n| format!("port {} running", n / 4)))
            .or(among(self.broadcast_0, 16).map(|n| format!("broadcast {n}")))
    }

    pub(super) fn name(&self, event: u8) -> String {
        self.describe(event).unwrap_or_else(|| format!("event number {event}"))
    }

    /// Whether the model raises `event`. The user events, which only the host raises, come last.
    pub(super) fn models(&self, event: u8) -> bool {
        event >= self.broadcast_0 || self.describe(event).is_some()
    }
}
