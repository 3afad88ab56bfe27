//! Control packets, which read and write a tile's registers from the stream network.

use std::collections::VecDeque;

use super::Array;
use super::fabric::Unit;
use super::incident::Cause;
use super::packet;
use super::route::Origin;
use super::stream::Beat;

const READ: u32 = 1;

/// The packet handler of one tile.
#[derive(Default)]
pub(crate) struct Handler {
    /// The stream header, the control header and the data received so far.
    words: Vec<u32>,
    /// It ignores the rest of a bad packet.
    skipping: bool,
    reply: VecDeque<Beat>,
}

impl Array {
    /// Sends what is left of a reply, then takes one word.
    pub(super) fn step_control(&mut self, inlet: u16, tile: usize) {
        let mut handler = self.handlers.remove(&tile).unwrap_or_default();
        let route = self.fabric.route(Origin::Control { tile });
        while handler
            .reply
            .front()
            .is_some_and(|&beat| self.fabric.send(route, beat, Unit::Inlet(inlet)))
        {
            handler.reply.pop_front();
        }
        if handler.reply.is_empty()
            && let Some(beat) = self.fabric.inlets[usize::from(inlet)].fifo.first()
        {
            self.fabric.check_first_word(inlet);
            self.fabric.pop(inlet, 1);
            self.fabric.wake(Unit::Inlet(inlet));
            if !handler.skipping
                && let Err(why) = self.take_control_word(&mut handler, tile, beat)
            {
                self.fabric.report(tile, Cause::BadControlPacket(why));
                handler.skipping = true;
            }
            if beat.last {
                handler.skipping = false;
                handler.words.clear();
            }
        }
        self.handlers.insert(tile, handler);
    }

    fn take_control_word(
        &mut self,
        handler: &mut Handler,
        tile: usize,
        beat: Beat,
    ) -> Result<(), &'static str> {
        handler.words.push(beat.word);
        if handler.words.len() <= 2 && beat.word.count_ones().is_multiple_of(2) {
            return Err("a header has even parity");
        }
        let incomplete = if beat.last { Err("it ends early") } else { Ok(()) };
        let [_, control, ref data @ ..] = handler.words[..] else { return incomplete };
        let (count, operation) = ((control >> 20 & 3) + 1, control >> 22 & 3);
        let offsets = (0..count).map(|n| (control & 0xF_FFFC) + 4 * n);
        if offsets.clone().any(|offset| offset >> self.fabric.device.row_shift != 0) {
            return Err("its address lies outside the tile");
        }
        match operation {
            READ => {
                let word = packet::header(self.fabric.tiles[tile].id, (control >> 24) as u8, 0);
                handler.reply.push_back(Beat { word, last: false });
                for (n, offset) in (1..).zip(offsets) {
                    let word = self.read_tile(tile, offset);
                    handler.reply.push_back(Beat { word, last: n == count });
                }
            }
            3 => return Err("its operation is unknown"),
            _ if data.len() < count as usize => return incomplete,
            _ => offsets.zip(data).for_each(|(offset, &word)| self.write_tile(tile, offset, word)),
        }
        handler.words.truncate(1);
        Ok(())
    }
}
