//! Resolving symbols, and finding the parts that an entry point reaches.
//!
//! No jump is relative, so every use of an address has a relocation, and a section of code can be
//! cut between any two functions.

use std::collections::{BTreeMap, HashMap};

use super::{Input, LinkError, Part, PartId, Result, Selection, Target, code};
use crate::Generation;
use crate::object::{Binding, Origin, Relocation, SectionKind, Symbol, SymbolKind};

/// No address is wider.
const MAX_BYTES: u32 = 1 << 20;
/// How many of a library's functions an error offers.
const SHOWN: usize = 24;

/// Where a name is defined.
type Definition<'a> = (usize, &'a Symbol);

struct Resolver<'a> {
    inputs: &'a [Input<'a>],
    /// The definitions of each name, best first.
    globals: HashMap<&'a str, Vec<Definition<'a>>>,
    /// For each input and section, where its functions start, in order.
    cuts: HashMap<(usize, usize), Vec<u32>>,
}

impl<'a> Selection<'a> {
    /// Selects from `inputs` what the function `entry` needs.
    ///
    /// # Errors
    /// If no input defines `entry`, or what it reaches is defined twice, is for another generation
    /// or needs constructors.
    pub fn new(generation: Generation, inputs: &'a [Input<'a>], entry: &str) -> Result<Self> {
        let resolver = Resolver::new(inputs)?;
        let entry = resolver.entry(entry)?;
        let (mut parts, mut open) = (BTreeMap::new(), vec![entry]);
        while let Some(id) = open.pop() {
            if parts.contains_key(&id) {
                continue;
            }
            let part = resolver.part(generation, id)?;
            open.extend(part.reaches());
            parts.insert(id, part);
        }
        Ok(Self { generation, inputs, entry, parts })
    }
}

impl Part<'_> {
    fn reaches(&self) -> impl Iterator<Item = PartId> {
        let used = self.uses.iter().filter_map(|(_, target)| match target {
            Target::Part(id, _) => Some(*id),
            _ => None,
        });
        used.chain(self.runs_into)
    }
}

