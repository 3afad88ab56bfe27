//! Random mixes of writes by name, jobs, prepared jobs, cancels and reloads, against a sequential reference.
//!
//! Every job gives the reference's value or an error, and while nothing has been made to fail there
//! is no error. A job that fails counts as never submitted, so state or data that is lost without a
//! word shows as a wrong value in a later job.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Buffer, Design, Device, Error, Event, Pattern, PreparedJob, Transfer, Trigger};
use aie_tests::{LONG, ServingThread};

use crate::{Random, size};

/// The words in a round.
const ROUND: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Adds its parameter to each word.
    Offset,
    /// Also keeps a running total.
    Total,
    /// Has no input, and gives its parameter.
    Constant,
    /// Has no input, and gives its parameter plus the number of rounds so far.
    Counter,
}

impl Kind {
    fn has_input(self) -> bool {
        matches!(self, Self::Offset | Self::Total)
    }

    fn add_to(self, graph: &mut Graph, part: usize) {
        let [x, y, k] = ["x", "y", "k"].map(|name| format!("{name}{part}"));
        let (output, value) =
            (graph.fifo::<i32>(&y, ROUND), graph.parameter(&format!("p{part}"), &[0]));
        let input = self.has_input().then(|| graph.input::<i32>(&x, ROUND));
        let code = Code::assembly(match self {
            Self::Offset => {
                "lda r8, [p2], #4\nmov lc, r0\n.loop\nlda r9, [p0], #4\nadd r9, r9, r8\nst r9, [p1], #4\n.endloop"
            }
            Self::Total => {
                "lda r8, [p3], #4\nmov lc, r0\n.loop\nlda r9, [p0], #4\nlda r10, [p1], #4\n\
                 add r9, r9, r8\nadd r9, r9, r10\nst r9, [p2], #4\n.endloop"
            }
            Self::Constant => "lda r8, [p1], #4\nmov lc, r0\n.loop\nst r8, [p0], #4\n.endloop",
            Self::Counter => {
                "lda r8, [p3], #4\nlda r9, [p0], #4\nadd r8, r8, r9\nadd r9, r9, #1\nst r9, [p1], #4\n\
                 mov lc, r2\n.loop\nst r8, [p2], #4\n.endloop"
            }
        });
        let count = (self == Self::Counter).then(|| graph.fifo::<i32>(&format!("count{part}"), 1));
        let kernel = graph.kernel(&k, &code);
        match (input, count) {
            (Some(input), _) if self == Self::Total => kernel.reads(input).reads_delayed(output, 1),
            (Some(input), _) => kernel.reads(input),
            (None, Some(count)) => kernel.reads_delayed(count, 1).writes(count),
            (None, None) => kernel,
        }
        .writes(output)
        .takes(value);
        graph.output(&y, output);
    }
}

/// One part of the design, run one call after the other.
#[derive(Clone, Default)]
struct Reference {
    total: [i32; ROUND],
    count: i32,
    /// What it has made and nobody has received.
    made: VecDeque<i32>,
    /// The jobs that wait for more, and how many words each lacks.
    receivers: VecDeque<(usize, usize)>,
    sent: usize,
    received: usize,
}

/// A job, and what became of it.
struct Record {
    part: usize,
    parameter: i32,
    input: Vec<i32>,
    words_out: usize,
    output: Option<Buffer<i32>>,
    event: Event,
    /// Its output, as far as the jobs so far decide it. A later failure changes none of that.
    expected: Vec<i32>,
    /// How many words its part must have moved both ways for it to complete.
    needs: usize,
    succeeded: Option<bool>,
    /// It was submitted after a failure, and nothing has been collected since.
    is_new: bool,
    is_checked: bool,
    /// It is a start of a prepared job, whose buffers a later one uses again.
    is_restartable: bool,
}

/// A prepared job, with its input and its output.
type Prepared = (PreparedJob, Option<Buffer<i32>>, Option<Buffer<i32>>);

