//! The device addresses of buffers, which only the command processor knows.

use super::{CallError, Caller, RawQueue, Signal};
use crate::DeviceAddr;
use crate::mem::{Buffer, Element, Pool, PoolRef, Slice};
use crate::wait::Wait;

impl<T: Element, P: PoolRef> Buffer<T, P> {
    /// See [`Slice::device_address`].
    ///
    /// # Errors
    /// As [`Caller::translate`].
    pub fn device_address<Q: RawQueue, S: Signal>(
        &self,
        caller: &mut Caller<'_, Q, S>,
        wait: impl Wait,
    ) -> Result<DeviceAddr, CallError> {
        self.as_slice().device_address(caller, wait)
    }
}

impl<T: Element, P: Pool + ?Sized> Slice<'_, T, P> {
    /// Where DMA engines find the first element.
    ///
    /// The first call on a pool submits a TRANSLATE packet, and later ones reuse its answer.
    /// [`Caller::translate`] always asks.
    ///
    /// # Errors
    /// As [`Caller::translate`].
    pub fn device_address<Q: RawQueue, S: Signal>(
        &self,
        caller: &mut Caller<'_, Q, S>,
        wait: impl Wait,
    ) -> Result<DeviceAddr, CallError> {
        let ask = |address| caller.translate(address, wait);
        match self.pool.translation() {
            Some(known) => known.resolve(self.host_address(), ask),
            None => ask(self.host_address()),
        }
    }
}
