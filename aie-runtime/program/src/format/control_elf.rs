//! Control ELFs. The plain form is one instruction stream. The *full* form needs no xclbin: it has a
//! stream for each kernel, the PDIs that those load, and the partition's width.

use std::collections::BTreeMap;
use std::sync::Arc;

use ::elf::abi::{SHT_DYNSYM, SHT_GROUP, SHT_SYMTAB};
use aie_hal::txn::{Op, Transaction};

use super::elf::{Elf, Section};
use super::region::Region;
use super::{Found, IMAGE_COST, Part, cdo, stream};
use crate::config::{Config, Partition};
use crate::image::Content;
use crate::{Image, Instructions, Result};

pub(super) const ABI: u8 = 0x45;
pub(super) const PAGED_ABI: u8 = 0x40;

const STREAM: &str = ".ctrltext";
/// The sections of PDIs, whose numbers are the ids in load operations.
const PDI: &str = ".pdi.";
/// The note that gives the partition's width.
const CONFIGURATION: (&[u8], u32) = (b"XRT", 6);

pub(super) fn read(elf: &Elf<'_>) -> Result<Found> {
    let is_stream = |section: &Section<'_>| {
        section
            .name
            .strip_prefix(STREAM)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let streams = Vec::from_iter(elf.sections.iter().enumerate().filter(|it| is_stream(it.1)));
    if streams.is_empty() {
        return Err(elf.region.invalid(0, "a control ELF needs a `.ctrltext` section"));
    }
    // Each kernel's group repeats all the PDIs.
    let mut pdis: BTreeMap<u16, Region<'_>> = BTreeMap::new();
    for section in &elf.sections {
        let Some(id) = section.name.strip_prefix(PDI).and_then(|id| id.parse().ok()) else {
            continue;
        };
        if pdis.entry(id).or_insert(section.data).bytes() != section.data.bytes() {
            return Err(section.data.invalid(0, format_args!("two different PDIs have id {id}")));
        }
    }

    let mut found = Found::new(Part::new("control ELF", elf.region));
    for (id, &pdi) in &pdis {
        pdi.spend(IMAGE_COST)?;
        let mut inner = cdo::read_pdi(pdi)?;
        inner.images.iter_mut().for_each(|image| image.name = format!("PDI {id}"));
        found.adopt(inner);
    }
    if !pdis.is_empty() {
        found.images.insert(0, empty_partition(elf, &found.images)?);
    }
    let (patches, parts) = patches(elf)?;
    let (names, pdis) =
        (stream_names(elf)?, pdis.iter().map(|(&id, pdi)| (id, pdi.bytes().into())));
    let pdis = Arc::new(BTreeMap::from_iter(pdis));
    for &(index, section) in &streams {
        section.data.spend(IMAGE_COST)?;
        let mut inner = stream::read(section.data)?;
        for image in &mut inner.images {
            image.name = names.get(&index).cloned().unwrap_or_default();
            let Content::Stream(stream) = &mut image.content else { continue };
            stream.host_patches = match streams.len() {
                1 => patches.values().sum(),
                _ => patches.get(&index).copied().unwrap_or(0),
            };
            stream.pdis = Arc::clone(&pdis);
            if let Some(id) = missing_pdi(stream).filter(|_| !pdis.is_empty()) {
                let cause = format_args!("it loads PDI {id}, which the file does not hold");
                return Err(section.data.invalid(0, cause));
            }
        }
        found.adopt(inner);
    }
    found.part.children.extend(parts);
    Ok(found)
}

fn missing_pdi(stream: &Instructions) -> Option<u16> {
    Transaction::open(stream.as_bytes()).ok()?.ops().find_map(|op| match op {
        Ok(Op::LoadPdi { id, .. }) => stream.pdi(id).is_none().then_some(id),
        _ => None,
    })
}

/// What is loaded before a full ELF's stream runs: columns with nothing in them.
fn empty_partition(elf: &Elf<'_>, pdis: &[Image]) -> Result<Image> {
    let mut config = Config::for_npu(elf.region.file());
    for pdi in pdis.iter().filter_map(Image::config) {
        config.columns.end = config.columns.end.max(pdi.columns.end);
        config.rows = config.rows.max(pdi.rows);
        config.generation = config.generation.or(pdi.generation);
    }
    let note = elf.notes().into_iter().find(|note| (note.owner, note.kind) == CONFIGURATION);
    let width = note.and_then(|note| note.content.first_chunk().copied());
    let partition = Partition { function: 0, operations_per_cycle: None };
    config
        .set_partition(width.map_or(0, u32::from_le_bytes), partition)
        .map_err(|cause| elf.region.invalid(0, cause))?;
    Ok(Image { name: "partition".into(), ..Image::of(config) })
}

/// How many buffer addresses the host is asked to fill in, by section; and a part for each place.
fn patches(elf: &Elf<'_>) -> Result<(BTreeMap<usize, usize>, Vec<Part>)> {
    let (symbols, mut counts, mut parts) = (elf.symbols(SHT_DYNSYM)?, BTreeMap::new(), Vec::new());
    for (table, relocation) in elf.relocations() {
        let number = relocation.r_sym;
        let (name, symbol) = symbols.get(number as usize).ok_or_else(|| {
            let cause = format!("a relocation names symbol {number}, which does not exist");
            table.data.invalid(0, cause)
        })?;
        table.data.spend(name.len() as u64)?;
        let detail = format!("byte {:#x} takes the address of `{name}`", relocation.r_offset);
        parts.push(Part::new("relocation", table.data).with_detail(detail));
        *counts.entry(symbol.st_shndx.into()).or_default() += usize::from(!name.starts_with(PDI));
    }
    Ok((counts, parts))
}

/// `KERNEL:INSTANCE` for each section of a group. A group's symbol is the instance, whose section
/// index is that of the kernel's symbol.
fn stream_names(elf: &Elf<'_>) -> Result<BTreeMap<usize, String>> {
    let (symbols, mut names) = (elf.symbols(SHT_SYMTAB)?, BTreeMap::new());
    for group in elf.sections.iter().filter(|section| section.header.sh_type == SHT_GROUP) {
        let Some((instance, symbol)) = symbols.get(group.header.sh_info as usize) else { continue };
        let kernel = symbols.get(usize::from(symbol.st_shndx)).map_or("", |it| demangled(&it.0));
        for member in 1..group.data.len() / 4 {
            group.data.spend((kernel.len() + instance.len()) as u64)?;
            names.insert(group.data.word(member)? as usize, format!("{kernel}:{instance}"));
        }
    }
    Ok(names)
}

/// The name in `_Z4mainPc`.
fn demangled(symbol: &str) -> &str {
    let name = || {
        let rest = symbol.strip_prefix("_Z")?;
        let (len, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        rest.get(..len.parse().ok()?)
    };
    name().unwrap_or(symbol)
}
