//! Vectors in arrays and slices.

use std::iter::Copied;
use std::slice::{Iter, IterMut};

use zerocopy::{FromBytes, IntoBytes};

use super::Vector;
use crate::Lane;

/// Reads and writes an array or a slice as vectors.
///
/// A vector may start at any element. It is fastest at a multiple of its own length.
pub trait Vectors<T: Lane> {
    /// All elements, `N` at a time. The length must be a multiple of `N`.
    fn vectors<const N: usize>(&self) -> Copied<Iter<'_, Vector<T, N>>>;

    /// The same, to be written.
    fn vectors_mut<const N: usize>(&mut self) -> IterMut<'_, Vector<T, N>>;

    /// The `N` elements from `start` on.
    fn load<const N: usize>(&self, start: usize) -> Vector<T, N>;

    /// Writes the `N` elements from `start` on.
    fn store<const N: usize>(&mut self, start: usize, vector: Vector<T, N>);
}

impl<T: Lane> Vectors<T> for [T] {
    #[track_caller]
    fn vectors<const N: usize>(&self) -> Copied<Iter<'_, Vector<T, N>>> {
        match <[Vector<T, N>]>::ref_from_bytes(self.as_bytes()) {
            Ok(vectors) => vectors.iter().copied(),
            Err(_) => ragged(self.len(), N),
        }
    }

    #[track_caller]
    fn vectors_mut<const N: usize>(&mut self) -> IterMut<'_, Vector<T, N>> {
        let len = self.len();
        match <[Vector<T, N>]>::mut_from_bytes(self.as_mut_bytes()) {
            Ok(vectors) => vectors.iter_mut(),
            Err(_) => ragged(len, N),
        }
    }

    #[track_caller]
    fn load<const N: usize>(&self, start: usize) -> Vector<T, N> {
        let lanes = &self[start..][..N];
        Vector::from_fn(|i| lanes[i])
    }

    #[track_caller]
    fn store<const N: usize>(&mut self, start: usize, vector: Vector<T, N>) {
        self[start..][..N].copy_from_slice(&vector.0);
    }
}

#[track_caller]
fn ragged(len: usize, lanes: usize) -> ! {
    panic!("a length of {len} is not a multiple of {lanes} lanes")
}
