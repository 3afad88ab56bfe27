//! Single precision on the integer unit, without branches. It rounds to nearest even, and takes
//! subnormals as zero.

use aie_kernel::ir::Comparison;

use super::Goal;
use super::emitter::{Emitter, RESULT, private};
use super::word::Word;
use crate::machine::{Arg, Function, Inst, Kind, Routine};
use crate::target::{Class, Target};

pub(super) const SIGN: i32 = i32::MIN;
const INFINITY: i32 = 0x7F80_0000;
const NAN: i32 = 0x7FC0_0000;
const HIDDEN_BIT: i32 = 1 << 23;

/// The code of `routine`.
pub(crate) fn routine(routine: Routine, target: &'static Target) -> Function {
    let emitter = Emitter::new(target, Goal::Speed);
    let [a, b, result] = [0, 1, 0].map(|it| emitter.reg(Class::Operand(it)));
    emitter.push(Inst::of(Kind::Caller).writes("a", a).writes("b", b));
    let [a, b] =
        [a, b].map(|it| emitter.word(emitter.fresh(Class::Word, vec![Inst::copy(RESULT, it)])));
    let value = match routine {
        Routine::FloatAdd => emitter.float_add(a, b),
        Routine::FloatMul => emitter.float_mul(a, b, false),
        Routine::FloatDiv => emitter.float_div(a, b),
    };
    emitter.push(Inst::copy(result, emitter.in_register(value)));
    emitter.push(Inst::of(Kind::Caller).reads("a", result));
    emitter.finish()
}

impl Emitter {
    fn call(&self, routine: Routine, a: Word, b: Word) -> Word {
        let [first, second] = [0, 1].map(|it| private(Class::Operand(it)));
        let call = Inst { kind: Kind::Call, ..Inst::new(self.description.call) };
        let code = vec![
            Inst::copy(first, self.in_register(a)),
            Inst::copy(second, self.in_register(b)),
            call.reads("t", Arg::Routine(routine)).updates("a", first).reads("b", second),
            Inst::copy(RESULT, first),
        ];
        self.word(self.value(Class::Word, code))
    }

    fn exponent(&self, float: Word) -> Word {
        self.shr(self.shift(float, 1), 24)
    }

    fn mantissa(&self, float: Word) -> Word {
        self.or(self.and(float, HIDDEN_BIT - 1), HIDDEN_BIT)
    }

    /// The magnitude with this biased exponent, whose mantissa starts at the top bit of `bits`.
    fn rounded(&self, exponent: Word, bits: Word) -> Word {
        let kept = self.shr(bits, 8);
        let carry = self.shr(self.add(self.and(bits, 0xFF), self.and(kept, 1).plus(0x7F)), 8);
        self.add(self.shift(self.add(exponent, -1), 23), self.add(kept, carry))
    }

    /// As [`Self::rounded`] for an exponent that may be out of range, with the sign of `signed`.
    fn packed(
        &self,
        signed: Word,
        exponent: Word,
        bits: Word,
        [is_zero, is_infinite]: [Word; 2],
    ) -> Word {
        let finite =
            self.select(self.or(is_zero, self.lt(exponent, 1)), 0, self.rounded(exponent, bits));
        let magnitude = self.select(self.or(is_infinite, self.lt(254, exponent)), INFINITY, finite);
        self.or(magnitude, self.and(signed, SIGN))
    }

    pub(super) fn float_add(&self, a: Word, b: Word) -> Word {
        if a.known() == Some(0) {
            return b;
        }
        if self.goal == Goal::Size {
            return self.call(Routine::FloatAdd, a, b);
        }
        let is_swapped = self.ltu(self.shift(a, 1), self.shift(b, 1));
        let (large, difference) = (self.select(is_swapped, b, a), self.xor(a, b));
        let small = self.xor(large, difference);
        let [high, low] = [large, small].map(|it| self.exponent(it));
        let [first, second] = [large, small].map(|it| self.shift(self.mantissa(it), 6));
        let gap = self.sub(high, low);
        let is_negligible = self.or(self.eq(low, 0), self.lt(30, gap));
        let gap = self.and(gap, 31);
        let aligned = self.shr(second, gap);
        let aligned = self.or(aligned, self.ne(self.shift(aligned, gap), second));
        let sum = self.add(first, self.with_sign(aligned, self.sar(difference, 31)));
        let (zeros, bits) = self.normalise(sum);
        let exponent = self.sub(high.plus(2), zeros);
        let (is_zero, is_special) = (self.eq(sum, 0), self.eq(high, 255));
        let result = self.packed(large, exponent, bits, [is_zero, 0.into()]);
        // Opposite infinities give NaN.
        let kept = self.or(large, self.shift(self.and(is_zero, self.eq(low, 255)), 22));
        self.select(self.or(is_negligible, is_special), kept, result)
    }

