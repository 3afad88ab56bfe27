//! AIE1 locks, descriptors and channels.

use aie_hal::tile::{Axis, ChannelFault, ChannelId, ChannelStall, Descriptor, LockState, Port};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, DeviceAddr};
use aie_virtual::Cause;
use aie_virtual::internal::{PlatformError, RecordKind};
use proptest::prelude::*;

use crate::rig::{DRAM, DRAM_SIZE, MM2S, OUTPUT, Rig, S2MM, at, data, external, local};

/// Shim 2 to a tile's two buffers of `words`, and back.
fn loopback(words: usize) -> Rig {
    let (rig, tile) = (Rig::vck5000(), at(2, 3));
    rig.route_up(tile, Port::dma(0));
    rig.route_down(tile, Port::dma(0));
    rig.ping_pong(tile, words);
    rig
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn data_returns_through_a_tiles_buffers(size in 1..4096usize, objects in 1..20usize, late: bool) {
        let (rig, input) = (loopback(size), data(1, size * objects));
        rig.send(2, &input);
        if late {
            rig.settle();
        }
        rig.expect(2, input.len());
        prop_assert_eq!(rig.received(input.len() + 1), [&input[..], &[0]].concat());
        prop_assert!(rig.status(at(2, 0), MM2S).is_idle() && rig.status(at(2, 0), S2MM).is_idle());
        prop_assert_eq!(rig.causes(), []);
    }

    /// With a trace, no burst takes the short way between two channels.
    #[test]
    fn a_trace_changes_nothing_of_a_stream(size in 1..40usize, sent in 1..400usize, taken in 1..400usize) {
        let [plain, traced] = [false, true].map(|is_traced| {
            let (rig, tile) = (loopback(size), at(2, 3));
            if is_traced {
                rig.platform().start_trace(1);
            }
            rig.send(2, &data(9, sent));
            rig.expect(2, taken);
            let output = rig.received(taken);
            let locks = [0, 1].map(|lock| rig.tile(tile).lock(lock).unwrap().state().unwrap());
            let owed = [tile, at(2, 0)].map(|tile| [S2MM, MM2S].map(|id| rig.owed(tile, id)));
            (output, rig.read_memory(tile, 0, size), locks, owed, rig.causes())
        });
        prop_assert_eq!(plain, traced);
    }
}

#[test]
fn a_lock_is_a_held_flag_and_a_value() {
    let rig = Rig::vck5000();
    for tile in [at(0, 8), at(47, 0)] {
        let lock = rig.tile(tile).lock(15).unwrap();
        let state = || lock.state().map(|LockState { value, held, .. }| (value, held)).unwrap();
        assert!(lock.acquire(1, NoWait).is_err());
        lock.acquire(0, NoWait).unwrap();
        assert!(lock.acquire(None, NoWait).is_err());
        assert_eq!(state(), (0, true));
        lock.release(1, NoWait).unwrap();
        lock.acquire(None, NoWait).unwrap();
        lock.release(None, NoWait).unwrap();
        assert_eq!(state(), (1, false));
    }
}

#[test]
fn a_stalled_sink_holds_back_the_source_after_a_few_words() {
    let (rig, input) = (loopback(100), data(2, 1000));
    rig.send(2, &input);
    rig.settle();
    // Two buffers, and eight words in each of four switches on the way up and on the way down.
    assert_eq!(rig.owed(at(2, 0), MM2S), 1000 - 200 - 32);
    assert_eq!(rig.owed(at(2, 3), MM2S), 200 - 32);
    assert!(rig.status(at(2, 0), MM2S).running);
    assert_eq!(rig.status(at(2, 3), S2MM).stall, Some(ChannelStall::Acquire));
    rig.expect(2, 1000);
    assert_eq!(rig.received(1000), input);
}

#[test]
fn a_transfer_that_ends_mid_object_leaves_its_lock_held() {
    let rig = loopback(300);
    rig.send(2, &data(3, 1024));
    rig.expect(2, 1024);
    rig.settle();
    assert_eq!(rig.owed(at(2, 0), S2MM), 124);
    let (sink, source) = (rig.status(at(2, 3), S2MM), rig.status(at(2, 3), MM2S));
    assert_eq!((sink.descriptor, sink.stall), (1, None));
    assert_eq!((source.descriptor, source.stall), (3, Some(ChannelStall::Acquire)));
    assert!(rig.tile(at(2, 3)).lock(1).unwrap().state().unwrap().held);
}

