//! xclbin, the vendor's container: PDIs, and XML that describes each kernel's arguments.

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::region::{Region, printable};
use super::{Found, IMAGE_COST, Part, cdo, names};
use crate::config::{Argument, Entry, Partition};
use crate::{Image, ProgramError, Result};

pub(super) const METADATA: u32 = 2;
pub(super) const USER_METADATA: u32 = 16;
pub(super) const AIE_PARTITION: u32 = 32;

pub(super) fn recognise(bytes: &[u8]) -> bool {
    bytes.starts_with(b"xclbin2\0")
}

fn section_name(kind: u32) -> &'static str {
    match kind {
        0 => "BITSTREAM",
        METADATA => "EMBEDDED_METADATA",
        6 => "MEM_TOPOLOGY",
        7 => "CONNECTIVITY",
        8 => "IP_LAYOUT",
        14 => "BUILD_METADATA",
        USER_METADATA => "USER_METADATA",
        18 => "PDI",
        22 => "SYSTEM_METADATA",
        25 => "AIE_METADATA",
        26 => "GROUP_TOPOLOGY",
        27 => "GROUP_CONNECTIVITY",
        31 => "VENDOR_METADATA",
        AIE_PARTITION => "AIE_PARTITION",
        _ => "section",
    }
}

pub(super) fn read(file: Region<'_>) -> Result<Found> {
    let header = file.part("xclbin header", 0, 0x1C8)?;
    let xclbin = file.part("xclbin", 0, header.u64(0x130)?)?;
    let (mut sections, mut names) = (Vec::new(), None);
    for entry in xclbin.table("xclbin section table", 0x1C8, header.u32(0x1C0)?.into(), 40)? {
        let kind = entry.u32(0)?;
        let section = xclbin.part(section_name(kind), entry.u64(24)?, entry.u64(32)?)?;
        if kind == USER_METADATA && entry.part("section name", 4, 16)?.text(0)? == names::SECTION {
            names = Some(section);
        }
        sections.push((kind, section));
    }
    let entries = match sections.iter().find(|(kind, _)| *kind == METADATA) {
        Some(&(_, xml)) => read_entries(xml)?,
        None => Vec::new(),
    };

    let platform = header.part("platform name", 0x160, 64)?.text(0)?;
    let mut found = Found::new(Part::new("xclbin", xclbin).with_detail(platform));
    for (kind, section) in sections {
        if kind == AIE_PARTITION {
            found.adopt(read_partition(section, &entries, names.take())?);
        } else {
            found.part.children.push(Part::new(section_name(kind), section));
        }
    }
    if found.images.is_empty() {
        found.images.push(Image::foreign(
            "an xclbin with no PDI in an AIE_PARTITION section, so not for an NPU",
        ));
    }
    let version = format!("{}.{}.{}", header.u8(0x14A)?, header.u8(0x14B)?, header.u16(0x148)?);
    for image in &mut found.images {
        image.version.clone_from(&version);
    }
    Ok(found)
}

