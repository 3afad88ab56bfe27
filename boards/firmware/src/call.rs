//! What a user's packet function gets to work with.

use core::time::Duration;

use aie_hal::aql::command::Command;
use aie_hal::aql::{AgentDispatch, Status};
use aie_hal::bus::ReadBus;
use aie_hal::mem::View;
use aie_hal::tile::{Array, Description};
use aie_hal::{Bytes, DeviceAddr, HostAddr};

/// The board, as far as a call may reach it. The bus is the array.
pub(crate) trait Reach: ReadBus {
    fn resolve(&self, address: HostAddr, len: Bytes) -> Result<(DeviceAddr, View<'_>), Status>;
    fn elapsed(&self) -> Duration;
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
    /// Zero on the first call, and kept between the turns of one packet.
    pub state: [u64; 4],
    pub(crate) chip: &'static Description,
    pub(crate) board: &'a dyn Reach,
}

impl<'a> Call<'a> {
    /// The packet as a `C`.
    ///
    /// # Errors
    /// [`Status::UNSUPPORTED`] if it calls another function, or what [`Command::decode`] says.
    pub fn decode<C: Command>(&self) -> Result<C, Status> {
        if self.function != C::FUNCTION {
            return Err(Status::UNSUPPORTED);
        }
        let mut call = AgentDispatch::new(self.function, self.args);
        call.return_value = self.reply;
        C::decode(&call)
    }

    /// The `len` bytes at `address` in the queue's heap.
    ///
    /// # Errors
    /// [`Status::BAD_ADDRESS`] or [`Status::NO_HEAP`].
    pub fn memory(&self, address: HostAddr, len: Bytes) -> Result<View<'a>, Status> {
        Ok(self.board.resolve(address, len)?.1)
    }

    /// The device address of those bytes, for a DMA engine.
    ///
    /// # Errors
    /// As for [`memory`](Self::memory).
    pub fn translate(&self, address: HostAddr, len: Bytes) -> Result<DeviceAddr, Status> {
        Ok(self.board.resolve(address, len)?.0)
    }

    /// The array, for the drivers of [`aie_hal::tile`]. Give their waits
    /// [`NoWait`](aie_hal::wait::NoWait), and return [`Turn::Waiting`](crate::Turn::Waiting)
    /// instead of blocking.
    ///
    /// The bus refuses an address outside the tiles, and any write to a shim's descriptors: those
    /// belong to the firmware's own transfers, and could aim a DMA at the firmware.
    pub fn array(&self) -> Array<&'static Description, impl ReadBus + use<'a>> {
        Array::new(self.chip, self.board)
    }

    /// The time since the packet started. The firmware sets no limit on it.
    pub fn elapsed(&self) -> Duration {
        self.board.elapsed()
    }
}

impl core::fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Call")
            .field("function", &self.function)
            .field("args", &self.args)
            .field("reply", &self.reply)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
