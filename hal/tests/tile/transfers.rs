//! Transfers hold their slots and buffers for as long as the hardware may use them.

use aie_hal::mem::{Buffer, FixedTable, MappedPool, Pool, View};
use aie_hal::tile::{
    Address, ChannelFault, ChannelId, Descriptor, Dimension, DmaBuffer, Error, Npu1, Resources,
    Transfers, Xcvc1902,
};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, DeviceAddr};

use crate::registers::{Meanwhile, array, at, set, written};

type Memory = &'static MappedPool<'static, FixedTable<16>>;

const OUTPUT: ChannelId = ChannelId::s2mm(0);
const BUFFER_ADDRESS: u64 = 0x8_0000_0000;
const AIE2_STATUS: u32 = 0x1_d220;

fn memory() -> Memory {
    Box::leak(Box::new(MappedPool::new(View::from_mut(vec![0; 8192].leak()))))
}

/// 64 words, which all hold `tag`.
fn buffer(memory: Memory, tag: u32) -> DmaBuffer<u32, Memory> {
    let buffer = Buffer::from_slice(memory, &[tag; 64]).unwrap();
    // SAFETY: the tests' registers have no DMA engine behind them.
    unsafe { DmaBuffer::at(buffer, DeviceAddr(BUFFER_ADDRESS)) }
}

/// An AIE2 channel's status with this many unfinished tasks.
fn tasks(count: u32) -> u32 {
    count.checked_sub(1).map_or(0, |queued| queued << 20 | 1 << 19)
}

#[test]
fn each_of_two_alternating_descriptors_comes_back_only_when_its_own_task_ends() {
    let (resources, memory, shim) = (Resources::new(array(Npu1)), memory(), at(1, 0));
    let partition = resources.partition(2).unwrap();
    let pool = partition.pool(shim).unwrap();
    let set_tasks = |count| set(resources.array(), shim, AIE2_STATUS, tasks(count));
    let mut transfers = Transfers::new(pool.channel(OUTPUT).unwrap());
    for pair in 0..3 {
        for index in [2, 3] {
            let slot = pool.slot_at(OUTPUT, index).unwrap();
            transfers.submit(slot, buffer(memory, 10 * pair + u32::from(index)), NoWait).unwrap();
        }
        set_tasks(2);
        for (index, left) in [(2, 1), (3, 0)] {
            assert!(matches!(transfers.retire(NoWait), Err(Error::Timeout { .. })));
            assert!(pool.slot_at(OUTPUT, index).is_err());
            let finishing = Meanwhile(|| {
                set_tasks(left);
                true
            });
            let (slot, buffer) = transfers.retire(finishing).unwrap().unwrap();
            assert_eq!((slot.index(), slot.read().unwrap().valid), (index, false));
            assert_eq!(buffer.view().load(0), Ok(10 * pair + u32::from(index)));
        }
    }
    assert!(transfers.retire(NoWait).unwrap().is_none());
    assert_eq!(written(resources.array(), shim, 0x1_d204), [2, 3, 2, 3, 2, 3]);
    assert_eq!(memory.stats().allocations, 0);
}

#[test]
fn dropping_frees_what_has_finished_and_leaks_the_rest() {
    for unfinished in 0..=3 {
        let (resources, memory, shim) = (Resources::new(array(Npu1)), memory(), at(1, 0));
        let partition = resources.partition(2).unwrap();
        let pool = partition.pool(shim).unwrap();
        let mut transfers = Transfers::new(pool.channel(OUTPUT).unwrap());
        for tag in 0..3 {
            transfers.submit(pool.slot(OUTPUT).unwrap(), buffer(memory, tag), NoWait).unwrap();
        }
        set(resources.array(), shim, AIE2_STATUS, tasks(unfinished));
        drop(transfers);
        assert_eq!(memory.stats().allocations, u64::from(unfinished));
        let free = (0..3).filter(|&index| pool.slot_at(OUTPUT, index).is_ok());
        assert_eq!(Vec::from_iter(free), Vec::from_iter(0..3 - unfinished as u8));
        assert_eq!(pool.channel(OUTPUT).is_ok(), unfinished == 0);
    }
}

#[test]
fn a_failed_transfer_gives_its_buffer_back_only_once_the_channel_is_idle() {
    let (resources, memory, shim) = (Resources::new(array(Xcvc1902)), memory(), at(2, 0));
    let partition = resources.partition_at(Col(2), 1).unwrap();
    let pool = partition.pool(shim).unwrap();
    let mut transfers = Transfers::new(pool.channel(OUTPUT).unwrap());
    transfers.submit(pool.slot(OUTPUT).unwrap(), buffer(memory, 0), NoWait).unwrap();

    set(resources.array(), shim, 0x1_d160, 1 << 24 | 2);
    let failed =
        Error::ChannelFailed { tile: shim, channel: OUTPUT, fault: ChannelFault::AxiDecode };
    assert_eq!(transfers.retire(NoWait).err(), Some(failed));
    assert!(matches!(transfers.abort(NoWait), Err(Error::Timeout { .. })));

    set(resources.array(), shim, 0x1_d160, 0);
    assert!(matches!(transfers.retire(NoWait), Err(Error::Aborting { .. })));
    let (slot, buffer) = transfers.abort(NoWait).unwrap().next().unwrap();
    transfers.submit(slot, buffer, NoWait).unwrap();
    assert_eq!(written(resources.array(), shim, 0x1_d140), [1, 0, 0, 1]);
}

#[test]
fn a_refused_transfer_writes_nothing_and_returns_what_it_was_given() {
    let (resources, memory) = (Resources::new(array(Npu1)), memory());
    let partition = resources.partition(3).unwrap();
    let (pool, other) = (partition.pool(at(1, 0)).unwrap(), partition.pool(at(2, 0)).unwrap());
    let mut transfers = Transfers::new(pool.channel(OUTPUT).unwrap());
    let mut submit = |slot, descriptor: Descriptor| {
        let refused = transfers.submit_part(slot, buffer(memory, 0), &descriptor, NoWait).err()?;
        assert!(refused.returned.is_some() && resources.array().bus().writes.borrow().is_empty());
        Some(refused.error)
    };
    let slot = || pool.slot(OUTPUT).unwrap();
    let whole = buffer(memory, 0).descriptor();
    let moved = |address| {
        let mut descriptor = whole;
        descriptor.address = Address::External(DeviceAddr(address));
        descriptor
    };
    let strided = |words: u64| {
        let part = Descriptor::external(DeviceAddr(BUFFER_ADDRESS), Bytes(4 * words));
        part.with_dimensions([Dimension { stride: 9, wrap: 0 }])
    };
    for outside in [moved(BUFFER_ADDRESS - 4), moved(BUFFER_ADDRESS + 4), moved(!3), strided(9)] {
        assert!(matches!(submit(slot(), outside), Some(Error::OutsideBuffer { .. })));
    }
    assert!(matches!(submit(slot(), whole.then(0)), Some(Error::Unsupported { .. })));
    assert!(matches!(submit(other.slot(OUTPUT).unwrap(), whole), Some(Error::ForeignSlot { .. })));
    set(resources.array(), at(1, 0), AIE2_STATUS, tasks(5));
    assert!(matches!(submit(slot(), whole), Some(Error::QueueFull { .. })));
    set(resources.array(), at(1, 0), AIE2_STATUS, tasks(4));
    assert_eq!(submit(slot(), strided(8)), None);
}
