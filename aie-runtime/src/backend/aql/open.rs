//! Taking a board over.

use std::sync::Arc;
use std::time::Duration;

use aie_hal::aql::command::{
    Attribute, BuildId, Cancel, Features, GetInfo, InitializeDevice, NdMemcpy, Translate,
};
use aie_hal::aql::{MappedQueue, PoolSignal, RawQueue, Signal, Status, bram};
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use super::queue::HardwareQueue;
use super::{AnyQueue, Aql};
use crate::backend::{Backend, Capabilities, Firmware, Info, Model, Name, Role};
use crate::error::{Error, Result};
use crate::memory::{AnyPool, Heap, Scratch};
use crate::sync::Limit;

/// How long a board may take over each of its first packets.
const HANDOVER: Limit = Limit::of(Duration::from_secs(3));

/// Owns what the pool and the queues point into, and the claim on the device.
pub(crate) trait Link: Send + Sync {
    /// `false` if the other end is known to have died, whatever its memory still says.
    fn is_alive(&self) -> bool {
        true
    }

    /// Whether the last owner died with the device open, where it cannot have said so in the pool.
    fn follows_crash(&self) -> bool {
        false
    }

    /// Whether the pool is all of the board's memory. Nobody gets any of it after us but the next
    /// owner, who first stops what we left running.
    fn owns_memory(&self) -> bool {
        false
    }

    fn model(&self) -> Option<&dyn Model> {
        None
    }

    /// Whether the board runs in this process, and only while it is driven.
    fn is_driven(&self) -> bool {
        false
    }
}

/// A board's mappings. The `'static` in its parts lasts as long as `link`, which is dropped last.
pub(crate) struct Connection {
    /// The queues that this process may use, by their number on the board, lowest first.
    pub(crate) queues: Vec<(u8, AnyQueue)>,
    pub(crate) pool: AnyPool,
    /// The BRAM, where the backend can see all of it.
    pub(crate) control: Option<View<'static>>,
    pub(crate) link: Box<dyn Link>,
}

impl Connection {
    /// A connection through both whole BARs, which `link` keeps mapped.
    pub(crate) fn over_bars(
        name: &Name,
        [dram, control]: [View<'static>; 2],
        link: Box<dyn Link>,
        role: Role,
    ) -> Result<Self> {
        let control = control.slice(0, bram::SIZE).map_err(|_| {
            name.refusal(format!("BAR 2 has {} bytes, not {}", control.len(), bram::SIZE))
        })?;
        let word = |offset: usize| control.load::<u32>(offset);
        let layout = [word(bram::csr::QUEUES)?, word(bram::csr::SLOTS)?];
        match word(bram::csr::VERSION)? {
            1 if layout == [bram::QUEUES as u32, bram::SLOTS] => {}
            u32::MAX => return Err(name.refusal("it reads as all ones: the board is gone")),
            version => {
                return Err(name.refusal(format!(
                    "no known firmware runs on it (version {version:#x}, {} queues of {} slots)",
                    layout[0], layout[1]
                )));
            }
        }
        let observers = bram::QUEUES - 1;
        let (numbers, heap) = match role {
            Role::Owner => (0..observers, dram.len().min(bram::DRAM_SIZE.0 as usize)),
            Role::Observer => (observers..bram::QUEUES, 0),
        };
        let queues = numbers
            .map(|n| Ok((n as u8, Box::new(MappedQueue::open(control, dram, n)?) as AnyQueue)))
            .collect::<Result<_, Error>>()?;
        let pool = Box::new(MappedPool::<GrowingTable>::new(dram.slice(0, heap)?));
        Ok(Self { queues, pool, control: Some(control), link })
    }
}

/// A word of board memory that says whether a process is using the board. It is the second
/// allocation of every process, so the next one finds it in the same place.
pub(super) struct Claim(Scratch<u64>);

impl Claim {
    const IN_USE: u64 = u64::from_le_bytes(*b"aie:busy");

    fn is_set(&self) -> bool {
        self.0.view().load(0) == Ok(Self::IN_USE)
    }

