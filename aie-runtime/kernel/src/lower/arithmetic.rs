//! Rust's operators and conversions, in the IR's terms.

use super::item::Item;
use super::wide::WIDE;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, Op, Type, Value};
use crate::syntax::Operator;
use crate::{Kernel, math};

impl Lowering {
    /// An operation that the user's types may not suit.
    pub(super) fn op(&mut self, ty: Type, op: Op) -> Flow<Value> {
        self.ensure_lanes(ty)?;
        let types: Vec<_> = op.operands().into_iter().map(|value| self.emit.ty(value)).collect();
        // The IR's rules are for after `wide::split`.
        let is_split =
            types.iter().all(|&ty| ty.is_scalar()) && types.contains(&WIDE) && ty.is_scalar();
        if is_split || self.emit.builder.function().fits(&op, ty) {
            Ok(self.emit.op(ty, op))
        } else if types.iter().chain([&ty]).any(|ty| ty.element == Element::I64) {
            self.fail(
                "a core cannot do this to `i64` lanes; write `shift_saturate` or `cast` first",
            )
        } else {
            let types = types.iter().map(Type::to_string).collect::<Vec<_>>().join(" and ");
            self.fail(format!("a core cannot make {ty} from {types} in this way"))
        }
    }

    pub(super) fn ensure_lanes(&self, Type { element, lanes }: Type) -> Flow<()> {
        let most = Type::MAX_LANES / if element == Element::I64 { 2 } else { 1 };
        if lanes.is_power_of_two() && lanes <= most {
            return Ok(());
        }
        self.fail(format!(
            "a vector of `{element}` must have a number of lanes that is a power of two, up to {most}, not {lanes}"
        ))
    }

    /// A function of [`math`], on scalars.
    pub(super) fn builtin<K: Kernel>(&mut self, arguments: &[Value]) -> Flow<Value> {
        let result = self.call(
            K::definition(),
            arguments.iter().map(|&it| Item::Value(it)).collect(),
            true,
        )?;
        self.value(result)
    }

    /// A scalar in so many lanes. A vector stays as it is.
    pub(super) fn broadcast(&mut self, value: Value, lanes: u32) -> Flow<Value> {
        let ty = self.emit.ty(value);
        if ty.lanes >= lanes { Ok(value) } else { self.op(ty.with_lanes(lanes), Op::Splat(value)) }
    }

    fn alike(&mut self, a: Value, b: Value) -> Flow<(Value, Value)> {
        let lanes = self.emit.ty(a).lanes.max(self.emit.ty(b).lanes);
        Ok((self.broadcast(a, lanes)?, self.broadcast(b, lanes)?))
    }

    pub(super) fn operator(&mut self, operator: Operator, a: Value, b: Value) -> Flow<Value> {
        let op = match operator {
            Operator::Add => Binary::Add,
            Operator::Sub => Binary::Sub,
            Operator::Mul => Binary::Mul,
            Operator::Div => Binary::Div,
            Operator::Rem => Binary::Rem,
            Operator::BitAnd | Operator::And => Binary::And,
            Operator::BitOr | Operator::Or => Binary::Or,
            Operator::BitXor => Binary::Xor,
            Operator::Shl => Binary::Shl,
            Operator::Shr => Binary::Shr,
            Operator::Eq => return self.comparison(Comparison::Eq, a, b),
            Operator::Ne => return self.comparison(Comparison::Ne, a, b),
            Operator::Lt => return self.comparison(Comparison::Lt, a, b),
            Operator::Le => return self.comparison(Comparison::Le, a, b),
            Operator::Gt => return self.comparison(Comparison::Lt, b, a),
            Operator::Ge => return self.comparison(Comparison::Le, b, a),
        };
        self.arithmetic(op, a, b)
    }

