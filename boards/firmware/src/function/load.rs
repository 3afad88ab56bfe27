//! Loading a design: AIRBIN and CONFIGURE.
//!
//! Both walk a list of blocks twice, first to check it and then to copy it. The list lies in
//! memory that the host can still change, so the second walk checks each block again.

use aie_hal::aql::Status;
use aie_hal::aql::command::{Airbin, AirbinEntry, Configure, ConfigureSource, TileRange};
use aie_hal::{Bytes, Col, DeviceAddr, Row, TileId};

use super::reset;
use crate::shared::Fields;
use crate::task::Context;
use crate::{Board, Turn, array, copier};

/// The longest list. A design for the whole array has about 3,000 blocks.
const MAX_BLOCKS: u32 = 1 << 16;
const BLOCKS_PER_TURN: usize = 32;
const DESCRIPTOR_BYTES: Bytes = Bytes(64);

/// A position in a list of blocks.
#[derive(Clone, Copy, Debug)]
enum List {
    /// `shift` is known once the first entry has been read.
    Table {
        airbin: Airbin,
        shift: Option<i64>,
    },
    Raw(ConfigureSource),
    End,
}

#[derive(Clone, Copy, Debug)]
struct Block {
    target: DeviceAddr,
    source: DeviceAddr,
    bytes: u32,
    /// The tile that an AIRBIN entry goes to.
    tile: Option<TileId>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Check,
    Copy(Option<Block>),
    /// Of this column and those east of it.
    ReleaseLocks(u8),
}

#[derive(Debug)]
pub(crate) struct Load {
    phase: Phase,
    start: List,
    rest: List,
    /// How many blocks this walk has read.
    count: u32,
    /// For AIRBIN, the bounding box of the entries; empty before the first.
    tiles: TileRange,
}

impl Load {
    fn new(list: List, tiles: TileRange) -> Self {
        Self { phase: Phase::Check, start: list, rest: list, count: 0, tiles }
    }

    pub(crate) fn airbin(airbin: Airbin) -> Self {
        Self::new(List::Table { airbin, shift: None }, TileRange::default())
    }

    pub(crate) fn configure(board: &impl Board, configure: Configure) -> Result<Self, Status> {
        array::check_range(board, configure.tiles)?;
        Ok(Self::new(List::Raw(configure.source), configure.tiles))
    }

    fn is_airbin(&self) -> bool {
        matches!(self.start, List::Table { .. })
    }

    pub(crate) fn advance(&mut self, cx: &mut Context<'_, impl Board>) -> Result<Turn, Status> {
        for turn in 0..BLOCKS_PER_TURN {
            self.phase = match self.phase {
                Phase::Copy(Some(block)) => {
                    let bytes = block.bytes.min(copier::limit(cx.board));
                    match cx.copy(block.target, block.source, bytes)? {
                        Turn::Done => Phase::Copy(block.after(bytes)),
                        unfinished if turn == 0 => return Ok(unfinished),
                        _ => break,
                    }
                }
                Phase::ReleaseLocks(col) if array::columns(self.tiles).contains(&col) => {
                    array::release_locks(cx.board, self.tiles, col)?;
                    self.phase = Phase::ReleaseLocks(col + 1);
                    break;
                }
                Phase::ReleaseLocks(_) => {
                    array::start_cores(cx.board, self.tiles)?;
                    return Ok(Turn::Done);
                }
                Phase::Check | Phase::Copy(None) => {
                    let number = self.count;
                    self.walk(cx).inspect_err(|_| cx.reply(number.into()))?
                }
            };
        }
        Ok(Turn::Progress)
    }

    /// Reads one block, and says what to do next.
    fn walk(&mut self, cx: &mut Context<'_, impl Board>) -> Result<Phase, Status> {
        let block = self.next_block(cx)?;
        let tiles = block.and_then(|block| block.tile).map_or(self.tiles, |t| grow(self.tiles, t));
        match (self.phase, block) {
            (Phase::Check, Some(_)) => {
                self.tiles = tiles;
                Ok(Phase::Check)
            }
            (Phase::Check, None) if self.count == 0 => Err(Status::MALFORMED),
            (Phase::Check, None) => {
                if self.is_airbin() {
                    reset::shims(cx, array::columns(tiles))?;
                    array::clear_shim_dmas(cx.board, array::columns(tiles))?;
                }
                array::stop_cores(cx.board, tiles)?;
                (self.rest, self.count) = (self.start, 0);
                Ok(Phase::Copy(None))
            }
            (_, Some(_)) if tiles != self.tiles => Err(Status::MALFORMED),
            (_, Some(_)) => Ok(Phase::Copy(block)),
            (_, None) if self.is_airbin() => Ok(Phase::ReleaseLocks(tiles.first.col.0)),
            (_, None) => Ok(Phase::ReleaseLocks(array::all_columns(cx.board).end)),
        }
    }

