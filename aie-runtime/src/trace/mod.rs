//! A timeline of what a device did, in the Chrome JSON format that Perfetto opens.

#[cfg(feature = "virtual")]
mod array;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use crate::device::Shared;
use crate::queue::Completion;
use crate::sync::lock;
use crate::{Device, Error, Result};
use aie_program::OutputFile;

/// The process id under which a viewer groups the queues.
const HOST: u32 = 1;

/// What has been recorded so far.
pub(crate) struct Recorder {
    started: Instant,
    limit: usize,
    /// Each with its queue's number, its count of packets and the moment of its submission.
    operations: Vec<(Arc<Completion>, u8, usize, Instant)>,
    overrun: u64,
}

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
    /// virtual board adds its cores, locks and DMA channels; their time counts the model's work,
    /// not cycles. Each of the two keeps `limit` events and counts the rest.
    pub fn start_trace(&self, limit: usize) {
        let recorder =
            Recorder { started: Instant::now(), limit, operations: Vec::new(), overrun: 0 };
        *lock(&self.shared.trace) = Some(recorder);
        #[cfg(feature = "virtual")]
        self.shared.with_model(|model| model.start_trace(limit));
    }

    /// Ends the recording. What is still under way is shown up to this moment.
    pub fn stop_trace(&self) -> Trace {
        let Some(Recorder { started, operations, overrun, .. }) = lock(&self.shared.trace).take()
        else {
            return Trace::default();
        };
        let mut trace =
            Trace { events: vec![name("process_name", HOST, 0, "host operations")], overrun };
        let micros = |moment: Instant| (moment - started).as_secs_f64() * 1e6;
        for (id, (operation, queue, packets, submitted)) in operations.into_iter().enumerate() {
            let outcome = match operation.result() {
                Some(Ok(())) => "ok".into(),
                Some(Err(error)) => error.to_string(),
                None => "not complete".into(),
            };
            let details = json!({"queue": queue, "packets": packets, "outcome": outcome});
            // Operations overlap, so they are asynchronous spans.
            for (phase, moment) in
                [("b", submitted), ("e", operation.seen_at().unwrap_or_else(Instant::now))]
            {
                trace.events.push(json!({
                    "name": operation.name, "cat": "queue", "ph": phase, "id": id,
                    "ts": micros(moment.max(submitted)), "pid": HOST, "tid": queue, "args": details,
                }));
            }
        }
        #[cfg(feature = "virtual")]
        if let Some(recorded) = self.shared.with_model(aie_virtual::internal::Platform::stop_trace)
        {
            trace.add_array(&recorded);
        }
        trace
    }
}

impl Shared {
    pub(crate) fn trace_submission(
        &self,
        operation: &Arc<Completion>,
        lane: usize,
        packets: usize,
    ) {
        match &mut *lock(&self.trace) {
            Some(recorder) if recorder.operations.len() < recorder.limit => {
                recorder.operations.push((operation.clone(), lane as u8, packets, Instant::now()));
            }
            Some(recorder) => recorder.overrun += 1,
            None => {}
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
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        OutputFile::replace(path.as_ref(), self.to_json().as_bytes())
            .map_err(Error::io(format!("write {:?}", path.as_ref())))
    }
}
