//! A loaded design's symbols, and its variables by name.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use aie_hal::{Bytes, TileId};
use zerocopy::IntoBytes;

use super::Design;
use crate::Result;
use crate::sync::lock;
use aie_program::internal::Config;
use aie_program::{Symbol, Typed};

/// Every byte that the host has written by name, by tile and offset.
#[derive(Default)]
pub(super) struct Written(BTreeMap<TileId, Vec<Option<u8>>>);

impl Written {
    fn note(&mut self, tile: TileId, offset: Bytes, bytes: &[u8]) {
        let (memory, start) = (self.0.entry(tile).or_default(), offset.0 as usize);
        memory.resize(memory.len().max(start + bytes.len()), None);
        memory[start..].iter_mut().zip(bytes).for_each(|(place, &byte)| *place = Some(byte));
    }

    /// `config`, with these bytes as first values.
    pub(super) fn onto(&self, config: &Config) -> Config {
        let mut config = config.clone();
        for (&tile, memory) in &self.0 {
            let mut offset = 0;
            for run in memory.chunk_by(|a, b| a.is_some() == b.is_some()) {
                config.preset(
                    tile,
                    Bytes(offset),
                    &run.iter().flatten().copied().collect::<Vec<_>>(),
                );
                offset += run.len() as u64;
            }
        }
        config
    }
}

/// A global, buffer or parameter of a loaded design, as an array of `T`. Offsets count elements.
///
/// Nothing orders an access against the cores: use it between jobs, or with the cores stopped.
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
    pub fn symbol(&self, name: &str) -> Result<&Symbol> {
        Ok(self.config.symbol(name)?[0])
    }

    /// The variable called `name`, which must hold at least one `T` and not be declared otherwise.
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
    pub fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let (symbol, array) = (self.copies[0], self.design.device().array());
        let start = locate(symbol, offset, values)?;
        Ok(array.tile(symbol.tile)?.data_memory()?.read(start, values.as_mut_bytes())?)
    }

    /// Stores `values` from element `offset` on. They stay when a failed job has the design loaded
    /// again, but not through [`Design::reload`].
    pub fn write(&self, offset: usize, values: &[T]) -> Result<()> {
        let place = |symbol: &&Symbol| Ok((symbol.tile, locate(symbol, offset, values)?));
        let places: Vec<(TileId, Bytes)> = self.copies.iter().map(place).collect::<Result<_>>()?;
        let mut written = lock(&self.design.written);
        self.design.device().configure(|array| {
            places.iter().try_for_each(|&(tile, start)| {
                Ok(array.tile(tile)?.data_memory()?.write(start, values.as_bytes())?)
            })
        })?;
        places.into_iter().for_each(|(tile, start)| written.note(tile, start, values.as_bytes()));
        Ok(())
    }

    /// Its first element.
    pub fn get(&self) -> Result<T> {
        let mut value = [T::new_zeroed()];
        self.read(0, &mut value).map(|()| value[0])
    }

    /// Stores its first element.
    pub fn set(&self, value: T) -> Result<()> {
        self.write(0, &[value])
    }

    /// All its elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = vec![T::new_zeroed(); self.len()];
        self.read(0, &mut values).map(|()| values)
    }
}

fn locate<T: Typed>(symbol: &Symbol, offset: usize, values: &[T]) -> Result<Bytes> {
    let start = (offset as u64).saturating_mul(size_of::<T>() as u64);
    Ok(symbol.locate(Some(T::TYPE), start, size_of_val(values) as u64)?)
}
