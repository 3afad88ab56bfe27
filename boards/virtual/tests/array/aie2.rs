//! What the second generation adds.

use aie_hal::tile::{
    Address, ChannelConfig, ChannelFault, ChannelId, ChannelStall, Dimension, FinishOnTlast,
    Iteration, Padding, Port, Task,
};
use aie_hal::txn::control::{ControlPacket, StreamHeader};
use aie_hal::wait::NoWait;
use aie_virtual::Cause;

use crate::rig::{MM2S, Rig, S2MM, at, data, external, local};

const OWN: u64 = Address::MEMORY_TILE_OWN.0;

const fn dimension(stride: u32, wrap: u32) -> Dimension {
    Dimension { stride, wrap }
}

#[test]
fn locks_count() {
    let rig = Rig::npu1();
    for (tile, index) in [(at(1, 0), 15), (at(0, 1), 63), (at(4, 5), 15)] {
        let lock = rig.tile(tile).lock(index).unwrap();
        lock.set_value(3).unwrap();
        assert!(lock.acquire(-4, NoWait).is_err() && lock.acquire(2, NoWait).is_err());
        lock.acquire(3, NoWait).unwrap();
        lock.acquire(-2, NoWait).unwrap();
        lock.release(62, NoWait).unwrap();
        assert!(lock.release(1, NoWait).is_err());
        assert_eq!(lock.state().unwrap().value, 63);
        assert_eq!(
            rig.causes().pop(),
            Some((Some(tile), Cause::LockOverflow { lock: index, value: 64 }))
        );
    }
}

#[test]
fn every_kind_of_tile_gathers_and_scatters_in_three_dimensions() {
    let dimensions = [dimension(2, 3), dimension(16, 2), dimension(7, 0)];
    let order = [0, 2, 4, 16, 18, 20, 7, 9, 11, 23, 25, 27];
    let source = data(1, 28);
    let gathered = order.map(|n| source[n]);
    let scattered: Vec<_> =
        (0..28).map(|n| if order.contains(&n) { source[n] } else { 0 }).collect();
    for (tile, base) in [(at(1, 1), OWN), (at(1, 2), 0)] {
        let rig = Rig::npu1();
        rig.route_up(tile, Port::dma(0));
        rig.route_down(tile, Port::dma(0));
        rig.write_dram(0, &source);
        rig.start(at(1, 0), MM2S, 0, external(0, 12).with_dimensions(dimensions));
        rig.start(tile, S2MM, 0, local(base, 12).with_dimensions(dimensions));
        rig.settle();
        assert_eq!(rig.read_memory(tile, 0, 28), scattered);

        rig.start(tile, MM2S, 1, local(base, 12).with_dimensions(dimensions).then(2));
        rig.describe(tile, 2, local(base, 12).with_dimensions(dimensions));
        rig.expect(1, 12);
        rig.start(at(1, 0), S2MM, 3, external(0x1000, 12).with_dimensions(dimensions));
        assert_eq!(rig.received(12), gathered);
        assert_eq!(rig.read_dram(0x1000, 28), scattered);
    }
}

#[test]
fn the_channels_of_a_memory_tile_get_equal_shares_of_a_lock() {
    let (rig, tile) = (Rig::npu1(), at(1, 1));
    for (index, slot) in [(0, 0), (2, 1)] {
        let counted = local(OWN, 0).acquiring(64, -1).releasing(65 + slot, 1).then(slot);
        rig.start(tile, ChannelId::mm2s(index), slot, counted);
    }
    rig.settle();
    let lock = |index| rig.tile(tile).lock(index).unwrap();
    lock(0).set_value(6).unwrap();
    rig.settle();
    assert_eq!([1, 2].map(|index| lock(index).state().unwrap().value), [3, 3]);
}

