//! When words pass along one route, in runs that move at full rate.

use std::collections::VecDeque;

use super::figures::Figures;

#[derive(Default)]
pub(super) struct Link {
    /// The runs on their way: when the first word arrives, and how many there are.
    arrivals: VecDeque<(u64, u32)>,
    /// Counts of words.
    sent: u64,
    taken: u64,
    /// When the next word may be sent, and taken.
    free: u64,
    pub(super) read_until: u64,
    /// Words for which there is no room before some cycle, in order.
    limits: VecDeque<(u64, u64)>,
}

impl Link {
    /// When the next word may be sent, and how many may follow it with no pause.
    pub(super) fn room(&mut self) -> (u64, u32) {
        while let Some(&(word, cycle)) = self.limits.front() {
            if word > self.sent {
                return (self.free, (word - self.sent).try_into().unwrap_or(u32::MAX));
            }
            self.free = self.free.max(cycle);
            self.limits.pop_front();
        }
        (self.free, u32::MAX)
    }

    pub(super) fn send(&mut self, start: u64, words: u32, latency: u64, figures: &Figures) {
        self.arrivals.push_back((start + latency, words));
        self.sent += u64::from(words);
        self.free = start + figures.cycles_for(words);
    }

    /// Notes that the reader takes no word before `ready`, and that `capacity` words can wait.
    pub(super) fn hold_until(&mut self, ready: u64, capacity: u32) {
        let word = self.taken + u64::from(capacity);
        match self.limits.back_mut() {
            _ if ready <= self.free => {}
            Some((last, cycle)) if *last >= word => *cycle = ready.max(*cycle),
            _ => self.limits.push_back((word, ready)),
        }
    }

    pub(super) fn next_arrival(&self) -> u64 {
        self.arrivals.front().map_or(0, |run| run.0).max(self.read_until)
    }

    /// The words of the first run, at least one.
    pub(super) fn next_run(&self) -> u32 {
        self.arrivals.front().map_or(u32::MAX, |run| run.1)
    }

    pub(super) fn len(&self) -> u64 {
        self.sent.saturating_sub(self.taken)
    }

    /// Takes up to `words` of the first run, for a reader that is `ready` then. Gives when they
    /// arrived, when the reader starts on them, and how many they are.
    pub(super) fn take(
        &mut self,
        ready: u64,
        words: u32,
        capacity: u32,
        figures: &Figures,
    ) -> (u64, u64, u32) {
        // Words from before cycles were counted have always been there.
        let Some((arrival, run)) = self.arrivals.pop_front() else { return (0, ready, words) };
        let (start, words) = (ready.max(arrival), words.min(run));
        if words < run {
            self.arrivals.push_front((arrival + figures.cycles_for(words), run - words));
        }
        if start > arrival {
            self.hold_until(start, capacity);
        }
        self.taken += u64::from(words);
        self.read_until = start + figures.cycles_for(words);
        (arrival, start, words)
    }
}
