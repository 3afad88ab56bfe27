//! The HAL's owned transfers against the array model, with no firmware in between.
#![allow(unsafe_code)]

use std::cell::RefCell;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::{Buffer, FixedTable, MappedPool, Pool, View};
use aie_hal::tile::{Array, ChannelId, Description, DmaBuffer, Error, Npi, Resources, Transfers};
use aie_hal::wait::{Expired, Wait};
use aie_hal::{Col, DeviceAddr, RegAddr, TileId};
use aie_virtual::internal::Platform;

type Memory = &'static MappedPool<'static, FixedTable<32>>;

const DRAM: DeviceAddr = DeviceAddr(0x8_0000_0000);
const NPI: u64 = 0xf70a_0000;
const SHIM: TileId = TileId::shim(Col(2));
const SEND: ChannelId = ChannelId::mm2s(0);
const RECEIVE: ChannelId = ChannelId::s2mm(1);
const WORDS: usize = 256;

/// A platform that runs only while someone waits.
struct Machine {
    platform: RefCell<Platform>,
    dram: View<'static>,
    pool: Memory,
}

impl Machine {
    fn new(platform: Platform) -> Self {
        let bytes = vec![0; 1 << 16].leak();
        let aligned = bytes.as_ptr().align_offset(64);
        let dram = View::from_mut(&mut bytes[aligned..]);
        Self { platform: platform.into(), dram, pool: Box::leak(Box::new(MappedPool::new(dram))) }
    }

    fn buffer(&self, words: &[u32]) -> DmaBuffer<u32, Memory> {
        let buffer = Buffer::from_slice(self.pool, words).unwrap();
        let offset = buffer.host_address().offset_from(self.dram.address()).unwrap();
        // SAFETY: the platform is given `dram`, which holds the pool, at `DRAM`.
        unsafe { DmaBuffer::at(buffer, DRAM.checked_add(offset).unwrap()) }
    }
}

impl Bus for Machine {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.platform.borrow_mut().array_write(address, value)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Machine {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.platform.borrow_mut().array_read(address)
    }
}

impl Npi for Machine {
    fn write_npi(&self, offset: u32, value: u32) {
        self.platform.borrow_mut().write(DeviceAddr(NPI + u64::from(offset)), value).unwrap();
    }

    fn read_npi(&self, offset: u32) -> u32 {
        self.platform.borrow_mut().read(DeviceAddr(NPI + u64::from(offset))).unwrap()
    }
}

impl Wait for &Machine {
    fn pause(&mut self) -> Result<(), Expired> {
        if self.platform.borrow_mut().run(&(DRAM, self.dram)) { Ok(()) } else { Err(Expired) }
    }
}

fn block(number: u32) -> [u32; WORDS] {
    std::array::from_fn(|n| number << 16 | n as u32)
}

#[test]
fn blocks_come_back_whole_and_in_order_with_three_in_flight() {
    let chips =
        [(Description::XCVC1902, Platform::vck5000()), (Description::NPU1, Platform::npu1())];
    for (chip, platform) in chips {
        let machine = &Machine::new(platform);
        let resources = Resources::new(Array::new(chip, machine));
        let partition = resources.partition_at(SHIM.col, 1).unwrap();
        let pool = partition.pool(SHIM).unwrap();
        let [from, to] =
            [SEND, RECEIVE].map(|id| pool.tile().shim().unwrap().link_dma(id).unwrap());
        pool.tile().switch().connect(from, to).unwrap();
        let [mut sends, mut receives] =
            [SEND, RECEIVE].map(|id| Transfers::new(pool.channel(id).unwrap()));

        for step in 0..23 {
            if let Some(oldest) = u32::checked_sub(step, 3) {
                let (_, received) = receives.retire(machine).unwrap().unwrap();
                let mut words = [0; WORDS];
                received.read(0, &mut words).unwrap();
                assert_eq!(words, block(oldest), "{chip}");
                assert!(sends.retire(machine).unwrap().is_some());
            }
            if step < 20 {
                let (full, empty) = (machine.buffer(&block(step)), machine.buffer(&[0; WORDS]));
                sends.submit(pool.slot(SEND).unwrap(), full, machine).unwrap();
                receives.submit(pool.slot(RECEIVE).unwrap(), empty, machine).unwrap();
            }
        }
        assert_eq!(machine.pool.stats().allocations, 0);
        assert!(machine.platform.borrow().incidents().is_empty(), "{chip}");
    }
}

#[test]
fn a_starved_transfer_is_held_until_its_shim_is_reset() {
    let machine = &Machine::new(Platform::vck5000());
    let resources = Resources::new(Array::new(Description::XCVC1902, machine));
    let partition = resources.partition_at(SHIM.col, 1).unwrap();
    let pool = partition.pool(SHIM).unwrap();
    let mut receives = Transfers::new(pool.channel(RECEIVE).unwrap());
    receives.submit(pool.slot(RECEIVE).unwrap(), machine.buffer(&block(0)), machine).unwrap();

    assert!(matches!(receives.retire(machine), Err(Error::Timeout { .. })));
    assert!(matches!(receives.abort(machine), Err(Error::Timeout { .. })));
    assert_eq!(machine.pool.stats().allocations, 1);

    pool.tile().shim().unwrap().set_reset_enabled(true).unwrap();
    machine.reset_shims();
    assert_eq!(receives.abort(machine).unwrap().count(), 1);
    assert_eq!(machine.pool.stats().allocations, 0);
}
