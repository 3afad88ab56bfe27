//! What the host knows about an operation that is late.

use std::sync::atomic::Ordering::Relaxed;

use aie_hal::TileId;
use aie_hal::aql::command::Progress;

use super::Diagnosis;
use crate::device::Shared;
use crate::queue::Completion;

impl Shared {
    pub(crate) fn diagnose(&self, operation: &Completion) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        let jobs = self.jobs.unfinished();
        for leg in jobs
            .iter()
            .filter(|entry| std::ptr::eq(&*entry.job, operation))
            .flat_map(|entry| &entry.legs)
        {
            let channel = leg.channel;
            let owed = match &leg.owed {
                Some(owed) => owed.load(Relaxed),
                None => self.query(&Progress { channel }).map_or(leg.words, |owed| owed.words.0),
            };
            let text = format!(
                "{} {} of column {} owes {owed} of {} words",
                channel.direction, channel.index, channel.col, leg.words
            );
            diagnosis.add(Some(TileId::shim(channel.col)), text);
        }
        diagnosis
    }
}
