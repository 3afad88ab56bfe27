//! Turns machine code into blocks of steps, once each.
//!
//! [`lower`] splits a bundle into tasks, each due some cycles after it issues. [`pipeline`] issues
//! bundles and lines the tasks up in the order of time. [`optimise`] then removes the copies that
//! only stood for a delay, wherever nothing could tell the difference.

mod lower;
mod optimise;
mod pipeline;
mod shared;
mod task;

use std::collections::HashMap;
use std::sync::Arc;

use aie_isa::Generation;
use aie_isa::table::Table;

pub(super) use self::lower::{Lowering, NotModelled, Operand, Width};
use self::pipeline::InFlight;
use self::task::Lowered;
use super::file::{CONSTANTS, File};
use super::step::{MAX_INPUTS, MAX_OUTPUTS, Step};
use super::taint::RegisterSet;
use crate::array::Cause;
use crate::array::engine::Ports;

/// Beyond these, everything is forgotten. The second leaves room for the longest block.
const MAX_BLOCKS: usize = 4096;
const MAX_CONSTANTS: usize = (0x1_0000 - CONSTANTS as usize) / 4 - 2048;

/// Where the hardware loop's registers lie in the file.
#[derive(Clone, Copy)]
pub(super) struct LoopRegisters {
    pub(super) start: u16,
    pub(super) end: u16,
    pub(super) count: u16,
}

impl LoopRegisters {
    pub(super) fn of(isa: Generation) -> Self {
        let at = |name| Table::of(isa).register(name).map_or(0, |found| found.spans[0].start);
        Self { start: at("ls"), end: at("le"), count: at("lc") }
    }
}

/// All that decides which steps come next.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    pc: u32,
    loop_end: u32,
    in_flight: InFlight,
}

/// What runs between two decisions on where to go.
pub(super) struct Block {
    pub(super) steps: Vec<Step>,
    /// For each step. They are seldom needed, and so lie apart.
    pub(super) details: Vec<StepDetails>,
    /// The events of each bundle that it issues.
    pub(super) issued: Vec<u16>,
    /// The registers that it reads or writes.
    pub(super) registers: RegisterSet,
    /// How many bundles it issues.
    pub(super) cycles: u32,
    /// How many of those are not no-ops.
    pub(super) busy_cycles: u32,
    /// The address after the last of them.
    pub(super) end: u32,
    pub(super) exit: Exit,
    pub(super) repeat: Repeat,
    entry: Entry,
    left_in_flight: InFlight,
    /// The blocks that have followed it, by address and loop end.
    successors: Vec<((u32, u32), usize)>,
}

pub(super) struct StepDetails {
    /// How many bundles the block has issued before the step's cycle.
    pub(super) cycle: u16,
    /// The bytes of each operand, and zero for those that the step lacks.
    pub(super) inputs: [u16; MAX_INPUTS],
    pub(super) outputs: [u16; MAX_OUTPUTS],
}

#[derive(Clone)]
pub(super) enum Exit {
    Next { at_loop_end: bool },
    Done,
    Fault(Cause),
}

/// What it means if a block follows itself.
#[derive(Clone, Copy)]
pub(super) enum Repeat {
    Anyhow,
    /// It leaves the core and the array just as they were.
    ForEver,
    /// It is the body of a hardware loop, and can neither stop the core nor steer it.
    Counted,
}

impl Block {
    /// The address of its first bundle.
    pub(super) fn start(&self) -> u32 {
        self.entry.pc
    }

    /// The handover area that it fills.
    pub(super) fn handover_area(&self) -> usize {
        1 - self.entry.in_flight.area
    }

    pub(super) fn pc_at(&self, step: usize) -> u32 {
        match (self.steps.get(step), &self.exit) {
            (None, Exit::Done | Exit::Fault(_)) => self.end,
            (Some(waiting), _) if step > 0 || waiting.can_stop() => waiting.pc.into(),
            _ => self.entry.pc,
        }
    }
}

/// The bundles of one program, each decoded when it is first reached.
struct Bundles {
    isa: Generation,
    by_address: HashMap<u32, Arc<Lowered>>,
}

impl Bundles {
    fn at(&mut self, pc: u32, program: &[u8]) -> Result<Arc<Lowered>, Cause> {
        if let Some(known) = self.by_address.get(&pc) {
            return Ok(Arc::clone(known));
        }
        let lowered = Arc::new(lower::bundle(self.isa, program, pc)?);
        self.by_address.insert(pc, Arc::clone(&lowered));
        Ok(lowered)
    }
}

