//! Transactions: register accesses saved as a stream of bytes, to be run later or elsewhere.
//!
//! A [`Recorder`] is a [`Bus`](crate::bus::Bus), so any tile driver can write a stream. A
//! [`Transaction`] reads one, from a slice or from shared memory, and replays it onto any bus.
//! The formats are those of AMD's aie-rt and mlir-aie, and are [laid out below](#layout).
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
//!
//! Every error carries the byte offset of the header field or operation at fault.
//! [`Transaction::step`] checks each operation again as it runs, so a stream that changes after it
//! was checked still cannot reach outside its columns.
//!
//! # Layout
//!
//! Integers are little-endian. `name@offset:size` places a field, in bytes. Other bytes are zero.
//!
//! The header has 16 bytes: major@0:1, minor@1:1, family@2:1 (1 AIE1, 2 AIE2 Versal, 3 NPU1, and 4,
//! 8 or 9 NPU2), rows@3:1, columns@4:1, memory-tile rows@5:1, operations@8:4 and total size@12:4.
//! Each operation starts with its opcode.
//!
//! | Opcode | `Op` | Version 0.1 (`Original`) | Version 1.0 (`Compact`) |
//! |---|---|---|---|
//! | 0 | `Write` | address@8:8, value@16:4, size@20:4 | address@4:4, value@8:4 |
//! | 1 | `BlockWrite` | address@8:4, size@12:4, words | address@4:4, size@8:4, words |
//! | 3 | `MaskedWrite` | address@8:8, value@16:4, mask@20:4, size@24:4 (28 or 32) | address@4:4, value@8:4, mask@12:4 |
//! | 4, 7 | `Poll`, sleeping or busy | as opcode 3 | as opcode 3 |
//! | 5 | `NoOp` | 4 bytes | same |
//! | 6 | `Preempt` | level@1:1; 4 bytes | same |
//! | 8 | `LoadPdi` | id@2:2, size@4:4, address@8:8 | same |
//! | 128 | `Sync` | size@4:4, direction@8:1, row@9:1, column@10:1, rows@13:1, columns@14:1, channel@15:1 | same |
//! | 129 | `Patch` | size@4:4 (48), register@24:8, argument@32:8, offset@40:8 | same |
//! | 130 to 255 | `Custom` | size@4:4, payload | same |
//!
//! A patch of 24 bytes (register@8:4, argument@12:1, offset@16:8) is read but never written. Other
//! opcodes are refused.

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
