//! `cargo xtask firmware` and `cargo xtask log`: the VCK5000's image and its messages.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::{SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS};
use elf::endian::LittleEndian;

use crate::cargo::{build_executable, cargo};
use crate::cross::cargo_for;

pub(crate) const TARGET: &str = "aarch64-unknown-none-softfloat";

/// Builds the standard image.
pub(crate) fn build() -> Result<PathBuf> {
    build_image("--bin aie-vck5000")
}

/// Builds an image of `boards/vck5000/examples`.
pub(crate) fn build_example(name: &str) -> Result<PathBuf> {
    build_image(&format!("--example {name}"))
}

fn build_image(selection: &str) -> Result<PathBuf> {
    let arguments = format!("build --quiet --profile firmware --package aie-vck5000 {selection}");
    let level = std::env::var_os("DEFMT_LOG").unwrap_or_else(|| "info".into());
    build_executable(cargo_for(TARGET, &arguments)?.env("DEFMT_LOG", level))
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
pub(crate) fn run(example: Option<&str>) -> Result<()> {
    let image = example.map_or_else(build, build_example)?;
    let Size { text, data, zeroed } = Size::of(&image)?;
    println!("{text} bytes of code, {data} of data, {zeroed} of variables and stack");
    println!("{}", image.display());
    Ok(())
}

/// A command that prints the messages that `image` wrote to `input`.
pub(crate) fn log_decoder(image: &Path, input: &Path) -> Result<Command> {
    let mut build = cargo("build --quiet --package aie-rigs --features log --bin log");
    let mut decoder = Command::new(build_executable(&mut build)?);
    decoder.args([image, input]);
    Ok(decoder)
}

/// Prints the messages of a serial port or a capture.
pub(crate) fn log(image: Option<PathBuf>, input: &Path) -> Result<()> {
    let status = log_decoder(&image.map_or_else(build, Ok)?, input)?.status()?;
    ensure!(status.success(), "the log was not decoded");
    Ok(())
}
