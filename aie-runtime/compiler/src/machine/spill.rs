//! Moves values out of registers: to the stack, or for a constant, to where it is used.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Access, Arg, BufferId, Function, Inst, Kind, Part, Place, Reg};
use crate::target::Class;

/// Where a value is to be had, once it has no register.
#[derive(Clone)]
enum Source {
    /// From memory. Nothing writes more than so many bytes of it.
    Slot(BufferId, u32),
    /// From running again the code that wrote this register.
    Code(Reg, Vec<Inst>),
}

#[derive(Default)]
pub(super) struct Spiller {
    /// The registers that live from one instruction to the next, and cannot be made shorter.
    shortest: HashSet<Reg>,
    /// The registers that hold a spilled value for the length of a loop.
    stand_ins: HashMap<Reg, Source>,
}

/// A load or a store of `bytes` at `offset` of a buffer on the stack.
pub(super) fn on_stack(inst: Inst, buffer: BufferId, offset: u32, bytes: u32) -> Inst {
    let (offset, is_store) = (offset as i32, inst.operand("d").is_none());
    let access =
        Access { buffer, root: None, offset, bytes, is_store, stride: 0, moves: Some([0; 2]) };
    let inst = inst.reads("p", Arg::Named("sp")).reads("o", Arg::Address(buffer, offset));
    Inst { access: Some(access), ..inst }
}

impl Spiller {
    pub(super) fn is_final(&self, reg: Reg) -> bool {
        self.shortest.contains(&reg)
    }

    fn short(&mut self, function: &mut Function, class: Class) -> Reg {
        let reg = function.reg(class);
        self.shortest.insert(reg);
        reg
    }

    /// What loads `part` from its slot, or stores it there.
    fn transfer(
        &mut self,
        function: &mut Function,
        part: Part,
        slot: BufferId,
        is_store: bool,
    ) -> Vec<Inst> {
        let (description, class) = (function.target.description, function.class(part.reg));
        if class == Class::Shift {
            let word = self.short(function, Class::Word);
            let mut code = self.transfer(function, word.word(), slot, is_store);
            match is_store {
                true => code.insert(0, Inst::copy(word, part)),
                false => code.push(Inst::copy(part, word)),
            }
            return code;
        }
        let ([load, store], bytes) = match &description.vectors {
            Some(vectors) if part.bytes > 8 => {
                (["vlda", "vst"], vectors.access_bytes.min(part.bytes))
            }
            _ => ([description.loads[4], description.stores[2]], 4),
        };
        let piece = |start| {
            let piece = part.reg.part(start, bytes);
            let inst = match is_store {
                true => Inst::new(store).reads("a", piece),
                false => Inst::new(load).writes("d", piece),
            };
            on_stack(inst, slot, start, bytes)
        };
        (part.start..part.start + part.bytes).step_by(bytes as usize).map(piece).collect()
    }

    fn reload(&mut self, function: &mut Function, part: Part, source: &Source) -> Vec<Inst> {
        match source {
            Source::Slot(slot, written) => {
                let bytes = part.bytes.min(written.saturating_sub(part.start));
                self.transfer(
                    function,
                    Part { bytes: if bytes == 0 { part.bytes } else { bytes }, ..part },
                    *slot,
                    false,
                )
            }
            Source::Code(old, code) => {
                let mut code = code.clone();
                code.iter_mut()
                    .for_each(|it| it.rename(|reg| if reg == *old { part.reg } else { reg }));
                code
            }
        }
    }

