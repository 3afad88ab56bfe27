//! Our own section of an AIRBIN or xclbin: symbols, ports, labels, the cores to start, and rates and state.
//!
//! It is a version word and then records. Each record is four bytes (kind, column, row, detail),
//! three words (two operands and the name's length) and the name, padded to a whole word.
//!
//! Numbers are little-endian, the version is 1, and a name is UTF-8. A reader skips a later version
//! with a warning, and skips a kind that it does not know.
//!
//! In an AIRBIN the section is `.aie.names`, of type 0x80414945 and not allocated. In an xclbin it is
//! of kind `USER_METADATA`, and counts columns from the design's first.
//!
//! | Kind | Record | A | B |
//! |---|---|---|---|
//! | 1 to 6 | kernel, global, buffer, stack, parameter, weights | offset in its memory | size in bytes |
//! | 16 | port | direction (0 S2MM, 1 MM2S) << 8, plus channel | elements in an object, or 0 |
//! | 17, 18, 19 | name of a tile, lock, channel | nothing; the lock; as for a port | |
//! | 20 | a core with work to do | | |
//! | 24 | in an xclbin, the generation | its ELF flags | |
//! | 25 | the next piece of the parameter or weights before it | offset in its memory | size in bytes |
//! | 32 | a connected part of a graph. The name says what state it keeps, if any | | |
//! | 33, 34 | an input port, an output port of that part | | |
//! | 35 | an input that this output waits for | its lead in bytes, low word | high word |
//! | 36 | a kernel of that part | | |
//! | 37 | memory that this kernel may use; the fourth byte is 1 if it may write | offset | size in bytes |
//! | 38 | its firing counter, which the gate's limit follows | offset | firings in a round |
//! | 39 | an input that it waits for | its lead in firings, low word | high word |
//! | 40 | its gate | the lock | |
//! | 41 | on an NPU, the schedule of a port of that part | bytes in an object | |
//! | 42 | a run of its objects in a round | the turns from each to the next, among all ports of the part | how many |
//!
//! The detail is usually an element type: 1 to 12 are `i8`, `u8`, `i16`, `u16`, `i32`, `u32`, `i64`,
//! `u64`, `f16`, `bf16`, `f32` and `f64`, and 0 is none.

use aie_hal::tile::{ChannelId, Generation, TileKind};
use aie_hal::{Bytes, Col, Direction, Row, TileId};

use super::dataflow;
use super::region::Region;
use crate::config::Config;
use crate::{ElementType, Label, Port, Resource, Result, Symbol, SymbolKind};

pub(super) const SECTION: &str = ".aie.names";
/// In the range kept for applications, so that no other loader takes it for data.
pub(super) const SECTION_TYPE: u32 = 0x8041_4945;
const VERSION: u32 = 1;
const RECORD_BYTES: u64 = 16;

// Kinds 1 to 6 are those of `SymbolKind`.
const SYMBOL_KINDS: [SymbolKind; 6] = [
    SymbolKind::Kernel,
    SymbolKind::Global,
    SymbolKind::Buffer,
    SymbolKind::Stack,
    SymbolKind::Parameter,
    SymbolKind::Weights,
];
const PORT: u8 = 16;
const TILE_NAME: u8 = 17;
const LOCK_NAME: u8 = 18;
const CHANNEL_NAME: u8 = 19;
const STARTED_CORE: u8 = 20;
const GENERATION: u8 = 24;
const FURTHER_PIECE: u8 = 25;

/// One record, whatever its kind.
pub(super) struct Record<'a> {
    pub(super) kind: u8,
    pub(super) tile: TileId,
    pub(super) detail: u8,
    pub(super) operands: [u32; 2],
    pub(super) name: &'a str,
}

fn channel_code(channel: ChannelId) -> u32 {
    (channel.direction as u32) << 8 | u32::from(channel.index)
}

pub(super) fn write(config: &Config) -> Vec<u8> {
    // A PDI counts columns from the design's first, starts its cores itself, and names no generation.
    let is_beside_pdi = config.chip.is_npu();
    let west = if is_beside_pdi { config.columns.start } else { 0 };
    let mut bytes = VERSION.to_le_bytes().to_vec();
    let mut emit = |Record { kind, tile, detail, operands: [a, b], name }: Record<'_>| {
        bytes.extend([kind, tile.col.0 - west, tile.row.0, detail]);
        bytes.extend([a, b, name.len() as u32].into_iter().flat_map(u32::to_le_bytes));
        bytes.extend(name.bytes());
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    };
    let mut record = |kind, tile, element: Option<ElementType>, operands, name: &str| {
        let detail = element.map_or(0, |element| element as u8);
        emit(Record { kind, tile, detail, operands, name });
    };
    if let Some(generation) = config.generation.filter(|_| is_beside_pdi) {
        record(GENERATION, TileId::shim(Col(west)), None, [generation.elf_flags(), 0], "");
    }
    for &tile in config.cores.iter().filter(|_| !is_beside_pdi) {
        record(STARTED_CORE, tile, None, [0, 0], "");
    }
    for symbol in &config.symbols {
        for (n, (tile, offset, held)) in symbol.pieces().enumerate() {
            let (kind, name) =
                if n == 0 { (symbol.kind as u8, &*symbol.name) } else { (FURTHER_PIECE, "") };
            record(
                kind,
                tile,
                symbol.element,
                [offset.0 as u32, (held.end - held.start) as u32],
                name,
            );
        }
    }
    for port in &config.ports {
        let size = port.element.map_or(1, ElementType::size) as u64;
        let elements = port.object.map_or(0, |object| object.0 / size) as u32;
        record(
            PORT,
            TileId::shim(port.col),
            port.element,
            [channel_code(port.channel), elements],
            &port.name,
        );
    }
    for label in &config.labels {
        let (kind, operand) = match label.resource {
            Resource::Tile => (TILE_NAME, 0),
            Resource::Lock(lock) => (LOCK_NAME, lock.into()),
            Resource::Channel(channel) => (CHANNEL_NAME, channel_code(channel)),
        };
        record(kind, label.tile, None, [operand, 0], &label.name);
    }
    dataflow::write(config, emit);
    bytes
}

