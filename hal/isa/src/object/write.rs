//! Writes an object as a 32-bit little-endian ELF file.

use ::object::write::elf::{
    FileHeader, ProgramHeader, Rel, SectionHeader, SectionIndex, Sym, Writer,
};
use ::object::{Endianness, elf};

use super::{Binding, MACHINE, Object, Origin, Section, SectionKind, Symbol, SymbolKind};

impl Object {
    /// The object as an ELF file: an executable if it is placed, else a `.o` file.
    #[expect(clippy::expect_used, reason = "names come from ELF or assembly, so none holds a zero")]
    pub fn to_elf(&self) -> Vec<u8> {
        let mut file = Vec::new();
        self.write(&mut file).expect("a vector takes any ELF file");
        file
    }

    fn write(&self, file: &mut Vec<u8>) -> ::object::write::Result<()> {
        let relocated: Vec<_> = (self.sections.iter().enumerate())
            .filter(|(_, section)| !section.relocations.is_empty())
            .map(|(index, section)| (index, section, format!(".rela{}", section.name)))
            .collect();
        // ELF wants local symbols first.
        let mut symbols: Vec<_> = self.symbols.iter().enumerate().collect();
        symbols.sort_by_key(|(_, symbol)| symbol.binding != Binding::Local);
        let locals = symbols.partition_point(|(_, symbol)| symbol.binding == Binding::Local);

        // The writer first reserves every part, and then writes them in the same order.
        let mut writer = Writer::new(Endianness::Little, false, file);
        writer.reserve_file_header();
        let segments = if self.is_placed { self.sections.len() } else { 0 };
        writer.reserve_program_headers(segments as u32);
        let mut loaded = Vec::new();
        for section in &self.sections {
            let name = writer.add_section_name(section.name.as_bytes());
            let offset = writer.reserve(section.bytes.len() as u64, 4);
            loaded.push((writer.reserve_section_index(), name, offset));
        }
        let mut tables = Vec::new();
        for (_, section, name) in &relocated {
            writer.reserve_section_index();
            let offset = writer.reserve_relocations(section.relocations.len(), true);
            tables.push((writer.add_section_name(name.as_bytes()), offset));
        }
        let home = |symbol: &Symbol| match symbol.origin {
            Origin::Section(index) => Some(loaded[index].0),
            Origin::Import | Origin::Absolute => None,
        };
        writer.reserve_null_symbol_index();
        let (mut numbers, mut names) = (vec![0; symbols.len()], Vec::new());
        for &(index, symbol) in &symbols {
            numbers[index] = writer.reserve_symbol_index(home(symbol)).0;
            let is_named = symbol.kind != SymbolKind::Section && !symbol.name.is_empty();
            names.push(is_named.then(|| writer.add_string(symbol.name.as_bytes())));
        }
        let symbol_table = writer.reserve_symtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab_section_index();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab_section_index();
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();

        writer.write_file_header(&FileHeader {
            e_type: if self.is_placed { elf::ET_EXEC } else { elf::ET_REL },
            e_machine: MACHINE,
            e_entry: self.entry.into(),
            e_flags: elf::FileFlags(self.generation.map_or(0, |it| it.elf_flags())),
            ..FileHeader::default()
        })?;
        writer.write_align_program_headers();
        for (section, &(.., offset)) in self.sections.iter().zip(&loaded).take(segments) {
            writer.write_program_header(&segment(section, offset));
        }
        for section in &self.sections {
            writer.write_align(4);
            writer.write(&section.bytes);
        }
        for (_, section, _) in &relocated {
            writer.write_align_relocation();
            for relocation in &section.relocations {
                let entry = Rel {
                    r_offset: u64::from(section.address) + u64::from(relocation.offset),
                    r_sym: numbers[relocation.symbol],
                    r_type: elf::RelocationType(relocation.kind.0),
                    r_addend: relocation.addend.into(),
                };
                writer.write_relocation(true, &entry);
            }
        }
        writer.write_null_symbol();
        for (&(_, symbol), name) in symbols.iter().zip(names) {
            writer.write_symbol(&entry(symbol, writer.string_offset(name), home(symbol)));
        }
        writer.write_strtab();
        writer.write_shstrtab();

        writer.write_null_section_header();
        for (section, &(_, name, offset)) in self.sections.iter().zip(&loaded) {
            let name = writer.section_name_offset(Some(name));
            writer.write_section_header(&header(section, name, offset));
        }
        for (&(index, section, _), (name, offset)) in relocated.iter().zip(tables) {
            let (target, count) = (loaded[index].0, section.relocations.len());
            writer.write_relocation_section_header(name, target, symbol_table, offset, count, true);
        }
        writer.write_symtab_section_header(1 + locals as u32);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(())
    }
}

fn segment(section: &Section, offset: u64) -> ProgramHeader {
    ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: match section.kind {
            SectionKind::Code => elf::PF_R | elf::PF_X,
            SectionKind::Data | SectionKind::Zeros => elf::PF_R | elf::PF_W,
            SectionKind::ReadOnly => elf::PF_R,
        },
        p_offset: offset,
        p_vaddr: section.address.into(),
        p_paddr: section.address.into(),
        p_filesz: section.bytes.len() as u64,
        p_memsz: section.size.into(),
        p_align: 1,
    }
}

fn header(section: &Section, name: u32, offset: u64) -> SectionHeader {
    let is_stored = !section.bytes.is_empty() || section.size == 0;
    SectionHeader {
        sh_name: name,
        sh_type: if is_stored { elf::SHT_PROGBITS } else { elf::SHT_NOBITS },
        sh_flags: match section.kind {
            SectionKind::Code => elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            SectionKind::Data | SectionKind::Zeros => elf::SHF_ALLOC | elf::SHF_WRITE,
            SectionKind::ReadOnly => elf::SHF_ALLOC,
        },
        sh_addr: section.address.into(),
        sh_offset: offset,
        sh_size: if is_stored { section.bytes.len() as u64 } else { section.size.into() },
        sh_addralign: section.alignment.into(),
        ..SectionHeader::default()
    }
}

fn entry(symbol: &Symbol, name: u32, home: Option<SectionIndex>) -> Sym {
    let binding = match symbol.binding {
        Binding::Local => elf::STB_LOCAL,
        Binding::Global => elf::STB_GLOBAL,
        Binding::Weak => elf::STB_WEAK,
    };
    let kind = match symbol.kind {
        SymbolKind::Function => elf::STT_FUNC,
        SymbolKind::Variable => elf::STT_OBJECT,
        SymbolKind::Label => elf::STT_NOTYPE,
        SymbolKind::Section => elf::STT_SECTION,
    };
    Sym {
        section: home.map(|index| index.0),
        st_name: name,
        st_info: elf::SymbolInfo::new(binding, kind),
        st_other: elf::SymbolOther::default(),
        st_shndx: if symbol.origin == Origin::Absolute { elf::SHN_ABS } else { elf::SHN_UNDEF },
        st_value: symbol.address.into(),
        st_size: symbol.size.into(),
    }
}
