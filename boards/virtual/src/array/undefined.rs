//! Undefined words on their way from one DMA channel to another.
//!
//! Designs send padding that nothing has written to cores that ignore it. So such words stay
//! undefined in the memory that receives them, and are a fault only if they go anywhere else.

use super::channel::Channel;
use super::fabric::Fabric;
use super::layout::Role;
use super::pattern::Pattern;
use super::stream::Leg;
use super::written::{self, Source, UNWRITTEN, other_value};

#[derive(Clone, Copy)]
pub(crate) struct UndefinedWord {
    /// How many words of its burst or its inlet come before it.
    position: u32,
    difference: [u8; 4],
    source: Source,
}

/// Where in the arena each of `words` of a tile's transfer lies, from word `first` on.
fn places(channel: &Channel, first: u32, words: u32) -> Vec<Option<usize>> {
    let (base, mut places) = (channel.state.base as usize, Vec::with_capacity(words as usize));
    let pattern = channel.state.pattern.as_deref().unwrap_or(&Pattern::Linear);
    pattern.runs(first, words, |offset, len| {
        places.extend((0..len).map(|n| offset.map(|offset| base + 4 * (offset as usize + n))));
    });
    places
}

impl Fabric {
    /// Notes which of the next `words` that a tile's channel sends are undefined.
    #[cold]
    pub(super) fn find_undefined(&mut self, channel: usize, words: u32) {
        let sender = &self.channels[channel];
        let (descriptor, mut unwritten) = (sender.state.number, None);
        for (position, at) in (0..).zip(places(sender, sender.state.moved, words)) {
            let Some(at) = at.filter(|&at| !written::is_defined(&self.memory, at..at + 4)) else {
                continue;
            };
            let bytes = [at, at + 1, at + 2, at + 3];
            let word = if written::flag(&self.memory, at) == Some(UNWRITTEN) {
                let source = *unwritten.get_or_insert(Source::Transfer { channel, descriptor, at });
                Some((bytes.map(|at| other_value(at as u32, self.memory[at])), source))
            } else {
                let taints = bytes.map(|at| self.taint_at(at));
                let difference = taints.map(|taint| taint.map_or(0, |(difference, _)| difference));
                taints.into_iter().flatten().next().map(|(_, source)| (difference, source))
            };
            let word =
                word.map(|(difference, source)| UndefinedWord { position, difference, source });
            self.undefined_burst.extend(word);
        }
    }

    /// Puts the undefined words of the planned burst on record at the inlets that it reaches.
    #[cold]
    pub(super) fn send_undefined(&mut self) {
        let burst = std::mem::take(&mut self.undefined_burst);
        for leg in &self.legs {
            let id = match *leg {
                Leg::Direct(channel) => self.channels[channel].link,
                Leg::Wait(id) => Some(id),
                Leg::Through(_) => None,
            };
            let Some(inlet) = id.map(|id| &mut self.inlets[usize::from(id)]) else { continue };
            let ahead = inlet.fifo.len();
            let words =
                burst.iter().map(|&word| UndefinedWord { position: ahead + word.position, ..word });
            inlet.undefined.extend(words);
        }
        self.has_sent_undefined = true;
    }

    /// The undefined ones among the first `words` of an inlet, which its reader is taking.
    pub(super) fn take_undefined(&mut self, id: u16, words: u32) -> Vec<UndefinedWord> {
        let waiting = &mut self.inlets[usize::from(id)].undefined;
        let taken =
            waiting.drain(..waiting.partition_point(|word| word.position < words)).collect();
        waiting.iter_mut().for_each(|word| word.position -= words);
        taken
    }

    /// Follows the undefined ones among the `words` that a channel has just stored.
    #[cold]
    pub(super) fn receive_undefined(&mut self, index: usize, words: u32) {
        let Some(id) = self.channels[index].link else { return };
        let (undefined, channel) = (self.take_undefined(id, words), &self.channels[index]);
        let Some(first) = undefined.first() else { return };
        if channel.role == Role::Shim {
            let effect =
                format!("left the array by {} of tile {}", channel.id, self.tiles[channel.tile].id);
            return self.report_use(first.source, effect);
        }
        let places = places(channel, channel.state.moved, words);
        for word in undefined {
            if let Some(&Some(at)) = places.get(word.position as usize) {
                self.mark_stored(at, &word.difference, Some(word.source));
            }
        }
    }

    /// Reports it if the first word of an inlet, which a core or a control port takes, is undefined.
    #[inline]
    pub(super) fn check_first_word(&mut self, id: u16) {
        if self.has_sent_undefined
            && let Some(word) = self.take_undefined(id, 1).first()
        {
            let tile = self.tiles[self.inlets[usize::from(id)].tile].id;
            self.report_use(word.source, format!("was read from a stream in tile {tile}"));
        }
    }
}