impl<'a> Resolver<'a> {
    fn new(inputs: &'a [Input<'a>]) -> Result<Self> {
        let mut resolver = Self { inputs, globals: HashMap::new(), cuts: HashMap::new() };
        for (index, input) in inputs.iter().enumerate() {
            if input.object.is_placed() {
                return Err(input.error("it is linked already; give the `.o` file or the archive"));
            }
            for symbol in input.object.symbols().iter().filter(|it| it.origin != Origin::Import) {
                if symbol.binding != Binding::Local {
                    resolver.globals.entry(&symbol.name).or_default().push((index, symbol));
                }
                if let (SymbolKind::Function, Origin::Section(home)) = (symbol.kind, symbol.origin)
                    && let section = &input.object.sections()[home]
                    && section.kind == SectionKind::Code
                    && symbol.address < section.size
                    && symbol.address.is_multiple_of(section.alignment.max(16))
                {
                    resolver.cuts.entry((index, home)).or_default().push(symbol.address);
                }
            }
        }
        resolver.cuts.values_mut().for_each(|cuts| cuts.sort_unstable());
        let rank = |&(input, symbol): &Definition<'_>| {
            (inputs[input].is_member, !inputs[input].is_member && symbol.binding == Binding::Weak)
        };
        resolver.globals.values_mut().for_each(|definitions| definitions.sort_by_key(rank));
        Ok(resolver)
    }

    fn global(&self, name: &str) -> Result<Option<Definition<'a>>> {
        let definitions = self.globals.get(name).map_or(&[][..], Vec::as_slice);
        if let &[(first, _), (second, symbol), ..] = definitions
            && !self.inputs[second].is_member
            && symbol.binding == Binding::Global
        {
            let (name, first) = (name.escape_debug(), self.inputs[first].name.escape_debug());
            return Err(self.inputs[second].error(format!("`{name}` is defined in {first} too")));
        }
        Ok(definitions.first().copied())
    }

    fn is_code(&self, (input, symbol): Definition<'_>) -> bool {
        let sections = self.inputs[input].object.sections();
        matches!(symbol.origin, Origin::Section(home) if sections[home].kind == SectionKind::Code)
    }

    fn entry(&self, name: &str) -> Result<PartId> {
        let found = self.global(name)?.filter(|&definition| self.is_code(definition));
        if let Some(Target::Part(id, _)) = found.map(|definition| self.locate(definition, 0)) {
            return Ok(id);
        }
        let functions = self.globals.iter().filter(|(_, it)| self.is_code(it[0]));
        let mut names: Vec<_> =
            functions.map(|(name, _)| name.escape_debug().to_string()).collect();
        names.sort_by_key(|other| (!other.contains(name), other.clone()));
        let more = if names.len() > SHOWN { " and more" } else { "" };
        names.truncate(SHOWN);
        let offer = match names.is_empty() {
            true => "there are none".into(),
            false => format!("choose from {}{more}", names.join(", ")),
        };
        Err(LinkError(format!("no function is called `{}`; {offer}", name.escape_debug())))
    }

    fn locate(&self, (input, symbol): Definition<'a>, addend: i32) -> Target<'a> {
        let offset = i64::from(symbol.address) + i64::from(addend);
        let Origin::Section(section) = symbol.origin else { return Target::Number(offset) };
        let cuts = self.cuts.get(&(input, section)).map_or(&[][..], Vec::as_slice);
        let before = &cuts[..cuts.partition_point(|&cut| i64::from(cut) <= offset)];
        let start = before.last().copied().unwrap_or(0);
        Target::Part(PartId { input, section, start }, offset - i64::from(start))
    }

    fn target(&self, input: usize, relocation: &Relocation) -> Result<Target<'a>> {
        let symbol = &self.inputs[input].object.symbols()[relocation.symbol];
        let definition = match (symbol.binding, symbol.origin) {
            (Binding::Local, Origin::Section(_) | Origin::Absolute) => Some((input, symbol)),
            _ => self.global(&symbol.name)?,
        };
        Ok(match definition {
            Some(definition) => self.locate(definition, relocation.addend),
            None if symbol.binding == Binding::Weak => Target::Number(relocation.addend.into()),
            None => Target::Import(&symbol.name, relocation.addend),
        })
    }

    fn part(&self, generation: Generation, id: PartId) -> Result<Part<'a>> {
        let input = &self.inputs[id.input];
        let section = &input.object.sections()[id.section];
        let name = section.name.escape_debug();
        if section.size.max(section.alignment) > MAX_BYTES || !section.alignment.is_power_of_two() {
            return Err(
                input.error(format!("section `{name}` has an impossible size or alignment"))
            );
        }
        let constructs = |it: &&crate::object::Section| {
            it.size > 0 && [".init_array", ".ctor"].iter().any(|name| it.name.starts_with(name))
        };
        if section.kind.is_writable() && input.object.sections().iter().any(|it| constructs(&it)) {
            return Err(input.error("its variables need constructors, which a core does not run"));
        }
        let cuts = self.cuts.get(&(id.input, id.section)).map_or(&[][..], Vec::as_slice);
        let next = cuts.get(cuts.partition_point(|&cut| cut <= id.start)).copied();
        let range = id.start..next.unwrap_or(section.size);
        let stored = |offset: u32| section.bytes.len().min(offset as usize);
        let bytes = &section.bytes[stored(range.start)..stored(range.end)];
        let code = match section.kind {
            SectionKind::Code => code::summarise(generation, bytes),
            _ => code::Summary::default(),
        };
        let relocations = section.relocations.iter().filter(|it| range.contains(&it.offset));
        let uses = relocations.map(|it| Ok((it, self.target(id.input, it)?)));
        let lies_here = |symbol: &&Symbol| {
            symbol.origin == Origin::Section(id.section)
                && symbol.kind != SymbolKind::Section
                && range.contains(&symbol.address)
        };
        Ok(Part {
            section,
            size: range.end - range.start,
            bytes,
            symbols: input.object.symbols().iter().filter(lies_here).collect(),
            uses: uses.collect::<Result<_>>()?,
            runs_into: next.filter(|_| !code.ends).map(|start| PartId { start, ..id }),
            code,
        })
    }
}
