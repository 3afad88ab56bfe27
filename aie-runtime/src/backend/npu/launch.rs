//! The order of a design's jobs. Several wait in the driver, which runs them one after the other.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::tile::{ChannelId, TileKind};

use super::Command;
use crate::backend::{ChannelReport, Context, Report, Step, Stopped, Work};
use crate::error::Result;
use crate::sync::Mutex;

/// The most commands that Linux's driver takes for one context without blocking.
const DEPTH: usize = 4;

/// A design's jobs that are not over.
#[derive(Default)]
pub(super) struct Line {
    /// In rising order. The first `submitted` are in the driver.
    tickets: VecDeque<u64>,
    submitted: usize,
    last_ticket: u64,
    /// Whether a job that leaves state has been submitted.
    pub(super) is_marked: bool,
    /// It rises whenever the commands made so far will not do for later jobs.
    pub(super) version: u64,
}

impl Line {
    #[cold]
    fn withdraw(&mut self, ticket: u64) {
        if let Ok(place) = self.tickets.binary_search(&ticket) {
            self.tickets.remove(place);
        }
    }
}

/// A job as the driver takes it. It can be launched any number of times.
pub(super) struct Commands {
    pub(super) usual: Box<dyn Command>,
    /// What runs in its place if the design is not marked by then.
    pub(super) as_first: Option<Box<dyn Command>>,
    pub(super) columns: Range<u8>,
    pub(super) line: Arc<Mutex<Line>>,
    /// That of `line` when they were made.
    pub(super) version: u64,
}

/// The commands of a job's latest start, for its next.
#[derive(Default)]
pub(crate) struct LatestCommands(Mutex<Option<Arc<Commands>>>);

impl LatestCommands {
    /// Takes a place in line for them. If they are outdated, `make` replaces them first.
    #[inline(always)]
    pub(super) fn launch(&self, make: impl FnOnce() -> Result<Commands>) -> Result<Launch> {
        let mut latest = self.0.lock();
        if let Some(commands) = &*latest {
            let mut line = commands.line.lock();
            if line.version == commands.version {
                return Ok(Launch::new(commands, &mut line));
            }
        }
        let commands = latest.insert(Arc::new(make()?));
        Ok(Launch::new(commands, &mut commands.line.lock()))
    }
}

/// One run of a driver's job, which can be stopped only together with its design.
pub(crate) struct Launch {
    commands: Arc<Commands>,
    ticket: u64,
    is_submitted: bool,
    is_first: bool,
}

impl Launch {
    #[inline(always)]
    fn new(commands: &Arc<Commands>, line: &mut Line) -> Self {
        line.last_ticket += 1;
        line.tickets.push_back(line.last_ticket);
        let (commands, ticket) = (commands.clone(), line.last_ticket);
        Self { commands, ticket, is_submitted: false, is_first: false }
    }

    fn command(&self) -> &dyn Command {
        if self.is_first
            && let Some(first) = &self.commands.as_first
        {
            return &**first;
        }
        &*self.commands.usual
    }
}

impl Work for Launch {
    #[inline(always)]
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        let mut line = self.commands.line.lock();
        if !self.is_submitted {
            if line.submitted == DEPTH || line.tickets.get(line.submitted) != Some(&self.ticket) {
                return Ok(Step::Blocked);
            }
            self.is_first =
                self.commands.as_first.is_some() && !std::mem::replace(&mut line.is_marked, true);
            (self.is_submitted, line.submitted) = (true, line.submitted + 1);
            drop(line);
            return self.command().submit();
        }
        let is_oldest = line.tickets.front() == Some(&self.ticket);
        drop(line);
        // What the driver says of a job counts only once those before it have succeeded.
        if is_oldest { self.command().step() } else { Ok(Step::Stalled) }
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        let columns = &self.commands.columns;
        context.backend.reset(columns.clone(), context.limit)?;
        Ok(Stopped { reset: vec![columns.clone()], ..Stopped::default() })
    }

    /// An instruction stream may use any channel of its design.
    fn report(&self, context: &Context<'_>) -> Report {
        let chip = context.backend.info().chip;
        let shims = chip.shim_dma_columns().filter(|col| self.commands.columns.contains(&col.0));
        let channels = shims.flat_map(|col| {
            ChannelId::all(chip.channels(TileKind::ShimNoc)).map(move |id| {
                let channel = Channel::shim(col, id.direction, id.index);
                ChannelReport { channel, owed: None, is_split: false }
            })
        });
        let trouble = self.command().suspicion().filter(|_| self.is_submitted);
        Report { channels: channels.collect(), trouble, ..Report::default() }
    }
}

impl Drop for Launch {
    #[inline]
    fn drop(&mut self) {
        let mut line = self.commands.line.lock();
        if line.tickets.pop_front_if(|first| *first == self.ticket).is_none() {
            line.withdraw(self.ticket);
        }
        line.submitted -= usize::from(self.is_submitted);
    }
}
