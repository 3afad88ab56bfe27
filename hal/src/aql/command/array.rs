//! Functions that reset, configure and read the array.

use super::{Command, Query, byte};
use crate::aql::{AgentDispatch, SignalHandle, Status};
use crate::tile::LockAction;
use crate::{Bytes, Col, DeviceAddr, HostAddr, RegAddr, Row, TileId};

/// A rectangle of tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TileRange {
    /// The south-west corner.
    pub first: TileId,
    /// The width.
    pub cols: u8,
    /// The height.
    pub rows: u8,
}

impl TileRange {
    const ABSOLUTE_RANGE: u8 = 1;
    const RELATIVE_RANGE: u8 = 3;

    /// Just `tile`.
    #[inline]
    pub const fn single(tile: TileId) -> Self {
        Self { first: tile, cols: 1, rows: 1 }
    }

    #[inline]
    fn to_bits(self) -> u32 {
        u32::from_le_bytes([self.first.row.0, self.rows, self.first.col.0, self.cols])
    }

    #[inline]
    fn from_bits(bits: u32) -> Self {
        let [row, rows, col, cols] = bits.to_le_bytes();
        Self { first: TileId::new(Col(col), Row(row)), cols, rows }
    }

    #[inline]
    fn to_operand(self, mode: u8) -> u64 {
        u64::from(self.to_bits()) << 16 | u64::from(mode) << 48
    }

    /// The range and its addressing mode.
    #[inline]
    fn from_operand(operand: u64) -> (Self, u8) {
        (Self::from_bits((operand >> 16) as u32), byte(operand, 6) & 0xF)
    }
}

/// Resets the whole array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InitializeDevice;

impl Command for InitializeDevice {
    const FUNCTION: u16 = 0x10;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [0; 4])
    }

    #[inline]
    fn decode(_: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self)
    }
}

/// Resets the shims and the columns of a range, and makes it the origin of [`Lock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InitializeSegment {
    /// The range. A first row of 0 is taken as 1.
    pub tiles: TileRange,
}

impl Command for InitializeSegment {
    const FUNCTION: u16 = 0x11;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        let tiles = self.tiles.to_operand(TileRange::ABSOLUTE_RANGE);
        AgentDispatch::new(Self::FUNCTION, [tiles, 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        match TileRange::from_operand(call.args[0]) {
            (tiles, TileRange::ABSOLUTE_RANGE) => Ok(Self { tiles }),
            _ => Err(Status::BAD_ARGUMENT),
        }
    }
}

/// Acquires or releases one lock in each tile of a range, column by column. An acquire gives up
/// after a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Lock {
    /// The tiles, counted from the first of the last [`InitializeSegment`].
    pub tiles: TileRange,
    /// The lock's number in each tile.
    pub lock: u8,
    /// What to do.
    pub action: LockAction,
    /// The value to wait for or to leave. A counting lock has it taken off or added, except that
    /// an acquire of 0 waits until the count is 0.
    pub value: bool,
}

impl Command for Lock {
    const FUNCTION: u16 = 0x20;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        let tiles = self.tiles.to_operand(TileRange::RELATIVE_RANGE);
        let args = [tiles, self.lock.into(), self.action as u64, self.value.into()];
        AgentDispatch::new(Self::FUNCTION, args)
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [tiles, lock, action, value] = call.args;
        Ok(Self {
            tiles: match TileRange::from_operand(tiles) {
                (tiles, TileRange::RELATIVE_RANGE) => tiles,
                (tiles, 0..=2) => TileRange::single(tiles.first),
                _ => return Err(Status::BAD_ARGUMENT),
            },
            lock: u8::try_from(lock).map_err(|_| Status::BAD_TILE)?,
            action: if action == 0 { LockAction::Acquire } else { LockAction::Release },
            value: value & 1 != 0,
        })
    }
}

/// What [`Configure`] copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum ConfigureSource {
    /// One block.
    Block {
        /// Where it goes.
        target: DeviceAddr,
        /// Where it lies.
        source: DeviceAddr,
        /// Its size. A size that the packet cannot hold, 0xFFFFFF or more, is sent as zero, which
        /// the firmware refuses.
        bytes: u32,
    },
    /// The blocks of a chain of CDMA descriptors.
    Chain {
        /// The first descriptor.
        head: DeviceAddr,
        /// The last.
        tail: DeviceAddr,
    },
}

/// Resets columns, copies configuration data into them and starts their cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Configure {
    /// The data.
    pub source: ConfigureSource,
    /// The cores to start.
    pub tiles: TileRange,
}

impl Configure {
    const CHAIN: u32 = 0xFF_FFFF;
}

