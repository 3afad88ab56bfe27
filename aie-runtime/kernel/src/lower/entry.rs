//! A kernel's parameters, and the whole of its lowering.

use super::emit::Emitter;
use super::item::{Item, Place};
use super::{Flow, Interrupt, Lowering, SourceError, prune, wide};
use crate::ir::{Block, Element, Function, Location, Op, Statement, Storage, Value};
use crate::syntax::{Definition, Layout, Parameter, Passing};

impl Definition {
    /// See [`Kernel::function`](crate::Kernel::function).
    pub fn lower(
        self,
        lengths: &[usize],
        constants: &[(&str, i64)],
    ) -> Result<Function, SourceError> {
        let mut lowering = Lowering {
            emit: Emitter::new(self.name),
            slots: Vec::new(),
            journal: Vec::new(),
            stores: Vec::new(),
            stand_ins: Vec::new(),
            frames: Vec::new(),
            frame: 0,
            depth: 0,
            targets: Vec::new(),
            guards: Vec::new(),
            loops: Vec::new(),
        };
        lowering.emit.builder.location = Location { file: self.file, line: self.line };
        if let Err(Interrupt::Error(error)) = lowering.fire(self, lengths, constants) {
            return Err(error);
        }
        let mut function = lowering.emit.finish();
        wide::split(&mut function);
        prune::prune(&mut function);
        function.verify().map_err(|fault| SourceError {
            location: fault.location,
            reason: format!("the compiler cannot follow this ({})", fault.reason),
        })?;
        certain_failure(&function, &function.body).map_or(Ok(function), Err)
    }
}

/// A check that fails in every firing.
fn certain_failure(function: &Function, block: &Block) -> Option<SourceError> {
    let constant = |wanted: Value| {
        function.body.iter().find_map(|(statement, _)| match statement {
            Statement::Let(value, Op::Constant(lanes)) if *value == wanted => Some(lanes[0]),
            _ => None,
        })
    };
    block.iter().find_map(|(statement, location)| match statement {
        Statement::Check { condition, message } if constant(*condition) == Some(0) => {
            Some(SourceError { location: *location, reason: message.clone() })
        }
        Statement::For { count, body, .. } if constant(*count) > Some(0) => {
            certain_failure(function, body)
        }
        _ => None,
    })
}

impl Parameter {
    /// Whether a graph connects it to a FIFO or a parameter.
    pub fn is_connected(&self) -> bool {
        matches!(self.passing, Passing::Input | Passing::Output)
    }

    /// The type of its elements, if it has any.
    pub fn element(&self) -> Option<Element> {
        let layout = if let Layout::Slice(item) = &self.layout { item } else { &self.layout };
        layout.flat().map(|(ty, _)| ty.element)
    }
}

impl Lowering {
    fn fire(
        &mut self,
        kernel: Definition,
        lengths: &[usize],
        constants: &[(&str, i64)],
    ) -> Flow<()> {
        let connected = kernel.parameters.iter().filter(|parameter| parameter.is_connected());
        let names: Vec<_> = connected.map(|parameter| format!("`{}`", parameter.name)).collect();
        let is_taken =
            |name| kernel.parameters.iter().any(|p| p.name == name && p.passing == Passing::Value);
        if let Some((name, _)) = constants.iter().find(|(name, _)| !is_taken(*name)) {
            return self.fail(format!("`{}` takes no `{name}` by value", kernel.name));
        }
        let (mut rest, mut arguments) = (lengths.iter().copied(), Vec::new());
        for parameter in &kernel.parameters {
            arguments.push(match parameter.passing {
                Passing::Value => self.by_value(parameter, constants)?,
                Passing::State => self.by_reference(parameter, None)?,
                _ if names.len() != lengths.len() => continue,
                _ => self.by_reference(parameter, rest.next())?,
            });
        }
        if names.len() != lengths.len() {
            let (name, wanted, given) = (kernel.name, names.len(), lengths.len());
            let names = names.join(", ");
            return self.fail(format!(
                "`{name}` takes {wanted} arguments ({names}), and is given {given}"
            ));
        }
        if self.call(kernel, arguments, false)? != super::item::UNIT {
            return self
                .fail("a graph's kernel returns nothing; write the result to a `&mut` argument");
        }
        Ok(())
    }

    fn by_value(&mut self, parameter: &Parameter, constants: &[(&str, i64)]) -> Flow<Item> {
        let name = parameter.name;
        let ty = match parameter.layout {
            Layout::Value(ty) if ty.is_scalar() && !ty.element.is_float() => ty,
            _ => return self.fail(format!(
                "a graph passes only integers and `bool` by value; write `{name}` as a reference"
            )),
        };
        let Some(&(_, value)) = constants.iter().find(|(other, _)| *other == name) else {
            return self.fail(format!(
                "`{name}` is passed by value, so write `.constant(\"{name}\", ..)`; \
                 or take `&{ty}` to connect it to a FIFO or a parameter"
            ));
        };
        let (least, greatest) = ty.element.range();
        if !(least..=greatest).contains(&value.into()) {
            return self.fail(format!("`{name}` is `{ty}`, which cannot hold {value}"));
        }
        Ok(Item::Value(self.emit.splat(ty, value.into())))
    }

    fn by_reference(&mut self, parameter: &Parameter, given: Option<usize>) -> Flow<Item> {
        let name = parameter.name;
        let layout = match (&parameter.layout, given) {
            (Layout::Slice(_), None) => {
                return self.fail(format!("the state `{name}` needs a size; write an array"));
            }
            (Layout::Slice(item), Some(given)) => {
                let each = item.elements().max(1);
                if !given.is_multiple_of(each) {
                    return self.fail(format!(
                        "`{name}` takes a multiple of {each} elements, and is given {given}"
                    ));
                }
                Layout::Array(item.clone(), given / each)
            }
            (other, _) => other.clone(),
        };
        let Some((ty, _)) =
            layout.flat().filter(|(ty, _)| given.is_none() || ty.element != Element::Bool)
        else {
            return self
                .fail(format!("`{name}` must hold numbers or vectors; write an array of those"));
        };
        self.ensure_lanes(ty)?;
        if let Some(given) = given.filter(|&given| given != layout.elements()) {
            let wanted = layout.elements();
            return self.fail(format!(
                "`{name}` takes {wanted} elements, and is given {given}; connections go to the \
                 parameters in order"
            ));
        }
        let storage = match parameter.passing {
            Passing::Input => Storage::Input,
            Passing::State => Storage::State,
            _ => Storage::Output,
        };
        self.allocate(name, layout, storage).map(|memory| Item::Reference(Place::Memory(memory)))
    }
}
