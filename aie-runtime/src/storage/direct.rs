//! Direct mode: the device writes the kernel's own ring, through its window onto host memory.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::aql::command::Features;
use aie_hal::mem::View;
use aie_hal::storage::RingLayout;
use aie_hal::{Bytes, HostAddr};
use aie_virtual::internal::HostMemory;
use zerocopy::IntoBytes;

use super::attendant::Pace;
use super::session::{Server, within};
use super::uring::{KernelRing, Mapping};
use super::{Started, StorageOptions};
use crate::memory::{Allocation, Backing, Exposed, Scratch};
use crate::{Buffer, Device, Error, Result};

impl HostMemory for Mapping {
    fn view(&self) -> View<'_> {
        self.view()
    }
}

fn expose(device: &Device, memory: &Arc<Mapping>) -> Result<Exposed> {
    let board = device.shared.heap.link.board().ok_or_else(no_window)?;
    Exposed::new(board, memory.clone()).map_err(|error| Error::Unsupported(error.to_string()))
}

fn no_window() -> Error {
    Error::Unsupported("the device does not reach host memory".into())
}

struct Direct {
    kernel: KernelRing,
    layout: Scratch<u8>,
    parts: [Exposed; 2],
}

pub(super) fn start(
    device: &Device,
    files: &[File],
    payload: usize,
    options: StorageOptions,
) -> Result<Started> {
    if !device.shared.has(Features::STORAGE | Features::HOST_MEMORY) {
        return Err(no_window());
    }
    let payload = Mapping::anonymous(payload).map_err(Error::io("allocate the payload"))?;
    let kernel = KernelRing::new(files, payload, options.ring_entries, options.poller_idle)?;
    let layout = device.shared.scratch::<u8>(size_of::<RingLayout>(), Bytes(64))?;
    layout.write(0, kernel.layout.as_bytes())?;
    let parts = [expose(device, &kernel.rings)?, expose(device, &kernel.submissions)?];
    let buffer = Buffer::over(device, Allocation::new(expose(device, &kernel.payload)?));
    Ok((Arc::new(Direct { kernel, layout, parts }), buffer))
}

impl Server for Direct {
    fn address(&self) -> HostAddr {
        self.layout.host_address()
    }

    fn find(&self, address: HostAddr, len: Bytes) -> Option<View<'_>> {
        let mut regions = self.parts.iter().map(Exposed::view).chain([self.layout.view()]);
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
