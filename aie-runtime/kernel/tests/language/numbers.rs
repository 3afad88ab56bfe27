//! The arithmetic of scalars and vectors.

use aie_kernel::{Vector, Vectors, bf16, kernel};

use crate::{agree, interpreted};

macro_rules! integers {
    ($($name:ident: $t:ident),*) => {$(
        #[kernel]
        fn $name(x: &[$t], y: &mut [[u32; 24]]) {
            for (pair, y) in x.windows(2).zip(y) {
                let (a, b) = (pair[0], pair[1]);
                let divisor = b >> 2 & !1 | 2;
                let results = [
                    a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a / divisor, a % divisor,
                    a / 4, a % 8, a.rem_euclid(divisor), !a ^ b, a.wrapping_neg(), a.min(b),
                    a.clamp(3, 100), a.saturating_add(b), a.saturating_sub(b),
                    a.wrapping_shl(b as u32), a.wrapping_shr(b as u32), a.rotate_left(b as u32),
                    (a & 3).pow(3),
                ];
                y[..18].copy_from_slice(&results.map(|n| n as u32));
                y[18] = a.abs_diff(b) as u32 ^ u32::from((1..=b).contains(&a));
                let mut bytes = a.to_le_bytes();
                bytes.reverse();
                y[0] ^= $t::from_le_bytes(bytes) as u32;
                y[19] = a.leading_zeros() + 100 * a.trailing_zeros() + 10_000 * a.count_ones();
                y[20] = u32::from(a < b) + 2 * u32::from(a >= b / 2) + 4 * u32::from((a == 0) != (b == 1));
                y[21] = (a as f32).to_bits();
                y[22] = (a as f32 * 1.5) as $t as u32;
                y[23] = a as i8 as u16 as u32 ^ a.reverse_bits() as u32 ^ b.max(0).isqrt() as u32;
            }
        }
    )*

        #[test]
        fn scalars_give_the_bits_of_rust() {
            $(agree::<$name, _, _>(|x, y| $name(x, y.as_chunks_mut().0), [13, 12 * 24]);)*
        }
    };
}
integers!(of_i8: i8, of_u8: u8, of_i16: i16, of_u16: u16, of_i32: i32, of_u32: u32);

#[kernel]
fn wide(x: &[i32], y: &mut [[i64; 20]]) {
    let mut total = 0i64;
    for (x, y) in x.windows(4).zip(y) {
        let a = i64::from(x[0]) << 32 | i64::from(x[1] as u32);
        let b = (x[2] as i64 * x[3] as i64) >> (x[0] & 63);
        let divisor = b & !1 | 2;
        total = if a < b { total.wrapping_add(a) } else { total / 3 };
        let mut lanes = Vector::<i64, 4>::splat(a).mac(x.load::<4>(0), x[0]);
        lanes[x[1] as usize & 3] = b;
        y[..16].copy_from_slice(&[
            a.wrapping_sub(b),
            a.wrapping_mul(b),
            a / divisor,
            a % divisor,
            a << (x[3] & 63),
            !a ^ b.abs(),
            a.wrapping_neg().max(b),
            a.saturating_add(b),
            i64::from(a <= b) + 2 * i64::from(b == 0),
            a as i16 as i64,
            (a as f32).to_bits().into(),
            (b as f32).to_bits().into(),
            (b as f32 * 4.7) as i64,
            total,
            lanes.reduce_sum(),
            lanes[2],
        ]);
        y.store(16, lanes);
    }
}

#[test]
fn wide_scalars_give_the_bits_of_rust() {
    agree::<wide, _, _>(|x, y| wide(x, y.as_chunks_mut().0), [15, 12 * 20]);
}

#[kernel]
fn rounding(x: &[i16], y: &mut [f32]) {
    for (&x, y) in x.iter().zip(y.chunks_exact_mut(7)) {
        let x = f32::from(x) / 4.0;
        let short = bf16::from_f32(x) * bf16::from_f32(0.3);
        y.copy_from_slice(&[
            x.floor(),
            x.ceil(),
            x.round(),
            x.trunc(),
            x.round_ties_even(),
            x.abs().max(9.0),
            short.to_f32(),
        ]);
    }
}

#[test]
fn floats_round_as_in_rust() {
    agree::<rounding, _, _>(rounding, [20, 140]);
}

#[kernel]
fn lanes(x: &[i16], y: &mut [i16]) {
    let (a, b) = (x.load::<8>(0), x.load::<8>(8));
    let (wide, bytes) = (a.widening_mul(b), a.cast::<u8>());
    let ((low, high), (even, odd)) = (a.interleave(b), a.deinterleave(b));
    let both = a.concat::<16>(b);
    let summary = [
        a.reduce_sum(),
        a.reduce_min(),
        a.reduce_max(),
        i16::from(a.simd_lt(b).any()) + 2 * i16::from(a == b),
    ];
    let results = [
        (3 * a - b) ^ (a >> 3 | b << 17),
        a.saturating_add(b),
        a.saturating_sub(b).abs(),
        bytes.saturating_sub(100).saturating_add(b.cast::<u8>()).cast(),
        (a.simd_gt(b) & !a.simd_le(0)).select(-a, 7),
        wide.shift_round_saturate(x[0] as u32 & 31),
        wide.msc(bytes, -3i8).shift_saturate::<u8>(20).cast(),
        a.shift_round_even_saturate::<i8>(9).cast(),
        wide.widening_mul(wide).shift_saturate::<i32>(30).bitcast::<i16, 16>().part(5),
        low,
        high,
        even,
        odd,
        a.slide(b, 3),
        a.transpose(2, 4),
        a.transpose(2, 2),
        a.reversed(),
        both.swizzle([9, 0, 0, 3, 15, 2, 7, 7]),
        Vector::<i32, 8>::splat(1).mac_matrix(a, both).cast(),
        Vector::<i64, 8>::zero().mac_sliding(both, b.part::<4>(2)).shift_round_saturate(16),
        (a.cast::<f32>() * 1.5).cast::<bf16>().cast(),
        Vector::from_array(summary).concat(Vector::default()),
    ];
    for (y, result) in y.vectors_mut().zip(results) {
        *y = result;
    }
}

