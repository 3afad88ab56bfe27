use aie_hal::bus::Mmio;
use aie_hal::mem::{FixedTable, MappedPool};
use aie_hal::tile::{DmaBuffer, Owned, Slot, Transfers, Xcvc1902};
use aie_hal::wait::NoWait;

type Memory = &'static MappedPool<'static, FixedTable<8>>;
type Queue<'p> = Transfers<'p, Xcvc1902, Mmio, u32, Memory>;
type Token<'p> = Owned<'p, Slot<'p, Xcvc1902, Mmio>>;
type Data = DmaBuffer<u32, Memory>;

fn free_it<'p>(queue: &mut Queue<'p>, slot: Token<'p>, buffer: Data) {
    let _ = queue.submit(slot, buffer, NoWait);
    drop(buffer);
}

fn write_to_it<'p>(queue: &mut Queue<'p>, slot: Token<'p>, buffer: Data) {
    let _ = queue.submit(slot, buffer, NoWait);
    let _ = buffer.write(0, &[1]);
}

fn keep_a_view_of_it<'p>(queue: &mut Queue<'p>, slot: Token<'p>, buffer: Data) {
    let view = buffer.view();
    let _ = queue.submit(slot, buffer, NoWait);
    let _ = view.load::<u32>(0);
}

fn reuse_its_slot<'p>(queue: &mut Queue<'p>, slot: Token<'p>, first: Data, second: Data) {
    let _ = queue.submit(slot, first, NoWait);
    let _ = queue.submit(slot, second, NoWait);
}

fn main() {}
