//! Writing programs and transactions into the array.

use std::borrow::Cow;
use std::sync::Arc;

use aie_hal::aql::command::{self, Airbin, AirbinEntry, Command, Features};
use aie_hal::txn::Transaction;
use aie_hal::{Bytes, Col};
use aie_program::internal::{Action, Config};

use super::Aql;
use super::registers::Pipeline;
use crate::backend::Loader;
use crate::backend::transaction::check_fit;
use crate::error::{Error, Result};
use crate::memory::Scratch;
use crate::sync::Limit;

/// The most entries that the vendor's firmware has CDMA descriptors for.
const MAX_ENTRIES: usize = 512;

/// Puts the program into device memory, so that loading cannot run out of it halfway.
pub(super) fn prepare(device: Arc<Aql>, config: &Config) -> Result<Loader> {
    let flat = config.is_flat.then(|| config.flattened()).transpose()?;
    if let Some(flat) = flat.filter(|flat| flat.steps.len() <= MAX_ENTRIES) {
        let (table, column) = airbin(&device, &flat)?;
        return Ok(Box::new(move |limit| {
            let loaded = device.command(&Airbin { table: table.host_address(), column }, limit);
            loaded.inspect_err(|error| device.retain_after(error, table))
        }));
    }
    let staged = device.stage_transaction(config.to_transaction()?.into(), Col(0))?;
    Ok(Box::new(move |limit| staged.run(&device, limit)))
}

/// The addresses in the table are final, so the firmware moves it by no columns: the vendor's
/// gets a move by an odd number wrong.
fn airbin(device: &Aql, config: &Config) -> Result<(Scratch<u8>, Col)> {
    let sections = || {
        config.steps.iter().filter_map(|step| match &step.action {
            Action::Write(range) => Some((step, config.data(range))),
            _ => None,
        })
    };
    let mut offset = (sections().count() + 1) * AirbinEntry::BYTES;
    let size = offset + sections().map(|(_, data)| data.len()).sum::<usize>();
    let table = device.heap.scratch::<u8>(size, Bytes(64))?;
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
    Ok((table, first))
}

/// A checked stream, in device memory already if the firmware is to run it.
pub(super) struct Staged<'s> {
    stream: Cow<'s, [u8]>,
    column: Col,
    on_device: Option<Scratch<u8>>,
}

impl Aql {
    pub(super) fn stage_transaction<'s>(
        &self,
        stream: Cow<'s, [u8]>,
        column: Col,
    ) -> Result<Staged<'s>> {
        check_fit(&stream, self.info.chip, column)?;
        let mut on_device = None;
        if self.has(Features::TRANSACTION) {
            on_device.insert(self.heap.scratch(stream.len(), Bytes(64))?).write(0, &stream)?;
        }
        Ok(Staged { stream, column, on_device })
    }
}

impl Staged<'_> {
    pub(super) fn run(self, device: &Aql, limit: Limit) -> Result<()> {
        let Self { stream, column, on_device } = self;
        let Some(memory) = on_device else {
            let pipeline = Pipeline::new(device, limit);
            Transaction::open(&*stream)?.replay(&pipeline, column, &mut device.poll_wait(limit))?;
            return Ok(pipeline.flush()?);
        };
        let (operation, length) = ("the transaction", Bytes(stream.len() as u64));
        let call = command::Transaction { stream: memory.host_address(), length, column }.encode();
        let (slot, status) = device
            .exchange(call, operation, limit)
            .inspect_err(|error| device.retain_after(error, memory))?;
        status.into_result().map_err(|status| {
            let detail = format!("{status}, at byte {} of the stream", slot.return_value);
            Error::failed_with(operation, status, detail)
        })
    }
}
