//! AIRBIN: an ELF whose sections are copied to array addresses.

use ::elf::abi::{SHF_ALLOC, SHT_PROGBITS, SHT_STRTAB};
use aie_hal::tile::Description;

use super::elf::Elf;
use super::{Found, Part, names};
use crate::config::{Action, Config, Step};
use crate::{Image, Result};

pub(super) const MACHINE: u16 = 225;
/// How many sections the vendor's firmware takes in one packet.
const STOCK_SECTIONS: usize = 512;
const HEADER_BYTES: u16 = 64;
const SECTION_HEADER_BYTES: u16 = 64;

pub(super) fn read(elf: &Elf<'_>) -> Result<Found> {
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
    if let Some(section) = elf.section(names::SECTION) {
        found.part.children.push(Part::new("names", section.data));
        found.warnings.extend(names::read(section.data, &mut config)?);
    }
    found.images.push(Image::of(config));
    Ok(found)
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

struct Writer {
    file: Vec<u8>,
    headers: Vec<u8>,
    names: Vec<u8>,
}

impl Writer {
    fn name(&mut self, name: &str) -> u32 {
        let entry = [name.as_bytes(), &[0]].concat();
        let known = self.names.windows(entry.len()).position(|window| window == entry);
        known.unwrap_or_else(|| {
            self.names.extend(&entry);
            self.names.len() - entry.len()
        }) as u32
    }

    fn section(&mut self, name: &str, kind: u32, address: Option<u64>, data: &[u8]) {
        let name = self.name(name);
        let flags = address.map_or(0, |_| SHF_ALLOC.into());
        self.headers.extend([name, kind].into_iter().flat_map(u32::to_le_bytes));
        let fields =
            [flags, address.unwrap_or(0), self.file.len() as u64, data.len() as u64, 0, 1, 0];
        self.headers.extend(fields.into_iter().flat_map(u64::to_le_bytes));
        self.file.extend(data);
    }
}

/// The file for an image that [`Config::flattened`] returned.
pub(crate) fn write(config: &Config) -> Result<Vec<u8>> {
    let sections = u16::try_from(config.steps.len() + 3)
        .ok()
        .filter(|&count| count < ::elf::abi::SHN_LORESERVE);
    let sections = sections.ok_or_else(|| {
        crate::ProgramError::NotAnAirbin("it has more sections than ELF can count".into())
    })?;
    let mut writer = Writer {
        file: vec![0; HEADER_BYTES.into()],
        headers: vec![0; SECTION_HEADER_BYTES.into()],
        names: vec![0],
    };
    for step in &config.steps {
        if let (Action::Write(range), Some(address)) =
            (&step.action, config.chip.address(step.tile, step.offset))
        {
            writer.section(
                section_name(step),
                SHT_PROGBITS,
                Some(address.0.into()),
                config.data(range),
            );
        }
    }
    writer.section(names::SECTION, names::SECTION_TYPE, None, &names::write(config));
    writer.name(".shstrtab");
    writer.section(".shstrtab", SHT_STRTAB, None, &writer.names.clone());

    let Writer { mut file, headers, .. } = writer;
    file.resize(file.len().next_multiple_of(8), 0);
    let mut header = b"\x7fELF\x02\x01\x01\x03\0\0\0\0\0\0\0\0".to_vec();
    header.extend([::elf::abi::ET_NONE, MACHINE, 1, 0].into_iter().flat_map(u16::to_le_bytes));
    header.extend([0, 0, file.len() as u64].into_iter().flat_map(u64::to_le_bytes));
    let sizes = [0, 0, HEADER_BYTES, 0, 0, SECTION_HEADER_BYTES, sections, sections - 1];
    header.extend(sizes.into_iter().flat_map(u16::to_le_bytes));
    file[..header.len()].copy_from_slice(&header);
    file.extend(headers);
    Ok(file)
}
