//! A bus that turns tile driver calls into a program's steps.

use std::cell::RefCell;
use std::sync::Arc;

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, ReadBus, Request};
use aie_hal::tile::{Array, Description};
use aie_hal::wait::Wait;

use super::config::{Action, Config};

/// The bus behind [`Builder::configure`](super::Builder::configure). It keeps every access in
/// order. Polls and lock requests wait when the program is loaded, not now.
#[derive(Debug)]
pub struct Recording(RefCell<Config>);

pub(crate) type RecordingArray = Array<&'static Description, Recording>;

impl Recording {
    /// An array whose accesses are appended to the steps of `config`.
    pub(super) fn onto(config: Config) -> RecordingArray {
        Array::new(config.chip, Self(RefCell::new(config)))
    }

    pub(super) fn into_config(self) -> Config {
        self.0.into_inner()
    }

    fn record(&self, address: RegAddr, action: Action) -> Result<(), BusError> {
        self.0
            .borrow_mut()
            .push_at(address.0.into(), action)
            .map_err(|_| BusError::BadAddress(address))
    }
}

impl Bus for Recording {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_block(address, &[value])
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        let mut config = self.0.borrow_mut();
        let bytes = Arc::make_mut(&mut config.bytes);
        let start = bytes.len();
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        let range = start..bytes.len();
        config
            .push_at(address.0.into(), Action::Write(range))
            .map_err(|_| BusError::BadAddress(address))?;
        config.join_last_writes();
        Ok(())
    }

    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        self.record(address, Action::Modify { mask, value })
    }

    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        _: &mut dyn Wait,
    ) -> Result<(), BusError> {
        self.record(address, Action::Poll { mask, value })
    }

    fn request(&self, request: Request, _: &mut dyn Wait) -> Result<(), BusError> {
        self.record(request.address(), Action::Request)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        None
    }
}

impl Config {
    /// Makes one step of the last two, if the second goes on where the first ends.
    fn join_last_writes(&mut self) {
        if let [.., earlier, later] = &mut self.steps[..]
            && let (Action::Write(first), Action::Write(second)) =
                (&mut earlier.action, &later.action)
            && (earlier.tile, first.end) == (later.tile, second.start)
            && earlier.offset as usize + first.len() == later.offset as usize
        {
            first.end = second.end;
            self.steps.pop();
        }
    }
}
