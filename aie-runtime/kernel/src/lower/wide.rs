//! Splits each scalar `I64`, which a core lacks, into two words. Buffers of `I64` become words too.

use std::collections::HashMap;

use crate::ir::{
    Access, Binary, Block, Carried, Comparison, Element, Function, Location, Merged, Op, Statement,
    Type, Unary, Value,
};

pub(super) const WIDE: Type = Type::scalar(Element::I64);
const SIGNED: Type = Type::scalar(Element::I32);

/// The low and the high `U32`.
type Pair = [Value; 2];

struct Splitter<'a> {
    types: &'a mut Vec<Type>,
    pairs: HashMap<Value, Pair>,
    block: Block,
    location: Location,
}

pub(super) fn split(function: &mut Function) {
    if !function.types.contains(&WIDE) {
        return;
    }
    for buffer in function.buffers.iter_mut().filter(|buffer| buffer.element == Element::I64) {
        (buffer.element, buffer.len) = (Element::U32, 2 * buffer.len);
    }
    let (pairs, block, location) = Default::default();
    let mut splitter = Splitter { types: &mut function.types, pairs, block, location };
    splitter.rewrite(&mut function.body);
}

impl Splitter<'_> {
    fn rewrite(&mut self, block: &mut Block) {
        let outer = std::mem::take(&mut self.block);
        for (statement, location) in std::mem::take(block) {
            self.location = location;
            if let Some(statement) = self.statement(statement) {
                self.block.push((statement, location));
            }
        }
        *block = std::mem::replace(&mut self.block, outer);
    }

    /// What is left of a statement once its replacements are written.
    fn statement(&mut self, mut statement: Statement) -> Option<Statement> {
        match &mut statement {
            Statement::Let(value, op) if self.ty(*value) == WIDE => {
                let pair = self.wide(op)?;
                self.pairs.insert(*value, pair);
                return None;
            }
            Statement::Let(value, op) => *op = self.narrow(self.ty(*value), op.clone()),
            &mut Statement::Store(access, value) if self.ty(value) == WIDE => {
                for (half, word) in (0..).zip(self.pair(value)) {
                    let access = self.access(access, half);
                    self.block.push((Statement::Store(access, word), self.location));
                }
                return None;
            }
            Statement::Store(access, value) if self.ty(*value).element == Element::I64 => {
                (*access, *value) = (self.access(*access, 0), self.as_words(*value));
            }
            Statement::Store(..) | Statement::Check { .. } => {}
            Statement::If { then, otherwise, merged, .. } => {
                self.rewrite(then);
                self.rewrite(otherwise);
                *merged =
                    (merged.iter().flat_map(|m| self.halves([m.then, m.otherwise, m.result])))
                        .map(|[then, otherwise, result]| Merged { then, otherwise, result })
                        .collect();
            }
            Statement::For { carried, body, .. } | Statement::Loop { carried, body, .. } => {
                self.rewrite(body);
                let all = carried.iter().map(|c| [c.initial, c.current, c.next, c.result]);
                *carried = (all.flat_map(|values| self.halves(values)))
                    .map(|[initial, current, next, result]| Carried {
                        initial,
                        current,
                        next,
                        result,
                    })
                    .collect();
            }
        }
        Some(statement)
    }

    /// An operation whose result is no scalar `I64`, though its operands may be.
    fn narrow(&mut self, ty: Type, op: Op) -> Op {
        match op {
            Op::Load(access) if ty.element == Element::I64 => {
                let access = self.access(access, 0);
                Op::Bitcast(self.op(words(ty), Op::Load(access)))
            }
            Op::Convert(a) if self.ty(a) == WIDE => Op::Convert(self.pair(a)[0]),
            Op::Compare(comparison, a, b) if self.ty(a) == WIDE => {
                let (a, b) = (self.pair(a), self.pair(b));
                self.compare(comparison, a, b)
            }
            Op::Splat(a) if self.ty(a) == WIDE => {
                let half = ty.with_element(Element::U32);
                let [low, high] = self.pair(a).map(|word| self.op(half, Op::Splat(word)));
                let vector = self.op(words(ty), Op::Concat(low, high));
                let pairs = Op::Transpose { vector, rows: 2, columns: ty.lanes, group: 1 };
                Op::Bitcast(self.op(words(ty), pairs))
            }
            Op::Insert { vector, lane, scalar } if self.ty(scalar) == WIDE => {
                let mut vector = self.as_words(vector);
                for (half, scalar) in (0..).zip(self.pair(scalar)) {
                    let lane = self.doubled(lane, half);
                    vector = self.op(words(ty), Op::Insert { vector, lane, scalar });
                }
                Op::Bitcast(vector)
            }
            other => other,
        }
    }

    /// Division and floats have become calls by now.
    fn wide(&mut self, op: &Op) -> Option<Pair> {
        Some(match *op {
            Op::Constant(ref bits) => [bits[0], bits[0] >> 32].map(|word| self.word(word as u32)),
            Op::Load(access) => [0, 1].map(|half| {
                let access = self.access(access, half);
                self.op(Type::U32, Op::Load(access))
            }),
            Op::Extract { vector, lane } => {
                let vector = self.as_words(vector);
                [0, 1].map(|half| {
                    let lane = self.doubled(lane, half);
                    self.op(Type::U32, Op::Extract { vector, lane })
                })
            }
            Op::Convert(a) => {
                let low = self.op(Type::U32, Op::Convert(a));
                [low, if self.ty(a).element.is_signed() { self.sign(low) } else { self.word(0) }]
            }
            Op::Select { condition, then, otherwise } => {
                let (then, otherwise) = (self.pair(then), self.pair(otherwise));
                self.select(condition, then, otherwise)
            }
            Op::Unary(op, a) => {
                // Flipping by all ones and then subtracting them negates.
                let a = self.pair(a);
                let flip = [if op == Unary::Abs { self.sign(a[1]) } else { self.word(!0) }; 2];
                let flipped = self.binary(Binary::Xor, a, flip)?;
                if op == Unary::Not { flipped } else { self.binary(Binary::Sub, flipped, flip)? }
            }
            Op::Binary(op @ (Binary::Shl | Binary::Shr), a, count) => {
                let a = self.pair(a);
                self.shift(op, a, count)
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (self.pair(a), self.pair(b));
                self.binary(op, a, b)?
            }
            _ => return None,
        })
    }

    fn binary(&mut self, op: Binary, a: Pair, b: Pair) -> Option<Pair> {
        Some(match op {
            Binary::And | Binary::Or | Binary::Xor => [0, 1].map(|i| self.plain(op, a[i], b[i])),
            Binary::Add | Binary::Sub => {
                let [low, high] = [0, 1].map(|i| self.plain(op, a[i], b[i]));
                let before = if op == Binary::Add { low } else { a[0] };
                let carry = self.op(Type::BOOL, Op::Compare(Comparison::Lt, before, b[0]));
                let carry = self.op(Type::U32, Op::Convert(carry));
                [low, self.plain(op, high, carry)]
            }
            Binary::Min | Binary::Max => {
                let is_less = self.compare(Comparison::Lt, a, b);
                let is_less = self.op(Type::BOOL, is_less);
                if op == Binary::Min {
                    self.select(is_less, a, b)
                } else {
                    self.select(is_less, b, a)
                }
            }
            Binary::Mul => {
                let mut high = self.high_product(a[0], b[0]);
                for (x, y) in [(a[0], b[1]), (a[1], b[0])] {
                    let cross = self.plain(op, x, y);
                    high = self.plain(Binary::Add, high, cross);
                }
                [self.plain(op, a[0], b[0]), high]
            }
            _ => return None,
        })
    }

    /// The high word of the product of two, from their halves.
    fn high_product(&mut self, a: Value, b: Value) -> Value {
        let [[a0, a1], [b0, b1]] = [a, b].map(|word| self.digits(word));
        let mut step = |x, y, addends: &[Value]| {
            let product = self.plain(Binary::Mul, x, y);
            let sum = addends.iter().fold(product, |sum, &more| self.plain(Binary::Add, sum, more));
            (sum, self.digits(sum))
        };
        let [_, carry] = step(a0, b0, &[]).1;
        let [middle, first] = step(a1, b0, &[carry]).1;
        let [_, second] = step(a0, b1, &[middle]).1;
        step(a1, b1, &[first, second]).0
    }

    fn digits(&mut self, word: Value) -> Pair {
        [self.with(Binary::And, word, 0xFFFF), self.with(Binary::Shr, word, 16)]
    }

    fn shift(&mut self, op: Binary, [low, high]: Pair, count: Value) -> Pair {
        let (short, long) = (self.with(Binary::And, count, 31), self.word(32));
        let is_short = self.op(Type::BOOL, Op::Compare(Comparison::Lt, count, long));
        let (from, to, back) =
            if op == Binary::Shl { (low, high, Binary::Shr) } else { (high, low, Binary::Shl) };
        // In two steps, since a word cannot be shifted by 32.
        let (crossing, rest) = (self.with(back, from, 1), self.with(Binary::Xor, short, 31));
        let (crossing, staying) = (self.plain(back, crossing, rest), self.plain(op, to, short));
        let joined = self.plain(Binary::Or, staying, crossing);
        if op == Binary::Shl {
            let (moved, zero) = (self.plain(op, low, short), self.word(0));
            self.select(is_short, [moved, joined], [zero, moved])
        } else {
            let (moved, sign) = (self.signed_shift(high, short), self.sign(high));
            self.select(is_short, [joined, moved], [moved, sign])
        }
    }

    fn compare(&mut self, comparison: Comparison, a: Pair, b: Pair) -> Op {
        let [x, y] = [a[1], b[1]].map(|high| self.op(SIGNED, Op::Convert(high)));
        let [condition, then, otherwise] =
            [(Comparison::Eq, x, y), (comparison, a[0], b[0]), (comparison, x, y)]
                .map(|(comparison, a, b)| self.op(Type::BOOL, Op::Compare(comparison, a, b)));
        Op::Select { condition, then, otherwise }
    }

    fn select(&mut self, condition: Value, a: Pair, b: Pair) -> Pair {
        [0, 1].map(|i| self.op(Type::U32, Op::Select { condition, then: a[i], otherwise: b[i] }))
    }

    /// All ones if the top bit is set.
    fn sign(&mut self, word: Value) -> Value {
        let count = self.word(31);
        self.signed_shift(word, count)
    }

    fn signed_shift(&mut self, word: Value, count: Value) -> Value {
        let signed = self.op(SIGNED, Op::Convert(word));
        let shifted = self.op(SIGNED, Op::Binary(Binary::Shr, signed, count));
        self.op(Type::U32, Op::Convert(shifted))
    }

    fn access(&mut self, access: Access, half: u32) -> Access {
        let multiple = if half == 0 { 2 * access.multiple } else { 1 };
        Access { index: self.doubled(access.index, half), multiple, ..access }
    }

    fn doubled(&mut self, index: Value, half: u32) -> Value {
        let even = self.with(Binary::Mul, index, 2);
        self.with(Binary::Add, even, half)
    }

    fn as_words(&mut self, vector: Value) -> Value {
        self.op(words(self.ty(vector)), Op::Bitcast(vector))
    }

    /// Values of one type, as they are or else half by half.
    fn halves<const N: usize>(&mut self, values: [Value; N]) -> Vec<[Value; N]> {
        if self.ty(values[0]) != WIDE {
            return vec![values];
        }
        let pairs = values.map(|value| self.pair(value));
        vec![pairs.map(|pair| pair[0]), pairs.map(|pair| pair[1])]
    }

    /// What a branch or a loop defines gets its words when it is first seen.
    fn pair(&mut self, value: Value) -> Pair {
        let types = &mut *self.types;
        *self.pairs.entry(value).or_insert_with(|| [(); 2].map(|()| declare(types, Type::U32)))
    }

    fn ty(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    fn op(&mut self, ty: Type, op: Op) -> Value {
        let value = declare(self.types, ty);
        self.block.push((Statement::Let(value, op), self.location));
        value
    }

    fn word(&mut self, word: u32) -> Value {
        self.op(Type::U32, Op::Constant(vec![word.into()]))
    }

    fn plain(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(Type::U32, Op::Binary(op, a, b))
    }

    fn with(&mut self, op: Binary, a: Value, b: u32) -> Value {
        let b = self.word(b);
        self.plain(op, a, b)
    }
}

fn declare(types: &mut Vec<Type>, ty: Type) -> Value {
    types.push(ty);
    Value(types.len() as u32 - 1)
}

/// The bytes of a vector of `I64`, as words.
fn words(ty: Type) -> Type {
    Type::vector(Element::U32, 2 * ty.lanes)
}
