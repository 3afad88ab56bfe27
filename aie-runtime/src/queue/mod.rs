//! Queues and events: the user's side of submitting, ordering and waiting.

mod event;
mod reply;

use std::fmt;
use std::sync::Arc;

use aie_hal::aql::{Decoded, Packet};
pub use event::{Event, Trigger};
pub use reply::Reply;

use crate::backend::{ReplySlot, Work};
use crate::buffer::Argument;
use crate::device::Device;
use crate::error::Result;
use crate::sched::{Completion, Handoffs, Operation, Placement};

/// Where operations are submitted. Each gives an [`Event`].
///
/// Operations may overlap. Two that touch the same bytes of a buffer run in the order of their
/// submission, on whichever queues; [`after`](Self::after) orders any others. Submitting never
/// waits for room, and work advances whether or not a thread waits for it. Clones are the same queue.
#[derive(Clone)]
pub struct Queue {
    pub(crate) device: Device,
    /// The hardware queue that carries its packets.
    pub(crate) index: usize,
    pub(crate) after: Arc<[Arc<Completion>]>,
    pub(crate) handoffs: Arc<Handoffs>,
    /// Counts the queue and its clones as one user of that.
    _user: Option<Arc<Ticket>>,
}

/// One share of a hardware queue.
struct Ticket {
    _token: Arc<()>,
}

impl Device {
    /// The default queue.
    pub fn queue(&self) -> Queue {
        let index = self.backend().capabilities().queues.start;
        let handoffs = self.default_handoffs().clone();
        Queue { device: self.clone(), index, after: Arc::new([]), handoffs, _user: None }
    }

    /// A queue that other queues do not hold up.
    ///
    /// A VCK5000 has four for this and for designs. Beyond that they share. The host then takes
    /// over any job that finds the ring full, which is slower; other operations wait for room.
    pub fn new_queue(&self) -> Queue {
        let (index, user) = self.least_used_queue();
        Queue {
            index,
            handoffs: Arc::default(),
            _user: user.map(|_token| Arc::new(Ticket { _token })),
            ..self.queue()
        }
    }
}

impl Queue {
    /// The device that it feeds.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The same queue, but what is submitted through the result also waits for `events`, and fails
    /// if one of them does.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for an event of another device.
    pub fn after<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Self> {
        let (mut after, mut is_implied) = (Vec::new(), false);
        for event in events {
            self.device.check_owns(&event.device, "event")?;
            is_implied |= std::ptr::addr_eq(event.came_after.as_ptr(), Arc::as_ptr(&self.after));
            after.push(event.completion.clone());
        }
        // Leaving out what one of them waits for anyway keeps a long chain's lists short.
        after.extend(self.after.iter().filter(|it| !is_implied && !it.has_succeeded()).cloned());
        Ok(Self { after: after.into(), ..self.clone() })
    }

    /// An event that completes once all of `events` have.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for an event of another device.
    pub fn join<'e>(&self, events: impl IntoIterator<Item = &'e Event>) -> Result<Event> {
        self.after(events)?.enqueue(Operation::new("the barrier", None))
    }

    /// An event that the host itself completes, to hold operations back until then.
    ///
    /// # Errors
    /// [`Error::Pool`](crate::Error::Pool) if there is no room for its signal.
    pub fn trigger(&self) -> Result<Trigger> {
        Ok(Trigger { event: self.device.queue().event(self.device.scheduler().trigger()?) })
    }

    /// Submits packets of your own making under one doorbell, with a signal of the runtime's.
    ///
    /// `buffers` are those that the packets name, by [`host_address`](crate::Buffer::host_address).
    /// The operation is ordered with others on them, like any of the runtime's own. It holds them,
    /// and any other buffer that an operand points into.
    ///
    /// Register packets take no signal, so they go through [`Device::call`] instead. For a packet's
    /// reply there is [`call`](Self::call).
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if a packet names memory of the pool that is not
    /// within a buffer, as that of a freed one is not.
    pub fn dispatch(&self, packets: &[Packet], buffers: &[Argument]) -> Result<Event> {
        self.dispatch_with(packets, buffers, None)
    }

    fn dispatch_with(
        &self,
        packets: &[Packet],
        buffers: &[Argument],
        reply: Option<ReplySlot>,
    ) -> Result<Event> {
        let (uses, mut named) = (Argument::uses(buffers, &self.device)?, Vec::new());
        let work = || self.device.backend().clone().packets(self.index, packets.to_vec(), reply);
        let work = (!packets.is_empty()).then(work).transpose()?;
        for packet in packets {
            if let Decoded::AgentDispatch(call) = packet.decode() {
                named.extend(self.device.memory_named_by(&call)?);
            }
        }
        let held = (!named.is_empty()).then(|| Box::new(named) as Box<dyn Send>);
        self.enqueue(Operation { uses, held, ..Operation::new("the dispatch", work) })
    }

    /// The work of running `packets` here.
    pub(crate) fn packets(&self, packets: Vec<Packet>) -> Result<Box<dyn Work>> {
        self.device.backend().clone().packets(self.index, packets, None)
    }

    pub(crate) fn enqueue(&self, mut operation: Operation) -> Result<Event> {
        self.device.check_writable()?;
        operation.after.extend_from_slice(&self.after);
        operation.queue = self.index;
        Ok(self.event(self.device.scheduler().submit(operation)?))
    }

    pub(crate) fn placement(&self) -> Placement<'_> {
        Placement { queue: self.index, after: &self.after }
    }

    /// The event of an operation that was submitted here.
    #[inline]
    pub(crate) fn event(&self, completion: Arc<Completion>) -> Event {
        Event { completion, device: self.device.clone(), came_after: Arc::downgrade(&self.after) }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "queue {} of {:?}", self.index, self.device)
    }
}
