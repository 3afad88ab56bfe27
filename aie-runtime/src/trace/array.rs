//! The virtual board's events as tracks of a timeline.

use std::collections::BTreeMap;

use aie_hal::TileId;
use aie_virtual::internal::{Event, EventKind};
use serde_json::{Value, json};

use super::{Trace, name};

const ARRAY: u32 = 2;

/// A core, a channel or a tile's locks, and the span that is open there.
struct Track {
    number: usize,
    open: Option<(u64, String)>,
}

impl Track {
    /// Ends the open span at `time`, and opens `next`.
    fn switch(&mut self, time: u64, next: Option<String>) -> Option<Value> {
        let (start, name) = std::mem::replace(&mut self.open, next.map(|name| (time, name)))?;
        Some(
            json!({"name": name, "ph": "X", "ts": start, "dur": time - start, "pid": ARRAY, "tid": self.number}),
        )
    }
}

impl Trace {
    pub(super) fn add_array(&mut self, recorded: &aie_virtual::internal::Trace) {
        self.overrun += recorded.overrun;
        self.events.push(name(
            "process_name",
            ARRAY,
            0,
            "virtual array (time is the model's work)",
        ));
        let origin = recorded.events.first().map_or(0, |event| event.time);
        let mut tracks: BTreeMap<(TileId, String), Track> = BTreeMap::new();
        for &Event { time, tile, kind, .. } in &recorded.events {
            let (part, text) = match kind {
                EventKind::CoreRunning => ("core".into(), Some("running".into())),
                EventKind::CoreWaitsForLock { lock } => {
                    ("core".into(), Some(format!("waits for lock {lock}")))
                }
                EventKind::CoreWaitsForStream => ("core".into(), Some("waits for a stream".into())),
                EventKind::CoreStopped => ("core".into(), None),
                EventKind::LockAcquired { lock, .. } => {
                    (format!("lock {lock}"), Some("held".into()))
                }
                EventKind::LockReleased { lock, value } => {
                    (format!("lock {lock}"), Some(format!("free with {value}")))
                }
                EventKind::TransferStarted { channel, descriptor } => {
                    (channel.to_string(), Some(format!("descriptor {descriptor}")))
                }
                EventKind::TransferFinished { channel, .. } => (channel.to_string(), None),
                _ => continue,
            };
            let number = tracks.len() + 1;
            let track = tracks.entry((tile, part)).or_insert(Track { number, open: None });
            self.events.extend(track.switch(time - origin, text));
        }
        let end = recorded.events.last().map_or(0, |event| event.time - origin + 1);
        for ((tile, part), mut track) in tracks {
            self.events.extend(track.switch(end, None));
            self.events.push(name("thread_name", ARRAY, track.number, &format!("{tile} {part}")));
        }
    }
}
