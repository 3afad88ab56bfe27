//! Ending operations, and proving that they have ended.

use aie_hal::aql::Status;
use aie_hal::aql::command::Cancel;
use aie_hal::wait::Wait;

use super::Shared;
use crate::Result;
use crate::queue::{Completion, Lane, Place};
use crate::sync::lock;

impl Shared {
    /// Ends `operation`, and the jobs behind it on its ports.
    pub(crate) fn cancel(&self, operation: &Completion) -> Result<()> {
        if operation.poll().is_some() {
            return Ok(());
        }
        if operation.is_trigger {
            operation.complete(Err(Status::CANCELLED.into()));
        } else {
            self.cleaning_up(|| self.end(operation))?;
        }
        // What the host holds behind it fails now, before later work can line up behind that.
        self.advance_host_work();
        Ok(())
    }

    fn end(&self, operation: &Completion) -> Result<()> {
        let followers = {
            let _order = lock(&self.submission);
            operation.condemn();
            self.jobs.condemn_behind(operation)
        };
        // The latest first, since the end of one would set the next going.
        followers.iter().rev().try_for_each(|job| self.end_packets(job))?;
        self.end_packets(operation)?;
        // It takes a second try if the thread that submits it has not yet given it to the host.
        while operation.poll().is_none() {
            self.cancel_host_work(|candidate| std::ptr::eq(candidate, operation))?;
        }
        Ok(())
    }

    /// Ends `operation` if the firmware has it.
    fn end_packets(&self, operation: &Completion) -> Result<()> {
        if let Some(Place { lane, packets }) = operation.place.get()
            && operation.poll().is_none()
        {
            let lane = &self.lanes[*lane];
            if self.can_cancel() {
                let (first, last) = (packets.start, packets.end - 1);
                self.call(&Cancel { queue: lane.number, first, last })?;
            } else {
                // Only packets that end by themselves were sent.
                self.wait_until_retired(lane, packets.end)?;
            }
            operation.settle_ended();
        }
        Ok(())
    }

    /// Ends all operations, this process's or an earlier one's.
    pub(crate) fn cancel_everything(&self) -> Result<()> {
        self.cancel_host_work(|_| true)?;
        for lane in &self.lanes[self.default_lane()..] {
            let packets = lane.ring.in_flight()?;
            if !packets.is_empty() {
                if self.can_cancel() {
                    self.call(&Cancel::all(lane.number))?;
                }
                self.wait_until_retired(lane, packets.end)?;
            }
            lane.settle_retired(packets.end);
            lane.release_completed();
        }
        Ok(())
    }

    fn wait_until_retired(&self, lane: &Lane, end: u64) -> Result<()> {
        let mut waiter = self.control_waiter();
        while lane.ring.in_flight()?.start < end {
            waiter.pause().map_err(|_| waiter.unanswered("the cancel".into()))?;
        }
        Ok(())
    }
}
