//! The array: which tiles packets may name, and how they are reset and started.

use core::marker::PhantomData;
use core::ops::Range;

use aie_hal::aql::Status;
use aie_hal::aql::command::TileRange;
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::tile::layout::DmaLayout;
use aie_hal::tile::{
    Array, ChannelId, Chip, Description, Error, LockAction, LockKind, Npi, TileKind,
};
use aie_hal::wait::NoWait;
use aie_hal::{Col, RegAddr, Row, TileId};

use crate::Board;

/// Below this offset lie the registers that only a shim with a DMA has.
const SHIM_NOC_END: u32 = 0x2_0000;

/// The board's chip as a unit type, so that the drivers see constants.
pub(crate) struct ChipOf<B>(PhantomData<fn(B)>);

impl<B> Clone for ChipOf<B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for ChipOf<B> {}

impl<B: Board> Chip for ChipOf<B> {
    #[inline(always)]
    fn description(self) -> &'static Description {
        B::CHIP
    }
}

#[inline(always)]
pub(crate) fn chip<B: Board>(_: &B) -> &'static Description {
    B::CHIP
}

#[inline(always)]
pub(crate) fn tiles_of<B: Board>(board: &B) -> Array<ChipOf<B>, impl ReadBus> {
    Array::new(ChipOf(PhantomData), board.array())
}

pub(crate) fn all_columns<B: Board>(_: &B) -> Range<u8> {
    0..B::CHIP.columns()
}

#[allow(clippy::unwrap_used, reason = "only `const` blocks call it")]
const fn shim_dma(chip: &Description) -> &'static DmaLayout {
    chip.layout().shim_noc.dma.unwrap()
}

/// The offsets of a shim's descriptors.
pub(crate) fn shim_descriptors<B: Board>(_: &B) -> Range<u32> {
    let dma = const { shim_dma(B::CHIP) };
    dma.descriptor_offset(0)..dma.descriptor_offset(dma.descriptors)
}

struct ResetLines<'a, B>(&'a B);

impl<B: Board> Npi for ResetLines<'_, B> {
    fn write_npi(&self, offset: u32, value: u32) {
        self.0.write_npi(offset, value);
    }

    /// The drivers read only to see a store arrive, which the board promises.
    fn read_npi(&self, _: u32) -> u32 {
        0
    }
}

#[inline(always)]
fn column_bytes<B: Board>(_: &B) -> u32 {
    1 << B::CHIP.layout().col_shift
}

/// The column field of an array offset.
#[inline(always)]
pub(crate) fn column_of(board: &impl Board, address: u32) -> i64 {
    i64::from(address / column_bytes(board))
}

/// Moves `bytes` at `address` east by `shift` columns, and checks that they lie in one real tile.
#[inline(never)]
pub(crate) fn place<B: Board>(
    board: &B,
    address: u64,
    bytes: u64,
    shift: i64,
) -> Result<(TileId, RegAddr), Status> {
    let address = u32::try_from(address).map_err(|_| Status::BAD_ADDRESS)?;
    let moved = i64::from(address) + shift * i64::from(column_bytes(board));
    let moved = RegAddr(u32::try_from(moved).map_err(|_| Status::BAD_TILE)?);
    let (tile, offset) = B::CHIP.locate(moved).ok_or(Status::BAD_TILE)?;
    if tile.row.0 == 0 && offset < SHIM_NOC_END && !B::CHIP.has_shim_dma(tile.col) {
        Err(Status::BAD_TILE)
    } else if !offset.is_multiple_of(4) {
        Err(Status::MISALIGNED)
    } else if bytes > B::CHIP.tile_span().0 - u64::from(offset) {
        Err(Status::BAD_ADDRESS)
    } else {
        Ok((tile, moved))
    }
}

