//! The means by which each operation says what it reads, does and writes.

use aie_isa::table::{self, DELAY_SLOTS, Operation, Register, Span, Table, Value};
use aie_isa::{DecodeError, Generation, decode};

use super::NamedRegisters;
use super::task::{
    Bypass, Kind, Lowered, Moment, Phase, Place, Scheduled, Storage, Task, Temporary,
};
use crate::array::{Cause, core_event};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::common::STEP_POINTER;
use crate::cpu::file::{BRANCH, DISCARD, File, LONGEST_VALUE, ZEROS};
use crate::cpu::guess::Guess;
use crate::cpu::memory;
use crate::cpu::model::CoreModel;
use crate::cpu::step::{Action, MAX_OUTPUTS, PortOp, Step};

/// No source describes the operation.
pub(in crate::cpu) struct NotModelled;

/// Decodes the bundle that starts `code`, at address `pc`, and splits it into tasks.
pub(super) fn bundle(isa: Generation, code: &[u8], pc: u32) -> Result<Lowered, Cause> {
    let bundle = decode(isa, code).map_err(|error| {
        Cause::CoreFault(match error {
            DecodeError::Truncated { .. } => format!("no bundle of program memory is at {pc:#x}"),
            unknown => format!("{unknown} at {pc:#x}"),
        })
    })?;
    let mut lowered = Lowered { size: bundle.size() as u32, ..Lowered::default() };
    for operation in bundle.operations().iter().filter(|operation| !operation.row.is_nop()) {
        lowered.is_busy = true;
        lowered.events |= event_of(operation.row).map_or(0, event_bit);
        let mut lowering = Lowering { isa, operation, code, pc, out: &mut lowered };
        let known = (CoreModel::of(isa).lower)(&mut lowering);
        known.map_err(|NotModelled| {
            let bytes: String = code[..bundle.size()].iter().map(|b| format!("{b:02x}")).collect();
            Cause::NotModelled(format!("`{operation}`, in the bundle {bytes} at {pc:#x},"))
        })?;
    }
    let actions = lowered.tasks.iter().filter_map(|scheduled| event_of_step(&scheduled.task));
    lowered.events |= actions.fold(0, |all, event| all | event_bit(event));
    lowered.tasks.sort_by_key(|scheduled| scheduled.due);
    Ok(lowered)
}

pub(super) fn event_bit(event: u8) -> u16 {
    1 << (event - core_event::INSTRUCTION_0)
}

/// Of the vector operations, only the multiplier's raise an event.
fn event_of(row: &table::Row) -> Option<u8> {
    let multiplies = ["mul", "mac", "msc"].iter().any(|part| row.family.contains(part));
    match (row.family, row.memory) {
        ("jl" | "jal" | "jal_reg", _) => Some(core_event::CALL),
        ("ret", _) => Some(core_event::RETURN),
        (_, Some(access)) if access.stages.write.is_some() => Some(core_event::STORE),
        (_, Some(_)) => Some(core_event::LOAD),
        (family, None) => (multiplies && family.starts_with('v')).then_some(core_event::VECTOR),
    }
}

fn event_of_step(task: &Task) -> Option<u8> {
    let Action::Port(port) = task.action else { return None };
    Some(match port {
        PortOp::Event(number @ 0..2) => core_event::INSTRUCTION_0 + number,
        PortOp::Get { .. } => core_event::STREAM_GET,
        PortOp::Put { .. } => core_event::STREAM_PUT,
        PortOp::GetCascade => core_event::CASCADE_GET,
        PortOp::PutCascade => core_event::CASCADE_PUT,
        PortOp::Acquire { .. } => core_event::ACQUIRE,
        PortOp::Release { .. } => core_event::RELEASE,
        _ => return None,
    })
}

/// How a scalar register holds a 32-bit value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cpu) struct Width {
    spare_bits: u32,
    signed: bool,
}

impl Width {
    const FULL: Self = Self { spare_bits: 0, signed: false };

    pub(in crate::cpu) fn of(isa: Generation, register: &Register) -> Self {
        let spare_bits = 32 - register.bits.unwrap_or(32);
        let signed = CoreModel::of(isa).has_signed_modifiers
            && spare_bits > 0
            && register.name.starts_with('m');
        Self { spare_bits, signed }
    }

    pub(in crate::cpu) fn mask(self) -> u32 {
        u32::MAX >> self.spare_bits
    }

    pub(in crate::cpu) fn fit(self, value: u32) -> u32 {
        let signed = (value << self.spare_bits) as i32 >> self.spare_bits;
        if self.signed { signed as u32 } else { value & self.mask() }
    }

