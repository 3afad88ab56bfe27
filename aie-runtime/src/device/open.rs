//! Taking a board over, and leaving it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use aie_hal::aql::command::{Attribute, BuildId, Features, GetInfo, InitializeDevice};
use aie_hal::aql::{Signal, bram};
use aie_hal::tile::{Array, Description};
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use super::{Firmware, Info, Registers, Shared};
use crate::backend::{Connection, Name, Role};
use crate::memory::{Heap, Scratch};
use crate::queue::Lane;
use crate::sync::lock;
use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a board may take over the first packet, and over the last.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(3);

/// A word of board memory that says whether a process is using the board. It is the second
/// allocation of every process, so the next one finds it in the same place.
pub(super) struct Claim(Scratch<u64>);

impl Claim {
    const IN_USE: u64 = u64::from_le_bytes(*b"aie:busy");

    fn is_set(&self) -> bool {
        self.0.view().load(0) == Ok(Self::IN_USE)
    }

    /// Whether the word took the value.
    fn set(&self, in_use: bool) -> bool {
        let _ = self.0.write(0, &[if in_use { Self::IN_USE } else { 0 }]);
        self.0.sync_for_device();
        self.is_set() == in_use
    }
}

impl Shared {
    pub(super) fn open(name: &Name, connection: Connection, role: Role) -> Result<Self> {
        // Bound in this order so that, on an error, the queues are dropped before the heap.
        let heap = Arc::new(Heap { pool: connection.pool, link: connection.link });
        let (queues, control) = (connection.queues, connection.control);
        let lanes = queues.into_iter().map(Lane::new).collect::<Result<Vec<_>>>()?;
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
                queues: lanes.len(),
                serial,
            },
            array: Array::new(Description::XCVC1902, Registers(Weak::new())),
            lanes,
            submission: Default::default(),
            host_work: Default::default(),
            jobs: Default::default(),
            #[cfg(target_os = "linux")]
            courier: Default::default(),
            designs: Default::default(),
            loading: Default::default(),
            watcher: Default::default(),
            trace: Default::default(),
            outsiders: Default::default(),
            timeout_ns: (HANDOVER_TIMEOUT.as_nanos() as u64).into(),
            is_silent: false.into(),
            dram_start: HostAddr(0),
            control_signal: Default::default(),
            retained: Default::default(),
            claim: None,
            control: control.and_then(|view| Some((view, view.load(bram::csr::BOOT_ID).ok()?))),
            heap,
        };
        device.check_health()?;
        if let Some(npu) = device.heap.link.npu() {
            (device.info.chip, device.info.firmware) = (npu.chip(), npu.firmware());
        } else if role == Role::Owner {
            device.take_over(name)?;
        } else {
            device.look_on()?;
        }
        device.timeout_ns = (DEFAULT_TIMEOUT.as_nanos() as u64).into();
        Ok(device)
    }

    fn take_over(&mut self, name: &Name) -> Result<()> {
        *lock(&self.control_signal) = Some(self.signal()?);
        let claim = Claim(self.scratch(1, Bytes(64))?);
        let after_crash = claim.is_set() || self.heap.link.follows_crash();
        if !claim.set(true) {
            return Err(name.refusal("its memory does not keep what is written to it"));
        }
        self.identify().map_err(|error| match error {
            Error::Timeout { .. } => name.refusal(format!(
                "its firmware did not answer within {HANDOVER_TIMEOUT:?}: it is not running, or an \
                 earlier process left it waiting and it must be loaded again"
            )),
            error => error,
        })?;
        self.cancel_everything()?;
        if after_crash {
            self.call(&InitializeDevice)?;
        }
        self.check_heap(name, &claim)?;
        self.publish_names();
        self.claim = Some(claim);
        Ok(())
    }

    /// Only our firmware serves the observer's queue. It alone sets a boot id, but the vendor's
    /// does not clear one that it finds.
    fn look_on(&mut self) -> Result<()> {
        let lacking = || Error::Unsupported("the firmware serves no queue for an observer".into());
        if self.control.is_none_or(|(_, boot)| boot == 0) {
            return Err(lacking());
        }
        self.identify().map_err(|error| error.diagnosis().map(|_| lacking()).unwrap_or(error))
    }

    fn identify(&mut self) -> Result<()> {
        self.info.features = Features(self.query(&GetInfo { attribute: Attribute::FEATURES })?);
        if self.has(Features::BASE) {
            let (version, build) = self.query(&BuildId)?;
            self.info.firmware = Firmware::Native { version, build };
        } else {
            // The vendor's firmware serves one user queue, and stalls its other one along with it.
            if let Some(user) = self.lanes.iter().position(|lane| lane.number == 1) {
                self.lanes = vec![self.lanes.swap_remove(user)];
            }
            self.info.queues = self.lanes.len();
        }
        Ok(())
    }

    /// Proves that the firmware finds the pool where we do, by the signal that it must count down.
    fn check_heap(&mut self, name: &Name, claim: &Claim) -> Result<()> {
        let address = claim.0.host_address();
        let DeviceAddr(reply) = self.query(&aie_hal::aql::command::Translate { address })?;
        self.dram_start = HostAddr(address.0.wrapping_sub(reply).wrapping_add(bram::DRAM_BASE.0));
        if lock(&self.control_signal).as_ref().is_some_and(|signal| signal.load() == 0) {
            return Ok(());
        }
        Err(name.refusal(format!(
            "its firmware does not reach this process's memory ({address} became {reply:#x}); if a \
             process crashed while using the vendor's driver, reload that driver"
        )))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let patience = self.cleaning_up(|| self.patience()).min(HANDOVER_TIMEOUT);
        self.timeout_ns = (patience.as_nanos() as u64).into();
        self.release_completed();
        let idle = !self.lanes.iter().any(Lane::is_busy) && lock(&self.host_work).is_empty();
        // If something may still be running, the claim stays and the next process resets the array.
        if (idle || self.check_health().and_then(|()| self.cancel_everything()).is_ok())
            && let Some(claim) = self.claim.take()
        {
            claim.set(false);
        }
        self.lanes.iter().for_each(Lane::abandon);
        self.abandon_host_work();
    }
}
