//! Runs a few instructions on one core, and fetches the values that they show.
//!
//! The code is assembly with these additions, each on a line of its own:
//!
//! | Line | Does |
//! |---|---|
//! | `show A, B, ...` | records those registers |
//! | `set R, VALUE` | gives a register any 32-bit value |
//! | `signal LOCK`, `await LOCK` | hands over through a lock, numbered as the core sees it |
//! | `settle` | waits for longer than a core's turn in the model |
//! | `put R`, `put_last R`, `header R` | tries to send a word, a packet's last word, or its header |
//! | `sent R` | sets `R` to 1 if that try succeeded, and else to 0 |
//!
//! They change `p1`, `r14` and `r15`. At the start `p0` holds `INPUT`, the address of [`input`], and the
//! first vector registers hold its bytes. `SCRATCH` is the address of some zeros.
//!
//! On a board the host reads the values from the tile, so a core that hangs holds up no packet. On an
//! NPU a job fetches them through MM2S 0, with descriptor and lock 15, which probes leave alone.

use std::fmt::Write;
use std::ops::Range;

use aie_hal::tile::{
    self, Array, ChannelId, Description, Descriptor, Generation, LockKind, Port, Tile, TileKind,
};
use aie_hal::{Bytes, Col, Row, TileId};
use aie_program::{Module, Program, Recording};

use super::{Seen, has_only_jobs, line};
use crate::selftest::noise;
use crate::{Design, Device, Error, Result};

/// Offsets in the core's memory. The words from `SHOWN` to the end of the scratch area are fetched.
const SHOWN: u64 = 0x1000;
pub(super) const SCRATCH: u64 = 0x1400;
pub(super) const INPUT: u64 = 0x2000;
const FETCHED_WORDS: usize = 384;
/// The lock that the core releases when it has finished.
const FINISHED: u8 = 15;

