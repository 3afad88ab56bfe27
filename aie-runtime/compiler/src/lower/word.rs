//! Arithmetic on 32-bit words. Sums stay symbolic, so that addresses can be taken apart.

use rustc_hash::FxHashMap as HashMap;

use super::emitter::{Address, Emitter, RESULT};
use crate::machine::{Arg, Inst, Reg};
use crate::target::{Class, DATA_ALIGNMENT};

/// A constant plus multiples of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Word {
    pub(super) constant: i32,
    /// An index into [`Terms`], from 1. There are none at 0.
    terms: usize,
}

#[derive(Default)]
pub(super) struct Terms {
    lists: Vec<Vec<(Reg, i32)>>,
    indices: HashMap<Vec<(Reg, i32)>, usize>,
}

impl From<i32> for Word {
    fn from(constant: i32) -> Self {
        Self { constant, terms: 0 }
    }
}

impl Word {
    pub(super) fn known(self) -> Option<i32> {
        (self.terms == 0).then_some(self.constant)
    }

    pub(super) fn plus(self, constant: i32) -> Self {
        Self { constant: self.constant.wrapping_add(constant), ..self }
    }
}

/// Methods for operations of two words: name, family, whether it commutes, and its value.
macro_rules! operations {
    ($($name:ident $family:literal $commutes:literal |$a:ident, $b:ident| $value:expr;)*) => {$(
        pub(super) fn $name(&self, a: impl Into<Word>, b: impl Into<Word>) -> Word {
            let (a, b) = (a.into(), b.into());
            match a.known().zip(b.known()) {
                Some(($a, $b)) => i32::from($value).into(),
                None => self.operate($family, $commutes, a, b),
            }
        }
    )*};
}

impl Emitter {
    operations! {
        and "and" true |a, b| a & b;
        or "or" true |a, b| a | b;
        xor "xor" true |a, b| a ^ b;
        eq "eq" true |a, b| a == b;
        ne "ne" true |a, b| a != b;
        lt "lt" false |a, b| a < b;
        ge "ge" false |a, b| a >= b;
        ltu "ltu" false |a, b| (a as u32) < b as u32;
        geu "geu" false |a, b| a as u32 >= b as u32;
        shift "lshl" false |a, b| if b < 0 { (a as u32).unbounded_shr(b.unsigned_abs()) as i32 } else { a.unbounded_shl(b as u32) };
        shift_signed "ashl" false |a, b| if b < 0 { a.unbounded_shr(b.unsigned_abs()) } else { a.unbounded_shl(b as u32) };
        multiply "mul" true |a, b| a.wrapping_mul(b);
    }

    fn operate(&self, family: &'static str, commutes: bool, a: Word, b: Word) -> Word {
        let (a, b) = if commutes && a.terms < b.terms { (b, a) } else { (a, b) };
        match (family, b.known()) {
            ("or" | "xor" | "lshl" | "ashl", Some(0)) | ("and", Some(-1)) => a,
            ("and", Some(0)) => b,
            ("lshl" | "ashl", _) if a.known() == Some(0) => a,
            _ => self.word(self.binary(family, self.in_register(a), self.in_register(b).into())),
        }
    }

    fn binary(&self, family: &'static str, a: Reg, b: Arg) -> Reg {
        self.value(
            Class::Word,
            vec![Inst::new(family).writes("d", RESULT).reads("a", a).reads("b", b)],
        )
    }

    pub(super) fn unary(&self, family: &'static str, a: Word) -> Word {
        let inst = Inst::new(family).writes("d", RESULT).reads("a", self.in_register(a));
        self.word(self.value(Class::Word, vec![inst]))
    }

    pub(super) fn terms_of(&self, word: Word) -> Vec<(Reg, i32)> {
        self.terms.borrow().lists.get(word.terms.wrapping_sub(1)).cloned().unwrap_or_default()
    }

    fn with_terms(&self, constant: i32, mut list: Vec<(Reg, i32)>) -> Word {
        list.retain(|&(_, factor)| factor != 0);
        if list.is_empty() {
            return constant.into();
        }
        list.sort_unstable();
        let Terms { lists, indices } = &mut *self.terms.borrow_mut();
        let terms = *indices.entry(list).or_insert_with_key(|list| {
            lists.push(list.clone());
            lists.len()
        });
        Word { constant, terms }
    }

    pub(super) fn word(&self, reg: Reg) -> Word {
        self.with_terms(0, vec![(reg, 1)])
    }

    /// A sum that is not worked out until it is needed.
    pub(super) fn sum(&self, a: Word, b: Word) -> Word {
        if b.terms == 0 {
            return a.plus(b.constant);
        }
        let mut list = self.terms_of(a);
        for (reg, factor) in self.terms_of(b) {
            match list.iter_mut().find(|(it, _)| *it == reg) {
                Some((_, sum)) => *sum = sum.wrapping_add(factor),
                None => list.push((reg, factor)),
            }
        }
        self.with_terms(a.constant.wrapping_add(b.constant), list)
    }

    /// Likewise, a multiple.
    pub(super) fn scaled(&self, a: Word, by: i32) -> Word {
        let list = self.terms_of(a).into_iter().map(|(reg, it)| (reg, it.wrapping_mul(by)));
        self.with_terms(a.constant.wrapping_mul(by), list.collect())
    }

