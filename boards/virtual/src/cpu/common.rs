//! The scalar operations, branches and addressing that both generations share.

use super::chain::{Routine, routine};
use super::file::{File, NOT_TAKEN};
use super::guess::Guess;
use super::memory::ADDRESS_MASK;
use super::model::CoreModel;
use super::step::{PortOp, Step, scalar};
use super::translate::{Lowering, NotModelled, Operand};

pub(super) fn lower(op: &mut Lowering) -> Result<(), NotModelled> {
    match op.row().family {
        "add" => with_carry(op, routine!(add::<false, false>)),
        "adc" => with_carry(op, routine!(add::<false, true>)),
        "sub" => with_carry(op, routine!(add::<true, false>)),
        "sbc" => {
            op.guess(Guess::CarryPolarity);
            with_carry(op, routine!(add::<true, true>));
        }
        "j" | "ja" | "ret" | "jal" | "jal_reg" | "jl" => {
            op.copy(op.input(if op.has("t") { "t" } else { "a" }), op.branch_target());
            if op.has("l") {
                let back = Operand::constant(op.return_address());
                op.copy(back, op.output("l"));
            }
        }
        "beqz" | "jz" => branch(op, scalar!(|a, t| if a == 0 { t } else { NOT_TAKEN })),
        "bnez" | "jnz" => branch(op, IF_NOT_ZERO),
        "jnzd" => {
            branch(op, IF_NOT_ZERO);
            let outputs = [op.output("d"), op.output("srcarry").fitting()];
            op.compute(
                routine!(add::<true, false>),
                &[op.input("a"), Operand::constant(1)],
                &outputs,
            );
        }
        "event" => op.port(PortOp::Event(op.number("i").unwrap_or(0) as u8), 1, &[], &[]),
        "done" => op.done(),
        family => {
            let compute = arithmetic(family).ok_or(NotModelled)?;
            op.compute(compute, &["a", "b", "c"].map(|name| op.input(name)), &[op.output("d")]);
        }
    }
    Ok(())
}

fn arithmetic(family: &str) -> Option<Routine> {
    Some(match family {
        "add.nc" => scalar!(|a, b| a.wrapping_add(b)),
        "mul" => scalar!(|a, b| a.wrapping_mul(b)),
        "and" => scalar!(|a, b| a & b),
        "or" => scalar!(|a, b| a | b),
        "xor" => scalar!(|a, b| a ^ b),
        "eq" | "eqz" => scalar!(|a, b| (a == b).into()),
        "ne" | "nez" => scalar!(|a, b| (a != b).into()),
        "lt" => scalar!(|a, b| ((a as i32) < b as i32).into()),
        "ge" => scalar!(|a, b| (a as i32 >= b as i32).into()),
        "ltu" => scalar!(|a, b| (a < b).into()),
        "geu" => scalar!(|a, b| (a >= b).into()),
        "lshl" => routine!(shift::<false>),
        "ashl" => routine!(shift::<true>),
        "abs" => scalar!(|a| (a as i32).unsigned_abs()),
        "clz" => scalar!(|a| a.leading_zeros()),
        "ite_nez" | "sel.nez" => scalar!(|a, b, c| if c != 0 { a } else { b }),
        "ite_eqz" | "sel.eqz" => scalar!(|a, b, c| if c == 0 { a } else { b }),
        "se.8" | "extend.s8" => extend(1, true),
        "se.16" | "extend.s16" => extend(2, true),
        "ze.8" | "extend.u8" => extend(1, false),
        "ze.16" | "extend.u16" => extend(2, false),
        _ => return None,
    })
}

/// Extends the low one or two bytes of a value to a word.
pub(super) fn extend(bytes: u16, signed: bool) -> Routine {
    match (bytes, signed) {
        (1, true) => {
            routine!(|file, step| file.output(step, 0, i32::from(file.input::<i8>(step, 0))))
        }
        (1, false) => {
            routine!(|file, step| file.output(step, 0, u32::from(file.input::<u8>(step, 0))))
        }
        (_, true) => {
            routine!(|file, step| file.output(step, 0, i32::from(file.input::<i16>(step, 0))))
        }
        (_, false) => {
            routine!(|file, step| file.output(step, 0, u32::from(file.input::<u16>(step, 0))))
        }
    }
}

