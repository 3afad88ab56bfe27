//! Making writes durable. The ring allows only reads and writes, so the host does it.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::fs::OFlags;

use crate::backend::{Context, Step, Work};
use crate::{Error, Result};

/// Syncs on a thread of its own, so that a slow disk holds up no other wait and no deadline.
pub(super) struct Flush {
    files: Arc<[File]>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Flush {
    pub(super) fn of(files: Arc<[File]>) -> Self {
        Self { files, thread: None }
    }
}

impl Work for Flush {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            let outcome = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            return outcome.map(|()| Step::Done);
        }
        if self.thread.is_none() {
            let (files, builder) = (self.files.clone(), thread::Builder::new());
            let sync_all = move || {
                let outcomes = files.iter().enumerate().map(|(index, file)| {
                    sync(file).map_err(Error::io(format!("make file {index} durable")))
                });
                // A failure does not spare the later files.
                outcomes.fold(Ok(()), Result::and)
            };
            self.thread = Some(builder.spawn(sync_all).map_err(Error::io("start a flush"))?);
        }
        Ok(Step::Stalled)
    }
}

fn sync(file: &File) -> io::Result<()> {
    if rustix::fs::fcntl_getfl(file)? & OFlags::RWMODE == OFlags::RDONLY {
        return Ok(());
    }
    file.sync_data()
}
