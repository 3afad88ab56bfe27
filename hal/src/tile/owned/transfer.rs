//! Shim transfers that hold their buffers until the hardware is done with them.
#![allow(unsafe_code)]

use core::fmt;
use core::mem::{self, ManuallyDrop};
use core::ops::Deref;

use heapless::Deque;

use super::Owned;
use crate::bus::ReadBus;
use crate::mem::{Buffer, Element, PoolRef};
use crate::tile::layout::DmaLayout;
use crate::tile::{
    Address, Awaited, Axi, Channel, ChannelStatus, Chip, Descriptor, Error, Field, Slot,
};
use crate::wait::Wait;
use crate::{Bytes, DeviceAddr};

/// The tasks that a channel can have: those in its queue, and the one that runs.
const IN_FLIGHT: usize = DmaLayout::QUEUE_DEPTH as usize + 1;

/// A [`Buffer`] together with the address at which DMA engines find it.
///
/// Its pool must be `'static`, since a transfer that is forgotten goes on for as long as it likes.
#[derive(Debug)]
pub struct DmaBuffer<T: Element, P: PoolRef + 'static> {
    buffer: Buffer<T, P>,
    address: DeviceAddr,
}

impl<T: Element, P: PoolRef + 'static> DmaBuffer<T, P> {
    /// Joins `buffer` and its address: the answer of [`Buffer::device_address`], or one that
    /// firmware knows from its own memory map.
    ///
    /// # Safety
    /// The shims must find all of `buffer`, in order, from `address` on.
    pub unsafe fn at(buffer: Buffer<T, P>, address: DeviceAddr) -> Self {
        Self { buffer, address }
    }

    /// A linear descriptor for the whole buffer, to be adapted for [`Transfers::submit_part`].
    pub fn descriptor(&self) -> Descriptor {
        Descriptor::external(self.address, Bytes(self.view().len() as u64)).with_axi(Axi::burst(16))
    }

    /// The plain buffer.
    pub fn into_inner(self) -> Buffer<T, P> {
        self.buffer
    }
}

impl<T: Element, P: PoolRef + 'static> Deref for DmaBuffer<T, P> {
    type Target = Buffer<T, P>;

    fn deref(&self) -> &Buffer<T, P> {
        &self.buffer
    }
}

/// What a transfer holds.
type Held<'p, C, B, T, P> = (Owned<'p, Slot<'p, C, B>>, DmaBuffer<T, P>);

/// A transfer that was not started.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refused<H> {
    /// Why not.
    pub error: Error,
    /// The slot and the buffer. `None` if the bus failed during the push, which the channel may
    /// have seen: then they stay held until [`Transfers::abort`] succeeds.
    pub returned: Option<H>,
}

impl<H> From<Refused<H>> for Error {
    fn from(refused: Refused<H>) -> Self {
        refused.error
    }
}

/// The transfers of one shim channel, oldest first.
///
/// Each holds its slot and its buffer until the channel's status shows that it has finished. If
/// this is dropped or forgotten before then, the channel and whatever it may still use are leaked.
#[must_use]
pub struct Transfers<'p, C: Chip, B: ReadBus, T: Element, P: PoolRef + 'static> {
    channel: Channel<'p, C, B>,
    token: Option<Owned<'p, Channel<'p, C, B>>>,
    /// Never dropped as it is, so that even a panic frees nothing that is in use.
    held: ManuallyDrop<Deque<Held<'p, C, B, T, P>, IN_FLIGHT>>,
    /// Whether the count of the channel's tasks no longer tells which transfers have finished.
    aborting: bool,
}

