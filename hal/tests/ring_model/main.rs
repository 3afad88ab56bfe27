//! Model-checks the ring. Its source is compiled here a second time, against `loom`'s lock.

mod device;

use aie_hal::aql::{AgentDispatch, Barrier, Header, Packet, QueueError, RawQueue, SignalHandle};
use aie_hal::wait::{self, Expired, NoWait, Wait};
use device::Device;
use loom::sync::Arc;
use loom::thread;
use ring::Ring;

#[path = "../../src/aql/ring.rs"]
#[expect(unreachable_pub)]
mod ring;

mod lock {
    #[derive(Debug)]
    pub(crate) struct Lock<T>(loom::sync::Mutex<T>);

    impl<T> Lock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

mod mem {
    pub(crate) fn fence() {
        loom::sync::atomic::fence(loom::sync::atomic::Ordering::AcqRel);
    }
}

fn call(tag: u64) -> Packet {
    AgentDispatch::new(1, [tag, 0, 0, 0]).into()
}

fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

/// Serves the queue for a bounded number of pauses, as a device that runs at any moment would.
struct Serve<'a>(&'a Device, u32);

impl Wait for Serve<'_> {
    fn pause(&mut self) -> Result<(), Expired> {
        self.1 = self.1.checked_sub(1).ok_or(Expired)?;
        self.0.serve();
        Ok(())
    }
}

#[test]
fn a_concurrent_device_sees_whole_batches_once_and_in_order() {
    model(3, || {
        let device = Device::new(4, 3);
        let ring = Arc::new(Ring::new(device.clone()).unwrap());
        let producers = [[1, 2], [3, 4]].map(|tags| {
            let ring = ring.clone();
            thread::spawn(move || ring.submit(&tags.map(call), NoWait).unwrap())
        });
        device.serve();
        let starts = producers.map(|producer| producer.join().unwrap().start);
        device.serve();
        let expected = if starts == [3, 5] { [1, 2, 3, 4] } else { [3, 4, 1, 2] };
        assert_eq!(device.served(), expected);
        assert_eq!(ring.counts().packets, 4);
        assert!(ring.counts().doorbells <= 2);
    });
}

#[test]
fn a_reply_is_never_overwritten_before_its_owner_has_read_it() {
    model(3, || {
        let device = Device::new(2, 0);
        let ring = Arc::new(Ring::new(device.clone()).unwrap());
        let mut slot = ring.reserve(1, NoWait).unwrap();
        slot.push(call(7)).unwrap();
        let reply = slot.publish_for_replies();
        let lapper = {
            let (ring, device) = (ring.clone(), device.clone());
            thread::spawn(move || {
                [8, 9].map(|tag| ring.submit(&[call(tag)], &mut Serve(&device, 2)).is_ok())
            })
        };
        device.serve();
        assert_eq!(reply.retired(), Ok(true));
        assert_eq!(reply.word(0, 1), Some(device::answer(7)));
        drop(reply);
        let sent = lapper.join().unwrap();
        device.serve();
        assert!(sent[0]);
        assert_eq!(device.served(), [7, 8, 9][..2 + usize::from(sent[1])]);
    });
}

#[test]
fn a_dropped_reservation_neither_runs_nor_holds_up_the_queue() {
    model(3, || {
        let device = Device::new(4, 0);
        let ring = Arc::new(Ring::new(device.clone()).unwrap());
        let quitter = {
            let ring = ring.clone();
            thread::spawn(move || ring.reserve(2, NoWait).unwrap().push(call(1)).unwrap())
        };
        ring.submit(&[call(2)], NoWait).unwrap();
        quitter.join().unwrap();
        device.serve();
        assert_eq!(device.served(), [2]);
        assert!(ring.in_flight().unwrap().is_empty());
    });
}

#[test]
fn a_full_ring_waits_and_bad_batches_are_refused() {
    model(0, || {
        let device = Device::new(2, 0);
        let ring = Ring::new(device.clone()).unwrap();
        for packets in [0, 3] {
            let refusal = ring.reserve(packets, NoWait).err();
            assert_eq!(refusal, Some(QueueError::BatchSize { packets, slots: 2 }));
        }
        ring.submit(&[call(1), call(2)], NoWait).unwrap();
        assert_eq!(ring.submit(&[call(3)], NoWait), Err(QueueError::Full { oldest: 0 }));

        let mut slot = ring.reserve(1, &mut Serve(&device, 1)).unwrap();
        slot.push(call(3)).unwrap();
        assert!(slot.push(call(4)).is_err());
        let reply = slot.publish_for_replies();
        assert_eq!((reply.indices(), reply.retired()), (2..3, Ok(false)));
        device.serve();
        assert_eq!(reply.slot(0).unwrap().return_value, device::answer(3));
        assert_eq!((reply.word(1, 0), reply.word(0, 8)), (None, None));

        drop(reply);
        let ring = Ring::new(ring.into_inner()).unwrap();
        assert_eq!(ring.in_flight(), Ok(3..3));

        device.vanish();
        assert_eq!(
            ring.in_flight(),
            Err(QueueError::BadReadIndex { read: u64::MAX, published: 3 })
        );
    });
}