struct Mix<'d> {
    device: &'d Device,
    design: Design,
    kinds: Vec<Kind>,
    random: Random,
    parameters: Vec<i32>,
    references: Vec<Reference>,
    /// The jobs since the design was loaded, less those that have failed.
    jobs: Vec<Record>,
    triggers: Vec<Trigger>,
    /// By part, rounds sent and rounds received. They outlive failures and reloads.
    prepared: HashMap<[usize; 3], Prepared>,
    /// Whether anything has been made to fail since then.
    is_disturbed: bool,
    is_chained: bool,
    history: Vec<String>,
    tally: [usize; 3],
}

/// The places in [`Mix::tally`].
const RIGHT: usize = 0;
const FAILED: usize = 1;
const RIGHT_AFTER_FAILURE: usize = 2;

impl Mix<'_> {
    fn splits_jobs(&self) -> bool {
        self.device.info().queues > 0
    }

    /// Runs job `index` on the reference.
    fn apply(&mut self, index: usize) {
        let job = &self.jobs[index];
        let (kind, part, parameter) =
            (self.kinds[job.part], &mut self.references[job.part], job.parameter);
        for (n, &word) in job.input.iter().enumerate() {
            let total = &mut part.total[n % ROUND];
            *total = word.wrapping_add(parameter).wrapping_add(if kind == Kind::Total {
                *total
            } else {
                0
            });
            part.made.push_back(*total);
        }
        for _ in (0..job.words_out / ROUND).filter(|_| !kind.has_input()) {
            part.made.extend([parameter + part.count; ROUND]);
            part.count += i32::from(kind == Kind::Counter);
        }
        part.sent += if kind.has_input() { job.input.len() } else { job.words_out };
        part.received += job.words_out;
        part.receivers.extend((job.words_out > 0).then_some((index, job.words_out)));
        let ends = [(job.input.len(), part.sent), (job.words_out, part.received)];
        self.jobs[index].needs = ends.iter().filter(|it| it.0 > 0).map(|it| it.1).max().unwrap();
        while let Some((receiver, lacking)) = part.receivers.front_mut()
            && let Some(word) = part.made.pop_front()
        {
            let receiver = &mut self.jobs[*receiver];
            if receiver.expected.len() == receiver.words_out - *lacking {
                receiver.expected.push(word);
            }
            *lacking -= 1;
            part.receivers.pop_front_if(|it| it.1 == 0);
        }
    }

    fn can_complete(&self, job: &Record) -> bool {
        let Reference { sent, received, .. } = self.references[job.part];
        job.needs <= sent.min(received)
    }

    fn is_level(&self, part: usize) -> bool {
        self.references[part].sent == self.references[part].received
    }

    #[track_caller]
    fn ensure(&self, holds: bool, what: impl std::fmt::Display) {
        assert!(holds, "{:?}, {:?}: {what}\n{}", self.device, self.kinds, self.history.join("\n"));
    }

    fn note_error(&mut self, error: &Error) {
        self.ensure(self.is_disturbed && !matches!(error, Error::Timeout { .. }), error);
        self.tally[FAILED] += 1;
    }

    /// Checks the jobs that are over, and takes those that failed out of the reference. Returns
    /// the parts of those.
    fn collect(&mut self) -> Vec<usize> {
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            let Some(result) = job.succeeded.is_none().then(|| job.event.poll()).flatten() else {
                continue;
            };
            if let Err(error) = &result {
                self.history.push(format!("job {index} on {} failed: {error}", job.part));
                self.note_error(error);
            }
            self.jobs[index].succeeded = Some(result.is_ok());
        }
        let failed = self.jobs.iter().filter(|job| job.succeeded == Some(false));
        let failed: Vec<_> = failed.map(|job| job.part).collect();
        if !failed.is_empty() {
            (0..self.kinds.len()).for_each(|part| self.keep_what_was_delivered(part));
            self.jobs.retain(|job| job.succeeded != Some(false));
            self.references.fill(Reference::default());
            // Those may have failed before the newest was submitted, which then does not follow them.
            self.jobs.iter_mut().filter(|job| job.is_new).for_each(|job| job.expected.clear());
            (0..self.jobs.len()).for_each(|index| self.apply(index));
        }
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            let is_due = job.succeeded.is_some() && !job.is_checked;
            if let Some(output) = job.output.as_ref().filter(|_| is_due) {
                let (seen, expected, part) = (output.to_vec().unwrap(), &job.expected, job.part);
                let what = format_args!("job {index} on {part} gave {seen:?}, not {expected:?}");
                self.ensure(seen == *expected, what);
                self.tally[if self.is_disturbed { RIGHT_AFTER_FAILURE } else { RIGHT }] += 1;
            }
            let job = &mut self.jobs[index];
            (job.is_new, job.is_checked) = (false, job.succeeded.is_some());
        }
        failed
    }

    /// A job can be cancelled after others have succeeded with its input. Those rounds have happened.
    fn keep_what_was_delivered(&mut self, part: usize) {
        let (mut end, mut delivered) = (0, 0);
        for job in self.jobs.iter().filter(|job| job.part == part && job.words_out > 0) {
            end += job.words_out;
            delivered = if job.succeeded == Some(true) { end } else { delivered };
        }
        let (mut to_send, mut to_receive) = (delivered, delivered);
        for job in self.jobs.iter_mut().filter(|job| job.part == part) {
            let (sent, received) = (job.input.len().min(to_send), job.words_out.min(to_receive));
            (to_send, to_receive) = (to_send - sent, to_receive - received);
            if job.succeeded == Some(false) && sent + received > 0 {
                job.input.truncate(sent);
                (job.words_out, job.output, job.succeeded) = (received, None, Some(true));
            }
        }
    }

    fn fire_triggers(&mut self) {
        self.history.extend((!self.triggers.is_empty()).then(|| "fire".into()));
        self.triggers.drain(..).for_each(Trigger::fire);
    }

    /// An earlier job's output that is sure to come, and what it holds.
    fn earlier_output(&mut self, words: usize) -> Option<(Buffer<i32>, Vec<i32>)> {
        let mut jobs = self.jobs.iter().rev().filter(|job| !job.is_restartable);
        let job = jobs.find(|job| job.words_out == words && self.can_complete(job))?;
        self.is_chained = true;
        Some((job.output.as_ref()?.slice(..).unwrap(), job.expected.clone()))
    }

    /// Submits a job that sends and receives so many rounds. Says whether it was accepted.
    fn submit(&mut self, part: usize, [sends, receives]: [usize; 2], is_plain: bool) -> bool {
        let (pool, mut queue) = (self.device.pool(), self.design.queue().clone());
        let sends = if self.kinds[part].has_input() { sends } else { 0 };
        let variant = if is_plain { usize::MAX } else { self.random.below(12) };
        // Recovery waits for the jobs that the failure spared.
        if self.is_disturbed {
            self.fire_triggers();
        }
        if variant == 0 {
            self.triggers.push(queue.trigger().unwrap());
            queue = queue.after([self.triggers.last().unwrap().event()]).unwrap();
        }
        let chained =
            (variant == 1 && sends > 0).then(|| self.earlier_output(sends * ROUND)).flatten();
        let (input, data) =
            chained.map(|(buffer, data)| (Some(buffer), data)).unwrap_or_else(|| {
                let data: Vec<_> = (0..sends * ROUND).map(|_| self.random.word() as i32).collect();
                ((sends > 0).then(|| pool.copy_from(&data).unwrap()), data)
            });
        let in_place = matches!(variant, 2 | 3) && sends == receives;
        let output = match &input {
            Some(input) if in_place => Some(input.slice(..).unwrap()),
            _ => (receives > 0).then(|| pool.alloc(receives * ROUND).unwrap()),
        };
        let port = |name: &str| self.design.port(&format!("{name}{part}")).unwrap();
        let mut transfers: Vec<Transfer<i32>> =
            input.map(|it| it.to(port("x"))).into_iter().collect();
        let (mut data, is_shuffled) = (data, in_place && variant == 3 && sends > 1);
        if is_shuffled {
            let halves =
                Pattern::of::<i32>(&[2, sends, ROUND / 2], &[ROUND / 2, ROUND, 1]).unwrap();
            transfers = transfers.into_iter().map(|it| it.with_pattern(halves.clone())).collect();
            let half = |nth: usize| data.chunks(ROUND / 2).skip(nth).step_by(2).flatten().copied();
            data = half(0).chain(half(1)).collect();
        }
        transfers.extend(output.as_ref().map(|it| it.slice(..).unwrap().from(port("y"))));

        let Reference { sent, received, .. } = self.references[part];
        let may_be_refused = in_place && (is_shuffled || sent > received);
        let is_taken = |job: &Record| job.part == part && job.is_restartable && !job.is_checked;
        let is_restartable = matches!(variant, 0 | 4..8) && !self.jobs.iter().any(is_taken);
        let (submitted, output) = if is_restartable {
            let (job, input, output) =
                self.prepared.entry([part, sends, receives]).or_insert_with(|| {
                    let (job, buffers) = self.design.prepare(transfers).unwrap();
                    (job, buffers.into_iter().next().filter(|_| sends > 0), output)
                });
            input.iter().for_each(|input| input.write(0, &data).unwrap());
            let event = job.start_on(&queue).map(|job| job.event().clone());
            (event, output.as_ref().map(|it| it.slice(..).unwrap()))
        } else {
            let job = self.design.submit_on(&queue, transfers);
            (job.map(|job| job.event().clone()).map_err(Error::from), output)
        };
        let outcome = submitted.as_ref().map(drop).map_err(ToString::to_string);
        let (number, starts) = (self.jobs.len(), Vec::from_iter(data.iter().step_by(ROUND)));
        self.history.push(format!(
            "job {number} on {part}: {sends} in, {receives} out, variant {variant}, rounds from {starts:?}: {outcome:?}"
        ));
        match submitted {
            Ok(event) => {
                self.jobs.push(Record {
                    part,
                    parameter: self.parameters[part],
                    input: data,
                    words_out: receives * ROUND,
                    output,
                    event,
                    expected: Vec::new(),
                    needs: 0,
                    succeeded: None,
                    is_new: self.is_disturbed,
                    is_checked: false,
                    is_restartable,
                });
                self.apply(self.jobs.len() - 1);
                if self.is_disturbed {
                    self.collect();
                }
                return true;
            }
            Err(refusal) if may_be_refused && matches!(refusal, Error::Invalid(_)) => {}
            Err(refusal) => {
                // With nothing to lose, the design must recover by itself.
                let has_state =
                    self.kinds.iter().any(|it| matches!(it, Kind::Total | Kind::Counter));
                let could_lose =
                    has_state || (0..self.kinds.len()).any(|part| !self.is_level(part));
                self.ensure(could_lose || !matches!(refusal, Error::StateLost { .. }), &refusal);
                self.note_error(&refusal);
            }
        }
        false
    }

    fn wait_for(&mut self, index: usize) {
        self.fire_triggers();
        self.history.push(format!("wait for {index}"));
        if let Err(error @ Error::Timeout { .. }) = self.jobs[index].event.wait(LONG) {
            self.ensure(false, error);
        }
    }

    /// Ends job `index`. Where channels can be stopped one by one, no other part suffers.
    fn cancel(&mut self, index: usize) {
        self.history.push(format!("cancel {index}"));
        self.is_disturbed = true;
        let part = self.jobs[index].part;
        self.jobs[index].event.cancel().unwrap();
        let failed = self.collect();
        let must_be_spared = self.device.info().can_cancel && !self.is_chained;
        self.ensure(
            !must_be_spared || failed.iter().all(|&it| it == part),
            "another part's job failed",
        );
    }

    fn pending(&self) -> Vec<usize> {
        (0..self.jobs.len()).filter(|&index| self.jobs[index].succeeded.is_none()).collect()
    }

    /// Gives every job what it lacks, and waits for all that can complete.
    fn drain(&mut self) {
        for part in 0..self.kinds.len() {
            let Reference { sent, received, .. } = self.references[part];
            if sent != received {
                let lacking = [received.saturating_sub(sent), sent.saturating_sub(received)];
                self.submit(part, lacking.map(|words| words / ROUND), true);
            }
        }
        while let Some(&index) =
            self.pending().iter().find(|&&it| self.can_complete(&self.jobs[it]))
        {
            self.wait_for(index);
            self.collect();
        }
    }

    fn reload(&mut self) {
        self.history.push("reload".into());
        self.design.reload().unwrap();
        self.is_disturbed = true;
        self.collect();
        self.ensure(self.pending().is_empty(), "a job outlived the reload");
        (self.jobs, self.triggers, self.history) = Default::default();
        (self.is_disturbed, self.is_chained) = (false, false);
        self.references.fill(Reference::default());
        self.parameters.fill(0);
    }

    fn step(&mut self, is_calm: bool) {
        let part = self.random.below(self.kinds.len());
        let rounds = self.random.pick(&[1, 1, 1, 2, 3, 9]);
        let (pending, can_split) =
            (self.pending(), self.splits_jobs() && self.kinds[part].has_input());
        let chosen = (!pending.is_empty()).then(|| self.random.pick(&pending));
        match (self.random.below(if is_calm { 93 } else { 100 }), chosen) {
            (0..25, _) => {
                self.parameters[part] = self.random.below(1000) as i32;
                self.history.push(format!("set {part} to {}", self.parameters[part]));
                self.design
                    .global(&format!("p{part}"))
                    .unwrap()
                    .set(self.parameters[part])
                    .unwrap();
            }
            (25..37, _) if can_split => _ = self.submit(part, [rounds, 0], false),
            (37..49, _) if can_split => _ = self.submit(part, [0, rounds], false),
            (75..87, Some(index)) if self.can_complete(&self.jobs[index]) => {
                self.wait_for(index);
                self.collect();
            }
            (87..90, _) => self.fire_triggers(),
            (90..93, _) => self.drain(),
            (93..97, Some(index)) => self.cancel(index),
            (97, _) if self.kinds[part].has_input() && self.is_level(part) => {
                // Short of input, so that it times out.
                if self.submit(part, [rounds - 1, rounds], true)
                    && let Some(index) = self.jobs.iter().rposition(|job| !self.can_complete(job))
                {
                    self.is_disturbed = true;
                    self.jobs[index].event.wait(Duration::from_millis(1)).unwrap_err();
                    self.cancel(index);
                }
            }
            (98, _) => self.reload(),
            _ => _ = self.submit(part, [rounds, rounds], false),
        }
    }
}

