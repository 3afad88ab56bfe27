//! One image's effect on an array: what a loader works from.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::elf::Space;
use aie_hal::tile::layout::CoreLayout;
use aie_hal::tile::{Description, Generation, TileKind};
use aie_hal::{Col, RegAddr, TileId};

use super::{Label, Port, Symbol};

/// What a step does at its register.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Stores this part of [`Config::bytes`], a whole number of words, at rising addresses.
    Write(Range<usize>),
    /// Stores `(old & !mask) | value`.
    Modify { mask: u32, value: u32 },
    /// Reads until `word & mask == value`.
    Poll { mask: u32, value: u32 },
    /// Makes a lock request until it is granted.
    Request,
}

/// One register operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub tile: TileId,
    pub offset: u32,
    pub action: Action,
}

/// What an NPU design's file asks of the driver. Its width is that of [`Config::columns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// Which of the firmware's functions runs its kernel: 0, or 1 for the arguments of 2023.
    pub function: u8,
    pub operations_per_cycle: Option<u32>,
}

/// The function through which a host starts an NPU design.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub id: Option<u64>,
    pub function: u8,
    pub arguments: Vec<Argument>,
}

/// An argument of an [`Entry`], and its place in the command.
#[derive(Clone, Debug)]
pub struct Argument {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    pub is_buffer: bool,
}

impl Entry {
    /// About how much memory a copy takes.
    pub(super) fn weight(&self) -> u64 {
        let arguments =
            self.arguments.iter().map(|argument| argument.name.len() + size_of::<Argument>());
        (self.name.len() + arguments.sum::<usize>()) as u64
    }
}

/// To load it: reset [`columns`](Self::columns), run [`steps`](Self::steps) in order, then start
/// [`cores`](Self::cores).
#[derive(Clone, Debug)]
pub struct Config {
    /// The chip whose tiles the steps name.
    pub chip: &'static Description,
    /// `None` for an NPU file, if neither its code nor its width tells AIE2 from AIE2P.
    pub generation: Option<Generation>,
    /// The file itself, wherever its format allows.
    pub bytes: Arc<Vec<u8>>,
    pub steps: Vec<Step>,
    /// The columns that it occupies. An NPU's instruction streams count from the first.
    pub columns: Range<u8>,
    /// One more than the highest row that it touches.
    pub rows: u8,
    /// The cores to start. Those that the steps start are not among them.
    pub cores: Vec<TileId>,
    /// The cores that run a Rust function in place of their program memory.
    #[cfg(feature = "virtual")]
    pub kernels: Vec<(TileId, aie_virtual::Kernel)>,
    pub ports: Vec<Port>,
    /// `None` for a design whose rates and state are not known.
    pub dataflow: Option<crate::dataflow::Dataflow>,
    pub symbols: Vec<Symbol>,
    pub labels: Vec<Label>,
    /// What was linked for each core, for its source lines. A saved design has none.
    pub modules: Vec<(TileId, crate::Module)>,
    pub entry: Option<Entry>,
    pub partition: Option<Partition>,
    /// The PDI in `bytes` that the steps came from, which an NPU's driver takes as it is.
    pub pdi: Option<Range<usize>>,
    /// Whether the steps are already the sections of an AIRBIN.
    pub is_flat: bool,
    /// Whether the user has said that its PDI keeps nothing between jobs.
    pub is_stateless: bool,
}

impl Config {
    pub(super) fn new(chip: &'static Description, bytes: Arc<Vec<u8>>) -> Self {
        Self {
            chip,
            generation: Some(chip.generation()),
            bytes,
            steps: Vec::new(),
            columns: 0..0,
            rows: 0,
            cores: Vec::new(),
            #[cfg(feature = "virtual")]
            kernels: Vec::new(),
            ports: Vec::new(),
            dataflow: None,
            symbols: Vec::new(),
            labels: Vec::new(),
            modules: Vec::new(),
            entry: None,
            partition: None,
            pdi: None,
            is_flat: false,
            is_stateless: false,
        }
    }

    /// A partition of either NPU. The larger one's tiles stand for both.
    pub(super) fn for_npu(bytes: Arc<Vec<u8>>) -> Self {
        Self { generation: None, columns: 0..1, ..Self::new(Description::NPU2, bytes) }
    }

