//! The core's registers as the tile's register map shows them.

use std::sync::LazyLock;

use aie_hal::TileId;
use aie_isa::Generation;
use aie_isa::table::{Register, Span, Table};

use super::file::File;
use super::translate::Width;

/// Each scalar takes this much of the map, and vectors take their own size.
const SCALAR_STRIDE: u32 = 16;

/// Runs of registers and the offset of the first. `r:16` stands for r0 to r15, and `-` for a gap.
const AIE1_RUNS: [(u32, &str); 1] = [(
    0x3_0000,
    "r:16 p:8 c:8 - - sp lr m:8 cb:8 cs:8 md:2 mc:2 \
     s:8 ls le lc wr:4 wc:2 wd:2 bm:4",
)];
const AIE2_RUNS: [(u32, &str); 5] = [
    (0x3_0000, "cm:9"),
    (0x3_0800, "x:12"),
    (0x3_0C00, "r:32 m:8 dn:8 dj:8 dc:8 p:8 s:4"),
    (0x3_1120, "sp lr ls le lc - - dp"),
    (0x3_1200, "q:4"),
];

/// AIE2's control and status registers, each with its offset and lowest bit.
const AIE2_FIELDS: [(u32, &[(&str, u32)]); 2] = [
    (
        0x3_1170,
        &[
            ("crsat", 0),
            ("crrnd", 2),
            ("crfpmask", 6),
            ("crmcden", 11),
            ("crscden", 12),
            ("crvaddsign", 13),
            ("crunpacksign", 14),
            ("crpacksign", 15),
            ("crupssign", 16),
            ("crsrssign", 17),
            ("crf2imask", 18),
            ("crf2fmask", 23),
        ],
    ),
    (
        0x3_1180,
        &[
            ("srcarry", 0),
            ("srss0", 1),
            ("srms0", 3),
            ("srsrs_of", 4),
            ("srups_of", 5),
            ("srcompr_uf", 6),
            ("srfpflags", 7),
            ("srf2iflags", 12),
            ("srf2fflags", 17),
            ("srsparse_of", 22),
        ],
    ),
];

const AIE2P_RUNS: [(u32, &str); 6] = [
    (0x3_0000, "dm:5"),
    (0x3_0800, "x:12"),
    (0x3_0C00, "q:4"),
    (0x3_0D00, "e:12"),
    (0x3_0E20, "sp lr ls le lc"),
    (0x3_1000, "r:32 m:8 dn:8 dj:8 dc:8 p:8 s:4"),
];

/// AIE2P keeps AIE2's fields where it has them. These are its own.
const AIE2P_FIELDS: [(u32, &[(&str, u32)]); 5] = [
    (0x3_0E70, AIE2_FIELDS[0].1),
    (0x3_0E70, &[("crunpacksize", 28), ("crsrsmode", 29), ("crupsmode", 30), ("crpacksize", 31)]),
    (
        0x3_0E80,
        &[
            ("vaddsign0", 0),
            ("vaddsign1", 1),
            ("unpacksign0", 2),
            ("unpacksign1", 3),
            ("packsign0", 4),
            ("packsign1", 5),
            ("upssign0", 6),
            ("upssign1", 7),
            ("srssign0", 8),
            ("srssign1", 9),
        ],
    ),
    (0x3_0E90, AIE2_FIELDS[1].1),
    (0x3_0E90, &[("srfifo_of", 23), ("srfifo_uf", 24)]),
];

/// Some bits of a word of the map.
struct Field {
    offset: u32,
    shift: u32,
    /// Where the word lies in the file.
    at: u16,
    width: Width,
}

pub(super) struct RegisterMap {
    table: &'static Table,
    /// The offset of the program counter, which is not in the file.
    pub(super) pc: u32,
    /// Sorted by offset.
    fields: Vec<Field>,
}

