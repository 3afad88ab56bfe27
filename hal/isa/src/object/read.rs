//! Reads ELF executables, `.o` files and `ar` archives.

use std::cell::Cell;
use std::mem::offset_of;

use ::object::LittleEndian as LE;
use ::object::elf::{self, FileHeader32, SectionHeader32};
use ::object::read::archive::ArchiveFile;
use ::object::read::elf::{
    FileHeader as _, ProgramHeader as _, SectionHeader as _, SectionTable, Sym as _,
};

use super::{
    Binding, Frame, MACHINE, Object, Origin, Relocation, Section, SectionKind, Symbol, SymbolKind,
};
use crate::{Generation, RelocationKind};

type Header = FileHeader32<LE>;
type Result<T, E = ReadError> = std::result::Result<T, E>;

/// Far more than a core's five memories can use.
const MAX_SEGMENTS: usize = 1024;
/// Tables may point at the same bytes many times. An object may be this many times its file's size.
const MAX_GROWTH: usize = 16;
/// A section that every object from Chess has.
const CHESS_SECTION: &[u8] = b".tctmemtab";

/// Why a file is not an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at byte {offset:#x}: {cause}")]
#[non_exhaustive]
pub struct ReadError {
    /// Where the fault is.
    pub offset: u64,
    /// What it is.
    pub cause: String,
}

fn fault(offset: u32, cause: &str) -> ReadError {
    ReadError { offset: offset.into(), cause: cause.into() }
}

fn damaged<E>(offset: u32, what: &str) -> impl FnOnce(E) -> ReadError {
    move |_| fault(offset, &format!("{what} cannot be read; is the file cut short?"))
}

impl Object {
    /// Whether `file` claims to be an ELF file for a core.
    pub fn recognise(file: &[u8]) -> bool {
        let Some(header) = Header::parse(file).ok().filter(|it| it.is_little_endian()) else {
            return false;
        };
        let is_from_chess = || {
            let sections = header.sections(LE, file);
            sections.is_ok_and(|sections| sections.section_by_name(LE, CHESS_SECTION).is_some())
        };
        match header.e_machine(LE) {
            MACHINE => true,
            elf::EM_NONE => header.e_type(LE) == elf::ET_REL && is_from_chess(),
            _ => false,
        }
    }

    /// Reads an executable or a `.o` file, from our assembler, Peano or Chess.
    ///
    /// # Errors
    /// If the file is damaged or is not for an AI Engine. The error gives the offset.
    pub fn from_elf(file: &[u8]) -> Result<Self> {
        let header = Header::parse(file).ok().filter(|_| Self::recognise(file));
        let header = header.ok_or_else(|| {
            fault(0, "not a whole header of a 32-bit little-endian ELF file for an AI Engine")
        })?;
        let is_placed = match header.e_type(LE) {
            elf::ET_EXEC => true,
            elf::ET_REL => false,
            _ => {
                let cause = "neither an executable nor an object file";
                return Err(fault(offset_of!(Header, e_type) as u32, cause));
            }
        };
        let flags = header.e_flags(LE).0;
        let generation = Generation::from_elf_flags(flags);
        if generation.is_none() && (is_placed || flags != 0) {
            let cause = "the flags name no generation that we know";
            return Err(fault(offset_of!(Header, e_flags) as u32, cause));
        }
        let table = header.sections(LE, file);
        let table = table.map_err(damaged(header.e_shoff(LE), "the section headers"))?;
        let budget = Cell::new(file.len().saturating_mul(MAX_GROWTH));
        let reader = Reader { file, table, is_placed, budget };

        let (mut sections, homes) =
            if is_placed { reader.segments(header) } else { reader.sections() }?;
        let symbols = reader.symbols(&sections, &homes)?;
        reader.relocations(&mut sections, &homes, &symbols)?;
        let (entry, frames) = (header.e_entry(LE), reader.frames()?);
        Ok(Self { generation, is_placed, entry, sections, symbols, frames })
    }

