//! What the compiler knows of each generation: constant descriptions, and indices into its tables.

use std::sync::LazyLock;

use aie_isa::Generation;
use aie_isa::table::{Register, Row, Span, Table};
use rustc_hash::FxHashMap as HashMap;

/// The registers that can hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Word,
    /// What a load of one or two bytes can write, where that is not every word.
    Narrow,
    /// What steers a scalar select.
    Condition,
    Pointer,
    /// Where the argument with this number arrives.
    Argument(u8),
    /// Where a routine takes the operand with this number. The result goes where the first came.
    Operand(u8),
    /// What a pointer steps by.
    Step,
    Shift,
    /// A bit for each of up to 32 lanes, and for each of 64.
    Mask,
    WideMask,
    /// Where a minimum or a maximum leaves the mask that it also makes.
    SideMask,
    WideSideMask,
    ExtractIndex,
    InsertIndex,
    Vector,
    /// The accumulators of integers, and of floats.
    Sums,
    FloatSums,
}

/// A mode of the multiplier.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Multiplier {
    pub(crate) configuration: u32,
    /// The bits of a lane of each factor, and of the result.
    pub(crate) bits: [u32; 3],
    pub(crate) is_float: bool,
    pub(crate) pattern: Pattern,
}

/// Which lanes a mode of the multiplier combines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// Lane by lane.
    Lanes(usize),
    /// As `Lanes`, plus the products of as many lanes above those.
    LanePairs(usize),
    Matrix([usize; 3]),
    Sliding {
        lanes: usize,
        taps: usize,
    },
}

/// A vector unit.
#[derive(Debug)]
pub(crate) struct Vectors {
    /// The bytes of the widest load or store.
    pub(crate) access_bytes: u32,
    /// Whether an operation names a sign register and takes widths from control registers. If not,
    /// its mnemonic has both.
    pub(crate) has_sign_operands: bool,
    /// The configuration of a sum of floats.
    pub(crate) float_sum: u32,
    /// Only those whose layout is on record.
    pub(crate) multipliers: &'static [Multiplier],
}

