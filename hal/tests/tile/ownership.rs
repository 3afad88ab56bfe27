//! Columns, pools and tokens.

use aie_hal::Col;
use aie_hal::bus::Mmio;
use aie_hal::tile::{ChannelId, Error, Npu1, Resource, Resources, TilePool, Xcvc1902};

use crate::registers::{array, at};

#[test]
fn a_memory_tile_channel_runs_out_after_24_descriptors_and_says_who_has_them() {
    let resources = Resources::new(array(Npu1));
    let partition = resources.partition(2).unwrap();
    let pool = partition.pool(at(1, 1)).unwrap();
    let channel = |n| if n < 20 { ChannelId::s2mm(0) } else { ChannelId::mm2s(4) };
    let mut slots: Vec<_> = (0..24).map(|n| pool.slot(channel(n)).unwrap()).collect();
    assert_eq!(
        pool.slot(ChannelId::s2mm(0)).unwrap_err().to_string(),
        "tile (1, 1): all 24 descriptors that S2MM 0 reaches, from 0 on, are taken: \
         S2MM 0 holds 20, MM2S 4 holds 4"
    );
    assert_eq!(pool.slot(ChannelId::s2mm(1)).unwrap().index(), 24);
    assert!(matches!(pool.slot_at(ChannelId::s2mm(0), 30), Err(Error::Unreachable { .. })));
    drop(slots.remove(7));
    assert_eq!(pool.slot(ChannelId::s2mm(0)).unwrap().index(), 7);
}

#[test]
fn two_programs_on_one_tile_cannot_take_the_same_thing() {
    let (resources, tile) = (Resources::new(array(Xcvc1902)), at(6, 3));
    let partition = resources.partition_at(Col(6), 1).unwrap();
    let pool = partition.pool(tile).unwrap();
    let (input, output) = (ChannelId::s2mm(0), ChannelId::mm2s(0));
    let slots = [input, output].map(|channel| pool.slot(channel).unwrap());
    assert_eq!(slots.each_ref().map(|slot| slot.index()), [0, 1]);
    let _channel = pool.channel(input).unwrap();
    let _locks: Vec<_> = (0..16).map(|_| pool.lock().unwrap()).collect();

    let taken = |resource| Some(Error::Taken { tile, resource });
    assert_eq!(partition.pool(tile).err(), taken(Resource::Pool));
    assert_eq!(pool.slot_at(output, 0).err(), taken(Resource::Slot(0)));
    assert_eq!(pool.channel(input).err(), taken(Resource::Channel(input)));
    assert_eq!(pool.lock_at(15).err(), taken(Resource::Lock(15)));
    assert_eq!(pool.lock().err(), Some(Error::NoFreeLock { tile, size: 16 }));
    assert!(pool.channel(output).is_ok() && partition.pool(at(6, 4)).is_ok());
    assert!(partition.pool(at(7, 3)).is_err());
}

#[test]
fn columns_return_on_drop_and_a_failed_reservation_keeps_none() {
    let resources = Resources::new(array(Npu1));
    let middle = resources.partition_at(Col(2), 1).unwrap();
    assert_eq!(resources.partition(3).err(), Some(Error::NoFreeColumns { count: 3, columns: 5 }));
    let sides = [resources.partition(2).unwrap(), resources.partition(2).unwrap()];
    assert_eq!(Vec::from_iter(sides[1].columns()), [Col(3), Col(4)]);
    drop((middle, sides));
    for (first, count) in [(0, 0), (0, 6), (4, 2), (5, 1), (255, 255)] {
        assert!(resources.partition_at(Col(first), count).is_err());
    }
    assert!(resources.partition(5).is_ok());
}

#[test]
fn a_leaked_token_keeps_its_tile_and_its_column() {
    let resources = Resources::new(array(Npu1));
    let partition = resources.partition(2).unwrap();
    std::mem::forget(partition.pool(at(1, 0)).unwrap().slot(ChannelId::s2mm(0)).unwrap());
    assert!(partition.pool(at(1, 0)).is_err());
    drop(partition);
    assert!(resources.partition_at(Col(0), 1).is_ok());
    assert!(resources.partition_at(Col(1), 1).is_err());
}

const _: fn() = || {
    fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<TilePool<'static, Xcvc1902, Mmio>>();
};
