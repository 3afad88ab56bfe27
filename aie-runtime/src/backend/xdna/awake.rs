//! Keeping the NPU powered for a design that holds state.
//!
//! The driver of Linux 7 powers the NPU down once it has been idle for 5 seconds, and loads
//! every design afresh for its next job. Any query counts as a use, and starts that time again.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::kernel::Kernel;
use super::{query, uapi};
use crate::error::{Error, Result};

const PERIOD: Duration = Duration::from_secs(1);

/// Queries the driver now and then, until it is dropped.
pub(super) struct KeepAwake {
    _stop: Sender<()>,
}

impl KeepAwake {
    pub(super) fn start(kernel: Arc<dyn Kernel>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("aie-awake".into()).spawn(move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                // If this fails and the state is lost, the design's next job fails.
                let _ = query::<[u32; 4]>(&*kernel, uapi::INFO_FIRMWARE);
            }
        });
        thread.map(|_| Self { _stop: stop }).map_err(Error::io("start a thread"))
    }
}
