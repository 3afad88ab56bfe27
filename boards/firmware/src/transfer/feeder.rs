//! A DMA channel and the packet that it is running.

use aie_hal::aql::command::{Channel, Engine};
use aie_hal::aql::{NdShape, Status};
use aie_hal::tile::ChannelId;
use aie_hal::{Col, DeviceAddr, Direction};

use super::rows::Rows;
use super::shim::{DEPTH, Errors, NO_ERRORS, ShimChannel};
use crate::{Board, Turn};

/// How often one turn may refill a shim channel.
const REFILLS: usize = 8;

/// The most that any chip has.
const SHIM_DMAS: usize = 16;
const NO_DMA: u8 = u8::MAX;

/// The column of each shim DMA, and the shim DMA of each column.
#[inline(always)]
fn shim_dmas<B: Board>(_: &B) -> &'static ([u8; SHIM_DMAS], [u8; u64::BITS as usize]) {
    &const {
        let (mut columns, mut numbers) = ([0; SHIM_DMAS], [NO_DMA; u64::BITS as usize]);
        let (mut col, mut number) = (0, 0);
        while col < B::CHIP.columns() {
            if B::CHIP.has_shim_dma(Col(col)) {
                (columns[number], numbers[col as usize]) = (col, number as u8);
                number += 1;
            }
            col += 1;
        }
        (columns, numbers)
    }
}

/// The number of a channel: four for each shim DMA, then the two in the programmable logic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ChannelIndex(u8);

impl ChannelIndex {
    const SHIM: u8 = 4 * SHIM_DMAS as u8;
    pub(super) const COUNT: usize = Self::SHIM as usize + 2;

    #[inline(always)]
    pub(super) fn of(board: &impl Board, channel: Channel) -> Result<Self, Status> {
        let direction = channel.direction as u8;
        match (channel.engine, shim_dmas(board).1.get(usize::from(channel.col.0))) {
            (Engine::Pl, _) => Ok(Self(Self::SHIM + direction)),
            (Engine::Shim, Some(&shim)) if shim != NO_DMA && channel.index < 2 => {
                Ok(Self(4 * shim + 2 * direction + channel.index))
            }
            _ => Err(Status::BAD_TILE),
        }
    }

    /// The members of a set that has a [`bit`](Self::bit) for each.
    pub(super) fn each(mut set: u128) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let lowest = (set != 0).then(|| Self(set.trailing_zeros() as u8));
            set &= set.wrapping_sub(1);
            lowest
        })
    }

    pub(super) fn bit(self) -> u128 {
        1 << self.index()
    }

    /// The bits of all the channels of this one's shim.
    pub(super) fn siblings(self) -> u128 {
        0xF << (self.index() & !3)
    }

    pub(super) fn index(self) -> usize {
        usize::from(self.0).min(Self::COUNT - 1)
    }

    pub(super) fn is_shim(self) -> bool {
        self.0 < Self::SHIM
    }

    /// The column, unless the channel is in the programmable logic.
    pub(super) fn col(self, board: &impl Board) -> Option<Col> {
        shim_dmas(board).0.get(usize::from(self.0 / 4)).copied().map(Col)
    }

    pub(super) fn shim(self, board: &impl Board) -> Option<ShimChannel> {
        let direction = if self.0 & 2 == 0 { Direction::S2mm } else { Direction::Mm2s };
        self.col(board).map(|col| ShimChannel { col, id: ChannelId::new(direction, self.0 % 2) })
    }

    fn pl_direction(self) -> Direction {
        if self.0 == Self::SHIM { Direction::S2mm } else { Direction::Mm2s }
    }

    /// Stops the hardware in mid-transfer. A shim channel then needs a reset of its shim.
    pub(super) fn stop(self, board: &impl Board) {
        match self.shim(board) {
            // A shim that does not answer moves no data either.
            Some(shim) => _ = shim.disable(board),
            None => board.pl_dma().into_iter().for_each(|dma| dma.stop(self.pl_direction())),
        }
    }
}

/// How far a channel has got with its first packet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Feeder {
    pub(super) rows: Rows,
    /// Whether the hardware has been given any of it.
    pub(super) started: bool,
    /// Shim: which descriptor is next.
    turn: u8,
    /// Shim: the error flags that were already set at the start.
    old_errors: Errors,
    /// Programmable logic: the bytes of the next row that have moved, and those that are moving.
    pub(super) row_done: u32,
    pub(super) moving: u32,
}

impl Feeder {
    pub(super) const IDLE: Self = Self {
        rows: Rows::NONE,
        started: false,
        turn: 0,
        old_errors: NO_ERRORS,
        row_done: 0,
        moving: 0,
    };

    #[inline(always)]
    pub(super) fn begin(&mut self, shape: &NdShape, first_row: DeviceAddr) {
        *self = Self { rows: Rows::new(shape, first_row), turn: self.turn, ..Self::IDLE };
    }

    /// Hands the hardware what it has room for. The packet is done when the channel reads idle.
    #[inline(always)]
    pub(super) fn advance(
        &mut self,
        board: &impl Board,
        id: ChannelIndex,
        shape: &mut NdShape,
    ) -> Result<Turn, Status> {
        match id.shim(board) {
            Some(shim) => self.advance_shim(board, shim, shape),
            None => self.advance_pl(board, id.pl_direction(), shape),
        }
    }

    #[inline(always)]
    fn advance_shim(
        &mut self,
        board: &impl Board,
        shim: ShimChannel,
        shape: &NdShape,
    ) -> Result<Turn, Status> {
        let mut turn = Turn::Waiting;
        for _ in 0..REFILLS {
            let load = shim.load(board)?;
            if load.errors != NO_ERRORS {
                self.note_errors(load.errors)?;
            }
            if !self.started {
                self.started = true;
                if !load.running {
                    shim.set_enabled(board, true)?;
                }
            }
            let room = u64::from(DEPTH.saturating_sub(load.held)).min(self.rows.left);
            if room == 0 {
                return Ok(if load.held == 0 { Turn::Done } else { turn });
            }
            for _ in 0..room {
                shim.push(board, self.turn, self.rows.next, shape.row_bytes)?;
                self.turn = self.turn.wrapping_add(1);
                self.rows.advance(shape);
            }
            turn = Turn::Progress;
        }
        Ok(turn)
    }

    /// The flags are sticky, so those that were set before the first row are not this packet's.
    #[cold]
    fn note_errors(&mut self, errors: Errors) -> Result<(), Status> {
        if !self.started {
            self.old_errors = errors;
        }
        if errors == self.old_errors { Ok(()) } else { Err(Status::DEVICE_FAULT) }
    }
}
