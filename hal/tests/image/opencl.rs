//! Replays `opencl.txt`, which `record.c` took from PoCL.
//!
//! It holds 846 reads and 42 writes from Debian 12's PoCL 3.1, which cover five shapes, four address
//! modes, both filters and every channel type. Floats must agree within 0.00001, and integers and
//! written bytes exactly. `record.c` says how to record them again; it needs the packages
//! `pocl-opencl-icd` and `ocl-icd-opencl-dev`.
//!
//! | Not compared | Why |
//! |---|---|
//! | Layer coordinates at a half, and inner layers under normalised coordinates | PoCL rounds the first up and scales the second. We round to even and never scale a layer |
//! | The alpha of red-only images | PoCL often reads 0. We read 1, as for every format without alpha |
//! | `r:f16`, `a:f16` | PoCL reads every texel as 234 |
//! | `rg`, `ra`, `abgr`, and `bgra` and `argb` above 8 bits | PoCL refuses them |
//! | Mip levels, cubes, a mode per axis, repeat and mirror in texel coordinates | OpenCL 1.2 has none of them |
//!
//! The last two rows have tests of their own, with values worked out from the definitions.

use std::collections::HashSet;

use aie_hal::image::{AddressMode, Filter, Image, Sampler, Texel};
use aie_hal::mem::View;

use super::*;

/// The recording keeps six digits. OpenCL bounds conversions by 1.5 ulp and sets no bound for
/// linear filtering, so this is as tight as the recording allows.
const TOLERANCE: f32 = 1e-5;

fn numbers<T: std::str::FromStr<Err: std::fmt::Debug>, const N: usize>(words: &[&str]) -> [T; N] {
    std::array::from_fn(|n| words[n].parse().unwrap())
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn shape(kind: &str, [width, height, depth]: [u32; 3]) -> Shape {
    match kind {
        "1d" => Shape::D1 { width },
        "2d" => Shape::D2 { width, height },
        "3d" => Shape::D3 { width, height, depth },
        "1d_array" => Shape::D1Array { width, layers: height },
        "2d_array" => Shape::D2Array { width, height, layers: depth },
        _ => panic!("unknown kind {kind}"),
    }
}

fn sampler(words: &[&str]) -> Sampler {
    let mode = ["edge", "border", "repeat", "mirror"].iter().position(|&name| name == words[0]);
    Sampler::new()
        .address(AddressMode::ALL[mode.unwrap()])
        .filter(if words[1] == "linear" { Filter::Linear } else { Filter::Nearest })
        .normalized(words[2] == "normalized")
}

/// A texel of the same kind as `like`.
fn texel(like: Texel, words: &[&str]) -> Texel {
    match like {
        Texel::Float(_) => Texel::Float(numbers(words)),
        Texel::Uint(_) => Texel::Uint(numbers(words)),
        Texel::Int(_) => Texel::Int(numbers(words)),
    }
}

fn agree(ours: Texel, theirs: Texel) -> bool {
    match (ours, theirs) {
        (Texel::Float(ours), Texel::Float(theirs)) => {
            ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() <= TOLERANCE)
        }
        _ => ours == theirs,
    }
}

#[test]
fn reads_and_writes_agree_with_pocl() {
    let (mut layout, mut memory, mut current) = (None, Vec::new(), Sampler::new());
    let (mut differences, mut samplers, mut channels) =
        (Vec::new(), HashSet::new(), HashSet::new());
    for (number, line) in (1..).zip(include_str!("opencl.txt").lines()) {
        let words: Vec<&str> = line.split(' ').collect();
        match words[0] {
            "#" => {}
            "image" => {
                let shape = shape(words[1], numbers(&words[2..]));
                layout = Some(Layout::packed(words[5].parse().unwrap(), shape).unwrap());
                memory = bytes(words[6]);
            }
            "sampler" => {
                current = sampler(&words[1..]);
                samplers.insert(line);
            }
            "at" => {
                let image = Image::new(layout.unwrap(), View::from_mut(&mut memory)).unwrap();
                let point = numbers::<f32, 3>(&words[1..]).map(|at| at / 64.0);
                let ours = image.sampled(current).unwrap().sample(point).unwrap();
                // The specification gives a red-only image alpha 1; PoCL 3.1 often reads 0.
                let alpha = if image.layout().format().order == Order::R { "1" } else { words[7] };
                if !agree(ours, texel(ours, &[words[4], words[5], words[6], alpha])) {
                    differences.push(format!("line {number}: {line}, but we read {ours:?}"));
                }
            }
            "write" => {
                let image = Image::new(layout.unwrap(), View::from_mut(&mut memory)).unwrap();
                image.write([0; 3], texel(image.read([0; 3]).unwrap(), &words[1..])).unwrap();
                channels.insert(image.layout().format().channel);
                if !memory.starts_with(&bytes(words[5])) {
                    differences.push(format!("line {number}: {line}, but we wrote {memory:02x?}"));
                }
            }
            other => panic!("line {number}: unknown record `{other}`"),
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert_eq!((samplers.len(), channels.len()), (12, Channel::ALL.len()));
}
