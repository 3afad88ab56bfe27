//! A loaded design's symbols, and its variables by name.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;

use aie_hal::{Bytes, TileId};
use aie_program::{Symbol, SymbolKind, Typed};
use zerocopy::IntoBytes;

use super::Design;
use crate::error::{Error, Result};

/// A global, buffer or parameter of a loaded design, as an array of `T`. Offsets count elements.
///
/// A write takes effect after the jobs submitted before it, and before all later ones. A read waits
/// for nothing: it shows what the cores have done so far, under the writes that are yet to be made.
///
/// ```
/// use aie_runtime::hal::tile::Description;
/// use aie_runtime::{Bytes, Col, Device, Program, Row, TileId};
///
/// // A graph's parameters and a module's variables are reached in the same way.
/// let mut builder = Program::builder(Description::XCVC1902);
/// builder.buffer::<i32>("taps", TileId::new(Col(2), Row(1)), Bytes(0), 4)?;
/// let design = Device::open("virtual:vck5000")?.load(&builder.build()?)?;
///
/// let taps = design.global::<i32>("taps")?;
/// taps.write(1, &[5, 6])?;
/// assert_eq!(taps.to_vec()?, [0, 5, 6, 0]);
/// # Ok::<(), aie_runtime::Error>(())
/// ```
#[derive(Debug)]
pub struct Global<'d, T> {
    design: &'d Design,
    /// One symbol, or each copy of a parameter.
    copies: Vec<&'d Symbol>,
    element: PhantomData<T>,
}

impl Design {
    /// Its kernels, globals, buffers and stacks, in the tiles that they were loaded to.
    pub fn symbols(&self) -> &[Symbol] {
        &self.config.symbols
    }

    /// The symbol called `name`. Where several tiles have one, write `NAME@COL.ROW`.
    ///
    /// # Errors
    /// [`Error::Program`](crate::Error::Program) if no symbol has that name, or if several do. It
    /// lists the names that would work.
    pub fn symbol(&self, name: &str) -> Result<&Symbol> {
        Ok(self.config.symbol(name)?[0])
    }

    /// The variable called `name`, which must hold at least one `T` and not be declared otherwise.
    ///
    /// # Errors
    /// As [`symbol`](Self::symbol), or if the variable has another type or is smaller than a `T`.
    pub fn global<T: Typed>(&self, name: &str) -> Result<Global<'_, T>> {
        let copies = self.config.symbol(name)?;
        copies[0].locate(Some(T::TYPE), 0, size_of::<T>() as u64)?;
        Ok(Global { design: self, copies, element: PhantomData })
    }
}

impl<T: Typed> Global<'_, T> {
    /// How many elements it holds.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.copies[0].size.0 as usize / size_of::<T>()
    }

    /// Fills `values` with the elements from `offset` on.
    ///
    /// # Errors
    /// [`Error::Program`](crate::Error::Program) if the elements pass the variable's end. It also
    /// fails on `xdna`, which cannot read the tiles.
    pub fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let (symbol, array) = (self.copies[0], self.design.device().array());
        // Asked first: a write that is made in between is then in both.
        let unmade = self.design.scheduler().unmade_writes(self.design.id)?;
        for (home, start, range) in locate(symbol, offset, values)? {
            let bytes = &mut values.as_mut_bytes()[range];
            array.tile(home)?.data_memory()?.read(start, bytes)?;
            for ((_, offset), written) in unmade.iter().filter(|((tile, _), _)| *tile == home) {
                for (place, &byte) in (offset.0..).zip(written.iter()) {
                    let index = place.checked_sub(start.0).map(|index| index as usize);
                    index
                        .and_then(|index| bytes.get_mut(index))
                        .into_iter()
                        .for_each(|it| *it = byte);
                }
            }
        }
        Ok(())
    }

    /// Stores `values` from element `offset` on, in order with the design's jobs and without waiting
    /// for them. They stay when a failed job has the design loaded again, but not through
    /// [`Design::reload`].
    ///
    /// # Errors
    /// [`Error::Invalid`] if the design is not a graph and may still hold the data of a job that
    /// only sent, since nothing tells how far that has got. The same for a graph's weights.
    pub fn write(&self, offset: usize, values: &[T]) -> Result<()> {
        if let Symbol { name, kind: SymbolKind::Weights, .. } = self.copies[0] {
            return Err(Error::Invalid(format!(
                "the weights `{name}` are on their way to the kernels before any job asks for them; \
                 give `Design::replace` the program from `Program::with_values`"
            )));
        }
        // A parameter that is larger than a tile's memory has several pieces in each copy.
        let mut places: BTreeMap<_, Vec<(TileId, Bytes)>> = BTreeMap::new();
        for symbol in &self.copies {
            for (tile, offset, range) in locate(symbol, offset, values)? {
                places.entry((range.start, range.end)).or_default().push((tile, offset));
            }
        }
        let (design, name) = (self.design, &self.copies[0].name);
        places.into_iter().try_for_each(|((start, end), places)| {
            design.scheduler().write(design.id, name, &places, &values.as_bytes()[start..end])
        })
    }

    /// Its first element.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn get(&self) -> Result<T> {
        let mut value = [T::new_zeroed()];
        self.read(0, &mut value).map(|()| value[0])
    }

    /// Stores its first element.
    ///
    /// # Errors
    /// As [`write`](Self::write).
    pub fn set(&self, value: T) -> Result<()> {
        self.write(0, &[value])
    }

    /// All its elements.
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::new_zeroed(); self.len()];
        self.read(0, &mut values).map(|()| values)
    }
}

fn locate<T: Typed>(
    symbol: &Symbol,
    offset: usize,
    values: &[T],
) -> Result<Vec<(TileId, Bytes, Range<usize>)>> {
    let start = (offset as u64).saturating_mul(size_of::<T>() as u64);
    Ok(symbol.locate(Some(T::TYPE), start, size_of_val(values) as u64)?)
}