/// Where each constant lies in the file.
#[derive(Default)]
struct Constants(HashMap<u32, u16>);

impl Constants {
    fn place(&mut self, value: u32, file: &mut File) -> u16 {
        let next = CONSTANTS + 4 * self.0.len() as u16;
        let at = *self.0.entry(value).or_insert(next);
        file.set(at, value);
        at
    }
}

/// The blocks of one core.
pub(super) struct Blocks {
    blocks: Vec<Block>,
    by_entry: HashMap<Entry, usize>,
    bundles: Bundles,
    constants: Constants,
    loop_registers: LoopRegisters,
    /// Program memory has changed since the blocks were made.
    stale: bool,
    /// Each block issues one bundle.
    is_single: bool,
}

impl Blocks {
    pub(super) fn new(isa: Generation) -> Self {
        Self {
            blocks: Vec::new(),
            by_entry: HashMap::new(),
            bundles: Bundles { isa, by_address: HashMap::new() },
            constants: Constants::default(),
            loop_registers: LoopRegisters::of(isa),
            stale: false,
            is_single: false,
        }
    }

    #[inline]
    pub(super) fn get(&self, block: usize) -> &Block {
        &self.blocks[block]
    }

    /// Takes effect after the block in progress, much as a core has fetched ahead.
    pub(super) fn invalidate(&mut self) {
        self.stale = true;
        self.blocks.iter_mut().for_each(|block| block.successors.clear());
    }

    pub(super) fn set_single(&mut self, is_single: bool) {
        if std::mem::replace(&mut self.is_single, is_single) != is_single {
            self.invalidate();
        }
    }

    /// The block at `pc`, with nothing in flight.
    pub(super) fn start(&mut self, pc: u32, file: &mut File, program: &[u8]) -> usize {
        self.find(pc, InFlight::default(), file, program)
    }

    /// `block`, or what replaces it if the host has changed the program or the loop's end.
    pub(super) fn refresh(&mut self, block: usize, file: &mut File, program: &[u8]) -> usize {
        let Entry { pc, loop_end, in_flight } = &self.blocks[block].entry;
        if !self.stale && *loop_end == file.get::<u32>(self.loop_registers.end) {
            return block;
        }
        self.find(*pc, in_flight.clone(), file, program)
    }

    /// The block that goes on at `pc` after `previous`.
    #[inline]
    pub(super) fn follow(
        &mut self,
        previous: usize,
        pc: u32,
        file: &mut File,
        ports: &Ports<'_>,
    ) -> usize {
        let key = (pc, file.get(self.loop_registers.end));
        match self.blocks[previous].successors.iter().find(|(known, _)| *known == key) {
            Some(&(_, block)) => block,
            None => self.link(previous, key, file, ports.program()),
        }
    }

    /// Whether `block` is known to follow itself.
    pub(super) fn repeats(&self, previous: usize, block: usize) -> bool {
        previous == block && self.blocks[block].successors.iter().any(|&(_, next)| next == block)
    }

    #[cold]
    fn link(&mut self, previous: usize, key: (u32, u32), file: &mut File, program: &[u8]) -> usize {
        let survives = !self.must_forget();
        let block = self.find(key.0, self.blocks[previous].left_in_flight.clone(), file, program);
        if survives {
            self.blocks[previous].successors.push((key, block));
        }
        block
    }

    fn must_forget(&self) -> bool {
        self.stale || self.blocks.len() >= MAX_BLOCKS || self.constants.0.len() > MAX_CONSTANTS
    }

    fn find(&mut self, pc: u32, in_flight: InFlight, file: &mut File, program: &[u8]) -> usize {
        if self.must_forget() {
            *self = Self { is_single: self.is_single, ..Self::new(self.bundles.isa) };
        }
        let entry = Entry { pc, loop_end: file.get(self.loop_registers.end), in_flight };
        *self.by_entry.entry(entry).or_insert_with_key(|entry| {
            let draft = shared::draft((self.bundles.isa, self.is_single), entry, program, || {
                let mut draft = pipeline::issue(
                    entry,
                    &mut self.bundles,
                    program,
                    self.loop_registers,
                    self.is_single,
                );
                optimise::remove_copies(&mut draft);
                draft
            });
            self.blocks.push(draft.finish(
                entry.clone(),
                self.loop_registers,
                &mut self.constants,
                file,
            ));
            self.blocks.len() - 1
        })
    }
}
