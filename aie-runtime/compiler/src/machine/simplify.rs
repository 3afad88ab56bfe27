//! Removes what nothing needs, and copies that a shared register makes needless.

use super::{Function, Inst, Kind, Place, Reg};
use crate::target::Class;

/// Keeps the stores that can be seen, the branches, and what those depend on.
pub(crate) fn remove_dead_code(function: &mut Function) {
    let Function { code, classes, buffers, .. } = function;
    let mut is_needed = vec![false; classes.len()];
    let mut is_read: Vec<bool> = buffers.iter().map(|it| it.place != Place::Temporary).collect();
    let mut is_live = vec![false; code.len()];
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        let mut body_is_live = false;
        for (at, inst) in code.iter().enumerate().rev() {
            let matters = match inst.kind {
                Kind::EndRepeat => {
                    body_is_live = false;
                    continue;
                }
                Kind::Repeat { .. } => body_is_live,
                Kind::Label(_) | Kind::Branch | Kind::Caller => true,
                Kind::Plain | Kind::Copy | Kind::Call => {
                    inst.written().any(|reg| is_needed[reg.index()])
                        || inst.access.is_some_and(|it| it.is_store && is_read[it.buffer.0])
                }
            };
            body_is_live |= matters;
            if matters && !std::mem::replace(&mut is_live[at], true) {
                has_grown = true;
                // Once it has a pointer, its root only tells it from other accesses.
                let root =
                    inst.access.and_then(|it| it.root).filter(|_| inst.operand("p").is_none());
                inst.read().chain(root).for_each(|reg| is_needed[reg.index()] = true);
                if let Some(access) = inst.access.filter(|access| !access.is_store) {
                    is_read[access.buffer.0] = true;
                }
            }
        }
    }
    let (mut is_live, mut loop_is_live) = (is_live.into_iter(), false);
    code.retain(|inst| match (inst.kind, is_live.next() == Some(true)) {
        (Kind::EndRepeat, _) => loop_is_live,
        (Kind::Repeat { .. }, is_live) => {
            loop_is_live = is_live;
            is_live
        }
        (_, is_live) => is_live,
    });
}

/// Where each register is mentioned, and which run of straight code each position lies in.
struct Mentions {
    by_reg: Vec<Vec<usize>>,
    runs: Vec<usize>,
}

impl Mentions {
    fn new(function: &Function) -> Self {
        let (mut by_reg, mut run) = (vec![Vec::new(); function.classes.len()], 0);
        let runs = function.code.iter().enumerate().map(|(at, inst)| {
            inst.parts().for_each(|(part, _)| by_reg[part.reg.index()].push(at));
            run += usize::from(!inst.is_straight());
            run
        });
        Self { runs: runs.collect(), by_reg }
    }

    fn of(&self, reg: Reg) -> &[usize] {
        &self.by_reg[reg.index()]
    }

    /// Where `reg` starts and ends, if all of it lies in the run of position `at`.
    fn within_run(&self, reg: Reg, at: usize) -> Option<(usize, usize)> {
        let (&first, &last) = self.of(reg).first().zip(self.of(reg).last())?;
        (self.runs[first] == self.runs[at] && self.runs[last] == self.runs[at])
            .then_some((first, last))
    }

    fn merge(&mut self, code: &mut [Inst], from: Reg, into: Reg) {
        let places = std::mem::take(&mut self.by_reg[from.index()]);
        for &at in &places {
            code[at].rename(|reg| if reg == from { into } else { reg });
        }
        self.by_reg[into.index()].extend(places);
        self.by_reg[into.index()].sort_unstable();
    }
}

/// Lets what makes a copy's source write the copy's destination instead.
pub(crate) fn coalesce(function: &mut Function) {
    let mut mentions = Mentions::new(function);
    for at in 0..function.code.len() {
        let inst = &function.code[at];
        let (Kind::Copy, Some(to), Some(from)) = (inst.kind, inst.part("d"), inst.part("a")) else {
            continue;
        };
        if to != function.whole(to.reg) || from != function.whole(from.reg) {
            continue;
        }
        let (to, mut next) = (to.reg, Some(from.reg));
        // Where the value that is to be merged is last needed.
        let mut until = at;
        while let Some(from) = next.take().filter(|&from| from != to) {
            let Some((first, last)) = mentions.within_run(from, at) else { break };
            let is_read_later = until != at && last != until;
            if is_read_later || !can_merge(function, &mentions, [from, to], [first, until, last]) {
                break;
            }
            // A sum that a loop carries stays in one accumulator through all its terms.
            let is_variable = mentions.within_run(to, at).is_none();
            next = function.code[first].part("e").map(|it| it.reg);
            next = next.filter(|&it| is_variable && adds_to(function, &mentions, it, to, first));
            mentions.merge(&mut function.code, from, to);
            until = first;
        }
    }
    function
        .code
        .retain(|inst| inst.kind != Kind::Copy || inst.operands[0].arg != inst.operands[1].arg);
}

/// Whether `sum` comes from `variable` through accumulator inputs alone.
fn adds_to(function: &Function, mentions: &Mentions, sum: Reg, variable: Reg, at: usize) -> bool {
    let input = |&sum: &Reg| Some(function.code[mentions.within_run(sum, at)?.0].part("e")?.reg);
    std::iter::successors(Some(sum), input).take(function.code.len()).any(|it| it == variable)
}

/// `from` is first written at `first`, passes its value to `to` at `until`, and is last read at `last`.
fn can_merge(
    function: &Function,
    mentions: &Mentions,
    [from, to]: [Reg; 2],
    [first, until, last]: [usize; 3],
) -> bool {
    let code = &function.code;
    let is_in_the_way = |&at: &usize| {
        let is_written = code[at].written().any(|reg| reg == to);
        (first < at && at < until)
            || (at == first && is_written)
            || (until < at && at < last && is_written)
    };
    if mentions.of(to).iter().any(is_in_the_way) {
        return false;
    }
    match (function.class(from), function.class(to)) {
        (from, to) if from == to => true,
        // The one register of such a class is taken for no longer than it must be.
        (Class::Word, Class::Condition | Class::InsertIndex) => {
            let class = function.class(to);
            let uses_it = |inst: &Inst| inst.parts().any(|(it, _)| function.class(it.reg) == class);
            last == until && until - first < 4 && !code[first..until].iter().any(uses_it)
        }
        _ => false,
    }
}
