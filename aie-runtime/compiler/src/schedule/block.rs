//! Schedules straight code and the hardware loops within it.
//!
//! Each operation goes into the first cycle that its operands and the free resources allow. A loop
//! goes in as a whole, so its first rounds overlap the code before it and its last the code after.
//! To that end it is laid out with enough rounds to hide the one from the other, and all but one of
//! the rounds that look alike are then left out.

use aie_isa::emit;
use aie_isa::table::DELAY_SLOTS;
use rustc_hash::FxHashMap as HashMap;

use super::op::{Op, Use, may_conflict};
use super::pipeline::Pipeline;
use super::reservations::Reservations;
use super::{Bundle, Slot};
use crate::machine::{Access, BufferId};
use crate::target::{Target, UNITS};

/// No operation is in flight for as long as this.
const LONGEST_LATENCY: i32 = 16;
const LONG_AGO: i32 = -LONGEST_LATENCY;

/// The last times, as cycle plus stage, at which a unit is written and read.
#[derive(Clone, Copy)]
struct History {
    written: i32,
    write_is_bypassed: bool,
    /// Without the bypass, and with it.
    read: [i32; 2],
}

/// An access, the time of its last stage, and whether it stands for those of many rounds.
type PastAccess = (Access, i32, bool);

pub(super) struct Block {
    target: &'static Target,
    pub(super) bundles: Vec<Bundle>,
    reservations: Reservations,
    units: Vec<History>,
    accesses: HashMap<BufferId, Vec<PastAccess>>,
    /// The cycle after the body of the last loop. Nothing more goes before it.
    floor: i32,
    /// The cycles before `floor` that are repetitions, and have no bundles.
    repeated: i32,
    /// The first cycle in which nothing has issued yet, and the first with nothing in flight.
    issued: i32,
    settled: i32,
}

/// The bundles of a hardware loop.
pub(crate) struct LoopPlace {
    /// The last that sets a loop register.
    pub(crate) set_up: usize,
    pub(crate) first: usize,
    pub(crate) last: usize,
}

impl Block {
    pub(super) fn new(target: &'static Target) -> Self {
        let history = History { written: LONG_AGO, write_is_bypassed: false, read: [LONG_AGO; 2] };
        Self {
            target,
            bundles: Vec::new(),
            reservations: Reservations::new(target, None),
            units: vec![history; UNITS],
            accesses: HashMap::default(),
            floor: 0,
            repeated: 0,
            issued: 0,
            settled: 0,
        }
    }

    /// The first cycle that the operands of `op` allow.
    fn ready(&self, op: &Op, is_in_loop: bool) -> i32 {
        let mut ready = i32::MIN;
        for Use { units, read, write, is_bypassed, .. } in &op.uses {
            for unit in &self.units[units.clone()] {
                if let Some(stage) = read {
                    let bypass = i32::from(*is_bypassed && unit.write_is_bypassed);
                    ready = ready.max(unit.written - stage + 1 - bypass);
                }
                if let Some(stage) = write {
                    let read = unit.read[0].max(unit.read[1] + i32::from(*is_bypassed));
                    ready = ready.max((unit.written + 1).max(read) - stage);
                }
            }
        }
        if let Some((access, [first, _])) = &op.memory {
            for (earlier, last, is_many) in self.accesses.get(&access.buffer).into_iter().flatten()
            {
                let is_unknown = (*is_many || is_in_loop) && (earlier.is_store || access.is_store);
                if last - first + 1 > ready && (is_unknown || may_conflict(earlier, access, 0)) {
                    ready = last - first + 1;
                }
            }
        }
        ready
    }

    /// Notes what `op` reads and writes, if it issues at `time`.
    fn record(&mut self, op: &Op, time: i32, is_in_loop: bool) {
        for Use { units, read, write, is_bypassed, .. } in &op.uses {
            for unit in &mut self.units[units.clone()] {
                if let Some(stage) = read {
                    let last = &mut unit.read[usize::from(*is_bypassed)];
                    *last = (*last).max(time + stage);
                }
                if let Some(stage) = write.filter(|stage| time + stage > unit.written) {
                    (unit.written, unit.write_is_bypassed) = (time + stage, *is_bypassed);
                }
            }
        }
        if let Some((access, [_, last])) = op.memory {
            self.accesses.entry(access.buffer).or_default().push((access, time + last, is_in_loop));
        }
        self.issued = self.issued.max(time + 1);
        self.settled = self.settled.max(time + op.settles);
    }

    fn put(&mut self, op: &Op, choice: usize, bundle: i32) {
        self.extend_to(bundle + 1);
        self.bundles[bundle as usize].push(Slot::new(&op.choices[choice].operation, &op.inst));
    }

