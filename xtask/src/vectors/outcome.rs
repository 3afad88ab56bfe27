//! Compares set-up and tear-down by what they achieve, since their sequence is a matter of policy.

use std::collections::BTreeMap;

use aie_hal::RegAddr;
use aie_hal::tile::{Description, TileKind};
use anyhow::{Result, bail};

use super::effects::Effect;

const NPI_MASK: u32 = 0x0;
const NPI_CONTROL: u32 = 0x4;
const NPI_LOCK: u32 = 0xc;
const NPI_KEY: u32 = 0xf9e8_d7c6;
/// A shim's registers below this offset exist only where it has a DMA engine.
const NOC_MODULE_END: u32 = 0x2_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Register {
    Array(u32),
    Npi(u32),
}

/// What became of a register that began as zero. `ever_set` shows a reset that was pulsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct History {
    last: u32,
    ever_set: u32,
}

/// Demands that both leave every register the same, and pulse the same bits on the way.
pub(super) fn compare(chip: &Description, ours: &[Effect], theirs: &[Effect]) -> Result<()> {
    let (ours, mut theirs) = (histories(ours), histories(theirs));
    // AMD's driver assumes a DMA engine in more shims than have one.
    theirs.retain(|&register, _| !in_missing_noc_module(chip, register));
    for register in ours.keys().chain(theirs.keys()) {
        let [ours, theirs] =
            [&ours, &theirs].map(|all| all.get(register).copied().unwrap_or_default());
        if ours != theirs {
            bail!("{register:x?} has {ours:x?}, not {theirs:x?}");
        }
    }
    Ok(())
}

fn in_missing_noc_module(chip: &Description, register: Register) -> bool {
    let Register::Array(address) = register else { return false };
    chip.locate(RegAddr(address)).is_some_and(|(tile, offset)| {
        chip.kind(tile) == Some(TileKind::ShimPl) && offset < NOC_MODULE_END
    })
}

fn histories(effects: &[Effect]) -> BTreeMap<Register, History> {
    let mut registers = BTreeMap::<_, History>::new();
    let (mut npi_mask, mut unlocked) = (0, false);
    for &effect in effects {
        let (register, mask, value) = match effect {
            Effect::Write { address, value } => (Register::Array(address), !0, value),
            Effect::MaskedWrite { address, mask, value } => (Register::Array(address), mask, value),
            Effect::NpiWrite { address: NPI_LOCK, value } => {
                unlocked = value == NPI_KEY;
                (Register::Npi(NPI_LOCK), !0, unlocked.into())
            }
            Effect::NpiWrite { .. } if !unlocked => continue,
            Effect::NpiWrite { address: NPI_MASK, value } => {
                npi_mask = value;
                continue;
            }
            Effect::NpiWrite { address: NPI_CONTROL, value } => {
                (Register::Npi(NPI_CONTROL), npi_mask, value & npi_mask)
            }
            Effect::NpiWrite { address, value } => (Register::Npi(address), !0, value),
            Effect::Poll { .. } | Effect::Read { .. } | Effect::NpiPoll { .. } => continue,
        };
        let history = registers.entry(register).or_default();
        history.last = history.last & !mask | value;
        history.ever_set |= value;
    }
    registers
}
