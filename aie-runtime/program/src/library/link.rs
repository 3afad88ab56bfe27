//! Linking one function of a library with the code that calls it, into a core's whole program.
//!
//! The stack comes first in the core's own memory, and the data follows it.

use std::collections::BTreeSet;
use std::fmt::Write;

use aie_hal::elf::Space;
use aie_hal::tile::{Description, Generation, TileKind};
use aie_hal::{Row, TileId};
use aie_isa::link::{FAILURE_PREFIX, Input, Script, Selection};
use aie_isa::{Object, assemble_relocatable};

use super::{Library, builtins};
use crate::dialect::{Dialect, STACK_ALIGNMENT};
use crate::link::window;
use crate::module::{STACK_END, STACK_START};
use crate::stacks::{RECORD_BYTES, placeholder};
use crate::{Module, printable};

/// The import by which the caller finds the function, and the first value of `sp`.
pub(crate) const FUNCTION: &str = "__kernel";
pub(crate) const STACK_POINTER: &str = "__stack_pointer";

/// Where a kernel's code starts, and where in the core's own memory its stack and data do. They are
/// zero for the first kernel of a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Offsets {
    pub(crate) code: u32,
    data: u32,
}

impl Offsets {
    /// Those of the kernel that follows `module`, which lies at these.
    pub(crate) fn after(self, chip: &Description, module: &Module) -> Self {
        let end = |space| {
            let segments = module.0.segments().filter(move |segment| segment.space == space);
            segments.map(|segment| segment.address + segment.size)
        };
        let memory = chip.data_memory(TileKind::Core).0 as u32;
        let stack = module.0.stack.iter().map(|stack| stack.room.end);
        let data = end(Space::Data).chain(stack).map(|end| end.saturating_sub(1) % memory + 1);
        Self {
            code: end(Space::Program).fold(self.code, u32::max).next_multiple_of(16),
            data: data.fold(self.data, u32::max).next_multiple_of(STACK_ALIGNMENT),
        }
    }

    /// Places `program`, which needs no stack, once for each address of a core's own memory.
    pub(crate) fn place(
        self,
        chip: &Description,
        name: &str,
        program: &Object,
    ) -> Result<Vec<Module>, String> {
        let inputs = [Input::object(name, program)];
        let program = Selection::new(chip.generation(), &inputs, "__start").map_err(text)?;
        let place = |own: u32| {
            let mut script = Script::default();
            (script.code, script.data) = (self.code, own + self.data);
            let module =
                Module::new(name, chip.generation(), program.place(&script).map_err(text)?);
            check_size(chip, &module.0.object, own).map(|()| module)
        };
        own_windows(chip).into_iter().map(place).collect()
    }
}

/// A function to link.
pub(crate) struct Target<'a> {
    pub(crate) library: &'a Library,
    pub(crate) symbol: &'a str,
    /// The bytes of its arguments that lie below `sp`.
    pub(crate) argument_bytes: u32,
    /// The stack that the user gives it, if it is not to be worked out.
    pub(crate) stack: Option<u64>,
    pub(crate) offsets: Offsets,
}

