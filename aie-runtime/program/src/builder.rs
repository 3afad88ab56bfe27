//! Making a program from tile driver calls, modules and names.

use std::collections::BTreeSet;
use std::sync::Arc;

use aie_hal::elf::Space;
use aie_hal::tile::layout::CoreLayout;
use aie_hal::tile::{self, Array, Description, Generation};
use aie_hal::{Bytes, Col, Row, TileId};

use super::config::{Action, Config};
use super::format::region::printable;
use super::link::{Placement, link};
use super::port::is_routed;
use super::recording::{Recording, RecordingArray};
use super::registers::Registers;
use super::{
    Label, Module, Port, Program, ProgramError, Resource, Result, Symbol, SymbolKind, Typed,
};

/// Puts a [`Program`] together.
///
/// On loading, buffers are zeroed and modules written. The calls given to
/// [`configure`](Self::configure) then run in order. Last, each core with code starts, unless those
/// calls controlled it themselves.
///
/// ```
/// use aie_hal::tile::{ChannelId, Description};
/// use aie_hal::{Col, TileId};
/// use aie_program::{Port, Program};
///
/// // Whatever enters the shim of column 2 comes straight back.
/// let mut builder = Program::builder(Description::XCVC1902);
/// builder.configure(|array| {
///     let shim = array.shim(Col(2))?;
///     let (from, to) = (shim.link_dma(ChannelId::mm2s(0))?, shim.link_dma(ChannelId::s2mm(0))?);
///     array.tile(TileId::shim(Col(2)))?.switch().connect(from, to)
/// })?;
/// builder.port(Port::input("samples", Col(2), 0).carrying::<u32>(1))?;
/// let program = builder.build()?;
///
/// let names: Vec<_> = program.images()[0].ports().iter().map(Port::name).collect();
/// assert_eq!(names, ["samples", "out0"]);
/// # Ok::<(), aie_program::ProgramError>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Builder {
    array: RecordingArray,
    placements: Vec<Placement>,
    symbols: Vec<Symbol>,
    /// The tile, offset and size of each buffer that starts as zeros.
    zeroed: Vec<(TileId, Bytes, Bytes)>,
    ports: Vec<Port>,
    labels: Vec<Label>,
    /// Whether modules can import buffers and locks, whose names must then be unique.
    exports_names: bool,
    #[cfg(feature = "virtual")]
    kernels: Vec<(TileId, aie_virtual::Kernel)>,
}

impl Builder {
    pub(super) fn new(chip: &'static Description) -> Self {
        Self {
            array: Recording::onto(Config::new(chip, Arc::default())),
            placements: Vec::new(),
            symbols: Vec::new(),
            zeroed: Vec::new(),
            ports: Vec::new(),
            labels: Vec::new(),
            exports_names: true,
            #[cfg(feature = "virtual")]
            kernels: Vec::new(),
        }
    }

    /// For callers that bind every import themselves.
    pub(crate) fn without_imports_by_name(self) -> Self {
        Self { exports_names: false, ..self }
    }

