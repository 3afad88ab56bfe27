//! The register bus that tile drivers speak to.
//!
//! [`Bus`] writes and polls, which is all that a recorder can offer. [`ReadBus`] also answers
//! reads. Methods take `&self` because the tokens and handles of one array share its bus.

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
///
/// A bus that can read implements [`write_masked`](Self::write_masked) and [`poll`](Self::poll)
/// with [`ReadBus::modify`] and [`ReadBus::read_until`].
pub trait Bus {
    /// Stores one word.
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError>;

    /// Stores consecutive words, lowest address first.
    #[inline]
    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        values
            .iter()
            .enumerate()
            .try_for_each(|(n, &value)| self.write(word_at(address, n)?, value))
    }

    /// Stores `(old & !mask) | value`.
    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError>;

    /// Reads until `word & mask == value`, and never after that.
    ///
    /// A recorder notes the poll and ignores `wait`.
    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError>;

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

    /// [`Bus::write_masked`] as one read and one write.
    #[inline]
    fn modify(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        self.write(address, self.read(address)? & !mask | value)
    }

    /// [`Bus::poll`] as a loop of reads.
    #[inline]
    fn read_until(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        while self.read(address)? & mask != value {
            core::hint::cold_path();
            wait.pause().map_err(|_| BusError::Timeout(address))?;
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
