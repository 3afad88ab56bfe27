//! What the several ELF forms share: sections with their names and bytes, symbols and notes.

use ::elf::abi::{SHT_NOBITS, SHT_NOTE, SHT_NULL, SHT_RELA};
use ::elf::endian::LittleEndian;
use ::elf::file::FileHeader;
use ::elf::relocation::{Rela, RelaIterator};
use ::elf::section::SectionHeader;
use ::elf::symbol::{Symbol, SymbolTable};
use ::elf::{ElfBytes, ParseError};

use super::region::Region;
use crate::{ProgramError, Result};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";

pub(crate) struct Elf<'a> {
    pub(crate) region: Region<'a>,
    pub(crate) header: FileHeader<LittleEndian>,
    pub(crate) sections: Vec<Section<'a>>,
}

pub(crate) struct Section<'a> {
    pub(crate) name: String,
    pub(crate) header: SectionHeader,
    /// Empty for a section that takes no room in the file.
    pub(crate) data: Region<'a>,
}

pub(crate) struct Note<'a> {
    pub(crate) owner: &'a [u8],
    pub(crate) kind: u32,
    pub(crate) content: &'a [u8],
}

impl<'a> Elf<'a> {
    pub(crate) fn read(region: Region<'a>) -> Result<Self> {
        let region = region.named("ELF file");
        let elf =
            ElfBytes::minimal_parse(region.bytes()).map_err(|error| damaged(region, error))?;
        let headers: Vec<SectionHeader> = elf.section_headers().into_iter().flatten().collect();
        let data = |header: &SectionHeader| match header.sh_type {
            SHT_NULL | SHT_NOBITS => region.part("ELF section", 0, 0),
            _ => region.part("ELF section", header.sh_offset, header.sh_size)?.followed(),
        };
        let names = match elf.ehdr.e_shstrndx {
            0 => None,
            ::elf::abi::SHN_XINDEX => headers.first().map(|first| first.sh_link as usize),
            index => Some(index.into()),
        };
        let names = match names.map(|index| headers.get(index)) {
            Some(Some(header)) => Some(data(header)?),
            Some(None) => {
                return Err(
                    region.invalid(0, "the section that holds the section names does not exist")
                );
            }
            None => None,
        };
        let mut sections = Vec::with_capacity(headers.len());
        for header in headers {
            let name = names.map(|names| names.text(header.sh_name.into())).transpose()?;
            sections.push(Section { name: name.unwrap_or_default(), data: data(&header)?, header });
        }
        Ok(Self { region, header: elf.ehdr, sections })
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The symbols of the first table of type `kind`, with their names.
    pub(crate) fn symbols(&self, kind: u32) -> Result<Vec<(String, Symbol)>> {
        let Some(table) = self.sections.iter().find(|section| section.header.sh_type == kind)
        else {
            return Ok(Vec::new());
        };
        let names = self.sections.get(table.header.sh_link as usize).ok_or_else(|| {
            table.data.invalid(0, "the section that holds the symbol names does not exist")
        })?;
        SymbolTable::new(LittleEndian, self.header.class, table.data.bytes())
            .iter()
            .map(|symbol| Ok((names.data.text(symbol.st_name.into())?, symbol)))
            .collect()
    }

    /// Every relocation, with the section that lists it.
    pub(crate) fn relocations(&self) -> impl Iterator<Item = (&Section<'a>, Rela)> {
        let tables = self.sections.iter().filter(|section| section.header.sh_type == SHT_RELA);
        tables.flat_map(|table| {
            RelaIterator::new(LittleEndian, self.header.class, table.data.bytes())
                .map(move |rela| (table, rela))
        })
    }

    /// The notes of every note section. Other people's notes are no reason to refuse a file, so a
    /// section's notes end at the first that overruns it.
    pub(crate) fn notes(&self) -> Vec<Note<'a>> {
        let mut notes = Vec::new();
        for section in self.sections.iter().filter(|section| section.header.sh_type == SHT_NOTE) {
            let align = if section.header.sh_addralign == 8 { 8 } else { 4 };
            let mut at = 0;
            while let Ok((note, end)) = note_at(section.data, at, align) {
                notes.push(note);
                at = end;
            }
        }
        notes
    }
}

fn damaged(file: Region<'_>, error: ParseError) -> ProgramError {
    match error {
        ParseError::SliceReadError((start, end)) => {
            let cause = format!("they end at byte {end:#x}, past the file; is it cut short?");
            file.named("ELF headers").invalid(start as u64, cause)
        }
        error => file.named("ELF header").invalid(0, error),
    }
}

fn note_at(section: Region<'_>, at: u64, align: u64) -> Result<(Note<'_>, u64)> {
    let header = section.part("note", at, 12)?;
    let owner = section.part("note", at + 12, header.word(0)?)?;
    let start = (at + 12 + owner.len()).next_multiple_of(align);
    let content = section.part("note", start, header.word(1)?)?;
    let owner = owner.bytes().split(|&byte| byte == 0).next().unwrap_or_default();
    let note = Note { owner, kind: header.u32(8)?, content: content.bytes() };
    Ok((note, (start + content.len()).next_multiple_of(align)))
}
