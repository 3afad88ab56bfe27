//! Identities that make an operation cheaper, or needless.

use std::collections::BTreeMap;

use super::emit::Emitter;
use crate::ir::{Binary, Element, Op, Product, Storage, Type, Unary, Value, lane};

impl Emitter {
    /// Another way to the result of `op`, whose operands are not all constants.
    pub(super) fn simplify(&mut self, ty: Type, op: &Op) -> Option<Value> {
        let inner = |value| self.definition(value).cloned();
        match *op {
            Op::Binary(op, a, b) if !ty.element.is_float() => self.integer_identity(ty, op, a, b),
            Op::Unary(Unary::Not, a) => match inner(a)? {
                Op::Unary(Unary::Not, a) => Some(a),
                _ => None,
            },
            Op::Convert(a) | Op::Bitcast(a) | Op::Splat(a) | Op::Slice { vector: a, .. }
                if self.ty(a) == ty =>
            {
                Some(a)
            }
            Op::Bitcast(a) => match inner(a)? {
                Op::Bitcast(a) => Some(self.op(ty, Op::Bitcast(a))),
                _ => None,
            },
            Op::Transpose { vector, rows, columns, .. } if rows == 1 || columns == 1 => {
                Some(vector)
            }
            Op::Select { condition, then, otherwise } => self.choice(condition, then, otherwise),
            Op::Slice { vector, start } => match inner(vector)? {
                Op::Slice { vector, start: first } => {
                    Some(self.op(ty, Op::Slice { vector, start: first + start }))
                }
                Op::Concat(low, high) => {
                    let half = self.ty(low).lanes;
                    let vector = if start < half { low } else { high };
                    let start = start % half;
                    (start + ty.lanes <= half).then(|| self.op(ty, Op::Slice { vector, start }))
                }
                Op::Splat(scalar) => Some(self.op(ty, Op::Splat(scalar))),
                _ => None,
            },
            Op::Concat(low, high) => match (inner(low)?, inner(high)?) {
                (Op::Slice { vector, start }, Op::Slice { vector: other, start: next })
                    if vector == other && next == start + ty.lanes / 2 =>
                {
                    Some(self.op(ty, Op::Slice { vector, start }))
                }
                _ => None,
            },
            Op::Product(product @ Product { accumulator: Some(start), .. }) => {
                let is_zero = self.lanes(start)?.iter().all(|&lane| lane == 0);
                is_zero.then(|| self.op(ty, Op::Product(Product { accumulator: None, ..product })))
            }
            Op::Load(access) => {
                let start = self.integer(access.index)? as usize * ty.element.bytes() as usize;
                let Storage::Table(table) = &self.builder.function().buffer(access.buffer).storage
                else {
                    return None;
                };
                let lanes =
                    lane::from_bytes(ty.element, table.get(start..start + ty.bytes() as usize)?);
                Some(self.constant(ty, lanes))
            }
            _ => None,
        }
    }

    /// The simpler form of a `Select`, if there is one.
    pub(super) fn choice(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
    ) -> Option<Value> {
        if let Some(truth) = self.truth(condition).or((then == otherwise).then_some(true)) {
            return Some(if truth { then } else { otherwise });
        }
        if self.ty(then) != self.ty(condition) {
            return None;
        }
        let (op, invert, other) = match (self.truth(then), self.truth(otherwise)) {
            (Some(true), _) => (Binary::Or, false, otherwise),
            (Some(false), _) => (Binary::And, true, otherwise),
            (_, Some(true)) => (Binary::Or, true, then),
            (_, Some(false)) => (Binary::And, false, then),
            _ => return None,
        };
        let condition = if invert { self.not(condition) } else { condition };
        Some(self.binary(op, condition, other))
    }

    fn integer_identity(&mut self, ty: Type, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let commutes = matches!(op, Add | Mul | Min | Max | And | Or | Xor);
        if commutes && self.lanes(a).is_some() {
            return Some(self.binary(op, b, a));
        }
        let (left, right) = (self.facts[a.index()], self.facts[b.index()]);
        let ones = lane::integer(ty.element, lane::from_integer(ty.element, -1));
        let is_power = |n: i128| n > 0 && n.count_ones() == 1;
        match (op, self.integer(b)) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => Some(a),
            (And, Some(mask)) if mask == ones => Some(a),
            (Or, Some(mask)) if mask == ones => Some(self.splat(ty, ones)),
            (And, Some(mask)) if is_power(mask + 1) && left.least >= 0 && left.greatest <= mask => {
                Some(a)
            }
            (And, Some(mask)) if (0..1 << left.zeros).contains(&mask) => Some(self.splat(ty, 0)),
            (Div, Some(n)) if is_power(n) && left.least >= 0 => {
                Some(self.with(Shr, a, n.ilog2().into()))
            }
            (Rem, Some(n)) if is_power(n) && left.least >= 0 => Some(self.with(And, a, n - 1)),
            (And | Or | Min | Max, _) if a == b => Some(a),
            (Min | Max, _) if left.greatest <= right.least => Some(if op == Min { a } else { b }),
            (Min | Max, _) if right.greatest <= left.least => Some(if op == Min { b } else { a }),
            // The length of `x[4 * i..4 * (i + 1)]` is a constant.
            (Sub, None) if ty.is_scalar() && ty.element != Element::I64 => {
                let mut terms = BTreeMap::new();
                self.add_terms(a, 1, 6, &mut terms);
                self.add_terms(b, -1, 6, &mut terms);
                let constant = terms.remove(&None).unwrap_or(0);
                terms.values().all(|&factor| factor == 0).then(|| self.splat(ty, constant))
            }
            _ => None,
        }
    }

    /// Adds `factor` times `value` to a sum of multiples of values, looking `depth` operations deep.
    fn add_terms(
        &self,
        value: Value,
        factor: i128,
        depth: u32,
        terms: &mut BTreeMap<Option<Value>, i128>,
    ) {
        let mut add = |value, by| self.add_terms(value, factor.wrapping_mul(by), depth - 1, terms);
        if let (1.., Some(&Op::Binary(op, a, b))) = (depth, self.definition(value)) {
            match (op, self.integer(b)) {
                (Binary::Add | Binary::Sub, _) => {
                    add(a, 1);
                    return add(b, if op == Binary::Add { 1 } else { -1 });
                }
                (Binary::Mul, Some(n)) => return add(a, n),
                (Binary::Shl, Some(n)) => return add(a, 1 << n),
                _ => {}
            }
        }
        let (term, times) = self.integer(value).map_or((Some(value), 1), |known| (None, known));
        let sum = terms.entry(term).or_insert(0);
        *sum = sum.wrapping_add(factor.wrapping_mul(times));
    }
}
