//! When a bundle may issue, so that it acts as if all earlier ones had finished.

use crate::check::Level;
use crate::check::usage::Usage;
use crate::set::InstructionSet;
use crate::table::{Span, Stages, Value};
use crate::{Bundle, Generation};

/// Stands for all of data memory, since addresses are not known here.
const MEMORY: Span = Span { start: 0xFF00, len: 1 };

/// No access is in flight for longer than this.
const LONGEST_LATENCY: i64 = 16;

/// One operand's use of storage, by a bundle issued in `cycle`.
struct Access {
    cycle: i64,
    span: Span,
    stages: Stages,
    bypass: Option<&'static str>,
}

impl Access {
    /// The earliest cycle in which the bundle of `later` can issue after this one.
    fn allows(&self, later: &Self) -> i64 {
        let bypassed = i64::from(self.bypass.is_some() && self.bypass == later.bypass);
        let gap = |first: Option<u32>, second: Option<u32>, extra: i64| {
            Some(i64::from(first?) - i64::from(second?) + extra)
        };
        let gaps = [
            gap(self.stages.write, later.stages.read, 1 - bypassed),
            gap(self.stages.write, later.stages.write, 1),
            gap(self.stages.read, later.stages.write, bypassed),
        ];
        self.cycle + gaps.into_iter().flatten().max().unwrap_or(0)
    }

    /// The first cycle in which any bundle at all can issue after this one.
    fn settles(&self, first_read_stage: i64) -> i64 {
        let written = self.stages.write.map_or(0, |stage| i64::from(stage) + 1 - first_read_stage);
        self.cycle + written.max(self.stages.read.map_or(0, i64::from))
    }
}

fn accesses(bundle: &Bundle, cycle: i64) -> Vec<Access> {
    let mut all = Vec::new();
    for operation in bundle.operations() {
        for (operand, value) in operation.operands() {
            let Value::Register(register) = value else { continue };
            let (stages, bypass) = (operand.stages, operand.bypass(register));
            all.extend(register.spans.iter().map(|&span| Access { cycle, span, stages, bypass }));
        }
        let memory = operation.row.memory;
        all.extend(memory.map(|m| Access { cycle, span: MEMORY, stages: m.stages, bypass: None }));
    }
    all
}

/// Whether `first` writes nothing that `second` reads, so that they can issue one after the other
/// and act as if they were one bundle.
pub(super) fn can_precede(first: &Bundle, second: &Bundle) -> bool {
    let read = accesses(second, 0);
    accesses(first, 0).iter().filter(|access| access.stages.write.is_some()).all(|written| {
        !read
            .iter()
            .any(|access| access.stages.read.is_some() && access.span.overlaps(written.span))
    })
}

/// The accesses still in flight along straight-line code.
pub(super) struct Hazards {
    /// The cycle in which the next bundle issues.
    now: i64,
    in_flight: Vec<Access>,
    generation: Generation,
    /// The ports that recent operations hold, each with the cycle in which it issued.
    recent: Vec<(i64, Usage)>,
    last_lock: i64,
    last_memory: i64,
    /// How far the compiler keeps lock operations from each other and from memory accesses.
    lock_distance: i64,
    first_read_stage: i64,
}

impl Hazards {
    pub(super) fn new(isa: Generation) -> Self {
        let InstructionSet { lock_distance, first_read_stage, .. } = *InstructionSet::of(isa);
        let long_ago = -LONGEST_LATENCY;
        let (last_lock, last_memory) = (long_ago, long_ago);
        Self {
            now: 0,
            in_flight: vec![],
            generation: isa,
            recent: vec![],
            last_lock,
            last_memory,
            lock_distance,
            first_read_stage,
        }
    }

    pub(super) fn now(&self) -> i64 {
        self.now
    }

    /// How many no-ops, and at least `least`, must come before `bundle`.
    pub(super) fn wait_for(&self, bundle: &Bundle, least: i64) -> i64 {
        let mut ready = self.now + least.max(0);
        for later in accesses(bundle, self.now) {
            let earlier = self.in_flight.iter().filter(|access| access.span.overlaps(later.span));
            ready = earlier.fold(ready, |ready, access| ready.max(access.allows(&later)));
        }
        for row in bundle.operations().iter().map(|operation| operation.row) {
            if row.is_lock() || row.family == "done" {
                ready = ready.max(self.now + self.wait_to_settle());
            } else if row.memory.is_some() {
                ready = ready.max(self.last_lock + self.lock_distance);
            }
        }
        let usages = Usage::of(self.generation, bundle, Level::Documented);
        let conflicts = |ready: i64| {
            self.recent.iter().any(|(cycle, earlier)| {
                usages.iter().any(|later| earlier.conflict(later, ready - cycle).is_some())
            })
        };
        while conflicts(ready) {
            ready += 1;
        }
        ready - self.now
    }

    /// How many no-ops must pass before anything at all may follow.
    pub(super) fn wait_to_settle(&self) -> i64 {
        let settled = self.in_flight.iter().map(|access| access.settles(self.first_read_stage));
        let locks = self.last_lock.max(self.last_memory) + self.lock_distance;
        let ports = self.recent.iter().map(|(cycle, usage)| cycle + usage.reach() + 1);
        settled.chain(ports).fold(locks.max(self.now), i64::max) - self.now
    }

    pub(super) fn issue(&mut self, bundle: &Bundle) {
        let now = self.now;
        self.in_flight.retain(|access| access.cycle + LONGEST_LATENCY > now);
        self.in_flight.extend(accesses(bundle, now));
        self.recent.retain(|(cycle, usage)| cycle + usage.reach() > now);
        let usages = Usage::of(self.generation, bundle, Level::Documented);
        self.recent.extend(usages.into_iter().map(|usage| (now, usage)));
        for row in bundle.operations().iter().map(|operation| operation.row) {
            if row.is_lock() {
                self.last_lock = now;
            } else if row.memory.is_some() {
                self.last_memory = now;
            }
        }
        self.now += 1;
    }
}
