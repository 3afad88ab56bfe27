//! Injected faults, and boards that come and go.

use std::fs;

use aie_hal::aql::bram::{self, csr, signal};
use aie_hal::aql::command::{Command, Hello};
use aie_hal::tile::ChannelId;
use aie_hal::{Col, Direction, TileId};
use aie_virtual::{Activity, Board, BoardError, BoardOptions};

use crate::host::{Host, OK, PENDING, row};

#[test]
fn a_stalled_channel_holds_its_transfer_until_it_is_let_go() {
    let host = Host::new();
    host.loop_back();
    let stall = |on| host.board.stall(TileId::shim(Col(2)), ChannelId::new(Direction::Mm2s, 0), on);
    stall(true).unwrap();
    let buffer = host.allocate(64);
    let job =
        [Direction::Mm2s, Direction::S2mm].map(|d| host.submit(1, row(d, 0, buffer, 64).packet()));
    assert_eq!((host.settle(), job.map(|s| host.status(s))), (Activity::Blocked, [PENDING; 2]));
    stall(false).unwrap();
    assert_eq!((host.settle(), job.map(|s| host.status(s))), (Activity::Idle, [OK; 2]));
}

#[test]
fn a_dropped_completion_retires_its_packet_silently() {
    let host = Host::new();
    host.board.drop_completions(1);
    assert_eq!((host.run(1, Hello { value: 0 }.packet()), host.read_index(1)), (PENDING, 1));
    assert_eq!(host.run(1, Hello { value: 0 }.packet()), OK);
}

#[test]
fn a_dead_link_reads_all_ones() {
    let host = Host::new();
    let pending = host.submit(1, Hello { value: 0 }.packet());
    host.board.kill_link();
    assert_eq!(host.board.bram().load(csr::VERSION), Ok(u32::MAX));
    assert_eq!((host.settle(), host.read_index(1)), (Activity::Idle, u64::MAX));
    if cfg!(target_os = "linux") {
        assert_eq!(host.field(pending, signal::VALUE), u64::MAX);
        assert_eq!(host.board.dram().load(bram::DRAM_SIZE.0 as usize - 8), Ok(u64::MAX));
    }
}

#[test]
fn a_directory_holds_one_board_and_the_next_is_another() {
    let dir = tempfile::tempdir().unwrap();
    let create = || Board::create_in(dir.path().join("board"), BoardOptions::default());
    let first = create().unwrap();
    assert!(matches!(create(), Err(BoardError::AlreadyServed(_))));
    assert_eq!(first.bram().load(csr::VERSION), Ok(1u32));

    let first_id: u64 = first.bram().load(csr::BOOT_ID).unwrap();
    first.dram().store(0, 7u32).unwrap();
    let kept = dir.path().join("kept");
    fs::hard_link(dir.path().join("board/resource2"), &kept).unwrap();
    drop(first);

    let second = create().unwrap();
    assert_eq!(fs::read(&kept).unwrap()[..4], [0xFF; 4]);
    assert_eq!(second.dram().load(0), Ok(0u32));
    assert!(![0, first_id].contains(&second.bram().load(csr::BOOT_ID).unwrap()));

    let error = Board::create_in(kept.join("below-a-file"), BoardOptions::default()).unwrap_err();
    assert!(error.to_string().contains("below-a-file"));
}

#[test]
fn spinning_cores_get_little_time_while_a_host_asks_one_thing_after_another() {
    let host = Host::new();
    let code =
        aie_isa::assemble(aie_isa::Generation::Aie1, "again: add r1, r1, #1\nj #again").unwrap();
    let words = code
        .code()
        .chunks(4)
        .map(|word| word.iter().rev().fold(0, |all, &it| all << 8 | u32::from(it)));
    let (words, tiles): (Vec<_>, Vec<_>) =
        (words.collect(), (0..400).map(|n| (n / 8, 1 + n % 8)).collect());
    let register =
        |&(col, row): &(u32, u32), offset: u32| aie_hal::RegAddr(col << 23 | row << 18 | offset);
    host.board.with_platform(|array| {
        for tile in &tiles {
            array.array_write_block(register(tile, 0x2_0000), &words).unwrap();
            array.array_write(register(tile, 0x3_2000), 1).unwrap();
        }
    });
    let laps = || -> u32 {
        let r1 = |tile| {
            host.board.with_platform(|array| array.array_read(register(tile, 0x3_0010)).unwrap())
        };
        tiles.iter().map(r1).sum()
    };
    host.board.run();
    let in_one_slice = laps();
    for _ in 0..500 {
        let signal = host.submit(1, Hello { value: 0 }.packet());
        host.board.run();
        assert_eq!(host.status(signal), OK);
    }
    assert!((in_one_slice + 1..2 * in_one_slice).contains(&laps()), "{} of {in_one_slice}", laps());
}
