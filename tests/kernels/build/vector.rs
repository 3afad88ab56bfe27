//! Expressions that give a vector. All have the kernel's one length.

use crate::{TYPES, Writer};

impl Writer {
    pub(crate) fn vector_type(&mut self) -> &'static str {
        let at = self.below(self.vectors.len());
        self.vectors[at]
    }

    /// A number that comes from a vector.
    pub(crate) fn lane(&mut self, depth: u32) -> String {
        let ty = self.vector_type();
        match self.below(2) {
            0 => format!("w_{ty}[{}]", self.index(self.lanes)),
            _ => format!("{}.reduce_{}()", self.vector(ty, depth), self.word("sum min max")),
        }
    }

    pub(crate) fn mask(&mut self, depth: u32) -> String {
        let (ty, test) = (self.vector_type(), self.word("eq ne lt le gt ge"));
        let mask = format!("{}.simd_{test}({})", self.vector(ty, depth), self.operand(ty, 0));
        match self.below(6) {
            0 => format!("(!{mask})"),
            1 => format!("({mask} {} {})", self.word("& | ^"), self.mask(0)),
            _ => mask,
        }
    }

    /// Where a vector lies in `x` or `y`.
    pub(crate) fn start(&mut self) -> String {
        let room = 80 - self.lanes;
        match self.below(3) {
            0 => self.index(room + 1),
            _ => format!("8 * {}", self.index(room / 8 + 1)),
        }
    }

    /// A vector, or a scalar that stands for one.
    fn operand(&mut self, ty: &str, depth: u32) -> String {
        if self.below(4) == 0 { self.number(ty, 0) } else { self.vector(ty, depth) }
    }

    /// Whole numbers from -8 to 7, whose sums and products are exact.
    fn floats(&mut self, ty: &str, depth: u32) -> String {
        format!("({} >> 4).cast::<{ty}>()", self.vector("i8", depth))
    }

    fn float_result(&mut self, depth: u32) -> String {
        let ty = self.word("bf16 f32");
        let (a, b) = (self.floats(ty, depth), self.floats(ty, 0));
        match self.below(4) {
            0 => format!("{a}.{}({b}).abs()", self.word("min max")),
            1 if ty == "bf16" => format!("{}.mac({a}, {b})", self.floats("f32", 0)),
            2 => format!("{a}.simd_lt({b}).select(-{a}, {b})"),
            _ => format!("({a} {} {b})", self.word("+ - *")),
        }
    }

    /// An accumulator that has taken a product.
    fn sums(&mut self, depth: u32) -> String {
        let (lanes, sum) = (self.lanes, self.word("i32 i64"));
        let factors = &TYPES[..if sum == "i32" { 4 } else { 6 }];
        let (left, right) = (self.pick(factors), self.pick(factors));
        let (a, b) = (self.vector(left, depth), self.vector(right, 0));
        let start = match self.below(2) {
            0 => format!("Vector::<{sum}, {lanes}>::zero()"),
            _ => format!("{}.cast::<{sum}>()", self.vector("i32", 0)),
        };
        match self.below(5) {
            0 => format!("{a}.widening_mul({})", self.operand(left, 0)),
            1 => {
                let (next, taps) = (self.vector(left, 0), self.word("2 4 8"));
                let samples = format!("{a}.concat::<{}>({next})", 2 * lanes);
                format!("{start}.mac_sliding({samples}, {b}.part::<{taps}>(0))")
            }
            2 => {
                // With a square on the right, the result has the shape of `a`.
                let squares = Vec::from_iter([4, 16, 64].into_iter().filter(|&it| it <= lanes));
                format!("{start}.mac_matrix({a}, {b}.part::<{}>(0))", self.pick(&squares))
            }
            _ => format!("{start}.{}({a}, {b})", self.word("mac msc")),
        }
    }

    fn rearranged(&mut self, ty: &str, a: String) -> String {
        let (lanes, b) = (self.lanes, self.vector(ty, 0));
        let by = self.below(lanes + 1);
        match self.below(6) {
            0 => format!("{a}.slide({b}, {by})"),
            1 => format!("{a}.concat::<{}>({b}).part::<{lanes}>({by})", 2 * lanes),
            2 => format!("{a}.{}({b}).{}", self.word("interleave deinterleave"), self.below(2)),
            3 => format!("{a}.transpose({}, 2)", self.word("2 4")),
            4 if lanes <= 16 => format!("{a}.reversed()"),
            _ => {
                let bytes = lanes * ty[1..].parse::<usize>().expect("a width") / 8;
                format!("({a}.bitcast::<u16, {}>() + 129).bitcast::<{ty}, {lanes}>()", bytes / 2)
            }
        }
    }

    pub(crate) fn vector(&mut self, ty: &str, depth: u32) -> String {
        let (lanes, other) = (self.lanes, self.vector_type());
        let Some(less) = depth.checked_sub(1) else {
            return match self.below(6) {
                0 => {
                    format!("{}.load::<{lanes}>({}).cast::<{ty}>()", self.word("x y"), self.start())
                }
                1 => format!("Vector::<{ty}, {lanes}>::splat(v_{ty})"),
                _ if self.vectors.contains(&ty) => format!("w_{ty}"),
                _ => format!("w_{other}.cast::<{ty}>()"),
            };
        };
        let (a, b) = (self.vector(ty, less), self.operand(ty, less));
        match self.below(12) {
            0 | 1 => format!("({a} {} {b})", self.word("+ - * & | ^")),
            2 => format!("{a}.{}({b})", self.word("min max saturating_add saturating_sub")),
            3 => format!("({a} {} {})", self.word("<< >>"), self.number("u32", 0)),
            4 => format!("({}{a}){}", self.word("- !"), self.word(" .abs()")),
            5 => format!("{}.select::<{ty}>({a}, {b})", self.mask(less)),
            6 => format!("{}.cast::<{ty}>()", self.vector(other, less)),
            7 => format!("{}.cast::<{ty}>()", self.float_result(less)),
            8 | 9 => {
                let (sums, how) = (self.sums(less), self.word("_ _round_ _round_even_"));
                format!("{sums}.shift{how}saturate::<{ty}>({} % 32)", self.number("u32", 0))
            }
            _ => self.rearranged(ty, a),
        }
    }
}
