//! `aie list`.

use std::io::{Write, stdout};

use aie_runtime::Device;
use anyhow::Result;
use serde_json::json;

/// Name the devices of this machine, without opening any.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie list")]
pub(crate) struct List {
    /// Print one JSON array.
    #[arg(long)]
    json: bool,
}

impl List {
    pub(crate) fn run(self) -> Result<()> {
        let names = Device::list();
        let text = match self.json {
            true => json!(names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>())
                .to_string(),
            false => names.join("\n"),
        };
        Ok(writeln!(stdout(), "{text}")?)
    }
}
