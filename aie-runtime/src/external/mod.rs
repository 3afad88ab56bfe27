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
//!
//! An acquire follows the earlier waits on its queue, and a signal follows the earlier publishes.
//! With an `after`, they follow only its events. The device's thread carries these operations out,
//! and looks at least once a millisecond.
//!
//! # Memory
//!
//! | Descriptor | Reached through | Zero-copy |
//! |---|---|---|
//! | A writable memfd with `F_SEAL_SHRINK` | a mapping | where the device reaches host memory (`virtual:vck5000,host-window`), at offsets that are multiples of 16 |
//! | Any other memfd, or a regular file | `pread` and `pwrite` | no: staged in the pool |
//! | A dma-buf | a mapping, between `DMA_BUF_IOCTL_SYNC` calls | no: staged in the pool |
//!
//! Only a file that cannot shrink is mapped, so a peer cannot raise `SIGBUS` in this process. The
//! runtime never seals or resizes an imported file. [`ExternalMemory::create`] makes a sealed memfd
//! to hand out. The memory is released once its handle, its buffers and their operations are gone.
//!
//! A read-only descriptor can be acquired but not published. Dma-bufs have been tested with Linux's
//! `vgem`, whose buffers need no cache maintenance, and with no GPU.
//!
//! # Semaphores
//!
//! | Kind | Descriptor | A peer signals by | A peer waits by |
//! |---|---|---|---|
//! | Binary | an eventfd | writing 1 | reading |
//! | Timeline | a memfd with `F_SEAL_SHRINK`, whose first 8 bytes are a `u64` that only rises | storing a higher value | polling, or `FUTEX_WAIT` on the low 32 bits |
//!
//! The signals of a binary semaphore do not add up. Each ends the oldest wait in this process.
//!
//! # Failures
//!
//! | Cause | Result |
//! |---|---|
//! | The descriptor is of another kind, or too short | `ExternalError::WrongKind` or `TooShort`, at the import |
//! | The file shrinks later | `map` gives `TooShort`; `acquire` and `publish` fail with `BAD_LENGTH` |
//! | The peer dies or stays silent | the wait fails with `TIMEOUT` at its deadline, and so does the work behind it |
//! | Work before a signal fails | the semaphore is not signalled, so the peer needs a deadline too |

mod error;
mod file;
mod memory;
mod queue;
mod semaphore;

pub use error::ExternalError;
pub use memory::{ExternalBuffer, ExternalMemory};
pub use semaphore::Semaphore;
