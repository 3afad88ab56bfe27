//! What recordings of single operations cannot show: waits, round trips, and known field failures.

use std::cell::RefCell;

use aie_hal::tile::{
    ChannelId, Compass, Description, Descriptor, Error, Field, Npi, Npu1, PacketRule, Port,
    TileKind, Xcvc1902,
};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, RegAddr};
use proptest::prelude::*;

use crate::registers::{Meanwhile, array, at, set, written};

#[test]
fn a_burst_of_pushes_is_refused_or_waits_but_never_overruns_the_queue() {
    let (array, shim) = (array(Npu1), at(1, 0));
    let channel = array.tile(shim).unwrap().channel(ChannelId::mm2s(0)).unwrap();
    let set_queued = |tasks: u32| set(&array, shim, 0x1_d228, tasks << 20);
    for task in 0..4 {
        channel.push(task, NoWait).unwrap();
        set_queued(u32::from(task) + 1);
    }
    let refusal = channel.push(4, NoWait).unwrap_err();
    assert_eq!(refusal.to_string(), "tile (1, 0): the task queue of MM2S 0 is full");
    for task in 4..14 {
        let slow_consumer = Meanwhile(|| {
            assert_eq!(written(&array, shim, 0x1_d214).len(), usize::from(task));
            set_queued(3);
            true
        });
        channel.push(task, slow_consumer).unwrap();
        set_queued(4);
    }
    assert_eq!(written(&array, shim, 0x1_d214), Vec::from_iter(0..14));
}

#[test]
fn aie1_channels_that_share_a_status_register_see_their_own_queue() {
    let array = array(Xcvc1902);
    let tile = array.tile(at(2, 0)).unwrap();
    set(&array, tile.id(), 0x1_d160, 4 << 9 | 3 << 6);
    let push = |index| tile.channel(ChannelId::s2mm(index)).unwrap().push(0, NoWait);
    assert_eq!(push(0), Ok(()));
    assert_eq!(push(1), Err(Error::QueueFull { tile: tile.id(), channel: ChannelId::s2mm(1) }));
}

#[test]
fn a_length_is_never_cut_to_its_field() {
    let cases = [
        (Description::NPU1, at(1, 1), 0, 131_071),
        (Description::NPU1, at(1, 2), 0, 16_383),
        (Description::XCVC1902, at(1, 1), 1, 8_192),
    ];
    for (chip, tile, min, max) in cases {
        let array = array(chip);
        let slot = array.tile(tile).unwrap().slot(0).unwrap();
        let write = |words| slot.write(&Descriptor::local(Bytes(0), Bytes(4 * words)));
        let field = Field::LengthWords;
        assert_eq!(
            write(max + 1),
            Err(Error::OutOfRange { tile, field, value: max + 1, min, max })
        );
        assert!(array.bus().writes.borrow().is_empty());
        write(max).unwrap();
        assert_eq!(slot.read().unwrap().length, Bytes(4 * max));
    }
}

#[test]
fn a_memory_tile_starts_descriptor_24_on_an_odd_channel_only() {
    let array = array(Npu1);
    let tile = array.tile(at(1, 1)).unwrap();
    let push = |index| tile.channel(ChannelId::s2mm(index)).unwrap().push(24, NoWait);
    push(1).unwrap();
    assert_eq!(written(&array, tile.id(), 0xa_060c), [24]);
    let refusal = push(0).unwrap_err();
    assert_eq!(refusal.to_string(), "tile (1, 1): S2MM 0 reaches descriptors 0..=23, not 24");
}

#[test]
fn a_granted_lock_request_is_read_once_and_a_dump_cannot_make_one() {
    let array = array(Xcvc1902);
    let tile = array.tile(at(6, 3)).unwrap();
    let acquire_3_with_1 = 0x1_e000 + 3 * 0x80 + 0x70;
    let refusal = tile.lock(3).unwrap().acquire(1, NoWait).unwrap_err();
    assert_eq!(refusal.to_string(), "tile (6, 3): timed out waiting for lock 3");
    set(&array, tile.id(), acquire_3_with_1, 1);
    tile.lock(3).unwrap().acquire(1, Meanwhile(|| true)).unwrap();
    assert!(matches!(tile.read_register(acquire_3_with_1), Err(Error::ReadHasEffect { .. })));
    assert_eq!(*array.bus().reads.borrow(), [RegAddr(6 << 23 | 3 << 18 | acquire_3_with_1); 2]);
}

#[test]
fn merged_packet_rules_match_their_ids_and_dead_rules_are_refused() {
    let array = array(Npu1);
    let switch = array.tile(at(1, 2)).unwrap().switch();
    let merged = PacketRule::exact(1, 0, 0).including(0);
    assert_eq!((merged.mask, merged.id), (30, 0));
    for (a, b) in (0..32).flat_map(|a| (0..32).map(move |b| (a, b))) {
        let rule = PacketRule::exact(a, 0, 0).including(b);
        assert!(rule.matches(a) && rule.matches(b));
    }
    let set_rule = |rule| switch.set_rule(Port::south(0), 0, rule);
    assert!(matches!(set_rule(PacketRule { id: 1, ..merged }), Err(Error::DeadRule { .. })));
    assert!(matches!(set_rule(merged.including(32)), Err(Error::OutOfRange { .. })));
    assert!(array.bus().writes.borrow().is_empty());
    set_rule(merged).unwrap();
    assert_eq!(switch.rule(Port::south(0), 0), Ok(Some(merged)));
}

