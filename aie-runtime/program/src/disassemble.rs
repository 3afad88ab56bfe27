//! A program's machine code as text.

use std::fmt::Write;

use aie_hal::TileId;
use aie_hal::elf::Space;
use aie_isa::object::SourceLine;
use aie_isa::{Generation, Listing};

use super::config::Config;
use super::generation::likelier;
use super::image::Content;
use super::{Image, Module, Program, ProgramError, Result, SymbolKind, printable};

/// Every window onto data memory is made of whole pieces of this size, below the limit.
const WINDOW_PIECE: u32 = 0x8000;
const WINDOW_LIMIT: u32 = 0x8_0000;

/// Code, whose it is, and the names of the addresses that it can see.
struct Unit {
    owners: Vec<String>,
    code: Vec<u8>,
    labels: Vec<(u32, String)>,
    lines: Vec<SourceLine>,
}

impl Program {
    /// Lists the machine code of every core or object file, with the symbols that the file has. Cores with the same
    /// code share a listing.
    ///
    /// # Errors
    /// If the program holds no machine code.
    pub fn disassemble(&self) -> Result<String> {
        let mut text = String::new();
        for (index, image) in self.images().iter().enumerate() {
            for Unit { owners, code, labels, lines } in units(image) {
                let isa = generation_of(image, &code);
                let mut listing = Listing::new(isa, &code);
                listing.lines(&lines);
                for (address, name) in &labels {
                    listing.label(*address, name);
                }
                let gap = if text.is_empty() { "" } else { "\n" };
                let _ =
                    write!(text, "{gap}// image {index}, {isa}: {}\n{listing}", owners.join(", "));
            }
            for (name, object) in &image.objects {
                let isa = object.likely_generation();
                for (section, listing) in object.listings(isa) {
                    let gap = if text.is_empty() { "" } else { "\n" };
                    let place = printable(format!("{name}, {}", section.name).as_bytes());
                    let start = match section.address {
                        0 => String::new(),
                        address => format!(", addresses from {address:#x}"),
                    };
                    let _ = write!(text, "{gap}// image {index}, {isa}: {place}{start}\n{listing}");
                }
            }
        }
        if text.is_empty() {
            let place = self.found.part.kind.into();
            return Err(ProgramError::InvalidBinary {
                place,
                cause: "it holds no machine code".into(),
            });
        }
        Ok(text)
    }
}

/// The generation of one of `image`'s programs, or else the NPU's that suits its code better.
pub(super) fn generation_of(image: &Image, code: &[u8]) -> Generation {
    image.generation().unwrap_or_else(|| likelier(code))
}

fn units(image: &Image) -> Vec<Unit> {
    let config = match &image.content {
        Content::Design(config) => config,
        Content::Unlinked(modules, _) => return modules.iter().flat_map(unlinked).collect(),
        Content::Stream(_) | Content::Sequence(_) | Content::Foreign(_) => return Vec::new(),
    };
    let mut units: Vec<Unit> = Vec::new();
    for (tile, code) in image.code() {
        let (owner, labels) = (format!("tile {tile}"), labels(config, tile));
        match units.iter_mut().find(|unit| unit.code == code && unit.labels == labels) {
            Some(unit) => unit.owners.push(owner),
            None => {
                units.push(Unit { owners: vec![owner], code, labels, lines: lines(config, tile) })
            }
        }
    }
    units
}

fn lines(config: &Config, core: TileId) -> Vec<SourceLine> {
    let modules = config.modules.iter().filter(|(tile, _)| *tile == core);
    let sections = modules.flat_map(|(_, module)| module.0.object.sections());
    let lines = sections.flat_map(|section| {
        section
            .lines
            .iter()
            .map(|it| SourceLine { offset: section.address + it.offset, ..it.clone() })
    });
    lines.collect()
}

fn labels(config: &Config, core: TileId) -> Vec<(u32, String)> {
    let pieces: Vec<_> = (0..WINDOW_LIMIT)
        .step_by(WINDOW_PIECE as usize)
        .filter_map(|address| Some((address, config.chip.core_address(core, address)?)))
        .collect();
    let labels = config.symbols.iter().filter_map(|symbol| {
        let offset = u32::try_from(symbol.offset.0).ok()?;
        let address = if symbol.kind == SymbolKind::Kernel {
            (symbol.tile == core).then_some(offset)?
        } else {
            let start = (symbol.tile, offset - offset % WINDOW_PIECE);
            pieces.iter().find(|(_, piece)| *piece == start)?.0 + offset % WINDOW_PIECE
        };
        Some((address, symbol.name.clone()))
    });
    labels.collect()
}

/// The fields that wait for imports show as zeros.
fn unlinked(Module(module): &Module) -> Option<Unit> {
    let mut code = Vec::new();
    let fits = |address: u32, len: usize| address as usize + len <= WINDOW_PIECE as usize;
    for segment in module.segments() {
        if segment.space == Space::Program && fits(segment.address, segment.bytes.len()) {
            let start = segment.address as usize;
            code.resize(code.len().max(start + segment.bytes.len()), 0);
            code[start..][..segment.bytes.len()].copy_from_slice(segment.bytes);
        }
    }
    let labels = module.definitions.iter().map(|one| (one.address, one.name.clone())).collect();
    let owners = vec![format!("module {}, not linked", module.name)];
    (!code.is_empty()).then_some(Unit { owners, code, labels, lines: Vec::new() })
}

#[cfg(test)]
mod tests {
    use aie_hal::{Bytes, Col};

    use super::*;

    fn listing(isa: Generation, source: &str) -> String {
        let elf = aie_isa::assemble(isa, source).unwrap().to_elf();
        Program::from_bytes(elf).unwrap().disassemble().unwrap()
    }

    #[test]
    fn code_and_data_are_named_whether_or_not_they_link() {
        let source = ".global main, total\nmain: mov.u20 p0, #total\nj #main\n.bss\ntotal: .word 0";
        for source in [source, &format!("{source}\n.extern far\n.text\nmov.u20 p1, #far")] {
            let text = listing(Generation::Aie1, source);
            for line in ["\nmain:\n", "mov.u20 p0, #229376  // total\n", "j #0  // main\n"] {
                assert!(text.contains(line), "{text}");
            }
        }
        let text =
            listing(Generation::Aie2, "movxm p0, #far\n.bss 0x78004\nfar: .word 0\n.global far");
        assert!(text.contains("AIE2") && text.contains("movxm p0, #491524  // far\n"), "{text}");
    }

    #[test]
    fn a_design_without_code_says_so() {
        let error = Program::pass_through(Col(2), 1, Bytes(64)).unwrap().disassemble().unwrap_err();
        assert!(error.to_string().ends_with("it holds no machine code"), "{error}");
    }
}
