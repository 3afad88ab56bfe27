//! Hardware contexts: some columns, the designs that may go there, and a queue of jobs.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::command::{ABORT, set_state};
use super::object::{Kind, Object};
use super::syncobj::Timeline;
use super::uapi::{ConfigureContext, CreateContext, Execute, Handle, Unit};
use super::worker::Worker;
use super::{Call, Result, State, free_handle, refusal, require};
use crate::{Linux, Process};

/// A further job blocks its submitter.
const JOBS_IN_FLIGHT: usize = 4;
const MOST_UNITS: usize = 32;
const MOST_ARGUMENTS: u32 = 4095;
/// How long the driver lets a context's jobs go on before it destroys them.
const DRAIN: Duration = Duration::from_secs(2);

pub(super) struct Context {
    pub(super) file: u64,
    /// The columns that it takes from other contexts, of which its design gets the first `width`.
    pub(super) place: Range<u8>,
    pub(super) width: u8,
    pub(super) priority: u32,
    /// Each compute unit's PDI and function.
    pub(super) units: Vec<(Arc<Object>, u8)>,
    /// The first is running.
    pub(super) jobs: VecDeque<Arc<Job>>,
    pub(super) timeline: Arc<Timeline>,
    pub(super) errors: u64,
    /// The driver's own buffers in the heap.
    _lists: Vec<Arc<Object>>,
}

pub(super) struct Job {
    pub(super) sequence: u64,
    pub(super) command: Arc<Object>,
    _arguments: Vec<Arc<Object>>,
}

impl Context {
    pub(super) fn abort_jobs(&self, process: &dyn Process) {
        self.jobs.iter().for_each(|job| set_state(process, &job.command, ABORT));
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.jobs.iter().for_each(|job| self.timeline.signal(job.sequence));
    }
}

