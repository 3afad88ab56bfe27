//! A device as its command processor sees it: the array and the blocks around it.

mod cdma;
mod npi;
mod pl_dma;

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use aie_hal::bus::BusError;
use aie_hal::tile::ChannelId;
use aie_hal::{DeviceAddr, RegAddr, TileId, Words};

use self::cdma::Cdma;
use self::npi::Npi;
use self::pl_dma::PlDma;
use crate::array::layout::{NPU1, NPU2, XCVC1902, XCVE2802};
use crate::array::{Array, Incident, Order, Profile, SystemMemory, Trace, Tracer};
use crate::kernel::Kernel;
use crate::monitor::Watch;

const CDMA: Range<u64> = 0xA400_0000..0xA401_0000;
const DNA: Range<u64> = 0xF125_0020..0xF125_0030;
const ARRAY: Range<u64> = 0x200_0000_0000..0x201_0000_0000;
const PL_DMA: Range<u64> = 0x201_8000_0000..0x201_8001_0000;

/// The device has no such thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlatformError {
    /// No block decodes this address, or it is not a multiple of four.
    #[error("no register at device address {0}")]
    NoRegister(DeviceAddr),
    /// The tile does not exist or has no core.
    #[error("there is no core at {0}")]
    NoCore(TileId),
    /// The tile does not exist or lacks this channel.
    #[error("there is no channel {1} at {0}")]
    NoChannel(TileId, ChannelId),
}

/// The model of a device. Register accesses take effect at once; data moves and cores execute only
/// in [`run`](Self::run).
///
/// ```
/// use aie_hal::RegAddr;
/// use aie_virtual::internal::Platform;
///
/// let mut platform = Platform::vck5000();
/// let acquire_lock_0 = RegAddr(7 << 23 | 2 << 18 | 0x1E060);
/// assert_eq!(platform.array_read(acquire_lock_0), Ok(1));
/// assert_eq!(platform.array_read(acquire_lock_0), Ok(0), "it is held now");
/// ```
pub struct Platform {
    pub(crate) array: Array,
    /// An NPU shows its users nothing but the array.
    blocks: Option<Blocks>,
}

/// A Versal board's blocks outside the array.
#[derive(Default)]
struct Blocks {
    npi_address: u64,
    /// Stands in for the chip's serial number, and says what it is.
    dna: [u8; 16],
    npi: Npi,
    cdma: Cdma,
    pl_dma: Option<PlDma>,
    /// Their registers that only hold their value.
    plain: HashMap<DeviceAddr, u32>,
}

#[derive(Clone, Copy)]
enum Block {
    Array,
    Cdma,
    Dna,
    Npi,
    PlDma,
}

impl Blocks {
    fn npi(&self) -> Range<u64> {
        self.npi_address..self.npi_address + 0x1_0000
    }

    /// The block at `address`, and the offset in it.
    fn decode(&self, address: DeviceAddr) -> Option<(Block, u32)> {
        let map = [
            (ARRAY, Block::Array),
            (CDMA, Block::Cdma),
            (DNA, Block::Dna),
            (self.npi(), Block::Npi),
            (PL_DMA, Block::PlDma),
        ];
        let (range, block) = map.into_iter().find(|(range, _)| range.contains(&address.0))?;
        address.0.is_multiple_of(4).then_some((block, (address.0 - range.start) as u32))
    }
}

/// Stores the half of an 8-aligned register pair that `offset` names.
fn set_half(pair: &mut u64, offset: u32, value: u32) {
    let shift = 8 * (offset & 4);
    *pair = *pair & !(u64::from(u32::MAX) << shift) | u64::from(value) << shift;
}

impl Platform {
    /// A VCK5000 after power-up: 50 columns of AIE1 tiles, the NPI, the CDMA, the PL DMA and the
    /// device DNA.
    pub fn vck5000() -> Self {
        let (npi_address, dna) = (0xF70A_0000, *b"virtual VCK5000\0");
        let blocks =
            Blocks { npi_address, dna, pl_dma: Some(PlDma::default()), ..Blocks::default() };
        Self { array: Array::new(&XCVC1902), blocks: Some(blocks) }
    }

    /// A VEK280 after power-up: 38 columns of AIE2 tiles whose clocks are off, the NPI, a CDMA and
    /// the device DNA.
    pub fn vek280() -> Self {
        let (npi_address, dna) = (0xF6D1_0000, *b"virtual VEK280\0\0");
        let blocks = Blocks { npi_address, dna, ..Blocks::default() };
        Self { array: Array::new(&XCVE2802), blocks: Some(blocks) }
    }

