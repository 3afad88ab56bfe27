//! The loop around an assembly kernel: acquire, call, release.
//!
//! The loop depends only on the shape of the arguments, so like kernels share their machine code.
//! Addresses and locks come from a table in each one's tile:
//!
//! | Words | Content |
//! |---|---|
//! | 2 | the position in the frame; the address of the zeros |
//! | 1 for each connection | the address of the entry of its oldest object |
//! | 2 for each argument | its length; its address in this firing |
//! | 1 for each connection | the address of its first entry, to which a re-armed core returns |
//! | 3 for each entry | an object's address; the lock to acquire plus one, or 0; the next entry's address |
//!
//! A connection's entries form a ring. A run of entries for the zeros leads into it, one for each
//! object that its window and delay reach back before the start.

use aie_hal::tile::{Description, Generation};

use super::node::{Argument, KernelSpec};
use super::{GraphError, Result};
use crate::program::Module;
use crate::program::handover::{Awaits, Locking};

/// The symbol by which the loop finds its table.
pub(super) const TABLE: &str = "__table";
const POINTER_REGISTERS: usize = 8;
const HEADER_WORDS: usize = 2;
const ENTRY_WORDS: usize = 3;

/// How one generation spells what the loop needs.
struct Dialect {
    /// Loads a constant of 20 bits, and a small signed one.
    wide: &'static str,
    narrow: &'static str,
    call: &'static str,
    branch_if_zero: &'static str,
    /// Chooses its first source if `condition` is not zero, and else its second.
    select: &'static str,
    condition: &'static str,
    /// What follows a pointer that is used as it is.
    in_place: &'static str,
    /// The operands of a lock request for lock `r2` with the value `r6`.
    request: &'static str,
}

const AIE1: Dialect = Dialect {
    wide: "mov.u20",
    narrow: "mov.s12",
    call: "jal",
    branch_if_zero: "beqz",
    select: "ite_nez",
    condition: "r0",
    in_place: "",
    request: "r2, #1, r6",
};

const AIE2: Dialect = Dialect {
    wide: "movxm",
    narrow: "movx",
    call: "jl",
    branch_if_zero: "jz",
    select: "sel.nez",
    condition: "r27",
    in_place: ", #0",
    request: "r2, r6",
};

/// What the loop needs to know of one connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    window: usize,
    history: usize,
    awaits: Option<Awaits>,
}

pub(super) fn shapes(arguments: &[Argument]) -> impl Iterator<Item = Shape> {
    arguments.iter().map(|argument| Shape {
        window: argument.window(),
        history: argument.history(),
        awaits: argument.awaits(),
    })
}

fn pointers(arguments: &[Argument]) -> usize {
    arguments.iter().map(|argument| argument.window()).sum()
}

/// The size of the table, if `depth` gives the most buffers that a connection can have.
pub(super) fn table_bytes(arguments: &[Argument], depth: impl Fn(&Argument) -> usize) -> usize {
    let entries: usize =
        arguments.iter().map(|argument| argument.history() + depth(argument)).sum();
    starts_offset(arguments) + 4 * (arguments.len() + ENTRY_WORDS * entries)
}

/// Where the table keeps the address of each connection's first entry.
fn starts_offset(arguments: &[Argument]) -> usize {
    4 * (HEADER_WORDS + arguments.len() + 2 * pointers(arguments))
}

/// One connection as its core sees it.
pub(super) struct Connected {
    pub(super) argument: Argument,
    pub(super) len: u32,
    /// Each buffer's address and lock.
    pub(super) buffers: Vec<(u32, Option<u8>)>,
}

/// The table for a core that sees it at `address`.
pub(super) fn table(address: u32, zeros: u32, connections: &[Connected]) -> Vec<u32> {
    let mut words = vec![0, zeros];
    words.resize(HEADER_WORDS + connections.len(), 0);
    for connection in connections {
        (0..connection.argument.window()).for_each(|_| words.extend([connection.len, 0]));
    }
    let starts = words.len();
    words.resize(starts + connections.len(), 0);
    for (index, connection) in connections.iter().enumerate() {
        let first = address + 4 * words.len() as u32;
        let entry = |n: usize| first + (4 * ENTRY_WORDS * n) as u32;
        let history = connection.argument.history();
        let count = history + connection.buffers.len();
        words[starts + index] = first;
        for (n, (buffer, lock)) in std::iter::repeat_n((zeros, None), history)
            .chain(connection.buffers.iter().copied())
            .enumerate()
        {
            words.extend([
                buffer,
                lock.map_or(0, |lock| u32::from(lock) + 1),
                entry(if n + 1 == count { history } else { n + 1 }),
            ]);
        }
    }
    words
}

