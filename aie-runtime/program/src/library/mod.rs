//! Compiled functions that are yet to be linked.

mod builtins;
mod link;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aie_hal::tile::Generation;
use aie_isa::Object;

pub(crate) use self::link::{FUNCTION, Offsets, STACK_POINTER, Target};
use crate::format::region::Source;
use crate::module::{assembly_error, read_object};
use crate::{Result, printable, read_file};

/// Object files and `ar` archives from Peano or Chess, from which
/// [`Code::function`](crate::graph::Code::function) takes a kernel. Clones are cheap.
///
/// It may hold code for several generations. A graph uses what is for its chip.
///
/// An old object from Chess does not name its generation, which is then told from its code. The
/// linker prefers objects to archives, and strong symbols to weak ones. A symbol that no file defines
/// comes from this table, or else from [`Node::constant`](crate::graph::Node::constant):
///
/// | Supplied | Is |
/// |---|---|
/// | `__addsf3`, `__subsf3`, `__mulsf3`, `__divsf3`, and the comparisons from `__eqsf2` to `__unordsf2` | IEEE 754 single precision, with subnormals. Results have the host's bits, but for which NaN |
/// | `__floatsisf`, `__floatunsisf`, `__fixsfsi`, `__fixunssfsi` | conversions |
/// | `__divsi3`, `__udivsi3`, `__modsi3`, `__umodsi3` | integer division. Dividing by zero fails the job |
/// | `memset`, `memcpy`, `abort` | as in C. `abort` fails the job |
/// | `control_sat` and `control_rnd` of `me_primitive`, and `ZERO` | the zeros that Chess expects |
///
/// To call a function that takes vectors by value, add a few lines with [`Library::assemble`].
#[derive(Clone, Default)]
pub struct Library(Vec<Arc<Member>>);

struct Member {
    name: String,
    generation: Generation,
    object: Object,
    is_archived: bool,
}

impl Library {
    /// Reads an object file or an archive.
    ///
    /// # Errors
    /// [`ProgramError::Io`](crate::ProgramError::Io), or as [`from_bytes`](Self::from_bytes).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&path.file_name().unwrap_or_default().to_string_lossy(), read_file(path)?)
    }

    /// Reads the bytes of an object file or an archive, which errors call `name`.
    ///
    /// # Errors
    /// [`ProgramError::InvalidBinary`](crate::ProgramError::InvalidBinary) if they are damaged, or
    /// are an executable that is linked already.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let source = Source::new(bytes.into());
        let file = source.whole();
        if !file.bytes().starts_with(b"!<") {
            let object = read_object(file)?;
            if object.is_placed() {
                let cause = "it is linked already; give the `.o` file or the archive";
                return Err(file.named("core ELF").invalid(0, cause));
            }
            return Ok(Self::of_object(name, object));
        }
        let members = Object::read_archive(file.bytes())
            .map_err(|error| file.named("archive").invalid(error.offset, error.cause))?;
        let member = |(member, object)| Member::new(&format!("{name}({member})"), object, true);
        Ok(Self(members.into_iter().map(member).collect()))
    }

    /// Assembles functions that keep to the compilers' calling convention. Each `.global` label of
    /// the code starts one.
    ///
    /// # Errors
    /// [`ProgramError::Assembly`](crate::ProgramError::Assembly), with the line and the column.
    pub fn assemble(name: &str, generation: Generation, source: &str) -> Result<Self> {
        let object = aie_isa::assemble_relocatable(generation, source);
        let object = object.map_err(|error| assembly_error(name, generation, source, &error))?;
        Ok(Self::of_object(name, object))
    }

    /// The functions and data of both, for a kernel that spans several files.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn of_object(name: &str, object: Object) -> Self {
        Self(vec![Member::new(name, object, false)])
    }
}

impl Member {
    fn new(name: &str, object: Object, is_archived: bool) -> Arc<Self> {
        let (name, generation) = (printable(name.as_bytes()), object.likely_generation());
        Arc::new(Self { name, generation, object, is_archived })
    }

    /// An old object from Chess that has no code does not tell its generation, and suits any.
    fn suits(&self, generation: Generation) -> bool {
        generation.runs(self.generation)
            || self.object.generation().is_none() && self.object.code().is_empty()
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|member| &member.name)).finish()
    }
}
