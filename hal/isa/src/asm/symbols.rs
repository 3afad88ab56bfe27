//! Labels, exports and imports, and the places that refer to them.

use std::collections::HashMap;

use super::Result;
use super::cursor::Cursor;
use super::expression::Expression;
use crate::check::ALIGNMENT;
use crate::object::{Binding, Origin, Relocation, Section, SectionKind, Symbol, SymbolKind};
use crate::{Generation, Object, RelocationKind};

/// A place that waits for the value of an expression with a symbol in it.
pub(super) struct Fixup<'a> {
    pub(super) section: usize,
    pub(super) address: u32,
    pub(super) relocation: RelocationKind,
    pub(super) expression: Expression<'a>,
}

#[derive(Default)]
pub(super) struct Symbols<'a> {
    indices: HashMap<&'a str, usize>,
    symbols: Vec<Symbol>,
    exports: Vec<(&'a str, Cursor<'a>)>,
    /// Sections and addresses at which padding starts.
    object_ends: Vec<(usize, u32)>,
    fixups: Vec<Fixup<'a>>,
    /// The uses of its own addresses that have been filled in.
    uses: Vec<Use>,
}

/// A section, and a relocation that would fill a place in it again.
pub(super) type Use = (usize, Relocation);

/// Stands for the start of the code in a [`Use`].
const CODE: usize = usize::MAX;

/// Takes the addresses from `object`, and gives it a relocation for each of its `uses` of one.
pub(super) fn unplace(mut object: Object, uses: Vec<Use>) -> Object {
    let code = object.symbols.len();
    object.symbols.push(Symbol {
        name: SectionKind::Code.name().into(),
        kind: SymbolKind::Section,
        binding: Binding::Local,
        origin: Origin::Section(0),
        address: 0,
        size: 0,
    });
    for (section, relocation) in uses {
        let symbol = if relocation.symbol == CODE { code } else { relocation.symbol };
        object.sections[section].relocations.push(Relocation { symbol, ..relocation });
    }
    for symbol in &mut object.symbols {
        if let Origin::Section(home) = symbol.origin {
            symbol.address -= object.sections[home].address;
        }
    }
    for section in &mut object.sections {
        let least = if section.kind == SectionKind::Code { ALIGNMENT } else { 4 };
        (section.address, section.alignment) = (0, section.alignment.max(least));
        section.relocations.sort_by_key(|relocation| relocation.offset);
    }
    Object { is_placed: false, ..object }
}

impl<'a> Symbols<'a> {
    pub(super) fn knows(&self, name: &str) -> bool {
        self.indices.contains_key(name)
    }

    fn declare(
        &mut self,
        name: &'a str,
        origin: Origin,
        address: u32,
        at: Cursor<'a>,
    ) -> Result<()> {
        if self.indices.insert(name, self.symbols.len()).is_some() {
            return Err(at.error(format!("`{name}` is already defined")));
        }
        let (kind, binding) = match origin {
            Origin::Section(0) | Origin::Absolute => (SymbolKind::Label, Binding::Local),
            Origin::Section(_) => (SymbolKind::Variable, Binding::Local),
            Origin::Import => (SymbolKind::Label, Binding::Global),
        };
        self.symbols.push(Symbol { name: name.into(), kind, binding, origin, address, size: 0 });
        Ok(())
    }

    pub(super) fn define(
        &mut self,
        name: &'a str,
        section: usize,
        address: u32,
        at: Cursor<'a>,
    ) -> Result<()> {
        self.declare(name, Origin::Section(section), address, at)
    }

    pub(super) fn import(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (at, name) = (cursor.skip_blanks(), cursor.name()?);
        self.declare(name, Origin::Import, 0, at)
    }

    pub(super) fn export(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (at, name) = (cursor.skip_blanks(), cursor.name()?);
        self.exports.push((name, at));
        Ok(())
    }

    pub(super) fn refer(&mut self, fixup: Fixup<'a>) {
        self.fixups.push(fixup);
    }

