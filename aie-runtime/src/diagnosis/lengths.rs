//! Buffers that are left part full, and lengths that do not agree.

use aie_hal::tile::{Descriptor, Side};
use aie_hal::{Direction, TileId};

use super::names::key;
use super::search::{Party, Search};
use aie_program::Resource;

fn receives(party: Party) -> bool {
    matches!(party, Party::Channel(_, id) if id.direction == Direction::S2mm)
}

impl Search<'_> {
    /// The descriptors that a tile's channel is at or will come to, with their slots.
    pub(super) fn chain(&mut self, party: Party) -> Vec<(u8, Descriptor)> {
        let own = self.chains(party.parts().0).into_iter().filter(|it| it.0 == party);
        own.map(|(_, slot, descriptor)| (slot, descriptor)).collect()
    }

    /// How far a tile's channel is through its buffer, and the lock that depends on it.
    pub(super) fn object(
        &mut self,
        party: Party,
        descriptor: &Descriptor,
        peers: &[Party],
    ) -> String {
        let ((tile, resource), words) = (party.parts(), descriptor.length.0 / 4);
        let lap: u64 = self.chain(party).iter().map(|(_, link)| link.length.0 / 4).sum();
        let owed = self.snapshot.owed.get(&key(tile, resource));
        let moved = owed.and_then(|&owed| lap.checked_sub(owed)).filter(|&moved| moved < words);
        let mut text = match moved {
            Some(moved) => format!(", at {moved} of {words} words"),
            None => format!(", in a buffer of {words} words"),
        };
        let release = descriptor.release.and_then(|it| self.snapshot.chip.dma_lock(tile, it.lock));
        if let Some((home, lock)) = release {
            text +=
                &format!(", and owes {}", self.snapshot.names.describe(home, Resource::Lock(lock)));
        }
        // A sender that is still sending is held up by something else, such as another receiver.
        if let Some(moved) = moved.filter(|&moved| moved > 0 && receives(party))
            && !peers.iter().any(|&peer| self.is_moving(peer, Side::Slave))
        {
            let name = self.name(party);
            self.diagnosis.blame(
                Some(tile),
                format!("the data for {name} ends {moved} words into a buffer of {words}"),
            );
        }
        text
    }

    /// Blames a buffer of `tile` that is filled with one length and emptied with another.
    pub(super) fn compare_lengths(&mut self, tile: TileId) {
        let (fills, empties): (Vec<_>, Vec<_>) =
            self.chains(tile).into_iter().partition(|it| receives(it.0));
        let guard =
            |descriptor: &Descriptor| descriptor.acquire.map(|it| (it.lock, descriptor.address));
        for (filler, slot, filled) in fills.iter().filter(|it| guard(&it.2).is_some()) {
            let differs = |it: &&(Party, u8, Descriptor)| {
                guard(&it.2) == guard(filled) && it.2.length != filled.length
            };
            if let Some((emptier, other, emptied)) = empties.iter().find(differs) {
                let [filler, emptier] = [filler, emptier].map(|&party| self.name(party));
                self.diagnosis.blame(Some(tile), format!(
                    "descriptor {slot} of {filler} fills a buffer with {}, but descriptor {other} of {emptier} sends {} of it",
                    filled.length, emptied.length
                ));
            }
        }
    }

    /// Blames both ends of a stream if the buffers of neither hold a whole number of the other's.
    pub(super) fn compare_objects(&mut self, party: Party, own: &Descriptor, others: &[Party]) {
        for &other in
            others.iter().filter(|it| matches!(it, Party::Channel(tile, _) if tile.row.0 > 0))
        {
            let Some(&(_, theirs)) = self.chain(other).first() else { continue };
            let (short, long) = (own.length.min(theirs.length), own.length.max(theirs.length));
            // A header adds a word to what arrives.
            if !long.0.is_multiple_of(short.0) && own.packet.or(theirs.packet).is_none() {
                for (one, length, peer, peers) in [
                    (party, own.length, other, theirs.length),
                    (other, theirs.length, party, own.length),
                ] {
                    let text = format!(
                        "{} moves {length} at a time, but {} moves {peers}",
                        self.name(one),
                        self.name(peer)
                    );
                    self.diagnosis.blame(Some(one.parts().0), text);
                }
            }
        }
    }
}
