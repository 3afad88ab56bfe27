use aie_runtime::hal::HostAddr;
use aie_runtime::hal::aql::Status;
use aie_runtime::hal::mem::PoolError;
use aie_runtime::{Device, Error};
use aie_tests::words;

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

#[test]
fn one_packet_translates_every_buffer_and_any_address_inside() {
    on_both_firmwares(|device| {
        let buffers: Vec<_> =
            (1..=1000).map(|len| device.pool().alloc::<u16>(len).unwrap()).collect();
        let before = device.counts().packets;
        let addresses: Vec<_> = buffers.iter().map(|it| it.device_address().unwrap()).collect();
        assert_eq!(device.counts().packets - before, 1);
        for (buffer, address) in buffers.iter().zip(addresses).step_by(97) {
            let last = buffer.slice(buffer.len() - 1..).unwrap();
            assert_eq!(device.translate(buffer.host_address()).unwrap(), address);
            assert_eq!(
                device.translate(last.host_address()).unwrap(),
                last.device_address().unwrap()
            );
        }
    });
}

#[test]
fn an_address_outside_the_heap_is_refused_and_the_queue_goes_on() {
    let device = Device::open("virtual:vck5000").unwrap();
    let buffer = device.pool().alloc::<u8>(1).unwrap();
    for address in [0, buffer.host_address().0 + (8 << 30), u64::MAX] {
        let refusal = device.translate(HostAddr(address)).unwrap_err();
        assert!(matches!(refusal, Error::Failed { status: Status::BAD_ADDRESS, .. }), "{refusal}");
    }
    assert_eq!(buffer.device_address().unwrap().0 >> 32, 8);
}

#[test]
fn an_exhausted_pool_says_so_and_still_translates() {
    on_both_firmwares(|device| {
        let everything =
            device.pool().alloc::<u8>(device.pool().stats().largest_free.0 as usize).unwrap();
        let refusal = device.pool().alloc::<u8>(1).unwrap_err();
        assert!(matches!(refusal, Error::Pool(PoolError::OutOfMemory { .. })));
        assert_mentions(refusal, &["1 bytes asked for", "8589934592 bytes", "0 bytes free"]);
        everything.device_address().unwrap();
        drop(everything);
        assert!(matches!(device.pool().alloc::<u8>(0), Err(Error::Pool(PoolError::ZeroSize))));
        Loop::new(device, 2, 1).assert_works(1);
    });
}

#[test]
fn accesses_outside_a_buffer_touch_nothing() {
    let device = Device::open("virtual:vck5000").unwrap();
    let buffer = device.pool().copy_from(&[1u32, 2, 3, 4]).unwrap();
    let middle = buffer.slice(1..3).unwrap();
    assert!(matches!(middle.write(1, &[9, 9]), Err(Error::Access(_))));
    assert!(matches!(middle.read(usize::MAX, &mut [0]), Err(Error::Access(_))));
    assert!(middle.slice(..3).is_err() && middle.slice(2..).is_err());
    assert!(buffer.cast::<[u8; 3]>().is_err() && buffer.cast::<()>().is_err());
    assert_eq!(buffer.cast::<u64>().unwrap().to_vec().unwrap(), [2 << 32 | 1, 4 << 32 | 3]);
}

#[test]
fn a_forgotten_job_keeps_its_memory_until_it_is_over() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 2, 1);
        let idle = device.pool().stats().used;
        let output = device.pool().zeroed::<u32>(OBJECT).unwrap();
        let taken = output.host_address();
        let receive = tiles.design.submit(output.from(tiles.out_of)).unwrap();
        let received = receive.event().clone();
        drop(receive);

        let bystander = device.pool().zeroed::<u32>(OBJECT).unwrap();
        assert_ne!(bystander.host_address(), taken);
        let input = device.pool().copy_from(&words(1, OBJECT)).unwrap();
        tiles.design.submit(input.to(tiles.into)).unwrap().wait(LONG).unwrap();
        received.wait(LONG).unwrap();
        assert_eq!(bystander.to_vec().unwrap(), [0; OBJECT]);
        drop((bystander, received));
        assert_eq!(device.pool().stats().used, idle);
    });
}

#[test]
fn jobs_and_the_host_take_turns_on_shared_bytes() {
    on_both_firmwares(|device| {
        let (first, second, data) =
            (Loop::new(device, 2, 1), Loop::new(device, 6, 2), words(2, 20 * OBJECT));
        let input = device.pool().copy_from(&data).unwrap();
        let [middle, output] = [(); 2].map(|()| device.pool().zeroed::<u32>(data.len()).unwrap());
        let whole = |buffer: &aie_runtime::Buffer<u32>| buffer.slice(..).unwrap();
        let gate = device.queue().trigger().unwrap();
        let gated = first.design.queue().after([gate.event()]).unwrap();
        let _ = first
            .design
            .submit_on(&gated, [whole(&input).to(first.into), whole(&middle).from(first.out_of)])
            .unwrap();
        let last = second
            .design
            .submit([middle.to(second.into), whole(&output).from(second.out_of)])
            .unwrap();
        assert_mentions(
            last.event().wait(SHORT).unwrap_err(),
            &["comes after the job", "comes after the trigger"],
        );
        gate.fire();
        input.write(0, &vec![0; data.len()]).unwrap();
        assert!(output.to_vec().unwrap() == data);
    });
}

/// A host once took a partly written buffer for a result, because the status was discarded.
#[test]
fn the_output_of_a_failed_job_cannot_be_read_until_it_is_rewritten() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 2, 1);
        let failure = tiles.start(&words(3, OBJECT), 2 * OBJECT).wait(SHORT).unwrap_err();
        let [input, output] = failure.into_buffers().unwrap();
        assert_eq!(input.to_vec().unwrap(), words(3, OBJECT));
        assert!(matches!(output.to_vec(), Err(Error::Incomplete { .. })));

        let onward = [
            output.slice(..).unwrap().to(tiles.into),
            device.pool().zeroed(2 * OBJECT).unwrap().from(tiles.out_of),
        ];
        let tainted = tiles.design.submit(onward).unwrap().wait(LONG).unwrap_err();
        assert!(matches!(tainted.error(), Error::Failed { status: Status::CANCELLED, .. }));

        output.write(8, &[7; 8]).unwrap();
        assert_eq!(output.slice(8..16).unwrap().to_vec().unwrap(), [7; 8]);
        assert!(output.read(7, &mut [0]).is_err() && output.read(16, &mut [0]).is_err());
    });
}
