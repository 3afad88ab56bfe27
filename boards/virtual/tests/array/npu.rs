//! Instruction streams on the virtual NPU.

use aie_hal::bus::{Bus, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::{Array, ChannelId, Description, Descriptor, Iteration, Npu1, Port, Task};
use aie_hal::txn::{Op, Recorder, Target, TokenSync, Version};
use aie_hal::{Bytes, Col, DeviceAddr, RegAddr};
use aie_virtual::Cause;
use aie_virtual::internal::{Awaited, HostViews, Npu, NpuError, NpuTurn};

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

    fn run<const N: usize>(
        self,
        npu: &mut Npu,
        buffers: [&mut [u8]; N],
    ) -> Result<NpuTurn, NpuError> {
        let views = buffers.map(View::from_mut);
        let addresses = views.map(|view| view.address().0);
        let mut job = npu.start(self.0.finish().unwrap().into(), 2..3, &addresses)?;
        loop {
            match npu.resume(&mut job, &HostViews(&views))? {
                NpuTurn::Moved(_) => {}
                end => return Ok(end),
            }
        }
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
            |s| s.transfer(S2MM, 2, 0, 16, 1),
            "the stream patches in buffer 2, counted from 0, and its command has 2",
        ),
    ];
    let mut npu = mirror();
    let start = || Stream::new().transfer(MM2S, 0, 0, 64, 1);
    for (spoil, message) in cases {
        let error = spoil(start()).run(&mut npu, [&mut [0; 64], &mut [0; 64]]).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
    let mut too_wide = Stream(Recorder::new(Vec::new(), Version::Original, Target::NPU1));
    too_wide = too_wide.op(outside);
    let error = too_wide.run(&mut npu, [&mut [], &mut []]);
    assert!(matches!(error, Err(NpuError::OutsideArray { address: RegAddr(0x200_0000), .. })));
    assert_eq!(npu.platform().words_owed(at(2, 0), MM2S).unwrap().0, 0);

    let aie2p = Recorder::new(Vec::new(), Version::Compact, Target::NPU2).finish().unwrap();
    let refusal = Npu::new().start(aie2p[..].into(), 1..2, &[]);
    assert!(matches!(refusal, Err(NpuError::WrongChip(..))));
    let mut newer = Npu::of(Description::NPU2).unwrap();
    assert!(newer.start(aie2p[..].into(), 0..8, &[]).is_ok());
    assert_eq!(Stream::new().run(&mut newer, []), Ok(NpuTurn::Finished));
    assert!(matches!(newer.start(aie2p[..9].into(), 0..8, &[]), Err(NpuError::BadStream(_))));
}

#[test]
fn a_token_that_no_task_will_issue_is_a_deadlock_and_a_reset_ends_it() {
    let mut npu = mirror();
    let stream = Stream::new().transfer(S2MM, 1, 0, 64, 1).transfer(MM2S, 0, 0, 60, 1).sync(S2MM);
    let awaited = Awaited::Token(at(2, 0), S2MM);
    assert_eq!(stream.run(&mut npu, [&mut [0; 64], &mut [0; 64]]), Ok(NpuTurn::Stuck(awaited)));
    assert_eq!(npu.platform().words_owed(at(2, 0), S2MM).unwrap().0, 1);

    let word = RegAddr(2 << 25 | 1 << 20 | 0x7_FFFC);
    npu.platform().array_write(word, 1).unwrap();
    npu.reset(2..3);
    assert_eq!(npu.platform().words_owed(at(2, 0), S2MM).unwrap().0, 0);
    assert_eq!(npu.platform().array_read(word), Ok(0));
}

#[test]
fn the_firmware_translates_only_five_buffers() {
    for (argument, offset, arrives) in [(4, 0, true), (5, 0, false), (5, 0x8000_0000, true)] {
        let (mut npu, mut input, mut outputs) = (mirror(), [7; 8], [[0; 8]; 5]);
        let [a, b, c, d, e] = &mut outputs;
        let stream =
            Stream::new().transfer(MM2S, 0, 0, 8, 1).transfer(S2MM, argument, offset, 8, 1);
        let end = stream.sync(S2MM).run(&mut npu, [&mut input, a, b, c, d, e]).unwrap();
        assert_eq!(end == NpuTurn::Finished, arrives);
        assert_eq!(outputs[argument as usize - 1] == input, arrives);
        let is_lost = |it: &aie_virtual::Incident| matches!(it.cause, Cause::DmaOutOfRange { .. });
        assert_eq!(npu.platform().incidents().iter().any(is_lost), !arrives);
    }
}

/// A PDI with as much of its headers as the loader reads.
fn pdi(commands: &[u32]) -> Vec<u8> {
    let mut words = vec![0; Npu::PDI_HEADER / 4];
    words[0x35] = 5 + commands.len() as u32;
    words.extend([4, 0x4F_4443, 0x200, commands.len() as u32, 0]);
    to_bytes(&[&words, commands].concat())
}

#[test]
fn the_loader_resets_all_but_the_memories_and_knows_no_poll() {
    let (mut npu, word, lock) = (Npu::new(), 1 << 20, 1 << 20 | 0xC_0000);
    let in_column_2 = |address: u32| RegAddr(2 << 25 | address);
    npu.write(in_column_2(lock), 3).unwrap();
    npu.write(in_column_2(word + 4), 0xF0).unwrap();
    let commands = [2 << 16 | 0x103, word, 9, 3 << 16 | 0x102, word + 4, 0xF, 1];
    npu.load_pdi(&pdi(&commands), 2..3).unwrap();
    assert_eq!([word, word + 4, lock].map(|at| npu.read(in_column_2(at)).unwrap()), [9, 0xF1, 0]);

    for (commands, cause) in [
        (&[4 << 16 | 0x101, word, 1, 1, 1000][..], "the loader cannot poll"),
        (&[2 << 16 | 0x103, 1 << 25, 0], "it writes outside the context's columns"),
        (&[2 << 16 | 0x103, word], "a command is cut short"),
    ] {
        assert_eq!(npu.load_pdi(&pdi(commands), 2..3), Err(NpuError::BadPdi(cause)));
    }
}

#[test]
fn a_stream_loads_a_pdi_unless_it_was_the_last() {
    let mut npu = Npu::new();
    for (id, loads) in [(1, true), (1, false), (2, true), (1, true)] {
        let (size, address) = (0, 0x400_0000);
        let end = Stream::new().op(Op::LoadPdi { id, size, address }).run(&mut npu, []).unwrap();
        assert_eq!(
            end,
            if loads { NpuTurn::LoadPdi { id, size, address } } else { NpuTurn::Finished }
        );
    }
}