impl Call<'_> {
    fn context<'a>(&self, state: &'a mut State, handle: u32) -> Result<&'a mut Context> {
        let context = state.contexts.get_mut(&handle).filter(|it| it.file == self.file);
        context.ok_or_else(|| refusal(Errno::INVAL, format_args!("there is no context {handle}")))
    }

    pub(super) fn create_context(&self, request: &mut CreateContext) -> Result {
        require(request.extension == [0; 2], "its spare fields must be zero")?;
        let [.., priority] = self.caller.get::<[u32; 6]>(request.qos)?;
        let options = self.driver.options();
        let chip = options.chip.description();
        let columns = request.tiles / u32::from(chip.rows() - chip.first_core_row().0);
        let width = u8::try_from(columns).unwrap_or(u8::MAX);

        let mut state = self.driver.state();
        let sharers = |place: &Range<u8>| {
            let others = state.contexts.values().map(|it| &it.place);
            others.filter(|other| other.start < place.end && place.start < other.end).count()
        };
        let Some(place) = options.places(width).into_iter().min_by_key(sharers) else {
            let all = chip.columns();
            return require(false, format_args!("it asks for {columns} columns; {chip} has {all}"));
        };
        let limit = options.identity().contexts;
        if state.contexts.len() >= limit {
            let errno = match options.linux {
                Linux::V6_18 => Errno::INVAL,
                Linux::V7 => Errno::NOSPC,
            };
            return Err(refusal(errno, format_args!("{chip} has {limit} contexts, all in use")));
        }
        let handle = state.last_context.checked_add(1).ok_or(Errno::NOSPC)?;
        let client = state.client(self.file)?;
        if !client.objects.has_heap() {
            return Err(refusal(Errno::NOENT, "the file has no heap yet"));
        }
        let lists = (0..JOBS_IN_FLIGHT).map(|_| client.objects.allocate_piece(4096));
        let lists = lists.collect::<Result<_>>();
        let lists = lists.map_err(|_| refusal(Errno::AGAIN, "the heap is full, or not mapped"))?;
        let columns = place.start..place.start + width;
        Worker::spawn(self.driver, self.file, handle, client.process.clone(), columns)
            .map_err(|cause| refusal(Errno::NOMEM, cause))?;

        let timeline = Arc::<Timeline>::default();
        (request.handle, request.syncobj) = (handle, free_handle(&client.syncobjs));
        client.syncobjs.insert(request.syncobj, timeline.clone());
        let (file, units, jobs) = (self.file, Vec::new(), VecDeque::new());
        let context = Context {
            file,
            place,
            width,
            priority,
            units,
            jobs,
            timeline,
            errors: 0,
            _lists: lists,
        };
        state.contexts.insert(handle, context);
        state.last_context = handle;
        Ok(())
    }

    pub(super) fn configure_context(&self, request: &mut ConfigureContext) -> Result {
        require(request.pad == 0, "its spare fields must be zero")?;
        match request.kind {
            0 => {}
            1 | 2 => return Err(refusal(Errno::OPNOTSUPP, "debug buffers are not modelled")),
            kind => return require(false, format_args!("it has no setting {kind}")),
        }
        let count = usize::from(self.caller.get::<u16>(request.value)?);
        let fits = (8 + size_of::<Unit>() * count..=4096).contains(&(request.size as usize));
        let why = format_args!("it lists {count} compute units in {} bytes", request.size);
        require((1..=MOST_UNITS).contains(&count) && fits, why)?;
        let listed = self.caller.get_many::<Unit>(request.value.wrapping_add(8), count)?;

        let mut state = self.driver.state();
        let objects = &state.client(self.file)?.objects;
        let resolve = |unit: Unit| {
            let pdi = objects.get(unit.pdi)?;
            require(matches!(pdi.kind, Kind::Piece(_)), "a PDI must lie in the heap")?;
            Ok((pdi.clone(), unit.function))
        };
        let units = listed.into_iter().map(resolve).collect::<Result<_>>()?;
        let context = self.context(&mut state, request.handle)?;
        require(context.units.is_empty(), "a context's compute units cannot be changed")?;
        context.units = units;
        Ok(())
    }

    pub(super) fn destroy_context(&self, request: &mut Handle) -> Result {
        let handle = request.handle;
        self.context(&mut self.driver.state(), handle)?;
        let is_idle =
            |state: &State| state.contexts.get(&handle).is_none_or(|it| it.jobs.is_empty());
        let drained = self.driver.wait_until(self.caller, Some(Instant::now() + DRAIN), is_idle);
        let mut state = drained.unwrap_or_else(|_| self.driver.state());
        if let (Some(context), client) = (state.contexts.remove(&handle), state.client(self.file)?)
        {
            context.abort_jobs(&*client.process);
        }
        self.driver.0.changed.notify_all();
        Ok(())
    }

    pub(super) fn execute(&self, request: &mut Execute) -> Result {
        require(request.extension == [0; 2], "its spare fields must be zero")?;
        require(request.kind == 0 && request.commands == 1, "it takes exactly one command")?;
        let count = request.argument_count;
        require(count <= MOST_ARGUMENTS, format_args!("it names {count} buffers"))?;
        let mut handles = self.caller.get_many::<u32>(request.arguments, count as usize)?;
        handles.sort_unstable();
        require(handles.is_sorted_by(|a, b| a < b), "it names a buffer twice")?;

        let handle = request.context;
        let has_room = |state: &State| {
            state.contexts.get(&handle).is_none_or(|it| it.jobs.len() < JOBS_IN_FLIGHT)
        };
        let mut state = self.driver.wait_until(self.caller, None, has_room)?;
        let objects = &state.client(self.file)?.objects;
        let command = objects.get(request.command as u32)?.clone();
        require(command.kind == Kind::Command, "the command is not in a command buffer")?;
        let arguments = handles.iter().map(|&handle| objects.get(handle).cloned());
        let arguments = arguments.collect::<Result<_>>()?;
        let context = self.context(&mut state, handle)?;
        let sequence = context.timeline.submit();
        context.jobs.push_back(Arc::new(Job { sequence, command, _arguments: arguments }));
        request.sequence = sequence;
        self.driver.0.changed.notify_all();
        Ok(())
    }
}
