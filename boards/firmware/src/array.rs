//! The VC1902's array: which tiles it has, and how they are reset and started.

use core::ops::Range;

use aie_hal::aql::Status;
use aie_hal::aql::command::{LockAction, TileRange};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::{Col, RegAddr, Row, TileId};

use crate::Board;

pub(crate) const COLUMNS: u8 = 50;
pub(crate) const ROWS: u8 = 9;
pub(crate) const LOCKS: u8 = 16;
pub(crate) const DATA_MEMORY: u64 = 32 << 10;
pub(crate) const PROGRAM_MEMORY: u64 = 16 << 10;
/// The columns whose shim has a DMA and locks.
pub(crate) const DMA_COLUMNS: [u8; 16] =
    [2, 3, 6, 7, 10, 11, 18, 19, 26, 27, 34, 35, 42, 43, 46, 47];

const COL_SHIFT: u32 = 23;
const ROW_SHIFT: u32 = 18;
const TILE_BYTES: u32 = 1 << ROW_SHIFT;

const CORE_CONTROL: u32 = 0x3_2000;
const CORE_ENABLE: u32 = 1;
const CORE_RESET: u32 = 2;
const CORE_LOCKS: u32 = 0x1_E000;
const SHIM_LOCKS: u32 = 0x1_4000;
/// Below this offset lie the registers that only a shim with a DMA has.
const SHIM_NOC_END: u32 = 0x2_0000;
const COLUMN_CLOCK: u32 = 0x3_6040;
const COLUMN_RESET: u32 = 0x3_6048;
const SHIM_RESET_ENABLE: u32 = 0x3_604C;

pub(crate) const SHIM_DESCRIPTORS: u32 = 0x1_D000;
pub(crate) const SHIM_DESCRIPTOR_BYTES: u32 = 0x14;
pub(crate) const SHIM_CHANNELS: u32 = 0x1_D140;

const NPI_ARRAY_RESET: u32 = 1 << 26;
const NPI_SHIM_RESET: u32 = 1 << 27;

/// For each column, its place in [`DMA_COLUMNS`], or 255.
const DMA_NUMBERS: [u8; COLUMNS as usize] = {
    let (mut numbers, mut n) = ([u8::MAX; COLUMNS as usize], 0);
    while n < DMA_COLUMNS.len() {
        numbers[DMA_COLUMNS[n] as usize] = n as u8;
        n += 1;
    }
    numbers
};

/// The place of `col` in [`DMA_COLUMNS`].
#[inline(always)]
pub(crate) fn dma_number(col: Col) -> Option<u8> {
    DMA_NUMBERS.get(usize::from(col.0)).copied().filter(|&n| usize::from(n) < DMA_COLUMNS.len())
}

#[inline(always)]
pub(crate) fn fault(error: BusError) -> Status {
    match error {
        BusError::BadAddress(_) => Status::BAD_ADDRESS,
        _ => Status::DEVICE_FAULT,
    }
}

#[inline(always)]
pub(crate) const fn register(tile: TileId, offset: u32) -> RegAddr {
    RegAddr((tile.col.0 as u32) << COL_SHIFT | (tile.row.0 as u32) << ROW_SHIFT | offset)
}

/// The column field of an array offset.
pub(crate) fn column_of(address: u32) -> i64 {
    i64::from(address >> COL_SHIFT)
}

/// Moves `bytes` at `address` east by `shift` columns, and checks that they lie in one real tile.
pub(crate) fn place(address: u64, bytes: u64, shift: i64) -> Result<(TileId, RegAddr), Status> {
    let address = u32::try_from(address).map_err(|_| Status::BAD_ADDRESS)?;
    let (offset, row) = (address % TILE_BYTES, (address >> ROW_SHIFT & 0x1F) as u8);
    let col = u8::try_from(column_of(address) + shift).unwrap_or(u8::MAX);
    let tile = TileId::new(Col(col), Row(row));
    let lacks_block = row == 0 && offset < SHIM_NOC_END && dma_number(tile.col).is_none();
    if col >= COLUMNS || row >= ROWS || lacks_block {
        Err(Status::BAD_TILE)
    } else if !offset.is_multiple_of(4) {
        Err(Status::MISALIGNED)
    } else if bytes > u64::from(TILE_BYTES - offset) {
        Err(Status::BAD_ADDRESS)
    } else {
        Ok((tile, register(tile, offset)))
    }
}

/// Refuses a range that is empty or leaves the array.
pub(crate) fn check_range(tiles: TileRange) -> Result<(), Status> {
    let fits = |first: u8, count: u8, limit: u8| first < limit && count <= limit - first;
    if tiles.cols == 0 || tiles.rows == 0 {
        Err(Status::BAD_LENGTH)
    } else if fits(tiles.first.col.0, tiles.cols, COLUMNS)
        && fits(tiles.first.row.0, tiles.rows, ROWS)
    {
        Ok(())
    } else {
        Err(Status::BAD_TILE)
    }
}

/// The columns of a checked range.
pub(crate) fn columns(tiles: TileRange) -> Range<u8> {
    tiles.first.col.0..tiles.first.col.0 + tiles.cols
}

/// The core tiles of a checked range that lie in column `col`.
fn cores(tiles: TileRange, col: u8) -> impl Iterator<Item = TileId> {
    let rows = tiles.first.row.0.max(1)..tiles.first.row.0 + tiles.rows;
    rows.map(move |row| TileId::new(Col(col), Row(row)))
}

fn write(board: &impl Board, tile: TileId, offset: u32, value: u32) -> Result<(), Status> {
    board.array().write(register(tile, offset), value).map_err(fault)
}

