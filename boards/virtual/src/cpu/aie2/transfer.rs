//! Loads, stores, streams and the cascade.

use std::array::from_fn;

use crate::cpu::chain::routine;
use crate::cpu::common;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::memory::ADDRESS_MASK;
use crate::cpu::step::{PortOp, Step, scalar};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

/// Reads from streams and the cascade share the stage of memory reads.
const INPUT_STAGE: u32 = 5;

/// Lowers a conversion, given its name and types, from one operand to another.
type Converter = fn(&mut Lowering, &str, &[&str], Operand, Operand) -> Result<(), NotModelled>;

/// One dimension of 2D or 3D addressing: the registers m, dn, dj and dc.
type Dimension = [u32; 4];
const COUNTER_OFFSET: u16 = 12;

/// Gives the two parts of the operation's address, and steps its pointer if the form does so.
pub(in crate::cpu) fn address(op: &mut Lowering) -> [Operand; 2] {
    if op.outputs("o").next().is_none() {
        return common::address(op);
    }
    let pointer = op.input("p");
    step_from(op, pointer);
    [pointer, Operand::ZERO]
}

/// Sets the operation's pointer to one step after `start`.
pub(in crate::cpu) fn step_from(op: &mut Lowering, start: Operand) {
    let counters: Vec<_> = op.outputs("o").map(|set| set.part(COUNTER_OFFSET, 4)).collect();
    if counters.is_empty() {
        return common::step_from(op, start);
    }
    let inputs: Vec<_> = [start].into_iter().chain(op.inputs("o")).collect();
    let walk = if counters.len() == 1 { routine!(walk::<1>) } else { routine!(walk::<2>) };
    op.compute(walk, &inputs, &[&[op.output("p").fitting()], counters.as_slice()].concat());
}

/// Reads or writes a register of the core's own tile, at the row's stage.
fn access_register(op: &mut Lowering, port: PortOp, address: [Operand; 2]) {
    let stages = op.row().memory.map(|access| access.stages).unwrap_or_default();
    let address =
        op.value(scalar!(|base, offset| base.wrapping_add(offset) & ADDRESS_MASK), &address, 4);
    let stage = stages.read.or(stages.write).unwrap_or(INPUT_STAGE);
    op.port(port, stage, &[address, op.input("a")], &[op.output("d")]);
}

/// The first dimension that does not wrap gives the step. If all wrap, the first modifier does.
fn walk<const COUNTED: usize>(file: &mut File, step: &Step) {
    let pointer: u32 = file.input(step, 0);
    let dimensions: [Dimension; COUNTED] = from_fn(|index| file.input(step, 1 + index));
    let mut stride = None;
    for (index, [_, last, jump, mut counter]) in dimensions.into_iter().enumerate() {
        if stride.is_none() {
            stride = (counter != last).then_some(jump);
            counter = if counter == last { 0 } else { (counter + 1) & ADDRESS_MASK };
        }
        file.output(step, 1 + index, counter);
    }
    file.output(step, 0, (pointer + stride.unwrap_or(dimensions[0][0])) & ADDRESS_MASK);
}

/// Extends 128 bits to 256.
pub(super) fn zero_extend(file: &mut File, step: &Step) {
    file.output(step, 0, [file.input::<u128>(step, 0), 0]);
}

pub(in crate::cpu) fn load(
    op: &mut Lowering,
    form: &[&str],
    convert: Converter,
) -> Result<(), NotModelled> {
    if let [table @ ("4x16" | "4x32" | "4x64"), half] = form {
        return read_tables(op, table, *half == "hi");
    }
    let (address, d) = (address(op), op.output("d"));
    match form {
        [] => op.load(address, d),
        ["tm"] => access_register(op, PortOp::ReadRegister, address),
        ["s8" | "s16"] => common::load_narrow(op, address, true),
        ["u8" | "u16"] => common::load_narrow(op, address, false),
        [conversion, types @ ..] => {
            let loaded = op.temporary(common::access_bytes(op));
            op.load(address, loaded);
            match *conversion {
                "128" => op.compute(routine!(zero_extend), &[loaded], &[d]),
                _ => convert(op, conversion, types, loaded, d)?,
            }
        }
    }
    Ok(())
}

pub(in crate::cpu) fn store(
    op: &mut Lowering,
    form: &[&str],
    convert: Converter,
) -> Result<(), NotModelled> {
    let (address, a, bytes) = (address(op), op.input("a"), common::access_bytes(op));
    let data = match form {
        ["tm"] => {
            access_register(op, PortOp::WriteRegister, address);
            return Ok(());
        }
        [] | ["s8" | "s16" | "128"] => a.part(0, bytes),
        [conversion, types @ ..] => {
            let converted = op.temporary(bytes);
            convert(op, conversion, types, a, converted)?;
            converted
        }
    };
    op.store(address, data);
    Ok(())
}

/// Four reads, each of one entry from a table that holds every 16 bytes twice.
fn read_tables(op: &mut Lowering, form: &str, high: bool) -> Result<(), NotModelled> {
    fn locate(file: &mut File, step: &Step) {
        let entry = |address: u32| (address & !31) + (((address & 31) / 2) & !(step.parameter - 1));
        file.output(step, 0, file.input::<[u32; 4]>(step, 0).map(entry));
    }
    fn gather(file: &mut File, step: &Step) {
        let mask = u64::MAX >> (64 - 8 * step.parameter);
        file.output::<[u64; 4]>(step, 0, from_fn(|lane| file.input::<u64>(step, lane) & mask));
    }
    let bytes = form[2..].parse::<u16>().or(Err(NotModelled))? / 8;
    if bytes > 2 {
        op.guess(Guess::TableRead);
    }
    let (indices, addresses) = (op.input("a").part(16 * u16::from(high), 16), op.temporary(16));
    op.act(routine!(locate), bytes.into(), &[indices], &[addresses]);
    let entries: [Operand; 4] = from_fn(|lane| {
        let entry = op.temporary(bytes);
        op.load([addresses.part(4 * lane as u16, 4), Operand::ZERO], entry);
        entry
    });
    op.act(routine!(gather), bytes.into(), &entries, &[op.output("d")]);
    Ok(())
}

pub(super) fn stream(op: &mut Lowering, words: &[&str]) {
    let blocking = !words.contains(&"nb");
    if words.contains(&"ss") {
        let outputs = [op.output("d"), op.output("srss0").fitting()];
        return op.port(PortOp::Get { blocking }, INPUT_STAGE, &[Operand::ZERO], &outputs);
    }
    let word = match words.get(2) {
        Some(&"ph") => common::packet_header(op),
        Some(&"cph") => common::control_header(op),
        _ => op.input("a"),
    };
    let last = if words.contains(&"tlast") { Operand::constant(1) } else { op.input("t") };
    op.port(
        PortOp::Put { blocking },
        1,
        &[Operand::ZERO, word, last],
        &[op.output("srms0").fitting()],
    );
}

pub(super) fn cascade(op: &mut Lowering, words: &[&str]) {
    if words.contains(&"mcd") {
        return op.port(PortOp::PutCascade, 1, &[op.input("crmcden"), op.input("a")], &[]);
    }
    let mut d = op.output("d");
    if let Some(&half) = words.get(2) {
        op.guess(Guess::CascadePart);
        let start = if half == "hi" { 64 } else { 0 };
        op.copy(Operand::ZERO, d.part(64 - start, 64));
        d = d.part(start, 64);
    }
    op.port(PortOp::GetCascade, INPUT_STAGE, &[op.input("crscden")], &[d]);
}
