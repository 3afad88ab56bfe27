use aie_runtime::hal::aql::command::Translate;
use aie_runtime::{Buffer, Design, Device, Error, Event, Job, JobError, Queue};

use crate::{Loop, on_both_firmwares};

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
