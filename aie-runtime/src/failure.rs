//! Why an operation failed, in a form that everything which fails with it can share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::Status;

use crate::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Failure(Arc<Reason>);

#[derive(Clone, Debug)]
struct Reason {
    status: Status,
    detail: Option<String>,
    cause: Option<Arc<Error>>,
    is_passed_on: bool,
    /// Whether the user has been told of it, through any of the operations that it failed.
    is_reported: Arc<AtomicBool>,
}

impl Failure {
    pub(crate) fn new(status: Status, detail: impl Into<String>) -> Self {
        Self::first(status, Some(detail.into()), None)
    }

    fn first(status: Status, detail: Option<String>, cause: Option<Arc<Error>>) -> Self {
        let (is_passed_on, is_reported) = Default::default();
        Self(Arc::new(Reason { status, detail, cause, is_passed_on, is_reported }))
    }

    pub(crate) fn status(&self) -> Status {
        self.0.status
    }

    /// The failure of a job that was ordered behind, or fed by, the job that failed with this.
    pub(crate) fn passed_on(&self, relation: &str) -> Self {
        // Along a chain of jobs, only the first link is told.
        if self.0.is_passed_on {
            return self.clone();
        }
        let is_cancelled = self.status() == Status::CANCELLED;
        let status = if is_cancelled { Status::CANCELLED } else { Status::ABORTED };
        let detail = Some(format!("{relation} failed: {}", self.describe()));
        Self(Arc::new(Reason { status, detail, is_passed_on: true, ..Reason::clone(&self.0) }))
    }

    pub(crate) fn describe(&self) -> String {
        crate::error::describe(self.0.status, &self.0.detail, &self.0.cause)
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.0.is_reported.load(Relaxed)
    }

    /// The error that tells the user that `operation` failed with this.
    pub(crate) fn report(&self, operation: &str) -> Error {
        self.0.is_reported.store(true, Relaxed);
        let Reason { status, detail, cause, .. } = Reason::clone(&self.0);
        Error::Failed { operation: operation.into(), status, detail, cause }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self::first(status, None, None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed { status, detail, cause, .. } => Self::first(status, detail, cause),
            error => Self::first(error.nearest_status(), None, Some(Arc::new(error))),
        }
    }
}
