//! Expressions that give a number. None overflows, so a debug build gives the same as a core.

use crate::{ARRAYS, TYPES, Writer};

impl Writer {
    /// A `usize` that fits 32 bits.
    pub(crate) fn size(&mut self, depth: u32) -> String {
        if !self.counters.is_empty() && self.below(2) == 0 {
            let at = self.below(self.counters.len());
            return self.counters[at].clone();
        }
        let Some(less) = depth.checked_sub(1) else {
            return format!("(v_{} as u8 as usize)", self.word("u8 i8"));
        };
        match self.below(5) {
            0 => format!("({} as usize)", self.number("u8", less)),
            1 => format!("({} as usize & {})", self.number("i32", less), self.word("3 6 31")),
            2 => format!("({} + {})", self.size(less), self.size(less)),
            3 => format!("({} {} 3)", self.size(less), self.word("* / >> << ^ |")),
            _ => format!("{}.{}(5)", self.size(less), self.word("saturating_sub abs_diff")),
        }
    }

    /// A `usize` below `len`, though now and then it can be `len` itself.
    pub(crate) fn index(&mut self, len: usize) -> String {
        let len = len + usize::from(self.below(40) == 0);
        let (size, last) = (self.size(1), len - 1);
        match self.below(6) {
            0 => format!("({size} % {len})"),
            1 => format!("{size}.min({last})"),
            2 => format!("({size} & {last})"),
            3 => format!("({last} - {size} % {len})"),
            4 => format!("({{ let at = {size}; if at < {len} {{ at }} else {{ 0 }} }})"),
            _ => format!("{}usize", self.below(len)),
        }
    }

    pub(crate) fn item(&mut self, arrays: &[(&str, usize)]) -> String {
        let (array, len) = self.pick(arrays);
        format!("{array}[{}]", self.index(len))
    }

    /// An iterator over `i32`.
    pub(crate) fn items(&mut self) -> String {
        let mut text = match self.below(4) {
            0 => format!("x[{}..16]", self.index(9)),
            1 => format!("many[..{}]", self.index(12)),
            _ => self.word("x few many kept").into(),
        } + ".iter().copied()";
        for _ in 0..self.below(3) {
            text += &match self.below(5) {
                0 => ".rev()".into(),
                1 => format!(".step_by({})", self.word("2 3")),
                2 => format!(".{}({})", self.word("skip take"), self.index(7)),
                3 => ".enumerate().map(|(i, n)| n ^ i as i32)".into(),
                _ => ".zip(&x[3..]).map(|(a, b)| a.wrapping_sub(*b))".into(),
            };
        }
        text + self.pick(&["", "", ".filter(|n| n & 2 == 0)"])
    }

    pub(crate) fn condition(&mut self, depth: u32) -> String {
        let (ty, test) = (self.pick(&TYPES), self.word("< <= > >= !="));
        let simple = format!("{} {test} {}", self.number(ty, depth), self.number(ty, 0));
        match self.below(4) {
            0 => format!("{} {test} {}", self.size(1), self.word("1 4 90")),
            1 => format!("{simple} {} {} & 1 == 0", self.word("&& ||"), self.item(&ARRAYS[..1])),
            2 if !self.vectors.is_empty() => format!("{}.{}()", self.mask(0), self.word("any all")),
            _ => simple,
        }
    }

    /// A float that is a small whole number, so that its sums and products are exact.
    fn float(&mut self, depth: u32) -> String {
        format!("(({} >> 3) as f32)", self.number("i8", depth))
    }

    pub(crate) fn number(&mut self, ty: &str, depth: u32) -> String {
        let Some(less) = depth.checked_sub(1) else {
            return match self.below(8) {
                0 | 1 => format!("v_{ty}"),
                2 | 3 => format!("(v_{} as {ty})", self.pick(&TYPES)),
                4 | 5 => format!("(x[{}] as {ty})", self.below(80)),
                6 => format!("{ty}::{}", self.word("MIN MAX")),
                _ => format!("{}{ty}", self.word("1 16 101")),
            };
        };
        let (a, b, other) = (self.number(ty, less), self.number(ty, less), self.pick(&TYPES));
        match self.below(16) {
            0 | 1 => format!("{a}.wrapping_{}({b})", self.word("add sub mul")),
            2 => format!("{a}.{}({b})", self.word("saturating_add saturating_sub min max")),
            3 => format!("({a} {} {b})", self.word("& | ^")),
            4 => format!("({a} {} {})", self.word("/ % >> <<"), self.word("1 3 4 7")),
            5 => format!("{a}.wrapping_{}({})", self.word("shl shr"), self.number("u32", less)),
            6 => format!("(!{a}){}", self.word(" .wrapping_neg() .rem_euclid(6)")),
            7 => format!("({} as {ty})", self.number(other, less)),
            8 => format!("({} as {ty})", self.item(&ARRAYS)),
            9 => format!("({} as {ty})", self.size(less)),
            10 => format!("(if {} {{ {a} }} else {{ {b} }})", self.condition(less)),
            11 => {
                let byte = self.number("u8", less);
                format!("(match {byte} {{ 0..40 => {a}, 200.. => {b}, _ => 9{ty} }})")
            }
            12 => format!("({a} {} ({b} & 127 | 1))", self.word("/ %")),
            13 if self.below(3) == 0 => {
                let (x, y) = (self.float(less), self.float(0));
                format!("(({x} {} {y}) as {ty})", self.word("+ - *"))
            }
            13 if ty != "i64" => {
                let method = self.word("count_ones leading_zeros trailing_zeros reverse_bits");
                format!("({a}.{method}() as {ty})")
            }
            _ if !self.vectors.is_empty() => format!("({} as {ty})", self.lane(less)),
            _ => format!("{a}.wrapping_add({b})"),
        }
    }
}
