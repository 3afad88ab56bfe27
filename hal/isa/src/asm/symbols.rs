//! Labels, exports and imports, and the places that refer to them.

use std::collections::HashMap;

use super::Result;
use super::cursor::{Cursor, Expression};
use crate::module::{ImportReference, Section, SectionKind, Symbol};
use crate::{Generation, Module, Relocation};

/// A place that waits for the value of an expression with a symbol in it.
pub(super) struct Fixup<'a> {
    pub(super) section: usize,
    pub(super) address: u32,
    pub(super) relocation: Relocation,
    pub(super) expression: Expression<'a>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Label(usize),
    Import(usize),
}

#[derive(Default)]
pub(super) struct Symbols<'a> {
    meanings: HashMap<&'a str, Meaning>,
    labels: Vec<Symbol>,
    imports: Vec<String>,
    exports: Vec<(&'a str, Cursor<'a>)>,
    /// Sections and addresses at which padding starts.
    object_ends: Vec<(usize, u32)>,
    fixups: Vec<Fixup<'a>>,
}

impl<'a> Symbols<'a> {
    pub(super) fn knows(&self, name: &str) -> bool {
        self.meanings.contains_key(name)
    }

    fn declare(&mut self, name: &'a str, meaning: Meaning, at: Cursor<'a>) -> Result<()> {
        match self.meanings.insert(name, meaning) {
            None => Ok(()),
            Some(_) => Err(at.error(format!("`{name}` is already defined"))),
        }
    }

    pub(super) fn define(
        &mut self,
        name: &'a str,
        section: usize,
        address: u32,
        at: Cursor<'a>,
    ) -> Result<()> {
        self.declare(name, Meaning::Label(self.labels.len()), at)?;
        self.labels.push(Symbol { name: name.into(), section, address, size: 0, exported: false });
        Ok(())
    }

    pub(super) fn import(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (at, name) = (cursor.skip_blanks(), cursor.name()?);
        self.declare(name, Meaning::Import(self.imports.len()), at)?;
        self.imports.push(name.into());
        Ok(())
    }

    pub(super) fn export(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (at, name) = (cursor.skip_blanks(), cursor.name()?);
        self.exports.push((name, at));
        Ok(())
    }

    pub(super) fn refer(&mut self, fixup: Fixup<'a>) {
        self.fixups.push(fixup);
    }

    /// Keeps what follows `address` out of the size of the label before it.
    pub(super) fn end_object(&mut self, section: usize, address: u32) {
        self.object_ends.push((section, address));
    }

    /// Fills in every use of a label, and records every use of an import.
    pub(super) fn link(mut self, isa: Generation, mut sections: Vec<Section>) -> Result<Module> {
        for &(name, at) in &self.exports {
            let Some(&Meaning::Label(index)) = self.meanings.get(name) else {
                return Err(at.error(format!("`{name}` is exported, but is not a label")));
            };
            self.labels[index].exported = true;
        }
        for fixup in &self.fixups {
            self.resolve(isa, fixup, &mut sections[fixup.section])?;
        }
        self.measure(&sections);
        Ok(Module { isa, sections, symbols: self.labels, imports: self.imports })
    }

    fn resolve(&self, isa: Generation, fixup: &Fixup<'a>, section: &mut Section) -> Result<()> {
        let &Fixup { address, relocation, expression: Expression { symbol, number, at }, .. } =
            fixup;
        let name = symbol.unwrap_or_default();
        let addend = i32::try_from(number).map_err(|_| at.error("the offset is too large"))?;
        match self.meanings.get(name) {
            Some(&Meaning::Label(index)) => {
                let place = &mut section.bytes[(address - section.address) as usize..];
                relocation
                    .apply(isa, place, i64::from(self.labels[index].address) + number)
                    .map_err(|error| at.error(format!("`{name}`: {error}")))
            }
            Some(&Meaning::Import(import)) => {
                section.references.push(ImportReference { address, relocation, import, addend });
                Ok(())
            }
            None => Err(at.error(format!(
                "`{name}` is not a label, an `.extern` symbol or an earlier `.equ`"
            ))),
        }
    }

    /// A variable reaches to the next label, and a function to the next exported one.
    fn measure(&mut self, sections: &[Section]) {
        let is_object =
            |label: &Symbol| label.exported || sections[label.section].kind != SectionKind::Text;
        let mut ends = std::mem::take(&mut self.object_ends);
        ends.extend(self.labels.iter().filter(|l| is_object(l)).map(|l| (l.section, l.address)));
        ends.extend(sections.iter().map(Section::end).enumerate());
        ends.sort_unstable();
        for label in self.labels.iter_mut().filter(|label| is_object(label)) {
            let next = ends.partition_point(|&end| end <= (label.section, label.address));
            let end = ends.get(next).filter(|(section, _)| *section == label.section);
            label.size = end.map_or(0, |(_, end)| end - label.address);
        }
    }
}
