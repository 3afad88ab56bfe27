//! Turns a run of constant steps of a pointer into offsets from its first value, and one step.

use super::pipeline::{Draft, Value};
use super::task::{Kind, Place, Storage, Task};
use crate::cpu::common::STEP_POINTER;
use crate::cpu::file::ZEROS;
use crate::cpu::step::Action;

/// A value that is `offset` past the one in `base`.
#[derive(Clone, Copy)]
struct Sum {
    base: Place,
    offset: u32,
}

impl Sum {
    /// The task that works it out, at the time of `like`.
    fn store(self, to: Place, like: &Task) -> Task {
        let (inputs, outputs) = ([self.base, Place::constant(self.offset)].into(), [to].into());
        let (action, kind) = (Action::Compute(STEP_POINTER), Kind::Other);
        Task { action, parameter: 0, inputs, outputs, kind, pc: like.pc, cycle: like.cycle }
    }
}

fn as_constant(place: Place) -> Option<u32> {
    match place.storage {
        Storage::Constant(value) => Some(value),
        Storage::Registers if place.span.start == ZEROS => Some(0),
        _ => None,
    }
}

/// The register that `task` moves on by a constant, and that constant.
fn constant_step(task: &Task) -> Option<(Place, u32)> {
    match (task.kind, &task.inputs[..], &task.outputs[..]) {
        (Kind::PointerStep, &[from, by], &[to])
            if from == to && to.storage == Storage::Registers =>
        {
            Some((to, as_constant(by)?))
        }
        _ => None,
    }
}

/// The offset of a load or a store, if that is a constant.
fn constant_offset(task: &Task) -> Option<u32> {
    let is_access = matches!(task.action, Action::Memory(_));
    is_access.then(|| as_constant(task.inputs[1]))?
}

/// For each value, whether it serves only as the base of accesses with constant offsets.
fn bases(draft: &Draft) -> Vec<bool> {
    let mut is_base: Vec<_> =
        draft.values.iter().map(|it| it.home.is_none() && it.len == 4).collect();
    for task in draft.tasks.iter().flatten() {
        let others = task.inputs.iter().skip(constant_offset(task).is_some().into());
        others.filter_map(|place| place.as_temporary()).for_each(|id| is_base[id] = false);
    }
    is_base
}

pub(super) fn defer_steps(draft: &mut Draft) {
    let steps = draft.tasks.iter().flatten().filter_map(constant_step);
    let stepped: Vec<Place> = steps.map(|(register, _)| register).collect();
    let pays = |register| stepped.iter().filter(|&&other| other == register).nth(1).is_some();
    if !stepped.iter().any(|&register| pays(register)) {
        return;
    }
    let is_base = bases(draft);
    // The registers that lag behind their true values, and the copies of them that were not made.
    let (mut lagging, mut copies) = (Vec::<(Place, Sum)>::new(), vec![None; draft.values.len()]);
    let mut tasks = Vec::with_capacity(draft.tasks.len());
    let mut last = None;
    for mut task in draft.tasks.drain(..).flatten() {
        let first = task.inputs.first().copied();
        let lag = lagging.iter_mut().find(|(register, _)| Some(*register) == first);
        match (constant_step(&task).filter(|&(register, _)| pays(register)), lag) {
            (Some((_, by)), Some((_, sum))) => {
                sum.offset = sum.offset.wrapping_add(by);
                continue;
            }
            (Some((register, offset)), None) => {
                let base = Place::temporary(draft.values.len(), 4);
                draft.values.push(Value { len: 4, home: None });
                lagging.push((register, Sum { base, offset }));
                tasks.push(Some(Task { cycle: task.cycle, ..Task::copy(register, base, task.pc) }));
                last = Some(task);
                continue;
            }
            (None, Some((_, sum))) if task.kind == Kind::Copy => {
                if let Some(id) = task.outputs[0].as_temporary().filter(|&id| is_base[id]) {
                    copies[id] = Some(*sum);
                    continue;
                }
                task = sum.store(task.outputs[0], &task);
            }
            (None, lag) => {
                let copy = || copies[first?.as_temporary()?];
                if let Some(more) = constant_offset(&task)
                    && let Some(Sum { base, offset }) = lag.map(|(_, sum)| *sum).or_else(copy)
                {
                    task.inputs[0] = base;
                    task.inputs[1] = Place::constant(offset.wrapping_add(more));
                }
            }
        }
        let is_seen = |(register, _): &mut (Place, Sum)| {
            task.action.can_stop() || task.reads(*register) || task.writes(*register)
        };
        let seen = lagging.extract_if(.., is_seen);
        tasks.extend(seen.map(|(register, sum)| Some(sum.store(register, &task))));
        tasks.push(Some(task));
    }
    if let Some(last) = last {
        tasks.extend(lagging.into_iter().map(|(register, sum)| Some(sum.store(register, &last))));
    }
    draft.tasks = tasks;
}
