//! `xdna`: a Ryzen AI NPU through the ioctls of Linux's `amdxdna` driver, with no XRT.
//!
//! It has never met an NPU. Its tests run against `aie-accel`, our model of the driver.

#![allow(unsafe_code)]

mod context;
mod kernel;
mod memory;
#[cfg(all(test, feature = "virtual"))]
mod model;
#[cfg(all(test, feature = "virtual"))]
mod tests;
mod uapi;

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use aie_hal::Col;
use aie_hal::tile::Description;
use context::{Command, Context};
use kernel::{Kernel, Node};
use memory::{Object, Objects, SharedObjects};
use zerocopy::{FromBytes, IntoBytes};

use super::npu::{self, Connection};
use super::{Firmware, Name, Step, Work, pci};
use crate::error::{Error, Result};
use crate::memory::Use;
use crate::sync::{Limit, Mutex};
use aie_program::Instructions;
use aie_program::internal::Config;

/// The PCI ids of the NPUs whose commands go through the kernel, and their arrays.
const CHIPS: [([u16; 2], &Description); 2] =
    [([0x1022, 0x1502], Description::NPU1), ([0x1022, 0x17F0], Description::NPU2)];
/// Linux's limit on accelerator nodes is higher, but no machine has this many.
const MOST_NODES: u32 = 16;

/// The array behind accelerator node `number`, if that is an NPU.
pub(crate) fn chip_of(number: u32) -> Option<&'static Description> {
    let ids = pci::ids(&PathBuf::from(format!("/sys/class/accel/accel{number}/device")))?;
    CHIPS.iter().find_map(|&(known, chip)| (known == ids).then_some(chip))
}

pub(crate) fn discover() -> impl Iterator<Item = Name> {
    (0..MOST_NODES).filter(|&number| chip_of(number).is_some()).map(Name::Xdna)
}

pub(super) fn connect(name: &Name, number: u32) -> Result<Connection> {
    let path = format!("/dev/accel/accel{number}");
    // Checked first, since these ioctl numbers mean other things to other drivers.
    let chip = chip_of(number).ok_or_else(|| {
        name.refusal(format!(
            "{path} is not a Ryzen AI NPU; is the amdxdna module (Linux 6.14 or later) loaded?"
        ))
    })?;
    let node = File::options().read(true).write(true).open(&path).map_err(|cause| {
        name.refusal(match cause.kind() {
            std::io::ErrorKind::InvalidInput => {
                format!("{path}: the driver needs the IOMMU, with PASID, switched on")
            }
            std::io::ErrorKind::PermissionDenied => {
                format!("{path}: {cause}; join the group that owns it")
            }
            _ => format!("{path}: {cause}"),
        })
    })?;
    over(name, Arc::new(Node(node)), chip)
}

fn over(name: &Name, kernel: Arc<dyn Kernel>, chip: &'static Description) -> Result<Connection> {
    let shape: uapi::Shape = query(&*kernel, uapi::INFO_SHAPE)?;
    let core_rows = u16::from(chip.rows() - chip.first_core_row().0);
    if shape.core[0] != core_rows {
        return Err(name.refusal(format!(
            "it has {} rows of cores, and {chip} has {core_rows}",
            shape.core[0]
        )));
    }
    let version = query(&*kernel, uapi::INFO_FIRMWARE)?;
    let heap = Object::heap(&kernel).map_err(|error| {
        name.refusal(format!(
            "{error}; its heap needs a locked-memory limit (ulimit -l) above 64 MiB"
        ))
    })?;
    let objects = Arc::new(Objects::new(&kernel)?);
    let pool = Box::new(SharedObjects(objects.clone()));
    let driver = Driver { contexts: Mutex::default(), objects, heap, kernel };
    let driver = Box::new(Xdna { driver: Arc::new(driver), chip, core_rows, version });
    Ok(Connection { pool, driver })
}

fn query<T: FromBytes + IntoBytes>(kernel: &(dyn Kernel + 'static), param: u32) -> Result<T> {
    let mut answer = T::new_zeroed();
    let buffer = answer.as_mut_bytes().as_mut_ptr().expose_provenance() as u64;
    // SAFETY: `answer` outlives the call, is as long as the request says, and takes any bytes.
    unsafe {
        kernel.call(
            "ask the driver about the NPU",
            uapi::GetInfo { param, size: size_of::<T>() as u32, buffer },
        )
    }?;
    Ok(answer)
}

struct Xdna {
    driver: Arc<Driver>,
    chip: &'static Description,
    core_rows: u16,
    version: [u32; 4],
}

/// In the order in which they must go.
struct Driver {
    /// By the first column that we gave the design. The driver chooses the real ones.
    contexts: Mutex<HashMap<u8, Context>>,
    objects: Arc<Objects>,
    heap: Arc<Object>,
    kernel: Arc<dyn Kernel>,
}

impl npu::Driver for Xdna {
    fn chip(&self) -> &'static Description {
        self.chip
    }

    fn firmware(&self) -> Firmware {
        Firmware::Npu { version: Some(self.version) }
    }

    fn load(&self, config: &Config, _: Limit) -> Result<()> {
        let pdi = Object::in_heap(&self.driver.heap, &config.to_pdi()?)?;
        let tiles = config.columns.len() as u32 * u32::from(self.core_rows);
        let context = Context::new(&self.driver.kernel, pdi, tiles)?;
        self.driver.contexts.lock().insert(config.columns.start, context);
        Ok(())
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        let mut contexts = self.driver.contexts.lock();
        for first in columns {
            contexts.get_mut(&first).map_or(Ok(()), Context::destroy)?;
            contexts.remove(&first);
        }
        Ok(())
    }

    fn job(
        &self,
        columns: Range<u8>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>> {
        let first = Col(columns.start);
        let locate = |buffer: &Use| {
            let place = self.driver.objects.locate(buffer.view());
            place.ok_or_else(|| {
                Error::Unsupported("an NPU reaches only buffers from its own pool".into())
            })
        };
        let places = buffers.iter().map(locate).collect::<Result<_>>()?;
        let (driver, stream) = (self.driver.clone(), stream.clone());
        Ok(Box::new(Job { command: None, first, stream, buffers, places, driver }))
    }
}

struct Job {
    command: Option<Command>,
    first: Col,
    stream: Instructions,
    buffers: Vec<Use>,
    places: Vec<(u32, u64)>,
    driver: Arc<Driver>,
}

impl Work for Job {
    fn step(&mut self, _: &super::Context<'_>) -> Result<Step> {
        let Driver { contexts, heap, kernel, .. } = &*self.driver;
        let contexts = contexts.lock();
        let context = contexts
            .get(&self.first.0)
            .ok_or_else(|| Error::Invalid("its design is not loaded".into()))?;
        // Before, so that no dirty line lands on the results. After, to drop what was prefetched.
        let flush = || self.buffers.iter().for_each(|buffer| kernel.flush(buffer.view()));
        match &self.command {
            None => {
                flush();
                let addresses: Vec<_> = self.places.iter().map(|place| place.1).collect();
                let stream = Object::in_heap(heap, &self.stream.bind(&addresses)?.0)?;
                self.command = Some(context.execute(stream, &self.places)?);
                Ok(Step::Advanced)
            }
            Some(command) if context.poll(command)? => {
                flush();
                Ok(Step::Done)
            }
            Some(_) => Ok(Step::Stalled),
        }
    }
}
