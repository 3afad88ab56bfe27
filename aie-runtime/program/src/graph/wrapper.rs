//! The loop around a kernel: acquire, call, release.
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
//! | 1 for each held object or stencil | how many firings have had it, or the number of its row |
//! | 1 | on a shared core, its firings in this turn or the passes since its last |
//! | 3 for each entry | an object's address; the lock to acquire plus one, or 0; the next entry's address |
//!
//! A connection's entries form a ring. A run of entries for the zeros leads into it, one for each
//! object that its window and delay reach back before the start.
//!
//! A kernel whose values the host can change also counts its firings, and may wait at a gate. The
//! counter and the gate's limit are two words apart from the table.
//!
//! Kernels that share a core each have their own loop and table, and jump from one to the next.

use aie_hal::tile::Description;

use super::check::Ends;
use super::fuse::Share;
use super::node::{Argument, KernelSpec};
use super::pacing::Pacing;
use super::stencil::Stencil;
use super::{Edge, Graph, GraphError, Result, Transport, transport};
use crate::Module;
use crate::dialect::Dialect;
use crate::handover::{Awaits, Locking};
use crate::library::Offsets;

/// The symbol by which the loop finds its table.
pub(super) const TABLE: &str = "__table";
/// Those by which it finds its firing counter, and the lock of its gate.
pub(super) const COUNTER: &str = "__counter";
pub(super) const GATE: &str = "__gate";
/// Where a kernel that shares its core goes once it has rewound, and at the end of each turn.
pub(super) const AFTER_START: &str = "__after_start";
pub(super) const AFTER_TURN: &str = "__after_turn";
/// The labels that those lead to.
pub(super) const START: &str = "__start";
pub(super) const TURN: &str = "__turn";
const POINTER_REGISTERS: usize = 8;
const HEADER_WORDS: usize = 2;
const ENTRY_WORDS: usize = 3;
/// The bytes from the word with one argument's address to that with the next's.
pub(super) const ADDRESS_STRIDE: usize = 8;