/// What the tables do not say. Lists of families and of registers are separated by blanks.
#[derive(Debug)]
pub(crate) struct Description {
    classes: &'static [(Class, &'static str)],
    /// The registers that a function gives back unchanged.
    kept: &'static str,
    /// How the texts of rows start that rest on a guess, or that only some of a class can use.
    avoided: &'static [&'static str],
    pub(crate) moves: &'static str,
    pub(crate) constants: &'static str,
    /// What sets the top 12 bits of a register, if no constant has 32.
    pub(crate) top_bits: Option<&'static str>,
    /// For signed and unsigned bytes, the same for halves, and for words.
    pub(crate) loads: [&'static str; 5],
    /// For bytes, halves and words.
    pub(crate) stores: [&'static str; 3],
    /// Whether it is known what the constant steps of narrow accesses count.
    pub(crate) has_narrow_steps: bool,
    /// Whether it counts leading zeros, extends narrow integers and compares with zero.
    pub(crate) has_unary_operations: bool,
    pub(crate) select: &'static str,
    /// Branches on zero, and on anything else.
    pub(crate) branches: [&'static str; 2],
    pub(crate) call: &'static str,
    /// The ports that no operation holds in the cycle in which it issues.
    pub(crate) late_ports: &'static [&'static str],
    /// What adds to the stack pointer, and the most that it adds.
    pub(crate) stack_step: (&'static str, u32),
    pub(crate) vectors: Option<Vectors>,
}

const fn integers(configuration: u32, bits: [u32; 3], pattern: Pattern) -> Multiplier {
    Multiplier { configuration, bits, is_float: false, pattern }
}

const fn floats(configuration: u32, pattern: Pattern) -> Multiplier {
    Multiplier { configuration, bits: [16, 16, 32], is_float: true, pattern }
}

/// Public sources describe too little of its vector unit, so only the scalar unit is used.
const AIE1: Description = Description {
    classes: &[
        (Class::Word, "r0..15"),
        (Class::Narrow, "r0..7"),
        (Class::Condition, "r0"),
        (Class::Pointer, "p0..7"),
        (Class::Step, "m0..7"),
    ],
    kept: "r4 r10 r11 p6 p7",
    avoided: &["mov.s8", "mov.s10", "padds"],
    moves: "mov",
    constants: "mov",
    top_bits: Some("movt"),
    loads: ["load_s8", "load_u8", "load_s16", "load_u16", "load"],
    stores: ["store_s8", "store_s16", "store"],
    has_narrow_steps: false,
    has_unary_operations: false,
    select: "ite_nez",
    branches: ["beqz", "bnez"],
    call: "jal",
    late_ports: &[],
    stack_step: ("padd", 448),
    vectors: None,
};

const AIE2: Description = Description {
    classes: &[
        (Class::Word, "r0..31"),
        (Class::Condition, "r27"),
        (Class::Pointer, "p0..7"),
        (Class::Step, "m0..7"),
        (Class::Shift, "s0..3"),
        (Class::Mask, "r16..23"),
        (Class::WideMask, AIE2_PAIRS),
        (Class::SideMask, "r16..23"),
        (Class::WideSideMask, AIE2_PAIRS),
        (Class::ExtractIndex, "r16..19"),
        (Class::InsertIndex, "r29"),
        (Class::Vector, "x0..11"),
        (Class::Sums, "cm0..8"),
        (Class::FloatSums, "bml0..8 bmh0..8"),
    ],
    kept: "r16..23 p6 p7",
    avoided: &[],
    moves: "mov",
    constants: "mova movx mov movxm",
    top_bits: None,
    loads: ["lda.s8", "lda.u8", "lda.s16", "lda.u16", "lda"],
    stores: ["st.s8", "st.s16", "st"],
    has_narrow_steps: true,
    has_unary_operations: true,
    select: "sel.nez",
    branches: ["jz", "jnz"],
    call: "jl",
    late_ports: &["st", "ldA"],
    stack_step: ("padda paddb", 1 << 16),
    vectors: Some(Vectors {
        access_bytes: 32,
        has_sign_operands: false,
        float_sum: 0x1C,
        multipliers: &[
            integers(0x08, [8, 8, 32], Pattern::Matrix([4, 8, 8])),
            integers(0x10, [16, 8, 32], Pattern::Matrix([4, 4, 8])),
            integers(0x18, [16, 16, 32], Pattern::Matrix([4, 2, 8])),
            integers(0x12, [16, 8, 64], Pattern::Matrix([2, 8, 8])),
            integers(0x32, [16, 8, 64], Pattern::Matrix([4, 8, 4])),
            integers(0x3A, [16, 16, 64], Pattern::Matrix([4, 4, 4])),
            integers(0x1A, [16, 16, 64], Pattern::Matrix([2, 4, 8])),
            integers(0x02, [32, 16, 64], Pattern::Matrix([4, 2, 4])),
            integers(0x38, [16, 16, 32], Pattern::Lanes(32)),
            integers(0x88, [8, 8, 32], Pattern::Sliding { lanes: 32, taps: 8 }),
            floats(0x1C, Pattern::Matrix([4, 8, 4])),
            floats(0x3C, Pattern::LanePairs(16)),
        ],
    }),
};

const AIE2_PAIRS: &str = "r25:r24 r31:r30 r17:r16 r19:r18 r21:r20 r23:r22";

const AIE2P: Description = Description {
    classes: &[
        (Class::Word, "r0..31"),
        (Class::Condition, "r27"),
        (Class::Pointer, "p0..7"),
        (Class::Step, "m0..7"),
        (Class::Shift, "s0..3"),
        (Class::Mask, "r18..26 r28 r30 r31"),
        (Class::WideMask, "r19:r18 r21:r20 r23:r22 r25:r24 r31:r30 r1:r0 r3:r2"),
        (Class::SideMask, "r16"),
        (Class::WideSideMask, "r17:r16"),
        (Class::ExtractIndex, "r0..31"),
        (Class::InsertIndex, "r29"),
        (Class::Vector, "x0..11"),
        (Class::Sums, "dm0..4"),
        (Class::FloatSums, "dm0..4"),
    ],
    kept: "r8..15 p6 p7",
    moves: "mov movs",
    stack_step: ("paddxm", 1 << 16),
    vectors: Some(Vectors {
        access_bytes: 64,
        has_sign_operands: true,
        float_sum: 0x3C,
        multipliers: &[
            integers(0x08, [8, 8, 32], Pattern::Matrix([8, 8, 8])),
            integers(0x10, [16, 8, 32], Pattern::Matrix([8, 4, 8])),
            integers(0x18, [16, 16, 32], Pattern::Matrix([8, 2, 8])),
            integers(0x12, [16, 8, 64], Pattern::Matrix([4, 8, 8])),
            integers(0x1A, [16, 16, 64], Pattern::Matrix([4, 4, 8])),
            integers(0x02, [32, 16, 64], Pattern::Matrix([4, 2, 8])),
            integers(0x38, [16, 16, 32], Pattern::Lanes(32)),
            integers(0x5A, [16, 16, 64], Pattern::Lanes(32)),
            integers(0x88, [8, 8, 32], Pattern::Sliding { lanes: 32, taps: 8 }),
            integers(0x7A, [16, 16, 64], Pattern::Sliding { lanes: 16, taps: 4 }),
            floats(0x3C, Pattern::Lanes(32)),
        ],
    }),
    ..AIE2
};

/// How many arguments arrive in registers.
pub(crate) const ARGUMENT_REGISTERS: u8 = 6;
/// What buffers and the stack pointer are multiples of.
pub(crate) const DATA_ALIGNMENT: u32 = 64;
/// The size of a vector register.
pub(crate) const VECTOR_BYTES: u32 = 64;
/// The least part of a vector register or an accumulator that has a name.
pub(crate) const HALF_BYTES: u32 = 32;
pub(crate) const BUNDLE_BYTES: usize = 16;
/// Above every number that [`Target::units`] gives.
pub(crate) const UNITS: usize = 256;

#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) generation: Generation,
    pub(crate) description: &'static Description,
    pub(crate) table: &'static Table,
    rows: HashMap<&'static str, Vec<&'static Row>>,
    by_span: HashMap<Span, &'static Register>,
    classes: HashMap<Class, Vec<&'static Register>>,
    pub(crate) kept: Vec<&'static Register>,
    /// For each set of slots, bit n / 2 says that a bundle of n bytes can hold it. Only sets that fit
    /// the longest bundle have any, so that every bundle can be stretched.
    sizes: Vec<u16>,
    /// Where the scalar registers end.
    first_vector: u16,
}

impl Target {
    pub(crate) fn of(generation: Generation) -> &'static Self {
        static FIRST: LazyLock<Target> = LazyLock::new(|| Target::new(Generation::Aie1, &AIE1));
        static SECOND: LazyLock<Target> = LazyLock::new(|| Target::new(Generation::Aie2, &AIE2));
        static THIRD: LazyLock<Target> = LazyLock::new(|| Target::new(Generation::Aie2p, &AIE2P));
        match generation {
            Generation::Aie1 => &FIRST,
            Generation::Aie2 => &SECOND,
            Generation::Aie2p => &THIRD,
        }
    }

    fn new(generation: Generation, description: &'static Description) -> Self {
        let table = Table::of(generation);
        let mut sizes = vec![0u16; 1 << table.slot_names().count()];
        for (bytes, slots) in table.formats() {
            let subsets = std::iter::successors(Some(slots), |it| Some(it.checked_sub(1)? & slots));
            subsets.for_each(|subset| sizes[subset as usize] |= 1 << (bytes / 2));
        }
        sizes.iter_mut().filter(|it| **it >> (BUNDLE_BYTES / 2) == 0).for_each(|it| *it = 0);
        let mut rows: HashMap<_, Vec<_>> = HashMap::default();
        for row in table.rows().filter(|row| sizes[1 << row.slot()] != 0) {
            if !description.avoided.iter().any(|start| row.text.starts_with(start)) {
                rows.entry(row.family).or_default().push(row);
            }
        }
        let classes = description.classes.iter().map(|&(class, list)| (class, named(table, list)));
        let arguments =
            (0..ARGUMENT_REGISTERS).map(|n| (Class::Argument(n), named(table, &format!("p{n}"))));
        let operands = (0..2).map(|n| (Class::Operand(n), named(table, &format!("r{}", n + 1))));
        let whole = || table.registers().filter(|it| it.spans.len() == 1);
        let scalars = whole().filter(|it| it.bits.is_some()).map(|it| it.spans[0].end());
        let vectors = whole().filter(|it| it.spans[0].len >= HALF_BYTES as u16);
        let last_scalar = scalars.max().unwrap_or(0);
        let starts = vectors.map(|it| it.spans[0].start).filter(|&start| start >= last_scalar);
        Self {
            generation,
            description,
            table,
            rows,
            by_span: whole().map(|it| (it.spans[0], it)).collect(),
            classes: classes.chain(arguments).chain(operands).collect(),
            kept: named(table, description.kept),
            sizes,
            first_vector: starts.min().unwrap_or(last_scalar),
        }
    }

    /// The rows of the families that `families` lists.
    pub(crate) fn rows(&self, families: &str) -> impl Iterator<Item = &'static Row> {
        families.split(' ').filter_map(|family| self.rows.get(family)).flatten().copied()
    }

    pub(crate) fn registers(&self, class: Class) -> &[&'static Register] {
        self.classes.get(&class).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn bytes(&self, class: Class) -> u32 {
        self.registers(class).first().map_or(0, |it| it.spans[0].len.into())
    }

    /// The register that is `bytes` bytes of `whole`, from `start` on.
    pub(crate) fn part(
        &self,
        whole: &Register,
        start: u32,
        bytes: u32,
    ) -> Option<&'static Register> {
        let span = Span { start: whole.spans[0].start + start as u16, len: bytes as u16 };
        self.by_span.get(&span).copied()
    }

    /// Numbers for the least parts of `register`. Two registers overlap if they share one.
    pub(crate) fn units(&self, register: &Register) -> std::ops::Range<usize> {
        let unit = |byte: u16| match byte.checked_sub(self.first_vector) {
            Some(above) => self.first_vector / 4 + above / HALF_BYTES as u16,
            None => byte / 4,
        };
        register.spans.first().map_or(0..0, |it| unit(it.start).into()..unit(it.end()).into())
    }

    /// The sizes of the bundles that have these slots, shortest first.
    pub(crate) fn sizes(&self, slots: u32) -> impl Iterator<Item = usize> + use<> {
        let sizes = self.sizes[slots as usize];
        (2..=BUNDLE_BYTES).step_by(2).filter(move |bytes| sizes >> (bytes / 2) & 1 == 1)
    }

    pub(crate) fn can_bundle(&self, slots: u32) -> bool {
        self.sizes[slots as usize] != 0
    }
}

/// The registers in a list such as `r0..3 p6`.
fn named(table: &Table, list: &str) -> Vec<&'static Register> {
    let expand = |item: &str| -> Option<Vec<String>> {
        let (first, last) = item.split_once("..")?;
        let (prefix, first) = first.split_at(first.find(|c: char| c.is_ascii_digit())?);
        let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
        Some(numbers.map(|number| format!("{prefix}{number}")).collect())
    };
    let names = list.split(' ').flat_map(|item| expand(item).unwrap_or_else(|| vec![item.into()]));
    names.filter_map(|name| table.register(&name)).collect()
}
