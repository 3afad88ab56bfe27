//! The function that checks stack guards at the end of a job.

use super::Command;
use crate::aql::{AgentDispatch, Status};
use crate::{HostAddr, RegAddr};

/// Compares words of tile memory with a table, as the last part of a job. It needs
/// [`Features::CHECK_GUARDS`](super::Features).
///
/// It waits until every other packet with its completion signal has completed, which it tells by
/// the signal's value: arm the signal with the number of packets that name it. Later packets start
/// meanwhile. A word that differs fails it with [`Status::STACK_OVERFLOW`]. A failure leaves the
/// number of the entry at fault in the return field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct CheckGuards {
    /// The table of [`Guard`]s, 8-byte aligned.
    pub table: HostAddr,
    /// How many it holds: one or more.
    pub count: u32,
}

impl Command for CheckGuards {
    const FUNCTION: u16 = 0x208;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.table.0, self.count.into(), 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let count = u32::try_from(call.args[1]).map_err(|_| Status::BAD_LENGTH)?;
        Ok(Self { table: HostAddr(call.args[0]), count })
    }
}

/// An entry of the table that [`CheckGuards`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Guard {
    /// A word of a tile's data memory.
    pub address: RegAddr,
    /// What it must hold.
    pub value: u32,
}

impl Guard {
    /// The entry as it lies in memory.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.address.0 as u64 | (self.value as u64) << 32
    }

    /// The entry that `bits` hold.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self { address: RegAddr(bits as u32), value: (bits >> 32) as u32 }
    }
}
