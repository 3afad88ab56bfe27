//! A kernel that is Rust source: lowering it for a node's connections, and compiling it for a chip.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use aie_compiler::Compiled;
use aie_hal::tile::Generation;
use aie_kernel::ir::{self, Statement, Storage};
use aie_kernel::syntax::{Definition, Passing};

use super::code::Body;
use super::function::{Function, Origin};
use super::node::Argument;
use super::{Code, Graph, GraphError, Layout, Result, Signature, Slot};
use crate::{ElementType, Library, Symbol};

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
            // Lowering refuses a parameter that has no such type.
            if let Some(element) = parameter.element().and_then(element_type) {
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

/// The function of a `#[kernel]` whose sizes are settled.
fn lowered(code: &Code) -> Option<&Lowered> {
    match &*code.0 {
        Body::Function(Function { origin: Origin::Lowered(lowered), .. }) => Some(lowered),
        _ => None,
    }
}

fn element_type(element: ir::Element) -> Option<ElementType> {
    ElementType::ALL.iter().copied().find(|it| it.name() == element.name())
}

/// Refuses to accumulate where only the last firing would count.
fn check_accumulators<'a>(
    code: &Code,
    arguments: impl Iterator<Item = &'a Argument>,
) -> Result<(), String> {
    let Some(Lowered { function, .. }) = lowered(code) else { return Ok(()) };
    let passed = (0..).map(ir::BufferId).zip(&function.buffers);
    let passed = passed.filter(|(_, it)| matches!(it.storage, Storage::Input | Storage::Output));
    let has_state = function.buffers.iter().any(|it| it.storage == Storage::State);
    for ((id, buffer), argument) in passed.zip(arguments) {
        if matches!(argument, Argument::Write { firings: Some(2..), .. })
            && !has_state
            && !may_keep(&function.body, id, false, &mut HashSet::new())
        {
            return Err(format!(
                "`{}` overwrites `{}`, so `accumulates` would give only its last firing; add to \
                 what is there, or connect it with `writes`",
                function.name, buffer.name
            ));
        }
    }
    Ok(())
}

/// Whether `block` reads `buffer`, or may write other parts of it from one firing to the next.
/// `fixed` gathers the values that are the same in every firing.
fn may_keep(
    block: &ir::Block,
    buffer: ir::BufferId,
    is_conditional: bool,
    fixed: &mut HashSet<ir::Value>,
) -> bool {
    block.iter().any(|(statement, _)| match statement {
        Statement::Let(_, ir::Op::Load(access)) => access.buffer == buffer,
        Statement::Let(value, op) => {
            if op.operands().iter().all(|it| fixed.contains(it)) {
                fixed.insert(*value);
            }
            false
        }
        Statement::Store(access, _) => {
            access.buffer == buffer && (is_conditional || !fixed.contains(&access.index))
        }
        Statement::If { then, otherwise, .. } => {
            may_keep(then, buffer, true, fixed) || may_keep(otherwise, buffer, true, fixed)
        }
        Statement::Loop { body, .. } => may_keep(body, buffer, true, fixed),
        Statement::For { count, index, body, .. } => {
            fixed.insert(*index);
            may_keep(body, buffer, is_conditional || !fixed.contains(count), fixed)
        }
        Statement::Check { .. } => false,
    })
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
            let lengths = objects.clone().map(|argument| self.describe(argument).2).collect();
            let sized = source.sized((lengths, kernel.constants.clone()));
            match sized.and_then(|code| check_accumulators(&code, objects).map(|()| code)) {
                Ok(code) => {
                    (self.kernels[index].code, self.kernels[index].constants) = (code, Vec::new())
                }
                Err(cause) => return self.refuse(&kernel.name.clone(), cause),
            }
        }
    }
}

impl Layout {
    /// Gives the symbol of each `#[state]` its type, which machine code does not keep.
    pub(super) fn type_states(&self, symbols: &mut [Symbol]) {
        let mut types = HashMap::new();
        for kernel in &self.graph.kernels {
            let buffers = lowered(&kernel.code).into_iter().flat_map(|it| &it.function.buffers);
            types.extend(buffers.filter(|it| it.storage == Storage::State).map(|state| {
                (format!("{}.{}", kernel.name, state.name), element_type(state.element))
            }));
        }
        for symbol in symbols.iter_mut().filter(|it| it.element.is_none()) {
            symbol.element = types.get(&symbol.name).copied().flatten();
        }
    }

    /// What the compiler made of the kernel called `kernel`: its listing, and a report on each loop.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] if the graph has no `#[kernel]` of that name, or it does not
    /// compile.
    pub fn compiled(&self, kernel: &str) -> Result<Compiled> {
        let compiled = match lowered(&self.graph.kernels[self.find(kernel)?].code) {
            Some(it) => it.compiled(self.chip.generation(), |(compiled, _)| compiled.clone()),
            None => Err("it is not a `#[kernel]`".into()),
        };
        compiled.map_err(|cause| GraphError::invalid(kernel, cause))
    }
}
