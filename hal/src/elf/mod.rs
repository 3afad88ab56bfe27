//! Loading a core's program from an ELF file, with no allocator.
//!
//! ```
//! use aie_hal::TileId;
//! use aie_hal::bus::Bus;
//! use aie_hal::elf::{CoreElf, Error};
//! use aie_hal::tile::{Array, Xcvc1902};
//!
//! /// Firmware would pass a kernel that it embeds with `include_bytes!`.
//! fn run(array: &Array<Xcvc1902, impl Bus>, tile: TileId, kernel: &[u8]) -> Result<(), Error> {
//!     CoreElf::parse(kernel)?.load(array, tile)?;
//!     Ok(array.tile(tile)?.core()?.start()?)
//! }
//! ```

mod segment;

use ::elf::ElfBytes;
use ::elf::ParseError;
use ::elf::abi::{ET_EXEC, PF_X, PT_LOAD, SHT_REL, SHT_RELA};
use ::elf::endian::LittleEndian;
use ::elf::segment::ProgramHeader;
pub use segment::{Piece, Segment, Space};

use crate::TileId;
use crate::bus::Bus;
use crate::tile::{self, Array, Chip, Generation};

const MACHINE: u16 = 264;
const TYPE_AT: u64 = 16;
const MACHINE_AT: u64 = 18;
const ENTRY_AT: u64 = 24;
const FLAGS_AT: u64 = 36;

/// Why a file was not loaded. Only [`Error::Tile`] can follow a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The file is damaged, or is not a core's program.
    #[error("core ELF at byte {offset:#x}: {cause}")]
    Malformed {
        /// Where the fault is.
        offset: u64,
        /// What it is.
        cause: &'static str,
    },
    /// The code is for other cores.
    #[error("the code is for {file}, but the array is {array}")]
    Generation {
        /// What the file is for.
        file: Generation,
        /// What it was to be loaded on.
        array: Generation,
    },
    /// The file still has relocations, which only the host's linker applies.
    #[error("the file has imports that are not linked")]
    Unlinked,
    /// A segment lies outside the memory that the core can reach.
    #[error("the core of tile {tile} has no {space} for the {size} bytes at {address:#x}")]
    DoesNotFit {
        /// The core.
        tile: TileId,
        /// Which memory.
        space: Space,
        /// The segment's address, as the core sees it.
        address: u32,
        /// The segment's size.
        size: u32,
    },
    /// A tile driver failed.
    #[error(transparent)]
    Tile(#[from] tile::Error),
}

/// A core ELF file whose headers have been checked.
#[derive(Debug)]
pub struct CoreElf<'a> {
    file: &'a [u8],
    elf: ElfBytes<'a, LittleEndian>,
    generation: Generation,
}

impl<'a> CoreElf<'a> {
    /// Whether `file` claims to be a core ELF.
    pub fn recognise(file: &[u8]) -> bool {
        let machine = file.get(MACHINE_AT as usize..).and_then(<[u8]>::first_chunk);
        file.starts_with(b"\x7fELF\x01\x01") && machine == Some(&MACHINE.to_le_bytes())
    }

    /// Checks the headers of `file`, which need not be aligned.
    ///
    /// # Errors
    /// If the file is damaged, or is not an AI Engine executable that starts at address 0.
    pub fn parse(file: &'a [u8]) -> Result<Self, Error> {
        let malformed = |offset, cause| Error::Malformed { offset, cause };
        if !Self::recognise(file) {
            return Err(malformed(0, "not a 32-bit little-endian ELF file for an AI Engine"));
        }
        let elf = ElfBytes::<LittleEndian>::minimal_parse(file).map_err(|error| match error {
            ParseError::SliceReadError((start, _)) => {
                malformed(start as u64, "headers run past the end; is the file cut short?")
            }
            _ => malformed(0, "the ELF header is damaged"),
        })?;
        if elf.ehdr.e_type != ET_EXEC {
            return Err(malformed(
                TYPE_AT,
                "not an executable; link an object file with its compiler first",
            ));
        }
        if elf.ehdr.e_entry != 0 {
            return Err(malformed(ENTRY_AT, "the entry point is not 0, where every core starts"));
        }
        let generation = Generation::from_elf_flags(elf.ehdr.e_flags)
            .ok_or_else(|| malformed(FLAGS_AT, "the flags name no generation that we know"))?;
        let this = Self { file, elf, generation };
        this.loads().try_for_each(|header| this.segment(&header).map(drop))?;
        Ok(this)
    }

    /// The generation of cores that the code is for.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// What is to be loaded. The vendor's own kinds of segment are left out.
    pub fn segments(&self) -> impl Iterator<Item = Segment<'a>> {
        self.loads().filter_map(|header| self.segment(&header).ok())
    }

    /// The address, as the core sees it, and the size of the symbol called `name`.
    pub fn symbol(&self, name: &str) -> Option<(u32, u32)> {
        let (symbols, names) = self.elf.symbol_table().ok()??;
        let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined());
        let symbol = defined
            .find(|symbol| names.get(symbol.st_name as usize).is_ok_and(|own| own == name))?;
        Some((symbol.st_value as u32, symbol.st_size as u32))
    }

    /// Stops the core of `tile` and loads it, neighbours' memory included. The core stays in
    /// reset. Everything is checked before the first write.
    ///
    /// # Errors
    /// If the code is for another generation, has imports, or has a segment that the core's
    /// memories cannot hold.
    pub fn load<C: Chip, B: Bus>(&self, array: &Array<C, B>, tile: TileId) -> Result<(), Error> {
        let chip = array.description();
        let core = array.tile(tile)?.core()?;
        if !chip.generation().runs(self.generation) {
            return Err(Error::Generation { file: self.generation, array: chip.generation() });
        }
        let mut sections = self.elf.section_headers().into_iter().flatten();
        if sections
            .any(|section| matches!(section.sh_type, SHT_RELA | SHT_REL) && section.sh_size != 0)
        {
            return Err(Error::Unlinked);
        }
        self.segments()
            .flat_map(|segment| segment.pieces(chip, tile))
            .try_for_each(|piece| piece.map(drop))?;
        core.stop()?;
        self.segments()
            .flat_map(|segment| segment.pieces(chip, tile))
            .try_for_each(|piece| Ok(piece?.write(array)?))
    }

    fn loads(&self) -> impl Iterator<Item = ProgramHeader> + use<'a> {
        let headers = self.elf.segments().into_iter().flatten();
        headers.filter(|header| header.p_type == PT_LOAD && header.p_memsz | header.p_filesz != 0)
    }

    fn segment(&self, header: &ProgramHeader) -> Result<Segment<'a>, Error> {
        let malformed = |cause| Error::Malformed { offset: header.p_offset, cause };
        if header.p_filesz > header.p_memsz {
            return Err(malformed("a segment is larger in the file than in memory"));
        }
        let bytes = match header.p_filesz as usize {
            0 => Some(&[][..]),
            len => self.file.get(header.p_offset as usize..).and_then(|rest| rest.get(..len)),
        };
        Ok(Segment {
            space: if header.p_flags & PF_X == 0 { Space::Data } else { Space::Program },
            address: header.p_vaddr as u32,
            bytes: bytes.ok_or(malformed("a segment runs past the end; is the file cut short?"))?,
            size: header.p_memsz as u32,
        })
    }
}
