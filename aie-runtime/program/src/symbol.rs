//! The names that a program gives to code, data and hardware.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use aie_hal::tile::ChannelId;
use aie_hal::{Bytes, TileId};
use aie_isa::object::SourceLine;

use super::config::Config;
use super::format::region::printable;
use super::{ElementType, ProgramError, Result, choices};

/// What a [`Symbol`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A function in program memory, or a kernel written in Rust.
    Kernel = 1,
    /// A module's variable.
    Global = 2,
    /// A buffer of the design.
    Buffer = 3,
    /// A core's stack.
    Stack = 4,
    /// A graph's parameter. Each kernel that takes it has a copy, and its name stands for them all.
    Parameter = 5,
    /// A graph's resident weights. They can be given other values only before it is loaded.
    Weights = 6,
}

impl fmt::Display for SymbolKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel => "kernel",
            Self::Global => "global",
            Self::Buffer => "buffer",
            Self::Stack => "stack",
            Self::Parameter => "parameter",
            Self::Weights => "weights",
        })
    }
}

/// A named range of a tile's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name, with control characters escaped.
    pub name: String,
    /// What it is.
    pub kind: SymbolKind,
    /// The tile whose memory holds it.
    pub tile: TileId,
    /// Its offset in program memory for a kernel, and else in data memory.
    pub offset: Bytes,
    /// Its size. Where a compiler records none, this is the room up to the next symbol.
    pub size: Bytes,
    /// The type of its elements, if the program says.
    pub element: Option<ElementType>,
    /// If it is larger than one memory: each tile in which it goes on, the offset there, and from
    /// which of its bytes.
    pub(crate) further: Vec<(TileId, Bytes, Bytes)>,
}

/// A part of a tile that can be given a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    /// The tile as a whole.
    Tile,
    /// One of its locks. A module that imports the name gets the id by which its core knows it.
    Lock(u8),
    /// One of its DMA channels.
    Channel(ChannelId),
}

/// The user's name for a part of a tile, which a diagnosis speaks in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "internal")]
pub struct Label {
    pub tile: TileId,
    pub resource: Resource,
    pub name: String,
}

impl Symbol {
    /// The name that tells it from its namesakes in other tiles.
    fn full_name(&self) -> String {
        format!("{}@{}.{}", self.name, self.tile.col, self.tile.row)
    }

    /// The tile and offset of each of its pieces, and which of its bytes lie there.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (TileId, Bytes, Range<u64>)> {
        let further = self.further.iter().map(|&(tile, offset, start)| (tile, offset, start.0));
        let ends = self.further.iter().map(|&(.., start)| start.0).chain([self.size.0]);
        let starts = [(self.tile, self.offset, 0)].into_iter().chain(further);
        starts.zip(ends).map(|((tile, offset, start), end)| (tile, offset, start..end))
    }

    /// Where `len` bytes of `element` lie, `start` bytes into this symbol: each tile, the offset in
    /// its data memory, and which of those bytes it holds.
    #[doc(hidden)]
    pub fn locate(
        &self,
        element: Option<ElementType>,
        start: u64,
        len: u64,
    ) -> Result<Vec<(TileId, Bytes, Range<usize>)>> {
        let cause = match (self.element, element) {
            _ if self.kind == SymbolKind::Kernel => "it is a kernel, not a variable".into(),
            (Some(declared), Some(used)) if declared != used => {
                format!("it holds {declared}, not {used}")
            }
            _ if start.checked_add(len).is_none_or(|end| end > self.size.0) => {
                format!("{len} bytes from byte {start} on do not fit in its {}", self.size)
            }
            _ => {
                let within = |(tile, Bytes(offset), held): (_, _, Range<u64>)| {
                    let (first, end) = (held.start.max(start), held.end.min(start + len));
                    let bytes = || (first - start) as usize..(end - start) as usize;
                    (first < end).then(|| (tile, Bytes(offset + first - held.start), bytes()))
                };
                return Ok(self.pieces().filter_map(within).collect());
            }
        };
        Err(ProgramError::Mismatch { name: self.name.clone(), cause })
    }
}

impl Config {
    /// The symbol called `name`, or `NAME@COL.ROW` where several tiles have one; or all the copies
    /// of a parameter. There is at least one.
    pub fn symbol(&self, name: &str) -> Result<Vec<&Symbol>> {
        let matches = |symbol: &&Symbol| {
            name.strip_prefix(&symbol.name)
                .is_some_and(|rest| rest.is_empty() || symbol.full_name() == name)
        };
        let mut found: Vec<&Symbol> = self.symbols.iter().filter(matches).collect();
        // A parameter or a variable may share its tile and its name with a kernel.
        for kind in [SymbolKind::Parameter, SymbolKind::Weights, SymbolKind::Global] {
            if found.iter().any(|symbol| symbol.kind == kind) {
                found.retain(|symbol| symbol.kind == kind);
            }
        }
        let cause = match found[..] {
            [_] => return Ok(found),
            [first, ..]
                if found.iter().all(|copy| {
                    (copy.kind, copy.size, copy.element)
                        == (SymbolKind::Parameter, first.size, first.element)
                }) =>
            {
                return Ok(found);
            }
            [] => {
                // A graph's parameters come before its many buffers, and each only once.
                let variables = self.symbols.iter().filter(|it| it.kind != SymbolKind::Kernel);
                let names: BTreeSet<(bool, &String)> =
                    variables.map(|it| (it.kind != SymbolKind::Parameter, &it.name)).collect();
                format!("does not exist; {}", choices(names.into_iter().map(|it| it.1.clone())))
            }
            _ => format!(
                "is in several tiles; {}",
                choices(found.iter().map(|symbol| symbol.full_name()))
            ),
        };
        Err(ProgramError::Lookup { what: "symbol", name: printable(name.as_bytes()), cause })
    }

    /// The line of source that the code at `address` of `tile` came from.
    pub fn source_line(&self, tile: TileId, address: u32) -> Option<&SourceLine> {
        let modules = self.modules.iter().filter(|(at, _)| *at == tile);
        let mut sections = modules.flat_map(|(_, module)| module.0.object.sections());
        sections.find_map(|section| section.line_at(address))
    }

    /// The user's name for `resource` of `tile`.
    pub fn label(&self, tile: TileId, resource: Resource) -> Option<&str> {
        let label =
            self.labels.iter().find(|label| (label.tile, label.resource) == (tile, resource));
        label.map(|label| label.name.as_str())
    }
}
