//! What a served board leaves for other users, for its next client, and after it ends.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use aie_hal::RegAddr;
use aie_virtual::internal::{Monitor, ServedMonitor, Watch};
use aie_virtual::{Board, BoardError, BoardOptions};

#[test]
fn the_folder_is_private_and_goes_with_the_board() {
    let parent = tempfile::tempdir().unwrap();
    let mode =
        |path| fs::metadata::<std::path::PathBuf>(path).unwrap().permissions().mode() & 0o777;
    for (name, exists) in [("new", false), ("old", true)] {
        let dir = parent.path().join(name);
        if exists {
            fs::create_dir(&dir).unwrap();
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let board = Board::create_in(&dir, BoardOptions::default()).unwrap();
        let files: Vec<_> =
            fs::read_dir(&dir).unwrap().map(|it| mode(it.unwrap().path())).collect();
        assert_eq!((mode(dir.clone()), files), (0o700, vec![0o600; 4]));
        drop(board);
        assert_eq!(fs::read_dir(&dir).ok().map(Iterator::count), exists.then_some(0));
    }
}

#[test]
fn a_client_leaves_only_what_it_wrote_by_hand_and_after_a_crash_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let board = Board::create_in(dir.path(), BoardOptions::default()).unwrap();
    // The data and the program memory of a design's tile, and the data of another.
    let words = [7 << 23 | 1 << 18, 7 << 23 | 1 << 18 | 0x2_0000, 9 << 23 | 1 << 18].map(RegAddr);
    let state = || {
        let tiles = board.with_platform(|it| words.map(|word| it.array_read(word).unwrap()));
        (board.dram().load::<u32>(5 << 30).unwrap(), tiles)
    };
    let work = || {
        let client = ServedMonitor::connect(dir.path()).unwrap().unwrap();
        let follows_crash = client.take_over().unwrap();
        let before = state();
        client.watch(7..8, &Watch::default()).unwrap();
        board.dram().store(5 << 30, 1u32).unwrap();
        board.with_platform(|it| words.map(|word| it.array_write(word, 1).unwrap()));
        (client, follows_crash, before)
    };
    let stop = AtomicBool::new(false);
    thread::scope(|threads| {
        threads.spawn(|| board.serve(&stop));
        let outcome = threads.spawn(|| {
            work().0.release().unwrap();
            assert_eq!(state(), (0, [0, 0, 1]));
            let (_, follows_crash, before) = work();
            assert_eq!((follows_crash, before), (false, (0, [0, 0, 1])));
            assert_eq!(state(), (1, [1; 3]), "an observer can still look at a crash");
            let (_, follows_crash, before) = work();
            assert_eq!((follows_crash, before), (true, (0, [0; 3])));
        });
        let outcome = outcome.join();
        stop.store(true, Ordering::Release);
        outcome.unwrap();
    });
}

/// The kernel refuses a page past the end of a file as it does one that the disk has no room for.
#[test]
fn a_page_that_the_disk_refuses_is_an_error_on_both_sides() {
    let dir = tempfile::tempdir().unwrap();
    let board = Board::create_in(dir.path(), BoardOptions::default()).unwrap();
    let client = ServedMonitor::connect(dir.path()).unwrap().unwrap();
    File::options().write(true).open(dir.path().join("resource0")).unwrap().set_len(0).unwrap();
    assert!(board.check_disk().is_ok());

    board.dram().store(1 << 20, 7u32).unwrap();
    board.serve(&AtomicBool::new(false));
    let expected = format!("the disk that holds {} is full", dir.path().display());
    let error = board.check_disk().unwrap_err();
    assert!(matches!(error, BoardError::DiskFull(_)) && error.to_string().contains(&expected));
    drop(board);
    assert!(client.faults(0..1).unwrap_err().to_string().contains(&expected));
}
