//! The observer's queue.

use aie_hal::aql::bram::OBSERVER_QUEUE;
use aie_hal::aql::command::{Cancel, Command, ReadRegister, WriteRegister};
use aie_hal::aql::{AgentDispatch, Barrier, Packet, Status};

use crate::host::{Host, PENDING, register};

fn refusal(host: &Host, packet: Packet) -> Option<Status> {
    host.publish(OBSERVER_QUEUE, packet);
    host.settle();
    host.failure(OBSERVER_QUEUE).map(|failure| failure.0)
}

#[test]
fn only_the_functions_that_change_nothing_are_served() {
    let host = Host::new();
    host.board.set_user_function(|_| unreachable!());
    let is_served = |&function: &u16| {
        refusal(&host, AgentDispatch::new(function, [0; 4]).into()) != Some(Status::READ_ONLY)
    };
    let served: Vec<_> = (0..0x300).chain([0x8000, 0xFFFF]).filter(is_served).collect();
    assert_eq!(served, [0x12, 0x15, 0x51, 0x54, 0x204, 0x205]);
}

#[test]
fn it_reads_but_cannot_write_take_a_lock_or_cancel() {
    let host = Host::new();
    let (address, locks) = (register(3, 1, 0), register(3, 1, 0x1_EF00));
    host.write(address, 7);
    let waiting = host.submit(1, Barrier::all([host.signal(1); 5]).into());
    for packet in [
        WriteRegister { address, value: 8 }.packet(),
        ReadRegister { address: register(3, 1, 0x1_E040) }.packet(),
        ReadRegister { address: register(2, 0, 0x1_4040) }.packet(),
        Cancel::all(1).packet(),
    ] {
        assert_eq!(refusal(&host, packet), Some(Status::READ_ONLY));
    }
    assert_eq!((host.read(locks), host.status(waiting)), (0, PENDING));
    assert_eq!(refusal(&host, ReadRegister { address }.packet()), None);
    assert_eq!(host.slot(OBSERVER_QUEUE, 4).0[4], 7);
}
