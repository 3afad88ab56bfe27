//! `aie asm`.

use std::path::PathBuf;

use aie_isa::Generation;
use aie_runtime::program::{Module, OutputFile};
use anyhow::{Context, Result, ensure};

use crate::Usage;

/// Assemble a core's program into an ELF file.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie asm scale.s --target aie2 --output scale.elf")]
pub(crate) struct Asm {
    /// The assembly text.
    file: PathBuf,
    /// The cores that it is for: aie1, aie2 or aie2p.
    #[arg(long, short, value_parser = generation)]
    target: Generation,
    /// Where the result goes. By default it is FILE with the ending .elf.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn generation(name: &str) -> Result<Generation> {
    let is_named = |generation: &Generation| generation.to_string().eq_ignore_ascii_case(name);
    Generation::ALL.into_iter().find(is_named).context("expected aie1, aie2 or aie2p")
}

impl Asm {
    pub(crate) fn run(self) -> Result<()> {
        let output = self.output.unwrap_or_else(|| self.file.with_extension("elf"));
        let is_source = output
            .canonicalize()
            .is_ok_and(|it| self.file.canonicalize().is_ok_and(|source| it == source));
        ensure!(
            !is_source,
            Usage(format!("{} would replace the source; name another --output", output.display()))
        );
        let module = Module::assemble_file(&self.file, self.target)?;
        OutputFile::replace(&output, &module.to_elf())
            .with_context(|| format!("cannot write {}", output.display()))
    }
}