/// `names` are those of the first PDI.
fn read_partition(
    section: Region<'_>,
    entries: &[Entry],
    mut names: Option<Region<'_>>,
) -> Result<Found> {
    // A list is a count and an offset from the section's start.
    let list = |what, record: Region<'_>, at, size| {
        section.table(what, record.u32(at + 4)?.into(), record.u32(at)?.into(), size)
    };
    let width = section.u16(32)?;
    let mut found = Found::new(
        Part::new("AIE_PARTITION", section).with_detail(format!("{width} columns wide")),
    );
    for record in list("PDI record", section, 120, 96)? {
        let pdi = section.part("PDI", record.u32(20)?.into(), record.u32(16)?.into())?;
        pdi.spend(IMAGE_COST)?;
        // Early packagers left the CDO's header out of a transformed PDI's length.
        let (part, mut config) = cdo::configuration_of_pdi(pdi, cdo::CDO_HEADER_BYTES)?;
        let mut ids = Vec::new();
        for group in list("CDO group", record, 24, 96)? {
            for id in list("kernel id", group, 16, 8)? {
                ids.push(id.u64(0)?);
            }
        }
        section.spend((ids.len() as u64).saturating_mul(entries.len() as u64))?;
        let named = entries.iter().find(|entry| entry.id.is_some_and(|id| ids.contains(&id)));
        config.entry = named.or(entries.first()).cloned();
        section.spend(config.entry.as_ref().map_or(0, Entry::weight))?;
        let partition = Partition {
            function: config.entry.as_ref().map_or(0, |entry| entry.function),
            operations_per_cycle: Some(section.u32(8)?),
        };
        config.set_partition(width.into(), partition).map_err(|why| section.invalid(32, why))?;
        if let Some(names) = names.take() {
            found.warnings.extend(names::read(names, &mut config)?);
            // A design with names is loaded from its steps, so that the loss of its state shows.
            config.pdi = None;
        }
        let name = config.entry.as_ref().map(|entry| entry.name.clone()).unwrap_or_default();
        found.adopt(Found::one(part, Image { name, ..Image::of(config) }));
    }
    Ok(found)
}

/// The kernels of type `dpu`. The tokenizer does not recurse, so nesting costs no stack.
fn read_entries(xml: Region<'_>) -> Result<Vec<Entry>> {
    let text = str::from_utf8(xml.bytes())
        .map_err(|error| xml.invalid(error.valid_up_to() as u64, "the XML is not UTF-8"))?;
    let mut entries = Vec::new();
    let (mut in_dpu_kernel, mut element, mut attributes) = (false, "", Vec::new());
    for token in Tokenizer::from(text.trim_end_matches('\0')) {
        match token
            .map_err(|error| xml.invalid(0, printable(format!("bad XML: {error}").as_bytes())))?
        {
            Token::ElementStart { local, .. } => {
                element = local.as_str();
                attributes.clear();
            }
            Token::Attribute { local, value, .. } => {
                attributes.push((local.as_str(), value.as_str()))
            }
            Token::ElementEnd { end: ElementEnd::Open | ElementEnd::Empty, span } => {
                let tag = Tag { xml, offset: span.start() as u64, attributes: &attributes };
                match (element, entries.last_mut()) {
                    ("kernel", _) => {
                        in_dpu_kernel = tag.get("type") == Some("dpu");
                        if in_dpu_kernel {
                            entries.push(Entry {
                                name: tag.name(),
                                id: None,
                                function: 0,
                                arguments: Vec::new(),
                            });
                        }
                    }
                    ("extended-data", Some(entry)) if in_dpu_kernel => {
                        entry.id = tag.number("dpu_kernel_id").ok();
                        entry.function = match tag.get("functional") {
                            None => 0,
                            Some(_) => u8::try_from(tag.number("functional")?).map_err(|_| {
                                xml.invalid(tag.offset, "attribute `functional` is more than 255")
                            })?,
                        };
                    }
                    ("arg", Some(entry)) if in_dpu_kernel => entry.arguments.push(Argument {
                        name: tag.name(),
                        offset: tag.number("offset")?,
                        size: tag.number("size")?,
                        is_buffer: tag.number("addressQualifier")? == 1,
                    }),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    Ok(entries)
}

struct Tag<'a> {
    xml: Region<'a>,
    offset: u64,
    attributes: &'a [(&'a str, &'a str)],
}

impl Tag<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| *name == key).map(|&(_, value)| value)
    }

    fn name(&self) -> String {
        printable(self.get("name").unwrap_or_default().as_bytes())
    }

    fn number(&self, key: &str) -> Result<u64, ProgramError> {
        let number = self.get(key).and_then(|text| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        });
        number.ok_or_else(|| {
            self.xml.invalid(
                self.offset,
                format_args!("attribute `{key}` is missing or is not a number"),
            )
        })
    }
}
