//! Calls that would give a wrong result or show what they should not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::aql::AgentDispatch;
use aie_runtime::hal::aql::command::{Command, Fill, InitializeDevice};
use aie_runtime::hal::wait::NoWait;
use aie_runtime::virtual_board::{Board, Turn};
use aie_runtime::{Bytes, Col, Device, Error, Pattern, Program, Row, Status, TileId};
use aie_tests::{COPY, Loaded, ServingThread, on_every_board, on_every_device, words};

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions};

/// Copies `x` to both `y` and `z`.
fn fork(graph: &mut Graph) {
    let x = graph.input::<i32>("x", 8);
    for name in ["y", "z"] {
        let output = graph.fifo::<i32>(name, 8);
        graph.kernel(&format!("to_{name}"), &Code::assembly(COPY)).reads(x).writes(output);
        graph.output(name, output);
    }
}

#[test]
fn surplus_input_is_refused_with_the_ports_and_both_sizes() {
    on_every_device(|device| {
        let graph = Loaded::new(device, fork);
        let job = |room| [graph.input("x", 1, 32), graph.output("z", 32), graph.output("y", room)];
        assert_mentions(graph.run(job(24)).unwrap_err(), &["128 bytes to port `x`", "`y`", "96"]);
        assert_eq!(graph.run(job(32)).unwrap(), [1]);

        let partial = graph.run([graph.input("x", 2, 8), graph.output("y", 8)]);
        match device.info().queues {
            0 => assert_mentions(partial.unwrap_err(), &["`z`", "all that it makes"]),
            _ => assert_eq!(
                (partial.unwrap(), graph.run([graph.output("z", 8)]).unwrap()),
                (vec![2], vec![2])
            ),
        }
    });
}

#[test]
fn work_in_place_is_right_or_refused() {
    on_every_device(|device| {
        let (tiles, data) = (Loop::new(device, 2, 1), words(1, 16 * OBJECT));
        let buffer = device.pool().copy_from(&data).unwrap();
        let part = |objects: std::ops::Range<usize>| {
            buffer.slice(objects.start * OBJECT..objects.end * OBJECT).unwrap()
        };
        let run = |transfers: Vec<_>| {
            tiles.design.submit(transfers).map(|job| drop(job.wait(LONG).unwrap()))
        };
        let halves = [part(0..8), part(8..16)].map(|half| half.from(tiles.out_of));
        run([part(0..16).to(tiles.into)].into_iter().chain(halves).collect()).unwrap();
        assert!(buffer.to_vec().unwrap() == data);

        let transposed = Pattern::of::<u32>(&[16, 16, 16], &[16, OBJECT, 1]).unwrap();
        for transfers in [
            vec![
                part(0..16).to(tiles.into).with_pattern(transposed),
                part(0..16).from(tiles.out_of),
            ],
            vec![part(0..15).to(tiles.into), part(1..16).from(tiles.out_of)],
        ] {
            assert_mentions(run(transfers).unwrap_err(), &["overwrite", "second buffer"]);
        }
        run(vec![part(1..16).to(tiles.into), part(0..15).from(tiles.out_of)]).unwrap();
        assert!(part(0..15).to_vec().unwrap() == data[OBJECT..]);
    });
}

#[test]
fn outputs_may_interleave_but_not_share_bytes() {
    on_every_device(|device| {
        let (graph, buffer) = (Loaded::new(device, fork), device.pool().alloc::<i32>(32).unwrap());
        let job = |second: u64| {
            let rows = |port, offset| {
                let rows = Pattern::of::<i32>(&[2, 8], &[16, 1])
                    .unwrap()
                    .offset_by(Bytes(offset))
                    .unwrap();
                buffer.slice(..).unwrap().from(graph.design.port(port).unwrap()).with_pattern(rows)
            };
            graph.run([graph.input("x", 4, 16), rows("y", 0), rows("z", second)])
        };
        assert_mentions(job(16).unwrap_err(), &["writes the same bytes"]);
        assert_eq!(job(32).unwrap(), [4]);
    });
}

#[test]
fn in_place_is_refused_while_the_output_is_an_earlier_jobs() {
    on_every_board(|device| {
        let (tiles, buffer) =
            (Loop::new(device, 2, 1), device.pool().alloc::<u32>(OBJECT).unwrap());
        let all = || buffer.slice(..).unwrap();
        tiles.design.submit(all().to(tiles.into)).unwrap().wait(LONG).unwrap();
        let refusal =
            tiles.design.submit([all().to(tiles.into), all().from(tiles.out_of)]).unwrap_err();
        assert_mentions(refusal, &["`out`", "what an earlier job sent"]);
    });
}

