//! A bus of plain registers that remembers its accesses.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{Array, Chip};
use aie_hal::wait::{Expired, Wait};
use aie_hal::{Col, RegAddr, Row, TileId};

#[derive(Default)]
pub(crate) struct Registers {
    values: RefCell<HashMap<RegAddr, u32>>,
    pub(crate) reads: RefCell<Vec<RegAddr>>,
    pub(crate) writes: RefCell<Vec<(RegAddr, u32)>>,
    pub(crate) block_reads: Cell<usize>,
}

pub(crate) fn array<C: Chip>(chip: C) -> Array<C, Registers> {
    Array::new(chip, Registers::default())
}

pub(crate) fn at(col: u8, row: u8) -> TileId {
    TileId::new(Col(col), Row(row))
}

/// Changes a register as the hardware would.
pub(crate) fn set(array: &Array<impl Chip, Registers>, tile: TileId, offset: u32, value: u32) {
    let address = array.description().address(tile, offset).unwrap();
    array.bus().values.borrow_mut().insert(address, value);
}

/// The values written to one register, oldest first.
pub(crate) fn written(array: &Array<impl Chip, Registers>, tile: TileId, offset: u32) -> Vec<u32> {
    let address = array.description().address(tile, offset).unwrap();
    let writes = array.bus().writes.borrow();
    writes.iter().filter(|write| write.0 == address).map(|write| write.1).collect()
}

/// A wait that lets the hardware act in each pause, for as long as that returns true.
pub(crate) struct Meanwhile<F>(pub(crate) F);

impl<F: FnMut() -> bool> Wait for Meanwhile<F> {
    fn pause(&mut self) -> Result<(), Expired> {
        if (self.0)() { Ok(()) } else { Err(Expired) }
    }
}

impl Bus for Registers {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.writes.borrow_mut().push((address, value));
        self.values.borrow_mut().insert(address, value);
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Registers {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.reads.borrow_mut().push(address);
        Ok(self.values.borrow().get(&address).copied().unwrap_or(0))
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.block_reads.set(self.block_reads.get() + 1);
        for (address, value) in (address.0..).step_by(4).zip(values) {
            *value = self.read(RegAddr(address))?;
        }
        Ok(())
    }
}
