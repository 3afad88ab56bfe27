//! Queues and events: how operations are submitted, ordered and waited for.

mod completion;
mod event;
mod host;
mod lane;
mod operation;
mod watcher;

use std::fmt;
use std::sync::Arc;

use aie_hal::aql::command::{Command, ReadRegister, WriteRegister};
use aie_hal::aql::{Decoded, Packet, QueueError};
pub(crate) use completion::{Completion, Failure, Held, Place};
pub use event::{Event, Trigger};
pub(crate) use host::{HostOperation, HostWork, Step};
pub(crate) use lane::Lane;
pub(crate) use operation::{Operation, Work};
pub(crate) use watcher::Watcher;

use crate::{Argument, Device, Error, Result};

/// Where operations are submitted. Each gives an [`Event`].
///
/// Operations may overlap. Two that touch the same bytes of a buffer run in the order of their
/// submission, on whichever queues; [`after`](Self::after) orders any others. An operation that has
/// to wait may hold up those behind it on its queue. Clones are the same queue.
#[derive(Clone)]
pub struct Queue {
    pub(crate) device: Device,
    pub(crate) lane: usize,
    after: Vec<Arc<Completion>>,
    /// Counts the queue and its clones as one user of the lane.
    _seat: Option<Arc<dyn Send + Sync>>,
}

impl Queue {
    pub(crate) fn default_of(device: &Device) -> Self {
        let lane = device.shared.default_lane();
        Self { device: device.clone(), lane, after: Vec::new(), _seat: None }
    }

    /// A queue on the lane with the fewest users, or the default one if there is no other.
    pub(crate) fn least_used(device: &Device) -> Self {
        let default = Self::default_of(device);
        let spare = device.shared.lanes.iter().enumerate().skip(default.lane + 1);
        match spare.min_by_key(|(_, lane)| lane.users()) {
            Some((lane, Lane { seat, .. })) => {
                Self { lane, _seat: Some(Arc::new(seat.clone())), ..default }
            }
            None => default,
        }
    }

    /// Whether what is submitted now has to wait for one of the events from [`after`](Self::after).
    pub(crate) fn is_held(&self) -> bool {
        self.after.iter().any(|event| event.poll().is_none_or(Result::is_err))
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

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {} of {:?}", self.lane, self.device)
    }
}
