//! Linking: modules on tiles become register operations and a table of symbols.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use aie_hal::elf::{Piece, Segment, Space};
use aie_hal::tile::{Compass, Description, TileKind};
use aie_hal::{Bytes, TileId};
use aie_isa::object::Section;

use super::module::{Definition, Stack, segment};
use super::recording::RecordingArray;
use super::{Label, Module, ProgramError, Resource, Result, Symbol, SymbolKind};
use crate::stacks::{GUARD_SUFFIX, GUARD_WORD};

/// A module on a tile.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub(crate) tile: TileId,
    pub(crate) module: Module,
    /// Goes in front of the names that the host sees.
    pub(crate) prefix: String,
    /// Imports whose values the caller has already worked out.
    pub(crate) bindings: Vec<(String, i64)>,
}

impl Placement {
    pub(crate) fn new(tile: TileId, module: &Module) -> Self {
        Self { tile, module: module.clone(), prefix: String::new(), bindings: Vec::new() }
    }

    fn fault(&self, cause: impl ToString) -> ProgramError {
        ProgramError::BadModule {
            module: self.module.name().into(),
            tile: self.tile,
            cause: cause.to_string(),
        }
    }
}

/// The address at which the core of `tile` sees the data memory of `home`.
pub(crate) fn window(chip: &Description, tile: TileId, home: TileId) -> Option<u32> {
    let size = chip.data_memory(TileKind::Core).0 as u32;
    Some(chip.layout().core.window_base + u32::from(side(chip, tile, home)?) * size)
}

/// The id by which the core of `tile` knows lock `lock` of `home`.
pub(crate) fn lock_id(chip: &Description, tile: TileId, home: TileId, lock: u8) -> Option<u8> {
    Some(side(chip, tile, home)? * chip.locks(TileKind::Core) + lock)
}

fn side(chip: &Description, tile: TileId, home: TileId) -> Option<u8> {
    (0..)
        .zip(Compass::ALL)
        .find(|&(_, side)| chip.core_window(tile, side) == Some(home))
        .map(|(n, _)| n)
}

/// Something that a module can import.
#[derive(Clone, Copy, PartialEq)]
struct Export {
    home: TileId,
    target: Target,
    /// The core whose module exports it.
    owner: Option<TileId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Memory(Space, u32),
    Lock(u8),
}

/// A range of memory that nothing else may use.
struct Claim<'a> {
    tile: TileId,
    space: Space,
    start: u32,
    end: u64,
    what: &'static str,
    name: &'a str,
}

struct Linker<'a> {
    chip: &'static Description,
    exports: HashMap<&'a str, Vec<Export>>,
    claims: Vec<Claim<'a>>,
    symbols: Vec<Symbol>,
    /// Where the stacks' guard words go.
    guards: Vec<(TileId, Bytes)>,
}

/// Checks everything, writes the modules to `array`, and returns all symbols. The modules can
/// import `buffers` and named locks only if `exported` gives the labels.
pub(super) fn link(
    array: &RecordingArray,
    placements: &[Placement],
    buffers: &[Symbol],
    exported: Option<&[Label]>,
) -> Result<Vec<Symbol>> {
    let mut linker = Linker {
        chip: array.description(),
        exports: HashMap::new(),
        claims: Vec::new(),
        symbols: Vec::new(),
        guards: Vec::new(),
    };
    for buffer in buffers.iter().filter(|symbol| symbol.kind != SymbolKind::Kernel) {
        let (tile, start, name) = (buffer.tile, buffer.offset.0 as u32, buffer.name.as_str());
        if exported.is_some() {
            linker.export(
                name,
                Export { home: tile, target: Target::Memory(Space::Data, start), owner: None },
            )?;
        }
        linker.claims.extend(buffer.pieces().map(|(tile, Bytes(start), held)| Claim {
            tile,
            space: Space::Data,
            start: start as u32,
            end: start + (held.end - held.start),
            what: "buffer",
            name,
        }));
    }
    for label in exported.unwrap_or_default() {
        if let Resource::Lock(lock) = label.resource {
            linker.export(
                &label.name,
                Export { home: label.tile, target: Target::Lock(lock), owner: None },
            )?;
        }
    }
    for placement in placements {
        array.tile(placement.tile)?.core()?;
        linker.declare(placement)?;
    }
    linker.check_overlap()?;

    let mut programs: BTreeMap<TileId, Vec<u8>> = BTreeMap::new();
    // A module on many tiles mostly sees its imports at the same addresses.
    let mut relocated = HashMap::new();
    for placement in placements {
        let values = linker.imports(placement)?;
        let sections = match relocated.entry((Arc::as_ptr(&placement.module.0), values)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let sections = relocate(placement, &new.key().1)?;
                new.insert(sections)
            }
        };
        for section in sections.iter().filter(|section| section.size > 0) {
            for piece in linker.pieces(placement, segment(section)) {
                match piece? {
                    piece if piece.space == Space::Data => piece.write(array)?,
                    piece => add_code(programs.entry(piece.tile).or_default(), piece),
                }
            }
        }
    }
    for &(tile, offset) in &linker.guards {
        array.tile(tile)?.data_memory()?.write(offset, &GUARD_WORD)?;
    }
    for (tile, program) in programs {
        array.tile(tile)?.program_memory()?.write(Bytes(0), &program)?;
    }
    Ok(linker.finish(buffers))
}

