//! `aie disasm`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use aie_runtime::Program;
use anyhow::{Context, Result};

/// Print the machine code of a design's cores.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie disasm final.xclbin")]
pub(crate) struct Disasm {
    /// A core ELF, AIRBIN, xclbin, PDI, CDO or offload bundle.
    file: PathBuf,
}

impl Disasm {
    pub(crate) fn run(self) -> Result<()> {
        let name = || format!("cannot disassemble {}", self.file.display());
        let program = Program::open(&self.file).with_context(name)?;
        let mut out = BufWriter::new(stdout().lock());
        write!(out, "{}", program.disassemble().with_context(name)?)?;
        Ok(out.flush()?)
    }
}
