//! The integer arithmetic that a scalar unit lacks: division, and lanes of 64 bits.

use super::emitter::Emitter;
use super::word::Word;

/// The low word and the high one.
pub(super) type Wide = [Word; 2];

impl Emitter {
    /// The low `bits` bits of `word`, extended.
    pub(super) fn extend(&self, word: Word, bits: u32, is_signed: bool) -> Word {
        let (unused, is_direct) =
            (32 - bits as i32, self.description.has_unary_operations && word.known().is_none());
        match (bits, is_signed) {
            (32, _) => word,
            (8, true) if is_direct => self.unary("extend.s8", word),
            (8, false) if is_direct => self.unary("extend.u8", word),
            (16, true) if is_direct => self.unary("extend.s16", word),
            (16, false) if is_direct => self.unary("extend.u16", word),
            (_, true) => self.sar(self.shift(word, unused), unused),
            (_, false) => self.and(word, (u32::MAX >> unused) as i32),
        }
    }

    /// `word`, negated where `sign` is all ones.
    pub(super) fn with_sign(&self, word: Word, sign: Word) -> Word {
        self.sub(self.xor(word, sign), sign)
    }

    pub(super) fn abs(&self, word: Word) -> Word {
        match self.description.has_unary_operations && word.known().is_none() {
            true => self.unary("abs", word),
            false => self.with_sign(word, self.sar(word, 31)),
        }
    }

    pub(super) fn leading_zeros(&self, word: Word) -> Word {
        if self.description.has_unary_operations && word.known().is_none() {
            return self.unary("clz", word);
        }
        let (count, rest) = self.normalise(word);
        self.add(count, self.eq(rest, 0))
    }

    /// How far `word` must go left for its top bit to be set, at most 31, and the word there.
    pub(super) fn normalise(&self, word: Word) -> (Word, Word) {
        if self.description.has_unary_operations {
            let count = self.unary("clz", self.or(word, 1));
            return (count, self.shift(word, count));
        }
        (0..5).rev().fold((0.into(), word), |(count, word), power| {
            let step = self.shift(self.eq(self.shr(word, 32 - (1 << power)), 0), power);
            (self.add(count, step), self.shift(word, step))
        })
    }

    /// Long division: `steps` bits of a quotient, and the remainder. The bits of `low` follow `rest`.
    pub(super) fn long_division(&self, [low, rest]: Wide, divisor: Word, steps: i32) -> Wide {
        let [low, rest] = self.repeat_words(steps, [low, rest], true, &|_, [low, rest]| {
            let doubled = self.or(self.shift(rest, 1), self.shr(low, 31));
            let fits = self.or(self.geu(doubled, divisor), self.shr(rest, 31));
            [
                self.or(self.shift(low, 1), fits),
                self.select(fits, self.sub(doubled, divisor), doubled),
            ]
        });
        [low, rest]
    }

    /// The quotient and the remainder.
    pub(super) fn divide(&self, a: Word, b: Word, is_signed: bool) -> [Word; 2] {
        if is_signed {
            let [quotient, rest] = self.divide(self.abs(a), self.abs(b), false);
            let sign = self.sar(a, 31);
            return [
                self.with_sign(quotient, self.xor(sign, self.sar(b, 31))),
                self.with_sign(rest, sign),
            ];
        }
        let quotient = match b.known().map(|it| it as u32) {
            Some(divisor) if divisor.is_power_of_two() => self.shr(a, divisor.ilog2() as i32),
            // By the reciprocal, after Granlund and Montgomery.
            Some(divisor @ 3..) => {
                let (bits, divisor) = (divisor.ilog2() + 1, u64::from(divisor));
                let reciprocal = (((1 << bits) - divisor) << 32) / divisor + 1;
                let [_, high] = self.widening_mul([a, (reciprocal as i32).into()], [false; 2]);
                self.shr(self.add(high, self.shr(self.sub(a, high), 1)), bits as i32 - 1)
            }
            _ => return self.long_division([a, 0.into()], b, 32),
        };
        [quotient, self.sub(a, self.mul(quotient, b))]
    }

    pub(super) fn widen(&self, word: Word, is_signed: bool) -> Wide {
        [word, if is_signed { self.sar(word, 31) } else { 0.into() }]
    }

    pub(super) fn widening_mul(&self, [a, b]: [Word; 2], are_signed: [bool; 2]) -> Wide {
        let [[a0, a1], [b0, b1]] = [a, b].map(|it| [self.extend(it, 16, false), self.shr(it, 16)]);
        let first = self.add(self.mul(a1, b0), self.shr(self.mul(a0, b0), 16));
        let second = self.add(self.mul(a0, b1), self.extend(first, 16, false));
        let mut high =
            self.add(self.add(self.mul(a1, b1), self.shr(first, 16)), self.shr(second, 16));
        for ((this, other), _) in [(a, b), (b, a)].into_iter().zip(are_signed).filter(|it| it.1) {
            high = self.sub(high, self.and(self.sar(this, 31), other));
        }
        [self.mul(a, b), high]
    }

    pub(super) fn add_wide(&self, a: Wide, b: Wide) -> Wide {
        if a[0].known() == Some(0) {
            return [b[0], self.add(a[1], b[1])];
        }
        let low = self.add(a[0], b[0]);
        [low, self.add(self.add(a[1], b[1]), self.ltu(low, b[0]))]
    }

    pub(super) fn sub_wide(&self, a: Wide, b: Wide) -> Wide {
        [self.sub(a[0], b[0]), self.sub(self.sub(a[1], b[1]), self.ltu(a[0], b[0]))]
    }

    pub(super) fn select_wide(&self, condition: Word, then: Wide, otherwise: Wide) -> Wide {
        [0, 1].map(|it| self.select(condition, then[it], otherwise[it]))
    }

    /// Shifts right by less than 32 bits, keeping the sign.
    pub(super) fn sar_wide(&self, [low, high]: Wide, by: Word) -> Wide {
        // In two steps, since it is not known what a shift by 32 does.
        let crossing = self.shift(self.shift(high, 1), self.sub(31, by));
        [self.or(self.shr(low, by), crossing), self.sar(high, by)]
    }

    /// Shifts by less than 64 bits.
    pub(super) fn shift_wide(&self, [low, high]: Wide, by: Word, is_left: bool) -> Wide {
        let (is_far, by) = (self.and(by, 32), self.and(by, 31));
        if is_left {
            let (moved, crossing) =
                (self.shift(low, by), self.shr(self.shr(low, 1), self.sub(31, by)));
            return self.select_wide(
                is_far,
                [0.into(), moved],
                [moved, self.or(self.shift(high, by), crossing)],
            );
        }
        let near = self.sar_wide([low, high], by);
        self.select_wide(is_far, [near[1], self.sar(high, 31)], near)
    }
}
