//! The vector unit, for 32-bit lanes: no source describes the other types.

use std::array::from_fn;

use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::rounding::{Direction, Rounding, Saturation};
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

// Bits of the configuration register.
const NO_Z: u64 = 1 << 14;
const COMBINE_Y: u64 = 1 << 15;
const SUBTRACT_Y: u64 = 1 << 16;
const Y_FROM_SECOND_BUFFER: u64 = 1 << 19;
const SHORT_BUFFERS: u64 = 1 << 20;
const FUNCTION_SHIFT: u32 = 23;
const FUNCTION: u64 = 15 << FUNCTION_SHIFT;
const SKIP_MULTIPLIER: u64 = 1 << 48;
const NEGATE: u64 = 1 << 49;

/// Eight lanes of 80 bits, each in the low bits of 96.
type Accumulator = [[u8; 12]; 8];

pub(super) fn lower(op: &mut Lowering) -> Result<(), NotModelled> {
    let (family, text, d) = (op.row().family, op.row().text, op.output("d"));
    let on_words = text.contains("{x}.s32");
    match family {
        "vmul" | "vmac" | "vmac_self" if on_words && text.contains(".80") && d.len() == 96 => {
            let products = op.temporary(64);
            let multiply =
                if op.has("z") { routine!(multiply::<true>) } else { routine!(multiply::<false>) };
            let start = op.number("i").unwrap_or(0);
            op.act(multiply, start, &selectors(op, "z"), &[products]);
            op.compute(routine!(accumulate), &[products, op.input("d")], &[d]);
        }
        "vcmp" if on_words => {
            op.act(routine!(compare), 0, &selectors(op, "m"), &[d, op.output("m")]);
        }
        "vsel" if on_words => op.act(routine!(select), 0, &selectors(op, "m"), &[d]),
        "vshl16" | "vshl32" | "vupd16" | "vupd32" | "vext16" | "vext32" => move_lanes(op),
        _ => return Err(NotModelled),
    }
    Ok(())
}

/// The inputs of [`Lanes::read`], then one more.
fn selectors(op: &Lowering, last: &str) -> [Operand; 8] {
    let low = op.input("x");
    let high = op.inputs("x").nth(1).unwrap_or(low.part(64, 64));
    let [a, o, b, q, c, last] = ["a", "o", "b", "q", "c", last].map(|name| op.input(name));
    [low.part(0, 64), high, a, o, b, q, c, last]
}

/// The buffer, and what picks two operands for each lane from it.
struct Lanes {
    buffer: [[i32; 16]; 2],
    x_start: u32,
    x_offsets: u64,
    y_start: u32,
    y_offsets: u64,
    configuration: u64,
}

fn nibble(offsets: u64, lane: usize) -> u32 {
    (offsets >> (4 * lane)) as u32 & 15
}

impl Lanes {
    /// The configuration must have the `required` bits, and may have the `optional` ones.
    fn read(file: &File, step: &Step, required: u64, optional: u64) -> Result<Self, Unknown> {
        let configuration: u64 = file.input(step, 6);
        if configuration & !(optional | SHORT_BUFFERS | Y_FROM_SECOND_BUFFER) != required {
            return Err(Unknown { what: &"the vector configuration", value: configuration });
        }
        Ok(Self {
            buffer: [file.input(step, 0), file.input(step, 1)],
            x_start: file.input(step, 2),
            x_offsets: file.input(step, 3),
            y_start: file.input(step, 4),
            y_offsets: file.input(step, 5),
            configuration,
        })
    }

    fn has(&self, bit: u64) -> bool {
        self.configuration & bit != 0
    }

    fn pick(&self, start: u32, offset: u32, skip: u32) -> i32 {
        let length = if self.has(SHORT_BUFFERS) { 16 } else { 32 };
        self.buffer.as_flattened()[((start.wrapping_add(offset) % length + skip) % 32) as usize]
    }

    fn x(&self, lane: usize) -> i32 {
        self.pick(self.x_start, nibble(self.x_offsets, lane), 0)
    }

    fn y(&self, lane: usize) -> i32 {
        let skip = if self.has(Y_FROM_SECOND_BUFFER) { 16 } else { 0 };
        self.pick(self.y_start, nibble(self.y_offsets, lane), skip)
    }

    /// Notes if any of the first `lanes` takes its X from past the end of a short buffer.
    fn note_wrapping(&self, lanes: usize, file: &mut File, step: &Step) {
        let wraps = |lane| self.x_start % 32 + nibble(self.x_offsets, lane) >= 16;
        if self.has(SHORT_BUFFERS) && (0..lanes).any(wraps) {
            file.guess(Guess::LaneIndex, step.pc);
        }
    }
}

fn multiply<const WITH_Z: bool>(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let lanes = Lanes::read(file, step, if WITH_Z { 0 } else { NO_Z }, NEGATE)?;
    let z: [i32; 8] = file.input(step, 7);
    let sign = if lanes.has(NEGATE) { -1 } else { 1 };
    let products: [i64; 8] = from_fn(|lane| {
        let z = z[(step.parameter + nibble(lanes.y_offsets, lane)) as usize % 8];
        i64::from(lanes.x(lane)) * i64::from(if WITH_Z { z } else { lanes.y(lane) }) * sign
    });
    lanes.note_wrapping(8, file, step);
    file.output(step, 0, products);
    Ok(())
}

