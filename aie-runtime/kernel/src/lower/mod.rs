//! From a kernel's tree to its IR, by running the tree with values that may be unknown.
//!
//! Calls, closures, references, tuples and iterators exist only here. What they do to numbers
//! becomes IR, and is folded on the way. Each variable is a *slot* that holds its latest [`Item`].
//! A journal of writes to slots lets a branch or a loop be run, compared and undone:
//!
//! - A branch runs both arms, and merges the slots that they changed.
//! - A loop is run again until it is known which values it carries.
//! - `break`, `continue` and `return` set flags, and what follows is guarded by them.
//! - Where an index must be a constant, the loops that it depends on start again, unrolled.

mod arithmetic;
mod consume;
mod effects;
mod emit;
mod entry;
mod expression;
mod facts;
mod flow;
mod item;
mod loops;
mod memory;
mod number;
mod origin;
mod pattern;
mod place;
mod prune;
mod sequence;
mod simplify;
mod size;
mod slice;
mod vector;
mod wide;

use std::rc::Rc;

use emit::Emitter;
use flow::{Guard, Target};
use item::{Item, Slot};

use crate::ir::{BufferId, Location, Value};
use crate::syntax::Definition;

/// Why a kernel cannot be compiled with the lengths and constants that it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {reason}")]
pub struct SourceError {
    /// The line at fault.
    pub location: Location,
    /// What is wrong, and what to write.
    pub reason: String,
}

/// Why an expression gave no result.
enum Interrupt {
    /// Nothing after it runs, as after `break` or a panic.
    Exit,
    /// The loop at this depth must be unrolled.
    Unroll(usize),
    Error(SourceError),
}

type Flow<T> = Result<T, Interrupt>;

/// One call of a function.
struct Frame {
    definition: Rc<Definition>,
    /// The slot of each variable's latest binding.
    locals: Vec<Slot>,
    /// Whether it stands for a method, so that its work belongs to the caller's line.
    is_builtin: bool,
}

struct Lowering {
    emit: Emitter,
    slots: Vec<Item>,
    /// Each write to a slot, with what the slot held before.
    journal: Vec<(Slot, Item)>,
    /// The buffer of each store so far.
    stores: Vec<BufferId>,
    /// Copies that stand for one of several arrays, to which a write would be lost.
    stand_ins: Vec<BufferId>,
    frames: Vec<Frame>,
    /// The frame whose tree is being run.
    frame: usize,
    /// How deeply expressions are nested, through all calls.
    depth: usize,
    targets: Vec<Target>,
    guards: Vec<Guard>,
    /// For each enclosing loop, its number of rounds if that is known.
    loops: Vec<Option<u32>>,
}

impl Lowering {
    fn fail<T>(&self, reason: impl Into<String>) -> Flow<T> {
        let location = self.emit.builder.location;
        Err(Interrupt::Error(SourceError { location, reason: reason.into() }))
    }

    /// Fails the job unless `condition` holds, which what follows may then rely on.
    fn check(&mut self, condition: Value, message: impl FnOnce(&Self) -> String) -> Flow<()> {
        let known = self.emit.truth(condition);
        if known != Some(true) {
            let message = message(self);
            self.emit.builder.statement(crate::ir::Statement::Check { condition, message });
            self.emit.assume(condition, true);
        }
        if known == Some(false) { Err(Interrupt::Exit) } else { Ok(()) }
    }

    /// An integer for a message.
    fn describe(&self, value: Value) -> String {
        self.emit.integer(value).map_or_else(String::new, |known| format!(" {known}"))
    }
}