#[test]
fn vectors_give_the_same_bits_natively() {
    agree::<lanes, _, _>(lanes, [16, 22 * 8]);
}

#[test]
fn vectors_give_answers_worked_by_hand() {
    let (a, b) = (Vector::from_array([1i16, 2, 3, 4]), Vector::from_array([5, 6, 7, 8]));
    let lanes = |(low, high): (Vector<i16, 4>, _)| low.concat(high).to_array();
    assert_eq!(lanes(a.interleave(b)), [1, 5, 2, 6, 3, 7, 4, 8]);
    assert_eq!(lanes(a.deinterleave(b)), [1, 3, 5, 7, 2, 4, 6, 8]);
    assert_eq!(a.concat(b).transpose(2, 2).to_array(), [1, 2, 5, 6, 3, 4, 7, 8]);
    assert_eq!(a.slide(b, 3).to_array(), [4, 5, 6, 7]);
    let halves = Vector::from_array([5, -5, 7, 999]);
    assert_eq!(halves.shift_round_saturate::<i8>(1).to_array(), [3, -2, 4, 127]);
    assert_eq!(halves.shift_round_even_saturate::<i8>(1).to_array(), [2, -2, 4, 127]);
    assert_eq!(halves.shift_saturate::<u8>(1).to_array(), [2, 0, 3, 255]);
}

#[kernel]
fn functions<T: aie_kernel::Float>(x: &[T], y: &mut [[T; 96]]) {
    for (x, y) in x.vectors::<16>().zip(y) {
        for (y, result) in
            y.vectors_mut().zip([x.exp(), x.recip(), x.rsqrt(), x.sqrt(), x.ln(), x.tanh()])
        {
            *y = result;
        }
    }
}

#[kernel]
fn scalar_functions(x: &[f32], y: &mut [[f32; 96]]) {
    for (x, y) in x.chunks_exact(16).zip(y) {
        for (i, &x) in x.iter().enumerate() {
            for (j, result) in [x.exp(), x.recip(), x.sqrt().recip(), x.sqrt(), x.ln(), x.tanh()]
                .into_iter()
                .enumerate()
            {
                y[16 * j + i] = result;
            }
        }
    }
}

/// Compares the six functions with `f64`'s. Results beyond 10^±37 need only be as extreme.
fn within(x: &[f32], y: &[f32], bound: f64) {
    let exact: [fn(f64) -> f64; 6] =
        [f64::exp, f64::recip, |x| x.sqrt().recip(), f64::sqrt, f64::ln, f64::tanh];
    for (n, &y) in y.iter().enumerate() {
        let (x, function, y) = (x[n / 96 * 16 + n % 16], n / 16 % 6, f64::from(y));
        let exact = exact[function](x.into());
        let is_near = match exact.abs() {
            size if size.is_nan() => y.is_nan(),
            ..1e-37 => y.abs() < 2e-37,
            1e37.. => y / exact.signum() > 5e36,
            size => (y - exact).abs() <= bound * size,
        };
        assert!(is_near, "function {function} of {x:e} is {y:e}, not {exact:e}");
    }
}

/// Every `step`th normal `bf16`, and the special ones.
fn arguments(step: usize) -> Vec<f32> {
    let all = (0..=u16::MAX).step_by(step).map(|bits| bf16::from_bits(bits).to_f32());
    let mut x = vec![0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, 88.5, 89.0, -87.0];
    x.extend(
        all.filter(|x| x.is_normal() && (x.abs().log2().abs() < 8.0 || x.to_bits() % 29 == 0)),
    );
    x.resize(x.len().next_multiple_of(16), 2.0);
    x
}

#[test]
fn bf16_functions_are_within_their_bound() {
    let x = arguments(1);
    let narrow: Vec<_> = x.iter().map(|&x| bf16::from_f32(x)).collect();
    let mut y = vec![[bf16::ZERO; 96]; x.len() / 16];
    functions(&narrow, &mut y);
    within(&x, &y.as_flattened().iter().map(|y| y.to_f32()).collect::<Vec<_>>(), 2f64.powi(-6));
    for (x, y) in narrow.chunks(16).zip(&y).step_by(23) {
        let lowered = interpreted::<functions<bf16>, _, bf16>(x, 96).unwrap();
        assert!(lowered.iter().map(|y| y.to_bits()).eq(y.map(bf16::to_bits)), "{x:?}");
    }
}

#[test]
fn f32_functions_are_within_their_bound() {
    let x: Vec<_> = arguments(11).iter().map(|x| x * 1.000_123).collect();
    within(&x, &interpreted::<functions<f32>, _, _>(&x, 6 * x.len()).unwrap(), 2f64.powi(-20));
    within(&x, &interpreted::<scalar_functions, _, _>(&x, 6 * x.len()).unwrap(), 2f64.powi(-20));
}
