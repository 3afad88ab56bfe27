//! A core's control and status registers, and the turns of its engine.

use super::Array;
use super::debug::{BY_BREAKPOINT, HALTED};
use super::engine::{Engine, Ports, Stall, Stop};
use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::Generation;
use super::timing;
use super::trace::RecordKind;
use crate::cpu::Interpreter;
use crate::kernel::Kernel;

/// The core's register file, then its control registers.
pub(crate) const REGISTERS: std::ops::Range<u32> = 0x3_0000..0x3_2020;
const CONTROL: u32 = 0x3_2000;
const STATUS: u32 = 0x3_2004;
const ENABLE_EVENTS: u32 = 0x3_2008;
const DEBUG_CONTROL: u32 = 0x3_2010;
const DEBUG_STATUS: u32 = 0x3_201C;
const PROCESSOR_BUS: u32 = 0x3_2038;

const ENABLE: u32 = 1;
const RESET: u32 = 2;
/// In `ENABLE_EVENTS`; writing a one clears them.
const ENABLE_OCCURRED: u32 = 1 << 7;
const DISABLE_OCCURRED: u32 = 1 << 15;

/// Bundles that a core executes before the next unit's turn.
const TURN: u32 = 8192;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ready,
    Running,
    Stalled(Stall),
    /// Its program memory is empty.
    Blank,
    Idle,
    Done,
    Faulted,
}

pub(crate) struct CoreUnit {
    /// What runs in place of program memory. Like that, it outlasts resets.
    kernel: Option<Kernel>,
    engine: Option<Box<dyn Engine>>,
    state: State,
    control: u32,
    /// The bits of the debug status register: why it is halted for a debugger, if it is.
    halted: u32,
    /// The bundles that it has been asked to step, while halted.
    steps: u32,
    /// It has been let go at a breakpoint, which must not stop it again.
    is_resuming: bool,
}

impl CoreUnit {
    pub(crate) fn new() -> Self {
        Self {
            kernel: None,
            engine: None,
            state: State::Ready,
            control: RESET,
            halted: 0,
            steps: 0,
            is_resuming: false,
        }
    }

    pub(crate) fn power_up(&mut self) {
        *self = Self { kernel: self.kernel.take(), ..Self::new() };
    }

    fn restart(&mut self) {
        (self.engine, self.state) = (None, State::Ready);
    }

    pub(crate) fn can_run(&self) -> bool {
        self.control == ENABLE
            && (self.halted == 0 || self.steps > 0)
            && matches!(self.state, State::Ready | State::Running | State::Stalled(_))
    }

    fn status(&self) -> u32 {
        let state = match self.state {
            State::Stalled(Stall::Lock(lock)) => 1 << (6 + lock / 16 % 4),
            State::Stalled(Stall::StreamIn(stream)) => 1 << (10 + stream % 2),
            State::Stalled(Stall::StreamOut(stream)) => 1 << (12 + stream % 2),
            State::Stalled(Stall::CascadeIn) => 1 << 14,
            State::Stalled(Stall::CascadeOut) => 1 << 15,
            State::Faulted => 1 << 19,
            State::Done => 1 << 20,
            State::Ready | State::Running | State::Blank | State::Idle => 0,
        };
        self.control | u32::from(self.halted != 0 && self.steps == 0) << 16 | state
    }
}

/// The engine that executes a generation's machine code.
fn interpreter(generation: Generation) -> Box<dyn Engine> {
    Box::new(Interpreter::new(generation))
}

impl Fabric {
    pub(crate) fn is_disable_event(&self, tile: usize, number: u8) -> bool {
        let events: &[u32] = match self.device.generation {
            Generation::Aie1 => &[33, 34, 68, 69],
            Generation::Aie2 | Generation::Aie2p => &[33, 34],
        };
        events.get(usize::from(number))
            == Some(&(self.tiles[tile].register(ENABLE_EVENTS) >> 8 & 0x7F))
    }
}

impl Array {
    /// Makes the core run `kernel`, or with `None` its program memory, from the start.
    pub(crate) fn set_kernel(&mut self, tile: usize, kernel: Option<Kernel>) {
        self.cores[tile].kernel = kernel;
        self.cores[tile].restart();
        self.wake_core(tile);
    }

    pub(crate) fn busy_bundles(&self, tile: usize) -> u64 {
        self.cores[tile].engine.as_ref().map_or(0, |engine| engine.busy_bundles())
    }

    pub(super) fn wake_core(&mut self, tile: usize) {
        if self.cores[tile].can_run() {
            self.fabric.wake(Unit::Core(tile as u16));
        }
    }

    pub(super) fn program_changed(&mut self, tile: usize) {
        if let Some(engine) = &mut self.cores[tile].engine {
            engine.program_changed();
        }
        self.rouse(tile);
    }

    /// Has a core that was going nowhere look again, now that its code or registers have changed.
    fn rouse(&mut self, tile: usize) {
        let core = &mut self.cores[tile];
        if matches!(core.state, State::Blank | State::Idle) {
            core.state = State::Ready;
            self.wake_core(tile);
        }
    }

    pub(super) fn read_core(&self, tile: usize, offset: u32) -> u32 {
        let core = &self.cores[tile];
        let held = match offset {
            CONTROL => Some(core.control),
            STATUS => Some(core.status()),
            DEBUG_STATUS => Some(if core.steps == 0 { core.halted } else { 0 }),
            ..CONTROL => core.engine.as_ref().and_then(|engine| engine.read_register(offset)),
            _ => None,
        };
        held.unwrap_or_else(|| self.fabric.tiles[tile].register(offset))
    }

