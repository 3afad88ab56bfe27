//! Shares an array's columns out, and makes sure that each tile has one pool.

use core::fmt;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicU16};

use super::TilePool;
use crate::bus::Bus;
use crate::tile::error::Check;
use crate::tile::{Array, Chip, Error, Field, Resource};
use crate::{Col, TileId};

/// More than any chip has.
const MAX_COLUMNS: usize = 64;

/// An array whose parts are handed out as tokens, so that two users cannot take the same one.
///
/// It gives out a [`Partition`] of columns, that a [`TilePool`] for each tile, and that
/// [`Owned`](super::Owned) slots, locks and channels. Each returns when it is dropped, unless
/// something taken from it was leaked.
pub struct Resources<C, B> {
    array: Array<C, B>,
    columns: [Column; MAX_COLUMNS],
}

#[derive(Default)]
struct Column {
    reserved: AtomicBool,
    /// A bit for each row whose tile has a pool.
    pools: AtomicU16,
}

impl<C: Chip, B: Bus> Resources<C, B> {
    /// Takes charge of `array`, with everything free.
    pub fn new(array: Array<C, B>) -> Self {
        Self { array, columns: core::array::from_fn(|_| Column::default()) }
    }

    /// The array, for work that needs no token.
    pub fn array(&self) -> &Array<C, B> {
        &self.array
    }

    /// Reserves `count` columns from `first` on.
    pub fn partition_at(&self, first: Col, count: u8) -> Result<Partition<'_, C, B>, Error> {
        self.array.shim(first)?;
        let room = self.array.description().columns() - first.0;
        Check(TileId::shim(first)).range(Field::Columns, count.into(), 1, room.into())?;
        // It grows column by column, so that dropping it undoes a partial reservation.
        let mut partition = Partition { resources: self, columns: first.0..first.0 };
        for col in first.0..first.0 + count {
            if self.column(col).reserved.swap(true, AcqRel) {
                return Err(Error::Taken {
                    tile: TileId::shim(Col(col)),
                    resource: Resource::Column,
                });
            }
            partition.columns.end += 1;
        }
        Ok(partition)
    }

    /// Reserves the westernmost `count` free columns that lie side by side.
    pub fn partition(&self, count: u8) -> Result<Partition<'_, C, B>, Error> {
        let columns = self.array.description().columns();
        Check(TileId::default()).range(Field::Columns, count.into(), 1, columns.into())?;
        (0..=columns - count)
            .find_map(|first| self.partition_at(Col(first), count).ok())
            .ok_or(Error::NoFreeColumns { count, columns })
    }
}

impl<C, B> Resources<C, B> {
    fn column(&self, col: u8) -> &Column {
        &self.columns[usize::from(col) % MAX_COLUMNS]
    }
}

impl<C, B> fmt::Debug for Resources<C, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reserved =
            (0..MAX_COLUMNS as u8).filter(|&col| self.column(col).reserved.load(Acquire));
        f.write_str("Resources with reserved columns ")?;
        f.debug_set().entries(reserved).finish()
    }
}

/// Columns that one user has reserved.
#[must_use = "dropping a partition frees its columns"]
pub struct Partition<'a, C, B> {
    resources: &'a Resources<C, B>,
    columns: Range<u8>,
}

impl<C: Chip, B: Bus> Partition<'_, C, B> {
    /// The columns, from west to east.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = Col> + use<C, B> {
        self.columns.clone().map(Col)
    }

    /// The pool of `tile`, which must lie in the partition. A tile has one pool at a time.
    pub fn pool(&self, tile: TileId) -> Result<TilePool<'_, C, B>, Error> {
        let (handle, Range { start, end }) =
            (self.resources.array.tile(tile)?, self.columns.clone());
        Check(tile).range(
            Field::PartitionColumn,
            tile.col.0.into(),
            start.into(),
            (end - 1).into(),
        )?;
        let (pools, bit) = (&self.resources.column(tile.col.0).pools, 1 << tile.row.0);
        if pools.fetch_or(bit, AcqRel) & bit != 0 {
            return Err(Error::Taken { tile, resource: Resource::Pool });
        }
        Ok(TilePool::new(handle, pools, bit))
    }
}

impl<C, B> Drop for Partition<'_, C, B> {
    fn drop(&mut self) {
        for column in self.columns.clone().map(|col| self.resources.column(col)) {
            // A pool that is still claimed was leaked, and its DMA may still run.
            if column.pools.load(Acquire) == 0 {
                column.reserved.store(false, Release);
            }
        }
    }
}

impl<C, B> fmt::Debug for Partition<'_, C, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Partition").field(&self.columns).finish()
    }
}
