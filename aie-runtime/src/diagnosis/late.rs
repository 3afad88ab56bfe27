//! Diagnosing an operation that has missed its deadline.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::TileId;
use aie_hal::aql::{Signal, Status};
use aie_hal::tile::{self, ChannelId};

use super::Diagnosis;
use super::names::key;
use super::search::{Party, Search};
use crate::Result;
use crate::device::Shared;
use crate::job::{Entry, Leg};
use crate::queue::Completion;
use aie_program::Resource;

impl Shared {
    pub(crate) fn diagnose(&self, late: &Completion) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        let mut blocker: Option<Arc<Completion>> = None;
        while let Some(earlier) = blocker.as_deref().unwrap_or(late).pending_dependency() {
            diagnosis
                .note(None, format!("it comes after {}, which has not completed", earlier.name));
            blocker = Some(earlier);
        }
        let operation = blocker.as_deref().unwrap_or(late);
        let status = operation.signal.status();
        if status != Status::OK {
            diagnosis.blame(None, format!("one of its packets failed: {status}"));
        }
        if let Some(place) = operation.place.get()
            && self.lanes[place.lane].ring.in_flight().is_ok_and(|it| it.start >= place.packets.end)
        {
            diagnosis.blame(None, "its packets have retired, but their completion was lost".into());
            return diagnosis;
        }
        let jobs = self.jobs.unfinished();
        if let Some(job) = jobs.iter().find(|entry| std::ptr::eq(&*entry.job, operation)) {
            match self.trace_waits(job) {
                Ok(found) => {
                    diagnosis.progressing = found.progressing;
                    diagnosis.findings.extend(found.findings);
                }
                Err(error) if super::is_out_of_sight(&error) => {
                    let advice = "run the job on virtual:npu1 to see who waits for whom";
                    diagnosis.note(None, format!("the driver does not show the array; {advice}"));
                }
                Err(error) => diagnosis.blame(None, format!("the array cannot be read: {error}")),
            }
        }
        diagnosis
    }

    fn trace_waits(&self, Entry { legs, columns, .. }: &Entry) -> Result<Diagnosis> {
        let place = |leg: &Leg| {
            (
                TileId::shim(leg.channel.col),
                ChannelId::new(leg.channel.direction, leg.channel.index),
            )
        };
        let mut search = Search::live(self);
        let mut channels: Vec<(TileId, ChannelId)> = legs.iter().map(place).collect();
        if channels.is_empty() {
            // An instruction stream may use any channel of its design.
            let shims = self.info.chip.shim_dma_columns().filter(|col| columns >> col.0 & 1 != 0);
            let each = self.info.chip.channels(tile::TileKind::ShimNoc);
            channels.extend(
                shims.flat_map(|col| ChannelId::all(each).map(move |id| (TileId::shim(col), id))),
            );
        }
        let is_busy = |&(tile, id): &(TileId, ChannelId)| {
            search
                .tile(tile)
                .and_then(|shim| shim.channel(id))
                .is_some_and(|it| !it.status.is_idle())
        };
        channels.retain(is_busy);
        for leg in legs {
            // The device knows nothing of the rows that the host has yet to hand out.
            let (tile, id) = place(leg);
            let is_known = search.snapshot.owed.contains_key(&key(tile, Resource::Channel(id)));
            let owed = leg.owed.as_ref().map_or(0, |owed| owed.load(Relaxed));
            if owed > 0 && (leg.is_split || !is_known) {
                search.owed.entry(Party::Channel(tile, id)).or_insert(owed);
            }
        }
        search.follow_waits(
            channels.into_iter().map(|(tile, id)| Party::Channel(tile, id)).collect(),
        );
        search.watch()?;
        Ok(search.conclude())
    }
}