    fn sources(&self, function: &mut Function, regs: &[Reg]) -> HashMap<Reg, Source> {
        let mut writers: HashMap<Reg, Vec<(usize, Inst)>> =
            regs.iter().map(|&it| (it, Vec::new())).collect();
        for (at, inst) in function.code.iter().enumerate() {
            for reg in inst.written() {
                writers.entry(reg).and_modify(|writers| writers.push((at, inst.clone())));
            }
        }
        let source = |&reg: &Reg| {
            let writers = writers.remove(&reg).unwrap_or_default();
            let is_constant = writers.iter().enumerate().all(|(index, (at, inst))| {
                let has_inputs = inst.access.is_some() || inst.parts().any(|(it, _)| it.reg != reg);
                inst.kind == Kind::Plain && !has_inputs && *at == writers[0].0 + index
            });
            let source = match self.stand_ins.get(&reg) {
                Some(source) => source.clone(),
                None if is_constant => {
                    Source::Code(reg, writers.into_iter().map(|it| it.1).collect())
                }
                None => {
                    let parts = writers.iter().flat_map(|(_, inst)| inst.parts());
                    let parts = parts.filter(|(it, operand)| it.reg == reg && operand.is_written);
                    let written = parts.map(|(it, _)| it.start + it.bytes).max().unwrap_or(0);
                    Source::Slot(function.buffer(Place::Stack, function.whole(reg).bytes), written)
                }
            };
            (reg, source)
        };
        regs.iter().map(source).collect()
    }

    pub(super) fn spill(
        &mut self,
        function: &mut Function,
        regs: &[Reg],
        lifetimes: &[Range<usize>],
    ) {
        let sources = self.sources(function, regs);
        let mut old = std::mem::take(&mut function.code);
        let mut code = Vec::with_capacity(old.len() + 4 * regs.len());
        for at in 0..old.len() {
            if matches!(old[at].kind, Kind::Repeat { .. }) {
                let length = old[at..].iter().position(|inst| inst.kind == Kind::EndRepeat);
                let body = &mut old[at + 1..at + length.unwrap_or(1)];
                for &reg in regs.iter().filter(|reg| lifetimes[reg.index()].start < 2 * at) {
                    code.extend(self.reload_for_loop(function, body, reg, &sources[&reg]));
                }
            }
            let inst = std::mem::replace(&mut old[at], Inst::of(Kind::Plain));
            // What wrote a constant or a stand-in is no longer needed.
            let is_needless = |reg| {
                self.stand_ins.contains_key(&reg) && sources.contains_key(&reg)
                    || matches!(sources.get(&reg), Some(Source::Code(..)))
            };
            if !inst.written().any(is_needless) {
                self.rewrite(function, inst, &sources, &mut code);
            }
        }
        function.code = code;
    }

    /// A value that a loop only reads is first given a register for just that loop.
    fn reload_for_loop(
        &mut self,
        function: &mut Function,
        body: &mut [Inst],
        reg: Reg,
        source: &Source,
    ) -> Vec<Inst> {
        if self.stand_ins.contains_key(&reg)
            || !body.iter().flat_map(Inst::read).any(|it| it == reg)
            || body.iter().flat_map(Inst::written).any(|it| it == reg)
        {
            return Vec::new();
        }
        let stand_in = function.reg(function.class(reg));
        self.stand_ins.insert(stand_in, source.clone());
        body.iter_mut().for_each(|inst| inst.rename(|it| if it == reg { stand_in } else { it }));
        self.reload(function, function.whole(stand_in), source)
    }

    /// Appends `inst` with short registers for the spilled ones, between their loads and stores.
    fn rewrite(
        &mut self,
        function: &mut Function,
        mut inst: Inst,
        sources: &HashMap<Reg, Source>,
        code: &mut Vec<Inst>,
    ) {
        let (mut shorts, mut before, mut after) = (HashMap::new(), Vec::new(), Vec::new());
        let mut loaded = Vec::new();
        for operand in &mut inst.operands {
            let Arg::Part(part) = &mut operand.arg else { continue };
            let Some(source) = sources.get(&part.reg) else { continue };
            let class = function.class(part.reg);
            part.reg = *shorts.entry(part.reg).or_insert_with(|| self.short(function, class));
            if operand.is_read && !loaded.contains(&*part) {
                loaded.push(*part);
                before.extend(self.reload(function, *part, source));
            }
            if let (true, false, Source::Slot(slot, _)) =
                (operand.is_written, matches!(inst.kind, Kind::Repeat { .. }), source)
            {
                after.extend(self.transfer(function, *part, *slot, true));
            }
        }
        let line = inst.line;
        code.extend(before.into_iter().chain([inst]).chain(after).map(|it| it.at(line)));
    }
}
