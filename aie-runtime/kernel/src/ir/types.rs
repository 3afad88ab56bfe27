//! The types of values.

use std::fmt;

/// The type of a lane. `usize` and `isize` are `U32` and `I32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Element {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    /// Only in vectors, as the wide accumulator.
    I64,
    Bf16,
    F32,
}

impl Element {
    /// Its width.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 | Self::U8 => 8,
            Self::I16 | Self::U16 | Self::Bf16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 => 64,
        }
    }

    /// Its size in memory.
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether it is `Bf16` or `F32`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::Bf16 | Self::F32)
    }

    /// Whether it is an integer, which `Bool` is not.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// Whether it is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and the greatest value of an integer or `Bool`.
    pub const fn range(self) -> (i128, i128) {
        let values = 1 << self.bits();
        if self.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
    }

    /// The name that Rust gives it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
        }
    }
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type {
    /// The type of each lane.
    pub element: Element,
    /// A power of two, up to [`Self::MAX_LANES`]. A scalar has one.
    pub lanes: u32,
}

impl Type {
    /// The most lanes in a vector.
    pub const MAX_LANES: u32 = 128;
    /// A condition.
    pub const BOOL: Self = Self::scalar(Element::Bool);
    /// An index, a count or a shift.
    pub const U32: Self = Self::scalar(Element::U32);

    /// One lane of `element`.
    pub const fn scalar(element: Element) -> Self {
        Self { element, lanes: 1 }
    }

    /// So many lanes of `element`.
    pub const fn vector(element: Element, lanes: u32) -> Self {
        Self { element, lanes }
    }

    /// Whether it has one lane.
    pub const fn is_scalar(self) -> bool {
        self.lanes == 1
    }

    /// Its size in memory.
    pub const fn bytes(self) -> u32 {
        self.element.bytes() * self.lanes
    }

    /// As many lanes, of another element.
    pub const fn with_element(self, element: Element) -> Self {
        Self { element, ..self }
    }

    /// The same element, in another number of lanes.
    pub const fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.element),
            lanes => write!(f, "{}x{lanes}", self.element),
        }
    }
}
