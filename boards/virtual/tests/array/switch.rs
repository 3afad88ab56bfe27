//! Circuits, packets, clocks and column reset.

use aie_hal::tile::{ChannelId, PacketHeader, PacketMaster, PacketRule, Port, ShimLink, Side};
use aie_hal::txn::control::StreamHeader;
use aie_hal::{Col, TileId};
use aie_virtual::Cause;
use proptest::prelude::*;

use crate::rig::{MM2S, Rig, S2MM, at, data, local};

#[test]
fn a_circuit_turns_corners_and_passes_a_switch_fifo() {
    let (rig, input) = (Rig::vck5000(), data(1, 20_000));
    rig.route_up(at(2, 8), Port::east(3));
    rig.connect(at(3, 8), Port::west(3), Port::fifo(1));
    rig.connect(at(3, 8), Port::fifo(1), Port::east(0));
    rig.connect(at(4, 8), Port::west(0), Port::south(2));
    rig.connect(at(4, 7), Port::north(2), Port::west(1));
    rig.route_down(at(3, 7), Port::east(1));
    rig.send(2, &input);
    rig.expect(3, input.len());
    assert_eq!(rig.received(input.len()), input);
}

#[test]
fn a_broadcast_goes_at_the_pace_of_its_slowest_receiver() {
    let (rig, input) = (Rig::vck5000(), data(2, 500));
    for row in [1, 4] {
        rig.route_up(at(2, row), Port::dma(0));
    }
    rig.start(at(2, 1), S2MM, 0, local(0, 500));
    rig.send(2, &input);
    rig.settle();
    assert_eq!(rig.owed(at(2, 1), S2MM), 500 - 5 * 8);
    rig.start(at(2, 4), S2MM, 0, local(0x800, 500));
    rig.settle();
    assert_eq!(rig.read_memory(at(2, 1), 0, 500), input);
    assert_eq!(rig.read_memory(at(2, 4), 0x800, 500), input);
}

#[test]
fn data_waits_for_a_route_that_is_completed_later() {
    let (rig, input) = (Rig::vck5000(), data(3, 64));
    let shim = rig.array.shim(Col(2)).unwrap();
    rig.route_up(at(2, 2), Port::south(0));
    shim.set_link(Side::Slave, 3, ShimLink::Pl).unwrap();
    rig.send(2, &input);
    rig.expect(2, 64);
    rig.settle();
    rig.route_down(at(2, 1), Port::north(0));
    rig.settle();
    assert_eq!(rig.owed(at(2, 0), MM2S), 64);
    shim.link_dma(MM2S).unwrap();
    assert_eq!(rig.received(64), input);
    assert_eq!(rig.causes(), []);
}

#[test]
fn a_stream_that_leaves_the_model_is_an_incident() {
    let rig = Rig::vck5000();
    rig.route_up(at(2, 0), Port::south(2));
    rig.send(2, &[1]);
    rig.settle();
    assert_eq!(
        rig.platform().incidents()[0].to_string(),
        "tile (2, 0): the stream from south port 2 to the programmable logic \
         (the demux does not select the DMA) is not modelled"
    );
}

fn rules(rig: &Rig, tile: TileId, slave: Port, rules: &[PacketRule]) {
    let switch = rig.tile(tile).switch();
    switch.enable_packet_slave(slave).unwrap();
    (0..).zip(rules).for_each(|(slot, &rule)| switch.set_rule_verbatim(slave, slot, rule).unwrap());
}

fn output(rig: &Rig, tile: TileId, master: Port, arbiter: u8, select_mask: u8, drop_header: bool) {
    let config = PacketMaster { arbiter, select_mask, drop_header };
    rig.tile(tile).switch().enable_packet_master(master, config).unwrap();
}

/// Queues a packet on an MM2S channel.
fn post(rig: &Rig, tile: TileId, channel: u8, slot: u8, id: u8, words: &[u32]) {
    let offset = 0x800 * u64::from(slot);
    rig.write_memory(tile, offset, words);
    let packet = local(offset, words.len()).with_packet(PacketHeader { id, kind: 5 });
    rig.start(tile, ChannelId::mm2s(channel), slot, packet);
}

