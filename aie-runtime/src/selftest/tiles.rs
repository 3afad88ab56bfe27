//! Checks of the tiles' memories and locks.

use aie_hal::bus::{BusError, ReadBus};
use aie_hal::tile::{self, LockKind, TileKind};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, TileId};

use super::{Check, expect, noise};
use crate::{Device, Error, Result};

pub(super) const CHECKS: &[Check] =
    &[Check::new("tile.memory", memory), Check::new("tile.locks", locks)];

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
    let marks =
        |tile: TileId| noise(u32::from(tile.col.0) << 8 | u32::from(tile.row.0), places.len() + 4);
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
