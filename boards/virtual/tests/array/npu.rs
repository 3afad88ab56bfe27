//! Instruction streams on the virtual NPU.

use std::time::{Duration, Instant};

use aie_hal::mem::View;
use aie_hal::tile::{Array, ChannelId, Descriptor, Iteration, Npu1, Port, Task};
use aie_hal::txn::{Op, Recorder, Target, TokenSync, Version};
use aie_hal::{Bytes, Col, DeviceAddr, RegAddr};
use aie_virtual::internal::{Awaited, Npu, NpuError};
use aie_virtual::{Cause, Kernel};

use crate::rig::{MM2S, S2MM, at, data, describe, to_bytes};

/// A stream for one column.
struct Stream(Recorder<Vec<u8>>);

impl Stream {
    fn new() -> Self {
        Self(Recorder::new(Vec::new(), Version::Original, Target::NPU1.with_columns(1)))
    }

    fn op(self, op: Op<&[u8]>) -> Self {
        self.0.push(op).unwrap();
        self
    }

    /// Moves `len` bytes at `offset` of a buffer, `runs` times, each further on than the last.
    fn transfer(self, channel: ChannelId, argument: u32, offset: u64, len: u32, runs: u8) -> Self {
        let (slot, mut descriptor) =
            (argument as u8, Descriptor::external(DeviceAddr(0), Bytes(len.into())));
        descriptor.iteration = Some(Iteration { stride: len / 4, wrap: runs, current: 0 });
        // The larger NPU has a DMA in column 0, and the same registers.
        let array = Array::new(aie_hal::tile::Npu2, &self.0);
        let shim = array.tile(at(0, 0)).unwrap();
        describe(shim, slot, descriptor);
        let address = RegAddr(0x1D004 + 0x20 * argument);
        self.0.push::<&[u8]>(Op::Patch { address, argument, offset: Bytes(offset) }).unwrap();
        shim.channel(channel)
            .unwrap()
            .push_unchecked(Task::new(slot).repeat(runs.into()).with_token())
            .unwrap();
        self
    }

    fn sync(self, id: ChannelId) -> Self {
        self.op(Op::Sync(TokenSync {
            tile: at(0, 0),
            columns: 1,
            rows: 1,
            direction: id.direction,
            channel: id.index,
        }))
    }

    fn run(self, npu: &mut Npu, buffers: [&mut [u8]; 2]) -> Result<(), NpuError> {
        let deadline = Instant::now() + Duration::from_secs(60);
        npu.run(&self.0.finish().unwrap(), Col(2), &buffers.map(View::from_mut), deadline)
    }
}

/// Column 2 returns whatever it is sent.
fn mirror() -> Npu {
    let npu = Npu::new();
    let array = Array::new(Npu1, &npu);
    let shim = array.shim(Col(2)).unwrap();
    let (input, output) = (shim.link_dma(MM2S).unwrap(), shim.link_dma(S2MM).unwrap());
    shim.tile().switch().connect(input, Port::north(1)).unwrap();
    array.tile(at(2, 1)).unwrap().switch().connect(Port::south(1), Port::south(1)).unwrap();
    shim.tile().switch().connect(Port::north(1), output).unwrap();
    npu
}

#[test]
fn jobs_move_their_own_buffers_one_after_another() {
    let mut npu = mirror();
    for seed in 0..2 {
        let (mut input, mut output) = (to_bytes(&data(seed, 100)), [0; 408]);
        let stream =
            Stream::new().transfer(MM2S, 0, 0, 100, 4).transfer(S2MM, 1, 8, 400, 1).sync(S2MM);
        stream.run(&mut npu, [&mut input, &mut output]).unwrap();
        assert_eq!((&output[..8], &output[8..]), (&[0; 8][..], &input[..]));
    }
}

#[test]
fn a_stream_may_reuse_a_descriptor_and_a_queue_as_fast_as_the_array_frees_them() {
    let (mut npu, mut input, mut output) = (mirror(), to_bytes(&data(3, 140)), [0; 560]);
    let stream = Stream::new().transfer(S2MM, 1, 0, 560, 1);
    let stream = (0..14).fold(stream, |stream, n| stream.transfer(MM2S, 0, 40 * n, 40, 1));
    stream.run(&mut npu, [&mut input, &mut output]).unwrap();
    assert_eq!(output[..], input);
}

