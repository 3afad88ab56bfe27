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

    /// Divides by two to the power of `shift`, which may be negative.
    #[inline]
    pub(super) fn shift(self, value: i128, shift: i32) -> i128 {
        if shift <= 0 {
            return value << -shift;
        }
        let (floor, rest, half) = (value >> shift, value & ((1 << shift) - 1), 1 << (shift - 1));
        let goes_up = |direction| match direction {
            Direction::Down => false,
            Direction::Up => true,
            Direction::TowardZero => value < 0,
            Direction::AwayFromZero => value >= 0,
            Direction::ToEven => floor & 1 == 1,
            Direction::ToOdd => floor & 1 == 0,
        };
        let up = match self {
            Self::Always(direction) => rest != 0 && goes_up(direction),
            Self::Nearest(direction) => rest > half || rest == half && goes_up(direction),
        };
        floor + i128::from(up)
    }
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
}
