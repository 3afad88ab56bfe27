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
}

/// A driver's job, which can be stopped only together with its design.
pub(super) struct Launch {
    command: Box<dyn Command>,
    /// What runs in place of `command` if the design is not marked by then.
    as_first: Option<Box<dyn Command>>,
    columns: Range<u8>,
    line: Arc<Mutex<Line>>,
    ticket: u64,
    is_submitted: bool,
}

impl Launch {
    pub(super) fn new(
        line: &Arc<Mutex<Line>>,
        columns: Range<u8>,
        command: Box<dyn Command>,
        as_first: Option<Box<dyn Command>>,
    ) -> Self {
        let Line { tickets, last_ticket, .. } = &mut *line.lock();
        *last_ticket += 1;
        tickets.push_back(*last_ticket);
        let (line, ticket) = (line.clone(), *last_ticket);
        Self { command, as_first, columns, line, ticket, is_submitted: false }
    }
}

impl Work for Launch {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        let mut line = self.line.lock();
        if !self.is_submitted {
            if line.submitted == DEPTH || line.tickets.get(line.submitted) != Some(&self.ticket) {
                return Ok(Step::Blocked);
            }
            if let Some(first) = self.as_first.take()
                && !std::mem::replace(&mut line.is_marked, true)
            {
                self.command = first;
            }
            (self.is_submitted, line.submitted) = (true, line.submitted + 1);
            return self.command.submit().map(|()| Step::Advanced);
        }
        let is_oldest = line.tickets.front() == Some(&self.ticket);
        drop(line);
        // What the driver says of a job counts only once those before it have succeeded.
        if is_oldest { self.command.step(context) } else { Ok(Step::Stalled) }
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        context.backend.reset(self.columns.clone(), context.limit)?;
        Ok(Stopped { reset: vec![self.columns.clone()], ..Stopped::default() })
    }

    /// An instruction stream may use any channel of its design.
    fn report(&self, context: &Context<'_>) -> Report {
        let chip = context.backend.info().chip;
        let shims = chip.shim_dma_columns().filter(|col| self.columns.contains(&col.0));
        let channels = shims.flat_map(|col| {
            ChannelId::all(chip.channels(TileKind::ShimNoc)).map(move |id| {
                let channel = Channel::shim(col, id.direction, id.index);
                ChannelReport { channel, owed: None, is_split: false }
            })
        });
        Report { channels: channels.collect(), ..self.command.report(context) }
    }
}

impl Drop for Launch {
    fn drop(&mut self) {
        let mut line = self.line.lock();
        if let Ok(place) = line.tickets.binary_search(&self.ticket) {
            line.tickets.remove(place);
        }
        line.submitted -= usize::from(self.is_submitted);
    }
}
