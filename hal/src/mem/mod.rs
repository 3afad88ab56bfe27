//! Memory that a device shares with us: views of it, pools that hand it out, and typed buffers.
//!
//! A [`Pool`] hands out memory, a [`Buffer`] owns a piece of it, and
//! [`Buffer::device_address`] asks the command processor where DMA engines find that piece.
//! All of it runs without `std` or an allocator:
//!
//! ```
//! use aie_hal::aql::{Caller, MappedQueue, PoolSignal, Ring, bram};
//! use aie_hal::mem::{Buffer, FixedTable, MappedPool, View};
//! # use aie_hal::wait::{Expired, Wait};
//! # #[repr(align(4096))]
//! # struct Pages<const N: usize>([u8; N]);
//! # let (mut bar0, mut bar2) = (Pages([0; 0x4000]), Pages([0; bram::SIZE]));
//! # let (dram, control) = (View::from_mut(&mut bar0.0), View::from_mut(&mut bar2.0));
//! # control.store(bram::doorbell(1), u64::MAX)?;
//! # /// Plays the command processor whenever the host pauses.
//! # struct Agent<'a>(View<'a>, View<'a>);
//! # impl Wait for Agent<'_> {
//! #     fn pause(&mut self) -> Result<(), Expired> {
//! #         let Self(dram, control) = self;
//! #         let heap: u64 = control.load(bram::csr::heap(1)).unwrap();
//! #         let word = |n: usize| control.load::<u64>(bram::ring(1) + 8 * n).unwrap() - heap;
//! #         control.store(bram::ring(1) + 8, bram::DRAM_BASE.0 + word(2)).unwrap();
//! #         dram.store(word(7) as usize + bram::signal::VALUE, 0i64).unwrap();
//! #         Ok(())
//! #     }
//! # }
//! # let mut deadline = Agent(dram, control);
//! // `dram` and `control` are views of the board's two BARs.
//! let pool = MappedPool::<FixedTable<32>>::new(dram);
//! let ring = Ring::new(MappedQueue::open(control, dram, 1)?)?;
//! let mut caller = Caller::new(&ring, PoolSignal::new(&pool, 0)?);
//!
//! let samples = Buffer::from_slice(&pool, &[1u32, 2, 3, 4])?;
//! samples.sync_for_device();
//! let address = samples.device_address(&mut caller, &mut deadline)?;
//! assert_eq!(address.0, 0x8_0000_0040);
//!
//! // The pool remembers the answer, so this sends no packet.
//! let third = samples.slice(2..)?.device_address(&mut caller, &mut deadline)?;
//! assert_eq!(third.0, address.0 + 8);
//! assert_eq!(ring.counts().packets, 1);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! The `hsa` feature offers the same over an HSA runtime.

mod allocator;
mod buffer;
mod mapped;
mod pool;
mod ram;
mod table;
mod translation;
mod view;

pub use buffer::{Buffer, Element, PoolRef, Slice};
pub use mapped::MappedPool;
pub use pool::{Block, Pool, PoolError, PoolStats};
#[cfg(any(test, feature = "std"))]
pub use table::GrowingTable;
pub use table::{FixedTable, Table};
pub use translation::Translation;
pub use view::{AccessError, Scalar, View, fence};
