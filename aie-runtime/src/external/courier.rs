//! The thread that keeps a device going while other processes feed or drain it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crate::device::{Motion, Shared};
use crate::sync::lock;
use crate::{Error, Result};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// At most one thread per device. It ends when the host has no operation left and nothing moves,
/// so a device that shares nothing has none.
#[derive(Debug, Default)]
pub(crate) struct Courier {
    /// There while the thread runs, which it does at least until all clones are gone.
    on_duty: Mutex<Option<Arc<()>>>,
    turns: Arc<Turns>,
}

/// The thread holds the device only during a turn.
#[derive(Debug, Default)]
struct Turns {
    in_progress: Mutex<()>,
    /// How many others want that lock, which is not fair.
    wanted: AtomicUsize,
    closing: AtomicBool,
}

impl Courier {
    /// Makes sure that the thread runs, and goes on at least until the result is dropped.
    pub(super) fn summon(&self, device: &Arc<Shared>) -> Result<Arc<()>> {
        let mut on_duty = lock(&self.on_duty);
        if on_duty.is_none() {
            let (device, turns) = (Arc::downgrade(device), self.turns.clone());
            let courier = thread::Builder::new().name("aie-courier".into());
            courier.spawn(move || serve(&device, &turns)).map_err(Error::io("start a thread"))?;
        }
        Ok(on_duty.get_or_insert_default().clone())
    }

    /// Called as a handle on `device` is dropped. The last must close the device itself, and not
    /// leave that to a turn in progress: the caller may go on to exit, or to open the board again.
    pub(crate) fn let_go_of(&self, device: &Arc<Shared>) {
        if Arc::strong_count(device) <= 2 {
            self.turns.wanted.fetch_add(1, Relaxed);
            let _between_turns = lock(&self.turns.in_progress);
            self.turns.wanted.fetch_sub(1, Relaxed);
            self.turns.closing.fetch_or(Arc::strong_count(device) == 1, Relaxed);
        }
    }
}

fn serve(device: &Weak<Shared>, turns: &Turns) {
    let mut last_motion = Instant::now();
    while let Some(motion) = take_turn(device, turns) {
        if motion == Motion::Moved && turns.wanted.load(Relaxed) == 0 {
            last_motion = Instant::now();
        } else {
            thread::sleep((last_motion.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP));
        }
    }
}

/// `None` once the thread is no longer needed.
fn take_turn(device: &Weak<Shared>, turns: &Turns) -> Option<Motion> {
    let _turn = lock(&turns.in_progress);
    if turns.closing.load(Relaxed) {
        return None;
    }
    let device = device.upgrade()?;
    // Asked before the turn, which then also sees what the last operation has set going.
    let was_idle = lock(&device.host_work).is_empty();
    let motion = device.advance();
    let unwanted =
        |token: &mut Arc<()>| Arc::strong_count(token) == 1 && lock(&device.host_work).is_empty();
    let done = was_idle
        && motion != Motion::Moved
        && lock(&device.courier.on_duty).take_if(unwanted).is_some();
    (!done).then_some(motion)
}