    /// The device addresses of the NPI block. An NPU has none.
    pub fn npi(&self) -> Range<u64> {
        self.blocks.as_ref().map_or(0..0, Blocks::npi)
    }

    /// The five AIE2 columns of a first-generation Ryzen AI NPU. It has no device addresses: reach
    /// it through [`array_read`](Self::array_read) and its kin.
    pub fn npu1() -> Self {
        Self { array: Array::new(&NPU1), blocks: None }
    }

    /// As [`npu1`](Self::npu1), for the eight AIE2P columns of the second generation.
    pub fn npu2() -> Self {
        Self { array: Array::new(&NPU2), blocks: None }
    }

    /// Loads the register at a device address. Reading a lock's request address makes the request.
    pub fn read(&mut self, address: DeviceAddr) -> Result<u32, PlatformError> {
        let missing = PlatformError::NoRegister(address);
        let blocks = self.blocks.as_ref().ok_or(missing)?;
        let (block, offset) = blocks.decode(address).ok_or(missing)?;
        let live = match block {
            Block::Array => return self.array.read(RegAddr(offset)).or(Err(missing)),
            Block::Cdma => blocks.cdma.read(offset),
            Block::Dna => {
                blocks.dna[offset as usize..].first_chunk().map(|b| u32::from_le_bytes(*b))
            }
            Block::Npi => blocks.npi.read(offset),
            Block::PlDma => blocks.pl_dma.as_ref().ok_or(missing)?.read(offset, &self.array.fabric),
        };
        Ok(live.or_else(|| blocks.plain.get(&address).copied()).unwrap_or(0))
    }

    /// Stores to the register at a device address.
    pub fn write(&mut self, address: DeviceAddr, value: u32) -> Result<(), PlatformError> {
        let missing = PlatformError::NoRegister(address);
        let blocks = self.blocks.as_mut().ok_or(missing)?;
        let (block, offset) = blocks.decode(address).ok_or(missing)?;
        match block {
            Block::Array => return self.array.write(RegAddr(offset), value).or(Err(missing)),
            // A region copy starts the engine for each row, so spare those writes the table below.
            Block::Cdma if blocks.cdma.read(offset).is_some() => {
                blocks.cdma.write(offset, value);
                return Ok(());
            }
            Block::Cdma => blocks.cdma.write(offset, value),
            Block::Dna => {}
            Block::Npi => blocks.npi.write(offset, value, &mut self.array),
            Block::PlDma => {
                blocks.pl_dma.as_mut().ok_or(missing)?.write(offset, value, &mut self.array.fabric)
            }
        }
        blocks.plain.insert(address, value);
        Ok(())
    }

    /// Loads a word of the array. An address that is unaligned or in no tile is refused.
    pub fn array_read(&mut self, address: RegAddr) -> Result<u32, BusError> {
        self.array.read(address)
    }

    /// Stores a word of the array.
    pub fn array_write(&mut self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.array.write(address, value)
    }

    /// Loads consecutive words of the array, up to the first bad address.
    pub fn array_read_block(
        &mut self,
        address: RegAddr,
        values: &mut [u32],
    ) -> Result<(), BusError> {
        self.array.read_block(address, values)
    }

    /// Stores consecutive words of the array, up to the first bad address.
    pub fn array_write_block(&mut self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.array.write_block(address, values)
    }

    /// Does a bounded amount of work. `false` means that nothing moved, and that nothing will
    /// until a register is accessed.
    pub fn run(&mut self, memory: &dyn SystemMemory) -> bool {
        let copied = self.run_cdma(memory);
        self.array.run(memory) || copied
    }

    /// As [`run`](Self::run), for the CDMA alone.
    pub(crate) fn run_cdma(&mut self, memory: &dyn SystemMemory) -> bool {
        self.blocks.as_mut().is_some_and(|blocks| blocks.cdma.run(&mut self.array, memory))
    }

    /// Makes the core at `tile` run `kernel` in place of its program memory, from the start,
    /// whenever it is enabled. Like a program, it stays through resets.
    pub fn attach(&mut self, tile: TileId, kernel: Kernel) -> Result<(), PlatformError> {
        let index = self.array.core_index(tile).ok_or(PlatformError::NoCore(tile))?;
        self.array.set_kernel(index, Some(kernel));
        Ok(())
    }

