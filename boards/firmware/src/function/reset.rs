//! Resetting the array, or some of its columns.

use core::ops::Range;

use aie_hal::Row;
use aie_hal::aql::Status;
use aie_hal::aql::command::InitializeSegment;

use crate::task::Context;
use crate::{Board, array};

pub(crate) fn device(cx: &mut Context<'_, impl Board>) -> Result<(), Status> {
    cx.state.transfers.cancel_pl(cx.board, &mut cx.state.queues);
    cx.state.transfers.cancel_columns(cx.board, &mut cx.state.queues, array::all_columns(cx.board));
    array::reset_array(cx.board)?;
    // That reset is not known to empty a shim that was stopped in mid-transfer.
    cx.state.transfers.reset_stopped_shims(cx.board);
    Ok(())
}

pub(crate) fn segment(
    cx: &mut Context<'_, impl Board>,
    InitializeSegment { mut tiles }: InitializeSegment,
) -> Result<(), Status> {
    array::check_range(cx.board, tiles)?;
    tiles.first.row = tiles.first.row.max(Row(1));
    cx.state.segment = tiles;
    shims(cx, array::columns(tiles))?;
    array::columns(tiles).try_for_each(|col| array::reset_column(cx.board, col))
}

/// A channel that is reset reads as idle, so its packets are failed first.
pub(crate) fn shims(cx: &mut Context<'_, impl Board>, cols: Range<u8>) -> Result<(), Status> {
    cx.state.transfers.cancel_columns(cx.board, &mut cx.state.queues, cols.clone());
    array::reset_shims(cx.board, cols.clone())?;
    cx.state.transfers.shims_were_reset(cx.board, cols);
    Ok(())
}
