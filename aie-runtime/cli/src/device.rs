//! The `--device` option.

use aie_runtime::{Device, Error, Result};

/// Which device a command works on.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// `virtual:vck5000` (the default; options `,stock` and `,host-window`), `virtual:npu1`,
    /// `pci:DIR`, `vfio:ADDRESS`, `amdair`, `hsa[:LIBRARY]` or `xdna[:N]`
    #[arg(long, global = true, display_order = 100, env = Device::VARIABLE, value_name = "NAME")]
    device: Option<String>,
}

impl Selection {
    /// The name that the user gave, if any.
    pub(crate) fn given(&self) -> Option<&str> {
        self.device.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn name(&self) -> &str {
        self.given().unwrap_or("virtual:vck5000")
    }

    pub(crate) fn open(&self) -> Result<Device> {
        Device::open(self.name())
    }

    /// Opens the device to look at it: from the side, so that a job which is running or was left
    /// behind stays as it is, and as its owner where the backend or the firmware rules that out.
    pub(crate) fn open_to_look(&self) -> Result<Device> {
        match Device::observe(self.name()) {
            Err(Error::Unsupported(_)) => self.open(),
            device => device,
        }
    }
}
