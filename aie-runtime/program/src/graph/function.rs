//! A kernel that is a compiled function: finding its code, and calling it as its compiler expects.

use aie_hal::tile::{Description, Generation};
use aie_isa::assemble_relocatable;

use super::signature::{Call, Passed, Signature};
use super::source::{Lowered, Source};
use super::wrapper::{self, Shape};
use super::{GraphError, Result};
use crate::dialect::{Dialect, POINTERS, RESULT};
use crate::library::{FUNCTION, Offsets, STACK_POINTER, Target};
use crate::{ElementType, Library, Module};

pub(super) struct Function {
    pub(super) symbol: String,
    pub(super) signature: Signature,
    pub(super) origin: Origin,
}

pub(super) enum Origin {
    Library(Library),
    /// Only until the graph's sizes are settled.
    Source(Source),
    Lowered(Lowered),
}

impl Function {
    /// The function inside its loop, once for each address that a core's own memory can have.
    pub(super) fn link(
        &self,
        chip: &Description,
        name: &str,
        shape: &Shape,
        call: &Call,
        offsets: Offsets,
    ) -> Result<Vec<Module>> {
        let (generation, refuse) = (chip.generation(), |cause| GraphError::invalid(name, cause));
        let library = self.library(generation).map_err(refuse)?;
        let (lines, argument_bytes) = call.lines(Dialect::of(generation), shape);
        let source = format!(
            ".extern {FUNCTION}, {STACK_POINTER}\n{}",
            wrapper::around(chip, shape, &lines)
        );
        let caller = assemble_relocatable(generation, &source)
            .map_err(|error| refuse(format!("its loop cannot be assembled: {}", error.message)))?;
        let (symbol, stack) = (self.symbol.as_str(), self.signature.stack.map(|size| size.0));
        Target { library: &library, symbol, argument_bytes, stack, offsets }
            .link(chip, name, caller)
            .map_err(refuse)
    }

    fn library(&self, generation: Generation) -> Result<Library, String> {
        match &self.origin {
            Origin::Library(library) => Ok(library.clone()),
            Origin::Lowered(lowered) => {
                lowered.compiled(generation, |(_, library)| library.clone())
            }
            Origin::Source(_) => Err("its sizes are not settled".into()),
        }
    }
}

impl Call {
    /// The assembly for the call, and the bytes of its arguments that lie below `sp`.
    fn lines(&self, dialect: &Dialect, shape: &Shape) -> (String, u32) {
        let Dialect { wide, call, in_place, scratch: [scratch, ..], .. } = *dialect;
        let (mut pointers, mut numbers) = (POINTERS.into_iter(), dialect.arguments(self.returns));
        let mut lines = vec![
            format!("{wide} sp, #{STACK_POINTER}"),
            format!("{wide} p7, #{}", shape.addresses()),
        ];
        let (mut below, next) = (0, format!("[p7], #{}", wrapper::ADDRESS_STRIDE));
        for &parameter in &self.parameters {
            let register =
                if parameter == Passed::Address { pointers.next() } else { numbers.next() };
            let to = register.unwrap_or(scratch);
            lines.push(match parameter {
                Passed::Address => format!("lda {to}, {next}"),
                Passed::Number(value) => dialect.constant(to, value),
                Passed::Element(element) => {
                    let load = load(element);
                    format!("lda p6, {next}\n{load} {scratch}, [p6{in_place}]\nmov {to}, {scratch}")
                }
            });
            if register.is_none() {
                below += 4;
                lines.push(format!("st {scratch}, [sp, #-{below}]"));
            }
        }
        lines.push(format!("{call} #{FUNCTION}"));
        if self.returns {
            // The function keeps p7.
            lines.push(format!("lda p6, {next}\nst {RESULT}, [p6{in_place}]"));
        }
        (lines.join("\n"), below)
    }
}

/// The load that widens an `element` to 32 bits.
fn load(element: ElementType) -> &'static str {
    match (element, element.size()) {
        (ElementType::I8, _) => "lda.s8",
        (ElementType::I16, _) => "lda.s16",
        (_, 1) => "lda.u8",
        (_, 2) => "lda.u16",
        _ => "lda",
    }
}
