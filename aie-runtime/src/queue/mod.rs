//! Queues and events: how operations are submitted, ordered and waited for.

mod completion;
mod event;
mod host;
mod lane;
mod operation;
mod watcher;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::command::{Command, ReadRegister, WriteRegister};
use aie_hal::aql::{Decoded, Packet, QueueError};
pub(crate) use completion::{Completion, Failure, Held};
pub use event::{Event, Trigger};
pub(crate) use host::{HostOperation, HostWork, Step};
pub(crate) use lane::Lane;
pub(crate) use operation::{Operation, Work};
pub(crate) use watcher::Watcher;

use crate::{Argument, Device, Error, Result};

/// Where operations are submitted. Each gives an [`Event`].
///
/// Operations start in order and may overlap. Two that touch the same bytes of a buffer run one
/// after the other, on whichever queues; [`after`](Self::after) orders any others. An operation
/// that has to wait holds up those behind it on its queue, and no other queue.
pub struct Queue {
    pub(crate) device: Device,
    pub(crate) lane: usize,
    after: Vec<Arc<Completion>>,
}

impl Queue {
    pub(crate) fn on(device: &Device, lane: usize) -> Self {
        device.shared.lanes.get(lane).map(|lane| lane.users.fetch_add(1, Relaxed));
        Self { device: device.clone(), lane, after: Vec::new() }
    }

    /// A queue on the lane with the fewest users, sparing the default one while it can.
    pub(crate) fn least_used(device: &Device) -> Self {
        let (lanes, default) = (&device.shared.lanes, device.shared.default_lane());
        let lane = (default + 1..lanes.len()).min_by_key(|&lane| lanes[lane].users.load(Relaxed));
        Self::on(device, lane.unwrap_or(default))
    }

    /// The device that it feeds.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The same queue, but what is submitted through the result also waits for `events`, and fails
    /// if one of them does.
    pub fn after<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Self> {
        let mut queue = self.clone();
        queue.after.retain(|earlier| earlier.outcome().is_none_or(Result::is_err));
        for event in events {
            self.device.check_owns(&event.device, "event")?;
            queue.after.push(event.completion.clone());
        }
        Ok(queue)
    }

    /// An event that completes once all of `events` have.
    pub fn join<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.after(events)?.enqueue(Operation::new("the barrier", Work::Overlapped(Vec::new())))
    }

    /// An event that the host itself completes, to hold operations back until then.
    pub fn trigger(&self) -> Result<Trigger> {
        let completion = Arc::new(Completion::trigger(self.device.shared.signal()?));
        Ok(Trigger { event: Event { completion, device: self.device.clone() } })
    }

    /// Submits packets of your own making under one doorbell, with a signal of the runtime's.
    ///
    /// `buffers` are those that the packets name, by [`host_address`](crate::Buffer::host_address).
    /// The operation holds them and is ordered with others on them, like any of the runtime's own.
    /// Memory that is left out may be freed and handed out again while the device still writes it.
    ///
    /// Register packets take no signal, so they go through [`Device::call`] instead.
    pub fn dispatch(&self, packets: &[Packet], buffers: &[Argument]) -> Result<Event> {
        let uses = Argument::uses(buffers, &self.device)?;
        // Checked here, since packets that wait for something may reach the ring only later.
        if let Some(slots) =
            self.device.shared.lanes.get(self.lane).map(|lane| lane.ring.capacity())
            && packets.len() > slots
        {
            return Err(
                QueueError::BatchSize { packets: packets.len(), slots: slots as u32 }.into()
            );
        }
        for packet in packets {
            let unsignalled = [ReadRegister::FUNCTION, WriteRegister::FUNCTION];
            match packet.decode() {
                Decoded::AgentDispatch(call) if !unsignalled.contains(&call.function) => {
                    self.device.shared.check_function(call.function)?;
                }
                Decoded::AgentDispatch(_) | Decoded::Invalid => {
                    let kind = "a register packet or an invalid one";
                    return Err(Error::Invalid(format!("{kind} would never complete its signal")));
                }
                _ => {}
            }
        }
        let work = Work::Packets(packets.to_vec());
        self.enqueue(Operation { uses, ..Operation::new("the dispatch", work) })
    }

    pub(crate) fn enqueue(&self, mut operation: Operation) -> Result<Event> {
        operation.after.extend_from_slice(&self.after);
        let completion = self.device.shared.enqueue(self.lane, operation)?;
        Ok(Event { completion, device: self.device.clone() })
    }
}

impl Clone for Queue {
    fn clone(&self) -> Self {
        let mut queue = Self::on(&self.device, self.lane);
        queue.after.clone_from(&self.after);
        queue
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.device.shared.lanes.get(self.lane).map(|lane| lane.users.fetch_sub(1, Relaxed));
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {} of {:?}", self.lane, self.device)
    }
}
