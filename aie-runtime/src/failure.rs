//! Why an operation failed, in a form that everything which fails with it can share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::Status;

use crate::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    detail: Option<String>,
    cause: Option<Arc<Error>>,
    is_passed_on: bool,
    /// Whether the user has been told of it, through any of the operations that it failed.
    is_reported: Arc<AtomicBool>,
}

impl Failure {
    pub(crate) fn new(status: Status, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..status.into() }
    }

    /// The failure of a job that was ordered behind, or fed by, the job that failed with this.
    pub(crate) fn passed_on(&self, relation: &str) -> Self {
        let status = if self.status == Status::CANCELLED { self.status } else { Status::ABORTED };
        // Along a chain of jobs, only the first link is told.
        let detail = match self.is_passed_on {
            true => self.detail.clone(),
            false => Some(format!("{relation} failed: {}", self.describe())),
        };
        Self { status, detail, is_passed_on: true, ..self.clone() }
    }

    pub(crate) fn describe(&self) -> String {
        crate::error::describe(self.status, &self.detail, &self.cause)
    }

    pub(crate) fn is_reported(&self) -> bool {
        self.is_reported.load(Relaxed)
    }

    /// The error that tells the user that `operation` failed with this.
    pub(crate) fn report(&self, operation: &str) -> Error {
        self.is_reported.store(true, Relaxed);
        let Self { status, detail, cause, .. } = self.clone();
        Error::Failed { operation: operation.into(), status, detail, cause }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self { status, detail: None, cause: None, is_passed_on: false, is_reported: Arc::default() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed { status, detail, cause, .. } => Self { detail, cause, ..status.into() },
            error => {
                let status = error.nearest_status();
                Self { cause: Some(Arc::new(error)), ..status.into() }
            }
        }
    }
}
