//! The toolchain for AMD AI Engine arrays: designs read from files, built from tile driver calls and
//! modules, or compiled from a [`graph`]. It has no device code; `aie-runtime` loads what it makes.
//!
//! [`Program::open`] tells a file's format by its content. `docs/programs.md` is the guide.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod bind;
mod builder;
mod check;
#[expect(missing_docs, reason = "internal")]
mod config;
#[expect(missing_docs, reason = "internal")]
mod dataflow;
mod dialect;
mod disassemble;
mod element;
mod error;
mod flatten;
mod format;
mod gate;
mod generation;
pub mod graph;
mod handover;
mod image;
mod input;
mod inspect;
mod instructions;
mod library;
mod link;
mod module;
mod output;
mod pass_through;
mod place;
mod port;
mod preamble;
mod reach;
mod recording;
mod registers;
#[expect(missing_docs, reason = "internal")]
mod routes;
mod schedule;
mod stacks;
mod stream;
mod symbol;
mod values;
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aie_hal::Col;
use aie_hal::tile::Description;
pub use aie_isa::check::{Level, Rule};
pub use half::{bf16, f16};

pub use self::builder::Builder;
pub use self::check::{Hazard, Hazards};
use self::config::Config;
pub use self::element::{ElementType, Typed};
pub use self::error::ProgramError;
use self::format::Found;
pub(crate) use self::format::region::printable;
pub use self::image::Image;
pub use self::inspect::Inspection;
pub use self::instructions::Instructions;
pub use self::library::Library;
pub use self::module::Module;
pub use self::output::OutputFile;
pub use self::port::Port;
pub use self::reach::{ArgumentFault, ArgumentReach, Reach};
pub use self::recording::Recording;
pub(crate) use self::symbol::Label;
pub use self::symbol::{Resource, Symbol, SymbolKind};

/// What `aie-runtime` loads and runs a program with. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::config::{Action, Config, Partition, Step};
    pub use crate::dataflow::{Component, Dataflow, Dependence, Gate, KernelInfo, Pace, Region};
    pub use crate::format::region::printable;
    pub use crate::input::{decode_text, read_at_most};
    pub use crate::preamble::Mark;
    pub use crate::reach::{Binding, Role};
    pub use crate::routes::{End, Switch, Switches, Walk};
    pub use crate::schedule::Turns;
    pub use crate::stacks::{GUARD_WORD, RECORD_BYTES};
    pub use crate::stream::TileWrite;
    pub use crate::symbol::Label;
    pub use crate::values::parse_setting;
}

type Result<T, E = ProgramError> = std::result::Result<T, E>;

/// No design comes near this, and it ends the reading of a device or pipe that has no end.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// A design that a device can load. Clones are cheap and share the file's bytes.
///
/// It comes from a file, a [`Graph`](graph::Graph) or a [`Builder`].
///
/// ```
/// use aie_hal::{Bytes, Col};
/// use aie_program::Program;
///
/// let program = Program::pass_through(Col(2), 1, Bytes(64))?;
/// // `save` and `open` do the same with a file.
/// let reopened = Program::from_bytes(program.to_bytes()?)?;
/// let names = Vec::from_iter(reopened.images()[0].ports().iter().map(|port| port.name()));
/// assert_eq!(names, ["in", "out"]);
/// # Ok::<(), aie_program::ProgramError>(())
/// ```
#[derive(Clone)]
pub struct Program {
    found: Arc<Found>,
    first_column: Option<Col>,
    is_stateless: bool,
}