    /// Records what `calls` does to the array: routes, descriptors, locks, memory.
    ///
    /// # Errors
    /// [`ProgramError::Tile`] with the error of `calls`.
    pub fn configure(
        &mut self,
        calls: impl FnOnce(&Array<&'static Description, Recording>) -> Result<(), tile::Error>,
    ) -> Result<&mut Self> {
        calls(&self.array)?;
        Ok(self)
    }

    /// Places `module` on the core of `tile`. A core may have several that do not overlap.
    ///
    /// # Errors
    /// [`ProgramError::Tile`] if the tile has no core. The module is linked only by
    /// [`build`](Self::build).
    pub fn module(&mut self, tile: TileId, module: &Module) -> Result<&mut Self> {
        self.place(Placement::new(tile, module))
    }

    /// Makes the core of `tile` run a Rust function. Only a virtual board in this process can
    /// load the program then. It may be moved, so the function should start from its `Core::tile`.
    ///
    /// # Errors
    /// If the tile has no core, or has a Rust kernel already.
    #[cfg(feature = "virtual")]
    pub fn kernel(
        &mut self,
        name: &str,
        tile: TileId,
        kernel: aie_virtual::Kernel,
    ) -> Result<&mut Self> {
        self.array.tile(tile)?.core()?;
        let name = printable(name.as_bytes());
        if self.kernels.iter().any(|&(taken, _)| taken == tile) {
            return Err(ProgramError::Mismatch {
                name,
                cause: format!("tile {tile} already has a Rust kernel"),
            });
        }
        let (offset, size) = (Bytes(0), Bytes(0));
        self.symbols.push(Symbol {
            name,
            kind: SymbolKind::Kernel,
            tile,
            offset,
            size,
            element: None,
            further: Vec::new(),
        });
        self.kernels.push((tile, kernel));
        Ok(self)
    }

    pub(crate) fn place(&mut self, placement: Placement) -> Result<&mut Self> {
        self.array.tile(placement.tile)?.core()?;
        self.placements.push(placement);
        Ok(self)
    }

    /// Names `len` elements at `offset` in the data memory of `tile`. They start as zeros. Modules
    /// can import the name, and the host can read and write by it.
    ///
    /// # Errors
    /// [`ProgramError::Mismatch`] if it is empty, is not aligned to 4 bytes, or does not fit the
    /// tile's memory.
    pub fn buffer<T: Typed>(
        &mut self,
        name: &str,
        tile: TileId,
        offset: Bytes,
        len: usize,
    ) -> Result<&mut Self> {
        let size = Bytes((len as u64).saturating_mul(T::TYPE.size() as u64));
        let name = printable(name.as_bytes());
        self.reserve(Symbol {
            name,
            kind: SymbolKind::Buffer,
            tile,
            offset,
            size,
            element: Some(T::TYPE),
            further: Vec::new(),
        })?;
        self.zeroed.push((tile, offset, size));
        Ok(self)
    }

    /// Names memory without giving it a first value.
    pub(crate) fn reserve(&mut self, symbol: Symbol) -> Result<&mut Self> {
        let &Symbol { tile, offset: Bytes(offset), size, .. } = &symbol;
        let size = symbol.further.first().map_or(size, |&(.., start)| start);
        let memory = self.array.tile(tile)?.data_memory()?.size();
        let cause = if size.0 == 0 {
            "a buffer cannot be empty".into()
        } else if !offset.is_multiple_of(4) {
            format!("offset {offset:#x} is not a multiple of 4")
        } else if offset.saturating_add(size.0) > memory.0 {
            format!("{size} at offset {offset:#x} do not fit in the {memory} of tile {tile}")
        } else {
            self.symbols.push(symbol);
            return Ok(self);
        };
        Err(ProgramError::Mismatch { name: symbol.name, cause })
    }

    /// Names a shim channel, which [`configure`](Self::configure) must link and route.
    ///
    /// # Errors
    /// If the channel does not exist, or another port has that name or channel.
    pub fn port(&mut self, port: Port) -> Result<&mut Self> {
        self.array.tile(TileId::shim(port.col))?.channel(port.channel)?;
        // A saved program counts an object's elements in 32 bits.
        if let Some(object) = port.object.filter(|object| object.0 > u32::MAX.into()) {
            let cause = format!("an object of {object} is 4 GiB or more");
            return Err(ProgramError::Mismatch { name: port.name, cause });
        }
        let clashes = |other: &&Port| {
            other.name == port.name || (other.col, other.channel) == (port.col, port.channel)
        };
        if let Some(other) = self.ports.iter().find(clashes) {
            return Err(ProgramError::Mismatch {
                name: port.name,
                cause: format!("port {other} already has that name or channel"),
            });
        }
        self.ports.push(port);
        Ok(self)
    }

    /// Names a tile, lock or channel, so that a diagnosis can speak of it in the user's words.
    ///
    /// # Errors
    /// [`ProgramError::Tile`] if the tile, lock or channel does not exist.
    pub fn name(&mut self, name: &str, tile: TileId, resource: Resource) -> Result<&mut Self> {
        let driver = self.array.tile(tile)?;
        match resource {
            Resource::Tile => {}
            Resource::Lock(lock) => drop(driver.lock(lock)?),
            Resource::Channel(channel) => drop(driver.channel(channel)?),
        }
        self.labels.push(Label { tile, resource, name: printable(name.as_bytes()) });
        Ok(self)
    }

    /// Links the modules and checks the whole.
    ///
    /// # Errors
    /// [`ProgramError::Unresolved`], [`ProgramError::Duplicate`] or [`ProgramError::Unreachable`]
    /// for an import. [`ProgramError::Overlap`] if code, data, stacks or buffers overlap.
    /// [`ProgramError::BadModule`] for another generation's code, a segment that does not fit, a
    /// frame that is larger than the stack, or a relocation that our assembler does not write.
    /// [`ProgramError::Mismatch`] for a port with no route.
    pub fn build(self) -> Result<Program> {
        Ok(Program::of_config(self.finish()?))
    }

    pub(crate) fn finish(self) -> Result<Config> {
        let calls = self.array.into_bus().into_config();
        let array = Recording::onto(Config { steps: Vec::new(), ..calls.clone() });
        for &(tile, offset, size) in &self.zeroed {
            array.tile(tile)?.data_memory()?.write(offset, &vec![0; size.0 as usize])?;
        }
        let exported = self.exports_names.then_some(&self.labels[..]);
        let symbols = link(&array, &self.placements, &self.symbols, exported)?;

        let mut config = Config {
            symbols,
            ports: self.ports,
            labels: self.labels,
            #[cfg(feature = "virtual")]
            kernels: self.kernels,
            modules: self.placements.iter().map(|it| (it.tile, it.module.clone())).collect(),
            ..array.into_bus().into_config()
        };
        let controls_core = |action: &Action, offset| {
            offset == CoreLayout::CONTROL && !matches!(action, Action::Poll { .. })
        };
        let controlled: BTreeSet<TileId> = calls
            .steps
            .iter()
            .filter(|step| controls_core(&step.action, step.offset))
            .map(|step| step.tile)
            .collect();
        config.steps.extend(calls.steps);
        let programmed = config.programmed_cores();
        if let Some(&tile) = config.rust_cores().iter().find(|tile| programmed.contains(tile)) {
            let (first, second) = ("a module's code".into(), "a Rust kernel".into());
            return Err(ProgramError::Overlap {
                first,
                second,
                tile,
                space: Space::Program,
                offset: 0,
            });
        }
        config.cores = config.working_cores().difference(&controlled).copied().collect();
        let named = config
            .symbols
            .iter()
            .map(|symbol| symbol.tile)
            .chain(config.labels.iter().map(|label| label.tile));
        for tile in named.collect::<Vec<_>>() {
            config.occupy(tile);
        }

        let array = Registers::of(&config);
        match config.ports.iter().find(|port| !is_routed(&array, port.col, port.channel)) {
            Some(port) => Err(ProgramError::Mismatch {
                name: port.name.clone(),
                cause: format!(
                    "{} of column {} is not linked to the switch and routed",
                    port.channel, port.col
                ),
            }),
            None => Ok(config),
        }
    }
}

/// Modules that came with no tile, linked for one core whose neighbours they can all reach.
pub(super) fn link_for_one_core(modules: &[Module]) -> Result<Config> {
    let generation = modules.first().map_or(Generation::Aie1, |module| module.0.generation);
    let chip = match generation {
        Generation::Aie1 => Description::XCVC1902,
        Generation::Aie2 => Description::NPU1,
        Generation::Aie2p => Description::NPU2,
    };
    // On AIE1 the row decides which window is the core's own memory, where its stack or data lies.
    let own_address = modules.iter().find_map(|module| {
        let data = module.0.segments().find(|segment| segment.space == Space::Data);
        data.map(|segment| segment.address).or(module
            .0
            .stack
            .as_ref()
            .map(|stack| stack.room.start))
    });
    let [odd, even] = [3, 4].map(|row| TileId::new(Col(2), Row(row)));
    let is_home = |tile| {
        own_address
            .and_then(|address| chip.core_address(tile, address))
            .is_some_and(|(home, _)| home == tile)
    };
    let tile = if is_home(even) && !is_home(odd) { even } else { odd };
    let mut builder = Builder::new(chip);
    for module in modules {
        builder.module(tile, module)?;
    }
    builder.finish()
}
