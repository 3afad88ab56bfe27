//! How a packet ended.

use core::fmt;
use core::num::TryFromIntError;

use crate::bus::BusError;
use crate::mem::AccessError;
use crate::tile::{self, Field};

/// The code that a completed packet leaves in its signal. Codes never change meaning.
///
/// The vendor's firmware has no error path and leaves every packet [`OK`](Self::OK).
///
/// The errors of views, buses, tile drivers and integer conversions become the nearest code, so a
/// packet function can pass them on with `?`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Status(pub u32);

macro_rules! codes {
    ($($name:ident = $code:literal, $meaning:literal;)*) => {
        impl Status {
            $(
                #[doc = concat!("Code ", stringify!($code), ": ", $meaning, ".")]
                pub const $name: Self = Self($code);
            )*

            const fn describe(self) -> Option<(&'static str, &'static str)> {
                match self.0 {
                    $($code => Some((stringify!($name), $meaning)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    OK = 0, "success";
    UNSUPPORTED = 1, "the firmware does not have this function or packet type";
    BAD_ARGUMENT = 2, "an operand has no meaning for this function";
    BAD_ADDRESS = 3, "an address lies outside the queue's heap or the array";
    MISALIGNED = 4, "an address or a stride is not aligned";
    BAD_LENGTH = 5, "a length or a count is zero, too large or not whole words";
    BAD_TILE = 6, "there is no such column, row, channel or lock";
    BAD_SIGNAL = 7, "a signal handle is misaligned or lies outside the heap";
    NO_HEAP = 8, "the queue's heap has not been set";
    MALFORMED = 9, "a table or a stream in memory is corrupt";
    TIMEOUT = 10, "the firmware gave up waiting";
    CANCELLED = 11, "the packet was cancelled";
    ABORTED = 12, "an earlier packet of its chain failed";
    DEVICE_FAULT = 13, "a DMA engine or the array reported an error";
    BUSY = 14, "a resource that the function needs is in use";
    IO_FAILED = 15, "a storage request failed or moved fewer bytes than it asked for";
    STACK_OVERFLOW = 16, "a core overwrote the guard word at the end of its stack";
    READ_ONLY = 17, "the observer's queue changes nothing";
}

impl Status {
    /// The first code that users' own packet functions may give a meaning.
    pub const FIRST_USER_CODE: u32 = 0x8000;

    /// `Ok` for [`OK`](Self::OK), else the code as an error.
    #[inline]
    pub const fn into_result(self) -> Result<(), Self> {
        if self.0 == 0 { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((_, meaning)) => write!(f, "{meaning} (status {})", self.0),
            None => write!(f, "status {:#x}", self.0),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.describe() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "Status({:#x})", self.0),
        }
    }
}

impl core::error::Error for Status {}

impl From<AccessError> for Status {
    #[inline]
    fn from(error: AccessError) -> Self {
        match error {
            AccessError::OutOfBounds { .. } => Self::BAD_ADDRESS,
            AccessError::Misaligned { .. } => Self::MISALIGNED,
        }
    }
}

impl From<BusError> for Status {
    #[inline]
    fn from(error: BusError) -> Self {
        match error {
            BusError::BadAddress(_) => Self::BAD_ADDRESS,
            BusError::Timeout(_) => Self::TIMEOUT,
            _ => Self::DEVICE_FAULT,
        }
    }
}

impl From<tile::Error> for Status {
    #[inline]
    fn from(error: tile::Error) -> Self {
        use tile::Error::*;
        match error {
            Bus { cause, .. } => cause.into(),
            Timeout { .. } => Self::TIMEOUT,
            ChannelFailed { .. } => Self::DEVICE_FAULT,
            Misaligned { .. } => Self::MISALIGNED,
            NoSuchTile { .. } | Unsupported { .. } | NoSuchPort { .. } => Self::BAD_TILE,
            OutOfRange { field: Field::Lock | Field::Channel, .. } => Self::BAD_TILE,
            OutOfRange { field: Field::LengthBytes | Field::LengthWords, .. } => Self::BAD_LENGTH,
            OutOfRange { field: Field::Offset | Field::End, .. } => Self::BAD_ADDRESS,
            OutsideBuffer { .. } => Self::BAD_ADDRESS,
            QueueFull { .. } | Taken { .. } | Aborting { .. } => Self::BUSY,
            NoFreeColumns { .. } | NoFreeLock { .. } | NoFreeSlot { .. } => Self::BUSY,
            _ => Self::BAD_ARGUMENT,
        }
    }
}

impl From<TryFromIntError> for Status {
    #[inline]
    fn from(_: TryFromIntError) -> Self {
        Self::BAD_ARGUMENT
    }
}

/// How far a packet function got in one turn. Until it is done, it gets another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Turn {
    /// It is finished.
    Done,
    /// It did some work, and has more to do at once.
    Progress,
    /// It could do nothing: it waits for hardware, another party or a deadline.
    Waiting,
}
