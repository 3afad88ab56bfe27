use aie_hal::Bytes;
use aie_hal::aql::{Dimension, NdShape};
use aie_hal::pattern::{Pattern, PatternError};
use proptest::prelude::*;

/// An address sequence as maximal contiguous runs, which makes long ones cheap to compare.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Trace(Vec<std::ops::Range<u64>>);

impl Trace {
    pub(crate) fn visit(&mut self, offset: u64, len: u64) {
        match self.0.last_mut() {
            Some(last) if last.end == offset => last.end += len,
            _ => self.0.push(offset..offset + len),
        }
    }

    /// The definition: plain nested loops.
    pub(crate) fn nest(&mut self, at: u64, element: u64, sizes: &[usize], strides: &[usize]) {
        let Some((&size, inner)) = sizes.split_first() else { return self.visit(at, element) };
        for n in 0..size {
            self.nest(at + (n * strides[0]) as u64 * element, element, inner, &strides[1..]);
        }
    }

    fn packets(&mut self, pattern: &Pattern) {
        let packets = pattern.packets().unwrap();
        assert_eq!(packets.remaining(), packets.clone().count() as u64);
        for (offset, shape) in packets {
            assert!(shape.row_bytes > 0 && shape.row_bytes % 4 == 0 && shape.rows() > 0);
            for row in shape.row_offsets() {
                assert_eq!((offset.0 + row.0) % 16, 0);
                self.visit(offset.0 + row.0, shape.row_bytes.into());
            }
        }
    }
}

pub(crate) fn plain(at: u64, element: u64, sizes: &[usize], strides: &[usize]) -> Trace {
    let mut trace = Trace::default();
    trace.nest(at, element, sizes, strides);
    trace
}

/// Checks the packets against the plain loops, and returns them.
fn packets(element: u64, sizes: &[usize], strides: &[usize]) -> Vec<(Bytes, NdShape)> {
    let pattern = Pattern::new(Bytes(element), sizes, strides).unwrap();
    let mut trace = Trace::default();
    trace.packets(&pattern);
    assert!(trace == plain(0, element, sizes, strides), "{sizes:?} by {strides:?}");
    pattern.packets().unwrap().collect()
}

/// Sizes and strides for up to `limit` elements, with values at the edges of hardware fields and
/// loops that continue the one inside them.
pub(crate) fn any_loops(limit: usize) -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    let edge = |bits| (bits, 0..4usize).prop_map(|(bits, n): (u32, _)| (1usize << bits) + n - 2);
    let size = prop_oneof![6 => 1..7usize, 1 => 1..300usize, 2 => edge(6..18u32)];
    let stride =
        prop_oneof![Just(0), 0..70usize, (0..5000usize).prop_map(|n| 16 * n), edge(11..23)];
    prop::collection::vec((size, prop::option::weighted(0.7, stride)), 0..9).prop_map(
        move |loops| {
            let (mut sizes, mut strides, mut total, mut dense) = (vec![], vec![], 1, 1);
            for (size, stride) in loops {
                if total * size <= limit {
                    let stride = stride.unwrap_or(dense);
                    sizes.insert(0, size);
                    strides.insert(0, stride);
                    (total, dense) = (total * size, stride * size);
                }
            }
            (sizes, strides)
        },
    )
}

proptest! {
    #[test]
    fn packets_visit_what_the_plain_loops_do_or_a_run_is_illegal(
        element in prop::sample::select(&[1u64, 2, 4, 12, 16, 16, 32][..]),
        start in 0..4u64,
        (sizes, strides) in any_loops(140_000),
    ) {
        let start = start * element;
        let pattern = Pattern::new(Bytes(element), &sizes, &strides)?.offset_by(Bytes(start))?;
        let expected = plain(start, element, &sizes, &strides);
        prop_assert_eq!(pattern.size().0, expected.0.iter().map(|run| run.end - run.start).sum::<u64>());
        prop_assert_eq!(Some(pattern.extent().0), expected.0.iter().map(|run| run.end).max());

        let mut trace = Trace::default();
        if pattern.packets().is_ok() {
            trace.packets(&pattern);
        } else {
            pattern.runs().for_each(|(offset, len)| trace.visit(offset.0, len.0));
            prop_assert!(pattern.runs().any(|(offset, len)| offset.0 % 16 != 0 || len.0 % 4 != 0));
        }
        prop_assert!(trace == expected);
    }

    #[test]
    fn no_pattern_panics(
        element in any::<u64>(),
        loops in prop::collection::vec(any::<(usize, usize, u8, u8)>(), 0..4),
    ) {
        let (sizes, strides): (Vec<_>, Vec<_>) =
            loops.iter().map(|&(a, b, c, d)| (a >> (c % 64), b >> (d % 64))).unzip();
        if let Ok(pattern) = Pattern::new(Bytes(16 << (element % 40)), &sizes, &strides) {
            for (offset, shape) in pattern.packets()?.take(3) {
                prop_assert!(offset.0 + shape.extent().0 <= pattern.extent().0);
            }
        }
    }
}

