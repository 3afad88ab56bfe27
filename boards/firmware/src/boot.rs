//! Laying out BRAM as hosts expect to find it.

use aie_hal::aql::bram::{self, csr, descriptor};
use aie_hal::aql::{Header, Packet};
use aie_hal::mem::{View, fence};

use crate::shared::Fields;
use crate::transfer::pl;
use crate::{Board, array};

/// Where the VCK5000's processor sees BRAM. Hosts overwrite the one field that holds it.
const BRAM_ADDRESS: u64 = 0x201_0000_0000;

/// Why the command processor cannot run on a board. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum BootError {
    /// [`Board::bram`] is too short for the queues.
    #[error("the board's BRAM has {0} bytes, and the queues need {size}", size = bram::SIZE)]
    BramSize(usize),
    /// [`Board::bram`] does not start at a multiple of 8.
    #[error("the board's BRAM is not aligned to 8 bytes")]
    BramAlignment,
    /// [`Board::dram`] does not start at a multiple of 8, or [`Board::DRAM_BASE`] is not one of 64.
    #[error("the board's DRAM is not aligned to 8 bytes, or its device address not to 64")]
    DramAlignment,
}

/// Refuses memory on which accesses would be dropped, which hosts would only see as silence.
pub(crate) fn check<B: Board>(board: &B) -> Result<(), BootError> {
    let is_aligned = |memory: View<'_>| memory.address().0.is_multiple_of(8);
    if board.bram().len() < bram::SIZE {
        Err(BootError::BramSize(board.bram().len()))
    } else if !is_aligned(board.bram()) {
        Err(BootError::BramAlignment)
    } else if !is_aligned(board.dram()) || !B::DRAM_BASE.0.is_multiple_of(64) {
        Err(BootError::DramAlignment)
    } else {
        Ok(())
    }
}

/// The version word comes last, so that it serves as a ready flag.
pub(crate) fn boot(board: &impl Board) {
    let bram = board.bram();
    bram.set(csr::VERSION, 0u32);
    fence();

    // A debugger restarts the core alone: the engines may still be at work for the last image.
    if let Some(engine) = board.copy_engine() {
        engine.stop();
    }
    pl::stop_if_used(board);

    bram.set(csr::QUEUES, bram::QUEUES as u32);
    let area = bram::QUEUES * bram::PAGE;
    let starts = [bram::descriptor(0), bram::ring(0), bram::SPARE.start, bram::doorbell(0)];
    let pairs = [(bram::SLOTS as usize, bram::PAGE)].into_iter().chain(starts.map(|s| (s, area)));
    for (n, (first, second)) in pairs.enumerate() {
        bram.set(csr::SLOTS + 8 * n, first as u32);
        bram.set(csr::SLOTS + 8 * n + 4, second as u32);
    }
    for (n, word) in board.dna().into_iter().enumerate() {
        bram.set(csr::DNA + 4 * n, word);
    }

    for queue in 0..bram::QUEUES {
        let fields = bram::descriptor(queue);
        bram.set(csr::heap(queue), 0u64);
        bram.set(fields + descriptor::RING, BRAM_ADDRESS + bram::ring(queue) as u64);
        bram.set(fields + descriptor::WRITE_INDEX, 0u64);
        bram.set(fields + descriptor::READ_INDEX, 0u64);
        bram.set(fields + descriptor::FAILURE, 0u32);
        bram.set(fields + descriptor::FAILURE_INDEX, 0u64);
        bram.set(fields + descriptor::SIZE, if queue == 0 { bram::SLOTS } else { 0 });
        bram.set(bram::doorbell(queue), u64::MAX);
        for slot in 0..bram::SLOTS as usize {
            bram.set(bram::ring(queue) + slot * Packet::BYTES, u32::from(Header::INVALID.0));
        }
    }

    // BRAM may or may not have kept the last id, and the clock may or may not have restarted.
    let last: u64 = bram.get(csr::BOOT_ID);
    bram.set(csr::BOOT_ID, last.wrapping_add(board.ticks()).wrapping_add(1).max(1));
    bram.set(csr::STOPPED, 0u32);

    // An array that does not answer shows in the status of the first packet that needs it.
    let _ = array::prepare(board);
    fence();
    bram.set(csr::VERSION, 1u32);
}
