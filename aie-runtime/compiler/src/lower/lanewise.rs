//! The operations of the IR on the vector unit, some as several of its own.

use aie_kernel::ir::{Binary, Comparison, Element, Op, Rounding, Shape, Type, Unary};

use super::emitter::{Emitter, RESULT, private};
use super::float::SIGN;
use super::product::Factors;
use super::registers::{ADD_SIGN, x};
use super::sums::rounding_mode;
use super::vector::{Form, Narrowing, Val, Vector};
use super::word::Word;
use crate::machine::Inst;
use crate::target::{Class, VECTOR_BYTES};

/// Floats in which a unit of the mantissa is worth 1, and 65,536.
const UNITS: i128 = 0x4B40_0000;
const HIGH_UNITS: i128 = 0x5340_0000;

/// The signed integer of the same width.
fn as_integer(element: Element) -> Element {
    match element.bits() {
        8 => Element::I8,
        16 => Element::I16,
        _ => Element::I32,
    }
}

impl Emitter {
    /// Gives `None` for what only the scalar unit can do.
    pub(super) fn on_vector_unit(&self, op: &Op, ty: Type, operands: &[Val]) -> Option<Vector> {
        let (vector, element) = (|at: usize| operands[at].vector(), ty.element);
        Some(match *op {
            Op::Compare(comparison, ..) => self.compared(comparison, &vector(0), &vector(1)),
            _ if element == Element::Bool => {
                Vector::new(ty, Form::Logic(op.clone(), operands.to_vec()))
            }
            Op::Unary(op, _) => self.unary_vector(op, &vector(0))?,
            Op::Binary(op @ (Binary::Shl | Binary::Shr), ..) => {
                self.shifted(&vector(0), operands[1].word(), op == Binary::Shl)?
            }
            Op::Binary(op, ..) => self.binary_vector(op, &vector(0), &vector(1))?,
            Op::Select { .. } => match &operands[0] {
                Val::Scalar(condition) => {
                    let [a, b] = [1, 2].map(|it| {
                        if ty.bytes() < 4 { vector(it) } else { vector(it).cast(Element::I32) }
                    });
                    let mask = Vector::splat(a.ty.with_element(Element::Bool), *condition);
                    self.selected(&mask, &a, &b).cast(element)
                }
                Val::Vector(_) if element == Element::I64 => return None,
                Val::Vector(mask) => self.selected(mask, &vector(1), &vector(2)),
            },
            Op::Convert(_) => self.converted_to(&vector(0), element)?,
            Op::Bitcast(_) => vector(0).cast(element),
            Op::Insert { .. } => self.insert(&vector(0), operands[1].word(), operands[2].word())?,
            Op::Concat(..) => vector(0).concat(&vector(1)),
            Op::Slice { start, .. } => vector(0).slice(start, ty.lanes),
            Op::Transpose { rows, group, .. } => vector(0).transposed(rows, group),
            Op::Product(product) => {
                let [a, b] = [2, 1].map(|back| vector(operands.len() - back));
                let factors = Factors { shape: product.shape, a, b, subtract: product.subtract };
                self.product(ty, product.accumulator.map(|_| vector(0)).as_ref(), &factors)
            }
            Op::Narrow { rounding, .. } => {
                let how = Narrowing {
                    shift: operands[1].word(),
                    rounding: rounding_mode(rounding),
                    saturates: true,
                };
                self.narrowed(&vector(0), element, how)
            }
            Op::Constant(_) | Op::Load(_) | Op::Splat(_) | Op::Extract { .. } => return None,
        })
    }

    /// One operation for each register of `a` and `b`.
    pub(super) fn by_registers(
        &self,
        a: &Vector,
        b: &Vector,
        inst: impl Fn(Element) -> Inst,
    ) -> Vector {
        let register = |start| {
            let [left, right] = [a, b].map(|it| self.window(it, start, VECTOR_BYTES));
            self.combine(inst(a.element()), left, right)
        };
        let regs = (0..a.bytes()).step_by(VECTOR_BYTES as usize).map(register).collect();
        Vector::new(a.ty, Form::Registers(regs, VECTOR_BYTES))
    }

