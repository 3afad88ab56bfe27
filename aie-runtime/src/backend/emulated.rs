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

#[cfg(test)]
mod tests {
    use aie_hal::Bytes;
    use aie_hal::mem::{Block, Pool, PoolError, PoolStats};

    use super::*;
    use crate::Device;
    use crate::backend::AnyPool;

    /// Memory whose writes never arrive.
    struct Forgetful(AnyPool);

    // SAFETY: every block comes from the pool inside, and goes back to it.
    unsafe impl Pool for Forgetful {
        fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
            self.0.allocate(len, align)
        }

        unsafe fn free(&self, block: Block) {
            // SAFETY: the caller's promise.
            unsafe { self.0.free(block) }
        }

        fn stats(&self) -> PoolStats {
            self.0.stats()
        }

        fn sync_for_device(&self, memory: View<'_>) {
            memory.fill(0);
        }
    }

    #[test]
    fn a_backend_that_drops_writes_does_not_open_and_is_named() {
        let name = "virtual:vck5000".parse().unwrap();
        let board = Board::new(Default::default()).unwrap();
        let mut connection = connect(&name, board, Role::Owner).unwrap();
        connection.pool = Box::new(Forgetful(connection.pool));
        assert_eq!(
            Device::over(&name, connection, Role::Owner).unwrap_err().to_string(),
            "cannot open virtual:vck5000: its memory does not keep what is written to it"
        );
    }
}
