//! `aie check`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use aie_runtime::Program;
use aie_runtime::program::Level;
use anyhow::{Result, ensure};

/// Look for machine code that a core would run wrongly.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie check final.xclbin\n  aie check add.airbin --strict --json"
)]
pub(crate) struct Check {
    /// A design, a core ELF, an object file or an archive of them.
    file: PathBuf,
    /// Hold the code to the documented figures, which AMD's Chess compiler goes a little past.
    #[arg(long)]
    strict: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn run(self) -> Result<()> {
        let level = if self.strict { Level::Documented } else { Level::Observed };
        let hazards = Program::open(&self.file).and_then(|program| program.check(level));
        let hazards = super::naming(&self.file, hazards)?;
        let (count, bundles) = (hazards.findings.len(), hazards.bundles - hazards.unknown);
        let mut out = BufWriter::new(stdout().lock());
        if self.json {
            writeln!(out, "{}", hazards.to_json())?;
        } else if count == 0 {
            writeln!(out, "no hazard in {bundles} bundles")?;
        } else {
            hazards.findings.iter().try_for_each(|hazard| writeln!(out, "{hazard}"))?;
        }
        out.flush()?;
        if hazards.unknown > 0 {
            eprintln!(
                "warning: {} more bundles have no known encoding, and were not checked",
                hazards.unknown
            );
        }
        ensure!(
            count == 0,
            "{count} {} in {bundles} bundles",
            if count == 1 { "hazard" } else { "hazards" }
        );
        Ok(())
    }
}
