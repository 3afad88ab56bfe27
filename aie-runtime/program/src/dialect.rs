//! What generated assembly must know of a generation: its spellings, and how its compilers call.

use aie_hal::tile::Generation;

pub(crate) struct Dialect {
    /// Loads a constant of 20 bits, and a small signed one.
    pub(crate) wide: &'static str,
    pub(crate) narrow: &'static str,
    /// Sets the top 12 bits, unless `wide` takes all 32.
    top: Option<&'static str>,
    pub(crate) call: &'static str,
    pub(crate) branch_if_zero: &'static str,
    pub(crate) branch_unless_zero: &'static str,
    /// Chooses its first source if `condition` is not zero, and else its second.
    pub(crate) select: &'static str,
    pub(crate) condition: &'static str,
    /// What follows a pointer that is used as it is.
    pub(crate) in_place: &'static str,
    /// The operands of a lock request for lock `r2` with the value `r6`.
    pub(crate) request: &'static str,
    /// Fills a vector with `r6`, and stores its 32 bytes at `p3` and moves on.
    pub(crate) zero_vector: Option<(&'static str, &'static str)>,
    /// The registers for numbers among a function's arguments. One that takes the result takes none.
    pub(crate) numbers: &'static [&'static str],
    /// Registers that a function may change, apart from `condition` and the first three of `numbers`.
    /// The first takes no argument, and any load can write the first two.
    pub(crate) scratch: [&'static str; 8],
}

/// The registers for pointers among a function's arguments.
pub(crate) const POINTERS: [&str; 6] = ["p0", "p1", "p2", "p3", "p4", "p5"];
/// Where a function leaves a number.
pub(crate) const RESULT: &str = "r0";
/// What `sp` is a multiple of at a call, on the generation that asks for the most.
pub(crate) const STACK_ALIGNMENT: u32 = 64;

const AIE1: Dialect = Dialect {
    wide: "mov.u20",
    narrow: "mov.s12",
    top: Some("movt.s12"),
    call: "jal",
    branch_if_zero: "beqz",
    branch_unless_zero: "bnez",
    select: "ite_nez",
    condition: "r0",
    in_place: "",
    request: "r2, #1, r6",
    zero_vector: None,
    numbers: &["r6", "r7", "r8", "r9"],
    scratch: ["r1", "r2", "r3", "r5", "r9", "r12", "r13", "r14"],
};

const AIE2: Dialect = Dialect {
    wide: "movxm",
    narrow: "movx",
    top: None,
    call: "jl",
    branch_if_zero: "jz",
    branch_unless_zero: "jnz",
    select: "sel.nez",
    condition: "r27",
    in_place: ", #0",
    request: "r2, r6",
    zero_vector: Some(("vbcst.32 x0, r6", "vst wl0, [p3], #32")),
    numbers: &["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7"],
    scratch: ["r24", "r25", "r26", "r3", "r4", "r5", "r6", "r7"],
};

impl Dialect {
    pub(crate) fn of(generation: Generation) -> &'static Self {
        match generation {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 | Generation::Aie2p => &AIE2,
        }
    }

    /// The lines that put any `value` into `register`.
    pub(crate) fn constant(&self, register: &str, value: u32) -> String {
        let (Self { wide, narrow, .. }, signed) = (self, value as i32);
        match self.top {
            _ if (-1024..1024).contains(&signed) => format!("{narrow} {register}, #{signed}"),
            Some(top) if value >> 20 != 0 => {
                let (low, high) = (value & 0xF_FFFF, signed >> 20);
                format!("{wide} {register}, #{low}\n{top} {register}, #{high}")
            }
            _ => format!("{wide} {register}, #{signed}"),
        }
    }

    /// The registers for the numbers of a function that does or does not return one.
    pub(crate) fn arguments(&self, returns: bool) -> impl Iterator<Item = &'static str> {
        self.numbers.iter().copied().filter(move |&register| !returns || register != RESULT)
    }
}
