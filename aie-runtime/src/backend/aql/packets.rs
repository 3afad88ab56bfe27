//! Packets that the firmware carries out, all counting down one signal.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::aql::command::{Cancel, completes_in_slot};
use aie_hal::aql::{Decoded, Packet, QueueError, Status};
use aie_hal::wait::NoWait;

use super::Aql;
use super::queue::HardwareQueue;
use crate::backend::{Context, ReplySlot, Report, Step, Stopped, Work};
use crate::error::{Error, Result};
use crate::failure::Failure;

pub(super) struct Packets {
    pub(super) device: Arc<Aql>,
    queue: usize,
    /// There is at least one.
    packets: Vec<Packet>,
    /// What the queue is to know of them: see [`HardwareQueue::occupants`].
    owner: Option<u8>,
    /// Their indices, once they are in the ring.
    place: Option<Range<u64>>,
    /// Where the first one's reply is wanted.
    reply: Option<ReplySlot>,
}

impl Packets {
    pub(super) fn new(
        device: Arc<Aql>,
        queue: usize,
        packets: Vec<Packet>,
        owner: Option<u8>,
    ) -> Self {
        Self { device, queue, packets, owner, place: None, reply: None }
    }

    /// Refuses what could never be published, or would never complete its signal.
    pub(super) fn checked(
        device: Arc<Aql>,
        queue: usize,
        packets: Vec<Packet>,
        reply: Option<ReplySlot>,
    ) -> Result<Self> {
        let slots = device.queue(queue)?.ring.capacity();
        if !(1..=slots).contains(&packets.len()) {
            return Err(
                QueueError::BatchSize { packets: packets.len(), slots: slots as u32 }.into()
            );
        }
        for packet in &packets {
            match packet.decode() {
                Decoded::AgentDispatch(call) if !completes_in_slot(call.function) => {
                    device.check_function(call.function)?;
                }
                Decoded::AgentDispatch(_) | Decoded::Invalid => {
                    let kind = "a register packet or an invalid one";
                    return Err(Error::Invalid(format!("{kind} would never complete its signal")));
                }
                _ => {}
            }
        }
        Ok(Self { device, queue, packets, owner: None, place: None, reply })
    }

    pub(super) fn queue(&self) -> &HardwareQueue {
        &self.device.queues[self.queue]
    }

    /// Publishes them under one doorbell, if there is room.
    fn publish(&mut self, Context { signal, .. }: &Context<'_>) -> Result<Step> {
        let queue = self.queue();
        let mut slots = match queue.reserve(self.packets.len(), NoWait) {
            Err(QueueError::Full { .. }) => return Ok(Step::Blocked),
            slots => slots.map_err(|error| self.device.broken(error))?,
        };
        signal.arm(self.packets.len() as u32);
        for packet in &self.packets {
            slots.push(packet.with_completion(signal.handle()))?;
        }
        let place = queue.publish(slots, self.reply.as_ref());
        queue.occupants.lock().insert(place.start, self.owner);
        self.place = Some(place);
        Ok(Step::Published(self.packets.len()))
    }

    /// Whether they have all retired without counting their signal down.
    fn lost_completion(&self, context: &Context<'_>, place: &Range<u64>) -> bool {
        let in_flight = self.queue().ring.in_flight();
        in_flight.is_ok_and(|it| it.start >= place.end) && context.signal.load() != 0
    }
}

impl Work for Packets {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        let Some(place) = &self.place else { return self.publish(context) };
        if context.signal.load() != 0 {
            return Ok(Step::Stalled);
        }
        context.signal.status().into_result().map_err(|status| Error::failed("", status))?;
        if self.reply.is_some() {
            self.queue().read_reply(place.start);
        }
        Ok(Step::Done)
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        let Some(place) = self.place.as_ref().filter(|_| context.signal.load() != 0) else {
            return Ok(Stopped::default());
        };
        let (device, queue) = (&self.device, self.queue());
        if device.info.can_cancel {
            let cancel = Cancel { queue: queue.number, first: place.start, last: place.end - 1 };
            device.command(&cancel, context.limit)?;
        } else {
            // Only packets that end by themselves were sent.
            device.wait_until_retired(queue, place.end, context.limit)?;
        }
        let lost = "its packets have ended, but its signal was not completed";
        let verdict =
            (context.signal.load() != 0).then(|| Failure::new(Status::DEVICE_FAULT, lost));
        Ok(Stopped { verdict, ..Stopped::default() })
    }

    fn needs_ring(&self) -> bool {
        true
    }

    fn report(&self, context: &Context<'_>) -> Report {
        let Some(place) = &self.place else {
            let trouble = "its queue's ring is full behind a packet that has not completed";
            return Report { trouble: Some(trouble.into()), is_final: true, ..Report::default() };
        };
        let is_final = self.lost_completion(context, place);
        let trouble = match context.signal.status() {
            _ if is_final => Some("its packets have retired, but their completion was lost".into()),
            Status::OK => None,
            status => Some(format!("one of its packets failed: {status}")),
        };
        Report { trouble, is_final, ..Report::default() }
    }
}

impl Drop for Packets {
    fn drop(&mut self) {
        if let Some(place) = &self.place {
            self.queue().occupants.lock().remove(&place.start);
        }
    }
}
