//! What a host that is written for AMD's simulator expects beyond the libxaie socket: an array as
//! after power-up, and memory from address 0. On a card the firmware lies there.

use std::io;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use aie_hal::{Col, DeviceAddr};

use super::Board;
use super::bars::{map_options, view};

/// The size of a Versal's low DDR.
const MEMORY_BYTES: u64 = 2 << 30;
/// How long the last host gets to be seen to have left, and other connections to run dry.
const LEAVING: Duration = Duration::from_secs(2);
const DRAINING: Duration = Duration::from_secs(30);

/// The board, for one such host. Its memory goes when this is dropped.
pub(super) struct Simulation<'b>(&'b Board);

fn within(limit: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() {
        if started.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

impl<'b> Simulation<'b> {
    /// Clears the whole array, unless somebody else is using it.
    pub(super) fn start(board: &'b Board) -> io::Result<Option<Self>> {
        let memory = map_options(MEMORY_BYTES).map_err(io::Error::other)?.map_anon()?;
        let mut memory = Some(memory.into());
        let has_started = within(LEAVING, || {
            let mut inner = board.lock();
            let is_free = inner.devices.low_memory.is_none() && !inner.session.is_open;
            if is_free {
                (0..u8::MAX).for_each(|col| inner.platform().array.clear_column(Col(col)));
                inner.devices.low_memory = memory.take();
            }
            is_free
        });
        Ok(has_started.then(|| Self(board)))
    }

    /// Reads or writes a word of its memory. `None` if there is none at `address`.
    pub(super) fn access(&self, address: DeviceAddr, value: Option<u32>) -> Option<u32> {
        let (inner, offset) = (self.0.lock(), address.0.try_into().ok()?);
        let memory = view(inner.devices.low_memory.as_ref()?);
        value.map_or_else(|| memory.load(offset), |it| memory.store(offset, it).map(|()| it)).ok()
    }
}

impl Drop for Simulation<'_> {
    fn drop(&mut self) {
        self.0.lock().devices.low_memory = None;
    }
}

pub(super) struct Connection {
    pub(super) stream: TcpStream,
    /// Set before anything is taken from the stream, and until all of that has been carried out.
    pub(super) is_busy: AtomicBool,
}

/// A host has one connection for libxaie and one for its memory, and writes get no reply.
#[derive(Debug, Default)]
pub(super) struct Connections(Mutex<Vec<Weak<Connection>>>);

impl Connections {
    pub(super) fn add(&self, stream: TcpStream) -> Arc<Connection> {
        let connection = Arc::new(Connection { stream, is_busy: AtomicBool::new(false) });
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|other| other.strong_count() != 0);
        all.push(Arc::downgrade(&connection));
        connection
    }

    /// Waits until what has come on all connections but `own` has been carried out.
    pub(super) fn drain(&self, own: &Connection) -> io::Result<()> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_dry = |other: &Weak<Connection>| {
            other.upgrade().is_none_or(|other| {
                std::ptr::eq(&*other, own)
                    || !has_unread(&other.stream) && !other.is_busy.load(Ordering::SeqCst)
            })
        };
        // Two that wait for each other would otherwise never go on.
        own.is_busy.store(false, Ordering::SeqCst);
        let is_drained = all.iter().all(|other| within(DRAINING, || is_dry(other)));
        own.is_busy.store(true, Ordering::SeqCst);
        is_drained.then_some(()).ok_or_else(|| io::Error::other("another client never pauses"))
    }
}

#[cfg(target_os = "linux")]
fn has_unread(stream: &TcpStream) -> bool {
    rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes != 0)
}

/// The socket is served only on Linux.
#[cfg(not(target_os = "linux"))]
fn has_unread(_: &TcpStream) -> bool {
    false
}
