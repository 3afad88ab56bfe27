//! The matrices that examples read, compute and write.

use std::path::Path;

use aie_runtime::Tensor;
use anyhow::{Result, bail};

use crate::random_numbers;

/// A two-dimensional array of `i32`.
#[derive(Debug, PartialEq, Eq)]
pub struct Matrix {
    /// How many rows it has.
    pub rows: usize,
    /// How many columns.
    pub columns: usize,
    /// Its elements, row by row.
    pub values: Vec<i32>,
}

impl Matrix {
    /// A matrix of small random numbers.
    pub fn random(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: random_numbers(rows * columns, 1000) }
    }

    /// The matrix whose elements `element` gives by row and column.
    pub fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> i32) -> Self {
        let values = (0..rows * columns).map(|n| element(n / columns, n % columns)).collect();
        Self { rows, columns, values }
    }

    /// Reads a NumPy file.
    pub fn open(path: &Path) -> Result<Self> {
        let tensor = Tensor::open(path)?;
        match (tensor.shape().dimensions(), tensor.to_vec()) {
            (&[rows @ 1..=usize::MAX, columns @ 1..=usize::MAX], Ok(values)) => {
                Ok(Self { rows, columns, values })
            }
            _ => bail!(
                "{} is {}, not a matrix of i32 (`numpy.int32`)",
                path.display(),
                tensor.shape()
            ),
        }
    }

    /// Writes a NumPy file.
    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(Tensor::new(&self.values, &[self.rows, self.columns])?.save(path)?)
    }

    /// One element, or 0 outside the matrix.
    pub fn at(&self, row: usize, column: usize) -> i32 {
        if row < self.rows && column < self.columns {
            self.values[row * self.columns + column]
        } else {
            0
        }
    }
}
