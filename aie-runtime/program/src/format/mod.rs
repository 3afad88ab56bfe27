//! The file formats, told apart by their content. `docs/programs.md` lists them.
//!
//! - An xclbin gives one image for each PDI, as wide as its partition says. A PDI or CDO may be plain,
//!   or transformed by AMD's packager. It is for AIE2 or AIE2P if the start of its code decodes only
//!   as that, and for AIE2P if its partition has more than five columns. Failing that, an offload
//!   binary's `arch` or triple of `aie2`, `npu1`, `aie2p` or `npu2` settles it.
//! - A text AIRBIN is one column with no position of its own. Its shim's channel registers are left
//!   out, since loading them would queue empty tasks.
//! - A legacy stream is read as the transaction that does the same. Riallto's `.seq` templates hold
//!   placeholders where their parameters go.
//! - Only zeros may follow a stream in its file. In hexadecimal text, line ends or commas separate
//!   the words, and `#` and `//` start comments.
//! - A control ELF's stream is its `.ctrltext`. A full ELF has a stream called `KERNEL:INSTANCE` for
//!   each kernel.
//! - A core ELF whose entry point is not 0 is only listed.
//! - Offload binaries may be alone, in a row, nested, or in a host ELF's `.llvm.offloading`. In an ELF
//!   with offload notes, the parts of a split image are linked for one core, and bad notes are
//!   skipped with a warning.
//! - What cannot be loaded is listed as an image that fits no device, so that it does not spoil a
//!   bundle. Boot images, compressed files and Git LFS pointers are refused by name.
//! - Control characters in names are escaped when the file is read.
//!
//! | Limit | Value |
//! |---|---|
//! | File size | 1 GiB |
//! | Containers within one another | 8 |
//! | Data that a file's tables may point at, counting repeats, and 16 KiB for each image | 16 times its size, plus 4 MiB |

pub(super) mod airbin;
mod cdo;
mod control_elf;
mod dataflow;
mod dpu;
pub(super) mod elf;
mod hex;
mod names;
mod offload;
mod pdi;
pub(super) mod region;
mod stream;
mod text_airbin;
mod xclbin;
mod xclbin_writer;

use std::borrow::Cow;
use std::ops::Range;

use ::elf::abi::{ELFDATA2MSB, EM_AARCH64, EM_AMDGPU, EM_CUDA, EM_X86_64};
use aie_isa::Object;

use self::elf::Elf;
use self::region::{Region, Source};
use super::input::decode_text;
use super::module::read_object;
use super::{Image, Module, Result};

/// How many containers may lie within one another.
const MAX_NESTING: u8 = 8;
/// What an image costs of a file's budget however small it is, since each spans a whole array.
const IMAGE_COST: u64 = 16 << 10;
/// How much of a file is read to see whether it is one of the text formats.
const TEXT_SAMPLE: usize = 1 << 20;

/// A node of a file's container tree.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) kind: &'static str,
    pub(super) span: Range<usize>,
    pub(super) detail: String,
    pub(super) children: Vec<Part>,
}

impl Part {
    fn new(kind: &'static str, region: Region<'_>) -> Self {
        Self { kind, span: region.span(), detail: String::new(), children: Vec::new() }
    }

    fn with_detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }
}

/// What a container holds.
#[derive(Clone, Debug)]
pub(super) struct Found {
    pub(super) part: Part,
    pub(super) images: Vec<Image>,
    pub(super) warnings: Vec<String>,
}

impl Found {
    fn new(part: Part) -> Self {
        Self { part, images: Vec::new(), warnings: Vec::new() }
    }

    fn one(part: Part, image: Image) -> Self {
        Self { images: vec![image], ..Self::new(part) }
    }

    /// An image that came from no file.
    pub(super) fn built(image: Image) -> Self {
        Self::one(
            Part { kind: "built program", span: 0..0, detail: String::new(), children: Vec::new() },
            image,
        )
    }

    fn foreign(region: Region<'_>, what: &str) -> Self {
        Self::one(Part::new("image", region).with_detail(what.into()), Image::foreign(what))
    }

    fn adopt(&mut self, inner: Self) {
        self.part.children.push(inner.part);
        self.images.extend(inner.images);
        self.warnings.extend(inner.warnings);
    }
}

pub(super) fn read(bytes: Vec<u8>) -> Result<Found> {
    let source = Source::new(bytes);
    let file = source.whole();
    read_any(file, 0)?.ok_or_else(|| file.invalid(0, why_unknown(file.bytes())))
}

/// The image inside a wrapper. It may be for any device, so an unknown format is no fault.
fn read_nested(image: Region<'_>, depth: u8) -> Result<Found> {
    if depth >= MAX_NESTING {
        return Err(
            image.invalid(0, format_args!("containers are nested more than {MAX_NESTING} deep"))
        );
    }
    image.spend(IMAGE_COST)?;
    let found = read_any(image.followed()?, depth + 1)?;
    Ok(found.unwrap_or_else(|| Found::foreign(image, "a format that is not for an AI Engine")))
}

