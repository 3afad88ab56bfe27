//! One TRANSLATE reply, kept for a whole heap.

use crate::lock::Lock;
use crate::{DeviceAddr, HostAddr};

/// The distance between a heap's host and device addresses, once it is known.
#[derive(Debug, Default)]
pub struct Translation(Lock<Option<u64>>);

impl Translation {
    /// Where the device finds `address`, which lies in the heap. Only the first call runs `ask`.
    pub fn resolve<E>(
        &self,
        address: HostAddr,
        ask: impl FnOnce(HostAddr) -> Result<DeviceAddr, E>,
    ) -> Result<DeviceAddr, E> {
        if let Some(distance) = *self.0.lock() {
            return Ok(DeviceAddr(address.0.wrapping_add(distance)));
        }
        // The lock is not held over the wait; two threads that both ask get the same answer.
        let found = ask(address)?;
        *self.0.lock() = Some(found.0.wrapping_sub(address.0));
        Ok(found)
    }

    /// Forgets the answer, as is needed after a packet has moved the heap.
    pub fn forget(&self) {
        *self.0.lock() = None;
    }
}
