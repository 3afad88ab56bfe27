//! ND_MEMCPY through a shim whose channels are joined back to back.

use std::sync::Arc;

use aie_hal::aql::bram::signal;
use aie_hal::aql::command::{Channel, Command, NdMemcpy, Owed, Progress};
use aie_hal::aql::{Dimension, NdShape, SignalHandle, Status};
use aie_hal::mem::View;
use aie_hal::{Col, Direction, HostAddr, Words};
use aie_virtual::internal::HostMemory;
use aie_virtual::{Activity, BoardError};
use proptest::prelude::*;

use crate::host::{Host, OK, PENDING, pattern, row};

fn shapes() -> impl Strategy<Value = NdShape> {
    let dimension = (1..5u16, 0..40u16).prop_map(|(count, n)| Dimension { count, stride: 16 * n });
    (1..20u32, [dimension.clone(), dimension.clone(), dimension])
        .prop_map(|(words, outer)| NdShape { row_bytes: 4 * words, outer })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn rows_move_in_the_order_of_the_nested_loops(shape in shapes()) {
        let host = Host::new();
        host.loop_back();
        let data = pattern(shape.extent().0 as usize);
        let [a, b, c] = shape.outer.map(|d| (usize::from(d.count), usize::from(d.stride)));
        let mut expected = Vec::new();
        for k in 0..c.0 {
            for j in 0..b.0 {
                for i in 0..a.0 {
                    expected.extend(&data[k * c.1 + j * b.1 + i * a.1..][..shape.row_bytes as usize]);
                }
            }
        }
        let output = host.allocate(expected.len() + 64);
        let gather = NdMemcpy { shape, ..row(Direction::Mm2s, 1, host.upload(&data), 0) };
        host.submit(1, gather.packet());
        let receive = row(Direction::S2mm, 1, output, expected.len() as u32);
        prop_assert_eq!(host.run(1, receive.packet()), OK);

        expected.extend([0; 64]);
        prop_assert_eq!(host.download(output, expected.len()), expected);
        prop_assert_eq!(host.board.incidents(), []);
    }
}

#[test]
fn transfers_from_all_queues_line_up_on_one_channel() {
    let host = Host::new();
    host.loop_back();
    let data = pattern(60 * 4096);
    let sends: Vec<_> = (data.chunks(4096).enumerate())
        .map(|(n, chunk)| {
            let send =
                host.submit(5 - n % 5, row(Direction::Mm2s, 0, host.upload(chunk), 4096).packet());
            host.settle();
            send
        })
        .collect();
    assert_eq!(host.status(sends[59]), PENDING);
    host.echoes(0, 1);

    let output = host.allocate(data.len());
    assert_eq!(host.run(0, row(Direction::S2mm, 0, output, data.len() as u32).packet()), OK);
    assert!(sends.iter().all(|&send| host.status(send) == OK));
    assert_eq!(host.download(output, data.len()), data);
    assert_eq!((host.settle(), host.board.incidents()), (Activity::Idle, vec![]));
}

#[test]
fn progress_counts_the_words_that_a_channel_is_owed() {
    let host = Host::new();
    host.loop_back();
    let channel = Channel::shim(Col(2), Direction::S2mm, 0);
    let owed = |words| Owed { words: Words(words), exact: true };
    assert_eq!(host.ask(2, Progress { channel }), owed(0));

    let outer = [Dimension { count: 10, stride: 400 }, Dimension::ONCE, Dimension::ONCE];
    let (shape, buffer) = (NdShape { row_bytes: 400, outer }, host.allocate(4000));
    host.submit(1, NdMemcpy { channel, buffer, shape }.packet());
    host.submit(1, row(Direction::S2mm, 0, buffer, 80).packet());
    let mut left = 1020;
    for words in [24, 76, 650, 255, 15] {
        assert_eq!(host.run(3, row(Direction::Mm2s, 0, buffer, 4 * words).packet()), OK);
        left -= u64::from(words);
        assert_eq!(host.ask(2, Progress { channel }), owed(left));
    }
}

struct Leaked(View<'static>);

impl HostMemory for Leaked {
    fn view(&self) -> View<'_> {
        self.0
    }
}

#[test]
fn packets_name_host_memory_only_while_it_is_mapped() {
    let pages = Vec::leak(vec![0; 3 * 4096]);
    let start = pages.as_ptr().align_offset(64);
    let view = View::from_mut(&mut pages[start..][..8192]);
    let memory = Arc::new(Leaked(view));
    assert!(matches!(Host::new().board.map_host(memory.clone()), Err(BoardError::NoHostWindow)));

    let host = Host::with("host-window");
    host.loop_back();
    let address = host.board.map_host(memory.clone()).unwrap();
    assert!(matches!(host.board.map_host(memory.clone()), Err(BoardError::BadHostRange(_))));
    let data = pattern(4096);
    view.write(0, &data).unwrap();
    view.store(4096 + signal::VALUE, 1i64).unwrap();
    let send = row(Direction::Mm2s, 0, address, 4096).packet();
    host.publish(1, send.with_completion(SignalHandle(address.0 + 4096)));
    let output = host.allocate(4096);
    assert_eq!(host.run(1, row(Direction::S2mm, 0, output, 4096).packet()), OK);
    assert_eq!((host.download(output, 4096), view.load(4096 + signal::VALUE)), (data, Ok(0i64)));

    let overrun = row(Direction::Mm2s, 0, HostAddr(address.0 + 16), 8192);
    assert_eq!(host.run(1, overrun.packet()), Some(Status::BAD_ADDRESS));

    let late = host.submit(1, row(Direction::S2mm, 0, HostAddr(address.0 + 6144), 64).packet());
    host.settle();
    assert!(host.board.unmap_host(address));
    host.run(2, row(Direction::Mm2s, 0, output, 64).packet());
    assert_eq!((host.status(late), view.load(6144)), (Some(Status::DEVICE_FAULT), Ok(0u64)));
    assert_eq!(Arc::strong_count(&memory), 1);
    assert_eq!(host.run(1, send), Some(Status::BAD_ADDRESS));
}
