//! Transposes, as modes of `vshuffle`.
//!
//! A transpose rotates the bits of each item's index. Interleaving the two halves of a vector
//! rotates them by one, and taking every second item rotates them back, so those two make any.

use aie_kernel::ir::lane;

use super::emitter::Emitter;
use super::vector::{Form, Vector};
use crate::machine::Reg;
use crate::target::{HALF_BYTES, VECTOR_BYTES};

/// Transposes with a mode of their own: the bytes of an item, the rows, the columns and the mode.
const MODES: [[u32; 4]; 12] = [
    [2, 16, 4, 24],
    [2, 4, 16, 26],
    [4, 8, 4, 30],
    [4, 4, 8, 32],
    [2, 8, 4, 28],
    [2, 4, 8, 29],
    [4, 4, 4, 34],
    [1, 8, 8, 35],
    [1, 16, 4, 36],
    [1, 4, 16, 37],
    [2, 16, 2, 44],
    [2, 2, 16, 45],
];

impl Vector {
    /// Its transpose as a matrix of so many rows, whose items are `group` lanes each.
    pub(super) fn transposed(&self, rows: u32, group: u32) -> Self {
        let (columns, item) = (self.ty.lanes / group / rows, group * self.element().bytes());
        let mode = MODES.iter().find(|it| it[..3] == [item, rows, columns]);
        let steps = match (&self.form, mode) {
            _ if rows == 1 || columns == 1 || self.is_uniform() => return self.clone(),
            (Form::Undefined, _) => return self.clone(),
            (Form::Transposed(original, shape, _), _) if *shape == [columns, item] => {
                return original.clone();
            }
            (Form::Constant(lanes), _) => {
                let [rows, columns, group] = [rows, columns, group].map(|it| it as usize);
                let lanes =
                    (0..lanes.len()).map(|it| lanes[lane::transposed(it, rows, columns, group)]);
                return Self::new(self.ty, Form::Constant(lanes.collect()));
            }
            _ if item >= HALF_BYTES => {
                let item = |at: u32| self.slice((at % rows * columns + at / rows) * group, group);
                Self::joined(&(0..rows * columns).map(item).collect::<Vec<_>>())
            }
            (_, Some(mode)) if rows.min(columns) > 2 => {
                Self::new(self.ty, Form::Shuffled(self.clone(), mode[3]))
            }
            _ if rows <= columns => (0..rows.ilog2()).fold(self.clone(), |it, _| {
                let [a, b] = it.halves();
                Self::new(self.ty, Form::Zip(a, b, item))
            }),
            _ => (0..columns.ilog2()).fold(self.clone(), |it, _| {
                it.every_second(item, false).concat(&it.every_second(item, true))
            }),
        };
        Self::new(self.ty, Form::Transposed(self.clone(), [rows, item], steps))
    }

    /// The items of so many bytes with an even index, or an odd one.
    pub(super) fn every_second(&self, item: u32, is_odd: bool) -> Self {
        Self::new(self.ty.with_lanes(self.ty.lanes / 2), Form::Unzip(self.clone(), item, is_odd))
    }
}

impl Emitter {
    /// The register of a shuffled vector that starts at byte `start`.
    pub(super) fn shuffled_window(&self, vector: &Vector, start: u32) -> Reg {
        let window = |vector: &Vector, start| self.window(vector, start, VECTOR_BYTES);
        let pair = |vector: &Vector, start| {
            let second =
                if start + VECTOR_BYTES < vector.bytes() { start + VECTOR_BYTES } else { start };
            [window(vector, start), window(vector, second)]
        };
        let (register, is_second) =
            (start / VECTOR_BYTES / 2 * VECTOR_BYTES, start / VECTOR_BYTES % 2);
        let ([a, b], mode) = match &vector.form {
            Form::Zip(a, b, item) => {
                ([window(a, register), window(b, register)], 20 - 2 * item.ilog2() + is_second)
            }
            Form::Unzip(whole, item, is_odd) => {
                (pair(whole, 2 * start), 2 * item.ilog2() + u32::from(*is_odd))
            }
            Form::Shuffled(whole, mode) => (pair(whole, 0), mode + is_second),
            _ => return window(vector, start),
        };
        self.shuffle(a, b, mode)
    }
}
