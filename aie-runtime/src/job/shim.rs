//! Transfers that the host drives, row by row, through the shim's own registers.
//!
//! This is the way on the vendor's firmware, where a stuck ND_MEMCPY cannot be cancelled, and for
//! a job with more packets than a ring holds, where a long transfer would block the rest.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::Status;
use aie_hal::aql::command::Channel;
use aie_hal::tile::{Array, Axi, ChannelId, Descriptor};
use aie_hal::{Bytes, DeviceAddr, TileId};

use super::transfer::Plan;
use crate::device::{Pipeline, Shared};
use crate::queue::{HostWork, Step};
use crate::{Error, Result};

/// The bus attributes that the vendor's firmware sets.
const AXI: Axi = Axi { secure: true, ..Axi::burst(16) };

/// What a transfer owes once it has been given up.
pub(super) const ABANDONED: u64 = u64::MAX;

type Rows = Peekable<Box<dyn Iterator<Item = (DeviceAddr, Bytes)> + Send>>;

pub(super) struct Stream {
    channel: Channel,
    rows: Rows,
    /// The lengths of the rows that the channel has been given and may not have finished.
    given: VecDeque<Bytes>,
    next_slot: u8,
    pub(super) owed: Arc<AtomicU64>,
    /// What the transfer before it on the same channel still owes.
    pub(super) predecessor: Option<Arc<AtomicU64>>,
    /// The column's count of resets when the transfer was submitted.
    resets: u64,
    /// Whether it asked for a reset of its column that was not confirmed.
    reset_is_owed: bool,
}

impl Stream {
    pub(super) fn new(plan: &Plan, device: &Shared) -> Result<Self> {
        let base = plan.memory.device_address()?;
        let rows = plan.pattern.packets()?.flat_map(move |(start, shape)| {
            let row = move |row: Bytes| {
                (DeviceAddr(base.0 + start.0 + row.0), Bytes(shape.row_bytes.into()))
            };
            shape.row_offsets().map(row)
        });
        Ok(Self {
            channel: plan.channel,
            rows: (Box::new(rows) as Box<dyn Iterator<Item = _> + Send>).peekable(),
            given: VecDeque::new(),
            next_slot: 0,
            owed: Arc::new((plan.pattern.size().0 / 4).into()),
            predecessor: None,
            resets: device.jobs.resets(plan.channel.col),
            reset_is_owed: false,
        })
    }

    fn is_done(&self) -> bool {
        self.owed.load(Relaxed) == 0
    }

    fn was_reset(&self, device: &Shared) -> bool {
        device.jobs.resets(self.channel.col) != self.resets
    }

    /// Notes the rows that have finished and hands out new ones. Says whether there were either.
    fn feed(&mut self, device: &Shared) -> Result<bool> {
        let Channel { col, direction, index, .. } = self.channel;
        let array = Array::new(device.info.chip, Pipeline::new(device));
        let shim = array.tile(TileId::shim(col))?;
        let channel = shim.channel(ChannelId::new(direction, index))?;
        match self.predecessor.as_ref().map_or(0, |owed| owed.load(Relaxed)) {
            0 => {}
            ABANDONED => return Err(cancelled("the job before it on its port failed".into())),
            _ => return Ok(false),
        }
        let status = channel.status()?;
        if self.was_reset(device) {
            return Err(cancelled(format!("column {col} was reset under it")));
        }
        let busy =
            usize::from(status.queued) + usize::from(status.running || status.stall.is_some());
        let finished = self.given.len().saturating_sub(busy);
        let words: u64 = self.given.drain(..finished).map(|row| row.0 / 4).sum();
        self.owed.fetch_sub(words, Relaxed);

        let room = usize::from(ChannelId::SHIM_SLOTS).saturating_sub(busy);
        let advanced = finished > 0 || room > 0 && self.rows.peek().is_some();
        for (nth, (address, length)) in self.rows.by_ref().take(room).enumerate() {
            let slot = ChannelId::new(direction, index).shim_slot(self.next_slot.into());
            self.next_slot = self.next_slot.wrapping_add(1);
            self.given.push_back(length);
            let descriptor = Descriptor::external(address, length).with_axi(AXI);
            #[expect(unsafe_code)]
            // SAFETY: the row lies in a buffer that the job holds until the channel is idle or
            // has been reset.
            unsafe { shim.slot(slot)?.write_external(&descriptor) }?;
            if busy + nth == 0 {
                channel.set_control(true)?;
            }
            channel.push_unchecked(slot)?;
        }
        array.bus().flush()?;
        Ok(advanced)
    }
}

fn cancelled(detail: String) -> Error {
    Error::Failed { operation: String::new(), status: Status::CANCELLED, detail: Some(detail) }
}

/// The streams of one job.
pub(super) struct Streams(pub(super) Vec<Stream>);

impl HostWork for Streams {
    fn step(&mut self, device: &Shared) -> Result<Step> {
        let mut advanced = false;
        for stream in self.0.iter_mut().filter(|stream| !stream.is_done()) {
            advanced |= stream.feed(device)?;
        }
        Ok(match advanced {
            _ if self.0.iter().all(Stream::is_done) => Step::Done,
            true => Step::Advanced,
            false => Step::Stalled,
        })
    }

    fn stop(&mut self, device: &Shared) -> Result<()> {
        for stream in &mut self.0 {
            // Packets cannot reset a shim without its column, and nothing less empties its queues.
            if stream.reset_is_owed || !stream.given.is_empty() && !stream.was_reset(device) {
                stream.reset_is_owed = true;
                device.reset_columns(stream.channel.col, 1)?;
                stream.reset_is_owed = false;
            }
        }
        self.0.iter().for_each(|stream| stream.owed.store(ABANDONED, Relaxed));
        Ok(())
    }
}
