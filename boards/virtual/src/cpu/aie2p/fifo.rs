//! Loads and stores of items that do not lie on the 64-byte lines of memory.
//!
//! A FIFO is a pointer, a buffer and a count of the bytes in that. The pointer and the count change
//! at once, so that one access can follow another. The buffer changes some stages later, by the
//! values that those two had.

use super::block_float;
use crate::cpu::aie2::transfer;
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::memory::ADDRESS_MASK;
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

const LINE: usize = 64;
const BUFFER: usize = 2 * LINE;
const MANTISSAS: usize = 64;
/// Holds a full buffer and any item or line.
type Queue = [u8; 2 * BUFFER];

/// What one access moves: a plain vector, or blocks of an exponent and its mantissas.
#[derive(Clone, Copy)]
pub(super) struct Item {
    exponents: usize,
}

impl Item {
    /// From its size in bits. Nothing public describes the larger, sparse ones.
    pub(super) fn parse(bits: &str) -> Result<Self, NotModelled> {
        match bits {
            "512" => Ok(Self { exponents: 0 }),
            "544" => Ok(Self { exponents: 4 }),
            "576" => Ok(Self { exponents: 8 }),
            _ => Err(NotModelled),
        }
    }

    /// The step's parameter: the item's size, or 0 if it moves none.
    fn parameter(item: Option<Self>) -> u32 {
        item.map_or(0, |item| (MANTISSAS + item.exponents) as u32)
    }

    fn of(step: &Step) -> Self {
        Self { exponents: (step.parameter as usize).saturating_sub(MANTISSAS) }
    }

    /// For each byte of the exponent register, where in memory it lies, and its eight mantissas.
    fn offsets(self) -> impl Iterator<Item = (usize, usize)> {
        let lanes = MANTISSAS / self.exponents.max(1);
        (0..MANTISSAS).step_by(8).map(move |first| {
            let block = first / lanes;
            (block * (lanes + 1), first + (block + 1).min(self.exponents))
        })
    }
}

/// What an access does, by the pointer and the count that it starts with.
struct Plan {
    pointer: u32,
    /// The bytes in the buffer before.
    held: usize,
    /// The item's size.
    item: usize,
    /// The bytes from the pointer to the end of its line.
    room: usize,
}

impl Plan {
    fn of(file: &File, step: &Step) -> Self {
        let [pointer, count] = file.words(step);
        let room = LINE - pointer as usize % LINE;
        Self { pointer, held: (count as usize).min(BUFFER), item: step.parameter as usize, room }
    }

    /// A load takes the rest of its line if that will fit.
    fn fetched(&self) -> usize {
        if self.held + self.room <= BUFFER + self.item { self.room } else { 0 }
    }

    /// A store writes at most to the end of its line.
    fn written(&self) -> usize {
        self.room.min(self.held + self.item)
    }
}

/// Sets the outputs of a plan: a line's address, the pointer and the count.
fn advance(file: &mut File, step: &Step, line: u32, pointer: u32, left: usize) {
    file.output(step, 0, line & ADDRESS_MASK & !(LINE as u32 - 1));
    file.output(step, 1, pointer & ADDRESS_MASK);
    file.output(step, 2, left as u32);
}

fn bad_count(file: &File, step: &Step, what: &'static &'static str) -> Unknown {
    Unknown { what, value: file.input::<u32>(step, 1).into() }
}

/// The third input is 1 if the pointer then takes a step, which empties the buffer.
fn plan_load(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (plan, [_, count, jumps]) = (Plan::of(file, step), file.words(step));
    let left = (plan.held + plan.fetched()).checked_sub(plan.item);
    let left = left.filter(|_| count as usize <= BUFFER);
    let left = left.ok_or_else(|| bad_count(file, step, &"a FIFO load with the byte count"))?;
    let next = plan.pointer + plan.fetched() as u32;
    match jumps {
        0 => advance(file, step, plan.pointer, next, left),
        _ => advance(file, step, plan.pointer, next.wrapping_sub(left as u32), 0),
    }
    Ok(())
}

fn plan_store(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (plan, [_, count, jumps]) = (Plan::of(file, step), file.words(step));
    let left = plan.held + plan.item - plan.written();
    if count as usize > BUFFER || left > if jumps == 0 { BUFFER } else { 0 } {
        return Err(bad_count(file, step, &"a FIFO store with the byte count"));
    }
    let next = plan.pointer + plan.written() as u32;
    // With nothing to write it stays off the next line, which may be somebody else's.
    advance(file, step, next.wrapping_sub(1), next, left);
    Ok(())
}

