//! What is known of a value that is not a constant: the proofs that spare an index its check.

use super::emit::Emitter;
use crate::ir::{Binary, Comparison, Op, Storage, Type, Unary, Value, lane};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Facts {
    /// The bounds of every lane of an integer or `Bool`.
    pub(super) least: i128,
    pub(super) greatest: i128,
    /// How many of the low bits are zeros.
    pub(super) zeros: u32,
    /// A bit for each depth of loop that it varies with, and [`Self::DATA`].
    pub(super) sources: u64,
}

impl Facts {
    /// It would still be unknown with every loop unrolled.
    pub(super) const DATA: u64 = 1 << 63;
    const MOST_ZEROS: u32 = 16;

    pub(super) fn any(ty: Type, sources: u64) -> Self {
        let (least, greatest) = ty.element.range();
        Self { least, greatest, zeros: 0, sources }
    }

    pub(super) fn of_constant(ty: Type, lanes: &[u64]) -> Self {
        let each = lanes.iter().filter(|_| !ty.element.is_float()).map(|&bits| {
            let (value, zeros) = (lane::integer(ty.element, bits), bits.trailing_zeros());
            Self { least: value, greatest: value, zeros: zeros.min(Self::MOST_ZEROS), sources: 0 }
        });
        each.reduce(Self::either).unwrap_or(Self::any(ty, 0))
    }

    /// What holds of a value that is one of two.
    pub(super) fn either(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            zeros: self.zeros.min(other.zeros),
            sources: self.sources | other.sources,
        }
    }
}

impl Emitter {
    pub(super) fn facts_of(&self, ty: Type, op: &Op) -> Facts {
        let of = |value: Value| self.facts[value.index()];
        let mut sources = op.operands().into_iter().fold(0, |all, value| all | of(value).sources);
        let mut zeros = 0;
        let bounds = match *op {
            Op::Load(access) => {
                let buffer = self.builder.function().buffer(access.buffer);
                if let Storage::Table(bytes) = &buffer.storage {
                    let all = Facts::of_constant(ty, &lane::from_bytes(buffer.element, bytes));
                    return Facts { sources, ..all };
                }
                sources |= Facts::DATA;
                None
            }
            _ if ty.element.is_float() => None,
            Op::Select { then, otherwise, .. } => {
                return Facts { sources, ..of(then).either(of(otherwise)) };
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (of(a), of(b));
                zeros = match op {
                    Binary::Mul => a.zeros + b.zeros,
                    Binary::Shl => a.zeros + b.least.clamp(0, 63) as u32,
                    Binary::Shr => a.zeros.saturating_sub(b.greatest.clamp(0, 63) as u32),
                    Binary::And => a.zeros.max(b.zeros),
                    Binary::Div => 0,
                    _ => a.zeros.min(b.zeros),
                };
                binary_bounds(op, a, b)
            }
            Op::Convert(a) if !self.ty(a).element.is_float() => {
                zeros = of(a).zeros;
                Some((of(a).least, of(a).greatest))
            }
            Op::Splat(a) | Op::Extract { vector: a, .. } | Op::Slice { vector: a, .. } => {
                Some((of(a).least, of(a).greatest))
            }
            Op::Unary(Unary::Neg, a) => Some((-of(a).greatest, -of(a).least)),
            Op::Unary(Unary::Abs, a) => Some((0, of(a).greatest.max(-of(a).least))),
            Op::Unary(Unary::LeadingZeros, _) => Some((0, 32)),
            Op::Compare(comparison, a, b) if !self.ty(a).element.is_float() => {
                decide(comparison, of(a), of(b), a == b).map(|truth| (truth.into(), truth.into()))
            }
            _ => None,
        };
        let any = Facts { zeros: zeros.min(Facts::MOST_ZEROS), ..Facts::any(ty, sources) };
        // A result that may wrap could be anything.
        match bounds {
            Some((least, greatest)) if any.least <= least && greatest <= any.greatest => {
                Facts { least, greatest, ..any }
            }
            _ => any,
        }
    }

