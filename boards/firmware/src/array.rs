//! The VC1902's array: which tiles packets may name, and how they are reset and started.

use core::ops::Range;

use aie_hal::aql::Status;
use aie_hal::aql::command::TileRange;
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::tile::{Array, ChannelId, Description, Error, LockAction, Npi, Xcvc1902};
use aie_hal::wait::NoWait;
use aie_hal::{Col, RegAddr, Row, TileId};

use crate::Board;

pub(crate) const CHIP: &Description = Description::XCVC1902;
pub(crate) const COLUMNS: u8 = CHIP.columns();
pub(crate) const LOCKS: u8 = 16;
const DESCRIPTORS: u8 = 16;
const CHANNELS: u8 = 2;

pub(crate) const COLUMN_BYTES: u32 = (CHIP.span().0 / COLUMNS as u64) as u32;
/// Below this offset lie the registers that only a shim with a DMA has.
const SHIM_NOC_END: u32 = 0x2_0000;
/// The offsets of a shim's descriptors.
pub(crate) const SHIM_DESCRIPTORS: Range<u32> = 0x1_D000..0x1_D140;

#[inline(always)]
pub(crate) fn tiles_of(board: &impl Board) -> Array<Xcvc1902, impl ReadBus> {
    Array::new(Xcvc1902, board.array())
}

struct ResetLines<'a, B>(&'a B);

impl<B: Board> Npi for ResetLines<'_, B> {
    fn write_npi(&self, offset: u32, value: u32) {
        self.0.write_npi(offset, value);
    }

    /// The resets only store.
    fn read_npi(&self, _: u32) -> u32 {
        0
    }
}

/// The column field of an array offset.
#[inline(always)]
pub(crate) fn column_of(address: u32) -> i64 {
    i64::from(address / COLUMN_BYTES)
}

/// Moves `bytes` at `address` east by `shift` columns, and checks that they lie in one real tile.
#[inline(never)]
pub(crate) fn place(address: u64, bytes: u64, shift: i64) -> Result<(TileId, RegAddr), Status> {
    let address = u32::try_from(address).map_err(|_| Status::BAD_ADDRESS)?;
    let moved = i64::from(address) + shift * i64::from(COLUMN_BYTES);
    let moved = RegAddr(u32::try_from(moved).map_err(|_| Status::BAD_TILE)?);
    let (tile, offset) = CHIP.locate(moved).ok_or(Status::BAD_TILE)?;
    if tile.row.0 == 0 && offset < SHIM_NOC_END && !CHIP.has_shim_dma(tile.col) {
        Err(Status::BAD_TILE)
    } else if !offset.is_multiple_of(4) {
        Err(Status::MISALIGNED)
    } else if bytes > CHIP.tile_span().0 - u64::from(offset) {
        Err(Status::BAD_ADDRESS)
    } else {
        Ok((tile, moved))
    }
}

