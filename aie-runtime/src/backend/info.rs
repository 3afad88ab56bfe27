//! What a device is.

use std::fmt;

use aie_hal::aql::command::Features;
use aie_hal::tile::Description;

/// A device's identity and capabilities.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The name that opens it.
    pub name: String,
    /// Its array.
    pub chip: &'static Description,
    /// What runs on its command processor.
    pub firmware: Firmware,
    /// What that firmware offers beyond the vendor's.
    pub features: Features,
    /// How many of the board's queues this process uses. An NPU has none, and takes no packets.
    pub queues: usize,
    /// The chip's serial number, if the backend can read it.
    pub serial: Option<u128>,
    /// Whether it is a virtual device that tells of misuse. On any other, `Device::incidents` is
    /// always empty and proves nothing.
    pub records_incidents: bool,
    /// Whether a packet that waits for ever can be cancelled.
    pub can_cancel: bool,
    /// Whether the pool is the device's own memory, and not the host's.
    pub has_own_memory: bool,
    /// Whether its last owner crashed, so that opening it has reset the array.
    pub follows_crash: bool,
}

/// What runs on a command processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Firmware {
    /// The vendor's, which has no error path. The runtime keeps to what is safe there.
    Stock,
    /// `aie-firmware`.
    #[non_exhaustive]
    Native {
        /// Major, minor and patch.
        version: [u16; 3],
        /// The id that the board gave this build.
        build: u64,
    },
    /// An NPU's own, which runs instruction streams and no packets.
    #[non_exhaustive]
    Npu {
        /// Major, minor, patch and build. The virtual NPU has none.
        version: Option<[u32; 4]>,
    },
}

impl fmt::Display for Firmware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Stock => f.write_str("stock"),
            Self::Npu { version: None } => f.write_str("modelled NPU firmware"),
            Self::Npu { version: Some([major, minor, patch, build]) } => {
                write!(f, "NPU firmware {major}.{minor}.{patch}.{build}")
            }
            Self::Native { version: [major, minor, patch], build } => {
                write!(f, "aie-firmware {major}.{minor}.{patch}, build {build:016x}")
            }
        }
    }
}

/// What a [`Device`](crate::Device) has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// AQL packets.
    pub packets: u64,
    /// Doorbell writes.
    pub doorbells: u64,
    /// Bytes of buffers that were flushed from the host's caches, for an NPU that does not snoop.
    pub flushed_bytes: u64,
}
