//! The methods that take their receiver by value, and among them those of scalars.

use super::item::Item;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, Op, Type, Unary, Value, lane};
use crate::math;
use crate::syntax::Layout;

/// An integer type of the same size.
fn bits_of(ty: Type) -> Type {
    ty.with_element(match ty.element {
        Element::Bf16 => Element::U16,
        Element::F32 => Element::U32,
        integer => integer,
    })
}

impl Lowering {
    pub(super) fn unknown_method<T>(&self, name: &str) -> Flow<T> {
        self.fail(format!(
            "a kernel cannot call `{name}` on this; write a `#[kernel]` function or a loop"
        ))
    }

    /// `result` is the type that rustc inferred, for the methods that need it.
    pub(super) fn value_method(
        &mut self,
        name: &str,
        mut all: Vec<Item>,
        result: Option<&Layout>,
    ) -> Flow<Item> {
        match (name, &all[..], result) {
            ("zero" | "default", [], Some(layout)) => return self.zeros(layout),
            ("clone", [Item::Reference(place)], _) => return self.read(place),
            ("clone", [item], _) => return Ok(item.clone()),
            ("from_fn", [closure], Some(layout)) => {
                let mut item =
                    |this: &mut Self, i| this.apply(closure.clone(), vec![Item::Value(i)]);
                return match (self.array_from(layout, &mut item)?, layout) {
                    (Item::Parts(lanes), Layout::Value(_)) => self.gather(lanes).map(Item::Value),
                    (array, _) => Ok(array),
                };
            }
            ("from_array", [array], Some(vector)) => {
                let array = Item::Reference(self.temporary(array.clone()));
                let (array, start) = (self.temporary(array), Item::Value(self.emit.index(0)));
                return self.slice_method("load", array, vec![start], vector.elements() as u32);
            }
            ("contains", [within, sought], _) => {
                return self.contains(within.clone(), sought.clone());
            }
            ("from_le_bytes", [bytes], Some(&Layout::Value(ty))) => {
                return self.join_bytes(bytes.clone(), ty).map(Item::Value);
            }
            ("to_le_bytes", [number], _) => {
                return self.value(number.clone()).and_then(|it| self.split_bytes(it));
            }
            ("swizzle", [vector, lanes], _) => return self.swizzle(vector.clone(), lanes.clone()),
            (
                "into_iter" | "copied" | "cloned" | "enumerate" | "rev" | "map" | "zip" | "take"
                | "skip" | "step_by" | "for_each" | "fold" | "sum" | "product" | "filter" | "count"
                | "least" | "greatest",
                [_, ..],
                _,
            )
            | ("any" | "all", [_, _], _) => {
                return self.sequence_method(name, all.remove(0), &all, result);
            }
            (_, [Item::Sequence(_) | Item::Range { .. }, ..] | [], _) => {
                return self.unknown_method(name);
            }
            _ => {}
        }
        let values = all.into_iter().map(|item| self.value(item)).collect::<Flow<Vec<_>>>()?;
        let ty = match result {
            Some(&Layout::Value(ty)) => ty,
            None => self.emit.ty(values[0]),
            _ => return self.unknown_method(name),
        };
        self.ensure_method(name, self.emit.ty(values[0]))?;
        if let Some(item) = self.vector_method(name, &values, ty)? {
            return Ok(item);
        }
        if ty.element.is_float()
            && let Some(definition) = math::function(name, ty)
        {
            return self.call(definition, values.into_iter().map(Item::Value).collect(), true);
        }
        self.number_method(name, &values, ty).map(Item::Value)
    }

