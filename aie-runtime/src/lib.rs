//! The host side of an AI Engine board.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod backend;
mod design;
mod device;
mod diagnosis;
pub mod doctor;
mod error;
#[cfg(target_os = "linux")]
pub mod external;
pub mod graph;
pub mod image;
mod input;
mod job;
mod memory;
mod output;
pub mod program;
mod queue;
mod run;
pub mod selftest;
#[cfg(unix)]
pub mod storage;
mod sync;
mod tensor;
mod trace;
mod transfer;

pub use aie_hal as hal;
pub use aie_hal::pattern::Pattern;
pub use aie_hal::{Bytes, Col, Row, TileId};
#[cfg(feature = "virtual")]
pub use aie_virtual as virtual_board;
pub use design::{Argument, Design, Global};
#[doc(hidden)]
pub use device::raw;
pub use device::{Counts, Device, Firmware, Info, Recording, Registers};
pub use diagnosis::{Diagnosis, Finding, Snapshot};
pub use error::{Error, Result};
pub use job::{Job, JobError, ShimPort, Transfer, Transfers};
pub use memory::{Buffer, Pool};
pub use program::Program;
pub use queue::{Event, Queue, Trigger};
pub use run::Run;
pub use tensor::{Shape, Tensor};
pub use trace::Trace;
