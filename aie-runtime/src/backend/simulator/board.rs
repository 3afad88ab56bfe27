//! `virtual:vck5000` and `virtual:vek280`: a board in this process, reached through the same two
//! BARs as a card.

#![allow(unsafe_code)]

use std::sync::Arc;

use aie_hal::mem::View;
use aie_virtual::internal::HostMemory;
use aie_virtual::{Board, BoardOptions};

use super::Simulator;
use crate::backend::aql::{Aql, Connection, Link};
use crate::backend::{Backend, Model, Name, Role};
use crate::error::{Error, Result};
use crate::memory::Backing;

impl Link for Simulator {
    fn owns_memory(&self) -> bool {
        true
    }

    fn model(&self) -> Option<&dyn Model> {
        Some(self)
    }

    fn is_driven(&self) -> bool {
        true
    }
}

pub(super) fn connect(name: &Name, board: Board, role: Role) -> Result<Connection> {
    let board = Arc::new(board);
    // SAFETY: only the lifetime changes. The connection keeps the board for as long as the views.
    let bars = unsafe {
        std::mem::transmute::<[View<'_>; 2], [View<'static>; 2]>([board.dram(), board.bram()])
    };
    Connection::over_bars(name, bars, Box::new(Simulator::Board(board)), role)
}

/// Takes over a board that the user has made.
pub(crate) fn open_board(board: Board) -> Result<Arc<dyn Backend>> {
    let BoardOptions { card, stock, host_window, .. } = board.options();
    let name = Name::Virtual { card: card.name(), stock, host_window };
    Ok(Arc::new(Aql::open(&name, connect(&name, board, Role::Owner)?, Role::Owner)?))
}

struct Lent(Arc<dyn Backing>);

impl HostMemory for Lent {
    fn view(&self) -> View<'_> {
        self.0.view()
    }
}

/// Host memory that the board reaches through its host window for as long as this lives.
struct Mapped {
    memory: Arc<dyn Backing>,
    board: Arc<Board>,
}

pub(super) fn map_host(board: &Arc<Board>, memory: Arc<dyn Backing>) -> Result<Box<dyn Backing>> {
    let mapped = board.map_host(Arc::new(Lent(memory.clone())));
    mapped.map_err(|error| Error::Unsupported(error.to_string()))?;
    Ok(Box::new(Mapped { memory, board: board.clone() }))
}

impl Backing for Mapped {
    fn view(&self) -> View<'_> {
        self.memory.view()
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.board.unmap_host(self.view().address());
    }
}
