//! Gives loads and stores their pointers.
//!
//! The accesses of one run of straight code that differ only by a constant form a *stream*. They
//! share a pointer, which each of them steps to where the next one needs it. In a hardware loop, the
//! last steps it to the first of the next round. A buffer takes one access in a cycle anyway, so the
//! order that this imposes costs little.

use std::collections::{BTreeMap, HashMap};

use super::{Access, Arg, Function, Inst, Kind, Reg};
use crate::target::Class;

/// How many streams of a loop keep their pointer from round to round. The others make it anew.
const CARRIED_POINTERS: usize = 7;

struct Stream {
    access: Access,
    root: Reg,
    /// Positions in the run.
    members: Vec<usize>,
}

struct Pass<'a> {
    function: &'a mut Function,
    /// The code so far.
    done: Vec<Inst>,
    /// For a register that is an address known at the link, or an argument, what else has that.
    sources: HashMap<Reg, Arg>,
    /// The registers that hold steps for the current run, and where each is first needed.
    steps: BTreeMap<i32, (Reg, usize)>,
}

pub(crate) fn assign_pointers(function: &mut Function) {
    let code = std::mem::take(&mut function.code);
    let mut pass =
        Pass { function, done: Vec::new(), sources: HashMap::new(), steps: BTreeMap::new() };
    let (mut run, mut repeat) = (Vec::new(), None);
    for inst in code {
        if inst.is_straight() {
            pass.note_source(&inst);
            run.push(inst);
            continue;
        }
        pass.run(std::mem::take(&mut run), repeat.take());
        match inst.kind {
            Kind::Repeat { .. } => repeat = Some(inst),
            _ => {
                // Arguments stay in their pointers only until the first branch or loop has started.
                pass.sources.retain(|_, source| matches!(source, Arg::Address(..)));
                pass.done.push(inst);
            }
        }
    }
    pass.run(run, None);
    function.code = pass.done;
}

fn streams(run: &[Inst]) -> Vec<Stream> {
    let (mut streams, mut indices) = (Vec::<Stream>::new(), HashMap::new());
    for (at, access) in run.iter().enumerate().filter_map(|(at, inst)| Some((at, inst.access?))) {
        let Some(root) = access.root else { continue };
        let index = *indices.entry((root, access.stride, access.is_store)).or_insert(streams.len());
        if index == streams.len() {
            streams.push(Stream { access, root, members: Vec::new() });
        }
        streams[index].members.push(at);
    }
    streams
}

