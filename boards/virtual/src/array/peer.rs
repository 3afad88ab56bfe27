//! The commonest traffic: consecutive, defined words from one DMA channel straight to one other.
//!
//! That needs no [plan](Fabric::plan). While both follow chains that have passed their checks, they
//! also go from one descriptor to the next here. Anything else is left to [`super::dma`].

use aie_hal::DeviceAddr;

use super::Memories;
use super::burst::BURST;
use super::channel::{Channel, Phase};
use super::fabric::{Fabric, Unit};
use super::layout::Role;
use super::lock::Requests;
use super::memory::SystemMemory;
use super::written;

impl Fabric {
    /// Does what [`send_burst`](Self::send_burst) would, and up to `more` bursts after that one.
    /// With `None` the sender's next burst is not of this kind.
    #[inline(always)]
    pub(super) fn send_to_peer(
        &mut self,
        index: usize,
        more: &mut u32,
        system: &dyn SystemMemory,
    ) -> Option<bool> {
        let (inlet, peer) = self.channels[index].peer?;
        let is_usual = !self.is_observed() && self.order.is_none();
        if !is_usual || !self.inlets[usize::from(inlet)].fifo.is_empty() {
            return None;
        }
        let Self { channels, memory, now, lock_kind, tiles, ready, incidents, .. } = self;
        let mut locks = Requests { kind: *lock_kind, tiles, ready, incidents };
        let (memory, peer) = (memory.whole(), usize::from(peer));
        let [sender, receiver] = channels.get_disjoint_mut([index, peer]).ok()?;
        while receiver.can_move() && receiver.remaining() > 0 {
            let words = sender.remaining().min(receiver.remaining()).min(BURST);
            copy(sender, receiver, words, memory, system)?;
            *now += u64::from(words);
            let last = words == sender.remaining() && !sender.state.transfer.suppress_last;
            if last && receiver.finishes_on_last() || !advance(receiver, peer, words, &mut locks) {
                self.count_received(peer, words, last);
                self.prepare_receiver(peer, system);
                self.count_sent(index, words);
                return Some(true);
            }
            // A memory tile's channel ends its turn between two descriptors.
            if sender.role == Role::Memory || !advance(sender, index, words, &mut locks) {
                self.count_sent(index, words);
                return Some(true);
            }
            if !sender.can_move() || sender.state.header.is_some() || *more == 0 {
                return Some(sender.can_move());
            }
            *more -= 1;
        }
        self.holds_back(index as u16, inlet).then_some(false)
    }
}

/// Copies the next `words`, or else does nothing.
#[inline(always)]
fn copy(
    sender: &Channel,
    receiver: &Channel,
    words: u32,
    memory: &mut Memories,
    system: &dyn SystemMemory,
) -> Option<()> {
    if sender.state.pattern.is_some() || receiver.state.pattern.is_some() {
        return None;
    }
    let (from, to, len) = (sender.state.address(), receiver.state.address(), 4 * words as usize);
    // Only a tile's side is used, and that lies low in the arena.
    let range = |start: u64| start as u32 as usize..start as u32 as usize + len;
    match (sender.role, receiver.role) {
        (Role::Shim, Role::Shim) => return None,
        (Role::Shim, _) => {
            system.view(DeviceAddr(from), len)?.read(0, &mut memory[range(to)]).ok()?
        }
        _ if !written::is_defined(memory, range(from)) => return None,
        (_, Role::Shim) => {
            return system.view(DeviceAddr(to), len)?.write(0, &memory[range(from)]).ok();
        }
        _ => memory.copy_within(range(from), to as usize),
    }
    written::mark(memory, range(to));
    Some(())
}

/// Counts `words`. If they end the descriptor, it releases that one's lock and asks for the next
/// one's. It does nothing, and gives `false`, if the next descriptor has not been checked.
#[inline(always)]
fn advance(channel: &mut Channel, index: usize, words: u32, locks: &mut Requests<'_>) -> bool {
    if words < channel.remaining() {
        channel.state.moved += words;
        return true;
    }
    let (transfer, table) = (&channel.state.transfer, &locks.tiles[channel.tile].state.descriptors);
    let release = transfer.release;
    if !transfer.next.is_some_and(|next| channel.fetch_again(index, table, next)) {
        return false;
    }
    if let Some((lock, value)) = release {
        locks.release(channel.lock_place(lock), value);
    }
    if let Some((lock, value)) = channel.state.transfer.acquire
        && !locks.acquire(channel.lock_place(lock), value, Some(Unit::Channel(index as u16)))
    {
        return true;
    }
    channel.state.phase = Phase::Move;
    true
}
