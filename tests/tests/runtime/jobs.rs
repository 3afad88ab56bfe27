use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use aie_runtime::hal::aql::{AgentDispatch, Status};
use aie_runtime::hal::tile::{ChannelId, Description, Descriptor, Port, TileKind};
use aie_runtime::{Bytes, Col, Device, Error, Pattern, Program, Row, ShimPort, TileId};
use aie_tests::words;
use serde_json::Value;

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

#[test]
fn more_jobs_than_a_ring_holds_come_back_in_order() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 46, 3);
        let data = |n: u64| words(n, (1 + n as usize % 3) * OBJECT);
        let jobs: Vec<_> = (0..100).map(|n| tiles.start(&data(n), data(n).len())).collect();
        for (n, job) in jobs.into_iter().enumerate().rev() {
            assert!(job.wait(LONG).unwrap()[1].to_vec().unwrap() == data(n as u64));
        }
    });
}

#[test]
fn a_job_takes_one_doorbell_and_one_packet_per_transfer() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 2);
    let before = device.counts();
    tiles.assert_works(1);
    let after = device.counts();
    assert_eq!((after.doorbells - before.doorbells, after.packets - before.packets), (1, 2));
}

/// The output's stride does not fit a packet, so it takes more packets than a ring holds, while
/// the input is one packet that cannot finish before them.
#[test]
fn a_pattern_too_large_for_a_ring_runs_between_ordinary_jobs() {
    on_both_firmwares(|device| {
        let (tiles, rows, pitch) = (Loop::new(device, 2, 1), 200, 1 << 15);
        let data = words(4, rows * OBJECT);
        let before = tiles.start(&words(5, OBJECT), OBJECT);
        let scatter = Pattern::of::<u32>(&[rows, OBJECT], &[pitch, 1]).unwrap();
        let output = device
            .pool()
            .alloc::<u32>(rows * pitch)
            .unwrap()
            .from(tiles.out_of)
            .with_pattern(scatter);
        let job = tiles
            .design
            .submit((device.pool().copy_from(&data).unwrap().to(tiles.into), output))
            .unwrap();
        tiles.assert_works(6);
        let (_, output) = job.wait(LONG).unwrap();
        for (row, expected) in data.chunks(OBJECT).enumerate() {
            assert_eq!(
                output.slice(row * pitch..row * pitch + OBJECT).unwrap().to_vec().unwrap(),
                expected
            );
        }
        assert_eq!(before.wait(LONG).unwrap()[1].to_vec().unwrap(), words(5, OBJECT));
    });
}

#[test]
fn bad_transfers_are_refused_with_their_buffers_before_any_packet() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 2, 1);
        let stranger = Device::open("virtual:vck5000").unwrap();
        let bytes = || device.pool().zeroed::<u8>(4096).unwrap();
        let wide = Pattern::of::<u8>(&[2, 1024], &[4096, 1]).unwrap();
        let sent = device.counts();
        for (transfer, cause) in [
            (bytes().to(ShimPort::new(Col(4), 0)), "column 4 has no shim DMA"),
            (bytes().to(ShimPort::new(Col(200), 0)), "column 200 has no shim DMA"),
            (bytes().to(ShimPort::new(Col(2), 2)), "2 channels each way"),
            (bytes().to(ShimPort::new(Col(2), 1)), "no route for MM2S 1 of column 2"),
            (bytes().slice(4..1028).unwrap().to(tiles.into), "not a multiple of 16"),
            (bytes().slice(..1023).unwrap().to(tiles.into), "word"),
            (
                bytes().slice(..1200).unwrap().to(tiles.into),
                "multiples of 1024 bytes (an object, or a graph's round or frame), and 1200 bytes leave 176",
            ),
            (
                bytes().to(tiles.into).with_pattern(wide),
                "reaches 5120 bytes, but the buffer has 4096",
            ),
            (stranger.pool().zeroed(1024).unwrap().to(tiles.into), "another device"),
        ] {
            let refusal = tiles.design.submit([bytes().from(tiles.out_of), transfer]).unwrap_err();
            assert_mentions(&refusal, &[cause]);
            assert_eq!(refusal.into_buffers().unwrap()[0].to_vec().unwrap(), [0; 4096]);
        }
        assert_eq!(device.counts(), sent);
        tiles.assert_works(7);
    });
}

