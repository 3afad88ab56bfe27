//! `vfio:ADDRESS`: both BARs of a function that is bound to `vfio-pci`.
//!
//! The board never reaches into the host's memory, so nothing is mapped for DMA, nothing is
//! pinned, and bus mastering stays off.

#![allow(unsafe_code)]

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};
use vfio_ioctls::{VfioContainer, VfioDevice, VfioError};

use super::aql::{Connection, Link};
use super::{Name, Role, pci};
use crate::error::{Error, Result};

pub(crate) const DRIVER: &str = "vfio-pci";

struct Vfio {
    bars: [MmapRaw; 2],
    _device: VfioDevice,
    _claim: pci::Claim,
}

impl Link for Vfio {
    fn owns_memory(&self) -> bool {
        true
    }
}

pub(super) fn connect(name: &Name, address: &str, role: Role) -> Result<Connection> {
    let folder = Path::new(Name::PCI_DEVICES).join(address);
    if !pci::is_function(name, &folder)? {
        return Err(name.setup_refusal("there is no PCI function at that address"));
    }
    let driver = pci::linked(&folder, "driver");
    if driver.as_deref() != Some(DRIVER) {
        let driver = driver.as_deref().unwrap_or("no driver");
        return Err(name.setup_refusal(format!("it is bound to {driver}, not to {DRIVER}")));
    }
    let claim = pci::claim(name, &folder)?;
    let device = VfioContainer::new(None)
        .and_then(|container| VfioDevice::new(&folder, Arc::new(container), false))
        .map_err(|error| match error {
            VfioError::OpenGroup(cause, _) if cause.kind() == ErrorKind::ResourceBusy => {
                Error::Busy { device: name.to_string(), holder: None }
            }
            error => name.setup_refusal(error.to_string()),
        })?;

    let map = |bar: u32| {
        let (offset, len) = (device.get_region_offset(bar), device.get_region_size(bar));
        (MmapOptions::new().offset(offset).len(len as usize).map_raw(device.as_raw_fd()))
            .map_err(|cause| name.setup_refusal(format!("mapping BAR {bar}: {cause}")))
    };
    let link = Vfio { bars: [map(0)?, map(2)?], _device: device, _claim: claim };
    // SAFETY: the connection keeps `link`, and so the mappings, for as long as the views.
    let bars = link.bars.each_ref().map(|bar| unsafe { pci::bar_view(bar) });
    Connection::over_bars(name, bars, Box::new(link), role)
}
