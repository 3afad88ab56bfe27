//! `virtual:vck5000`: a board in this process, reached through the same two BARs as a card.

#![allow(unsafe_code)]

use std::sync::Arc;

use aie_hal::mem::View;
use aie_virtual::Board;

use super::{Connection, Link, Name, Role};
use crate::Result;

impl Link for Arc<Board> {
    fn board(&self) -> Option<&Arc<Board>> {
        Some(self)
    }
}

pub(crate) fn connect(name: &Name, board: Board, role: Role) -> Result<Connection> {
    let board = Arc::new(board);
    // SAFETY: only the lifetime changes. The connection keeps the board for as long as the views.
    let bars = unsafe {
        std::mem::transmute::<[View<'_>; 2], [View<'static>; 2]>([board.dram(), board.bram()])
    };
    Connection::over_bars(name, bars, Box::new(board), role)
}