/// All that the loop depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Shape {
    connections: Vec<Connection>,
    /// Firings in a frame.
    frame: Option<u32>,
    pointers: usize,
    pacing: Pacing,
    /// If it shares its core: when it fires, and where in the table it counts for that.
    turn: Option<(Share, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Connection {
    window: usize,
    history: usize,
    awaits: Option<Awaits>,
    /// If it holds objects or has a stencil: the firings that it counts, and where in the table.
    hold: Option<(u32, usize)>,
    stencil: Option<Stencil>,
    /// The words to zero in each new object.
    cleared: usize,
    /// If the core's own port carries it: how, whether it comes in, and its bytes.
    direct: Option<(Transport, bool, usize)>,
}

impl Shape {
    pub(super) fn of(graph: &Graph, ends: &[Ends], kernel: &KernelSpec, pacing: Pacing) -> Self {
        let arguments = &kernel.arguments;
        let mut counters = (starts_offset(arguments.len(), pointers(arguments))
            + 4 * arguments.len()..)
            .step_by(4);
        let connections = arguments.iter().map(|argument| Connection {
            window: argument.window(),
            history: argument.history(),
            awaits: argument.awaits().filter(|_| graph.transport(*argument) == Transport::Memory),
            direct: Some(graph.transport(*argument)).filter(|&way| way != Transport::Memory).map(
                |way| {
                    (
                        way,
                        argument.awaits() == Some(Awaits::Full),
                        graph.bytes(argument).min(1 << 20),
                    )
                },
            ),
            hold: argument.counts().and_then(|firings| Some((firings, counters.next()?))),
            stencil: argument.stencil(),
            // What is too large for an instruction is too large for a tile, and is refused as that.
            cleared: if argument.accumulates() {
                (graph.bytes(argument) / 4).min(u16::MAX.into())
            } else {
                0
            },
        });
        let frame = graph.frame.map(|rounds| rounds * kernel.rate(ends));
        let connections = connections.collect();
        let turn = kernel.turn.map(|turn| turn.share).zip(counters.next());
        Self { connections, frame, pointers: pointers(arguments), pacing, turn }
    }

    /// An expression for the word that holds the first argument's address during a call.
    pub(super) fn addresses(&self) -> String {
        format!("{TABLE} + {}", 4 * (HEADER_WORDS + self.connections.len() + 1))
    }
}

fn pointers(arguments: &[Argument]) -> usize {
    arguments.iter().map(|argument| argument.window()).sum()
}

/// The size of the table, if `depth` gives the most buffers that each connection can have.
pub(super) fn table_bytes(arguments: &[Argument], depth: impl Fn(usize) -> usize) -> usize {
    let words = |(index, argument): (usize, &Argument)| {
        1 + argument.counts().iter().len() + ENTRY_WORDS * (argument.history() + depth(index))
    };
    starts_offset(arguments.len(), pointers(arguments))
        + 4 * (1 + arguments.iter().enumerate().map(words).sum::<usize>())
}

/// Where the table keeps the address of each connection's first entry.
fn starts_offset(connections: usize, pointers: usize) -> usize {
    4 * (HEADER_WORDS + connections + 2 * pointers)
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
    let held = connections.iter().filter_map(|it| it.argument.counts()).count();
    words.resize(starts + connections.len() + held + 1, 0);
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

/// The kernel's assembly inside its loop, for each kind of tile that needs its own.
pub(super) fn assemble(
    chip: &Description,
    name: &str,
    body: &str,
    shape: &Shape,
    offsets: Offsets,
) -> Result<Vec<Module>> {
    if shape.pointers > POINTER_REGISTERS {
        let cause = format!(
            "it has {} arguments, and assembly can take {POINTER_REGISTERS}",
            shape.pointers
        );
        return Err(GraphError::invalid(name, cause));
    }
    let call = call_assembly(Dialect::of(chip.generation()), shape);
    let source = format!(
        "{}__kernel:\n.line 1\n{body}\n.line 0\n.text\nret lr\n",
        around(chip, shape, &call)
    );
    let assemble = |text| Module::assemble(name, chip.generation(), text);
    if shape.turn.is_some() {
        assemble(body)?;
        let object = aie_isa::assemble_relocatable(chip.generation(), &source)
            .map_err(|error| error.message);
        let placed = object.and_then(|object| offsets.place(chip, name, &object));
        return placed
            .map_err(|why| GraphError::invalid(name, format!("it cannot share a core: {why}")));
    }
    // By itself the body gives errors with the line numbers that its author sees.
    Ok(vec![assemble(&source).or_else(|error| assemble(body).and(Err(error)))?])
}

/// Assembly takes the address and the length of each argument.
fn call_assembly(Dialect { wide, call, in_place, .. }: &Dialect, shape: &Shape) -> String {
    let mut lines = vec![format!("{wide} p7, #{} - 4", shape.addresses())];
    for n in 0..shape.pointers {
        lines.push(format!("lda r{n}, [p7], #4"));
        lines.push(match n + 1 == POINTER_REGISTERS {
            true => format!("lda p{n}, [p7{in_place}]"),
            false => format!("lda p{n}, [p7], #4"),
        });
    }
    format!("{}\n{call} #__kernel", lines.join("\n"))
}

/// The loop, with `call` for each firing. That may change any register.
pub(super) fn around(chip: &Description, shape: &Shape, call: &str) -> String {
    let dialect = Dialect::of(chip.generation());
    let mut source =
        Source { text: String::new(), labels: 0, shape, dialect, locking: Locking::of(chip) };
    source
        .lines(&format!(".line 0\n.extern {TABLE}, {COUNTER}, {GATE}\n.global __start\n__start:"));
    source.rewind();
    source.take_turn();
    source.lines("__fire:");
    if shape.pacing == Pacing::Gated {
        source.wait_at_gate();
    }
    source.use_port(true);
    source.acquire();
    source.lines(call);
    if shape.pacing != Pacing::Free {
        source.count_firing();
    }
    source.release();
    source.use_port(false);
    source.go_on();
    source.text
}

struct Source<'a> {
    text: String,
    labels: usize,
    shape: &'a Shape,
    dialect: &'static Dialect,
    locking: Locking,
}

impl Source<'_> {
    fn lines(&mut self, lines: &str) {
        self.text.push_str(lines);
        self.text.push('\n');
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("__skip{}", self.labels)
    }

    /// Makes a request to the lock `further` after the one whose entry word is in `r2`.
    fn lock(&mut self, operation: &str, further: i8, value: i8, may_be_zeros: bool) {
        let skip = may_be_zeros.then(|| self.label());
        if let Some(skip) = &skip {
            self.lines(&format!("{} r2, #{skip}", self.dialect.branch_if_zero));
        }
        self.lines(&format!("add r2, r2, #{}", further - 1));
        self.request(operation, value);
        skip.into_iter().for_each(|skip| self.lines(&format!("{skip}:")));
    }

    /// Starts at the first buffers, as the locks and channels do, whatever an earlier run left.
    fn rewind(&mut self) {
        let (Dialect { wide, narrow, .. }, shape) = (self.dialect, self.shape);
        let starts = starts_offset(shape.connections.len(), shape.pointers);
        self.lines(&format!("{wide} p0, #{TABLE}\n{wide} p1, #{TABLE} + {starts}"));
        self.lines(&format!("{narrow} r2, #0\nst r2, [p0], #8"));
        shape.connections.iter().for_each(|_| self.lines("lda r1, [p1], #4\nst r1, [p0], #4"));
        let held = shape.connections.iter().filter(|connection| connection.hold.is_some());
        (0..held.count() + shape.turn.iter().len()).for_each(|_| self.lines("st r2, [p1], #4"));
    }

    /// Sleeps on the gate's lock until the counter is short of the limit.
    fn wait_at_gate(&mut self) {
        let Dialect { wide, narrow, condition, in_place, branch_unless_zero, .. } = self.dialect;
        let open = self.label();
        self.lines(&format!("{wide} p0, #{COUNTER}\nlda r1, [p0], #4\nlda r2, [p0{in_place}]"));
        self.lines(&format!("sub r2, r2, r1\n{narrow} r1, #0\nlt {condition}, r1, r2"));
        self.lines(&format!("{branch_unless_zero} {condition}, #{open}\n{wide} r2, #{GATE}"));
        self.request("acq", self.locking.acquire(0, Awaits::Full).1);
        if self.locking == Locking::Binary {
            self.request("rel", 0);
        }
        self.lines(&format!("j #__fire\n{open}:"));
    }

    /// Makes a request to the lock in `r2`.
    fn request(&mut self, operation: &str, value: i8) {
        let Dialect { narrow, request, .. } = self.dialect;
        self.lines(&format!("{narrow} r6, #{value}\n{operation} {request}"));
    }

    /// Receives or sends the object of any connection that the core's own port carries. It holds no
    /// lock for this firing meanwhile.
    fn use_port(&mut self, receives: bool) {
        for (index, connection) in self.shape.connections.iter().enumerate() {
            let Some((way, _, bytes)) = connection.direct.filter(|it| it.1 == receives) else {
                continue;
            };
            self.lines(&format!(
                "{} p3, #{TABLE} + {}",
                self.dialect.wide,
                4 * (HEADER_WORDS + index)
            ));
            self.lines("lda p3, [p3]\nlda p3, [p3]");
            self.lines(&transport::copy(way, receives, bytes));
        }
    }

    /// On a shared core, lets the other kernels rewind, and then lets pass the turns that are not due.
    fn take_turn(&mut self) {
        let Some((share, counter)) = self.shape.turn else { return };
        self.lines(&format!(".extern {AFTER_START}, {AFTER_TURN}\nj #{AFTER_START}\n{TURN}:"));
        let (Share::Early(every) | Share::Late(every)) = share else { return };
        self.count(counter, every);
        if matches!(share, Share::Early(_)) {
            self.lines("add r4, r4, #-1");
        }
        self.lines(&format!("{} r4, #{AFTER_TURN}", self.dialect.branch_unless_zero));
    }

    /// Jumps to the next firing, which at the end of a turn is another kernel's.
    fn go_on(&mut self) {
        let Some((share, counter)) = self.shape.turn else { return self.lines("j #__fire") };
        if let Share::Firings(firings @ 2..) = share {
            self.count(counter, firings);
            self.lines(&format!("{} r4, #__fire", self.dialect.branch_unless_zero));
        }
        self.lines(&format!("j #{AFTER_TURN}"));
    }

    fn count_firing(&mut self) {
        let Dialect { wide, in_place, .. } = self.dialect;
        self.lines(&format!("{wide} p3, #{COUNTER}\nlda r4, [p3{in_place}]"));
        self.lines(&format!("add r4, r4, #1\nst r4, [p3{in_place}]"));
    }

    /// Notes each argument's address, and waits for the newest object of each connection.
    fn acquire(&mut self) {
        let Dialect { wide, select, condition, in_place, branch_unless_zero, .. } = self.dialect;
        self.lines(&format!("{wide} p0, #{TABLE}\n{wide} p1, #{}", self.shape.addresses()));
        self.lines("lda r4, [p0], #4\nlda r5, [p0], #4");
        for connection in &self.shape.connections {
            let &Connection { window, history, awaits, hold, cleared, stencil, .. } = connection;
            self.lines("lda r3, [p0], #4");
            if let Some((stencil, (_, counter))) = stencil.zip(hold) {
                self.acquire_rows(stencil, counter);
                continue;
            }
            for age in (history + 1 - window..=history).rev() {
                self.lines("mov p2, r3\nlda r1, [p2], #4\nlda r2, [p2], #4");
                self.lines(&format!("lda r3, [p2{in_place}]"));
                if self.shape.frame.is_some() && age != 0 {
                    self.lines(&format!("{wide} r6, #{age}\nltu {condition}, r4, r6"));
                    self.lines(&format!("{select} r1, r5, r1, {condition}"));
                }
                self.lines("st r1, [p1], #8");
            }
            let Some(awaits) = awaits else { continue };
            let has_it = hold.map(|(_, counter)| (counter, self.label()));
            if let Some((counter, has_it)) = &has_it {
                self.lines(&format!("{wide} p3, #{TABLE} + {counter}\nlda r7, [p3{in_place}]"));
                self.lines(&format!("{branch_unless_zero} r7, #{has_it}"));
            }
            self.lock("acq", 0, self.locking.acquire(0, awaits).1, history >= window);
            if cleared != 0 {
                self.clear(cleared);
            }
            has_it.into_iter().for_each(|(_, has_it)| self.lines(&format!("{has_it}:")));
        }
    }

    /// The same for a stencil, from the entry in `r3`. The first row of an image waits for all that
    /// it sees, and each later one for the lowest.
    fn acquire_rows(&mut self, Stencil { radius, rows, edge }: Stencil, counter: usize) {
        let Dialect {
            wide, select, condition, in_place, branch_if_zero, branch_unless_zero, ..
        } = self.dialect;
        let is_before = |row: u32| format!("{wide} r6, #{row}\nltu {condition}, r7, r6");
        self.lines(&format!("{wide} p3, #{TABLE} + {counter}\nlda r7, [p3{in_place}]"));
        for above in (1..=radius).rev() {
            self.lines(&format!("mov p2, r3\nlda r1, [p2], #8\nlda r2, [p2{in_place}]"));
            self.lines(&format!("{}\n{select} r3, r3, r2, {condition}", is_before(above)));
            if edge == Edge::Zeros {
                self.lines(&format!("{select} r1, r5, r1, {condition}"));
            }
            self.lines("st r1, [p1], #8");
        }
        for below in 0..=radius {
            let done = self.label();
            if below != 0 {
                self.lines(&is_before(rows.saturating_sub(below)));
                if edge == Edge::Zeros {
                    self.lines("mov r1, r5");
                }
                self.lines(&format!("{branch_if_zero} {condition}, #{done}"));
            }
            self.lines("mov p2, r3\nlda r1, [p2], #4\nlda r2, [p2], #4");
            self.lines(&format!("lda r3, [p2{in_place}]"));
            if below != radius {
                self.lines(&format!("{branch_unless_zero} r7, #{done}"));
            }
            self.lock("acq", 0, self.locking.acquire(0, Awaits::Full).1, false);
            self.lines(&format!("{done}:\nst r1, [p1], #8"));
        }
    }

    /// Stores zeros in the `words` at the address in `r1`, a vector at a time as far as that goes.
    fn clear(&mut self, words: usize) {
        let Dialect { wide, zero_vector, .. } = self.dialect;
        let (vectors, rest) =
            if zero_vector.is_some() { (words / 8, words % 8) } else { (0, words) };
        let (fill, store) = zero_vector.unwrap_or_default();
        self.lines(&format!("mov p3, r1\n{wide} r6, #0\n{fill}"));
        for (count, store) in [(vectors, store), (rest, "st r6, [p3], #4")] {
            if count != 0 {
                self.lines(&format!("{wide} r7, #{count}\nmov lc, r7\n.loop\n{store}\n.endloop"));
            }
        }
    }

    /// Adds one to the table's word at `offset`, modulo `period`, and leaves the result in `r4`.
    fn count(&mut self, offset: usize, period: u32) {
        let Dialect { wide, select, condition, in_place, .. } = self.dialect;
        self.lines(&format!(
            "{wide} p3, #{TABLE} + {offset}\nlda r4, [p3{in_place}]\nadd r4, r4, #1"
        ));
        self.lines(&format!("{wide} r6, #{period}\nne {condition}, r4, r6"));
        self.lines(&format!("{select} r4, r4, {condition}, {condition}\nst r4, [p3{in_place}]"));
    }

    /// Gives up the oldest object of each connection that is done with it.
    fn release(&mut self) {
        let Dialect { wide, condition, branch_unless_zero, .. } = self.dialect;
        self.shape.frame.into_iter().for_each(|frame| self.count(0, frame));
        for (index, &Connection { hold, stencil, .. }) in self.shape.connections.iter().enumerate()
        {
            let Some((firings, counter)) = hold else {
                self.release_oldest(index);
                continue;
            };
            let keeps_it = self.label();
            self.count(counter, firings);
            // A stencil keeps its first rows until it has passed them, and gives up all at the end.
            if let Some(Stencil { radius, rows, .. }) = stencil {
                let (goes_on, last) = (self.label(), self.label());
                self.lines(&format!("{branch_unless_zero} r4, #{goes_on}"));
                (0..radius.min(rows - 1)).for_each(|_| self.release_oldest(index));
                self.lines(&format!("j #{last}\n{goes_on}:\n{wide} r6, #{}", radius + 1));
                self.lines(&format!("ltu {condition}, r4, r6"));
                self.lines(&format!("{branch_unless_zero} {condition}, #{keeps_it}\n{last}:"));
            } else {
                self.lines(&format!("{branch_unless_zero} r4, #{keeps_it}"));
            }
            self.release_oldest(index);
            self.lines(&format!("{keeps_it}:"));
        }
    }

    /// Releases the oldest object of connection `index`, if it has locks, and moves on by one.
    fn release_oldest(&mut self, index: usize) {
        let Dialect { wide, in_place, .. } = self.dialect;
        let Connection { history, awaits, .. } = self.shape.connections[index];
        let Some(awaits) = awaits else { return };
        self.lines(&format!("{wide} p0, #{TABLE} + {}", 4 * (HEADER_WORDS + index)));
        self.lines(&format!("lda p2, [p0{in_place}]\nlda r1, [p2], #4\nlda r2, [p2], #4"));
        self.lines(&format!("lda r3, [p2{in_place}]\nst r3, [p0{in_place}]"));
        let (acquired, _) = self.locking.acquire(0, awaits);
        let (released, value) = self.locking.release(0, awaits);
        self.lock("rel", released as i8 - acquired as i8, value, history != 0);
    }
}