#[test]
fn an_unknown_function_fails_and_the_queue_goes_on() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 1);
    let unknown =
        tiles.design.queue().dispatch(&[AgentDispatch::new(0x1234, [0; 4]).into()], &[]).unwrap();
    assert!(matches!(unknown.wait(LONG), Err(Error::Failed { status: Status::UNSUPPORTED, .. })));
    tiles.assert_works(8);
}

/// After a timeout, other tools fail every later job until the whole device is reset.
#[test]
fn a_failed_job_resets_only_its_own_design() {
    on_both_firmwares(|device| {
        let (broken, neighbour, data) =
            (Loop::new(device, 2, 2), Loop::new(device, 3, 2), words(9, 2 * OBJECT));
        let pool = device.pool();
        let parked =
            neighbour.design.submit(pool.copy_from(&data).unwrap().to(neighbour.into)).unwrap();
        parked.wait(LONG).unwrap();
        let flood = pool.copy_from(&words(10, 40 * OBJECT)).unwrap().to(broken.into);
        let flood = broken.design.submit(flood).unwrap();
        assert!(matches!(flood.wait(SHORT).unwrap_err().error(), Error::Timeout { .. }));

        broken.assert_works(11);
        let collect =
            neighbour.design.submit(pool.zeroed::<u32>(data.len()).unwrap().from(neighbour.out_of));
        assert_eq!(collect.unwrap().wait(LONG).unwrap().to_vec().unwrap(), data);
    });
}

#[test]
fn columns_belong_to_one_design_until_it_is_dropped() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 6, 1);
        let program = Program::pass_through(Col(2), 1, Bytes(64)).unwrap();
        let overlap = device.load(&program.at_column(Col(6))).unwrap_err();
        assert!(matches!(overlap, Error::ColumnsInUse { taken: Col(6), .. }));
        assert_mentions(
            device.load(&program.at_column(Col(5))).unwrap_err(),
            &["column 5 has no shim DMA"],
        );
        tiles.assert_works(12);

        let stuck = tiles.start(&words(13, OBJECT), 2 * OBJECT);
        drop(tiles);
        let cancelled = stuck.wait(LONG).unwrap_err();
        assert!(matches!(cancelled.error(), Error::Failed { status: Status::CANCELLED, .. }));
        let tiles = Loop::new(device, 6, 2);
        device.reset().unwrap();
        tiles.assert_works(14);
    });
}

#[test]
fn a_saved_airbin_loads_at_other_columns_and_a_corrupt_one_is_refused() {
    let file =
        Program::pass_through(Col(2), 3, Bytes(4 * OBJECT as u64)).unwrap().to_airbin().unwrap();
    for name in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let device = Device::open(name).unwrap();
        for col in [2, 7, 47] {
            let design = device
                .load(&Program::from_bytes(file.clone()).unwrap().at_column(Col(col)))
                .unwrap();
            let port = ShimPort::new(Col(col), 0);
            assert_eq!(design.port("out").unwrap(), port);
            Loop { design, into: port, out_of: port }.assert_works(col.into());
        }
    }
    for len in [0, 10, 64, file.len() / 2, file.len() - 1] {
        assert!(Program::from_bytes(&file[..len]).is_err(), "{len} bytes");
    }
}

