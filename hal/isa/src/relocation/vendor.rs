//! The relocation types of AMD's compilers, as llvm-aie defines them.

use crate::Generation;

/// The types that hold a value in the same way.
pub(super) struct Family {
    /// Runs of the value's bits, lowest first: how many, and how far above the field's start.
    pub(super) runs: &'static [(u32, u32)],
    pub(super) range: Range,
    /// Each type's number, the bytes of its bundle or word, and the bit at which its field starts.
    types: &'static [(u8, u8, u8)],
}

/// Which values a field takes.
#[derive(Clone, Copy)]
pub(super) enum Range {
    Unsigned,
    Signed,
    /// A whole word has no bits to extend into, so either reading of it is right.
    Either,
}

/// The family of type `number`, its size in bytes and its first bit.
pub(super) fn find(isa: Generation, number: u32) -> Option<(&'static Family, usize, u32)> {
    let families = match isa {
        Generation::Aie1 => AIE1,
        Generation::Aie2 => AIE2,
        Generation::Aie2p => AIE2P,
    };
    families.iter().find_map(|family| {
        let &(_, bytes, start) = family.types.iter().find(|it| u32::from(it.0) == number)?;
        Some((family, bytes.into(), start.into()))
    })
}

const fn family(
    range: Range,
    runs: &'static [(u32, u32)],
    types: &'static [(u8, u8, u8)],
) -> Family {
    Family { runs, range, types }
}

#[rustfmt::skip]
const AIE1: &[Family] = &[
    family(Range::Unsigned, &[(17, 0), (3, 21)], &[
        (0, 16, 40), (1, 4, 4), (2, 8, 12), (3, 8, 15), (4, 12, 8), (5, 12, 47),
    ]),
    family(Range::Unsigned, &[(14, 0), (6, 20)], &[
        (39, 16, 40), (40, 12, 47), (54, 4, 4), (55, 8, 12), (56, 8, 15), (57, 12, 8),
    ]),
    family(Range::Signed, &[(14, 0), (6, 20)], &[
        (37, 16, 40), (38, 12, 47), (50, 4, 4), (51, 8, 12), (52, 8, 15), (53, 12, 8),
    ]),
    family(Range::Unsigned, &[(20, 0)], &[(72, 4, 0), (73, 4, 0)]),
    family(Range::Unsigned, &[(1, 0)], &[(74, 4, 0), (75, 4, 0)]),
    family(Range::Signed, &[(12, 0)], &[
        (11, 16, 59), (12, 4, 18), (13, 8, 33), (14, 8, 15), (15, 8, 50), (16, 8, 31),
        (17, 12, 27), (18, 12, 65), (19, 12, 64), (20, 12, 63), (21, 16, 79), (22, 12, 47),
        (23, 16, 33), (24, 12, 28),
    ]),
    family(Range::Signed, &[(10, 0)], &[
        (6, 16, 110), (7, 4, 13), (8, 8, 46), (9, 8, 45), (10, 12, 78),
    ]),
    family(Range::Signed, &[(9, 0)], &[
        (30, 16, 93), (31, 4, 14), (32, 8, 29), (33, 8, 46), (34, 12, 61),
    ]),
    family(Range::Signed, &[(8, 0)], &[
        (25, 16, 100), (26, 8, 53), (27, 12, 49), (28, 12, 66), (29, 12, 67), (35, 16, 60),
        (36, 12, 51), (41, 4, 21), (42, 8, 36), (43, 8, 32), (44, 8, 15), (45, 8, 35),
        (46, 12, 68), (47, 8, 19), (48, 12, 12), (49, 12, 28),
    ]),
    family(Range::Signed, &[(4, 0), (4, 8)], &[
        (58, 16, 53), (59, 4, 12), (60, 8, 27), (61, 8, 9), (62, 8, 44), (63, 8, 25),
        (64, 12, 21), (65, 12, 59), (66, 12, 58), (67, 12, 57), (68, 16, 73), (69, 12, 41),
        (70, 16, 27), (71, 12, 22),
    ]),
];

