//! The stack frame, the return, and which temporaries share their memory.

use super::allocate::Allocation;
use super::spill::on_stack;
use super::{Arg, BufferId, Function, Inst, Kind, Place};
use crate::target::{Class, DATA_ALIGNMENT};

/// Lets buffers in `place` share their memory, where they have one size and never live together.
pub(crate) fn share_buffers(function: &mut Function, place: &Place) {
    let lifetimes = function.lifetimes(function.buffers.len(), |inst| {
        inst.access.into_iter().map(|access| (access.buffer.0, !access.is_store))
    });
    let mut order: Vec<usize> = (0..lifetimes.len()).collect();
    order.retain(|&it| function.buffers[it].place == *place && !lifetimes[it].is_empty());
    order.sort_by_key(|&it| lifetimes[it].start);
    // A buffer that is filled piece by piece in a loop is live in all of that loop.
    let repeats: Vec<_> = (function.loops().into_iter())
        .filter(|it| function.code[it.end].kind == Kind::EndRepeat && *place == Place::Temporary)
        .collect();
    let widened = |time: usize| {
        let around = repeats.iter().find(|it| (2 * it.start..2 * it.end).contains(&time));
        around.map_or(time..time + 1, |it| 2 * it.start..2 * it.end)
    };
    let mut hosts: Vec<usize> = (0..lifetimes.len()).collect();
    let mut open: Vec<(usize, usize)> = Vec::new();
    for buffer in order {
        let (time, bytes) = (&lifetimes[buffer], function.buffers[buffer].bytes);
        let (start, end) = (widened(time.start).start, widened(time.end - 1).end);
        let free =
            open.iter_mut().filter(|it| function.buffers[it.0].bytes == bytes && it.1 <= start);
        match free.min_by_key(|it| it.1) {
            Some((host, until)) => (hosts[buffer], *until) = (*host, end),
            None => open.push((buffer, end)),
        }
    }
    for inst in &mut function.code {
        inst.access.iter_mut().for_each(|it| it.buffer = BufferId(hosts[it.buffer.0]));
        for operand in &mut inst.operands {
            if let Arg::Address(buffer, _) = &mut operand.arg {
                *buffer = BufferId(hosts[buffer.0]);
            }
        }
    }
}

/// Treats the return address as any other value, if a call would change it.
pub(crate) fn keep_return_address(function: &mut Function) {
    if !function.routines().is_empty() {
        let (held, moves) = (function.reg(Class::Word), function.target.description.moves);
        function.code.insert(1, Inst::copy(held, Arg::Named("lr")));
        function.code.push(Inst::new(moves).writes("d", Arg::Named("lr")).reads("a", held));
    }
}

/// Wraps the code in its frame and its return, and gives the size of the frame.
pub(crate) fn add_frame(function: &mut Function, allocation: &mut Allocation) -> u32 {
    let (target, description) = (function.target, function.target.description);
    share_buffers(function, &Place::Stack);
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for &kept in &target.kept {
        let unit = target.units(kept).start;
        if allocation.homes.iter().flatten().any(|home| target.units(home).contains(&unit)) {
            let (slot, name) = (function.buffer(Place::Stack, 4), Arg::Named(kept.name));
            first.push(on_stack(Inst::new(description.stores[2]).reads("a", name), slot, 0, 4));
            last.push(on_stack(Inst::new(description.loads[4]).writes("d", name), slot, 0, 4));
        }
    }
    let all = function.code.iter().chain(&first);
    let mut slots: Vec<usize> = all.filter_map(|inst| Some(inst.access?.buffer.0)).collect();
    slots.retain(|&slot| function.buffers[slot].place == Place::Stack);
    // Words lie nearest to the stack pointer, since their offsets reach least far.
    slots.sort_by_key(|&slot| (function.buffers[slot].bytes, slot));
    slots.dedup();
    let (mut depths, mut size) = (vec![0; function.buffers.len()], 0);
    for slot in slots {
        let bytes = function.buffers[slot].bytes;
        size = (size + bytes).next_multiple_of(bytes.min(DATA_ALIGNMENT));
        depths[slot] = size;
    }
    let size = size.next_multiple_of(DATA_ALIGNMENT);
    let (family, most) = description.stack_step;
    for done in (0..size).step_by(most as usize) {
        let step =
            |bytes| Inst::new(family).updates("p", Arg::Named("sp")).reads("o", Arg::Number(bytes));
        let bytes = most.min(size - done) as i32;
        first.insert(0, step(bytes));
        last.push(step(-bytes));
    }
    last.push(Inst { kind: Kind::Branch, ..Inst::new("ret") });
    for time in allocation.lifetimes.iter_mut().filter(|time| time.end > 0) {
        *time = time.start + 2 * first.len()..time.end + 2 * first.len();
    }
    function.code.splice(..0, first);
    function.code.extend(last);
    for operand in function.code.iter_mut().flat_map(|inst| &mut inst.operands) {
        let Arg::Address(buffer, offset) = operand.arg else { continue };
        let depth = match function.buffers[buffer.0].place {
            Place::Stack => depths[buffer.0],
            Place::StackArgument(number) => size + 4 * (number + 1),
            _ => continue,
        };
        operand.arg = Arg::Number(offset - depth as i32);
    }
    size
}