    /// An operation that also writes a mask, which nothing wants.
    fn with_side_mask(&self, name: &str, element: Element) -> Inst {
        let inst = match element {
            Element::Bf16 => Inst::new(format!("{name}.bf16")),
            _ => self.signed(element, ADD_SIGN, |ty| format!("{name}.{ty}")),
        };
        let class = if element.bits() == 8 { Class::WideSideMask } else { Class::SideMask };
        inst.writes("m", private(class).part(0, self.target.bytes(class)))
    }

    fn unary_vector(&self, op: Unary, a: &Vector) -> Option<Vector> {
        let (element, filled) = (a.element(), |ty, value| Vector::filled(ty, value));
        match op {
            _ if element.is_float() => {
                let bits = a.cast(as_integer(element));
                let (least, greatest) = bits.element().range();
                let (op, operand) =
                    if op == Unary::Neg { (Binary::Add, least) } else { (Binary::And, greatest) };
                Some(self.binary_vector(op, &bits, &filled(bits.ty, operand))?.cast(element))
            }
            Unary::Neg => self.binary_vector(Binary::Sub, &filled(a.ty, 0), a),
            Unary::Not => self.binary_vector(Binary::Sub, &filled(a.ty, -1), a),
            Unary::Abs if element != Element::I64 => {
                let abs = |reg| {
                    self.with_side_mask("vabs_gtz", element)
                        .writes("d", x(RESULT))
                        .reads("a", x(reg))
                };
                let regs = self.in_registers(a, Class::Vector, VECTOR_BYTES).into_iter();
                let regs = regs.map(|reg| self.value(Class::Vector, vec![abs(reg)])).collect();
                Some(Vector::new(a.ty, Form::Registers(regs, VECTOR_BYTES)))
            }
            _ => None,
        }
    }

    pub(super) fn binary_vector(&self, op: Binary, a: &Vector, b: &Vector) -> Option<Vector> {
        let element = a.element();
        let plain = |name: &'static str| self.by_registers(a, b, |_| Inst::new(name));
        let sized = |name: &str, a, b| {
            self.by_registers(a, b, |it| Inst::new(format!("{name}.{}", it.bits().min(32))))
        };
        let is_in_sums = matches!(element, Element::I64 | Element::F32)
            || self.sums_chunk(a).or(self.sums_chunk(b)).is_some() && a.bytes() >= VECTOR_BYTES;
        Some(match (op, element) {
            (Binary::Add | Binary::Sub, Element::Bf16) => {
                let [a, b] = [a, b].map(|it| self.widened(it, Element::F32, 0.into()));
                self.shortened(&self.add_sums(&a, &b, op == Binary::Sub, false))
            }
            (Binary::Add | Binary::Sub, _) if is_in_sums => {
                self.add_sums(a, b, op == Binary::Sub, false)
            }
            (Binary::Add, _) => sized("vadd", a, b),
            (Binary::Sub, _) => sized("vsub", a, b),
            (Binary::And, _) => plain("vband"),
            (Binary::Or, _) => plain("vbor"),
            (Binary::Xor, _) => sized("vsub", &plain("vbor"), &plain("vband")),
            (Binary::Min, Element::F32) => {
                self.selected(&self.compared(Comparison::Lt, a, b), a, b)
            }
            (Binary::Max, Element::F32) => {
                self.selected(&self.compared(Comparison::Lt, a, b), b, a)
            }
            (Binary::Min, _) => self.by_registers(a, b, |it| self.with_side_mask("vmin_ge", it)),
            (Binary::Max, _) => self.by_registers(a, b, |it| self.with_side_mask("vmax_lt", it)),
            (Binary::Mul, Element::F32) => self.multiply_floats(a, b),
            (Binary::Mul, Element::Bf16) => {
                self.shortened(&self.multiply_lanes(Element::F32, None, a, b))
            }
            (Binary::Mul, Element::I32 | Element::U32) => self.multiply_words(a, b),
            (Binary::Mul, _) => {
                self.truncated(&self.multiply_lanes(Element::I32, None, a, b), element, 0.into())
            }
            _ => return None,
        })
    }

