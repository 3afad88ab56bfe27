//! What can go wrong on the host.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use aie_hal::aql::{CallError, QueueError, Status};
use aie_hal::mem::{AccessError, PoolError};

use crate::diagnosis::Diagnosis;

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a runtime call failed.
///
/// `Debug` prints the same message as `Display`, since that is what `unwrap` shows, and `?` in
/// `main` or in a test.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a device's name.
    #[error("{name:?} does not name a device: {reason}")]
    #[non_exhaustive]
    DeviceName {
        /// The text.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// The device is not there, or is not what its name says.
    #[error("cannot open {device}: {reason}")]
    #[non_exhaustive]
    Open {
        /// The device's name.
        device: String,
        /// What was found instead.
        reason: String,
    },
    /// Another user holds the device.
    #[error("{device} is in use{}: a board serves one process at a time", holder.as_ref().map(|it| format!(" by {it}")).unwrap_or_default())]
    #[non_exhaustive]
    Busy {
        /// The device's name.
        device: String,
        /// The process that holds it, if the system tells.
        holder: Option<String>,
    },
    /// The device stopped answering for good. Open it again once it is back.
    #[error("{device} is gone: {reason}")]
    #[non_exhaustive]
    Gone {
        /// The device's name.
        device: String,
        /// How that shows.
        reason: &'static str,
    },
    /// The firmware panicked or took a fault.
    #[error("firmware stopped: {report}")]
    #[non_exhaustive]
    FirmwareStopped {
        /// Its last words, with the location.
        report: String,
    },
    /// The operating system refused.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: String,
        /// The refusal.
        cause: io::Error,
    },
    /// This device cannot do that, by any route.
    #[error("{0}")]
    Unsupported(String),
    /// An argument was refused before anything was sent to the device.
    #[error("{0}")]
    Invalid(String),
    /// An operation ran and failed.
    #[error("{operation} failed: {}", describe(*status, detail, cause))]
    #[non_exhaustive]
    Failed {
        /// What it was.
        operation: String,
        /// The code that it completed with.
        status: Status,
        /// More than the code says, if more is known.
        detail: Option<String>,
        /// The error behind it, if the host found one.
        cause: Option<Arc<Error>>,
    },
    /// A failure has left a design to be loaded again, which loses something that later jobs would
    /// build on. They fail with this until [`Design::reload`](crate::Design::reload) is called.
    #[error(
        "{cause}; loading the design again loses {lost}, so jobs that need it fail until you call `Design::reload`, which also gives each parameter its first value"
    )]
    #[non_exhaustive]
    StateLost {
        /// What is lost, in the design's own names.
        lost: String,
        /// The failure.
        cause: Box<Error>,
    },
    /// A virtual device has seen a design do something that makes its results wrong.
    #[cfg(feature = "virtual")]
    #[error(transparent)]
    Incident(Box<aie_virtual::Incident>),
    /// An operation had not completed by its deadline, or never can.
    #[error("{operation} {}{}", overdue(*waited, diagnosis), diagnosis.indented())]
    #[non_exhaustive]
    Timeout {
        /// What it was.
        operation: String,
        /// How long the wait lasted.
        waited: Duration,
        /// Who waits for whom.
        diagnosis: Box<Diagnosis>,
    },
    /// The data was last written by an operation that failed, so it may be partial or stale.
    #[error("the buffer holds no valid data there: {operation} failed while writing it")]
    #[non_exhaustive]
    Incomplete {
        /// That operation.
        operation: String,
    },
    /// A program cannot be read, or does not fit the device.
    #[error(transparent)]
    Program(aie_program::ProgramError),
    /// A graph is wrong, or does not fit the device.
    #[error(transparent)]
    Graph(#[from] aie_program::graph::GraphError),
    /// Another loaded design has one of the columns that a program needs.
    #[error("the program needs columns {} to {}, and a loaded design has column {taken}; unload that, or choose other columns with `Program::at_column`", wanted.start(), wanted.end())]
    #[non_exhaustive]
    ColumnsInUse {
        /// The columns that it needs.
        wanted: std::ops::RangeInclusive<aie_hal::Col>,
        /// The first of them that is taken.
        taken: aie_hal::Col,
    },
    /// The guard word at the end of a core's stack has changed, so what lies beyond may have too.
    #[error("`{stack}` of tile {tile} has outgrown its {size}: its guard word was overwritten")]
    #[non_exhaustive]
    StackOverflow {
        /// The stack's name.
        stack: String,
        /// Where it is.
        tile: aie_hal::TileId,
        /// What the program reserves for it.
        size: aie_hal::Bytes,
    },
    /// A kernel has failed a check of its own, such as that of an index, and its core has stopped.
    #[error("kernel `{kernel}` on tile {tile} stopped: {message}")]
    #[non_exhaustive]
    KernelFailed {
        /// The kernel's name.
        kernel: String,
        /// Where it runs.
        tile: aie_hal::TileId,
        /// What failed, and where in the source if its compiler says.
        message: String,
    },
    /// The pool gave no memory.
    #[error(transparent)]
    Pool(#[from] PoolError),
    /// An access lies outside its buffer.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// A queue took no packet.
    #[error(transparent)]
    Queue(#[from] QueueError),
    /// The command processor gave no usable answer.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A transaction stream is malformed, or does not fit the device.
    #[error(transparent)]
    Transaction(#[from] aie_hal::txn::Error),
    /// An access pattern is not valid, or the DMA engine cannot follow it.
    #[error(transparent)]
    Pattern(#[from] aie_hal::pattern::PatternError),
    /// A register could not be reached.
    #[error(transparent)]
    Bus(#[from] aie_hal::bus::BusError),
    /// An image operation was refused.
    #[error(transparent)]
    Image(#[from] crate::image::ImageError),
    /// An image format is not supported.
    #[error(transparent)]
    Format(#[from] crate::image::ParseFormatError),
    /// A shared descriptor was refused.
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    External(#[from] crate::external::ExternalError),
    /// A tile driver refused.
    #[error(transparent)]
    Tile(#[from] aie_hal::tile::Error),
}

impl Error {
    /// For `map_err`: `action` reads on from "cannot".
    pub(crate) fn io<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Self {
        |cause| Self::Io { action: action.into(), cause: cause.into() }
    }

    pub(crate) fn failed(operation: impl Into<String>, status: Status) -> Self {
        Self::Failed { operation: operation.into(), status, detail: None, cause: None }
    }

    pub(crate) fn failed_with(operation: &str, status: Status, detail: impl Into<String>) -> Self {
        Self::Failed {
            operation: operation.into(),
            status,
            detail: Some(detail.into()),
            cause: None,
        }
    }

    /// The error for a call that the command processor has not answered.
    pub(crate) fn unanswered(operation: &str, waited: Duration) -> Self {
        Self::Timeout {
            operation: operation.into(),
            waited,
            diagnosis: Diagnosis::unanswered().into(),
        }
    }

    pub(crate) fn timed_out(operation: &str, waited: Duration, cause: &str) -> Self {
        let diagnosis = Diagnosis::stating(cause).into();
        Self::Timeout { operation: operation.into(), waited, diagnosis }
    }

    pub(crate) fn read_only() -> Self {
        Self::Unsupported(
            "an observer can only look; to change anything, open the device with `Device::open`"
                .into(),
        )
    }

    /// The code for an operation that fails with this.
    pub(crate) fn nearest_status(&self) -> Status {
        match self {
            Self::Failed { status, .. } => *status,
            Self::Timeout { .. } => Status::TIMEOUT,
            Self::StackOverflow { .. } => Status::STACK_OVERFLOW,
            #[cfg(target_os = "linux")]
            Self::External(error) => error.status(),
            _ => Status::DEVICE_FAULT,
        }
    }

    /// Who waits for whom, if this is a [`Timeout`](Self::Timeout).
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        match self {
            Self::Timeout { diagnosis, .. } => Some(diagnosis),
            _ => None,
        }
    }

    /// The code that the operation completed with, if it [`Failed`](Self::Failed).
    pub fn status(&self) -> Option<Status> {
        match *self {
            Self::Failed { status, .. } => Some(status),
            _ => None,
        }
    }
}

impl From<aie_program::ProgramError> for Error {
    fn from(error: aie_program::ProgramError) -> Self {
        match error {
            aie_program::ProgramError::Unsupported(reason) => Self::Unsupported(reason),
            other => Self::Program(other),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The most that is known of a failure.
pub(crate) fn describe(
    status: Status,
    detail: &Option<String>,
    cause: &Option<Arc<Error>>,
) -> String {
    detail.clone().or(cause.as_ref().map(Arc::to_string)).unwrap_or_else(|| status.to_string())
}

fn overdue(waited: Duration, diagnosis: &Diagnosis) -> String {
    if diagnosis.is_deadlock() {
        "can never complete".into()
    } else {
        format!("did not complete within {waited:.1?}")
    }
}
