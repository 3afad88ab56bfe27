//! What the command processor needs from the hardware around it.

use core::task::Poll;

use aie_hal::aql::command::Channel;
use aie_hal::aql::{Header, Status};
use aie_hal::bus::ReadBus;
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, Direction, HostAddr, Words};

use crate::Call;

/// A board with an AI Engine array, memory shared with a host, and a clock.
///
/// No method may block. They take `&self` because views of memory stay in use across calls.
pub trait Board {
    /// The device address of the array, as the copy engine sees it.
    const ARRAY_BASE: DeviceAddr = DeviceAddr(0x200_0000_0000);
    /// The most that one [`start_copy`](Self::start_copy) moves. A multiple of 64.
    const COPY_LIMIT: u32 = (1 << 26) - 64;
    /// The most that one [`start_pl`](Self::start_pl) moves. A multiple of 64. The default suits
    /// the narrowest length register that the AXI DMA is commonly built with, 14 bits.
    const PL_LIMIT: u32 = (1 << 14) - 64;

    /// The array's registers.
    fn array(&self) -> impl ReadBus;

    /// The memory that holds the queues: [`bram::SIZE`](aie_hal::aql::bram::SIZE) bytes, aligned
    /// to 8 or more.
    fn bram(&self) -> View<'_>;

    /// The `len` bytes at `address`, if packets may name all of them. The firmware's own code and
    /// data, BRAM and registers must not be reachable.
    fn memory(&self, address: DeviceAddr, len: Bytes) -> Option<View<'_>>;

    /// A clock that only rises.
    fn ticks(&self) -> u64;

    /// Its rate.
    fn ticks_per_second(&self) -> u64;

    /// Stores a register of the array's NPI block, which drives its resets.
    fn write_npi(&self, offset: u32, value: u32);

    /// Starts the copy engine, which is idle. Addresses and length are multiples of 4, the length
    /// is not zero, and the ranges do not overlap. The target may lie in the array.
    fn start_copy(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32);

    /// Whether the copy has ended, and how. After an error, [`stop_copy`](Self::stop_copy) comes
    /// before the next start.
    fn poll_copy(&self) -> Poll<Result<(), Status>>;

    /// Resets the copy engine. It touches no memory afterwards.
    fn stop_copy(&self);

    /// Starts an idle channel of the DMA in the programmable logic.
    ///
    /// # Errors
    /// By default [`Status::UNSUPPORTED`]: the board has no such DMA.
    fn start_pl(
        &self,
        direction: Direction,
        address: DeviceAddr,
        bytes: u32,
    ) -> Result<(), Status> {
        let _ = (direction, address, bytes);
        Err(Status::UNSUPPORTED)
    }

    /// Whether that transfer has ended, and how many bytes it moved: the end of a packet cuts a
    /// receive short. After an error, [`stop_pl`](Self::stop_pl) comes before the next start.
    fn poll_pl(&self, direction: Direction) -> Poll<Result<u32, Status>> {
        let _ = direction;
        Poll::Ready(Err(Status::UNSUPPORTED))
    }

    /// Stops that channel. It touches no memory afterwards.
    fn stop_pl(&self, direction: Direction) {
        let _ = direction;
    }

    /// The words left of the descriptors that `channel` is running or has queued, if the board can
    /// tell.
    fn words_left(&self, channel: Channel) -> Option<Words> {
        let _ = channel;
        None
    }

    /// Takes note of an event. It is called in the packet loop, so it must be quick.
    #[inline]
    fn log(&self, event: Event) {
        let _ = event;
    }

    /// A number that tells this build of the firmware from others.
    fn build_id(&self) -> u64 {
        0
    }

    /// The chip's serial number.
    fn dna(&self) -> [u32; 4] {
        [0; 4]
    }

    /// Whether [`host_memory`](Self::host_memory) ever finds anything.
    #[inline]
    fn reaches_host_memory(&self) -> bool {
        false
    }

    /// The device address of `len` bytes of the host's own memory, if the board reaches them.
    /// [`memory`](Self::memory) must accept the result.
    #[inline]
    fn host_memory(&self, address: HostAddr, len: Bytes) -> Option<DeviceAddr> {
        let _ = (address, len);
        None
    }

    /// Runs a function numbered from
    /// [`FIRST_USER_FUNCTION`](aie_hal::aql::command::FIRST_USER_FUNCTION) up, or one slice of it.
    ///
    /// It is called again, with the same [`Call::state`], until it returns [`Slice::Done`] or an
    /// error, or its packet is cancelled. Its queue waits meanwhile; the others are served.
    ///
    /// # Errors
    /// The packet's status. By default [`Status::UNSUPPORTED`].
    fn user_function(&self, call: &mut Call<'_>) -> Result<Slice, Status> {
        let _ = call;
        Err(Status::UNSUPPORTED)
    }

    /// Whether to offer only what the vendor's firmware does, for testing hosts: two queues that
    /// hold each other up, no feature mask, no status codes and no barrier bit.
    #[inline]
    fn is_stock(&self) -> bool {
        false
    }

    /// Whether to leave the signal of the packet that is completing untouched, for testing hosts.
    #[inline]
    fn drops_completion(&self) -> bool {
        false
    }
}

/// Something that the command processor did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A packet was taken from a ring. This happens for every packet.
    Started {
        /// Its queue.
        queue: u8,
        /// Its index there.
        index: u64,
        /// Its header.
        header: Header,
        /// Its function, if it is an agent-dispatch packet.
        function: u16,
    },
    /// A packet is completing with a status other than success.
    Failed {
        /// Its queue.
        queue: u8,
        /// Its index there.
        index: u64,
        /// The status.
        status: Status,
    },
    /// A transfer has to wait for an earlier one on its channel.
    ChannelBusy(Channel),
    /// The host sent a [`Hello`](aie_hal::aql::command::Hello).
    Hello(u32),
}

/// How far one slice of a long-running function got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    /// The function is finished.
    Done,
    /// It did some work, and has more to do at once.
    Progress,
    /// It could do nothing: it waits for hardware, another party or a deadline.
    Waiting,
}
