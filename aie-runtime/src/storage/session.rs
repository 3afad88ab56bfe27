//! What a storage's batches share, and the leases by which they keep it alive.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aie_hal::aql::Status;
use aie_hal::mem::View;
use aie_hal::storage::Ring;
use aie_hal::{Bytes, HostAddr};

use super::attendant::{Attendant, Pace};
use crate::Result;
use crate::memory::Scratch;

/// The end of a ring that carries out its requests. It owns the ring and shares the payload.
pub(super) trait Server: Send + Sync {
    /// Where the ring's layout is.
    fn address(&self) -> HostAddr;

    /// The `len` bytes at `address`, if they are part of the ring or its layout.
    fn find(&self, address: HostAddr, len: Bytes) -> Option<View<'_>>;

    /// Does what the ring needs from the host, and says whether to call again at once.
    fn attend(&self) -> bool;

    /// How long to pause otherwise.
    fn pace(&self) -> Pace;

    /// A batch is about to be submitted.
    fn prepare(&self) {}

    /// Cuts short the requests in flight, where that is possible. They still complete.
    fn interrupt(&self) {}

    fn ring(&self) -> Result<Ring<'_>, Status> {
        Ring::open(self.address(), &|address, len| {
            self.find(address, len).ok_or(Status::BAD_ADDRESS)
        })
    }
}

/// The `len` bytes at `address`, if all of them lie in `memory`.
pub(super) fn within(memory: View<'_>, address: HostAddr, len: Bytes) -> Option<View<'_>> {
    let offset = address.offset_from(memory.address())?;
    memory.slice(offset.0.try_into().ok()?, len.0.try_into().ok()?).ok()
}

pub(super) struct Session {
    pub(super) server: Arc<dyn Server>,
    pub(super) files: Arc<[File]>,
    attendant: Attendant,
    /// How long a destructor may wait.
    timeout: Duration,
}

impl Session {
    pub(super) fn new(
        server: Arc<dyn Server>,
        files: Arc<[File]>,
        timeout: Duration,
    ) -> Result<Self> {
        Ok(Self { attendant: Attendant::start(server.clone(), timeout)?, server, files, timeout })
    }

    /// Waits until the requests that an unfinished batch left in the ring are out, and frees it.
    fn recover(&self, ring: &Ring<'_>) -> bool {
        let started = Instant::now();
        while !ring.release() {
            if started.elapsed() > self.timeout {
                return false;
            }
            self.server.interrupt();
            std::thread::sleep(Duration::from_micros(200));
        }
        true
    }
}

/// Held by a batch's operation until the device has ended it.
///
/// The device ends a cancelled batch at once, while the kernel may still be writing the payload.
/// Dropping the lease waits for that, and failing that leaks everything.
pub(super) struct Lease {
    session: Arc<Session>,
    /// The batch's outcomes, then its requests.
    tables: Arc<Scratch<u8>>,
}

impl Lease {
    pub(super) fn new(session: Arc<Session>, tables: Arc<Scratch<u8>>) -> Self {
        session.server.prepare();
        session.attendant.engage();
        Self { session, tables }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let session = &self.session;
        // While the ring has this owner, the device refuses every other batch.
        let unfinished = |ring: &Ring<'_>| ring.layout().owner == self.tables.host_address().0;
        if session.server.ring().ok().filter(unfinished).is_some_and(|ring| !session.recover(&ring))
        {
            std::mem::forget((session.clone(), self.tables.clone()));
        }
        session.attendant.dismiss();
    }
}
