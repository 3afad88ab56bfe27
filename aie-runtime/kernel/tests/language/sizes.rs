//! `usize` and `isize` are as on the host, or else fail the job.

use aie_kernel::{Kernel, kernel};

use crate::{agree, checks, interpreted};

#[kernel]
fn within(x: &[i32], y: &mut [u32]) {
    let (n, signed) = (x[0] as u32 as usize, x[1] as isize);
    y[0] = usize::BITS - n.leading_zeros();
    y[1] = n.trailing_zeros() + usize::count_ones(n);
    y[2] = signed.leading_zeros() + 100 * signed.count_ones();
    y[3] = (n & !31) as u32;
    y[4] = (n.wrapping_mul(0x9E37_79B9).wrapping_sub(7) % 64) as u32;
    y[5] = (n >> (x[2] & 63)) as u32;
    y[6] = (signed >> (x[2] & 63)) as u32;
    y[7] = (n << (x[2] & 63)) as u32;
    y[8] = (x[3] as usize & 15) as u32;
    let mut rounded = n;
    rounded &= !7;
    y[9] = (rounded.saturating_sub(9) / 3) as u32;
    for (x, n) in x.iter().zip(5usize..) {
        y[9] ^= (*x as u32) >> n;
    }
    let mut i = 0;
    while i < x.len() {
        for j in 0..i {
            y[10] ^= x[i - j] as u32;
        }
        i += 1;
    }
}

#[test]
fn what_fits_agrees_and_needs_no_check() {
    agree::<within, _, _>(within, [4, 11]);
    let function = within::function(&[4, 11], &[]).unwrap();
    assert_eq!(checks(&function), 0, "{function}");
}

#[kernel]
fn beyond(x: &[u32], y: &mut [i64]) {
    let (a, b, shift) = (x[1] as usize, x[2] as usize, x[2] % 64);
    let (c, d) = (x[1] as i32 as isize, x[2] as i32 as isize);
    let mut total = a;
    let size = match x[0] {
        0 => a + b,
        1 => a.wrapping_sub(b),
        2 => a * b,
        3 => a * 3,
        4 => a << shift,
        5 => c as usize,
        6 => a.saturating_add(b),
        7 => a.pow(2),
        8 => a.next_multiple_of(8),
        9 => [a, b].iter().sum(),
        10 => (a as f32 * 2.0) as usize,
        11 => (i64::from(x[1]) * 2) as usize,
        12 => {
            total += b;
            total
        }
        21 => (a..).take(3).max().unwrap(),
        22 => (0..).step_by(b.max(1)).take(3).max().unwrap(),
        23 => (2..).skip(a).take(1).sum(),
        _ => 0,
    };
    let signed = match x[0] {
        13 => c + d,
        14 => c - d,
        15 => c * d,
        16 => -c,
        17 => c.abs(),
        18 => a as isize,
        19 => c << shift,
        20 => c.saturating_sub(d),
        _ => 0,
    };
    (y[0], y[1]) = (size as i64, signed as i64);
}

#[test]
fn a_job_fails_just_where_a_result_does_not_fit() {
    let function = beyond::function(&[3, 2], &[]).unwrap();
    assert!(checks(&function) >= 24);
    let edges = [0, 3, 32, 1 << 16, i32::MAX as u32, 1 << 31, u32::MAX];
    for case in 0..24 {
        for (a, b) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
            let (x, mut y) = ([case, a, b], [0; 2]);
            beyond(&x, &mut y);
            let fits = u32::try_from(y[0]).is_ok() && i32::try_from(y[1]).is_ok();
            match crate::run::<_, i64>(&function, &x, 2) {
                Ok(found) => assert_eq!(found, y, "for {x:?}"),
                // A shift can push all bits out of 64 too.
                Err(_) => assert!(!fits || matches!(case, 4 | 19) && a != 0, "for {x:?}"),
            }
        }
    }
    let stop = interpreted::<beyond, _, i64>(&[0, u32::MAX, 1], 2).unwrap_err();
    assert!(format!("{stop:?}").contains("32 bits of a core"), "{stop:?}");
}

#[kernel]
fn too_wide(x: &[u32], y: &mut [u32], case: u8) {
    let n = x[0] as usize;
    y[0] = match case {
        0 => (!n / 3) as u32,
        1 => n.reverse_bits() as u32,
        2 => n.rotate_left(3) as u32,
        3 => n.to_le_bytes().len() as u32,
        4 => (3_000_000_000isize / 2) as u32,
        _ => ((1usize << 32) / 2) as u32,
    };
}

#[test]
fn what_never_fits_is_refused() {
    for case in 0..6 {
        let error = too_wide::function(&[1, 1], &[("case", case)]).unwrap_err();
        assert!(error.reason.contains("32 bits"), "{error}");
    }
}
