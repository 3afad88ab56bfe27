//! The thread that looks after a ring while it has batches, and sleeps the rest of the time.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;

use super::session::Server;
use crate::sync::Mutex;
use crate::{Error, Result};

/// The pauses between two looks at a ring. They double while it has nothing to do.
pub(super) type Pace = RangeInclusive<Duration>;

#[derive(Default)]
struct Orders {
    batches: AtomicUsize,
    stop: AtomicBool,
}

pub(super) struct Attendant {
    orders: Arc<Orders>,
    thread: Thread,
    /// Disconnects once the thread has let go of the server.
    ended: Mutex<mpsc::Receiver<()>>,
    timeout: Duration,
}

impl Attendant {
    pub(super) fn start(server: Arc<dyn Server>, timeout: Duration) -> Result<Self> {
        let (orders, (alive, ended)) = (Arc::<Orders>::default(), mpsc::channel());
        let theirs = orders.clone();
        let handle = thread::Builder::new().name("aie-storage".into()).spawn(move || {
            attend(server, &theirs);
            drop(alive);
        });
        let thread = handle.map_err(Error::io("start the storage thread"))?.thread().clone();
        Ok(Self { orders, thread, ended: Mutex::new(ended), timeout })
    }

    /// Counts one more batch that needs attention.
    pub(super) fn engage(&self) {
        self.orders.batches.fetch_add(1, SeqCst);
        self.thread.unpark();
    }

    pub(super) fn dismiss(&self) {
        self.orders.batches.fetch_sub(1, SeqCst);
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        self.orders.stop.store(true, SeqCst);
        self.thread.unpark();
        // A join has no deadline. A thread that is stuck in a file keeps what it needs.
        let _ = self.ended.lock().recv_timeout(self.timeout);
    }
}

fn attend(server: Arc<dyn Server>, orders: &Orders) {
    let (shortest, longest) = server.pace().into_inner();
    let mut pause = shortest;
    while !orders.stop.load(SeqCst) {
        if orders.batches.load(SeqCst) == 0 {
            thread::park();
            pause = shortest;
        } else if server.attend() {
            pause = shortest;
        } else {
            thread::park_timeout(pause);
            pause = longest.min(2 * pause);
        }
    }
}
