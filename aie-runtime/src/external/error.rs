//! What can go wrong with a shared descriptor.

use std::io;
use std::time::Duration;

use aie_hal::Bytes;
use aie_hal::aql::Status;

/// Why a shared descriptor was refused or let an operation down.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExternalError {
    /// The descriptor is of another kind.
    #[error("the descriptor is not {expected}")]
    #[non_exhaustive]
    WrongKind {
        /// What would do.
        expected: &'static str,
    },
    /// The file is shorter than what is imported, or has shrunk since.
    #[error("the descriptor's file holds {size}, but {needed} are imported")]
    #[non_exhaustive]
    TooShort {
        /// The size of the import.
        needed: Bytes,
        /// The size of the file now.
        size: Bytes,
    },
    /// A range is empty, or does not lie within the import.
    #[error("{len} at offset {} are not a range of the {size} imported", offset.0)]
    #[non_exhaustive]
    Range {
        /// Where it starts.
        offset: Bytes,
        /// Its size.
        len: Bytes,
        /// The size of the import.
        size: Bytes,
    },
    /// A semaphore was not signalled in time.
    #[error("the semaphore {} after {waited:.1?}; its peer may have died", awaited(*timeline))]
    #[non_exhaustive]
    Timeout {
        /// How long the wait lasted.
        waited: Duration,
        /// For a timeline, the value that it had reached and the value waited for.
        timeline: Option<(u64, u64)>,
    },
    /// Something was published to a descriptor that is not open for writing.
    #[error("the shared descriptor is read-only")]
    ReadOnly,
    /// The operating system refused.
    #[error("cannot {action} the shared descriptor: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// The refusal.
        cause: io::Error,
    },
}

fn awaited(timeline: Option<(u64, u64)>) -> String {
    match timeline {
        Some((reached, wanted)) => format!("was at {reached}, not {wanted},"),
        None => "had not been signalled".into(),
    }
}

impl ExternalError {
    pub(super) fn io<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io { action, cause: cause.into() }
    }

    /// The code for a queued operation that fails with this.
    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Timeout { .. } => Status::TIMEOUT,
            Self::TooShort { .. } => Status::BAD_LENGTH,
            _ => Status::DEVICE_FAULT,
        }
    }
}