    /// Until the end of the block, the scalar `condition` is `truth`.
    pub(super) fn assume(&mut self, condition: Value, truth: bool) {
        self.narrow(condition, truth.into(), truth.into());
        match self.definition(condition) {
            Some(&Op::Unary(Unary::Not, inner)) => self.assume(inner, !truth),
            Some(&Op::Binary(op, a, b)) if op == if truth { Binary::And } else { Binary::Or } => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            Some(&Op::Compare(comparison, a, b)) if !self.ty(a).element.is_float() => {
                match (comparison, truth) {
                    (_, true) => self.assume_order(comparison, a, b),
                    (Comparison::Eq, _) => self.assume_order(Comparison::Ne, a, b),
                    (Comparison::Ne, _) => self.assume_order(Comparison::Eq, a, b),
                    (Comparison::Lt, _) => self.assume_order(Comparison::Le, b, a),
                    (Comparison::Le, _) => self.assume_order(Comparison::Lt, b, a),
                }
            }
            _ => {}
        }
    }

    /// Until the end of the block, two scalar integers compare so.
    pub(super) fn assume_order(&mut self, comparison: Comparison, a: Value, b: Value) {
        let truth = self.boolean(true);
        self.remember((Type::BOOL, Op::Compare(comparison, a, b)), truth);
        let (left, right) = (self.facts[a.index()], self.facts[b.index()]);
        match comparison {
            Comparison::Lt | Comparison::Le => {
                let gap = i128::from(comparison == Comparison::Lt);
                self.narrow(a, left.least, right.greatest - gap);
                self.narrow(b, left.least + gap, right.greatest);
            }
            Comparison::Eq => {
                self.narrow(a, right.least, right.greatest);
                self.narrow(b, left.least, left.greatest);
            }
            Comparison::Ne if right.least == right.greatest => {
                let step = |end| i128::from(end == right.least);
                self.narrow(a, left.least + step(left.least), left.greatest - step(left.greatest));
            }
            Comparison::Ne => {}
        }
        // A multiple of 32 that is below 64 is at most 32.
        let Facts { least, greatest, zeros, .. } = self.facts[a.index()];
        self.narrow(a, least, greatest >> zeros << zeros);
    }
}

fn decide(comparison: Comparison, a: Facts, b: Facts, same: bool) -> Option<bool> {
    let same = same || (a.least, a.greatest) == (b.greatest, b.least);
    let apart = a.greatest < b.least || b.greatest < a.least;
    let (always, never) = match comparison {
        Comparison::Eq => (same, apart),
        Comparison::Ne => (apart, same),
        Comparison::Lt => (a.greatest < b.least, same || a.least >= b.greatest),
        Comparison::Le => (same || a.greatest <= b.least, a.least > b.greatest),
    };
    (always || never).then_some(always)
}

/// The bounds of the exact result.
pub(super) fn binary_bounds(op: Binary, a: Facts, b: Facts) -> Option<(i128, i128)> {
    let corners = |apply: fn(i128, i128) -> i128| {
        let all = [a.least, a.greatest].map(|a| [b.least, b.greatest].map(|b| apply(a, b)));
        Some((*all.as_flattened().iter().min()?, *all.as_flattened().iter().max()?))
    };
    let is_count = b.least >= 0 && b.greatest < 64;
    match op {
        Binary::Add => corners(|a, b| a + b),
        Binary::Sub => corners(|a, b| a - b),
        Binary::Mul => corners(|a, b| a * b),
        Binary::Min => corners(i128::min),
        Binary::Max => corners(i128::max),
        Binary::Div if b.least > 0 => corners(|a, b| a / b),
        Binary::Rem if b.least > 0 => {
            Some((a.least.clamp(1 - b.greatest, 0), a.greatest.clamp(0, b.greatest - 1)))
        }
        Binary::Shl if is_count => corners(|a, b| a << b),
        Binary::Shr if is_count => corners(|a, b| a >> b),
        Binary::And => [a, b].iter().filter(|x| x.least >= 0).map(|x| (0, x.greatest)).min(),
        Binary::Or | Binary::Xor if a.least >= 0 && b.least >= 0 => {
            Some((0, (1 << (128 - (a.greatest | b.greatest).leading_zeros())) - 1))
        }
        _ => None,
    }
}
