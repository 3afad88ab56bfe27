//! Waits for task-complete tokens. A wait for one that no task issues never ends.

use super::{Op, Recorder, Sink, Source, TokenSync};
use crate::tile::{ChannelId, Description, Error, Ticket};
use crate::{Col, RegAddr, Row, TileId};

impl<K: Sink> Recorder<K> {
    /// Records a wait for a channel's next token. Await a channel's tickets in the order that they
    /// were made.
    ///
    /// # Errors
    /// As [`push`](Self::push).
    pub fn await_token(&self, ticket: Ticket) -> Result<(), super::Error> {
        let Ticket { tile, channel: ChannelId { direction, index: channel } } = ticket;
        self.push(Op::<&[u8]>::Sync(TokenSync { tile, columns: 1, rows: 1, direction, channel }))
    }
}

/// Tokens issued and not yet awaited, for each column, row and channel of the largest chip.
struct Balances([[[u16; 12]; 11]; 38]);

impl Balances {
    fn of(&mut self, tile: TileId, channel: ChannelId) -> Option<&mut u16> {
        let channels = self.0.get_mut(usize::from(tile.col.0))?.get_mut(usize::from(tile.row.0))?;
        channels.get_mut(2 * usize::from(channel.index) + channel.direction as usize)
    }
}

impl Description {
    /// Checks that a transaction from any source, given as its operations, never waits for a token
    /// before it has pushed a task that issues one. This takes 10 KiB of stack.
    ///
    /// # Errors
    /// [`Error::NoToken`] for the first such wait.
    pub fn check_tokens<S: Source>(
        &self,
        ops: impl IntoIterator<Item = Op<S>>,
    ) -> Result<(), Error> {
        let mut balances = Balances([[[0; _]; _]; _]);
        let note_write = |balances: &mut Balances, address, value| {
            let issuer = self.token_issuer(address, value);
            if let Some(balance) = issuer.and_then(|(tile, channel)| balances.of(tile, channel)) {
                *balance = balance.saturating_add(1);
            }
        };
        for op in ops {
            match op {
                Op::Write { address, value } | Op::MaskedWrite { address, value, .. } => {
                    note_write(&mut balances, address, value);
                }
                Op::BlockWrite { address, data } => {
                    for (address, value) in (address.0..=u32::MAX).step_by(4).zip(data.words()) {
                        note_write(&mut balances, RegAddr(address), value);
                    }
                }
                Op::Sync(sync) => {
                    let channel = ChannelId::new(sync.direction, sync.channel);
                    for tile in rectangle(sync) {
                        let balance = balances.of(tile, channel).filter(|balance| **balance > 0);
                        *balance.ok_or(Error::NoToken { tile, channel })? -= 1;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn rectangle(TokenSync { tile, columns, rows, .. }: TokenSync) -> impl Iterator<Item = TileId> {
    let span = |first: u8, count: u8| (0..count).map(move |n| first.saturating_add(n));
    span(tile.col.0, columns)
        .flat_map(move |col| span(tile.row.0, rows).map(move |row| TileId::new(Col(col), Row(row))))
}
