use aie_runtime::hal::aql::bram;
use aie_runtime::hal::tile::ChannelId;
use aie_runtime::{Col, Device, Error, TileId};
use aie_tests::words;

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions};

#[test]
fn a_stalled_channel_times_out_and_works_again_once_freed() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (tiles, board) = (Loop::new(&device, 2, 1), device.virtual_board().unwrap());
    board.stall(TileId::shim(Col(2)), ChannelId::s2mm(0), true).unwrap();
    let failure = tiles.start(&words(1, OBJECT), OBJECT).wait(SHORT).unwrap_err();
    assert_mentions(failure, &["S2MM 0 of shim (2, 0)", "still owes 256 words"]);
    board.stall(TileId::shim(Col(2)), ChannelId::s2mm(0), false).unwrap();
    tiles.assert_works(2);
}

#[test]
fn a_lost_completion_is_named_and_is_no_success() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 1);
    let idle = device.pool().stats().used;
    device.virtual_board().unwrap().drop_completions(1);
    let failure = tiles.start(&words(3, OBJECT), OBJECT).wait(10 * SHORT).unwrap_err();
    assert_mentions(&failure, &["completion was lost"]);
    assert!(failure.into_buffers().unwrap()[1].to_vec().is_err());
    tiles.assert_works(4);
    assert_eq!(device.pool().stats().used, idle);
}

#[test]
fn a_dead_link_is_an_error_and_never_data() {
    for name in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let device = Device::open(name).unwrap();
        let (tiles, kept) =
            (Loop::new(&device, 2, 1), device.pool().copy_from(&[1u32, 2]).unwrap());
        let job = tiles.start(&words(5, OBJECT), 2 * OBJECT);
        device.virtual_board().unwrap().kill_link();
        let failure = job.wait(LONG).unwrap_err();
        assert!(matches!(failure.error(), Error::Gone { .. }), "{failure}");
        assert!(matches!(kept.to_vec(), Err(Error::Gone { .. })));
        assert!(matches!(device.translate(kept.host_address()), Err(Error::Gone { .. })));
        assert!(device.array().tile(TileId::shim(Col(2))).unwrap().read_register(0x3F000).is_err());
    }
}

#[test]
fn a_stopped_or_restarted_firmware_is_reported_as_such() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (tiles, control) = (Loop::new(&device, 2, 1), device.virtual_board().unwrap().bram());
    let job = tiles.start(&words(6, OBJECT), 2 * OBJECT);
    control.write(bram::csr::STOPPED_TEXT, b"src/main.rs:7").unwrap();
    control.store(bram::csr::STOPPED, bram::csr::STOPPED_MARK).unwrap();
    assert_eq!(job.event().wait(LONG).unwrap_err().to_string(), "firmware stopped: src/main.rs:7");
    control.store(bram::csr::BOOT_ID, 1u64).unwrap();
    assert_mentions(job.wait(LONG).unwrap_err(), &["restarted"]);
}
