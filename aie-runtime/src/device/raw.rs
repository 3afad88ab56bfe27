//! A device whose rings belong to the caller. It exists for `aie-capi`, and is not a stable API.

use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::aql::command::{Cancel, Features};
use aie_hal::aql::{RawQueue, Signal, Status, bram};
use aie_hal::mem::{PoolStats, View};

use super::Shared;
use crate::backend::{AnyQueue, Connection, Role};
use crate::memory::Scratch;
use crate::{Error, Result};

/// An open device. It keeps one queue for cancels, where the firmware has them.
pub struct RawDevice {
    /// Declared first: they point into what `shared` keeps mapped.
    queues: Vec<(u8, AnyQueue)>,
    shared: Shared,
}

/// A piece of the pool, freed on drop.
#[derive(Debug)]
pub struct RawMemory(Scratch<u8>);

impl RawMemory {
    /// Its bytes.
    pub fn view(&self) -> View<'_> {
        self.0.view()
    }
}

impl RawDevice {
    /// As [`Device::open`](super::Device::open).
    pub fn open(name: &str) -> Result<Self> {
        let name = name.parse()?;
        let mut shared = Shared::open(&name, Connection::open(&name, Role::Owner)?, Role::Owner)?;
        let lent = shared.lanes.split_off(shared.default_lane());
        let queues = lent.into_iter().map(|lane| (lane.number, lane.ring.into_inner())).collect();
        Ok(Self { queues, shared })
    }

    /// How many queues the caller has.
    pub fn queues(&self) -> usize {
        self.queues.len()
    }

    /// One of them, counted from 0.
    pub fn queue(&self, nth: usize) -> Option<&(dyn RawQueue + Send + Sync)> {
        self.queues.get(nth).map(|(_, queue)| &**queue)
    }

    /// Ends the packets that a queue has published.
    pub fn cancel(&self, nth: usize) -> Result<()> {
        match self.queues.get(nth) {
            Some(&(queue, _))
                if self.shared.has(Features::CANCEL) && !self.shared.lanes.is_empty() =>
            {
                self.shared.call(&Cancel::all(queue))
            }
            _ => Err(Error::Unsupported("this device cannot cancel packets".into())),
        }
    }

    /// Takes a queue's first failure, if the firmware keeps one and the backend sees it.
    pub fn take_failure(&self, nth: usize) -> Option<Status> {
        let (control, _) = self.shared.control.filter(|_| self.shared.has(Features::BASE))?;
        let field = bram::descriptor(self.queues.get(nth)?.0.into()) + bram::descriptor::FAILURE;
        let failure = Status(control.load(field).ok()?).into_result().err()?;
        control.store(field, Status::OK.0).ok().map(|()| failure)
    }

    /// `len` bytes of the pool.
    pub fn allocate(&self, len: usize, align: Bytes) -> Result<RawMemory> {
        self.shared.scratch(len, align).map(RawMemory)
    }

    /// The pool's figures.
    pub fn pool_stats(&self) -> PoolStats {
        self.shared.heap.pool.stats()
    }

    /// A signal in the pool.
    pub fn signal(&self) -> Result<Arc<dyn Signal + Send + Sync>> {
        Ok(Arc::new(self.shared.signal()?))
    }

    /// Fails if the board is gone, was restarted, or its firmware has stopped.
    pub fn check_health(&self) -> Result<()> {
        self.shared.check_health()
    }

    /// The board, if it is in this process. Somebody must run it.
    #[cfg(feature = "virtual")]
    pub fn virtual_board(&self) -> Option<Arc<aie_virtual::Board>> {
        self.shared.heap.link.board().cloned()
    }
}

impl std::fmt::Debug for RawDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.shared.info.name)
    }
}