    /// The same as [`fit`](Self::fit), as a step that takes the spare bits as its parameter.
    fn fitter(self) -> Routine {
        fn fit<const SIGNED: bool>(file: &mut File, step: &Step) {
            let width = Width { spare_bits: step.parameter, signed: SIGNED };
            file.output(step, 0, width.fit(file.input(step, 0)));
        }
        if self.signed { routine!(fit::<true>) } else { routine!(fit::<false>) }
    }
}

/// Something to read or to write, and the stage at which that happens.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Operand {
    place: Place,
    /// `None` for what does not change: constants and temporaries.
    stage: Option<u32>,
    bypass: Option<&'static str>,
    width: Width,
}

impl Operand {
    /// Zeros, as long as any value.
    pub(in crate::cpu) const ZERO: Self =
        Self::timeless(Storage::Registers, ZEROS, LONGEST_VALUE as u16);
    /// A result that goes nowhere.
    pub(in crate::cpu) const NOWHERE: Self =
        Self::timeless(Storage::Registers, DISCARD, LONGEST_VALUE as u16);

    const fn timeless(storage: Storage, start: u16, len: u16) -> Self {
        let place = Place { storage, span: Span { start, len } };
        Self { place, stage: None, bypass: None, width: Width::FULL }
    }

    pub(in crate::cpu) const fn constant(value: u32) -> Self {
        Self::timeless(Storage::Constant(value), 0, 4)
    }

    pub(in crate::cpu) fn len(self) -> u16 {
        self.place.span.len
    }

    pub(in crate::cpu) fn part(self, offset: u16, len: u16) -> Self {
        Self { place: self.place.part(offset, len), ..self }
    }

    /// For a result that is known to fit its register.
    pub(in crate::cpu) fn fitting(self) -> Self {
        Self { width: Width::FULL, ..self }
    }

    fn as_constant(self) -> Option<u32> {
        match self.place.storage {
            Storage::Constant(value) => Some(value),
            _ => None,
        }
    }
}

/// One operation, on its way to becoming tasks.
pub(in crate::cpu) struct Lowering<'a> {
    pub(in crate::cpu) isa: Generation,
    operation: &'a Operation,
    code: &'a [u8],
    pc: u32,
    out: &'a mut Lowered,
}

