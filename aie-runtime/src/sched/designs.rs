//! Loading designs, and starting them afresh.

use std::sync::Arc;

use aie_hal::{Bytes, Col, TileId};
use aie_program::internal::Config;

use super::graph::State;
use super::ledger::LoadedDesign;
use super::{DesignId, Patch, Scheduler};
use crate::backend::{self, Loader};
use crate::diagnosis;
use crate::error::{Error, Result};
use crate::sync::Limit;

/// How a design starts afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    /// With every variable at its first value.
    Reload,
    /// With what the host has written by name.
    Recover,
    /// With data memory as it is.
    Rearm,
}

impl Scheduler {
    /// Claims the columns of `config`, and loads it.
    pub(crate) fn load(self: &Arc<Self>, config: &Arc<Config>) -> Result<DesignId> {
        let backend = &self.backend;
        if !backend.capabilities().is_writable {
            return Err(Error::read_only());
        }
        if let Some(tile) = config.rust_cores().first()
            && !backend.model().is_some_and(|model| model.runs_functions())
        {
            return Err(Error::Unsupported(format!(
                "tile {tile} runs a Rust function on the host, which needs a virtual board in this process; real cores need machine code, as from `Code::kernel`"
            )));
        }
        let loader = self.with_room(|| backend.clone().prepare_load(config))?;
        let mut state = self.enter();
        if let Some(taken) =
            config.columns.clone().find(|&it| state.ledger.owner_of(Col(it)).is_some())
        {
            let wanted = Col(config.columns.start)..=Col(config.columns.end - 1);
            return Err(Error::ColumnsInUse { wanted, taken: Col(taken) });
        }
        let id = state.ledger.add_design(config.clone());
        state.publish_names();
        let loaded = state.write_design(id, loader, Restart::Reload);
        self.leave(state);
        // Whoever loads these columns next resets them again.
        loaded.map(|()| id).inspect_err(|_| drop(self.unload(id)))
    }

    /// Cancels a design's work, resets its columns and gives them up.
    pub(crate) fn unload(self: &Arc<Self>, id: DesignId) -> Result<()> {
        let mut state = self.enter();
        state.limit = state.limit.for_cleanup();
        let Ok(config) = state.design(id).map(|design| design.config.clone()) else {
            return Ok(());
        };
        let cleared = self.backend.check_health().and_then(|()| state.clear(id, &config));
        state.ledger.designs.remove(id);
        state.publish_names();
        self.leave(state);
        cleared
    }

    /// Waits for a design's jobs, and gives it with what the host has written as first values, unless
    /// loading that would not bring it back as it is.
    pub(crate) fn drain(self: &Arc<Self>, id: DesignId) -> Result<Config> {
        loop {
            let state = self.enter();
            let design = state.design(id)?;
            let Some(job) = design.jobs.iter().rev().find_map(|job| state.nodes.get(job)) else {
                let Some(lost) = design.ports.at_stake() else {
                    return Ok(design.writes.with_written(&design.config));
                };
                return Err(Error::Invalid(format!(
                    "another design cannot take the place of this one, which would lose {lost}; call `Design::reload` first to discard that"
                )));
            };
            let job = job.completion.clone();
            drop(state);
            self.wait_until_over(&job, self.timeout())?;
        }
    }

    pub(crate) fn restart(self: &Arc<Self>, id: DesignId, how: Restart) -> Result<()> {
        self.with_room(|| {
            let mut state = self.enter();
            let restarted = state.restart(id, how);
            self.leave(state);
            restarted
        })
    }

    /// Cancels every operation and resets the whole array.
    pub(crate) fn reset(self: &Arc<Self>) -> Result<()> {
        let mut state = self.enter();
        let cancelled = state.cancel_all();
        state.ledger.note_reset(&(0..u8::MAX));
        let reset = cancelled.and_then(|()| self.backend.reset_all(state.limit));
        self.leave(state);
        reset
    }

    /// The loaded designs, and whether each is still in its tiles.
    pub(crate) fn designs(&self) -> Vec<(Arc<Config>, bool)> {
        self.state.lock().designs()
    }

