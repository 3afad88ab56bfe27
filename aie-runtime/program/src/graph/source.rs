//! A kernel that is Rust source: lowering it for a node's connections, and compiling it for a chip.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use aie_compiler::Compiled;
use aie_hal::tile::Generation;
use aie_kernel::ir;
use aie_kernel::syntax::{Definition, Passing};

use super::code::Body;
use super::function::{Function, Origin};
use super::{Code, Graph, GraphError, Layout, Result, Signature, Slot};
use crate::{ElementType, Library};

/// The length of each argument, and the node's constants.
type Sizes = (Vec<usize>, Vec<(String, i64)>);

/// What the compiler gave, and the same for the linker.
type Built = (Compiled, Library);

/// A `#[kernel]` whose sizes are still open.
pub(super) struct Source {
    definition: fn() -> Definition,
    /// Nodes of the same sizes share their code.
    made: Mutex<HashMap<Sizes, Result<Code, String>>>,
}

/// The same with its sizes chosen.
pub(super) struct Lowered {
    function: ir::Function,
    made: Mutex<HashMap<Generation, Result<Built, String>>>,
}

impl Source {
    pub(super) fn new(definition: fn() -> Definition) -> Self {
        Self { definition, made: Mutex::default() }
    }

    fn sized(&self, sizes: Sizes) -> Result<Code, String> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.entry(sizes).or_insert_with_key(|sizes| self.lower(sizes)).clone()
    }

    fn lower(&self, (lengths, constants): &Sizes) -> Result<Code, String> {
        let definition = (self.definition)();
        let mut signature = Signature::new();
        for (parameter, &len) in
            definition.parameters.iter().filter(|it| it.is_connected()).zip(lengths)
        {
            let name = parameter.element().map(ir::Element::name);
            // Lowering refuses a parameter that has no such type.
            if let Some(&element) = ElementType::ALL.iter().find(|it| Some(it.name()) == name) {
                let slot =
                    if parameter.passing == Passing::Input { Slot::Input } else { Slot::Output };
                signature = signature.push(slot(element, len));
            }
        }
        let constants =
            Vec::from_iter(constants.iter().map(|(name, value)| (name.as_str(), *value)));
        let function = definition.lower(lengths, &constants).map_err(|error| error.to_string())?;
        let symbol = function.name.clone();
        let origin = Origin::Lowered(Lowered { function, made: Mutex::default() });
        Ok(Code::of_function(&symbol, signature, origin))
    }
}

impl Lowered {
    pub(super) fn compiled<T>(
        &self,
        generation: Generation,
        take: impl FnOnce(&Built) -> T,
    ) -> Result<T, String> {
        let compile = || {
            let compiled = aie_compiler::compile(&self.function, generation)
                .map_err(|error| format!("`{}` cannot be compiled: {error}", self.function.name))?;
            let library = Library::of_object(&self.function.name, compiled.object().clone());
            Ok((compiled, library))
        };
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.entry(generation).or_insert_with(compile).as_ref().map(take).map_err(String::clone)
    }
}

impl Graph {
    /// Gives each node that runs Rust source the code for its own sizes and constants.
    pub(super) fn settle_sizes(&mut self) {
        for index in 0..self.kernels.len() {
            let kernel = &self.kernels[index];
            let Body::Function(Function { origin: Origin::Source(source), .. }) = &*kernel.code.0
            else {
                continue;
            };
            let objects =
                kernel.arguments.iter().flat_map(|it| std::iter::repeat_n(it, it.window()));
            let lengths = objects.map(|argument| self.describe(argument).2).collect();
            match source.sized((lengths, kernel.constants.clone())) {
                Ok(code) => {
                    (self.kernels[index].code, self.kernels[index].constants) = (code, Vec::new())
                }
                Err(cause) => return self.refuse(&kernel.name.clone(), cause),
            }
        }
    }
}

impl Layout {
    /// What the compiler made of the kernel called `kernel`: its listing, and a report on each loop.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] if the graph has no `#[kernel]` of that name, or it does not
    /// compile.
    pub fn compiled(&self, kernel: &str) -> Result<Compiled> {
        let compiled = match &*self.graph.kernels[self.find(kernel)?].code.0 {
            Body::Function(Function { origin: Origin::Lowered(lowered), .. }) => {
                lowered.compiled(self.chip.generation(), |(compiled, _)| compiled.clone())
            }
            _ => Err("it is not a `#[kernel]`".into()),
        };
        compiled.map_err(|cause| GraphError::invalid(kernel, cause))
    }
}
