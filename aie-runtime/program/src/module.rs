//! A core's compiled or assembled code, before it is placed on a tile.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use aie_hal::elf::{Segment, Space};
use aie_hal::tile::Generation;
use aie_isa::Object;
use aie_isa::object::{Binding, Origin, Section, SectionKind, Symbol, SymbolKind};

use super::format::region::{Region, Source, printable};
use super::input::decode_text;
use super::{ProgramError, Result, read_file};

/// The vendor's compilers mark a core's stack with these.
pub(crate) const STACK_START: &str = "_sp_start_value_DM_stack";
pub(crate) const STACK_END: &str = "_sp_end_value_DM_stack";

/// Where an ELF file gives its type and its entry point.
const ELF_TYPE_AT: u64 = 16;
const ELF_ENTRY_AT: u64 = 24;

/// Code and data for one core, with the symbols that it exports and imports. Clones are cheap.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Contents>);

/// A placed object, and what the linker makes of its symbols.
#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) name: String,
    pub(crate) generation: Generation,
    pub(crate) object: Object,
    pub(crate) definitions: Vec<Definition>,
    /// The name of each relocation's symbol, in the order of the sections.
    pub(crate) imports: Vec<String>,
    pub(crate) stack: Option<Stack>,
}

impl Contents {
    /// What is loaded. Fields that wait for an import hold zeros.
    pub(crate) fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        self.object.sections().iter().filter(|section| section.size > 0).map(segment)
    }
}

pub(crate) fn segment(section: &Section) -> Segment<'_> {
    let space = if section.kind == SectionKind::Code { Space::Program } else { Space::Data };
    Segment { space, address: section.address, bytes: &section.bytes, size: section.size }
}

/// A symbol that the module defines, at an address as its core sees it.
#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) space: Space,
    pub(crate) address: u32,
    /// Zero if the file does not say.
    pub(crate) size: u32,
    pub(crate) is_exported: bool,
}

#[derive(Debug)]
pub(crate) struct Stack {
    /// Where the file gives no end, this reaches to the next symbol, or holds just the frame.
    pub(crate) room: Range<u32>,
    /// The largest frame recorded, and its function's name.
    pub(crate) frame: Option<(u64, String)>,
}

impl Module {
    /// Reads a core ELF file. The module takes the file's name.
    ///
    /// # Errors
    /// [`ProgramError::Io`], or as [`from_elf`](Self::from_elf).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_elf(&path.file_stem().unwrap_or_default().to_string_lossy(), read_file(path)?)
    }

    /// Reads the bytes of a core ELF file. Errors call the module `name`.
    ///
    /// # Errors
    /// [`ProgramError::InvalidBinary`] if they are damaged, or are not an executable that starts at
    /// address 0.
    pub fn from_elf(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::read(name, Source::new(bytes.into()).whole())
    }

    /// Assembles `source` for the cores of `generation`. `docs/cores.md` gives the language.
    ///
    /// # Errors
    /// [`ProgramError::Assembly`], with the line and the column.
    pub fn assemble(name: &str, generation: Generation, source: &str) -> Result<Self> {
        let assembled = aie_isa::assemble(generation, source)
            .map_err(|error| assembly_error(name, generation, source, &error))?;
        Ok(Self::new(name, generation, assembled))
    }

    /// Assembles the text file at `path`. The module takes the file's name.
    ///
    /// # Errors
    /// [`ProgramError::Io`], or as [`assemble`](Self::assemble).
    pub fn assemble_file(path: impl AsRef<Path>, generation: Generation) -> Result<Self> {
        let (path, bytes) = (path.as_ref(), read_file(path.as_ref())?);
        Self::assemble(
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            generation,
            &decode_text(&bytes),
        )
    }

    /// The module as a core ELF file, which [`from_elf`](Self::from_elf) reads back.
    pub fn to_elf(&self) -> Vec<u8> {
        self.0.object.to_elf()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The names that other modules can import from it.
    pub fn exports(&self) -> Vec<&str> {
        let exported = self.0.definitions.iter().filter(|definition| definition.is_exported);
        exported.map(|definition| definition.name.as_str()).collect()
    }

    /// The names that it needs from other modules or from the design, in alphabetical order.
    pub fn imports(&self) -> Vec<&str> {
        let names: BTreeSet<&str> = self.0.imports.iter().map(String::as_str).collect();
        names.into_iter().collect()
    }

    pub(super) fn read(name: &str, file: Region<'_>) -> Result<Self> {
        Self::of_object(name, read_object(file)?, file)
    }

    /// The module for an `object` that was read from `file`.
    pub(super) fn of_object(name: &str, object: Object, file: Region<'_>) -> Result<Self> {
        let Some(generation) = object.generation().filter(|_| object.is_placed()) else {
            let cause = "not an executable; link an object file with its compiler first";
            return Err(file.named("core ELF").invalid(ELF_TYPE_AT, cause));
        };
        if object.entry() != 0 {
            let cause = "the entry point is not 0, where every core starts";
            return Err(file.named("core ELF").invalid(ELF_ENTRY_AT, cause));
        }
        Ok(Self::new(name, generation, object))
    }

    pub(crate) fn new(name: &str, generation: Generation, object: Object) -> Self {
        let symbols = object.symbols();
        let definitions: Vec<_> =
            symbols.iter().filter_map(|symbol| define(&object, symbol)).collect();
        let relocations = object.sections().iter().flat_map(|section| &section.relocations);
        let imports = relocations.map(|it| printable(symbols[it.symbol].name.as_bytes())).collect();
        let (name, stack) = (printable(name.as_bytes()), stack(&object, &definitions));
        Self(Arc::new(Contents { name, generation, object, definitions, imports, stack }))
    }
}

