//! The deepest that the stack gets, from the frames and the calls.

use std::collections::{BTreeMap, BTreeSet};

use super::{LinkError, Part, PartId, Result, Selection, Target};
use crate::object::{SectionKind, SymbolKind};

impl Selection<'_> {
    /// The bytes of stack that a call of the entry point can need.
    ///
    /// # Errors
    /// A function may call itself, or its frame has no fixed size.
    pub fn stack_bytes(&self) -> Result<u64> {
        let pointed_at = self.pointed_at();
        // `None` marks the functions on the way to the one in hand.
        let mut depths: BTreeMap<PartId, Option<u64>> = BTreeMap::new();
        let mut trail = vec![(self.entry, false)];
        while let Some((id, is_done)) = trail.pop() {
            let part = &self.parts[&id];
            let callees = || self.callees(id, &pointed_at);
            match (depths.get(&id), &part.code.doubt) {
                _ if is_done => {
                    let deepest = callees().filter_map(|callee| depths[&callee]).max();
                    depths.insert(id, Some(part.code.frame + deepest.unwrap_or(0)));
                }
                (Some(Some(_)), _) => {}
                (Some(None), _) => return Err(self.unbounded(id, "it may call itself")),
                (None, Some(doubt)) => return Err(self.unbounded(id, doubt)),
                (None, None) => {
                    depths.insert(id, None);
                    trail.push((id, true));
                    trail.extend(callees().map(|callee| (callee, false)));
                }
            }
        }
        Ok(depths[&self.entry].unwrap_or(0))
    }

    /// The offset in part `id` of each use of code, and the part that it leads to.
    fn uses_of_code(&self, id: PartId) -> impl Iterator<Item = (u32, PartId, i64)> {
        self.parts[&id].uses.iter().filter_map(move |(relocation, target)| match *target {
            Target::Part(to, offset) if self.parts[&to].section.kind == SectionKind::Code => {
                Some((relocation.offset - id.start, to, offset))
            }
            _ => None,
        })
    }

    /// The functions whose address is taken, which a call through a register may reach.
    fn pointed_at(&self) -> BTreeSet<PartId> {
        let taken = |(&id, part): (&PartId, &'_ Part<'_>)| {
            let is_branch = |at| part.code.calls.contains(&at) || part.code.jumps.contains(&at);
            let uses =
                self.uses_of_code(id).filter(|&(at, _, offset)| offset == 0 && !is_branch(at));
            Vec::from_iter(uses.map(|(_, to, _)| to))
        };
        self.parts.iter().flat_map(taken).collect()
    }

    fn callees(&self, id: PartId, pointed_at: &BTreeSet<PartId>) -> impl Iterator<Item = PartId> {
        let Part { code, runs_into, .. } = &self.parts[&id];
        // A call within a part that has no frame needs no stack, however deep it goes.
        let direct = self.uses_of_code(id).filter(move |&(at, to, _)| match to == id {
            true => code.frame > 0 && code.calls.contains(&at),
            false => code.calls.contains(&at) || code.jumps.contains(&at),
        });
        let indirect = pointed_at.iter().copied().filter(|_| code.is_indirect);
        direct.map(|(_, to, _)| to).chain(indirect).chain(*runs_into)
    }

    fn unbounded(&self, id: PartId, cause: &str) -> LinkError {
        let part = &self.parts[&id];
        let function = part.symbols.iter().find(|symbol| symbol.kind == SymbolKind::Function);
        let name = function.map_or(&part.section.name, |symbol| &symbol.name).escape_debug();
        self.inputs[id.input].error(format!("the stack of `{name}` has no known bound: {cause}"))
    }
}
