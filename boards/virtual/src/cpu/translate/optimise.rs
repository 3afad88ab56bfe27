//! Removes the copies that hold an operand until it is used, or a result until it lands.

use super::pipeline::Draft;
use super::task::{Kind, Place, Storage, Task};

/// The tasks that touch one value.
#[derive(Clone, Copy, Default)]
struct Life {
    writers: u32,
    written: usize,
    last_read: usize,
}

pub(super) fn remove_copies(draft: &mut Draft) {
    let mut lives = vec![Life::default(); draft.values.len()];
    for (index, task) in draft.tasks.iter().enumerate() {
        let Some(task) = task else { continue };
        for id in task.inputs.iter().filter_map(|place| place.as_temporary()) {
            lives[id].last_read = index;
        }
        for id in task.outputs.iter().filter_map(|place| place.as_temporary()) {
            let last_read = index.max(lives[id].last_read);
            lives[id] = Life { writers: lives[id].writers + 1, written: index, last_read };
        }
    }
    for index in 0..draft.tasks.len() {
        read_late(draft, &mut lives, index);
    }
    for index in 0..draft.tasks.len() {
        write_early(draft, &lives, index);
    }
}

/// The source and the destination of the copy at `index`.
fn copy_at(draft: &Draft, index: usize) -> Option<(Place, Place)> {
    let task = draft.tasks[index].as_ref().filter(|task| task.kind == Kind::Copy)?;
    Some((task.inputs[0], task.outputs[0]))
}

/// The value that `place` is the whole of, if it is written once and no other block knows it.
fn private_value(draft: &Draft, lives: &[Life], place: Place) -> Option<usize> {
    place.as_temporary().filter(|&id| {
        let value = &draft.values[id];
        value.home.is_none() && value.len == place.span.len && lives[id].writers == 1
    })
}

fn between(draft: &Draft, first: usize, last: usize) -> impl Iterator<Item = &Task> {
    draft.tasks.get(first + 1..last).unwrap_or_default().iter().flatten()
}

/// Drops the copy at `index`, and puts `replacement` wherever the value `id` stood.
fn replace(draft: &mut Draft, index: usize, id: usize, life: Life, replacement: Place) {
    draft.tasks[index] = None;
    let tasks = draft.tasks[life.written..=life.last_read].iter_mut().flatten();
    for place in tasks.flat_map(Task::places_mut).filter(|p| p.as_temporary() == Some(id)) {
        *place = replacement.part(place.span.start, place.span.len);
    }
}

/// An operand need not be held if its source does not change before the last use.
fn read_late(draft: &mut Draft, lives: &mut [Life], index: usize) {
    let Some((source, held)) = copy_at(draft, index) else { return };
    let Some(id) = private_value(draft, lives, held) else { return };
    let life = lives[id];
    if between(draft, index, life.last_read).any(|task| task.writes(source)) {
        return;
    }
    replace(draft, index, id, life, source);
    if let Some(source) = source.as_temporary() {
        lives[source].last_read = lives[source].last_read.max(life.last_read);
    }
}

/// A result can go straight to its register if nothing looks at that before it lands.
fn write_early(draft: &mut Draft, lives: &[Life], index: usize) {
    let Some((held, register)) = copy_at(draft, index) else { return };
    let Some(id) = private_value(draft, lives, held) else { return };
    let life = lives[id];
    let notices =
        |task: &Task| task.reads(register) || task.writes(register) || task.action.can_stop();
    let blocked = register.storage != Storage::Registers
        || draft.tasks[life.written].as_ref().is_none_or(|writer| writer.writes(register))
        || between(draft, life.written, index).any(notices)
        || between(draft, index, life.last_read).any(|task| task.writes(register));
    if !blocked {
        replace(draft, index, id, life, register);
    }
}
