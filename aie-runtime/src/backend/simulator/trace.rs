//! The virtual array's events as tracks of a timeline.

use std::collections::BTreeMap;

use aie_hal::TileId;
use aie_virtual::internal::{RecordKind, Trace, TraceRecord};

use crate::backend::{Span, Timeline};

/// A core, a channel or a lock: its spans so far, and the one that is open.
#[derive(Default)]
struct Track {
    spans: Vec<Span>,
    open: Option<(u64, String)>,
}

impl Track {
    /// Ends the open span at `time`, and opens `next`.
    fn switch(&mut self, time: u64, next: Option<String>) {
        let ended = std::mem::replace(&mut self.open, next.map(|name| (time, name)));
        self.spans.extend(ended.map(|(start, name)| Span { name, time: start..time }));
    }
}

pub(super) fn timeline(recorded: &Trace) -> Timeline {
    let origin = recorded.events.first().map_or(0, |event| event.time);
    let mut tracks: BTreeMap<(TileId, String), Track> = BTreeMap::new();
    for &TraceRecord { time, tile, kind, .. } in &recorded.events {
        let (part, text) = match kind {
            RecordKind::CoreRunning => ("core".into(), Some("running".into())),
            RecordKind::CoreWaitsForLock { lock } => {
                ("core".into(), Some(format!("waits for lock {lock}")))
            }
            RecordKind::CoreWaitsForStream => ("core".into(), Some("waits for a stream".into())),
            RecordKind::CoreStopped => ("core".into(), None),
            RecordKind::LockAcquired { lock, .. } => (format!("lock {lock}"), Some("held".into())),
            RecordKind::LockReleased { lock, value } => {
                (format!("lock {lock}"), Some(format!("free with {value}")))
            }
            RecordKind::TransferStarted { channel, descriptor } => {
                (channel.to_string(), Some(format!("descriptor {descriptor}")))
            }
            RecordKind::TransferFinished { channel, .. } => (channel.to_string(), None),
            _ => continue,
        };
        tracks.entry((tile, part)).or_default().switch(time - origin, text);
    }
    let end = recorded.events.last().map_or(0, |event| event.time - origin + 1);
    let finish = |((tile, part), mut track): ((TileId, String), Track)| {
        track.switch(end, None);
        (format!("{tile} {part}"), track.spans)
    };
    Timeline {
        tracks: tracks.into_iter().map(finish).collect(),
        overrun: recorded.overrun,
        has_cycles: recorded.has_cycles,
    }
}
