//! The routines that the linker supplies, against the host's own arithmetic.

use aie_runtime::Device;
use aie_runtime::graph::{Code, Signature};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::functions::{devices, library, load, pipe};
use crate::{assert_says, run};

/// Calls each of `names` with each pair of `x`, and gives the results pair by pair.
fn call(device: &Device, names: &[&str], x: &[[u32; 2]]) -> aie_runtime::Result<Vec<u32>> {
    let mut source = format!(".global f\n.extern {}\nf: FRAME [sp], #64\n", names.join(", "));
    source += "st lr, [sp, #-4]\nst p6, [sp, #-8]\nst p7, [sp, #-12]\nmov p6, p0\nmov p7, p1\n";
    for name in names {
        source += &format!("lda $A, [p6], #4\nlda $B, [p6], #-4\nCALL #{name}\nst r0, [p7], #4\n");
    }
    source += "lda r1, [sp, #-4]\nlda p6, [sp, #-8]\nlda p7, [sp, #-12]\nmov lr, r1\nFRAME [sp], #-64\nret lr";
    let signature = Signature::new().input::<i32>(2).output::<i32>(names.len());
    let code = Code::function(&library(&source), "f", signature);
    let words: Vec<i32> = x.iter().flatten().map(|&word| word as i32).collect();
    let found = run(&load(device, &pipe(&code, 2, names.len())), &words, x.len() * names.len())?;
    assert!(device.incidents().is_empty(), "{:?}", device.incidents());
    Ok(found.into_iter().map(|word| word as u32).collect())
}

/// Every pair of edge cases, and random pairs: unrelated, close, and with few bits, for ties.
fn pairs() -> Vec<[u32; 2]> {
    let edges = [
        0,
        1,
        0x7F_FFFF,
        0x80_0000,
        0x3F00_0000,
        0x3F80_0001,
        0x4F00_0000,
        0x4F80_0000,
        0x7F7F_FFFF,
        0x7F80_0000,
        0x7FFF_FFFF,
    ];
    let edges = edges.into_iter().flat_map(|bits| [bits, bits | 1 << 31]);
    let mut pairs: Vec<_> =
        edges.clone().flat_map(|a| edges.clone().map(move |b| [a, b])).collect();
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let rounds = std::env::var("PROPTEST_CASES").map_or(150, |it| it.parse().unwrap());
    for _ in 0..rounds {
        let [a, b, c] = [(); 3].map(|()| random.next_u32());
        let near = a ^ (b & 0x8FFF_FFFF) >> (c % 24) ^ b & 1 << 31;
        pairs.extend([
            [a, b],
            [a, near],
            [a & !0x7FF, near & !0xFFF],
            [a & 0x81FF_FFFF, b & 0xC1FF_FFFF],
            [a >> (c % 32), b >> (c / 32 % 32)],
        ]);
    }
    pairs
}

type Reference = fn(u32, u32) -> u32;

fn compare(routines: &[(&str, Reference)], pairs: &[[u32; 2]], same: fn(u32, u32) -> bool) {
    let names: Vec<&str> = routines.iter().map(|(name, _)| *name).collect();
    for device in devices() {
        let found = call(&device, &names, pairs).unwrap();
        for (&[a, b], found) in pairs.iter().zip(found.chunks(names.len())) {
            for ((name, reference), &found) in routines.iter().zip(found) {
                let (wanted, chip) = (reference(a, b), device.info().chip);
                assert!(
                    same(found, wanted),
                    "{name}({a:#x}, {b:#x}) is {found:#x}, not {wanted:#x}, on {chip}"
                );
            }
        }
    }
}

fn float(bits: u32) -> f32 {
    f32::from_bits(bits)
}