/// The carry is bit 0 of the third input and of the second output.
fn add<const SUBTRACT: bool, const CARRY_IN: bool>(file: &mut File, step: &Step) {
    let [a, b, flags] = file.words(step);
    let carry = if CARRY_IN { flags & 1 == 1 } else { SUBTRACT };
    let (sum, carry) = a.carrying_add(if SUBTRACT { !b } else { b }, carry);
    file.output(step, 0, sum);
    file.output(step, 1, flags & !1 | u32::from(carry));
}

fn with_carry(op: &mut Lowering, compute: Routine) {
    let flags = CoreModel::of(op.isa).carry;
    let inputs = [op.input("a"), op.input("b"), op.input(flags)];
    op.compute(compute, &inputs, &[op.output("d"), op.output(flags).fitting()]);
}

/// A negative count shifts right.
fn shift<const ARITHMETIC: bool>(file: &mut File, step: &Step) {
    let [a, count] = file.words(step);
    let distance = (count as i32).unsigned_abs();
    let result = match (count as i32 >= 0, ARITHMETIC) {
        (true, _) => a.unbounded_shl(distance),
        (false, true) => (a as i32).unbounded_shr(distance) as u32,
        (false, false) => a.unbounded_shr(distance),
    };
    file.output(step, 0, result);
    if distance > 31 {
        file.guess(Guess::LongShift, step.pc);
    }
}

const IF_NOT_ZERO: Routine = scalar!(|a, target| if a != 0 { target } else { NOT_TAKEN });

fn branch(op: &mut Lowering, decide: Routine) {
    op.compute(decide, &[op.input("a"), op.input("t")], &[op.branch_target()]);
}

/// Gives the two parts of the operation's address, and steps its pointer if the form does so.
pub(super) fn address(op: &mut Lowering) -> [Operand; 2] {
    let (pointer, offset) = (op.input("p"), op.input("o"));
    if op.outputs("p").next().is_none() {
        return [pointer, offset];
    }
    step_from(op, pointer);
    [pointer, Operand::ZERO]
}

/// Sets the operation's pointer to `start` plus its offset.
pub(super) fn step_from(op: &mut Lowering, start: Operand) {
    op.step_pointer([start, op.input("o")], op.output("p"));
}

pub(super) const STEP_POINTER: Routine =
    scalar!(|pointer, offset| pointer.wrapping_add(offset) & ADDRESS_MASK);

/// Loads the row's one or two bytes and extends them into `d`.
pub(super) fn load_narrow(op: &mut Lowering, address: [Operand; 2], signed: bool) {
    let loaded = op.temporary(access_bytes(op));
    op.load(address, loaded);
    op.compute(extend(loaded.len(), signed), &[loaded], &[op.output("d")]);
}

pub(super) fn access_bytes(op: &Lowering) -> u16 {
    op.row().memory.map_or(0, |access| access.bytes)
}

/// The header of a control packet, from the operands `m`, `w`, `o` and `a`.
pub(super) fn control_header(op: &mut Lowering) -> Operand {
    let header = scalar!(|address, words, operation, id| {
        let fields = address & ADDRESS_MASK | (words & 3) << 20 | operation << 22 | (id & 31) << 24;
        fields | (!fields.count_ones() & 1) << 31
    });
    op.value(header, &["m", "w", "o", "a"].map(|name| op.input(name)), 4)
}

/// The header of a packet with the id `a` and the type `y`.
pub(super) fn packet_header(op: &mut Lowering) -> Operand {
    let header = op.temporary(4);
    op.port(PortOp::PacketHeader, 1, &[op.input("a"), op.input("y")], &[header]);
    header
}
