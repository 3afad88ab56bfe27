//! Writes operations, each once, and only if its result is not known already.

use std::collections::HashMap;

use super::facts::Facts;
use crate::ir::{
    Binary, Block, Builder, Comparison, Function, Op, Statement, Storage, Type, Unary, Value,
    evaluate, lane,
};

pub(super) struct Emitter {
    pub(super) builder: Builder,
    /// The constants, which go first so that every block sees them.
    constants: Block,
    pool: HashMap<(Type, Vec<u64>), Value>,
    /// By value: the operation that defines it, and what is known of it.
    definitions: Vec<Option<Op>>,
    pub(super) facts: Vec<Facts>,
    /// The results that are at hand in the current block.
    known: HashMap<(Type, Op), Value>,
    undo: Vec<Undo>,
}

/// What to take back at the end of a block.
enum Undo {
    Known((Type, Op), Option<Value>),
    Facts(Value, Facts),
}

impl Emitter {
    pub(super) fn new(name: &str) -> Self {
        Self {
            builder: Builder::new(name),
            constants: Block::new(),
            pool: HashMap::new(),
            definitions: Vec::new(),
            facts: Vec::new(),
            known: HashMap::new(),
            undo: Vec::new(),
        }
    }

    pub(super) fn finish(mut self) -> Function {
        self.constants.append(&mut self.builder.replace_block(Block::new()));
        Function { body: self.constants, ..self.builder.function().clone() }
    }

    pub(super) fn ty(&self, value: Value) -> Type {
        self.builder.type_of(value)
    }

    pub(super) fn definition(&self, value: Value) -> Option<&Op> {
        self.definitions[value.index()].as_ref()
    }

    /// A value that a branch or a loop is to define.
    pub(super) fn declare(&mut self, ty: Type, facts: Facts) -> Value {
        self.definitions.push(None);
        self.facts.push(facts);
        self.builder.declare(ty)
    }

    pub(super) fn constant(&mut self, ty: Type, lanes: Vec<u64>) -> Value {
        let key = (ty, lanes);
        if let Some(&value) = self.pool.get(&key) {
            return value;
        }
        let value = self.declare(ty, Facts::of_constant(ty, &key.1));
        let op = Op::Constant(key.1.clone());
        self.constants.push((Statement::Let(value, op.clone()), self.builder.location));
        self.definitions[value.index()] = Some(op);
        self.pool.insert(key, value);
        value
    }

    /// The low bits of `value` in every lane.
    pub(super) fn splat(&mut self, ty: Type, value: i128) -> Value {
        self.constant(ty, vec![lane::from_integer(ty.element, value); ty.lanes as usize])
    }

    pub(super) fn index(&mut self, index: impl TryInto<u32>) -> Value {
        self.splat(Type::U32, index.try_into().unwrap_or(u32::MAX).into())
    }

    pub(super) fn boolean(&mut self, truth: bool) -> Value {
        self.splat(Type::BOOL, truth.into())
    }

    pub(super) fn lanes(&self, value: Value) -> Option<&[u64]> {
        match self.definition(value) {
            Some(Op::Constant(lanes)) => Some(lanes),
            _ => None,
        }
    }

    /// The integer or `Bool` that every lane is known to hold.
    pub(super) fn integer(&self, value: Value) -> Option<i128> {
        let Facts { least, greatest, .. } = self.facts[value.index()];
        (least == greatest).then_some(least)
    }

    pub(super) fn truth(&self, condition: Value) -> Option<bool> {
        self.integer(condition).map(|known| known == 1)
    }

    /// The result of `op`, which is well typed and keeps its promises.
    pub(super) fn op(&mut self, ty: Type, op: Op) -> Value {
        if let Some(lanes) = evaluate(&op, ty, |value| Some((self.ty(value), self.lanes(value)?))) {
            return self.constant(ty, lanes);
        }
        if let Some(value) = self.simplify(ty, &op) {
            return value;
        }
        let facts = self.facts_of(ty, &op);
        if facts.least == facts.greatest {
            return self.splat(ty, facts.least);
        }
        let key = (ty, op);
        if let Some(&value) = self.known.get(&key) {
            // The operands may have been narrowed since.
            self.narrow(value, facts.least, facts.greatest);
            return value;
        }
        let value = self.declare(ty, facts);
        self.builder.statement(Statement::Let(value, key.1.clone()));
        self.definitions[value.index()] = Some(key.1.clone());
        let can_change = matches!(key.1, Op::Load(access) if !self.is_read_only(access.buffer));
        if !can_change {
            self.remember(key, value);
        }
        value
    }

    pub(super) fn is_read_only(&self, buffer: crate::ir::BufferId) -> bool {
        matches!(self.builder.function().buffer(buffer).storage, Storage::Input | Storage::Table(_))
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(self.ty(a), Op::Binary(op, a, b))
    }

    /// `op` with a constant on the right.
    pub(super) fn with(&mut self, op: Binary, a: Value, b: i128) -> Value {
        let ty = if matches!(op, Binary::Shl | Binary::Shr) { Type::U32 } else { self.ty(a) };
        let b = self.splat(ty, b);
        self.binary(op, a, b)
    }

    pub(super) fn not(&mut self, a: Value) -> Value {
        self.op(self.ty(a), Op::Unary(Unary::Not, a))
    }

    pub(super) fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.op(self.ty(a).with_element(crate::ir::Element::Bool), Op::Compare(comparison, a, b))
    }

    pub(super) fn compare_with(&mut self, comparison: Comparison, a: Value, b: i128) -> Value {
        let b = self.splat(self.ty(a), b);
        self.compare(comparison, a, b)
    }

    pub(super) fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.op(self.ty(then), Op::Select { condition, then, otherwise })
    }

    /// Whether `a < b` has been found to hold.
    pub(super) fn is_known_below(&self, a: Value, b: Value) -> bool {
        let answer = self.known.get(&(Type::BOOL, Op::Compare(Comparison::Lt, a, b)));
        answer.is_some_and(|&answer| self.truth(answer) == Some(true))
    }

    /// Until the end of the block, `key` gives `value`.
    pub(super) fn remember(&mut self, key: (Type, Op), value: Value) {
        let before = self.known.insert(key.clone(), value);
        self.undo.push(Undo::Known(key, before));
    }

    /// Until the end of the block, `value` lies within these bounds too.
    pub(super) fn narrow(&mut self, value: Value, least: i128, greatest: i128) {
        let before = self.facts[value.index()];
        let (least, greatest) = (least.max(before.least), greatest.min(before.greatest));
        if least <= greatest && (least, greatest) != (before.least, before.greatest) {
            self.facts[value.index()] = Facts { least, greatest, ..before };
            self.undo.push(Undo::Facts(value, before));
        }
    }

    pub(super) fn mark(&self) -> usize {
        self.undo.len()
    }

    /// Forgets what was learned since `mark`.
    pub(super) fn forget(&mut self, mark: usize) {
        for undo in self.undo.drain(mark..).rev() {
            match undo {
                Undo::Known(key, Some(value)) => drop(self.known.insert(key, value)),
                Undo::Known(key, None) => drop(self.known.remove(&key)),
                Undo::Facts(value, facts) => self.facts[value.index()] = facts,
            }
        }
    }
}
