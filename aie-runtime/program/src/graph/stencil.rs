//! Stencils: a row with its neighbours on both sides, and what lies past an image's edges.

use super::{Fifo, Graph};
use crate::Typed;

/// What a stencil sees before the first row of an image, and after its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Edge {
    /// Rows of zeros.
    Zeros,
    /// The nearest row, again and again.
    Repeat,
}

/// A window that is centred on the firing's own object, within images of so many objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stencil {
    pub(super) radius: u32,
    pub(super) rows: u32,
    pub(super) edge: Edge,
}

impl Stencil {
    /// How many rows of its own image `firing` sees before its own, and after it.
    pub(super) fn reach(self, firing: u64) -> [u32; 2] {
        let row = (firing % u64::from(self.rows)) as u32;
        [row, self.rows - 1 - row].map(|rows| rows.min(self.radius))
    }

    /// How many firings `objects` are enough for.
    pub(super) fn firings(self, objects: u64) -> u64 {
        objects - (objects % u64::from(self.rows)).min(self.radius.into())
    }
}

impl Graph {
    /// Cuts each object of `fifo`, an image with rows of `columns`, into `parts` of equal height.
    /// Each also has the `radius` rows above it and below it.
    ///
    /// A part that reaches past a repeated edge is a [`join`](Self::join), and must have a reader.
    #[must_use]
    pub fn split_stencil<T: Typed>(
        &mut self,
        fifo: Fifo<T>,
        parts: usize,
        [columns, radius]: [usize; 2],
        edge: Edge,
    ) -> Vec<Fifo<T>> {
        let (len, overlap) = (fifo.view.len, columns.saturating_mul(radius));
        let mut split = self.split_overlapping(fifo, parts, overlap);
        if self.mistake.is_some() || split.is_empty() {
            return split;
        }
        let share = len / parts;
        if !share.is_multiple_of(columns) || overlap > len {
            let cause = format!(
                "its {len} elements are not {parts} parts of whole rows of {columns}, and at least {radius} rows in all"
            );
            self.refuse_fifo(fifo.view.fifo, cause);
            return split;
        }
        for (n, part) in split.iter_mut().enumerate().filter(|_| edge == Edge::Repeat) {
            let (start, end) = (n * share, (n + 1) * share);
            let [above, below] = [start, len - end].map(|it| overlap.saturating_sub(it) / columns);
            if above + below != 0 {
                let mut pieces = vec![self.part(fifo, 0..columns); above];
                pieces.push(self.part(fifo, start.saturating_sub(overlap)..len.min(end + overlap)));
                pieces.extend(vec![self.part(fifo, len - columns..len); below]);
                let name = format!("{}.edge{}", self.fifos[fifo.view.fifo].name, self.fifos.len());
                *part = self.join(&name, &pieces);
            }
        }
        split
    }
}