#[rustfmt::skip]
const AIE2: &[Family] = &[
    family(Range::Unsigned, &[(20, 0)], &[
        (0, 16, 45), (1, 6, 23), (2, 8, 29), (3, 10, 29), (4, 10, 50), (5, 12, 29),
        (6, 12, 50), (7, 12, 54), (8, 14, 50),
    ]),
    family(Range::Either, &[(12, 0), (20, 19)], &[
        (41, 16, 31), (42, 6, 9), (43, 8, 15), (44, 10, 15), (45, 10, 36), (46, 12, 15),
        (47, 12, 36), (48, 12, 40), (49, 14, 36),
    ]),
    family(Range::Unsigned, &[(20, 0)], &[(50, 4, 0), (52, 4, 0)]),
    family(Range::Either, &[(32, 0)], &[(51, 4, 0), (53, 4, 0)]),
    family(Range::Signed, &[(11, 0)], &[
        (9, 16, 101), (10, 4, 16), (11, 6, 37), (12, 8, 53), (13, 10, 69), (14, 12, 85),
        (15, 14, 101),
    ]),
    family(Range::Signed, &[(6, 0), (5, 12)], &[
        (16, 16, 53), (17, 4, 10), (18, 6, 10), (19, 8, 37), (20, 8, 10), (21, 10, 10),
        (22, 10, 37), (23, 10, 58), (24, 12, 37), (25, 12, 58), (26, 12, 62), (27, 14, 58),
    ]),
    family(Range::Signed, &[(1, 0), (9, 3)], &[
        (28, 16, 31), (29, 4, 8), (30, 6, 8), (31, 8, 15), (32, 8, 40), (33, 10, 15),
        (34, 10, 40), (35, 10, 36), (36, 12, 15), (37, 12, 40), (38, 12, 36), (39, 14, 35),
        (40, 14, 36),
    ]),
];

#[rustfmt::skip]
const AIE2P: &[Family] = &[
    family(Range::Unsigned, &[(20, 0)], &[
        (0, 16, 45), (1, 6, 23), (2, 10, 29), (3, 10, 50), (4, 12, 29), (5, 12, 50),
        (6, 12, 54), (7, 14, 50),
    ]),
    family(Range::Either, &[(12, 0), (20, 19)], &[
        (41, 16, 31), (42, 6, 9), (43, 10, 15), (44, 10, 36), (45, 12, 15), (46, 12, 36),
        (47, 12, 40), (48, 14, 36),
    ]),
    family(Range::Unsigned, &[(20, 0)], &[(62, 4, 0), (64, 4, 0)]),
    family(Range::Either, &[(32, 0)], &[(63, 4, 0), (65, 4, 0)]),
    family(Range::Signed, &[(11, 0)], &[
        (8, 16, 117), (9, 4, 16), (10, 6, 37), (11, 8, 53), (12, 10, 69), (13, 12, 85),
        (14, 14, 101), (28, 16, 32), (29, 4, 9), (30, 6, 10), (31, 8, 16), (32, 8, 41),
        (33, 10, 16), (34, 10, 41), (35, 10, 37), (36, 12, 16), (37, 12, 41), (38, 12, 37),
        (39, 14, 36), (40, 14, 37),
    ]),
    family(Range::Signed, &[(6, 0), (5, 12)], &[
        (15, 16, 53), (16, 4, 10), (17, 6, 11), (18, 6, 31), (19, 8, 37), (20, 8, 10),
        (21, 10, 10), (22, 10, 37), (23, 10, 58), (24, 12, 37), (25, 12, 58), (26, 12, 62),
        (27, 14, 58),
    ]),
    family(Range::Signed, &[(8, 0)], &[
        (49, 16, 30), (50, 4, 7), (51, 6, 8), (52, 8, 14), (53, 8, 39), (54, 10, 14),
        (55, 10, 39), (56, 10, 35), (57, 12, 14), (58, 12, 39), (59, 12, 35), (60, 14, 34),
        (61, 14, 35),
    ]),
];