impl Pass<'_> {
    fn note_source(&mut self, inst: &Inst) {
        let (Some(to), Some(from)) = (inst.part("d"), inst.operand("a")) else { return };
        let is_source = match from.arg {
            Arg::Part(it) => matches!(self.function.class(it.reg), Class::Argument(_)),
            arg => matches!(arg, Arg::Address(..)),
        };
        if is_source {
            self.sources.insert(to.reg, from.arg);
        }
    }

    /// What sets `to` to `root` plus `offset`.
    fn sum(&mut self, to: Reg, root: Reg, offset: i32) -> Vec<Inst> {
        let constants = self.function.target.description.constants;
        match (self.sources.get(&root).copied(), offset) {
            (Some(Arg::Address(buffer, start)), _) => {
                let address = Arg::Address(buffer, start.wrapping_add(offset));
                return vec![Inst::new(constants).writes("d", to).reads("a", address)];
            }
            (source, 0) => return vec![Inst::copy(to, source.unwrap_or(root.into()))],
            _ => {}
        }
        let add = |family, to: Reg, b: Arg| {
            Inst::new(family).writes("d", to).reads("a", root).reads("b", b)
        };
        let direct = add("add.nc", to, Arg::Number(offset));
        if self.function.choices(&direct) > 0 {
            return vec![direct];
        }
        let [constant, sum] = [(); 2].map(|()| self.function.reg(Class::Word));
        let mut code = self.function.set(constant, offset);
        code.extend([add("add", sum, constant.into()), Inst::copy(to, sum)]);
        code
    }

    /// Appends straight code, which is the body of `repeat` if there is one.
    fn run(&mut self, mut run: Vec<Inst>, repeat: Option<Inst>) {
        let mut before = vec![Vec::new(); run.len()];
        let (mut after, mut carried) = (Vec::new(), 0);
        for Stream { access, root, members } in streams(&run) {
            let (pointer, line) = (self.function.reg(Class::Pointer), run[members[0]].line);
            let is_invariant =
                repeat.is_some() && !run.iter().any(|inst| inst.written().any(|reg| reg == root));
            let is_carried = is_invariant && carried < CARRIED_POINTERS;
            let mut start = Vec::new();
            if is_carried {
                carried += 1;
                let code = self.sum(pointer, root, access.offset);
                self.done.extend(code.into_iter().map(|inst| inst.at(line)));
            } else if access.stride == 0 {
                start = self.sum(pointer, root, access.offset);
            } else {
                let [cursor, stride] = [(); 2].map(|()| self.function.reg(Class::Word));
                let code = self.sum(cursor, root, access.offset);
                self.done.extend(code.into_iter().map(|inst| inst.at(line)));
                start.push(Inst::copy(pointer, cursor));
                after.extend(self.function.set(stride, access.stride));
                after.push(
                    Inst::new("add").writes("d", cursor).reads("a", cursor).reads("b", stride),
                );
            }
            before[members[0]].extend(start);
            let offset = |at: usize| run[at].access.map_or(0, |it| it.offset);
            let mut offsets: Vec<i32> = members.iter().map(|&at| offset(at)).collect();
            let last = offsets[offsets.len() - 1];
            offsets.push(if is_carried { access.offset.wrapping_add(access.stride) } else { last });
            for (&at, pair) in members.iter().zip(offsets.windows(2)) {
                let step = pair[1].wrapping_sub(pair[0]);
                self.address(&mut run[at], at, pointer, step);
            }
        }
        for (step, (register, at)) in std::mem::take(&mut self.steps) {
            let code = self.set_step(register, step);
            if repeat.is_some() { self.done.extend(code) } else { before[at].extend(code) }
        }
        self.done.extend(repeat);
        for (before, inst) in before.into_iter().zip(run) {
            self.done.extend(before.into_iter().map(|it| it.at(inst.line)));
            self.done.push(inst);
        }
        self.done.extend(after);
    }

    /// Makes `inst`, which is at position `at`, go through `pointer` and step it.
    fn address(&mut self, inst: &mut Inst, at: usize, pointer: Reg, step: i32) {
        let is_narrow = inst.access.is_some_and(|access| access.bytes < 4);
        let mut forms = Vec::new();
        if step == 0 {
            forms.push(inst.clone().reads("p", pointer));
            forms.push(inst.clone().reads("p", pointer).reads("o", Arg::Number(0)));
        } else if !is_narrow || self.function.target.description.has_narrow_steps {
            forms.push(inst.clone().updates("p", pointer).reads("o", Arg::Number(step)));
        }
        let known = self.steps.get(&step).copied();
        let (register, first) = known.unwrap_or_else(|| (self.function.reg(Class::Step), at));
        let by_register = inst.clone().updates("p", pointer).reads("o", register);
        // A constant may fit only some of the slots.
        let choices = self.function.choices(&by_register);
        if let Some(form) =
            forms.into_iter().find(|form| self.function.choices(form) >= choices.max(1))
        {
            *inst = form;
            return;
        }
        *inst = by_register;
        self.steps.insert(step, (register, first.min(at)));
    }

    fn set_step(&mut self, register: Reg, step: i32) -> Vec<Inst> {
        let mut code = self.function.set(register, step);
        if code.iter().any(|inst| self.function.choices(inst) == 0) {
            let word = self.function.reg(Class::Word);
            code = self.function.set(word, step);
            code.push(Inst::copy(register, word));
        }
        code
    }
}
