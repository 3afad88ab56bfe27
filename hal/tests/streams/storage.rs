//! The device's batch, with the test at the other end of the ring.

use aie_hal::aql::Status;
use aie_hal::aql::Turn;
use aie_hal::aql::command::{Command, StorageBatch};
use aie_hal::mem::View;
use aie_hal::storage::{Batch, Outcome, Request, Ring, RingLayout};
use aie_hal::{Bytes, HostAddr};
use proptest::prelude::*;
use zerocopy::IntoBytes;

const ENTRIES: u32 = 8;
const PAYLOAD: u64 = 0x7000_0000;
const OUTCOMES: usize = 0x800;
const LAYOUT: RingLayout = RingLayout {
    owner: 0,
    submission_tail: 0x80,
    completion_head: 0x84,
    completion_tail: 0x88,
    submissions: 0x100,
    completions: 0x400,
    payload: PAYLOAD,
    payload_size: 4096,
    submission_entries: ENTRIES,
    completion_entries: 2 * ENTRIES,
};

/// Memory whose addresses are its offsets.
struct Rig<'m> {
    memory: View<'m>,
    command: StorageBatch,
}

fn with_rig<T>(first_ticket: u32, requests: &[Request], test: impl FnOnce(Rig) -> T) -> T {
    let mut words = vec![0u64; 0x400];
    let memory = View::from_mut(words.as_mut_bytes());
    memory.write(0, LAYOUT.as_bytes()).unwrap();
    memory.write(0x80, [first_ticket; 3].as_bytes()).unwrap();
    memory.write(OUTCOMES, [Outcome::NOT_STARTED; 128].as_bytes()).unwrap();
    memory.write(0x1000, requests.as_bytes()).unwrap();
    let [ring, outcomes, at] = [0, OUTCOMES as u64, 0x1000].map(HostAddr);
    let count = requests.len() as u32;
    test(Rig {
        memory,
        command: StorageBatch { ring, requests: at, outcomes, count, exact: false },
    })
}

impl<'m> Rig<'m> {
    fn resolve(&self) -> impl Fn(HostAddr, Bytes) -> Result<View<'m>, Status> {
        |at, len| self.memory.slice(at.0 as usize, len.0 as usize).or(Err(Status::BAD_ADDRESS))
    }

    fn ring(&self) -> Ring<'m> {
        Ring::open(HostAddr(0), &self.resolve()).unwrap()
    }

    fn start(&self) -> Result<Batch, Status> {
        Batch::start(StorageBatch::decode(&self.command.encode())?, &self.resolve())
    }

    fn outcomes(&self, count: usize) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome(0); count];
        self.memory.read(OUTCOMES, outcomes.as_mut_bytes()).unwrap();
        outcomes
    }

    fn snapshot(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.memory.len()];
        self.memory.read(0, &mut bytes).unwrap();
        bytes
    }
}

fn reads(count: u32) -> Vec<Request> {
    (0..count).map(|n| Request::read(n % 3, n.into(), (2 * n).into(), 100 + n)).collect()
}

proptest! {
    #[test]
    fn ten_rings_of_shuffled_completions_cross_the_ticket_wrap(
        before_wrap in 0..90u32,
        picks in prop::collection::vec(any::<(prop::sample::Index, bool)>(), 80),
    ) {
        let first = 0u32.wrapping_sub(before_wrap);
        with_rig(first, &reads(10 * ENTRIES), |rig| {
            let (ring, mut batch) = (rig.ring(), rig.start().unwrap());
            let (mut taken, mut pending) = (first, Vec::new());
            for (posted, (pick, advance)) in (0..).zip(picks) {
                if advance || pending.is_empty() {
                    assert_ne!(batch.advance(&rig.resolve()), Ok(Turn::Done));
                }
                while taken != ring.submission_tail() {
                    pending.push(ring.submission(taken));
                    taken = taken.wrapping_add(1);
                }
                assert!(pending.len() <= ENTRIES as usize);
                let entry = pending.swap_remove(pick.index(pending.len()));
                ring.complete(first.wrapping_add(posted), entry.user_data, Outcome(entry.offset as i32));
            }
            assert_eq!(batch.advance(&rig.resolve()), Ok(Turn::Done));
            let expected: Vec<_> = (0..80).map(Outcome).chain([Outcome::NOT_STARTED]).collect();
            assert_eq!(rig.outcomes(81), expected);
            assert_eq!(rig.memory.load(0x84), Ok(first.wrapping_add(80)));
            assert!(rig.start().is_ok());
        });
    }
}