    pub(super) fn write_core(&mut self, index: usize, offset: u32, mut value: u32) {
        let (core, tile) = (&mut self.cores[index], &mut self.fabric.tiles[index]);
        let could_run = core.can_run();
        match offset {
            CONTROL => {
                core.control = value & (ENABLE | RESET);
                if value & RESET != 0 {
                    core.restart();
                }
            }
            ENABLE_EVENTS => {
                let flags = ENABLE_OCCURRED | DISABLE_OCCURRED;
                value = value & !flags | tile.register(offset) & flags & !value;
            }
            DEBUG_CONTROL => {
                let steps = value >> 2 & 0xF;
                core.is_resuming |= core.halted != 0;
                (core.halted, core.steps) = (u32::from(value & 1 != 0 || steps > 0), steps);
                value &= 1;
            }
            ..CONTROL if core.engine.as_mut().is_some_and(|e| e.write_register(offset, value)) => {
                return self.rouse(index);
            }
            _ => {}
        }
        tile.state.registers.insert(offset, value);
        self.fabric.write_debug_register(index, offset, value);
        if !could_run {
            self.fabric.time_core_start(index);
            self.wake_core(index);
        }
    }

    fn access_own_tile(&mut self, tile: usize, offset: u32, store: Option<u32>) {
        let value = store.unwrap_or_else(|| self.read_tile(tile, offset));
        if store.is_some() {
            self.write_tile(tile, offset, value);
        }
        // The core may just have reset itself.
        if let Some(engine) = &mut self.cores[tile].engine {
            engine.accessed(value);
        }
        self.wake_core(tile);
    }

    pub(super) fn step_core(&mut self, tile: usize) {
        self.give_turn(tile);
        while let Some((source, channel)) = self.fabric.broadcasts.pop() {
            let partition = self.fabric.tiles[source].partition;
            for (core, tile) in self.cores.iter_mut().zip(&self.fabric.tiles) {
                let cause = tile.halts_on(channel);
                if cause != 0 && tile.partition == partition {
                    (core.halted, core.steps) = (HALTED | cause, 0);
                }
            }
        }
    }

    fn give_turn(&mut self, tile: usize) {
        let (core, fabric) = (&mut self.cores[tile], &mut self.fabric);
        if !core.can_run() || fabric.tiles[tile].gated {
            return;
        }
        let engine = match (&mut core.engine, &core.kernel) {
            (Some(engine), _) => engine,
            (slot, Some(kernel)) => {
                slot.insert(kernel.engine(fabric.device, fabric.tiles[tile].id))
            }
            // Loaders enable every core of a design's columns, also those that they gave no program.
            (_, None) if fabric.program(tile).iter().all(|&byte| byte == 0) => {
                core.state = State::Blank;
                return;
            }
            (slot, None) => slot.insert(interpreter(fabric.device.generation)),
        };
        fabric.time_core_action(tile);
        if core.state != State::Running {
            fabric.trace(tile, RecordKind::CoreRunning);
        }
        let is_stepping = core.steps > 0 || fabric.needs_single_steps(tile);
        engine.set_single_steps(is_stepping);
        let turn = match (is_stepping, &fabric.timing) {
            (true, _) => 1,
            (false, Some(_)) => timing::TURN,
            (false, None) => fabric.share(TURN),
        };
        let is_resuming = std::mem::take(&mut core.is_resuming);
        // A core that waits in a bundle has passed the breakpoint there.
        let next = || engine.next_bundle().filter(|_| !matches!(core.state, State::Stalled(_)));
        if is_stepping
            && !is_resuming
            && next().is_some_and(|pc| fabric.tiles[tile].has_breakpoint(pc))
        {
            (core.halted, core.steps) = (HALTED | BY_BREAKPOINT, 0);
            return;
        }
        let mut budget = turn;
        let mut stop = engine.run(&mut Ports { fabric, tile }, &mut budget);
        fabric.now += u64::from(turn.saturating_sub(budget));
        fabric.time_core_action(tile);
        if is_stepping {
            let has_ended = matches!(stop, Stop::Done | Stop::Fault(_));
            let has_issued = !matches!(stop, Stop::Stalled(_)) && engine.next_bundle().is_some();
            core.steps = if has_ended { 0 } else { core.steps.saturating_sub(has_issued.into()) };
        }

        if let Stop::Access { offset, store } = stop {
            if fabric.tiles[tile].register(PROCESSOR_BUS) & ENABLE != 0 {
                core.state = State::Running;
                return self.access_own_tile(tile, offset, store);
            }
            let why = format!("it accessed register {offset:#x} while its processor bus was off");
            stop = Stop::Fault(Cause::CoreFault(why));
        }
        if matches!(stop, Stop::Done | Stop::Disabled) {
            core.control &= !ENABLE;
            *fabric.tiles[tile].state.registers.entry(ENABLE_EVENTS).or_default() |=
                DISABLE_OCCURRED;
        }
        core.state = match stop {
            Stop::Yielded | Stop::Access { .. } => State::Running,
            Stop::Stalled(stall) => State::Stalled(stall),
            Stop::Idle => State::Idle,
            Stop::Disabled => State::Ready,
            Stop::Done => State::Done,
            Stop::Fault(cause) => {
                fabric.report(tile, cause);
                State::Faulted
            }
        };
        match core.state {
            State::Running => fabric.wake(Unit::Core(tile as u16)),
            State::Stalled(Stall::Lock(lock)) => {
                fabric.trace(tile, RecordKind::CoreWaitsForLock { lock })
            }
            State::Stalled(_) => fabric.trace(tile, RecordKind::CoreWaitsForStream),
            _ => fabric.trace(tile, RecordKind::CoreStopped),
        }
    }
}