#[test]
fn a_stream_that_cannot_run_is_refused_before_it_starts() {
    let outside = Op::Write { address: RegAddr(1 << 25), value: 0 };
    type Spoil = fn(Stream) -> Stream;
    let cases: [(Spoil, &str); 2] = [
        (
            |s| s.sync(ChannelId::s2mm(2)),
            "the stream waits for S2MM 2 of tile (2, 0), which does not exist",
        ),
        (
            |s| s.op(Op::LoadPdi { id: 1, size: 0, address: 0 }),
            "stream operation 8 is not modelled",
        ),
    ];
    let mut npu = mirror();
    let start = || Stream::new().transfer(MM2S, 0, 0, 64, 1);
    for (spoil, message) in cases {
        let error = spoil(start()).run(&mut npu, [&mut [0; 64], &mut [0; 64]]).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
    let mut too_wide = Stream(Recorder::new(Vec::new(), Version::Original, Target::NPU1));
    too_wide = too_wide.op(outside).op(Op::Write { address: RegAddr(3 << 25), value: 0 });
    let error = too_wide.run(&mut npu, [&mut [], &mut []]);
    assert!(matches!(error, Err(NpuError::OutsideArray { address: RegAddr(0x600_0000), .. })));
    assert_eq!(npu.platform().words_owed(at(2, 0), MM2S).unwrap().0, 0);

    let aie2p = Recorder::new(Vec::new(), Version::Compact, Target::NPU2).finish().unwrap();
    let refusal = Npu::new().start(aie2p[..].into(), Col(1));
    assert!(matches!(refusal, Err(NpuError::NotModelled(_))));
    assert!(matches!(Npu::new().start(aie2p[..9].into(), Col(1)), Err(NpuError::BadStream(_))));
}

#[test]
fn a_token_that_no_task_will_issue_is_a_deadlock_and_a_reset_ends_it() {
    let mut npu = mirror();
    let stream = Stream::new().transfer(S2MM, 1, 0, 64, 1).transfer(MM2S, 0, 0, 60, 1).sync(S2MM);
    let awaited = Awaited::Token(at(2, 0), S2MM);
    assert_eq!(
        stream.run(&mut npu, [&mut [0; 64], &mut [0; 64]]),
        Err(NpuError::Deadlock { awaited, fault: None })
    );
    assert_eq!(npu.platform().words_owed(at(2, 0), S2MM).unwrap().0, 1);

    let word = RegAddr(2 << 25 | 1 << 20 | 0x7_FFFC);
    npu.platform().array_write(word, 1).unwrap();
    npu.reset(2..3);
    assert_eq!(npu.platform().words_owed(at(2, 0), S2MM).unwrap().0, 0);
    assert_eq!(npu.platform().array_read(word), Ok(0));
}

#[test]
fn a_deadlock_names_the_fault_behind_it() {
    let stream =
        Stream::new().op(Op::Write { address: RegAddr(0x1D204), value: 1 << 31 | 9 }).sync(S2MM);
    let Err(NpuError::Deadlock { fault: Some(fault), .. }) =
        stream.run(&mut mirror(), [&mut [], &mut []])
    else {
        panic!("no fault was named");
    };
    assert_eq!(fault.cause, Cause::InvalidDescriptor { channel: S2MM, descriptor: 9 });
}

#[test]
fn a_busy_array_times_out_instead() {
    let mut npu = mirror();
    let spin = Kernel::new(|core| async move {
        loop {
            core.pause().await?;
        }
    });
    npu.platform().attach(at(2, 2), spin).unwrap();
    Array::new(Npu1, &npu).tile(at(2, 2)).unwrap().core().unwrap().start().unwrap();
    let stream =
        Stream::new().op(Op::Poll { address: RegAddr(2 << 20), mask: 1, value: 1, busy: false });
    let outcome = npu.run(
        &stream.0.finish().unwrap(),
        Col(2),
        &[],
        Instant::now() + Duration::from_millis(20),
    );
    let awaited = Awaited::Register(RegAddr(2 << 25 | 2 << 20));
    assert_eq!(outcome, Err(NpuError::Timeout { awaited, fault: None }));
}

#[test]
fn a_transfer_left_by_a_failed_job_cannot_reach_the_buffers_of_a_neighbours_job() {
    let mut npu = mirror();
    npu.platform().stall(at(2, 0), MM2S, true).unwrap();
    let stream = Stream::new().transfer(S2MM, 1, 0, 8, 1).transfer(MM2S, 0, 0, 8, 1).sync(S2MM);
    assert!(stream.run(&mut npu, [&mut [1; 8], &mut [0; 8]]).is_err());
    npu.platform().stall(at(2, 0), MM2S, false).unwrap();

    let keeps_the_array_running =
        Op::Poll { address: RegAddr(2 << 20), mask: 1, value: 1, busy: false };
    let stream = Stream::new().op(keeps_the_array_running).0.finish().unwrap();
    let (mut input, mut output) = ([2; 8], [0; 8]);
    let buffers = [&mut input[..], &mut output].map(View::from_mut);
    npu.run(&stream, Col(3), &buffers, Instant::now() + Duration::from_secs(60)).unwrap_err();
    assert_eq!((output, npu.platform().incidents().len()), ([0; 8], 1));
    npu.forget_incidents(2..3);
    assert_eq!(npu.platform().incidents(), []);
}
