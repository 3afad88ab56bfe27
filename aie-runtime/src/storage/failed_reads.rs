//! A batch that is not exact succeeds though a read has failed. Its bytes must not pass for data.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::aql::Status;
use aie_hal::storage::{Outcome, Request};
use zerocopy::IntoBytes;

use crate::Result;
use crate::backend::{Context, Report, Step, Stopped, Work};
use crate::failure::Failure;
use crate::memory::{FailedWrite, Scratch, Use};

/// A batch's work, which ends by marking the bytes of each read that met an error as unreadable.
pub(super) struct MarkFailedReads {
    batch: Box<dyn Work>,
    /// It starts with the outcomes.
    tables: Arc<Scratch<u8>>,
    payload: Use,
    /// The bytes of the payload that each request reads into.
    targets: Vec<Range<u64>>,
    has_started: bool,
    is_done: bool,
}

impl MarkFailedReads {
    pub(super) fn new(
        batch: Box<dyn Work>,
        tables: Arc<Scratch<u8>>,
        payload: Use,
        requests: &[Request],
    ) -> Self {
        let target = |&Request { operation, payload_offset: start, length, .. }: &Request| {
            start..start + if operation == Request::READ { length.into() } else { 0 }
        };
        let targets = requests.iter().map(target).collect();
        Self { batch, tables, payload, targets, has_started: false, is_done: false }
    }

    fn mark(&self) -> Result<()> {
        let mut outcomes = vec![Outcome::NOT_STARTED; self.targets.len()];
        self.tables.sync_for_cpu();
        self.tables.read(0, outcomes.as_mut_bytes())?;
        for (n, (outcome, target)) in outcomes.iter().zip(&self.targets).enumerate() {
            let Some(Err(errno)) = outcome.result().filter(|_| !target.is_empty()) else {
                continue;
            };
            let operation = format!("request {n} of the storage batch");
            let cause = std::io::Error::from_raw_os_error(errno);
            let failure = Failure::new(Status::IO_FAILED, format!("{operation}: {cause}"));
            let run = (Bytes(target.start), Bytes(target.end - target.start));
            let bytes = self.payload.clone().only(Bytes(0), move || [run].into_iter().collect());
            bytes.mark_failed(&Arc::new(FailedWrite { operation, failure }));
        }
        Ok(())
    }
}

impl Work for MarkFailedReads {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        let step = if self.is_done { Step::Done } else { self.batch.step(context)? };
        let had_started = self.has_started;
        (self.has_started, self.is_done) =
            (had_started || step != Step::Blocked, step == Step::Done);
        match step {
            Step::Done if had_started => self.mark().map(|()| step),
            // After its first step the scheduler clears the marks under what an operation writes.
            Step::Done => Ok(Step::Advanced),
            _ => Ok(step),
        }
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        self.batch.stop(context)
    }

    fn needs_ring(&self) -> bool {
        self.batch.needs_ring()
    }

    fn report(&self, context: &Context<'_>) -> Report {
        self.batch.report(context)
    }
}