/// Refuses a range that is empty or leaves the array.
pub(crate) fn check_range<B: Board>(_: &B, tiles: TileRange) -> Result<(), Status> {
    let fits = |first: u8, count: u8, limit: u8| first < limit && count <= limit - first;
    if tiles.cols == 0 || tiles.rows == 0 {
        Err(Status::BAD_LENGTH)
    } else if fits(tiles.first.col.0, tiles.cols, B::CHIP.columns())
        && fits(tiles.first.row.0, tiles.rows, B::CHIP.rows())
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
fn cores<B: Board>(_: &B, tiles: TileRange, col: u8) -> impl Iterator<Item = TileId> {
    let rows = tiles.first.row.max(B::CHIP.first_core_row()).0..tiles.first.row.0 + tiles.rows;
    rows.map(move |row| TileId::new(Col(col), Row(row)))
}

/// Makes one request of a lock, and says whether it was granted.
#[inline(never)]
pub(crate) fn request_lock<B: Board>(
    board: &B,
    tile: TileId,
    lock: u8,
    action: LockAction,
    value: bool,
) -> Result<bool, Status> {
    let (array, value) = (tiles_of(board), i8::from(value));
    let lock = array.tile(tile)?.lock(lock)?;
    let answer = match (action, B::CHIP.generation().lock_kind()) {
        (LockAction::Acquire, LockKind::Binary) => lock.acquire(value, NoWait),
        (LockAction::Acquire, LockKind::Counting) => lock.acquire(-value, NoWait),
        (LockAction::Release, _) => lock.release(value, NoWait),
    };
    match answer {
        Err(Error::Timeout { .. }) => Ok(false),
        answer => Ok(answer.map(|()| true)?),
    }
}

/// Turns all clocks on, and keeps the array from answering with a bus error.
#[inline(never)]
pub(crate) fn prepare<B: Board>(board: &B) -> Result<(), Status> {
    tiles_of(board).set_column_clocks(ResetLines(board), Col(0), B::CHIP.columns(), true)?;
    block_bus_errors(board, all_columns(board))
}

/// Without this, a host that names an offset with no register stops the firmware.
#[inline(never)]
fn block_bus_errors(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    if board.is_stock() {
        return Ok(());
    }
    Ok(tiles_of(board).block_axi_errors(ResetLines(board), cols)?)
}

/// Disables the channels and descriptors of those of `cols` that have a shim DMA.
pub(crate) fn clear_shim_dmas<B: Board>(board: &B, cols: Range<u8>) -> Result<(), Status> {
    let (array, dma) = (tiles_of(board), const { shim_dma(B::CHIP) });
    for col in cols.map(Col).filter(|&col| B::CHIP.has_shim_dma(col)) {
        let shim = array.tile(TileId::shim(col))?;
        if B::CHIP.generation().channels_need_enable() {
            for channel in ChannelId::all(dma.channels) {
                shim.channel(channel)?.set_control(false)?;
            }
        }
        for descriptor in 0..dma.descriptors {
            shim.slot(descriptor)?.invalidate()?;
        }
    }
    Ok(())
}

pub(crate) fn reset_array<B: Board>(board: &B) -> Result<(), Status> {
    ResetLines(board).reset_array();
    prepare(board)?;
    clear_shim_dmas(board, all_columns(board))?;
    if B::CHIP.layout().shim.reset_enable.is_some() {
        for col in all_columns(board) {
            tiles_of(board).shim(Col(col))?.set_reset_enabled(false)?;
        }
    }
    Ok(())
}

#[inline(never)]
pub(crate) fn reset_shims(board: &impl Board, cols: Range<u8>) -> Result<(), Status> {
    tiles_of(board).reset_shims(ResetLines(board), cols.clone())?;
    block_bus_errors(board, cols)
}

/// Resets one shim with a DMA, and puts back its routes, its descriptors, its channels' modes and
/// its interfaces' set-up.
pub(crate) fn reset_shim_in_place<B: Board>(board: &B, col: Col) -> Result<(), Status> {
    /// Offset, count and stride: PL interface, NoC interface, descriptors, channels.
    const fn kept(dma: &DmaLayout) -> [(u32, u8, u8); 4] {
        let words = dma.descriptors * (dma.descriptor_stride / 4) as u8;
        let channels = (dma.channel_base, 2 * dma.channels, 8);
        [(0x3_3000, 4, 4), (0x1_E008, 4, 4), (dma.descriptor_base, words, 4), channels]
    }
    const MOST_KEPT: usize = 140;
    let kept = || {
        let offsets = |&(start, count, stride): &(u32, u8, u8)| {
            (0..u32::from(count)).map(move |n| start + n * u32::from(stride))
        };
        let offsets = const { &kept(shim_dma(B::CHIP)) }.iter().flat_map(offsets);
        offsets.filter_map(|offset| B::CHIP.address(TileId::shim(col), offset))
    };

    let array = tiles_of(board);
    let routes = array.shim(col)?.save_routes()?;
    let mut saved = [0; MOST_KEPT];
    for (address, value) in kept().zip(&mut saved) {
        *value = array.bus().read(address)?;
    }
    reset_shims(board, col.0..col.0 + 1)?;
    for (address, &value) in kept().zip(&saved) {
        array.bus().write(address, value)?;
    }
    // Channels with no enable bit were stopped by a pause, which has just been put back.
    if !B::CHIP.generation().channels_need_enable() {
        for channel in ChannelId::all(B::CHIP.channels(TileKind::ShimNoc)) {
            array.tile(TileId::shim(col))?.channel(channel)?.set_paused(false)?;
        }
    }
    Ok(array.shim(col)?.restore_routes(&routes)?)
}

#[inline(never)]
pub(crate) fn reset_column(board: &impl Board, col: u8) -> Result<(), Status> {
    Ok(tiles_of(board).reset_column(ResetLines(board), Col(col))?)
}

/// Holds the cores of `tiles` in reset, and resets their columns.
pub(crate) fn stop_cores(board: &impl Board, tiles: TileRange) -> Result<(), Status> {
    for col in columns(tiles) {
        for tile in cores(board, tiles, col) {
            tiles_of(board).tile(tile)?.core()?.stop()?;
        }
        reset_column(board, col)?;
    }
    Ok(())
}

/// Releases every lock of the cores of `tiles` in column `col` with value 0.
pub(crate) fn release_locks<B: Board>(board: &B, tiles: TileRange, col: u8) -> Result<(), Status> {
    for tile in cores(board, tiles, col) {
        for lock in 0..B::CHIP.locks(TileKind::Core) {
            request_lock(board, tile, lock, LockAction::Release, false)?;
        }
    }
    Ok(())
}

pub(crate) fn start_cores(board: &impl Board, tiles: TileRange) -> Result<(), Status> {
    for col in columns(tiles) {
        for tile in cores(board, tiles, col) {
            tiles_of(board).tile(tile)?.core()?.start()?;
        }
    }
    Ok(())
}