#[test]
fn a_shims_routes_survive_being_saved_and_restored() {
    let (before, after) = (array(Xcvc1902), array(Xcvc1902));
    let shim = before.shim(Col(2)).unwrap();
    let switch = shim.tile().switch();
    switch.connect(shim.link_dma(ChannelId::mm2s(1)).unwrap(), Port::east(3)).unwrap();
    switch.connect(Port::trace(0), shim.link_dma(ChannelId::s2mm(0)).unwrap()).unwrap();
    switch.set_rule(Port::trace(0), 3, PacketRule::exact(1, 2, 3)).unwrap();
    let restored = after.shim(Col(2)).unwrap();
    restored.restore_routes(&shim.save_routes().unwrap()).unwrap();
    assert_eq!(restored.tile().snapshot(), shim.tile().snapshot());
}

#[test]
fn npi_resets_are_those_of_the_stock_firmware() {
    struct Writes(RefCell<Vec<(u32, u32)>>);
    impl Npi for Writes {
        fn write_npi(&self, offset: u32, value: u32) {
            self.0.borrow_mut().push((offset, value));
        }
        fn read_npi(&self, _: u32) -> u32 {
            unreachable!("a reset only writes")
        }
    }
    let npi = Writes(RefCell::default());
    npi.reset_array();
    npi.reset_shims();
    let values = [
        [0xf9e8d7c6, 0x04000000, 0x040381b1, 0x04000000, 0x000381b1, 0x12341234],
        [0xf9e8d7c6, 0x08000000, 0x080381b1, 0x08000000, 0x000381b1, 0x12341234],
    ];
    let expected = values.into_iter().flat_map(|row| [0xc, 0, 4, 0, 4, 0xc].into_iter().zip(row));
    assert_eq!(npi.0.into_inner(), Vec::from_iter(expected));
}

#[test]
fn cores_and_memory_tiles_see_their_neighbours() {
    let (aie1, aie2) = (Description::XCVC1902, Description::NPU1);
    let windows = |chip: &Description, tile| Compass::ALL.map(|side| chip.core_window(tile, side));
    assert_eq!(windows(aie1, at(5, 1)), [None, Some(at(4, 1)), Some(at(5, 2)), Some(at(5, 1))]);
    assert_eq!(windows(aie1, at(49, 8)), [Some(at(49, 7)), Some(at(49, 8)), None, None]);
    assert_eq!(windows(aie2, at(0, 2)), [None, None, Some(at(0, 3)), Some(at(0, 2))]);
    assert_eq!(aie1.core_address(at(5, 2), 0x3_8010), Some((at(6, 2), 0x10)));
    assert_eq!(aie2.core_address(at(1, 3), 0x7_0400), Some((at(1, 3), 0x400)));
    assert_eq!(aie1.core_address(at(5, 2), 0x1_fffc), None);
    assert_eq!(aie1.core_lock(at(5, 2), 35), Some((at(5, 3), 3)));
    assert_eq!(aie2.dma_address(at(1, 1), 0x10_0004), Some((at(2, 1), 4)));
    assert_eq!(aie2.dma_lock(at(1, 1), 65), Some((at(1, 1), 1)));
    assert_eq!(aie2.dma_lock(at(0, 1), 1), None);
}

fn any_chip() -> impl Strategy<Value = &'static Description> {
    prop::sample::select(Description::ALL)
}

proptest! {
    #[test]
    fn addresses_and_places_convert_both_ways(chip in any_chip(), address: u32, shift in 0..8) {
        let address = RegAddr(address >> shift);
        if let Some((tile, offset)) = chip.locate(address) {
            prop_assert_eq!(chip.address(tile, offset), Some(address));
        }
    }

    #[test]
    fn a_decoded_descriptor_is_refused_or_reads_back_the_same(
        chip in any_chip(),
        row in 0..4u8,
        (dense, sparse) in any::<([u32; 8], [u32; 8])>(),
    ) {
        let array = array(chip);
        let tile = array.tile(at(2, row)).unwrap();
        let words: [u32; 8] = std::array::from_fn(|n| dense[n] & sparse[n]);
        let descriptor = Descriptor::decode(chip, tile.kind(), &words).unwrap();
        let slot = tile.slot(7).unwrap();
        let outcome = match tile.kind() {
            // SAFETY: these registers have no DMA engine behind them.
            TileKind::ShimNoc => unsafe { slot.write_external(&descriptor) },
            _ => slot.write(&descriptor),
        };
        match outcome {
            Ok(()) => prop_assert_eq!(slot.read(), Ok(descriptor)),
            Err(_) => prop_assert!(array.bus().writes.borrow().is_empty()),
        }
    }

    #[test]
    fn bytes_land_where_asked_and_nowhere_else(
        offset in 0..9usize,
        data in prop::collection::vec(any::<u8>(), 0..600),
    ) {
        let array = array(Xcvc1902);
        let memory = array.tile(at(0, 1)).unwrap().program_memory().unwrap();
        memory.fill(Bytes(0), Bytes(620), 0x5555_5555).unwrap();
        memory.write(Bytes(offset as u64), &data).unwrap();
        let mut expected = [[0x55; 620].as_slice(), &[0; 3]].concat();
        expected[offset..][..data.len()].copy_from_slice(&data);
        let mut seen = [0; 622];
        memory.read(Bytes(1), &mut seen).unwrap();
        prop_assert_eq!(&seen, &expected[1..]);
        prop_assert!(memory.write(Bytes(0x4001 - data.len() as u64), &data).is_err());
    }
}