    /// Whether the word took the value.
    pub(super) fn set(&self, in_use: bool) -> bool {
        let _ = self.0.write(0, &[if in_use { Self::IN_USE } else { 0 }]);
        self.0.sync_for_device();
        self.is_set() == in_use
    }
}

impl Aql {
    pub(crate) fn open(name: &Name, connection: Connection, role: Role) -> Result<Self> {
        // Bound in this order so that, on an error, the queues are dropped before the mappings.
        let link: Arc<dyn Link> = connection.link.into();
        // A virtual board gives each owner fresh memory.
        let heap = Heap::new(connection.pool, link.model().is_some(), Box::new(link.clone()));
        let (queues, control) = (connection.queues, connection.control);
        let queues = queues.into_iter().map(HardwareQueue::new).collect::<Result<Vec<_>>>()?;
        let mut serial = [0; 16];
        let serial = control
            .and_then(|control| control.read(bram::csr::DNA, &mut serial).ok())
            .map(|()| u128::from_le_bytes(serial));
        let mut device = Self {
            info: Info {
                name: name.to_string(),
                chip: Description::XCVC1902,
                firmware: Firmware::Stock,
                features: Features::NONE,
                queues: queues.len(),
                serial,
                records_incidents: link.model().is_some(),
                can_cancel: false,
                has_own_memory: true,
                follows_crash: false,
            },
            capabilities: Capabilities {
                queues: 0..1,
                splits_jobs: true,
                has_signals: true,
                reset_keeps_data: true,
                alignment: NdMemcpy::ALIGNMENT,
                is_driven: link.is_driven(),
                contains_memory: link.owns_memory(),
                is_writable: role == Role::Owner,
            },
            queues,
            channels: Default::default(),
            is_silent: false.into(),
            dram_start: HostAddr(0),
            control_signal: Default::default(),
            retained: Default::default(),
            claim: None,
            bram: control.and_then(|view| Some((view, view.load(bram::csr::BOOT_ID).ok()?))),
            heap,
            link,
        };
        device.check_health()?;
        match role {
            Role::Owner => device.take_over(name)?,
            Role::Observer => device.look_on()?,
        }
        Ok(device)
    }

    fn take_over(&mut self, name: &Name) -> Result<()> {
        *self.control_signal.lock() = Some(PoolSignal::new(self.heap.clone(), 1)?);
        let claim = Claim(self.heap.scratch(1, Bytes(64))?);
        self.info.follows_crash = claim.is_set() || self.link.follows_crash();
        if !claim.set(true) {
            return Err(name.refusal("its memory does not keep what is written to it"));
        }
        let answered = self.free_control_queue().and_then(|()| self.identify());
        answered.map_err(|error| match error {
            Error::Timeout { .. } => name.refusal(format!(
                "its firmware did not answer within {:?}: it is not running, or an earlier \
                 process left it waiting and it must be loaded again",
                HANDOVER.timeout
            )),
            error => error,
        })?;
        self.drain_queues(HANDOVER)?;
        if self.info.follows_crash {
            self.command(&InitializeDevice, HANDOVER)?;
        }
        self.check_heap(name, &claim)?;
        self.claim = Some(claim);
        Ok(())
    }

    /// Only our firmware sets a boot id, but the vendor's does not clear one that it finds.
    fn may_be_ours(&self) -> bool {
        self.bram.is_some_and(|(_, boot)| boot != 0)
    }

    /// Cancels a call that an earlier process has left running, behind which ours would wait.
    fn free_control_queue(&self) -> Result<()> {
        let left = self.queue(0)?.ring.in_flight()?;
        if left.is_empty() || !self.may_be_ours() {
            return Ok(());
        }
        self.cancel_calls(HANDOVER)
    }

    fn look_on(&mut self) -> Result<()> {
        let lacking = || Error::Unsupported("the firmware serves no queue for an observer".into());
        if !self.may_be_ours() {
            return Err(lacking());
        }
        self.identify().map_err(|error| error.diagnosis().map(|_| lacking()).unwrap_or(error))
    }