/// The kernel's assembly inside its loop.
pub(super) fn assemble(
    chip: &Description,
    kernel: &KernelSpec,
    body: &str,
    frame: Option<u32>,
) -> Result<Module> {
    let pointers = pointers(&kernel.arguments);
    if pointers > POINTER_REGISTERS {
        let cause =
            format!("it has {pointers} arguments, and assembly can take {POINTER_REGISTERS}");
        return Err(GraphError::invalid(&kernel.name, cause));
    }
    let dialect = if chip.generation() == Generation::Aie1 { &AIE1 } else { &AIE2 };
    let mut source =
        Source { text: String::new(), labels: 0, frame, dialect, locking: Locking::of(chip) };
    source.lines(&format!(".extern {TABLE}\n.global __start\n__start:"));
    source.rewind(&kernel.arguments);
    source.lines("__fire:");
    source.acquire(&kernel.arguments);
    source.call(&kernel.arguments);
    source.release(&kernel.arguments);
    source.lines(&format!(
        "j #__fire\n__kernel:\n{}\n.text\nret lr",
        body.trim_start_matches('\u{feff}')
    ));

    let assemble = |text| Module::assemble(&kernel.name, chip.generation(), text);
    // By itself the body gives errors with the line numbers that its author sees.
    Ok(assemble(&source.text).or_else(|error| assemble(body).and(Err(error)))?)
}

struct Source {
    text: String,
    labels: usize,
    frame: Option<u32>,
    dialect: &'static Dialect,
    locking: Locking,
}

impl Source {
    fn lines(&mut self, lines: &str) {
        self.text.push_str(lines);
        self.text.push('\n');
    }

    /// Makes a request to the lock `further` after the one whose entry word is in `r2`.
    fn lock(&mut self, operation: &str, further: i8, value: i8, may_be_zeros: bool) {
        let Dialect { narrow, branch_if_zero, request, .. } = self.dialect;
        let request =
            format!("add r2, r2, #{}\n{narrow} r6, #{value}\n{operation} {request}", further - 1);
        self.labels += 1;
        let skip = format!("__skip{}", self.labels);
        match may_be_zeros {
            true => self.lines(&format!("{branch_if_zero} r2, #{skip}\n{request}\n{skip}:")),
            false => self.lines(&request),
        }
    }

    /// Starts at the first buffers, as the locks and channels do, whatever an earlier run left.
    fn rewind(&mut self, arguments: &[Argument]) {
        let (Dialect { wide, narrow, .. }, starts) = (self.dialect, starts_offset(arguments));
        self.lines(&format!("{wide} p0, #{TABLE}\n{wide} p1, #{TABLE} + {starts}"));
        self.lines(&format!("{narrow} r1, #0\nst r1, [p0], #8"));
        arguments.iter().for_each(|_| self.lines("lda r1, [p1], #4\nst r1, [p0], #4"));
    }

    /// Notes each argument's address, and waits for the newest object of each connection.
    fn acquire(&mut self, arguments: &[Argument]) {
        let Dialect { wide, select, condition, in_place, .. } = self.dialect;
        let first_address = 4 * (HEADER_WORDS + arguments.len() + 1);
        self.lines(&format!("{wide} p0, #{TABLE}\n{wide} p1, #{TABLE} + {first_address}"));
        self.lines("lda r4, [p0], #4\nlda r5, [p0], #4");
        for Shape { window, history, awaits } in shapes(arguments) {
            self.lines("lda r3, [p0], #4");
            for age in (history + 1 - window..=history).rev() {
                self.lines("mov p2, r3\nlda r1, [p2], #4\nlda r2, [p2], #4");
                self.lines(&format!("lda r3, [p2{in_place}]"));
                if self.frame.is_some() && age != 0 {
                    self.lines(&format!("{wide} r6, #{age}\nltu {condition}, r4, r6"));
                    self.lines(&format!("{select} r1, r5, r1, {condition}"));
                }
                self.lines("st r1, [p1], #8");
            }
            if let Some(awaits) = awaits {
                self.lock("acq", 0, self.locking.acquire(0, awaits).1, history >= window);
            }
        }
    }

    fn call(&mut self, arguments: &[Argument]) {
        let Dialect { wide, call, in_place, .. } = self.dialect;
        self.lines(&format!("{wide} p7, #{TABLE} + {}", 4 * (HEADER_WORDS + arguments.len())));
        for n in 0..pointers(arguments) {
            self.lines(&format!("lda r{n}, [p7], #4"));
            match n + 1 == POINTER_REGISTERS {
                true => self.lines(&format!("lda p{n}, [p7{in_place}]")),
                false => self.lines(&format!("lda p{n}, [p7], #4")),
            }
        }
        self.lines(&format!("{call} #__kernel"));
    }

    /// Gives up the oldest object of each connection, and moves on by one.
    fn release(&mut self, arguments: &[Argument]) {
        let Dialect { wide, select, condition, in_place, .. } = self.dialect;
        self.lines(&format!("{wide} p0, #{TABLE}"));
        if let Some(frame) = self.frame {
            self.lines(&format!("lda r4, [p0{in_place}]\nadd r4, r4, #1"));
            self.lines(&format!("{wide} r6, #{frame}\nne {condition}, r4, r6"));
            self.lines(&format!("{select} r4, r4, {condition}, {condition}"));
            self.lines(&format!("st r4, [p0{in_place}]"));
        }
        self.lines("padda [p0], #8");
        for Shape { history, awaits, .. } in shapes(arguments) {
            self.lines(&format!("lda p2, [p0{in_place}]\npadda [p2], #4\nlda r2, [p2], #4"));
            self.lines(&format!("lda r3, [p2{in_place}]\nst r3, [p0], #4"));
            if let Some(awaits) = awaits {
                let (acquired, _) = self.locking.acquire(0, awaits);
                let (released, value) = self.locking.release(0, awaits);
                self.lock("rel", released as i8 - acquired as i8, value, history != 0);
            }
        }
    }
}
