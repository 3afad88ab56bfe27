use aie_hal::txn::control::{Access, ControlError, ControlPacket, StreamHeader};
use aie_hal::{Col, Row, TileId};

#[test]
fn fields_land_on_their_bits_with_odd_parity() {
    let source = TileId::new(Col(127), Row(2));
    let header = StreamHeader::new(31, 5, source).unwrap();
    assert_eq!(header.word(), 0x0FE2_501F);
    assert_eq!((header.id(), header.kind(), header.source()), (31, 5, source));

    let read = ControlPacket::read(0x3_2004, 4, 9).unwrap();
    let write = ControlPacket::write(0x400, &[7, 8]).unwrap();
    let words: Vec<_> = read.words().chain(write.words()).collect();
    assert_eq!(words, [0x0973_2004, 0x8010_0400, 7, 8]);

    let (first, rest) = ControlPacket::decode(&words).unwrap();
    assert_eq!((first.access(), first.offset(), first.count()), (Access::Read, 0x3_2004, 4));
    assert_eq!((first.reply_id(), first.data()), (9, &[][..]));
    assert_eq!(ControlPacket::decode(rest), Ok((write, &[][..])));
    assert_eq!(ControlPacket::decode(&[0x0080_0000, 5]).unwrap().0.data(), [5]);
}

#[test]
fn bad_packets_are_refused() {
    let is_field = |error| matches!(error, Some(ControlError::Field { .. }));
    assert!(is_field(StreamHeader::new(32, 0, TileId::default()).err()));
    assert!(is_field(StreamHeader::new(0, 8, TileId::default()).err()));
    assert!(is_field(StreamHeader::new(0, 0, TileId::shim(Col(128))).err()));
    assert!(is_field(ControlPacket::read(0, 1, 32).err()));
    assert!(is_field(ControlPacket::write(0xF_FFFC, &[1, 2]).err()));
    assert!(is_field(ControlPacket::decode(&[0x80C0_0000, 0]).err()));
    assert_eq!(ControlPacket::write(0, &[]), Err(ControlError::Length(0)));
    assert_eq!(ControlPacket::write(0, &[0; 5]), Err(ControlError::Length(5)));
    assert_eq!(ControlPacket::write(2, &[0]), Err(ControlError::Misaligned(2)));
    assert_eq!(StreamHeader::decode(3), Err(ControlError::Parity(3)));
    assert_eq!(ControlPacket::decode(&[0, 0]), Err(ControlError::Parity(0)));
    assert_eq!(
        ControlPacket::decode(&[0x8010_0400, 7]),
        Err(ControlError::Truncated { needed: 3, available: 2 })
    );
}
