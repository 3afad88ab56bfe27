//! `cargo xtask firmware`: the boards' images.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use elf::ElfBytes;
use elf::abi::{SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS};
use elf::endian::LittleEndian;

use crate::cargo::build_executable;
use crate::cross::cargo_for;

pub(crate) const TARGET: &str = "aarch64-unknown-none-softfloat";

/// A board that the project has an image for.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Image {
    /// The command processor for a host.
    Vck5000,
    /// An application that is its own command processor.
    Vek280,
}

/// Builds the VCK5000's standard image.
pub(crate) fn build() -> Result<PathBuf> {
    Image::Vck5000.build(None)
}

impl Image {
    /// Builds the board's standard image, or one of its crate's examples.
    pub(crate) fn build(self, example: Option<&str>) -> Result<PathBuf> {
        let (package, features) = match self {
            Self::Vck5000 => ("aie-vck5000", ""),
            Self::Vek280 => ("aie-vek280", "--features image"),
        };
        let target = example.map_or(format!("--bin {package}"), |name| format!("--example {name}"));
        build_executable(&mut builder(&format!("--package {package} {features} {target}"))?)
    }
}

/// The command that builds the image which `selection` names.
pub(crate) fn builder(selection: &str) -> Result<Command> {
    let mut command = cargo_for(TARGET, &format!("build --quiet --profile firmware {selection}"))?;
    command.env("DEFMT_LOG", std::env::var_os("DEFMT_LOG").unwrap_or_else(|| "info".into()));
    Ok(command)
}

/// The bytes that an image takes in memory.
#[derive(Default)]
pub(crate) struct Size {
    pub(crate) text: u64,
    data: u64,
    zeroed: u64,
}

impl Size {
    pub(crate) fn of(image: &Path) -> Result<Self> {
        let bytes = std::fs::read(image)?;
        let file = ElfBytes::<LittleEndian>::minimal_parse(&bytes)?;
        let mut size = Self::default();
        for section in file.section_headers().context("the image has no sections")? {
            let has = |flag: u32| section.sh_flags & u64::from(flag) != 0;
            match section.sh_type {
                _ if !has(SHF_ALLOC) => {}
                _ if has(SHF_EXECINSTR) => size.text += section.sh_size,
                SHT_NOBITS => size.zeroed += section.sh_size,
                _ => size.data += section.sh_size,
            }
        }
        Ok(size)
    }
}

/// Builds an image, and prints its size and then its path.
pub(crate) fn run(image: Image, example: Option<&str>) -> Result<()> {
    let image = image.build(example)?;
    let Size { text, data, zeroed } = Size::of(&image)?;
    println!("{text} bytes of code, {data} of data, {zeroed} of variables and stack");
    println!("{}", image.display());
    Ok(())
}
