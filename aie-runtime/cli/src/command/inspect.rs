//! `aie inspect`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use aie_runtime::Program;
use anyhow::{Context, Result};

use crate::report::{ReportFile, check_distinct};

/// Show what a design file or an instruction stream holds.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie inspect add.airbin --svg placement.svg\n  aie inspect final.xclbin --json"
)]
pub(crate) struct Inspect {
    /// A core ELF, AIRBIN, xclbin, PDI, CDO, instruction stream or offload bundle.
    file: PathBuf,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    /// Also draw the placement and routes.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

impl Inspect {
    pub(crate) fn run(self) -> Result<()> {
        let program = super::naming(&self.file, Program::open(&self.file))?;
        let inspection = program.inspect();
        if let Some(path) = self.svg {
            check_distinct("--svg", &path, [&self.file])?;
            let drawing = inspection.to_svg().context("the file holds no design to draw")?;
            ReportFile::create(path)?.finish(&drawing)?;
        }
        let mut out = BufWriter::new(stdout().lock());
        match self.json {
            true => writeln!(out, "{}", inspection.to_json()),
            false => write!(out, "{inspection}"),
        }?;
        Ok(out.flush()?)
    }
}
