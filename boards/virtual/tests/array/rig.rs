//! A platform with some DRAM, behind the HAL's drivers.

use std::cell::{RefCell, RefMut};

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::{
    Array, ChannelId, ChannelStatus, Chip, Description, Descriptor, Generation, Port, Tile,
};
use aie_hal::{Bytes, Col, DeviceAddr, RegAddr, Row, TileId};
use aie_virtual::Cause;
use aie_virtual::internal::Platform;

pub(crate) const DRAM: u64 = 0x8_0000_0000;
pub(crate) const DRAM_SIZE: usize = 1 << 20;
/// Where [`Rig::send`] and [`Rig::expect`] keep their data.
const INPUT: usize = 0;
pub(crate) const OUTPUT: usize = DRAM_SIZE / 2;

pub(crate) const S2MM: ChannelId = ChannelId::s2mm(0);
pub(crate) const MM2S: ChannelId = ChannelId::mm2s(0);

pub(crate) const fn at(col: u8, row: u8) -> TileId {
    TileId::new(Col(col), Row(row))
}

/// Words that differ from each other and from those of another seed.
pub(crate) fn data(seed: u32, words: usize) -> Vec<u32> {
    (1..=words as u32).map(|n| (n + (seed << 20)).wrapping_mul(0x9E37_79B1)).collect()
}

pub(crate) fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(crate) fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

pub(crate) fn local(offset: u64, words: usize) -> Descriptor {
    Descriptor::local(Bytes(offset), Bytes(4 * words as u64))
}

pub(crate) fn external(offset: usize, words: usize) -> Descriptor {
    Descriptor::external(DeviceAddr(DRAM + offset as u64), Bytes(4 * words as u64))
}

/// Writes a descriptor of either kind.
#[allow(unsafe_code)]
pub(crate) fn describe(tile: Tile<'_, impl Chip, impl Bus>, slot: u8, descriptor: Descriptor) {
    let slot = tile.slot(slot).unwrap();
    match tile.kind().is_shim() {
        // SAFETY: the model's DMA reaches only the memory that is lent to it for a run.
        true => unsafe { slot.write_external(&descriptor) }.unwrap(),
        false => slot.write(&descriptor).unwrap(),
    }
}

/// Its shims block bus errors, as after the firmware's boot.
pub(crate) fn vck5000_without_bus_errors() -> Platform {
    let (mut platform, chip) = (Platform::vck5000(), Description::XCVC1902);
    let npi = platform.npi().start;
    let set_open = |platform: &mut Platform, open| {
        for (offset, value) in [(0xC, 0xF9E8_D7C6), (0x200, open), (0xC, 0)] {
            platform.write(DeviceAddr(npi + offset), value).unwrap();
        }
    };
    set_open(&mut platform, 1);
    for shim in chip.shim_dma_columns().map(TileId::shim) {
        platform.array_write(chip.address(shim, 0x1_E020).unwrap(), 0b1100).unwrap();
    }
    set_open(&mut platform, 0);
    platform
}

pub(crate) struct Registers(RefCell<Platform>);

impl Bus for Registers {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.0.borrow_mut().array_write(address, value)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Registers {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.0.borrow_mut().array_read(address)
    }
}

pub(crate) struct Rig {
    pub(crate) array: Array<&'static Description, Registers>,
    dram: RefCell<Vec<u8>>,
}

impl Rig {
    pub(crate) fn vck5000() -> Self {
        Self::new(Description::XCVC1902, vck5000_without_bus_errors())
    }

    pub(crate) fn npu1() -> Self {
        Self::new(Description::NPU1, Platform::npu1())
    }

    pub(crate) fn new(chip: &'static Description, platform: Platform) -> Self {
        Self {
            array: Array::new(chip, Registers(platform.into())),
            dram: vec![0; DRAM_SIZE].into(),
        }
    }

