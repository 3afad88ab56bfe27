//! `aie trace`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use aie_runtime::program::Instructions;
use aie_runtime::program::internal::{decode_text, read_at_most};
use aie_virtual::HardwareTrace;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::naming;

const MAX_FILE_BYTES: u64 = 1 << 28;

/// Turn the packets of an array's trace units into a timeline for Perfetto.
///
/// The timeline goes to standard output. Its microseconds are cycles.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  aie trace trace.txt > trace.json\n  \
    aie trace out.raw --offset 491520 --insts insts.txt > trace.json")]
pub(crate) struct Trace {
    /// The buffer: raw bytes, or text with one hexadecimal word on each line.
    file: PathBuf,
    /// Where the packets start, in a buffer that holds other data first.
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    offset: usize,
    /// The instruction stream that set the trace up, which names its events.
    #[arg(long, value_name = "FILE")]
    insts: Option<PathBuf>,
}

/// The words of a file that is text.
fn from_text(file: &[u8]) -> Option<Vec<u8>> {
    let text = decode_text(file);
    let word = |word: &str| {
        let digits = word.strip_prefix("0x").or(word.strip_prefix("0X")).unwrap_or(word);
        u32::from_str_radix(digits, 16).map(u32::to_le_bytes)
    };
    Some(text.split_whitespace().map(word).collect::<Result<Vec<_>, _>>().ok()?.concat())
}

fn timeline(trace: &HardwareTrace) -> Vec<Value> {
    let origin = trace.units.iter().map(|unit| unit.start).min().unwrap_or(0);
    let mut events = Vec::new();
    for (process, unit) in trace.units.iter().enumerate() {
        let mut label = |what, slot, name: &str| {
            events.push(json!({"name": what, "ph": "M", "pid": process, "tid": slot, "args": {"name": name}}));
        };
        let (tile, kind, id) = (unit.tile, unit.packet_type, unit.packet_id);
        label("process_name", 0, &format!("tile {tile}, packet type {kind}, id {id}"));
        unit.names.iter().enumerate().for_each(|(slot, name)| label("thread_name", slot, name));
        for (slot, (name, spans)) in unit.names.iter().zip(&unit.slots).enumerate() {
            events.extend(spans.iter().map(|span| {
                let (start, len) = (span.start.saturating_sub(origin), span.end - span.start);
                json!({"name": name, "ph": "X", "ts": start, "dur": len, "pid": process, "tid": slot})
            }));
        }
    }
    events
}

impl Trace {
    pub(crate) fn run(self) -> Result<()> {
        let name = self.file.display();
        let file = read_at_most(&self.file, MAX_FILE_BYTES)
            .with_context(|| format!("cannot read {name}"))?;
        let words = from_text(&file).unwrap_or(file);
        let packets = words.get(self.offset..).with_context(|| {
            format!("--offset {} is past the {} bytes of {name}", self.offset, words.len())
        })?;
        let mut trace = HardwareTrace::decode(packets).with_context(|| {
            format!("{name} holds no trace from byte {} on; see --offset", self.offset)
        })?;
        ensure!(!trace.units.is_empty(), "{name} holds no packets: no trace unit has written it");
        if let Some(path) = &self.insts {
            trace.name_events(naming(path, Instructions::open(path))?.as_bytes())?;
        }
        let events: Vec<_> = timeline(&trace).iter().map(Value::to_string).collect();
        Ok(writeln!(stdout(), "{{\"traceEvents\": [\n{}\n]}}", events.join(",\n"))?)
    }
}