impl Target<'_> {
    /// The program that starts at the `__start` of `caller`, once for each address at which a core
    /// of `chip` sees its own memory.
    pub(crate) fn link(
        &self,
        chip: &Description,
        name: &str,
        mut caller: Object,
    ) -> Result<Vec<Module>, String> {
        let generation = chip.generation();
        let mut inputs = self.inputs(generation)?;
        let mut imports_anything = false;
        if let Ok(alone) = Selection::new(generation, &inputs, self.symbol) {
            imports_anything = alone.imports().keys().any(|it| !it.starts_with(FAILURE_PREFIX));
        }
        if imports_anything {
            inputs.push(Input::member("the built-in routines", builtins::of(generation)?));
        }
        let function = Selection::new(generation, &inputs, self.symbol).map_err(text)?;
        let failures = function.imports().into_keys().filter(|it| it.starts_with(FAILURE_PREFIX));
        let failures = Vec::from_iter(failures);
        let frames = self.frames(&function)?;
        let below = self.argument_bytes.next_multiple_of(STACK_ALIGNMENT);
        // A stack that cannot overflow needs a guard only to record a failure in.
        let is_guarded = self.stack.is_some() || !failures.is_empty();
        let used = frames.saturating_add(below.into());
        let memory = chip.data_memory(TileKind::Core).0;
        if used > memory {
            return Err(format!("it needs {used} bytes of stack, and a tile has {memory} in all"));
        }
        let size = (used as u32).next_multiple_of(4) + if is_guarded { RECORD_BYTES } else { 0 };

        caller.rename(FUNCTION, self.symbol);
        let stubs = stubs(generation, &failures)?;
        let ours = [Input::object("the kernel's loop", &caller), Input::object("the loop", &stubs)];
        let inputs = [&ours[..], &inputs].concat();
        let program = Selection::new(generation, &inputs, "__start").map_err(text)?;
        let place = |own: u32| {
            let (start, mut script) = (own + self.offsets.data, Script::default());
            script.code = self.offsets.code;
            script.symbols.insert(STACK_POINTER.into(), start + below);
            if size != 0 {
                let ends = [(STACK_START.into(), start), (STACK_END.into(), start + size)];
                script.symbols.extend(ends);
            }
            (script.data, script.stack_bytes) = (start + size, Some(used));
            let module = Module::new(name, generation, program.place(&script).map_err(text)?);
            check_size(chip, &module.0.object, own).map(|()| module)
        };
        own_windows(chip).into_iter().map(place).collect()
    }

    fn inputs(&self, generation: Generation) -> Result<Vec<Input<'_>>, String> {
        let members = || self.library.0.iter();
        let defines = |member: &&std::sync::Arc<super::Member>| {
            member.object.address_of(self.symbol).is_some()
        };
        if let Some(other) = members().find(defines)
            && !members().filter(defines).any(|member| member.suits(generation))
        {
            let (symbol, file) = (printable(self.symbol.as_bytes()), &other.name);
            return Err(format!(
                "`{symbol}` in {file} is compiled for {}, not {generation}",
                other.generation
            ));
        }
        let inputs = members().filter(|it| it.suits(generation)).map(|it| match it.is_archived {
            true => Input::member(&it.name, &it.object),
            false => Input::object(&it.name, &it.object),
        });
        Ok(inputs.collect())
    }

    fn frames(&self, function: &Selection<'_>) -> Result<u64, String> {
        match (function.stack_bytes(), self.stack) {
            (Ok(needed), Some(given)) if needed > given => {
                Err(format!("it needs {needed} bytes of stack, and was given {given}"))
            }
            (_, Some(bytes)) | (Ok(bytes), None) => Ok(bytes),
            (Err(error), None) => Err(format!("{error}; give its size with `Signature::stack`")),
        }
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

/// On AIE1 it differs between odd and even rows.
fn own_windows(chip: &Description) -> BTreeSet<u32> {
    let tile = |row| TileId::new(chip.first_usable_column(), Row(row));
    let tiles = (chip.first_core_row().0..chip.rows()).map(tile);
    tiles.filter_map(|tile| window(chip, tile, tile)).collect()
}

fn check_size(chip: &Description, program: &Object, start: u32) -> Result<(), String> {
    let data = program.sections()[1..].last().map_or(0, |last| last.address + last.size - start);
    for (what, size, room) in [
        ("code", program.code().len() as u64, chip.program_memory()),
        ("stack and data", data.into(), chip.data_memory(TileKind::Core)),
    ] {
        if size > room.0 {
            return Err(format!("its {what} would take {size} bytes, and a tile has {}", room.0));
        }
    }
    Ok(())
}

/// Defines each of `failures` as code that records it, as [`crate::stacks`] describes, and stops
/// the core with its locks held, so that nothing which it wrote goes on.
fn stubs(generation: Generation, failures: &[&str]) -> Result<Object, String> {
    let Dialect { wide, call, in_place, .. } = Dialect::of(generation);
    let mut source = format!(".line 0\n.extern {STACK_END}\n.global __fail\n");
    for (index, failure) in failures.iter().enumerate() {
        // The code that jumps here may have loads in flight.
        let _ = writeln!(source, ".global __fail{index}\n__fail{index}:\n.rept 8\nnop\n.endr");
        if let Some((_, register, _)) = placeholder(failure) {
            let _ = writeln!(source, "mov r1, {register}");
        }
        let _ = writeln!(source, "{call} #__fail");
    }
    let _ = writeln!(source, "__fail: mov r2, lr\n{wide} p0, #{STACK_END} - {RECORD_BYTES}");
    let _ = writeln!(source, "st r1, [p0], #4\nlda r3, [p0{in_place}]\nxor r3, r3, r2");
    let _ = writeln!(source, "st r3, [p0{in_place}]\n__stop: done\nj #__stop");
    let mut object = assemble_relocatable(generation, &source)
        .map_err(|error| format!("its failures cannot be recorded: {}", error.message))?;
    for (index, failure) in failures.iter().enumerate() {
        object.rename(&format!("__fail{index}"), failure);
    }
    Ok(object)
}