/// Moves the pointer and the count on. Gives the line to access, and the inputs of a [`Plan`].
fn plan(op: &mut Lowering, action: Routine, item: Option<Item>) -> ([Operand; 2], [Operand; 2]) {
    op.guess(Guess::Fifo);
    if item.is_some_and(|item| item.exponents == 4) {
        op.guess(Guess::WideBlocks);
    }
    let (before, jumps) = ([op.input("p"), op.input("n")], op.has("o"));
    let line = op.temporary(4);
    let pointer = if jumps { op.temporary(4) } else { op.output("p").fitting() };
    let inputs = [before[0], before[1], Operand::constant(jumps.into())];
    op.act(action, Item::parameter(item), &inputs, &[line, pointer, op.output("n")]);
    if jumps {
        transfer::step_from(op, pointer);
    }
    ([line, Operand::ZERO], before)
}

/// A `pop` of `item`, or with none a `fill`.
pub(super) fn load(op: &mut Lowering, item: Option<Item>) {
    fn take(file: &mut File, step: &Step) {
        let (plan, line): (_, [u8; LINE]) = (Plan::of(file, step), file.input(step, 3));
        let mut queue: Queue = [0; _];
        queue[..plan.held].copy_from_slice(file.bytes(step.inputs[2], plan.held));
        queue[plan.held..][..plan.fetched()].copy_from_slice(&line[LINE - plan.fetched()..]);
        let (mut mantissas, mut exponents) = ([[0; 8]; 8], [0; 8]);
        for (block, (exponent, first)) in Item::of(step).offsets().enumerate() {
            exponents[block] = queue[exponent];
            mantissas[block].copy_from_slice(&queue[first..first + 8]);
        }
        file.bytes_mut(step.outputs[0], BUFFER).copy_from_slice(&queue[plan.item..][..BUFFER]);
        file.output::<[[u8; 8]; 8]>(step, 1, mantissas);
        file.output::<[u8; 8]>(step, 2, exponents);
    }
    let (address, [pointer, count]) = plan(op, routine!(plan_load), item);
    let line = op.temporary(LINE as u16);
    op.load(address, line);
    let to: Vec<_> = op.outputs("f").chain(op.outputs("d")).collect();
    let from = [pointer, count, op.input("f"), line];
    op.act(routine!(take), Item::parameter(item), &from, &to);
}

pub(super) fn flush(op: &mut Lowering) {
    store(op, None, &[]);
}

pub(super) fn push(op: &mut Lowering, item: Item, form: &[&str]) -> Result<(), NotModelled> {
    let data: Vec<_> = match *form {
        [] => op.inputs("a").collect(),
        ["conv", format, _] => {
            let converted = vec![op.temporary(MANTISSAS as u16), op.temporary(8)];
            block_float::convert(op, format, &converted);
            converted
        }
        _ => return Err(NotModelled),
    };
    store(op, Some(item), &data);
    Ok(())
}

fn store(op: &mut Lowering, item: Option<Item>, data: &[Operand]) {
    /// To the buffer, and the bytes that leave it.
    fn append(file: &mut File, step: &Step) {
        let plan = Plan::of(file, step);
        let (mantissas, exponents): ([[u8; 8]; 8], [u8; 8]) =
            (file.input(step, 3), file.input(step, 4));
        let mut queue: Queue = [0; _];
        queue[..plan.held].copy_from_slice(file.bytes(step.inputs[2], plan.held));
        let (item, end) = (Item::of(step), &mut queue[plan.held..]);
        for (block, (exponent, first)) in item.offsets().enumerate() {
            if item.exponents > 0 {
                end[exponent] = exponents[block];
            }
            end[first..first + 8].copy_from_slice(&mantissas[block]);
        }
        file.bytes_mut(step.outputs[0], BUFFER).copy_from_slice(&queue[plan.written()..][..BUFFER]);
        file.bytes_mut(step.outputs[1], LINE).copy_from_slice(&queue[..LINE]);
    }
    /// From those bytes and the line as it is, to the line as it will be.
    fn merge(file: &mut File, step: &Step) {
        let (plan, mut line): (_, [u8; LINE]) = (Plan::of(file, step), file.input(step, 3));
        let leaving = file.bytes(step.inputs[2], plan.written());
        line[LINE - plan.room..][..plan.written()].copy_from_slice(leaving);
        file.output(step, 0, line);
    }
    let (address, [pointer, count]) = plan(op, routine!(plan_store), item);
    let [leaving, before, after] = [(); 3].map(|()| op.temporary(LINE as u16));
    let (from, parameter) =
        ([&[pointer, count, op.input("f")], data].concat(), Item::parameter(item));
    op.act(routine!(append), parameter, &from, &[op.output("f"), leaving]);
    op.load(address, before);
    op.act(routine!(merge), parameter, &[pointer, count, leaving, before], &[after]);
    op.store(address, after);
}
