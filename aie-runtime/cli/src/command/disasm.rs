//! `aie disasm`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use aie_runtime::Program;
use anyhow::Result;

/// Print the machine code of a design's cores.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie disasm add.airbin")]
pub(crate) struct Disasm {
    /// A core ELF, AIRBIN, xclbin, PDI, CDO or offload bundle.
    file: PathBuf,
}

impl Disasm {
    pub(crate) fn run(self) -> Result<()> {
        let listing = Program::open(&self.file).and_then(|program| program.disassemble());
        let mut out = BufWriter::new(stdout().lock());
        write!(out, "{}", super::naming(&self.file, listing)?)?;
        Ok(out.flush()?)
    }
}
