//! Submitting a batch, and reading its results.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use aie_hal::aql::Status;
use aie_hal::aql::Turn;
use aie_hal::aql::command::{Command, Features, StorageBatch};
use aie_hal::storage::{self as hal, Outcome, Request};
use aie_hal::{Bytes, HostAddr};
use zerocopy::IntoBytes;

use super::Storage;
use super::failed_reads::MarkFailedReads;
use super::session::{Lease, Session, within};
use crate::backend::{Context, Step, Work};
use crate::memory::{Scratch, Use};
use crate::sched::Operation;
use crate::{Buffer, Diagnosis, Error, Event, Queue, Result};

/// A batch that touches more separate ranges of the payload is ordered as using all between them.
const MAX_RANGES: usize = 16;

/// A submitted batch of requests. Dropping it does not stop them.
pub struct Batch {
    event: Event,
    tables: Arc<Scratch<u8>>,
    count: usize,
}

impl Batch {
    /// The batch's completion, to order other operations after it or to cancel it.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Waits for the batch, and returns its [`results`](Self::results).
    ///
    /// # Errors
    /// [`Error::Timeout`], after which the batch is still under way. [`Error::Failed`] if it was
    /// cancelled or aborted, or if it is exact and a request fell short, which the error names.
    pub fn wait(&self, timeout: Duration) -> Result<Vec<io::Result<usize>>> {
        match self.event.wait(timeout) {
            Err(Error::Failed { operation, status: status @ Status::IO_FAILED, detail, cause }) => {
                Err(Error::Failed {
                    operation,
                    status,
                    detail: self.shortfall()?.or(detail),
                    cause,
                })
            }
            Err(Error::Timeout { operation, waited, diagnosis })
                if diagnosis.findings().is_empty() =>
            {
                let diagnosis = Box::new(Diagnosis::stating(&self.backlog()?));
                Err(Error::Timeout { operation, waited, diagnosis })
            }
            ended => ended.and_then(|()| self.results()),
        }
    }

    /// For each request, the bytes that it moved or the operating system's error.
    ///
    /// A request that the device has not seen complete gives [`io::ErrorKind::Interrupted`]. If the
    /// batch was cancelled, it may have moved any part of its bytes.
    ///
    /// # Errors
    /// If the outcomes cannot be read from the device.
    pub fn results(&self) -> Result<Vec<io::Result<usize>>> {
        let result = |outcome: Outcome| match outcome.result() {
            Some(Ok(bytes)) => Ok(bytes.0 as usize),
            Some(Err(errno)) => Err(io::Error::from_raw_os_error(errno)),
            None => {
                Err(io::Error::new(io::ErrorKind::Interrupted, "the request has not completed"))
            }
        };
        Ok(self.outcomes()?.into_iter().map(result).collect())
    }

    fn outcomes(&self) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::NOT_STARTED; self.count];
        self.tables.sync_for_cpu();
        self.tables.read(0, outcomes.as_mut_bytes())?;
        self.event.device.check_health().map(|()| outcomes)
    }

    /// Describes how far the batch has got.
    fn backlog(&self) -> Result<String> {
        let outcomes = self.outcomes()?;
        let [unsent, in_flight] = [Outcome::NOT_STARTED, Outcome::IN_FLIGHT]
            .map(|state| outcomes.iter().filter(|&&outcome| outcome == state).count());
        Ok(format!(
            "of its {} requests, {in_flight} are with the operating system and {unsent} are unsent",
            self.count
        ))
    }

    /// Describes the first request that completed without moving all its bytes.
    fn shortfall(&self) -> Result<Option<String>> {
        let mut requests = vec![Request::read(0, 0, 0, 0); self.count];
        self.tables.read(requests_offset(self.count), requests.as_mut_bytes())?;
        Ok(self.results()?.into_iter().zip(requests).enumerate().find_map(
            |(n, (result, request))| {
                let Request { file, file_offset, length, operation, .. } = request;
                let cause = match result {
                    Ok(done) if done != length as usize => format!("only {done} bytes were moved"),
                    Err(cause) if cause.raw_os_error().is_some() => cause.to_string(),
                    _ => return None,
                };
                let verb = if operation == Request::READ { "read" } else { "write" };
                Some(format!(
                    "request {n}, to {verb} {length} bytes at {file_offset} of file {file}: {cause}"
                ))
            },
        ))
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("requests", &self.count).field("event", &self.event).finish()
    }
}

/// The requests follow the outcomes, on a cache line of their own.
fn requests_offset(count: usize) -> usize {
    (count * size_of::<Outcome>()).next_multiple_of(64)
}

