//! The rules, each applied along every path.

use std::collections::{BTreeMap, HashSet};

use super::flow::{ALIGNMENT, Flow};
use super::usage::{Conflict, Usage, within};
use super::{Finding, Rule};
use crate::set::Limits;
use crate::table::DELAY_SLOTS;

/// The registers of a hardware loop, in the order of [`Limits::loop_set_up_bytes`].
const LOOP_REGISTERS: [&str; 3] = ["lc", "ls", "le"];

struct Rules<'a> {
    flow: &'a Flow<'a>,
    limits: &'a Limits,
    /// One for each place and rule, however many paths lead there.
    findings: BTreeMap<(u32, Rule), String>,
}

pub(super) fn apply(flow: &Flow<'_>, limits: &Limits) -> Vec<Finding> {
    let mut rules = Rules { flow, limits, findings: BTreeMap::new() };
    for node in 0..flow.nodes.len() {
        rules.conflicts(node);
        rules.results_at_calls(node);
        rules.delay_slots(node);
        rules.loop_set_up(node);
    }
    rules.alignment();
    flow.loops.iter().for_each(|(&end, &start)| rules.loop_shape(start, end));
    rules.finish()
}

pub(super) fn short_loops(flow: &Flow<'_>, limits: &Limits) -> Vec<Finding> {
    let mut rules = Rules { flow, limits, findings: BTreeMap::new() };
    (0..flow.nodes.len()).for_each(|node| rules.loop_set_up(node));
    rules.finish()
}