#[test]
fn a_memory_tile_pads_with_zeros() {
    let (rig, tile) = (Rig::npu1(), at(1, 1));
    rig.write_memory(tile, 0, &[1, 2, 9, 3, 4]);
    let mut padded = local(OWN, 15).with_dimensions([dimension(1, 2), dimension(3, 2)]);
    padded.padding =
        [Some(Padding { before: 1, after: 2 }), Some(Padding { before: 1, after: 0 }), None];
    rig.route_down(tile, Port::dma(0));
    rig.start(tile, MM2S, 0, padded);
    rig.write_dram(crate::rig::OUTPUT, &[7; 15]);
    rig.expect(1, 15);
    assert_eq!(rig.received(15), [0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 3, 4, 0, 0]);
}

#[test]
fn a_repeated_task_iterates_and_yields_one_token() {
    let (rig, shim, source) = (Rig::npu1(), at(1, 0), data(2, 32));
    rig.route_up(at(1, 1), Port::south(0));
    rig.route_down(shim, Port::north(0));
    rig.write_dram(0, &source);
    let mut strips = external(0, 2);
    strips.iteration = Some(Iteration { stride: 10, wrap: 3, current: 1 });
    rig.describe(shim, 0, strips);
    rig.tile(shim)
        .channel(MM2S)
        .unwrap()
        .push(Task::new(0).repeat(4).with_token(), NoWait)
        .unwrap();
    assert_eq!((rig.owed(shim, MM2S), rig.platform().take_token(shim, MM2S)), (8, Ok(false)));
    rig.expect(1, 8);
    assert_eq!(rig.received(8), [10, 11, 20, 21, 0, 1, 10, 11].map(|n| source[n]));
    let tokens =
        [MM2S, MM2S, S2MM].map(|channel| rig.platform().take_token(shim, channel).unwrap());
    assert_eq!(tokens, [true, false, false]);
}

#[test]
fn a_memory_tile_reaches_its_neighbours_memory_and_locks() {
    let (rig, tile, words) = (Rig::npu1(), at(2, 1), data(3, 16));
    rig.connect(tile, Port::dma(5), Port::dma(5));
    rig.write_memory(at(1, 1), 0x7_FFC0, &words);
    rig.start(tile, ChannelId::mm2s(5), 47, local(0x7_FFC0, 16).acquiring(63, -2));
    rig.start(tile, ChannelId::s2mm(5), 24, local(2 * OWN + 8, 16).releasing(128 + 5, 3));
    rig.settle();
    assert_eq!(rig.status(tile, ChannelId::mm2s(5)).stall, Some(ChannelStall::Acquire));
    assert_eq!(rig.status(tile, ChannelId::s2mm(5)).stall, Some(ChannelStall::Stream));
    rig.tile(at(1, 1)).lock(63).unwrap().set_value(2).unwrap();
    rig.settle();
    assert_eq!(rig.read_memory(at(3, 1), 8, 16), words);
    assert_eq!(rig.tile(at(3, 1)).lock(5).unwrap().state().unwrap().value, 3);
}

#[test]
fn what_a_memory_tile_cannot_reach_shows_in_its_status() {
    let (rig, tile) = (Rig::npu1(), at(4, 1));
    rig.start(tile, MM2S, 0, local(2 * OWN - 4, 2));
    rig.start(tile, S2MM, 1, local(OWN, 2).acquiring(128, -1));
    // Descriptor 0 belongs to the even channels.
    rig.poke(tile, 0xA060C, 0);
    rig.settle();
    assert_eq!(
        [MM2S, S2MM, ChannelId::s2mm(1)].map(|channel| rig.status(tile, channel).fault.unwrap()),
        [
            ChannelFault::UnreachableMemory,
            ChannelFault::UnreachableLock,
            ChannelFault::InvalidDescriptor
        ]
    );
    assert_eq!(rig.causes().len(), 3);
}

