//! What the operations of an AIE1 core do.

mod streams;
mod vector;

use super::common;
use super::guess::Guess;
use super::step::{PortOp, scalar};
use super::translate::{Lowering, NotModelled, Operand};

/// A 256-bit access is two of these, and needs only their alignment.
const BANK_BYTES: u16 = 16;

pub(super) fn lower(op: &mut Lowering) -> Result<(), NotModelled> {
    let (family, a, d) = (op.row().family, op.input("a"), op.output("d"));
    match family {
        "mov" | "vmov" => {
            if op.row().text.starts_with("mov.s8") && op.number("a") > Some(0x7F) {
                op.guess(Guess::ShortConstant);
            }
            op.copy(a, d);
        }
        "movt" => op.compute(scalar!(|d, a| d & 0xF_FFFF | a << 20), &[op.input("d"), a], &[d]),
        "add_shift" => {
            if op.row().text.contains("ilv") {
                op.guess(Guess::ShiftMode);
            }
            op.compute(scalar!(|a, b| a.wrapping_add(b) & 63), &[a, op.input("b")], &[d.fitting()]);
        }
        "clb" | "clbu" => {
            op.guess(Guess::LeadingBits);
            op.compute(scalar!(|a| a.leading_zeros()), &[a], &[d]);
        }
        "ite_eqz" => {
            op.guess(Guess::SelectOnZero);
            common::lower(op)?;
        }
        "jnzd" => {
            op.guess(Guess::DecrementAndBranch);
            common::lower(op)?;
        }
        "bitget" => op.compute(scalar!(|a, i| a >> i & 1), &[a, op.input("i")], &[d]),
        "bitset" => {
            let set = scalar!(|d, a, i| d & !(1 << i) | (a & 1) << i);
            op.compute(set, &[op.input("d"), a, op.input("i")], &[d]);
        }
        "acq" | "rel" => lock(op),
        "padd" => {
            if op.row().text.starts_with("padds") {
                op.guess(Guess::StorePointerAdd);
            }
            address(op)?;
        }
        "load" => {
            let address = address(op)?;
            for (address, part) in banks(op, address, d) {
                op.load(address, part);
            }
        }
        "store" => store(op, a)?,
        "load_s8" | "load_u8" | "load_s16" | "load_u16" => {
            let address = address(op)?;
            common::load_narrow(op, address, family.starts_with("load_s"));
        }
        "store_s8" | "store_s16" => store(op, a.part(0, common::access_bytes(op)))?,
        "store_srs" => {
            let narrowed = op.temporary(32);
            vector::shift_round_saturate(op, narrowed)?;
            store(op, narrowed)?;
        }
        "srs" => vector::shift_round_saturate(op, d)?,
        "stream_get" => streams::get(op),
        "stream_put" | "packet_header" | "control_header" => streams::put(op),
        "fx2flt" | "flt2fx" | "sqrt" | "invsqrt" | "inv" => super::scalar_float::lower(op, family),
        _ if family.starts_with('v') => vector::lower(op)?,
        _ => common::lower(op)?,
    }
    Ok(())
}

fn lock(op: &mut Lowering) {
    let with_value = op.number("u") == Some(1);
    let port = match op.row().family {
        "acq" => PortOp::Acquire { with_value },
        _ => PortOp::Release { with_value },
    };
    let value = op.value(scalar!(|value| value & 1), &[op.input("v")], 4);
    op.port(port, 1, &[op.input("l"), value, Operand::constant(1)], &[]);
}

fn address(op: &mut Lowering) -> Result<[Operand; 2], NotModelled> {
    // Only circular addressing has this operand.
    if op.has("y") {
        return Err(NotModelled);
    }
    if matches!(common::access_bytes(op), 1 | 2) && op.number("o").is_some_and(|o| o != 0) {
        op.guess(Guess::NarrowOffset);
    }
    Ok(common::address(op))
}

/// Splits an access into the parts that go to one bank each.
fn banks(op: &mut Lowering, address: [Operand; 2], data: Operand) -> Vec<([Operand; 2], Operand)> {
    if data.len() <= BANK_BYTES {
        return vec![(address, data)];
    }
    let sum = op.value(scalar!(|base, offset| base.wrapping_add(offset)), &address, 4);
    let bank = |at: u16| ([sum, Operand::constant(at.into())], data.part(at, BANK_BYTES));
    vec![bank(0), bank(BANK_BYTES)]
}

fn store(op: &mut Lowering, data: Operand) -> Result<(), NotModelled> {
    let address = address(op)?;
    for (address, part) in banks(op, address, data) {
        op.store(address, part);
    }
    Ok(())
}
