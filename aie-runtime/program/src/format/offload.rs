//! LLVM's two wrappers for device images: OffloadBinary, and an ELF that lists images in notes.

use std::collections::BTreeMap;

use super::elf::Elf;
use super::region::{Region, printable};
use super::{Found, Part, read_nested};
use crate::{Image, Module, Result};

const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = 40;
const METADATA_ONLY: u32 = 1;

const NOTE_OWNER: &[u8] = b"INTELONEOMPOFFLOAD";
const IMAGE_SECTION: &str = "__openmp_offload_spirv_";

pub(super) const SPIRV: &str = "SPIR-V, for which no AI Engine compiler exists";

pub(super) fn recognise(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// One or more OffloadBinaries, back to back.
pub(super) fn read_binaries(bundle: Region<'_>, depth: u8) -> Result<Found> {
    let mut found = Found::new(Part::new("offload bundle", bundle));
    let mut at = 0;
    while at < bundle.len() {
        let header = bundle.part("OffloadBinary header", at, HEADER_BYTES)?;
        if !recognise(header.bytes()) {
            return Err(header.invalid(0, "does not start as an OffloadBinary does"));
        }
        let size = header.u64(8)?;
        if size < HEADER_BYTES {
            return Err(
                header.invalid(8, format_args!("a total size of {size} is less than the header"))
            );
        }
        found.adopt(read_binary(bundle.part("OffloadBinary", at, size)?, depth)?);
        at += size;
        // Linkers pad between the binaries that they gather.
        at += bundle.rest("padding", at)?.bytes().iter().take_while(|&&byte| byte == 0).count()
            as u64;
    }
    Ok(found)
}

fn read_binary(binary: Region<'_>, depth: u8) -> Result<Found> {
    let version = binary.u32(4)?;
    let (entries, string_bytes) = match version {
        1 => (1, 16),
        2 => (binary.u64(24)?, 24),
        _ => {
            return Err(
                binary.invalid(4, format_args!("version {version} is not known; 1 and 2 are"))
            );
        }
    };
    let mut found =
        Found::new(Part::new("OffloadBinary", binary).with_detail(format!("version {version}")));
    for entry in binary.table("OffloadBinary entry", binary.u64(16)?, entries, ENTRY_BYTES)? {
        let mut strings = BTreeMap::new();
        for pair in
            binary.table("OffloadBinary string", entry.u64(8)?, entry.u64(16)?, string_bytes)?
        {
            let value = match version {
                1 => binary.text(pair.u64(8)?)?,
                _ => binary.part("OffloadBinary string", pair.u64(8)?, pair.u64(16)?)?.text(0)?,
            };
            strings.insert(binary.text(pair.u64(0)?)?, value);
        }
        if entry.u32(4)? & METADATA_ONLY != 0 {
            continue;
        }
        let bytes = binary.part("image", entry.u64(24)?, entry.u64(32)?)?;
        let mut inner = match entry.u16(0)? {
            2 => Found::foreign(bytes, "LLVM bitcode, which has yet to be compiled"),
            3..=5 => Found::foreign(bytes, "code for an NVIDIA GPU"),
            6 if !recognise(bytes.bytes()) => Found::foreign(bytes, SPIRV),
            _ => read_nested(bytes, depth)?,
        };
        let get = |key| strings.get(key).map_or("", String::as_str);
        let name = [get("triple"), get("arch")].join(" ");
        for image in &mut inner.images {
            describe(
                binary,
                image,
                [name.trim(), get("version"), get("compile-opts"), get("link-opts")],
            )?;
            image.narrow_to(get("arch"));
            image.narrow_to(get("triple").split('-').next().unwrap_or_default());
        }
        found.adopt(inner);
    }
    Ok(found)
}

/// Gives `image` the name, version and options that its own container left empty.
fn describe(wrapper: Region<'_>, image: &mut Image, values: [&str; 4]) -> Result<()> {
    let Image { name, version, compile_options, link_options, .. } = image;
    for (field, value) in [name, version, compile_options, link_options].into_iter().zip(values) {
        if field.is_empty() {
            wrapper.spend(value.len() as u64)?;
            value.clone_into(field);
        }
    }
    Ok(())
}

/// What a type 3 note says of one image.
struct Description {
    is_native: bool,
    compile_options: String,
    link_options: String,
}

#[derive(Default)]
struct Notes {
    version: Option<String>,
    count: Option<u64>,
    images: BTreeMap<u64, Description>,
    warnings: Vec<String>,
}

impl Notes {
    /// Takes one note in, or says why it is passed over.
    fn take(&mut self, kind: u32, content: &[u8]) -> Result<(), String> {
        let number = |text: &[u8]| str::from_utf8(text).ok()?.parse::<u64>().ok();
        let fields: Vec<&[u8]> = content.splitn(5, |&byte| byte == 0).collect();
        match (kind, &fields[..]) {
            (1, [version, ..]) if self.version.is_none() => self.version = Some(printable(version)),
            (2, [count, ..]) if self.count.is_none() => {
                self.count = Some(number(count).ok_or("an image count that is not a number")?);
            }
            (1 | 2, _) => return Err(format!("a repeated note of type {kind}")),
            (3, [index, format, compile, link, ..]) => {
                let index = number(index).ok_or("an image index that is not a number")?;
                let is_native = match number(format) {
                    Some(format @ (0 | 1)) => format == 0,
                    _ => return Err(format!("image {index}, whose format is not known")),
                };
                if self.images.contains_key(&index) {
                    return Err(format!("a repeated note for image {index}"));
                }
                let (compile_options, link_options) = (printable(compile), printable(link));
                self.images.insert(index, Description { is_native, compile_options, link_options });
            }
            (3, _) => return Err("an image note with fewer than four fields".into()),
            _ => return Err(format!("a note of unknown type {kind}")),
        }
        Ok(())
    }
}

/// The images of an ELF with offload notes, or `None` if it has no such notes.
pub(super) fn read_noted(elf: &Elf<'_>, depth: u8) -> Result<Option<Found>> {
    let owned: Vec<_> = elf.notes().into_iter().filter(|note| note.owner == NOTE_OWNER).collect();
    if owned.is_empty() {
        return Ok(None);
    }
    let mut notes = Notes::default();
    for note in owned {
        if let Err(what) = notes.take(note.kind, note.content) {
            notes.warnings.push(format!("passed over {what}"));
        }
    }
    let file = elf.region.named("offload notes");
    let version = match notes.version {
        Some(version) if version == "1.0" => version,
        Some(version) => {
            return Err(file.invalid(0, format_args!("version `{version}` is not known; 1.0 is")));
        }
        None => return Err(file.invalid(0, "the note that gives the version is missing")),
    };
    let count =
        notes.count.ok_or_else(|| file.invalid(0, "the note that counts the images is missing"))?;

    let mut parts: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    for section in &elf.sections {
        let suffix = section.name.strip_prefix(IMAGE_SECTION);
        if let Some(index) = suffix.and_then(|suffix| suffix.split('_').next()?.parse().ok()) {
            parts.entry(index).or_default().push(section);
        }
    }

    let mut found = Found::new(Part::new("ELF with offload notes", file));
    found.warnings = notes.warnings;
    for index in notes.images.keys().filter(|index| !parts.contains_key(index)) {
        found.warnings.push(format!("passed over image {index}, which has no section"));
    }
    for (index, sections) in parts {
        let description = match notes.images.get(&index) {
            _ if index >= count => Err("lies past the count of images"),
            None => Err("no note describes"),
            Some(image) if !image.is_native && sections.len() > 1 => Err("is split but not native"),
            Some(image) => Ok(image),
        };
        let description = match description {
            Ok(description) => description,
            Err(why) => {
                found.warnings.push(format!("passed over image {index}, which {why}"));
                continue;
            }
        };
        let mut inner = match sections[..] {
            [only] if !description.is_native => Found::foreign(only.data, SPIRV),
            [only] => read_nested(only.data, depth)?,
            _ => read_split(file, sections.iter().map(|section| (&*section.name, section.data)))?,
        };
        let name = format!("image {index}");
        for image in &mut inner.images {
            describe(
                file,
                image,
                [&name, &version, &description.compile_options, &description.link_options],
            )?;
        }
        found.adopt(inner);
    }
    Ok(Some(found))
}

/// An image in several modules, which are linked for one core.
fn read_split<'a>(
    file: Region<'a>,
    sections: impl Iterator<Item = (&'a str, Region<'a>)>,
) -> Result<Found> {
    let mut part = Part::new("split image", file);
    let mut modules = Vec::new();
    for (name, bytes) in sections {
        if !aie_isa::Object::recognise(bytes.bytes()) {
            return Ok(Found::foreign(bytes, "modules that are not AI Engine code"));
        }
        part.children.push(Part::new("core ELF", bytes).with_detail(name.to_owned()));
        modules.push(Module::read(name, bytes.followed()?)?);
    }
    Ok(Found::one(part, Image::of_modules(modules)))
}
