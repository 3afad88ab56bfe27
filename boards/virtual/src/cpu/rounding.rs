//! Shifting right with rounding, and narrowing with saturation.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Down,
    Up,
    TowardZero,
    AwayFromZero,
    ToEven,
    ToOdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    Always(Direction),
    /// To the nearest, and in this direction from half-way.
    Nearest(Direction),
}

impl Rounding {
    pub(super) const FLOOR: Self = Self::Always(Direction::Down);

    pub(super) const NEAREST: Self = Self::Nearest(Direction::ToEven);

    /// Divides by two to the power of `shift`, which may be negative.
    #[inline]
    pub(super) fn shift(self, value: i128, shift: i32) -> i128 {
        if shift <= 0 {
            return value << -shift;
        }
        self.shift_exactly(value, shift as u32)
    }
}

/// Defines a right shift with rounding. It has no branch, so that a loop over lanes vectorises.
macro_rules! shift_right {
    ($($(#[$doc:meta])* $name:ident: $lane:ty;)*) => {
        impl Rounding {$(
            $(#[$doc])*
            #[inline(always)]
            pub(super) fn $name(self, value: $lane, shift: u32) -> $lane {
                use Direction::{AwayFromZero, ToEven, ToOdd, TowardZero, Up};
                let (Self::Always(direction) | Self::Nearest(direction)) = self;
                let (floor, mask) = (value >> shift, (1 << shift) - 1);
                let goes_up = <$lane>::from(matches!(direction, Up | AwayFromZero | ToOdd))
                    ^ <$lane>::from(matches!(direction, TowardZero | AwayFromZero) & (value < 0))
                    ^ <$lane>::from(matches!(direction, ToEven | ToOdd)) & floor;
                // What carries into the result from a remainder that is to be rounded up.
                let bias = match self {
                    Self::Always(_) => mask & -goes_up,
                    Self::Nearest(_) => (mask >> 1) + (goes_up & mask),
                };
                floor + (((value & mask) + bias) >> shift)
            }
        )*}
    };
}

shift_right! {
    /// Divides by two to the power of `shift`, which is at most 30.
    shift_word: i32;
    /// The same, up to 62.
    shift_long: i64;
    /// The same, up to 126.
    shift_exactly: i128;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Saturation {
    /// The low bits are kept.
    None,
    Full,
    /// The most negative value is left out.
    Symmetric,
}

impl Saturation {
    /// What to clamp to before the low `bits` are kept.
    #[inline]
    pub(super) fn limits(self, bits: u32, signed: bool) -> (i128, i128) {
        let half = 1 << (bits - 1);
        match (self, signed) {
            (Self::None, _) => (i128::MIN, i128::MAX),
            (_, false) => (0, 2 * half - 1),
            (Self::Full, true) => (-half, half - 1),
            (Self::Symmetric, true) => (1 - half, half - 1),
        }
    }

    /// The same, for values of 64 bits and results of at most 32.
    #[inline(always)]
    pub(super) fn long_limits(self, bits: u32, signed: bool) -> (i64, i64) {
        match self {
            Self::None => (i64::MIN, i64::MAX),
            Self::Full | Self::Symmetric => {
                let (min, max) = self.limits(bits, signed);
                (min as i64, max as i64)
            }
        }
    }
}
