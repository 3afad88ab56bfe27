//! Functions that move data between memory and streams.

use super::{Command, Query, byte};
use crate::aql::{AgentDispatch, Dimension, NdShape, Status};
use crate::{Col, Direction, HostAddr, Words};

/// A DMA engine between device memory and streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Engine {
    /// The one in the programmable logic. It has a single channel in each direction, and ignores
    /// the column and the channel number.
    Pl = 1,
    /// The one in a shim tile.
    Shim = 2,
}

/// A DMA channel, as packets name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Channel {
    /// The engine that it belongs to.
    pub engine: Engine,
    /// The absolute column.
    pub col: Col,
    /// Which way it moves data.
    pub direction: Direction,
    /// Its number among the engine's channels of that direction.
    pub index: u8,
}

impl Channel {
    /// A channel of the shim DMA in `col`.
    #[inline]
    pub const fn shim(col: Col, direction: Direction, index: u8) -> Self {
        Self { engine: Engine::Shim, col, direction, index }
    }

    /// The channel of the DMA in the programmable logic.
    #[inline]
    pub const fn pl(direction: Direction) -> Self {
        Self { engine: Engine::Pl, col: Col(0), direction, index: 0 }
    }

    #[inline]
    fn to_operand(self) -> u64 {
        let place = [0, 0, self.engine as u8, self.index, self.col.0, 0, 0, 0];
        u64::from_le_bytes(place) | (self.direction as u64) << 60
    }

    #[inline(always)]
    fn from_operand(operand: u64) -> Result<Self, Status> {
        let engine = match byte(operand, 2) {
            1 => Engine::Pl,
            2 => Engine::Shim,
            _ => return Err(Status::BAD_ARGUMENT),
        };
        let direction = match operand >> 60 {
            0 => Direction::S2mm,
            1 => Direction::Mm2s,
            _ => return Err(Status::BAD_ARGUMENT),
        };
        Ok(Self { engine, col: Col(byte(operand, 4)), direction, index: byte(operand, 3) })
    }
}

/// Moves the rows of a buffer through a DMA channel. Later packets start while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct NdMemcpy {
    /// The channel.
    pub channel: Channel,
    /// The first row. Every row should start at a multiple of [`ALIGNMENT`](Self::ALIGNMENT).
    pub buffer: HostAddr,
    /// The rows, each a whole number of words.
    pub shape: NdShape,
}

impl NdMemcpy {
    /// The alignment that AMD's driver demands of a shim buffer, in bytes. Vendor hosts may send
    /// less, so the firmware refuses only rows that do not start on a word.
    pub const ALIGNMENT: u64 = 16;
}

impl Command for NdMemcpy {
    const FUNCTION: u16 = 0x103;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        // The firmware ignores the burst length; this is the one that vendor hosts send.
        const BURST: u64 = 4 << 52;
        let [inner, middle, outer] =
            self.shape.outer.map(|d| u64::from(d.count) | u64::from(d.stride) << 16);
        let args = [
            self.channel.to_operand() | BURST,
            self.buffer.0,
            u64::from(self.shape.row_bytes) | inner << 32,
            middle | outer << 32,
        ];
        AgentDispatch::new(Self::FUNCTION, args)
    }

    #[inline(always)]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [channel, buffer, low, high] = call.args;
        let dimension = |bits: u64| Dimension { count: bits as u16, stride: (bits >> 16) as u16 };
        let outer = [dimension(low >> 32), dimension(high), dimension(high >> 32)];
        Ok(Self {
            channel: Channel::from_operand(channel)?,
            buffer: HostAddr(buffer),
            shape: NdShape { row_bytes: low as u32, outer },
        })
    }
}

/// Asks how much of the [`NdMemcpy`] packets that a channel holds has yet to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Progress {
    /// The channel.
    pub channel: Channel,
}

/// The answer to [`Progress`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Owed {
    /// The words that have yet to move.
    pub words: Words,
    /// False if the board cannot see into a descriptor, so that a row under way counts in full.
    pub exact: bool,
}

impl Command for Progress {
    const FUNCTION: u16 = 0x204;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.channel.to_operand(), 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { channel: Channel::from_operand(call.args[0])? })
    }
}

impl Query for Progress {
    type Reply = Owed;

    #[inline]
    fn reply(completed: &AgentDispatch) -> Owed {
        Owed { words: Words(completed.return_value), exact: completed.args[1] & 1 != 0 }
    }
}

/// Stops a shim channel that the host feeds through registers, and drops its tasks. No other
/// channel is touched. It needs [`Features::STOP_CHANNEL`](super::Features).
///
/// Once it completes, the channel touches memory no more. Any [`NdMemcpy`] on it is cancelled, and
/// its [reservation](ReserveChannel) ends. Only a reset of the shim empties an AIE1 channel, so
/// that waits until the shim's other channels are idle and not reserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct StopChannel {
    /// The channel.
    pub channel: Channel,
}

impl Command for StopChannel {
    const FUNCTION: u16 = 0x206;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.channel.to_operand(), 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { channel: Channel::from_operand(call.args[0])? })
    }
}

/// Tells the firmware that a shim channel is in use though it may read as idle, as it does between
/// the rows that a host feeds it. It needs [`Features::STOP_CHANNEL`](super::Features).
///
/// The firmware then does not reset the shim to empty another channel, which would lose the words
/// in its switch. A function that resets the column ends the reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ReserveChannel {
    /// The channel.
    pub channel: Channel,
    /// Whether to begin the reservation or to end it. Reservations are not counted.
    pub reserved: bool,
}

impl Command for ReserveChannel {
    const FUNCTION: u16 = 0x207;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.channel.to_operand(), self.reserved.into(), 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { channel: Channel::from_operand(call.args[0])?, reserved: call.args[1] & 1 != 0 })
    }
}

impl Query for ReserveChannel {
    /// Whether the channel may be fed. If not, it was stopped and is not empty yet, and it has not
    /// been reserved: ask again later.
    type Reply = bool;

    #[inline]
    fn reply(completed: &AgentDispatch) -> bool {
        completed.return_value & 1 != 0
    }
}
