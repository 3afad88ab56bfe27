//! The places where no source says what silicon does, and the model has to choose.
//!
//! `aie selftest` compares each with a real device, so a new one needs a probe there.

use std::fmt;

use crate::Cause;

macro_rules! guesses {
    ($($name:ident: $text:literal,)*) => {
        /// A behaviour that the model had to choose.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Guess {
            $(#[doc = $text] $name,)*
        }

        impl Guess {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        impl fmt::Display for Guess {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

guesses! {
    // Cores report these. They come first, since a core keeps one bit of a `u64` for each.
    AddSubtractMask: "`vaddsub` subtracts where its mask is 1",
    Approximation: "`vexp2` and `vtanh` are exact, where silicon approximates them",
    BlockFloat: "a bfp16 lane is a two's complement mantissa times 2^(exponent - 133)",
    BroadcastShuffle: "`vbcstshfl` shuffles its broadcast with itself",
    CarryPolarity: "a subtraction sets the carry when it does not borrow",
    CascadePart: "a cascade read into part of an accumulator clears the rest",
    ComparisonMask: "what a minimum, maximum, difference or negation also yields",
    ControlHeader: "the word count of `cpkthd` is the header's, which is one less",
    Counter: "the tile counter counts the bundles that the core has issued",
    DecrementAndBranch: "`jnzd` tests its count before it decrements it",
    Division: "`divs` is one step of an unsigned restoring division",
    EmptyLoop: "a hardware loop with a count of 0 falls through",
    Fifo: "when FIFO loads and stores reach memory, and where they leave the pointer",
    FloatConversion: "how float conversions, roots and inverses scale and round",
    FloatSpecials: "subnormals, infinities and NaN behave as in IEEE 754",
    FloatSum: "a sum of several floats is rounded once, to nearest",
    LaneIndex: "a lane index past the end wraps",
    LaneMoves: "which lanes `vupd`, `vext`, `vshl0` and `vpush.hi` move",
    LeadingBits: "`clb` and `clbu` count leading zeros",
    LockCondition: "a conditional lock operation acts when r26 is not 0",
    LongShift: "a shift by more than 31 shifts every bit out",
    LongVectorShift: "vector shift counts outside the range that designs use",
    NarrowOffset: "the offsets of narrow loads and stores count bytes",
    NibbleOrder: "the low half of a byte holds the lower 4-bit lane",
    PartialShuffle: "a shuffle of part of a vector clears the rest",
    ProductLayout: "which lanes this multiplier mode combines",
    SelectOnZero: "`ite_eqz` is the reverse of `ite_nez`",
    ShiftMode: "`add.ilv.64` sets only the shift",
    ShortConstant: "`mov.s8` extends the sign",
    StatusFlags: "overflow and float exception flags are never raised",
    StorePointerAdd: "`padds` works as `padda` does",
    StreamChoice: "which bits of a stream read choose the port and the blocking",
    TableRead: "which entries `vldb.4x32` and `vldb.4x64` read",
    UpshiftOverflow: "an upshift that overflows obeys the saturation mode",
    WideBlocks: "a bfp16 exponent for 16 lanes stands twice in its register",
    // The array reports these.
    MissingLock: "releasing a lock that no tile holds does nothing",
    OtherEvents: "events that are not modelled never occur",
    UnalignedShim: "a shim buffer need not be aligned to 16 bytes",
    // Nothing reports these, since almost every design meets them, or none that works.
    AccumulatorLanes: "where 80-bit lanes lie in an accumulator",
    AccumulatorWrap: "accumulators wrap on overflow",
    ArbiterOrder: "ports get an arbiter in the order that they asked",
    Axes: "how the X and Y axes of a descriptor combine",
    BlankDescriptor: "a shim drops a push of descriptor 0 while that is all zeros",
    BlankProgram: "an enabled core whose program is all zeros does nothing",
    BusErrorPages:
        "only whole pages of 4 KiB have no register, and every DMA shim must block their errors",
    CdmaAlignment: "CDMA addresses must be multiples of 4",
    ClockOff: "a column's registers answer while its clock is off",
    DoneFinishes: "`done` lets the operations in flight finish",
    HaltPoint: "a core halts just before the bundle at a breakpoint, with results in flight",
    Iteration: "a descriptor's iteration position stays from one task to the next",
    LaneOverflow: "32-bit lanes wrap on overflow, and which mask an addition yields",
    LoadBeforeStore: "a load sees memory as it was before a store in the same cycle",
    LockEquality: "an acquire of 0 or more leaves a counting lock unchanged",
    LockRange: "a release that would take a counting lock out of its range is refused",
    MemoryAtPowerUp: "memories start as zeros",
    MemoryKept: "memories outlast a reset",
    OutOfOrderHeader: "bits 10:5 of a packet's header name an out-of-order descriptor",
    Pause: "pausing or disabling a channel keeps its position and its queue",
    PlWiring: "the PL DMA is wired to south port 0 of the shim in column 24",
    ShimResetClock: "a shim's reset turns its column's clock off",
    ShortFactor: "a 512-bit input of the multiplier is extended with zeros",
    ShortLoads: "128-bit and table loads clear the bits that they do not fill",
    SizeRegisters: "which value of a size or mode register is the narrow one",
    StallFreezes: "a blocked lock or stream freezes the results in flight",
    SwitchDepth: "each switch on a route holds 8 words",
    UnfinishedRoute: "an unfinished route takes no words",
    UnmatchedPacket: "a packet that matches no rule waits",
    Watchpoints: "AIE1's watchpoints work as AIE2's do",
    WordsInFlight: "words on their way to a tile outlast a reset of its channel",
}

impl Guess {
    /// Whether the model relies on it without an incident.
    pub const fn is_silent(self) -> bool {
        self as u32 > Self::UnalignedShim as u32
    }

    /// The incident for a result that rests on it, at `place`.
    pub(crate) fn cause(self, place: fmt::Arguments<'_>) -> Cause {
        Cause::Guess(format!("{self} ({place})"))
    }
}
