//! A board that a thread of this process serves, and that clients open as they would a card.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use aie_virtual::Board;
use tempfile::TempDir;

/// As a [`Server`](crate::Server), for tests that also need the board itself.
#[derive(Debug)]
pub struct ServingThread {
    board: Arc<Board>,
    running: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
    dir: TempDir,
}

impl ServingThread {
    /// Serves a board with `options`, such as `stock`.
    pub fn start(options: &str) -> Self {
        let dir = TempDir::new().expect("a temporary folder");
        let board = Board::create_in(dir.path(), options.parse().expect("the options exist"));
        let mut server = Self { board: Arc::new(board.expect("a board")), running: None, dir };
        server.thaw();
        server
    }

    /// The board.
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// The folder that holds the BARs.
    pub fn dir(&self) -> &std::path::Path {
        self.dir.path()
    }

    /// The name by which clients open it.
    pub fn name(&self) -> String {
        format!("pci:{}", self.dir.path().display())
    }

    /// Stops the board where it is.
    pub fn freeze(&mut self) {
        if let Some((thread, stop)) = self.running.take() {
            stop.store(true, Ordering::Release);
            assert!(thread.join().is_ok() || std::thread::panicking(), "the board panicked");
        }
    }

    /// Lets it go on.
    pub fn thaw(&mut self) {
        self.running.get_or_insert_with(|| {
            let (board, stop) = (self.board.clone(), Arc::new(AtomicBool::new(false)));
            let watched = stop.clone();
            (std::thread::spawn(move || board.serve(&watched)), stop)
        });
    }
}

impl Drop for ServingThread {
    fn drop(&mut self) {
        self.freeze();
    }
}
