//! Eight threads with every kind of packet on every queue.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::command::{Command, FIRST_USER_FUNCTION, Translate};
use aie_hal::aql::{AgentDispatch, Packet, Status, bram};
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::{Col, DeviceAddr, RegAddr, Row, TileId};
use aie_runtime::{Buffer, Device, Error, Event, Queue};
use aie_tests::{LONG, Loop, OBJECT, ServingThread, words};
use aie_virtual::Turn;

use crate::{Random, size};

const COLUMNS: [u8; 8] = [2, 3, 6, 7, 10, 11, 18, 19];
/// The words that each thread has of one buffer.
const SHARE: usize = 256;

/// What the firmware has counted for each thread.
type Tallies = Arc<[AtomicU64; COLUMNS.len()]>;

struct Member<'a> {
    number: usize,
    device: &'a Device,
    /// The same board through the last queue, where the firmware serves that.
    observer: Option<&'a Device>,
    queues: Vec<Queue>,
    tiles: Loop,
    share: Buffer<u32>,
    expected: Vec<u32>,
    /// A buffer that all threads read, so that they poll each other's operations.
    common: &'a Buffer<u32>,
    /// How many numbered packets it has sent.
    numbered: u64,
    random: Random,
}

impl Member<'_> {
    fn queue(&mut self) -> Queue {
        self.queues[self.random.below(self.queues.len())].clone()
    }

    fn part(&mut self, len: usize) -> (Buffer<u32>, usize) {
        let start = self.random.below(SHARE - len + 1);
        (self.share.slice(start..start + len).unwrap(), start)
    }

    fn translate(&mut self) {
        let (part, start) = self.part(1);
        let expected = DeviceAddr(self.share.device_address().unwrap().0 + 4 * start as u64);
        let address = part.host_address();
        assert_eq!(self.device.translate(address).unwrap(), expected);
        assert_eq!(self.device.query(&Translate { address }).unwrap(), expected);
    }

    fn registers(&mut self) {
        let tile = TileId::new(Col(COLUMNS[self.number]), Row(5));
        let address: RegAddr = self.device.info().chip.address(tile, 0).unwrap();
        let values = words(self.random.word(), 1 + self.random.below(40));
        self.device.registers().write_block(address, &values).unwrap();
        for reader in [Some(self.device), self.observer].into_iter().flatten() {
            let mut seen = vec![0; values.len()];
            reader.registers().read_block(address, &mut seen).unwrap();
            assert_eq!(seen, values);
        }
    }

    /// Operations on any queues with no wait between, which only their buffers put in order.
    fn fills_and_copies(&mut self) {
        for _ in 0..=self.random.below(12) {
            let len = 1 + self.random.below(SHARE / 2);
            let ((source, from), (target, to)) = (self.part(len), self.part(len));
            let (queue, value) = (self.queue(), self.random.word() as u32);
            match value % 3 {
                0 => {
                    queue.fill(&target, value).unwrap();
                    self.expected[to..to + len].fill(value);
                }
                1 => {
                    queue.copy(&source, &target).unwrap();
                    self.expected.copy_within(from..from + len, to);
                }
                _ => {
                    queue.copy(&self.common.slice(..len).unwrap(), &target).unwrap();
                    self.expected[to..to + len].fill(u32::MAX);
                }
            }
        }
        assert_eq!(self.share.to_vec().unwrap(), self.expected);
        self.common.write(0, &[u32::MAX]).unwrap();
    }

    fn jobs(&mut self) {
        let (pool, mut jobs) = (self.device.pool(), Vec::new());
        for _ in 0..=self.random.below(4) {
            let data = words(self.random.word(), OBJECT * (1 + self.random.below(3)));
            let input = pool.copy_from(&data).unwrap().to(self.tiles.into);
            let output = pool.zeroed::<u32>(data.len()).unwrap().from(self.tiles.out_of);
            let queue = self.queue();
            jobs.push((self.tiles.design.submit_on(&queue, [input, output]).unwrap(), data));
        }
        for (job, data) in jobs.into_iter().rev() {
            assert!(job.wait(LONG).unwrap()[1].to_vec().unwrap() == data);
        }
    }

    /// Batches of packets that the firmware takes only in the order of their numbers.
    fn numbered(&mut self) {
        let mut last: Option<Event> = None;
        for _ in 0..3 {
            let first = self.numbered;
            self.numbered += 1 + self.random.below(24) as u64;
            let call = |n| AgentDispatch::new(FIRST_USER_FUNCTION, [self.number as u64, n, 0, 0]);
            let packets: Vec<Packet> = (first..self.numbered).map(|n| call(n).into()).collect();
            last = Some(self.queue().after(&last).unwrap().dispatch(&packets, &[]).unwrap());
        }
        last.unwrap().wait(LONG).unwrap();
    }

    /// A failure must reach its dependent, and no other thread's operation.
    fn failure(&mut self) {
        let failed =
            self.queue().dispatch(&[Translate { address: aie_hal::HostAddr(8) }.packet()], &[]);
        let dependent = self.queue().join([&failed.unwrap()]).unwrap();
        let outcome = dependent.wait(LONG);
        assert!(matches!(outcome, Err(Error::Failed { status: Status::BAD_ADDRESS, .. })));
    }
}

