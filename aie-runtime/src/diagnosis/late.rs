//! Diagnosing an operation that has missed its deadline.

use aie_hal::TileId;
use aie_hal::tile::ChannelId;
use aie_program::Resource;

use super::names::key;
use super::search::{Party, Search};
use super::{Diagnosis, Probe, Remedy};
use crate::backend::{ChannelReport, Report, is_hidden};
use crate::error::Result;

/// What the scheduler knows of an operation that is not over.
#[derive(Default)]
pub(crate) struct Late {
    /// The names of the operations that it waits for, each of which waits for the next.
    pub(crate) blockers: Vec<String>,
    /// What the last of those has to say, or else the operation itself.
    pub(crate) report: Report,
    pub(crate) has_started: bool,
}

impl Late {
    pub(crate) fn diagnose(self, probe: &Probe<'_>) -> Diagnosis {
        let Self { blockers, report: Report { trouble, is_final, channels }, has_started } = self;
        let mut diagnosis = Diagnosis::default();
        for name in blockers {
            diagnosis.note(None, format!("it comes after {name}, which has not completed"));
        }
        if let Some(trouble) = trouble {
            diagnosis.blame(None, trouble);
        }
        if is_final || channels.is_empty() || !has_started {
            diagnosis.may_need(Remedy::Unknown);
        }
        if is_final || channels.is_empty() {
            return diagnosis;
        }
        match trace_waits(probe, &channels) {
            Ok(found) => {
                diagnosis.may_need(found.remedy());
                diagnosis.progressing = found.progressing;
                diagnosis.findings.extend(found.findings);
                return diagnosis;
            }
            Err(error) if is_hidden(&error) => {
                let advice = format!(
                    "run the job on virtual:{} to see who waits for whom",
                    probe.backend.info().chip.name()
                );
                diagnosis.note(None, format!("the driver does not show the array; {advice}"));
            }
            Err(error) => diagnosis.blame(None, format!("the array cannot be read: {error}")),
        }
        diagnosis.may_need(Remedy::Unknown);
        diagnosis
    }
}

fn trace_waits(probe: &Probe<'_>, channels: &[ChannelReport]) -> Result<Diagnosis> {
    let (mut search, mut busy) = (Search::live(probe), Vec::new());
    for &ChannelReport { channel, owed, is_split } in channels {
        let (tile, id) =
            (TileId::shim(channel.col), ChannelId::new(channel.direction, channel.index));
        if search
            .tile(tile)
            .and_then(|shim| shim.channel(id))
            .is_some_and(|it| !it.status.is_idle())
        {
            busy.push(Party::Channel(tile, id));
        }
        // The device knows nothing of the rows that the host has yet to hand out.
        let is_known = search.snapshot.owed.contains_key(&key(tile, Resource::Channel(id)));
        if let Some(owed) = owed.filter(|&owed| owed > 0 && (is_split || !is_known)) {
            search.owed.insert(Party::Channel(tile, id), owed);
        }
    }
    search.follow_waits(busy);
    search.watch()?;
    Ok(search.conclude())
}