#[test]
fn loops_that_continue_one_another_become_one_row() {
    let (sizes, strides): (Vec<_>, Vec<_>) = (0..12).rev().map(|n| (2, 1 << n)).unzip();
    assert_eq!(packets(1, &sizes, &strides), [(Bytes(0), NdShape::linear(4096))]);
    assert_eq!(packets(4, &[1; 100], &[7; 100]), [(Bytes(0), NdShape::linear(4))]);
}

#[test]
fn a_stride_of_65536_is_split_and_not_encoded_as_zero() {
    let rows = [0, 65536, 131072].map(|offset| (Bytes(offset), NdShape::linear(64)));
    assert_eq!(packets(1, &[3, 64], &[65536, 1]), rows);
    assert_eq!(packets(1, &[3, 64], &[65520, 1]).len(), 1);
}

#[test]
fn a_count_of_65536_is_factored_and_a_prime_one_split() {
    let [(_, shape)] = packets(16, &[65536], &[2])[..] else { panic!("not one packet") };
    assert_eq!(shape.outer[0], Dimension { count: 1024, stride: 32 });
    assert_eq!(packets(16, &[65537], &[2]).len(), 2);
}

#[test]
fn a_run_beyond_4_gib_is_split_at_aligned_addresses() {
    let (len, mut trace) = ((9 << 30) + 4, Trace::default());
    let pattern = Pattern::contiguous(Bytes(len)).unwrap();
    trace.packets(&pattern);
    assert_eq!((trace, pattern.packets().unwrap().remaining()), (plain(0, len, &[], &[]), 3));
}

#[test]
fn two_half_transfers_equal_the_whole() {
    let strides = [16384, 64, 256, 1];
    let half = Pattern::of::<u16>(&[32, 2, 64, 64], &strides).unwrap();
    let mut halves = Trace::default();
    halves.packets(&half);
    halves.packets(&half.offset_by(Bytes(2 * 524288)).unwrap());
    assert!(halves == plain(0, 2, &[64, 2, 64, 64], &strides));
    assert_eq!(packets(2, &[64, 2, 64, 64], &strides).len(), 1);
}

#[test]
fn impossible_patterns_say_why() {
    let refusal = |pattern: Result<Pattern, _>| pattern.and_then(|p| p.packets()).unwrap_err();
    let alignment = Bytes(16);
    assert_eq!(refusal(Pattern::of::<u8>(&[2], &[])), PatternError::Rank { sizes: 1, strides: 0 });
    assert_eq!(refusal(Pattern::of::<u8>(&[4, 0], &[1, 1])), PatternError::Empty);
    assert_eq!(refusal(Pattern::of::<()>(&[4], &[1])), PatternError::Empty);
    assert_eq!(refusal(Pattern::of::<u8>(&[2; 64], &[0; 64])), PatternError::Overflow);
    assert_eq!(refusal(Pattern::of::<u32>(&[2], &[usize::MAX])), PatternError::Overflow);
    assert_eq!(refusal(Pattern::of::<u16>(&[8], &[2])), PatternError::PartialWord(Bytes(2)));
    assert_eq!(
        refusal(Pattern::of::<u32>(&[8], &[2])),
        PatternError::Stride { stride: Bytes(8), alignment }
    );
    let shifted = |by| Pattern::contiguous(Bytes(64)).and_then(|p| p.offset_by(Bytes(by)));
    assert_eq!(refusal(shifted(4)), PatternError::Start { offset: Bytes(4), alignment });
    assert_eq!(refusal(shifted(u64::MAX - 63)), PatternError::Overflow);
}