fn read_any(region: Region<'_>, depth: u8) -> Result<Option<Found>> {
    let found = match region.bytes() {
        bytes if bytes.starts_with(elf::MAGIC) => read_elf(region, depth)?,
        bytes if bytes.starts_with(b"!<arch>\n") => read_archive(region)?,
        bytes if xclbin::recognise(bytes) => xclbin::read(region)?,
        bytes if cdo::is_pdi(bytes) => cdo::read_pdi(region)?,
        bytes if cdo::is_cdo(bytes) => cdo::read_cdo(region)?,
        bytes if offload::recognise(bytes) => offload::read_binaries(region, depth)?,
        [0x03, 0x02, 0x23, 0x07, ..] => Found::foreign(region, offload::SPIRV),
        bytes if stream::recognise(bytes) => stream::read(region)?,
        _ => return read_text(region),
    };
    Ok(Some(found))
}

fn sample(bytes: &[u8]) -> Cow<'_, str> {
    decode_text(&bytes[..bytes.len().min(TEXT_SAMPLE)])
}

fn read_text(file: Region<'_>) -> Result<Option<Found>> {
    let read = match sample(file.bytes()).as_bytes() {
        text if text_airbin::recognise(text) => text_airbin::read,
        text if hex::recognise(text) => stream::read_text,
        _ => return Ok(None),
    };
    let mut found = read(file.decoded(&decode_text(file.bytes())))?;
    found.part.span = file.span();
    Ok(Some(found))
}

fn read_archive(region: Region<'_>) -> Result<Found> {
    let members = Object::read_archive(region.bytes());
    let members =
        members.map_err(|error| region.named("archive").invalid(error.offset, error.cause))?;
    let part = Part::new("archive", region).with_detail(format!("{} members", members.len()));
    Ok(Found::one(
        part,
        Image::of_objects("an archive of object files, which are yet to be linked", members),
    ))
}

fn read_elf(region: Region<'_>, depth: u8) -> Result<Found> {
    if let [_, _, _, _, _, ELFDATA2MSB, ..] = region.bytes() {
        return Ok(Found::foreign(region, "an ELF file for a big-endian machine"));
    }
    if Object::recognise(region.bytes()) {
        let object = read_object(region)?;
        if !object.is_placed() {
            let image = Image::of_objects(
                "an object file, which its compiler has yet to link",
                vec![("object".into(), object)],
            );
            return Ok(Found::one(Part::new("object file", region), image));
        }
        if object.entry() != 0 {
            let why =
                format!("its entry point is {:#x}, and every core starts at 0", object.entry());
            let image = Image::of_objects(&why, vec![("core".into(), object)]);
            return Ok(Found::one(Part::new("core ELF", region), image));
        }
        let module = Module::of_object("core", object, region)?;
        return Ok(Found::one(Part::new("core ELF", region), Image::of_modules(vec![module])));
    }
    let elf = Elf::read(region)?;
    match (elf.header.osabi, elf.header.e_machine) {
        (control_elf::ABI, _) => return control_elf::read(&elf),
        // AMD's GPU code has the same number.
        (control_elf::PAGED_ABI, machine) if machine != EM_AMDGPU => {
            return Ok(Found::foreign(
                region,
                "a paged control ELF, whose command language is not public",
            ));
        }
        (_, airbin::MACHINE) => return airbin::read(&elf),
        _ => {}
    }
    if let Some(found) = offload::read_noted(&elf, depth)? {
        return Ok(found);
    }
    let mut found = Found::new(Part::new("host ELF", region));
    for section in elf.sections.iter().filter(|section| section.name == ".llvm.offloading") {
        found.adopt(offload::read_binaries(section.data, depth)?);
    }
    if found.part.children.is_empty() {
        let machine = match elf.header.e_machine {
            EM_AARCH64 => "AArch64".into(),
            EM_AMDGPU => "an AMD GPU".into(),
            EM_CUDA => "an NVIDIA GPU".into(),
            EM_X86_64 => "x86-64".into(),
            number => format!("machine {number}"),
        };
        return Ok(Found::foreign(
            region,
            &format!("an ELF file for {machine}, with no AI Engine image in it"),
        ));
    }
    Ok(found)
}

fn why_unknown(bytes: &[u8]) -> &'static str {
    let text = sample(bytes);
    match bytes {
        _ if text.is_empty() => "the file is empty",
        _ if text.starts_with("version https://git-lfs") => {
            "this is a Git LFS pointer, not the file itself; `git lfs pull` fetches that"
        }
        [0xDD, 0, 0, 0, _, ..] if bytes.len() >= 24 => {
            "this is a boot image for a whole Versal device, not a design"
        }
        [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] => {
            "this is a compressed file or a zip archive; unpack it first"
        }
        _ if text.starts_with("Xilinx ASCII") => {
            "this is a boot-time CDO in text form, not a design"
        }
        _ => "not a core ELF, AIRBIN, xclbin, PDI, CDO, instruction stream or offload bundle",
    }
}
