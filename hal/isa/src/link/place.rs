//! Giving parts their addresses, and applying their relocations.

use std::collections::BTreeMap;

use super::{LinkError, Part, PartId, Result, Selection, Target};
use crate::check::ALIGNMENT;
use crate::object::{
    Binding, Frame, Origin, Relocation, Section, SectionKind, SourceLine, Symbol, SymbolKind,
};
use crate::table::Table;
use crate::{Bundle, Object};

/// Far more code than any core holds, and as much as a jump reaches.
const ADDRESS_LIMIT: u64 = 1 << 20;

/// Where things go. Code lies in the order of the inputs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Script {
    /// Where code starts.
    pub code: u32,
    /// Where data starts, as the core sees it.
    pub data: u32,
    /// The values of imports, and the addresses of functions and variables that must have them.
    pub symbols: BTreeMap<String, u32>,
    /// The stack that the entry point needs, which the result then records.
    pub stack_bytes: Option<u64>,
}

impl Selection<'_> {
    /// The placed object. What the script gives no value stays an import.
    ///
    /// # Errors
    /// If sections overlap or outgrow a core's addresses, or a relocation cannot be applied.
    pub fn place(&self, script: &Script) -> Result<Object> {
        let addresses = self.addresses(script)?;
        let mut object = Object::new_placed(self.generation);
        object.sections.push(Section::new(SectionKind::Code, script.code));
        let mut imports = BTreeMap::new();
        for (name, &address) in &script.symbols {
            object.symbols.push(label(name, Origin::Absolute, address));
        }
        for name in self.imports().into_keys().filter(|&it| !script.symbols.contains_key(it)) {
            imports.insert(name, object.symbols.len());
            object.symbols.push(label(name, Origin::Import, 0));
        }

        let mut parts = Vec::from_iter(&self.parts);
        parts.sort_by_key(|(id, _)| addresses[id]);
        for (id, part) in parts {
            let address = addresses[id];
            let home = self.make_room(&mut object, part, id.start, address)?;
            let section = &mut object.sections[home];
            let base = address - section.address;
            for &(relocation, target) in &part.uses {
                let offset = base + relocation.offset - id.start;
                let value = match target {
                    Target::Number(value) => value,
                    Target::Part(to, distance) => i64::from(addresses[&to]) + distance,
                    Target::Import(name, addend) => match script.symbols.get(name) {
                        Some(&value) => i64::from(value) + i64::from(addend),
                        None => {
                            let symbol = imports[name];
                            section.relocations.push(Relocation { offset, symbol, ..*relocation });
                            continue;
                        }
                    },
                };
                let place = section.bytes.get_mut(offset as usize..).unwrap_or_default();
                relocation.kind.apply(self.generation, place, value).map_err(|error| {
                    let input = &self.inputs[id.input];
                    let name = input.object.symbols()[relocation.symbol].name.escape_debug();
                    input.error(format!("the use of `{name}` at {:#x}: {error}", relocation.offset))
                })?;
            }
            object.symbols.extend(part.symbols.iter().map(|&symbol| Symbol {
                origin: Origin::Section(home),
                address: address + symbol.address - id.start,
                ..symbol.clone()
            }));
        }
        let function = addresses[&self.entry];
        object.frames.extend(script.stack_bytes.map(|size| Frame { function, size }));
        Ok(object)
    }

    fn addresses(&self, script: &Script) -> Result<BTreeMap<PartId, u32>> {
        let (mut code, mut data, mut addresses) =
            (u64::from(script.code), u64::from(script.data), BTreeMap::new());
        for (&id, part) in &self.parts {
            let (next, least) = match part.section.kind {
                SectionKind::Code => (&mut code, ALIGNMENT),
                _ => (&mut data, 4),
            };
            let pinned = part.symbols.iter().find_map(|symbol| {
                script.symbols.get(&symbol.name)?.checked_sub(symbol.address - id.start)
            });
            let free = next.next_multiple_of(part.section.alignment.max(least).into());
            let address = pinned.map_or(free, u64::from);
            *next = (*next).max(address + u64::from(part.size));
            if *next > ADDRESS_LIMIT {
                return Err(LinkError("the code or the data outgrows a core's addresses".into()));
            }
            addresses.insert(id, address as u32);
        }
        Ok(addresses)
    }

    /// Appends `part`, from `start` in its old section, and gives its new one. All code shares the first.
    fn make_room(
        &self,
        object: &mut Object,
        part: &Part<'_>,
        start: u32,
        address: u32,
    ) -> Result<usize> {
        let Section { kind, name, alignment, .. } = part.section;
        let is_code = *kind == SectionKind::Code;
        let before = if is_code { object.sections.first() } else { object.sections[1..].last() };
        if before.is_some_and(|before| before.end() > address) {
            return Err(LinkError(format!("two sections overlap at {address:#x}")));
        }
        if !is_code {
            let (name, alignment, bytes) = (name.clone(), *alignment, part.bytes.to_vec());
            let empty = Section::new(*kind, address);
            object.sections.push(Section { name, alignment, size: part.size, bytes, ..empty });
            return Ok(object.sections.len() - 1);
        }
        // No-ops between functions keep a listing in step.
        let nop = Bundle::pack(Table::of(self.generation), &[], 0).map(|(nop, _)| nop.bytes());
        let code = &mut object.sections[0];
        let gap = (address - code.address) as usize - code.bytes.len();
        code.bytes.extend(nop.unwrap_or(vec![0]).into_iter().cycle().take(gap));
        code.bytes.extend(part.bytes);
        code.size = address - code.address + part.size;
        code.bytes.resize(code.size as usize, 0);
        let unknown = SourceLine { offset: start, file: "".into(), line: 0 };
        let first =
            SourceLine { offset: start, ..part.section.line_at(start).unwrap_or(&unknown).clone() };
        let within = |line: &&SourceLine| (start + 1..start + part.size).contains(&line.offset);
        let lines = [&first].into_iter().chain(part.section.lines.iter().filter(within));
        code.lines.extend(
            lines.map(|it| SourceLine { offset: it.offset - start + address, ..it.clone() }),
        );
        Ok(0)
    }
}

impl Object {
    fn new_placed(generation: crate::Generation) -> Self {
        let (sections, symbols, frames) = Default::default();
        Self { generation: Some(generation), is_placed: true, entry: 0, sections, symbols, frames }
    }
}

fn label(name: &str, origin: Origin, address: u32) -> Symbol {
    let binding = if origin == Origin::Import { Binding::Global } else { Binding::Local };
    Symbol { name: name.into(), kind: SymbolKind::Label, binding, origin, address, size: 0 }
}