pub(crate) fn assembly_error(
    name: &str,
    generation: Generation,
    source: &str,
    error: &aie_isa::AssembleError,
) -> ProgramError {
    // The source is often a string within a Rust file, whose lines are hard to count.
    let mut lines = source.lines().flat_map(|line| line.split('\r'));
    let line = lines.nth(error.line.saturating_sub(1)).unwrap_or_default();
    let line = printable(line.trim().replace('\t', " ").as_bytes());
    let cause = format!("{error}, in this {generation} code:\n  {line}");
    ProgramError::Assembly { module: printable(name.as_bytes()), cause }
}

/// Reads a core's ELF file, and pays from the file's budget for what it holds.
pub(crate) fn read_object(file: Region<'_>) -> Result<Object> {
    let file = file.named("core ELF");
    let object =
        Object::from_elf(file.bytes()).map_err(|error| file.invalid(error.offset, error.cause))?;
    let name = |symbol: &Symbol| symbol.name.len() as u64;
    file.spend(object.symbols().iter().map(name).sum())?;
    for section in object.sections() {
        // A size beyond all four neighbouring memories is for the linker to refuse by name.
        file.spend(u64::from(section.size.min(1 << 18)).max(section.bytes.len() as u64))?;
        file.spend(section.relocations.iter().map(|it| name(&object.symbols()[it.symbol])).sum())?;
    }
    Ok(object)
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Module").field("name", &self.0.name))
            .field("generation", &self.0.generation)
            .finish_non_exhaustive()
    }
}

/// A function or a variable, and none of the labels and markers that compilers leave.
fn define(object: &Object, symbol: &Symbol) -> Option<Definition> {
    let &Symbol { ref name, address, size, .. } = symbol;
    let is_exported = symbol.binding != Binding::Local;
    // Linker scripts declare buffers with no type or size, in whatever section came last.
    let is_data_address = address >= 0x2_0000;
    let space = match (symbol.kind, symbol.origin) {
        (_, Origin::Import) => return None,
        _ if name.is_empty() || name.starts_with("_sp_") => return None,
        (SymbolKind::Function, Origin::Section(index))
            if object.sections()[index].kind == SectionKind::Code =>
        {
            Space::Program
        }
        (SymbolKind::Variable, _) if is_data_address => Space::Data,
        (SymbolKind::Label, _) if is_data_address && is_exported => Space::Data,
        _ => return None,
    };
    Some(Definition { name: printable(name.as_bytes()), space, address, size, is_exported })
}

fn stack(object: &Object, definitions: &[Definition]) -> Option<Stack> {
    let start = object.address_of(STACK_START)?;
    let largest = object.frames().iter().map(|frame| (frame.size, frame.function)).max();
    let frame = largest.map(|(size, address)| {
        let function =
            definitions.iter().find(|one| (one.space, one.address) == (Space::Program, address));
        (size, function.map_or_else(|| format!("{address:#x}"), |function| function.name.clone()))
    });
    let data = definitions.iter().filter(|one| one.space == Space::Data).map(|one| one.address);
    let next_symbol = data.filter(|&address| address > start && address >> 15 == start >> 15).min();
    let frame_end = start.saturating_add(
        frame.as_ref().map_or(0, |(size, _)| u32::try_from(*size).unwrap_or(u32::MAX)),
    );
    let end = object.address_of(STACK_END).or(next_symbol).unwrap_or(frame_end);
    Some(Stack { room: start..end.max(start), frame })
}
