//! What a function's machine code says of its frame, its calls and its end.

use std::collections::HashMap;

use crate::table::{DELAY_SLOTS, Operation, Value};
use crate::{Generation, decode};

#[derive(Debug, Default)]
pub(super) struct Summary {
    /// The sum of all that it adds to `sp`.
    pub(super) frame: u64,
    /// Why that may not be its whole frame.
    pub(super) doubt: Option<String>,
    /// The offsets of its calls of, and its jumps to, a fixed address.
    pub(super) calls: Vec<u32>,
    pub(super) jumps: Vec<u32>,
    /// Whether it calls or jumps through a register.
    pub(super) is_indirect: bool,
    /// Whether only no-ops follow the delay slots of a jump or a return.
    pub(super) ends: bool,
}

fn number(operation: &Operation) -> Option<i64> {
    operation.operands().find_map(|(_, value)| match value {
        Value::Number(number) => Some(number),
        Value::Register(_) => None,
    })
}

fn written(operation: &Operation) -> impl Iterator<Item = &'static str> {
    operation.operands().filter_map(|(operand, value)| match value {
        Value::Register(register) if operand.stages.write.is_some() => Some(register.name),
        _ => None,
    })
}

/// What `operation` adds to `sp`, if it is a post-increment by a known amount.
fn increment(operation: &Operation, constants: &HashMap<&str, i64>) -> Option<i64> {
    match operation.operand("o").filter(|_| operation.row.text.contains("[sp],"))?.1 {
        Value::Number(number) => Some(number),
        Value::Register(register) => constants.get(register.name).copied(),
    }
}

pub(super) fn summarise(generation: Generation, code: &[u8]) -> Summary {
    let (mut summary, mut constants) = (Summary::default(), HashMap::new());
    let (mut offset, mut slots) = (0, 0u32);
    // Zeros between functions need not be whole bundles.
    let padding = code.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    while offset < padding {
        let bundle = match decode(generation, &code[offset..]) {
            Ok(bundle) => bundle,
            Err(error) => {
                summary.doubt.get_or_insert_with(|| format!("at {offset:#x}: {error}"));
                summary.ends = false;
                offset += crate::table::Table::of(generation).bundle_size(code[offset]);
                continue;
            }
        };
        let operations = || bundle.operations().iter().filter(|it| !it.row.is_nop());
        summary.ends &= slots > 0 || operations().next().is_none();
        slots = slots.saturating_sub(1);
        for operation in operations() {
            if written(operation).any(|name| name == "sp") {
                match increment(operation, &constants) {
                    Some(bytes) => summary.frame += bytes.max(0) as u64,
                    None => {
                        let doubt =
                            || format!("`{operation}` moves the stack by an unknown amount");
                        summary.doubt.get_or_insert_with(doubt);
                    }
                }
            }
            let row = operation.row;
            if row.never_falls_through() {
                (summary.ends, slots) = (true, DELAY_SLOTS);
            }
            match number(operation) {
                Some(_) if row.is_call() => summary.calls.push(offset as u32),
                Some(_) if row.is_branch() => summary.jumps.push(offset as u32),
                None if row.is_call() || row.never_falls_through() && row.family != "ret" => {
                    summary.is_indirect = true;
                }
                _ => {}
            }
        }
        for operation in operations() {
            let is_move =
                operation.row.text.starts_with("mov") && operation.row.operands.len() == 2;
            for register in written(operation) {
                match number(operation).filter(|_| is_move) {
                    Some(value) => constants.insert(register, value),
                    None => constants.remove(register),
                };
            }
        }
        offset += bundle.size();
    }
    summary
}