    /// Packs a product or a quotient, whose mantissa starts at the top bit of `bits` or the next.
    fn scaled_result(
        &self,
        operands: [Word; 2],
        exponent: Word,
        bits: Word,
        specials: [Word; 2],
    ) -> Word {
        let (signed, zeros) = (self.xor(operands[0], operands[1]), self.ge(bits, 0));
        let result =
            self.packed(signed, self.sub(exponent, zeros), self.shift(bits, zeros), specials);
        // What is both zero and infinite is not a number.
        let has_nan = self.or(self.is_nan(operands[0]), self.is_nan(operands[1]));
        self.select(self.or(self.and(specials[0], specials[1]), has_nan), NAN, result)
    }

    /// If `are_short`, both factors are bf16 and their product is exact.
    pub(super) fn float_mul(&self, a: Word, b: Word, are_short: bool) -> Word {
        if self.goal == Goal::Size {
            return self.call(Routine::FloatMul, a, b);
        }
        let ([left, right], [x, y]) =
            ([a, b].map(|it| self.exponent(it)), [a, b].map(|it| self.mantissa(it)));
        let bits = if are_short {
            self.mul(self.shr(x, 8), self.shr(y, 8))
        } else {
            let [[x0, x1], [y0, y1]] = [x, y].map(|it| [self.and(it, 0xFFF), self.shr(it, 12)]);
            let low = self.mul(x0, y0);
            let middle = self.add(self.add(self.mul(x1, y0), self.mul(x0, y1)), self.shr(low, 12));
            let is_inexact = self.ne(self.or(self.and(middle, 15), self.and(low, 0xFFF)), 0);
            self.or(self.add(self.shift(self.mul(x1, y1), 8), self.shr(middle, 4)), is_inexact)
        };
        let specials = [0, 255].map(|it| self.or(self.eq(left, it), self.eq(right, it)));
        self.scaled_result([a, b], self.add(left, right).plus(-126), bits, specials)
    }

    pub(super) fn float_div(&self, a: Word, b: Word) -> Word {
        if self.goal == Goal::Size {
            return self.call(Routine::FloatDiv, a, b);
        }
        let [left, right] = [a, b].map(|it| self.exponent(it));
        let divisor = self.shift(self.mantissa(b), 1);
        let [quotient, rest] = self.long_division([0.into(), self.mantissa(a)], divisor, 27);
        let bits = self.or(self.shift(quotient, 5), self.ne(rest, 0));
        let specials = [0, 255].map(|it| self.or(self.eq(left, it), self.eq(right, 255 - it)));
        self.scaled_result([a, b], self.sub(left, right).plus(127), bits, specials)
    }

    pub(super) fn compare_floats(&self, comparison: Comparison, floats: [Word; 2]) -> Word {
        // Signed integers in the order of the floats, which are 0 for both zeros.
        let [a, b] = floats.map(|it| self.with_sign(self.and(it, !SIGN), self.sar(it, 31)));
        // Where `a` is at most `b`, this tells that neither is NaN.
        let are_numbers = self.and(self.ge(a, -INFINITY), self.ge(INFINITY, b));
        match comparison {
            Comparison::Eq => self.and(self.eq(a, b), are_numbers),
            Comparison::Ne => self.eq(self.and(self.eq(a, b), are_numbers), 0),
            Comparison::Lt => self.and(self.lt(a, b), are_numbers),
            Comparison::Le => self.and(self.ge(b, a), are_numbers),
        }
    }

    pub(super) fn integer_to_float(&self, word: Word, is_signed: bool) -> Word {
        let (zeros, bits) = self.normalise(if is_signed { self.abs(word) } else { word });
        let magnitude = self.select(word, self.rounded(self.sub(127 + 31, zeros), bits), 0);
        if is_signed { self.or(magnitude, self.and(word, SIGN)) } else { magnitude }
    }

    /// As Rust's `as`: toward zero, saturating, and 0 for NaN.
    pub(super) fn float_to_integer(&self, float: Word, is_signed: bool) -> Word {
        let (power, sign) = (self.add(self.exponent(float), -127), self.sar(float, 31));
        let magnitude =
            self.shr(self.shift(self.mantissa(float), 8), self.and(self.sub(31, power), 31));
        let result = match is_signed {
            true => self.select(
                self.lt(30, power),
                self.xor(sign, i32::MAX),
                self.with_sign(magnitude, sign),
            ),
            false => self.select(sign, 0, self.select(self.lt(31, power), -1, magnitude)),
        };
        self.select(self.or(self.lt(power, 0), self.is_nan(float)), 0, result)
    }

    pub(super) fn is_nan(&self, float: Word) -> Word {
        self.lt(INFINITY, self.and(float, !SIGN))
    }

    pub(super) fn float_to_short(&self, float: Word) -> Word {
        let top = self.shr(float, 16);
        let rounded = self.shr(self.add(float, self.and(top, 1).plus(0x7FFF)), 16);
        self.select(self.is_nan(float), self.or(top, 0x40), rounded)
    }
}
