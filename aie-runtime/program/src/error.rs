//! What can be wrong with a program.

use std::path::PathBuf;
use std::{fmt, io};

use aie_hal::elf::Space;
use aie_hal::{Col, TileId};

/// Why a program could not be read, built, placed or saved. No device has been touched.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ProgramError {
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is damaged or is not a design.
    #[error("invalid binary: {place}: {cause}")]
    #[non_exhaustive]
    InvalidBinary {
        /// The structure and its offset in the file.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// No image of the program can run on the device.
    #[error("no image fits {chip}{}", reasons.iter().map(|reason| format!("\n  {reason}")).collect::<String>())]
    #[non_exhaustive]
    NoImageFits {
        /// The device's chip.
        chip: &'static str,
        /// Each image, and why not.
        reasons: Vec<String>,
    },
    /// The program cannot start at the column asked for.
    #[error("the program cannot start at column {column}: {cause}")]
    #[non_exhaustive]
    BadColumn {
        /// The column asked for.
        column: Col,
        /// Why not, and which columns would do.
        cause: String,
    },
    /// A mistake in assembly text.
    #[error("`{module}`: {cause}")]
    #[non_exhaustive]
    Assembly {
        /// The module.
        module: String,
        /// The line, the column and the mistake, and then the text of that line.
        cause: String,
    },
    /// Machine code that a real core would run wrongly.
    #[error("real hardware cannot run this design, so build it again from its source: {0}")]
    Hazard(Box<crate::Hazard>),
    /// An import that nothing defines.
    #[error("`{module}` on tile {tile} imports `{symbol}`, which nothing defines")]
    #[non_exhaustive]
    Unresolved {
        /// The import.
        symbol: String,
        /// The module that wants it.
        module: String,
        /// That module's tile.
        tile: TileId,
    },
    /// A name with two meanings.
    #[error("`{symbol}` is defined twice: in tile {first} and in tile {second}")]
    #[non_exhaustive]
    Duplicate {
        /// The name.
        symbol: String,
        /// Where one definition lies.
        first: TileId,
        /// Where the other does.
        second: TileId,
    },
    /// An import that lies outside the core's own and neighbouring memories.
    #[error("the core of tile {tile} cannot reach `{symbol}`, which lies in tile {home}")]
    #[non_exhaustive]
    Unreachable {
        /// The import.
        symbol: String,
        /// The core that wants it.
        tile: TileId,
        /// Where it lies.
        home: TileId,
    },
    /// A module that cannot be linked where it was placed.
    #[error("`{module}` on tile {tile}: {cause}")]
    #[non_exhaustive]
    BadModule {
        /// The module.
        module: String,
        /// Its tile.
        tile: TileId,
        /// The wrong generation, a segment or stack that does not fit, or a relocation that
        /// cannot be applied.
        cause: String,
    },
    /// Two things want the same memory.
    #[error("{first} and {second} overlap at offset {offset:#x} in the {space} of tile {tile}")]
    #[non_exhaustive]
    Overlap {
        /// The one at the lower address.
        first: String,
        /// The other.
        second: String,
        /// The tile that holds both.
        tile: TileId,
        /// Which of its memories.
        space: Space,
        /// The first byte that both want.
        offset: u32,
    },
    /// No symbol or port has the name asked for, or several do.
    #[error("{what} `{name}` {cause}")]
    #[non_exhaustive]
    Lookup {
        /// `symbol` or `port`.
        what: &'static str,
        /// The name asked for.
        name: String,
        /// What went wrong, and which names would do.
        cause: String,
    },
    /// A buffer, port or value that does not suit what was declared.
    #[error("`{name}`: {cause}")]
    #[non_exhaustive]
    Mismatch {
        /// The symbol or port.
        name: String,
        /// The type, size or place that is wrong.
        cause: String,
    },
    /// A buffer does not suit the instruction stream that it is given to.
    #[error("buffer {index}, counted from 0, {fault}")]
    #[non_exhaustive]
    Argument {
        /// Its place among the job's buffers.
        index: usize,
        /// What is wrong with it.
        fault: crate::ArgumentFault,
    },
    /// The program does something that an AIRBIN cannot express.
    #[error("the program has no AIRBIN form: {0}")]
    NotAnAirbin(String),
    /// The chip has no way to do that.
    #[error("{0}")]
    Unsupported(String),
    /// A job's transfers are too many for one instruction stream.
    #[error("the job's patterns need more than {limit} descriptors")]
    #[non_exhaustive]
    TooManyDescriptors {
        /// How many a stream may have.
        limit: u64,
    },
    /// An access pattern is not valid, or the DMA engine cannot follow it.
    #[error(transparent)]
    Pattern(#[from] aie_hal::pattern::PatternError),
    /// An instruction stream is malformed.
    #[error(transparent)]
    Transaction(#[from] aie_hal::txn::Error),
    /// A register could not be reached.
    #[error(transparent)]
    Bus(#[from] aie_hal::bus::BusError),
    /// A tile driver refused a value.
    #[error(transparent)]
    Tile(#[from] aie_hal::tile::Error),
}

/// The message, since this is what `unwrap` and a `main` that fails print.
impl fmt::Debug for ProgramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
