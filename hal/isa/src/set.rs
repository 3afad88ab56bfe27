//! What differs between the instruction sets, beside their tables.

use crate::Generation;

/// The rules of one generation's cores that no row of its table holds.
#[derive(Debug)]
pub(crate) struct InstructionSet {
    /// The mnemonic that moves any address into a register.
    pub(crate) move_address: &'static str,
    /// The cycles from a lock operation to the memory accesses that it guards.
    pub(crate) lock_distance: i64,
    /// The first stage at which an operation reads a register.
    pub(crate) first_read_stage: i64,
}

const AIE1: InstructionSet =
    InstructionSet { move_address: "mov.u20", lock_distance: 5, first_read_stage: 0 };
const AIE2: InstructionSet =
    InstructionSet { move_address: "movxm", lock_distance: 8, first_read_stage: 1 };

impl InstructionSet {
    pub(crate) fn of(generation: Generation) -> &'static Self {
        match generation {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 | Generation::Aie2p => &AIE2,
        }
    }
}
