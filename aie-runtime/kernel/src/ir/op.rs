//! The operations that define values.

use super::{BufferId, Value};

/// What a value is. Unless it says otherwise an operation works lane by lane, on scalars and
/// vectors alike, and its operands have the type of its result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// The bits of each lane, extended with zeros.
    Constant(Vec<u64>),
    /// Consecutive elements of a buffer.
    Load(Access),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// Gives `Bool` lanes. The operands are numbers of one type, other than `I64`.
    Compare(Comparison, Value, Value),
    /// `then` where `condition` is true. That is a scalar `Bool`, or has as many lanes.
    Select {
        condition: Value,
        then: Value,
        otherwise: Value,
    },
    /// Rust's `as`, between integers, between floats, or between `F32` and an integer of 32 bits.
    /// A scalar `Bool` also converts to an integer.
    Convert(Value),
    /// The same little-endian bytes as another type. Neither is `Bool`, and a scalar stays one.
    Bitcast(Value),
    /// A scalar number in every lane.
    Splat(Value),
    /// One lane of a vector of numbers. `lane` is a `U32` that is promised to be in range.
    Extract {
        vector: Value,
        lane: Value,
    },
    /// A vector of numbers with one lane replaced.
    Insert {
        vector: Value,
        lane: Value,
        scalar: Value,
    },
    /// The lanes of two vectors of numbers of one type, end to end.
    Concat(Value, Value),
    /// As many lanes of a vector of numbers as the result has, which is at least two, from lane
    /// `start` on. A slice of a `Concat` is the hardware's `vshift`.
    Slice {
        vector: Value,
        start: u32,
    },
    /// Reads a vector of numbers as a row-major matrix whose items are `group` lanes each, and
    /// transposes it. Two rows interleave its halves, and two columns undo that.
    Transpose {
        vector: Value,
        rows: u32,
        columns: u32,
        group: u32,
    },
    /// The work of the multiplier.
    Product(Product),
    /// Shifts a vector of `I32` or `I64` right, rounds, and saturates to the result's integers,
    /// which have at most 32 bits. `shift` is a `U32` that is promised to be below 32.
    Narrow {
        vector: Value,
        shift: Value,
        rounding: Rounding,
    },
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Its element is that of the value.
    pub buffer: BufferId,
    /// The first element, as a `U32`. All lanes are promised to lie in the buffer.
    pub index: Value,
    /// A power of two that is promised to divide `index`. With 1, a vector may lie anywhere.
    pub multiple: u32,
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Of any number.
    Neg,
    /// Of a signed integer or a float. The least integer stays as it is.
    Abs,
    /// Of an integer or `Bool`.
    Not,
    /// Of a scalar `U32`. It is 32 for 0.
    LeadingZeros,
}

/// An operation on two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    /// Not of `I64`, nor are `Min` and `Max`.
    Mul,
    /// Only of scalars. Integers round toward zero, and their divisor is promised not to be 0.
    Div,
    /// Only of scalar integers, as `Div`. It has the sign of the dividend.
    Rem,
    Min,
    Max,
    /// Of integers or `Bool`, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// Of integers. The count is a scalar `U32` that is promised to be below their width.
    Shl,
    /// As `Shl`. A signed integer keeps its sign.
    Shr,
}

/// How two numbers are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
}

/// What becomes of the bits that a shift drops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// Toward minus infinity, as `>>`.
    Down,
    /// To nearest, with halves toward plus infinity.
    HalfUp,
    /// To nearest, with halves to even.
    HalfEven,
}

/// `accumulator` plus or minus sums of exact products, as a vector.
///
/// | `a` and `b` | Result |
/// |---|---|
/// | integers of up to 16 bits, of any widths and signs | `I32` or `I64` |
/// | integers of up to 32 bits | `I64` |
/// | `Bf16` | `F32`, summed in any order |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Product {
    pub shape: Shape,
    /// It has the result's type. None is zero.
    pub accumulator: Option<Value>,
    pub a: Value,
    pub b: Value,
    pub subtract: bool,
}

/// Which products are summed into each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Shape {
    /// `a[i] * b[i]`
    Lanes,
    /// An `m` by `k` matrix times a `k` by `n` one. All three are row-major.
    Matrix { m: u32, k: u32, n: u32 },
    /// The sum of `a[i + j] * b[j]` for `j` below `taps`. Both may have lanes to spare.
    Sliding { taps: u32 },
}

impl Shape {
    /// The matrix product whose factors and result have so many lanes, each a power of two.
    pub const fn matrix(a: u32, b: u32, result: u32) -> Option<Self> {
        let k = (a * b / result).isqrt();
        if k == 0 || k > a || k > b || k * k * result != a * b {
            return None;
        }
        Some(Self::Matrix { m: a / k, k, n: b / k })
    }

    /// The lanes of `a` and `b` whose products are summed into `lane`.
    #[inline]
    pub fn terms(self, lane: usize) -> impl Iterator<Item = (usize, usize)> {
        let (count, a, b, step) = match self {
            Self::Lanes => (1, lane, lane, 0),
            Self::Matrix { k, n, .. } => (k, lane / n as usize * k as usize, lane % n as usize, n),
            Self::Sliding { taps } => (taps, lane, 0, 1),
        };
        (0..count as usize).map(move |j| (a + j, b + j * step as usize))
    }
}

impl Op {
    /// Calls `visit` on each operand, which it may replace.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Self::Constant(_) => {}
            Self::Load(Access { index: a, .. })
            | Self::Unary(_, a)
            | Self::Convert(a)
            | Self::Bitcast(a)
            | Self::Splat(a)
            | Self::Slice { vector: a, .. }
            | Self::Transpose { vector: a, .. } => visit(a),
            Self::Binary(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Extract { vector: a, lane: b }
            | Self::Concat(a, b)
            | Self::Narrow { vector: a, shift: b, .. } => [a, b].into_iter().for_each(visit),
            Self::Select { condition: a, then: b, otherwise: c }
            | Self::Insert { vector: a, lane: b, scalar: c } => {
                [a, b, c].into_iter().for_each(visit);
            }
            Self::Product(Product { accumulator, a, b, .. }) => {
                accumulator.iter_mut().chain([a, b]).for_each(visit);
            }
        }
    }

    /// The values that it reads.
    pub fn operands(&self) -> Vec<Value> {
        let mut operands = Vec::new();
        if !matches!(self, Self::Constant(_)) {
            self.clone().visit_operands(|value| operands.push(*value));
        }
        operands
    }
}
