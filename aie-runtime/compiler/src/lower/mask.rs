//! Masks on the vector unit: a bit for each lane, in scalar registers.

use aie_kernel::ir::{Binary, Comparison, Element, Op};

use super::emitter::{Answer, Emitter, Question, RESULT};
use super::registers::{ADD_SIGN, x};
use super::vector::{Form, Val, Vector};
use super::word::Word;
use crate::machine::{Inst, Reg};
use crate::target::{Class, VECTOR_BYTES};

/// The lanes of `element` in one register, and the class of a mask for them.
fn mask_shape(element: Element) -> (u32, Class) {
    (
        VECTOR_BYTES / element.bytes(),
        if element.bits() == 8 { Class::WideMask } else { Class::Mask },
    )
}

impl Emitter {
    pub(super) fn compared(&self, comparison: Comparison, a: &Vector, b: &Vector) -> Vector {
        let mask = |comparison, a: &Vector, b: &Vector| {
            Vector::new(
                a.ty.with_element(Element::Bool),
                Form::Compared(comparison, a.clone(), b.clone()),
            )
        };
        match (comparison, a.element()) {
            (Comparison::Lt | Comparison::Le, Element::Bf16) => mask(comparison, a, b),
            (_, Element::Bf16 | Element::F32) => {
                mask(comparison, &self.float_keys(a), &self.float_keys(b))
            }
            _ => mask(comparison, a, b),
        }
    }

    /// Signed integers in the order of the floats, which are 0 for both zeros.
    fn float_keys(&self, floats: &Vector) -> Vector {
        let bits =
            floats.cast(if floats.element() == Element::F32 { Element::I32 } else { Element::I16 });
        let least = bits.element().range().0;
        if let Some(lanes) = bits.lanes() {
            let key = |&it: &u64| {
                if it & least as u64 == 0 {
                    it
                } else {
                    (least as u64).wrapping_sub(it) & (2 * -least - 1) as u64
                }
            };
            return Vector::new(bits.ty, Form::Constant(lanes.iter().map(key).collect()));
        }
        let negated = self.by_registers(&Vector::filled(bits.ty, least), &bits, |ty| {
            Inst::new(format!("vsub.{}", ty.bits()))
        });
        self.selected(
            &self.compared(Comparison::Lt, &bits, &Vector::filled(bits.ty, 0)),
            &negated,
            &bits,
        )
    }

    /// The mask of the register of `a` that starts at lane `first`. For `Ne` it is that of `Eq`.
    fn comparison(&self, comparison: Comparison, a: &Vector, b: &Vector, first: u32) -> Reg {
        let (element, class) = (a.element(), mask_shape(a.element()).1);
        let [left, right] = [a, b].map(|it| self.window(it, first * element.bytes(), VECTOR_BYTES));
        let ordering = |name: &str, a, b| {
            let inst = match element {
                Element::Bf16 => Inst::new(format!("{name}.bf16")),
                _ => self.signed(element, ADD_SIGN, |ty| format!("{name}.{ty}")),
            };
            inst.reads("a", x(a)).reads("b", x(b))
        };
        let inst = match comparison {
            Comparison::Lt => ordering("vlt", left, right),
            Comparison::Le => ordering("vge", right, left),
            Comparison::Eq | Comparison::Ne => {
                let subtract = Inst::new(format!("vsub.{}", element.bits()));
                let difference =
                    if b.is_zero() { left } else { self.combine(subtract, left, right) };
                Inst::new(format!("veqz.{}", element.bits())).reads("a", x(difference))
            }
        };
        self.value(class, vec![inst.writes("m", RESULT.part(0, self.target.bytes(class)))])
    }

