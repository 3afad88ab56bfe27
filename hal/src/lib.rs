//! A hardware abstraction layer for AMD AI Engine arrays. It needs no `std` and no allocator.
//!
//! | To | Start at |
//! |---|---|
//! | program cores, locks, DMAs and switches | [`tile`], over a [`bus`] |
//! | save those accesses and run them later | [`txn`] |
//! | load a core's program | [`elf`] |
//! | allocate memory that a device shares | [`mem`] |
//! | send packets to a command processor | [`aql`] |
//! | cut loops and images into transfers | [`pattern`], [`image`] |
//!
//! One driver works on any bus. Here it is a recorder; in firmware it would be [`bus::Mmio`].
//!
//! ```
//! use aie_hal::tile::{Array, Port, Xcvc1902};
//! use aie_hal::txn::{Recorder, Target, Transaction, Version};
//! use aie_hal::{Bytes, Col, Row, TileId};
//!
//! let mut space = [0; 256];
//! let array = Array::new(Xcvc1902, Recorder::new(&mut space[..], Version::Compact, Target::XCVC1902));
//! let tile = array.tile(TileId::new(Col(6), Row(1)))?;
//! tile.switch().connect(Port::south(0), Port::dma(0))?;
//! tile.data_memory()?.write_word(Bytes(0x100), 42)?;
//!
//! // A mistake is an error that names the tile, and touches no register.
//! let mistake = tile.lock(16).unwrap_err();
//! assert_eq!(mistake.to_string(), "tile (6, 1): lock is 16, outside 0..=15");
//!
//! let recorded = array.into_bus().finish()?;
//! assert_eq!(Transaction::parse(&*recorded)?.header().ops, 3);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` | growing tables and recorders, and locks that sleep instead of spinning |
//! | `hsa` | pools, queues and signals over an HSA runtime |
//! | `defmt` | `defmt::Format` on the plain types |

#![no_std]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod aql;
pub mod bus;
pub mod elf;
#[cfg(feature = "hsa")]
pub mod hsa;
pub mod image;
mod lock;
pub mod mem;
pub mod pattern;
pub mod storage;
pub mod tile;
pub mod txn;
mod units;
pub mod wait;

pub use units::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId, Words};
