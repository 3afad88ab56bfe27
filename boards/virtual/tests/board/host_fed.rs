//! Shim channels that the host feeds through registers.

use aie_hal::aql::Status;
use aie_hal::aql::command::{
    Channel, Command, InitializeSegment, ReserveChannel, StopChannel, TileRange, Translate,
};
use aie_hal::{Col, Direction, HostAddr, Row, TileId};
use aie_virtual::Activity;

use crate::host::{Host, OK, PENDING, pattern, register, row};

fn s2mm(index: u8) -> Channel {
    Channel::shim(Col(2), Direction::S2mm, index)
}

fn reserve(host: &Host, index: u8, reserved: bool) -> bool {
    host.ask(0, ReserveChannel { channel: s2mm(index), reserved })
}

fn stop(host: &Host, index: u8) {
    assert_eq!(host.run(0, StopChannel { channel: s2mm(index) }.packet()), OK);
}

/// Queues a receive in descriptor `turn` of the channel's four.
fn receive(host: &Host, index: u32, turn: u32, bytes: u32) -> HostAddr {
    let address = host.allocate(bytes as usize);
    let at = host.ask(0, Translate { address }).0;
    let slot = 4 * index + turn;
    for (word, value) in (0..).zip([at as u32, bytes / 4, ((at >> 32) as u32) << 16 | 1, 0x410]) {
        host.write(register(2, 0, 0x1_D000 + 0x14 * slot + 4 * word), value);
    }
    host.write(register(2, 0, 0x1_D140 + 8 * index), 1);
    host.write(register(2, 0, 0x1_D144 + 8 * index), slot);
    address
}

fn send(host: &Host, index: u8, data: &[u8]) {
    let send = row(Direction::Mm2s, index, host.upload(data), data.len() as u32);
    assert_eq!(host.run(1, send.packet()), OK);
}

#[test]
fn a_stopped_channel_writes_no_more_and_its_neighbour_goes_on() {
    let host = Host::new();
    host.loop_back();
    let data = pattern(128);
    let stopped = [0, 1].map(|turn| receive(&host, 0, turn, 64));
    let output = host.allocate(128);
    let healthy = host.submit(2, row(Direction::S2mm, 1, output, 128).packet());
    send(&host, 0, &data[..32]);
    send(&host, 1, &data[..64]);

    stop(&host, 0);
    send(&host, 0, &data[..4]);
    assert_eq!((host.status(healthy), reserve(&host, 0, true)), (PENDING, false));
    send(&host, 1, &data[64..]);
    assert_eq!((host.status(healthy), host.download(output, 128)), (OK, data.clone()));

    assert!(reserve(&host, 0, true));
    let next = receive(&host, 0, 0, 128);
    send(&host, 0, &data);
    assert_eq!(host.download(next, 128), data);
    assert_eq!(host.download(stopped[0], 128), [&data[..32], &[0; 96]].concat());
    assert_eq!(host.settle(), Activity::Idle);
}

#[test]
fn a_reserved_channel_loses_no_words_between_its_rows() {
    let host = Host::new();
    host.loop_back();
    assert!(reserve(&host, 1, true));
    send(&host, 1, &pattern(8));
    receive(&host, 0, 0, 64);
    stop(&host, 0);

    let output = receive(&host, 1, 0, 8);
    assert_eq!((host.download(output, 8), reserve(&host, 0, true)), (pattern(8), false));
    reserve(&host, 1, false);
    host.echoes(1, 0);
}

#[test]
fn a_stop_or_a_reset_of_the_column_ends_a_reservation() {
    let tiles = TileRange::single(TileId::new(Col(2), Row(1)));
    for end in [StopChannel { channel: s2mm(1) }.packet(), InitializeSegment { tiles }.packet()] {
        let host = Host::new();
        assert!(reserve(&host, 1, true));
        assert_eq!(host.run(0, end), OK);
        stop(&host, 0);
        assert!(reserve(&host, 0, true));
    }
}

#[test]
fn a_stop_cancels_the_channels_packets_and_takes_only_a_shim_channel() {
    let host = Host::new();
    let receive = host.submit(1, row(Direction::S2mm, 0, host.allocate(64), 64).packet());
    host.settle();
    stop(&host, 0);
    assert_eq!(host.status(receive), Some(Status::CANCELLED));
    for (channel, status) in
        [(Channel::pl(Direction::S2mm), Status::BAD_ARGUMENT), (s2mm(2), Status::BAD_TILE)]
    {
        assert_eq!(host.run(0, StopChannel { channel }.packet()), Some(status));
        assert_eq!(host.run(0, ReserveChannel { channel, reserved: true }.packet()), Some(status));
    }
}
