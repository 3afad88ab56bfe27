//! Host memory that a virtual board reaches in place, through its host window.

use std::sync::Arc;

use aie_hal::mem::View;
use aie_virtual::internal::HostMemory;
use aie_virtual::{Board, BoardError};

use super::Backing;

/// The board reaches the memory for as long as this lives.
pub(crate) struct Exposed {
    memory: Arc<dyn HostMemory>,
    board: Arc<Board>,
}

impl Exposed {
    pub(crate) fn new(board: &Arc<Board>, memory: Arc<dyn HostMemory>) -> Result<Self, BoardError> {
        board.map_host(memory.clone())?;
        Ok(Self { memory, board: board.clone() })
    }
}

impl Backing for Exposed {
    fn view(&self) -> View<'_> {
        self.memory.view()
    }
}

impl Drop for Exposed {
    fn drop(&mut self) {
        self.board.unmap_host(self.view().address());
    }
}
