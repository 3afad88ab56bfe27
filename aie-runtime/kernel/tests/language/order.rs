//! Where a kernel could mean something else than the same Rust: each agrees, or is refused.

use aie_kernel::{Kernel, Vector, Vectors, kernel};

use crate::{agree, count, interpreted};

#[kernel]
fn drain(s: &mut [i32; 4], y: &mut [i32]) {
    let old = s.map(|v| v / 2);
    s.fill(0);
    for (y, v) in y.iter_mut().zip(old) {
        *y = v;
    }
}

#[kernel]
fn halve(x: &[i32; 16], y: &mut [i32; 16]) {
    *y = x.map(|v| v / 2);
}

#[kernel]
#[allow(clippy::unnecessary_cast)]
fn subtle(x: &[i32], y: &mut [i32]) {
    drain(&mut [x[0], x[1], x[2], x[3]], y);
    let mut halves = [0; 16];
    halve(&[x[4]; 16], &mut halves);
    y[4] = halves[9];

    let mut s = ([[0i32; 16], [0i32; 16]], 0u8);
    s.0[(x[0] & 1) as usize][0] = 5;
    (y[5], y[6]) = (s.0[0][0], s.0[1][0]);

    let wide = i64::from(x[1]) << 20;
    y[7] = ((wide & (!0xFFFF_FFFF as i64)) >> 32) as i32;
    y[8] = ((wide & ({ 0xFFFF_FFFF } as i64)) >> 16) as i32;
    #[allow(clippy::excessive_precision)]
    let rounded = 16_777_217.0f32 as i32;
    y[9] = rounded;

    let mut state = x[2] & 0xFF;
    let mut next = || {
        state = state * 5 % 251;
        state
    };
    for i in 10..12 {
        y[i] += next();
    }
    for (y, sum) in y[12..].iter_mut().zip(x.iter().map(|&v| (v >> 9) + next())) {
        *y = sum;
    }
    y[12] ^= x.iter().map(|&v| v >> 4).skip(2).step_by(2).rev().sum::<i32>();
}

#[test]
fn subtle_rust_keeps_its_meaning() {
    agree::<subtle, _, _>(subtle, [8, 15]);
}

struct Fast;

impl Fast {
    fn exp(x: f32) -> f32 {
        1.0 + x
    }
}

trait Own: Sized {
    fn recip(self) -> Self {
        self
    }

    fn count(self) -> usize {
        7
    }
}

impl Own for i32 {}
impl Own for [i32; 2] {}

trait Backwards: Sized {
    fn reverse(self) {}
}

impl Backwards for Vector<i32, 4> {}

mod cmp {
    pub(super) fn min(a: i32, _: i32) -> i32 {
        a
    }
}

const LINE: u32 = line!();
#[kernel]
#[rustfmt::skip] #[allow(unused_assignments)]
fn misleading(x: &[i32], y: &mut [i32], case: u8) {
    let (mut s, mut i, mut vectors) = (0, 0, [Vector::<i32, 4>::zero(); 2]);
    match case {
        0 => y[0] = Fast::exp(x[0] as f32) as i32,
        1 => y[0] = cmp::min(x[0], x[1]),
        2 => y[0] = Own::recip(x[0]),
        3 => y[0] = x[0].recip(),
        4 => y[0] = [x[0], x[1]].count() as i32,
        5 => x.load::<4>(0).reverse(),
        6 => y[0] = x.iter().map(|&v| { s += v; s }).skip(2).sum(),
        7 => x.iter().map(|&v| y[0] += v).skip(9).for_each(|_| {}),
        8 => y[0] = x.iter().map(|&v| { s += v; s }).step_by(2).sum(),
        9 => y[0] = x.iter().map(|&v| { s += v; s }).zip(0..2).count() as i32,
        10 => y[0] = (0..2).zip(x.iter().map(|&v| { s += v; s })).rev().count() as i32,
        11 => { let t = &mut [[0; 16], [1; 16]]; t[x[0] as usize & 1][0] = 5; y[0] = t[0][0] }
        12 => vectors[i] += { i += 1; x.load::<4>(0) },
        _ => vectors[{ s += 1; i }] += s,
    }
}

#[test]
fn what_would_differ_is_refused_at_its_line() {
    let reasons = [
        "Fast::exp`",
        "cmp::min`",
        "Own>::recip`",
        "cannot call `recip`",
        "cannot call `count`",
        "cannot call `reverse`",
        "cannot `skip` after a closure",
        "cannot `skip` after a closure",
        "cannot `step_by` after a closure",
        "cannot `zip` after a closure",
        "cannot `rev` after a closure",
        "one `let mut` variable",
        "may change the other",
        "may change the other",
    ];
    for (case, reason) in (0..).zip(reasons) {
        let error = misleading::function(&[4, 4], &[("case", case)]).expect_err(reason);
        assert!(error.reason.contains(reason), "{error}");
        assert_eq!(error.location.line, LINE + 6 + case as u32, "{error}");
    }
}

#[kernel]
fn last_of_range(x: &[u32], y: &mut [u32]) {
    y[0] = (x[0]..=x[1]).rev().take(1).sum();
}

#[test]
fn a_range_too_long_to_count_fails() {
    let last = |ends: [u32; 2]| interpreted::<last_of_range, _, u32>(&ends, 1);
    assert_eq!(last([1, u32::MAX]), Ok(vec![u32::MAX]));
    assert!(last([0, u32::MAX]).unwrap_err().to_string().contains("counts in 32 bits"));
}

#[kernel]
fn running(x: &[u8; 1024], y: &mut [u8; 1024]) {
    let mut total = 0;
    *y = x.map(|p| {
        total ^= p;
        total
    });
}

#[test]
fn a_long_map_is_a_loop_in_order() {
    agree::<running, u8, u8>(
        |x, y| running(x.try_into().unwrap(), y.try_into().unwrap()),
        [1024; 2],
    );
    let function = running::function(&[1024; 2], &[]).unwrap();
    assert!(count(&function, |_| true) < 100, "{function}");
}
