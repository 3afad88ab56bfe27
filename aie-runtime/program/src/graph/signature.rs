//! The parameters of a compiled function, and how a kernel's connections fill them.

use aie_hal::Bytes;
use zerocopy::IntoBytes;

use super::node::{Argument, KernelSpec};
use super::{Graph, GraphError, Result};
use crate::{ElementType, Typed};

/// The parameters of a compiled function, in order.
///
/// All but fixed values and constants take the kernel's connections in turn. Each object of a
/// window is one. `void scale(const int16_t *a, int16_t *c, const int32_t *factor, int32_t n)` is
///
/// ```
/// # use aie_program::graph::Signature;
/// Signature::new().input::<i16>(1024).output::<i16>(1024).input::<i32>(1).value(1024);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    slots: Vec<Slot>,
    result: Option<ElementType>,
    pub(super) stack: Option<Bytes>,
}

/// One parameter of a [`Signature`], for callers that have no Rust type to name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot {
    /// A pointer to so many elements, which the function only reads.
    Input(ElementType, usize),
    /// A pointer to so many elements, which it writes.
    Output(ElementType, usize),
    /// The one element of a connection, by value.
    Scalar(ElementType),
    /// A number that never changes: its type, and its bytes as a little-endian integer.
    Value(ElementType, u64),
    /// An `i32` that [`Node::constant`](super::Node::constant) gives under this name.
    Constant(String),
}

/// What goes into one parameter at each firing. Connections count each object of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Passed {
    /// The address of the next connection's object.
    Address,
    /// Its element.
    Element(ElementType),
    Number(u32),
}

/// All that the code of a call depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub(super) parameters: Vec<Passed>,
    /// Whether its result goes to the last connection.
    pub(super) returns: bool,
}

/// Far more than any function has, and as many as a store below `sp` reaches on AIE1.
const MAX_PARAMETERS: usize = 128;

impl Signature {
    /// That of a function with no parameters and no result.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a pointer to `len` elements of a FIFO that the kernel reads, or of a parameter.
    #[must_use]
    pub fn input<T: Typed>(self, len: usize) -> Self {
        self.push(Slot::Input(T::TYPE, len))
    }

    /// Adds a pointer to `len` elements of a FIFO that the kernel writes or accumulates.
    #[must_use]
    pub fn output<T: Typed>(self, len: usize) -> Self {
        self.push(Slot::Output(T::TYPE, len))
    }

    /// Adds a number, which is the one element of a parameter or of an object that the kernel reads.
    #[must_use]
    pub fn scalar<T: Typed>(self) -> Self {
        self.push(Slot::Scalar(T::TYPE))
    }

    /// Adds a number that is the same in every call.
    #[must_use]
    pub fn value<T: Typed>(self, value: T) -> Self {
        let bytes = std::slice::from_ref(&value).as_bytes().iter().rev();
        self.push(Slot::Value(T::TYPE, bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
    }

    /// Adds an `i32` that each kernel gets from its [`constant`](super::Node::constant) `name`.
    #[must_use]
    pub fn constant(self, name: &str) -> Self {
        self.push(Slot::Constant(name.into()))
    }

    /// Adds a parameter of any kind.
    #[must_use]
    pub fn push(mut self, slot: Slot) -> Self {
        self.slots.push(slot);
        self
    }

    /// Says that the function returns a 32-bit number. That becomes the one element of the FIFO
    /// which is the kernel's last connection.
    #[must_use]
    pub fn returns<T: Typed>(self) -> Self {
        Self { result: Some(T::TYPE), ..self }
    }

    /// Gives the function `size` of stack, with a guard word at its end. Only one that recurses or
    /// has a frame of no fixed size needs this.
    #[must_use]
    pub fn stack(self, size: Bytes) -> Self {
        Self { stack: Some(size), ..self }
    }

    /// The names of its constants.
    pub(super) fn constants(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Constant(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// How `kernel` calls the function `symbol`, if its connections are what that takes.
    pub(super) fn bind(&self, graph: &Graph, kernel: &KernelSpec, symbol: &str) -> Result<Call> {
        let refuse = |cause: String| GraphError::invalid(&kernel.name, cause);
        let symbol = symbol.escape_debug();
        if self.slots.len() > MAX_PARAMETERS {
            let count = self.slots.len();
            return Err(refuse(format!(
                "`{symbol}` has {count} parameters; the limit is {MAX_PARAMETERS}"
            )));
        }
        let objects = kernel.arguments.iter().flat_map(|it| std::iter::repeat_n(it, it.window()));
        let is_connected = |slot: &&Slot| !matches!(slot, Slot::Value(..) | Slot::Constant(_));
        let wanted = self.slots.iter().filter(is_connected).count() + self.result.iter().len();
        let given = objects.clone().count();
        if wanted != given {
            return Err(refuse(format!("`{symbol}` takes {wanted} arguments, and it has {given}")));
        }
        let mut objects = objects.enumerate();
        let mut take = |writes, element, len| {
            let Some((number, argument)) = objects.next() else { return Ok(()) };
            let what = |writes, element, len| {
                format!("{} {len} {element}", if writes { "writes" } else { "reads" })
            };
            let (name, its_element, its_len) = graph.describe(argument);
            let given = what(matches!(argument, Argument::Write { .. }), its_element, its_len);
            match what(writes, element, len) {
                wanted if wanted == given => Ok(()),
                wanted => Err(refuse(format!(
                    "`{symbol}` {wanted} as argument {number}, where the kernel {given} of `{name}`"
                ))),
            }
        };
        let too_wide = |element| refuse(format!("`{symbol}` cannot take an {element} by value"));
        let mut parameters = Vec::new();
        for slot in &self.slots {
            parameters.push(match *slot {
                Slot::Scalar(element) | Slot::Value(element, _) if element.size() > 4 => {
                    return Err(too_wide(element));
                }
                Slot::Input(element, len) => take(false, element, len).map(|()| Passed::Address)?,
                Slot::Output(element, len) => take(true, element, len).map(|()| Passed::Address)?,
                Slot::Scalar(element) => {
                    take(false, element, 1).map(|()| Passed::Element(element))?
                }
                Slot::Value(ElementType::I8, bits) => Passed::Number(bits as i8 as u32),
                Slot::Value(ElementType::I16, bits) => Passed::Number(bits as i16 as u32),
                Slot::Value(_, bits) => Passed::Number(bits as u32),
                Slot::Constant(ref name) => {
                    let found = kernel.constants.iter().find(|(other, _)| other == name);
                    let name = name.escape_debug();
                    let lacking = || refuse(format!("`{symbol}` needs the constant `{name}`"));
                    Passed::Number(found.ok_or_else(lacking)?.1 as u32)
                }
            });
        }
        if let Some(element) = self.result {
            if element.size() != 4 {
                return Err(refuse(format!("`{symbol}` must return 32 bits, not {element}")));
            }
            take(true, element, 1)?;
        }
        Ok(Call { parameters, returns: self.result.is_some() })
    }
}
