//! `aie status`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use aie_runtime::Snapshot;
use anyhow::Result;
use serde_json::json;

use crate::device::Selection;

/// Show who waits for whom, without disturbing the array or the process that is using it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie status --device pci:board --save hang.json\n  aie status --from hang.json"
)]
pub(crate) struct Status {
    /// Also keep the registers in a file.
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    save: Option<PathBuf>,
    /// Read such a file, and no device.
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Also print the state of every tile that is in use.
    #[arg(long, conflicts_with = "json")]
    tiles: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

impl Status {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let snapshot = match self.from {
            Some(path) => Snapshot::open(path)?,
            None => device.open_to_look()?.snapshot()?,
        };
        self.save.map(|path| snapshot.save(path)).transpose()?;
        let diagnosis = snapshot.diagnose();
        let (state, summary) = if diagnosis.is_progressing() {
            ("progressing", "the array is at work")
        } else if diagnosis.causes().next().is_some() {
            ("stuck", "a transfer from or to the host is stuck")
        } else if diagnosis.findings().iter().any(|finding| finding.tile.is_some()) {
            ("waiting", "nothing moves")
        } else {
            ("idle", "no transfer from or to the host is under way")
        };
        let mut out = stdout().lock();
        if self.json {
            let findings = diagnosis.findings().iter().map(|finding| {
                let tile = finding.tile.map(|tile| [tile.col.0, tile.row.0]);
                json!({"tile": tile, "text": finding.text, "cause": finding.is_cause})
            });
            let findings: Vec<_> = findings.collect();
            return Ok(writeln!(out, "{}", json!({"state": state, "findings": findings}))?);
        }
        if self.tiles {
            write!(out, "{snapshot}")?;
        }
        writeln!(out, "{state}: {summary}")?;
        Ok(diagnosis.to_string().lines().try_for_each(|line| writeln!(out, "  {line}"))?)
    }
}
