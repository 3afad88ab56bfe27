//! Shim channels that the host feeds, row by row, through the shim's own registers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::iter::Peekable;
use std::ops::Range;

use aie_hal::aql::Status;
use aie_hal::aql::command::{Channel, Features, ReserveChannel};
use aie_hal::pattern::Pattern;
use aie_hal::tile::{Array, Axi, ChannelId, Descriptor};
use aie_hal::{Bytes, Col, DeviceAddr, TileId};

use super::Aql;
use super::registers::Pipeline;
use crate::backend::Hold;
use crate::error::{Error, Result};
use crate::sync::Limit;

/// Who is using each shim channel. A channel is the firmware's or the host's, never both at once.
#[derive(Default)]
pub(super) struct Channels {
    users: HashMap<(Col, ChannelId), Users>,
    resets: HashMap<Col, Resets>,
    next_ticket: u64,
}

/// How often a column has been reset. A reset that was not confirmed may still happen.
#[derive(Clone, Copy, Default)]
pub(super) struct Resets {
    pub(super) asked: u64,
    pub(super) confirmed: u64,
}

#[derive(Default)]
pub(super) struct Users {
    /// How many jobs have packets for it, and the queue that they are all on.
    pub(super) published: usize,
    pub(super) queue: usize,
    /// The other jobs that have yet to use it, by their tickets, and whether each is self-contained.
    /// The first has its turn once those packets are over, or at once if its own can follow them.
    pub(super) line: BTreeMap<u64, bool>,
    /// How many of those have started as jobs that the host feeds.
    pub(super) feeding: usize,
    /// Whether the firmware has been told not to reset the channel's shim. A channel that was
    /// stopped is emptied only by that, and a channel that the host feeds looks idle between rows.
    pub(super) is_reserved: bool,
    /// Whether it stays reserved until its column is reset.
    pub(super) is_protected: bool,
}

impl Users {
    pub(super) fn is_next(&self, ticket: u64) -> bool {
        self.line.first_key_value().is_some_and(|(&first, _)| first == ticket)
    }

    /// Whether the host may feed the channel for `ticket` now.
    pub(super) fn is_free_for(&self, ticket: u64) -> bool {
        self.published == 0 && self.is_next(ticket)
    }
}

impl Channels {
    pub(super) fn users(&mut self, channel: Channel) -> &mut Users {
        self.users.entry((channel.col, id_of(channel))).or_default()
    }

    pub(super) fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    pub(super) fn confirm_reset(&mut self, columns: Range<u8>) {
        columns.clone().for_each(|col| self.resets(Col(col)).confirmed += 1);
        for (_, users) in self.users.iter_mut().filter(|((col, _), _)| columns.contains(&col.0)) {
            (users.is_reserved, users.is_protected) = (false, false);
        }
    }

    pub(super) fn resets(&mut self, col: Col) -> &mut Resets {
        self.resets.entry(col).or_default()
    }
}

impl Aql {
    /// Reserves `channel`, unless it was stopped and has not been emptied yet.
    pub(super) fn reserve(&self, channel: Channel, limit: Limit) -> Result<bool> {
        if !self.has(Features::STOP_CHANNEL) || self.channels.lock().users(channel).is_reserved {
            return Ok(true);
        }
        let is_reserved = self.query(&ReserveChannel { channel, reserved: true }, limit)?;
        self.channels.lock().users(channel).is_reserved = is_reserved;
        Ok(is_reserved)
    }

    /// Ends the reservation of `channel`, unless something still needs it.
    pub(super) fn release(&self, channel: Channel, limit: Limit) -> Result<()> {
        let mut channels = self.channels.lock();
        let users = channels.users(channel);
        if users.feeding == 0 && !users.is_protected && std::mem::take(&mut users.is_reserved) {
            drop(channels);
            self.query(&ReserveChannel { channel, reserved: false }, limit)?;
        }
        Ok(())
    }
}

fn id_of(channel: Channel) -> ChannelId {
    ChannelId::new(channel.direction, channel.index)
}

type Rows = Peekable<Box<dyn Iterator<Item = (DeviceAddr, Bytes)> + Send>>;

