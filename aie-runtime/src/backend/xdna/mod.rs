//! `xdna`: a Ryzen AI NPU through the ioctls of Linux's `amdxdna` driver, with no XRT.
//!
//! It has never met an NPU. Its tests run against `aie-accel`, our model of the driver.

#![allow(unsafe_code)]

mod awake;
mod context;
mod job;
mod keeper;
mod kernel;
mod memory;
#[cfg(all(test, feature = "virtual"))]
mod model;
#[cfg(all(test, feature = "virtual"))]
mod tests;
mod uapi;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use aie_hal::tile::Description;
use aie_hal::{Col, Row, TileId};
use context::{Context, Moment};
use job::Job;
use keeper::Keeper;
use kernel::{Kernel, Node};
use memory::{Object, Objects, SharedObjects};
use rustix::io::Errno;
use smallvec::SmallVec;
use zerocopy::{FromBytes, IntoBytes};

use super::npu::{self, Command, Connection, Submission};
use super::{Counts, Firmware, Name, pci};
use crate::error::Result;
use crate::sync::{Limit, Mutex};
use aie_program::internal::Config;

/// The PCI ids of the NPUs whose commands go through the kernel, and their arrays.
const CHIPS: [([u16; 2], &Description); 2] =
    [([0x1022, 0x1502], Description::NPU1), ([0x1022, 0x17F0], Description::NPU2)];
/// Linux's limit on accelerator nodes is higher, but no machine has this many.
const MAX_NODES: u32 = 16;

/// The array behind accelerator node `number`, if that is an NPU.
pub(crate) fn chip_of(number: u32) -> Option<&'static Description> {
    let ids = pci::ids(&PathBuf::from(format!("/sys/class/accel/accel{number}/device")))?;
    CHIPS.iter().find_map(|&(known, chip)| (known == ids).then_some(chip))
}

pub(crate) fn discover() -> impl Iterator<Item = Name> {
    (0..MAX_NODES).filter(|&number| chip_of(number).is_some()).map(Name::Xdna)
}

/// Describes each NPU on the bus that the driver has not taken.
pub(crate) fn unbound() -> impl Iterator<Item = String> {
    let functions = pci::discover(|ids| CHIPS.iter().any(|&(known, _)| known == ids));
    functions.into_iter().filter_map(|function| {
        let Name::Pci(folder) = function else { return None };
        let address = folder.file_name()?.display().to_string();
        let cause = match std::path::Path::new("/sys/bus/pci/drivers/amdxdna").exists() {
            true => "amdxdna is loaded and has failed to start it",
            false => "amdxdna is not loaded",
        };
        (pci::linked(&folder, "driver").is_none())
            .then(|| format!("there is an NPU at {address}, but {cause}"))
    })
}

pub(super) fn connect(name: &Name, number: u32) -> Result<Connection> {
    let path = format!("/dev/accel/accel{number}");
    // Checked first, since these ioctl numbers mean other things to other drivers.
    let chip = chip_of(number).ok_or_else(|| {
        name.setup_refusal(unbound().next().unwrap_or_else(|| {
            format!(
                "{path} is not a Ryzen AI NPU; is the amdxdna module (Linux 6.14 or later) loaded?"
            )
        }))
    })?;
    over(name, open(&path).map_err(|cause| name.refusal(explain(&path, &cause)))?, chip)
}

fn open(path: &str) -> io::Result<Arc<dyn Kernel>> {
    let node: Arc<dyn Kernel> = Arc::new(Node::open(path)?);
    // SAFETY: the request holds no pointer.
    let uapi::Version { major, minor, .. } = unsafe { node.try_call(uapi::Version::default()) }?;
    // Linux mended it within interface 0.6. AMD's own module counts otherwise.
    let survives_children = major == 0 && minor > 6;
    if survives_children {
        return Ok(node);
    }
    drop(node);
    Ok(Arc::new(Keeper::open(path.into())?))
}