/// A quarter of a million steps on each of five devices at full size.
fn run_mixes(name: &str, stream: u64) {
    const STEPS: usize = 50;
    let (device, mut random, mut tally) =
        (Device::open(name).unwrap(), Random::new(stream), [0; 3]);
    device.set_timeout(LONG);
    let designs = [
        vec![Kind::Offset, Kind::Offset, Kind::Constant],
        vec![Kind::Offset, Kind::Total, Kind::Counter],
    ];
    for kinds in designs {
        let mut graph = Graph::new();
        kinds.iter().enumerate().for_each(|(part, kind)| kind.add_to(&mut graph, part));
        let mut mix = Mix {
            device: &device,
            design: device.load(&graph.build(device.info().chip).unwrap()).unwrap(),
            parameters: vec![0; kinds.len()],
            references: vec![Reference::default(); kinds.len()],
            kinds,
            random,
            jobs: Vec::new(),
            triggers: Vec::new(),
            prepared: HashMap::new(),
            is_disturbed: false,
            is_chained: false,
            history: Vec::new(),
            tally,
        };
        for sequence in 0..size(400, 125_000) / STEPS {
            (0..STEPS).for_each(|_| mix.step(sequence % 3 == 0));
            mix.drain();
            mix.reload();
        }
        (random, tally) = (mix.random, mix.tally);
    }
    assert!(
        tally.iter().all(|&count| count > 0),
        "right, failed, right after a failure: {tally:?}"
    );
}

#[test]
fn on_our_firmware() {
    run_mixes("virtual:vck5000", 40);
}

#[test]
fn on_the_vendors_firmware() {
    run_mixes("virtual:vck5000,stock", 41);
}

#[test]
fn on_a_served_board() {
    let server = ServingThread::start("");
    run_mixes(&server.name(), 42);
}

#[test]
fn on_a_vek280() {
    run_mixes("virtual:vek280", 44);
}

#[test]
fn on_an_npu() {
    run_mixes("virtual:npu1", 43);
}