    fn next_block<B: Board>(&mut self, cx: &Context<'_, B>) -> Result<Option<Block>, Status> {
        let block = match &mut self.rest {
            List::End => None,
            List::Table { airbin, shift } => table_entry(cx, *airbin, self.count, shift)?,
            &mut List::Raw(ConfigureSource::Block { target, source, bytes }) => {
                self.rest = List::End;
                Some(raw_block(cx, target, source, bytes)?)
            }
            &mut List::Raw(ConfigureSource::Chain { head, tail }) => {
                let descriptor = cx.heap.device(cx.board, head, DESCRIPTOR_BYTES)?;
                if !head.0.is_multiple_of(DESCRIPTOR_BYTES.0) {
                    return Err(Status::MISALIGNED);
                }
                let [next, source, target] = [0, 8, 16].map(|at| DeviceAddr(descriptor.get(at)));
                let rest = List::Raw(ConfigureSource::Chain { head: next, tail });
                self.rest = if head == tail { List::End } else { rest };
                Some(raw_block(cx, target, source, descriptor.get::<u32>(24) % (1 << 26))?)
            }
        };
        if block.is_some() {
            if self.count == MAX_BLOCKS {
                return Err(Status::MALFORMED);
            }
            self.count += 1;
        }
        Ok(block)
    }
}

impl Block {
    /// What is left once the first `bytes` are copied.
    fn after(self, bytes: u32) -> Option<Self> {
        (bytes < self.bytes).then(|| Self {
            target: DeviceAddr(self.target.0 + u64::from(bytes)),
            source: DeviceAddr(self.source.0 + u64::from(bytes)),
            bytes: self.bytes - bytes,
            ..self
        })
    }

    fn checked(self) -> Result<Self, Status> {
        if self.bytes == 0 || !self.bytes.is_multiple_of(4) {
            Err(Status::BAD_LENGTH)
        } else if !(self.target.0 | self.source.0).is_multiple_of(4) {
            Err(Status::MISALIGNED)
        } else {
            Ok(self)
        }
    }
}

fn table_entry<B: Board>(
    cx: &Context<'_, B>,
    Airbin { table, column }: Airbin,
    number: u32,
    shift: &mut Option<i64>,
) -> Result<Option<Block>, Status> {
    let in_table = |offset: u64, len: u64| {
        cx.resolve(table.checked_add(Bytes(offset)).ok_or(Status::BAD_ADDRESS)?, Bytes(len))
    };
    const BYTES: u64 = AirbinEntry::BYTES as u64;
    let (place, fields) = in_table(u64::from(number) * BYTES, BYTES)?;
    if !place.0.is_multiple_of(4) {
        return Err(Status::MISALIGNED);
    }
    let [offset, bytes, low, high] = [0, 4, 8, 12].map(|at| fields.get::<u32>(at));
    if bytes == 0 {
        return Ok(None);
    }
    let shift = *shift.get_or_insert(i64::from(column.0) - array::column_of(cx.board, low));
    let address = u64::from(high) << 32 | u64::from(low);
    let (tile, target) = array::place(cx.board, address, bytes.into(), shift)?;
    let target = DeviceAddr(B::ARRAY_BASE.0 + u64::from(target.0));
    let source = in_table(offset.into(), bytes.into())?.0;
    Block { target, source, bytes, tile: Some(tile) }.checked().map(Some)
}

/// A block of CONFIGURE, which goes to a tile or to another part of the heap.
fn raw_block<B: Board>(
    cx: &Context<'_, B>,
    target: DeviceAddr,
    source: DeviceAddr,
    bytes: u32,
) -> Result<Block, Status> {
    let len = Bytes(bytes.into());
    cx.heap.device(cx.board, source, len)?;
    if cx.heap.device(cx.board, target, len).is_err() {
        array::place(
            cx.board,
            target.offset_from(B::ARRAY_BASE).ok_or(Status::BAD_ADDRESS)?.0,
            len.0,
            0,
        )?;
    } else if target.0.abs_diff(source.0) < len.0 {
        return Err(Status::BAD_ARGUMENT);
    }
    Block { target, source, bytes, tile: None }.checked()
}

/// The smallest range that holds `tiles` and `tile`.
fn grow(tiles: TileRange, tile: TileId) -> TileRange {
    if tiles.cols == 0 {
        return TileRange::single(tile);
    }
    let span = |first: u8, count: u8, new: u8| {
        let start = first.min(new);
        (start, (first + count).max(new + 1) - start)
    };
    let (col, cols) = span(tiles.first.col.0, tiles.cols, tile.col.0);
    let (row, rows) = span(tiles.first.row.0, tiles.rows, tile.row.0);
    TileRange { first: TileId::new(Col(col), Row(row)), cols, rows }
}
