//! Descriptors made from patterns: the tile driver must take them, and a word-by-word walk of
//! their address generators must equal the plain loops.

#![allow(unsafe_code)]

use aie_hal::pattern::{Pattern, PatternError, Piece};
use aie_hal::tile::{Address, Array, ChannelId, Description, Dimension, TileKind};
use aie_hal::txn::{Recorder, Target, Version};
use aie_hal::{Bytes, Col, DeviceAddr, Row, TileId};
use proptest::prelude::*;

use crate::pattern::{Trace, any_loops, plain};

type Engine = (&'static Description, TileKind);

const AIE1_CORE: Engine = (Description::XCVC1902, TileKind::Core);
const AIE2_CORE: Engine = (Description::NPU1, TileKind::Core);
const AIE2_MEMORY: Engine = (Description::NPU1, TileKind::Memory);
const AIE2_SHIM: Engine = (Description::NPU1, TileKind::ShimNoc);

fn base((_, kind): Engine, at: u64) -> Address {
    if kind.is_shim() { Address::External(DeviceAddr(at)) } else { Address::Local(Bytes(at)) }
}

fn assert_legal((chip, kind): Engine, piece: &Piece) {
    let mut room = [0; 128];
    let array = Array::new(chip, Recorder::new(&mut room[..], Version::Compact, Target::NPU1));
    let id = (0..).map(|row| TileId::new(Col(2), Row(row))).find(|&id| chip.kind(id) == Some(kind));
    let tile = array.tile(id.unwrap()).unwrap();
    let slot = tile.slot(0).unwrap();
    if kind.is_shim() {
        // SAFETY: the bus is a recorder, so no channel ever runs the descriptor.
        unsafe { slot.write_external(&piece.descriptor) }.unwrap();
    } else {
        slot.write(&piece.descriptor).unwrap();
    }
    tile.channel(ChannelId::mm2s(0)).unwrap().push_unchecked(piece.task(0)).unwrap();
}

fn walk(trace: &mut Trace, Piece { descriptor, runs, .. }: &Piece) {
    for run in 0..u64::from(*runs) {
        let shift =
            descriptor.iteration.map_or(0, |i| run % u64::from(i.wrap) * u64::from(i.stride));
        for n in 0..descriptor.length.0 / 4 {
            let (mut word, mut steps) = (shift, n);
            if let Some(axes) = descriptor.axes {
                let part = |n, a: aie_hal::tile::Axis| {
                    n / u64::from(a.increment) % u64::from(a.wrap) * u64::from(a.offset)
                };
                word += part(n, axes[0]) + part(n, axes[1]);
                steps = 0;
            }
            for dimension in descriptor.dimensions {
                let Dimension { stride, wrap } =
                    dimension.unwrap_or(Dimension { stride: 1, wrap: 0 });
                word += steps.checked_rem(wrap.into()).unwrap_or(steps) * u64::from(stride);
                steps = steps.checked_div(wrap.into()).unwrap_or(0);
            }
            trace.visit(descriptor.address.raw() + 4 * word, 4);
        }
    }
}

fn checked(
    engine: Engine,
    at: u64,
    element: u64,
    sizes: &[usize],
    strides: &[usize],
) -> Result<Vec<Piece>, PatternError> {
    let pattern = Pattern::new(Bytes(element), sizes, strides)?;
    let pieces: Vec<_> = pattern.tasks(engine.0, engine.1, base(engine, at))?.collect();
    let mut trace = Trace::default();
    for piece in &pieces {
        assert_legal(engine, piece);
        walk(&mut trace, piece);
    }
    assert!(trace == plain(at, element, sizes, strides), "{sizes:?} by {strides:?} on {engine:?}");
    Ok(pieces)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn every_engine_visits_what_the_plain_loops_do(
        element in prop::sample::select(&[2u64, 4, 4, 4, 16][..]),
        (sizes, mut strides) in any_loops(20_000),
        // Small strides keep more patterns within the tiles' own memories.
        stride_limit in prop::sample::select(&[40, 2000, usize::MAX][..]),
    ) {
        strides.iter_mut().for_each(|stride| *stride %= stride_limit);
        let chips = [Description::XCVC1902, Description::NPU2];
        let kinds = [TileKind::Core, TileKind::Memory, TileKind::ShimNoc];
        for engine in chips.into_iter().flat_map(|chip| kinds.map(|kind| (chip, kind))) {
            match checked(engine, 16, element, &sizes, &strides) {
                Ok(_) => {}
                Err(PatternError::NoDma(kind)) => prop_assert_eq!(engine.0.descriptors(kind), 0),
                Err(PatternError::OutOfReach { end, .. }) => {
                    prop_assert!(!engine.1.is_shim() && end > engine.0.data_memory(engine.1));
                }
                Err(PatternError::Stride { alignment: Bytes(16), .. }) => {
                    prop_assert_eq!(engine, (Description::XCVC1902, TileKind::ShimNoc));
                }
                Err(error) => prop_assert!(element < 4, "{}", error),
            }
        }
    }
}

#[test]
fn a_loop_longer_than_a_wrap_field_is_factored() {
    let [piece] = checked(AIE2_SHIM, 0, 4, &[2048], &[2]).unwrap()[..] else { panic!("split") };
    let factors = [Dimension { stride: 2, wrap: 512 }, Dimension { stride: 1024, wrap: 0 }];
    assert_eq!(piece.descriptor.dimensions[..2], factors.map(Some));
    assert_eq!(checked(AIE2_SHIM, 0, 4, &[3, 2048], &[5000, 2]).unwrap().len(), 1);
}

#[test]
fn an_inner_stride_of_zero_becomes_repeating_tasks() {
    let pieces = checked(AIE2_SHIM, 0, 2, &[2, 2, 32, 32], &[32, 0, 64, 1]).unwrap();
    let tasks: Vec<_> = pieces.iter().map(|p| (p.descriptor.address.raw(), p.runs)).collect();
    assert_eq!(tasks, [(0, 2), (64, 2)]);
}

#[test]
fn two_half_transfers_equal_the_whole() {
    let (strides, mut halves) = ([16384, 64, 256, 1], Trace::default());
    for at in [0, 2 * 524288] {
        let pieces = checked(AIE2_SHIM, at, 2, &[32, 2, 64, 64], &strides).unwrap();
        assert_eq!(pieces.len(), 1);
        walk(&mut halves, &pieces[0]);
    }
    assert!(halves == plain(0, 2, &[64, 2, 64, 64], &strides));
}

#[test]
fn a_length_past_the_field_takes_a_second_run() {
    for (engine, words, runs) in [
        (AIE1_CORE, 8192, 1),
        (AIE2_CORE, 16383, 1),
        (AIE2_CORE, 16384, 2),
        (AIE2_MEMORY, 131071, 1),
        (AIE2_MEMORY, 131072, 2),
    ] {
        let [piece] = checked(engine, 0, 4, &[words], &[1]).unwrap()[..] else { panic!("split") };
        assert_eq!((piece.runs, piece.descriptor.dimensions), (runs, [None; 4]));
    }
    let (end, limit) = (Bytes(32772), Bytes(32768));
    assert_eq!(
        checked(AIE1_CORE, 0, 4, &[8193], &[1]),
        Err(PatternError::OutOfReach { end, limit })
    );
}

#[test]
fn repeats_at_the_end_of_memory_stay_legal() {
    checked(AIE1_CORE, 32768 - 16, 4, &[2304, 4], &[0, 1]).unwrap();
    checked(AIE2_CORE, 65536 - 64, 4, &[9, 8], &[1, 1]).unwrap();
}

#[test]
fn every_hardware_loop_is_used() {
    let (sizes, strides) = ([4, 3, 2, 2, 2, 2], [0, 500, 100, 3, 20, 7]);
    assert_eq!(checked(AIE2_MEMORY, 0, 4, &sizes, &strides).unwrap().len(), 1);
    assert_eq!(checked(AIE1_CORE, 0, 4, &[2, 32, 32], &[0, 1, 32]).unwrap().len(), 1);
}
