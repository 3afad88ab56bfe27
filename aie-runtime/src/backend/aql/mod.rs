//! Boards whose command processor takes AQL packets: Versal cards, real or virtual.
//!
//! The first queue carries control calls, which the host waits for at once. The others carry the
//! user's work. On a board that gives us one queue, that one carries everything, and nothing that
//! could wait for ever is put on it.

mod control;
mod feed;
mod job;
mod load;
mod open;
mod packets;
mod queue;
mod registers;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use aie_hal::aql::command::{
    Channel, Features, InitializeDevice, InitializeSegment, Progress, TileRange,
};
use aie_hal::aql::{AgentDispatch, Packet, PoolSignal, RawQueue, bram};
use aie_hal::bus::ReadBus;
use aie_hal::mem::View;
use aie_hal::{Col, DeviceAddr, HostAddr, Row, TileId};
use aie_program::internal::Config;
pub(crate) use open::{Connection, LentQueues, Link};

use self::feed::Channels;
use self::queue::HardwareQueue;
use super::{Backend, Capabilities, Counts, Info, JobSpec, Loader, Model, TileWrite, Work};
use crate::error::{Error, Result};
use crate::memory::{Heap, Scratch};
use crate::sync::{Limit, Mutex};

pub(crate) type AnyQueue = Box<dyn RawQueue + Send + Sync>;

/// Fields drop in order, and `link`, which keeps the board mapped, must be the last.
pub(crate) struct Aql {
    info: Info,
    capabilities: Capabilities,
    queues: Vec<HardwareQueue>,
    channels: Mutex<Channels>,
    /// Whether the latest control call went unanswered.
    is_silent: AtomicBool,
    /// The host address that the firmware takes for the start of its DRAM.
    dram_start: HostAddr,
    /// Set aside at the start, so that a full pool cannot stop a cancel. An observer has none.
    control_signal: Mutex<Option<PoolSignal<Arc<Heap>>>>,
    /// Memory that unanswered calls name. The firmware may yet use it.
    retained: Mutex<Vec<Scratch<u8>>>,
    claim: Option<open::Claim>,
    /// The BRAM, and the boot id that it held when we opened it.
    bram: Option<(View<'static>, u64)>,
    heap: Arc<Heap>,
    link: Arc<dyn Link>,
}

impl Aql {
    fn has(&self, features: Features) -> bool {
        self.info.features.contains(features)
    }

    fn queue(&self, index: usize) -> Result<&HardwareQueue> {
        let lacking = || {
            Error::Unsupported(
                "the device has only one queue, and the caller has taken it over".into(),
            )
        };
        self.queues.get(index).ok_or_else(lacking)
    }

    fn check_writable(&self) -> Result<()> {
        if self.capabilities.is_writable { Ok(()) } else { Err(Error::read_only()) }
    }
}

impl Backend for Aql {
    fn info(&self) -> &Info {
        &self.info
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    fn check_health(&self) -> Result<()> {
        let gone = |reason| Err(Error::Gone { device: self.info.name.clone(), reason });
        self.link.model().map_or(Ok(()), Model::check_disk)?;
        if let Some((bram, boot)) = self.bram {
            if bram.load::<u32>(bram::csr::VERSION)? == u32::MAX {
                return gone("it reads as all ones");
            }
            if bram.load::<u64>(bram::csr::BOOT_ID)? != boot {
                return gone("its firmware was restarted");
            }
            if bram.load::<u32>(bram::csr::STOPPED)? == bram::csr::STOPPED_MARK {
                let mut text = [0; bram::csr::STOPPED_TEXT_BYTES];
                bram.read(bram::csr::STOPPED_TEXT, &mut text)?;
                let text = String::from_utf8_lossy(&text);
                let report = text.trim_end_matches('\0').replace(char::is_control, " ");
                return Err(Error::FirmwareStopped { report });
            }
        }
        if self.link.is_alive() { Ok(()) } else { gone("the process that served it has ended") }
    }

    fn model(&self) -> Option<&dyn Model> {
        self.link.model()
    }

    fn registers(&self, limit: Limit) -> Box<dyn ReadBus + '_> {
        Box::new(registers::Immediate { device: self, limit })
    }