    fn contains(&mut self, within: Item, sought: Item) -> Flow<Item> {
        let Item::Range { start, end, inclusive } = within else {
            return self.fail("a kernel has `contains` only for ranges; write `iter().any(..)`");
        };
        let (sought, mut inside) = (self.value(sought)?, self.emit.boolean(true));
        let last = if inclusive { Comparison::Le } else { Comparison::Lt };
        let tests = [
            start.map(|start| (Comparison::Le, start, sought)),
            end.map(|end| (last, sought, end)),
        ];
        for (comparison, a, b) in tests.into_iter().flatten() {
            let test = self.comparison(comparison, a, b)?;
            inside = self.emit.binary(Binary::And, inside, test);
        }
        Ok(Item::Value(inside))
    }

    fn split_bytes(&mut self, number: Value) -> Flow<Item> {
        let ty = self.emit.ty(number);
        let bits = self.op(bits_of(ty), Op::Bitcast(number))?;
        let byte = |n: u32| {
            let shifted = self.emit.with(Binary::Shr, bits, (8 * n).into());
            self.convert(shifted, Element::U8).map(Item::Value)
        };
        (0..ty.bytes()).map(byte).collect::<Flow<_>>().map(Item::Parts)
    }

    fn join_bytes(&mut self, bytes: Item, ty: Type) -> Flow<Value> {
        let mut bits = self.emit.splat(bits_of(ty), 0);
        for (n, byte) in (0..).zip(self.destructure(bytes, ty.bytes() as usize)?) {
            let byte = self.value(byte).and_then(|byte| self.convert(byte, bits_of(ty).element))?;
            let byte = self.emit.with(Binary::Shl, byte, 8 * n);
            bits = self.emit.binary(Binary::Or, bits, byte);
        }
        self.op(ty, Op::Bitcast(bits))
    }

    fn zeros(&mut self, layout: &Layout) -> Flow<Item> {
        match layout {
            Layout::Value(ty) => {
                self.ensure_lanes(*ty).map(|()| Item::Value(self.emit.splat(*ty, 0)))
            }
            Layout::Array(item, _) => self.array_from(layout, &mut |this, _| this.zeros(item)),
            Layout::Tuple(parts) => {
                parts.iter().map(|p| self.zeros(p)).collect::<Flow<_>>().map(Item::Parts)
            }
            _ => self.unknown_method("default"),
        }
    }

