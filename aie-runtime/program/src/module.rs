//! A core's compiled or assembled code, before it is placed on a tile.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ::elf::abi::{
    SHF_ALLOC, SHF_EXECINSTR, SHT_REL, SHT_SYMTAB, STB_LOCAL, STT_FUNC, STT_NOTYPE, STT_OBJECT,
};
use aie_hal::elf::{self, CoreElf, Segment, Space};
use aie_hal::tile::Generation;

use super::format::elf::Elf;
use super::format::region::{Region, Source, printable};
use super::{ProgramError, Result, read_file};

/// The vendor's compilers mark a core's stack with these.
const STACK_START: &str = "_sp_start_value_DM_stack";
const STACK_END: &str = "_sp_end_value_DM_stack";

/// Code and data for one core, with the symbols that it exports and imports. Clones are cheap.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Contents>);

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) name: String,
    pub(crate) generation: Generation,
    pub(crate) chunks: Vec<Chunk>,
    pub(crate) definitions: Vec<Definition>,
    pub(crate) references: Vec<Reference>,
    pub(crate) stack: Option<Stack>,
    has_variables: bool,
}

/// A segment that owns its bytes.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub(crate) space: Space,
    pub(crate) address: u32,
    pub(crate) bytes: Vec<u8>,
    pub(crate) size: u32,
}

impl Chunk {
    pub(crate) fn segment(&self) -> Segment<'_> {
        Segment { space: self.space, address: self.address, bytes: &self.bytes, size: self.size }
    }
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

/// A place that waits for an import's value.
#[derive(Debug)]
pub(crate) struct Reference {
    pub(crate) symbol: String,
    pub(crate) addend: i64,
    pub(crate) elf_type: u32,
    pub(crate) chunk: usize,
    pub(crate) offset: usize,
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
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_elf(&path.file_stem().unwrap_or_default().to_string_lossy(), read_file(path)?)
    }

    /// Reads the bytes of a core ELF file. Errors call the module `name`.
    pub fn from_elf(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::read(name, Source::new(bytes.into()).whole())
    }

    /// Assembles `source` for the cores of `generation`. `docs/cores.md` gives the language.
    pub fn assemble(name: &str, generation: Generation, source: &str) -> Result<Self> {
        let fault = |cause| ProgramError::Assembly { module: printable(name.as_bytes()), cause };
        let isa = isa_of(generation)
            .ok_or_else(|| fault(format!("there is no assembler for {generation}")))?;
        let assembled = aie_isa::assemble(isa, source).map_err(|error| {
            // The source is often a string within a Rust file, whose lines are hard to count.
            let mut lines = source.lines().flat_map(|line| line.split('\r'));
            let line = lines.nth(error.line.saturating_sub(1)).unwrap_or_default();
            let line = printable(line.trim().replace('\t', " ").as_bytes());
            fault(format!("{error}, in this {generation} code:\n  {line}"))
        })?;
        Self::from_elf(name, assembled.to_elf())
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
        let names: BTreeSet<&str> =
            self.0.references.iter().map(|reference| reference.symbol.as_str()).collect();
        names.into_iter().collect()
    }

    /// Whether it has data that its code may change: any but `.rodata`.
    pub fn has_variables(&self) -> bool {
        self.0.has_variables
    }

    pub(super) fn recognise(bytes: &[u8]) -> bool {
        CoreElf::recognise(bytes)
    }

    pub(super) fn read(name: &str, file: Region<'_>) -> Result<Self> {
        let file = file.named("core ELF");
        let core = CoreElf::parse(file.bytes()).map_err(|error| match error {
            elf::Error::Malformed { offset, cause } => file.invalid(offset, cause),
            error => file.invalid(0, error),
        })?;
        let mut chunks = Vec::new();
        for Segment { space, address, bytes, size } in core.segments() {
            // A size beyond all four neighbouring memories is for the linker to refuse by name.
            file.spend(u64::from(size.min(1 << 18)).max(bytes.len() as u64))?;
            chunks.push(Chunk { space, address, bytes: bytes.to_vec(), size });
        }
        let elf = Elf::read(file)?;
        let symbols = elf.symbols(SHT_SYMTAB)?;
        let definitions = definitions(&elf, &symbols);
        Ok(Self(Arc::new(Contents {
            name: printable(name.as_bytes()),
            generation: core.generation(),
            references: references(&elf, &symbols, &chunks)?,
            stack: stack(&elf, &symbols, &definitions)?,
            has_variables: elf.sections.iter().any(|section| {
                section.header.sh_flags & u64::from(::elf::abi::SHF_WRITE) != 0
                    && section.header.sh_size != 0
            }),
            chunks,
            definitions,
        })))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Module").field("name", &self.0.name))
            .field("generation", &self.0.generation)
            .finish_non_exhaustive()
    }
}

pub(crate) fn isa_of(generation: Generation) -> Option<Generation> {
    match generation {
        Generation::Aie1 | Generation::Aie2 => Some(generation),
        Generation::Aie2p => None,
    }
}

