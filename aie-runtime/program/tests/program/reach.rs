//! What streams do to their buffers, and which buffers they accept.

use std::collections::BTreeSet;
use std::ops::Range;

use aie_hal::tile::{Array, ChannelId, Description, Descriptor, Dimension, Iteration, Npu2, Task};
use aie_hal::txn::{APERTURE, Op, Recorder, Target, TokenSync, Version};
use aie_hal::{Bytes, Col, DeviceAddr, RegAddr, TileId};
use aie_program::internal::{Binding, Role};
use aie_program::{ArgumentFault, Instructions, Program, ProgramError};
use proptest::prelude::*;

const READ: ChannelId = ChannelId::mm2s(0);
const WRITE: ChannelId = ChannelId::s2mm(0);

struct Stream(Recorder<Vec<u8>>);

impl Stream {
    fn new() -> Self {
        Self(Recorder::new(Vec::new(), Version::Original, Target::NPU1.with_columns(1)))
    }

    fn task(self, id: ChannelId, argument: u32, offset: u64, it: Descriptor, runs: u16) -> Self {
        let array = Array::new(Npu2, &self.0);
        let shim = array.tile(TileId::shim(Col(0))).unwrap();
        #[expect(unsafe_code)]
        // SAFETY: this only records.
        unsafe { shim.slot(0).unwrap().write_external(&it) }.unwrap();
        let patch = Op::Patch { address: RegAddr(0x1D004), argument, offset: Bytes(offset) };
        self.0.push::<&[u8]>(patch).unwrap();
        shim.channel(id).unwrap().push_unchecked(Task::new(0).repeat(runs).with_token()).unwrap();
        self
    }

    fn moves(self, id: ChannelId, argument: u32, bytes: Range<u64>) -> Self {
        self.task(id, argument, bytes.start, linear(bytes.end - bytes.start), 1)
    }

    fn waits(self, id: ChannelId) -> Self {
        let (tile, direction) = (TileId::shim(Col(0)), id.direction);
        let sync = TokenSync { tile, columns: 1, rows: 1, direction, channel: id.index };
        self.0.push::<&[u8]>(Op::Sync(sync)).unwrap();
        self
    }

    fn done(self) -> Instructions {
        Instructions::from_bytes(self.0.finish().unwrap()).unwrap()
    }
}

fn linear(bytes: u64) -> Descriptor {
    Descriptor::external(DeviceAddr(0), Bytes(bytes))
}

fn copy() -> Instructions {
    Stream::new().moves(READ, 0, 0..64).moves(WRITE, 1, 0..64).done()
}

fn buffer(role: Role, addresses: Range<u64>) -> Binding {
    Binding { addresses, role, partial: false }
}

fn partial(binding: Binding) -> Binding {
    Binding { partial: true, ..binding }
}