    pub(super) fn number_method(&mut self, name: &str, values: &[Value], ty: Type) -> Flow<Value> {
        let (element, bits) = (ty.element, i128::from(ty.element.bits()));
        let [unsigned, signed] = match bits {
            8 => [Element::U8, Element::I8],
            16 => [Element::U16, Element::I16],
            _ => [Element::U32, Element::I32],
        };
        match (name, values) {
            ("cast_unsigned" | "unsigned_abs" | "abs_diff", _) if bits == 64 => {
                self.fail("a core has no `u64`; write `abs`")
            }
            ("cast" | "from" | "into" | "from_f32", &[a]) => self.convert(a, element),
            ("to_f32", &[a]) => self.convert(a, Element::F32),
            ("cast_signed", &[a]) => self.convert(a, signed),
            ("cast_unsigned", &[a]) => self.convert(a, unsigned),
            ("bitcast" | "from_bits", &[a]) => self.op(ty, Op::Bitcast(a)),
            ("to_bits", &[a]) => self.op(ty.with_element(unsigned), Op::Bitcast(a)),
            ("!", &[a]) => self.op(ty, Op::Unary(Unary::Not, a)),
            ("-" | "wrapping_neg", &[a]) => self.op(ty, Op::Unary(Unary::Neg, a)),
            ("abs", &[a]) if element == unsigned => Ok(a),
            ("abs" | "wrapping_abs", &[a]) => self.op(ty, Op::Unary(Unary::Abs, a)),
            ("unsigned_abs", _) => {
                self.number_method("abs", values, ty).and_then(|a| self.convert(a, unsigned))
            }
            ("wrapping_add", &[a, b]) => self.arithmetic(Binary::Add, a, b),
            ("wrapping_sub", &[a, b]) => self.arithmetic(Binary::Sub, a, b),
            ("wrapping_mul", &[a, b]) => self.arithmetic(Binary::Mul, a, b),
            ("wrapping_shl", &[a, b]) => self.arithmetic(Binary::Shl, a, b),
            ("wrapping_shr", &[a, b]) => self.arithmetic(Binary::Shr, a, b),
            ("min", &[a, b]) => self.arithmetic(Binary::Min, a, b),
            ("max", &[a, b]) => self.arithmetic(Binary::Max, a, b),
            ("clamp", &[a, least, greatest]) => {
                if ty.is_scalar() {
                    let ordered = self.comparison(Comparison::Le, least, greatest)?;
                    self.check(ordered, |_| {
                        "the bounds of `clamp` are the wrong way round".into()
                    })?;
                }
                self.arithmetic(Binary::Max, a, least)
                    .and_then(|a| self.arithmetic(Binary::Min, a, greatest))
            }
            ("abs_diff", &[a, b]) => {
                let (high, low) =
                    (self.arithmetic(Binary::Max, a, b)?, self.arithmetic(Binary::Min, a, b)?);
                self.arithmetic(Binary::Sub, high, low).and_then(|gap| self.convert(gap, unsigned))
            }
            ("saturating_add", &[a, b]) => self.saturating(Binary::Add, a, b),
            ("saturating_sub", &[a, b]) => self.saturating(Binary::Sub, a, b),
            ("mul_add", &[a, b, c]) => {
                self.arithmetic(Binary::Mul, a, b).and_then(|p| self.arithmetic(Binary::Add, p, c))
            }
            ("recip", &[a]) => {
                let one = self.emit.constant(ty, vec![lane::from_float(element, 1.0)]);
                self.arithmetic(Binary::Div, one, a)
            }
            ("pow" | "powi", &[a, exponent]) => self.power(a, exponent, Self::arithmetic),
            _ if element.is_float() => self.unknown_method(name),
            _ if bits == 64 && !matches!(name, "signum" | "rem_euclid") => {
                self.unknown_method(name)
            }
            _ => self.integer_method(name, values, ty, unsigned),
        }
    }

    /// The methods of scalar integers.
    fn integer_method(
        &mut self,
        name: &str,
        values: &[Value],
        ty: Type,
        unsigned: Element,
    ) -> Flow<Value> {
        let bits = i128::from(ty.element.bits());
        let word = self.convert(values[0], unsigned).and_then(|a| self.convert(a, Element::U32))?;
        let emit = &mut self.emit;
        Ok(match (name, values) {
            ("signum", &[a]) => {
                let a = emit.with(Binary::Max, a, -1);
                emit.with(Binary::Min, a, 1)
            }
            ("leading_zeros", [_]) => {
                let zeros = emit.op(Type::U32, Op::Unary(Unary::LeadingZeros, word));
                emit.with(Binary::Sub, zeros, 32 - bits)
            }
            ("trailing_zeros" | "count_ones" | "is_power_of_two", [_]) => {
                let Some(definition) = math::function(name, Type::U32) else {
                    return self.unknown_method(name);
                };
                let count = self.call(definition, vec![Item::Value(word)], true)?;
                let count = self.value(count)?;
                if name == "is_power_of_two" {
                    count
                } else {
                    self.emit.with(Binary::Min, count, bits)
                }
            }
            ("reverse_bits", [_]) => {
                let reversed = self.builtin::<math::reverse_bits>(&[word])?;
                let reversed = self.emit.with(Binary::Shr, reversed, 32 - bits);
                self.convert(reversed, ty.element)?
            }
            ("isqrt", [_]) => {
                let zero = emit.splat(ty, 0);
                let is_natural = emit.compare(Comparison::Le, zero, values[0]);
                self.check(is_natural, |_| "a negative number has no square root".into())?;
                self.builtin::<math::isqrt>(&[word])
                    .and_then(|root| self.convert(root, ty.element))?
            }
            ("rotate_left" | "rotate_right", &[_, count]) => {
                let back = emit.op(Type::U32, Op::Unary(Unary::Neg, count));
                let (left, right) =
                    if name == "rotate_left" { (count, back) } else { (back, count) };
                let a = self.convert(word, unsigned)?;
                let (high, low) = (
                    self.arithmetic(Binary::Shl, a, left)?,
                    self.arithmetic(Binary::Shr, a, right)?,
                );
                let both = self.emit.binary(Binary::Or, high, low);
                self.convert(both, ty.element)?
            }
            ("div_ceil", &[a, b]) => self.divide_up(a, b)?,
            ("next_multiple_of", &[a, b]) => {
                let times = self.divide_up(a, b)?;
                self.emit.binary(Binary::Mul, times, b)
            }
            ("is_multiple_of", &[a, b]) => {
                let (divisor, is_zero) =
                    (emit.with(Binary::Max, b, 1), emit.compare_with(Comparison::Eq, b, 0));
                let rest = emit.binary(Binary::Rem, a, divisor);
                let rest = emit.select(is_zero, a, rest);
                emit.compare_with(Comparison::Eq, rest, 0)
            }
            ("rem_euclid", &[a, b]) => {
                let (rest, size) =
                    (self.arithmetic(Binary::Rem, a, b)?, self.number_method("abs", &[b], ty)?);
                let is_negative = self.emit.compare_with(Comparison::Lt, rest, 0);
                let raised = self.emit.binary(Binary::Add, rest, size);
                self.emit.select(is_negative, raised, rest)
            }
            _ => return self.unknown_method(name),
        })
    }

