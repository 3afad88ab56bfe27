//! Protected registers, resets and bus errors, on both cards.

use aie_hal::aql::NdShape;
use aie_hal::aql::Status;
use aie_hal::aql::command::{
    Attribute, Channel, Command, GetInfo, InitializeDevice, InitializeSegment, Lock, NdMemcpy,
    ReadRegister, StopChannel, TileRange,
};
use aie_hal::tile::{Description, LockAction};
use aie_hal::{Col, Direction, RegAddr, Row, TileId};
use aie_virtual::{Card, Cause};

use crate::host::{Host, OK, register, row};

const NO_REGISTER: u32 = 0x1_9000;

fn vek280(col: u8, row: u8, offset: u32) -> RegAddr {
    Description::XCVE2802.address(TileId::new(Col(col), Row(row)), offset).unwrap()
}

fn tile(col: u8, row: u8) -> TileRange {
    TileRange::single(TileId::new(Col(col), Row(row)))
}

#[test]
fn no_reset_lets_a_stray_access_raise_a_bus_error() {
    for card in Card::ALL {
        let host = Host::with(card.name());
        let stray = card.chip().address(TileId::new(Col(2), Row(3)), NO_REGISTER).unwrap();
        host.read(stray);
        for reset in [
            InitializeDevice.packet(),
            InitializeSegment { tiles: tile(2, 1) }.packet(),
            StopChannel { channel: Channel::shim(Col(6), Direction::S2mm, 0) }.packet(),
        ] {
            assert_eq!(host.run(1, reset), OK);
            host.write(stray, 1);
        }
        assert_eq!(host.board.incidents(), [], "{card:?}");
    }
}

#[test]
fn on_the_vendors_firmware_a_stray_access_is_a_bus_error() {
    let host = Host::with("stock");
    host.publish(0, ReadRegister { address: register(2, 1, NO_REGISTER) }.packet());
    host.settle();
    let incidents = host.board.incidents();
    assert!(matches!(incidents[0].cause, Cause::BusError { offset: NO_REGISTER, .. }));
}

#[test]
fn a_host_cannot_write_a_protected_register() {
    let (axi_config, column_clock) = (register(2, 0, 0x1_E020), vek280(5, 0, 0xF_FF20));
    for (card, address, kept) in [("vck5000", axi_config, 0b1100), ("vek280", column_clock, 1)] {
        let host = Host::with(card);
        host.write(address, 0);
        assert_eq!(host.read(address), kept);
        assert!(matches!(host.board.incidents()[0].cause, Cause::ProtectedWrite { .. }));
    }
}

#[test]
fn a_vek280_resets_only_the_columns_that_are_named() {
    let host = Host::with("vek280");
    // A shim's descriptor, a memory tile's lock and a core's lock.
    let marks =
        |col| [vek280(col, 0, 0x1_D000), vek280(col, 2, 0xC_0000), vek280(col, 10, 0x1_F000)];
    [2, 3, 6].map(marks).as_flattened().iter().for_each(|&mark| host.write(mark, 5));
    assert_eq!(host.run(1, InitializeSegment { tiles: tile(3, 1) }.packet()), OK);
    assert_eq!(
        [2, 3, 6].map(|col| marks(col).map(|mark| host.read(mark))),
        [[5; 3], [0; 3], [5; 3]]
    );
    assert_eq!(host.board.incidents(), []);
}

#[test]
fn a_stopped_channel_of_a_vek280_is_emptied_and_keeps_its_route() {
    let host = Host::with("vek280");
    // MM2S 0 to S2MM 0, in the shim's own switch.
    for (offset, value) in
        [(0x1_F000, 1 << 10), (0x1_F004, 1 << 4), (0x3_F114, 1 << 31), (0x3_F010, 1 << 31 | 5)]
    {
        host.write(vek280(2, 0, offset), value);
    }
    let abandoned = host.allocate(64);
    let starved = row(Direction::S2mm, 0, abandoned, 64);
    let signal = host.submit(2, starved.packet());
    host.settle();
    assert_eq!(host.run(1, StopChannel { channel: starved.channel }.packet()), OK);
    host.echoes(1, 0);
    assert_eq!(
        (host.status(signal), host.download(abandoned, 64)),
        (Some(Status::CANCELLED), vec![0; 64])
    );
    assert_eq!(host.board.incidents(), []);
}

#[test]
fn a_vek280_has_its_own_figures_counting_locks_and_no_pl_dma() {
    let host = Host::with("vek280");
    assert_eq!(&host.ask(1, GetInfo { attribute: Attribute::CHIP }).to_le_bytes(), b"xcve2802");
    assert_eq!(host.ask(1, GetInfo { attribute: Attribute::DATA_MEMORY }), 64 << 10);

    let request =
        |tiles, lock, action| host.run(1, Lock { tiles, lock, action, value: true }.packet());
    for action in [LockAction::Release, LockAction::Release, LockAction::Acquire] {
        assert_eq!(request(tile(4, 2), 63, action), OK);
    }
    assert_eq!(host.read(vek280(4, 2, 0xC_0000 + 0x10 * 63)), 1);
    let with_a_core = TileRange { rows: 2, ..tile(4, 2) };
    assert_eq!(request(with_a_core, 63, LockAction::Release), Some(Status::BAD_TILE));

    let (buffer, shape) = (host.allocate(64), NdShape::linear(64));
    let through = |channel| host.run(1, NdMemcpy { channel, buffer, shape }.packet());
    assert_eq!(through(Channel::pl(Direction::Mm2s)), Some(Status::UNSUPPORTED));
    assert_eq!(through(Channel::shim(Col(10), Direction::Mm2s, 0)), Some(Status::BAD_TILE));
}
