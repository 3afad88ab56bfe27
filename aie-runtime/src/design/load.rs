//! Writing a program into its columns.

use aie_hal::aql::command::{Airbin, AirbinEntry};
use aie_hal::txn::{Recorder, Target, Version};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col};

use super::columns;
use crate::device::{Shared, Staged};
use crate::memory::Scratch;
use crate::sync::lock;
use crate::{Error, Result};
use aie_program::internal::{Action, Config};

/// The most entries that the vendor's firmware has CDMA descriptors for.
const MOST_ENTRIES: usize = 512;

/// A program that is ready in device memory, so that loading cannot run out of it halfway.
pub(super) struct Loader<'a> {
    device: &'a Shared,
    config: &'a Config,
    route: Route<'a>,
}

enum Route<'a> {
    /// The table of an AIRBIN packet, which the CDMA copies, and the column of its first entry.
    Airbin(Scratch<u8>, Col),
    Transaction(Staged<'static>),
    /// An NPU's driver does the loading.
    Driver(&'a dyn crate::backend::npu::Npu),
}

impl<'a> Loader<'a> {
    pub(super) fn prepare(device: &'a Shared, config: &'a Config) -> Result<Self> {
        if let Some(tile) = config.rust_cores().first()
            && !has_virtual_cores(device)
        {
            return Err(Error::Unsupported(format!(
                "tile {tile} runs a Rust function, which takes a virtual board in this process; real cores need machine code"
            )));
        }
        if let Some(npu) = device.heap.link.npu() {
            return Ok(Self { device, config, route: Route::Driver(npu) });
        }
        let flat = config.is_flat.then(|| config.flattened()).transpose()?;
        let route = match flat.filter(|flat| flat.steps.len() <= MOST_ENTRIES) {
            Some(flat) => airbin(device, &flat)?,
            None => Route::Transaction(device.stage_transaction(record(config)?.into(), Col(0))?),
        };
        Ok(Self { device, config, route })
    }

    pub(super) fn run(self) -> Result<()> {
        let _alone = lock(&self.device.loading);
        clear(self.device, self.config)?;
        #[cfg(feature = "virtual")]
        self.device.with_model(|model| {
            self.config.columns.clone().for_each(|col| model.forget_design(Col(col)));
            for stack in self.config.guarded_stacks() {
                let room = stack.offset.0 as u32..(stack.offset.0 + stack.size.0) as u32;
                model.watch_stack(stack.tile, &stack.name, room);
            }
        });
        self.write()
    }

    /// As [`run`](Self::run), for a design that is there already and keeps its data.
    pub(super) fn rerun(self) -> Result<()> {
        let _alone = lock(&self.device.loading);
        clear(self.device, self.config)?;
        self.write()
    }

    fn write(self) -> Result<()> {
        let Self { device, config, route } = self;
        #[cfg(feature = "virtual")]
        set_kernels(device, config, true)?;
        match route {
            Route::Airbin(table, column) => {
                let loaded = device.call(&Airbin { table: table.host_address(), column });
                loaded.inspect_err(|error| device.retain_after(error, table))?;
            }
            Route::Transaction(staged) => staged.run(device)?,
            Route::Driver(npu) => npu.load(config, device.timeout())?,
        }
        device.jobs.note_loaded(columns(config));
        Ok(())
    }
}

/// Stops everything in the program's columns, and resets them.
pub(super) fn clear(device: &Shared, config: &Config) -> Result<()> {
    device.cancel_jobs(columns(config))?;
    #[cfg(feature = "virtual")]
    set_kernels(device, config, false)?;
    device.reset_columns(Col(config.columns.start), config.columns.len() as u8)
}

fn has_virtual_cores(_device: &Shared) -> bool {
    #[cfg(feature = "virtual")]
    return _device.with_model(|_| ()).is_some();
    #[cfg(not(feature = "virtual"))]
    false
}

/// Gives the program's Rust kernels to their cores, or takes them away.
#[cfg(feature = "virtual")]
fn set_kernels(device: &Shared, config: &Config, attached: bool) -> Result<()> {
    let Some(board) = device.heap.link.board() else { return Ok(()) };
    let set = |(tile, kernel): &(_, aie_virtual::Kernel)| match attached {
        true => board.attach(*tile, kernel.clone()),
        false => board.detach(*tile),
    };
    config.kernels.iter().try_for_each(set).map_err(|error| Error::Invalid(error.to_string()))
}

/// The addresses in the table are final, so the firmware moves it by no columns: the vendor's
/// gets a move by an odd number wrong.
fn airbin(device: &Shared, config: &Config) -> Result<Route<'static>> {
    let sections = || {
        config.steps.iter().filter_map(|step| match &step.action {
            Action::Write(range) => Some((step, config.data(range))),
            _ => None,
        })
    };
    let mut offset = (sections().count() + 1) * AirbinEntry::BYTES;
    let size = offset + sections().map(|(_, data)| data.len()).sum::<usize>();
    let table = device.scratch::<u8>(size, Bytes(64))?;
    let mut entries = Vec::with_capacity(offset);
    for (step, data) in sections() {
        table.write(offset, data)?;
        // At most 512 sections, each within a tile, so both fit.
        let (start, size) = (offset as u32, data.len() as u32);
        let address = config.address(step)?.0.into();
        entries.extend(AirbinEntry { offset: start, size, address }.to_bytes());
        offset += data.len();
    }
    entries.extend([0; AirbinEntry::BYTES]);
    table.write(0, &entries)?;
    let first = sections().next().map_or(Col(config.columns.start), |(step, _)| step.tile.col);
    Ok(Route::Airbin(table, first))
}

fn record(config: &Config) -> Result<Vec<u8>> {
    let recorder = Recorder::new(Vec::new(), Version::Compact, Target::XCVC1902);
    config.write_to(&recorder, &mut NoWait)?;
    Ok(recorder.finish()?)
}
