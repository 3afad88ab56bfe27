//! Checks of the tiles' memories, DMA channels and locks.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use aie_hal::bus::{BusError, ReadBus};
use aie_hal::tile::{self, Address, ChannelId, Descriptor, LockKind, Port, TileKind};
use aie_hal::wait::{NoWait, Wait};
use aie_hal::{Bytes, TileId};

use super::{Check, expect, has_only_jobs, noise};
use crate::{Device, Error, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("tile.memory", memory),
    Check::new("tile.channels", channels),
    Check::new("tile.locks", locks),
];

/// How long one word gets to cross a tile.
const ARRIVAL: Duration = Duration::from_secs(1);

/// Words for each tile that differ on every run, since memory keeps the last run's through a reset.
fn marks(len: usize) -> impl Fn(TileId) -> Vec<u32> {
    let keys = RandomState::new();
    move |tile| noise(keys.hash_one(tile) as u32, len)
}

fn cores(device: &Device) -> Vec<TileId> {
    let chip = device.info().chip;
    chip.tiles().filter(|&tile| chip.kind(tile) == Some(TileKind::Core)).collect()
}

/// Skips the check where the host cannot reach the tiles.
fn needs_registers(device: &Device) -> Result<()> {
    let memory = device.info().chip.address(cores(device)[0], 0).unwrap_or_default();
    match device.array().bus().read(memory) {
        Err(BusError::NoAccess) => Err(Error::Unsupported(
            "an NPU's driver keeps the host from the tiles' registers".into(),
        )),
        _ => Ok(()),
    }
}

/// Writes every tile before reading any, so that two tiles which answer as one are found too.
fn memory(device: &Device) -> Result<String> {
    needs_registers(device)?;
    device.reset()?;
    let (chip, cores) = (device.info().chip, cores(device));
    let bank = chip.data_memory(TileKind::Core).0 / 8;
    // One word in each bank, each time with other address bits set, and one of program memory.
    let places: Vec<Bytes> =
        (0..8).map(|n| Bytes(n * bank + (4 << n) + (n % 2) * (bank / 2))).collect();
    let last_bundle = Bytes(chip.program_memory().0 - 16);
    let marks = marks(places.len() + 4);
    device.configure(|array| {
        for &id in &cores {
            let (tile, marks) = (array.tile(id)?, marks(id));
            places
                .iter()
                .zip(&marks)
                .try_for_each(|(&at, &mark)| tile.data_memory()?.write_word(at, mark))?;
            tile.program_memory()?.write_words(last_bundle, &marks[places.len()..])?;
        }
        Ok(())
    })?;
    let array = device.array();
    for &id in &cores {
        let (tile, marks) = (array.tile(id)?, marks(id));
        for (&at, &mark) in places.iter().zip(&marks) {
            let seen = tile.data_memory()?.read_word(at)?;
            expect(format_args!("the word at {:#x} of tile {id}", at.0), seen, mark)?;
        }
        let mut code = [0; 4];
        tile.program_memory()?.read_words(last_bundle, &mut code)?;
        expect(
            format_args!("the end of the program memory of tile {id}"),
            &code[..],
            &marks[places.len()..],
        )?;
    }
    Ok(format!("each data bank and the program memory of {} tiles", cores.len()))
}

/// Has each sending channel of each tile pass a word to the receiving channel of the same number.
fn channels(device: &Device) -> Result<String> {
    if has_only_jobs(device) {
        return Err(Error::Unsupported("an NPU moves data only during a job".into()));
    }
    device.reset()?;
    let chip = device.info().chip;
    let pairs = |id: TileId| match chip.kind(id) {
        Some(kind @ (TileKind::Core | TileKind::Memory)) => chip.channels(kind),
        _ => 0,
    };
    let pairs = Vec::from_iter(chip.tiles().flat_map(|id| (0..pairs(id)).map(move |n| (id, n))));
    let marks = marks(8);
    let places = |n: u8| [0, 32].map(|offset| Bytes(64 * u64::from(n) + offset));
    device.configure(|array| {
        for &(id, n) in &pairs {
            let (tile, ends) = (array.tile(id)?, [ChannelId::mm2s(n), ChannelId::s2mm(n)]);
            tile.data_memory()?.write_word(places(n)[0], marks(id)[usize::from(n)])?;
            let is_memory = chip.kind(id) == Some(TileKind::Memory);
            let own = if is_memory { Address::MEMORY_TILE_OWN } else { Bytes(0) };
            tile.switch().connect(Port::dma(n), Port::dma(n))?;
            for (end, (channel, place)) in (0..).zip(ends.into_iter().zip(places(n))) {
                let channel = tile.channel(channel)?;
                let slot = channel.reach().start + 2 * n + end;
                tile.slot(slot)?.write(&Descriptor::local(Bytes(own.0 + place.0), Bytes(4)))?;
                channel.push(slot, NoWait)?;
                if chip.generation().channels_need_enable() {
                    channel.enable()?;
                }
            }
        }
        Ok(())
    })?;
    for &(id, n) in &pairs {
        let (memory, sent) = (device.array().tile(id)?.data_memory()?, marks(id)[usize::from(n)]);
        let (mut wait, mut seen) = (device.deadline(ARRIVAL), memory.read_word(places(n)[1])?);
        while seen != sent && wait.pause().is_ok() {
            seen = memory.read_word(places(n)[1])?;
        }
        expect(format_args!("the word from MM2S {n} to S2MM {n} of tile {id}"), seen, sent)?;
    }
    device.reset()?;
    Ok(format!("{} channels", 2 * pairs.len()))
}

fn locks(device: &Device) -> Result<String> {
    needs_registers(device)?;
    device.reset()?;
    let (array, chip) = (device.array(), device.info().chip);
    let shims = chip.shim_dma_columns().map(TileId::shim);
    let memories = chip.tiles().filter(|&tile| chip.kind(tile) == Some(TileKind::Memory));
    let tiles: Vec<TileId> =
        cores(device).into_iter().step_by(7).chain(memories).chain(shims).collect();
    for (n, &id) in tiles.iter().enumerate() {
        let lock = array.tile(id)?.lock(n as u8 % chip.locks(TileKind::Core))?;
        let granted = |value: i8| match lock.acquire(value, NoWait) {
            Err(tile::Error::Timeout { .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let what =
            |when: &str| format!("whether lock {} of tile {id} is granted {when}", lock.index());
        if chip.generation().lock_kind() == LockKind::Counting {
            lock.release(3, NoWait)?;
            expect(what("for more than it counts"), granted(-4)?, false)?;
            expect(what("for part of its count"), granted(-2)?, true)?;
            expect(what("for the rest"), granted(-1)?, true)?;
            expect(what("once it is down to zero"), granted(-1)?, false)?;
            continue;
        }
        lock.release(1, NoWait)?;
        expect(what("with the wrong value"), granted(0)?, false)?;
        expect(what("with its value"), granted(1)?, true)?;
        expect(what("while it is held"), granted(1)?, false)?;
        lock.release(0, NoWait)?;
    }
    Ok(format!("one lock in each of {} tiles", tiles.len()))
}
