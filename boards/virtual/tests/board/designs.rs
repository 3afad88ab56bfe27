//! Configuring tiles in bulk: AIRBIN, CONFIGURE and transactions.

use aie_hal::aql::command::{Airbin, Command, Configure, ConfigureSource, Hello, TileRange};
use aie_hal::aql::{Status, bram};
use aie_hal::bus::Bus;
use aie_hal::txn::Version;
use aie_hal::wait::NoWait;
use aie_hal::{Col, DeviceAddr, HostAddr, RegAddr, Row, TileId};
use aie_virtual::Activity;

use crate::host::{HEAP, Host, OK, PENDING, record, register};

const CORE_CONTROL: u32 = 0x3_2000;

fn device(address: HostAddr) -> DeviceAddr {
    DeviceAddr(address.0 - HEAP + bram::DRAM_BASE.0)
}

fn in_array(address: RegAddr) -> DeviceAddr {
    DeviceAddr(0x200_0000_0000 + u64::from(address.0))
}

#[test]
fn two_long_tables_load_side_by_side_and_move_either_way() {
    let host = Host::new();
    let words: Vec<_> = (1..=600u32).map(u32::to_le_bytes).collect();
    let place = |n: usize, col: u8| register(col + 1 - (n % 2) as u8, 2, 4 * n as u32);
    let sections: Vec<_> = words.iter().enumerate().map(|(n, w)| (place(n, 20), &w[..])).collect();
    let table = host.table(&sections);
    let loads = [(1, 8), (2, 49)]
        .map(|(queue, col)| host.submit(queue, Airbin { table, column: Col(col) }.packet()));
    let quick = host.submit(3, Hello { value: 0 }.packet());
    host.board.run();
    assert_eq!([loads[0], loads[1], quick].map(|s| host.status(s)), [PENDING, PENDING, OK]);

    while loads.iter().any(|&load| host.status(load) == PENDING) {
        assert_eq!(host.board.run(), Activity::Progress);
    }
    assert_eq!(loads.map(|load| host.status(load)), [OK; 2]);
    host.board.with_platform(|platform| {
        for west in [7, 48] {
            assert!((0..600).all(|n| platform.array_read(place(n, west)) == Ok(n as u32 + 1)));
            let controls =
                [1, 2, 3].map(|row| platform.array_read(register(west, row, CORE_CONTROL)));
            assert_eq!(controls.map(|control| control.unwrap() & 1), [0, 1, 0]);
        }
    });
}

#[test]
fn a_table_that_changes_after_its_check_stays_inside_its_columns() {
    let host = Host::new();
    let sections: Vec<_> = (0..100).map(|n| (register(4, 1, 4 * n), &[7; 4][..])).collect();
    let table = host.table(&sections);
    let load = host.submit(1, Airbin { table, column: Col(4) }.packet());
    while host.board.with_platform(|p| p.array_read(register(4, 1, 0))) == Ok(0) {
        host.board.run();
    }
    let last_address = (table.0 - HEAP) as usize + 99 * 16 + 8;
    host.board.dram().store(last_address, register(9, 1, 0).0).unwrap();
    host.settle();
    assert_eq!((host.status(load), host.last_reply(1)), (Some(Status::MALFORMED), 99));
    assert_eq!([register(9, 1, 0), register(4, 1, CORE_CONTROL)].map(|r| host.read(r) & 1), [0, 0]);
}

#[test]
fn configure_copies_a_block_or_a_chain_and_starts_just_its_cores() {
    let host = Host::new();
    let tiles = TileRange { first: TileId::new(Col(5), Row(2)), cols: 1, rows: 2 };
    let data = device(host.upload(&[1, 0, 0, 0, 2, 0, 0, 0]));
    let source =
        ConfigureSource::Block { target: in_array(register(5, 2, 0)), source: data, bytes: 8 };
    assert_eq!(host.run(1, Configure { source, tiles }.packet()), OK);
    assert_eq!([0, 4, 8].map(|at| host.read(register(5, 2, at))), [1, 2, 0]);
    assert_eq!([1, 2, 3, 4].map(|row| host.read(register(5, row, CORE_CONTROL)) & 1), [0, 1, 1, 0]);

    let descriptor = |next: u64, offset: u64, target| {
        let fields = [next, data.0 + offset, in_array(target).0, 4, 0, 0, 0, 0];
        device(host.upload(&fields.map(u64::to_le_bytes).concat()))
    };
    let tail = descriptor(0, 0, register(5, 3, 4));
    let head = descriptor(tail.0, 4, register(5, 3, 0));
    let chain = |head, tail| Configure { source: ConfigureSource::Chain { head, tail }, tiles };
    assert_eq!(host.run(1, chain(head, tail).packet()), OK);
    assert_eq!([0, 4].map(|at| host.read(register(5, 3, at))), [2, 1]);

    let endless = descriptor(device(host.allocate(0)).0, 0, register(5, 3, 8));
    assert_eq!(host.run(1, chain(endless, tail).packet()), Some(Status::MALFORMED));
    assert_eq!(host.read(register(5, 3, 8)), 0);
}

#[test]
fn a_transaction_runs_at_its_column_in_either_version() {
    for version in [Version::Original, Version::Compact] {
        let host = Host::new();
        let stream = record(version, |bus| {
            bus.write_block(register(0, 1, 0), &[1, 2, 0xFF]).unwrap();
            bus.write_masked(register(0, 1, 8), 0xF0, 0x30).unwrap();
            (0..1000).for_each(|n| bus.write(register(1, 8, 4 * n), n + 1).unwrap());
        });
        assert_eq!(host.run(1, host.transaction(&stream, 48)), OK);
        assert_eq!([0, 4, 8].map(|at| host.read(register(48, 1, at))), [1, 2, 0x3F]);
        assert_eq!([0, 3996].map(|at| host.read(register(49, 8, at))), [1, 1000]);
        assert_eq!(host.read(register(0, 1, 0)), 0);
    }
}

#[test]
fn a_poll_waits_beside_other_queues_and_times_out() {
    let host = Host::new();
    let stream = record(Version::Compact, |bus| {
        for n in 0..2 {
            bus.poll(register(3, 3, 0), 3, n + 1, &mut NoWait).unwrap();
            bus.write(register(3, 3, 4 + 4 * n), 9).unwrap();
        }
    });
    let signal = host.submit(1, host.transaction(&stream, 0));
    assert_eq!((host.settle(), host.read(register(3, 3, 4))), (Activity::Waiting, 0));
    host.write(register(3, 3, 0), 0x11);
    assert_eq!((host.status(signal), host.read(register(3, 3, 4))), (PENDING, 9));

    while host.settle() == Activity::Waiting {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!((host.status(signal), host.last_reply(1)), (Some(Status::TIMEOUT), 16 + 16 + 12));
    assert_eq!(host.read(register(3, 3, 8)), 0);
}
