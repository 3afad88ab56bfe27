//! Machine instructions on virtual registers, in the order of the program.
//!
//! Most registers are written once, perhaps part by part. The others are the variables of loops and
//! branches, which are first written before those. So a register is live from its first mention to
//! its last, and through each loop that it enters. The passes here rely on that.

pub(crate) mod address;
pub(crate) mod allocate;
pub(crate) mod frame;
pub(crate) mod modes;
pub(crate) mod simplify;
mod spill;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use aie_isa::object::SectionKind;
use aie_isa::table::{Operation, Register, Value};
use rustc_hash::FxHashMap;

use crate::target::{Class, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Reg(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BufferId(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Label(pub(crate) usize);

/// Arithmetic that a kernel calls, if it has no room to repeat the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(clippy::enum_variant_names, reason = "they name symbols in listings")]
pub(crate) enum Routine {
    FloatAdd,
    FloatMul,
    FloatDiv,
}

/// Some bytes of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub(crate) reg: Reg,
    pub(crate) start: u32,
    pub(crate) bytes: u32,
}

impl Reg {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn part(self, start: u32, bytes: u32) -> Part {
        Part { reg: self, start, bytes }
    }

    /// All of a scalar register.
    pub(crate) fn word(self) -> Part {
        self.part(0, 4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arg {
    Part(Part),
    Named(&'static str),
    Number(i32),
    /// The address of a byte of a buffer. On the stack, that is its offset from the stack pointer.
    Address(BufferId, i32),
    Label(Label),
    /// An index into [`Function::failures`].
    Failure(usize),
    Routine(Routine),
}

impl From<Part> for Arg {
    fn from(part: Part) -> Self {
        Self::Part(part)
    }
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Part(reg.word())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    /// As the tables have it.
    pub(crate) name: &'static str,
    pub(crate) arg: Arg,
    pub(crate) is_read: bool,
    pub(crate) is_written: bool,
}

/// The bytes that a load or a store reaches: from `root`, plus `offset`, plus what the rounds of
/// the hardware loop around it have added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) buffer: BufferId,
    /// The register that holds an address. The stack has none.
    pub(crate) root: Option<Reg>,
    pub(crate) offset: i32,
    pub(crate) bytes: u32,
    pub(crate) is_store: bool,
    /// What each round adds that is not in `root`.
    pub(crate) stride: i32,
    /// How far the address can move from one round to the next, if that is one of two distances.
    pub(crate) moves: Option<[i32; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Plain,
    /// From `a` to `d`.
    Copy,
    /// Stands for the caller, which has written its operands or will read them.
    Caller,
    /// Of a routine, which may change all words but those that a function keeps.
    Call,
    Label(Label),
    Branch,
    /// Starts a hardware loop of at least `least` rounds. If there may be more, or too many for a
    /// constant, its operand holds the number. The body has neither labels nor branches.
    Repeat {
        least: u32,
        note: LoopNote,
    },
    EndRepeat,
}

/// What the report needs to know of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoopNote {
    /// If it is a constant.
    pub(crate) rounds: Option<u32>,
    /// Whether the source has it. The others divide, or go over the lanes of a vector.
    pub(crate) is_written: bool,
}

/// An index into [`Function::lines`].
pub(crate) type Line = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inst {
    pub(crate) kind: Kind,
    /// The families of the rows that can encode it, separated by blanks.
    pub(crate) families: Cow<'static, str>,
    pub(crate) operands: Vec<Operand>,
    pub(crate) access: Option<Access>,
    /// What control registers must hold.
    pub(crate) modes: Vec<(&'static str, i32)>,
    pub(crate) line: Line,
}

impl Inst {
    pub(crate) fn new(families: impl Into<Cow<'static, str>>) -> Self {
        let (families, operands, modes) = (families.into(), Vec::new(), Vec::new());
        Self { kind: Kind::Plain, families, operands, access: None, modes, line: 0 }
    }

    pub(crate) fn of(kind: Kind) -> Self {
        Self { kind, ..Self::new("") }
    }

    pub(crate) fn copy(to: impl Into<Arg>, from: impl Into<Arg>) -> Self {
        Self::of(Kind::Copy).writes("d", to).reads("a", from)
    }

    pub(crate) fn branch(family: &'static str, target: Arg) -> Self {
        Self { kind: Kind::Branch, ..Self::new(family) }.reads("t", target)
    }

    fn with(mut self, name: &'static str, arg: Arg, is_read: bool, is_written: bool) -> Self {
        self.operands.push(Operand { name, arg, is_read, is_written });
        self
    }

    pub(crate) fn reads(self, name: &'static str, arg: impl Into<Arg>) -> Self {
        self.with(name, arg.into(), true, false)
    }

    pub(crate) fn writes(self, name: &'static str, arg: impl Into<Arg>) -> Self {
        self.with(name, arg.into(), false, true)
    }

    pub(crate) fn updates(self, name: &'static str, arg: impl Into<Arg>) -> Self {
        self.with(name, arg.into(), true, true)
    }

    pub(crate) fn mode(mut self, register: &'static str, value: i32) -> Self {
        self.modes.push((register, value));
        self
    }

    pub(crate) fn at(self, line: Line) -> Self {
        Self { line, ..self }
    }

    pub(crate) fn operand(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    pub(crate) fn part(&self, name: &str) -> Option<Part> {
        self.operand(name)?.part()
    }

    /// The registers among its operands.
    pub(crate) fn parts(&self) -> impl Iterator<Item = (Part, &Operand)> {
        self.operands.iter().filter_map(|operand| Some((operand.part()?, operand)))
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = Reg> {
        self.parts().filter(|(_, operand)| operand.is_written).map(|(part, _)| part.reg)
    }

    pub(crate) fn read(&self) -> impl Iterator<Item = Reg> {
        self.parts().filter(|(_, operand)| operand.is_read).map(|(part, _)| part.reg)
    }

    pub(crate) fn rename(&mut self, mut new: impl FnMut(Reg) -> Reg) {
        for operand in &mut self.operands {
            if let Arg::Part(part) = &mut operand.arg {
                part.reg = new(part.reg);
            }
        }
    }

    /// Whether control passes straight through it.
    pub(crate) fn is_straight(&self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::Copy | Kind::Caller)
    }

    /// Every encoding, with each virtual register where `home` says.
    pub(crate) fn encodings(
        &self,
        target: &Target,
        home: impl Fn(Reg) -> Option<&'static Register>,
    ) -> Vec<Operation> {
        /// Stands for an address until the link, and fits only the fields that hold them all.
        const ANY_ADDRESS: i64 = 0xF_FFFF;
        let value = |operand: &Operand| match operand.arg {
            Arg::Part(it) => target.part(home(it.reg)?, it.start, it.bytes).map(Value::Register),
            Arg::Named(name) => target.table.register(name).map(Value::Register),
            Arg::Number(number) => Some(Value::Number(number.into())),
            Arg::Address(..) | Arg::Label(_) | Arg::Failure(_) | Arg::Routine(_) => {
                Some(Value::Number(ANY_ADDRESS))
            }
        };
        let values: Vec<_> = self.operands.iter().map(value).collect();
        let value_of = |name: &str| values[self.operands.iter().position(|it| it.name == name)?];
        let rows = target.rows(&self.families).filter(|row| {
            self.operands.iter().all(|ours| {
                let theirs = row.operands.iter().find(|theirs| theirs.name == ours.name);
                theirs.is_some_and(|theirs| theirs.stages.write.is_some() == ours.is_written)
            })
        });
        rows.filter_map(|row| row.with(value_of)).collect()
    }
}

impl Operand {
    pub(crate) fn part(&self) -> Option<Part> {
        match self.arg {
            Arg::Part(part) => Some(part),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// The caller's, and taken to lie in a bank of its own.
    Argument,
    /// In a section, under a name if the host may look for it.
    Static {
        kind: SectionKind,
        name: Option<String>,
        bytes: Vec<u8>,
    },
    /// Holds one value for a while, and may then hold another.
    Temporary,
    Stack,
    /// A word below the frame: the argument with this number among those on the stack.
    StackArgument(u32),
}

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub(crate) place: Place,
    pub(crate) bytes: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) target: &'static Target,
    pub(crate) code: Vec<Inst>,
    /// By register.
    pub(crate) classes: Vec<Class>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) labels: usize,
    /// The loops that end in a branch, by their tops.
    pub(crate) loop_notes: FxHashMap<Label, (LoopNote, Line)>,
    /// The texts with which the kernel can fail.
    pub(crate) failures: Vec<String>,
    /// Files and lines of the source.
    pub(crate) lines: Vec<(Arc<str>, u32)>,
}

impl Function {
    pub(crate) fn new(target: &'static Target) -> Self {
        let (code, classes, buffers, loop_notes, failures) = Default::default();
        let lines = vec![("".into(), 0)];
        Self { target, code, classes, buffers, labels: 0, loop_notes, failures, lines }
    }

    pub(crate) fn reg(&mut self, class: Class) -> Reg {
        self.classes.push(class);
        Reg(self.classes.len() as u32 - 1)
    }

    pub(crate) fn class(&self, reg: Reg) -> Class {
        self.classes[reg.index()]
    }

    pub(crate) fn whole(&self, reg: Reg) -> Part {
        reg.part(0, self.target.bytes(self.class(reg)))
    }

    pub(crate) fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub(crate) fn buffer(&mut self, place: Place, bytes: u32) -> BufferId {
        self.buffers.push(Buffer { place, bytes });
        BufferId(self.buffers.len() - 1)
    }

    /// The routines that it calls.
    pub(crate) fn routines(&self) -> BTreeSet<Routine> {
        let operands = self.code.iter().flat_map(|inst| &inst.operands);
        operands
            .filter_map(|it| if let Arg::Routine(routine) = it.arg { Some(routine) } else { None })
            .collect()
    }

    /// In how many ways `inst` can be encoded, whichever registers it gets.
    pub(crate) fn choices(&self, inst: &Inst) -> usize {
        let home = |reg| self.target.registers(self.class(reg)).last().copied();
        inst.encodings(self.target, home).len()
    }

    /// What sets the scalar register `to`.
    pub(crate) fn set(&self, to: Reg, value: i32) -> Vec<Inst> {
        let description = self.target.description;
        let set =
            |value| Inst::new(description.constants).writes("d", to).reads("a", Arg::Number(value));
        match description.top_bits {
            Some(top) if !(-0x8_0000..=0xF_FFFF).contains(&value) => {
                let top = Inst::new(top).updates("d", to).reads("a", Arg::Number(value >> 20));
                vec![set(value & 0xF_FFFF), top]
            }
            _ => vec![set(value)],
        }
    }

    /// The positions of each loop, from its label or start to its branch or end. Inner ones come first.
    pub(crate) fn loops(&self) -> Vec<Range<usize>> {
        let (mut labels, mut repeat, mut loops) = (vec![None; self.labels], 0, Vec::new());
        for (at, inst) in self.code.iter().enumerate() {
            match (inst.kind, inst.operand("t").map(|it| it.arg)) {
                (Kind::Label(label), _) => labels[label.0] = Some(at),
                (Kind::Repeat { .. }, _) => repeat = at,
                (Kind::EndRepeat, _) => loops.push(repeat..at),
                (Kind::Branch, Some(Arg::Label(to))) => loops.extend(labels[to.0].map(|it| it..at)),
                _ => {}
            }
        }
        loops
    }

    /// When each of `count` things is live, given which ones an instruction mentions and whether it
    /// reads them. An instruction at position n reads at time 2n and writes at 2n + 1.
    pub(crate) fn lifetimes<'a, I: Iterator<Item = (usize, bool)>>(
        &'a self,
        count: usize,
        mentions: impl Fn(&'a Inst) -> I,
    ) -> Vec<Range<usize>> {
        let mut times = vec![0..0; count];
        for (at, inst) in self.code.iter().enumerate() {
            for (thing, is_read) in mentions(inst) {
                let (time, now) = (&mut times[thing], 2 * at + usize::from(!is_read));
                let start = if time.end == 0 { now } else { time.start.min(now) };
                *time = start..time.end.max(now + 1);
            }
        }
        for Range { start, end } in self.loops() {
            let entering =
                times.iter_mut().filter(|it| it.start < 2 * start && it.end > 2 * start + 2);
            entering.for_each(|time| time.end = time.end.max(2 * end + 2));
        }
        times
    }

    pub(crate) fn register_lifetimes(&self) -> Vec<Range<usize>> {
        self.lifetimes(self.classes.len(), |inst| {
            inst.parts().flat_map(|(part, operand)| {
                let reg = part.reg.index();
                [(reg, operand.is_read), (reg, !operand.is_written)]
            })
        })
    }
}
