//! Firmware with a packet function of its own, which sums a buffer without sending it over PCIe.
//!
//! The one function builds into two programs:
//!
//! - `cargo run -p aie-vck5000 --example checksum` calls it on the virtual board;
//! - `cargo xtask firmware --example checksum` builds it into an image for the card.

#![cfg_attr(target_os = "none", no_std, no_main)]

use aie_firmware::{Call, Status, Turn};
use aie_hal::aql::command::FIRST_USER_FUNCTION;
use aie_hal::{Bytes, HostAddr};

/// Its operands are the address of some 32-bit words, and their number. It replies with their sum.
const CHECKSUM: u16 = FIRST_USER_FUNCTION;
/// Other queues are served between turns, so a turn should be short.
const WORDS_PER_TURN: u64 = 256;

fn functions(call: &mut Call<'_>) -> Result<Turn, Status> {
    match call.function {
        CHECKSUM => checksum(call),
        _ => Err(Status::UNSUPPORTED),
    }
}

fn checksum(call: &mut Call<'_>) -> Result<Turn, Status> {
    let [address, words, ..] = call.args;
    let bytes = words.checked_mul(4).ok_or(Status::BAD_LENGTH)?;
    let memory = call.memory(HostAddr(address), Bytes(bytes))?;

    let [done, mut sum, ..] = call.state;
    let end = words.min(done + WORDS_PER_TURN);
    for index in done..end {
        sum += u64::from(memory.load::<u32>(4 * index as usize)?);
    }
    call.state = [end, sum, 0, 0];
    call.reply = sum;
    Ok(if end == words { Turn::Done } else { Turn::Progress })
}

#[cfg(target_os = "none")]
aie_vck5000::entry!(|board| board.serve_with(functions));

#[cfg(not(target_os = "none"))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use aie_hal::aql::{AgentDispatch, CallError, Caller, MappedQueue, PoolSignal, Ring};
    use aie_hal::mem::{Buffer, FixedTable, MappedPool};
    use aie_hal::wait::While;
    use aie_virtual::{Activity, Board, BoardOptions};

    let board = Board::new(BoardOptions::default())?;
    board.set_user_function(functions);

    let pool = MappedPool::<FixedTable<8>>::new(board.dram());
    let ring = Ring::new(MappedQueue::open(board.bram(), board.dram(), 1)?)?;
    let mut caller = Caller::new(&ring, PoolSignal::new(&pool, 0)?);
    // The virtual board moves only while somebody runs it.
    let started = std::time::Instant::now();
    let mut run = While(|| board.run() == Activity::Progress || started.elapsed().as_secs() < 10);
    let mut checksum = |address: u64, words: u64| {
        caller.call(AgentDispatch::new(CHECKSUM, [address, words, 0, 0]).into(), &mut run)
    };

    let numbers = Buffer::from_slice(&pool, &Vec::from_iter(1..=1000u32))?;
    let start = numbers.host_address().0;
    let sum = checksum(start, 1000)?;
    println!("the firmware sums 1 to 1000 as {sum}");
    assert_eq!(sum, 500_500);
    assert_eq!(checksum(start + 2, 10), Err(CallError::Failed(Status::MISALIGNED)));
    assert_eq!(checksum(start, 1 << 40), Err(CallError::Failed(Status::BAD_ADDRESS)));
    Ok(())
}

#[test]
fn sums_on_the_virtual_board() {
    main().unwrap();
}