/// One job's transfers on one channel.
pub(super) struct Feed {
    pub(super) channel: Channel,
    rows: Rows,
    /// The lengths of the rows that the channel has been given and may not have finished.
    given: VecDeque<Bytes>,
    next_slot: u8,
    /// The words not known to have moved.
    pub(super) owed: u64,
    pub(super) hold: Option<Hold>,
    /// Its column's counts of resets when the channel was first fed.
    resets: Option<Resets>,
}

impl Feed {
    pub(super) fn new(channel: Channel, transfers: Vec<(DeviceAddr, Pattern)>) -> Result<Self> {
        let owed = transfers.iter().map(|(_, pattern)| pattern.size().0 / 4).sum();
        let packets = |(base, pattern): (DeviceAddr, Pattern)| Ok((base, pattern.packets()?));
        let transfers = transfers.into_iter().map(packets).collect::<Result<Vec<_>>>()?;
        let rows = transfers.into_iter().flat_map(|(base, packets)| {
            packets.flat_map(move |(start, shape)| {
                let length = Bytes(shape.row_bytes.into());
                shape.row_offsets().map(move |row| (DeviceAddr(base.0 + start.0 + row.0), length))
            })
        });
        let rows = (Box::new(rows) as Box<dyn Iterator<Item = _> + Send>).peekable();
        let given = VecDeque::new();
        Ok(Self { channel, rows, given, next_slot: 0, owed, hold: None, resets: None })
    }

    /// Notes the rows that have finished and hands out new ones. Says whether there were either.
    pub(super) fn advance(&mut self, device: &Aql, limit: Limit) -> Result<bool> {
        self.hold.take_if(|is_held| !is_held());
        if self.hold.is_some() {
            return Ok(false);
        }
        let (id, array) =
            (id_of(self.channel), Array::new(device.info.chip, Pipeline::new(device, limit)));
        let shim = array.tile(TileId::shim(self.channel.col))?;
        let channel = shim.channel(id)?;
        let status = channel.status()?;
        // A channel that was reset reads as idle, which must not pass for a finished row.
        let resets = *device.channels.lock().resets(self.channel.col);
        if self.resets.get_or_insert(resets).asked != resets.asked {
            let detail = format!("column {} was reset while it ran", self.channel.col);
            return Err(Error::failed_with("the job", Status::CANCELLED, detail));
        }
        let busy =
            usize::from(status.queued) + usize::from(status.running || status.stall.is_some());
        let finished = self.given.len().saturating_sub(busy);
        self.owed -= self.given.drain(..finished).map(|row| row.0 / 4).sum::<u64>();

        let room = usize::from(ChannelId::SHIM_SLOTS).saturating_sub(busy);
        let advanced = finished > 0 || room > 0 && self.rows.peek().is_some();
        for (nth, (address, length)) in self.rows.by_ref().take(room).enumerate() {
            let slot = id.shim_slot(self.next_slot.into());
            self.next_slot = self.next_slot.wrapping_add(1);
            self.given.push_back(length);
            let descriptor = Descriptor::external(address, length).with_axi(Axi::VCK5000);
            #[expect(unsafe_code)]
            // SAFETY: the row lies in a buffer that the job holds until the channel is idle or has
            // been stopped. If it cannot be stopped, the buffer is never handed out again.
            unsafe { shim.slot(slot)?.write_external(&descriptor) }?;
            if busy + nth == 0 && device.info.chip.generation().channels_need_enable() {
                channel.set_control(true)?;
            }
            channel.push_unchecked(slot)?;
        }
        array.bus().flush()?;
        Ok(advanced)
    }

    /// Whether the channel may still be working on rows of this feed.
    pub(super) fn may_be_running(&self, device: &Aql) -> bool {
        let confirmed = device.channels.lock().resets(self.channel.col).confirmed;
        !self.given.is_empty() && self.resets.is_some_and(|then| then.confirmed == confirmed)
    }

    /// Notes that the channel has been stopped.
    pub(super) fn forget_rows(&mut self) {
        self.given.clear();
    }
}
