//! Who could release the lock that a core or a channel waits for.

use std::collections::BTreeSet;

use aie_hal::TileId;
use aie_hal::tile::{ChannelStall, Compass, Descriptor, LockKind, LockUse};

use super::names::key;
use super::search::{Party, Search, State};
use aie_program::Resource;

impl Search<'_> {
    /// A channel's wait for a lock.
    pub(super) fn lock(&mut self, waiter: Party, slot: u8, wanted: LockUse) -> State {
        let Some((home, lock)) = self.snapshot.chip.dma_lock(waiter.parts().0, wanted.lock) else {
            return State::Halted(format!("is at descriptor {slot}, whose lock is out of reach"));
        };
        let name = self.snapshot.names.describe(home, Resource::Lock(lock));
        let value = match wanted.value {
            Some(value @ ..0) => format!(" to hold {} or more", value.unsigned_abs()),
            Some(value) => format!(" to hold {value}"),
            None => String::new(),
        };
        // A release sets a binary lock, and adds to a counting one.
        let counts = self.snapshot.chip.generation().lock_kind() == LockKind::Counting;
        let helps = |release: LockUse| match (wanted.value, release.value) {
            (Some(..0), Some(added)) => added > 0,
            (Some(_), Some(added)) if counts => added != 0,
            (wanted, given) => wanted.is_none() || given == wanted,
        };
        let now = self.tile(home).and_then(|tile| tile.lock(lock));
        let text = format!(
            "waits at descriptor {slot} for {name}{value}{}",
            now.map_or(String::new(), |now| format!("; it holds {now}"))
        );

        let mut others: Vec<Party> = self.cores_around(home);
        let mut astray = String::new();
        for (party, slot, descriptor) in self.chains(home).into_iter().filter(|it| it.0 != waiter) {
            match descriptor.release.filter(|release| release.lock == wanted.lock) {
                Some(release) if helps(release) => others.insert(0, party),
                Some(release) => {
                    astray =
                        format!("; descriptor {slot} of {} releases {release}", self.name(party))
                }
                None => {}
            }
        }
        // A lock has two users, so a channel that shares it rules the cores out.
        if matches!(others.first(), Some(Party::Channel(..))) {
            others.retain(|party| matches!(party, Party::Channel(..)));
        }
        match others.is_empty() {
            true => {
                self.diagnosis.may_need(super::Remedy::Register);
                State::Halted(format!("{text}, and nothing will set it so{astray}"))
            }
            false => State::Waits(text, others),
        }
    }

    /// Who could release whichever lock of `home` the core `waiter` wants.
    pub(super) fn lock_users(&mut self, home: TileId, waiter: Party) -> Vec<Party> {
        let mut users: Vec<Party> = self
            .chains(home)
            .into_iter()
            .filter(|it| it.2.release.is_some())
            .map(|it| it.0)
            .collect();
        users.dedup();
        // A channel that itself waits for a lock has done its part, unless all of them do.
        let state = self.tile(home);
        let holds_lock = |party: &Party| match (party, &state) {
            (&Party::Channel(_, id), Some(tile)) => {
                tile.channel(id).is_some_and(|it| it.status.stall != Some(ChannelStall::Acquire))
            }
            _ => false,
        };
        if users.iter().any(holds_lock) {
            users.retain(holds_lock);
        }
        users.extend(self.cores_around(home).into_iter().filter(|&core| core != waiter));
        users
    }

    /// The locks of `tile` that have a name, or are not as a reset leaves them.
    pub(super) fn lock_states(&mut self, tile: TileId) -> String {
        let (state, names) = (self.tile(tile), &self.snapshot.names.0);
        let locks = state.iter().flat_map(|state| state.locks()).filter_map(|(lock, state)| {
            match names.get(&key(tile, Resource::Lock(lock))) {
                Some(name) => Some(format!("`{name}`: {state}")),
                None => (state != Default::default()).then(|| format!("lock {lock}: {state}")),
            }
        });
        let locks: Vec<String> = locks.collect();
        if locks.is_empty() { String::new() } else { format!(" ({})", locks.join("; ")) }
    }

    /// The cores that reach the locks of `home` and have been started.
    fn cores_around(&mut self, home: TileId) -> Vec<Party> {
        let chip = self.snapshot.chip;
        let near = Compass::ALL.into_iter().filter_map(|side| chip.neighbour(home, side));
        let sees = |&tile: &TileId| {
            Compass::ALL.iter().any(|&side| chip.core_window(tile, side) == Some(home))
        };
        let tiles: Vec<TileId> = [home].into_iter().chain(near).filter(sees).collect();
        let mut started = |tile: &TileId| {
            let core = self.tile(*tile).and_then(|tile| tile.core());
            // A loader parks the cores that a design does not use at the start of their memory.
            core.is_some_and(|core| match core.status {
                status if status.done => *tile == home || core.program_counter > PARKED,
                status => status.enabled || status.error_halted,
            })
        };
        tiles.into_iter().filter(|tile| started(tile)).map(Party::Core).collect()
    }

    /// The descriptors that the busy channels of `tile` are at or will come to.
    pub(super) fn chains(&mut self, tile: TileId) -> Vec<(Party, u8, Descriptor)> {
        let mut found = Vec::new();
        let Some(state) = self.tile(tile) else { return found };
        for channel in state.channels().filter(|channel| !channel.status.is_idle()) {
            let (mut next, mut seen) = (Some(channel.status.descriptor), BTreeSet::new());
            while let Some(slot) = next.filter(|&slot| seen.insert(slot))
                && let Some(descriptor) = state.descriptor(slot)
            {
                next = descriptor.next;
                found.push((Party::Channel(tile, channel.id), slot, descriptor));
            }
        }
        found
    }
}

/// The furthest that a core gets whose program only stops.
const PARKED: u32 = 0x20;
