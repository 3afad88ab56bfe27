//! Capturing, saving and printing a tile's state.

use aie_hal::tile::{
    Axi, ChannelId, Description, Descriptor, PacketMaster, PacketRule, Port, Snapshot, TileKind,
    Xcvc1902, Xcve2802,
};
use aie_hal::{Bytes, Col, DeviceAddr};

use crate::registers::{array, at, set};

#[test]
fn shows_who_waits_for_what_in_an_aie1_core_tile() {
    let array = array(Xcvc1902);
    let tile = array.tile(at(6, 3)).unwrap();
    let buffer = Descriptor::local(Bytes(0x1000), Bytes(1024));
    tile.slot(5).unwrap().write(&buffer.acquiring(3, 0).releasing(3, 1).then(6)).unwrap();
    tile.channel(ChannelId::s2mm(1)).unwrap().enable().unwrap();
    tile.switch().connect(Port::south(2), Port::dma(1)).unwrap();
    set(&array, tile.id(), 0x3_2004, 1 << 9 | 1);
    set(&array, tile.id(), 0x3_0280, 0x1a4);
    set(&array, tile.id(), 0x1_ef00, 0b11 << 6);
    set(&array, tile.id(), 0x1_df00, 5 << 20 | 2 << 9 | 1 << 5 | 2 << 2);
    assert_eq!(
        tile.snapshot().unwrap().to_string(),
        "core tile (6, 3)
  core: waiting for a lock on its east side, pc 0x1a4
  lock 3: 1, held
  S2MM 1: at descriptor 5, waiting for a lock to acquire, 2 queued
  descriptor 5: 1024 bytes at 0x1000, acquires lock 3 with 0, releases lock 3 with 1, then descriptor 6
  route: south 2 -> dma 1"
    );
    assert_eq!(array.bus().block_reads.get(), 10);
}

#[test]
fn shows_links_packet_routes_and_progress_in_an_aie2_shim() {
    let array = array(Xcve2802);
    let shim = array.shim(Col(2)).unwrap();
    let (tile, port) = (shim.tile(), shim.link_dma(ChannelId::s2mm(1)).unwrap());
    let master = PacketMaster { arbiter: 2, select_mask: 0b10, drop_header: true };
    tile.switch().enable_packet_master(port, master).unwrap();
    tile.switch().set_rule(Port::north(3), 1, PacketRule::exact(7, 2, 1)).unwrap();
    tile.lock(15).unwrap().set_value(9).unwrap();
    let buffer = Descriptor::external(DeviceAddr(0x8_0000_1000), Bytes(1200));
    // SAFETY: these registers have no DMA engine behind them.
    unsafe { tile.slot(2).unwrap().write_external(&buffer.with_axi(Axi::burst(16))) }.unwrap();
    set(&array, tile.id(), 0x1_d224, 2 << 24 | 1 << 19 | 1 << 18 | 1 << 4);
    set(&array, tile.id(), 0x1_d234, 124);
    assert_eq!(
        tile.snapshot().unwrap().to_string(),
        "DMA shim (2, 0)
  lock 15: 9
  S2MM 1: at descriptor 2, waiting for the stream, dropped a task, 124 words received
  descriptor 2: 1200 bytes at 0x800001000, bursts of 16
  route: packets of arbiter 2 selects 0b0010 without headers -> south 3
  rule of north 3: id & 31 == 7 to arbiter 2 select 1
  link: master south 3 to the DMA"
    );
}

#[test]
fn any_tile_is_captured_without_a_write_or_a_request_and_decodes_from_any_words() {
    let mut longest = 0;
    for &chip in Description::ALL {
        for id in chip.tiles().filter(|tile| tile.col.0 < 3 && tile.row.0 < 4) {
            let array = array(chip);
            let snapshot = array.tile(id).unwrap().snapshot().unwrap();
            let (kind, words) = (snapshot.kind(), snapshot.words());
            assert!(array.bus().writes.borrow().is_empty());
            assert!(!array.bus().reads.borrow().iter().any(|&read| chip.read_has_effect(read)));
            assert_eq!(Snapshot::from_words(chip, id, words).unwrap(), snapshot);
            assert!(Snapshot::from_words(chip, id, &words[1..]).is_err());
            longest = longest.max(words.len());

            let ones = Snapshot::from_words(chip, id, &vec![u32::MAX; words.len()]).unwrap();
            assert_eq!(ones.core().is_some(), kind == TileKind::Core);
            assert_eq!(ones.locks().count(), usize::from(chip.locks(kind)));
            assert_eq!(ones.channels().count(), 2 * usize::from(chip.channels(kind)));
            assert_eq!(ones.descriptors().count(), usize::from(chip.descriptors(kind)));
            assert!(ones.to_string().lines().count() > ones.rules().count());
        }
    }
    assert_eq!(longest, Snapshot::MAX_WORDS);
}
