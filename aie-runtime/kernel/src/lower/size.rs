//! `usize` and `isize`, which have 64 bits on the host and 32 on a core.
//!
//! Each one that a core holds equals the host's. An operation whose result may not fit is checked,
//! unless its bounds rule that out, or only its low bits are used, as under a mask or a cast.

use super::facts::binary_bounds;
use super::item::Item;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, Type, Value};
use crate::syntax::{Expr, Fact, Operator};

/// How much of a result must be as on the host.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    All,
    LowBits,
}

fn without_line(expr: &'static Expr) -> &'static Expr {
    if let Expr::At(_, inner) = *expr { without_line(inner) } else { expr }
}

fn is_fixed(expr: &'static Expr) -> bool {
    matches!(without_line(expr), Expr::Literal(..) | Expr::Constant(_))
}

fn is_complement(expr: &'static Expr) -> bool {
    matches!(without_line(expr), Expr::Size(_, Expr::Method("!", ..)))
}

impl Lowering {
    /// How a core holds the type of a fact, if that is `usize` or `isize`.
    pub(super) fn size_type(&self, fact: usize) -> Option<Type> {
        match self.frames[self.frame].definition.facts[fact] {
            Fact::Size(ty) => Some(ty),
            _ => None,
        }
    }

    pub(super) fn operand(&mut self, expr: &'static Expr, need: Need) -> Flow<Value> {
        match (expr, need) {
            (&Expr::At(line, inner), _) => self.at(line, |this| this.operand(inner, need)),
            (&Expr::Size(fact, inner), Need::LowBits) => {
                self.sized(fact, inner, need).and_then(|item| self.value(item))
            }
            _ => self.number(expr),
        }
    }

    /// An operator or a method whose result depends on the width of the type of `fact`.
    pub(super) fn sized(&mut self, fact: usize, expr: &'static Expr, need: Need) -> Flow<Item> {
        match (expr, self.size_type(fact)) {
            (&Expr::Binary(operator, a, b), Some(ty)) => {
                self.size_operation(operator, a, b, ty, need)
            }
            (&Expr::Method(name, _, arguments), Some(ty)) => {
                self.size_method(name, arguments, ty, need)
            }
            _ => return self.step(expr),
        }
        .map(Item::Value)
    }

    fn size_operation(
        &mut self,
        operator: Operator,
        a: &'static Expr,
        b: &'static Expr,
        ty: Type,
        need: Need,
    ) -> Flow<Value> {
        use Need::{All, LowBits};
        let is_unsigned = !ty.element.is_signed();
        let needs = match operator {
            Operator::Rem if is_unsigned && is_fixed(b) => {
                let divisor = self.number(b)?;
                let is_mask = self.emit.integer(divisor).is_some_and(|n| n.count_ones() == 1);
                [if is_mask { LowBits } else { All }, All]
            }
            Operator::Rem | Operator::Shr => [All, All],
            // One side that fits clears the high bits of the other.
            Operator::BitAnd if is_unsigned && (is_fixed(a) || is_complement(b)) => [need, LowBits],
            Operator::BitAnd if is_unsigned => [LowBits, need],
            _ => [need, need],
        };
        let (a, b) = (self.operand(a, needs[0])?, self.operand(b, needs[1])?);
        self.size_operator(operator, a, b, need)
    }

    pub(super) fn size_operator(
        &mut self,
        operator: Operator,
        a: Value,
        b: Value,
        need: Need,
    ) -> Flow<Value> {
        match operator {
            Operator::Shl => self.size_shift(Binary::Shl, a, b, need),
            Operator::Shr => self.size_shift(Binary::Shr, a, b, need),
            Operator::Add if need == Need::All => self.exact(Binary::Add, a, b),
            Operator::Sub if need == Need::All => self.exact(Binary::Sub, a, b),
            Operator::Mul if need == Need::All => self.exact(Binary::Mul, a, b),
            _ => self.operator(operator, a, b),
        }
    }

    fn size_method(
        &mut self,
        name: &str,
        arguments: &'static [Expr],
        ty: Type,
        need: Need,
    ) -> Flow<Value> {
        let is_signed = ty.element.is_signed();
        if let ("sum" | "product", [items]) = (name, arguments) {
            let (op, start) = if name == "sum" { (Binary::Add, 0) } else { (Binary::Mul, 1) };
            let items = self.evaluate(items)?;
            let (items, start) = (self.iterator(name, items)?, self.emit.splat(ty, start));
            let total = self.fold(&items, 0, Item::Value(start), |this, total, item| {
                let (total, item) = (this.value(total)?, this.value(item)?);
                this.exact(op, total, item).map(Item::Value)
            })?;
            return self.value(total);
        }
        if matches!(
            name,
            "from_le_bytes" | "to_le_bytes" | "reverse_bits" | "rotate_left" | "rotate_right"
        ) {
            return self.fail(format!(
                "`usize` and `isize` have 32 bits on a core; write `{name}` for a `u32`"
            ));
        }
        let wraps = matches!(name, "as" | "!" | "-" | "wrapping_neg" | "wrapping_shl")
            || matches!(name, "wrapping_add" | "wrapping_sub" | "wrapping_mul");
        let need = if wraps { need } else { Need::All };
        let values = arguments.iter().map(|argument| self.operand(argument, need));
        let values = values.collect::<Flow<Vec<_>>>()?;
        let zero = self.emit.splat(ty, 0);
        self.ensure_method(name, self.emit.ty(values[0]))?;
        match (name, &values[..]) {
            ("as" | "cast_signed" | "cast_unsigned", &[a]) => self.size_from(a, ty, need),
            ("!", &[_]) if !is_signed && need == Need::All => self.fail(
                "`usize` has 32 bits on a core, too few for this; write the mask as `a & !b`",
            ),
            ("-" | "wrapping_neg", &[a]) => self.size_operator(Operator::Sub, zero, a, need),
            ("wrapping_add" | "saturating_add", &[a, b]) => {
                self.size_operator(Operator::Add, a, b, need)
            }
            ("wrapping_sub", &[a, b]) => self.size_operator(Operator::Sub, a, b, need),
            ("saturating_sub", &[a, b]) if is_signed => self.exact(Binary::Sub, a, b),
            ("wrapping_mul", &[a, b]) => self.size_operator(Operator::Mul, a, b, need),
            ("wrapping_shl", &[a, b]) => self.size_shift(Binary::Shl, a, b, need),
            ("wrapping_shr", &[a, b]) => self.size_shift(Binary::Shr, a, b, need),
            ("pow", &[a, exponent]) => self.power(a, exponent, Self::exact),
            ("next_multiple_of", &[a, b]) => {
                self.divide_up(a, b).and_then(|times| self.exact(Binary::Mul, times, b))
            }
            ("abs" | "wrapping_abs", &[a]) => {
                self.exact(Binary::Sub, zero, a)?;
                self.number_method(name, &values, ty)
            }
            ("leading_zeros" | "trailing_zeros" | "count_ones", &[a]) => {
                let (comparison, left, right) = match name {
                    "leading_zeros" => (Comparison::Le, zero, a),
                    "trailing_zeros" => (Comparison::Eq, a, zero),
                    _ => (Comparison::Lt, a, zero),
                };
                let high_word_counts = self.emit.compare(comparison, left, right);
                let low = self.number_method(name, &values, ty)?;
                let both = self.emit.with(Binary::Add, low, 32);
                Ok(self.emit.select(high_word_counts, both, low))
            }
            _ => self.number_method(name, &values, ty),
        }
    }

    /// `as usize` or `as isize`.
    pub(super) fn size_from(&mut self, a: Value, ty: Type, need: Need) -> Flow<Value> {
        let from = self.emit.ty(a).element;
        if from.is_float() {
            let wide = self.convert(a, Element::I64)?;
            let floor = if ty.element.is_signed() { i64::MIN.into() } else { 0 };
            let wide = self.emit.with(Binary::Max, wide, floor);
            return self.size_from(wide, ty, Need::All);
        }
        let ((least, greatest), (low, high)) = (ty.element.range(), from.range());
        if need == Need::All && low < least {
            let least = self.emit.splat(self.emit.ty(a), least);
            self.ensure_order(least, a, ty)?;
        }
        if need == Need::All && high > greatest {
            let greatest = self.emit.splat(self.emit.ty(a), greatest);
            self.ensure_order(a, greatest, ty)?;
        }
        self.convert(a, ty.element)
    }

    fn size_shift(&mut self, op: Binary, a: Value, count: Value, need: Need) -> Flow<Value> {
        let (ty, count) = (self.emit.ty(a), self.convert(count, Element::U32)?);
        let count = self.emit.with(Binary::And, count, 63);
        let (short, zero) = (self.emit.with(Binary::Min, count, 31), self.emit.splat(ty, 0));
        let shifted = self.emit.binary(op, a, short);
        if op == Binary::Shr && ty.element.is_signed() {
            return Ok(shifted);
        }
        let is_short = self.emit.compare_with(Comparison::Lt, count, 32);
        let result = self.emit.select(is_short, shifted, zero);
        if op == Binary::Shl && need == Need::All && !self.is_proved(op, a, count) {
            let back = self.emit.binary(Binary::Shr, result, short);
            let is_whole = self.emit.compare(Comparison::Eq, back, a);
            self.ensure_fit(is_whole, ty)?;
        }
        Ok(result)
    }

    /// A sum, a difference or a product that does not wrap.
    pub(super) fn exact(&mut self, op: Binary, a: Value, b: Value) -> Flow<Value> {
        let ty = self.emit.ty(a);
        let bounds = self.bounds(op, a, b);
        match (op, ty.element.is_signed(), self.emit.integer(b)) {
            _ if self.is_proved(op, a, b) => {}
            (Binary::Sub, false, _) => {
                if !self.emit.is_known_below(b, a) {
                    self.ensure_order(b, a, ty)?;
                }
            }
            (Binary::Add, false, _) => {
                let room = self.emit.not(b);
                self.ensure_order(a, room, ty)?;
            }
            (Binary::Mul, false, Some(factor @ 1..)) => {
                let most = self.emit.splat(ty, ty.element.range().1 / factor);
                self.ensure_order(a, most, ty)?;
            }
            _ => {
                let (a, b) = (self.convert(a, Element::I64)?, self.convert(b, Element::I64)?);
                let wide = self.emit.binary(op, a, b);
                self.size_from(wide, ty, Need::All)?;
            }
        }
        let result = self.emit.binary(op, a, b);
        if let Some((least, greatest)) = bounds {
            self.emit.narrow(result, least, greatest);
        }
        Ok(result)
    }

    fn bounds(&self, op: Binary, a: Value, b: Value) -> Option<(i128, i128)> {
        binary_bounds(op, self.emit.facts[a.index()], self.emit.facts[b.index()])
    }

    fn is_proved(&self, op: Binary, a: Value, b: Value) -> bool {
        let (least, greatest) = self.emit.ty(a).element.range();
        self.bounds(op, a, b).is_some_and(|(low, high)| least <= low && high <= greatest)
    }

    fn ensure_order(&mut self, low: Value, high: Value, ty: Type) -> Flow<()> {
        let is_ordered = self.emit.compare(Comparison::Le, low, high);
        self.ensure_fit(is_ordered, ty)
    }

    fn ensure_fit(&mut self, fits: Value, ty: Type) -> Flow<()> {
        let what = match ty.element.is_signed() {
            true => "an `isize` does not fit",
            false => "a `usize` is negative or does not fit",
        };
        self.check(fits, |_| format!("{what} the 32 bits of a core; write `u32` or `i64` for this"))
    }
}