#[test]
fn float_arithmetic_gives_the_hosts_bits() {
    let routines: [(_, Reference); _] = [
        ("__addsf3", |a, b| (float(a) + float(b)).to_bits()),
        ("__subsf3", |a, b| (float(a) - float(b)).to_bits()),
        ("__mulsf3", |a, b| (float(a) * float(b)).to_bits()),
        ("__divsf3", |a, b| (float(a) / float(b)).to_bits()),
        ("__floatsisf", |a, _| (a as i32 as f32).to_bits()),
        ("__floatunsisf", |a, _| (a as f32).to_bits()),
    ];
    compare(&routines, &pairs(), |a, b| a == b || float(a).is_nan() && float(b).is_nan());
}

#[test]
fn comparisons_conversions_and_division_give_the_hosts_results() {
    fn order(a: u32, b: u32, unordered: i32) -> u32 {
        float(a).partial_cmp(&float(b)).map_or(unordered, |order| order as i32) as u32
    }
    // C leaves the conversion of a NaN open. Ours takes it for an infinity.
    fn number(bits: u32) -> f32 {
        if float(bits).is_nan() { f32::INFINITY.copysign(float(bits)) } else { float(bits) }
    }
    let floats: [(_, Reference); _] = [
        ("__ltsf2", |a, b| order(a, b, 1)),
        ("__gtsf2", |a, b| order(a, b, -1)),
        ("__unordsf2", |a, b| (float(a).is_nan() || float(b).is_nan()).into()),
        ("__fixsfsi", |a, _| number(a) as i32 as u32),
        ("__fixunssfsi", |a, _| number(a) as u32),
    ];
    let mut pairs = pairs();
    compare(&floats, &pairs, |a, b| a == b);
    let integers: [(_, Reference); _] = [
        ("__udivsi3", |a, b| a / b),
        ("__umodsi3", |a, b| a % b),
        ("__divsi3", |a, b| (a as i32).wrapping_div(b as i32) as u32),
        ("__modsi3", |a, b| (a as i32).wrapping_rem(b as i32) as u32),
    ];
    pairs.retain(|[_, b]| *b != 0);
    compare(&integers, &pairs, |a, b| a == b);
    assert_says(call(&crate::board(), &["__divsi3"], &[[1, 0]]).unwrap_err(), &["divided by zero"]);
}

#[test]
fn memset_and_memcpy_change_just_their_bytes() {
    // Copies its input, and then fills and copies the runs that the first three words give.
    let library = library(
        "   .global f
            .extern memset, memcpy
        f:  FRAME [sp], #64
            st lr, [sp, #-4]
            st p0, [sp, #-8]
            mov p2, p0
            WIDE N0, #256
            CALL #memcpy
            st p0, [sp, #-12]
            lda r2, [p0], #4
            lda N1, [p0], #-4
            mov r3, p0
            add r3, r3, r2
            mov p1, r3
            WIDE N0, #0x1A5
            CALL #memset
            lda p2, [sp, #-8]
            lda r3, [sp, #-12]
            lda r2, [p2], #8
            lda N0, [p2], #-8
            add r3, r3, r2
            add r3, r3, #60
            add r3, r3, #60
            mov p1, r3
            CALL #memcpy
            lda r1, [sp, #-4]
            mov lr, r1
            FRAME [sp], #-64
            ret lr",
    );
    let code = Code::function(&library, "f", Signature::new().input::<i32>(64).output::<i32>(64));
    let (mut x, mut wanted) = (Vec::new(), Vec::new());
    for (start, len) in
        (16..20).flat_map(|start| [0, 1, 3, 4, 7, 31, 32, 33, 70].map(|len| (start, len)))
    {
        let words = [start as i32, len as i32, len as i32]
            .into_iter()
            .chain((3..64).map(|n| n * 0x0103_0507));
        let before: Vec<u8> = words.clone().flat_map(i32::to_le_bytes).collect();
        let mut after = before.clone();
        after[start..][..len].fill(0xA5);
        after[start + 120..][..len].copy_from_slice(&before[..len]);
        x.extend(words);
        wanted.extend(after.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)));
    }
    for device in devices() {
        assert_eq!(run(&load(&device, &pipe(&code, 64, 64)), &x, x.len()).unwrap(), wanted);
    }
}
