//! Jobs that are checked once and started many times.

use aie_runtime::{Bytes, Col, Design, Device, Error, Pattern, Program};

use crate::{LONG, assert_mentions};

fn echo(name: &str) -> Design {
    let program = Program::pass_through(Col(2), 1, Bytes(16)).unwrap();
    Device::open(name).unwrap().load(&program).unwrap()
}

#[test]
fn starts_keep_their_order_with_other_users_of_the_buffers() {
    for name in ["virtual:vck5000", "virtual:vck5000,stock", "virtual:npu1"] {
        let design = echo(name);
        let (pool, queue) = (design.device().pool(), design.device().queue());
        let [input, output] = [(); 2].map(|()| pool.alloc::<u32>(6).unwrap());
        let columns = Pattern::of::<u32>(&[2, 2], &[4, 1]).unwrap();
        let transfers = [
            input.to(design.port("in").unwrap()).with_pattern(columns),
            output.slice(..3).unwrap().from(design.port("out").unwrap()).padded(),
        ];
        let (job, [input, output]) = design.prepare(transfers).unwrap();
        let frames = (0..6).map(|n| {
            let frame = pool.copy_from(&[n, 1, 2, 3, 4 + n, 5]).unwrap();
            queue.copy(&frame, &input).unwrap();
            drop(job.start().unwrap());
            let result = frame.slice(..3).unwrap();
            queue.copy(&output, &result).map(|_| result).unwrap()
        });
        for (n, result) in (0..).zip(frames.collect::<Vec<_>>()) {
            assert_eq!(result.to_vec().unwrap(), [n, 1, 4 + n], "{name}");
        }
    }
}

#[test]
fn what_submit_refuses_is_refused() {
    let design = echo("virtual:npu1");
    let (pool, from, to) =
        (design.device().pool(), design.port("in").unwrap(), design.port("out").unwrap());
    let transfers = |sent, received| {
        [pool.zeroed::<u32>(sent).unwrap().to(from), pool.zeroed(received).unwrap().from(to)]
    };
    let refusal = design.prepare(transfers(3, 4)).unwrap_err();
    assert_mentions(&refusal, &["multiples of 16"]);
    assert!(refusal.into_buffers().is_some());

    let (job, _) = design.prepare(transfers(8, 4)).unwrap();
    assert_mentions(job.start().unwrap_err(), &["sends 32 bytes"]);
    let other = Device::open("virtual:npu1").unwrap();
    assert_mentions(job.start_on(&other.queue()).unwrap_err(), &["another device"]);
}

#[test]
fn a_buffer_is_mapped_only_through_the_one_job_that_shares_it() {
    let design = echo("virtual:npu1");
    let (from, to) = (design.port("in").unwrap(), design.port("out").unwrap());
    let [input, output] = [(); 2].map(|()| design.device().pool().alloc::<u32>(4).unwrap());
    let (mut job, [mut input, mut output]) =
        design.prepare([input.to(from), output.from(to)]).unwrap();
    assert_mentions(input.map().unwrap_err(), &["prepared job"]);
    job.map(&mut input).unwrap().fill(7);
    let started = job.start().unwrap();
    assert_eq!(job.map(&mut output).unwrap(), [7; 4]);
    started.wait(LONG).unwrap();

    let (second, buffers) = design.prepare([input.to(from), output.from(to)]).unwrap();
    let [mut input, _] = buffers;
    assert!(matches!(job.map(&mut input), Err(Error::Invalid(_))));
    drop(second);
    job.map(&mut input).unwrap();
    input.host_address();
    assert!(matches!(job.map(&mut input), Err(Error::Invalid(_))));
}