#[test]
fn a_new_buffer_never_shows_a_freed_ones_bytes() {
    on_every_device(|device| {
        let (pool, queue, tiles) = (device.pool(), device.queue(), Loop::new(device, 2, 1));
        let recycled = || {
            drop(pool.copy_from(&[0x5EC2E7u32; OBJECT]).unwrap());
            pool.alloc::<u32>(OBJECT).unwrap()
        };
        assert_eq!(recycled().to_vec().unwrap(), [0; OBJECT]);

        let buffer = recycled();
        buffer.write(1, &[7]).unwrap();
        queue.fill(&buffer.slice(4..8).unwrap(), 9).unwrap();
        assert_eq!(buffer.to_vec().unwrap()[..10], [0, 7, 0, 0, 9, 9, 9, 9, 0, 0]);

        let job = tiles.design.submit([recycled().to(tiles.into), recycled().from(tiles.out_of)]);
        assert_eq!(job.unwrap().wait(LONG).unwrap()[1].to_vec().unwrap(), [0; OBJECT]);

        // A write that was to cover it all fails, and work that we cannot see into claims it.
        let (buffer, trigger) = (recycled(), queue.trigger().unwrap());
        queue.after([trigger.event()]).unwrap().fill(&buffer, 1).unwrap();
        drop(trigger);
        queue.dispatch(&[], &[buffer.as_output()]).unwrap();
        assert_eq!(buffer.to_vec().unwrap(), [0; OBJECT]);
    });
}

#[test]
fn a_packet_cannot_write_a_freed_buffer() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (queue, pool) = (device.queue(), device.pool());
    let (buffer, trigger) = (pool.zeroed::<u32>(64).unwrap(), queue.trigger().unwrap());
    let fill = |len| Fill { target: buffer.host_address(), len: Bytes(len), pattern: 7u32.into() };
    let (fill, too_long) = (fill(256), fill(260));
    assert_mentions(queue.dispatch(&[too_long.packet()], &[]).unwrap_err(), &["within a buffer"]);

    let filled = queue.after([trigger.event()]).unwrap().dispatch(&[fill.packet()], &[]).unwrap();
    drop(buffer);
    let newcomer = pool.zeroed::<u32>(64).unwrap();
    trigger.fire();
    filled.wait(LONG).unwrap();
    assert_eq!(newcomer.to_vec().unwrap(), [0; 64]);

    assert_mentions(queue.dispatch(&[fill.packet()], &[]).unwrap_err(), &["has been freed"]);
    assert_mentions(device.call(&fill).unwrap_err(), &["has been freed"]);
}

#[test]
fn an_observer_changes_nothing() {
    let server = ServingThread::start("");
    let (owner, id) = (Device::open(&server.name()).unwrap(), TileId::new(Col(2), Row(1)));
    let (tiles, observer) = (Loop::new(&owner, 2, 1), Device::observe(&server.name()).unwrap());
    owner.poke(id, 0x7000, 5).unwrap();
    let tile = observer.array().tile(id).unwrap();
    for refusal in [
        observer.poke(id, 0x7000, 6),
        observer.reset(),
        observer.call(&InitializeDevice).map(drop),
        observer
            .configure(|array| Ok(array.tile(id)?.data_memory()?.write_word(Bytes(0x7000), 6)?)),
        observer.load(&Program::pass_through(Col(2), 1, Bytes(64)).unwrap()).map(drop),
    ] {
        assert_mentions(refusal.unwrap_err(), &["observer"]);
    }
    tile.data_memory().unwrap().write_word(Bytes(0x7000), 6).unwrap_err();
    tile.lock(9).unwrap().release(1, NoWait).unwrap_err();
    assert_eq!(
        (observer.peek(id, 0x7000).unwrap(), tile.lock(9).unwrap().state()),
        (5, Ok(Default::default()))
    );
    tiles.assert_works(1);
}

#[test]
fn a_user_function_that_never_ends_is_cancelled() {
    let (board, was_called) =
        (Board::new(Default::default()).unwrap(), Arc::<AtomicBool>::default());
    let called = was_called.clone();
    board.set_user_function(move |_| {
        called.store(true, Ordering::Relaxed);
        Ok::<_, Status>(Turn::Waiting)
    });
    let device = Device::from_board(board).unwrap();
    device.set_timeout(10 * SHORT);
    let stuck = device.call(AgentDispatch::new(0x8000, [0; 4]));
    assert!(matches!(stuck, Err(Error::Timeout { .. })) && was_called.load(Ordering::Relaxed));
    assert_mentions(stuck.unwrap_err(), &["`Turn::Done`"]);
    device.set_timeout(LONG);
    device.reset().unwrap();
    Loop::new(&device, 2, 1).assert_works(1);
}
