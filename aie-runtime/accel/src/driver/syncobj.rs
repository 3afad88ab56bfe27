//! DRM's timeline synchronisation objects, on which programs wait for jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::uapi::{Handle, TimelineSignal, TimelineWait};
use super::{Call, Result, free_handle, refusal, require};

const WAIT_ALL: u32 = 1;
const WAIT_FOR_SUBMIT: u32 = 2;
const WAIT_AVAILABLE: u32 = 4;
const HAS_DEADLINE: u32 = 8;
const MOST_HANDLES: u32 = 4096;

/// Each count is one more than the latest point. They change only under the driver's lock.
#[derive(Default)]
pub(super) struct Timeline {
    submitted: AtomicU64,
    signalled: AtomicU64,
}

impl Timeline {
    /// Adds the next point.
    pub(super) fn submit(&self) -> u64 {
        self.submitted.fetch_add(1, Relaxed)
    }

    pub(super) fn signal(&self, point: u64) {
        self.submitted.fetch_max(point.saturating_add(1), Relaxed);
        self.signalled.fetch_max(point.saturating_add(1), Relaxed);
    }

    /// How many points were added, and how many of those have been reached.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.submitted.load(Relaxed), self.signalled.load(Relaxed))
    }
}

impl Call<'_> {
    pub(super) fn create_syncobj(&self, request: &mut Handle) -> Result {
        require(request.flags <= 1, "it has unknown flags")?;
        let timeline = Timeline::default();
        if request.flags == 1 {
            timeline.signal(0);
        }
        let mut state = self.driver.state();
        let syncobjs = &mut state.client(self.file)?.syncobjs;
        request.handle = free_handle(syncobjs);
        syncobjs.insert(request.handle, timeline.into());
        Ok(())
    }

    pub(super) fn destroy_syncobj(&self, request: &mut Handle) -> Result {
        let found = self.driver.state().client(self.file)?.syncobjs.remove(&request.handle);
        require(found.is_some(), format_args!("nothing has the handle {}", request.handle))
    }

    fn points(&self, handles: u64, points: u64, count: u32) -> Result<Vec<(Arc<Timeline>, u64)>> {
        require((1..=MOST_HANDLES).contains(&count), format_args!("it names {count} handles"))?;
        let handles = self.caller.get_many::<u32>(handles, count as usize)?;
        let points = self.caller.get_many::<u64>(points, count as usize)?;
        let mut state = self.driver.state();
        let syncobjs = &state.client(self.file)?.syncobjs;
        let find = |(handle, point)| match syncobjs.get(&handle) {
            Some(timeline) => Ok((timeline.clone(), point)),
            None => Err(refusal(Errno::NOENT, format_args!("nothing has the handle {handle}"))),
        };
        handles.into_iter().zip(points).map(find).collect()
    }

    pub(super) fn signal(&self, request: &mut TimelineSignal) -> Result {
        let points = self.points(request.handles, request.points, request.count)?;
        let _state = self.driver.state();
        points.iter().for_each(|(timeline, point)| timeline.signal(*point));
        self.driver.0.changed.notify_all();
        Ok(())
    }

    pub(super) fn wait(&self, request: &mut TimelineWait) -> Result {
        let has = |flags| request.flags & flags != 0;
        let known = WAIT_ALL | WAIT_FOR_SUBMIT | WAIT_AVAILABLE | HAS_DEADLINE;
        require(!has(!known), "it has unknown flags")?;
        let mut points = self.points(request.handles, request.points, request.count)?;
        for (timeline, point) in &mut points {
            let (submitted, _) = timeline.counts();
            let may_wait = *point < submitted || has(WAIT_FOR_SUBMIT | WAIT_AVAILABLE);
            require(may_wait, format_args!("point {point} has not been submitted"))?;
            // To DRM, point 0 means the latest one, though the driver also gives it to the first job.
            if *point == 0 {
                *point = submitted.saturating_sub(1);
            }
        }
        let is_reached = |(timeline, point): &(Arc<Timeline>, u64)| {
            let (submitted, signalled) = timeline.counts();
            *point < if has(WAIT_AVAILABLE) { submitted } else { signalled }
        };
        let is_over = |_: &_| match has(WAIT_ALL) {
            true => points.iter().all(is_reached),
            false => points.iter().any(is_reached),
        };
        drop(self.driver.wait_until(self.caller, deadline(request.timeout), is_over)?);
        request.first = points.iter().position(is_reached).unwrap_or_default() as u32;
        Ok(())
    }
}

/// The moment at which the monotonic clock reads `nanoseconds`.
fn deadline(nanoseconds: i64) -> Option<Instant> {
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let then = Duration::from_nanos(nanoseconds.try_into().unwrap_or_default());
    Instant::now().checked_add(then.saturating_sub(now))
}
