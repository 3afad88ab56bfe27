use std::time::Duration;

use aie_runtime::{Device, Error};
use aie_tests::{Server, ServingThread, words};

use crate::{LONG, Loop, OBJECT, assert_mentions};

#[test]
fn a_board_serves_one_owner_at_a_time() {
    let server = Server::start("virtual:vck5000");
    let owner = Device::open(&server.name()).unwrap();
    assert!(matches!(Device::open(&server.name()), Err(Error::Busy { .. })));
    Loop::new(&owner, 2, 1).assert_works(1);
    drop(owner);
    Loop::new(&Device::open(&server.name()).unwrap(), 2, 1).assert_works(2);
}

#[test]
fn a_server_that_ends_mid_wait_is_noticed_and_the_next_one_works() {
    let mut server = Server::start("virtual:vck5000");
    for (signal, reason) in [("KILL", "has ended"), ("TERM", "all ones"), ("INT", "all ones")] {
        let device = Device::open(&server.name()).unwrap();
        let tiles = Loop::new(&device, 2, 1);
        tiles.assert_works(3);
        let job = tiles.start(&words(4, OBJECT), 2 * OBJECT);
        assert_eq!(server.end(signal).success(), signal != "KILL");
        let failure = job.wait(LONG).unwrap_err();
        assert!(matches!(failure.error(), Error::Gone { .. }), "{failure}");
        assert_mentions(&failure, &[reason]);
        server.restart();
        assert!(device.pool().zeroed::<u8>(1).unwrap().to_vec().is_err());
    }
}

#[test]
fn a_server_that_is_killed_and_replaced_at_once_is_not_mistaken_for_the_old_one() {
    let mut server = Server::start("virtual:vck5000");
    let device = Device::open(&server.name()).unwrap();
    let tiles = Loop::new(&device, 2, 1);
    let job = tiles.start(&words(5, OBJECT), 2 * OBJECT);
    server.end("KILL");
    server.restart();
    assert!(matches!(job.wait(LONG).unwrap_err().error(), Error::Gone { .. }));
}

#[test]
fn a_frozen_server_costs_the_deadline_and_the_buffers_and_then_goes_on() {
    let server = Server::start("virtual:vck5000");
    let device = Device::open(&server.name()).unwrap();
    let tiles = Loop::new(&device, 2, 1);
    device.set_timeout(Duration::from_millis(100));
    server.signal("STOP");
    let failure =
        tiles.start(&words(6, OBJECT), 2 * OBJECT).wait(Duration::from_millis(100)).unwrap_err();
    assert_mentions(&failure, &["did not complete within", "does not answer"]);
    assert!(failure.into_buffers().is_none());
    server.signal("CONT");
    device.set_timeout(LONG);
    device.reset().unwrap();
    tiles.assert_works(7);
}

#[test]
fn a_folder_with_no_board_does_not_open() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Device::open(&format!("pci:{}", folder.path().display())).unwrap_err();
    assert_mentions(open(), &["cannot open pci:", "resource0"]);
    for (fill, len, cause) in [
        (0, 4096, "BAR 2 has 4096 bytes"),
        (0, 1 << 17, "no known firmware"),
        (0xFF, 1 << 17, "all ones"),
    ] {
        for bar in ["resource0", "resource2"] {
            std::fs::write(folder.path().join(bar), vec![fill; len]).unwrap();
        }
        assert_mentions(open(), &[cause]);
    }
}

/// A backend that reaches no hardware once let a test read zeros for results.
#[test]
fn opening_proves_that_the_firmware_answers() {
    let mut server = Server::start("virtual:vck5000");
    server.end("KILL");
    assert_mentions(Device::open(&server.name()).unwrap_err(), &["firmware did not answer"]);
}

#[test]
fn a_client_finds_nothing_of_the_last_ones_design_and_all_that_it_poked() {
    let server = ServingThread::start("");
    let [used, poked] = [2, 9].map(|col| aie_hal::TileId::new(aie_hal::Col(col), aie_hal::Row(1)));
    let first = Device::open(&server.name()).unwrap();
    Loop::new(&first, 2, 1).assert_works(1);
    [used, poked].into_iter().for_each(|tile| first.poke(tile, 0x7000, 5).unwrap());
    drop(first);

    let mut start = vec![1; 1 << 20];
    let mut dram = std::fs::File::open(server.dir().join("resource0")).unwrap();
    std::io::Read::read_exact(&mut dram, &mut start).unwrap();
    assert!(start.iter().all(|&byte| byte == 0));
    let next = Device::open(&server.name()).unwrap();
    assert_eq!([used, poked].map(|tile| next.peek(tile, 0x7000).unwrap()), [0, 5]);
}

/// The kernel refuses a page past the end of a file as it does one that the disk has no room for.
#[test]
fn a_page_that_the_disk_refuses_is_an_error_that_names_the_folder() {
    let server = ServingThread::start("");
    let device = Device::open(&server.name()).unwrap();
    let dram = std::fs::File::options().write(true).open(server.dir().join("resource0")).unwrap();
    dram.set_len(1 << 20).unwrap();
    let error =
        device.pool().copy_from(&vec![7u8; 2 << 20]).and_then(|it| it.to_vec()).unwrap_err();
    assert_mentions(error, &[&format!("the disk that holds {} is full", server.dir().display())]);
}
