//! Runs steps one after another, with no loop between them.
//!
//! Each step's [`Routine`] ends by calling that of the next step. An optimising compiler makes that
//! call a jump, so going on costs two host instructions, and each jump is predicted by itself.
//! Nothing relies on that: every so many steps the chain returns to its caller.
//!
//! A routine that refuses its step has done nothing, and returns the position of that step.

#![expect(unsafe_code, reason = "a bounds check would double the cost of going on")]

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::file::File;
use super::step::{Action, PortOp, Step, Unknown};
use crate::array::Memories;

/// The most calls that can be nested.
const LONGEST_RUN: usize = 64;

/// The position of a step in a list that ends in [`END`].
///
/// Only a step's own routine gets its position, and that of `END` does not go on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position<'a>(NonNull<Step>, PhantomData<&'a [Step]>);

/// Where a chain has stopped. That may be at `END`, so only this module can go on from it.
pub(super) struct Stopped<'a>(Position<'a>);

impl<'a> Position<'a> {
    #[inline(always)]
    pub(super) fn step(self) -> &'a Step {
        // SAFETY: it points into a list that is borrowed for `'a`.
        unsafe { self.0.as_ref() }
    }

    /// Runs the steps that follow, if this one `is_done`.
    #[inline(always)]
    pub(super) fn go_on(
        self,
        is_done: bool,
        file: &mut File,
        memories: &mut Memories,
    ) -> Stopped<'a> {
        if !is_done {
            return Stopped(self);
        }
        // SAFETY: this is not the position of `END`, so the list has another step.
        let next = Self(unsafe { self.0.add(1) }, PhantomData);
        next.step().routine.call(file, next, memories)
    }
}

type Signature = for<'a> fn(&mut File, Position<'a>, &mut Memories) -> Stopped<'a>;
type UnsafeSignature = for<'a> unsafe fn(&mut File, Position<'a>, &mut Memories) -> Stopped<'a>;

/// The code that performs a step and goes on. [`routine!`] makes one.
#[derive(Clone, Copy)]
pub(super) struct Routine(UnsafeSignature);

impl Routine {
    /// Returns to the caller of the chain.
    pub(super) const STOP: Self = Self::new(|_, at, _| Stopped(at));

    pub(super) const fn new(code: Signature) -> Self {
        Self(code)
    }

    /// # Safety
    /// The host must have the CPU features of `code`, which must need nothing else.
    #[cfg(target_arch = "x86_64")]
    pub(super) unsafe fn with_features(code: UnsafeSignature) -> Self {
        Self(code)
    }

    #[inline(always)]
    fn call<'a>(self, file: &mut File, at: Position<'a>, memories: &mut Memories) -> Stopped<'a> {
        // SAFETY: whoever made it has vouched for the host's features.
        unsafe { self.0(file, at, memories) }
    }
}

impl Step {
    /// Performs only this step, and returns whether that was done.
    #[inline]
    pub(super) fn run_alone(&self, file: &mut File, memories: &mut Memories) -> bool {
        let pair = [*self, END];
        let at = Position(NonNull::from(&pair).cast(), PhantomData);
        self.action.routine().call(file, at, memories).0 != at
    }
}

const END: Step = Step {
    routine: Routine::STOP,
    action: Action::Port(PortOp::Yield),
    inputs: [0; _],
    outputs: [0; _],
    pc: 0,
    parameter: 0,
};

/// The steps of a block, and then [`END`].
pub(super) struct Chain(Box<[Step]>);

impl Chain {
    pub(super) fn new(steps: impl ExactSizeIterator<Item = Step>) -> Self {
        let mut steps: Box<[Step]> = steps.chain([END]).collect();
        let pauses = steps.iter_mut().step_by(LONGEST_RUN).skip(1);
        pauses.for_each(|step| step.routine = Routine::STOP);
        Self(steps)
    }

    #[inline(always)]
    pub(super) fn steps(&self) -> &[Step] {
        self.0.split_last().map_or(&[], |(_, steps)| steps)
    }

    /// Runs the steps from `first` on, up to one that is refused or needs the rest of the array.
    /// Gives the index of that.
    #[inline(always)]
    pub(super) fn run(
        &self,
        first: usize,
        file: &mut File,
        memories: &mut Memories,
    ) -> Option<usize> {
        let (mut at, end) = (self.position(first), self.position(usize::MAX));
        let mut next = at.step().routine.call(file, at, memories).0;
        while next != end {
            at = next;
            if let Action::Compute(routine) | Action::Memory(routine) = at.step().action {
                next = routine.call(file, at, memories).0;
            }
            if next == at {
                return Some((at.0.addr().get() - self.0.as_ptr().addr()) / size_of::<Step>());
            }
        }
        None
    }

    /// That of step `index`, or of `END` if there is no such step.
    #[inline(always)]
    fn position(&self, index: usize) -> Position<'_> {
        // SAFETY: the list holds `END` at least, so the index lies within it.
        let step = unsafe { NonNull::from(&*self.0).cast().add(index.min(self.0.len() - 1)) };
        Position(step, PhantomData)
    }
}

/// What a computation returns.
pub(super) trait Outcome {
    /// Returns whether the step was done, and else leaves the reason in `file`.
    fn record(self, file: &mut File) -> bool;
}

impl Outcome for () {
    #[inline(always)]
    fn record(self, _: &mut File) -> bool {
        true
    }
}

impl Outcome for Result<(), Unknown> {
    #[inline(always)]
    fn record(self, file: &mut File) -> bool {
        self.map_err(|why| file.refusal = why).is_ok()
    }
}

/// Without optimisation this keeps the frame of `compute` off the stack while later steps run.
#[inline]
pub(super) fn attempt<O: Outcome>(
    compute: impl FnOnce(&mut File, &Step) -> O,
    file: &mut File,
    step: &Step,
) -> bool {
    compute(file, step).record(file)
}

/// The [`Routine`] of a function from the file and the step to an [`Outcome`].
///
/// After `access`, the function also takes the memories, and returns whether it has done the step.
macro_rules! routine {
    (access $access:expr) => {
        $crate::cpu::chain::Routine::new(|file, at, memories| {
            at.go_on($access(file, at.step(), memories), file, memories)
        })
    };
    ($compute:expr) => {
        $crate::cpu::chain::Routine::new(|file, at, memories| {
            at.go_on($crate::cpu::chain::attempt($compute, file, at.step()), file, memories)
        })
    };
}
pub(super) use routine;
