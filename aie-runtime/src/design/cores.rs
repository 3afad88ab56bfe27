//! Stopping, starting and re-arming a loaded design's cores.

use std::time::Duration;

use aie_hal::TileId;
use aie_hal::tile::CoreStatus;
use aie_hal::wait::Wait;

use super::Design;
use crate::backend::{check_guards, is_hidden};
use crate::diagnosis::Diagnosis;
use crate::error::{Error, Result};
use crate::sched::{Restart, Waiter};

impl Design {
    /// The tiles whose cores have code or a Rust kernel, and what each is doing.
    ///
    /// # Errors
    /// If the host cannot reach the tiles' registers, as on `xdna`.
    pub fn cores(&self) -> Result<Vec<(TileId, CoreStatus)>> {
        let array = self.device().array();
        self.config
            .working_cores()
            .into_iter()
            .map(|tile| Ok((tile, array.tile(tile)?.core()?.status()?)))
            .collect()
    }

    /// Stops the cores where they are. DMA goes on as far as its locks allow.
    ///
    /// # Errors
    /// If the host cannot reach the tiles' registers, as on `xdna`.
    pub fn stop(&self) -> Result<()> {
        let cores = self.config.working_cores();
        self.device().configure(|array| {
            cores.into_iter().try_for_each(|tile| Ok(array.tile(tile)?.core()?.disable()?))
        })
    }

    /// Lets stopped cores go on. One whose program has ended needs [`rearm`](Self::rearm).
    ///
    /// # Errors
    /// If the host cannot reach the tiles' registers, as on `xdna`.
    pub fn start(&self) -> Result<()> {
        let stopped =
            self.cores()?.into_iter().filter(|(_, status)| !status.done && !status.enabled);
        self.device().configure(|array| {
            stopped.into_iter().try_for_each(|(tile, _)| Ok(array.tile(tile)?.core()?.start()?))
        })
    }

    /// Cancels its jobs and runs the program again from the start, with its locks, channels and
    /// routes as loading leaves them. Unlike [`reload`](Self::reload) it keeps data memory as it is.
    ///
    /// # Errors
    /// [`Error::Unsupported`] on an NPU, which cannot keep its data memory. Use
    /// [`reload`](Self::reload) there.
    pub fn rearm(&self) -> Result<()> {
        if !self.device().backend().capabilities().reset_keeps_data {
            let reason = "an NPU clears data memory with its columns; use `reload`";
            return Err(Error::Unsupported(reason.into()));
        }
        self.scheduler().restart(self.id, Restart::Rearm)
    }

    /// Waits until every core's program has ended, and checks that none has had a fault or
    /// [outgrown its stack](Self::check_stacks).
    ///
    /// # Errors
    /// [`Error::Timeout`], which names a core that has not ended, or the error of a fault or a
    /// stack overflow.
    pub fn wait_until_done(&self, timeout: Duration) -> Result<()> {
        let mut waiter = Waiter::new(self.scheduler(), timeout);
        let running =
            || Result::<_>::Ok(self.cores()?.into_iter().find(|(_, status)| !status.done));
        let mut is_stuck = false;
        while let Some((tile, status)) = running()? {
            if is_stuck || waiter.pause().is_err() {
                self.check_stacks()?;
                let cause = Diagnosis::stating(&format!("the core of tile {tile} is {status}"));
                return Err(waiter
                    .expired("the program", || if is_stuck { cause.certain() } else { cause }));
            }
            is_stuck = waiter.is_stuck_alone();
        }
        self.check_stacks()?;
        let model = self.device().backend().model();
        model.map_or(Ok(()), |model| model.check(self.config.columns.clone()))
    }

    /// Reads the guard word at the end of each stack whose size the program states.
    ///
    /// Every job that receives from the design does this too, and so do [`unload`](Self::unload),
    /// [`wait_until_done`](Self::wait_until_done) and the diagnosis of a late job.
    ///
    /// # Errors
    /// [`Error::StackOverflow`], until the design is loaded again. [`Error::Unsupported`] if there
    /// are guards and the device does not show its tiles' memories.
    pub fn check_stacks(&self) -> Result<()> {
        self.read_guards().map_err(|error| match is_hidden(&error) {
            true => Error::Unsupported("the driver does not show the stacks' guard words".into()),
            false => error,
        })
    }

    pub(super) fn read_guards(&self) -> Result<()> {
        // What a failure has reset is about to be loaded again, and may hold anything.
        if self.scheduler().was_reset(self.id) {
            return Ok(());
        }
        let limit = self.scheduler().begin_call();
        check_guards(&**self.device().backend(), &self.config, self.config.guarded_stacks(), limit)
    }
}
