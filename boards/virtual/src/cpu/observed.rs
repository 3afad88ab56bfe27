//! Runs a block while its cycles are counted.

use super::machine::Machine;
use super::memory::{self, ADDRESS_MASK, Access};
use super::step::{Action, PortOp};
use super::translate::{Block, NamedRegisters};
use crate::array::core_event;
use crate::array::engine::{Ports, Stop};

impl Machine {
    /// As [`run`](Self::run), with each step at its cycle.
    #[inline(never)]
    pub(super) fn run_observed(
        &mut self,
        block: &Block,
        first: usize,
        registers: &NamedRegisters,
        ports: &mut Ports<'_>,
    ) -> Result<(), (usize, Stop)> {
        let mut needs_care = self.undefined.taint.affects(&block.registers);
        let is_traced = ports.fabric.events.watches_core(ports.tile);
        let steps = block.steps().iter().zip(&block.details).enumerate();
        for (index, (step, details)) in steps.skip(first) {
            if let (Action::Compute(_), false) = (step.action, needs_care)
                && step.run_alone(&mut self.file, ports.memory())
            {
                continue;
            }
            if is_traced {
                self.announce(block, details.cycle.into(), ports);
            }
            if let Some(clock) = ports.clock() {
                clock.offset = details.cycle.into();
            }
            if let Some(Access { bytes, is_store }) = Access::of(step) {
                let address = memory::address(&self.file, step) & ADDRESS_MASK;
                ports.time_access(address, bytes as u32);
                ports.check_watchpoints(address, bytes as u32, is_store);
                if !needs_care && step.run_alone(&mut self.file, ports.memory()) {
                    continue;
                }
                needs_care = true;
            }
            let outcome = match needs_care {
                true => self.step_with_care(step, details, ports),
                false => self.perform(step, ports),
            };
            outcome.map_err(|stop| stop.resumed_from(index))?;
            // It may have waited far into the future, so those that are behind go first.
            if let Action::Port(PortOp::Acquire { .. }) = step.action {
                return Err(Stop::Yielded.resumed_from(index));
            }
        }
        if needs_care {
            self.end_with_care(block, registers, ports);
        }
        if is_traced {
            self.announce(block, block.issued.len(), ports);
        }
        self.announced = 0;
        ports.fabric.time_bundles(ports.tile, block.cycles);
        Ok(())
    }

    /// Raises the events of the block's bundles up to number `last`, before that can stall.
    fn announce(&mut self, block: &Block, last: usize, ports: &mut Ports<'_>) {
        let Some(start) = ports.clock().map(|clock| clock.time) else { return };
        let bundles = self.announced..block.issued.len().min(last + 1);
        let cycles = start + bundles.start as u64..start + bundles.end as u64;
        ports.fabric.raise_core_event(ports.tile, core_event::ACTIVE, cycles.clone());
        for (cycle, &events) in cycles.zip(block.issued.get(bundles.clone()).unwrap_or_default()) {
            for bit in (0..u16::BITS - events.leading_zeros()).filter(|bit| events >> bit & 1 == 1)
            {
                let event = core_event::INSTRUCTION_0 + bit as u8;
                ports.fabric.raise_core_event(ports.tile, event, cycle..cycle + 1);
            }
        }
        self.announced = self.announced.max(bundles.end);
    }
}