/// Adds the section's names to `config`. A version from the future gives a warning instead.
pub(super) fn read(section: Region<'_>, config: &mut Config) -> Result<Option<String>> {
    let section = section.named("names section");
    let version = section.u32(0)?;
    if version != VERSION {
        return Ok(Some(format!("ignored the names, whose version is {version}, not {VERSION}")));
    }
    config.cores.clear();
    let mut at = 4;
    while at < section.len() {
        let record = section.part("name record", at, RECORD_BYTES)?;
        let name = section.part("name", at + RECORD_BYTES, record.word(3)?)?;
        read_record(record, name.text(0)?, config)?;
        at = (at + RECORD_BYTES + name.len()).next_multiple_of(4);
    }
    config.derive_ports();
    dataflow::check(config).map_err(|cause| section.invalid(0, cause))?;
    Ok(None)
}

fn can_hold(tile: TileKind, symbol: SymbolKind) -> bool {
    tile == TileKind::Core || (tile, symbol) == (TileKind::Memory, SymbolKind::Weights)
}

fn read_record(record: Region<'_>, name: String, config: &mut Config) -> Result<()> {
    let chip = config.chip;
    let [kind, col, row, detail] = record.u32(0)?.to_le_bytes();
    let (tile, first, second) = (TileId::new(Col(col), Row(row)), record.word(1)?, record.word(2)?);
    let tile_kind = chip
        .kind(tile)
        .ok_or_else(|| record.invalid(1, format_args!("there is no tile {tile}")))?;
    let element = ElementType::ALL.iter().copied().find(|&known| known as u8 == detail);
    let missing = |what| {
        record.invalid(0, format_args!("`{name}` names {what} that tile {tile} does not have"))
    };
    let channel = || {
        let direction = if first >> 8 == 0 { Direction::S2mm } else { Direction::Mm2s };
        let exists = first >> 9 == 0 && (first as u8) < chip.channels(tile_kind);
        exists.then_some(ChannelId::new(direction, first as u8)).ok_or_else(|| missing("a channel"))
    };
    match (kind, SYMBOL_KINDS.into_iter().find(|&symbol| symbol as u8 == kind)) {
        (_, Some(kind)) => {
            let memory = if kind == SymbolKind::Kernel {
                chip.program_memory()
            } else {
                chip.data_memory(tile_kind)
            };
            if !can_hold(tile_kind, kind) || first + second > memory.0 {
                return Err(missing("memory"));
            }
            config.symbols.push(Symbol {
                name,
                kind,
                tile,
                offset: Bytes(first),
                size: Bytes(second),
                element,
                further: Vec::new(),
            });
        }
        (FURTHER_PIECE, _) => {
            let fits = first + second <= chip.data_memory(tile_kind).0;
            let most = |kind| match kind {
                SymbolKind::Parameter => 3,
                SymbolKind::Weights => usize::from(chip.columns()) * usize::from(chip.rows()),
                _ => 0,
            };
            let symbol = config.symbols.last_mut().filter(|it| can_hold(tile_kind, it.kind));
            let symbol = symbol.filter(|it| fits && it.further.len() < most(it.kind));
            let symbol = symbol.ok_or_else(|| missing("a piece of a parameter"))?;
            symbol.further.push((tile, Bytes(first), symbol.size));
            symbol.size.0 += second;
        }
        (PORT, _) => {
            let channel = channel()?;
            if !tile_kind.is_shim()
                || config.ports.iter().any(|port| (port.col, port.channel) == (tile.col, channel))
            {
                return Err(missing("a free shim channel"));
            }
            let object =
                (second != 0).then(|| Bytes(second * element.map_or(1, ElementType::size) as u64));
            config.ports.push(Port { name, col: tile.col, channel, element, object });
        }
        (TILE_NAME, _) => config.labels.push(Label { tile, resource: Resource::Tile, name }),
        (LOCK_NAME, _) if first >= chip.locks(tile_kind).into() => return Err(missing("a lock")),
        (LOCK_NAME, _) => {
            config.labels.push(Label { tile, resource: Resource::Lock(first as u8), name })
        }
        (CHANNEL_NAME, _) => {
            config.labels.push(Label { tile, resource: Resource::Channel(channel()?), name })
        }
        (STARTED_CORE, _) if tile_kind != TileKind::Core => return Err(missing("a core")),
        (STARTED_CORE, _) => config.cores.push(tile),
        (GENERATION, _) => {
            let generation = Generation::from_elf_flags(first as u32);
            let unknown = || record.invalid(4, format_args!("there is no generation {first}"));
            config.generation = Some(generation.ok_or_else(unknown)?);
        }
        _ if dataflow::KINDS.contains(&kind) => {
            let operands = [first as u32, second as u32];
            dataflow::read(Record { kind, tile, detail, operands, name: &name }, config)
                .map_err(|cause| record.invalid(0, cause))?;
        }
        // Later writers may add kinds without a new version.
        _ => return Ok(()),
    }
    config.occupy(tile);
    Ok(())
}
