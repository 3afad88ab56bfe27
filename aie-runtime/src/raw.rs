//! A device whose rings belong to the caller. It exists for `aie-capi`, and is not a stable API.

use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::aql::command::Cancel;
use aie_hal::aql::{PoolSignal, RawQueue, Signal, Status};
use aie_hal::mem::{Pool as _, PoolStats, View};

use crate::backend::aql::LentQueues;
use crate::backend::{Connection, Context, Role, Step, Work};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::Scratch;
use crate::sched::Operation;
pub use crate::sync::Backoff;

/// An open device. It keeps one queue for cancels, where the firmware has them.
pub struct RawDevice {
    queues: LentQueues,
    device: Device,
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

/// Stands for the caller's packets, so that the scheduler keeps a device in this process running:
/// C callers may wait by spinning on its memory.
struct CallersPackets;

impl Work for CallersPackets {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        Ok(Step::Stalled)
    }
}

impl RawDevice {
    /// As [`Device::open`].
    pub fn open(name: &str) -> Result<Self> {
        let name = name.parse()?;
        let (backend, queues) = Connection::to(&name, Role::Owner)?.open_raw(&name)?;
        let device = Device::over(backend);
        if device.backend().capabilities().is_driven {
            let operation = Operation::new("the caller's packets", Some(Box::new(CallersPackets)));
            device.scheduler().submit(Operation { is_external: true, ..operation })?;
        }
        Ok(Self { queues, device })
    }

    /// The device, for its health and its incidents.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Says that the caller has written something for the device to see.
    pub fn wake(&self) {
        if self.device.backend().capabilities().is_driven {
            self.device.scheduler().wake();
        }
    }

    /// How many queues the caller has.
    pub fn queues(&self) -> usize {
        self.queues.len()
    }

    /// One of them, counted from 0.
    pub fn queue(&self, nth: usize) -> Option<&(dyn RawQueue + Send + Sync)> {
        self.queues.get(nth).map(|(_, queue)| queue)
    }

    /// Ends the packets that a queue has published.
    pub fn cancel(&self, nth: usize) -> Result<()> {
        match self.queues.get(nth).filter(|_| self.device.info().can_cancel) {
            Some((number, _)) => self.device.call(&Cancel::all(number)).map(drop),
            None => Err(Error::Unsupported("this device cannot cancel packets".into())),
        }
    }

    /// Takes a queue's first failure, if the firmware keeps one and the backend sees it.
    pub fn take_failure(&self, nth: usize) -> Option<Status> {
        self.queues.take_failure(nth)
    }

    /// `len` zero bytes of the pool.
    pub fn allocate(&self, len: usize, align: Bytes) -> Result<RawMemory> {
        let memory = self.device.backend().heap().scratch(len, align)?;
        memory.view().fill(0);
        Ok(RawMemory(memory))
    }

    /// The pool's figures.
    pub fn pool_stats(&self) -> PoolStats {
        self.device.backend().heap().stats()
    }

    /// A signal in the pool.
    pub fn signal(&self) -> Result<Arc<dyn Signal + Send + Sync>> {
        Ok(Arc::new(PoolSignal::new(self.device.backend().heap().clone(), 1)?))
    }
}

impl std::fmt::Debug for RawDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.device.fmt(f)
    }
}