/// Why the node at `path` did not open.
fn explain(path: &str, cause: &io::Error) -> String {
    match Errno::from_io_error(cause) {
        // Each is some driver's answer when it cannot share the process's address space.
        Some(Errno::INVAL | Errno::NOSPC | Errno::NODEV | Errno::OPNOTSUPP) => {
            format!("{path}: the driver needs the IOMMU, with PASID, switched on")
        }
        Some(Errno::ACCESS | Errno::PERM) => {
            format!("{path}: {cause}; join the group that owns it")
        }
        _ => format!("{path}: {cause}"),
    }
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
    let heap = Object::heap(&kernel).map_err(|error| name.refusal(format!("its heap: {error}")))?;
    let objects = Arc::new(Objects::new(&kernel)?);
    let pool = Box::new(SharedObjects(objects.clone()));
    let driver = Driver { contexts: Mutex::default(), objects, heap, kernel, flushed: 0.into() };
    let driver = Box::new(Xdna { driver: Arc::new(driver), chip, version });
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
    version: [u32; 4],
}

/// In the order in which they must go.
struct Driver {
    contexts: Mutex<Vec<Context>>,
    objects: Arc<Objects>,
    heap: Arc<Object>,
    kernel: Arc<dyn Kernel>,
    /// The bytes of jobs' buffers that have been flushed.
    flushed: AtomicU64,
}

impl npu::Driver for Xdna {
    fn chip(&self) -> &'static Description {
        self.chip
    }

    fn firmware(&self) -> Firmware {
        Firmware::Npu { version: Some(self.version) }
    }

    fn load(&self, config: &Config, _: Limit) -> Result<()> {
        // A full ELF's columns start empty, and its streams bring their PDIs.
        let pdi =
            (!config.is_empty()).then(|| Object::in_heap(&self.driver.heap, &config.to_pdi()?));
        let context = Context::new(&self.driver.kernel, pdi.transpose()?, config)?;
        let mut contexts = self.driver.contexts.lock();
        contexts.retain(|old| old.column != context.column);
        contexts.push(context);
        Ok(())
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        let mut contexts = self.driver.contexts.lock();
        while let Some(index) = contexts.iter().position(|it| columns.contains(&it.column)) {
            contexts[index].destroy()?;
            contexts.remove(index);
        }
        Ok(())
    }

    fn job(&self, submission: Submission) -> Result<Box<dyn Command>> {
        Ok(Box::new(Job::new(&self.driver, submission)?))
    }

    fn counts(&self) -> Counts {
        Counts { flushed_bytes: self.driver.flushed.load(Relaxed), ..Counts::default() }
    }

    fn block(&self, time: Duration) -> bool {
        let contexts = self.driver.contexts.lock();
        if contexts.iter().any(Context::has_news) {
            return true;
        }
        let (mut syncobjs, mut points) = (SmallVec::<[_; 16]>::new(), SmallVec::<[_; 16]>::new());
        for (syncobj, point) in contexts.iter().filter_map(Context::awaited) {
            syncobjs.push(syncobj);
            points.push(point);
        }
        drop(contexts);
        !points.is_empty() && context::wait(&*self.driver.kernel, &syncobjs, &points, time).is_ok()
    }
}

impl Driver {
    /// The tile, in the NPU's own columns, of an error that the array has raised `since` then. Old
    /// drivers do not tell.
    fn array_error(&self, since: Moment) -> Option<TileId> {
        let since = SystemTime::now().checked_sub(since.elapsed())?;
        let mut error = uapi::ArrayError::default();
        let request = uapi::GetArray {
            param: uapi::ARRAY_LAST_ERROR,
            element_size: size_of_val(&error) as u32,
            count: 1,
            pad: 0,
            buffer: std::ptr::from_mut(&mut error).expose_provenance() as u64,
        };
        // SAFETY: `error` outlives the call, is as long as the request says, and takes any bytes.
        unsafe { self.kernel.try_call(request) }.ok()?;
        let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(error.microseconds))?;
        let [col, row, ..] = error.place.to_le_bytes();
        (error.code != 0 && time >= since).then_some(TileId::new(Col(col), Row(row)))
    }
}