    /// So many bits of `mask`, at most 32, from lane `first` on. Those above are undefined.
    fn mask_bits(&self, mask: &Vector, first: u32, lanes: u32) -> Word {
        let lanes = lanes.min(mask.ty.lanes.saturating_sub(first));
        if let Some(Answer::Words([bits, _])) = self.recall(mask.id, Question::Bits(first, lanes)) {
            return bits;
        }
        let bits = match &mask.form {
            _ if lanes == 0 => 0.into(),
            Form::Constant(bits) => bits[first as usize..][..lanes as usize]
                .iter()
                .rfold(0, |all, &it| all << 1 | it as i32)
                .into(),
            Form::Compared(_, a, _) if lanes > mask_shape(a.element()).0 => {
                let [low, high] = [0, 16].map(|it| self.mask_bits(mask, first + it, 16));
                self.or(self.extend(low, 16, false), self.shift(high, 16))
            }
            Form::Compared(comparison, a, b) => {
                let within = first % mask_shape(a.element()).0;
                let mut reg = self.comparison(*comparison, a, b, first - within);
                if self.class(reg) == Class::WideMask {
                    reg = self
                        .value(Class::Word, vec![Inst::copy(RESULT, reg.part(within / 32 * 4, 4))]);
                }
                self.xor(
                    self.shr(self.word(reg), within as i32 % 32),
                    -i32::from(*comparison == Comparison::Ne),
                )
            }
            Form::Logic(op, operands) => {
                let bits = |at: usize| match &operands[at] {
                    Val::Scalar(condition) => self.sub(0, *condition),
                    Val::Vector(mask) => self.mask_bits(mask, first, lanes),
                };
                match op {
                    Op::Binary(Binary::And, ..) => self.and(bits(0), bits(1)),
                    Op::Binary(Binary::Or, ..) => self.or(bits(0), bits(1)),
                    Op::Binary(..) => self.xor(bits(0), bits(1)),
                    Op::Select { .. } => {
                        self.xor(bits(2), self.and(bits(0), self.xor(bits(1), bits(2))))
                    }
                    _ => self.xor(bits(0), -1),
                }
            }
            Form::Splat(condition) => self.sub(0, *condition),
            _ => {
                let bytes = Vector::new(
                    mask.ty.with_element(Element::U8),
                    Form::Memory(self.in_memory(mask)),
                );
                self.mask_bits(
                    &self.compared(Comparison::Ne, &bytes, &Vector::filled(bytes.ty, 0)),
                    first,
                    lanes,
                )
            }
        };
        self.remember(mask.id, Question::Bits(first, lanes), Answer::Words([bits; 2]));
        bits
    }

    /// The mask for the register of `element` that starts at lane `first`.
    fn mask_register(&self, mask: &Vector, first: u32, element: Element) -> Reg {
        let (lanes, class) = mask_shape(element);
        match &mask.form {
            Form::Compared(comparison, a, b)
                if *comparison != Comparison::Ne && a.element().bits() == element.bits() =>
            {
                self.comparison(*comparison, a, b, first)
            }
            _ if class == Class::Mask => self.in_class(class, self.mask_bits(mask, first, lanes)),
            _ => {
                let half = |at: u32| {
                    Inst::copy(
                        RESULT.part(4 * at, 4),
                        self.in_register(self.mask_bits(mask, first + 32 * at, 32)),
                    )
                };
                self.value(class, vec![half(0), half(1)])
            }
        }
    }

    pub(super) fn selected(&self, mask: &Vector, then: &Vector, otherwise: &Vector) -> Vector {
        let element = then.element();
        let register = |start| {
            let inst = Inst::new(format!("vsel.{}", element.bits()));
            let mask = self.whole(self.mask_register(mask, start / element.bytes(), element));
            let [a, b] = [otherwise, then].map(|it| self.window(it, start, VECTOR_BYTES));
            self.combine(inst.reads("m", mask), a, b)
        };
        let regs = (0..then.bytes()).step_by(VECTOR_BYTES as usize).map(register).collect();
        Vector::new(then.ty, Form::Registers(regs, VECTOR_BYTES))
    }

    /// A byte of 0 or 1 for each lane, as a mask lies in memory.
    pub(super) fn mask_as_bytes(&self, mask: &Vector) -> Vector {
        let ty = mask.ty.with_element(Element::U8);
        self.selected(mask, &Vector::filled(ty, 1), &Vector::filled(ty, 0))
    }
}