    fn run_transaction(&self, stream: &[u8], column: Col, limit: Limit) -> Result<()> {
        self.check_writable()?;
        self.stage_transaction(stream.into(), column)?.run(self, limit)
    }

    fn prepare_load(self: Arc<Self>, config: &Arc<Config>) -> Result<Loader> {
        load::prepare(self, config)
    }

    fn reset(&self, columns: Range<u8>, limit: Limit) -> Result<()> {
        let (first, rows) = (TileId::new(Col(columns.start), Row(1)), self.info.chip.rows() - 1);
        let tiles = TileRange { first, cols: columns.len() as u8, rows };
        columns.clone().for_each(|col| self.channels.lock().resets(Col(col)).asked += 1);
        self.command(&InitializeSegment { tiles }, limit)?;
        self.channels.lock().confirm_reset(columns);
        Ok(())
    }

    fn reset_all(&self, limit: Limit) -> Result<()> {
        self.check_writable()?;
        self.drain_queues(limit)?;
        self.command(&InitializeDevice, limit)?;
        self.channels.lock().confirm_reset(0..self.info.chip.columns());
        Ok(())
    }

    fn transfers(self: Arc<Self>, job: JobSpec<'_>) -> Result<super::AnyWork> {
        Ok(super::AnyWork::Boxed(Box::new(job::Job::new(self, job)?)))
    }

    fn write_tile(self: Arc<Self>, _: &Arc<Config>, write: TileWrite) -> Result<Box<dyn Work>> {
        Ok(Box::new(registers::OrderedWrite(write)))
    }

    fn packets(
        self: Arc<Self>,
        queue: usize,
        packets: Vec<Packet>,
        reply: Option<super::ReplySlot>,
    ) -> Result<Box<dyn Work>> {
        Ok(Box::new(packets::Packets::checked(self, queue, packets, reply)?))
    }

    fn call(&self, call: AgentDispatch, limit: Limit) -> Result<AgentDispatch> {
        self.ask(call, limit)
    }

    fn translate(&self, address: HostAddr, limit: Limit) -> Result<DeviceAddr> {
        self.ask_address(address, limit)
    }

    fn protect(&self, ports: &[Channel], limit: Limit) -> Result<()> {
        ports.iter().try_for_each(|&port| {
            self.channels.lock().users(port).is_protected = true;
            self.reserve(port, limit).map(drop)
        })
    }

    fn packet_window(&self) -> Option<Range<u64>> {
        let start = self.dram_start.0;
        self.capabilities.is_writable.then(|| start..start.saturating_add(bram::DRAM_SIZE.0))
    }

    fn words_owed(&self, channel: Channel, limit: Limit) -> Option<u64> {
        let owed = self.has(Features::CANCEL).then(|| self.query(&Progress { channel }, limit))?;
        // Zero means that the firmware did not start this transfer.
        owed.ok().map(|owed| owed.words.0).filter(|&words| words != 0)
    }

    fn spare_memory(&self) -> Option<View<'_>> {
        self.bram?.0.slice(bram::SPARE.start, bram::SPARE.len()).ok()
    }

    fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for ring in self.queues.iter().map(|queue| queue.ring.counts()) {
            counts.packets += ring.packets;
            counts.doorbells += ring.doorbells;
        }
        counts
    }

    fn finish_calls(&self, limit: Limit) -> Result<()> {
        if self.capabilities().contains_memory {
            return Ok(());
        }
        let leak = |_: &Error| std::mem::forget(std::mem::take(&mut *self.retained.lock()));
        self.catch_up("closing the device", limit).inspect_err(leak)
    }

    fn mark_clean(&self) {
        if let Some(claim) = &self.claim {
            claim.set(false);
            self.link.model().into_iter().for_each(Model::release);
        }
    }
}
