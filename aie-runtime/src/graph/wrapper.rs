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
//! | 3 for each entry | an object's address; its lock plus one, or 0; the next entry's address |
//!
//! A connection's entries form a ring. A run of entries for the zeros leads into it, one for each
//! object that its window and delay reach back before the start.

use aie_hal::tile::Generation;

use super::node::{Argument, KernelSpec};
use super::{GraphError, Result};
use crate::program::Module;

/// The symbol by which the loop finds its table.
pub(super) const TABLE: &str = "__table";
const POINTER_REGISTERS: usize = 8;
const HEADER_WORDS: usize = 2;
const ENTRY_WORDS: usize = 3;

/// What the loop needs to know of one connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    window: usize,
    history: usize,
    awaits: Option<i8>,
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
pub(super) fn assemble(kernel: &KernelSpec, body: &str, frame: Option<u32>) -> Result<Module> {
    let pointers = pointers(&kernel.arguments);
    if pointers > POINTER_REGISTERS {
        let cause =
            format!("it has {pointers} arguments, and assembly can take {POINTER_REGISTERS}");
        return Err(GraphError::invalid(&kernel.name, cause));
    }
    let mut source = Source { text: String::new(), labels: 0, frame };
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

    let assemble = |text| Module::assemble(&kernel.name, Generation::Aie1, text);
    // By itself the body gives errors with the line numbers that its author sees.
    Ok(assemble(&source.text).or_else(|error| assemble(body).and(Err(error)))?)
}

struct Source {
    text: String,
    labels: usize,
    frame: Option<u32>,
}

impl Source {
    fn lines(&mut self, lines: &str) {
        self.text.push_str(lines);
        self.text.push('\n');
    }

    /// Acquires or releases the lock whose entry word is in `r2`.
    fn lock(&mut self, operation: &str, value: i8, may_be_zeros: bool) {
        let request = format!("add r2, r2, #-1\nmov.s12 r6, #{value}\n{operation} r2, #1, r6");
        self.labels += 1;
        match may_be_zeros {
            true => self.lines(&format!("beqz r2, #__skip{0}\n{request}\n__skip{0}:", self.labels)),
            false => self.lines(&request),
        }
    }

    /// Starts at the first buffers, as the locks and channels do, whatever an earlier run left.
    fn rewind(&mut self, arguments: &[Argument]) {
        self.lines(&format!(
            "mov.u20 p0, #{TABLE}\nmov.u20 p1, #{TABLE} + {}",
            starts_offset(arguments)
        ));
        self.lines("mov.s12 r1, #0\nst r1, [p0], #8");
        arguments.iter().for_each(|_| self.lines("lda r1, [p1], #4\nst r1, [p0], #4"));
    }

    /// Notes each argument's address, and waits for the newest object of each connection.
    fn acquire(&mut self, arguments: &[Argument]) {
        let first_address = 4 * (HEADER_WORDS + arguments.len() + 1);
        self.lines(&format!("mov.u20 p0, #{TABLE}\nmov.u20 p1, #{TABLE} + {first_address}"));
        self.lines("lda r4, [p0], #4\nlda r5, [p0], #4");
        for Shape { window, history, awaits } in shapes(arguments) {
            self.lines("lda r3, [p0], #4");
            for age in (history + 1 - window..=history).rev() {
                self.lines("mov p2, r3\nlda r1, [p2], #4\nlda r2, [p2], #4\nlda r3, [p2]");
                if self.frame.is_some() && age != 0 {
                    self.lines(&format!(
                        "mov.u20 r6, #{age}\nltu r0, r4, r6\nite_nez r1, r5, r1, r0"
                    ));
                }
                self.lines("st r1, [p1], #8");
            }
            if let Some(value) = awaits {
                self.lock("acq", value, history >= window);
            }
        }
    }

    fn call(&mut self, arguments: &[Argument]) {
        self.lines(&format!("mov.u20 p7, #{TABLE} + {}", 4 * (HEADER_WORDS + arguments.len())));
        for n in 0..pointers(arguments) {
            let step = if n + 1 == POINTER_REGISTERS { "" } else { ", #4" };
            self.lines(&format!("lda r{n}, [p7], #4\nlda p{n}, [p7]{step}"));
        }
        self.lines("jal #__kernel");
    }

    /// Gives up the oldest object of each connection, and moves on by one.
    fn release(&mut self, arguments: &[Argument]) {
        self.lines(&format!("mov.u20 p0, #{TABLE}"));
        if let Some(frame) = self.frame {
            self.lines(&format!(
                "lda r4, [p0]\nadd r4, r4, #1\nmov.u20 r6, #{frame}\nne r0, r4, r6"
            ));
            self.lines("ite_nez r4, r4, r0, r0\nst r4, [p0]");
        }
        self.lines("padda [p0], #8");
        for Shape { history, awaits, .. } in shapes(arguments) {
            self.lines(
                "lda p2, [p0]\npadda [p2], #4\nlda r2, [p2], #4\nlda r3, [p2]\nst r3, [p0], #4",
            );
            if let Some(value) = awaits {
                self.lock("rel", 1 - value, history != 0);
            }
        }
    }
}
