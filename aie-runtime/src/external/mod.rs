//! Memory and semaphores shared with other processes, through file descriptors. Linux only.
//!
//! A peer writes a frame and signals; the device takes it from there:
//!
//! ```
//! use std::os::fd::AsFd;
//! use std::time::Duration;
//!
//! use aie_runtime::external::{ExternalMemory, Semaphore};
//! use aie_runtime::{Bytes, Device};
//!
//! let device = Device::from_env()?;
//! let memory = ExternalMemory::create(&device, Bytes(4096))?;
//! let (frame, ready) = (memory.map::<u8>(Bytes(0), 4)?, Semaphore::timeline()?);
//!
//! let queue = device.queue();
//! let arrived = queue.wait_semaphore(&ready, 1, Duration::from_secs(5))?;
//! queue.after([&arrived])?.acquire(&frame)?;
//!
//! // The peer, which would be another process.
//! let file = std::fs::File::from(memory.as_fd().try_clone_to_owned()?);
//! std::os::unix::fs::FileExt::write_all_at(&file, b"ping", 0)?;
//! ready.signal(1)?;
//!
//! assert_eq!(frame.buffer().to_vec()?, b"ping");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod file;
mod memory;
mod queue;
mod semaphore;

pub use error::ExternalError;
pub use memory::{ExternalBuffer, ExternalMemory};
pub use semaphore::Semaphore;