    /// Reads every member of an `ar` archive, and gives each with its name.
    ///
    /// # Errors
    /// If the archive is damaged or thin, or a member cannot be read.
    pub fn read_archive(file: &[u8]) -> Result<Vec<(String, Self)>> {
        let archive = ArchiveFile::parse(file).map_err(damaged(0, "the archive's header"))?;
        if archive.is_thin() {
            return Err(fault(0, "a thin archive only names its members; give those files"));
        }
        let (mut members, mut end) = (Vec::new(), 0);
        for member in archive.members() {
            let member = member.map_err(damaged(end, "a member's header"))?;
            let (start, size) = member.file_range();
            let bytes = member.data(file).map_err(damaged(start as u32, "a member"))?;
            end = (start + size) as u32;
            // Names are file names, and a damaged table could give every member a huge one.
            let name = String::from_utf8_lossy(&member.name()[..member.name().len().min(255)]);
            let object = Self::from_elf(bytes).map_err(|error| ReadError {
                offset: start + error.offset,
                cause: format!("member `{}`: {}", name.escape_debug(), error.cause),
            })?;
            members.push((name.into(), object));
        }
        Ok(members)
    }
}

/// For each ELF section, the index of the loaded section that holds it.
type Homes = Vec<Option<usize>>;

struct Reader<'a> {
    file: &'a [u8],
    table: SectionTable<'a, Header>,
    is_placed: bool,
    budget: Cell<usize>,
}

fn is_loaded(header: &SectionHeader32<LE>) -> bool {
    header.sh_flags(LE).contains(elf::SHF_ALLOC)
}

fn is_code(header: &SectionHeader32<LE>) -> bool {
    header.sh_flags(LE).contains(elf::SHF_EXECINSTR)
}

fn kind_of(is_code: bool, is_writable: bool, is_stored: bool) -> SectionKind {
    match (is_code, is_writable, is_stored) {
        (true, ..) => SectionKind::Code,
        (false, false, _) => SectionKind::ReadOnly,
        (false, true, true) => SectionKind::Data,
        (false, true, false) => SectionKind::Zeros,
    }
}

