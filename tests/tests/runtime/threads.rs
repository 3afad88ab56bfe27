use aie_runtime::hal::aql::command::Translate;
use aie_runtime::{Buffer, Design, Device, Error, Event, Job, JobError, Queue};
use aie_tests::words;

use crate::{LONG, Loop, OBJECT, on_both_firmwares};

#[test]
fn handles_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(
        Device,
        Design,
        Queue,
        Event,
        Error,
        Buffer<u8>,
        Job<Buffer<u8>>,
        JobError<Buffer<u8>>,
    )>();
}

#[test]
fn eight_threads_get_their_own_data_and_replies_and_leak_nothing() {
    on_both_firmwares(|device| {
        let idle = device.pool().stats().used;
        std::thread::scope(|scope| {
            for col in [2, 3, 6, 7, 10, 11, 18, 19] {
                scope.spawn(move || {
                    let (tiles, mine) =
                        (Loop::new(device, col, 2), device.pool().alloc::<u8>(64).unwrap());
                    for n in 0..20 {
                        tiles.assert_works(u64::from(col) << 8 | n as u64);
                        let part = mine.slice(n..).unwrap();
                        let reply = device.query(&Translate { address: part.host_address() });
                        assert_eq!(reply.unwrap(), part.device_address().unwrap());
                    }
                });
            }
        });
        assert_eq!(device.pool().stats().used, idle);
    });
}

/// Whatever cancels, reloads and resets go on, a job either fails or gives its own data.
#[test]
fn no_job_that_races_a_recovery_succeeds_with_anothers_data() {
    on_both_firmwares(|device| {
        let tiles = &Loop::new(device, 2, 2);
        let submit = |thread: u64| {
            for seed in (0..40).map(|n| thread << 8 | n) {
                let data = words(seed, 2 * OBJECT);
                match tiles.start(&data, data.len()).wait(LONG) {
                    Ok([_, output]) => assert!(output.to_vec().unwrap() == data, "job {seed:#x}"),
                    Err(failure) => assert!(failure.error().status().is_some(), "{failure}"),
                }
            }
        };
        std::thread::scope(|scope| {
            let submitters = [1, 2].map(|thread| scope.spawn(move || submit(thread)));
            for round in (0..200).take_while(|_| !submitters.iter().all(|it| it.is_finished())) {
                match round % 8 {
                    3 => tiles.design.reload().unwrap(),
                    7 => device.reset().unwrap(),
                    _ => {
                        let job = tiles.start(&[0; 256 * OBJECT], 256 * OBJECT);
                        job.event().poll();
                        job.cancel().unwrap();
                    }
                }
            }
        });
        tiles.assert_works(3);
    });
}
