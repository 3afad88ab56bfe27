//! Waits for task-complete tokens.

use aie_hal::Direction;
use aie_hal::tile::{Array, ChannelId, Description, Error, Npu2, Task, Xcvc1902};
use aie_hal::txn::{Op, Recorder, Target, TokenSync, Transaction, Version};
use aie_hal::wait::NoWait;

use crate::registers::{array, at};

type Recording<'a> = Array<Npu2, Recorder<&'a mut [u8]>>;

const SYNC: TokenSync = TokenSync {
    tile: aie_hal::TileId::shim(aie_hal::Col(1)),
    columns: 1,
    rows: 1,
    direction: Direction::S2mm,
    channel: 1,
};

fn check(record: impl FnOnce(&Recording<'_>)) -> Result<(), Error> {
    let mut bytes = [0; 512];
    let array = Array::new(Npu2, Recorder::new(&mut bytes[..], Version::Compact, Target::NPU2));
    record(&array);
    let transaction = Transaction::parse(&*array.into_bus().finish().unwrap()).unwrap();
    Description::NPU2.check_tokens(transaction.ops().map(Result::unwrap))
}

fn push(array: &Recording<'_>, channel: ChannelId, task: Task) {
    array.tile(SYNC.tile).unwrap().channel(channel).unwrap().push(task, NoWait).unwrap();
}

#[test]
fn a_ticket_pays_for_exactly_one_wait() {
    let with_extra_waits = |extra| {
        check(|array| {
            let channel = array.tile(SYNC.tile).unwrap().channel(ChannelId::s2mm(1)).unwrap();
            array.bus().await_token(channel.push_awaitable(3, NoWait).unwrap()).unwrap();
            (0..extra).for_each(|_| array.bus().push(Op::<&[u8]>::Sync(SYNC)).unwrap());
        })
    };
    assert_eq!(with_extra_waits(0), Ok(()));
    assert_eq!(
        with_extra_waits(1).unwrap_err().to_string(),
        "tile (1, 0): S2MM 1 is awaited more often than its tasks issue tokens"
    );
}

#[test]
fn a_wait_needs_a_token_from_its_own_channel_in_every_tile() {
    let outcome = |channel, task, sync| {
        check(|array| {
            push(array, channel, task);
            array.bus().push(Op::<&[u8]>::Sync(sync)).unwrap();
        })
    };
    let (channel, issuing) = (ChannelId::s2mm(1), Task::new(0).with_token());
    let missing = |tile| Err(Error::NoToken { tile, channel });
    assert_eq!(outcome(channel, issuing, SYNC), Ok(()));
    assert_eq!(outcome(channel, Task::new(0), SYNC), missing(at(1, 0)));
    assert_eq!(outcome(ChannelId::mm2s(1), issuing, SYNC), missing(at(1, 0)));
    assert_eq!(outcome(channel, issuing, TokenSync { columns: 2, ..SYNC }), missing(at(2, 0)));
}

#[test]
fn aie1_gives_no_tickets() {
    let array = array(Xcvc1902);
    let channel = array.tile(at(2, 0)).unwrap().channel(ChannelId::s2mm(0)).unwrap();
    assert!(matches!(channel.push_awaitable(0, NoWait), Err(Error::Unsupported { .. })));
}