    /// Limits `b` to what `a` has room for.
    fn saturating(&mut self, op: Binary, a: Value, b: Value) -> Flow<Value> {
        let ty = self.emit.ty(a);
        let (b, (least, greatest)) = (self.broadcast(b, ty.lanes)?, ty.element.range());
        let pivot =
            self.emit.splat(ty, if op == Binary::Sub && ty.element.is_signed() { -1 } else { 0 });
        let (low, high) =
            (self.arithmetic(Binary::Min, a, pivot)?, self.arithmetic(Binary::Max, a, pivot)?);
        let [least, greatest] = [least, greatest].map(|end| self.emit.splat(ty, end));
        let [lower, upper] = match (op, ty.element.is_signed()) {
            (Binary::Add, _) => [(least, low), (greatest, high)],
            (_, true) => [(high, greatest), (low, least)],
            (_, false) => [(least, least), (a, least)],
        }
        .map(|(x, y)| self.emit.binary(Binary::Sub, x, y));
        let b = self.emit.binary(Binary::Max, b, lower);
        let b = self.emit.binary(Binary::Min, b, upper);
        Ok(self.emit.binary(op, a, b))
    }

    pub(super) fn power(
        &mut self,
        mut base: Value,
        exponent: Value,
        multiply: fn(&mut Self, Binary, Value, Value) -> Flow<Value>,
    ) -> Flow<Value> {
        let (ty, is_signed) = (self.emit.ty(base), self.emit.ty(exponent).element.is_signed());
        let exponent = self.required(exponent, "the exponent")?;
        let is_inverse = is_signed && (exponent as i32) < 0;
        let mut rest = if is_inverse { exponent.wrapping_neg() } else { exponent };
        let mut result = None;
        while rest > 0 {
            if rest & 1 == 1 {
                result = Some(
                    result.map_or(Ok(base), |so_far| multiply(self, Binary::Mul, so_far, base))?,
                );
            }
            rest >>= 1;
            if rest > 0 {
                base = multiply(self, Binary::Mul, base, base)?;
            }
        }
        let one = self.emit.constant(ty, vec![lane::convert(Element::U8, ty.element, 1)]);
        let result = result.unwrap_or(one);
        if is_inverse { self.arithmetic(Binary::Div, one, result) } else { Ok(result) }
    }
}
