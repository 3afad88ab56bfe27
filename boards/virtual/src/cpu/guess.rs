//! The places where no source says what silicon does, and the model has to choose.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guess {
    AddSubtractMask,
    Approximation,
    BlockFloat,
    BroadcastShuffle,
    CarryPolarity,
    CascadePart,
    ComparisonMask,
    ControlHeader,
    Counter,
    DecrementAndBranch,
    Division,
    EmptyLoop,
    Fifo,
    FloatConversion,
    FloatSum,
    FloatSpecials,
    LaneIndex,
    LaneMoves,
    LeadingBits,
    LongShift,
    LongVectorShift,
    NarrowOffset,
    NibbleOrder,
    PartialShuffle,
    ProductLayout,
    SelectOnZero,
    ShiftMode,
    ShortConstant,
    StatusFlags,
    StorePointerAdd,
    StreamChoice,
    TableRead,
    UpshiftOverflow,
    LockCondition,
    WideBlocks,
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AddSubtractMask => "`vaddsub` subtracts where its mask is 1",
            Self::BroadcastShuffle => "`vbcstshfl` shuffles its broadcast with itself",
            Self::CarryPolarity => "a subtraction sets the carry when it does not borrow",
            Self::CascadePart => "a cascade read into part of an accumulator clears the rest",
            Self::Approximation => "`vexp2` and `vtanh` are exact, where silicon approximates them",
            Self::BlockFloat => {
                "a bfp16 lane is a two's complement mantissa times 2^(exponent - 133)"
            }
            Self::Fifo => {
                "when FIFO loads and stores reach memory, and where they leave the pointer"
            }
            Self::WideBlocks => "a bfp16 exponent for 16 lanes stands twice in its register",
            Self::ComparisonMask => "what a minimum, maximum, difference or negation also yields",
            Self::ControlHeader => "the word count of `cpkthd` is the header's, which is one less",
            Self::Counter => "the tile counter counts the bundles that the core has issued",
            Self::DecrementAndBranch => "`jnzd` tests its count before it decrements it",
            Self::Division => "`divs` is one step of an unsigned restoring division",
            Self::EmptyLoop => "a hardware loop with a count of 0 falls through",
            Self::FloatConversion => "how float conversions, roots and inverses scale and round",
            Self::FloatSum => "a sum of several floats is rounded once, to nearest",
            Self::FloatSpecials => "subnormals, infinities and NaN behave as in IEEE 754",
            Self::LaneIndex => "a lane index past the end wraps",
            Self::LaneMoves => "which lanes `vupd`, `vext`, `vshl0` and `vpush.hi` move",
            Self::LeadingBits => "`clb` and `clbu` count leading zeros",
            Self::LongShift => "a shift by more than 31 shifts every bit out",
            Self::LongVectorShift => "vector shift counts outside the range that designs use",
            Self::NarrowOffset => "the offsets of narrow loads and stores count bytes",
            Self::NibbleOrder => "the low half of a byte holds the lower 4-bit lane",
            Self::PartialShuffle => "a shuffle of part of a vector clears the rest",
            Self::ProductLayout => "which lanes this multiplier mode combines",
            Self::SelectOnZero => "`ite_eqz` is the reverse of `ite_nez`",
            Self::ShiftMode => "`add.ilv.64` sets only the shift",
            Self::ShortConstant => "`mov.s8` extends the sign",
            Self::StatusFlags => "overflow and float exception flags are never raised",
            Self::StorePointerAdd => "`padds` works as `padda` does",
            Self::StreamChoice => "which bits of a stream read choose the port and the blocking",
            Self::TableRead => "which entries `vldb.4x32` and `vldb.4x64` read",
            Self::UpshiftOverflow => "an upshift that overflows obeys the saturation mode",
            Self::LockCondition => "a conditional lock operation acts when r26 is not 0",
        })
    }
}
