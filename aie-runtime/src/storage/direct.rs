//! Direct mode: the device writes the kernel's own ring, through its window onto host memory.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::aql::command::Features;
use aie_hal::mem::View;
use aie_hal::storage::RingLayout;
use aie_hal::{Bytes, HostAddr};
use zerocopy::IntoBytes;

use super::attendant::Pace;
use super::session::{Server, within};
use super::uring::{KernelRing, Mapping};
use super::{Started, StorageOptions};
use crate::memory::{Allocation, Backing, Scratch};
use crate::{Buffer, Device, Error, Result};

impl Backing for Mapping {
    fn view(&self) -> View<'_> {
        self.view()
    }
}

struct Direct {
    kernel: KernelRing,
    layout: Scratch<u8>,
    parts: [Box<dyn Backing>; 2],
}

pub(super) fn start(
    device: &Device,
    files: &[File],
    payload: usize,
    options: StorageOptions,
) -> Result<Started> {
    if !device.info().features.contains(Features::STORAGE | Features::HOST_MEMORY) {
        return Err(Error::Unsupported("the device does not reach host memory".into()));
    }
    let payload = Mapping::anonymous(payload).map_err(Error::io("allocate the payload"))?;
    let kernel = KernelRing::new(files, payload, options.ring_entries, options.poller_idle)?;
    let layout = device.scheduler().scratch::<u8>(size_of::<RingLayout>(), Bytes(64))?;
    layout.write(0, kernel.layout.as_bytes())?;
    let expose = |memory: &Arc<Mapping>| device.backend().map_host(memory.clone());
    let parts = [expose(&kernel.rings)?, expose(&kernel.submissions)?];
    let buffer = Buffer::over(device, Allocation::new(expose(&kernel.payload)?));
    Ok((Arc::new(Direct { kernel, layout, parts }), buffer))
}

impl Server for Direct {
    fn address(&self) -> HostAddr {
        self.layout.host_address()
    }

    fn find(&self, address: HostAddr, len: Bytes) -> Option<View<'_>> {
        let mut regions = self.parts.iter().map(|part| part.view()).chain([self.layout.view()]);
        regions.find_map(|region| within(region, address, len))
    }

    /// The device cannot make a system call, so an entry written while the poller sleeps would
    /// wait for ever.
    fn attend(&self) -> bool {
        if self.kernel.has_backlog() {
            self.kernel.wake();
        }
        false
    }

    fn pace(&self) -> Pace {
        Duration::from_millis(1)..=Duration::from_millis(4)
    }

    fn prepare(&self) {
        self.kernel.wake();
    }

    fn interrupt(&self) {
        self.kernel.cancel_all();
    }
}