    pub(super) fn multiply_lanes(
        &self,
        element: Element,
        sum: Option<&Vector>,
        a: &Vector,
        b: &Vector,
    ) -> Vector {
        let factors = Factors { shape: Shape::Lanes, a: a.clone(), b: b.clone(), subtract: false };
        self.product(a.ty.with_element(element), sum, &factors)
    }

    /// The nearest bf16.
    fn shortened(&self, floats: &Vector) -> Vector {
        let how = Narrowing {
            shift: 0.into(),
            rounding: rounding_mode(Rounding::HalfEven),
            saturates: false,
        };
        self.narrowed(floats, Element::Bf16, how)
    }

    /// The largest floats round to an infinite bf16, which this makes the largest finite one.
    fn finite(&self, shorts: &Vector) -> Vector {
        let limit = |bits: Vector, (element, most)| {
            let bits = bits.cast(element);
            let most = Vector::filled(bits.ty, most);
            self.by_registers(&bits, &most, |it| self.with_side_mask("vmin_ge", it))
        };
        let limits = [(Element::I16, 0x7F7F), (Element::U16, 0xFF7F)];
        limits.into_iter().fold(shorts.clone(), limit).cast(Element::Bf16)
    }

    /// Each factor is the sum of three bf16, and the six largest products of those are enough.
    fn multiply_floats(&self, a: &Vector, b: &Vector) -> Vector {
        let parts = |floats: &Vector| match &floats.form {
            Form::Widened(exact, _) => vec![exact.clone()],
            _ => {
                let mut parts = vec![self.finite(&self.shortened(floats))];
                let mut rest = floats.clone();
                for at in 0..2 {
                    rest = self.add_sums(
                        &rest,
                        &self.widened(&parts[at], Element::F32, 0.into()),
                        true,
                        false,
                    );
                    parts.push(self.shortened(&rest));
                }
                parts
            }
        };
        let (left, right, mut sum) = (parts(a), parts(b), None);
        for (i, j) in [(2, 0), (0, 2), (1, 1), (1, 0), (0, 1)] {
            if let Some((a, b)) = left.get(i).zip(right.get(j)) {
                sum = Some(self.multiply_lanes(Element::F32, sum.as_ref(), a, b));
            }
        }
        self.multiply_lanes(Element::F32, sum.as_ref(), &left[0], &right[0])
    }

    /// The low half of each word, without a sign, and the high half with that of the word.
    pub(super) fn half_words(&self, words: &Vector) -> [Vector; 2] {
        let high = if words.element().is_signed() { Element::I16 } else { Element::U16 };
        [(Element::U16, false), (high, true)].map(|(element, is_high)| match words.is_uniform() {
            true => {
                let half = self.shr(self.lane(words, 0.into())[0], 16 * i32::from(is_high));
                Vector::splat(words.ty.with_element(element), self.wrap(half, element))
            }
            false => words.cast(element).every_second(2, is_high),
        })
    }

    /// The low 32 bits of each product.
    fn multiply_words(&self, a: &Vector, b: &Vector) -> Vector {
        let (a, b) = if a.is_uniform() { (b, a) } else { (a, b) };
        let factors = Factors { shape: Shape::Lanes, a: a.clone(), b: b.clone(), subtract: false };
        if let Some(products) = self.low_words(&factors) {
            return self.truncated(&products, a.element(), 0.into());
        }
        let ([a0, a1], [b0, b1]) = (self.half_words(a), self.half_words(b));
        let mut cross = self.multiply_lanes(Element::I32, None, &a1, &b0);
        if !b1.is_zero() {
            cross = self.multiply_lanes(Element::I32, Some(&cross), &a0, &b1);
        }
        let cross =
            self.widened(&self.truncated(&cross, Element::I16, 0.into()), Element::I32, 16.into());
        self.multiply_lanes(Element::I32, Some(&cross), &a0, &b0).cast(a.element())
    }

    fn shifted(&self, a: &Vector, by: Word, is_left: bool) -> Option<Vector> {
        let wide = match a.element().bits() {
            64 => return None,
            32 => Element::I64,
            _ => Element::I32,
        };
        let [left, right] = if is_left { [by, 0.into()] } else { [0.into(), by] };
        Some(self.truncated(&self.widened(a, wide, left), a.element(), right))
    }

