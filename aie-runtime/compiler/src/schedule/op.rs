//! An instruction with real registers, and what it takes of the core in which cycle.

use std::ops::Range;
use std::rc::Rc;

use aie_isa::emit;
use aie_isa::table::{Operation, Register, Value};
use rustc_hash::FxHashMap as HashMap;

use crate::CompileError;
use crate::machine::{Access, Arg, Function, Inst, Kind, Part, Place, Reg};
use crate::target::Class;

/// Resources are bits of a word: slots, then ports, then memory banks.
const FIRST_PORT: usize = 16;
const FIRST_BANK: usize = 52;
const BANKS: usize = 64 - FIRST_BANK;
pub(super) const SLOTS: u64 = (1 << FIRST_PORT) - 1;

/// The resources that an operation holds, so many cycles after it issues.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hold {
    pub(super) delay: i32,
    pub(super) exclusive: u64,
    pub(super) shared: u64,
}

impl Hold {
    pub(super) fn clashes(&self, other: &Self) -> bool {
        self.exclusive & (other.exclusive | other.shared) | self.shared & other.exclusive != 0
    }
}

/// One way to encode an instruction.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    pub(super) operation: Operation,
    pub(super) holds: Rc<[Hold]>,
}

/// An operand's use of the register file.
#[derive(Clone, Debug)]
pub(super) struct Use {
    pub(super) units: Range<usize>,
    pub(super) part: Option<Part>,
    pub(super) read: Option<i32>,
    pub(super) write: Option<i32>,
    /// Each register has at most one bypass network.
    pub(super) is_bypassed: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Op {
    pub(super) inst: Inst,
    pub(super) choices: Vec<Choice>,
    pub(super) uses: Vec<Use>,
    /// The first and the last stage at which it reaches memory.
    pub(super) memory: Option<(Access, [i32; 2])>,
    /// The cycles after which anything at all may follow it.
    pub(super) settles: i32,
}

/// A row, the register files of its operands, and its bank.
type HoldsKey = (usize, u64, Option<usize>);

pub(super) struct Resolver<'a> {
    function: &'a Function,
    ports: Vec<[&'static str; 2]>,
    /// The bits of [`Description::late_ports`](crate::target::Description::late_ports).
    late_ports: u64,
    holds: HashMap<HoldsKey, Rc<[Hold]>>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        let ports: Vec<_> =
            function.target.description.late_ports.iter().map(|&it| ["", it]).collect();
        let late_ports = ((1 << ports.len()) - 1) << FIRST_PORT;
        Self { function, ports, late_ports, holds: HashMap::default() }
    }

    /// What a report calls a resource.
    pub(super) fn name(&self, bit: usize) -> String {
        let slot = self.function.target.table.slot_names().nth(bit);
        match (slot, self.ports.get(bit.wrapping_sub(FIRST_PORT))) {
            (Some(slot), _) => format!("the `{slot}` slot"),
            (_, Some([file, port])) => format!("the `{file}{port}` port"),
            _ => "a memory bank".into(),
        }
    }

    /// A copy as real moves, and anything else as it is.
    pub(super) fn expand(&self, inst: &Inst) -> Vec<Inst> {
        let (function, mut inst) = (self.function, inst.clone());
        let (Kind::Copy, Some(to)) = (inst.kind, inst.part("d")) else { return vec![inst] };
        inst.kind = Kind::Plain;
        let is_vector =
            matches!(function.class(to.reg), Class::Vector | Class::Sums | Class::FloatSums);
        inst.families = if is_vector { "vmov" } else { function.target.description.moves }.into();
        let bytes = if is_vector { to.bytes.min(128) } else { 4 };
        let piece = |start| {
            let mut piece = inst.clone();
            for operand in &mut piece.operands {
                if let Arg::Part(part) = &mut operand.arg {
                    *part = part.reg.part(part.start + start, bytes);
                }
            }
            piece
        };
        (0..to.bytes).step_by(bytes as usize).map(piece).collect()
    }

    pub(super) fn encodings(
        &self,
        inst: &Inst,
        home: impl Fn(Reg) -> Option<&'static Register>,
    ) -> Result<Vec<Operation>, CompileError> {
        let encodings = inst.encodings(self.function.target, home);
        if encodings.is_empty() {
            let is_spill = inst.access.is_some_and(|access| access.root.is_none());
            return Err(match is_spill {
                true => CompileError::TooManyValues,
                false => CompileError::internal(format!("nothing encodes {inst:?}")),
            });
        }
        Ok(encodings)
    }

