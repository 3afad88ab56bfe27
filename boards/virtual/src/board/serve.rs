//! Running a board on a thread of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use aie_firmware::Activity;

use super::Board;

/// A host that has just been answered often asks again within this time, so it is spent awake.
const ATTENTIVE: Duration = Duration::from_micros(200);
/// A doorbell is plain memory and wakes nobody: this is the most that a packet waits to be seen.
/// The median wait is half of it. Each waking costs some 30 µs of CPU in a virtual machine.
const LONGEST_NAP: Duration = Duration::from_micros(2200);

impl Board {
    /// Runs the board until `stop` is set or its [disk is full](Self::check_disk). With nothing to
    /// do it naps, for longer the longer the quiet lasts; a host in this process can cut a nap
    /// short by unparking the thread.
    ///
    /// A board from [`create_in`](Self::create_in) is then what `aie serve` offers, and hosts open it as
    /// `pci:DIR`.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicBool, Ordering};
    ///
    /// use aie_virtual::{Board, BoardOptions};
    ///
    /// let folder = tempfile::tempdir()?;
    /// let board = Board::create_in(folder.path(), BoardOptions::default())?;
    /// let stop = AtomicBool::new(false);
    /// std::thread::scope(|threads| {
    ///     threads.spawn(|| board.serve(&stop));
    ///     // Hosts can now map the BARs.
    ///     assert!(folder.path().join("resource2").exists());
    ///     stop.store(true, Ordering::Release);
    /// });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn serve(&self, stop: &AtomicBool) {
        let mut quiet_since = None;
        while !stop.load(Ordering::Acquire) && !self.mailbox.is_disk_full() {
            if self.run() == Activity::Progress {
                quiet_since = None;
                continue;
            }
            match quiet_since.get_or_insert_with(Instant::now).elapsed() {
                quiet if quiet < ATTENTIVE => thread::yield_now(),
                quiet => thread::park_timeout((quiet / 8).min(LONGEST_NAP)),
            }
        }
    }
}
