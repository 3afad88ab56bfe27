//! Calls that the host waits for at once, on the control lane.

use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::command::{
    Command, Features, NdMemcpy, Query, ReadRegister, SetHeap, WriteRegister,
};
use aie_hal::aql::{
    AgentDispatch, CallError, Caller, Packet, QueueError, Replies, Signal, Status, bram,
};
use aie_hal::mem::Pool;
use aie_hal::wait::Wait;
use aie_hal::{DeviceAddr, HostAddr};

use super::Shared;
use crate::backend::AnyQueue;
use crate::sync::lock;
use crate::{Error, Result};

/// The functions from here up are not the vendor's.
const FIRST_ADDED_FUNCTION: u16 = 0x200;

impl Shared {
    /// Refuses a function that the vendor's firmware would complete without doing anything, and the
    /// one after which no signal of ours would be found.
    pub(crate) fn check_function(&self, function: u16) -> Result<()> {
        if function == SetHeap::FUNCTION {
            return Err(Error::Invalid(
                "the heap cannot move while it is the device's pool".into(),
            ));
        }
        if function < FIRST_ADDED_FUNCTION || self.has(Features::BASE) {
            return Ok(());
        }
        Err(Error::Unsupported(format!("the device's firmware has no function {function:#x}")))
    }

    pub(crate) fn call(&self, command: &impl Command) -> Result<()> {
        self.ask(command.encode()).map(drop)
    }

    pub(crate) fn query<Q: Query>(&self, query: &Q) -> Result<Q::Reply> {
        self.ask(query.encode()).map(|slot| Q::reply(&slot))
    }

    pub(super) fn ask(&self, call: AgentDispatch) -> Result<AgentDispatch> {
        self.check_function(call.function)?;
        if call.function == NdMemcpy::FUNCTION {
            let reason = "a transfer that stuck here could not be cancelled: submit it to a queue";
            return Err(Error::Invalid(reason.into()));
        }
        let operation = || format!("function {:#x}", call.function);
        let (slot, status) = self.exchange(call, operation)?;
        let failure = |status| Error::Failed { operation: operation(), status, detail: None };
        status.into_result().map(|()| slot).map_err(failure)
    }

    /// Waits for the packets of calls that went unanswered, which would yet complete the control
    /// signal.
    fn catch_up(&self, operation: impl Fn() -> String) -> Result<()> {
        if !self.is_silent.load(Relaxed) {
            return Ok(());
        }
        let (ring, mut waiter) = (&self.lane(0)?.ring, self.control_waiter());
        let in_flight = || ring.in_flight().map_err(|error| self.broken(error));
        let published = in_flight()?.end;
        while in_flight()?.start < published {
            waiter.pause().map_err(|_| waiter.unanswered(operation()))?;
        }
        self.is_silent.store(false, Relaxed);
        Ok(())
    }

    /// Indices that make no sense usually mean that the board is gone.
    fn broken(&self, error: QueueError) -> Error {
        self.check_health().err().unwrap_or(error.into())
    }

    /// Sends `call`, and returns its slot and its status.
    ///
    /// It waits for the read index and not for the signal, which a late packet of an earlier
    /// process could also count down.
    pub(crate) fn exchange(
        &self,
        call: AgentDispatch,
        operation: impl Fn() -> String,
    ) -> Result<(AgentDispatch, Status)> {
        let in_slot = [ReadRegister::FUNCTION, WriteRegister::FUNCTION].contains(&call.function);
        let signal = lock(&self.control_signal);
        let signal = signal.as_ref().filter(|_| !in_slot);
        if signal.is_some() {
            self.catch_up(&operation)?;
        }
        let mut packet = Packet::from(call);
        if let Some(signal) = signal {
            signal.arm(1);
            packet = packet.with_completion(signal.handle());
        }
        let replies = self.round_trip(&[packet], operation)?;
        let slot = replies.slot(0).unwrap_or(call);
        let status = match signal {
            Some(signal) => signal.status(),
            None if in_slot => Status(slot.return_value as u32),
            None => Status::OK,
        };
        self.check_health()?;
        Ok((slot, status))
    }

    /// Publishes `packets` on the control lane and waits until they have all retired.
    pub(super) fn round_trip(
        &self,
        packets: &[Packet],
        operation: impl Fn() -> String,
    ) -> Result<Replies<'_, AnyQueue>> {
        let mut waiter = self.control_waiter();
        let broken = |error| self.broken(error);
        let mut slots = match self.lane(0)?.ring.reserve(packets.len(), &mut waiter) {
            Err(QueueError::Full { .. }) => return Err(waiter.unanswered(operation())),
            slots => slots.map_err(broken)?,
        };
        packets.iter().try_for_each(|&packet| slots.push(packet))?;
        let replies = slots.publish_for_replies();
        while !replies.retired().map_err(broken)? {
            waiter.pause().map_err(|_| waiter.unanswered(operation()))?;
        }
        self.is_silent.store(false, Relaxed);
        Ok(replies)
    }

    /// As [`translate`](Self::translate), from the pool's one answer if it has that.
    pub(crate) fn device_address(&self, address: HostAddr) -> Result<DeviceAddr> {
        match self.heap.translation() {
            Some(known) => known.resolve(address, |address| self.translate(address)),
            None => self.translate(address),
        }
    }

    pub(crate) fn translate(&self, address: HostAddr) -> Result<DeviceAddr> {
        let (ring, signal) = (&self.lane(0)?.ring, lock(&self.control_signal));
        let signal =
            signal.as_ref().ok_or_else(|| Error::Unsupported("an observer has no heap".into()))?;
        let operation = || "the address translation".to_owned();
        // The vendor's firmware has an answer for any address.
        let is_in_dram =
            address.offset_from(self.dram_start).is_some_and(|at| at < bram::DRAM_SIZE);
        if !is_in_dram && !self.has(Features::BASE) {
            return Err(Error::Failed {
                operation: operation(),
                status: Status::BAD_ADDRESS,
                detail: None,
            });
        }
        self.catch_up(operation)?;
        let mut waiter = self.control_waiter();
        let reply = Caller::new(ring, signal).translate(address, &mut waiter);
        reply.map_err(|error| match error {
            CallError::Timeout => waiter.unanswered(operation()),
            CallError::Failed(status) => {
                Error::Failed { operation: operation(), status, detail: None }
            }
            error => self.check_health().err().unwrap_or(error.into()),
        })
    }
}
