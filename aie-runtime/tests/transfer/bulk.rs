use aie_runtime::Error;
use proptest::prelude::*;

use super::*;

/// Mostly short, and now and then past the chunks in which the host moves data.
fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..40usize, 4 => 1..3000usize, 1 => 60_000..140_000usize]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn a_fill_matches_the_byte_model(at in 0..80usize, len in lengths(), bytes: [u8; 8], bits in 0..4u32) {
        let (pattern, before) = (&bytes[..1usize << bits], noise(1, at + len + 80));
        let mut expected = before.clone();
        (0..len).for_each(|n| expected[at + n] = pattern[n % pattern.len()]);
        on_both(|device| {
            let buffer = device.pool().copy_from(&before).unwrap();
            device.queue().fill_pattern(&buffer.slice(at..at + len).unwrap(), pattern).unwrap();
            assert!(buffer.to_vec().unwrap() == expected, "on {device:?}");
        });
    }

    #[test]
    fn a_copy_matches_the_byte_model(at in 0..80usize, distance in lengths(), len in lengths(), down: bool) {
        let (from, to) = if down { (at + distance, at) } else { (at, at + distance) };
        let before = noise(2, at + distance + len + 80);
        let mut expected = before.clone();
        expected.copy_within(from..from + len, to);
        on_both(|device| {
            let buffer = device.pool().copy_from(&before).unwrap();
            let [source, target] = [from, to].map(|at| buffer.slice(at..at + len).unwrap());
            device.queue().copy(&source, &target).unwrap();
            assert!(buffer.to_vec().unwrap() == expected, "on {device:?}");
        });
    }
}

#[test]
fn operations_of_many_slices_keep_their_phase_and_direction() {
    const LEN: usize = (9 << 20) + 5;
    let pattern = *b"abcdefgh";
    let mut expected = [&[0; 3][..], &pattern.repeat(LEN / 8 + 1)[..LEN], &[0; 5000]].concat();
    expected.copy_within(0..LEN, 4100);
    on_both(|device| {
        let (queue, buffer) = (device.queue(), device.pool().zeroed::<u8>(LEN + 5003).unwrap());
        let at = |start: usize| buffer.slice(start..start + LEN).unwrap();
        queue.fill_pattern(&at(3), &pattern).unwrap();
        queue.copy(&at(0), &at(4100)).unwrap();
        assert!(buffer.to_vec().unwrap() == expected, "on {device:?}");
    });
}

#[test]
fn offsets_reach_beyond_4_gib() {
    on_both(|device| {
        let (queue, buffer) = (device.queue(), device.pool().alloc::<u8>(5 << 30).unwrap());
        let at = |start: usize, len: usize| buffer.slice(start..start + len).unwrap();
        queue.fill(&at(0, 4096), 1).unwrap();
        queue.fill(&at((1 << 32) - 1000, 3000), 2).unwrap();
        queue.copy(&at((1 << 32) - 500, 2000), &at(9 << 29, 2000)).unwrap();
        assert_eq!(at(9 << 29, 2000).to_vec().unwrap(), [2; 2000]);
        assert_eq!(at(0, 4096).to_vec().unwrap(), [1; 4096]);
    });
}

#[test]
fn each_operation_is_one_packet() {
    let device = open(OURS);
    let (queue, pool) = (device.queue(), device.pool());
    let [a, b] = [0; 2].map(|_| pool.alloc::<u8>(5 << 20).unwrap());
    let before = device.counts().packets;
    queue.fill(&a.slice(1..).unwrap(), 9).unwrap().wait(PATIENCE).unwrap();
    queue.copy(&a, &b).unwrap().wait(PATIENCE).unwrap();
    assert_eq!(device.counts().packets - before, 2);
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let stranger = open(OURS).pool().zeroed::<u8>(6).unwrap();
    on_both(|device| {
        let (queue, buffer) = (device.queue(), device.pool().copy_from(b"intact").unwrap());
        let refusals = [
            (queue.fill_pattern(&buffer, &[]), "a fill repeats 1, 2, 4 or 8 bytes, not 0"),
            (
                queue.fill(&buffer.cast().unwrap(), [0u8; 3]),
                "a fill repeats 1, 2, 4 or 8 bytes, not 3",
            ),
            (
                queue.copy(&buffer.slice(1..).unwrap(), &buffer),
                "cannot copy 5 elements to a buffer of 6",
            ),
            (queue.copy(&stranger, &buffer), "the source belongs to another device"),
        ];
        for (result, reason) in refusals {
            assert!(matches!(result, Err(Error::Invalid(text)) if text == reason), "{reason}");
        }
        assert_eq!(buffer.to_vec().unwrap(), b"intact");
    });
}