impl Command for Configure {
    const FUNCTION: u16 = 0x31;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        let (first, second, bytes) = match self.source {
            ConfigureSource::Block { target, source, bytes } => {
                (target, source, if bytes < Self::CHAIN { bytes } else { 0 })
            }
            ConfigureSource::Chain { head, tail } => (tail, head, u32::MAX),
        };
        let args = [first.0, second.0, bytes.into(), self.tiles.to_bits().into()];
        AgentDispatch::new(Self::FUNCTION, args)
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let (first, second) = (DeviceAddr(call.args[0]), DeviceAddr(call.args[1]));
        let source = match call.args[2] as u32 {
            Self::CHAIN.. => ConfigureSource::Chain { head: second, tail: first },
            bytes => ConfigureSource::Block { target: first, source: second, bytes },
        };
        Ok(Self { source, tiles: TileRange::from_bits(call.args[3] as u32) })
    }
}

/// Whether packets of `function` complete in their slot and take no signal, as [`ReadRegister`] does.
#[inline]
pub const fn completes_in_slot(function: u16) -> bool {
    matches!(function, ReadRegister::FUNCTION | WriteRegister::FUNCTION)
}

/// A register packet, armed for completion in its slot.
#[inline]
fn in_slot(function: u16, address: RegAddr, value: u32) -> AgentDispatch {
    let mut call = AgentDispatch::new(function, [address.0.into(), value.into(), 0, 0]);
    call.completion = SignalHandle(1);
    call
}

#[inline]
fn register(call: &AgentDispatch) -> Result<RegAddr, Status> {
    u32::try_from(call.args[0]).map(RegAddr).map_err(|_| Status::BAD_ADDRESS)
}

/// Loads an array register.
///
/// Register packets complete in their slot and take no signal: the completion field itself goes
/// from 1, as it is encoded, to 0. The header stays valid. A failure leaves its [`Status`] in the
/// return field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ReadRegister {
    /// The register.
    pub address: RegAddr,
}

impl Command for ReadRegister {
    const FUNCTION: u16 = 0x51;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        in_slot(Self::FUNCTION, self.address, 0)
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { address: register(call)? })
    }
}

impl Query for ReadRegister {
    type Reply = u32;

    #[inline]
    fn reply(completed: &AgentDispatch) -> u32 {
        completed.args[2] as u32
    }
}

/// Stores an array register. It completes as [`ReadRegister`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct WriteRegister {
    /// The register.
    pub address: RegAddr,
    /// Its new value.
    pub value: u32,
}

impl Command for WriteRegister {
    const FUNCTION: u16 = 0x52;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        in_slot(Self::FUNCTION, self.address, self.value)
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { address: register(call)?, value: call.args[1] as u32 })
    }
}

/// Loads a design: resets the columns that it spans, copies its sections, releases every lock of
/// its core tiles with value 0 and starts the cores.
///
/// A failure leaves the number of the entry at fault in the return field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Airbin {
    /// An array of [`AirbinEntry`], ended by one of size zero.
    pub table: HostAddr,
    /// The column to which that of the first entry moves. The others keep their distance.
    pub column: Col,
}

impl Command for Airbin {
    const FUNCTION: u16 = 0x53;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.table.0, self.column.0.into(), 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let column = u8::try_from(call.args[1] as u16).map_err(|_| Status::BAD_TILE)?;
        Ok(Self { table: HostAddr(call.args[0]), column: Col(column) })
    }
}

/// One section in the table of an [`Airbin`] packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AirbinEntry {
    /// Where its bytes lie, counted from the start of the table.
    pub offset: u32,
    /// How many there are.
    pub size: u32,
    /// Their offset in the array, before relocation.
    pub address: u64,
}

impl AirbinEntry {
    /// The size of an entry in memory.
    pub const BYTES: usize = 16;

    /// The entry as it lies in memory.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let place = u128::from(self.offset) | u128::from(self.size) << 32;
        (place | u128::from(self.address) << 64).to_le_bytes()
    }

    /// The entry that `bytes` hold.
    #[inline]
    pub const fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        Self { offset: bits as u32, size: (bits >> 32) as u32, address: (bits >> 64) as u64 }
    }
}

/// Runs a [transaction stream](crate::txn), after checking all of it.
///
/// A failure leaves the byte offset of the operation at fault in the return field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Transaction {
    /// The stream, 4-byte aligned.
    pub stream: HostAddr,
    /// Its length.
    pub length: Bytes,
    /// The column that the stream calls 0.
    pub column: Col,
}

impl Command for Transaction {
    const FUNCTION: u16 = 0x200;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.stream.0, self.length.0, self.column.0.into(), 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [stream, length, column, _] = call.args;
        let column = u8::try_from(column).map_err(|_| Status::BAD_TILE)?;
        Ok(Self { stream: HostAddr(stream), length: Bytes(length), column: Col(column) })
    }
}
