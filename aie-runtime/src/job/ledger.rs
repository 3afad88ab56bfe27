//! Which jobs use which shim channels, and which columns failures have left in an unknown state.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use aie_hal::aql::command::{Channel, InitializeSegment, TileRange};
use aie_hal::{Col, Direction, Row, TileId};

use crate::device::Shared;
use crate::queue::Completion;
use crate::sync::lock;
use crate::{Error, Result, Status};

/// Beyond this many entries, finding out which have completed is worth a read of the device.
const TIDY_AT: usize = 128;

/// One transfer of a job.
#[derive(Clone)]
pub(crate) struct Leg {
    pub(crate) channel: Channel,
    /// Whether it takes more than one descriptor.
    pub(crate) is_split: bool,
    /// If the host drives the channel: the words not known to have moved. Zero frees the channel,
    /// and [`ABANDONED`](super::shim::ABANDONED) says that they never will.
    pub(crate) owed: Option<Arc<AtomicU64>>,
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) job: Arc<Completion>,
    /// None for an instruction stream.
    pub(crate) legs: Vec<Leg>,
    pub(crate) columns: Columns,
}

/// A job that is about to be submitted.
pub(crate) struct Admission {
    pub(crate) legs: Vec<Leg>,
    pub(crate) columns: Columns,
    /// The jobs that it follows on its channels without waiting for them.
    pub(crate) ahead: Vec<Arc<Completion>>,
    /// The columns of its design, if it has one. They must be as loading left them.
    pub(crate) design: Columns,
}

impl Admission {
    /// Whether what it sends into a design comes out in other jobs, which cannot tell if it failed.
    pub(crate) fn feeds_others(&self) -> bool {
        self.design != 0 && self.legs.iter().all(|leg| leg.channel.direction == Direction::Mm2s)
    }
}

/// One bit per column.
pub(crate) type Columns = u64;

const CHANNELS: usize = 4 * Columns::BITS as usize;

pub(crate) struct Jobs {
    /// One for each shim channel: see [`take_turn`](Self::take_turn).
    turns: [Mutex<()>; CHANNELS],
    /// Jobs not known to be over, oldest first.
    entries: Mutex<Vec<Entry>>,
    spoiled: AtomicU64,
    /// How often each column has been reset.
    resets: [AtomicU64; Columns::BITS as usize],
}

impl Default for Jobs {
    fn default() -> Self {
        let (entries, spoiled) = Default::default();
        let turns = std::array::from_fn(|_| Mutex::default());
        Self { turns, entries, spoiled, resets: std::array::from_fn(|_| AtomicU64::new(0)) }
    }
}