/// The tile of an experiment's core, or of its helper to the north.
pub(super) type RecordedTile<'a> = Tile<'a, &'static Description, Recording>;
type Setup = fn([RecordedTile<'_>; 2]) -> Result<(), tile::Error>;

/// How a generation spells the additions.
struct Dialect {
    /// Where a core sees its own memory, and its southern neighbour's.
    own: u64,
    south: u64,
    prologue: &'static str,
    /// `$1` and `$2` stand for the operands.
    macros: &'static [(&'static str, &'static str)],
}

const AIE1: Dialect = Dialect {
    own: 0x3_8000,
    south: 0x2_0000,
    prologue: "set md0, 0\npoint p0, INPUT
        vlda wr0, [p0], #32\nvlda wr1, [p0], #32\nvlda wr2, [p0], #32\nvlda wr3, [p0], #32",
    macros: &[
        ("point", "mov.u20 $1, #$2"),
        (
            "set",
            "mov.u20 r15, #($2) & 0xFFFFF
            movt.s12 r15, #((($2) >> 20 & 0xFFF) ^ 0x800) - 0x800\nmov $1, r15",
        ),
        ("signal", "mov.s12 r14, #1\nrel #$1, #1, r14"),
        ("await", "mov.s12 r14, #1\nacq #$1, #1, r14"),
        ("settle", "mov.s12 lc, #2000\n.loop\nadd r14, r14, #0\n.endloop"),
        ("put", "movs ms.md0[10].nb, $1, #0"),
        ("put_last", "movs ms.md0[10].nb, $1, #1"),
        ("header", "pkthd ms.md0[10], $1, #0, #0"),
        ("sent", "mov $1, mc0[7]"),
    ],
};

const AIE2: Dialect = Dialect {
    own: 0x7_0000,
    south: 0x4_0000,
    prologue: "set crsat, 0\nset crrnd, 0\npoint p0, INPUT
        vlda wl0, [p0], #32\nvlda wh0, [p0], #32\nvlda wl1, [p0], #32\nvlda wh1, [p0], #32
        vlda wl2, [p0], #32\nvlda wh2, [p0], #32\nvlda wl3, [p0], #32\nvlda wh3, [p0], #32
        vlda wl4, [p0], #32\nvlda wh4, [p0], #32",
    macros: &[
        ("point", "movxm $1, #$2"),
        ("set", "movxm r15, #$2\nmov $1, r15"),
        ("signal", "movxm r14, #1\nrel #$1, r14"),
        ("await", "movxm r14, #-1\nacq #$1, r14"),
        ("settle", "movxm lc, #2000\n.loop\nadd r14, r14, #0\n.endloop"),
        ("put", "mov.nb ms, $1"),
        ("put_last", "mov.nb.tlast ms, $1"),
        ("header", "mov.ph ms, $1, #0"),
        ("sent", "mov $1, srms0"),
    ],
};

/// 128 bytes of noise, 128 of floats near 1 that read as `bf16` or `f32`, and 64 of special floats.
pub(super) fn input() -> Vec<u32> {
    let floats = noise(2, 32).into_iter().map(|bits| bits & 0x83FF_83FF | 0x3C00_3C00);
    let specials = [0x8040_0001, 0xFF80_7F80, 0x0080_7FC0, 0x8000_7F7F].repeat(4);
    noise(1, 32).into_iter().chain(floats).chain(specials).collect()
}

/// The tile whose core runs an experiment. On AIE1 its row is odd, so its memory is its eastern one.
pub(super) fn home(chip: &Description) -> TileId {
    let col = chip.shim_dma_columns().find(|col| col.0 > 0).unwrap_or(Col(0));
    let is_core = |tile: &TileId| chip.kind(*tile) == Some(TileKind::Core);
    let mut column = (0..chip.rows()).map(|row| TileId::new(col, Row(row)));
    column.find(is_core).unwrap_or(TileId::shim(col))
}

/// `descriptor`, to run once each time that a core signals `lock`.
pub(super) fn signalled(chip: &Description, descriptor: Descriptor, lock: u8) -> Descriptor {
    match chip.generation().lock_kind() {
        LockKind::Binary => descriptor.acquiring(lock, 1).releasing(lock, 0),
        LockKind::Counting => descriptor.acquiring(lock, -1),
    }
}

/// Has `channel` run `descriptor`, from `slot`.
pub(super) fn start<B: aie_hal::bus::Bus>(
    tile: Tile<'_, &'static Description, B>,
    channel: ChannelId,
    slot: u8,
    descriptor: Descriptor,
) -> Result<(), tile::Error> {
    tile.slot(slot)?.write(&descriptor)?;
    tile.channel(channel)?.push_unchecked(slot)?;
    if tile.description().generation().channels_need_enable() {
        tile.channel(channel)?.enable()?;
    }
    Ok(())
}

/// Routes MM2S 0 of `from` down its column to S2MM 0 of the shim.
pub(super) fn route_to_host<B: aie_hal::bus::Bus>(
    array: &Array<&'static Description, B>,
    from: TileId,
) -> Result<(), tile::Error> {
    let (north, south) = (Port::north(0), Port::south(0));
    array.tile(from)?.switch().connect(Port::dma(0), south)?;
    for row in 1..from.row.0 {
        array.tile(TileId::new(from.col, Row(row)))?.switch().connect(north, south)?;
    }
    let shim = array.shim(from.col)?;
    shim.tile().switch().connect(north, shim.link_dma(ChannelId::s2mm(0))?)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Experiment {
    code: &'static str,
    /// The program of the core to the north, which sees the same `SCRATCH`, and locks 0 to 15 where
    /// the first core sees 48 to 63.
    helper: Option<&'static str>,
    setup: Setup,
    /// How many words of the scratch area to record.
    scratch: usize,
}

/// The label of each recorded value, and where its words lie among those that are fetched.
type Values = Vec<(&'static str, Range<usize>)>;

impl Experiment {
    pub(super) const fn new(code: &'static str) -> Self {
        Self { code, helper: None, setup: |_| Ok(()), scratch: 0 }
    }

    pub(super) const fn with_helper(self, helper: &'static str) -> Self {
        Self { helper: Some(helper), ..self }
    }

    pub(super) const fn with_setup(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }

    pub(super) const fn with_scratch(self, words: usize) -> Self {
        Self { scratch: words, ..self }
    }

    pub(super) fn run(&self, device: &Device) -> Result<Seen> {
        let by_job = has_only_jobs(device);
        let (design, values) = self.load(device, by_job)?;
        let mut words = vec![0; FETCHED_WORDS];
        if by_job {
            let output = device.pool().alloc::<u32>(FETCHED_WORDS)?.from(design.port("out0")?);
            let [output] = design.submit([output])?.wait(device.timeout())?;
            words = output.to_vec()?;
        } else {
            finish(device)?;
            let memory = device.array().tile(home(device.info().chip))?.data_memory()?;
            for (_, range) in &values {
                let offset = Bytes(SHOWN + 4 * range.start as u64);
                memory.read_words(offset, &mut words[range.clone()])?;
            }
        }
        Ok(values.into_iter().map(|(label, range)| line(label, &words[range])).collect())
    }

    /// Loads the experiment, which starts it.
    pub(super) fn load(&self, device: &Device, by_job: bool) -> Result<(Design, Values)> {
        let (chip, mut values) = (device.info().chip, Values::new());
        let dialect = match chip.generation() {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 | Generation::Aie2p => &AIE2,
        };
        let id = home(chip);
        let north = TileId::new(id.col, Row(id.row.0 + 1));
        let mut builder = Program::builder(chip);

        let parts = [dialect.prologue, "point p0, INPUT", self.code, "signal 63"];
        let source = dialect.expand(&parts, dialect.own, &mut values);
        builder.module(id, &Module::assemble("probe", chip.generation(), &source)?)?;
        if let Some(helper) = self.helper {
            let source = dialect.expand(&[helper], dialect.south, &mut values);
            builder.module(north, &Module::assemble("helper", chip.generation(), &source)?)?;
        }
        let scratch = (SCRATCH - SHOWN) as usize / 4;
        values.extend((self.scratch > 0).then_some(("scratch", scratch..scratch + self.scratch)));

        builder.buffer::<u32>("shown", id, Bytes(SHOWN), FETCHED_WORDS)?.configure(|array| {
            let tile = array.tile(id)?;
            tile.data_memory()?.write_words(Bytes(INPUT), &input())?;
            if by_job {
                route_to_host(array, id)?;
                let all = Descriptor::local(Bytes(SHOWN), Bytes(4 * FETCHED_WORDS as u64));
                start(tile, ChannelId::mm2s(0), 15, signalled(chip, all, FINISHED))?;
            }
            (self.setup)([tile, array.tile(north)?])
        })?;
        Ok((device.load(&builder.build()?.stateless())?, values))
    }
}

/// Waits until the code of a loaded experiment has run.
pub(super) fn finish(device: &Device) -> Result<()> {
    let chip = device.info().chip;
    let tile = device.array().tile(home(chip))?;
    let value = match chip.generation().lock_kind() {
        LockKind::Binary => 1,
        LockKind::Counting => -1,
    };
    match tile.lock(FINISHED)?.acquire(value, device.deadline(device.timeout())) {
        Err(tile::Error::Timeout { .. }) => {
            let (status, pc) = (tile.core()?.status()?, tile.core()?.program_counter()?);
            Err(Error::Invalid(format!("the core did not finish: it is {status} at {pc:#x}")))
        }
        outcome => Ok(outcome?),
    }
}

impl Dialect {
    /// Plain assembly for `parts`, for a core that sees the experiment's memory at `memory`.
    fn expand(&self, parts: &[&'static str], memory: u64, values: &mut Values) -> String {
        let mut text =
            format!(".equ INPUT, {}\n.equ SCRATCH, {}\n", memory + INPUT, memory + SCRATCH);
        for line in parts.iter().flat_map(|part| part.lines()).map(str::trim) {
            let Some(registers) = line.strip_prefix("show ") else {
                text += &self.spell(line);
                continue;
            };
            for register in registers.split(", ") {
                let (store, words) = match register.as_bytes() {
                    [b'r' | b'p', ..] => ("st", 1),
                    [b'b', ..] => ("vst", 16),
                    _ => ("vst", 8),
                };
                let start = values.last().map_or(0, |(_, it)| it.end).next_multiple_of(words);
                text += &self.spell(&format!("point p1, {}", memory + SHOWN + 4 * start as u64));
                // Writing to a string cannot fail.
                let _ = writeln!(text, "{store} {register}, [p1]");
                values.push((register, start..start + words));
            }
        }
        text + "done\n"
    }

    fn spell(&self, line: &str) -> String {
        let (name, operands) = line.split_once(' ').unwrap_or((line, ""));
        let (first, second) = operands.split_once(", ").unwrap_or((operands, ""));
        let found = self.macros.iter().find(|(known, _)| *known == name);
        found.map_or(line.into(), |(_, body)| body.replace("$1", first).replace("$2", second))
            + "\n"
    }
}
