//! Packets on a queue that have an answer.

use std::fmt;
use std::time::Duration;

use aie_hal::aql::AgentDispatch;
use aie_hal::aql::command::Query;

use super::{Event, Queue};
use crate::backend::ReplySlot;
use crate::buffer::Argument;
use crate::error::{Error, Result};

/// The answer to a packet that is under way. Dropping it does not stop the packet.
pub struct Reply<T> {
    event: Event,
    slot: ReplySlot,
    decode: fn(&AgentDispatch) -> T,
}

impl Queue {
    /// As [`dispatch`](Self::dispatch) with one packet, whose reply is kept: the packet as the
    /// firmware leaves it. Unlike [`Device::call`](crate::Device::call) it may take long, is ordered
    /// like any other operation, and can be cancelled.
    ///
    /// # Errors
    /// As [`dispatch`](Self::dispatch).
    pub fn call(
        &self,
        call: impl Into<AgentDispatch>,
        buffers: &[Argument],
    ) -> Result<Reply<AgentDispatch>> {
        self.ask(call.into(), buffers, |slot| *slot)
    }

    /// As [`call`](Self::call), with the command's answer decoded.
    ///
    /// # Errors
    /// As [`dispatch`](Self::dispatch).
    pub fn query<Q: Query>(&self, query: &Q, buffers: &[Argument]) -> Result<Reply<Q::Reply>> {
        self.ask(query.encode(), buffers, Q::reply)
    }

    fn ask<T>(
        &self,
        call: AgentDispatch,
        buffers: &[Argument],
        decode: fn(&AgentDispatch) -> T,
    ) -> Result<Reply<T>> {
        let slot = ReplySlot::default();
        let event = self.dispatch_with(&[call.into()], buffers, Some(slot.clone()))?;
        Ok(Reply { event, slot, decode })
    }
}

impl<T> Reply<T> {
    /// The packet's completion, to poll, cancel or order others after.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// As [`Event::wait`], and then gives the answer.
    ///
    /// # Errors
    /// As [`Event::wait`].
    pub fn wait(&self, timeout: Duration) -> Result<T> {
        self.event.wait(timeout).and_then(|()| self.answer())
    }

    /// As [`wait`](Self::wait), on any executor.
    ///
    /// # Errors
    /// As [`Event::wait`].
    pub async fn wait_async(&self, timeout: Duration) -> Result<T> {
        self.event.wait_async(timeout).await.and_then(|()| self.answer())
    }

    fn answer(&self) -> Result<T> {
        // A board that is gone reads as all ones.
        self.event.device.check_health()?;
        let lost = || Error::Invalid("the packet completed, but its reply was not read".into());
        self.slot.get().map(self.decode).ok_or_else(lost)
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.event).finish()
    }
}