    /// Notes that the bundle at `offset` moves `address`, in the code, into `ls` or `le`.
    pub(super) fn note_loop_bound(&mut self, offset: u32, address: i32) {
        let kind = RelocationKind::operand(0);
        self.uses.push((0, Relocation { offset, kind, symbol: CODE, addend: address }));
    }

    pub(super) fn count(&self) -> usize {
        self.symbols.len()
    }

    /// Follows the code from `start` on, which has moved by `distance`. Its labels are those after
    /// the first `earlier` symbols.
    pub(super) fn move_code(&mut self, earlier: usize, start: u32, distance: u32) {
        let labels =
            self.symbols[earlier..].iter_mut().filter(|it| it.origin == Origin::Section(0));
        labels.for_each(|label| label.address += distance);
        let in_code = self.fixups.iter_mut().rev().filter(|fixup| fixup.section == 0);
        in_code
            .take_while(|fixup| fixup.address >= start)
            .for_each(|fixup| fixup.address += distance);
    }

    /// Keeps what follows `address` out of the size of the label before it.
    pub(super) fn end_object(&mut self, section: usize, address: u32) {
        self.object_ends.push((section, address));
    }

    /// Fills in every use of a label, and records every use of an import.
    pub(super) fn link(
        mut self,
        isa: Generation,
        mut sections: Vec<Section>,
    ) -> Result<(Object, Vec<Use>)> {
        for &(name, at) in &self.exports {
            let symbol = self.indices.get(name).map(|&index| &mut self.symbols[index]);
            let Some(symbol) = symbol.filter(|symbol| symbol.origin != Origin::Import) else {
                return Err(at.error(format!("`{name}` is exported, but is not a label")));
            };
            symbol.binding = Binding::Global;
            if symbol.kind == SymbolKind::Label {
                symbol.kind = SymbolKind::Function;
            }
        }
        for fixup in std::mem::take(&mut self.fixups) {
            self.resolve(isa, &fixup, &mut sections[fixup.section])?;
        }
        self.measure(&sections);
        let (symbols, frames) = (self.symbols, Vec::new());
        let generation = Some(isa);
        Ok((Object { generation, is_placed: true, entry: 0, sections, symbols, frames }, self.uses))
    }

    fn resolve(&mut self, isa: Generation, fixup: &Fixup<'a>, section: &mut Section) -> Result<()> {
        let Expression { symbol: name, number, at } = fixup.expression;
        let (name, kind) = (name.unwrap_or_default(), fixup.relocation);
        let addend = i32::try_from(number).map_err(|_| at.error("the offset is too large"))?;
        let &symbol = self.indices.get(name).ok_or_else(|| {
            at.error(format!("`{name}` is not a label, an `.extern` symbol or an earlier `.equ`"))
        })?;
        let offset = fixup.address - section.address;
        if self.symbols[symbol].origin == Origin::Import {
            section.relocations.push(Relocation { offset, kind, symbol, addend });
            return Ok(());
        }
        self.uses.push((fixup.section, Relocation { offset, kind, symbol, addend }));
        let value = i64::from(self.symbols[symbol].address) + number;
        kind.apply(isa, &mut section.bytes[offset as usize..], value)
            .map_err(|error| at.error(format!("`{name}`: {error}")))
    }

    /// A variable reaches to the next label, and a function to the next exported one.
    fn measure(&mut self, sections: &[Section]) {
        let start = |symbol: &Symbol| match symbol.origin {
            Origin::Section(section) if symbol.kind != SymbolKind::Label => {
                Some((section, symbol.address))
            }
            _ => None,
        };
        let mut ends = std::mem::take(&mut self.object_ends);
        ends.extend(self.symbols.iter().filter_map(start));
        ends.extend(sections.iter().map(Section::end).enumerate());
        ends.sort_unstable();
        for symbol in &mut self.symbols {
            let Some(start) = start(symbol) else { continue };
            let next = ends.get(ends.partition_point(|&end| end <= start));
            let end = next.filter(|(section, _)| *section == start.0);
            symbol.size = end.map_or(0, |(_, end)| end - symbol.address);
        }
    }
}
