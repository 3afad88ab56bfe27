//! Linking relocatable objects, from Peano, Chess or [`assemble_relocatable`](crate::assemble_relocatable).
//!
//! A [`Selection`] holds what one function reaches, directly or through others. It can then be
//! [measured](Selection::stack_bytes) and [placed](Selection::place).
//!
//! ```
//! use aie_isa::link::{Input, Script, Selection};
//! use aie_isa::{Generation, assemble_relocatable};
//!
//! let object = assemble_relocatable(Generation::Aie2, "
//!         .global unused, first
//! unused: ret lr
//! first:  paddb [sp], #64
//!         paddb [sp], #-64
//!         ret lr
//! ")?;
//! let inputs = [Input::object("example.o", &object)];
//! let selection = Selection::new(Generation::Aie2, &inputs, "first")?;
//! assert_eq!(selection.stack_bytes()?, 64);
//! let linked = selection.place(&Script::default())?;
//! assert_eq!((linked.address_of("first"), linked.address_of("unused")), (Some(0), None));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod code;
mod place;
mod select;
mod stack;

use std::collections::BTreeMap;

pub use self::place::Script;
use crate::object::{Relocation, Section, Symbol};
use crate::{Generation, Object};

/// Code fails its job by jumping to an import whose name is this and then a message.
pub const FAILURE_PREFIX: &str = "__aie_fail_";

/// The name of a section whose data lasts only for one call, and so is no state of its kernel.
pub const SCRATCH_SECTION: &str = ".scratch";

/// Why objects cannot be linked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LinkError(String);

type Result<T, E = LinkError> = std::result::Result<T, E>;

/// An object that a link may take from.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    name: &'a str,
    object: &'a Object,
    is_member: bool,
}

impl<'a> Input<'a> {
    /// An object, which errors call `name`.
    pub fn object(name: &'a str, object: &'a Object) -> Self {
        Self { name, object, is_member: false }
    }

    /// A member of an archive. Its definitions give way to those of objects and earlier members.
    pub fn member(name: &'a str, object: &'a Object) -> Self {
        Self { name, object, is_member: true }
    }

    fn error(&self, cause: impl std::fmt::Display) -> LinkError {
        LinkError(format!("{}: {cause}", self.name.escape_debug()))
    }
}

/// The functions and data that an entry point needs.
#[derive(Debug)]
pub struct Selection<'a> {
    generation: Generation,
    inputs: &'a [Input<'a>],
    entry: PartId,
    parts: BTreeMap<PartId, Part<'a>>,
}

/// Parts are laid out in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PartId {
    input: usize,
    section: usize,
    start: u32,
}

/// What is kept or dropped as a whole: a function, or a section of data.
#[derive(Debug)]
struct Part<'a> {
    section: &'a Section,
    size: u32,
    bytes: &'a [u8],
    /// The symbols that lie in it.
    symbols: Vec<&'a Symbol>,
    uses: Vec<(&'a Relocation, Target<'a>)>,
    /// The next part, if its code may run on into that.
    runs_into: Option<PartId>,
    code: code::Summary,
}

/// What a relocation refers to, with its addend.
#[derive(Clone, Copy, Debug)]
enum Target<'a> {
    /// So many bytes from the start of a part.
    Part(PartId, i64),
    Number(i64),
    Import(&'a str, i32),
}

impl<'a> Selection<'a> {
    /// Each symbol that is used and that no input defines, with the name of an input that uses it.
    pub fn imports(&self) -> BTreeMap<&'a str, &'a str> {
        let mut imports = BTreeMap::new();
        for (id, part) in &self.parts {
            for (_, target) in &part.uses {
                if let Target::Import(name, _) = *target {
                    imports.entry(name).or_insert(self.inputs[id.input].name);
                }
            }
        }
        imports
    }
}

impl Object {
    /// Gives the symbol called `old` the name `new`, which assembly may have no way to spell.
    pub fn rename(&mut self, old: &str, new: &str) {
        for symbol in self.symbols.iter_mut().filter(|symbol| symbol.name == old) {
            symbol.name = new.replace('\0', "");
        }
    }
}
