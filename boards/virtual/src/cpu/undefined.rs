//! Accesses that break the rules, and where their values go.
//!
//! A store outside a core's memories or its kernel's regions is a fault at once. A load there, or
//! of unwritten memory, gives an *undefined* value. Start-up code and pipelined loops make such
//! loads and drop the result, so it is a fault only if it matters.
//!
//! To learn that, each step that takes an undefined value runs twice: as it is, and as if the load
//! had given other bytes. The [difference](super::taint) follows the results, into memory too, and
//! ends where they agree. So it needs no rule for each operation, and a lane that is shuffled away
//! or multiplied by zero raises no alarm. A difference that the core sends, that a DMA
//! channel takes out of the array, or that changes a branch or a store's address is a fault.

use aie_isa::table::Span;

use super::file::{BRANCH, File, LONGEST_VALUE};
use super::machine::Machine;
use super::memory::{self, ADDRESS_MASK, Access};
use super::step::{Action, PortOp, Step};
use super::taint::Taint;
use super::translate::{Block, Exit, NamedRegisters, StepDetails};
use crate::array::Cause;
use crate::array::engine::{Ports, Stop};
use crate::array::written::{self, LINE, Source, UNWRITTEN, other_value};

const STEERED: &str = "steered the program";

#[derive(Default)]
pub(super) struct Undefined {
    pub(super) taint: Taint,
    /// Where a step runs for the second time.
    twin: Option<Box<File>>,
    /// The bundles that have been blamed, in order.
    blamed: Vec<u16>,
    /// The last value whose use was reported.
    used: Option<Source>,
}

impl Undefined {
    /// Whether this is the first fault of the bundle at `pc`.
    fn blame(&mut self, pc: u16) -> bool {
        let position = self.blamed.binary_search(&pc).err();
        position.inspect(|&position| self.blamed.insert(position, pc)).is_some()
    }

    fn is_first_use(&mut self, source: Source, here: usize) -> bool {
        match source {
            Source::Load { tile, pc, .. } if tile == here => self.blame(pc),
            _ => true,
        }
    }

    fn report_use(&mut self, source: Source, effect: &str, ports: &mut Ports<'_>) {
        if self.used.replace(source) != Some(source) && self.is_first_use(source, ports.tile) {
            ports.fabric.report_use(source, effect.into());
        }
    }
}

fn spans<const N: usize>(starts: [u16; N], lengths: [u16; N]) -> impl Iterator<Item = Span> {
    starts.into_iter().zip(lengths).map(|(start, len)| Span { start, len }).filter(|it| it.len > 0)
}

impl Machine {
    /// As [`run`](Self::run), for a block that makes or meets an undefined value.
    #[inline(never)]
    pub(super) fn run_with_care(
        &mut self,
        block: &Block,
        first: usize,
        registers: &NamedRegisters,
        ports: &mut Ports<'_>,
    ) -> Result<(), (usize, Stop)> {
        for (index, (step, lengths)) in
            block.steps().iter().zip(&block.details).enumerate().skip(first)
        {
            self.step_with_care(step, lengths, ports).map_err(|stop| stop.resumed_from(index))?;
        }
        self.end_with_care(block, registers, ports);
        Ok(())
    }

    pub(super) fn end_with_care(
        &mut self,
        block: &Block,
        registers: &NamedRegisters,
        ports: &mut Ports<'_>,
    ) {
        let in_loop = matches!(block.exit, Exit::Next { at_loop_end: true });
        let steering = [BRANCH, registers.end, registers.start, registers.count];
        for &start in &steering[..if in_loop { 4 } else { 2 }] {
            let span = Span { start, len: 4 };
            if let Some(source) = self.undefined.taint.source(span) {
                self.undefined.report_use(source, STEERED, ports);
                self.undefined.taint.clear(span);
            }
        }
        self.undefined.taint.end_block(block.handover_area());
    }

    pub(super) fn step_with_care(
        &mut self,
        step: &Step,
        lengths: &StepDetails,
        ports: &mut Ports<'_>,
    ) -> Result<(), Stop> {
        let taint = &self.undefined.taint;
        let source = spans(step.inputs, lengths.inputs).find_map(|span| taint.source(span));
        if let Some(access) = Access::of(step) {
            if source.is_none() && step.run_alone(&mut self.file, ports.memory()) {
                spans(step.outputs, lengths.outputs).for_each(|it| self.undefined.taint.clear(it));
            } else {
                self.access_with_care(access, step, source, ports);
            }
            return Ok(());
        }
        let effect = match (step.action, source) {
            (Action::Compute(_), Some(source)) => {
                return self.compute_twice(step, lengths, source, ports);
            }
            (Action::Port(PortOp::Put { .. } | PortOp::PacketHeader), _) => "was sent on a stream",
            (Action::Port(PortOp::PutCascade), _) => "was sent on the cascade",
            _ => STEERED,
        };
        let outcome = self.perform(step, ports);
        if outcome.as_ref().is_err_and(Stop::is_retried) {
            return outcome;
        }
        if let (Action::Port(_), Some(source)) = (step.action, source) {
            self.undefined.report_use(source, effect, ports);
        }
        spans(step.outputs, lengths.outputs).for_each(|span| self.undefined.taint.clear(span));
        outcome
    }

