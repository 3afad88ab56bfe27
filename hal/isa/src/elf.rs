//! Writes a module as a 32-bit little-endian core ELF.

use crate::module::{Module, Section, SectionKind};

const EM_AIE: u16 = 264;
const ET_EXEC: u16 = 2;
const HEADER_BYTES: u16 = 52;
const SEGMENT_HEADER_BYTES: u16 = 32;
const SECTION_HEADER_BYTES: u16 = 40;
const PT_LOAD: u32 = 1;
const PF_READ_EXECUTE: u32 = 5;
const PF_READ_WRITE: u32 = 6;
const SHT_PROGBITS: u32 = 1;
const SHT_SYMTAB: u32 = 2;
const SHT_STRTAB: u32 = 3;
const SHT_RELA: u32 = 4;
const SHT_NOBITS: u32 = 8;
const SHF_ALLOC: u32 = 2;
const PF_READ: u32 = 4;
const SHF_ALLOC_WRITE: u32 = 3;
const SHF_ALLOC_EXECUTE: u32 = 6;
const STT_OBJECT: u32 = 1;
const STT_FUNC: u32 = 2;
const STB_GLOBAL: u32 = 1 << 4;

#[derive(Default)]
struct SectionHeader {
    name: u32,
    kind: u32,
    flags: u32,
    address: u32,
    offset: u32,
    size: u32,
    link: u32,
    info: u32,
    entry_bytes: u32,
}

struct Writer {
    file: Vec<u8>,
    /// One table for the names of both sections and symbols.
    strings: Vec<u8>,
    sections: Vec<SectionHeader>,
}

fn words(values: impl IntoIterator<Item = u32>) -> Vec<u8> {
    values.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn section_name(kind: SectionKind) -> &'static str {
    match kind {
        SectionKind::Text => ".text",
        SectionKind::Data => ".data",
        SectionKind::ReadOnly => ".rodata",
        SectionKind::Bss => ".bss",
    }
}

pub(crate) fn write(module: &Module) -> Vec<u8> {
    let loaded = module.sections.len();
    let mut writer = Writer {
        file: vec![0; usize::from(HEADER_BYTES) + loaded * usize::from(SEGMENT_HEADER_BYTES)],
        strings: vec![0],
        sections: vec![SectionHeader::default()],
    };
    let segments: Vec<u8> = module.sections.iter().flat_map(|one| writer.load(one)).collect();
    writer.relocations(module);
    writer.symbols(module);
    writer.finish(module, &segments)
}

impl Writer {
    fn string(&mut self, text: &str) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    /// Appends `bytes` on a word boundary and gives their offset.
    fn append(&mut self, bytes: &[u8]) -> u32 {
        let offset = self.file.len().next_multiple_of(4);
        self.file.resize(offset, 0);
        self.file.extend(bytes);
        offset as u32
    }

    fn table(&mut self, name: &str, bytes: &[u8], header: SectionHeader) {
        let (name, offset) = (self.string(name), self.append(bytes));
        self.sections.push(SectionHeader { name, offset, size: bytes.len() as u32, ..header });
    }

    /// Adds a section of code or data, and gives the header of the segment that loads it.
    fn load(&mut self, section: &Section) -> Vec<u8> {
        let (kind, flags, access, stored) = match section.kind {
            SectionKind::Text => {
                (SHT_PROGBITS, SHF_ALLOC_EXECUTE, PF_READ_EXECUTE, &*section.bytes)
            }
            SectionKind::Data => (SHT_PROGBITS, SHF_ALLOC_WRITE, PF_READ_WRITE, &*section.bytes),
            SectionKind::ReadOnly => (SHT_PROGBITS, SHF_ALLOC, PF_READ, &*section.bytes),
            SectionKind::Bss => (SHT_NOBITS, SHF_ALLOC_WRITE, PF_READ_WRITE, &[][..]),
        };
        let (name, offset) = (self.string(section_name(section.kind)), self.append(stored));
        let (address, size) = (section.address, section.bytes.len() as u32);
        let header =
            SectionHeader { name, kind, flags, address, offset, size, ..Default::default() };
        self.sections.push(header);
        words([PT_LOAD, offset, address, address, stored.len() as u32, size, access, 1])
    }

    fn relocations(&mut self, module: &Module) {
        let relocated = || (1..).zip(&module.sections).filter(|(_, s)| !s.references.is_empty());
        let symbol_table = (self.sections.len() + relocated().count()) as u32;
        for (info, section) in relocated() {
            let entries = section.references.iter().flat_map(|reference| {
                let symbol = (1 + module.symbols.len() + reference.import) as u32;
                let info = symbol << 8 | reference.relocation.elf_type();
                [reference.address, info, reference.addend as u32]
            });
            let (kind, link, entry_bytes) = (SHT_RELA, symbol_table, 12);
            let header = SectionHeader { kind, link, info, entry_bytes, ..Default::default() };
            self.table(&format!(".rela{}", section_name(section.kind)), &words(entries), header);
        }
    }

    /// ELF wants local symbols first. Imports come last, where the relocations expect them.
    fn symbols(&mut self, module: &Module) {
        let (exports, locals): (Vec<_>, Vec<_>) = module.symbols.iter().partition(|s| s.exported);
        let mut entries = vec![0; 4];
        for symbol in locals.iter().chain(&exports) {
            let kind = match (module.sections[symbol.section].kind, symbol.exported) {
                (SectionKind::Text, false) => 0,
                (SectionKind::Text, true) => STT_FUNC | STB_GLOBAL,
                (_, false) => STT_OBJECT,
                (_, true) => STT_OBJECT | STB_GLOBAL,
            };
            let section = (symbol.section as u32 + 1) << 16;
            entries.extend([
                self.string(&symbol.name),
                symbol.address,
                symbol.size,
                section | kind,
            ]);
        }
        for import in &module.imports {
            entries.extend([self.string(import), 0, 0, STB_GLOBAL]);
        }
        let (link, info) = (self.sections.len() as u32 + 1, locals.len() as u32 + 1);
        let header =
            SectionHeader { kind: SHT_SYMTAB, link, info, entry_bytes: 16, ..Default::default() };
        self.table(".symtab", &words(entries), header);
    }

    fn finish(mut self, module: &Module, segments: &[u8]) -> Vec<u8> {
        let name = self.string(".strtab");
        let strings = std::mem::take(&mut self.strings);
        let (offset, size) = (self.append(&strings), strings.len() as u32);
        let header = SectionHeader { name, kind: SHT_STRTAB, offset, size, ..Default::default() };
        self.sections.push(header);
        let headers = words(self.sections.iter().flat_map(|s| {
            [s.name, s.kind, s.flags, s.address, s.offset, s.size, s.link, s.info, 0, s.entry_bytes]
        }));
        let headers_offset = self.append(&headers);
        let generation = module.isa.elf_flags();
        let (loaded, sections) = (module.sections.len() as u16, self.sections.len() as u16);
        let sizes = [HEADER_BYTES, SEGMENT_HEADER_BYTES, loaded, SECTION_HEADER_BYTES, sections];
        let mut start = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        start.extend([ET_EXEC, EM_AIE].into_iter().flat_map(u16::to_le_bytes));
        start.extend(words([1, 0, HEADER_BYTES.into(), headers_offset, generation]));
        start.extend(sizes.into_iter().chain([sections - 1]).flat_map(u16::to_le_bytes));
        start.extend(segments);
        self.file[..start.len()].copy_from_slice(&start);
        self.file
    }
}