#[test]
fn the_first_matching_rule_picks_the_outputs_and_each_may_drop_the_header() {
    let (rig, tile) = (Rig::vck5000(), at(5, 5));
    let any = PacketRule { id: 0, mask: 0, arbiter: 0, select: 1 };
    rules(&rig, tile, Port::dma(0), &[PacketRule::exact(9, 0, 0), any, PacketRule::exact(4, 0, 0)]);
    output(&rig, tile, Port::dma(0), 0, 0b01, true);
    output(&rig, tile, Port::dma(1), 0, 0b11, false);
    let (first, second) = (data(4, 100), data(5, 3));
    post(&rig, tile, 0, 0, 4, &first);
    post(&rig, tile, 0, 1, 9, &second);
    rig.start(tile, S2MM, 8, local(0x4000, 200));
    rig.start(tile, ChannelId::s2mm(1), 9, local(0x5000, 200));
    rig.settle();
    let header = |id| [StreamHeader::new(id, 5, tile).unwrap().word()];
    assert_eq!(rig.read_memory(tile, 0x4000, 4), [&second[..], &[0]].concat());
    assert_eq!(
        rig.read_memory(tile, 0x5000, 105),
        [&header(4)[..], &first, &header(9), &second].concat()
    );
}

#[test]
fn a_rule_with_a_value_bit_outside_its_mask_never_matches() {
    let (rig, tile) = (Rig::vck5000(), at(5, 5));
    rules(&rig, tile, Port::dma(0), &[PacketRule { id: 1, mask: 30, arbiter: 0, select: 0 }]);
    output(&rig, tile, Port::dma(0), 0, 1, true);
    post(&rig, tile, 0, 0, 1, &[7]);
    rig.settle();
    assert_eq!(rig.causes(), [(Some(tile), Cause::UnroutedPacket { port: Port::dma(0), id: 1 })]);
}