#[test]
fn finish_on_tlast_ends_a_descriptor_at_the_end_of_a_packet() {
    for late in [false, true] {
        let (rig, tile) = (Rig::npu1(), at(1, 2));
        rig.route_up(tile, Port::dma(0));
        let mut config = ChannelConfig::default();
        config.finish_on_tlast = FinishOnTlast::NoCounts;
        rig.tile(tile).channel(S2MM).unwrap().configure(config).unwrap();
        rig.write_dram(0, &[1, 2, 3, 4, 5]);
        let mut open_ended = external(0, 2).then(1);
        open_ended.suppress_tlast = true;
        rig.describe(at(1, 0), 1, external(8, 1).then(2));
        rig.describe(at(1, 0), 2, external(12, 2));
        rig.start(at(1, 0), MM2S, 0, open_ended);
        if late {
            rig.settle();
        }
        rig.describe(tile, 1, local(16, 4));
        rig.start(tile, S2MM, 0, local(0, 4).then(1));
        rig.settle();
        assert_eq!(rig.read_memory(tile, 0, 8), [1, 2, 3, 0, 4, 5, 0, 0]);
        assert!(rig.status(tile, S2MM).is_idle());
    }
}

#[test]
fn control_packets_write_and_read_a_tile_and_bad_ones_are_dropped() {
    let (rig, tile) = (Rig::npu1(), at(1, 3));
    rig.route_up(tile, Port::control(0));
    rig.route_down(tile, Port::control(0));
    let send = |packet: ControlPacket, damage: u32, len: usize| {
        let header = StreamHeader::new(1, 0, at(0, 0)).unwrap().word() ^ damage;
        rig.send(1, &[header].into_iter().chain(packet.words()).take(len).collect::<Vec<_>>());
        rig.settle();
    };
    send(ControlPacket::write(0x100, &[5, 6, 7]).unwrap(), 0, 5);
    send(ControlPacket::write(0x100, &[8]).unwrap(), 2, 3);
    send(ControlPacket::write(0x100, &[8, 9]).unwrap(), 0, 3);
    send(ControlPacket::read(0x100, 4, 17).unwrap(), 0, 2);
    rig.expect(1, 5);
    assert_eq!(rig.received(5), [StreamHeader::new(17, 0, tile).unwrap().word(), 5, 6, 7, 0]);
    let dropped = ["a header has even parity", "it ends early"];
    assert_eq!(rig.causes(), dropped.map(|why| (Some(tile), Cause::BadControlPacket(why))));
}

#[test]
fn a_burst_of_pushes_at_a_slow_consumer_loses_all_but_five() {
    let (rig, shim) = (Rig::npu1(), at(1, 0));
    rig.route_up(at(1, 1), Port::dma(0));
    for slot in 0..14 {
        rig.start(shim, MM2S, slot, external(0, 1000));
        rig.settle();
    }
    let lost = (5..14).map(|descriptor| Cause::QueueOverflow { channel: MM2S, descriptor });
    assert_eq!(rig.causes(), lost.map(|cause| (Some(shim), cause)).collect::<Vec<_>>());
    assert!(rig.status(shim, MM2S).overflowed);
}

#[test]
fn an_odd_channel_of_a_memory_tile_runs_descriptor_24_and_not_8() {
    let (rig, tile, words) = (Rig::npu1(), at(1, 1), data(1, 8));
    rig.route_up(tile, Port::dma(1));
    rig.describe(tile, 8, local(OWN, 8));
    rig.start(tile, ChannelId::s2mm(1), 24, local(OWN + 32, 8));
    rig.send(1, &words);
    rig.settle();
    assert_eq!(rig.read_memory(tile, 0, 16), [vec![0; 8], words].concat());
}

/// Four writers share one lock of four credits, and the reader waits for four arrivals.
#[test]
fn a_join_whose_first_writer_takes_every_credit_reads_unwritten_slices() {
    for writers in [4, 1] {
        let (rig, tile) = (Rig::npu1(), at(1, 1));
        let [credits, arrivals] = [0, 1].map(|lock| rig.tile(tile).lock(lock).unwrap());
        credits.set_value(4).unwrap();
        let (credits, arrivals) = (credits.dma_id(), arrivals.dma_id());
        rig.write_memory(tile, 0x1000, &data(1, 64));
        for writer in 0..writers {
            let (index, slot) = (writer + 1, 24 * ((writer + 1) % 2) + 2 * writer + 1);
            let mut slice = local(OWN + 64 * u64::from(writer), 16);
            slice.next = (writers == 1).then_some(slot);
            rig.connect(tile, Port::dma(index), Port::dma(index));
            rig.start(
                tile,
                ChannelId::s2mm(index),
                slot,
                slice.acquiring(credits, -1).releasing(arrivals, 1),
            );
            let source = local(OWN + 0x1000, 64 / usize::from(writers));
            rig.start(tile, ChannelId::mm2s(index), slot + 1, source);
        }
        rig.route_down(tile, Port::dma(0));
        rig.start(tile, MM2S, 0, local(OWN, 64).acquiring(arrivals, -4));
        rig.expect(1, 64);
        rig.settle();
        assert_eq!(rig.owed(at(1, 0), S2MM), 0);
        let reader = "descriptor 0 of MM2S 0".into();
        let stale = (Some(tile), Cause::UnwrittenRead { reader, memory: tile, offset: 64 });
        assert_eq!(rig.causes(), Vec::from_iter((writers == 1).then_some(stale)));
    }
}