impl<'p, C: Chip, B: ReadBus, T: Element, P: PoolRef + 'static> Transfers<'p, C, B, T, P> {
    /// No transfers yet, on a channel that is in its usual, in-order mode.
    pub fn new(channel: Owned<'p, Channel<'p, C, B>>) -> Self {
        let held = ManuallyDrop::new(Deque::new());
        Self { channel: *channel, token: Some(channel), held, aborting: false }
    }

    /// How many transfers have not been retired.
    pub fn pending(&self) -> usize {
        self.held.len()
    }

    /// Starts moving all of `buffer`, once the task queue has room.
    pub fn submit(
        &mut self,
        slot: Owned<'p, Slot<'p, C, B>>,
        buffer: DmaBuffer<T, P>,
        wait: impl Wait,
    ) -> Result<(), Refused<Held<'p, C, B, T, P>>> {
        let whole = buffer.descriptor();
        self.submit_part(slot, buffer, &whole, wait)
    }

    /// As [`submit`](Self::submit), by a descriptor that stays inside `buffer` and has no next.
    pub fn submit_part(
        &mut self,
        slot: Owned<'p, Slot<'p, C, B>>,
        buffer: DmaBuffer<T, P>,
        descriptor: &Descriptor,
        wait: impl Wait,
    ) -> Result<(), Refused<Held<'p, C, B, T, P>>> {
        if let Err(error) = self.prepare(*slot, &buffer, descriptor, wait) {
            return Err(Refused { error, returned: Some((slot, buffer)) });
        }
        let index = slot.index();
        if let Err(held) = self.held.push_back((slot, buffer)) {
            return Err(Refused { error: self.channel.queue_full(), returned: Some(held) });
        }
        self.channel.push_unchecked(index).map_err(|error| {
            self.aborting = true;
            Refused { error, returned: None }
        })
    }

    /// Waits for the oldest transfer, and returns its slot and buffer; `None` if there is none.
    ///
    /// After an error the transfer stays held. Wait again, or [`abort`](Self::abort). A shim reset
    /// also empties the channel, which looks like success here: after one, use `abort`.
    pub fn retire(&mut self, wait: impl Wait) -> Result<Option<Held<'p, C, B, T, P>>, Error> {
        self.check_in_step()?;
        if self.held.is_empty() {
            return Ok(None);
        }
        let (tile, channel) = (self.channel.tile().id(), self.channel.id());
        self.watch(wait, Awaited::Transfer(channel), |status| match status.fault {
            Some(fault) => Err(Error::ChannelFailed { tile, channel, fault }),
            None => Ok(unfinished(status) < self.held.len()),
        })?;
        self.disarm(1)?;
        Ok(self.held.pop_front().inspect(|(_, buffer)| buffer.sync_for_cpu()))
    }

    /// Gives up on all transfers, and returns their slots and buffers once the channel is idle.
    ///
    /// On AIE1 this disables the channel. A channel that is stuck inside a transfer becomes idle
    /// only by [`Npi::reset_shims`](crate::tile::Npi::reset_shims); call this again after that.
    /// Until it succeeds, nothing can be submitted or retired.
    pub fn abort(
        &mut self,
        wait: impl Wait,
    ) -> Result<impl Iterator<Item = Held<'p, C, B, T, P>>, Error> {
        self.aborting = true;
        self.channel.set_running(false)?;
        self.watch(wait, Awaited::ChannelIdle(self.channel.id()), |status| Ok(status.is_idle()))?;
        self.disarm(self.held.len())?;
        self.aborting = false;
        Ok(mem::take(&mut *self.held).into_iter().inspect(|(_, buffer)| buffer.sync_for_cpu()))
    }

    /// Does everything up to the push.
    fn prepare(
        &self,
        slot: Slot<'p, C, B>,
        buffer: &DmaBuffer<T, P>,
        descriptor: &Descriptor,
        wait: impl Wait,
    ) -> Result<(), Error> {
        let tile = self.channel.tile();
        self.check_in_step()?;
        if !slot.tile().is(tile) {
            return Err(Error::ForeignSlot { tile: tile.id(), owner: slot.tile().id() });
        }
        tile.check().supports(Field::ChainInTransfer, descriptor.next.is_none())?;
        let (start, size) = (descriptor.address.raw(), buffer.view().len() as u64);
        let end = start.saturating_add(extent(descriptor).saturating_mul(4));
        let external = matches!(descriptor.address, Address::External(_));
        if !external || start < buffer.address.0 || end - buffer.address.0 > size {
            let (start, len) = (DeviceAddr(start), Bytes(end - start));
            return Err(Error::OutsideBuffer { tile: tile.id(), start, len });
        }
        if self.held.is_full() {
            return Err(self.channel.queue_full());
        }
        self.channel.wait_for_room(wait)?;
        if self.held.is_empty() {
            self.channel.set_running(true)?;
        }
        buffer.sync_for_device();
        // SAFETY: the descriptor stays inside the buffer, which is never lent as a reference. The
        // buffer is held until the task has finished and the descriptor has been invalidated.
        unsafe { slot.write_external(descriptor) }
    }

    /// Invalidates the oldest descriptors, so that a stray push cannot reach a freed buffer.
    fn disarm(&self, count: usize) -> Result<(), Error> {
        self.held.iter().take(count).try_for_each(|(slot, _)| slot.invalidate())
    }

    fn check_in_step(&self) -> Result<(), Error> {
        let (tile, channel) = (self.channel.tile().id(), self.channel.id());
        if self.aborting { Err(Error::Aborting { tile, channel }) } else { Ok(()) }
    }

    fn watch(
        &self,
        mut wait: impl Wait,
        awaited: Awaited,
        reached: impl Fn(ChannelStatus) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        while !reached(self.channel.status()?)? {
            wait.pause().map_err(|_| self.channel.tile().timeout(awaited))?;
        }
        Ok(())
    }
}

