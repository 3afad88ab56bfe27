//! AIRBIN: an ELF whose sections are copied to array addresses.
//!
//! The vendor has no such file for a board of a later generation. Ours is the same ELF with no
//! section to copy, and the steps as a CDO in a section `.aie.cdo.CHIP`.

use ::elf::abi::{SHF_ALLOC, SHT_PROGBITS};
use aie_hal::Col;
use aie_hal::tile::Description;
use object::write::elf::{FileHeader, SectionHeader, Writer};
use object::{Endianness, elf};
use zerocopy::IntoBytes;

use super::elf::Elf;
use super::{Found, Part, cdo, names};
use crate::config::{Action, Config, Step};
use crate::{Image, ProgramError, Result};

pub(super) const MACHINE: u16 = 225;
/// How many sections the vendor's firmware takes in one packet.
const STOCK_SECTIONS: usize = 512;

fn cdo_section(chip: &Description) -> String {
    format!(".aie.cdo.{}", chip.name())
}

pub(super) fn read(elf: &Elf<'_>) -> Result<Found> {
    let steps = |&chip| Some((chip, elf.section(&cdo_section(chip))?));
    let (mut found, mut config) = match Description::ALL.iter().find_map(steps) {
        Some((chip, section)) => {
            let (mut part, mut config) =
                (Part::new("AIRBIN", elf.region), Config::new(chip, elf.region.file()));
            part.children.push(cdo::append_cdo(section.data, &mut config)?);
            (Found::new(part), config)
        }
        None => read_sections(elf)?,
    };
    if let Some(section) = elf.section(names::SECTION) {
        found.part.children.push(Part::new("names", section.data));
        found.warnings.extend(names::read(section.data, &mut config)?);
    }
    found.images.push(Image::of(config));
    Ok(found)
}

fn read_sections(elf: &Elf<'_>) -> Result<(Found, Config)> {
    let mut config = Config::new(Description::XCVC1902, elf.region.file());
    for section in &elf.sections {
        if section.header.sh_type == SHT_PROGBITS
            && section.header.sh_flags & u64::from(SHF_ALLOC) != 0
        {
            config.push_at(section.header.sh_addr, Action::Write(section.data.span())).map_err(
                |cause| {
                    section
                        .data
                        .named("AIRBIN section")
                        .invalid(0, format_args!("`{}`: {cause}", section.name))
                },
            )?;
        }
    }
    let sections = config.steps.len();
    if sections == 0 {
        return Err(elf.region.named("AIRBIN").invalid(0, "there is no section to load"));
    }
    config.is_flat = true;
    config.cores = config.programmed_cores().into_iter().collect();

    let mut found = Found::new(
        Part::new("AIRBIN", elf.region).with_detail(format!("{sections} sections to load")),
    );
    if sections > STOCK_SECTIONS {
        found.warnings.push(format!("the vendor's firmware takes only {STOCK_SECTIONS} of the {sections} sections in one packet"));
    }
    Ok((found, config))
}

/// The name that the vendor's tools give to a section at this place.
fn section_name(step: &Step) -> &'static str {
    match (step.tile.row.0, step.offset) {
        (1.., ..0x8000) => ".data.mem",
        (0, 0x1_D140..0x1_D160) => ".sdma.ctl",
        (_, 0x1_D000..0x1_D200) => ".sdma.bd",
        (1.., 0x1_DE00..0x1_DE20) => ".tdma.ctl",
        (0, 0x1_F000..0x1_F008) => ".shmmux",
        (1.., 0x2_0000..0x2_4000) => ".prgm.mem",
        (_, 0x3_F000..0x3_F100) => ".ssmast",
        (_, 0x3_F100..0x3_F200) => ".ssslve",
        (_, 0x3_F200..0x3_F400) => ".sspckt",
        _ => ".registers",
    }
}

/// The file for an image that [`Config::flattened`] returned.
pub(crate) fn write(config: &Config) -> Result<Vec<u8>> {
    let names = names::write(config);
    let mut sections = Vec::new();
    for step in &config.steps {
        if let (Action::Write(range), Some(address)) =
            (&step.action, config.chip.address(step.tile, step.offset))
        {
            let header = SectionHeader {
                sh_type: elf::SHT_PROGBITS,
                sh_flags: elf::SHF_ALLOC,
                sh_addr: address.0.into(),
                ..SectionHeader::default()
            };
            sections.push((section_name(step), header, config.data(range)));
        }
    }
    let sh_type = elf::SectionType(names::SECTION_TYPE);
    sections.push((names::SECTION, SectionHeader { sh_type, ..SectionHeader::default() }, &names));
    // With the null section and the names of the sections. Loaders may not know the extended count.
    if sections.len() + 2 >= elf::SHN_LORESERVE.into() {
        return Err(ProgramError::NotAnAirbin("it has more sections than ELF can count".into()));
    }
    file_of(&sections)
}

/// The file for a board whose designs the vendor's form cannot hold.
pub(crate) fn write_as_cdo(config: &Config) -> Result<Vec<u8>> {
    if let Some(tile) = config.rust_cores().first() {
        return Err(ProgramError::NotAnAirbin(format!("tile {tile} runs a Rust function")));
    }
    // The names say which cores to start.
    let cdo = Config { cores: Vec::new(), ..config.clone() }.to_cdo(Col(0))?;
    let ours = || SectionHeader {
        sh_type: elf::SectionType(names::SECTION_TYPE),
        ..SectionHeader::default()
    };
    file_of(&[
        (&cdo_section(config.chip), ours(), cdo.as_bytes()),
        (names::SECTION, ours(), &names::write(config)),
    ])
}

fn file_of(sections: &[(&str, SectionHeader, &[u8])]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    write_sections(sections, &mut file)
        .map_err(|error| ProgramError::NotAnAirbin(error.to_string()))?;
    Ok(file)
}

fn write_sections(
    sections: &[(&str, SectionHeader, &[u8])],
    file: &mut Vec<u8>,
) -> object::write::Result<()> {
    let mut writer = Writer::new(Endianness::Little, true, file);
    writer.reserve_file_header();
    let mut places = Vec::new();
    for (name, _, data) in sections {
        writer.reserve_section_index();
        places
            .push((writer.add_section_name(name.as_bytes()), writer.reserve(data.len() as u64, 1)));
    }
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    let (os_abi, e_machine) = (elf::ELFOSABI_GNU, elf::Machine(MACHINE));
    writer.write_file_header(&FileHeader { os_abi, e_machine, ..FileHeader::default() })?;
    sections.iter().for_each(|(.., data)| writer.write(data));
    writer.write_shstrtab();
    writer.write_null_section_header();
    for ((_, header, data), (name, sh_offset)) in sections.iter().zip(places) {
        let (sh_name, sh_size) = (writer.section_name_offset(Some(name)), data.len() as u64);
        writer.write_section_header(&SectionHeader {
            sh_name,
            sh_offset,
            sh_size,
            sh_addralign: 1,
            ..*header
        });
    }
    writer.write_shstrtab_section_header();
    Ok(())
}
