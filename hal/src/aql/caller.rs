//! Calling one function of the command processor and waiting for its answer.

use super::command::{Command, Query, Translate, completes_in_slot};
use super::{Condition, Decoded, Packet, QueueError, RawQueue, Replies, Ring, Signal, Status};
use crate::wait::Wait;
use crate::{DeviceAddr, HostAddr};

/// Why a call gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CallError {
    /// The packet was not submitted.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// The packet had not completed when the wait ended.
    #[error("the command processor did not answer in time")]
    Timeout,
    /// The command processor refused the packet, or failed to carry it out.
    #[error("the command processor answered: {0}")]
    Failed(Status),
    /// The answer to TRANSLATE cannot be right.
    #[error("{address} was translated to {reply:#x}, which cannot be its device address")]
    BadTranslation {
        /// What was asked.
        address: HostAddr,
        /// What came back.
        reply: u64,
    },
}

/// A ring and a signal, for packets that are sent one at a time.
///
/// After a timeout the packet may still complete, so the next call first waits for it, and
/// dropping the caller before then leaks the signal.
#[derive(Debug)]
pub struct Caller<'r, Q, S: Signal> {
    ring: &'r Ring<Q>,
    /// `None` only while being dropped.
    signal: Option<S>,
    outstanding: bool,
}

impl<'r, Q: RawQueue, S: Signal> Caller<'r, Q, S> {
    /// A caller on `ring` that completes through `signal`.
    pub fn new(ring: &'r Ring<Q>, signal: S) -> Self {
        Self { ring, signal: Some(signal), outstanding: false }
    }

    /// Submits `packet` with the caller's signal, waits, and returns the slot's return field.
    ///
    /// A register packet takes no signal, and is waited for in its slot.
    ///
    /// # Errors
    /// If the ring stays full or the packet does not complete before `wait` ends, or with the
    /// packet's status if it fails.
    pub fn call(&mut self, packet: Packet, wait: impl Wait) -> Result<u64, CallError> {
        Ok(self.complete(packet, wait)?.word(0, 1).unwrap_or_default())
    }

    /// As [`call`](Self::call), with the typed answer.
    ///
    /// # Errors
    /// As [`call`](Self::call).
    pub fn query<C: Query>(&mut self, query: &C, wait: impl Wait) -> Result<C::Reply, CallError> {
        let slot = self.complete(query.packet(), wait)?.slot(0);
        Ok(C::reply(&slot.ok_or(CallError::Timeout)?))
    }

    fn complete(
        &mut self,
        packet: Packet,
        mut wait: impl Wait,
    ) -> Result<Replies<'r, Q>, CallError> {
        if matches!(packet.decode(), Decoded::AgentDispatch(it) if completes_in_slot(it.function)) {
            return self.complete_in_slot(packet, wait);
        }
        let signal = self.signal.as_ref().ok_or(CallError::Timeout)?;
        let done = Condition::Equal(0);
        if self.outstanding {
            signal.wait(done, &mut wait).map_err(|_| CallError::Timeout)?;
            self.outstanding = false;
        }
        let mut slot = self.ring.reserve(1, &mut wait)?;
        signal.arm(1);
        slot.push(packet.with_completion(signal.handle()))?;
        self.outstanding = true;
        let reply = slot.publish_for_replies();
        signal.wait(done, &mut wait).map_err(|_| CallError::Timeout)?;
        self.outstanding = false;
        signal.status().into_result().map_err(CallError::Failed)?;
        Ok(reply)
    }

    fn complete_in_slot(
        &self,
        packet: Packet,
        mut wait: impl Wait,
    ) -> Result<Replies<'r, Q>, CallError> {
        let mut slot = self.ring.reserve(1, &mut wait)?;
        slot.push(packet)?;
        let reply = slot.publish_for_replies();
        while !reply.retired()? {
            wait.pause().map_err(|_| CallError::Timeout)?;
        }
        let status = Status(reply.word(0, 1).unwrap_or_default() as u32);
        status.into_result().map(|()| reply).map_err(CallError::Failed)
    }

    /// Submits TRANSLATE for any address in the heap, and checks the reply.
    ///
    /// # Errors
    /// As [`call`](Self::call), or if the reply cannot be the device address of `address`.
    pub fn translate(
        &mut self,
        address: HostAddr,
        wait: impl Wait,
    ) -> Result<DeviceAddr, CallError> {
        let reply = self.call(Translate { address }.packet(), wait)?;
        // Zero is a slot that nobody answered. A shim descriptor holds 48 bits, and a mapping
        // keeps the low ones.
        if reply == 0 || reply >> 48 != 0 || (reply ^ address.0) & 0xF != 0 {
            return Err(CallError::BadTranslation { address, reply });
        }
        Ok(DeviceAddr(reply))
    }
}

impl<Q, S: Signal> Drop for Caller<'_, Q, S> {
    fn drop(&mut self) {
        if self.outstanding && self.signal.as_ref().is_some_and(|signal| signal.load() != 0) {
            core::mem::forget(self.signal.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aql::{MappedQueue, PoolSignal, bram};
    use crate::mem::{FixedTable, MappedPool, Pool, View};
    use crate::wait::{Expired, NoWait};

    #[repr(align(64))]
    struct Memory([u8; bram::SIZE]);

    /// Completes the latest packet with a given reply and status.
    struct Answer<'a>(View<'a>, &'a dyn Signal, u64, Status);

    impl Wait for Answer<'_> {
        fn pause(&mut self) -> Result<(), Expired> {
            let last = self.0.load::<u64>(bram::doorbell(1)).unwrap() as usize;
            self.0.store(bram::ring(1) + Packet::BYTES * last + 8, self.2).unwrap();
            self.1.set_status(self.3);
            self.1.store(0);
            Ok(())
        }
    }

    #[test]
    fn replies_are_checked_and_an_unanswered_signal_is_never_reused() {
        let (mut bar0, mut bar2) = (Memory([0; _]), Memory([0; _]));
        let (dram, control) = (View::from_mut(&mut bar0.0), View::from_mut(&mut bar2.0));
        control.store(bram::doorbell(1), u64::MAX).unwrap();
        let pool = MappedPool::<FixedTable<8>>::new(dram);
        let ring = Ring::new(MappedQueue::open(control, dram, 1).unwrap()).unwrap();
        let signal = PoolSignal::new(&pool, 0).unwrap();
        let mut caller = Caller::new(&ring, &signal);
        let address = HostAddr(0x1234);
        let mut translate =
            |reply, status| caller.translate(address, &mut Answer(control, &signal, reply, status));

        assert_eq!(translate(0x8_0000_0234, Status::OK), Ok(DeviceAddr(0x8_0000_0234)));
        assert_eq!(translate(4, Status::BAD_ADDRESS), Err(CallError::Failed(Status::BAD_ADDRESS)));
        for reply in [0, u64::MAX, 1 << 48 | 4, 0x8_0000_0230] {
            assert_eq!(
                translate(reply, Status::OK),
                Err(CallError::BadTranslation { address, reply })
            );
        }

        let mut caller = Caller::new(&ring, PoolSignal::new(&pool, 0).unwrap());
        for _ in 0..2 {
            assert_eq!(caller.translate(address, NoWait), Err(CallError::Timeout));
            assert_eq!(ring.counts().packets, 7);
        }
        drop(caller);
        assert_eq!(pool.stats().allocations, 2);
    }
}