/// The module's sections, with the `values` of its imports in place.
fn relocate(placement: &Placement, values: &[i64]) -> Result<Vec<Section>> {
    let module = &*placement.module.0;
    let mut sections = module.object.sections().to_vec();
    let mut imports = module.imports.iter().zip(values);
    for Section { bytes, relocations, .. } in &mut sections {
        for (relocation, (symbol, value)) in relocations.iter().zip(&mut imports) {
            let value = value.saturating_add(relocation.addend.into());
            let place = &mut bytes[relocation.offset as usize..];
            let applied = relocation.kind.apply(module.generation, place, value);
            applied.map_err(|error| placement.fault(format!("`{symbol}`: {error}")))?;
        }
    }
    Ok(sections)
}

/// Program memory is written once, in whole 128-bit lines, with no stale code in the gaps.
fn add_code(program: &mut Vec<u8>, piece: Piece<'_>) {
    let start = piece.offset as usize;
    program.resize(program.len().max((start + piece.size as usize).next_multiple_of(16)), 0);
    program[start..start + piece.bytes.len()].copy_from_slice(piece.bytes);
}

impl<'a> Linker<'a> {
    fn pieces<'s>(
        &self,
        placement: &'s Placement,
        segment: Segment<'s>,
    ) -> impl Iterator<Item = Result<Piece<'s>>> + use<'s> {
        segment
            .pieces(self.chip, placement.tile)
            .map(|piece| piece.map_err(|error| placement.fault(error)))
    }

    /// Different cores may each export a name, as they do when one module is on many tiles.
    fn export(&mut self, name: &'a str, export: Export) -> Result<()> {
        let namesakes = self.exports.entry(name).or_default();
        let same_place =
            |other: &Export| (other.home, other.target) == (export.home, export.target);
        let same_scope = |other: &Export| {
            other.owner.is_none() || export.owner.is_none() || other.owner == export.owner
        };
        if let Some(other) = namesakes.iter().find(|other| same_scope(other) && !same_place(other))
        {
            return Err(ProgramError::Duplicate {
                symbol: name.into(),
                first: other.home,
                second: export.home,
            });
        }
        if !namesakes.iter().any(same_place) {
            namesakes.push(export);
        }
        Ok(())
    }

    fn claim(
        &mut self,
        placement: &'a Placement,
        what: &'static str,
        segment: Segment<'a>,
    ) -> Result<()> {
        for piece in self.pieces(placement, segment) {
            let Piece { tile, space, offset, size, .. } = piece?;
            let (end, name) = (u64::from(offset + size), placement.module.name());
            self.claims.push(Claim { tile, space, start: offset, end, what, name });
        }
        Ok(())
    }

    fn declare(&mut self, placement: &'a Placement) -> Result<()> {
        let module = &*placement.module.0;
        if !self.chip.generation().runs(module.generation) {
            return Err(placement.fault(format_args!(
                "the code is for {}, not {}",
                module.generation,
                self.chip.generation()
            )));
        }
        for segment in module.segments() {
            let what = if segment.space == Space::Program { "the code of" } else { "the data of" };
            self.claim(placement, what, segment)?;
        }
        if let Some(stack) = &module.stack {
            self.declare_stack(placement, stack)?;
        }
        module.definitions.iter().try_for_each(|definition| self.define(placement, definition))
    }

    fn declare_stack(&mut self, placement: &'a Placement, stack: &Stack) -> Result<()> {
        let (address, size) = (stack.room.start, stack.room.end - stack.room.start);
        if let Some((frame, function)) =
            stack.frame.as_ref().filter(|(frame, _)| *frame > size.into())
        {
            return Err(placement.fault(format_args!(
                "`{function}` needs {frame} bytes of stack, and the stack has {size}"
            )));
        }
        self.claim(
            placement,
            "the stack of",
            Segment { space: Space::Data, address, bytes: &[], size },
        )?;
        if let Some((tile, offset)) = self.chip.core_address(placement.tile, address) {
            let name = format!("{}stack", placement.prefix);
            // A stack with no recorded end is given just its largest frame, and so has no room.
            let frame = stack.frame.as_ref().map_or(0, |(frame, _)| *frame);
            let guard = (offset + size).wrapping_sub(4);
            let memory = self.chip.data_memory(TileKind::Core).0;
            if tile == placement.tile && frame + 4 <= size.into() && u64::from(guard) + 4 <= memory
            {
                self.list(format!("{name}{GUARD_SUFFIX}"), SymbolKind::Stack, tile, guard, 4);
                self.guards.push((tile, Bytes(guard.into())));
            }
            self.list(name, SymbolKind::Stack, tile, offset, size);
        }
        Ok(())
    }

    fn define(&mut self, placement: &'a Placement, definition: &'a Definition) -> Result<()> {
        let &Definition { ref name, space, address, size, is_exported } = definition;
        let (kind, place) = match space {
            Space::Program => (SymbolKind::Kernel, Some((placement.tile, address))),
            Space::Data => (SymbolKind::Global, self.chip.core_address(placement.tile, address)),
        };
        // A linker script lists the buffers of all neighbours, whether the code uses them or not.
        let Some((home, offset)) = place else { return Ok(()) };
        if is_exported && placement.prefix.is_empty() {
            self.export(
                name,
                Export { home, target: Target::Memory(space, offset), owner: Some(placement.tile) },
            )?;
        }
        self.list(format!("{}{name}", placement.prefix), kind, home, offset, size);
        Ok(())
    }

    fn list(&mut self, name: String, kind: SymbolKind, tile: TileId, offset: u32, size: u32) {
        let memory = match kind {
            SymbolKind::Kernel => self.chip.program_memory(),
            _ => self.chip.data_memory(TileKind::Core),
        };
        if let Some(room) = memory.0.checked_sub(offset.into()) {
            let (offset, size) = (Bytes(offset.into()), Bytes(room.min(size.into())));
            self.symbols.push(Symbol {
                name,
                kind,
                tile,
                offset,
                size,
                element: None,
                further: Vec::new(),
            });
        }
    }

    fn check_overlap(&mut self) -> Result<()> {
        self.claims.sort_by_key(|claim| (claim.tile, claim.space, claim.start));
        let collide = |[low, high]: &&[Claim<'_>; 2]| {
            (low.tile, low.space) == (high.tile, high.space) && low.end > high.start.into()
        };
        match self.claims.array_windows().find(collide) {
            Some([low, high]) => Err(ProgramError::Overlap {
                first: format!("{} `{}`", low.what, low.name),
                second: format!("{} `{}`", high.what, high.name),
                tile: high.tile,
                space: high.space,
                offset: high.start,
            }),
            None => Ok(()),
        }
    }

    /// The value of each relocation's symbol.
    fn imports(&self, placement: &Placement) -> Result<Vec<i64>> {
        placement.module.0.imports.iter().map(|symbol| self.resolve(placement, symbol)).collect()
    }

    /// The value of an import: what the same core exports, or else the one that it can reach.
    fn resolve(&self, placement: &Placement, symbol: &str) -> Result<i64> {
        let tile = placement.tile;
        if let Some((_, value)) = placement.bindings.iter().find(|(name, _)| name == symbol) {
            return Ok(*value);
        }
        let namesakes = self.exports.get(symbol).map_or(&[][..], Vec::as_slice);
        let own = namesakes.iter().find(|export| export.owner == Some(tile));
        let value = |export: &Export| match export.target {
            Target::Memory(Space::Program, address) => (export.home == tile).then_some(address),
            Target::Memory(Space::Data, offset) => {
                Some(window(self.chip, tile, export.home)? + offset)
            }
            Target::Lock(lock) => lock_id(self.chip, tile, export.home, lock).map(u32::from),
        };
        let candidates = own.map_or(namesakes, std::slice::from_ref);
        let mut reachable =
            candidates.iter().filter_map(|export| Some((export.home, value(export)?)));
        let symbol = || symbol.to_owned();
        match (reachable.next(), reachable.next(), candidates.first()) {
            (Some((_, value)), None, _) => Ok(value.into()),
            (Some((first, _)), Some((second, _)), _) => {
                Err(ProgramError::Duplicate { symbol: symbol(), first, second })
            }
            (None, _, Some(far)) => {
                Err(ProgramError::Unreachable { symbol: symbol(), tile, home: far.home })
            }
            (None, _, None) => Err(ProgramError::Unresolved {
                symbol: symbol(),
                module: placement.module.name().into(),
                tile,
            }),
        }
    }

    /// Every symbol once, in the order of memory, and each with a size.
    fn finish(self, buffers: &[Symbol]) -> Vec<Symbol> {
        let mut symbols = self.symbols;
        symbols.extend_from_slice(buffers);
        let place =
            |symbol: &Symbol| (symbol.tile, symbol.kind != SymbolKind::Kernel, symbol.offset);
        symbols.sort_by(|a, b| (place(a), &a.name, b.kind).cmp(&(place(b), &b.name, a.kind)));
        symbols.dedup_by(|a, b| (place(a), &a.name) == (place(b), &b.name));
        let places: Vec<_> = symbols.iter().map(place).collect();
        for symbol in symbols
            .iter_mut()
            .filter(|symbol| symbol.kind == SymbolKind::Global && symbol.size.0 == 0)
        {
            let next = places.get(places.partition_point(|&other| other <= place(symbol)));
            let end = next
                .filter(|(tile, ..)| *tile == symbol.tile)
                .map_or(self.chip.data_memory(TileKind::Core), |&(.., offset)| offset);
            symbol.size = Bytes(end.0 - symbol.offset.0);
        }
        symbols
    }
}
