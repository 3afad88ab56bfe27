//! What a user's packet function gets to work with.

use aie_hal::aql::Status;
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

/// Finds the memory that a packet names.
pub(crate) trait Resolve {
    fn resolve(&self, address: HostAddr, len: Bytes) -> Result<(DeviceAddr, View<'_>), Status>;
}

/// A call of a function that the [`Board`](crate::Board) implements.
#[non_exhaustive]
pub struct Call<'a> {
    /// The function's number.
    pub function: u16,
    /// Its operands.
    pub args: [u64; 4],
    /// The packet's return field. What it holds when the function ends goes into the slot.
    pub reply: u64,
    /// Zero on the first call, and kept between the slices of one packet.
    pub state: [u64; 4],
    pub(crate) heap: &'a dyn Resolve,
}

impl<'a> Call<'a> {
    /// The `len` bytes at `address` in the queue's heap.
    ///
    /// # Errors
    /// [`Status::BAD_ADDRESS`] or [`Status::NO_HEAP`].
    pub fn memory(&self, address: HostAddr, len: Bytes) -> Result<View<'a>, Status> {
        Ok(self.heap.resolve(address, len)?.1)
    }

    /// The device address of those bytes, for a DMA engine.
    ///
    /// # Errors
    /// As for [`memory`](Self::memory).
    pub fn translate(&self, address: HostAddr, len: Bytes) -> Result<DeviceAddr, Status> {
        Ok(self.heap.resolve(address, len)?.0)
    }
}

impl core::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Call")
            .field("function", &self.function)
            .field("args", &self.args)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