    pub(super) fn resolve(
        &mut self,
        inst: Inst,
        homes: &[Option<&'static Register>],
    ) -> Result<Op, CompileError> {
        let target = self.function.target;
        let encodings = self.encodings(&inst, |reg| homes[reg.index()])?;
        let stage = |stage: Option<u32>| stage.map(|it| it as i32);
        let uses: Vec<Use> = (encodings[0].operands())
            .filter_map(|(operand, value)| match value {
                // Nothing here reads a status flag.
                Value::Register(register) if !is_status(register) => Some(Use {
                    units: target.units(register),
                    part: inst.part(operand.name),
                    read: stage(operand.stages.read),
                    write: stage(operand.stages.write),
                    is_bypassed: operand.bypass(register).is_some(),
                }),
                _ => None,
            })
            .collect();
        let memory = inst.access.zip(encodings[0].row.memory).and_then(|(access, it)| {
            let (read, write) = (stage(it.stages.read), stage(it.stages.write));
            // A narrow store reads its word first, even where the tables do not say so.
            let usual = emit::memory_stage(target.generation) as i32;
            let read = read.or(Some(usual).filter(|_| access.bytes < 4));
            Some((access, [read.or(write)?, write.or(read)?]))
        });
        let bank = inst.access.map(|access| match self.function.buffers[access.buffer.0].place {
            Place::Argument => 1 + access.buffer.0 % (BANKS - 1),
            _ => 0,
        });
        let choices: Vec<Choice> = (encodings.into_iter())
            .map(|operation| Choice { holds: self.holds(&operation, bank), operation })
            .collect();
        let stages = uses.iter().flat_map(|it| [it.read, it.write]).flatten();
        let ports = choices.iter().flat_map(|it| it.holds.iter());
        let ports = ports.filter(|it| (it.exclusive | it.shared) << BANKS != 0);
        let ports = ports.map(|it| {
            it.delay + i32::from(((it.exclusive | it.shared) & !self.late_ports) << BANKS != 0)
        });
        let store =
            memory.map(|(_, [_, last])| last + 1 - emit::memory_stage(target.generation) as i32);
        let settles = stages.chain(ports).chain(store).max().unwrap_or(1);
        Ok(Op { inst, choices, uses, memory, settles })
    }

    fn holds(&mut self, operation: &Operation, bank: Option<usize>) -> Rc<[Hold]> {
        let files = operation.operands().fold(0u64, |key, (_, value)| match value {
            Value::Register(register) => {
                (register.name.bytes().take_while(u8::is_ascii_alphabetic))
                    .fold(key.wrapping_mul(131), |key, byte| {
                        key.wrapping_mul(131).wrapping_add(byte.into())
                    })
            }
            Value::Number(_) => key,
        });
        let key = (std::ptr::from_ref(operation.row).addr(), files, bank);
        if let Some(holds) = self.holds.get(&key) {
            return holds.clone();
        }
        let mut holds = vec![Hold { delay: 0, exclusive: 1 << operation.row.slot(), shared: 0 }];
        let mut hold = |stage: i64, bit: usize, is_shared: bool| {
            let delay = stage as i32 - 1;
            let at = holds.iter().position(|it| it.delay == delay).unwrap_or_else(|| {
                holds.push(Hold { delay, exclusive: 0, shared: 0 });
                holds.len() - 1
            });
            *(if is_shared { &mut holds[at].shared } else { &mut holds[at].exclusive }) |= 1 << bit;
        };
        for (name, stages, is_shared) in emit::holds(self.function.target.generation, operation) {
            let port = self.ports.iter().position(|it| *it == name).unwrap_or_else(|| {
                self.ports.push(name);
                self.ports.len() - 1
            });
            stages.for_each(|stage| hold(stage, FIRST_PORT + port, is_shared));
        }
        if let Some((bank, access)) = bank.zip(operation.row.memory) {
            let stage = access.stages.read.or(access.stages.write).unwrap_or(1);
            hold(stage.into(), FIRST_BANK + bank, false);
        }
        self.holds.entry(key).or_insert(holds.into()).clone()
    }
}

fn is_status(register: &Register) -> bool {
    let name = register.name;
    name.starts_with("sr") && !name.starts_with("srssign") || name == "mc0"
}

/// Whether `later`, so many rounds of a loop on, may reach bytes that `earlier` does, and one of
/// them is a store.
pub(super) fn may_conflict(earlier: &Access, later: &Access, rounds: i32) -> bool {
    if earlier.buffer != later.buffer || !(earlier.is_store || later.is_store) {
        return false;
    }
    if (earlier.root, earlier.stride) != (later.root, later.stride) {
        return true;
    }
    let reach = |access: &Access| {
        // A narrow store rewrites its whole word.
        let margin = if access.is_store && access.bytes < 4 { 3 } else { 0 };
        let start = i64::from(access.offset);
        start - margin..start + i64::from(access.bytes) + margin
    };
    let (ours, theirs) = (reach(earlier), reach(later));
    let overlaps = |moved: i64| ours.start < theirs.end + moved && theirs.start + moved < ours.end;
    match earlier.moves.map(|moves| moves.map(i64::from)) {
        _ if rounds == 0 => overlaps(0),
        Some([usual, other]) => {
            let rounds = i64::from(rounds);
            let others = if usual == other { 0 } else { rounds };
            (0..=others).any(|others| overlaps(others * other + (rounds - others) * usual))
        }
        None => true,
    }
}
