//! Stopping, starting and re-arming a loaded design's cores.

use std::time::Duration;

use aie_hal::TileId;
use aie_hal::tile::CoreStatus;
use aie_hal::wait::Wait;

use super::{Design, load};
use crate::sync::lock;
use crate::{Diagnosis, Result};

impl Design {
    /// The tiles whose cores have code or a Rust kernel, and what each is doing.
    pub fn cores(&self) -> Result<Vec<(TileId, CoreStatus)>> {
        let array = self.device().array();
        self.config
            .working_cores()
            .into_iter()
            .map(|tile| Ok((tile, array.tile(tile)?.core()?.status()?)))
            .collect()
    }

    /// Stops the cores where they are. DMA goes on as far as its locks allow.
    pub fn stop(&self) -> Result<()> {
        let cores = self.config.working_cores();
        self.device().configure(|array| {
            cores.into_iter().try_for_each(|tile| Ok(array.tile(tile)?.core()?.disable()?))
        })
    }

    /// Lets stopped cores go on. One whose program has ended needs [`rearm`](Self::rearm).
    pub fn start(&self) -> Result<()> {
        let stopped =
            self.cores()?.into_iter().filter(|(_, status)| !status.done && !status.enabled);
        self.device().configure(|array| {
            stopped.into_iter().try_for_each(|(tile, _)| Ok(array.tile(tile)?.core()?.start()?))
        })
    }

    /// Cancels its jobs and runs the program again from the start, with its locks, channels and
    /// routes as loading leaves them. Unlike [`reload`](Self::reload) it keeps data memory as it is.
    pub fn rearm(&self) -> Result<()> {
        if self.device().shared.is_npu() {
            let reason = "an NPU clears data memory with its columns; use `reload`";
            return Err(crate::Error::Unsupported(reason.into()));
        }
        let config = self.config.keeping_data();
        let _loading = lock(&self.loaded);
        lock(&self.rounds).clear();
        load::Loader::prepare(&self.device().shared, &config)?.rerun()
    }

    /// Waits until every core's program has ended, and [checks their stacks](Self::check_stacks).
    pub fn wait_until_done(&self, timeout: Duration) -> Result<()> {
        let mut waiter = self.device().shared.waiter(timeout);
        while let Some((tile, status)) = self.cores()?.into_iter().find(|(_, status)| !status.done)
        {
            if waiter.pause().is_err() {
                let diagnose =
                    || Diagnosis::stating(&format!("the core of tile {tile} is {status}"));
                self.check_stacks()?;
                return Err(waiter.expired("the program".into(), diagnose));
            }
        }
        self.check_stacks()
    }
}