impl Rules<'_> {
    fn finish(self) -> Vec<Finding> {
        let findings = self.findings.into_iter();
        findings.map(|((address, rule), text)| Finding { address, rule, text }).collect()
    }

    fn report(&mut self, address: u32, rule: Rule, text: String) {
        self.findings.entry((address, rule)).or_insert(text);
    }

    /// The nodes that can issue one cycle after any of `nodes`.
    fn after(&self, nodes: &[usize]) -> Vec<usize> {
        let mut next: Vec<usize> =
            nodes.iter().flat_map(|&node| &self.flow.edges[node]).copied().collect();
        next.sort_unstable();
        next.dedup();
        next
    }

    fn conflicts(&mut self, node: usize) {
        let flow = self.flow;
        let (address, usages) = (flow.nodes[node].address, &flow.bundle(node).usages);
        if let Some((first, second, Conflict { rule, cause })) = within(usages) {
            let (first, second) = (&first.operation, &second.operation);
            self.report(address, rule, format!("`{first}` and `{second}` share a bundle: {cause}"));
        }
        let mut nodes = vec![node];
        for distance in 1..=usages.iter().map(Usage::reach).max().unwrap_or(0) {
            nodes = self.after(&nodes);
            for &later in &nodes {
                let theirs = &flow.bundle(later).usages;
                for (first, second) in
                    usages.iter().flat_map(|a| theirs.iter().map(move |b| (a, b)))
                {
                    let Some(Conflict { rule, cause }) = first.conflict(second, distance) else {
                        continue;
                    };
                    let (first, second) = (&first.operation, &second.operation);
                    let cycles = if distance == 1 { "cycle" } else { "cycles" };
                    let text = format!(
                        "`{second}` issues {distance} {cycles} after `{first}` at {address:#x}: {cause}"
                    );
                    self.report(flow.nodes[later].address, rule, text);
                }
            }
        }
    }

    /// Neither a callee nor its caller knows what the other still has in flight.
    fn results_at_calls(&mut self, node: usize) {
        let flow = self.flow;
        let results = flow.bundle(node).usages.iter().flat_map(|usage| &usage.results);
        let Some((register, stage)) = results.max_by_key(|(_, stage)| stage) else { return };
        let mut nodes = vec![node];
        for _ in 1..*stage {
            let leaves = nodes.iter().filter_map(|&node| flow.leaving(node));
            let mut calls = leaves.filter(|(_, it)| it.row.is_call() || it.row.family == "ret");
            if let Some((at, branch)) = calls.next() {
                let what = if branch.row.is_call() { "call" } else { "return" };
                let text = format!(
                    "`{}` is written only after the {what} at {at:#x} has taken effect",
                    register.name
                );
                return self.report(flow.nodes[node].address, Rule::LateResult, text);
            }
            nodes = self.after(&nodes);
        }
    }

    fn delay_slots(&mut self, node: usize) {
        let (here, placed) = (self.flow.nodes[node], self.flow.bundle(node));
        let branches = placed.usages.iter().filter(|usage| usage.operation.row.is_branch()).count();
        if branches > 1 {
            self.report(here.address, Rule::DelaySlot, "the bundle holds two branches".into());
        }
        let Some((branch, _)) = here.delayed else { return };
        let what = match (branches, self.flow.loops.contains_key(&here.address)) {
            (1.., _) => "a branch",
            (_, true) => "the end of a loop",
            _ => return,
        };
        let text = format!(
            "{what} lies within the {DELAY_SLOTS} bundles that follow the branch at {branch:#x}"
        );
        self.report(here.address, Rule::DelaySlot, text);
    }

    fn alignment(&mut self) {
        let flow = self.flow;
        let targets =
            flow.bundles.iter().filter_map(|(&at, it)| Some((at, "target", it.branch?.target?)));
        let returns = flow.returns.iter().map(|&(at, back)| (at, "return address", back));
        for (at, what, address) in targets.chain(returns) {
            if !address.is_multiple_of(ALIGNMENT) {
                self.report(
                    at,
                    Rule::Alignment,
                    format!("the {what} {address:#x} is not a multiple of {ALIGNMENT}"),
                );
            }
        }
    }

    /// The fetch unit runs ahead of the pipeline, so it must know of a loop's end well before.
    fn loop_set_up(&mut self, node: usize) {
        let (flow, limits) = (self.flow, self.limits);
        let placed = flow.bundle(node);
        for (name, least_bytes) in LOOP_REGISTERS.into_iter().zip(limits.loop_set_up_bytes) {
            let Some(stage) = placed.writes(name) else { continue };
            let least_bundles = limits.loop_set_up_bundles + stage - 1;
            let is_its_loop = |end: u32, start: u32| match (name, placed.constant(name)) {
                ("ls", Some(value)) => value == start,
                ("le", Some(value)) => value == end,
                _ => true,
            };
            let (mut open, mut seen) = (vec![(node, 0, 0)], HashSet::new());
            while let Some((here, bytes, bundles)) = open.pop() {
                if bytes >= least_bytes && bundles >= least_bundles {
                    continue;
                }
                let end = flow.nodes[here].address;
                if flow.loops.get(&end).is_some_and(|&start| is_its_loop(end, start)) {
                    let text = format!(
                        "`{name}` is set {bytes} bytes and {bundles} bundles before the loop's end at \
                         {end:#x}, and needs {least_bytes} bytes and {least_bundles} bundles"
                    );
                    self.report(flow.nodes[node].address, Rule::LoopSetUp, text);
                    continue;
                }
                let (bytes, bundles) = (bytes + flow.bundle(here).size, bundles + 1);
                let next = flow.edges[here].iter().map(|&next| (next, bytes, bundles));
                open.extend(next.filter(|&state| seen.insert(state)));
            }
        }
    }

    fn loop_shape(&mut self, start: u32, end: u32) {
        let flow = self.flow;
        for (what, address) in [("start", start), ("end", end)] {
            if !address.is_multiple_of(ALIGNMENT) {
                let text = format!("the loop's {what} is not at a multiple of {ALIGNMENT}");
                self.report(address, Rule::Alignment, text);
            }
        }
        match flow.bundles.range(..=end).next_back() {
            Some((&at, last)) if at + last.size > end && (at, last.size) != (end, ALIGNMENT) => {
                let text = format!(
                    "the loop must end with a bundle of {ALIGNMENT} bytes that starts at {end:#x}"
                );
                self.report(end, Rule::LoopEnd, text);
            }
            _ => {}
        }
        let least = self.limits.branch_to_loop_end;
        let near = flow.bundles.range((end + 1).saturating_sub(least).min(end)..=end);
        for (&at, _) in near.filter(|(_, bundle)| bundle.branch.is_some()) {
            let text = format!(
                "the branch is {} bytes before the loop's end at {end:#x}, and needs {least}",
                end - at
            );
            self.report(at, Rule::LoopEnd, text);
        }
    }
}