    pub(crate) fn platform(&self) -> RefMut<'_, Platform> {
        self.array.bus().0.borrow_mut()
    }

    pub(crate) fn tile(&self, id: TileId) -> Tile<'_, &'static Description, Registers> {
        self.array.tile(id).unwrap()
    }

    pub(crate) fn peek(&self, tile: TileId, offset: u32) -> u32 {
        self.platform().array_read(self.array.description().address(tile, offset).unwrap()).unwrap()
    }

    pub(crate) fn poke(&self, tile: TileId, offset: u32, value: u32) {
        let address = self.array.description().address(tile, offset).unwrap();
        self.platform().array_write(address, value).unwrap();
    }

    pub(crate) fn run_once(&self) -> bool {
        self.platform().run(&(DeviceAddr(DRAM), View::from_mut(&mut self.dram.borrow_mut())))
    }

    /// Runs until nothing moves.
    pub(crate) fn settle(&self) {
        assert!((0..1000).any(|_| !self.run_once()), "the array never came to rest");
    }

    pub(crate) fn causes(&self) -> Vec<(Option<TileId>, Cause)> {
        self.platform().incidents().iter().map(|i| (i.tile, i.cause.clone())).collect()
    }

    pub(crate) fn write_dram(&self, offset: usize, words: &[u32]) {
        self.dram.borrow_mut()[offset..][..4 * words.len()].copy_from_slice(&to_bytes(words));
    }

    pub(crate) fn read_dram(&self, offset: usize, words: usize) -> Vec<u32> {
        to_words(&self.dram.borrow()[offset..][..4 * words])
    }

    pub(crate) fn write_memory(&self, tile: TileId, offset: u64, words: &[u32]) {
        self.tile(tile).data_memory().unwrap().write_words(Bytes(offset), words).unwrap();
    }

    pub(crate) fn read_memory(&self, tile: TileId, offset: u64, count: usize) -> Vec<u32> {
        let mut words = vec![0; count];
        self.tile(tile).data_memory().unwrap().read_words(Bytes(offset), &mut words).unwrap();
        words
    }

    pub(crate) fn describe(&self, tile: TileId, slot: u8, descriptor: Descriptor) {
        describe(self.tile(tile), slot, descriptor);
    }

    /// Writes a descriptor and starts a channel on it.
    pub(crate) fn start(&self, tile: TileId, id: ChannelId, slot: u8, descriptor: Descriptor) {
        self.describe(tile, slot, descriptor);
        let channel = self.tile(tile).channel(id).unwrap();
        channel.push_unchecked(slot).unwrap();
        if self.array.description().generation() == Generation::Aie1 {
            channel.enable().unwrap();
        }
    }

    pub(crate) fn status(&self, tile: TileId, id: ChannelId) -> ChannelStatus {
        self.tile(tile).channel(id).unwrap().status().unwrap()
    }

    pub(crate) fn owed(&self, tile: TileId, id: ChannelId) -> u64 {
        self.platform().words_owed(tile, id).unwrap().0
    }

    pub(crate) fn connect(&self, tile: TileId, slave: Port, master: Port) {
        self.tile(tile).switch().connect(slave, master).unwrap();
    }

    /// Routes the shim's MM2S 0 up its column to `master` of `tile`.
    pub(crate) fn route_up(&self, tile: TileId, master: Port) {
        let mut slave = self.array.shim(tile.col).unwrap().link_dma(MM2S).unwrap();
        for row in 0..tile.row.0 {
            self.connect(at(tile.col.0, row), slave, Port::north(0));
            slave = Port::south(0);
        }
        self.connect(tile, slave, master);
    }

    /// Routes `slave` of `tile` down its column to the shim's S2MM 0.
    pub(crate) fn route_down(&self, tile: TileId, mut slave: Port) {
        for row in (1..=tile.row.0).rev() {
            self.connect(at(tile.col.0, row), slave, Port::south(0));
            slave = Port::north(0);
        }
        let master = self.array.shim(tile.col).unwrap().link_dma(S2MM).unwrap();
        self.connect(TileId::shim(tile.col), slave, master);
    }

    /// Starts a shim's MM2S 0 on `words`.
    pub(crate) fn send(&self, col: u8, words: &[u32]) {
        self.write_dram(INPUT, words);
        self.start(at(col, 0), MM2S, 1, external(INPUT, words.len()));
    }

    /// Starts a shim's S2MM 0, for [`received`](Self::received) to look at.
    pub(crate) fn expect(&self, col: u8, words: usize) {
        self.start(at(col, 0), S2MM, 2, external(OUTPUT, words));
    }

    pub(crate) fn received(&self, words: usize) -> Vec<u32> {
        self.settle();
        self.read_dram(OUTPUT, words)
    }

    /// Has an AIE1 tile's DMA pass S2MM 0 on to MM2S 0 through two buffers.
    pub(crate) fn ping_pong(&self, tile: TileId, words: usize) {
        let buffer = |n: u8| local(0x4000 * u64::from(n), words);
        let fill = |n: u8| buffer(n).acquiring(n, 0).releasing(n, 1).then(1 - n);
        let drain = |n: u8| buffer(n).acquiring(n, 1).releasing(n, 0).then(3 - n);
        self.describe(tile, 1, fill(1));
        self.describe(tile, 3, drain(1));
        self.start(tile, S2MM, 0, fill(0));
        self.start(tile, MM2S, 2, drain(0));
    }
}