#[test]
fn a_stalled_packet_blocks_others_only_on_its_own_arbiter() {
    for (arbiter, blocked) in [(0, true), (1, false)] {
        let (rig, tile, words) = (Rig::vck5000(), at(5, 5), data(6, 100));
        rules(&rig, tile, Port::dma(0), &[PacketRule::exact(1, 0, 0)]);
        rules(&rig, tile, Port::dma(1), &[PacketRule::exact(2, arbiter, 1)]);
        output(&rig, tile, Port::dma(0), 0, 0b01, true);
        output(&rig, tile, Port::dma(1), arbiter, 0b10, true);
        post(&rig, tile, 0, 0, 1, &words);
        rig.settle();
        post(&rig, tile, 1, 1, 2, &words);
        rig.start(tile, ChannelId::s2mm(1), 9, local(0x5000, 100));
        rig.settle();
        assert_eq!(rig.owed(tile, ChannelId::s2mm(1)), if blocked { 100 } else { 0 });
        rig.start(tile, S2MM, 8, local(0x4000, 100));
        rig.settle();
        assert_eq!(rig.read_memory(tile, 0x5000, 100), words);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    /// Every tile of a column sends packets down one shared path.
    #[test]
    fn merged_packets_arrive_whole_and_in_each_senders_order(
        lengths in prop::collection::vec(prop::collection::vec(1..300usize, 1..=4), 1..=8),
        late: bool,
    ) {
        let rig = Rig::vck5000();
        let payload = |row: u8, slot: u8, len| data(u32::from(8 * row + slot), len);
        let any = PacketRule { id: 0, mask: 0, arbiter: 3, select: 2 };
        for (row, lengths) in (1..).zip(&lengths) {
            rules(&rig, at(2, row), Port::dma(0), &[any]);
            rules(&rig, at(2, row), Port::north(0), &[any]);
            output(&rig, at(2, row), Port::south(0), 3, 0b100, false);
            for (slot, &len) in (0..).zip(lengths) {
                post(&rig, at(2, row), 0, slot, slot, &payload(row, slot, len));
            }
        }
        rig.route_down(at(2, 0), Port::north(0));
        if late {
            rig.settle();
        }
        let total = lengths.iter().flatten().map(|len| len + 1).sum();
        rig.expect(2, total);
        let (received, mut seen) = (rig.received(total), [0; 9]);
        let mut rest = &received[..];
        while let [header, after @ ..] = rest {
            let header = StreamHeader::decode(*header).unwrap();
            let (row, slot) = (header.source().row.0, header.id());
            prop_assert_eq!(slot, seen[usize::from(row)]);
            seen[usize::from(row)] += 1;
            let len = lengths[usize::from(row - 1)][usize::from(slot)];
            prop_assert_eq!(&after[..len], payload(row, slot, len));
            rest = &after[len..];
        }
    }
}

#[test]
fn a_column_without_its_clock_passes_nothing() {
    let (rig, input) = (Rig::vck5000(), data(7, 64));
    let shim = rig.array.shim(Col(2)).unwrap();
    rig.route_up(at(2, 1), Port::dma(0));
    rig.route_down(at(2, 1), Port::dma(0));
    rig.ping_pong(at(2, 1), 32);
    shim.set_column_clock(false).unwrap();
    rig.send(2, &input);
    rig.expect(2, 64);
    assert_eq!(rig.received(64), [0; 64]);
    rig.peek(at(2, 5), 0);
    assert_eq!(rig.causes(), [(Some(at(2, 5)), Cause::ClockOff)]);
    shim.set_column_clock(true).unwrap();
    assert_eq!(rig.received(64), input);
}

#[test]
fn a_column_reset_clears_its_tiles_but_not_their_memory_or_the_neighbours() {
    let rig = Rig::vck5000();
    for col in [2, 3] {
        rig.route_up(at(col, 2), Port::dma(0));
        rig.ping_pong(at(col, 2), 16);
        rig.send(col, &data(8, 40));
    }
    rig.settle();
    let shim = rig.array.shim(Col(2)).unwrap();
    [true, false].into_iter().for_each(|asserted| shim.set_column_reset(asserted).unwrap());
    for (col, is_reset) in [(2, true), (3, false)] {
        let tile = rig.tile(at(col, 2));
        assert_eq!(rig.status(tile.id(), S2MM).is_idle(), is_reset);
        assert_eq!(tile.lock(1).unwrap().state().unwrap().value == 0, is_reset);
        assert_eq!(tile.switch().source(Port::dma(0)).unwrap().is_none(), is_reset);
        assert_eq!(rig.read_memory(tile.id(), 0, 16), data(8, 16));
    }

    // The eight words that were under way are gone too.
    rig.route_up(at(2, 2), Port::dma(0));
    rig.start(at(2, 2), S2MM, 0, local(0, 4));
    rig.send(2, &[1, 2, 3, 4]);
    rig.settle();
    assert_eq!(rig.read_memory(at(2, 2), 0, 4), [1, 2, 3, 4]);
}

#[test]
fn five_senders_of_one_id_merge_into_one_channel_of_a_memory_tile() {
    let (rig, sink) = (Rig::npu1(), at(1, 1));
    let rule = [PacketRule::exact(9, 0, 0)];
    for (row, channel) in [(2, 0), (2, 1), (3, 0), (4, 0), (5, 0)] {
        rules(&rig, at(1, row), Port::dma(channel), &rule);
        rules(&rig, at(1, row), Port::north(0), &rule);
        output(&rig, at(1, row), Port::south(0), 0, 1, false);
        post(&rig, at(1, row), channel, channel, 9, &[u32::from(10 * row + channel); 50]);
    }
    rules(&rig, sink, Port::north(0), &rule);
    output(&rig, sink, Port::dma(0), 0, 1, true);
    rig.start(sink, S2MM, 0, local(aie_hal::tile::Address::MEMORY_TILE_OWN.0, 250));
    rig.settle();
    let mut packets: Vec<_> = rig.read_memory(sink, 0, 250).chunks(50).map(Vec::from).collect();
    packets.sort();
    assert_eq!(packets, [20, 21, 30, 40, 50].map(|word| vec![word; 50]));
}