impl Program {
    /// Reads a design file of any format that `docs/programs.md` lists.
    ///
    /// # Errors
    /// [`ProgramError::InvalidBinary`] gives the place and cause of any damage.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_bytes(read_file(path.as_ref())?)
    }

    /// As [`open`](Self::open), from a file's bytes. A `Vec` is not copied.
    ///
    /// # Errors
    /// [`ProgramError::InvalidBinary`] if the bytes are damaged or are not a design.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        format::read(bytes.into()).map(Self::of)
    }

    /// Starts a program for `chip`.
    pub fn builder(chip: &'static Description) -> Builder {
        Builder::new(chip)
    }

    #[doc(hidden)]
    pub fn of_config(config: Config) -> Self {
        Self::of(Found::built(Image::of(config)))
    }

    fn of(found: Found) -> Self {
        Self { found: Arc::new(found), first_column: None, is_stateless: false }
    }

    /// Everything that the file offers, in its own order.
    pub fn images(&self) -> &[Image] {
        &self.found.images
    }

    /// What was passed over in reading the file.
    pub fn warnings(&self) -> &[String] {
        &self.found.warnings
    }

    /// The image that a device with `chip` would load: the first that fits.
    ///
    /// # Errors
    /// [`ProgramError::NoImageFits`] lists each image and why it does not.
    pub fn image_for(&self, chip: &'static Description) -> Result<&Image> {
        self.choose(chip).map(|(image, _)| image)
    }

    /// The same program, to be loaded with its westmost column at `first`.
    ///
    /// Without this a program goes to the columns that it was built for, or where that is not
    /// possible to the lowest that have shim DMA in the right places.
    #[must_use]
    pub fn at_column(&self, first: Col) -> Self {
        Self { first_column: Some(first), ..self.clone() }
    }

    /// The same program, with the promise that none of its jobs needs what an earlier one left.
    ///
    /// An NPU's driver may load a design again between two jobs, and an xclbin or a PDI does not
    /// say whether that matters. Without this, the NPU is kept awake for the design, and the job
    /// after any other such load fails. A graph knows its own state, and takes no notice.
    #[must_use]
    pub fn stateless(&self) -> Self {
        Self { is_stateless: true, ..self.clone() }
    }

    /// The program as an AIRBIN for the VCK5000, with its symbols and port names in a section that
    /// other loaders skip.
    ///
    /// # Errors
    /// [`ProgramError::NotAnAirbin`] if loading takes more than copying sections and starting cores.
    pub fn to_airbin(&self) -> Result<Vec<u8>> {
        format::airbin::write(&self.place(Description::XCVC1902)?.flattened()?)
    }

    /// The program as a PDI for an NPU of `chip`. A job also needs
    /// [`instructions`](Self::instructions). A PDI holds no names.
    ///
    /// # Errors
    /// If no image fits `chip`, if `chip` is not an NPU, or if the program waits while it loads or
    /// has a kernel that runs on the host.
    pub fn to_pdi(&self, chip: &'static Description) -> Result<Vec<u8>> {
        Ok(self.place(chip)?.to_pdi()?.into())
    }

    /// The program as one file that keeps its names: an [xclbin](Self::to_xclbin) if it is for an
    /// NPU, and else an [AIRBIN](Self::to_airbin). That of a VEK280 is in a form of our own.
    ///
    /// # Errors
    /// As [`to_xclbin`](Self::to_xclbin) or [`to_airbin`](Self::to_airbin).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut chips = self.images().iter().filter_map(Image::config).map(|design| design.chip);
        match (self.image_for(Description::XCVC1902), chips.find(|chip| !chip.is_npu())) {
            (Err(_), Some(chip)) if !chip.generation().runs(Description::XCVC1902.generation()) => {
                return format::airbin::write_as_cdo(&self.place(chip)?);
            }
            (Err(_), None) if self.images().iter().any(|image| image.config().is_some()) => {}
            _ => return self.to_airbin(),
        }
        let fits = self.image_for(Description::NPU1).is_ok();
        let chip = if fits { Description::NPU1 } else { Description::NPU2 };
        self.to_xclbin(chip, self.image_for(chip)?.ports().len())
    }

    /// Writes [`to_bytes`](Self::to_bytes) to `path`. A failure leaves any old file as it was.
    ///
    /// # Errors
    /// As [`to_bytes`](Self::to_bytes), or [`ProgramError::Io`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.to_bytes()?);
        crate::output::OutputFile::replace(path, &bytes).map_err(|cause| ProgramError::Io {
            action: "write",
            path: path.into(),
            cause,
        })
    }

    /// What to do to an array of `chip` to load the program, with every check made and every
    /// column the real one. The data stays where it is, in the file's bytes.
    #[doc(hidden)]
    pub fn place(&self, chip: &'static Description) -> Result<Config> {
        let placed = self.choose(chip)?.1.placed(chip, self.first_column)?;
        Ok(Config { is_stateless: self.is_stateless || placed.is_stateless, ..placed })
    }

    fn choose(&self, chip: &'static Description) -> Result<(&Image, &Config)> {
        let mut reasons = Vec::new();
        for (index, image) in self.images().iter().enumerate() {
            match image.fit(chip) {
                Ok(config) => return Ok((image, config)),
                Err(why) if image.name.is_empty() => reasons.push(format!("image {index}: {why}")),
                Err(why) => reasons.push(format!("image {index} ({}): {why}", image.name)),
            }
        }
        reasons.extend_from_slice(self.warnings());
        Err(ProgramError::NoImageFits { chip: chip.name(), reasons })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Program").field("format", &self.found.part.kind))
            .field("images", &self.images().len())
            .field("first_column", &self.first_column)
            .finish()
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    crate::input::read_at_most(path, MAX_FILE_BYTES).map_err(|cause| ProgramError::Io {
        action: "read",
        path: path.into(),
        cause,
    })
}

/// The end of a message that offers alternatives.
fn choices(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 16;
    let names: Vec<String> = names.take(SHOWN + 1).collect();
    match names.len() {
        0 => "there are none".into(),
        1..=SHOWN => format!("choose from {}", names.join(", ")),
        _ => format!("choose from {} and more", names[..SHOWN].join(", ")),
    }
}
