//! Calls that the host waits for at once, on the first queue.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aie_hal::aql::command::{
    BuildId, Cancel, Command, FIRST_USER_FUNCTION, Features, GetInfo, NdMemcpy, Progress, Query,
    ReadRegister, SetHeap, Translate, completes_in_slot,
};
use aie_hal::aql::{AgentDispatch, Packet, QueueError, Replies, Signal, Status, bram};
use aie_hal::wait::{Expired, Wait};
use aie_hal::{DeviceAddr, HostAddr};

use super::queue::HardwareQueue;
use super::{AnyQueue, Aql};
use crate::backend::{Backend, Motion};
use crate::error::{Error, Result};
use crate::memory::Scratch;
use crate::sync::{Backoff, Limit};

/// The functions from here up are not the vendor's.
const FIRST_ADDED_FUNCTION: u16 = 0x200;
/// The functions that an observer may call.
const QUERIES: [u16; 4] =
    [GetInfo::FUNCTION, BuildId::FUNCTION, Progress::FUNCTION, ReadRegister::FUNCTION];

/// How long a call may go on past the deadline of the wait that makes it.
const GRACE: Duration = Duration::from_secs(1);
/// The same, if the call before it was not answered.
const LAST_CHANCE: Duration = Duration::from_millis(200);
const HEALTH_PERIOD: Duration = Duration::from_millis(2);

/// The wait for one answer.
struct Waiter<'d> {
    device: &'d Aql,
    started: Instant,
    timeout: Duration,
    backoff: Backoff,
    last_health_check: Instant,
}

impl Waiter<'_> {
    /// The error for a wait that has ended.
    fn unanswered(&self, operation: &str) -> Error {
        self.device.is_silent.store(true, Relaxed);
        self.device.explain(Error::unanswered(operation, self.started.elapsed()))
    }

    fn pause_for(&mut self, operation: &str) -> Result<()> {
        self.pause().map_err(|_| self.unanswered(operation))
    }
}

impl Wait for Waiter<'_> {
    fn pause(&mut self) -> Result<(), Expired> {
        let now = Instant::now();
        if now - self.started > self.timeout {
            return Err(Expired);
        }
        if now - self.last_health_check > HEALTH_PERIOD {
            self.last_health_check = now;
            self.device.check_health().or(Err(Expired))?;
        }
        match self.device.drive() {
            Motion::Moved => self.backoff = Backoff::default(),
            Motion::Unknown | Motion::Still => self.backoff.pause(),
        }
        Ok(())
    }
}

