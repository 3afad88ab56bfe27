//! Transactions: register accesses saved as a stream of bytes, to be run later or elsewhere.
//!
//! A [`Recorder`] is a [`Bus`](crate::bus::Bus), so any tile driver can write a stream. A
//! [`Transaction`] reads one, from a slice or from shared memory, and replays it onto any bus.
//! The formats are those of AMD's aie-rt and mlir-aie; `docs/transactions.md` lays them out.
//!
//! ```
//! use aie_hal::bus::Bus;
//! use aie_hal::txn::{Op, Recorder, Target, Transaction, Version};
//! use aie_hal::wait::NoWait;
//! use aie_hal::{Col, RegAddr};
//!
//! let mut first = [0; 64];
//! let recorder = Recorder::new(&mut first[..], Version::Compact, Target::NPU1.with_columns(1));
//! recorder.write(RegAddr(0x0023_2000), 1)?;
//! let recorded = Transaction::parse(&*recorder.finish()?)?;
//!
//! // Replay it two columns further east, here onto a second recorder.
//! let mut second = [0; 64];
//! let recorder = Recorder::new(&mut second[..], Version::Original, Target::NPU1);
//! recorded.replay(&recorder, Col(2), NoWait)?;
//! let moved = Transaction::parse(&*recorder.finish()?)?;
//! assert_eq!(moved.ops().next(), Some(Ok(Op::Write { address: RegAddr(0x0423_2000), value: 1 })));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod control;
mod error;
mod header;
mod op;
mod read;
mod record;
mod replay;
mod source;
mod token;

pub use error::{Error, ErrorKind};
pub use header::{APERTURE, Family, Header, TRANSLATED_BUFFERS, Target, Version};
pub use op::{Op, TokenSync};
pub use read::{Cursor, Transaction};
pub use record::{Recorder, Sink};
pub use replay::Step;
pub use source::{Payload, Source};
