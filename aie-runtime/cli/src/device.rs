//! The `--device` option.

use aie_runtime::{Device, Error, Result};

/// Which device a command works on.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// `virtual:vck5000` (the default; options `,stock` and `,host-window`), `virtual:vek280`,
    /// `virtual:npu1`, `virtual:npu2`, `pci:DIR`, `vfio:ADDRESS`, `amdair`, `hsa[:LIBRARY]` or
    /// `xdna[:N]` [env: AIE_DEVICE]
    #[arg(long, global = true, display_order = 100, value_name = "NAME", value_parser = name)]
    device: Option<String>,
    /// Read apart from the option, since it may be empty.
    #[arg(skip = std::env::var_os(Device::VARIABLE).map(|name| name.to_string_lossy().into_owned()))]
    variable: Option<String>,
}

/// An empty name is most often a script's unset variable, and must not choose the virtual board.
fn name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("an empty name does not name a device") } else { Ok(text.into()) }
}

impl Selection {
    /// The name that the user gave, if any.
    pub(crate) fn given(&self) -> Option<&str> {
        self.device.as_deref().or(self.variable.as_deref()).filter(|name| !name.is_empty())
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
            Err(Error::Unsupported(_)) => {}
            device => return device,
        }
        match self.open()? {
            device if device.info().follows_crash => Err(Error::Unsupported(format!(
                "the last owner of {} crashed, and what it left cannot be shown: this board can \
                 only be opened as its owner, which has reset the array",
                self.name()
            ))),
            device => Ok(device),
        }
    }
}
