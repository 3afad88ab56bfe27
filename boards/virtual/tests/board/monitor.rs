//! The monitor of a board, from its own process and through its folder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use aie_hal::tile::ChannelId;
use aie_hal::{Col, RegAddr, Row, TileId};
use aie_virtual::internal::{Monitor, ServedMonitor, Watch};
use aie_virtual::{Board, BoardOptions, Cause};

/// Pushes tasks onto a channel of tile (7, 2) until it drops one.
fn overflow_a_queue(board: &Board) {
    let start_queue = RegAddr(7 << 23 | 2 << 18 | 0x1DE04);
    board.with_platform(|platform| {
        (0..5).for_each(|_| platform.array_write(start_queue, 3).unwrap())
    });
}

fn check(board: &Board, monitor: &dyn Monitor) -> io::Result<()> {
    assert_eq!((monitor.faults(0..50)?, monitor.incidents()?), (vec![], vec![]));
    overflow_a_queue(board);
    let faults = monitor.faults(6..8)?;
    assert_eq!(faults[0].tile, Some(TileId::new(Col(7), Row(2))));
    assert_eq!(
        faults[0].cause,
        Cause::QueueOverflow { channel: ChannelId::s2mm(0), descriptor: 3 }
    );
    assert_eq!((monitor.faults(0..7)?, monitor.faults(8..255)?), (vec![], vec![]));
    assert_eq!(monitor.incidents()?, board.incidents());

    monitor.watch(8..9, &Watch::default())?;
    assert_eq!(monitor.faults(7..8)?, faults);
    monitor.watch(7..8, &Watch::default())?;
    assert_eq!((monitor.faults(0..50)?, monitor.incidents()?), (vec![], vec![]));
    Ok(())
}

#[test]
fn faults_belong_to_their_columns_until_the_next_load() {
    let board = Board::new(BoardOptions::default()).unwrap();
    check(&board, &board).unwrap();
}

#[test]
fn a_served_board_answers_alike() {
    let dir = tempfile::tempdir().unwrap();
    assert!(ServedMonitor::connect(dir.path()).unwrap().is_none());
    let board = Board::create_in(dir.path(), BoardOptions::default()).unwrap();
    let monitor = ServedMonitor::connect(dir.path()).unwrap().unwrap();
    let stop = AtomicBool::new(false);
    thread::scope(|threads| {
        threads.spawn(|| board.serve(&stop));
        let outcome = threads.spawn(|| check(&board, &monitor)).join();
        stop.store(true, Ordering::Release);
        outcome.unwrap().unwrap();
    });

    drop(board);
    let error = monitor.watch(0..1, &Watch::default()).unwrap_err();
    assert!(error.to_string().ends_with("its server has ended"), "{error}");
    assert!(ServedMonitor::connect(dir.path()).unwrap().is_none());
}
