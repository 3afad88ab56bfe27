// Written by `generate.py 0 10`.

#[kernel]
fn kernel_0(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    for i0 in (0..0usize).rev() {
        if i0 >= 90 {
            v_i64 ^= (if (v_u8 | (x[15] as u8)) <= (x[9] as u8) && x[(i0 >> 3).min(15)] & 1 == 0 { (v_i64 & v_i64) } else { (x[12] as i64).saturating_sub(i64::MIN) });
            v_i32 = many.iter().copied().rev().fold(v_i32, mix);
        } else {
            v_i64 = (if (if v_u32 < v_u32 { (v_i32 as u32) } else { (v_u32 as u32) }) != u32::MAX && x[15 - i0 % 16] & 1 == 0 { (v_i64 ^ (x[6] as i64)) } else { (few[i0.min(3)] as i64) });
        }
        few.copy_from_slice(&many[3usize..][..4]);
        v_i8 = (match v_u8 { 0..40 => (x[6] as i8), 200.. => i8::MAX, _ => 9i8 }).max((1u32 as i8));
    }
    v_i64 ^= ((v_u32 as i64) | v_i64).wrapping_shl((match v_u8 { 0..40 => 16u32, 200.. => u32::MIN, _ => 9u32 }));
    many.swap(((x[10] as i32) as usize & 31) & 12, ((v_i8 as u8) as usize) & 11);
    many.swap(((v_u8 as u8 as usize) << 3) & 11, ((v_u8 as u8 as usize) + (v_i8 as u8 as usize)) & 11);
    few[1usize] ^= (if (v_i64 as i8) != 16i8 && x[((x[5] as u8) as usize) % 16] & 1 == 0 { 1i32 } else { (v_u16 as i32) }).rem_euclid(6);
    v_i32 = x.iter().copied().enumerate().map(|(i, n)| n ^ i as i32).rev().fold(v_i32, mix);
    few[0usize] ^= ((v_i64 as i32) << 4);
    v_u32 ^= (match (if (v_u16 as i16) <= (x[12] as i16) { v_u8 } else { v_u8 }) { 0..40 => ((v_u8 as u8 as usize) as u32), 200.. => ((x[13] as u32) / 3), _ => 9u32 });
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_1(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    v_u8 ^= 16u8.max(v_u8).wrapping_shr(((x[0] as i32) as u32));
    v_i32 = x[8 - (v_u8 as usize) % 9..].iter().copied().skip({ let at = ((v_i8 as u8 as usize) * 3); if at < 7 { at } else { 1 } }).step_by(2).filter(|n| n & 2 == 0).fold(v_i32, mix);
    few.copy_from_slice(&many[(v_u8 as u8 as usize).saturating_sub(5) & 8..][..4]);
    for i0 in ((v_i8 as u8 as usize).abs_diff(5).min(3))..=((v_u8 as u8 as usize).saturating_sub(5) % 6) {
        if (v_i8 as u8 as usize).saturating_sub(5) > 1 {
            v_i8 ^= ((v_u16 as i8) ^ v_i8).saturating_add((match v_u8 { 0..40 => (v_u32 as i8), 200.. => v_i8, _ => 9i8 }));
            if (if i0 <= 1 { (v_i32 as u8) } else { (x[3] as u8) }) >= (x[15] as u8) || x[i0 & 16] & 1 == 0 { break; }
        } else {
            y[{ let at = i0; if at < 16 { at } else { 1 } }] = (v_i8 as i32).saturating_sub((x[8] as i32)).wrapping_mul(v_i32.wrapping_neg());
        }
        many[(i0 ^ 3) & 11] ^= (if v_i32 < v_i32 { (v_u16 as i32) } else { v_i32 }).wrapping_shr((v_u32 | (x[9] as u32)));
        if (match v_u8 { 0..40 => (x[9] as i8), 200.. => 1i8, _ => 9i8 }) <= 1i8 { continue; }
    }
    v_i32 = many.iter().copied().fold(v_i32, mix);
    for i0 in 0..2usize {
        for i1 in ({ let at = i0; if at < 4 { at } else { 1 } })..=(i0 & 5) {
            if i1 >= 1 { break; }
            few = few.map(|n| mix(n, v_i32));
            v_i32 = many[..0usize].iter().copied().fold(v_i32, mix);
        }
        v_u8 ^= few.iter().copied().skip(1usize).filter(|n| n & 2 == 0).all(|n| n > v_i32) as u8;
        y[i0 % 16] = (v_u32 as i32).saturating_sub(i32::MAX).rem_euclid(6);
    }
    many.swap(((x[6] as i32) as usize & 6) % 12, (v_i8 as u8 as usize).abs_diff(5).min(11));
    v_i64 = ((match 101u8 { 0..40 => (v_i16 as i64), 200.. => (v_i8 as i64), _ => 9i64 }) << 7);
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_2(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    v_i64 = (x[5] as i64).saturating_sub((v_u8 as i64)).saturating_add((match 101u8 { 0..40 => v_i64, 200.. => 1i64, _ => 9i64 }));
    y[{ let at = ((v_i8 as i32) as usize & 3); if at < 16 { at } else { 1 } }] = (y[((v_i8 as u8 as usize) + (v_i8 as u8 as usize)).min(15)] as i32);
    let mut i0 = 0usize; while i0 < ((v_i8 as u8 as usize).abs_diff(5) & 4) { i0 += 1;
        for i1 in 0..5usize {
            v_i8 = (!(v_i16 as i8)).wrapping_mul((if (v_i8 as u8 as usize).saturating_sub(5) < 1 { v_i8 } else { 101i8 }));
            few[3usize] = (((v_i16 as u8) as usize) as i32);
            v_i32 = x.iter().copied().fold(v_i32, mix);
        }
        few[i0 % 4] = (101i32.saturating_add((v_i16 as i32)) << 7);
        v_i32 = ((if (i0 + i0) < 1 { v_i32 } else { (v_u16 as i32) }) as i32);
    }
    v_i32 ^= v_i32.wrapping_shl(v_u32).saturating_sub((x[2] as i32).rem_euclid(6));
    v_i32 = x[(u8::MAX as usize) & 8..].iter().copied().enumerate().map(|(i, n)| n ^ i as i32).fold(v_i32, mix);
    if ((v_i8 as u8 as usize) as i32) > v_i32 {
        y[((v_u8 as u8 as usize) * 3).min(15)] ^= ((match (v_u32 as u8) { 0..40 => (v_i32 as u8), 200.. => (x[13] as u8), _ => 9u8 }) as i32);
        v_i32 = x.iter().copied().step_by(3).zip(&x[3..]).map(|(a, b)| a.wrapping_sub(*b)).fold(v_i32, mix);
    } else {
        many.store((v_u8 as u8 as usize).abs_diff(5) % 9, x.load::<4>(12 - ((v_i8 as u8 as usize) >> 3) % 13) + v_i32);
    }
    v_u16 = (match (v_u16 as u8) { 0..40 => v_u16, 200.. => u16::MIN, _ => 9u16 }).rem_euclid(6);
    few = few.map(|n| mix(n, v_i32));
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_3(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    many[11 - ((v_u8 as u8 as usize) ^ 3) % 12] ^= ((101i32 as usize & 6) as i32);
    few[(v_i8 as u8 as usize).saturating_sub(5).min(3)] = 16i32.min(16i32).wrapping_shl((x[12] as u32).rem_euclid(6));
    for i0 in 0..5usize {
        if (i0 as i32) > v_i32 && x[1usize] & 1 == 0 { return; }
        if i0 <= 90 { break; }
        if (i0 + (v_u8 as u8 as usize)) >= 1 { return; }
    }
    let mut i0 = 0usize; while i0 < (((v_i8 as u8 as usize) << 3) % 5) { i0 += 1;
        v_u8 = (y[((x[14] as i32) as usize & 31).min(15)] as u8);
        few.copy_from_slice(&many[(v_u8 as usize).min(8)..][..4]);
        for i1 in ({ let at = i0; if at < 4 { at } else { 1 } })..=({ let at = i0; if at < 6 { at } else { 1 } }) {
            v_u16 = (!v_u16.rem_euclid(6));
            many.store({ let at = (16i32 as usize & 31); if at < 9 { at } else { 1 } }, x.load::<4>(i1.min(12)) + v_i32);
            many[11 - i1 % 12] = (x[i0.min(15)] as i32);
        }
    }
    v_u8 ^= ((v_u8 as u8).wrapping_shl((v_i32 as u32)) / 4);
    for i0 in (0..8 - ((v_u8 as u8 as usize) / 3) % 9).rev() {
        if (many[{ let at = (i0 + (v_u8 as u8 as usize)); if at < 12 { at } else { 1 } }] as u32) > (v_i16 as u32) && x[{ let at = (i0 >> 3); if at < 16 { at } else { 1 } }] & 1 == 0 { return; }
        for i1 in 0..3usize {
            v_u8 ^= few.iter().copied().filter(|n| n & 2 == 0).any(|n| n > v_i32) as u8;
            v_i8 ^= ((x[7] as i8) / 1).saturating_add(i8::MIN.saturating_add(101i8));
            few[(i1 * 3) & 3] ^= (many[i0 & 11] as i32);
        }
        many[{ let at = i0; if at < 12 { at } else { 1 } }] ^= (i0 as i32);
    }
    v_u8 ^= (if (few[0usize] as u8) >= u8::MIN { (v_u16 as u8) } else { (v_u16 as u8) });
    v_i16 ^= (if 1i8.wrapping_shl((x[8] as u32)) > v_i8 { (match v_u8 { 0..40 => v_i16, 200.. => v_i16, _ => 9i16 }) } else { (i16::MIN >> 7) });
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_4(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    v_u8 ^= x.iter().copied().all(|n| n > v_i32) as u8;
    if (u32::MAX & (v_u32 as u32)) > (x[13] as u32) && x[((v_u32 as u8) as usize) & 15] & 1 == 0 {
        many[{ let at = ((v_i8 as u8 as usize) + (v_u8 as u8 as usize)); if at < 12 { at } else { 1 } }..].reverse();
        v_i8 = i8::MIN.wrapping_shr((x[10] as u32)).wrapping_shl((if u16::MAX < (x[5] as u16) || x[15 - (v_u8 as u8 as usize).abs_diff(5) % 16] & 1 == 0 { (v_u16 as u32) } else { (v_i8 as u32) }));
    } else {
        many.swap(11 - (16u8 as usize) % 12, 11 - ((x[5] as u8) as usize) % 12);
    }
    v_i32 = x.iter().copied().rev().rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
    if (x[((v_i8 as u8 as usize) >> 3).min(15)] as i64) != (x[0] as i64) || x[(v_i8 as u8 as usize).abs_diff(5).min(15)] & 1 == 0 {
        let mut i0 = 0usize; while i0 < ({ let at = ((v_i64 as u8) as usize); if at < 5 { at } else { 1 } }) { i0 += 1;
            v_u32 = ((x[15] as u32) ^ (v_u16 as u32)).wrapping_mul(101u32.wrapping_neg());
            few[3 - i0 % 4] = ((i0 as i32) ^ (v_i8 as i32).wrapping_shr((v_i32 as u32)));
            v_i8 ^= ((v_u16 as i8) & v_i8).wrapping_mul((x[8] as i8).saturating_sub(i8::MIN));
        }
        v_u8 ^= (((v_u8 as u8 as usize) + (v_u8 as u8 as usize)) as u8);
    } else {
        for i0 in 0..2usize {
            v_u16 ^= (y[15 - i0 % 16] as u16);
            y[i0 & 15] ^= (many[i0 % 12] as i32);
            few.copy_from_slice(&many[0usize..][..4]);
        }
    }
    v_i32 = few.iter().copied().enumerate().map(|(i, n)| n ^ i as i32).fold(v_i32, mix);
    for i0 in 0..2usize {
        v_i8 = (match (v_u32 as u8).wrapping_shl(101u32) { 0..40 => (i0 as i8), 200.. => ((v_i8 as i64) as i8), _ => 9i8 });
        many[i0 % 12..].fill(v_i32);
        if i0 > 1 {
            v_u32 ^= ((v_u32 ^ v_u32) ^ (v_u32 | u32::MIN));
            many.store(((x[10] as u8) as usize).min(8), x.load::<4>(i0.min(12)) + v_i32);
        } else {
            many[(i0 + (v_i8 as u8 as usize)).min(11)] ^= v_i32.wrapping_shl(1u32).saturating_add(((x[14] as i32) / 4));
        }
    }
    v_i64 = (i64::MAX & (v_u16 as i64)).wrapping_mul((x[6] as i64).rem_euclid(6));
    v_u16 ^= ((v_u16 as u8).max(v_u8) as u16);
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_5(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    v_u8 ^= few.iter().copied().any(|n| n > v_i32) as u8;
    for i0 in (0..{ let at = (v_i8 as u8 as usize).abs_diff(5); if at < 9 { at } else { 1 } }).step_by(2) {
        v_i16 ^= (match v_u8 { 0..40 => 1i16, 200.. => i16::MAX, _ => 9i16 }).wrapping_shl((1u32 << 3));
        for i1 in (i0 % 4)..=(i0 & 5) {
            few[i1 & 3] = (v_i64 as i32).wrapping_neg().wrapping_shr((many[(i1 + (v_i8 as u8 as usize)).min(11)] as u32));
            many[0usize] ^= ((if (x[13] as i64) != (v_u32 as i64) || x[(v_u8 as usize) % 16] & 1 == 0 { (v_i16 as i32) } else { 16i32 }) | ((v_i32 as u32) as i32));
            v_u8 = (!((x[13] as i16) as u8));
        }
        if i0 < 4 { break; }
    }
    y[((v_i8 as u8 as usize) + (v_i8 as u8 as usize)) % 16] ^= (many[((x[14] as u8) as usize).min(11)] as i32).wrapping_shr(u32::MIN.max((x[7] as u32)));
    y[((v_i8 as u8 as usize) + (v_i8 as u8 as usize)) % 16] = (x[10] as i32).wrapping_shl((v_u16 as u32)).wrapping_shl((v_i16 as u32).wrapping_add(101u32));
    let mut i0 = 0usize; while i0 < ((v_i32 as usize & 6) % 5) { i0 += 1;
        v_u32 = (x[3] as u32).min((v_u16 as u32)).saturating_add((v_u32 ^ v_u32));
        v_i32 ^= (((x[13] as i32) ^ (x[15] as i32)) as i32);
        v_u32 = ((v_u8 as u32).wrapping_shr((x[7] as u32)) ^ (1u32 ^ v_u32));
    }
    for i0 in (0..((v_i64 as u8) as usize) % 9).step_by(2) {
        let mut i1 = 0usize; while i1 < (i0 & 4) { i1 += 1;
            v_i32 = many.iter().copied().rev().rev().fold(v_i32, mix);
            few[((v_u8 as u8 as usize) * 3) & 3] ^= (match ((v_u32 as u8) / 3) { 0..40 => (match (x[12] as u8) { 0..40 => (x[14] as i32), 200.. => (v_i8 as i32), _ => 9i32 }), 200.. => (i32::MAX ^ v_i32), _ => 9i32 });
            v_u16 ^= v_u16.wrapping_sub(u16::MAX).wrapping_add((match 16u8 { 0..40 => (x[1] as u16), 200.. => (x[13] as u16), _ => 9u16 }));
        }
        v_u32 = (((v_u32 as u32) & (v_i16 as u32)) / 3);
        for i1 in (1usize)..=(((v_u8 as u8 as usize) ^ 3).min(6)) {
            v_i32 = x.iter().copied().zip(&x[3..]).map(|(a, b)| a.wrapping_sub(*b)).fold(v_i32, mix);
            if v_u32.max((v_i64 as u32)) < (v_i16 as u32) { continue; }
            if v_i16.wrapping_add((x[11] as i16)) > i16::MIN { continue; }
        }
    }
    v_i32 = many.iter().copied().enumerate().map(|(i, n)| n ^ i as i32).filter(|n| n & 2 == 0).fold(v_i32, mix);
    many[11 - (v_i32 as usize & 3) % 12] = ((x[7] as i32).saturating_add((x[6] as i32)) % 4);
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_6(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    v_i64 ^= (many[11 - ((x[15] as i32) as usize & 3) % 12] as i64);
    v_i32 = many.iter().copied().step_by(2).filter(|n| n & 2 == 0).fold(v_i32, mix);
    v_u8 ^= x[(v_i8 as u8 as usize).saturating_sub(5).min(8)..].iter().copied().enumerate().map(|(i, n)| n ^ i as i32).any(|n| n > v_i32) as u8;
    many.swap((v_i32 as usize & 6).min(11), 11 - ((v_i8 as u8 as usize) ^ 3) % 12);
    for i0 in (0usize)..=(0usize) {
        for i1 in (3usize)..=({ let at = ((v_i8 as u8 as usize) + i0); if at < 6 { at } else { 1 } }) {
            v_i16 = (v_i16 % 1).saturating_add((i1 as i16));
            v_u32 ^= u32::MIN.wrapping_neg().min((v_u32 ^ 1u32));
            v_i32 = (((v_u8 as u8 as usize) as i64) as i32);
        }
        if (v_u32 as i64).wrapping_shl(v_u32) > v_i64 && x[i0.min(15)] & 1 == 0 {
            if i0 < 90 { return; }
            if (if v_i8 > (x[1] as i8) && x[3usize] & 1 == 0 { (v_i64 as u8) } else { v_u8 }) > (x[0] as u8) { return; }
        } else {
            many[11 - i0 % 12..].reverse();
        }
        few[2usize] ^= (match (v_u32 as u8) { 0..40 => (v_i8 as i32), 200.. => v_i32, _ => 9i32 }).wrapping_shl(((v_i16 as u32) % 3));
    }
    many[11 - ((v_u8 as u8 as usize) | 3) % 12] = (if (!(x[8] as i16)) <= (x[3] as i16) { (!1i32) } else { (match v_u8 { 0..40 => (v_u16 as i32), 200.. => (x[5] as i32), _ => 9i32 }) });
    for i0 in (0..((v_i32 as i32) as usize & 6) & 8).step_by(2) {
        if (match (x[15] as u8) { 0..40 => v_u8, 200.. => 101u8, _ => 9u8 }) >= u8::MAX || x[i0 % 16] & 1 == 0 { continue; }
        let mut i1 = 0usize; while i1 < (i0 & 4) { i1 += 1;
            few[(v_i8 as u8 as usize).saturating_sub(5) & 3] = v_i32.wrapping_shl((v_u16 as u32)).wrapping_add((v_i64 as i32).wrapping_shl((x[0] as u32)));
            few = few.map(|n| mix(n, v_i32));
            if ((x[11] as u8) as usize) != 90 { break; }
        }
        for i1 in (i0 & 3)..=(5 - (i0 + i0) % 6) {
            few[{ let at = ((v_u8 as u8 as usize) + (v_u8 as u8 as usize)); if at < 4 { at } else { 1 } }] = (match (v_u32 as u8) { 0..40 => (match v_u8 { 0..40 => (v_i32 as i32), 200.. => (v_u16 as i32), _ => 9i32 }), 200.. => i32::MIN.rem_euclid(6), _ => 9i32 });
            if (x[15 - (v_u8 as u8 as usize).saturating_sub(5) % 16] as i64) != i64::MAX { return; }
            v_u8 ^= ((x[10] as i16).saturating_add(101i16) as u8);
        }
    }
    few.copy_from_slice(&many[{ let at = ((x[10] as u8) as usize); if at < 9 { at } else { 1 } }..][..4]);
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_7(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    many[(v_u8 as usize) % 12] = (101u16.wrapping_add(v_u16) as i32);
    for i0 in ({ let at = (1u8 as usize); if at < 4 { at } else { 1 } })..=(((v_u8 as u8 as usize) + (v_u8 as u8 as usize)) & 5) {
        v_u32 ^= (if i0 != 90 { (if i0 > 1 { 101u32 } else { v_u32 }) } else { (many[i0 & 11] as u32) });
        let mut i1 = 0usize; while i1 < (((x[5] as u8) as usize).min(4)) { i1 += 1;
            few = few.map(|n| mix(n, v_i32));
            v_u32 ^= (i0 as u32);
            v_i32 = many[..11 - i1 % 12].iter().copied().enumerate().map(|(i, n)| n ^ i as i32).rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
        }
        v_i32 = few.iter().copied().fold(v_i32, mix);
    }
    if (if ((x[6] as i32) as usize & 3) != 4 { (x[7] as i64) } else { v_i64 }) <= 16i64 && x[(v_u8 as usize).min(15)] & 1 == 0 {
        if ((v_u8 as u8 as usize) as i32) < v_i32 {
            few[3 - (v_i8 as u8 as usize).saturating_sub(5) % 4] ^= (if ((v_u8 as u8 as usize) as i32) != 16i32 && x[15 - (i32::MIN as usize & 3) % 16] & 1 == 0 { (!v_i32) } else { (few[1usize] as i32) });
            many.swap(((v_u8 as u8 as usize) >> 3) % 12, (v_u8 as usize) & 11);
        } else {
            few[3 - ((v_i8 as u8 as usize) + (v_u8 as u8 as usize)) % 4] = (!v_i32).wrapping_shr((match (x[12] as u8) { 0..40 => (x[6] as u32), 200.. => (x[4] as u32), _ => 9u32 }));
        }
        few[((v_i8 as u8 as usize) + (v_u8 as u8 as usize)) % 4] ^= (((v_u8 as u8 as usize) + (v_i8 as u8 as usize)) as i32);
    } else {
        if (x[0] as u8).wrapping_shr(v_u32) <= (v_i16 as u8) {
            v_i32 = many.iter().copied().rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
            v_i32 ^= (match (if (x[15] as u16) > u16::MAX && x[(v_u8 as u8 as usize).saturating_sub(5) % 16] & 1 == 0 { u8::MAX } else { v_u8 }) { 0..40 => (match (x[7] as u8) { 0..40 => v_i32, 200.. => (x[2] as i32), _ => 9i32 }), 200.. => (v_i64 as i32).wrapping_sub(16i32), _ => 9i32 });
        } else {
            v_i32 = x.iter().copied().rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
        }
    }
    if ((v_u8 as u8 as usize) / 3) != 1 {
        v_i32 ^= (((v_i8 as u8 as usize) as i32) | ((x[8] as i32) & v_i32));
        v_u8 = (y[((x[11] as i32) as usize & 3) % 16] as u8);
    } else {
        let mut i0 = 0usize; while i0 < (((v_i8 as u8 as usize) + (v_i8 as u8 as usize)) & 4) { i0 += 1;
            many.swap(11 - ((v_u32 as u8) as usize) % 12, ((x[15] as i32) as usize & 6) & 11);
            v_i32 = many[..11 - ((v_i8 as u8 as usize) * 3) % 12].iter().copied().step_by(3).fold(v_i32, mix);
            v_u8 ^= ((v_u8 as usize) as u8);
        }
    }
    few[3usize] = (x[6] as i32).wrapping_sub((x[0] as i32)).saturating_add((v_i16 as i32).wrapping_shl(v_u32));
    v_i32 = many.iter().copied().take(((v_u8 as u8 as usize) + (v_u8 as u8 as usize)).min(6)).step_by(3).fold(v_i32, mix);
    v_i32 = many[..(v_u8 as usize) % 12].iter().copied().fold(v_i32, mix);
    v_i8 = ((v_u16 as i8) & (!101i8));
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_8(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    for i0 in (0..((v_u8 as u8 as usize) << 3) % 9).step_by(2) {
        for i1 in 0..5usize {
            if ((v_i8 as u8 as usize) as i16) >= (x[11] as i16) && x[(i1 + i1) & 15] & 1 == 0 { break; }
            v_i64 ^= (match ((v_u8 as i8) as u8) { 0..40 => (x[0] as i64).wrapping_shl((v_i32 as u32)), 200.. => (v_i32 as i64), _ => 9i64 });
            y[i0.min(15)] ^= ((if (v_u8 as usize) <= 90 { (x[5] as i32) } else { v_i32 }) & (if u8::MIN >= 101u8 && x[i1 & 15] & 1 == 0 { (v_u16 as i32) } else { v_i32 }));
        }
        v_u8 = (match (!v_u8) { 0..40 => (x[9] as u8).wrapping_shr(u32::MAX), 200.. => 1u8.rem_euclid(6), _ => 9u8 });
        v_i32 = x.iter().copied().take({ let at = ((v_i8 as u8 as usize) + i0); if at < 7 { at } else { 1 } }).step_by(3).fold(v_i32, mix);
    }
    v_i32 = x.iter().copied().skip(((v_u8 as u8 as usize) + (v_i8 as u8 as usize)) % 7).fold(v_i32, mix);
    for i0 in (0..((v_u16 as i32) as usize & 3).min(8)).step_by(2) {
        if i0.abs_diff(5) < 1 {
            v_i32 = many.iter().copied().take(6 - ((v_i64 as i32) as usize & 6) % 7).skip(6 - ((v_i8 as u8 as usize) + i0) % 7).fold(v_i32, mix);
            v_i32 = many.iter().copied().skip(((v_i8 as u8 as usize) << 3) & 6).fold(v_i32, mix);
        } else {
            v_i32 = many[..{ let at = ((v_i8 as u8 as usize) + i0); if at < 12 { at } else { 1 } }].iter().copied().step_by(2).rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
        }
        v_i32 = few.iter().copied().skip(6 - i0 % 7).rev().filter(|n| n & 2 == 0).fold(v_i32, mix);
        if ((v_u16 as i8) as u8) >= 101u8 && x[((x[2] as u8) as usize).min(15)] & 1 == 0 {
            if v_i16.wrapping_shr((v_i64 as u32)) > (x[15] as i16) { continue; }
            v_i32 = few.iter().copied().fold(v_i32, mix);
        } else {
            v_u32 ^= (if v_i8 >= 1i8 && x[(i0 + i0) & 15] & 1 == 0 { 1u32 } else { (x[5] as u32) }).rem_euclid(6);
        }
    }
    if ((v_u8 as u8 as usize) + (v_i8 as u8 as usize)) >= 90 {
        v_i8 ^= (match v_u8.wrapping_shl((x[5] as u32)) { 0..40 => (if v_u8 <= v_u8 || x[((v_i8 as u8 as usize) >> 3) % 16] & 1 == 0 { 16i8 } else { (v_i32 as i8) }), 200.. => 16i8.wrapping_mul(v_i8), _ => 9i8 });
        for i0 in 0..3usize {
            v_u8 = ((match 1u8 { 0..40 => v_u8, 200.. => 16u8, _ => 9u8 }) | (few[(v_u8 as u8 as usize).abs_diff(5) % 4] as u8));
            if (match v_u8 { 0..40 => v_i16, 200.. => (v_i8 as i16), _ => 9i16 }) < (x[11] as i16) { break; }
            few.copy_from_slice(&many[((v_i8 as u8 as usize) + (v_u8 as u8 as usize)).min(8)..][..4]);
        }
    } else {
        for i0 in (((v_i64 as i32) as usize & 6) & 3)..=(5 - (v_i8 as u8 as usize).abs_diff(5) % 6) {
            y[{ let at = i0; if at < 17 { at } else { 1 } }] ^= (many[(v_i8 as u8 as usize).saturating_sub(5).min(11)] as i32);
            if i0 >= 1 { break; }
            v_i64 = (match (match v_u8 { 0..40 => (x[14] as u8), 200.. => (x[7] as u8), _ => 9u8 }) { 0..40 => (if 101u32 >= v_u32 { i64::MIN } else { (v_i8 as i64) }), 200.. => 1i64.wrapping_shl(v_u32), _ => 9i64 });
        }
    }
    v_i32 = many[..((x[0] as u8) as usize) % 12].iter().copied().take(((v_i8 as u8 as usize) + (v_u8 as u8 as usize)) % 7).fold(v_i32, mix);
    if v_i16.wrapping_sub((x[10] as i16)) < 16i16 || x[((v_i8 as u8 as usize) + (v_i8 as u8 as usize)) & 15] & 1 == 0 {
        if (v_u16 % 1) < (v_i8 as u16) || x[{ let at = (1u8 as usize); if at < 16 { at } else { 1 } }] & 1 == 0 {
            many[1usize] ^= ((v_i32 as usize & 3) as i32);
            v_i32 = many.iter().copied().rev().skip(((v_u8 as u8 as usize) + (v_i8 as u8 as usize)) % 7).fold(v_i32, mix);
        } else {
            v_i16 = (((v_i32 as u8) as usize) as i16);
        }
        if (y[((v_i8 as u8 as usize) + (v_i8 as u8 as usize)).min(15)] as u8) > (x[5] as u8) {
            many[{ let at = ((v_i8 as u8 as usize) ^ 3); if at < 12 { at } else { 1 } }] ^= ((match (x[13] as u8) { 0..40 => (v_i8 as u8), 200.. => (v_i32 as u8), _ => 9u8 }) as i32);
            v_i32 = many.iter().copied().rev().fold(v_i32, mix);
        } else {
            v_i32 = few.iter().copied().step_by(2).fold(v_i32, mix);
        }
    } else {
        few[((v_i8 as u8 as usize) + (v_u8 as u8 as usize)) & 4] = ((few[((v_u8 as u8 as usize) | 3).min(3)] as i32) | (x[15] as i32).wrapping_neg());
    }
    for i0 in (0..((x[12] as i32) as usize & 3) % 9).rev() {
        for i1 in (i0 & 3)..=(5 - (i0 * 3) % 6) {
            v_i32 ^= (v_i32 as i32).max((x[8] as i32)).rem_euclid(6);
            v_i32 = many.iter().copied().filter(|n| n & 2 == 0).fold(v_i32, mix);
            v_i32 = many.iter().copied().filter(|n| n & 2 == 0).fold(v_i32, mix);
        }
        v_i8 = (many[11 - (i0 / 3) % 12] as i8);
        v_i16 = ((x[9] as i16).wrapping_shl(v_u32) & (match 1u8 { 0..40 => v_i16, 200.. => 101i16, _ => 9i16 }));
    }
    v_u16 = (((v_i8 as i64) as u16) ^ ((x[14] as u8) as u16));
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[kernel]
fn kernel_9(x: &[i32], y: &mut [i32]) {
    let (mut v_i8, mut v_u8, mut v_i16, mut v_u16, mut v_i32, mut v_u32, mut v_i64) = (x[0] as i8, x[1] as u8, x[2] as i16, x[3] as u16, x[4] as i32, x[5] as u32, x[6] as i64);
    let (mut few, mut many) = ([x[7], x[8], 1, 2], [x[9]; 12]);
    for i0 in (0..3usize).rev() {
        v_i32 = x.iter().copied().rev().step_by(2).fold(v_i32, mix);
        y[15 - i0.abs_diff(5) % 16] = (match v_u8.wrapping_add(v_u8) { 0..40 => (v_i64 as i32).saturating_sub(v_i32), 200.. => (!(v_i8 as i32)), _ => 9i32 });
        for i1 in (0..3usize).rev() {
            v_i8 ^= (v_i8 & (x[6] as i8)).wrapping_shl((x[2] as u32).wrapping_neg());
            v_i32 = x[{ let at = ((v_i8 as u8 as usize) + i0); if at < 9 { at } else { 1 } }..].iter().copied().rev().zip(&x[3..]).map(|(a, b)| a.wrapping_sub(*b)).fold(v_i32, mix);
            many.swap(0usize, 0usize);
        }
    }
    v_i32 = x.iter().copied().fold(v_i32, mix);
    v_i32 = x.iter().copied().step_by(3).rev().fold(v_i32, mix);
    for i0 in (0..8 - (16u8 as usize) % 9).step_by(2) {
        v_i32 = x.iter().copied().enumerate().map(|(i, n)| n ^ i as i32).skip(i0.min(6)).fold(v_i32, mix);
        v_i16 ^= ((!101i16) | ((v_u8 as i32) as i16));
        v_i8 = (y[(i0 + i0) & 15] as i8).wrapping_shl((match (x[1] as u8) { 0..40 => (v_i16 as u32), 200.. => (v_i32 as u32), _ => 9u32 }));
    }
    v_i32 = x[((v_u16 as i32) as usize & 31) % 9..].iter().copied().step_by(3).filter(|n| n & 2 == 0).fold(v_i32, mix);
    y[{ let at = ((v_i8 as u8 as usize) + (v_u8 as u8 as usize)); if at < 16 { at } else { 1 } }] = (((v_u32 as u8) as usize) as i32);
    v_i8 = (if (match (v_i64 as u8) { 0..40 => v_i32, 200.. => i32::MIN, _ => 9i32 }) <= (v_u16 as i32) { (if (v_u32 as u32) <= u32::MAX { (v_i16 as i8) } else { 101i8 }) } else { ((v_i8 as u8 as usize) as i8) });
    for i0 in 0..5usize {
        v_u8 ^= ((x[8] as u8) >> 1).wrapping_add(((v_u16 as u32) as u8));
        if (1i32 as usize & 6) >= 1 {
            many.store((i32::MIN as usize & 3) & 8, x.load::<4>(((v_i8 as u8 as usize) | 3) % 13) + v_i32);
            few = few.map(|n| mix(n, v_i32));
        } else {
            v_i32 ^= ((v_i32 as i32).rem_euclid(6) << 1);
        }
        v_u8 ^= x[i0.min(8)..].iter().copied().filter(|n| n & 2 == 0).any(|n| n > v_i32) as u8;
    }
    y[16..24].copy_from_slice(&[v_i8 as i32, v_u8 as i32, v_i16 as i32, v_u16 as i32, v_i32 as i32, v_u32 as i32, v_i64 as i32, (v_i64 >> 32) as i32]);
    y[24..28].copy_from_slice(&few);
    y[28..].copy_from_slice(&many);
}

#[test]
fn random_kernels_agree() {
    compare::<kernel_0>(kernel_0);
    compare::<kernel_1>(kernel_1);
    compare::<kernel_2>(kernel_2);
    compare::<kernel_3>(kernel_3);
    compare::<kernel_4>(kernel_4);
    compare::<kernel_5>(kernel_5);
    compare::<kernel_6>(kernel_6);
    compare::<kernel_7>(kernel_7);
    compare::<kernel_8>(kernel_8);
    compare::<kernel_9>(kernel_9);
}
