//! A timeline of what a device did, in the Chrome JSON format that Perfetto opens.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use aie_program::OutputFile;
use serde_json::{Value, json};

use crate::backend::{Span, Timeline};
use crate::device::Device;
use crate::error::{Error, Result};

/// The process ids under which a viewer groups the queues, and the array's tracks.
const HOST: u32 = 1;
const ARRAY: u32 = 2;

/// A finished recording. See [`Device::start_trace`].
#[derive(Clone, Default)]
pub struct Trace {
    events: Vec<Value>,
    overrun: u64,
}

impl Device {
    /// Starts recording, and discards a recording that is under way.
    ///
    /// Every device records its operations, from submission until the host saw them complete. The
    /// virtual board adds its cores, locks and DMA channels; their time counts cycles during a
    /// profile, and else the model's work. Each of the two keeps `limit` events and counts the rest.
    pub fn start_trace(&self, limit: usize) {
        self.scheduler().start_recording(limit);
        self.backend().model().into_iter().for_each(|model| model.start_trace(limit));
    }

    /// Ends the recording. What is still under way is shown up to this moment.
    pub fn stop_trace(&self) -> Trace {
        let Some((operations, overrun)) = self.scheduler().stop_recording() else {
            return Trace::default();
        };
        let mut trace =
            Trace { events: vec![name("process_name", HOST, 0, "host operations")], overrun };
        let started = operations.first().map_or_else(Instant::now, |&(_, _, submitted)| submitted);
        let micros = |moment: Instant| (moment - started).as_secs_f64() * 1e6;
        for (id, (operation, queue, submitted)) in operations.into_iter().enumerate() {
            let outcome = match operation.outcome() {
                Some(Ok(())) => "ok".into(),
                Some(Err(failure)) => format!("{} failed: {}", operation.name, failure.describe()),
                None => "not complete".into(),
            };
            let packets = operation.packets.load(Relaxed);
            let details = json!({"queue": queue, "packets": packets, "outcome": outcome});
            // Operations overlap, so they are asynchronous spans.
            for (phase, moment) in [
                ("b", submitted),
                ("e", operation.seen_at.get().copied().unwrap_or_else(Instant::now)),
            ] {
                trace.events.push(json!({
                    "name": operation.name, "cat": "queue", "ph": phase, "id": id,
                    "ts": micros(moment.max(submitted)), "pid": HOST, "tid": queue, "args": details,
                }));
            }
        }
        if let Some(timeline) = self.backend().model().and_then(|model| model.stop_trace()) {
            trace.add_array(timeline);
        }
        trace
    }
}

impl Trace {
    fn add_array(&mut self, Timeline { tracks, overrun, has_cycles }: Timeline) {
        self.overrun += overrun;
        self.events.push(name(
            "process_name",
            ARRAY,
            0,
            if has_cycles {
                "virtual array (time is cycles)"
            } else {
                "virtual array (time is the model's work)"
            },
        ));
        for (number, (track, spans)) in (1..).zip(tracks) {
            self.events.extend(spans.into_iter().map(|Span { name, time }| {
                let (start, length) = (time.start, time.end - time.start);
                json!({"name": name, "ph": "X", "ts": start, "dur": length, "pid": ARRAY, "tid": number})
            }));
            self.events.push(name("thread_name", ARRAY, number, &track));
        }
    }
}

fn name(what: &str, process: u32, track: usize, name: &str) -> Value {
    json!({"name": what, "ph": "M", "pid": process, "tid": track, "args": {"name": name}})
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "trace of {} events, and {} more that did not fit",
            self.events.len(),
            self.overrun
        )
    }
}

impl Trace {
    /// How many events did not fit, and are missing from the end.
    pub fn overrun(&self) -> u64 {
        self.overrun
    }

    /// The timeline as a JSON document.
    pub fn to_json(&self) -> String {
        let events: Vec<String> = self.events.iter().map(Value::to_string).collect();
        let (events, overrun) = (events.join(",\n"), self.overrun);
        format!("{{\"otherData\": {{\"overrun\": {overrun}}}, \"traceEvents\": [\n{events}\n]}}\n")
    }

    /// Writes [`to_json`](Self::to_json) to `path`. A failure leaves any old file as it was.
    ///
    /// # Errors
    /// [`Error::Io`] if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        OutputFile::replace(path.as_ref(), self.to_json().as_bytes())
            .map_err(Error::io(format!("write {:?}", path.as_ref())))
    }
}