fn lane_value(lane: [u8; 12]) -> i128 {
    let mut bytes = [0; 16];
    bytes[6..].copy_from_slice(&lane[..10]);
    i128::from_le_bytes(bytes) >> 48
}

fn accumulate(file: &mut File, step: &Step) {
    let (products, before): ([i64; 8], Accumulator) = (file.input(step, 0), file.input(step, 1));
    let sums: Accumulator = from_fn(|lane| {
        let sum =
            ((lane_value(before[lane]) + i128::from(products[lane])) << 48 >> 48).to_le_bytes();
        from_fn(|byte| sum[byte])
    });
    file.output(step, 0, sums);
}

fn compare(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let lanes = Lanes::read(file, step, NO_Z | SKIP_MULTIPLIER, COMBINE_Y | SUBTRACT_Y | FUNCTION)?;
    let function = (lanes.configuration & FUNCTION) >> FUNCTION_SHIFT;
    let (mut result, mut mask) = ([0; 16], 0u32);
    for (lane, result) in result.iter_mut().enumerate() {
        let (x, y) = (lanes.x(lane), if lanes.has(COMBINE_Y) { lanes.y(lane) } else { 0 });
        let sum = if lanes.has(SUBTRACT_Y) { x.wrapping_sub(y) } else { x.wrapping_add(y) };
        let bit;
        (*result, bit) = match function {
            0 | 1 => (sum, x < y),
            2 => (sum, x >= y),
            4 => (x.min(y), x >= y),
            5 => (x.max(y), x < y),
            6 => (sum.wrapping_abs(), sum > 0),
            7 => (if x < y { 0 } else { sum }, x < y),
            _ => return Err(Unknown { what: &"the comparison", value: lanes.configuration }),
        };
        mask |= u32::from(bit) << lane;
    }
    if function >= 4 {
        file.guess(Guess::ComparisonMask, step.pc);
    }
    lanes.note_wrapping(16, file, step);
    file.output(step, 0, result);
    file.output(step, 1, mask);
    Ok(())
}

fn select(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let required = NO_Z | COMBINE_Y | SUBTRACT_Y | SKIP_MULTIPLIER | 3 << FUNCTION_SHIFT;
    let (lanes, mask) = (Lanes::read(file, step, required, 0)?, file.input::<u32>(step, 7));
    let result: [i32; 16] =
        from_fn(|lane| if mask >> lane & 1 == 1 { lanes.y(lane) } else { lanes.x(lane) });
    lanes.note_wrapping(16, file, step);
    file.output(step, 0, result);
    Ok(())
}

/// Narrows the 80-bit lanes of `a` into `to`.
pub(super) fn shift_round_saturate(op: &mut Lowering, to: Operand) -> Result<(), NotModelled> {
    if !op.row().text.contains(".80.srss") {
        return Err(NotModelled);
    }
    op.act(routine!(narrow), 0, &["a", "s", "md0"].map(|name| op.input(name)), &[to]);
    Ok(())
}

fn narrow(file: &mut File, step: &Step) -> Result<(), Unknown> {
    use Direction::{AwayFromZero, Down, ToEven, ToOdd, TowardZero, Up};
    let accumulator: Accumulator = file.input(step, 0);
    let [_, shift, modes] = file.words(step);
    if shift > 63 {
        return Err(Unknown { what: &"the interleaving shift", value: shift.into() });
    }
    let rounding = match modes as usize >> 1 & 7 {
        mode @ 0..2 => Rounding::Always([Down, Up][mode]),
        mode => Rounding::Nearest([Up, Down, AwayFromZero, TowardZero, ToEven, ToOdd][mode - 2]),
    };
    let saturation = match (modes & 1, modes >> 7 & 1) {
        (0, _) => Saturation::None,
        (_, 0) => Saturation::Full,
        _ => Saturation::Symmetric,
    };
    let (min, max) = saturation.limits(32, true);
    // The register holds the shift plus one.
    let narrowed = |lane| rounding.shift(lane_value(lane), shift as i32 - 1).clamp(min, max) as i32;
    file.output(step, 0, accumulator.map(narrowed));
    Ok(())
}

fn move_lanes(op: &mut Lowering) {
    fn insert<const LEN: usize, const LANE: usize, const PUSH: bool>(file: &mut File, step: &Step) {
        let mut vector: [u8; LEN] = file.input(step, 0);
        if PUSH {
            vector.rotate_right(LANE);
        }
        let at = file.input::<u32>(step, 2) as usize * LANE;
        vector[at..at + LANE].copy_from_slice(&file.input::<[u8; LANE]>(step, 1));
        file.output(step, 0, vector);
    }
    op.guess(Guess::LaneMoves);
    let (a, d, index) = (op.input("a"), op.output("d"), op.number("i").unwrap_or(0) as u16);
    let insert: Routine = match (op.row().family, d.len()) {
        ("vext32", _) => return op.copy(a.part(4 * index, 4), d),
        ("vext16", _) => {
            return op.compute(crate::cpu::common::extend(2, true), &[a.part(2 * index, 2)], &[d]);
        }
        ("vupd16", _) => routine!(insert::<16, 2, false>),
        ("vupd32", _) => routine!(insert::<16, 4, false>),
        ("vshl16", 16) => routine!(insert::<16, 2, true>),
        ("vshl16", _) => routine!(insert::<32, 2, true>),
        (_, 16) => routine!(insert::<16, 4, true>),
        _ => routine!(insert::<32, 4, true>),
    };
    op.compute(insert, &[op.input("d"), a, op.input("i")], &[d]);
}