    fn extend_to(&mut self, bundles: i32) {
        self.bundles.resize(self.bundles.len().max(bundles as usize), Bundle::new());
    }

    /// The first cycle from `least` on that `op` can have, and its choice there.
    fn first_fit(&self, reservations: &Reservations, op: &Op, least: i32) -> (i32, usize) {
        let mut time = self.ready(op, false).max(self.floor).max(least);
        loop {
            if let Some(choice) =
                op.choices.iter().position(|it| reservations.fits(&it.holds, time))
            {
                return (time, choice);
            }
            time += 1;
        }
    }

    /// Adds `op` no sooner than the cycle `least`, and gives its cycle.
    pub(super) fn add(&mut self, op: &Op, least: i32) -> i32 {
        let (time, choice) = self.first_fit(&self.reservations, op, least);
        self.reservations.reserve(0, &op.choices[choice].holds, time);
        self.record(op, time, false);
        self.put(op, choice, time - self.repeated);
        time
    }

    /// Adds a loop, and the operations that set it up.
    pub(super) fn add_loop(&mut self, pipeline: &Pipeline, set_up: &[Op]) -> LoopPlace {
        let Pipeline { ops, times, interval, .. } = pipeline;
        let (lead_in, interval) = ((pipeline.stages() - 1) * interval, *interval);
        let runs = LONGEST_LATENCY / interval + 1;
        let rounds = pipeline.stages() - 1 + runs;
        let instances = || {
            let all = move |(op, time)| (0..rounds).map(move |round| (op, time + round * interval));
            ops.iter().zip(times).flat_map(all)
        };
        let ready = ops.iter().zip(times).map(|(op, time)| self.ready(op, true).max(0) - time);
        let mut start = (ready.max().unwrap_or(0).max(self.floor))
            .max(self.issued - lead_in)
            .max(self.settled - lead_in - interval);
        let distance = emit::loop_distances(self.target.generation).set_up_bundles as i32;
        let try_at = |start: i32| {
            let fits = |reservations: &Reservations, (op, time): (&Op, i32)| {
                reservations.fits(&op.choices[0].holds, start + time)
            };
            let mut trial = instances()
                .all(|it| fits(&self.reservations, it))
                .then(|| self.reservations.clone())?;
            // Slots that go together in pairs may still not make a bundle.
            for (op, time) in instances() {
                fits(&trial, (op, time))
                    .then(|| trial.reserve(0, &op.choices[0].holds, start + time))?;
            }
            let deadline = start + lead_in + (interval - 1 - distance).min(-1);
            let places = set_up.iter().map(|op| {
                let (time, choice) = self.first_fit(&trial, op, 0);
                trial.reserve(0, &op.choices[choice].holds, time);
                // The loop may take over the register that the count is in.
                let deadline =
                    if op.inst.parts().count() == 0 { deadline } else { deadline.min(start) };
                (time <= deadline).then_some((time, choice))
            });
            Some((places.collect::<Option<Vec<_>>>()?, trial))
        };
        let (places, reservations) = loop {
            match try_at(start) {
                Some(found) => break found,
                None => start += 1,
            }
        };
        self.reservations = reservations;
        for (op, &(time, choice)) in set_up.iter().zip(&places) {
            self.record(op, time, false);
            self.put(op, choice, time - self.repeated);
        }
        let (body, repeats) = (start + lead_in, (runs - 1) * interval);
        for (op, time) in instances().map(|(op, time)| (op, start + time)) {
            if time < body + interval {
                self.put(op, 0, time - self.repeated);
            } else if time >= body + interval + repeats {
                self.put(op, 0, time - self.repeated - repeats);
            }
        }
        for (op, time) in ops.iter().zip(times) {
            self.record(op, start + time + (rounds - 1) * interval, true);
        }
        let bundle = |time: i32| (time - self.repeated) as usize;
        let set_up = bundle(places.iter().map(|it| it.0).max().unwrap_or(start));
        let place = LoopPlace { set_up, first: bundle(body), last: bundle(body + interval - 1) };
        (self.floor, self.repeated) = (body + interval + repeats, self.repeated + repeats);
        self.settled = self.settled.max(self.floor);
        place
    }

    /// Ends the block, with nothing left in flight. What is late fills the branch's delay slots.
    pub(super) fn finish(mut self, branch: Option<&Op>) -> Vec<Bundle> {
        let reach = DELAY_SLOTS as i32 + 1;
        let end = branch.map_or(self.settled, |op| self.add(op, self.settled - reach) + reach);
        self.extend_to(end - self.repeated);
        self.bundles
    }
}
