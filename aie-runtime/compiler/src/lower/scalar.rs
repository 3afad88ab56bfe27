//! The operations of the IR on one lane, in scalar registers.
//!
//! An integer is extended to its word by its own sign, and a `Bool` is 0 or 1. A float is its bits.

use aie_kernel::ir::{Binary, Comparison, Element, Rounding, Unary, lane};

use super::emitter::{Address, Emitter};
use super::float::SIGN;
use super::integer::Wide;
use super::word::Word;

/// Only an `I64` has a second word that is not 0.
pub(super) type Lane = Wide;

pub(super) fn one_word(word: Word) -> Lane {
    [word, 0.into()]
}

pub(super) fn constant_lane(element: Element, bits: u64) -> Lane {
    let value = lane::integer(element, bits);
    [value as i32, if element == Element::I64 { (value >> 32) as i32 } else { 0 }].map(Word::from)
}

/// How many registers an index may be the sum of, before it is worked out.
const SYMBOLIC_TERMS: usize = 5;

impl Emitter {
    pub(super) fn load_lane(&self, address: Address, element: Element) -> Lane {
        match element {
            Element::I64 => [0, 4].map(|at| self.load_word(address.plus(at), 4, false)),
            _ => one_word(self.load_word(address, element.bytes(), element.is_signed())),
        }
    }

    pub(super) fn store_lane(&self, address: Address, element: Element, [low, high]: Lane) {
        self.store_word(address, element.bytes().min(4), low);
        if element == Element::I64 {
            self.store_word(address.plus(4), 4, high);
        }
    }

    pub(super) fn wrap(&self, word: Word, element: Element) -> Word {
        self.extend(word, element.bits(), element.is_signed())
    }

    pub(super) fn as_float(&self, word: Word, element: Element) -> Word {
        self.shift(word, 32 - element.bits() as i32)
    }

    pub(super) fn unary_lane(&self, op: Unary, element: Element, a: Lane) -> Lane {
        let sign = 1u32.wrapping_shl(element.bits() - 1) as i32;
        match (op, element) {
            (Unary::Neg, Element::I64) => self.sub_wide([0.into(); 2], a),
            (Unary::Abs, Element::I64) => {
                let sign = self.sar(a[1], 31);
                self.sub_wide(a.map(|it| self.xor(it, sign)), [sign; 2])
            }
            (_, Element::I64) => a.map(|it| self.xor(it, -1)),
            (Unary::Neg, _) if element.is_float() => one_word(self.xor(a[0], sign)),
            (Unary::Abs, _) if element.is_float() => one_word(self.and(a[0], !sign)),
            (Unary::Neg, _) => one_word(self.wrap(self.sub(0, a[0]), element)),
            (Unary::Abs, _) => one_word(self.wrap(self.abs(a[0]), element)),
            (Unary::Not, _) if element.is_signed() => one_word(self.xor(a[0], -1)),
            (Unary::Not, _) => one_word(self.xor(a[0], element.range().1 as i32)),
            (Unary::LeadingZeros, _) => one_word(self.leading_zeros(a[0])),
        }
    }

    pub(super) fn binary_lane(&self, op: Binary, element: Element, a: Lane, b: Lane) -> Lane {
        match op {
            Binary::And => [0, 1].map(|it| self.and(a[it], b[it])),
            Binary::Or => [0, 1].map(|it| self.or(a[it], b[it])),
            Binary::Xor => [0, 1].map(|it| self.xor(a[it], b[it])),
            Binary::Min | Binary::Max => {
                let [low, high] = if op == Binary::Min { [a, b] } else { [b, a] };
                let mut is_first = self.compare_lanes(Comparison::Lt, element, low[0], high[0]);
                if element.is_float() {
                    is_first = self.or(is_first, self.is_nan(self.as_float(b[0], element)));
                }
                self.select_wide(is_first, a, b)
            }
            Binary::Add if element == Element::I64 => self.add_wide(a, b),
            Binary::Sub if element == Element::I64 => self.sub_wide(a, b),
            _ if element == Element::I64 => self.shift_wide(a, b[0], op == Binary::Shl),
            _ if element.is_float() => one_word(self.float_binary(op, element, a[0], b[0])),
            _ => one_word(self.integer_binary(op, element, a[0], b[0])),
        }
    }

    fn float_binary(&self, op: Binary, element: Element, a: Word, b: Word) -> Word {
        let [a, b] = [a, b].map(|it| self.as_float(it, element));
        let result = match op {
            Binary::Add => self.float_add(a, b),
            Binary::Sub => self.float_add(a, self.xor(b, SIGN)),
            Binary::Mul => self.float_mul(a, b, element == Element::Bf16),
            _ => self.float_div(a, b),
        };
        if element == Element::Bf16 { self.float_to_short(result) } else { result }
    }

