//! What differs between the cores of the generations.

use aie_hal::tile::Generation;

use super::translate::{Lowering, NotModelled};
use super::{aie1, aie2, aie2p};

/// One generation's core.
pub(super) struct CoreModel {
    /// Turns an operation into steps.
    pub(super) lower: fn(&mut Lowering) -> Result<(), NotModelled>,
    /// The register whose lowest bit is the carry.
    pub(super) carry: &'static str,
    /// Whether the modifier registers extend their sign when they are read.
    pub(super) has_signed_modifiers: bool,
    /// Whether some operations read a register in the cycle in which they issue.
    pub(super) reads_at_issue: bool,
}

const AIE1: CoreModel = CoreModel {
    lower: aie1::lower,
    carry: "mc0",
    has_signed_modifiers: true,
    reads_at_issue: true,
};

const AIE2: CoreModel = CoreModel {
    lower: aie2::lower,
    carry: "srcarry",
    has_signed_modifiers: false,
    reads_at_issue: false,
};

const AIE2P: CoreModel = CoreModel { lower: aie2p::lower, ..AIE2 };

impl CoreModel {
    pub(super) fn of(generation: Generation) -> &'static Self {
        match generation {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 => &AIE2,
            Generation::Aie2p => &AIE2P,
        }
    }
}
