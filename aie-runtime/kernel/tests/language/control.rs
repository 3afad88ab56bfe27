//! Branches, loops, exits, helpers and closures.

use aie_kernel::ir::Statement;
use aie_kernel::{Kernel, kernel};

use crate::{agree, count};

#[kernel]
fn first_above(x: &[u8], limit: u8) -> usize {
    for (i, &x) in x.iter().enumerate() {
        if x > limit {
            return i;
        }
    }
    x.len()
}

#[kernel]
fn exits(x: &[u8], y: &mut [u32]) {
    y[0] = first_above(x, 200) as u32;
    y[1] = first_above(&x[..x[0] as usize % 4], 100) as u32;
    'rows: for row in x.chunks_exact(4) {
        for &cell in row {
            if cell < 20 {
                continue 'rows;
            } else if cell > 245 {
                break 'rows;
            }
            y[2] += if cell % 3 == 0 { continue } else { u32::from(cell) };
            y[3] += 1;
        }
        y[4] += 1;
    }
    let mut n = u32::from(x[1]) + 1;
    let mut steps = 0;
    while n != 1 {
        n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    y[5] = steps;
    y[6] = loop {
        n += u32::from(x[2]) + 7;
        if n > 300 && n % 5 != 0 || n > 2000 {
            break n;
        }
    };
    y[7] = 'choice: {
        if x[3] < 90 {
            break 'choice 1;
        }
        y[8] = 9;
        2
    };
    #[unroll]
    for i in 4..8 {
        if x[i] > 180 {
            break;
        }
        y[9] += 1;
    }
    if x[9] > 128 {
        return;
    }
    for i in 0.. {
        if i * i > u32::from(x[10]) {
            y[10] = i;
            break;
        }
    }
}

#[test]
fn exits_leave_as_in_rust() {
    agree::<exits, _, _>(exits, [32, 11]);
}

const SPECIAL: i8 = -1;

#[kernel]
fn twice(mut step: impl FnMut(i32)) {
    step(1);
    step(2);
}

#[kernel]
fn exchange(a: &mut i32, b: &mut i32) {
    if *a > *b {
        std::mem::swap(a, b);
    }
}

#[kernel]
#[allow(clippy::needless_late_init)]
fn variables(x: &[i8], y: &mut [i32]) {
    let (mut a, mut b) = (1i32, 1i32);
    for _ in 0..x[0] as u8 % 20 {
        (a, b) = (b, a + b);
    }
    let late;
    if x[1] < 0 {
        late = a;
    } else {
        late = -b;
    }
    y[0] = late;
    for (x, y) in x.iter().zip(&mut y[1..9]) {
        *y = match (*x, x & 1 == 0) {
            (0 | 1, _) => 1,
            (SPECIAL, _) => 2,
            (i8::MIN..-100, true) => 3,
            (n, false) if n > 50 => i32::from(n),
            (10..=60, _) => 5,
            _ => 6,
        };
    }
    let mut total = 0;
    twice(|n| total += n * i32::from(x[n as usize]));
    let mut pair = (total, i32::from(x[3]));
    exchange(&mut pair.0, &mut pair.1);
    [y[9], y[10]] = [pair.0, pair.1];
    let shadowed = 3;
    let add = |n: i32| n + shadowed;
    let shadowed = add(4);
    y[11] = add(shadowed);
    let half = if x[4] > 0 { &x[..4] } else { &x[8..] };
    y[12] = half.iter().map(|&n| i32::from(n)).sum();
}

#[test]
fn variables_patterns_and_closures_keep_their_meaning() {
    agree::<variables, _, _>(variables, [16, 13]);
}

#[kernel]
fn iterators(x: &[i16], y: &mut [i32]) {
    let digest = |sum: i32, n: i32| sum.wrapping_mul(31).wrapping_add(n);
    let (from, to) = (x[0] >> 12, x[1] >> 11);
    y[0] = (from..to).map(|n| n.into()).fold(0, digest);
    y[1] = (from..=to).rev().step_by(3).fold(0, |sum, n| digest(sum, n as i32));
    y[2] = x.iter().skip(x[2] as usize & 31).take(5).fold(0, |sum, &n| digest(sum, n as i32));
    y[3] = x.windows(3).map(|w| i32::from(w[0]) - i32::from(w[2])).fold(0, digest);
    y[4] = (250u8..=255).map(|n| n as i32).sum();
    y[5] = (i8::MIN..i8::MAX).step_by(50).map(|n| n as i32).fold(0, digest);
    for i in 0..6 {
        for j in i..6 {
            y[6] = digest(y[6], x[i + j].into());
        }
    }
    y[7..].iter_mut().rev().enumerate().for_each(|(i, y)| *y = i as i32);
    for [a, b] in [[1, 2], [3, 4]] {
        y[8] += a * b;
    }
}

#[test]
fn iterators_give_the_same_items() {
    agree::<iterators, _, _>(iterators, [20, 10]);
}

#[kernel]
fn searches(x: &[i8], y: &mut [i32]) {
    let some = &x[..1 + (x[0] as usize & 7)];
    let &least = some.iter().min().unwrap();
    y[0] = i32::from(least) * x.iter().copied().map(i32::from).max().unwrap();
    y[1] = x.iter().filter(|&&n| n > 0).count() as i32;
    y[2] = some.iter().rev().filter(|n| **n % 3 == 0).map(|&n| i32::from(n) / 16 + 1).product();
    y[3] = i32::from(some.iter().any(|&n| n > 90)) + 2 * i32::from(some.iter().all(|n| *n > -90));
    for (chunk, y) in x.chunks(5).zip(&mut y[4..]) {
        for n in chunk.iter().filter(|n| **n != least) {
            *y += i32::from(*n) * chunk.len() as i32;
        }
    }
    y[4..4 + some.len() / 2].reverse();
}

#[test]
fn searches_find_the_same() {
    agree::<searches, _, _>(searches, [18, 8]);
}

#[kernel]
fn threshold(x: &[i32], y: &mut [i32]) {
    for (&x, y) in x.iter().zip(y) {
        *y = if x > 9 && x < 99 { x - 9 } else { 0 };
    }
}

#[test]
fn a_small_branch_leaves_a_loop_straight() {
    let function = threshold::function(&[64, 64], &[]).unwrap();
    assert_eq!(count(&function, |s| matches!(s, Statement::If { .. })), 0, "{function}");
}
