//! The routines and variables that compiled code imports from its compiler's own library.
//!
//! One text serves every generation. It has a few operations of its own:
//!
//! | Line | Means |
//! |---|---|
//! | `set REGISTER, NUMBER` | loads any constant |
//! | `pick TO, A, B` | `A` if `$c` is not zero, and else `B` |
//! | `jz`, `jnz` | as on AIE2 |
//!
//! and names for registers. `$a` and `$b` are the arguments of a function that returns a number,
//! which goes to `r0`. `$i` and `$j` are those of any other. `$c` is the condition, and may be
//! `r0`. The rest are scratch. No routine uses the stack or the hardware loop.

use std::sync::OnceLock;

use aie_hal::tile::Generation;
use aie_isa::link::FAILURE_PREFIX;
use aie_isa::{Object, assemble_relocatable, parse_integer};

use crate::dialect::Dialect;

const SOURCE: &str = concat!(".line 0\n", include_str!("float.s"), include_str!("support.s"));
const SCRATCH: [&str; 8] = ["$t", "$u", "$k", "$s", "$e", "$m", "$f", "$n"];
/// The imports that fail the job, and their messages.
const FAILURES: [(&str, &str); 2] =
    [("division_by_zero", "it divided by zero"), ("aborted", "it called `abort`")];

pub(super) fn of(generation: Generation) -> Result<&'static Object, String> {
    static MADE: [OnceLock<Result<Object, String>>; Generation::ALL.len()] =
        [const { OnceLock::new() }; _];
    let index = Generation::ALL.iter().position(|it| it.runs(generation)).unwrap_or(0);
    MADE[index].get_or_init(|| assemble(generation)).as_ref().map_err(String::clone)
}

fn assemble(generation: Generation) -> Result<Object, String> {
    let dialect = Dialect::of(generation);
    let names = (["$a", "$b"].into_iter().zip(dialect.arguments(true)))
        .chain(["$i", "$j"].into_iter().zip(dialect.arguments(false)))
        .chain(SCRATCH.into_iter().zip(dialect.scratch))
        .chain([("$c", dialect.condition)]);
    let text = names.fold(SOURCE.to_owned(), |text, (name, register)| text.replace(name, register));
    let lines: Vec<String> = text.lines().map(|line| translate(dialect, line)).collect();
    let mut object = assemble_relocatable(generation, &lines.join("\n"))
        .map_err(|error| format!("the built-in routines do not assemble: {error}"))?;
    for (import, message) in FAILURES {
        object.rename(import, &format!("{FAILURE_PREFIX}{message}"));
    }
    Ok(object)
}

fn translate(dialect: &Dialect, line: &str) -> String {
    let code = line.split("//").next().unwrap_or_default().trim();
    let constant = |operands: &str| {
        let (register, value) = operands.split_once(", ")?;
        Some(dialect.constant(register, parse_integer::<i64>(value)? as u32))
    };
    match code.split_once(' ') {
        Some(("set", operands)) => constant(operands).unwrap_or_else(|| code.into()),
        Some(("pick", operands)) => format!("{} {operands}, {}", dialect.select, dialect.condition),
        Some(("jz", operands)) => format!("{} {operands}", dialect.branch_if_zero),
        Some(("jnz", operands)) => format!("{} {operands}", dialect.branch_unless_zero),
        _ => code.into(),
    }
}