#[test]
fn every_tile_is_configured_by_one_packet_or_by_pipelined_ones() {
    on_both_firmwares(|device| {
        let chip = Description::XCVC1902;
        let cores: Vec<_> =
            chip.tiles().filter(|&tile| chip.kind(tile) == Some(TileKind::Core)).collect();
        let descriptor = |id: TileId| {
            Descriptor::local(Bytes(u64::from(id.col.0) * 64), Bytes(u64::from(id.row.0) * 4))
        };
        let before = device.counts();
        let configured = device.configure(|array| {
            for &id in &cores {
                array.tile(id)?.slot(3)?.write(&descriptor(id))?;
                array.tile(id)?.switch().connect(Port::south(1), Port::dma(0))?;
            }
            Ok(())
        });
        configured.unwrap();
        let after = device.counts();
        let (packets, doorbells) =
            (after.packets - before.packets, after.doorbells - before.doorbells);
        match device.info().queues {
            1 => assert_eq!((packets, doorbells), (400 * 9, (400 * 9u64).div_ceil(32))),
            _ => assert_eq!((packets, doorbells), (1, 1)),
        }
        for &id in cores.iter().step_by(13) {
            let seen = device.array().tile(id).unwrap().slot(3).unwrap().read().unwrap();
            assert_eq!(
                (seen.address, seen.length),
                (descriptor(id).address, descriptor(id).length)
            );
        }

        let sent = device.counts();
        let refusal = device.configure(|array| {
            array.tile(cores[0])?.data_memory()?.write_word(Bytes(0), 1)?;
            Ok(array.tile(TileId::new(Col(50), Row(1))).map(drop)?)
        });
        assert!(matches!(refusal, Err(Error::Tile(_))));
        assert_eq!(device.counts(), sent);
    });
}

fn block_on<F: IntoFuture>(future: F) -> F::Output {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) =
        (pin!(future.into_future()), Waker::from(Arc::new(Unpark(std::thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn jobs_can_be_awaited_and_keep_their_deadlines() {
    on_both_firmwares(|device| {
        let (tiles, data) = (Loop::new(device, 2, 1), words(15, 64 * OBJECT));
        let [first, second] = [(); 2].map(|()| tiles.start(&data, data.len()));
        for [_, output] in block_on(async { [second.await.unwrap(), first.await.unwrap()] }) {
            assert!(output.to_vec().unwrap() == data);
        }
        let starved = block_on(tiles.start(&data, 2 * data.len()).wait_async(8 * SHORT));
        assert_mentions(starved.unwrap_err(), &["did not complete within", "`out`"]);
    });
}

/// Other tools lose the last events of a trace, or drop events without a word.
#[test]
fn a_trace_holds_its_last_event_and_counts_what_did_not_fit() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 1);
    device.start_trace(10_000);
    tiles.assert_works(16);
    let trace = device.stop_trace();
    let json: Value = serde_json::from_str(&trace.to_json()).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    let track = events.iter().find(|event| event["args"]["name"] == "(2, 1) MM2S 0").unwrap();
    let spans = events.iter().filter(|event| event["ph"] == "X" && event["tid"] == track["tid"]);
    assert_eq!((spans.count(), trace.overrun()), (9, 0));
    let job = events.iter().find(|event| event["name"] == "the job" && event["ph"] == "e").unwrap();
    assert_eq!((&job["args"]["packets"], &job["args"]["outcome"]), (&2.into(), &"ok".into()));

    device.start_trace(1);
    (17..20).for_each(|seed| tiles.assert_works(seed));
    assert!(device.stop_trace().overrun() > 2);
}

/// A cache of configurations once skipped the reset, and the second run met the first one's locks.
#[test]
fn the_same_program_starts_afresh_whatever_its_locks_were_left_at() {
    on_both_firmwares(|device| {
        let leave_data = |tiles: &Loop| {
            let input = device.pool().copy_from(&words(20, OBJECT)).unwrap();
            tiles.design.submit(input.to(tiles.into)).unwrap().wait(LONG).unwrap();
        };
        leave_data(&Loop::new(device, 2, 2));
        let tiles = Loop::new(device, 2, 2);
        tiles.assert_works(21);
        for restart in [aie_runtime::Design::rearm, aie_runtime::Design::reload] {
            leave_data(&tiles);
            restart(&tiles.design).unwrap();
            tiles.assert_works(22);
        }
    });
}

/// The vendor's firmware does not copy an AIRBIN that has a single entry.
#[test]
fn the_smallest_program_is_loaded() {
    on_both_firmwares(|device| {
        let mut builder = Program::builder(Description::XCVC1902);
        builder
            .configure(|array| array.shim(Col(2))?.link_dma(ChannelId::mm2s(0)).map(drop))
            .unwrap();
        let file = builder.build().unwrap().to_airbin().unwrap();
        let (_design, array) =
            (device.load(&Program::from_bytes(file).unwrap()).unwrap(), device.array());
        assert_eq!(array.tile(TileId::shim(Col(2))).unwrap().read_register(0x1_F000), Ok(1 << 10));
    });
}