    fn compute_twice(
        &mut self,
        step: &Step,
        lengths: &StepDetails,
        source: Source,
        ports: &mut Ports<'_>,
    ) -> Result<(), Stop> {
        let mut twin = self.undefined.twin.take().unwrap_or_else(File::new);
        for span in spans(step.inputs, lengths.inputs).chain(spans(step.outputs, lengths.outputs)) {
            // An action may read more than its operand, and ignore the rest.
            let bytes = twin.bytes_mut(span.start, LONGEST_VALUE);
            bytes.copy_from_slice(self.file.bytes(span.start, LONGEST_VALUE));
            self.undefined.taint.apply(span.start, bytes);
        }
        let has_meaning = step.run_alone(&mut twin, ports.memory());
        self.perform(step, ports)?;
        for Span { start, len } in spans(step.outputs, lengths.outputs) {
            let mut difference = [u8::MAX; LONGEST_VALUE];
            let pairs =
                self.file.bytes(start, len.into()).iter().zip(twin.bytes(start, len.into()));
            if has_meaning {
                difference
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(byte, (ours, other))| *byte = ours ^ other);
            }
            self.undefined.taint.set(start, &difference[..len.into()], source);
        }
        self.undefined.twin = Some(twin);
        Ok(())
    }

    fn access_with_care(
        &mut self,
        access: Access,
        step: &Step,
        source: Option<Source>,
        ports: &mut Ports<'_>,
    ) {
        let asked = memory::address(&self.file, step) & ADDRESS_MASK;
        let other = [0, 1].map(|index| {
            let mut word: [u8; 4] = self.file.input(step, index);
            self.undefined.taint.apply(step.inputs[index], &mut word);
            u32::from_le_bytes(word)
        });
        // Where the address comes from, if it is itself undefined.
        let wild = source.filter(|_| other[0].wrapping_add(other[1]) & ADDRESS_MASK != asked);
        let address = asked - asked % access.bytes as u32;
        let (pc, bytes) = (u32::from(step.pc), access.bytes as u32);
        let stray = self.file.memory.first_stray(address..address + bytes, access.is_store);
        let is_mapped = self.file.memory.place(address).is_some();
        match (wild, stray) {
            (Some(source), _) if access.is_store => {
                self.undefined.report_use(source, "became the address of a store", ports);
            }
            (None, _) if address != asked && is_mapped && self.undefined.blame(step.pc) => {
                let place = ports.fabric.describe_address(ports.tile, asked);
                ports.report(Cause::Misaligned { pc, address: asked, bytes, place });
            }
            // Vendors' start-up code saves registers before it has a stack. The store goes nowhere,
            // and loading it back gives an undefined value.
            (None, _) if !is_mapped && step.parameter & Access::ON_STACK != 0 => {}
            (None, Some(address)) if access.is_store && self.undefined.blame(step.pc) => {
                let place = ports.fabric.describe_address(ports.tile, address);
                ports.report(Cause::StrayAccess { pc, address, place });
            }
            _ => {}
        }
        match access.is_store {
            true => self.store_with_care(address, access.bytes, step, ports),
            false => self.load_with_care(address, access.bytes, step, wild, ports),
        }
    }

    fn store_with_care(&mut self, address: u32, len: usize, step: &Step, ports: &mut Ports<'_>) {
        let Some(place) = self.file.memory.place(address) else { return };
        let (start, mut difference) = (step.inputs[2], [0; LONGEST_VALUE]);
        ports.memory()[place..place + len].copy_from_slice(self.file.bytes(start, len));
        self.undefined.taint.apply(start, &mut difference[..len]);
        let source = self.undefined.taint.source(Span { start, len: len as u16 });
        for (line, difference) in difference[..len].chunks(LINE).enumerate() {
            ports.fabric.mark_stored(place + line * LINE, difference, source);
        }
    }

    fn load_with_care(
        &mut self,
        address: u32,
        len: usize,
        step: &Step,
        wild: Option<Source>,
        ports: &mut Ports<'_>,
    ) {
        let (fabric, start) = (&*ports.fabric, step.outputs[0]);
        let (mut difference, mut source) = ([0; LONGEST_VALUE], wild);
        for (offset, difference) in (0..).step_by(LINE).zip(difference[..len].chunks_mut(LINE)) {
            let (first, len) = (address + u32::from(offset), difference.len());
            let (addresses, place) = (first..first + len as u32, self.file.memory.place(first));
            let values = place.map_or(&[0; LINE][..len], |place| &fabric.memory[place..][..len]);
            self.file.bytes_mut(start + offset, len).copy_from_slice(values);
            let flag = place.and_then(|place| written::flag(&fabric.memory, place));
            let is_unknown = wild.is_some() || flag == Some(UNWRITTEN);
            let stored = place.and_then(|place| fabric.taint_of(place..place + len));
            let from = stored.map(|(stored, from)| {
                difference.copy_from_slice(stored);
                from
            });
            if is_unknown || self.file.memory.first_stray(addresses.clone(), false).is_some() {
                for ((address, &value), difference) in addresses.zip(values).zip(difference) {
                    let is_allowed = self.file.memory.allows(address, false);
                    if is_unknown || !is_allowed {
                        *difference = other_value(address, value);
                        let (tile, pc) = (ports.tile, step.pc);
                        source = source.or(Some(Source::Load {
                            tile,
                            pc,
                            address,
                            is_unwritten: is_allowed,
                        }));
                    }
                }
            }
            source = source.or(from);
        }
        match source {
            Some(source) => self.undefined.taint.set(start, &difference[..len], source),
            None => self.undefined.taint.clear(Span { start, len: len as u16 }),
        }
    }
}