/// Sends at least `packets`, and returns how many numbered ones each thread sent.
fn crowd(device: &Device, observer: Option<&Device>, packets: u64) -> [u64; COLUMNS.len()] {
    device.set_timeout(LONG);
    let idle = device.pool().stats();
    let shares = device.pool().zeroed::<u32>(COLUMNS.len() * SHARE).unwrap();
    let common = device.pool().copy_from(&[u32::MAX; SHARE]).unwrap();
    let take_part = |number: usize| {
        let mut member = Member {
            number,
            device,
            observer,
            queues: (0..4).map(|_| device.new_queue()).chain([device.queue()]).collect(),
            tiles: Loop::new(device, COLUMNS[number], 2),
            share: shares.slice(number * SHARE..(number + 1) * SHARE).unwrap(),
            expected: vec![0; SHARE],
            common: &common,
            numbered: 0,
            random: Random::new(number as u64),
        };
        // The last two need our firmware.
        let kinds = [
            Member::translate,
            Member::registers,
            Member::fills_and_copies,
            Member::jobs,
            Member::numbered,
            Member::failure,
        ];
        let kinds = &kinds[..if observer.is_some() { 6 } else { 4 }];
        kinds.iter().for_each(|kind| kind(&mut member));
        while device.counts().packets < packets {
            member.random.pick(kinds)(&mut member);
        }
        member.numbered
    };
    let numbered = std::thread::scope(|scope| {
        let threads = std::array::from_fn(|number| scope.spawn(move || take_part(number)));
        threads.map(|thread| thread.join().unwrap())
    });
    drop((shares, common));
    let after = device.pool().stats();
    assert_eq!((after.used, after.allocations), (idle.used, idle.allocations));
    numbered
}

#[test]
fn no_packet_is_lost_repeated_or_answered_with_anothers_reply() {
    let (server, tallies) = (ServingThread::start(""), Tallies::default());
    let counted = tallies.clone();
    server.board().set_user_function(move |call| {
        let [thread, number, ..] = call.args;
        let is_next = counted[thread as usize].fetch_add(1, Relaxed) == number;
        if is_next { Ok(Turn::Done) } else { Err(Status::BAD_ARGUMENT) }
    });
    let device = Device::open(&server.name()).unwrap();
    let observer = Device::observe(&server.name()).unwrap();
    observer.set_timeout(LONG);
    let numbered = crowd(&device, Some(&observer), size(10_000, 1_000_000));
    assert_eq!(tallies.each_ref().map(|tally| tally.load(Relaxed)), numbered);

    device.reset().unwrap();
    let retired = |queue| bram::descriptor(queue) + bram::descriptor::READ_INDEX;
    let retired: [u64; bram::QUEUES] =
        std::array::from_fn(|queue| server.board().bram().load(retired(queue)).unwrap());
    assert!(retired.iter().all(|&packets| packets > 0), "{retired:?}");
    assert_eq!(retired.iter().sum::<u64>(), device.counts().packets + observer.counts().packets);
    assert_eq!(server.board().incidents(), []);
}

#[test]
fn the_same_crowd_keeps_the_rules_of_the_vendors_firmware() {
    let server = ServingThread::start("stock");
    crowd(&Device::open(&server.name()).unwrap(), None, size(5_000, 200_000));
    assert_eq!(server.board().incidents(), []);
}