    /// Fails the work of each design in which a kernel has stopped at a failed check.
    pub(super) fn fail_stopped_designs(&self, limit: Limit) {
        let is_at_work =
            |it: &LoadedDesign| !it.jobs.is_empty() && !it.is_abandoned && !it.was_reset;
        let state = self.state.lock();
        let designs = state.ledger.designs.iter().filter(|design| is_at_work(design));
        let designs = Vec::from_iter(designs.map(|design| (design.id, design.config.clone())));
        drop(state);
        for (id, design) in designs.iter().filter(|(_, it)| it.can_fail()) {
            let found =
                backend::check_guards(&*self.backend, design, design.guarded_stacks(), limit);
            if let Err(failed @ Error::KernelFailed { .. }) = found {
                self.state.lock().fail_design(Some(*id), failed.into());
            }
        }
    }

    /// Whether a design's columns have been reset since it was loaded.
    pub(crate) fn was_reset(&self, id: DesignId) -> bool {
        self.state.lock().design(id).is_ok_and(|design| design.was_reset)
    }

    /// Writes `bytes` to each of `places`, after the design's jobs so far and before all later ones.
    pub(crate) fn write(
        self: &Arc<Self>,
        id: DesignId,
        name: &str,
        places: &[(TileId, Bytes)],
        bytes: &[u8],
    ) -> Result<()> {
        let writes = self.with_room(|| {
            let mut state = self.enter();
            // A job that is over need not be waited for.
            state.collect_published();
            let added = state.add_writes(id, name, places, bytes.into());
            self.leave(state);
            added
        })?;
        writes.iter().filter_map(|write| write.result()).collect()
    }

    /// The writes by name that have not been made yet, oldest first.
    pub(crate) fn unmade_writes(&self, id: DesignId) -> Result<Vec<Patch>> {
        self.state.lock().design(id).map(|design| design.writes.unmade())
    }
}

impl State {
    pub(super) fn design(&self, id: DesignId) -> Result<&LoadedDesign> {
        self.ledger.designs.get(id).ok_or_else(unloaded)
    }

    pub(super) fn design_mut(&mut self, id: DesignId) -> Result<&mut LoadedDesign> {
        self.ledger.designs.get_mut(id).ok_or_else(unloaded)
    }

    pub(super) fn designs(&self) -> Vec<(Arc<Config>, bool)> {
        self.ledger.designs.iter().map(|it| (it.config.clone(), !it.was_reset)).collect()
    }

    fn publish_names(&self) {
        diagnosis::publish_names(&*self.backend, &self.designs());
    }

    pub(super) fn restart(&mut self, id: DesignId, how: Restart) -> Result<()> {
        let LoadedDesign { config, writes, .. } = self.design(id)?;
        let config = match how {
            Restart::Reload => config.clone(),
            Restart::Recover => writes.with_written(config).into(),
            Restart::Rearm => config.keeping_data().into(),
        };
        let loader = self.backend.clone().prepare_load(&config)?;
        self.write_design(id, loader, how)
    }

    /// Stops everything in the design's columns, and resets them.
    fn clear(&mut self, id: DesignId, config: &Config) -> Result<()> {
        self.cancel_design(id)?;
        self.backend.model().map_or(Ok(()), |model| model.detach(config))?;
        self.ledger.note_reset(&config.columns);
        self.backend.reset(config.columns.clone(), self.limit)
    }

    fn write_design(&mut self, id: DesignId, loader: Loader, how: Restart) -> Result<()> {
        let LoadedDesign { config, writes, .. } = self.design(id)?;
        let (config, patches) = (config.clone(), (how == Restart::Rearm).then(|| writes.unmade()));
        tracing::debug!(columns = ?config.columns, ?how, "loading a design");
        self.clear(id, &config)?;
        let design = self.design_mut(id)?;
        design.ports.restart(how == Restart::Rearm);
        design.writes.restart(how == Restart::Reload);
        design.last_job_only_sends = false;
        self.backend
            .model()
            .map_or(Ok(()), |model| model.attach(&config, how == Restart::Rearm))?;
        if let Some(patches) = patches.filter(|patches| !patches.is_empty()) {
            backend::configure(&*self.backend, self.limit, |array| {
                patches.iter().try_for_each(|((tile, offset), bytes)| {
                    Ok(array.tile(*tile)?.data_memory()?.write(*offset, bytes)?)
                })
            })?;
        }
        loader(self.limit)?;
        let design = self.design_mut(id)?;
        (design.is_abandoned, design.was_reset) = (false, false);
        design.writes.missed.clear();
        design.ports.parts.iter_mut().for_each(|part| part.broken = None);
        Ok(())
    }
}

#[cold]
fn unloaded() -> Error {
    Error::Invalid("the design has been unloaded".into())
}