    /// Whether loading it does nothing but take columns.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.cores.is_empty()
    }

    /// The bytes that an [`Action::Write`] stores.
    pub fn data(&self, range: &Range<usize>) -> &[u8] {
        self.bytes.get(range.clone()).unwrap_or_default()
    }

    /// The name of the generation, or of the two that it may be.
    pub(super) fn target(&self) -> String {
        self.generation.map_or_else(|| "AIE2 or AIE2P".into(), |generation| generation.to_string())
    }

    pub(super) fn occupy(&mut self, tile: TileId) {
        let Col(col) = tile.col;
        self.columns = match self.columns.is_empty() {
            true => col..col + 1,
            false => self.columns.start.min(col)..self.columns.end.max(col + 1),
        };
        self.rows = self.rows.max(tile.row.0 + 1);
    }

    /// Appends a step that a file gives by its array address, or says what is wrong with it.
    pub(super) fn push_at(&mut self, address: u64, action: Action) -> Result<(), String> {
        let place =
            u32::try_from(address).ok().and_then(|address| self.chip.locate(RegAddr(address)));
        let (tile, offset) = place
            .ok_or_else(|| format!("address {address:#x} is outside an {} array", self.target()))?;
        self.push(tile, offset, action)
    }

    /// Appends a step, or says what is wrong with it.
    pub(super) fn push(&mut self, tile: TileId, offset: u32, action: Action) -> Result<(), String> {
        let kind = self
            .chip
            .kind(tile)
            .ok_or_else(|| format!("an {} array has no tile {tile}", self.target()))?;
        let len = match &action {
            Action::Write(range) => range.len() as u64,
            _ => 4,
        };
        let (what, end) = match self.memory_at(kind, offset) {
            Some((Space::Data, _)) => ("data memory", self.chip.data_memory(kind).0),
            Some((Space::Program, _)) => (
                "program memory",
                u64::from(CoreLayout::PROGRAM_MEMORY) + self.chip.program_memory().0,
            ),
            None => ("addresses", self.chip.tile_span().0),
        };
        if !offset.is_multiple_of(4) || !len.is_multiple_of(4) {
            return Err(format!(
                "the {len} bytes at offset {offset:#x} of tile {tile} are not whole words"
            ));
        }
        if u64::from(offset) + len > end {
            return Err(format!(
                "the {len} bytes at offset {offset:#x} overrun the {what} of tile {tile}, which ends at {end:#x}"
            ));
        }
        if len != 0 {
            self.occupy(tile);
            self.steps.push(Step { tile, offset, action });
        }
        Ok(())
    }

    /// The memory that holds `offset` in a tile of `kind`, and the offset in that memory.
    pub(super) fn memory_at(&self, kind: TileKind, offset: u32) -> Option<(Space, u32)> {
        let in_program = offset.wrapping_sub(CoreLayout::PROGRAM_MEMORY);
        if u64::from(offset) < self.chip.data_memory(kind).0 {
            Some((Space::Data, offset))
        } else if kind == TileKind::Core && u64::from(in_program) < self.chip.program_memory().0 {
            Some((Space::Program, in_program))
        } else {
            None
        }
    }

    /// The cores whose program memory gets anything but zeros, which are no-ops.
    pub fn programmed_cores(&self) -> BTreeSet<TileId> {
        let holds_code = |step: &&Step| {
            let memory =
                self.chip.kind(step.tile).and_then(|kind| self.memory_at(kind, step.offset));
            matches!(memory, Some((Space::Program, _))) && self.stores_ones(step)
        };
        self.steps.iter().filter(holds_code).map(|step| step.tile).collect()
    }

    /// The cores that run a Rust function.
    pub fn rust_cores(&self) -> Vec<TileId> {
        #[cfg(feature = "virtual")]
        return self.kernels.iter().map(|&(tile, _)| tile).collect();
        #[cfg(not(feature = "virtual"))]
        Vec::new()
    }

    /// The cores with work to do, which leaves out those that a saved file only keeps idle.
    pub fn working_cores(&self) -> BTreeSet<TileId> {
        match self.is_flat {
            true => self.cores.iter().copied().collect(),
            false => self.programmed_cores().into_iter().chain(self.rust_cores()).collect(),
        }
    }

    /// What `steps` leave in one memory of `tile`, up to the last word that is not zero.
    pub(super) fn contents<'a>(
        &self,
        tile: TileId,
        space: Space,
        steps: impl Iterator<Item = &'a Step>,
    ) -> Vec<u8> {
        let mut words: Vec<[u8; 4]> = Vec::new();
        for step in steps.filter(|step| step.tile == tile) {
            let memory = self.chip.kind(tile).and_then(|kind| self.memory_at(kind, step.offset));
            let Some((_, offset)) = memory.filter(|&(found, _)| found == space) else { continue };
            let first = offset as usize / 4;
            match &step.action {
                Action::Write(range) => {
                    let data = self.data(range).as_chunks().0;
                    words.resize(words.len().max(first + data.len()), [0; 4]);
                    words[first..first + data.len()].copy_from_slice(data);
                }
                Action::Modify { mask, value } => {
                    words.resize(words.len().max(first + 1), [0; 4]);
                    words[first] = (u32::from_le_bytes(words[first]) & !mask | value).to_le_bytes();
                }
                Action::Poll { .. } | Action::Request => {}
            }
        }
        words.truncate(words.iter().rposition(|&word| word != [0; 4]).map_or(0, |last| last + 1));
        words.into_flattened()
    }

    /// Whether `step` sets any bit.
    pub(super) fn stores_ones(&self, step: &Step) -> bool {
        match &step.action {
            Action::Write(range) => self.data(range).iter().any(|&byte| byte != 0),
            Action::Modify { value, .. } => *value != 0,
            Action::Poll { .. } | Action::Request => false,
        }
    }
}
