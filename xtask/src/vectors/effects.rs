//! Register accesses, as a row lists them and as the HAL makes them.

use std::cell::RefCell;

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::Npi;
use aie_hal::wait::Wait;
use anyhow::{Context, Result, bail};
use serde_json::Value;

/// One access. Blocks are taken apart into single words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Write { address: u32, value: u32 },
    MaskedWrite { address: u32, mask: u32, value: u32 },
    Poll { address: u32, mask: u32, value: u32 },
    Read { address: u32 },
    NpiWrite { address: u32, value: u32 },
    NpiPoll { address: u32, mask: u32, value: u32 },
}

impl Effect {
    pub(super) fn parse_all(list: &Value) -> Result<Vec<Self>> {
        let mut effects = Vec::new();
        for effect in list.as_array().context("no effects")? {
            let word = |value: &Value| {
                let word = value.as_u64().and_then(|number| u32::try_from(number).ok());
                word.with_context(|| format!("malformed effect {effect}"))
            };
            let (address, mask, value) =
                (word(&effect["addr"])?, || word(&effect["mask"]), || word(&effect["value"]));
            let block = |values: Vec<u32>| {
                let addresses = (address..=u32::MAX).step_by(4);
                addresses
                    .zip(values)
                    .map(|(address, value)| Self::Write { address, value })
                    .collect()
            };
            effects.extend::<Vec<_>>(match effect["kind"].as_str().unwrap_or_default() {
                "write32" => block(vec![value()?]),
                "blockset32" => block(vec![value()?; word(&effect["count"])? as usize]),
                "blockwrite32" => {
                    let values = effect["values"].as_array().context("a block without values")?;
                    block(values.iter().map(word).collect::<Result<_>>()?)
                }
                "maskwrite32" => {
                    vec![Self::MaskedWrite { address, mask: mask()?, value: value()? }]
                }
                "maskpoll" => vec![Self::Poll { address, mask: mask()?, value: value()? }],
                "read32" => vec![Self::Read { address }],
                "npi_write32" => vec![Self::NpiWrite { address, value: value()? }],
                "npi_maskpoll" => vec![Self::NpiPoll { address, mask: mask()?, value: value()? }],
                kind => bail!("unknown effect `{kind}`"),
            });
        }
        Ok(effects)
    }
}

/// Demands the same accesses in the same order.
pub(super) fn compare(ours: &[Effect], theirs: &[Effect]) -> Result<()> {
    match (0..ours.len().max(theirs.len())).find(|&n| ours.get(n) != theirs.get(n)) {
        Some(n) => bail!("access {n} is {:x?}, not {:x?}", ours.get(n), theirs.get(n)),
        None => Ok(()),
    }
}

/// A bus and an NPI block on which reads give 0 and polls succeed, as when the rows were made.
#[derive(Default)]
pub(super) struct Log(RefCell<Vec<Effect>>);

impl Log {
    pub(super) fn into_effects(self) -> Vec<Effect> {
        self.0.into_inner()
    }

    fn note(&self, effect: Effect) -> Result<(), BusError> {
        self.0.borrow_mut().push(effect);
        Ok(())
    }
}

impl Bus for Log {
    fn write(&self, RegAddr(address): RegAddr, value: u32) -> Result<(), BusError> {
        self.note(Effect::Write { address, value })
    }

    fn write_masked(&self, at: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        self.note(Effect::MaskedWrite { address: at.0, mask, value })
    }

    fn poll(&self, at: RegAddr, mask: u32, value: u32, _: &mut dyn Wait) -> Result<(), BusError> {
        self.note(Effect::Poll { address: at.0, mask, value })
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Log {
    fn read(&self, RegAddr(address): RegAddr) -> Result<u32, BusError> {
        self.note(Effect::Read { address }).map(|()| 0)
    }
}

impl Npi for Log {
    fn write_npi(&self, address: u32, value: u32) {
        self.0.borrow_mut().push(Effect::NpiWrite { address, value });
    }

    /// A poll for no bits is one read.
    fn read_npi(&self, address: u32) -> u32 {
        self.0.borrow_mut().push(Effect::NpiPoll { address, mask: 0, value: 0 });
        0
    }
}
