//! Acquiring or releasing a lock across a range of tiles.

use aie_hal::aql::Status;
use aie_hal::aql::command::Lock;
use aie_hal::tile::LockAction;
use aie_hal::{Col, Row, TileId};

use crate::task::Context;
use crate::timer::Timer;
use crate::{Board, Turn, array};

#[derive(Debug)]
pub(crate) struct Locking {
    /// With its range made absolute.
    request: Lock,
    tiles_done: u16,
    timer: Timer,
}

impl Locking {
    pub(crate) fn start(cx: &Context<'_, impl Board>, mut request: Lock) -> Result<Self, Status> {
        let (origin, first) = (cx.state.segment.first, &mut request.tiles.first);
        first.col = Col(first.col.0.saturating_add(origin.col.0));
        first.row = Row(first.row.0.saturating_add(origin.row.0));
        array::check_range(cx.board, request.tiles)?;
        // A range's lowest and highest rows have the fewest locks.
        let (chip, tiles) = (array::chip(cx.board), request.tiles);
        let has_lock = |col, row| {
            let kind = chip.kind(TileId::new(Col(col), Row(row)));
            kind.is_some_and(|kind| request.lock < chip.locks(kind))
        };
        let rows = [tiles.first.row.0, tiles.first.row.0 + tiles.rows - 1];
        if !array::columns(tiles).all(|col| rows.iter().all(|&row| has_lock(col, row))) {
            return Err(Status::BAD_TILE);
        }
        Ok(Self { request, tiles_done: 0, timer: Timer::STOPPED })
    }

    /// A timeout leaves the count of locks that were taken, and stay taken, in the return field.
    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        let Lock { tiles, lock, action, value } = self.request;
        let (before, rows) = (self.tiles_done, u16::from(tiles.rows.max(1)));
        while self.tiles_done < u16::from(tiles.cols) * rows {
            let col = Col(tiles.first.col.0 + (self.tiles_done / rows) as u8);
            let row = Row(tiles.first.row.0 + (self.tiles_done % rows) as u8);
            let granted =
                array::request_lock(cx.board, TileId::new(col, row), lock, action, value)?;
            if !granted && action == LockAction::Acquire {
                if self.tiles_done > before {
                    return Ok(Turn::Progress);
                }
                return self.timer.wait(cx.board).inspect_err(|_| cx.reply(before.into()));
            }
            self.tiles_done += 1;
        }
        Ok(Turn::Done)
    }
}