impl<C: Chip, B: ReadBus, T: Element, P: PoolRef + 'static> Drop for Transfers<'_, C, B, T, P> {
    fn drop(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let in_use = match self.channel.status() {
            Ok(status) if status.is_idle() || !self.aborting => unfinished(status),
            _ => IN_FLIGHT,
        };
        while self.held.len() > in_use && self.disarm(1).is_ok() {
            self.held.pop_front();
        }
        if !self.held.is_empty() {
            mem::forget(self.token.take());
        }
    }
}

impl<C: Chip, B: ReadBus, T: Element, P: PoolRef> fmt::Debug for Transfers<'_, C, B, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} transfers on {:?}", self.pending(), self.channel)
    }
}

/// Tasks finish in order, so these are the newest ones.
fn unfinished(status: ChannelStatus) -> usize {
    usize::from(status.queued) + usize::from(status.running || status.stall.is_some())
}

/// The words from a shim descriptor's address to the end of the furthest word that it reaches.
fn extent(descriptor: &Descriptor) -> u64 {
    let Some(last) = descriptor.length.0.div_ceil(4).checked_sub(1) else { return 0 };
    // The furthest offset among steps `0..=last` of the inner loops, and in a whole turn of them.
    let (mut partial, mut whole, mut outer) = (0u64, 0u64, last);
    for dimension in descriptor.dimensions {
        let (stride, wrap) = dimension.map_or((1, 0), |d| (d.stride.into(), u64::from(d.wrap)));
        let step = outer.checked_rem(wrap).unwrap_or(outer);
        let offset = |steps: u64, inner: u64| steps.saturating_mul(stride).saturating_add(inner);
        let earlier = step.checked_sub(1).map_or(0, |before| offset(before, whole));
        partial = offset(step, partial).max(earlier);
        if wrap == 0 {
            break;
        }
        (whole, outer) = (offset(wrap - 1, whole), outer / wrap);
    }
    // A transfer runs its descriptor once, at the iteration that it starts with.
    let shift = descriptor.iteration.map_or(0, |i| u64::from(i.current) * u64::from(i.stride));
    partial.saturating_add(shift).saturating_add(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tile::Dimension;

    proptest! {
        #[test]
        fn the_extent_is_that_of_the_plain_loops(
            words in 1..200u64,
            strides in [1..40u32, 1..40u32, 1..40u32],
            wraps in [0..6u32, 0..6u32, 0..1u32],
        ) {
            let dimensions = [0, 1, 2].map(|n| Dimension { stride: strides[n], wrap: wraps[n] });
            let offset = |mut word: u64| -> u64 {
                let steps = wraps.map(|wrap| {
                    let wrap = if wrap == 0 { u64::MAX } else { wrap.into() };
                    let step = word % wrap;
                    word /= wrap;
                    step
                });
                steps.iter().zip(strides).map(|(step, stride)| step * u64::from(stride)).sum()
            };
            let descriptor = Descriptor::external(DeviceAddr(0), Bytes(4 * words));
            let furthest = (0..words).map(offset).max().unwrap();
            prop_assert_eq!(extent(&descriptor.with_dimensions(dimensions)), furthest + 1);
        }
    }
}
