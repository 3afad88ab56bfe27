//! Where this firmware differs from the vendor's on purpose: each edit turns a recorded outcome
//! into the one that `aie_hal::aql::protocol` promises.

use aie_hal::aql::Status;

use crate::Outcome;
use crate::effects::{COLUMN, Effects, Task, protection};

const DRAM: u64 = 0x8_0000_0000;
const ARRAY: u64 = 0x200_0000_0000;
/// The first word of a slot whose packet has completed.
const SPENT: u64 = 1;

impl Outcome {
    /// The first packet fails, and it has the first signal.
    fn fails(&mut self, status: Status) {
        self.signals[0].1 = status;
        self.failure = Some((status, 0));
    }

    fn is_refused(&mut self, status: Status) {
        self.fails(status);
        self.effects = Effects::default();
    }

    /// The only packet, a TRANSLATE of the heap's first byte, is served.
    fn translates(&mut self) {
        self.slots[0][..2].copy_from_slice(&[SPENT, DRAM]);
        self.read_index += 1;
    }

    /// The vendor's firmware resets only the first.
    fn resets_shims(&mut self, columns: std::ops::Range<u64>) {
        assert_eq!(self.effects.shims_reset, [columns.start]);
        self.effects.shims_reset = columns.collect();
    }
}

pub(crate) fn apply(name: &str, outcome: &mut Outcome) {
    match name {
        // The recording does not keep what the UART printed.
        "hello" => outcome.hellos.push(0x5566_7788),

        // Operands are checked. The second address is inside the 8 GiB of a default heap.
        "translate_out_of_heap" => {
            outcome.fails(Status::BAD_ADDRESS);
            (outcome.slots[0][1], outcome.slots[2][1]) = (0, 0);
        }
        "admin_write_reg32_out_of_window" => {
            outcome.slots[0][1] = Status::BAD_ADDRESS.0.into();
            outcome.failure = Some((Status::BAD_ADDRESS, 0));
        }
        "segment_initialize_wrong_mode" => outcome.is_refused(Status::BAD_ARGUMENT),
        "nd_degenerate_lengths" => outcome.is_refused(Status::BAD_LENGTH),
        "nd_column_without_dma" => outcome.is_refused(Status::BAD_TILE),
        "unknown_functions" => outcome.is_refused(Status::UNSUPPORTED),
        "kernel_dispatch_header" => {
            outcome.is_refused(Status::UNSUPPORTED);
            (outcome.slots[0][0], outcome.signals[0].0) = (SPENT, 0);
        }

        // Failures of the hardware are reported.
        "lock_acquire_denied" => outcome.fails(Status::TIMEOUT),
        "airbin_cdma_error" => {
            outcome.fails(Status::DEVICE_FAULT);
            outcome.resets_shims(2..4);
        }

        // All four rows go through the PL DMA.
        "nd_other_memory_spaces" => {
            outcome.fails(Status::BAD_ARGUMENT);
            let (first, bytes) = outcome.effects.pl_transfers[0];
            outcome.effects.pl_transfers = (0..4).map(|n| (first + 0x100 * n, bytes)).collect();
        }
        // The second send waits its turn, and takes the channel's next descriptor.
        "nd_same_channel_loses_packet" => {
            let mut task = Task { descriptor: 9, ..outcome.effects.tasks[0] };
            task.words[0] += 0x40;
            outcome.effects.tasks.push(task);
            let words = (2 * COLUMN + 0x1_D000 + 9 * 0x14..).step_by(4).zip(task.words);
            outcome.effects.registers.extend(words.filter(|&(_, word)| word != 0));
            (outcome.slots[1][0], outcome.slots[1][6]) = (SPENT, 0);
            (outcome.signals[1].0, outcome.read_index) = (0, 3);
        }
        // Nothing past the doorbell runs.
        "nd_lookahead_past_doorbell" => {
            outcome.slots[1][..2].copy_from_slice(&[0x54_0004, 0]);
            (outcome.signals[1].0, outcome.read_index) = (1, 1);
        }
        // A null handle does not satisfy a barrier-OR.
        "barrier_or_null_handles" => {
            (outcome.slots[0][0], outcome.signals[0].0, outcome.read_index) = (5, 1, 0);
        }

        "airbin_sparta_col2" => outcome.resets_shims(2..8),
        "airbin_small_col10" => outcome.resets_shims(10..12),
        // Column 3 lands on 8, not 9.
        "airbin_small_col7" => {
            outcome.resets_shims(7..9);
            outcome.effects.copies[2][0] -= COLUMN;
        }
        "airbin_single_entry" => {
            outcome.effects.copies.push([ARRAY + 0x106_0000, DRAM + 0x10_0020, 0x20]);
        }

        "null_completion_signal" => outcome.translates(),
        "queue_size_unset" | "queue_2_ignored" => {
            outcome.translates();
            outcome.signals[0].0 = 0;
        }
        _ => {}
    }
    blocks_bus_errors_after_a_reset(&mut outcome.effects);
}

fn blocks_bus_errors_after_a_reset(effects: &mut Effects) {
    const WITH_DMA: [u64; 16] = [2, 3, 6, 7, 10, 11, 18, 19, 26, 27, 34, 35, 42, 43, 46, 47];
    if !effects.npi.is_empty() {
        let is_whole_array = effects.shims_reset.is_empty();
        let was_reset = |col: &u64| is_whole_array || effects.shims_reset.contains(col);
        effects.errors_blocked = WITH_DMA.into_iter().filter(was_reset).collect();
        effects.npi.extend([protection(1), protection(0)].as_flattened());
    }
}
