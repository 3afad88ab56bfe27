//! The state behind all handles on one device.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aie_hal::aql::command::Features;
use aie_hal::aql::{PoolSignal, bram};
use aie_hal::mem::{Element, PoolError, View};
use aie_hal::tile::{Array, Description};
use aie_hal::{Bytes, HostAddr};

use super::open::Claim;
use super::{Info, Registers};
use crate::job::Jobs;
use crate::memory::{Heap, Scratch};
use crate::queue::{HostOperation, Lane, Watcher};
use crate::sync::lock;
use crate::{Error, Result};
use aie_program::internal::Config;

/// Fields drop in order, and `heap`, which keeps the board mapped, must be the last.
pub(crate) struct Shared {
    pub(crate) info: Info,
    /// It reaches nothing until a [`Device`](super::Device) has been made of this.
    pub(super) array: Array<&'static Description, Registers>,
    /// The first carries control calls. On a board that gives us one queue, it carries everything.
    pub(crate) lanes: Vec<Lane>,
    /// Held while an operation takes its place in the order of submission, and while a cancel
    /// chooses its victims. Nobody waits for anything meanwhile.
    pub(crate) submission: Mutex<()>,
    pub(crate) host_work: Mutex<Vec<HostOperation>>,
    pub(crate) jobs: Jobs,
    pub(crate) watcher: Watcher,
    pub(crate) trace: Mutex<Option<crate::trace::Recorder>>,
    #[cfg(target_os = "linux")]
    pub(crate) courier: crate::external::Courier,
    /// The designs that are loaded. They have no column in common.
    pub(crate) designs: Mutex<Vec<Arc<Config>>>,
    /// Held while a design is loaded or the array is reset: a load that a reset had wiped would
    /// pass as whole.
    pub(crate) loading: Mutex<()>,
    /// How many parties outside this process's threads may yet make something move.
    pub(crate) outsiders: Arc<AtomicUsize>,
    pub(super) timeout_ns: AtomicU64,
    /// Whether the latest control call went unanswered.
    pub(super) is_silent: AtomicBool,
    /// The host address that the firmware takes for the start of its DRAM.
    pub(super) dram_start: HostAddr,
    /// Set aside at the start, so that a full pool cannot stop a cancel. An observer has none.
    pub(super) control_signal: Mutex<Option<PoolSignal<Arc<Heap>>>>,
    pub(super) retained: Mutex<Vec<Scratch<u8>>>,
    pub(super) claim: Option<Claim>,
    /// The BRAM, and the boot id that it held when we opened it.
    pub(crate) control: Option<(View<'static>, u64)>,
    pub(crate) heap: Arc<Heap>,
}

impl Shared {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_ns.load(Relaxed))
    }

    pub(crate) fn has(&self, features: Features) -> bool {
        self.info.features.contains(features)
    }

    /// Whether a packet that is stuck can be got rid of. If not, none that could stick is sent.
    pub(crate) fn can_cancel(&self) -> bool {
        self.has(Features::CANCEL) && self.lanes.len() > 1
    }

    pub(crate) fn is_npu(&self) -> bool {
        self.heap.link.npu().is_some()
    }

    /// Lane number `index`, for whoever has packets to send.
    pub(crate) fn lane(&self, index: usize) -> Result<&Lane> {
        let lacking = || Error::Unsupported("an NPU has no AQL queues and takes no packets".into());
        self.lanes.get(index).ok_or_else(lacking)
    }

    #[cfg(feature = "virtual")]
    pub(crate) fn incidents(&self) -> Vec<aie_virtual::Incident> {
        match self.heap.link.board() {
            Some(board) => board.incidents(),
            None => self.with_model(|model| model.incidents().to_vec()).unwrap_or_default(),
        }
    }

    /// Lends the array's model to `visit`, if the device is a virtual one in this process.
    #[cfg(feature = "virtual")]
    pub(crate) fn with_model<T>(
        &self,
        visit: impl FnOnce(&mut aie_virtual::internal::Platform) -> T,
    ) -> Option<T> {
        match self.heap.link.npu() {
            Some(npu) => Some(visit(lock(npu.model()?).platform())),
            None => Some(self.heap.link.board()?.with_platform(visit)),
        }
    }

    pub(crate) fn default_lane(&self) -> usize {
        usize::from(self.lanes.len() > 1)
    }

    pub(crate) fn array(&self) -> &Array<&'static Description, Registers> {
        &self.array
    }

    /// Pool memory for the runtime's own use.
    pub(crate) fn scratch<T: Element>(&self, len: usize, align: Bytes) -> Result<Scratch<T>> {
        self.allocate(|heap| Scratch::aligned(heap, len, align))
    }

    /// A signal armed for one completion.
    pub(crate) fn signal(&self) -> Result<PoolSignal<Arc<Heap>>> {
        self.allocate(|heap| PoolSignal::new(heap, 1))
    }

    /// Finished operations that nobody waited for may still hold memory, so a refusal is not final.
    fn allocate<T>(&self, attempt: impl Fn(Arc<Heap>) -> Result<T, PoolError>) -> Result<T> {
        let again = |_| {
            self.advance();
            self.release_completed();
            attempt(self.heap.clone())
        };
        Ok(attempt(self.heap.clone()).or_else(again)?)
    }

    /// If `error` says that a call was not answered, the firmware may yet use its `memory`, which
    /// then stays out of the pool until the device closes.
    pub(crate) fn retain_after(&self, error: &Error, memory: Scratch<u8>) {
        if matches!(error, Error::Timeout { .. }) {
            lock(&self.retained).push(memory);
        }
    }

    /// Lets go of what completed operations hold.
    pub(crate) fn release_completed(&self) {
        self.lanes.iter().for_each(Lane::release_completed);
        self.jobs.tidy();
    }

    /// Fails if the board is gone, was restarted, or its firmware has stopped.
    pub(crate) fn check_health(&self) -> Result<()> {
        let gone = |reason| Err(Error::Gone { device: self.info.name.clone(), reason });
        if let Some((control, boot)) = self.control {
            if control.load::<u32>(bram::csr::VERSION)? == u32::MAX {
                return gone("it reads as all ones");
            }
            if control.load::<u64>(bram::csr::BOOT_ID)? != boot {
                return gone("its firmware was restarted");
            }
            if control.load::<u32>(bram::csr::STOPPED)? == bram::csr::STOPPED_MARK {
                let mut text = [0; bram::csr::STOPPED_TEXT_BYTES];
                control.read(bram::csr::STOPPED_TEXT, &mut text)?;
                let text = String::from_utf8_lossy(&text);
                let report = text.trim_end_matches('\0').replace(char::is_control, " ");
                return Err(Error::FirmwareStopped { report });
            }
        }
        if self.heap.link.is_alive() {
            Ok(())
        } else {
            gone("the process that served it has ended")
        }
    }
}
