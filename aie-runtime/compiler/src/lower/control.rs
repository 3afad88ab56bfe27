//! Loops, branches, and the variables that they change.

use aie_kernel::ir::{Element, Type};

use super::emitter::{Address, Counters, Emitter};
use super::vector::{Form, Val, Vector};
use super::word::Word;
use crate::machine::{Arg, Inst, Kind, Label, LoopNote, Reg};
use crate::target::{Class, VECTOR_BYTES};

/// Every generation can set its loop counter to such a constant.
const LARGEST_CONSTANT_COUNT: u32 = 2047;

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Word,
    /// In registers of this class, with so many bytes in each.
    Registers(Class, u32),
    Memory,
}

pub(super) struct Variable {
    ty: Type,
    home: Home,
    regs: Vec<Reg>,
    memory: Option<Address>,
}

/// How often a loop runs.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub(super) count: Word,
    /// What the count is at least, unless it is 0.
    pub(super) least: u32,
    /// Whether the source has the loop.
    pub(super) is_written: bool,
}

impl From<Word> for Rounds {
    fn from(count: Word) -> Self {
        Self { count, least: count.known().map_or(1, |it| it as u32), is_written: true }
    }
}

/// What a round makes of its index and its variables.
pub(super) type Body<'a> = dyn Fn(Word, Vec<Val>) -> Vec<Val> + 'a;

impl Emitter {
    /// Where `value` is, or would most easily be.
    pub(super) fn home_of(&self, value: &Val) -> Home {
        let Val::Vector(vector) = value else { return Home::Word };
        match (self.sums_chunk(vector), &vector.form) {
            _ if self.description.vectors.is_none() || vector.ty.element == Element::Bool => {
                Home::Memory
            }
            (_, Form::Lanes(_)) => Home::Memory,
            (Some(chunk), _) => Home::Registers(self.sums_class(vector.ty.element), chunk),
            _ => Home::Registers(Class::Vector, VECTOR_BYTES),
        }
    }

    pub(super) fn variable(&self, ty: Type, home: Home) -> Variable {
        let regs = match home {
            Home::Word => vec![self.reg(Class::Word)],
            Home::Registers(class, chunk) => {
                (0..ty.bytes().div_ceil(chunk)).map(|_| self.reg(class)).collect()
            }
            Home::Memory => Vec::new(),
        };
        Variable {
            ty,
            home,
            regs,
            memory: (home == Home::Memory).then(|| self.temporary(ty.bytes())),
        }
    }

    /// What `variable` holds now. It must not change again within the current region.
    pub(super) fn current(&self, variable: &Variable) -> Val {
        let Variable { ty, home, regs, memory } = variable;
        regs.iter().for_each(|&reg| self.changes_here(reg));
        match (home, memory) {
            (Home::Registers(_, chunk), _) => {
                Vector::new(*ty, Form::Registers(regs.clone(), *chunk)).into()
            }
            (_, Some(address)) => Vector::new(*ty, Form::Memory(*address)).into(),
            _ => Val::Scalar(self.word(regs[0])),
        }
    }

    /// Gives all `variables` their `values` at once.
    pub(super) fn assign(&self, variables: &[Variable], values: &[Val]) {
        let (mut copies, mut stores) = (Vec::new(), Vec::new());
        for (at, (variable, value)) in variables.iter().zip(values).enumerate() {
            let sources = match (value, variable.home, variable.memory) {
                (Val::Scalar(word), ..) => vec![self.in_register(*word)],
                (Val::Vector(vector), Home::Registers(class, chunk), _) => {
                    self.in_registers(vector, class, chunk)
                }
                (Val::Vector(vector), _, Some(address)) => {
                    // It can be written in place if no later value needs it, and each lane only itself.
                    let is_needed = |other: &Val, by_lane| other.reads(address.buffer, by_lane);
                    let is_safe = !is_needed(value, true)
                        && !values[at + 1..].iter().any(|it| is_needed(it, false));
                    match is_safe {
                        true => self.store(address, vector),
                        false => stores.push((address, self.copy_in_memory(vector))),
                    }
                    continue;
                }
                _ => continue,
            };
            for (&to, from) in variable.regs.iter().zip(sources).filter(|(to, from)| *to != from) {
                let held = self.reg(self.class(to));
                self.push(Inst::copy(self.whole(held), self.whole(from)));
                copies.push(Inst::copy(self.whole(to), self.whole(held)));
            }
        }
        copies.into_iter().for_each(|copy| self.push(copy));
        stores.iter().for_each(|(address, vector)| self.store(*address, vector));
    }

    /// Variables that start as `values`.
    pub(super) fn variables(&self, values: &[Val], homes: &[Home]) -> Vec<Variable> {
        let make = |(value, &home): (&Val, &Home)| self.variable(value.ty(), home);
        let variables: Vec<_> = values.iter().zip(homes).map(make).collect();
        self.assign(&variables, values);
        variables
    }

    pub(super) fn all_current(&self, variables: &[Variable]) -> Vec<Val> {
        variables.iter().map(|variable| self.current(variable)).collect()
    }

    pub(super) fn label(&self) -> Label {
        self.function().label()
    }

    /// Goes to `target` if `condition` is zero, or if `when_set` and it is not.
    pub(super) fn branch(&self, condition: Word, when_set: bool, target: Arg) {
        let family = self.description.branches[usize::from(when_set)];
        match condition.known() {
            Some(value) if (value != 0) != when_set => {}
            _ => self.push(Inst::branch(family, target).reads("a", self.in_register(condition))),
        }
    }