impl<'a> Reader<'a> {
    /// Counts `bytes` against the budget.
    fn take<'b>(&self, bytes: &'b [u8]) -> Result<&'b [u8]> {
        let left = self.budget.get().checked_sub(bytes.len());
        let cause = "the file describes far more data than it holds";
        self.budget.set(left.ok_or_else(|| fault(0, cause))?);
        Ok(bytes)
    }

    fn contents(&self, header: &SectionHeader32<LE>) -> Result<&'a [u8]> {
        self.take(header.data(LE, self.file).map_err(damaged(header.sh_offset(LE), "a section"))?)
    }

    fn name(&self, header: &SectionHeader32<LE>) -> Result<String> {
        let name = self.table.section_name(LE, header);
        let name = name.map_err(damaged(header.sh_offset(LE), "a section's name"))?;
        Ok(String::from_utf8_lossy(self.take(name)?).into())
    }

    fn sections(&self) -> Result<(Vec<Section>, Homes)> {
        let (mut sections, mut homes) = (Vec::new(), Vec::new());
        for header in self.table.iter() {
            homes.push(is_loaded(header).then_some(sections.len()));
            if is_loaded(header) {
                let is_writable = header.sh_flags(LE).contains(elf::SHF_WRITE);
                let is_stored = header.sh_type(LE) != elf::SHT_NOBITS;
                sections.push(Section {
                    lines: Vec::new(),
                    name: self.name(header)?,
                    alignment: header.sh_addralign(LE).max(1),
                    size: header.sh_size(LE),
                    bytes: self.contents(header)?.to_vec(),
                    ..Section::new(kind_of(is_code(header), is_writable, is_stored), 0)
                });
            }
        }
        Ok((sections, homes))
    }

    /// An executable loads what its segments say, whatever its sections do.
    fn segments(&self, file: &Header) -> Result<(Vec<Section>, Homes)> {
        let headers = file.program_headers(LE, self.file);
        let headers = headers.map_err(damaged(file.e_phoff(LE), "the program headers"))?;
        let mut sections = Vec::new();
        for header in headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD) {
            let (offset, size) = (header.p_offset(LE), header.p_memsz(LE));
            if header.p_filesz(LE) > size {
                return Err(fault(offset, "a segment is larger in the file than in memory"));
            }
            if sections.len() == MAX_SEGMENTS {
                return Err(fault(offset, &format!("there are over {MAX_SEGMENTS} segments")));
            }
            let bytes = header.data(LE, self.file).map_err(damaged(offset, "a segment"))?;
            let has = |flag| header.p_flags(LE).contains(flag);
            let kind = kind_of(has(elf::PF_X), has(elf::PF_W), !bytes.is_empty() || size == 0);
            let bytes = self.take(bytes)?.to_vec();
            sections.push(Section { size, bytes, ..Section::new(kind, header.p_vaddr(LE)) });
        }
        let home = |header: &SectionHeader32<LE>| {
            let (start, size) = (header.sh_addr(LE), header.sh_size(LE));
            let holds = |segment: &Section| {
                (segment.kind == SectionKind::Code) == is_code(header)
                    && segment.address <= start
                    && start.saturating_add(size) <= segment.end()
            };
            sections.iter().position(holds).filter(|_| is_loaded(header))
        };
        let homes = self.table.iter().map(home).collect();
        Ok((sections, homes))
    }

    /// Every symbol but the first, which is null.
    fn symbols(&self, sections: &[Section], homes: &Homes) -> Result<Vec<Symbol>> {
        let header = self.table.iter().find(|header| header.sh_type(LE) == elf::SHT_SYMTAB);
        let at = header.map_or(0, |header| header.sh_offset(LE));
        let table = self.table.symbols(LE, self.file, elf::SHT_SYMTAB);
        let table = table.map_err(damaged(at, "the symbol table"))?;
        let mut symbols = Vec::new();
        for (index, symbol) in table.enumerate().skip(1) {
            let name = table.symbol_name(LE, symbol).map_err(damaged(at, "a symbol's name"))?;
            let section = table.symbol_section(LE, symbol, index);
            let section = section.map_err(damaged(at, "a symbol's section"))?;
            let origin = match section.and_then(|section| *homes.get(section.0)?) {
                Some(home) => Origin::Section(home),
                None if symbol.is_undefined(LE) || symbol.is_common(LE) => Origin::Import,
                None => Origin::Absolute,
            };
            let kind = match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Variable,
                elf::STT_SECTION => SymbolKind::Section,
                _ => SymbolKind::Label,
            };
            let name = match (kind, origin) {
                (SymbolKind::Section, Origin::Section(home)) => sections[home].name.as_bytes(),
                _ => name,
            };
            let name = String::from_utf8_lossy(self.take(name)?).into();
            let binding = match symbol.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            };
            let (address, size) = (symbol.st_value(LE), symbol.st_size(LE));
            symbols.push(Symbol { name, kind, binding, origin, address, size });
        }
        Ok(symbols)
    }

    fn relocations(
        &self,
        sections: &mut [Section],
        homes: &Homes,
        symbols: &[Symbol],
    ) -> Result<()> {
        for header in self.table.iter() {
            let at = header.sh_offset(LE);
            if header.sh_type(LE) == elf::SHT_REL {
                return Err(fault(at, "relocations without addends (SHT_REL) are not supported"));
            }
            let entries = header.rela(LE, self.file).map_err(damaged(at, "a relocation table"))?;
            let Some((entries, _)) = entries else { continue };
            self.contents(header)?;
            let target = self.table.section(header.info_link(LE));
            // Chess's debugging sections have relocations whose types mean something else.
            if !is_loaded(target.map_err(|_| fault(at, "a relocated section does not exist"))?) {
                continue;
            }
            for entry in entries {
                let Some(symbol) = (entry.r_sym(LE) as usize).checked_sub(1) else { continue };
                let used = symbols.get(symbol);
                let used = used.ok_or_else(|| fault(at, "a relocation's symbol does not exist"))?;
                // An executable's uses of its own symbols are already filled in.
                if self.is_placed && (used.origin != Origin::Import || used.name.is_empty()) {
                    continue;
                }
                let place = homes[header.info_link(LE).0].and_then(|home| {
                    let offset = entry.r_offset.get(LE).checked_sub(sections[home].address)?;
                    ((offset as usize) < sections[home].bytes.len()).then_some((home, offset))
                });
                let (home, offset) =
                    place.ok_or_else(|| fault(at, "a relocation lies outside its section"))?;
                let (kind, addend) = (RelocationKind(entry.r_type(LE).0), entry.r_addend.get(LE));
                sections[home].relocations.push(Relocation { offset, kind, symbol, addend });
            }
        }
        Ok(())
    }

    /// LLVM's `.stack_sizes` holds, for each function, its address and then a LEB128.
    fn frames(&self) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        for header in self.table.iter().filter(|_| self.is_placed) {
            if self.name(header)? != ".stack_sizes" {
                continue;
            }
            let mut rest = ::object::Bytes(self.contents(header)?);
            while !rest.is_empty() {
                let function = rest.read::<::object::U32<LE>>().map(|word| word.get(LE));
                let frame = function
                    .and_then(|function| Ok(Frame { function, size: rest.read_uleb128()? }));
                frames.push(frame.map_err(damaged(header.sh_offset(LE), "the stack sizes"))?);
            }
        }
        Ok(frames)
    }
}
