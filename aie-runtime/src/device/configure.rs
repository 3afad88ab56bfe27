//! Many register writes as one packet.

use std::borrow::Cow;

use aie_hal::aql::command::{self, Command, Features};
use aie_hal::tile::{Array, Description};
use aie_hal::txn::{Recorder, Target, Transaction, Version};
use aie_hal::{Bytes, Col};

use super::{Device, Pipeline, Shared};
use crate::memory::Scratch;
use crate::{Error, Result};

impl Device {
    /// Records the tile calls that `build` makes, and then carries them out: as one packet, or on
    /// the vendor's firmware as pipelined register packets. If `build` fails, nothing is written.
    ///
    /// Nothing can be read meanwhile. A call that waits is recorded as a poll, so give it
    /// [`NoWait`](aie_hal::wait::NoWait).
    pub fn configure<T>(
        &self,
        build: impl FnOnce(&Array<&'static Description, Recorder<Vec<u8>>>) -> Result<T>,
    ) -> Result<T> {
        let recorder = Recorder::new(Vec::new(), Version::Compact, whole_array(self.info().chip));
        let array = Array::new(self.info().chip, recorder);
        let built = build(&array)?;
        self.run_transaction(&array.into_bus().finish()?, Col(0))?;
        Ok(built)
    }

    /// Carries out a saved transaction stream, with its first column at `column`. All of it is
    /// checked before the first write.
    pub fn run_transaction(&self, stream: &[u8], column: Col) -> Result<()> {
        self.shared.stage_transaction(stream.into(), column)?.run(&self.shared)
    }
}

fn whole_array(chip: &Description) -> Target {
    Target::of(chip).with_columns(chip.columns())
}

/// A checked stream, in device memory already if the firmware is to run it.
pub(crate) struct Staged<'s> {
    stream: Cow<'s, [u8]>,
    column: Col,
    on_device: Option<Scratch<u8>>,
}

impl Shared {
    pub(crate) fn stage_transaction<'s>(
        &self,
        stream: Cow<'s, [u8]>,
        column: Col,
    ) -> Result<Staged<'s>> {
        let transaction = Transaction::open(&*stream)?;
        let (target, chip) = (transaction.header().target, self.info.chip);
        let columns = u16::from(column.0) + u16::from(target.columns);
        if !target.family.is_for(chip)
            || target.rows > chip.rows()
            || columns > chip.columns().into()
        {
            return Err(Error::Invalid(format!(
                "a stream for {} columns and {} rows of {:?} does not fit {chip} at column {column}",
                target.columns, target.rows, target.family
            )));
        }
        transaction.check(column)?;
        let mut on_device = None;
        if self.has(Features::TRANSACTION) {
            on_device.insert(self.scratch(stream.len(), Bytes(64))?).write(0, &stream)?;
        }
        Ok(Staged { stream, column, on_device })
    }
}

impl Staged<'_> {
    pub(crate) fn run(self, device: &Shared) -> Result<()> {
        let Self { stream, column, on_device } = self;
        let Some(memory) = on_device else {
            let pipeline = Pipeline::new(device);
            Transaction::open(&*stream)?.replay(&pipeline, column, &mut device.control_waiter())?;
            return Ok(pipeline.flush()?);
        };
        let length = Bytes(stream.len() as u64);
        let call = command::Transaction { stream: memory.host_address(), length, column }.encode();
        let operation = || "the transaction".to_owned();
        let (slot, status) = device
            .exchange(call, operation)
            .inspect_err(|error| device.retain_after(error, memory))?;
        status.into_result().map_err(|status| Error::Failed {
            operation: operation(),
            status,
            detail: Some(format!("{status}, at byte {} of the stream", slot.return_value)),
        })
    }
}