    fn counter(&self, start: Word) -> Reg {
        let counter = self.reg(Class::Word);
        match start.known() {
            Some(value) => {
                let code = self.function().set(counter, value);
                code.into_iter().for_each(|inst| self.push(inst));
            }
            None => self.push(Inst::copy(counter, self.in_register(start))),
        }
        counter
    }

    fn step(&self, counter: Reg, by: i32) {
        self.push(
            Inst::new("add").writes("d", counter).reads("a", counter).reads("b", Arg::Number(by)),
        );
    }

    /// Places the label that a loop's branch goes back to.
    fn start_loop(&self, top: Label, note: LoopNote) {
        self.function().loop_notes.insert(top, (note, self.line.get()));
        self.push(Inst::of(Kind::Label(top)));
    }

    /// The code of one round, and the values that it leaves in the variables.
    pub(super) fn round(
        &self,
        index: Reg,
        variables: &[Variable],
        is_hardware: bool,
        body: &Body<'_>,
    ) -> (Vec<Inst>, Vec<Val>) {
        self.nested(true, || {
            self.changes_here(index);
            if is_hardware {
                self.set_counters(Counters { index, outer: None });
            }
            let next = body(self.word(index), self.all_current(variables));
            self.assign(variables, &next);
            self.step(index, 1);
            next
        })
    }

    /// A counted loop. It is a hardware loop if `may_be_straight` and its body has no branch or loop.
    pub(super) fn repeat(
        &self,
        rounds: Rounds,
        variables: &[Variable],
        may_be_straight: bool,
        body: &Body<'_>,
    ) {
        let (Rounds { count, least, is_written }, index) = (rounds, self.counter(0.into()));
        let note = LoopNote { rounds: count.known().map(|it| it as u32), is_written };
        let body = &|index, current| {
            if count.known().is_some_and(|it| it != 0) {
                self.set_certain();
            }
            body(index, current)
        };
        let straight = may_be_straight.then(|| self.round(index, variables, true, body).0);
        let straight = straight.filter(|code| code.iter().all(Inst::is_straight));
        let is_hardware = straight.is_some();
        let code = straight.unwrap_or_else(|| self.round(index, variables, false, body).0);
        let (is_exact, [top, end]) = (count.known().is_some(), [(); 2].map(|()| self.label()));
        self.branch(count, false, Arg::Label(end));
        if is_hardware {
            let mut start = Inst::of(Kind::Repeat { least, note });
            if !is_exact || least > LARGEST_CONSTANT_COUNT {
                start = start.updates("n", self.counter(count));
            }
            self.push(start);
            self.append(code);
            self.push(Inst::of(Kind::EndRepeat));
        } else {
            let left = self.counter(count);
            self.start_loop(top, note);
            self.step(left, -1);
            self.append(code);
            self.branch(self.word(left), true, Arg::Label(top));
        }
        if !is_exact || least == 0 {
            self.push(Inst::of(Kind::Label(end)));
        }
    }

    /// A loop of the compiler's own, over words.
    pub(super) fn repeat_words<const N: usize>(
        &self,
        count: i32,
        initial: [Word; N],
        may_be_straight: bool,
        body: &dyn Fn(Word, [Word; N]) -> [Word; N],
    ) -> [Word; N] {
        let words = |values: Vec<Val>| std::array::from_fn(|at| values[at].word());
        let variables = self.variables(&initial.map(Val::Scalar), &[Home::Word; N]);
        let round = |index, values| body(index, words(values)).map(Val::Scalar).to_vec();
        let rounds = Rounds { is_written: false, ..Word::from(count).into() };
        self.repeat(rounds, &variables, may_be_straight, &round);
        words(self.all_current(&variables))
    }

    /// A loop that runs until `body` gives a condition of zero.
    pub(super) fn repeat_while(
        &self,
        variables: &[Variable],
        body: impl FnOnce(Vec<Val>) -> (Vec<Val>, Word),
    ) {
        let (code, condition) = self.nested(true, || {
            self.set_certain();
            let (next, condition) = body(self.all_current(variables));
            // The condition may be one of the variables.
            let condition = self.counter(condition);
            self.assign(variables, &next);
            condition
        });
        let top = self.label();
        self.start_loop(top, LoopNote { rounds: None, is_written: true });
        self.append(code);
        self.branch(self.word(condition), true, Arg::Label(top));
    }

    /// Runs `arm` with true if `condition` is not zero, and else with false.
    pub(super) fn choose(&self, condition: Word, arm: impl Fn(bool) -> Vec<Val>) -> Vec<Val> {
        if let Some(value) = condition.known() {
            return arm(value != 0);
        }
        let (then, variables) = self.nested(false, || {
            let values = arm(true);
            self.variables(&values, &values.iter().map(|it| self.home_of(it)).collect::<Vec<_>>())
        });
        let (otherwise, ()) = self.nested(false, || self.assign(&variables, &arm(false)));
        let [second, end] = [(); 2].map(|()| self.label());
        self.branch(condition, false, Arg::Label(second));
        self.append(then);
        if !otherwise.is_empty() {
            self.push(Inst::branch("j", Arg::Label(end)));
        }
        self.push(Inst::of(Kind::Label(second)));
        self.append(otherwise);
        self.push(Inst::of(Kind::Label(end)));
        self.all_current(&variables)
    }
}