#[test]
fn a_full_queue_drops_a_push() {
    let (rig, shim) = (Rig::vck5000(), at(2, 0));
    let channel = rig.tile(shim).channel(ChannelId::mm2s(1)).unwrap();
    for slot in 1..=5 {
        rig.describe(shim, slot, external(0, slot.into()));
        channel.push_unchecked(slot).unwrap();
    }
    let status = channel.status().unwrap();
    assert_eq!((status.queued, status.overflowed, status.running), (4, true, false));
    assert_eq!(rig.owed(shim, channel.id()), 1 + 2 + 3 + 4);
    let overflow = Cause::QueueOverflow { channel: channel.id(), descriptor: 5 };
    assert_eq!(rig.causes(), [(Some(shim), overflow)]);

    rig.poke(shim, 0x1D164, 1 << 29);
    channel.enable().unwrap();
    rig.settle();
    let status = channel.status().unwrap();
    assert_eq!((status.queued, status.overflowed, status.descriptor), (3, false, 1));
}

#[test]
fn a_paused_disabled_or_stalled_channel_moves_nothing_and_loses_nothing() {
    let holds: [fn(&Rig, bool); 3] = [
        |rig, on| rig.tile(at(2, 0)).channel(S2MM).unwrap().set_paused(on).unwrap(),
        |rig, on| rig.tile(at(2, 0)).channel(S2MM).unwrap().set_control(!on).unwrap(),
        |rig, on| rig.platform().stall(at(2, 0), S2MM, on).unwrap(),
    ];
    for hold in holds {
        let (rig, input) = (loopback(64), data(4, 640));
        rig.expect(2, 640);
        rig.send(2, &input[..128]);
        rig.settle();
        hold(&rig, true);
        rig.send(2, &input[128..]);
        rig.settle();
        assert_eq!(rig.owed(at(2, 0), S2MM), 512);
        hold(&rig, false);
        assert_eq!(rig.received(640), input);
    }
    let missing = Rig::vck5000().platform().stall(at(4, 0), S2MM, true);
    assert_eq!(missing, Err(PlatformError::NoChannel(at(4, 0), S2MM)));
}

#[test]
fn two_dimensional_addressing_transposes() {
    let (rig, tile, matrix) = (Rig::vck5000(), at(2, 1), data(5, 12));
    let mut by_columns = local(0x100, 12);
    by_columns.axes = Some([
        Axis { offset: 4, wrap: 3, increment: 1 },
        Axis { offset: 1, wrap: 4, increment: 3 },
    ]);
    rig.write_memory(tile, 0x100, &matrix);
    rig.route_down(tile, Port::dma(0));
    rig.start(tile, MM2S, 0, by_columns);
    rig.expect(2, 12);
    assert_eq!(rig.received(12), [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11].map(|n| matrix[n]));
}

#[test]
fn a_shim_descriptor_waits_for_its_lock_and_follows_its_chain() {
    let (rig, shim, input) = (Rig::vck5000(), at(2, 0), data(6, 24));
    rig.route_up(shim, rig.array.shim(Col(2)).unwrap().link_dma(S2MM).unwrap());
    rig.write_dram(0, &input);
    rig.describe(shim, 5, external(0, 8));
    rig.start(shim, MM2S, 4, external(32, 16).acquiring(7, 1).releasing(7, 0).then(5));
    rig.expect(2, 24);
    rig.settle();
    assert_eq!(
        (rig.status(shim, MM2S).stall, rig.owed(shim, MM2S)),
        (Some(ChannelStall::Acquire), 24)
    );
    rig.tile(shim).lock(7).unwrap().release(1, NoWait).unwrap();
    assert_eq!(rig.received(24), [&input[8..], &input[..8]].concat());
}

#[test]
fn a_descriptor_that_cannot_run_stops_its_channel_and_says_why() {
    let (shim, tile) = (at(2, 0), at(2, 1));
    let past_dram = DRAM + DRAM_SIZE as u64 - 16;
    let (mut invalid, mut fifo) = (local(0, 8), local(0, 8));
    (invalid.valid, fifo.fifo_counter) = (false, Some(0));
    let cases = [
        (
            shim,
            Descriptor::external(DeviceAddr(past_dram), Bytes(32)),
            Cause::DmaOutOfRange { channel: MM2S, address: past_dram },
        ),
        (tile, invalid, Cause::InvalidDescriptor { channel: MM2S, descriptor: 3 }),
        (tile, fifo, Cause::NotModelled("FIFO mode (MM2S 0, descriptor 3)".into())),
    ];
    for (place, descriptor, cause) in cases {
        let rig = Rig::vck5000();
        rig.start(place, MM2S, 3, descriptor);
        rig.settle();
        assert_eq!(rig.causes(), [(Some(place), cause)]);
        let status = rig.status(place, MM2S);
        assert!(status.running);
        assert_eq!(status.fault, (place == shim).then_some(ChannelFault::AxiDecode));
    }
}

#[test]
fn a_tile_transfer_may_not_pass_the_end_of_memory() {
    let (rig, tile) = (Rig::vck5000(), at(2, 1));
    rig.describe(tile, 0, local(0, 8));
    rig.poke(tile, 0x1D000, 0x1FFC);
    rig.poke(tile, 0x1DE04, 0);
    rig.poke(tile, 0x1DE00, 1);
    rig.settle();
    assert_eq!(
        rig.causes(),
        [(Some(tile), Cause::DmaOutOfRange { channel: S2MM, address: 0x7FF0 })]
    );
}