fn write_shim(board: &impl Board, col: u8, offset: u32, value: u32) -> Result<(), Status> {
    write(board, TileId::shim(Col(col)), offset, value)
}

/// Makes one request of a lock, and says whether it was granted.
pub(crate) fn request_lock(
    board: &impl Board,
    tile: TileId,
    lock: u8,
    action: LockAction,
    value: bool,
) -> Result<bool, Status> {
    let block = if tile.row.0 == 0 { SHIM_LOCKS } else { CORE_LOCKS };
    let action = if action == LockAction::Acquire { 0x60 } else { 0x20 };
    let offset = block + 0x80 * u32::from(lock) + action + 0x10 * u32::from(value);
    Ok(board.array().read(register(tile, offset)).map_err(fault)? & 1 != 0)
}

pub(crate) fn enable_clocks(board: &impl Board) -> Result<(), Status> {
    (0..COLUMNS).try_for_each(|col| {
        let clock = register(TileId::shim(Col(col)), COLUMN_CLOCK);
        board.array().write_masked(clock, 1, 1).map_err(fault)
    })
}

/// Pulses one reset line of the NPI block.
fn pulse(board: &impl Board, line: u32) {
    const MASK: u32 = 0x0;
    const VALUE: u32 = 0x4;
    const LOCK: u32 = 0xC;
    const AT_REST: u32 = 0x3_81B1;
    board.write_npi(LOCK, 0xF9E8_D7C6);
    for value in [AT_REST | line, AT_REST] {
        board.write_npi(MASK, line);
        board.write_npi(VALUE, value);
    }
    board.write_npi(LOCK, 0x1234_1234);
}

/// Disables the channels and descriptors of those of `cols` that have a shim DMA.
pub(crate) fn clear_shim_dmas(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    for col in cols.filter(|&col| dma_number(Col(col)).is_some()) {
        for channel in 0..4 {
            write_shim(board, col, SHIM_CHANNELS + 8 * channel, 0)?;
        }
        for descriptor in 0..16 {
            write_shim(board, col, SHIM_DESCRIPTORS + SHIM_DESCRIPTOR_BYTES * descriptor + 8, 0)?;
        }
    }
    Ok(())
}

pub(crate) fn reset_array(board: &impl Board) -> Result<(), Status> {
    pulse(board, NPI_ARRAY_RESET);
    enable_clocks(board)?;
    clear_shim_dmas(board, 0..COLUMNS)?;
    (0..COLUMNS).try_for_each(|col| write_shim(board, col, SHIM_RESET_ENABLE, 0))
}

/// Resets the shims of `cols`. Every shim comes out of power-up with its reset enabled, so all the
/// others are told to ignore the pulse.
pub(crate) fn reset_shims(board: &impl Board, mut cols: Range<u8>) -> Result<(), Status> {
    for col in 0..COLUMNS {
        write_shim(board, col, SHIM_RESET_ENABLE, cols.contains(&col).into())?;
    }
    pulse(board, NPI_SHIM_RESET);
    cols.try_for_each(|col| write_shim(board, col, SHIM_RESET_ENABLE, 0))
}

/// Resets one shim, and puts back its descriptors, channel enables, routes and interface set-up.
pub(crate) fn reset_shim_in_place(board: &impl Board, col: Col) -> Result<(), Status> {
    /// Offset and words.
    const KEPT: [(u32, usize); 12] = [
        (COLUMN_CLOCK, 1),
        (0x3_3000, 4),
        (0x1_E008, 4),
        (0x1_F000, 2),
        (0x3_F200, 96),
        (0x3_F000, 23),
        (0x3_F100, 24),
        (SHIM_DESCRIPTORS, 80),
        (SHIM_CHANNELS, 1),
        (SHIM_CHANNELS + 8, 1),
        (SHIM_CHANNELS + 16, 1),
        (SHIM_CHANNELS + 24, 1),
    ];
    let kept = || {
        let words = |&(start, words): &(u32, usize)| (start..).step_by(4).take(words);
        KEPT.iter().flat_map(words).map(|offset| register(TileId::shim(col), offset))
    };
    let mut saved = [0; 238];
    for (address, value) in kept().zip(&mut saved) {
        *value = board.array().read(address).map_err(fault)?;
    }
    reset_shims(board, col.0..col.0 + 1)?;
    kept().zip(saved).try_for_each(|(at, value)| board.array().write(at, value).map_err(fault))
}

pub(crate) fn reset_column(board: &impl Board, col: u8) -> Result<(), Status> {
    write_shim(board, col, COLUMN_RESET, 1)?;
    write_shim(board, col, COLUMN_RESET, 0)
}

/// Holds the cores of `tiles` in reset, and resets their columns.
pub(crate) fn stop_cores(board: &impl Board, tiles: TileRange) -> Result<(), Status> {
    for col in columns(tiles) {
        cores(tiles, col).try_for_each(|tile| write(board, tile, CORE_CONTROL, CORE_RESET))?;
        reset_column(board, col)?;
    }
    Ok(())
}

/// Releases every lock of the cores of `tiles` in column `col` with value 0.
pub(crate) fn release_locks(board: &impl Board, tiles: TileRange, col: u8) -> Result<(), Status> {
    for tile in cores(tiles, col) {
        for lock in 0..LOCKS {
            request_lock(board, tile, lock, LockAction::Release, false)?;
        }
    }
    Ok(())
}

pub(crate) fn start_cores(board: &impl Board, tiles: TileRange) -> Result<(), Status> {
    for col in columns(tiles) {
        cores(tiles, col).try_for_each(|tile| write(board, tile, CORE_CONTROL, CORE_ENABLE))?;
    }
    Ok(())
}
