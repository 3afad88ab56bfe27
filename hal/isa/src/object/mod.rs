//! Code and data for one core, with symbols and relocations.

mod read;
mod write;

use std::fmt;
use std::sync::Arc;

pub use self::read::ReadError;
use crate::{Generation, Listing, RelocationKind, decode};

/// The ELF machine number of every generation of cores.
const MACHINE: ::object::elf::Machine = ::object::elf::Machine(264);

/// What an assembler or a compiler makes, linked or not.
///
/// In a *placed* object every section has its address, and only the uses of imports are left to
/// relocate. [`assemble`](crate::assemble) gives one, and so does an ELF executable. In a compiler's
/// `.o` file every section starts at 0, and every use of a symbol has a relocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub(crate) generation: Option<Generation>,
    pub(crate) is_placed: bool,
    pub(crate) entry: u32,
    pub(crate) sections: Vec<Section>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) frames: Vec<Frame>,
}

/// What a section holds. Code and data are separate address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    /// Machine code.
    Code,
    /// Variables with first values.
    Data,
    /// Constants.
    ReadOnly,
    /// Variables that start as zeros.
    Zeros,
}

/// A run of code or data. An executable has one for each segment that it loads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section {
    /// Its name. Chess gives several sections the same one.
    pub name: String,
    /// What it holds.
    pub kind: SectionKind,
    /// Where it starts, as the core sees it.
    pub address: u32,
    /// What its address must be a multiple of.
    pub alignment: u32,
    /// Its size in memory.
    pub size: u32,
    /// Its first bytes. The rest are zeros.
    pub bytes: Vec<u8>,
    /// The places in `bytes` that wait for a symbol's value.
    pub relocations: Vec<Relocation>,
    /// Where its code was written, in the order of the offsets. An ELF file does not keep this.
    pub lines: Vec<SourceLine>,
}

/// The line of source that the code from `offset` on came from, up to the next such entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// Counted from the start of the section.
    pub offset: u32,
    /// Empty for text that came from no file.
    pub file: Arc<str>,
    /// Counted from 1. Code that nobody wrote has line 0.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.file {
            "" => write!(f, "line {}", self.line),
            file => write!(f, "{}:{}", file.escape_debug(), self.line),
        }
    }
}

/// A place that waits for a symbol's address plus an addend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation {
    /// Where its bundle or word starts in the section.
    pub offset: u32,
    /// Which field takes the value.
    pub kind: RelocationKind,
    /// An index into [`Object::symbols`].
    pub symbol: usize,
    /// What is added to the symbol's address.
    pub addend: i32,
}

/// A name for an address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name, as the file has it: it may hold control characters.
    pub name: String,
    /// What it names.
    pub kind: SymbolKind,
    /// Who can see it.
    pub binding: Binding,
    /// What defines it.
    pub origin: Origin,
    /// Its section's address plus its offset there.
    pub address: u32,
    /// Its size in bytes, or 0 if that is not known.
    pub size: u32,
}

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function.
    Function,
    /// A variable or a table.
    Variable,
    /// Any other address, such as a jump's target or a buffer from a linker script.
    Label,
    /// The start of a section.
    Section,
}

/// Who can see a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Only its own object.
    Local,
    /// Every object.
    Global,
    /// Every object, and several may define it.
    Weak,
}

/// What defines a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Another object, or the design.
    Import,
    /// Nothing that is loaded: its address is just a number.
    Absolute,
    /// The section with this index in [`Object::sections`].
    Section(usize),
}

/// The stack that one function takes for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The function's address.
    pub function: u32,
    /// The frame's size in bytes.
    pub size: u64,
}

impl SectionKind {
    /// The usual name of such a section.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Code => ".text",
            Self::Data => ".data",
            Self::ReadOnly => ".rodata",
            Self::Zeros => ".bss",
        }
    }

    /// Whether code may change it.
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Data | Self::Zeros)
    }
}

impl Section {
    pub(crate) fn new(kind: SectionKind, address: u32) -> Self {
        let (name, bytes, relocations) = (kind.name().into(), Vec::new(), Vec::new());
        Self { name, kind, address, alignment: 1, size: 0, bytes, relocations, lines: Vec::new() }
    }

    /// The line of source that the code at `address` came from.
    pub fn line_at(&self, address: u32) -> Option<&SourceLine> {
        let offset = address.checked_sub(self.address).filter(|&offset| offset < self.size)?;
        let before = &self.lines[..self.lines.partition_point(|line| line.offset <= offset)];
        before.last().filter(|line| line.line != 0)
    }

    pub(crate) fn end(&self) -> u32 {
        self.address.saturating_add(self.size)
    }
}

impl Object {
    /// Its entry point. A core always starts at 0.
    pub fn entry(&self) -> u32 {
        self.entry
    }

    /// The cores that it is for. Old objects from Chess do not say.
    pub fn generation(&self) -> Option<Generation> {
        self.generation
    }

    /// Its generation, or if it does not say, the one as which more of its code decodes.
    pub fn likely_generation(&self) -> Generation {
        let decoded = |generation| {
            let next = |&at: &usize| Some(at + decode(generation, &self.code()[at..]).ok()?.size());
            std::iter::successors(Some(0), next).last()
        };
        let guess = || {
            if decoded(Generation::Aie2) > decoded(Generation::Aie1) {
                Generation::Aie2
            } else {
                Generation::Aie1
            }
        };
        self.generation.unwrap_or_else(guess)
    }

    /// Whether its sections have their addresses.
    pub fn is_placed(&self) -> bool {
        self.is_placed
    }

    /// The sections that are loaded. Debugging information is left out.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// Its symbols, imports included.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The frames that an executable from Peano records.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The first section of code, which is all the code of an assembled program. Fields that wait
    /// for an import hold zeros.
    pub fn code(&self) -> &[u8] {
        let code = self.sections.iter().find(|section| section.kind == SectionKind::Code);
        code.map_or(&[], |section| &section.bytes)
    }

    /// The address of a symbol that the object defines, exported or not.
    pub fn address_of(&self, name: &str) -> Option<u32> {
        let mut defined = self.symbols.iter().filter(|symbol| symbol.origin != Origin::Import);
        defined.find(|symbol| symbol.name == name).map(|symbol| symbol.address)
    }

    /// Each section of code, read as `generation`'s, with its labels and the symbols that it waits
    /// for. Addresses count from the start of the section.
    pub fn listings(&self, generation: Generation) -> Vec<(&Section, Listing<'_>)> {
        let mut listings: Vec<_> = (self.sections.iter())
            .map(|section| (section, Listing::new(generation, &section.bytes)))
            .collect();
        for symbol in self.symbols.iter().filter(|symbol| symbol.kind != SymbolKind::Section) {
            if let Origin::Section(index) = symbol.origin {
                let (section, listing) = &mut listings[index];
                listing.label(symbol.address.wrapping_sub(section.address), &symbol.name);
            }
        }
        listings.retain(|(section, _)| section.kind == SectionKind::Code && section.size > 0);
        for (section, listing) in &mut listings {
            listing.lines(&section.lines);
            for &Relocation { offset, symbol, addend, .. } in &section.relocations {
                let name = &self.symbols[symbol].name;
                match addend {
                    0 => listing.waits_for(offset, name),
                    _ => listing.waits_for(offset, &format!("{name}{addend:+}")),
                }
            }
        }
        listings
    }
}