impl Lowering<'_> {
    pub(in crate::cpu) fn row(&self) -> &'static table::Row {
        self.operation.row
    }

    pub(in crate::cpu) fn has(&self, name: &str) -> bool {
        self.operation.operand(name).is_some()
    }

    /// The value of an operand that is a number.
    pub(in crate::cpu) fn number(&self, name: &str) -> Option<u32> {
        self.input(name).as_constant()
    }

    /// The register or the piece of text that an operand names, else nothing.
    pub(in crate::cpu) fn text(&self, name: &str) -> &'static str {
        match self.operation.operand(name) {
            Some((_, Value::Register(register))) => register.name,
            _ => "",
        }
    }

    /// The operand `name`, to be read. Zeros if the row lacks it.
    pub(in crate::cpu) fn input(&self, name: &str) -> Operand {
        self.inputs(name).next().unwrap_or(Operand::ZERO)
    }

    /// The operand `name`, to be written. Nowhere if the row lacks it.
    pub(in crate::cpu) fn output(&self, name: &str) -> Operand {
        self.outputs(name).next().unwrap_or(Operand::NOWHERE)
    }

    /// Each run of storage behind an operand that is read.
    pub(in crate::cpu) fn inputs(&self, name: &str) -> impl Iterator<Item = Operand> + use<> {
        let number = match self.operation.operand(name) {
            Some((_, Value::Number(number))) => Some(Operand::constant(number as u32)),
            _ => None,
        };
        number.into_iter().chain(self.runs(name, |stages| stages.read))
    }

    /// Each run of storage behind an operand that is written.
    pub(in crate::cpu) fn outputs(&self, name: &str) -> impl Iterator<Item = Operand> + use<> {
        self.runs(name, |stages| stages.write)
    }

    fn runs(
        &self,
        name: &str,
        stage: fn(table::Stages) -> Option<u32>,
    ) -> impl Iterator<Item = Operand> + use<> {
        let isa = self.isa;
        let found = match self.operation.operand(name) {
            Some((operand, Value::Register(register))) => Some((operand, register)),
            _ => None,
        };
        let found = found.filter(|(operand, _)| stage(operand.stages).is_some());
        found.into_iter().flat_map(move |(operand, register)| {
            register.spans.iter().map(move |&span| Operand {
                place: Place::register(span),
                stage: stage(operand.stages),
                bypass: operand.bypass(register),
                width: Width::of(isa, register),
            })
        })
    }

    /// Room for a value between two tasks.
    pub(in crate::cpu) fn temporary(&mut self, len: u16) -> Operand {
        debug_assert!(usize::from(len) <= LONGEST_VALUE);
        let id = self.out.temporaries.len() as u16;
        let written = Moment::of_stage(0);
        self.out.temporaries.push(Temporary { len, written, last_read_cycle: 0 });
        Operand::timeless(Storage::Temporary(id), 0, len)
    }

    /// Runs `compute` as soon as its inputs have been read.
    pub(in crate::cpu) fn compute(&mut self, compute: Routine, from: &[Operand], to: &[Operand]) {
        self.act(compute, 0, from, to);
    }

    /// Sets the pointer `to` to the sum of an address and an offset.
    pub(in crate::cpu) fn step_pointer(&mut self, from: [Operand; 2], to: Operand) {
        let due = Moment { phase: Phase::PointerStep, ..Moment::of_stage(1) };
        self.schedule(due, Action::Compute(STEP_POINTER), 0, &from, &[to.fitting()]);
    }

    /// Runs `compute` for a new temporary of `len` bytes.
    pub(in crate::cpu) fn value(
        &mut self,
        compute: Routine,
        from: &[Operand],
        len: u16,
    ) -> Operand {
        let result = self.temporary(len);
        self.compute(compute, from, &[result]);
        result
    }

    /// The same as [`compute`](Self::compute), for a routine that takes a parameter.
    pub(in crate::cpu) fn act(
        &mut self,
        compute: Routine,
        parameter: u32,
        from: &[Operand],
        to: &[Operand],
    ) {
        self.schedule(Moment::of_stage(1), Action::Compute(compute), parameter, from, to);
    }

    /// Deals with the array at `stage`, after that cycle's memory accesses.
    pub(in crate::cpu) fn port(
        &mut self,
        port: PortOp,
        stage: u32,
        from: &[Operand],
        to: &[Operand],
    ) {
        let due = Moment { phase: Phase::Port, ..Moment::of_stage(stage) };
        self.schedule(due, Action::Port(port), 0, from, to);
    }

    pub(in crate::cpu) fn guess(&mut self, guess: Guess) {
        self.port(PortOp::Guess(guess), 1, &[], &[]);
    }

    pub(in crate::cpu) fn copy(&mut self, from: Operand, to: Operand) {
        if let Some(value) = from.as_constant() {
            self.commit(Operand::constant(to.width.fit(value)).place, to);
        } else if to.width == Width::FULL {
            let held = self.hold(from.part(0, to.len()));
            self.commit(held, to);
        } else {
            self.act(to.width.fitter(), to.width.spare_bits, &[from], &[to.fitting()]);
        }
    }

    /// Reads `to.len()` bytes from the sum of the two parts of `address`, at the row's stage.
    pub(in crate::cpu) fn load(&mut self, address: [Operand; 2], to: Operand) {
        // A store of part of a line reads that line in the cycle in which it writes it.
        let stages = self.row().memory.map(|access| access.stages).unwrap_or_default();
        let stage = stages.read.or(stages.write).unwrap_or(1);
        let (load, parameter) = memory::access(to.len(), false);
        self.schedule(Moment::of_stage(stage), Action::Memory(load), parameter, &address, &[to]);
    }

    pub(in crate::cpu) fn store(&mut self, [base, offset]: [Operand; 2], from: Operand) {
        let stage = self.row().memory.and_then(|access| access.stages.write).unwrap_or(1);
        let due = Moment { phase: Phase::Store, ..Moment::of_stage(stage) };
        let (store, parameter) = memory::access(from.len(), true);
        let parameter =
            parameter | if self.text("p") == "sp" { memory::Access::ON_STACK } else { 0 };
        self.schedule(due, Action::Memory(store), parameter, &[base, offset, from], &[]);
    }

    /// Where a branch writes its target, or [`NOT_TAKEN`](crate::cpu::file::NOT_TAKEN).
    pub(in crate::cpu) fn branch_target(&self) -> Operand {
        Operand { stage: Some(DELAY_SLOTS + 1), ..Operand::timeless(Storage::Registers, BRANCH, 4) }
    }

    /// The address after this bundle's delay slots.
    pub(in crate::cpu) fn return_address(&mut self) -> u32 {
        let size =
            |at| self.code.get(at).map_or(0, |&first| Table::of(self.isa).bundle_size(first));
        // A delay slot that does not decode stops the core before the address matters.
        let length = (0..=DELAY_SLOTS).fold(0, |at: usize, _| at + size(at));
        *self.out.return_address.insert(self.pc + length as u32)
    }

    pub(in crate::cpu) fn done(&mut self) {
        self.out.is_done = true;
    }

    /// Replaces `register` by `merge` of it and `from`, after the other writes of this cycle.
    pub(in crate::cpu) fn merge_flags(&mut self, register: &str, merge: Routine, from: &[Operand]) {
        let Some(register) = Table::of(self.isa).register(register) else { return };
        let Span { start, len } = register.spans[0];
        let flags = Operand::timeless(Storage::Registers, start, len);
        let ready = from.iter().map(|&operand| self.ready(operand).cycle).max().unwrap_or(0);
        let due = Moment { cycle: ready + 1, phase: Phase::Flags };
        self.schedule(due, Action::Compute(merge), 0, &[&[flags], from].concat(), &[flags]);
    }

    fn ready(&self, operand: Operand) -> Moment {
        match operand.place.as_temporary() {
            Some(id) => self.out.temporaries[id].written,
            None => Moment::of_stage(operand.stage.unwrap_or(0)),
        }
    }

    fn push(&mut self, due: Moment, task: Task, bypass: Bypass) {
        for id in task.inputs.iter().filter_map(|place| place.as_temporary()) {
            let last = &mut self.out.temporaries[id].last_read_cycle;
            *last = due.cycle.max(*last);
        }
        for id in task.outputs.iter().filter_map(|place| place.as_temporary()) {
            self.out.temporaries[id].written = due;
        }
        self.out.tasks.push(Scheduled { due, task, bypass });
    }

    /// Keeps the value that `operand` has at its stage.
    fn hold(&mut self, operand: Operand) -> Place {
        let Some(stage) = operand.stage else { return operand.place };
        let held = self.temporary(operand.len()).place;
        let bypass = operand.bypass.map_or(Bypass::None, |network| Bypass::Reads(network, 1));
        self.push(Moment::of_stage(stage), Task::copy(operand.place, held, 0), bypass);
        held
    }

    /// Makes `from` the value of `to` at its stage.
    fn commit(&mut self, from: Place, to: Operand) {
        let Some(stage) = to.stage else { return };
        let NamedRegisters { start, end, count, stack_pointer } = NamedRegisters::of(self.isa);
        let is_stack_pointer = to.place.span == Span { start: stack_pointer, len: 4 };
        // Only AIE1 reads at stage 0, and never the registers that steer the program.
        let steers = || [BRANCH, start, end, count].contains(&to.place.span.start);
        let due = if CoreModel::of(self.isa).reads_at_issue && to.len() == 4 && !steers() {
            Moment { cycle: stage, phase: Phase::LateCommit }
        } else {
            Moment { cycle: stage - 1, phase: Phase::Commit }
        };
        debug_assert!(from.as_temporary().is_none_or(|id| self.out.temporaries[id].written < due));
        let bypass = to.bypass.map_or(Bypass::None, |network| Bypass::Offers(network, stage));
        self.push(due, Task::copy(from, to.place, 0), bypass);
        if is_stack_pointer {
            let (action, inputs) = (Action::Compute(routine!(memory::check_stack)), [from].into());
            let (parameter, outputs) = Default::default();
            let check =
                Task { action, parameter, inputs, outputs, kind: Kind::Other, pc: 0, cycle: 0 };
            self.push(due, check, Bypass::None);
        }
    }

    fn schedule(
        &mut self,
        earliest: Moment,
        action: Action,
        parameter: u32,
        from: &[Operand],
        to: &[Operand],
    ) {
        let due = from.iter().map(|&operand| self.ready(operand)).fold(earliest, Moment::max);
        let (mut network, mut bypassed) = (None, 0);
        let inputs = from.iter().enumerate().map(|(index, &operand)| {
            if operand.stage != Some(due.cycle + 1) || due.phase < Phase::Compute {
                return self.hold(operand);
            }
            bypassed |= u8::from(operand.bypass.is_some()) << index;
            network = network.or(operand.bypass);
            operand.place
        });
        let inputs = inputs.collect();
        let held = |this: &mut Self, to: Operand| match to.stage {
            Some(_) => this.temporary(to.len()),
            None => to,
        };
        let results: heapless::Vec<Operand, MAX_OUTPUTS> =
            to.iter().map(|&operand| held(self, operand)).collect();
        let outputs = results.iter().map(|result| result.place).collect();
        let kind =
            if earliest.phase == Phase::PointerStep { Kind::PointerStep } else { Kind::Other };
        let task = Task { action, parameter, inputs, outputs, kind, pc: 0, cycle: 0 };
        self.push(due, task, network.map_or(Bypass::None, |name| Bypass::Reads(name, bypassed)));
        for (&result, &operand) in results.iter().zip(to).filter(|(_, to)| to.stage.is_some()) {
            self.copy(result, operand);
        }
    }
}
