//! FIFOs that only move data: joins, changes of layout, reuse and resident weights.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::order::Order;
use super::{Fifo, Graph, View};
use crate::Typed;

/// Where the objects of such a FIFO come from. What does the moving depends on the chip.
#[derive(Clone, Debug)]
pub(super) enum Movement {
    Join(Vec<View>),
    Rearrange(View, Order),
    Weights(Arc<[u8]>),
}

impl Graph {
    /// A FIFO whose objects are one of each of `parts`, end to end. Every part has its own buffers
    /// and locks, so a fast writer cannot stand in for a slow one. It takes no core.
    #[must_use]
    pub fn join<T: Typed>(&mut self, name: &str, parts: &[Fifo<T>]) -> Fifo<T> {
        let len = parts.iter().fold(0, |len, part| part.view.len.saturating_add(len));
        let views: Vec<View> = parts.iter().filter_map(|&part| self.own(name, part)).collect();
        let movement = Some(views).filter(|views| !views.is_empty()).map(Movement::Join);
        self.moved(name, len, movement.ok_or_else(|| "there is nothing to join".into()))
    }

    /// Stores `fifo` a block at a time, and sends each block on in another order, as objects of
    /// `len` elements.
    ///
    /// `sizes` and `strides` are nested loops over a block, in elements and outermost first, as in
    /// a [`Pattern`](aie_hal::pattern::Pattern). A block is the fewest objects that hold all that
    /// they reach, and may be far larger than a core's memory. A stride of zero repeats.
    #[must_use]
    pub fn rearrange<T: Typed>(
        &mut self,
        name: &str,
        fifo: Fifo<T>,
        sizes: &[usize],
        strides: &[usize],
        len: usize,
    ) -> Fifo<T> {
        let order = Order::new(T::TYPE.size(), sizes, strides).and_then(|order| {
            let sent = order.sent() / T::TYPE.size();
            let fault = || format!("its loops give {sent} elements, not whole objects of {len}");
            sent.is_multiple_of(len).then_some(order).ok_or_else(fault)
        });
        let Some(view) = self.own(name, fifo) else { return self.fifo(name, len) };
        self.moved(name, len, order.map(|order| Movement::Rearrange(view, order)))
    }

    /// Each object of `fifo` is a row-major matrix with rows of `columns`. The result has the same
    /// matrix as tiles of `[rows, columns]`, each row-major, in row-major order.
    #[must_use]
    pub fn tiled<T: Typed>(
        &mut self,
        name: &str,
        fifo: Fifo<T>,
        columns: usize,
        tile: [usize; 2],
    ) -> Fifo<T> {
        let ([down, across], [high, wide]) = self.tiling(name, fifo.view.len, columns, tile);
        let strides = [high * across * wide, wide, across * wide, 1];
        self.rearrange(name, fifo, &[down, across, high, wide], &strides, fifo.view.len)
    }

    /// The reverse of [`tiled`](Self::tiled): from tiles to a row-major matrix.
    #[must_use]
    pub fn untiled<T: Typed>(
        &mut self,
        name: &str,
        fifo: Fifo<T>,
        columns: usize,
        tile: [usize; 2],
    ) -> Fifo<T> {
        let ([down, across], [high, wide]) = self.tiling(name, fifo.view.len, columns, tile);
        let strides = [high * across * wide, wide, high * wide, 1];
        self.rearrange(name, fifo, &[down, high, across, wide], &strides, fifo.view.len)
    }

    /// Takes `objects` of `fifo` at a time, and gives that block `times` over.
    #[must_use]
    pub fn repeat<T: Typed>(
        &mut self,
        name: &str,
        fifo: Fifo<T>,
        objects: usize,
        times: usize,
    ) -> Fifo<T> {
        let len = fifo.view.len;
        self.rearrange(name, fifo, &[times, objects, len], &[0, len, 1], len)
    }

    /// The same elements in the same order, as objects of `len`.
    #[must_use]
    pub fn resize<T: Typed>(&mut self, name: &str, fifo: Fifo<T>, len: usize) -> Fifo<T> {
        self.rearrange(name, fifo, &[common_multiple(fifo.view.len, len)], &[1], len)
    }

    /// A FIFO that gives `values` as objects of `len`, over and over. They are loaded with the
    /// design and stay on the array, in memory tiles where there are any. A round goes through
    /// them a whole number of times.
    ///
    /// [`Program::with_values`](crate::Program::with_values) gives them other values by `name`.
    #[must_use]
    pub fn weights<T: Typed>(&mut self, name: &str, values: &[T], len: usize) -> Fifo<T> {
        let movement = match !values.is_empty() && values.len().is_multiple_of(len) {
            true => Ok(Movement::Weights(values.as_bytes().into())),
            false => Err(format!("{} values are not one or more objects of {len}", values.len())),
        };
        self.moved(name, len, movement)
    }

    /// How many tiles a matrix has down and across, and their shape.
    fn tiling(
        &mut self,
        name: &str,
        len: usize,
        columns: usize,
        tile @ [high, wide]: [usize; 2],
    ) -> ([usize; 2], [usize; 2]) {
        let exactly = |a: usize, b: usize| a.checked_div(b).filter(|&n| n != 0 && n * b == a);
        let down = exactly(len, columns).and_then(|rows| exactly(rows, high));
        if let Some(counts) = down.zip(exactly(columns, wide)) {
            return (counts.into(), tile);
        }
        let cause =
            format!("{len} elements in rows of {columns} are not whole tiles of {high} x {wide}");
        self.refuse(name, cause);
        ([1; 2], [1; 2])
    }

    fn moved<T: Typed>(
        &mut self,
        name: &str,
        len: usize,
        from: Result<Movement, String>,
    ) -> Fifo<T> {
        let fifo = self.fifo(name, len);
        match from {
            Ok(movement) => self.movements.push((fifo.view.fifo, movement)),
            Err(cause) => self.refuse(name, cause),
        }
        fifo
    }
}

/// The least that both divide.
pub(super) fn common_multiple(a: usize, b: usize) -> usize {
    let common = super::rates::gcd(a as u64, b as u64).max(1) as usize;
    (a / common).saturating_mul(b)
}
