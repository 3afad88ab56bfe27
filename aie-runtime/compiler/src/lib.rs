//! Compiles kernels for the cores of every generation of AI Engine.
//!
//! A graph does this by itself. Call [`compile`] to see what becomes of a kernel: its
//! [listing](Compiled::listing), and a [report](Compiled::loops) on each loop.
//!
//! | Step | Module |
//! |---|---|
//! | unrolling, folding, common subexpressions, hoisting, instruction selection | `lower` |
//! | dead code, pointers, copies, control registers, registers and spills, the frame | `machine` |
//! | modulo scheduling of loops, list scheduling of the rest | `schedule` |
//! | bundle formats, alignment, relocations, source lines | `object` |

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod lower;
mod machine;
mod object;
mod report;
mod schedule;
mod target;

use aie_isa::check::Level;
pub use aie_isa::{Generation, Object};
use aie_kernel::ir;

use self::lower::Goal;
use self::machine::{Function, Kind, Place, Routine, address, allocate, frame, modes, simplify};
use self::object::Unit;
pub use self::report::LoopReport;
use self::target::{Pattern, Target};

const PROGRAM_BYTES: u32 = 16 * 1024;
/// Code beyond this is made again without unrolling and with calls, to leave room for the core's other code.
const ROOMY_BYTES: u32 = 10 * 1024;
/// How many vector registers a crowded loop is given, at the cost of spills.
const SPARE_VECTORS: usize = 3;

/// Why a kernel could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// The function breaks a rule of the IR.
    #[error(transparent)]
    Malformed(#[from] ir::Malformed),
    /// The code does not fit a core.
    #[error(
        "the code outgrows the {PROGRAM_BYTES} bytes of program memory: split the kernel in two, or unroll less"
    )]
    TooLarge,
    /// More values are live at once than the stack frame can hold.
    #[error("too many values are in use at once: keep some of them in a local array")]
    TooManyValues,
    /// A fault of the compiler itself.
    #[error("the compiler failed, which is a bug in it: {0}")]
    Internal(String),
}

impl CompileError {
    fn internal(reason: String) -> Self {
        Self::Internal(reason)
    }
}

/// A kernel's machine code.
#[derive(Clone, Debug)]
pub struct Compiled {
    object: Object,
    generation: Generation,
    code_bytes: u32,
    stack_bytes: u32,
    loops: Vec<LoopReport>,
    cycles: u64,
}

impl Compiled {
    /// A relocatable object, with a function of the kernel's name. That takes a pointer to each
    /// argument under the vendor's calling convention. The arguments and the stack must be aligned
    /// to 64 bytes on AIE2P, and to 32 elsewhere.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The program memory that it takes.
    pub fn code_bytes(&self) -> u32 {
        self.code_bytes
    }

    /// The stack that it takes.
    pub fn stack_bytes(&self) -> u32 {
        self.stack_bytes
    }

    /// About how many cycles a firing takes, without stalls. That counts both arms of each branch,
    /// and one round of each loop whose length depends on the data.
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// The loops of the source that are not unrolled, in the order of the code.
    pub fn loops(&self) -> &[LoopReport] {
        &self.loops
    }

    /// The code as text, with the lines of the source.
    pub fn listing(&self) -> String {
        self.object
            .listings(self.generation)
            .iter()
            .map(|(_, listing)| listing.to_string())
            .collect()
    }
}

/// Whether the cores of `generation` multiply tiles of `factor` in one operation.
pub fn has_matrix_mode(generation: Generation, factor: ir::Element) -> bool {
    let modes = Target::of(generation).description.vectors.iter().flat_map(|it| it.multipliers);
    modes
        .filter(|it| it.is_float == factor.is_float() && it.bits[..2] == [factor.bits(); 2])
        .any(|it| matches!(it.pattern, Pattern::Matrix(_)))
}

/// Compiles `function` for the cores of `generation`. The code has passed the hazard checker.
pub fn compile(function: &ir::Function, generation: Generation) -> Result<Compiled, CompileError> {
    function.verify()?;
    let target = Target::of(generation);
    let compiled = match compile_for(function, target, Goal::Speed) {
        Ok(fast) if fast.code_bytes <= ROOMY_BYTES => fast,
        fast @ (Ok(_) | Err(CompileError::TooLarge | CompileError::TooManyValues)) => {
            match (fast, compile_for(function, target, Goal::Size)) {
                (Ok(fast), Ok(small)) if fast.code_bytes <= small.code_bytes => fast,
                (fast, small) => small.or(fast)?,
            }
        }
        Err(error) => return Err(error),
    };
    let reports = compiled.object.check(generation, Level::Documented);
    match reports.into_iter().flat_map(|(_, report)| report.findings).next() {
        Some(it) => {
            Err(CompileError::internal(format!("{} at {:#x}: {}", it.rule, it.address, it.text)))
        }
        None => Ok(compiled),
    }
}

fn compile_for(
    source: &ir::Function,
    target: &'static Target,
    goal: Goal,
) -> Result<Compiled, CompileError> {
    let (kernel, frame) = finish(source.name.clone(), None, lower::lower(source, target, goal)?)?;
    let routine =
        |it| finish(format!("{}.{it:?}", source.name), Some(it), lower::routine(it, target));
    let routines = kernel.function.routines().into_iter().map(routine);
    let (routines, frames): (Vec<_>, Vec<_>) = routines.collect::<Result<_, _>>()?;
    let (object, code_bytes) = object::write(&kernel, &routines)?;
    if code_bytes > PROGRAM_BYTES {
        return Err(CompileError::TooLarge);
    }
    let stack_bytes = frame + frames.into_iter().max().unwrap_or(0);
    let (cycles, loops) = report::summarise(&kernel, &routines);
    Ok(Compiled { object, generation: target.generation, code_bytes, stack_bytes, loops, cycles })
}

/// Takes lowered code to its bundles. Also gives the size of its frame.
fn finish(
    name: String,
    routine: Option<Routine>,
    mut function: Function,
) -> Result<(Unit, u32), CompileError> {
    simplify::remove_dead_code(&mut function);
    frame::share_buffers(&mut function, &Place::Temporary);
    address::assign_pointers(&mut function);
    simplify::remove_dead_code(&mut function);
    simplify::coalesce(&mut function);
    // An operation takes more than two bytes in any bundle, so this saves a hopeless search.
    if function.code.iter().filter(|it| it.kind == Kind::Plain).count() > PROGRAM_BYTES as usize / 2
    {
        return Err(CompileError::TooLarge);
    }
    modes::set_modes(&mut function);
    frame::keep_return_address(&mut function);
    let place = |mut function, spare| {
        let mut allocation = allocate::allocate(&mut function, spare)?;
        let frame = frame::add_frame(&mut function, &mut allocation);
        let schedule = schedule::schedule(&function, &allocation)?;
        Ok((Unit { name: name.clone(), routine, function, schedule }, frame))
    };
    let first = place(function.clone(), 0)?;
    // Loading a few constants again in each round can be quicker than holding them all.
    let second = first.0.schedule.is_crowded.then(|| place(function, SPARE_VECTORS));
    Ok(match second {
        Some(Ok::<_, CompileError>(second))
            if second.0.schedule.cycles() < first.0.schedule.cycles() =>
        {
            second
        }
        _ => first,
    })
}