pub(super) fn submit(
    storage: &Storage,
    queue: &Queue,
    requests: &[Request],
    exact: bool,
) -> Result<Batch> {
    let Storage { session, payload, .. } = storage;
    let count = u32::try_from(requests.len()).ok().filter(|&count| count > 0).ok_or_else(|| {
        Error::Invalid(format!("a batch has 1 to 2^32 - 1 requests, not {}", requests.len()))
    })?;
    for (n, request) in requests.iter().enumerate() {
        check(request, session.files.len(), payload.len())
            .map_err(|fault| Error::Invalid(format!("request {n} {fault}")))?;
    }
    super::overlap::check(requests, &storage.identities)?;

    let (device, offset) = (payload.device(), requests_offset(requests.len()));
    let tables =
        Arc::new(device.scheduler().scratch::<u8>(offset + size_of_val(requests), Bytes(64))?);
    tables.write(0, vec![Outcome::NOT_STARTED; requests.len()].as_bytes())?;
    tables.write(offset, requests.as_bytes())?;
    let outcomes = tables.host_address();
    let at = HostAddr(outcomes.0 + offset as u64);
    let command =
        StorageBatch { ring: session.server.address(), requests: at, outcomes, count, exact };

    let mut work = if device.info().features.contains(Features::STORAGE) {
        queue.packets(vec![command.packet()])?
    } else {
        let (session, tables) = (session.clone(), tables.clone());
        Box::new(HostFeed { session, tables, command, batch: None })
    };
    if !exact && requests.iter().any(|request| request.operation == Request::READ) {
        work = Box::new(MarkFailedReads::new(work, tables.clone(), payload.writing(), requests));
    }
    let mut operation = Operation::new("the storage batch", Some(work));
    operation.uses.extend(uses(payload, requests, Request::READ, Buffer::writing)?);
    operation.uses.extend(uses(payload, requests, Request::WRITE, Buffer::reading)?);
    operation.held = Some(Box::new(Lease::new(session.clone(), tables.clone())));
    Ok(Batch { event: storage.enqueue(queue, operation)?, tables, count: requests.len() })
}

fn check(request: &Request, files: usize, payload: usize) -> Result<(), String> {
    let Request { file, file_offset, payload_offset, length, operation, .. } = *request;
    let ends_within =
        |offset: u64, size| offset.checked_add(length.into()).is_some_and(|end| end <= size);
    if !matches!(operation, Request::READ | Request::WRITE) {
        Err(format!("has operation {operation}, which is neither a read nor a write"))
    } else if file as usize >= files {
        Err(format!("names file {file}, but {files} are registered"))
    } else if !ends_within(payload_offset, payload as u64) {
        Err(format!("covers {length} bytes at {payload_offset} of a payload of {payload} bytes"))
    } else if !ends_within(file_offset, i64::MAX as u64) {
        Err(format!("covers {length} bytes at {file_offset}, beyond the size of any file"))
    } else {
        Ok(())
    }
}

/// The parts of the payload that the requests for `operation` touch. They have been checked.
fn uses(
    payload: &Buffer<u8>,
    requests: &[Request],
    operation: u32,
    declare: fn(&Buffer<u8>) -> Use,
) -> Result<Vec<Use>> {
    let mut ranges: Vec<Range<usize>> = requests
        .iter()
        .filter(|request| request.operation == operation && request.length > 0)
        .map(|request| (request.payload_offset as usize, request.length as usize))
        .map(|(start, len)| start..start + len)
        .collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, merged| {
        let joins = next.start <= merged.end;
        if joins {
            merged.end = merged.end.max(next.end);
        }
        joins
    });
    if ranges.len() > MAX_RANGES {
        let span = ranges[0].start..ranges[ranges.len() - 1].end;
        let run = |range: &Range<usize>| (Bytes(range.start as u64), Bytes(range.len() as u64));
        let runs = move || ranges.iter().map(run).collect();
        return Ok(vec![
            declare(&payload.slice(span.clone())?).only(Bytes(span.start as u64), runs),
        ]);
    }
    ranges.into_iter().map(|range| Ok(declare(&payload.slice(range)?))).collect()
}

/// Runs the device's side of a batch on the host, for firmware that lacks the function.
struct HostFeed {
    session: Arc<Session>,
    tables: Arc<Scratch<u8>>,
    command: StorageBatch,
    batch: Option<hal::Batch>,
}

impl Work for HostFeed {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        let resolve = |address, len| {
            let own = within(self.tables.view(), address, len);
            own.or_else(|| self.session.server.find(address, len)).ok_or(Status::BAD_ADDRESS)
        };
        let failed = |status| Error::failed("the storage batch", status);
        let batch = match &mut self.batch {
            Some(batch) => batch,
            None => self.batch.insert(hal::Batch::start(self.command, &resolve).map_err(failed)?),
        };
        Ok(match batch.advance(&resolve).map_err(failed)? {
            Turn::Done => Step::Done,
            Turn::Progress => Step::Advanced,
            Turn::Waiting => Step::Stalled,
        })
    }
}
