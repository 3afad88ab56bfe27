//! What the command processor needs from the hardware around it.

use aie_hal::aql::command::Channel;
use aie_hal::aql::{Header, Status, Turn, bram};
use aie_hal::bus::ReadBus;
use aie_hal::mem::{AccessError, View};
use aie_hal::tile::Description;
use aie_hal::{Bytes, DeviceAddr, HostAddr, Words};

use crate::{Call, CopyEngine, PlDma};

/// A board with a Versal chip's array, memory shared with a host, and a clock.
///
/// No method may block. They take `&self` because views of memory stay in use across calls.
///
/// ```
/// use core::convert::Infallible;
///
/// use aie_firmware::{Board, BootError, Processor};
/// use aie_hal::DeviceAddr;
/// use aie_hal::bus::{Mmio, ReadBus};
/// use aie_hal::mem::View;
///
/// /// Start-up code makes these with `Mmio::new` and `View::device`, from the board's address map.
/// struct Card {
///     array: Mmio,
///     npi: View<'static>,
///     timer: View<'static>,
///     bram: View<'static>,
///     dram: View<'static>,
/// }
///
/// impl Board for Card {
///     const DRAM_BASE: DeviceAddr = DeviceAddr(0x4000_0000);
///
///     fn array(&self) -> impl ReadBus {
///         self.array
///     }
///
///     fn bram(&self) -> View<'_> {
///         self.bram
///     }
///
///     fn dram(&self) -> View<'_> {
///         self.dram
///     }
///
///     fn ticks(&self) -> u64 {
///         self.timer.load(0).unwrap_or(u64::MAX)
///     }
///
///     fn ticks_per_second(&self) -> u64 {
///         100_000_000
///     }
///
///     fn write_npi(&self, offset: u32, value: u32) {
///         let _ = self.npi.store(offset as usize, value);
///     }
/// }
///
/// fn serve(card: &Card) -> Result<Infallible, BootError> {
///     let mut processor = Processor::new();
///     processor.boot(card)?;
///     loop {
///         processor.step(card);
///     }
/// }
/// ```
pub trait Board {
    /// The chip. Its register tables fold into the code.
    const CHIP: &'static Description = Description::XCVC1902;
    /// The device address of [`dram`](Self::dram), as the shims' DMAs see it: a multiple of 64.
    const DRAM_BASE: DeviceAddr = bram::DRAM_BASE;
    /// The device address of the array.
    const ARRAY_BASE: DeviceAddr = DeviceAddr(0x200_0000_0000);

    /// The array's registers.
    fn array(&self) -> impl ReadBus;

    /// The memory that holds the queues: [`bram::SIZE`] bytes, aligned to 8 or more.
    fn bram(&self) -> View<'_>;

    /// The memory that packets may name, aligned to 8 or more. It must not hold the firmware's own
    /// code and data, or the queues.
    fn dram(&self) -> View<'_>;

    /// A clock that only rises.
    fn ticks(&self) -> u64;

    /// Its rate.
    fn ticks_per_second(&self) -> u64;

    /// Stores a register of the array's NPI block, which drives its resets. The store must have
    /// arrived before any later access to the array.
    fn write_npi(&self, offset: u32, value: u32);

    /// The engine that loads designs, and fills and copies memory. Without one the CPU does that.
    #[inline]
    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        None
    }

    /// The DMA in the programmable logic. Without one, transfers through it are unsupported.
    ///
    /// It is first asked for when a packet needs it, so the same image can serve a platform that
    /// lacks it.
    #[inline]
    fn pl_dma(&self) -> Option<&dyn PlDma> {
        None
    }

    /// Copies what the copy engine cannot: up to 1 KiB between two views of
    /// [`memory`](Self::memory) that have one length, any alignment, and may overlap. The default
    /// makes only aligned accesses, which a board whose memory allows others can better.
    ///
    /// # Errors
    /// If the lengths differ, or exceed that limit.
    #[inline]
    fn move_bytes(&self, target: View<'_>, source: View<'_>) -> Result<(), AccessError> {
        crate::function::bulk::cpu::copy(target, source)
    }

    /// The `len` bytes at `address`, if packets may name all of them: by default, if they lie in
    /// [`dram`](Self::dram). A board that reaches [`host_memory`](Self::host_memory) adds that.
    #[inline]
    fn memory(&self, address: DeviceAddr, len: Bytes) -> Option<View<'_>> {
        let offset = usize::try_from(address.0.wrapping_sub(Self::DRAM_BASE.0)).ok()?;
        self.dram().slice(offset, usize::try_from(len.0).ok()?).ok()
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
    /// [`FIRST_USER_FUNCTION`](aie_hal::aql::command::FIRST_USER_FUNCTION) up, or one turn of it.
    ///
    /// It is called again, with the same [`Call::state`], until it returns [`Turn::Done`] or an
    /// error, or its packet is cancelled, of which it is not told. Its queue waits meanwhile; the
    /// others are served.
    ///
    /// # Errors
    /// The packet's status. By default [`Status::UNSUPPORTED`].
    fn user_function(&self, call: &mut Call<'_>) -> Result<Turn, Status> {
        let _ = call;
        Err(Status::UNSUPPORTED)
    }

    // The rest is for the virtual board, and free to change in any release.

    /// The words left of the descriptors that `channel` is running or has queued, which AIE1
    /// hardware cannot tell.
    #[doc(hidden)]
    fn words_left(&self, channel: Channel) -> Option<Words> {
        let _ = channel;
        None
    }

    /// Whether to offer only what the vendor's firmware does: two queues that hold each other up,
    /// no feature mask, no status codes and no barrier bit.
    #[doc(hidden)]
    #[inline]
    fn is_stock(&self) -> bool {
        false
    }

    /// Whether to leave the signal of the packet that is completing untouched.
    #[doc(hidden)]
    #[inline]
    fn drops_completion(&self) -> bool {
        false
    }
}

/// Something that the command processor did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Event {
    /// A packet was taken from a ring. This happens for every packet.
    #[non_exhaustive]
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
    #[non_exhaustive]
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