    /// Returns the core at `tile` to its program memory.
    pub fn detach(&mut self, tile: TileId) -> Result<(), PlatformError> {
        let index = self.array.core_index(tile).ok_or(PlatformError::NoCore(tile))?;
        self.array.set_kernel(index, None);
        Ok(())
    }

    /// See [`Monitor::watch`](crate::internal::Monitor::watch).
    pub fn watch(&mut self, columns: Range<u8>, watch: &Watch) {
        self.array.watch(columns, watch);
    }

    /// See [`Monitor::faults`](crate::internal::Monitor::faults).
    pub fn faults(&self, columns: Range<u8>) -> Vec<Incident> {
        self.array.fabric.incidents.faults(columns)
    }

    /// How many bundles other than no-ops the core of `tile` has executed since its reset. The
    /// count moves on at branches, so it can lag by the straight-line code that the core is in.
    pub fn busy_bundles(&self, tile: TileId) -> Result<u64, PlatformError> {
        let index = self.array.core_index(tile).ok_or(PlatformError::NoCore(tile))?;
        Ok(self.array.busy_bundles(index))
    }

    fn channel(&self, tile: TileId, channel: ChannelId) -> Result<usize, PlatformError> {
        self.array
            .fabric
            .channel_index(tile, channel)
            .ok_or(PlatformError::NoChannel(tile, channel))
    }

    /// The words that a channel has yet to move for its current and its queued tasks. A circular
    /// chain counts once.
    pub fn words_owed(&self, tile: TileId, channel: ChannelId) -> Result<Words, PlatformError> {
        Ok(Words(self.array.fabric.words_owed(self.channel(tile, channel)?)))
    }

    /// Injects a fault: while `stalled`, the channel takes tasks but moves no data. Resets do not
    /// end it.
    pub fn stall(
        &mut self,
        tile: TileId,
        channel: ChannelId,
        stalled: bool,
    ) -> Result<(), PlatformError> {
        self.array.stall_channel(self.channel(tile, channel)?, stalled);
        Ok(())
    }

    /// Uses up one of the tokens that an AIE2 channel has issued for its finished tasks, or returns
    /// `false` if there is none.
    pub fn take_token(&mut self, tile: TileId, channel: ChannelId) -> Result<bool, PlatformError> {
        let index = self.channel(tile, channel)?;
        let tokens = &mut self.array.fabric.channels[index].state.tokens;
        let has_one = std::mem::replace(tokens, tokens.saturating_sub(1)) > 0;
        if has_one {
            self.array.fabric.time_token(index);
        }
        Ok(has_one)
    }

    /// The incidents so far, oldest first. Repeats are counted, and only the first 128 distinct
    /// faults and as many others are kept.
    pub fn incidents(&self) -> &[Incident] {
        self.array.fabric.incidents.as_slice()
    }

    /// Hands over the incidents so far, and forgets them.
    pub fn take_incidents(&mut self) -> Vec<Incident> {
        self.array.fabric.incidents.take()
    }

    /// Starts a new trace of cores, locks and DMA channels, which keeps the first `limit` events.
    pub fn start_trace(&mut self, limit: usize) {
        self.array.fabric.tracer = Some(Box::new(Tracer { trace: Trace::default(), limit }));
    }

    /// Ends the trace and hands it over. It is empty if none was started.
    pub fn stop_trace(&mut self) -> Trace {
        let mut trace = self.array.fabric.tracer.take().map(|it| it.trace).unwrap_or_default();
        trace.has_cycles = self.array.fabric.timing.is_some();
        trace.events.sort_by_key(|event| event.time);
        trace
    }

    /// Counts cycles from now on, and from zero.
    pub fn start_profile(&mut self) {
        self.array.fabric.start_profile();
    }

    /// Hands over the cycles since [`start_profile`](Self::start_profile), and stops counting.
    pub fn stop_profile(&mut self) -> Profile {
        let profile = self.array.fabric.profile();
        self.array.fabric.stop_timing();
        profile
    }

    /// Lets `seed` choose the order and the length of turns, except while cycles are counted.
    pub fn set_seed(&mut self, seed: u64) {
        self.array.fabric.order = Some(Order::new(seed));
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Platform").field("incidents", &self.incidents()).finish_non_exhaustive()
    }
}