/// Refuses a range that is empty or leaves the array.
pub(crate) fn check_range(tiles: TileRange) -> Result<(), Status> {
    let fits = |first: u8, count: u8, limit: u8| first < limit && count <= limit - first;
    if tiles.cols == 0 || tiles.rows == 0 {
        Err(Status::BAD_LENGTH)
    } else if fits(tiles.first.col.0, tiles.cols, COLUMNS)
        && fits(tiles.first.row.0, tiles.rows, CHIP.rows())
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

/// Makes one request of a lock, and says whether it was granted.
#[inline(never)]
pub(crate) fn request_lock(
    board: &impl Board,
    tile: TileId,
    lock: u8,
    action: LockAction,
    value: bool,
) -> Result<bool, Status> {
    let array = tiles_of(board);
    let lock = array.tile(tile)?.lock(lock)?;
    let answer = match action {
        LockAction::Acquire => lock.acquire(i8::from(value), NoWait),
        LockAction::Release => lock.release(i8::from(value), NoWait),
    };
    match answer {
        Err(Error::Timeout { .. }) => Ok(false),
        answer => Ok(answer.map(|()| true)?),
    }
}

pub(crate) fn enable_clocks(board: &impl Board) -> Result<(), Status> {
    (0..COLUMNS).try_for_each(|col| Ok(tiles_of(board).shim(Col(col))?.set_column_clock(true)?))
}

/// Disables the channels and descriptors of those of `cols` that have a shim DMA.
pub(crate) fn clear_shim_dmas(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    let array = tiles_of(board);
    for col in cols.map(Col).filter(|&col| CHIP.has_shim_dma(col)) {
        let shim = array.tile(TileId::shim(col))?;
        for channel in ChannelId::all(CHANNELS) {
            shim.channel(channel)?.set_control(false)?;
        }
        for descriptor in 0..DESCRIPTORS {
            shim.slot(descriptor)?.invalidate()?;
        }
    }
    Ok(())
}

/// Makes the shims of `cols`, and no others, obey the next shim reset.
#[inline(never)]
fn choose_shims(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    (0..COLUMNS).try_for_each(|col| {
        Ok(tiles_of(board).shim(Col(col))?.set_reset_enabled(cols.contains(&col))?)
    })
}

pub(crate) fn reset_array(board: &impl Board) -> Result<(), Status> {
    ResetLines(board).reset_array();
    enable_clocks(board)?;
    clear_shim_dmas(board, 0..COLUMNS)?;
    choose_shims(board, 0..0)
}

/// Resets the shims of `cols`. The others must be told not to: each powers up with it enabled.
#[inline(never)]
pub(crate) fn reset_shims(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    choose_shims(board, cols)?;
    ResetLines(board).reset_shims();
    choose_shims(board, 0..0)
}

/// Resets one shim with a DMA, and puts back its routes, its descriptors, its channel enables and
/// its interfaces' set-up.
pub(crate) fn reset_shim_in_place(board: &impl Board, col: Col) -> Result<(), Status> {
    /// Offset, count and stride: column clock, PL interface, NoC interface, descriptors, channels.
    const KEPT: [(u32, u8, u8); 5] = [
        (0x3_6040, 1, 4),
        (0x3_3000, 4, 4),
        (0x1_E008, 4, 4),
        (SHIM_DESCRIPTORS.start, 80, 4),
        (0x1_D140, 4, 8),
    ];
    let kept = || {
        let offsets = |&(start, count, stride): &(u32, u8, u8)| {
            (0..u32::from(count)).map(move |n| start + n * u32::from(stride))
        };
        KEPT.iter().flat_map(offsets).filter_map(|offset| CHIP.address(TileId::shim(col), offset))
    };

    let array = tiles_of(board);
    let routes = array.shim(col)?.save_routes()?;
    let mut saved = [0; 93];
    for (address, value) in kept().zip(&mut saved) {
        *value = array.bus().read(address)?;
    }
    reset_shims(board, col.0..col.0 + 1)?;
    for (address, value) in kept().zip(saved) {
        array.bus().write(address, value)?;
    }
    Ok(array.shim(col)?.restore_routes(&routes)?)
}

#[inline(never)]
pub(crate) fn reset_column(board: &impl Board, col: u8) -> Result<(), Status> {
    let array = tiles_of(board);
    let shim = array.shim(Col(col))?;
    shim.set_column_reset(true)?;
    Ok(shim.set_column_reset(false)?)
}

/// Holds the cores of `tiles` in reset, and resets their columns.
pub(crate) fn stop_cores(board: &impl Board, tiles: TileRange) -> Result<(), Status> {
    for col in columns(tiles) {
        for tile in cores(tiles, col) {
            tiles_of(board).tile(tile)?.core()?.stop()?;
        }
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
        for tile in cores(tiles, col) {
            tiles_of(board).tile(tile)?.core()?.start()?;
        }
    }
    Ok(())
}