impl RegisterMap {
    pub(super) fn of(isa: Generation) -> &'static Self {
        static AIE1: LazyLock<RegisterMap> =
            LazyLock::new(|| RegisterMap::new(Generation::Aie1, 0x3_0280, &AIE1_RUNS, &[]));
        static AIE2: LazyLock<RegisterMap> = LazyLock::new(|| {
            RegisterMap::new(Generation::Aie2, 0x3_1100, &AIE2_RUNS, &AIE2_FIELDS)
        });
        static AIE2P: LazyLock<RegisterMap> = LazyLock::new(|| {
            RegisterMap::new(Generation::Aie2p, 0x3_0E00, &AIE2P_RUNS, &AIE2P_FIELDS)
        });
        match isa {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 => &AIE2,
            Generation::Aie2p => &AIE2P,
        }
    }

    fn new(
        isa: Generation,
        pc: u32,
        runs: &[(u32, &str)],
        packed: &[(u32, &[(&str, u32)])],
    ) -> Self {
        let mut map = Self { table: Table::of(isa), pc, fields: Vec::new() };
        for &(mut offset, names) in runs {
            for name in names.split_whitespace().flat_map(expand) {
                let register = map.table.register(&name);
                offset += register.map_or(SCALAR_STRIDE, |one| map.add(isa, one, offset, 0));
            }
        }
        for &(offset, fields) in packed {
            for &(name, shift) in fields {
                if let Some(register) = map.table.register(name) {
                    map.add(isa, register, offset, shift);
                }
            }
        }
        map.fields.sort_by_key(|field| field.offset);
        map
    }

    /// Gives how much of the map the register takes.
    fn add(&mut self, isa: Generation, register: &Register, offset: u32, shift: u32) -> u32 {
        let (span, width) = (register.spans[0], Width::of(isa, register));
        // AIE1's 64-bit registers show as two scalars.
        let stride = match isa {
            Generation::Aie1 if span.len <= 8 => SCALAR_STRIDE,
            Generation::Aie1 | Generation::Aie2 | Generation::Aie2p => 4,
        };
        let words = (0..).zip((span.start..span.end()).step_by(4));
        self.fields.extend(words.map(|(index, at)| Field {
            offset: offset + index * stride,
            shift,
            at,
            width,
        }));
        (u32::from(span.len / 4) * stride).next_multiple_of(SCALAR_STRIDE)
    }

    fn fields(&self, offset: u32) -> Option<&[Field]> {
        let start = self.fields.partition_point(|field| field.offset < offset);
        let end = self.fields.partition_point(|field| field.offset <= offset);
        (start < end).then(|| &self.fields[start..end])
    }

    /// The words of the file that show at `offset`.
    pub(super) fn words(&self, offset: u32) -> impl Iterator<Item = Span> {
        self.fields(offset).into_iter().flatten().map(|field| Span { start: field.at, len: 4 })
    }

    pub(super) fn read(&self, file: &File, offset: u32) -> Option<u32> {
        let bits = |field: &Field| (file.get::<u32>(field.at) & field.width.mask()) << field.shift;
        Some(self.fields(offset)?.iter().map(bits).sum())
    }

    pub(super) fn write(&self, file: &mut File, offset: u32, value: u32) -> bool {
        let fields = self.fields(offset);
        for field in fields.into_iter().flatten() {
            file.set(field.at, field.width.fit(value >> field.shift));
        }
        fields.is_some()
    }

    fn set(&self, file: &mut File, name: &str, value: u32) {
        if let Some(register) = self.table.register(name) {
            file.set(register.spans[0].start, value);
        }
    }

    /// Sets the registers that do not reset to zero.
    pub(super) fn reset(&self, file: &mut File) {
        self.set(file, "le", 0xF_FFFF);
        for name in "crscden crmcden vaddsign1 unpacksign1 packsign1 upssign1 srssign1".split(' ') {
            self.set(file, name, 1);
        }
    }

    pub(super) fn identify(&self, file: &mut File, tile: TileId) {
        self.set(file, "core_id", u32::from(tile.col.0) << 16 | u32::from(tile.row.0));
    }
}

/// Where a tile's register map shows the core register `name`: for each of its words, lowest
/// first, the offset, the lowest bit and the mask of the value. `pc` is one too.
pub fn register_words(generation: Generation, name: &str) -> Option<Vec<(u32, u32, u32)>> {
    let map = RegisterMap::of(generation);
    if name == "pc" {
        return Some(vec![(map.pc, 0, u32::MAX)]);
    }
    let spans = map.table.register(name)?.spans.iter();
    let word = |at| map.fields.iter().find(|field| field.at == at);
    let words = spans.flat_map(|span| (span.start..span.end()).step_by(4)).map(word);
    words.map(|field| field.map(|it| (it.offset, it.shift, it.width.mask()))).collect()
}

/// The bundle at the start of `code` as assembly, or why there is none.
pub fn disassemble_bundle(generation: Generation, code: &[u8]) -> String {
    aie_isa::decode(generation, code).map_or_else(|error| error.to_string(), |it| it.to_string())
}

fn expand(item: &str) -> Vec<String> {
    match item.split_once(':').and_then(|(prefix, count)| Some((prefix, count.parse().ok()?))) {
        Some((prefix, count)) => (0..count).map(|index: u32| format!("{prefix}{index}")).collect(),
        None => vec![item.to_owned()],
    }
}
