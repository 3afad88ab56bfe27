//! What a compiler needs to turn rows of the tables into bundles, and those into an object.

use std::ops::RangeInclusive;

use crate::check::Level;
use crate::check::ports;
use crate::object::{Binding, Origin, Relocation, Section, SectionKind, Symbol, SymbolKind};
use crate::set::InstructionSet;
use crate::table::{Kind, Operation, Row, Table, Value};
use crate::{Generation, Object, RelocationKind};

/// Jump targets and both ends of a hardware loop are multiples of this.
pub const ALIGNMENT: usize = crate::check::ALIGNMENT as usize;

/// How far a hardware loop's last bundle lies from what comes before it, at least.
#[derive(Clone, Copy, Debug)]
pub struct LoopDistances {
    pub set_up_bytes: usize,
    pub set_up_bundles: usize,
    pub branch_bytes: usize,
}

pub fn loop_distances(generation: Generation) -> LoopDistances {
    let limits = InstructionSet::of(generation).limits(Level::Documented);
    LoopDistances {
        set_up_bytes: limits.loop_set_up_bytes.into_iter().max().unwrap_or(0) as usize,
        set_up_bundles: limits.loop_set_up_bundles as usize,
        branch_bytes: limits.branch_to_loop_end as usize,
    }
}

/// The stage at which an ordinary load or store reaches memory.
pub fn memory_stage(generation: Generation) -> i64 {
    InstructionSet::of(generation).memory_stage
}

/// The ports that `operation` holds: a name in two pieces, the stages, and whether it shares.
pub fn holds(
    generation: Generation,
    operation: &Operation,
) -> impl Iterator<Item = ([&'static str; 2], RangeInclusive<i64>, bool)> + use<> {
    let holds = ports::holds(generation, operation, Level::Documented).into_iter();
    holds.map(|hold| ([hold.resource.0, hold.resource.1], hold.stages, hold.is_shared))
}

impl Row {
    /// An index into [`Table::slot_names`].
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// This row with the operands that `value_of` names, if it can encode them. Only those with
    /// a field must be given.
    pub fn with(&'static self, value_of: impl Fn(&str) -> Option<Value>) -> Option<Operation> {
        let mut word = self.pattern.bits;
        for operand in self.operands {
            let bits = match (operand.kind, value_of(operand.name)) {
                (Kind::Class(class), Some(Value::Register(register))) => {
                    class.iter().position(|it| it.is_some_and(|it| std::ptr::eq(it, register)))?
                        as u128
                }
                (Kind::Number(number), Some(Value::Number(value))) => number.encode(value)?,
                (Kind::Fixed(fixed), Some(Value::Register(given))) if fixed == given => continue,
                // A pointer is never implied, or an access to the stack would match any other.
                (Kind::Fixed(_) | Kind::Tied(_), None) if operand.name != "p" => continue,
                _ => return None,
            };
            word = operand.field.set(word, bits);
        }
        Operation::decode(self, word)
    }
}

impl Table {
    pub fn slot_names(&self) -> impl Iterator<Item = &'static str> {
        self.slots.iter().map(|slot| slot.name)
    }

    /// Each bundle format, shortest first: its size, and a bit for each slot in it.
    pub fn formats(&self) -> impl Iterator<Item = (usize, u32)> {
        let slots = |slots: &[(usize, _)]| slots.iter().fold(0, |all, (slot, _)| all | 1 << slot);
        self.formats.iter().map(move |format| (format.bytes, slots(format.slots)))
    }

    /// A bundle of exactly `bytes`, and for each operation the relocation of its first number.
    pub fn pack(
        &self,
        operations: &[&Operation],
        bytes: usize,
    ) -> Option<(Vec<u8>, Vec<RelocationKind>)> {
        self.formats.iter().filter(|format| format.bytes == bytes).find_map(|format| {
            let position = |it: &&Operation| format.slots.iter().position(|s| s.0 == it.row.slot);
            let positions: Vec<usize> = operations.iter().map(position).collect::<Option<_>>()?;
            let word = format.slots.iter().fold(format.pattern.bits, |word, &(slot, field)| {
                let operation = operations.iter().find(|it| it.row.slot == slot);
                field.set(
                    word,
                    operation.map_or(self.slots[slot].rows[0].pattern.bits, |it| it.word),
                )
            });
            let kinds = positions.into_iter().map(RelocationKind::operand).collect();
            Some((word.to_le_bytes()[..bytes].to_vec(), kinds))
        })
    }
}

/// Builds a relocatable object.
#[derive(Debug)]
pub struct ObjectBuilder(Object);

impl ObjectBuilder {
    pub fn new(generation: Generation) -> Self {
        Self(Object {
            generation: Some(generation),
            is_placed: false,
            entry: 0,
            sections: Vec::new(),
            symbols: Vec::new(),
            frames: Vec::new(),
        })
    }

    /// Adds an empty section, and gives its index.
    pub fn section(&mut self, kind: SectionKind, alignment: u32) -> usize {
        self.0.sections.push(Section { alignment, ..Section::new(kind, 0) });
        self.0.sections.len() - 1
    }

    pub fn section_mut(&mut self, index: usize) -> &mut Section {
        &mut self.0.sections[index]
    }

    /// Adds a symbol, and gives its index. Functions and imports are global.
    pub fn symbol(
        &mut self,
        name: &str,
        kind: SymbolKind,
        origin: Origin,
        bytes: std::ops::Range<u32>,
    ) -> usize {
        let is_global = kind == SymbolKind::Function || origin == Origin::Import;
        let binding = if is_global { Binding::Global } else { Binding::Local };
        let (address, size) = (bytes.start, bytes.len() as u32);
        self.0.symbols.push(Symbol { name: name.into(), kind, binding, origin, address, size });
        self.0.symbols.len() - 1
    }

    pub fn relocate(
        &mut self,
        section: usize,
        offset: u32,
        kind: RelocationKind,
        (symbol, addend): (usize, i32),
    ) {
        self.0.sections[section].relocations.push(Relocation { offset, kind, symbol, addend });
    }

    pub fn finish(self) -> Object {
        self.0
    }
}
