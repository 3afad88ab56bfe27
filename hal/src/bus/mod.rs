//! The register bus that tile drivers speak to.
//!
//! [`Bus`] writes and polls, which is all that a recorder can offer. [`ReadBus`] also answers
//! reads. Methods take `&self` because the tokens and handles of one array share its bus.
//!
//! [`Mmio`] serves a processor that has the array in its address space. Any other way to the
//! registers takes three methods:
//!
//! ```
//! use std::{cell::RefCell, collections::HashMap};
//!
//! use aie_hal::RegAddr;
//! use aie_hal::bus::{Bus, BusError, ReadBus};
//!
//! #[derive(Default)]
//! struct Table(RefCell<HashMap<RegAddr, u32>>);
//!
//! impl Bus for Table {
//!     fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
//!         self.0.borrow_mut().insert(address, value);
//!         Ok(())
//!     }
//!
//!     fn reader(&self) -> Option<&dyn ReadBus> {
//!         Some(self)
//!     }
//! }
//!
//! impl ReadBus for Table {
//!     fn read(&self, address: RegAddr) -> Result<u32, BusError> {
//!         Ok(self.0.borrow().get(&address).copied().unwrap_or(0))
//!     }
//! }
//!
//! let bus = Table::default();
//! bus.write(RegAddr(8), 0xff)?;
//! bus.write_masked(RegAddr(8), 0xf0, 0x10)?;
//! assert_eq!(bus.read(RegAddr(8))?, 0x1f);
//! # Ok::<(), BusError>(())
//! ```

mod mmio;

pub use mmio::Mmio;

use crate::RegAddr;
use crate::wait::Wait;

/// Why an access did not happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum BusError {
    /// A poll or a request was still unsatisfied when its wait ended.
    #[error("timed out polling register {0}")]
    Timeout(RegAddr),
    /// The bus does not reach this address.
    #[error("no register at {0}")]
    BadAddress(RegAddr),
    /// A recorder has no room for the operation.
    #[error("the recording buffer is full")]
    Full,
    /// The device at the far end of the bus did not answer.
    #[error("the device does not answer")]
    NoAnswer,
    /// The device keeps its registers from the host, as a real NPU does.
    #[error("the device gives the host no access to its registers")]
    NoAccess,
    /// The access takes a read, and the bus has no [`reader`](Bus::reader).
    #[error("the bus cannot read")]
    WriteOnly,
}

/// The address of a read with a side effect, such as a lock request. Bit 0 of the result says
/// whether it was granted.
///
/// It is not a [`RegAddr`], so a dump or a poll loop cannot be handed one by accident.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Request(RegAddr);

impl Request {
    /// Marks `address` as a request.
    #[inline]
    pub const fn at(address: RegAddr) -> Self {
        Self(address)
    }

    /// The address to read. Each read makes the request anew.
    #[inline]
    pub const fn address(self) -> RegAddr {
        self.0
    }
}

/// Writes and polls 32-bit array registers, in program order.
pub trait Bus {
    /// Stores one word.
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError>;

    /// `Some(self)` for a [`ReadBus`], which thereby gets masked writes and polls. Any other bus
    /// returns `None`, and implements those two itself.
    fn reader(&self) -> Option<&dyn ReadBus>;

    /// Stores consecutive words, lowest address first.
    #[inline]
    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        values
            .iter()
            .enumerate()
            .try_for_each(|(n, &value)| self.write(word_at(address, n)?, value))
    }

    /// Stores `(old & !mask) | value`.
    #[inline]
    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        let old = self.reader().ok_or(BusError::WriteOnly)?.read(address)?;
        self.write(address, old & !mask | value)
    }

    /// Reads until `word & mask == value`, and never after that.
    ///
    /// A recorder notes the poll and ignores `wait`.
    #[inline]
    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        let reader = self.reader().ok_or(BusError::WriteOnly)?;
        while reader.read(address)? & mask != value {
            core::hint::cold_path();
            wait.pause().map_err(|_| BusError::Timeout(address))?;
        }
        Ok(())
    }

    /// Makes `request` until it is granted, and never after that.
    #[inline]
    fn request(&self, request: Request, wait: &mut dyn Wait) -> Result<(), BusError> {
        self.poll(request.address(), 1, 1, wait)
    }
}

/// A [`Bus`] that also answers reads.
pub trait ReadBus: Bus {
    /// Loads one word.
    fn read(&self, address: RegAddr) -> Result<u32, BusError>;

    /// Loads consecutive words.
    #[inline]
    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        for (n, value) in values.iter_mut().enumerate() {
            *value = self.read(word_at(address, n)?)?;
        }
        Ok(())
    }
}

/// The address of word `n` of a block.
#[inline]
fn word_at(block: RegAddr, n: usize) -> Result<RegAddr, BusError> {
    u32::try_from(n)
        .ok()
        .and_then(|n| block.0.checked_add(n.checked_mul(4)?))
        .map(RegAddr)
        .ok_or(BusError::BadAddress(block))
}

impl<B: Bus + ?Sized> Bus for &B {
    #[inline]
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        (**self).write(address, value)
    }

    #[inline]
    fn reader(&self) -> Option<&dyn ReadBus> {
        (**self).reader()
    }

    #[inline]
    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        (**self).write_block(address, values)
    }

    #[inline]
    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        (**self).write_masked(address, mask, value)
    }

    #[inline]
    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        (**self).poll(address, mask, value, wait)
    }

    #[inline]
    fn request(&self, request: Request, wait: &mut dyn Wait) -> Result<(), BusError> {
        (**self).request(request, wait)
    }
}

impl<B: ReadBus + ?Sized> ReadBus for &B {
    #[inline]
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        (**self).read(address)
    }

    #[inline]
    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        (**self).read_block(address, values)
    }
}
