//! What differs between the instruction sets, beside their tables.

use crate::Generation;
use crate::check::Level;

/// The rules of one generation's cores that no row of its table holds.
#[derive(Debug)]
pub(crate) struct InstructionSet {
    /// The mnemonic that moves any address into a register.
    pub(crate) move_address: &'static str,
    /// The cycles from a lock operation to the memory accesses that it guards.
    pub(crate) lock_distance: i64,
    /// The first stage at which an operation reads a register.
    pub(crate) first_read_stage: i64,
    /// The stage at which an ordinary load or store reaches memory.
    pub(crate) memory_stage: i64,
    documented: Limits,
    observed: Limits,
}

/// The least distances at one [`Level`]. `docs/cores.md` says where each comes from.
#[derive(Debug)]
pub(crate) struct Limits {
    /// From the start of the bundle that writes `lc`, `ls` or `le` to the loop's last bundle.
    pub(crate) loop_set_up_bytes: [u32; 3],
    pub(crate) loop_set_up_bundles: i64,
    /// The bytes from the start of a branch to a loop's last bundle.
    pub(crate) branch_to_loop_end: u32,
    /// The cycles from one lock operation to the next.
    pub(crate) between_locks: i64,
    /// How far a load, and a store, keep from an acquire.
    pub(crate) acquire: [Clearance; 2],
    pub(crate) conditional_acquire: [Clearance; 2],
    pub(crate) release: [Clearance; 2],
}

/// The cycles between a lock operation and an ordinary memory access that comes before or after it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clearance {
    pub(crate) before: i64,
    pub(crate) after: i64,
}

const fn cycles(before: i64, after: i64) -> Clearance {
    Clearance { before, after }
}

const AIE2_DOCUMENTED: Limits = Limits {
    loop_set_up_bytes: [112; 3],
    loop_set_up_bundles: 7,
    branch_to_loop_end: 128,
    between_locks: 4,
    acquire: [cycles(4, 4); 2],
    conditional_acquire: [cycles(4, 4); 2],
    release: [cycles(4, 4); 2],
};

const AIE2_OBSERVED: Limits = Limits {
    loop_set_up_bytes: [94, 102, 102],
    branch_to_loop_end: 112,
    acquire: [cycles(1, 4), cycles(1, 1)],
    conditional_acquire: [cycles(1, 1); 2],
    release: [cycles(0, 0), cycles(1, 2)],
    ..AIE2_DOCUMENTED
};

const AIE1: InstructionSet = InstructionSet {
    move_address: "mov.u20",
    lock_distance: 5,
    first_read_stage: 0,
    memory_stage: 1,
    // llvm-aie makes no hardware loops for AIE1, so these have AIE2's figures.
    documented: Limits {
        between_locks: 5,
        acquire: [cycles(5, 5); 2],
        release: [cycles(5, 5); 2],
        ..AIE2_DOCUMENTED
    },
    observed: Limits {
        loop_set_up_bytes: [104; 3],
        between_locks: 5,
        acquire: [cycles(5, 5), cycles(4, 5)],
        release: [cycles(5, 5); 2],
        ..AIE2_OBSERVED
    },
};

const AIE2: InstructionSet = InstructionSet {
    move_address: "movxm",
    lock_distance: 8,
    first_read_stage: 1,
    memory_stage: 5,
    documented: AIE2_DOCUMENTED,
    observed: AIE2_OBSERVED,
};

impl InstructionSet {
    pub(crate) fn limits(&self, level: Level) -> &Limits {
        match level {
            Level::Documented => &self.documented,
            Level::Observed => &self.observed,
        }
    }

    pub(crate) fn of(generation: Generation) -> &'static Self {
        match generation {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 | Generation::Aie2p => &AIE2,
        }
    }
}
