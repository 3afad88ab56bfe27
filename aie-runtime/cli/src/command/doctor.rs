//! `aie doctor`.

use std::io::{Write, stdout};

use aie_runtime::doctor::{self, Health, Observation};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::device::Selection;

/// Say what stops a device from opening, and how to fix it. Without --device, check every card.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie doctor --device pci:board\n  aie doctor --device vfio:03:00.0"
)]
pub(crate) struct Doctor {
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let observations = device.given().map_or_else(|| Ok(doctor::survey()), doctor::examine)?;
        if self.json {
            let checks: Vec<_> = observations.iter().map(to_json).collect();
            writeln!(stdout(), "{}", json!({"checks": checks}))?;
        } else {
            print(&observations)?;
        }
        let healthy = observations.iter().all(|it| it.health != Health::Problem);
        ensure!(healthy, "a device cannot be opened");
        Ok(())
    }
}

fn to_json(
    Observation { subject, check, health, detail, fix, .. }: &Observation,
) -> serde_json::Value {
    let status = health.to_string();
    json!({"subject": subject, "name": check, "status": status, "detail": detail, "fix": fix})
}

fn print(observations: &[Observation]) -> std::io::Result<()> {
    for group in observations.chunk_by(|a, b| a.subject == b.subject) {
        writeln!(stdout(), "{}", group[0].subject)?;
        for Observation { check, health, detail, fix, .. } in group {
            writeln!(stdout(), "  {health:8} {check:14} {detail}")?;
            if let Some(fix) = fix {
                writeln!(stdout(), "  {:8} {:14} {fix}", "", "  fix:")?;
            }
        }
    }
    Ok(())
}
