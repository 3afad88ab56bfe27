//! The host side of an AMD AI Engine board, real or virtual.
//!
//! A [`Device`] has a [`Pool`] of [`Buffer`]s. A [`Program`] comes from a file or from a
//! [`graph`], and loading it gives a [`Design`]. A [`Job`] streams buffers through the design's
//! ports, and a job that misses its deadline fails with a [`Diagnosis`].
//!
//! ```
//! use std::time::Duration;
//!
//! use aie_runtime::{Bytes, Col, Device, Program};
//!
//! let device = Device::from_env()?; // `AIE_DEVICE`, or else the virtual VCK5000
//! let design = device.load(&Program::pass_through(Col(6), 2, Bytes(16))?)?;
//!
//! let input = device.pool().copy_from(&[1u32, 2, 3, 4])?;
//! let output = device.pool().zeroed::<u32>(4)?;
//! let job = design.submit([input.to(design.port("in")?), output.from(design.port("out")?)])?;
//! let [_, output] = job.wait(Duration::from_secs(10))?;
//! assert_eq!(output.to_vec()?, [1, 2, 3, 4]);
//! # Ok::<(), aie_runtime::Error>(())
//! ```

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod backend;
mod buffer;
#[cfg(feature = "virtual")]
mod debugger;
mod design;
mod device;
mod diagnosis;
pub mod doctor;
mod error;
#[cfg(target_os = "linux")]
pub mod external;
mod failure;
#[cfg(unix)]
mod file_limit;
#[doc(hidden)]
pub mod fuzzing;
pub mod image;
mod job;
mod memory;
pub mod ops;
mod queue;
#[doc(hidden)]
pub mod raw;
mod run;
mod sched;
pub mod selftest;
#[cfg(unix)]
pub mod storage;
mod sync;
mod tensor;
mod trace;
mod transfer;

pub use aie_hal as hal;
pub use aie_hal::aql::Status;
pub use aie_hal::pattern::Pattern;
pub use aie_hal::{Bytes, Col, DeviceAddr, HostAddr, Row, TileId};
pub use aie_program as program;
pub use aie_program::{OutputFile, Program, graph};
pub use backend::{Counts, Firmware, Info};
pub use buffer::{Argument, Buffer, Pool};
pub use design::{Design, Global, PreparedJob};
pub use device::{Device, Registers};
pub use diagnosis::{Diagnosis, Finding, Snapshot};
pub use error::{Error, Result};
pub use job::{Job, JobError, ShimPort, Transfer, Transfers};
pub use queue::{Event, Queue, Reply, Trigger};
pub use run::Run;
pub use tensor::{Shape, Tensor};
pub use trace::Trace;
#[cfg(feature = "virtual")]
pub use {
    aie_virtual as virtual_board,
    debugger::{Debugger, Halt},
    device::simulated::profile_json,
};

/// The language of kernels: `#[kernel]`, vectors and a library. `docs/kernels.md` is the guide.
pub mod kernel {
    pub use aie_kernel::*;
    // The same attribute, whose code names this crate.
    #[doc(inline)]
    pub use aie_kernel::runtime_kernel as kernel;
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Device, Design, Run, Tensor, Shape)>();
};
