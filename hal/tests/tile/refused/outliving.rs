use aie_hal::DeviceAddr;
use aie_hal::bus::Mmio;
use aie_hal::mem::{Buffer, FixedTable, MappedPool};
use aie_hal::tile::{DmaBuffer, TilePool, Xcvc1902};

fn memory_that_a_forgotten_transfer_would_outlive(memory: MappedPool<'static, FixedTable<8>>) {
    let buffer = Buffer::<u32, _>::new(&memory, 16).unwrap();
    let _ = unsafe { DmaBuffer::at(buffer, DeviceAddr(0)) };
}

fn a_token_without_its_pool(pool: TilePool<'_, Xcvc1902, Mmio>) {
    let lock = pool.lock().unwrap();
    drop(pool);
    lock.index();
}

fn main() {}