    pub(super) fn converted_to(&self, a: &Vector, to: Element) -> Option<Vector> {
        let (from, ty) = (a.element(), a.ty.with_element(to));
        Some(match (from, to) {
            _ if from == to => a.clone(),
            _ if a.is_uniform() && to != Element::I64 => {
                Vector::splat(ty, self.convert_lane(from, to, self.lane(a, 0.into()))[0])
            }
            (Element::Bf16, _) => self.widened(a, to, 0.into()),
            (_, Element::Bf16) => self.shortened(a),
            (Element::F32, _) => self.floats_to_integers(a, to)?,
            (_, Element::F32) => self.integers_to_floats(a)?,
            _ => match (from.bits(), to.bits()) {
                (from, to) if from == to => a.cast(ty.element),
                (8, 16) => self.unpacked(a).cast(to),
                (16, 8) => a.cast(to).every_second(1, false),
                (_, 64) => self.widened(a, to, 0.into()),
                (..32, 32) => self.widened(a, Element::I32, 0.into()).cast(to),
                (32, _) => self.truncated(&a.cast(Element::I32), to, 0.into()),
                _ => self.truncated(a, to, 0.into()),
            },
        })
    }

    /// Each half of a word goes into the mantissa of a large float, and only their sum is rounded.
    fn integers_to_floats(&self, words: &Vector) -> Option<Vector> {
        let exact = |half: &Vector, carrier: i128| {
            let half = self.converted_to(half, Element::I32)?;
            let carrier = Vector::filled(half.ty, carrier);
            let sum = self.binary_vector(Binary::Add, &half, &carrier)?.cast(Element::F32);
            Some(self.add_sums(&sum, &carrier.cast(Element::F32), true, false))
        };
        let [low, high] = self.half_words(words);
        Some(self.add_sums(&exact(&low, UNITS)?, &exact(&high, HIGH_UNITS)?, false, false))
    }

    /// The reverse, which rounds to nearest. What is left then tells how to round toward zero.
    fn floats_to_integers(&self, floats: &Vector, to: Element) -> Option<Vector> {
        let ty = floats.ty.with_element(Element::I32);
        let filled = |value| Vector::filled(ty, value);
        let take = |rest: &Vector, carrier| {
            let carrier = filled(carrier).cast(Element::F32);
            let sum = self.add_sums(rest, &carrier, false, false);
            let taken = self.add_sums(&sum, &carrier, true, false);
            (sum.cast(Element::I32), self.add_sums(rest, &taken, true, false))
        };
        let (high, rest) = take(floats, HIGH_UNITS);
        let (low, rest) = take(&rest, UNITS);
        // The carrier has no bits in the low half of its word.
        let high =
            self.widened(&self.truncated(&high, Element::I16, 0.into()), Element::I32, 16.into());
        let low = self.add_sums(&low, &filled(UNITS), true, false);
        let nearest = self.in_vector_registers(&self.add_sums(&high, &low, false, false));
        let (bits, rest) = (floats.cast(Element::I32), rest.cast(Element::I32));
        let is_negative = self.compared(Comparison::Lt, &bits, &filled(0));
        // With the sign of the float taken out, a rest below zero says that it was rounded away.
        let relative = self.binary_vector(
            Binary::Xor,
            &rest,
            &self.binary_vector(Binary::And, &bits, &filled(SIGN.into()))?,
        )?;
        let is_away = self.compared(
            Comparison::Lt,
            &filled(SIGN.into()).cast(Element::U32),
            &relative.cast(Element::U32),
        );
        let back = self.binary_vector(
            Binary::Add,
            &nearest,
            &self.selected(&is_negative, &filled(1), &filled(-1)),
        )?;
        let within = self.selected(&is_away, &back, &nearest);
        let (least, greatest) = to.range();
        let [lowest, highest] =
            [-(-least as f32), greatest as f32].map(|it| filled(it.to_bits().into()));
        let is_low =
            self.compared(Comparison::Le, &lowest.cast(Element::U32), &bits.cast(Element::U32));
        let within = self.selected(&is_low, &filled(least), &within);
        Some(
            self.selected(
                &self.compared(Comparison::Le, &highest, &bits),
                &filled(greatest),
                &within,
            )
            .cast(to),
        )
    }
}