    fn identify(&mut self) -> Result<()> {
        let features = self.query(&GetInfo { attribute: Attribute::FEATURES }, HANDOVER)?;
        self.info.features = Features(features);
        if self.has(Features::BASE) {
            let (version, build) = self.query(&BuildId, HANDOVER)?;
            self.info.firmware = Firmware::Native { version, build };
            self.info.chip = self.ask_chip()?;
        } else if let Some(user) = self.queues.iter().position(|queue| queue.number == 1) {
            // The vendor's firmware serves one user queue, and stalls its other one along with it.
            self.queues = vec![self.queues.swap_remove(user)];
        }
        let count = self.queues.len();
        self.info.queues = count;
        self.capabilities.queues = usize::from(count > 1)..count;
        self.info.can_cancel = self.has(Features::CANCEL) && count > 1;
        Ok(())
    }

    /// Firmware that does not name its chip is a VCK5000's.
    fn ask_chip(&self) -> Result<&'static Description> {
        let name = self.query(&GetInfo { attribute: Attribute::CHIP }, HANDOVER)?.to_le_bytes();
        match String::from_utf8_lossy(&name).trim_end_matches('\0') {
            "" => Ok(Description::XCVC1902),
            name => Description::by_name(name).ok_or_else(|| {
                Error::Unsupported(format!(
                    "its firmware drives a chip that is not known: {name:?}"
                ))
            }),
        }
    }

    /// Proves that the firmware finds the pool where we do, by the signal that it must count down.
    fn check_heap(&mut self, name: &Name, claim: &Claim) -> Result<()> {
        let address = claim.0.host_address();
        let DeviceAddr(reply) = self.query(&Translate { address }, HANDOVER)?;
        let base = match self.query(&GetInfo { attribute: Attribute::DRAM_BASE }, HANDOVER)? {
            0 => bram::DRAM_BASE.0,
            base => base,
        };
        self.dram_start = HostAddr(address.0.wrapping_sub(reply).wrapping_add(base));
        if self.control_signal.lock().as_ref().is_some_and(|signal| signal.load() == 0) {
            return Ok(());
        }
        Err(name.refusal(format!(
            "its firmware does not reach this process's memory ({address} became {reply:#x}); if a \
             process crashed while using the vendor's driver, reload that driver"
        )))
    }

    /// Ends the packets in the user's queues, whichever process sent them.
    pub(super) fn drain_queues(&self, limit: Limit) -> Result<()> {
        for queue in &self.queues[self.capabilities.queues.clone()] {
            let packets = queue.ring.in_flight()?;
            if !packets.is_empty() {
                if self.info.can_cancel {
                    self.command(&Cancel::all(queue.number), limit)?;
                }
                self.wait_until_retired(queue, packets.end, limit)?;
            }
        }
        Ok(())
    }

    /// Gives up the user's queues, and keeps only the one for control calls, if there is one.
    pub(crate) fn lend_queues(&mut self) -> LentQueues {
        let first = self.capabilities.queues.start;
        self.capabilities.queues = first..first;
        let lent = self.queues.split_off(first).into_iter();
        LentQueues {
            queues: lent.map(|queue| (queue.number, queue.ring.into_inner())).collect(),
            bram: self.bram.filter(|_| self.has(Features::BASE)).map(|(bram, _)| bram),
            _heap: self.heap.clone(),
        }
    }
}

/// Queues whose rings belong to the caller.
pub(crate) struct LentQueues {
    queues: Vec<(u8, AnyQueue)>,
    bram: Option<View<'static>>,
    /// Keeps the board mapped, and so is dropped last.
    _heap: Arc<Heap>,
}

impl LentQueues {
    pub(crate) fn len(&self) -> usize {
        self.queues.len()
    }

    /// The `nth` queue, and its number on the board.
    pub(crate) fn get(&self, nth: usize) -> Option<(u8, &(dyn RawQueue + Send + Sync))> {
        self.queues.get(nth).map(|(number, queue)| (*number, &**queue))
    }

    /// Takes a queue's first failure, if the firmware keeps one and the backend sees it.
    pub(crate) fn take_failure(&self, nth: usize) -> Option<Status> {
        let field = bram::descriptor(self.get(nth)?.0.into()) + bram::descriptor::FAILURE;
        let failure = Status(self.bram?.load(field).ok()?).into_result().err()?;
        self.bram?.store(field, Status::OK.0).ok().map(|()| failure)
    }
}
