//! The DMA in the programmable logic, with its two streams joined back to back.

use aie_hal::aql::command::{Channel, Command, NdMemcpy};
use aie_hal::aql::{Dimension, NdShape, Packet, Status};
use aie_hal::{Direction, HostAddr};

use crate::host::{Host, OK, pattern, register};

fn looped_back() -> Host {
    let host = Host::new();
    host.write(register(24, 0, 0x3_F10C), 1 << 31);
    host.write(register(24, 0, 0x3_F00C), 1 << 31 | 3);
    host
}

fn rows(direction: Direction, buffer: HostAddr, count: u16, row_bytes: u32, gap: u16) -> Packet {
    let rows = Dimension { count, stride: row_bytes as u16 + gap };
    let shape = NdShape { row_bytes, outer: [rows, Dimension::ONCE, Dimension::ONCE] };
    NdMemcpy { channel: Channel::pl(direction), buffer, shape }.packet()
}

#[test]
fn packets_that_the_engine_can_take_arrive_whole_however_the_rows_lie() {
    let host = looped_back();
    // Each row that is sent is one packet, unless it is too long for the engine.
    for (bytes, sent, received) in [
        (60_000, 60_000, 60_000),
        (60_000, 20_000, 20_000),
        (60_000, 400, 60_000),
        (60_000, 12_000, 100),
        (32_752, 16_376, 32_752),
        (16_380, 16_380, 4),
    ] {
        let (data, output) = (pattern(bytes as usize), host.allocate(bytes as usize));
        let packet = |direction, buffer, row| rows(direction, buffer, (bytes / row) as u16, row, 0);
        let send = host.submit(1, packet(Direction::Mm2s, host.upload(&data), sent));
        let outcome = (host.run(1, packet(Direction::S2mm, output, received)), host.status(send));
        assert_eq!(outcome, (OK, OK), "{sent} into {received}");
        assert!(host.download(output, data.len()) == data, "{sent} into {received}");
    }
    assert_eq!(host.board.incidents(), []);
}

#[test]
fn a_packet_that_spans_a_gap_between_rows_fails_the_receive() {
    let host = looped_back();
    let (input, output) = (host.upload(&pattern(128)), host.allocate(256));
    host.submit(1, rows(Direction::Mm2s, input, 2, 64, 0));
    assert_eq!(host.run(1, rows(Direction::S2mm, output, 2, 64, 64)), OK);

    host.submit(1, rows(Direction::Mm2s, input, 1, 128, 0));
    assert_eq!(host.run(1, rows(Direction::S2mm, output, 2, 64, 64)), Some(Status::DEVICE_FAULT));
    let incident = host.board.incidents()[0].to_string();
    assert!(incident.contains("the packet is longer than the receive"), "{incident}");
}

#[test]
fn the_engine_is_never_given_an_address_that_it_cannot_realign() {
    let (host, misaligned) = (looped_back(), Some(Status::MISALIGNED));
    let buffer = host.allocate(256);
    for direction in [Direction::Mm2s, Direction::S2mm] {
        assert_eq!(host.run(1, rows(direction, HostAddr(buffer.0 + 4), 1, 64, 0)), misaligned);
        assert_eq!(host.run(1, rows(direction, buffer, 2, 64, 4)), misaligned);
    }
    // The second packet would have to follow the twelve bytes of the first.
    assert_eq!(host.run(1, rows(Direction::Mm2s, buffer, 1, 12, 0)), OK);
    assert_eq!(host.run(1, rows(Direction::S2mm, buffer, 1, 64, 0)), misaligned);
    assert_eq!(host.board.incidents(), []);
}
