//! `aie info`.

use std::io::{Write, stdout};

use aie_runtime::hal::aql::command::Features;
use anyhow::Result;
use serde_json::json;

use crate::device::Selection;

const FEATURES: [(Features, &str); 11] = [
    (Features::BASE, "status codes"),
    (Features::TRANSACTION, "transactions"),
    (Features::CANCEL, "cancel"),
    (Features::TIMING, "timing"),
    (Features::HOST_MEMORY, "host memory"),
    (Features::FILL_COPY, "fill and copy"),
    (Features::STORAGE, "storage"),
    (Features::STOP_CHANNEL, "channel stop"),
    (Features::CHECK_GUARDS, "stack guards"),
    (Features::CANCEL_OWN_QUEUE, "cancel on the same queue"),
    (Features::READ_ONLY_OBSERVER, "read-only observer"),
];

/// Show a device's firmware, pool and array.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie info --device virtual:vck5000,stock")]
pub(crate) struct Info {
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

impl Info {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let device = device.open()?;
        let (info, pool, chip) = (device.info(), device.pool().stats(), device.info().chip);
        let offered = FEATURES.iter().filter(|(feature, _)| info.features.contains(*feature));
        let features: Vec<&str> = offered.map(|&(_, name)| name).collect();
        let dma_columns: Vec<u8> = chip.shim_dma_columns().map(|col| col.0).collect();
        let serial = info.serial.map(|serial| format!("{serial:032x}"));
        let mut out = stdout().lock();
        if self.json {
            let value = json!({
                "name": info.name,
                "firmware": info.firmware.to_string(),
                "features": features,
                "queues": info.queues,
                "serial": serial,
                "pools": [{"bytes": pool.capacity.0, "free": pool.free().0}],
                "array": {
                    "chip": chip.name(),
                    "generation": chip.generation().to_string(),
                    "columns": chip.columns(),
                    "rows": chip.rows(),
                    "shim_dma_columns": dma_columns,
                },
            });
            return Ok(writeln!(out, "{value}")?);
        }
        let features = if features.is_empty() { "none".into() } else { features.join(", ") };
        writeln!(out, "device    {}", info.name)?;
        writeln!(out, "firmware  {}", info.firmware)?;
        writeln!(out, "features  {features}")?;
        writeln!(out, "queues    {}", info.queues)?;
        writeln!(out, "serial    {}", serial.as_deref().unwrap_or("unknown"))?;
        writeln!(out, "pool      {} MiB", pool.capacity.0 >> 20)?;
        let (generation, columns, rows) = (chip.generation(), chip.columns(), chip.rows());
        writeln!(
            out,
            "array     {chip} ({generation}), {columns} columns of {rows} rows with the shim"
        )?;
        Ok(writeln!(out, "shim DMA  columns {dma_columns:?}")?)
    }
}