fn fault(stream: &Instructions, buffers: &[Binding]) -> Option<(usize, ArgumentFault)> {
    let design = Program::pass_through(Col(2), 1, Bytes(64)).unwrap();
    match design.place(Description::NPU1).unwrap().check_launch(stream, buffers) {
        Ok(()) => None,
        Err(ProgramError::Argument { index, fault, .. }) => Some((index, fault)),
        Err(other) => panic!("{other}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_reach_is_the_words_that_a_walk_of_the_descriptor_visits(
        strides in [1..12u32, 1..12u32, 1..40u32, 1..50u32],
        wraps in [0..6u32, 0..6u32, 1..4u32],
        words in 1..90u64,
        runs in 1..6u16,
    ) {
        let dimensions = [(strides[0], wraps[0]), (strides[1], wraps[1]), (strides[2], 0)];
        let mut descriptor = linear(4 * words)
            .with_dimensions(dimensions.map(|(stride, wrap)| Dimension { stride, wrap }));
        descriptor.iteration = Some(Iteration { stride: strides[3], wrap: wraps[2] as u8, current: 0 });
        let mut visited = BTreeSet::new();
        for run in 0..u32::from(runs) {
            let mut counters = [0; 3];
            for _ in 0..words {
                let inner: u32 = counters.iter().zip(strides).map(|(n, stride)| n * stride).sum();
                visited.insert(2 + u64::from(inner + run % wraps[2] * strides[3]));
                for (counter, (_, wrap)) in counters.iter_mut().zip(dimensions) {
                    *counter += 1;
                    if *counter != wrap {
                        break;
                    }
                    *counter = 0;
                }
            }
        }
        let stream = Stream::new().task(WRITE, 0, 8, descriptor, runs).done();
        let reach = &stream.reach().unwrap().arguments()[0];
        let found = reach.writes().iter().flat_map(|range| range.start / 4..range.end / 4);
        prop_assert!(found.eq(visited.iter().copied()));
        prop_assert_eq!(reach.end().0, 4 * visited.last().unwrap() + 4);
        prop_assert!(reach.reads().is_empty() && reach.is_exact());
    }
}

#[test]
fn sizes_must_match_unless_a_buffer_is_partial_or_a_placeholder() {
    let (input, output) =
        (buffer(Role::Input, 0..64), |len: u64| buffer(Role::Output, 128..128 + len));
    let check = |output| fault(&copy(), &[input.clone(), output, buffer(Role::Input, 0..3)]);
    assert_eq!(check(output(64)), None);
    assert_eq!(check(partial(output(68))), None);
    let [short, moved, long] = [60, 64, 68].map(Bytes);
    let too_short = ArgumentFault::TooShort { needed: moved, given: short };
    assert_eq!(check(partial(output(60))), Some((1, too_short)));
    let part = ArgumentFault::PartlyReached { reached: moved, given: long };
    assert_eq!(check(output(68)), Some((1, part)));
    let holed = Stream::new().moves(READ, 0, 0..32).moves(READ, 0, 36..68).done();
    assert_eq!(fault(&holed, &[buffer(Role::Input, 0..68)]), Some((0, part)));
    let missing = ArgumentFault::Missing { needed: 2, given: 1 };
    assert_eq!(fault(&copy(), &[input]), Some((1, missing)));
}

#[test]
fn roles_must_match_what_the_stream_does() {
    let given = Bytes(64);
    let check = |a, b| fault(&copy(), &[buffer(a, 0..64), partial(buffer(b, 64..128))]);
    let unwritten = ArgumentFault::NeverWritten { read: given, given };
    assert_eq!(check(Role::Output, Role::Output), Some((0, unwritten)));
    let written = ArgumentFault::InputWritten { written: given, given };
    assert_eq!(check(Role::Input, Role::Input), Some((1, written)));

    let update = Stream::new().moves(WRITE, 0, 0..64).moves(READ, 0, 0..64).done();
    assert_eq!(fault(&update, &[buffer(Role::InOut, 0..64)]), None);
    let output = [buffer(Role::Output, 0..64)];
    assert_eq!(fault(&update, &output), Some((0, ArgumentFault::OutputRead)));
    let scratch = Stream::new().moves(WRITE, 0, 0..64).waits(WRITE).moves(READ, 0, 0..64).done();
    assert_eq!(fault(&scratch, &output), None);
}

#[test]
fn buffers_overlap_only_in_place_and_in_the_same_order() {
    let at = |start: u64| [buffer(Role::Input, 0..64), buffer(Role::Output, start..start + 64)];
    let overlap = Some((1, ArgumentFault::Overlap { other: 0 }));
    let halves = |[a, b]: [Range<u64>; 2]| {
        Stream::new().moves(READ, 0, 0..64).moves(WRITE, 1, a).moves(WRITE, 1, b).done()
    };
    assert_eq!(fault(&halves([0..32, 32..64]), &at(0)), None);
    assert_eq!(fault(&halves([32..64, 0..32]), &at(0)), overlap);
    assert_eq!(fault(&copy(), &at(32)), overlap);
    let twice = Stream::new().task(READ, 0, 0, linear(64), 2).task(WRITE, 1, 0, linear(64), 2);
    assert_eq!(fault(&twice.done(), &at(0)), overlap);
    let apart = Stream::new().moves(READ, 0, 0..32).moves(WRITE, 1, 32..64).done();
    assert_eq!(fault(&apart, &at(0).map(partial)), None);
}

#[test]
fn the_aperture_in_the_patches_of_a_sixth_buffer_is_no_offset() {
    for offset in [APERTURE + 8, 8] {
        let stream = Stream::new().task(READ, 5, offset, linear(16), 1).done();
        let reach = &stream.reach().unwrap().arguments()[5];
        assert_eq!(reach.end(), Bytes(24));
    }
}

#[test]
fn a_stream_of_countless_pieces_is_bounded_and_not_listed() {
    let endless = linear(1 << 33).with_dimensions([Dimension { stride: 2, wrap: 0 }]);
    let stream = Stream::new().task(READ, 0, 0, endless, 256).done();
    let whole = buffer(Role::Input, 0..1 << 34);
    assert_eq!(fault(&stream, &[partial(whole.clone())]), None);
    assert_eq!(fault(&stream, &[whole]), Some((0, ArgumentFault::Scattered)));
}

#[test]
fn a_patch_of_anything_but_an_address_is_refused() {
    let stream = Stream::new();
    let patch = Op::Patch { address: RegAddr(0x1D000), argument: 0, offset: Bytes(0) };
    stream.0.push::<&[u8]>(patch).unwrap();
    assert!(stream.done().reach().unwrap_err().to_string().contains("patches 0x1d000"));
}

#[test]
fn buffers_after_the_fifth_are_written_into_the_stream() {
    let addresses: Vec<u64> = (1..=7).map(|n| n << 32 | 0x9000_0000).collect();
    for offset in [APERTURE + 8, 8] {
        let stream =
            Stream::new().moves(READ, 4, 0..16).task(READ, 6, offset, linear(16), 1).done();
        let (bytes, passed) = stream.bind(&addresses).unwrap();
        assert_eq!(passed, &addresses[..5]);
        let stream = aie_hal::txn::Transaction::parse(&*bytes).unwrap();
        let ops: Vec<_> = stream.ops().map(Result::unwrap).collect();
        assert_eq!(ops.iter().filter(|op| matches!(op, Op::Patch { .. })).count(), 1);
        assert!(ops.contains(&Op::Write { address: RegAddr(0x1D004), value: 0x1000_0008 }));
        assert!(ops.contains(&Op::MaskedWrite {
            address: RegAddr(0x1D008),
            mask: 0xFFFF,
            value: 8
        }));
    }
}
