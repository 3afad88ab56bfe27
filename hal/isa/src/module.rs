//! What the assembler makes.

use crate::{Generation, Relocation};

/// An assembled program for one core: code, data and symbols.
#[derive(Clone, Debug)]
pub struct Module {
    pub(crate) isa: Generation,
    /// The code, then each run of data.
    pub(crate) sections: Vec<Section>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) imports: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SectionKind {
    Text,
    Data,
    ReadOnly,
    Bss,
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub(crate) kind: SectionKind,
    pub(crate) address: u32,
    pub(crate) bytes: Vec<u8>,
    pub(crate) references: Vec<ImportReference>,
}

impl Section {
    pub(crate) fn new(kind: SectionKind, address: u32) -> Self {
        Self { kind, address, bytes: Vec::new(), references: Vec::new() }
    }

    pub(crate) fn end(&self) -> u32 {
        self.address + self.bytes.len() as u32
    }
}

/// A place that waits for the linker.
#[derive(Clone, Debug)]
pub(crate) struct ImportReference {
    pub(crate) address: u32,
    pub(crate) relocation: Relocation,
    /// An index into the module's imports.
    pub(crate) import: usize,
    pub(crate) addend: i32,
}

#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    pub(crate) name: String,
    pub(crate) section: usize,
    pub(crate) address: u32,
    pub(crate) size: u32,
    pub(crate) exported: bool,
}

impl Module {
    /// The contents of program memory, from address 0. Fields that wait for an import hold zeros.
    pub fn code(&self) -> &[u8] {
        &self.sections[0].bytes
    }

    /// Each run of data, zero-filled ones included, with its address as the core sees it.
    pub fn data(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.sections[1..].iter().map(|section| (section.address, section.bytes.as_slice()))
    }

    /// The address of a label, exported or not.
    pub fn address_of(&self, label: &str) -> Option<u32> {
        self.symbols.iter().find(|symbol| symbol.name == label).map(|symbol| symbol.address)
    }

    /// The module as a core ELF file, with its symbols and a relocation for each use of an import.
    pub fn to_elf(&self) -> Vec<u8> {
        crate::elf::write(self)
    }
}