type ElfSymbol = (String, ::elf::symbol::Symbol);

/// Functions and variables, without the labels and markers that compilers leave.
fn definitions(elf: &Elf<'_>, symbols: &[ElfSymbol]) -> Vec<Definition> {
    let define = |(name, symbol): &ElfSymbol| {
        let is_exported = symbol.st_bind() != STB_LOCAL;
        let section = elf.sections.get(usize::from(symbol.st_shndx));
        let in_code =
            section.is_some_and(|section| section.header.sh_flags & u64::from(SHF_EXECINSTR) != 0);
        // Linker scripts declare buffers with no type or size, in whatever section came last.
        let is_data_address = symbol.st_value >= 0x2_0000;
        let space = match symbol.st_symtype() {
            _ if symbol.is_undefined() || name.is_empty() || name.starts_with("_sp_") => {
                return None;
            }
            STT_FUNC if in_code => Space::Program,
            STT_OBJECT if is_data_address => Space::Data,
            STT_NOTYPE if is_data_address && is_exported => Space::Data,
            _ => return None,
        };
        let (address, size) = (symbol.st_value as u32, symbol.st_size as u32);
        Some(Definition { name: name.clone(), space, address, size, is_exported })
    };
    symbols.iter().filter_map(define).collect()
}

fn references(elf: &Elf<'_>, symbols: &[ElfSymbol], chunks: &[Chunk]) -> Result<Vec<Reference>> {
    if let Some(table) = elf.sections.iter().find(|section| section.header.sh_type == SHT_REL) {
        return Err(table
            .data
            .invalid(0, "relocations without addends (SHT_REL) are not supported"));
    }
    let mut references = Vec::new();
    for (table, relocation) in elf.relocations() {
        let invalid = |cause| table.data.named("relocation table").invalid(0, cause);
        let (name, symbol) = symbols
            .get(relocation.r_sym as usize)
            .ok_or_else(|| invalid("a symbol does not exist"))?;
        let target = elf
            .sections
            .get(table.header.sh_info as usize)
            .ok_or_else(|| invalid("its section does not exist"))?;
        // An executable's uses of its own symbols are already filled in.
        let flag = |flag: u32| target.header.sh_flags & u64::from(flag) != 0;
        if !symbol.is_undefined() || name.is_empty() || !flag(SHF_ALLOC) {
            continue;
        }
        table.data.spend((name.len() + chunks.len()) as u64)?;
        let space = if flag(SHF_EXECINSTR) { Space::Program } else { Space::Data };
        let place = chunks.iter().enumerate().find_map(|(index, chunk)| {
            let offset = relocation.r_offset.checked_sub(chunk.address.into())? as usize;
            (chunk.space == space && offset < chunk.bytes.len()).then_some((index, offset))
        });
        let (chunk, offset) = place.ok_or_else(|| invalid("a place lies in no segment"))?;
        references.push(Reference {
            symbol: name.clone(),
            addend: relocation.r_addend,
            elf_type: relocation.r_type,
            chunk,
            offset,
        });
    }
    Ok(references)
}

fn stack(
    elf: &Elf<'_>,
    symbols: &[ElfSymbol],
    definitions: &[Definition],
) -> Result<Option<Stack>> {
    let marker = |wanted| {
        symbols.iter().find(|(name, _)| name == wanted).map(|(_, symbol)| symbol.st_value as u32)
    };
    let Some(start) = marker(STACK_START) else { return Ok(None) };
    let frame = largest_frame(elf)?.map(|(size, address)| {
        let function =
            definitions.iter().find(|one| (one.space, one.address) == (Space::Program, address));
        (size, function.map_or_else(|| format!("{address:#x}"), |function| function.name.clone()))
    });
    let data = definitions.iter().filter(|one| one.space == Space::Data).map(|one| one.address);
    let next_symbol = data.filter(|&address| address > start && address >> 15 == start >> 15).min();
    let frame_end = start.saturating_add(
        frame.as_ref().map_or(0, |(size, _)| u32::try_from(*size).unwrap_or(u32::MAX)),
    );
    let end = marker(STACK_END).or(next_symbol).unwrap_or(frame_end);
    Ok(Some(Stack { room: start..end.max(start), frame }))
}

/// The size and function of the largest frame in LLVM's `.stack_sizes`: an address, then a LEB128.
fn largest_frame(elf: &Elf<'_>) -> Result<Option<(u64, u32)>> {
    let mut largest = None;
    for section in elf.sections.iter().filter(|section| section.name == ".stack_sizes") {
        let (table, mut at) = (section.data.named("stack sizes"), 0);
        while at < table.len() {
            let (function, mut size) = (table.u32(at)?, 0);
            at += 4;
            for shift in (0..u64::BITS).step_by(7) {
                let byte = table.u8(at)?;
                at += 1;
                size |= u64::from(byte & 0x7F) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            largest = largest.max(Some((size, function)));
        }
    }
    Ok(largest)
}