#[test]
fn rewriting_a_live_descriptor_is_noted_and_leaves_the_transfer_alone() {
    let (rig, input) = (loopback(8), data(7, 8));
    rig.expect(2, 8);
    rig.settle();
    rig.describe(at(2, 0), 2, external(OUTPUT + 64, 8));
    rig.send(2, &input);
    assert_eq!(rig.received(8), input);
    let rewritten = Cause::LiveDescriptorRewritten { channel: S2MM, descriptor: 2 };
    assert_eq!(rig.causes(), [(Some(at(2, 0)), rewritten)]);
}

#[test]
fn a_descriptor_that_has_run_many_times_is_checked_again_once_it_is_rewritten() {
    let (rig, tile, input) = (Rig::vck5000(), at(2, 3), data(8, 64));
    rig.route_up(tile, Port::dma(0));
    rig.describe(tile, 1, local(0x100, 4).then(0));
    rig.start(tile, S2MM, 0, local(0, 4).then(1));
    rig.send(2, &input);
    rig.settle();
    rig.describe(tile, 1, local(0x200, 4).then(0));
    rig.send(2, &input[..32]);
    rig.settle();
    assert_eq!([0, 0x100, 0x200].map(|it| rig.peek(tile, it)), [input[24], input[60], input[28]]);
    assert_eq!(rig.causes(), []);

    rig.poke(tile, 0x1_D020, 0x1FFF);
    rig.send(2, &input[..8]);
    rig.settle();
    assert_eq!(
        rig.causes(),
        [(Some(tile), Cause::DmaOutOfRange { channel: S2MM, address: 0x7FFC })]
    );
}

#[test]
fn rewriting_a_queued_descriptor_and_writing_with_no_clock_are_faults() {
    let rig = loopback(8);
    rig.expect(2, 8);
    rig.describe(at(2, 0), 2, external(OUTPUT + 64, 8));
    rig.array.shim(Col(3)).unwrap().set_column_clock(false).unwrap();
    rig.poke(at(3, 1), 0, 1);
    let faults: Vec<_> = rig.platform().faults(0..50).into_iter().map(|it| it.cause).collect();
    assert!(matches!(
        faults[..],
        [Cause::QueuedDescriptorRewritten { descriptor: 2, .. }, Cause::WriteWithClockOff]
    ));
}

#[test]
fn the_blank_descriptor_that_an_airbin_queues_on_a_shim_is_dropped() {
    let rig = Rig::vck5000();
    rig.poke(at(2, 0), 0x1D150, 1);
    rig.poke(at(2, 0), 0x1D154, 0);
    rig.settle();
    assert!(rig.status(at(2, 0), MM2S).is_idle());
    assert_eq!(rig.causes(), []);
}

#[test]
fn an_endless_chain_cannot_keep_a_run_from_returning() {
    let (rig, tile) = (Rig::vck5000(), at(9, 4));
    rig.connect(tile, Port::dma(0), Port::dma(0));
    rig.start(tile, MM2S, 0, local(0, 100).then(0));
    rig.start(tile, S2MM, 1, local(0x1000, 77).then(1));
    rig.start(at(2, 0), S2MM, 1, external(0, 0).then(1));
    assert!((0..3).all(|_| rig.run_once()));
    rig.tile(tile).channel(MM2S).unwrap().set_reset(true).unwrap();
    rig.tile(at(2, 0)).channel(S2MM).unwrap().disable().unwrap();
    rig.settle();
    assert!(rig.status(tile, MM2S).is_idle());
}

#[test]
fn the_trace_keeps_the_first_events_and_counts_the_rest() {
    let traced = |limit| {
        let rig = loopback(8);
        rig.platform().start_trace(limit);
        rig.send(2, &data(8, 8));
        rig.expect(2, 8);
        rig.settle();
        rig.platform().stop_trace()
    };
    let (whole, cut) = (traced(1000), traced(3));
    assert_eq!((whole.overrun, cut.overrun), (0, whole.events.len() as u64 - 3));
    assert_eq!(cut.events, whole.events[..3]);
    assert!(whole.events.is_sorted_by_key(|event| event.time));
    let place =
        |tile, kind| whole.events.iter().position(|e| (e.tile, e.kind) == (tile, kind)).unwrap();
    assert!(
        [
            place(at(2, 3), RecordKind::LockAcquired { lock: 0, value: 0 }),
            place(at(2, 3), RecordKind::TransferStarted { channel: S2MM, descriptor: 0 }),
            place(at(2, 3), RecordKind::LockReleased { lock: 0, value: 1 }),
            place(at(2, 0), RecordKind::TransferFinished { channel: S2MM, words: 8 }),
        ]
        .is_sorted()
    );
}