    /// As in a release build: integers wrap, a count is cut to the width, and division is checked.
    pub(super) fn arithmetic(&mut self, op: Binary, a: Value, b: Value) -> Flow<Value> {
        let element = self.emit.ty(a).element;
        if let Binary::Shl | Binary::Shr = op {
            let count = self.convert(b, Element::U32)?;
            let count = self.emit.with(Binary::And, count, i128::from(element.bits()) - 1);
            return self.op(self.emit.ty(a), Op::Binary(op, a, count));
        }
        let (a, b) = self.alike(a, b)?;
        if op == Binary::Rem && element.is_float() {
            return self.fail("a kernel has no `%` for floats; write `x - (x / y).trunc() * y`");
        }
        if matches!(op, Binary::Div | Binary::Rem) && element.is_integer() {
            let is_divisor = self.emit.compare_with(Comparison::Ne, b, 0);
            self.check(is_divisor, |_| "attempt to divide by zero".into())?;
            if element.is_signed() {
                let is_not_least = self.emit.compare_with(Comparison::Ne, a, element.range().0);
                let keeps_sign = self.emit.compare_with(Comparison::Ne, b, -1);
                let fits = self.emit.binary(Binary::Or, is_not_least, keeps_sign);
                self.check(fits, |_| "attempt to divide with overflow".into())?;
            }
            if self.emit.ty(a) == WIDE && self.emit.lanes(a).and(self.emit.lanes(b)).is_none() {
                let quotient = self.builtin::<math::divide>(&[a, b])?;
                let whole = self.emit.binary(Binary::Mul, quotient, b);
                return Ok(if op == Binary::Div {
                    quotient
                } else {
                    self.emit.binary(Binary::Sub, a, whole)
                });
            }
        }
        self.op(self.emit.ty(a), Op::Binary(op, a, b))
    }

    pub(super) fn divide_up(&mut self, a: Value, b: Value) -> Flow<Value> {
        let (quotient, rest) =
            (self.arithmetic(Binary::Div, a, b)?, self.arithmetic(Binary::Rem, a, b)?);
        let has_rest = self.emit.compare_with(Comparison::Ne, rest, 0);
        let one_more = self.convert(has_rest, self.emit.ty(a).element)?;
        self.arithmetic(Binary::Add, quotient, one_more)
    }

    pub(super) fn lanewise(&mut self, comparison: Comparison, a: Value, b: Value) -> Flow<Value> {
        let (mut a, mut b) = self.alike(a, b)?;
        if self.emit.ty(a).element == Element::Bool {
            (a, b) = (self.convert(a, Element::U8)?, self.convert(b, Element::U8)?);
        }
        self.op(self.emit.ty(a).with_element(Element::Bool), Op::Compare(comparison, a, b))
    }

    /// One `bool`, also for two vectors.
    pub(super) fn comparison(&mut self, comparison: Comparison, a: Value, b: Value) -> Flow<Value> {
        let mask = self.lanewise(comparison, a, b)?;
        self.summarise(mask, comparison != Comparison::Ne)
    }

    /// Whether `all` lanes of a mask are true, or else whether any is.
    pub(super) fn summarise(&mut self, mask: Value, all: bool) -> Flow<Value> {
        if self.emit.ty(mask).is_scalar() {
            return Ok(mask);
        }
        let lanes = self.convert(mask, Element::U8)?;
        let summary = self.reduce(if all { Binary::And } else { Binary::Or }, lanes)?;
        Ok(self.emit.compare_with(Comparison::Ne, summary, 0))
    }

    /// `as`, in the steps that the IR has.
    pub(super) fn convert(&mut self, value: Value, to: Element) -> Flow<Value> {
        let (from, ty) = (self.emit.ty(value).element, self.emit.ty(value).with_element(to));

        let step = match (from, to) {
            _ if from == to => return Ok(value),
            (Element::Bool, _) => {
                let [one, zero] = [1, 0].map(|n| self.emit.splat(ty.with_element(Element::U8), n));
                let bytes = match ty.is_scalar() {
                    true if to.is_integer() => return self.op(ty, Op::Convert(value)),
                    _ => self.emit.select(value, one, zero),
                };
                return self.convert(bytes, to);
            }
            (Element::I64, Element::F32) if ty.is_scalar() => {
                return self.builtin::<math::wide_to_f32>(&[value]);
            }
            (Element::F32, Element::I64) if ty.is_scalar() => {
                return self.builtin::<math::wide_from_f32>(&[value]);
            }
            (Element::Bf16, _) | (_, Element::Bf16) if from.is_float() != to.is_float() => {
                Some(Element::F32)
            }
            (_, Element::F32) if from.is_integer() && from.bits() < 32 => Some(Element::I32),
            (Element::F32, _) if to.is_integer() && to.bits() < 32 => {
                let (wide, (least, greatest)) = (self.convert(value, Element::I32)?, to.range());
                let wide = self.emit.with(Binary::Max, wide, least);
                let wide = self.emit.with(Binary::Min, wide, greatest);
                return self.convert(wide, to);
            }
            _ => None,
        };
        match step {
            Some(step) => self.convert(value, step).and_then(|value| self.convert(value, to)),
            None => self.op(ty, Op::Convert(value)),
        }
    }
}