impl Jobs {
    /// Keeps other jobs off `channels`, from looking for a job's predecessors until it is entered.
    /// That may include a wait for room, which only a job on other channels can end.
    pub(crate) fn take_turn(
        &self,
        channels: impl Iterator<Item = Channel>,
    ) -> Vec<MutexGuard<'_, ()>> {
        let number = |Channel { col, direction, index, .. }| {
            (4 * usize::from(col.0) + 2 * direction as usize + usize::from(index)) % CHANNELS
        };
        let mut numbers: Vec<_> = channels.map(number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| lock(&self.turns[number])).collect()
    }

    /// Refuses `job` as cancelled if its design has to be loaded again first. The submission lock
    /// is held from here until [`enter`](Self::enter), so a cancel either comes first or finds it.
    pub(crate) fn check(&self, job: &Admission) -> Result<()> {
        if job.design == 0 || !self.is_spoiled(job.design) {
            return Ok(());
        }
        let detail = Some("its design was reset while it was being submitted".into());
        Err(Error::Failed { operation: "the job".into(), status: Status::CANCELLED, detail })
    }

    pub(crate) fn enter(&self, Admission { legs, columns, .. }: Admission, job: Arc<Completion>) {
        lock(&self.entries).push(Entry { job, legs, columns });
    }

    /// Forgets the jobs that are known to be over, noting the columns of those that failed.
    pub(crate) fn tidy(&self) {
        let mut entries = lock(&self.entries);
        let crowded = entries.len() >= TIDY_AT;
        entries.retain(|entry| {
            let outcome = if crowded { entry.job.poll() } else { entry.job.outcome() };
            if outcome.is_some_and(Result::is_err) {
                self.spoiled.fetch_or(entry.columns, Relaxed);
            }
            outcome.is_none()
        });
    }

    /// The jobs that are not known to be over, oldest first.
    pub(crate) fn unfinished(&self) -> Vec<Entry> {
        self.tidy();
        lock(&self.entries).clone()
    }

    /// The latest such job on `channel`, and its leg there.
    pub(super) fn latest_on(&self, channel: Channel) -> Option<(Arc<Completion>, Leg)> {
        lock(&self.entries).iter().rev().find_map(|entry| {
            let leg = entry.legs.iter().rfind(|leg| leg.channel == channel)?;
            Some((entry.job.clone(), leg.clone()))
        })
    }

    /// Condemns the jobs behind `operation` on its channels, which would take its data for their
    /// own, and those behind them. Returns them, oldest first. Call it under the submission lock.
    pub(crate) fn condemn_behind(&self, operation: &Completion) -> Vec<Arc<Completion>> {
        let entries = lock(&self.entries);
        let is_own = |entry: &Entry| std::ptr::eq(&*entry.job, operation);
        let (mut broken, mut followers) = (Vec::new(), Vec::new());
        for entry in &entries[entries.iter().rposition(is_own).unwrap_or(entries.len())..] {
            let is_hit =
                is_own(entry) || entry.legs.iter().any(|leg| broken.contains(&leg.channel));
            if is_hit && entry.job.poll().is_none_or(Result::is_err) {
                self.spoiled.fetch_or(entry.columns, Relaxed);
                broken.retain(|&channel| entry.legs.iter().all(|leg| leg.channel != channel));
                broken.extend(entry.legs.iter().map(|leg| leg.channel));
                entry.job.condemn();
                followers.extend((!is_own(entry)).then(|| entry.job.clone()));
            }
        }
        followers
    }

    /// Whether a failed job or a reset has touched `columns` since they were last loaded.
    pub(crate) fn is_spoiled(&self, columns: Columns) -> bool {
        self.tidy();
        self.spoiled.load(Relaxed) & columns != 0
    }

    pub(crate) fn note_loaded(&self, columns: Columns) {
        self.tidy();
        self.spoiled.fetch_and(!columns, Relaxed);
    }

    /// Runs `reset`. A transfer that another thread starts in `columns` meanwhile is reset too.
    pub(crate) fn resetting(
        &self,
        columns: Columns,
        reset: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.note_reset(columns);
        let result = reset();
        self.note_reset(columns);
        result
    }

    fn note_reset(&self, columns: Columns) {
        self.spoiled.fetch_or(columns, Relaxed);
        for (_, count) in self.resets.iter().enumerate().filter(|(col, _)| columns >> col & 1 != 0)
        {
            count.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn resets(&self, col: Col) -> u64 {
        self.resets[usize::from(col.0)].load(Relaxed)
    }
}

/// The bits of `count` columns from `first` on, which lie in the array.
pub(crate) fn column_bits(first: Col, count: u8) -> Columns {
    (first.0..first.0 + count).fold(0, |columns, col| columns | 1 << col)
}

impl Shared {
    /// Lets no more jobs into the designs in `columns` until those are loaded again.
    pub(crate) fn spoil(&self, columns: Columns) {
        let _order = lock(&self.submission);
        self.jobs.spoiled.fetch_or(columns, Relaxed);
    }

    /// Cancels the jobs that use `columns`.
    pub(crate) fn cancel_jobs(&self, columns: Columns) -> Result<()> {
        self.spoil(columns);
        let mut entries = self.jobs.unfinished().into_iter().rev();
        entries.try_for_each(|entry| match entry.columns & columns {
            0 => Ok(()),
            _ => self.cancel(&entry.job),
        })
    }

    /// Resets `count` columns from `first` on, shims included.
    ///
    /// A reset channel reads as idle, which must not pass for a finished transfer: the firmware's
    /// jobs there are cancelled first, and the host's find the count of resets changed.
    pub(crate) fn reset_columns(&self, first: Col, count: u8) -> Result<()> {
        let columns = column_bits(first, count);
        self.spoil(columns);
        for entry in self.jobs.unfinished().iter().rev() {
            if entry.columns & columns != 0 && entry.job.place.get().is_some() {
                self.cancel(&entry.job)?;
            }
        }
        let rows = self.info.chip.rows() - 1;
        let tiles = TileRange { first: TileId::new(first, Row(1)), cols: count, rows };
        self.jobs.resetting(columns, || match self.heap.link.npu() {
            Some(npu) => npu.unload(first.0..first.0 + count),
            None => self.call(&InitializeSegment { tiles }),
        })
    }
}
