//! A kernel as the compiler receives it: one function, with helpers inlined and every size known.
//!
//! - **Values** are defined once, and are visible in the rest of their block and the blocks within
//!   it. A scalar is a value of one lane, and a mask is a vector of [`Element::Bool`].
//! - **Control flow** is structured. Values leave a block only through [`Carried`] and [`Merged`].
//! - **Memory** is a list of [`Buffer`]s, indexed in elements. There are no pointers, and a buffer
//!   that is written overlaps no other.
//! - **Accumulators** are vectors of `I32`, `I64` or `F32`. The compiler chooses their registers.
//! - **Promises**, such as an index being in range, are kept by the producer, with a
//!   [`Statement::Check`] where it has no proof. [`interpret`] reports a broken one.
//!
//! Integers wrap. Floats round to nearest even in [`lane`], which defines all arithmetic. A core may
//! be off by 2^-22 of the largest term of an `F32` sum, product or quotient, may take subnormals as
//! zero, and need not keep NaN or the sign of zero.

mod builder;
mod evaluate;
mod interpreter;
pub mod lane;
mod op;
mod print;
mod types;
mod verify;

pub use builder::Builder;
pub use evaluate::evaluate;
pub use interpreter::{Stop, interpret};
pub use op::{Access, Binary, Comparison, Op, Product, Rounding, Shape, Unary};
pub use types::{Element, Type};
pub use verify::Malformed;

/// A kernel: what one firing does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    /// Its name in the source.
    pub name: String,
    /// All memory that it uses. The arguments among them are in the order of the call.
    pub buffers: Vec<Buffer>,
    /// The type of each value, by number. Some numbers may be unused.
    pub types: Vec<Type>,
    /// The code.
    pub body: Block,
}

impl Function {
    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    /// The buffer that `id` names.
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.index()]
    }
}

/// A scalar or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// Its place in [`Function::types`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A buffer of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub u32);

impl BufferId {
    /// Its place in [`Function::buffers`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An array in data memory. It starts at a multiple of the core's widest access.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    /// Its name in the source. The names of states differ.
    pub name: String,
    /// The type of its elements, which is not `Bool`.
    pub element: Element,
    /// The number of its elements.
    pub len: u32,
    /// Where it lives.
    pub storage: Storage,
}

impl Buffer {
    /// Its size in bytes.
    pub fn bytes(&self) -> usize {
        self.len as usize * self.element.bytes() as usize
    }
}

/// Where a buffer lives, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// An argument that is only read.
    Input,
    /// An argument that may be read and written.
    Output,
    /// A variable that starts as zeros and lasts between firings. The host sees it by its name.
    State,
    /// Scratch memory. The code writes an element before it reads it.
    Local,
    /// A constant, as little-endian bytes.
    Table(Vec<u8>),
}

/// A line of the user's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The file, as `file!()` gives it.
    pub file: &'static str,
    /// The line, from 1.
    pub line: u32,
}

/// Statements in the order that they run, each with its source.
pub type Block = Vec<(Statement, Location)>;

/// One step of a block.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Statement {
    /// Defines a value.
    Let(Value, Op),
    /// Writes the lanes of a value to consecutive elements, and nothing else.
    Store(Access, Value),
    /// Fails the firing with `message` and this line, unless the scalar `Bool` is true.
    Check { condition: Value, message: String },
    /// Runs one of two blocks, by a scalar `Bool`.
    If { condition: Value, then: Block, otherwise: Block, merged: Vec<Merged> },
    /// Runs `body` with `index` from 0 up to `count`, which may be 0. Both are `U32`.
    For { count: Value, index: Value, carried: Vec<Carried>, body: Block },
    /// Runs `body`, and again for as long as the scalar `Bool` `repeat` is true at its end. So it
    /// runs at least once; a `while` is an `If` around one.
    Loop { carried: Vec<Carried>, body: Block, repeat: Value },
}

/// A variable that a loop changes. All four values have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carried {
    /// What it is before the first round.
    pub initial: Value,
    /// Defined by the loop: what it is at the start of a round.
    pub current: Value,
    /// What it is at the end of a round. All variables take their next values at once.
    pub next: Value,
    /// Defined by the loop: what it is afterwards.
    pub result: Value,
}

/// A value that depends on which block of an `If` ran. All three have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merged {
    /// What it is at the end of the first block.
    pub then: Value,
    /// What it is at the end of the second.
    pub otherwise: Value,
    /// Defined by the `If`.
    pub result: Value,
}
