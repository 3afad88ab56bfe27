//! The board that plays the vendor's firmware.

use aie_hal::aql::bram::{self, descriptor};
use aie_hal::aql::command::*;
use aie_hal::aql::{Barrier, Header, Packet, SignalHandle};
use aie_hal::{Col, Direction, HostAddr, Row, TileId};
use aie_virtual::BoardOptions;

use crate::host::{HEAP, Host, OK, PENDING, register, row};

#[track_caller]
fn flags(text: &str, misuse: impl FnOnce(&Host)) {
    let host = Host::with("stock");
    misuse(&host);
    host.settle();
    let incidents: Vec<_> = host.board.incidents().iter().map(ToString::to_string).collect();
    assert!(incidents.iter().any(|line| line.contains(text)), "{incidents:?}");
}

fn hello() -> Packet {
    Hello { value: 0 }.packet()
}

fn design(host: &Host, column: u8) -> Packet {
    let table = host.table(&[(register(2, 1, 0), &[0; 4]), (register(3, 1, 0), &[0; 4])]);
    Airbin { table, column: Col(column) }.packet()
}

#[test]
fn a_careful_host_causes_no_incident() {
    let host = Host::with("stock");
    assert_eq!(host.ask(1, GetInfo { attribute: Attribute::FEATURES }), 0);
    host.loop_back();
    (0..40).for_each(|_| host.echoes(1, 0));
    let tiles = TileRange { first: TileId::new(Col(10), Row(1)), cols: 2, rows: 1 };
    assert_eq!(host.run(1, InitializeSegment { tiles }.packet()), OK);
    assert_eq!(host.run(1, design(&host, 10)), OK);
    let broken = |text: &String| text.contains("vendor");
    assert_eq!(host.board.incidents().iter().map(ToString::to_string).find(broken), None);
}

#[test]
fn it_offers_none_of_our_additions() {
    let host = Host::with("stock");
    assert_eq!(host.run(1, Translate { address: HostAddr(8) }.packet()), OK);
    assert_eq!((host.run(1, BuildId.packet()), host.failure(1)), (OK, None));
    assert_eq!(host.run(2, hello()), PENDING);

    host.submit(1, row(Direction::S2mm, 0, HostAddr(HEAP), 64).packet());
    assert_eq!(host.run(1, hello().with_barrier()), OK);
    assert_eq!(host.run(0, hello()), PENDING);
}

#[test]
fn each_broken_rule_is_named() {
    let receive = || row(Direction::S2mm, 0, HostAddr(HEAP + 4096), 64).packet();
    let read = || ReadRegister { address: register(2, 1, 0) }.packet();
    flags("never looks at queue 2", |host| _ = host.submit(2, hello()));
    flags("null signal", |host| _ = host.publish(1, hello()));
    flags("invalid header", |host| _ = host.submit(1, hello().with_header(Header::INVALID)));
    flags("function 0x54", |host| _ = host.submit(1, Translate { address: HostAddr(8) }.packet()));
    flags("function 0x201", |host| _ = host.submit(1, Cancel::all(0).packet()));
    flags("S2MM 0 of column 2 busy", |host| _ = [0, 1].map(|_| host.submit(1, receive())));
    flags("only in their slot", |host| _ = host.submit(1, read()));
    flags("barrier-OR", |host| _ = host.submit(1, Barrier::any([SignalHandle::NULL; 5]).into()));
    flags("on queue 0", |host| _ = host.submit(0, Barrier::all([SignalHandle::NULL; 5]).into()));
    flags("attribute 0", |host| _ = host.ask(1, GetInfo { attribute: Attribute::NAME }));
    flags("odd distance", |host| _ = host.submit(1, design(host, 7)));
    flags("initialise the segment first", |host| _ = host.submit(1, design(host, 10)));
    flags("2 to 512 entries", |host| {
        let table = host.table(&[(register(2, 1, 0), &[0; 4])]);
        host.submit(1, Airbin { table, column: Col(2) }.packet());
    });
    flags("size was not written", |host| {
        host.board.bram().store(bram::descriptor(1) + descriptor::SIZE, 0u32).unwrap();
        host.submit(1, hello());
    });
    flags("left valid", |host| {
        (0..64).for_each(|_| _ = host.publish(1, read()));
        host.settle();
        host.submit(1, receive());
    });
}

#[test]
fn an_unknown_option_is_named() {
    let error = "stock,turbo".parse::<BoardOptions>().unwrap_err();
    assert!(error.to_string().contains("`turbo`"));
}