    /// The greatest power of two, up to what matters, that divides all but the constant of `word`.
    pub(super) fn alignment(&self, word: Word) -> u32 {
        1 << self
            .terms_of(word)
            .iter()
            .fold(DATA_ALIGNMENT, |all, it| all | it.1 as u32)
            .trailing_zeros()
    }

    /// Works `word` out now.
    pub(super) fn settled(&self, word: Word) -> Word {
        if word.terms == 0 { word } else { self.word(self.in_register(word)) }
    }

    pub(super) fn add(&self, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        self.settled(self.sum(a.into(), b.into()))
    }

    pub(super) fn sub(&self, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        self.settled(self.sum(a.into(), self.scaled(b.into(), -1)))
    }

    pub(super) fn mul(&self, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        let (a, b) = (a.into(), b.into());
        match (a.known(), b.known()) {
            (Some(by), _) => self.settled(self.scaled(b, by)),
            (_, Some(by)) => self.settled(self.scaled(a, by)),
            _ => self.multiply(a, b),
        }
    }

    /// Shifts right by 0 to 31 bits, and fills with zeros.
    pub(super) fn shr(&self, a: impl Into<Word>, by: impl Into<Word>) -> Word {
        self.shift(a, self.sub(0, by))
    }

    /// The same, keeping the sign.
    pub(super) fn sar(&self, a: impl Into<Word>, by: impl Into<Word>) -> Word {
        self.shift_signed(a, self.sub(0, by))
    }

    /// `then` unless `condition` is zero.
    pub(super) fn select(
        &self,
        condition: Word,
        then: impl Into<Word>,
        otherwise: impl Into<Word>,
    ) -> Word {
        let (then, otherwise) = (then.into(), otherwise.into());
        if condition.known().is_some() || then == otherwise {
            return if condition.constant != 0 { then } else { otherwise };
        }
        let [a, b, c] = [then, otherwise, condition].map(|it| self.in_register(it));
        let inst =
            Inst::new(self.description.select).writes("d", RESULT).reads("a", a).reads("b", b);
        self.word(self.value(Class::Word, vec![inst.reads("c", c)]))
    }

    pub(super) fn constant(&self, class: Class, value: i32) -> Reg {
        let code = self.function().set(RESULT, value);
        let reg = self.value(class, code);
        self.fixed.borrow_mut().insert(reg);
        reg
    }

    /// `word` in a register of `class`.
    pub(super) fn in_class(&self, class: Class, word: Word) -> Reg {
        if let Some(value) = word.known() {
            return self.constant(class, value);
        }
        match self.in_register(word) {
            reg if self.class(reg) == class => reg,
            reg => self.value(class, vec![Inst::copy(RESULT, reg)]),
        }
    }

    pub(super) fn in_register(&self, word: Word) -> Reg {
        /// Every generation adds such constants directly.
        const SMALL: std::ops::Range<i32> = -64..64;
        let mut terms = self.terms_of(word);
        // What changes least often is summed first, so that it can leave the loops.
        terms.sort_by_key(|&(reg, factor)| (self.depth_of(reg), factor < 0));
        let is_small = SMALL.contains(&word.constant) && terms.first().is_some_and(|it| it.1 != -1);
        let mut sum = (!is_small).then(|| self.constant(Class::Word, word.constant));
        for (reg, factor) in terms {
            let (family, factor) = match sum {
                Some(_) if factor < 0 => ("sub", factor.wrapping_neg()),
                _ => ("add", factor),
            };
            let by =
                |family, value| self.binary(family, reg, self.constant(Class::Word, value).into());
            let term = match factor as u32 {
                1 => reg,
                factor if factor.is_power_of_two() => by("lshl", factor.trailing_zeros() as i32),
                _ => by("mul", factor),
            };
            sum = Some(match sum {
                Some(sum) => self.binary(family, sum, term.into()),
                None if word.constant == 0 => term,
                None => self.binary("add", term, Arg::Number(word.constant)),
            });
        }
        sum.unwrap_or_else(|| self.constant(Class::Word, 0))
    }

    /// Loads one, two or four bytes.
    pub(super) fn load_word(&self, address: Address, bytes: u32, is_signed: bool) -> Word {
        let form = if bytes == 4 { 4 } else { 2 * (bytes as usize - 1) + usize::from(!is_signed) };
        let inst = Inst::new(self.description.loads[form]).writes("d", RESULT);
        let class = if bytes == 4 || self.target.registers(Class::Narrow).is_empty() {
            Class::Word
        } else {
            Class::Narrow
        };
        self.word(self.loaded(class, address, vec![self.accessing(inst, address, bytes)]))
    }

    /// The result of `code`, which loads from the buffer of `address`.
    pub(super) fn loaded(&self, class: Class, address: Address, code: Vec<Inst>) -> Reg {
        if address.is_constant { self.value(class, code) } else { self.fresh(class, code) }
    }

    pub(super) fn store_word(&self, address: Address, bytes: u32, word: Word) {
        let inst = Inst::new(self.description.stores[bytes as usize / 2])
            .reads("a", self.in_register(word));
        self.push(self.accessing(inst, address, bytes));
    }
}