#[test]
fn a_request_and_its_entry_have_the_documented_bytes() {
    let request = Request::write(2, 0x11_0000_0000, 0x20, 0x30);
    assert_eq!(request.as_bytes(), [0x11 << 32, 0x20, 5 << 32 | 2, 0x30u64].as_bytes());
    with_rig(9, &[reads(1)[0], request], |rig| {
        rig.memory.slice(0x100, 0x200).unwrap().fill(0xEE);
        rig.start().unwrap().advance(&rig.resolve()).unwrap();
        let entry = [2 << 32 | 0x0105, 0x11 << 32, PAYLOAD + 0x20, 0x30, 1, 0, 0, 0];
        assert_eq!(&rig.snapshot()[0x180..0x1C0], entry.as_bytes());
    });
}

#[test]
fn a_completion_that_answers_no_request_in_flight_is_an_error_and_writes_nothing() {
    let (repeated, unsent, far, wide) = (0, 8, u64::MAX, 1 << 32 | 1);
    let strays = [repeated, unsent, 9, 10, far, wide].map(|index| (index, Outcome(1)));
    for (index, outcome) in strays.into_iter().chain([(1, Outcome(102)), (1, Outcome::IN_FLIGHT)]) {
        with_rig(0, &reads(10), |rig| {
            let mut batch = rig.start().unwrap();
            assert_eq!(batch.advance(&rig.resolve()), Ok(Turn::Progress));
            assert_eq!(batch.advance(&rig.resolve()), Ok(Turn::Waiting));
            rig.ring().complete(0, 0, Outcome(7));
            rig.ring().complete(1, index, outcome);
            let mut expected = rig.snapshot();
            expected[OUTCOMES..][..4].copy_from_slice(Outcome(7).as_bytes());
            assert_eq!(batch.advance(&rig.resolve()), Err(Status::MALFORMED));
            assert!(rig.snapshot() == expected, "completion {index}");
        });
    }
    with_rig(0, &reads(2), |rig| {
        let mut batch = rig.start().unwrap();
        rig.ring().complete(0, 0, Outcome(0));
        assert_eq!(batch.advance(&rig.resolve()), Err(Status::MALFORMED));
    });
}

#[test]
fn bad_requests_get_an_error_number_and_no_entry() {
    let mut unknown = reads(1)[0];
    unknown.operation = 0x104;
    let requests = [
        unknown,
        Request::read(0, u64::MAX, 0, 1),
        Request::read(0, 0, 4095, 2),
        Request::write(0, 0, u64::MAX, 2),
    ];
    for (exact, end) in [(false, Ok(Turn::Done)), (true, Err(Status::IO_FAILED))] {
        with_rig(0, &requests, |mut rig| {
            rig.command.exact = exact;
            assert_eq!(rig.start().unwrap().advance(&rig.resolve()), end);
            assert_eq!(rig.outcomes(4), [-22, -22, -14, -14].map(Outcome));
            assert_eq!((rig.ring().submission_tail(), rig.ring().layout().owner), (0, 0));
        });
    }
}

#[test]
fn a_ring_has_one_batch_until_its_requests_are_out() {
    with_rig(u32::MAX, &reads(2), |rig| {
        let mut abandoned = rig.start().unwrap();
        assert_eq!(rig.start().unwrap_err(), Status::BUSY);
        abandoned.advance(&rig.resolve()).unwrap();
        rig.ring().complete(u32::MAX, 1, Outcome(0));
        assert!(!rig.ring().release());
        rig.ring().complete(0, 0, Outcome(0));
        assert_eq!(rig.start().unwrap_err(), Status::BUSY);
        assert!(rig.ring().release());
        assert_eq!(rig.start().unwrap().advance(&rig.resolve()), Ok(Turn::Progress));
    });
}

#[test]
fn bad_operands_are_refused_with_nothing_written() {
    let refusal = |layout: RingLayout, change: fn(&mut StorageBatch)| {
        with_rig(0, &reads(1), |mut rig| {
            rig.memory.write(0, layout.as_bytes()).unwrap();
            change(&mut rig.command);
            let (before, status) = (rig.snapshot(), rig.start().unwrap_err());
            assert!(rig.snapshot() == before);
            status
        })
    };
    assert_eq!(refusal(LAYOUT, |command| command.count = 0), Status::BAD_LENGTH);
    assert_eq!(refusal(LAYOUT, |command| command.count = u32::MAX), Status::BAD_ADDRESS);
    assert_eq!(refusal(LAYOUT, |command| command.outcomes.0 += 2), Status::MISALIGNED);
    for (layout, status) in [
        (RingLayout { submission_entries: 0, ..LAYOUT }, Status::MALFORMED),
        (RingLayout { completion_entries: 4, ..LAYOUT }, Status::MALFORMED),
        (RingLayout { submissions: 0x1F00, ..LAYOUT }, Status::BAD_ADDRESS),
        (RingLayout { completion_tail: 0x89, ..LAYOUT }, Status::MISALIGNED),
    ] {
        assert_eq!(refusal(layout, |_| {}), status);
    }
}