impl Aql {
    /// A board that has stopped answering must not cost the whole timeout again for every call that
    /// a wait or a clean-up makes. One in this process can be slow, but not frozen.
    fn waiter(&self, limit: Limit) -> Waiter<'_> {
        let (now, is_silent) = (Instant::now(), self.is_silent.load(Relaxed));
        let grace = if is_silent { LAST_CHANCE } else { GRACE };
        let deadline = (limit.is_cleanup && is_silent).then_some(now).or(limit.deadline);
        let left = |end: Instant| end.saturating_duration_since(now).saturating_add(grace);
        let left = deadline.filter(|_| !self.capabilities.is_driven).map_or(Duration::MAX, left);
        let (timeout, backoff) = (left.min(limit.timeout), Backoff::default());
        Waiter { device: self, started: now, timeout, backoff, last_health_check: now }
    }

    /// Refuses a function that the vendor's firmware would complete without doing anything, the one
    /// after which no signal of ours would be found, and for an observer all that change anything.
    pub(super) fn check_function(&self, function: u16) -> Result<()> {
        if !QUERIES.contains(&function) {
            self.check_writable()?;
        }
        if function == SetHeap::FUNCTION {
            let reason = "the heap cannot move, since the runtime uses it as the device's pool";
            return Err(Error::Invalid(reason.into()));
        }
        if function < FIRST_ADDED_FUNCTION || self.has(Features::BASE) {
            return Ok(());
        }
        Err(Error::Unsupported(format!("the device's firmware has no function {function:#x}")))
    }

    pub(super) fn command(&self, command: &impl Command, limit: Limit) -> Result<()> {
        self.ask(command.encode(), limit).map(drop)
    }

    pub(super) fn query<Q: Query>(&self, query: &Q, limit: Limit) -> Result<Q::Reply> {
        self.ask(query.encode(), limit).map(|slot| Q::reply(&slot))
    }

    pub(super) fn ask(&self, call: AgentDispatch, limit: Limit) -> Result<AgentDispatch> {
        self.check_function(call.function)?;
        if call.function == NdMemcpy::FUNCTION {
            let reason = "`Device::call` cannot send a transfer, which could not be cancelled there: submit it to a queue";
            return Err(Error::Invalid(reason.into()));
        }
        if call.function == ReadRegister::FUNCTION {
            ReadRegister::decode(&call).map_or(Ok(()), |it| self.check_readable(it.address))?;
        }
        let operation = format!("function {:#x}", call.function);
        let (slot, status) = self.exchange(call, &operation, limit)?;
        status.into_result().map(|()| slot).map_err(|status| Error::failed(operation, status))
    }

    /// Asks where DMA engines find `address`.
    pub(super) fn ask_address(&self, address: HostAddr, limit: Limit) -> Result<DeviceAddr> {
        let operation = "the address translation";
        if !self.capabilities.is_writable {
            return Err(Error::Unsupported("an observer has no heap".into()));
        }
        // The vendor's firmware has an answer for any address.
        let is_in_dram =
            address.offset_from(self.dram_start).is_some_and(|at| at < bram::DRAM_SIZE);
        let (slot, status) = match is_in_dram || self.has(Features::BASE) {
            true => self.exchange(Translate { address }.encode(), operation, limit)?,
            false => return Err(Error::failed(operation, Status::BAD_ADDRESS)),
        };
        status.into_result().map_err(|status| Error::failed(operation, status))?;
        Ok(Translate::reply(&slot))
    }

    /// Sends `call`, and returns its slot and its status.
    ///
    /// It waits for the read index and not for the signal, which a late packet of an earlier
    /// process could also count down.
    pub(super) fn exchange(
        &self,
        call: AgentDispatch,
        operation: &str,
        limit: Limit,
    ) -> Result<(AgentDispatch, Status)> {
        let in_slot = completes_in_slot(call.function);
        let signal = self.control_signal.lock();
        let signal = signal.as_ref().filter(|_| !in_slot);
        let mut packet = Packet::from(call);
        if let Some(signal) = signal {
            self.catch_up(operation, limit)?;
            signal.arm(1);
            packet = packet.with_completion(signal.handle());
        }
        let replies =
            self.round_trip(&[packet], operation, limit).map_err(|error| match error {
                Error::Timeout { waited, .. }
                    if call.function >= FIRST_USER_FUNCTION && self.cancel_stuck_call() =>
                {
                    let cause = "the function had not returned `Turn::Done`, and was cancelled";
                    Error::timed_out(operation, waited, cause)
                }
                error => error,
            })?;
        let slot = replies.slot(0).unwrap_or(call);
        let status = match signal {
            Some(signal) => signal.status(),
            None if in_slot => Status(slot.return_value as u32),
            None => Status::OK,
        };
        self.check_health()?;
        Ok((slot, status))
    }

    /// A user's function may wait for ever, and every later call would wait behind it.
    /// Says whether the firmware has confirmed the cancel. If not, the next call waits for both.
    fn cancel_stuck_call(&self) -> bool {
        self.has(Features::CANCEL_OWN_QUEUE) && self.cancel_calls(Limit::of(GRACE)).is_ok()
    }

    /// Cancels what the control queue holds. Our firmware looks ahead for such a cancel, which
    /// takes no signal: the packets before it still complete theirs.
    pub(super) fn cancel_calls(&self, limit: Limit) -> Result<()> {
        let cancel = Cancel::all(self.queue(0)?.number).packet();
        self.round_trip(&[cancel], "the cancel", limit).map(drop)
    }

    /// Waits for the packets of calls that went unanswered, which would yet complete the control
    /// signal.
    pub(super) fn catch_up(&self, operation: &str, limit: Limit) -> Result<()> {
        if self.is_silent.load(Relaxed) {
            let (ring, mut waiter) = (&self.queue(0)?.ring, self.waiter(limit));
            let in_flight = || ring.in_flight().map_err(|error| self.broken(error));
            let published = in_flight()?.end;
            while in_flight()?.start < published {
                waiter.pause_for(operation)?;
            }
            self.is_silent.store(false, Relaxed);
        }
        Ok(())
    }

    /// Indices that make no sense usually mean that the board is gone.
    pub(super) fn broken(&self, error: QueueError) -> Error {
        self.explain(error.into())
    }

    /// Publishes `packets` on the control queue and waits until they have all retired.
    pub(super) fn round_trip(
        &self,
        packets: &[Packet],
        operation: &str,
        limit: Limit,
    ) -> Result<Replies<'_, AnyQueue>> {
        let mut waiter = self.waiter(limit);
        let mut slots = match self.queue(0)?.reserve(packets.len(), &mut waiter) {
            Err(QueueError::Full { .. }) => return Err(waiter.unanswered(operation)),
            slots => slots.map_err(|error| self.broken(error))?,
        };
        packets.iter().try_for_each(|&packet| slots.push(packet))?;
        let replies = slots.publish_for_replies();
        while !replies.retired().map_err(|error| self.broken(error))? {
            waiter.pause_for(operation)?;
        }
        self.is_silent.store(false, Relaxed);
        Ok(replies)
    }

    /// Waits until the packets of `queue` below `end` have retired.
    pub(super) fn wait_until_retired(
        &self,
        queue: &HardwareQueue,
        end: u64,
        limit: Limit,
    ) -> Result<()> {
        let mut waiter = self.waiter(limit);
        while queue.ring.in_flight()?.start < end {
            waiter.pause_for("the cancel")?;
        }
        Ok(())
    }

    /// A wait for a transaction's polls, which the host carries out.
    pub(super) fn poll_wait(&self, limit: Limit) -> impl Wait + '_ {
        self.waiter(limit)
    }

    /// If `error` says that a call was not answered, the firmware may yet use its `memory`, which
    /// then stays out of the pool until the device closes.
    pub(super) fn retain_after(&self, error: &Error, memory: Scratch<u8>) {
        if matches!(error, Error::Timeout { .. }) {
            self.retained.lock().push(memory);
        }
    }
}
