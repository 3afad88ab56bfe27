//! Answers about the firmware and the array.

use aie_hal::Bytes;
use aie_hal::aql::Status;
use aie_hal::aql::command::{Attribute, Features, GetCapabilities, GetInfo};
use aie_hal::tile::{Description, TileKind};

use crate::Board;
use crate::shared::{Fields, slot};
use crate::task::Context;

const VERSION: u64 = {
    const fn number(digits: &str) -> u64 {
        match u16::from_str_radix(digits, 10) {
            Ok(number) => number as u64,
            Err(_) => 0,
        }
    }
    number(env!("CARGO_PKG_VERSION_MAJOR")) << 32
        | number(env!("CARGO_PKG_VERSION_MINOR")) << 16
        | number(env!("CARGO_PKG_VERSION_PATCH"))
};

const fn name_of(chip: &Description) -> u64 {
    let mut padded = [0; 8];
    padded.split_at_mut(chip.name().len()).0.copy_from_slice(chip.name().as_bytes());
    u64::from_le_bytes(padded)
}

/// The bytes of a core's data and program memories.
#[inline(always)]
fn memories(chip: &Description) -> (u64, u64) {
    (chip.data_memory(TileKind::Core).0, chip.program_memory().0)
}

fn features(board: &impl Board) -> Features {
    if board.is_stock() {
        return Features::NONE;
    }
    let host = if board.reaches_host_memory() { Features::HOST_MEMORY } else { Features::NONE };
    Features::BASE
        | Features::TRANSACTION
        | Features::CANCEL
        | Features::TIMING
        | Features::FILL_COPY
        | Features::STORAGE
        | Features::STOP_CHANNEL
        | Features::CHECK_GUARDS
        | Features::CANCEL_OWN_QUEUE
        | Features::READ_ONLY_OBSERVER
        | host
}

/// A name replaces only its own bytes of `old_reply`, as on the vendor's firmware.
pub(crate) fn attribute<B: Board>(cx: &Context<'_, B>, query: GetInfo, old_reply: u64) {
    let (cols, rows) = (u64::from(cx.state.segment.cols), u64::from(cx.state.segment.rows));
    let (data, program) = memories(B::CHIP);
    let core_rows = B::CHIP.rows() - B::CHIP.first_core_row().0;
    cx.reply(match query.attribute {
        Attribute::NAME => old_reply & u64::MAX << 40 | u64::from(u32::from_le_bytes(*b"ACDC")),
        Attribute::VENDOR => old_reply & u64::MAX << 32 | u64::from(u32::from_le_bytes(*b"AMD\0")),
        Attribute::REGIONS => 1,
        Attribute::SEGMENT_TILES => cols * rows,
        Attribute::SEGMENT_ROWS => rows,
        Attribute::SEGMENT_COLUMNS => cols,
        Attribute::DATA_MEMORY => data,
        Attribute::PROGRAM_MEMORY => program,
        Attribute::SEGMENT_MEMORY => data * u64::from(core_rows) * cols,
        Attribute::FEATURES => features(cx.board).0,
        Attribute::CHIP if !cx.board.is_stock() => const { name_of(B::CHIP) },
        Attribute::DRAM_BASE if !cx.board.is_stock() => B::DRAM_BASE.0,
        _ => 0,
    });
}

/// The figures are the vendor's, its constant core count too.
pub(crate) fn capabilities<B: Board>(
    cx: &Context<'_, B>,
    query: GetCapabilities,
) -> Result<(), Status> {
    let reply = cx.heap.device(cx.board, query.target, Bytes(64))?;
    if !query.target.0.is_multiple_of(8) {
        return Err(Status::MISALIGNED);
    }
    let (data, program) = memories(B::CHIP);
    for (n, figure) in [0, 1, 0, 16, data, 8, program, 0].into_iter().enumerate() {
        reply.set(8 * n, figure);
    }
    Ok(())
}

pub(crate) fn build_id(cx: &Context<'_, impl Board>) {
    cx.reply(cx.board.build_id());
    cx.ticket.store(cx.board, slot::arg(0), VERSION);
}