    fn integer_binary(&self, op: Binary, element: Element, a: Word, b: Word) -> Word {
        let result = match (op, a.known(), b.known()) {
            (Binary::Add, ..) => self.sum(a, b),
            (Binary::Sub, ..) => self.sum(a, self.scaled(b, -1)),
            (Binary::Mul, Some(by), _) => self.scaled(b, by),
            (Binary::Mul, _, Some(by)) => self.scaled(a, by),
            (Binary::Mul, ..) => self.mul(a, b),
            (Binary::Shl, _, Some(by)) => self.scaled(a, 1i32.wrapping_shl(by as u32)),
            (Binary::Shl, ..) => self.shift(a, b),
            (Binary::Shr, ..) if element.is_signed() => return self.sar(a, b),
            (Binary::Shr, ..) => return self.shr(a, b),
            _ => self.divide(a, b, element.is_signed())[usize::from(op == Binary::Rem)],
        };
        // An index stays a sum. Data does not, since all its terms would stay in registers.
        let is_index = element == Element::U32 && self.terms_of(result).len() <= SYMBOLIC_TERMS;
        if is_index { result } else { self.wrap(self.settled(result), element) }
    }

    pub(super) fn compare_lanes(
        &self,
        comparison: Comparison,
        element: Element,
        a: Word,
        b: Word,
    ) -> Word {
        if element.is_float() {
            return self.compare_floats(comparison, [a, b].map(|it| self.as_float(it, element)));
        }
        match (comparison, element == Element::U32) {
            (Comparison::Eq, _) => self.eq(a, b),
            (Comparison::Ne, _) => self.ne(a, b),
            (Comparison::Lt, true) => self.ltu(a, b),
            (Comparison::Lt, false) => self.lt(a, b),
            (Comparison::Le, true) => self.geu(b, a),
            (Comparison::Le, false) => self.ge(b, a),
        }
    }

    pub(super) fn convert_lane(&self, from: Element, to: Element, a: Lane) -> Lane {
        let is_within = |(low, high): (i128, i128)| low <= from.range().0 && from.range().1 <= high;
        match (from, to) {
            _ if from == to => a,
            (Element::Bf16, _) => one_word(self.as_float(a[0], from)),
            (_, Element::Bf16) => one_word(self.float_to_short(a[0])),
            (Element::F32, _) => one_word(self.float_to_integer(a[0], to.is_signed())),
            (_, Element::F32) => one_word(self.integer_to_float(a[0], from.is_signed())),
            (_, Element::I64) => self.widen(a[0], from.is_signed()),
            _ if is_within(to.range()) => a,
            _ => one_word(self.wrap(a[0], to)),
        }
    }

    /// Shifts right, rounds and saturates.
    pub(super) fn narrow_lane(
        &self,
        from: Element,
        to: Element,
        a: Lane,
        shift: Word,
        rounding: Rounding,
    ) -> Word {
        let mut value = match from {
            Element::I64 => self.sar_wide(a, shift),
            _ => one_word(self.sar(a[0], shift)),
        };
        if rounding != Rounding::Down && shift.known() != Some(0) {
            // The bits that are dropped, at the top of a word.
            let dropped = self.shift(self.shift(a[0], 1), self.sub(31, shift));
            let carry = match rounding {
                Rounding::HalfUp => self.shr(dropped, 31),
                _ => self.ltu(SIGN, self.or(dropped, self.and(value[0], 1))),
            };
            value = self.binary_lane(Binary::Add, from, value, one_word(carry));
        }
        let (least, greatest) = to.range();
        let [low, high] = if from == Element::I64 { value } else { self.widen(value[0], true) };
        let kept = self.wrap(low, to);
        let fits = match from {
            Element::I64 => {
                self.and(self.eq(kept, low), self.eq(high, self.widen(kept, to.is_signed())[1]))
            }
            _ if to == Element::U32 => self.ge(low, 0),
            _ => self.eq(kept, low),
        };
        self.select(fits, low, self.select(self.lt(high, 0), least as i32, greatest as i32))
    }

    /// `sum` plus or minus `a` times `b`. `types` are those of the three.
    pub(super) fn multiply_add_lane(
        &self,
        types: [Element; 3],
        sum: Lane,
        [a, b]: [Word; 2],
        subtract: bool,
    ) -> Lane {
        let [result, left, right] = types;
        let product = match result {
            Element::F32 => {
                one_word(self.float_mul(self.as_float(a, left), self.as_float(b, right), true))
            }
            Element::I64 if left.bits().max(right.bits()) == 32 => {
                self.widening_mul([a, b], [left.is_signed(), right.is_signed()])
            }
            Element::I64 => self.widen(self.mul(a, b), left.is_signed() || right.is_signed()),
            _ => one_word(self.mul(a, b)),
        };
        self.binary_lane(if subtract { Binary::Sub } else { Binary::Add }, result, sum, product)
    }
}
