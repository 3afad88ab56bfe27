//! Which NPU and which driver to model, and what differs between them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::tile::Description;
use aie_virtual::internal::Npu;

/// A Ryzen AI NPU.
#[derive(Clone, Copy, Debug)]
pub enum Chip {
    /// Phoenix, PCI function 1022:1502.
    Npu1,
    /// Strix, PCI function 1022:17f0.
    Npu2,
}

/// The kernel whose driver is modelled.
#[derive(Clone, Copy, Debug)]
pub enum Linux {
    /// Gives no address for a shared buffer, drops a job's buffers after the seventh, has one heap
    /// of 64 MiB, and runs no full ELF. Closing any descriptor of a file, as a child process does,
    /// destroys the file's contexts.
    V6_18,
    /// Linux 7.3, which also unloads designs after five idle seconds.
    V7,
}

/// What the driver would write to the kernel's log, and what only a model can add.
#[derive(Debug)]
pub struct Report<'a> {
    /// What went wrong.
    pub text: String,
    /// The array as a failed job left it.
    pub array: Option<&'a mut Npu>,
}

/// How a [`Driver`](crate::Driver) behaves.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The NPU.
    pub chip: Chip,
    /// The driver.
    pub linux: Linux,
    /// How long a job may go on without reaching any new part of its buffers. It stands for the
    /// driver's watchdog, whose two seconds a model would exceed. A deadlock ends a job at once.
    pub watchdog: Duration,
    /// Called for each failed job, and each call that is refused as a mistake.
    pub report: Arc<dyn Fn(Report<'_>) + Send + Sync>,
}

/// What an NPU and its driver say of themselves.
pub(crate) struct Identity {
    pub(crate) device: u16,
    pub(crate) revision: u8,
    pub(crate) name: &'static str,
    pub(crate) firmware: [u32; 4],
    /// The controller's clock and the array's, in MHz.
    pub(crate) clocks: [u32; 2],
    pub(crate) contexts: usize,
    pub(crate) heap: u64,
    pub(crate) can_preempt: bool,
}

impl Chip {
    /// Its array.
    pub fn description(self) -> &'static Description {
        match self {
            Self::Npu1 => Description::NPU1,
            Self::Npu2 => Description::NPU2,
        }
    }
}

impl Options {
    /// The newest driver on `chip`, with a watchdog of 60 seconds and no reports.
    pub fn new(chip: Chip) -> Self {
        Self { chip, linux: Linux::V7, watchdog: Duration::from_secs(60), report: Arc::new(|_| ()) }
    }

    pub(crate) fn identity(&self) -> Identity {
        let strix = |name, heap| Identity {
            device: 0x17F0,
            revision: 0x10,
            name,
            firmware: [1, 1, 2, 64],
            clocks: [1267, 1800],
            contexts: 16,
            heap,
            can_preempt: true,
        };
        match (self.chip, self.linux) {
            (Chip::Npu1, _) => Identity {
                device: 0x1502,
                revision: 0,
                name: "RyzenAI-npu1",
                firmware: [1, 5, 2, 380],
                clocks: [847, 1600],
                contexts: 6,
                heap: 64 << 20,
                can_preempt: false,
            },
            (Chip::Npu2, Linux::V6_18) => strix("RyzenAI-npu4", 64 << 20),
            (Chip::Npu2, Linux::V7) => strix("NPU Strix", 512 << 20),
        }
    }

    /// The columns that a context of `width` may take from the others. Its design gets the first
    /// `width` of them.
    pub(crate) fn places(&self, width: u8) -> Vec<Range<u8>> {
        let all = self.chip.description().columns();
        let Some(last) = all.checked_sub(width).filter(|_| width > 0) else { return Vec::new() };
        let from = |first| first..first + width;
        match (self.chip, self.linux) {
            (Chip::Npu1, _) => (last.min(1)..=last).map(from).collect(),
            (Chip::Npu2, Linux::V6_18) => (0..=last).step_by(width.into()).map(from).collect(),
            (Chip::Npu2, Linux::V7) => std::iter::once(0..all).collect(),
        }
    }

    /// Whether the driver has a `flush` operation, which Linux calls at every close of a descriptor.
    pub(crate) fn flushes(&self) -> bool {
        matches!(self.linux, Linux::V6_18)
    }

    pub(crate) fn say(&self, text: String) {
        (self.report)(Report { text, array: None });
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Options");
        fields.field("chip", &self.chip).field("linux", &self.linux).finish_non_exhaustive()
    }
}
