//! The registers that hold one descriptor.

use super::encode::{Registers, encode};
use super::{Address, Axi, Descriptor};
use crate::bus::{Bus, ReadBus};
use crate::tile::layout::{DmaLayout, TileLayout};
use crate::tile::{Chip, Error, Field, Tile, TileKind};
use crate::{Bytes, DeviceAddr};

handle! {
    /// One of a tile's places for a [`Descriptor`]. All its channels share them.
    Slot { dma: &'static DmaLayout, index: u8 } shows index
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// Descriptor slot `index` of this tile.
    #[inline(always)]
    pub fn slot(self, index: u8) -> Result<Slot<'a, C, B>, Error> {
        self.with_layout(
            #[inline(always)]
            |_, layout| {
                let dma = self.check().has(Field::Dma, layout.dma)?;
                self.check().index(Field::Descriptor, index, dma.descriptors)?;
                Ok(Slot { tile: self, dma, index })
            },
        )
    }
}

impl<C: Chip, B: Bus> Slot<'_, C, B> {
    /// The slot's number, by which tasks and other descriptors name it.
    #[inline]
    pub fn index(self) -> u8 {
        self.index
    }

    /// Checks a [local](Descriptor::local) descriptor and writes all its words, in a core tile or
    /// a memory tile. No channel should be using the slot.
    ///
    /// This is inlined so that unused features cost nothing. To save space where there are many
    /// calls, wrap it in a function of your own.
    #[inline(always)]
    pub fn write(self, descriptor: &Descriptor) -> Result<(), Error> {
        let (check, tiles) = (self.tile.check(), self.tile.architecture());
        check.supports(Field::LocalAddress, !self.tile.kind().is_shim())?;
        check.supports(Field::ExternalAddress, matches!(descriptor.address, Address::Local(_)))?;
        // Each arm sees one constant layout.
        match (self.tile.kind(), tiles.memory_tile) {
            (TileKind::Memory, Some(layout)) => {
                self.store(layout, descriptor, Field::LocalAddress, None)
            }
            _ => self.store(tiles.core_tile, descriptor, Field::LocalAddress, None),
        }
    }

    /// Checks an [external](Descriptor::external) descriptor and writes all its words, in a shim.
    ///
    /// # Safety
    /// Whenever a channel runs the descriptor, every address that it reaches must be memory which
    /// that channel may read (MM2S) or overwrite (S2MM), and which no Rust reference covers.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn write_external(self, descriptor: &Descriptor) -> Result<(), Error> {
        let check = self.tile.check();
        check.supports(Field::ExternalAddress, self.tile.kind().is_shim())?;
        check.supports(Field::LocalAddress, matches!(descriptor.address, Address::External(_)))?;
        self.store(self.tile.architecture().shim_noc, descriptor, Field::ExternalAddress, None)
    }

    /// As [`write_external`](Self::write_external) for a plain row of memory, which may start on
    /// any word. AMD's driver asks an AIE1 shim for 16 bytes, but AMD's hosts do not all keep to
    /// that, and a command processor has to serve them.
    ///
    /// # Safety
    /// As for [`write_external`](Self::write_external).
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn write_row(self, start: DeviceAddr, length: Bytes, axi: Axi) -> Result<(), Error> {
        self.tile.check().supports(Field::ExternalAddress, self.tile.kind().is_shim())?;
        let row = Descriptor::external(start, length).with_axi(axi);
        self.store(self.tile.architecture().shim_noc, &row, Field::ExternalAddress, Some(4))
    }

    /// Marks the slot as not valid with one store, which also clears the fields beside that bit.
    #[inline]
    pub fn invalidate(self) -> Result<(), Error> {
        let word = u32::from(self.dma.descriptor.valid.word);
        self.tile.write(self.dma.descriptor_offset(self.index) + 4 * word, 0)
    }

    /// Sets all the slot's registers to zero, as a reset does.
    #[inline]
    pub fn clear(self) -> Result<(), Error> {
        let zeros = &Registers::default()[..self.dma.descriptor.words.into()];
        self.tile.write_block(self.dma.descriptor_offset(self.index), zeros)
    }

    #[inline(always)]
    fn store(
        self,
        tile: &TileLayout,
        descriptor: &Descriptor,
        address: Field,
        alignment: Option<u32>,
    ) -> Result<(), Error> {
        let dma = self.tile.check().has(Field::Dma, tile.dma)?;
        let alignment = alignment.unwrap_or(dma.descriptor.alignment);
        let words = encode(self.tile.check(), dma, descriptor, address, alignment)?;
        let words = &words[..dma.descriptor.words.into()];
        self.tile.write_block(dma.descriptor_offset(self.index), words)
    }
}

impl<C: Chip, B: ReadBus> Slot<'_, C, B> {
    /// The descriptor that the slot holds.
    pub fn read(self) -> Result<Descriptor, Error> {
        let words = &mut Registers::default()[..self.dma.descriptor.words.into()];
        self.tile.read_block(self.dma.descriptor_offset(self.index), words)?;
        Ok(self.dma.descriptor.decode(words))
    }
}