#[test]
fn a_pattern_may_step_over_unwritten_memory_but_not_onto_it() {
    for (stride, offset) in [(32, None), (16, Some(64))] {
        let (rig, tile) = (Rig::npu1(), at(1, 2));
        [0, 128].into_iter().for_each(|offset| rig.write_memory(tile, offset, &data(1, 8)));
        rig.route_down(tile, Port::dma(0));
        rig.start(
            tile,
            MM2S,
            0,
            local(0, 16).with_dimensions([dimension(1, 8), dimension(stride, 0)]),
        );
        rig.expect(1, 16);
        rig.settle();
        let found = rig.causes().into_iter().map(|(_, cause)| match cause {
            Cause::UnwrittenRead { offset, .. } => offset,
            other => panic!("{other}"),
        });
        assert_eq!(found.collect::<Vec<_>>(), Vec::from_iter(offset));
    }
}

#[test]
fn an_out_of_order_channel_lets_each_packet_choose_its_descriptor() {
    let (rig, tile, shim, words) = (Rig::npu1(), at(2, 1), at(2, 0), data(1, 120));
    rig.route_up(tile, Port::dma(0));
    for slot in 0..3 {
        rig.describe(tile, slot, local(OWN + 160 * u64::from(slot), 40).then(9));
    }
    let mut config = ChannelConfig::default();
    config.out_of_order = true;
    let channel = rig.tile(tile).channel(S2MM).unwrap();
    channel.configure(config).unwrap();
    channel.push_unchecked(Task::new(0).repeat(3)).unwrap();
    rig.write_dram(0, &words);
    for (n, slot) in [2, 0, 1].into_iter().enumerate() {
        let header = aie_hal::tile::PacketHeader { id: 1, kind: 0 };
        let mut packet = external(160 * n, 40).with_packet(header);
        packet.out_of_order_id = Some(slot);
        rig.start(shim, MM2S, n as u8, packet);
    }
    rig.settle();
    assert_eq!(rig.read_memory(tile, 0, 120), [&words[40..], &words[..40]].concat());
    assert!(rig.status(tile, S2MM).is_idle());
    assert_eq!(rig.causes(), []);
}

#[test]
fn unwritten_words_may_go_to_another_tile_but_not_leave_the_array() {
    for (words_out, is_fault) in [(8, false), (16, true)] {
        let (rig, from, to) = (Rig::npu1(), at(1, 3), at(1, 2));
        rig.write_memory(from, 0, &data(1, 8));
        rig.connect(from, Port::dma(0), Port::south(0));
        rig.connect(to, Port::north(0), Port::dma(0));
        rig.start(from, MM2S, 0, local(0, 16));
        rig.settle();
        rig.route_down(to, Port::dma(0));
        rig.start(to, S2MM, 0, local(0x100, 16).releasing(0, 1));
        rig.start(to, MM2S, 1, local(0x100, words_out).acquiring(0, -1));
        rig.expect(1, words_out);
        assert_eq!(rig.received(8), data(1, 8));
        let reader = "descriptor 0 of MM2S 0".into();
        let stale = (Some(from), Cause::UnwrittenRead { reader, memory: from, offset: 32 });
        assert_eq!(rig.causes(), Vec::from_iter(is_fault.then_some(stale)));
    }
}
