//! The thread that runs a context's jobs.

use std::ops::Range;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Instant;
use std::{io, thread};

use super::array::{Array, Failure};
use super::command::{self, COMPLETED, Decoder, ERROR, Launch, NEW, Packet, TIMEOUT, Unsent};
use super::context::Job;
use super::dma::HostMemory;
use super::object::{Kind, Object};
use super::{Driver, Injected, State};
use crate::{Process, Report};

pub(super) struct Worker {
    host: Host,
    array: Array,
    /// The PDI that the array holds.
    pdi: Option<Arc<Object>>,
}

/// What the firmware sees of the driver and the program.
#[derive(Clone)]
pub(super) struct Host {
    driver: Driver,
    file: u64,
    context: u32,
    process: Arc<dyn Process>,
}

impl Host {
    /// The driver's state, unless the context is gone.
    fn state(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.driver.state()).filter(|state| state.contexts.contains_key(&self.context))
    }

    fn wait_for<T>(&self, mut find: impl FnMut(&State) -> Option<T>) -> Option<T> {
        let mut state = self.state()?;
        loop {
            state.contexts.get(&self.context)?;
            if let Some(found) = find(&state) {
                return Some(found);
            }
            state = self.driver.0.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// At most `len` bytes of the heap's buffer that holds `address`.
    pub(super) fn read_heap(&self, address: u64, len: u64) -> Result<Vec<u8>, Failure> {
        let mut state = self.state().ok_or(Failure::Destroyed)?;
        let range = state.client(self.file).ok().and_then(|it| it.objects.in_heap(address));
        drop(state);
        let read = |range: Range<u64>| {
            let mut bytes = vec![0; len.min(range.end - range.start) as usize];
            self.process.dma_read(range.start, &mut bytes).ok().map(|()| bytes)
        };
        let why =
            || format!("its stream or PDI is at {address:#x}, which is in no buffer of the heap");
        range.and_then(read).ok_or_else(|| Failure::Error(why()))
    }
}

impl Worker {
    /// It must be called with the driver's lock, which is to be held until the context is listed.
    pub(super) fn spawn(
        driver: &Driver,
        file: u64,
        context: u32,
        process: Arc<dyn Process>,
        columns: Range<u8>,
    ) -> io::Result<()> {
        let host = Host { driver: driver.clone(), file, context, process };
        let array = Array::new(driver.options().chip.description(), columns);
        let array = array.ok_or_else(|| io::Error::other("the NPU is not modelled"))?;
        let mut worker = Self { host, array, pdi: None };
        let serve = move || while worker.run_next().is_some() {};
        thread::Builder::new().name(format!("context {context}")).spawn(serve).map(drop)
    }

    /// Returns `None` once the context is gone.
    fn run_next(&mut self) -> Option<()> {
        let host = self.host.clone();
        let job =
            host.wait_for(|state| state.contexts.get(&host.context)?.jobs.front().cloned())?;
        let (packet, injected) = self.begin(&job)?;
        let (state, member) = match (&packet, injected) {
            (_, Some(Injected::Hang)) => host.wait_for(|_| None)?,
            (_, Some(Injected::State(state))) => (state, 0),
            (Err(Unsent(why)), None) => (self.report(&job, NEW, why), 0),
            (Ok(packet), None) => self.run_packet(&job, packet)?,
        };

        let mut guard = host.state()?;
        if let (Ok(packet), false) = (&packet, matches!(state, COMPLETED | NEW)) {
            packet.mark_failure(&*host.process, &job.command, member);
        }
        command::set_state(&*host.process, &job.command, state);
        guard.last_use = Some(Instant::now());
        guard.running.remove(&host.context);
        let context = guard.contexts.get_mut(&host.context)?;
        context.errors += u64::from(state != COMPLETED);
        context.timeline.signal(job.sequence);
        context.jobs.pop_front();
        // A piece of the heap must be free again before anybody learns that the job is over.
        drop((job, packet));
        host.driver.0.changed.notify_all();
        Some(())
    }

    /// Decodes the job's packet, and takes the context's columns from whoever had them.
    fn begin(&mut self, job: &Job) -> Option<(Result<Packet, Unsent>, Option<Injected>)> {
        let Host { driver, file, context: id, process } = &self.host;
        let (state, linux) = (&mut *self.host.state()?, driver.options().linux);
        state.wake(linux);
        state.running.insert(*id);
        let context = state.contexts.get(id)?;
        let taken = context.place.clone().filter(|&col| state.loaded.insert(col, *id) != Some(*id));
        if taken.count() > 0 {
            self.pdi = None;
            self.array.reset();
        }
        let objects = &state.files.get(file)?.objects;
        let can_preempt = driver.options().identity().can_preempt;
        let decoder =
            Decoder { linux, can_preempt, process: &**process, objects, units: &context.units };
        Some((decoder.decode(&job.command), state.injected.take()))
    }

    /// The packet's last state, and the member of a chain that it is about.
    fn run_packet(&mut self, job: &Job, packet: &Packet) -> Option<(u32, usize)> {
        for (member, launch) in packet.launches.iter().enumerate() {
            let outcome = match launch {
                Ok(launch) => self.launch(launch),
                Err(why) => Err(Failure::Error(why.clone())),
            };
            for doubt in self.array.new_doubts() {
                self.host.driver.options().say(format!("note: {doubt}"));
            }
            let (state, why) = match outcome {
                Ok(()) => continue,
                Err(Failure::Destroyed) => return None,
                Err(Failure::Error(why)) => (ERROR, why),
                Err(Failure::Hang(why)) => (TIMEOUT, why),
            };
            let place = match packet.launches.len() {
                1 => String::new(),
                all => format!("in command {member} of its {all}, "),
            };
            self.report(job, state, &(place + &why));
            self.pdi = None;
            self.array.reset();
            return Some((state, member));
        }
        Some((COMPLETED, 0))
    }

    fn launch(&mut self, launch: &Launch) -> Result<(), Failure> {
        let host = &self.host;
        let is_new =
            |pdi: &&Arc<Object>| !self.pdi.as_ref().is_some_and(|old| Arc::ptr_eq(old, pdi));
        if let Some(pdi) = launch.pdi.as_ref().filter(is_new)
            && let Kind::Piece(address) = pdi.kind
        {
            self.array.reset();
            self.array.load(host, address)?;
        }
        self.pdi.clone_from(&launch.pdi);

        let memory = HostMemory::new(&host.driver, host.file, &*host.process);
        let mut run = self.array.start(host, launch)?;
        let (watchdog, mut last) = (host.driver.options().watchdog, (0, Instant::now()));
        let outcome = loop {
            match self.array.resume(host, &mut run, &memory) {
                Ok(true) => break Ok(()),
                Ok(false) if memory.progress() != last.0 => {
                    last = (memory.progress(), Instant::now())
                }
                Ok(false) if last.1.elapsed() >= watchdog => {
                    let why = format!("for {watchdog:?} it has reached no new part of its buffers");
                    break Err(Failure::Hang(why));
                }
                Ok(false) => drop(host.state().ok_or(Failure::Destroyed)?),
                Err(failure) => break Err(failure),
            }
        };

        let guard = host.state().ok_or(Failure::Destroyed)?;
        let written = memory.write_back();
        drop(guard);
        match (outcome, memory.miss(), written) {
            (Err(Failure::Hang(_)), Some(miss), _) => Err(Failure::Hang(miss)),
            (Err(Failure::Error(_)), Some(miss), _) => Err(Failure::Error(miss)),
            (Ok(()), _, Err(_)) => Err(Failure::Error("a buffer was unmapped while it ran".into())),
            (outcome, ..) => outcome,
        }
    }

    /// Returns `state`. The report comes before the program learns of the failure, and perhaps exits.
    fn report(&mut self, job: &Job, state: u32, why: &str) -> u32 {
        let end = match state {
            TIMEOUT => "timed out",
            NEW => "never reached the NPU",
            _ => "failed",
        };
        let Host { driver, context, process, .. } = &self.host;
        let (sequence, process) = (job.sequence, process.id());
        let text = format!("job {sequence} of context {context} (process {process}) {end}: {why}");
        (driver.options().report)(Report {
            text,
            array: (state == TIMEOUT).then(|| self.array.model()),
        });
        state
    }
}
