//! Which bundle can follow which.
//!
//! A node is a bundle together with the branch, if any, in whose delay slots it runs. Edges follow
//! branches, calls, returns to every caller, and hardware loops. A branch through a register is
//! followed where the nearest write of that register before it is a constant.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::usage::Usage;
use super::{Input, Level};
use crate::table::{DELAY_SLOTS, Operation, Register, Row, Value};
use crate::{DecodeError, decode};

/// Jump targets, return addresses and both ends of a loop are multiples of this.
pub(crate) const ALIGNMENT: u32 = 16;

/// A bundle in its place. One that does not decode has no operations.
pub(super) struct Placed {
    pub(super) size: u32,
    pub(super) is_known: bool,
    pub(super) usages: Vec<Usage>,
    /// The registers that it sets to a known address.
    constants: Vec<(&'static Register, u32)>,
    pub(super) branch: Option<Branch>,
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub(super) row: &'static Row,
    pub(super) target: Option<u32>,
    /// The register that holds the target.
    through: Option<&'static Register>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) address: u32,
    /// The address of the branch whose delay slot this is, and how many slots follow.
    pub(super) delayed: Option<(u32, u32)>,
}

/// A call's last delay slot, and where the callee returns to.
struct Call {
    node: usize,
    branch: u32,
    back: u32,
}

pub(super) struct Flow<'a> {
    input: &'a Input<'a>,
    level: Level,
    pub(super) bundles: BTreeMap<u32, Placed>,
    pub(super) nodes: Vec<Node>,
    /// The successors of each node that has been explored.
    pub(super) edges: Vec<Vec<usize>>,
    indices: HashMap<Node, usize>,
    /// The last address of each hardware loop, and its first.
    pub(super) loops: BTreeMap<u32, u32>,
    /// The addresses of the calls that are known to return, and where they return to.
    pub(super) returns: BTreeSet<(u32, u32)>,
}

impl Placed {
    fn read(input: &Input<'_>, address: u32, level: Level) -> Option<Self> {
        let code = input.code.get(address.checked_sub(input.start)? as usize..)?;
        let (usages, constants) = (Vec::new(), Vec::new());
        let mut placed = Self { size: 0, is_known: false, usages, constants, branch: None };
        let bundle = match decode(input.generation, code) {
            Ok(bundle) => bundle,
            Err(DecodeError::Unknown { bytes }) => {
                return Some(Self { size: bytes.len() as u32, ..placed });
            }
            Err(_) => return None,
        };
        for (position, operation) in bundle.operations().iter().enumerate() {
            let (row, number) = (operation.row, input.address_in(address, position, operation));
            if row.is_branch() {
                let through = last_register(operation)
                    .filter(|_| row.first_number().is_none() && row.family != "ret");
                placed.branch = Some(Branch { row, target: number, through });
            } else if let (Some((_, Value::Register(register))), Some(number), 2) =
                (operation.operand("d"), number, row.operands.len())
            {
                placed.constants.push((register, number));
            }
        }
        let usages = Usage::of(input.generation, &bundle, level);
        Some(Self { size: bundle.size() as u32, is_known: true, usages, ..placed })
    }

    /// The address that it puts into the register called `name`, if that is known.
    pub(super) fn constant(&self, name: &str) -> Option<u32> {
        self.constants.iter().find(|(register, _)| register.name == name).map(|&(_, value)| value)
    }

    /// The stage at which it writes the register called `name`.
    pub(super) fn writes(&self, name: &str) -> Option<i64> {
        let mut results = self.usages.iter().flat_map(|usage| &usage.results);
        results.find(|(register, _)| register.name == name).map(|&(_, stage)| stage)
    }
}

/// A branch through a register names that register last.
fn last_register(operation: &Operation) -> Option<&'static Register> {
    let named = operation.operands().filter(|(operand, _)| matches!(operand.name, "a" | "t"));
    match named.last()? {
        (_, Value::Register(register)) => Some(register),
        (_, Value::Number(_)) => None,
    }
}

impl<'a> Flow<'a> {
    pub(super) fn new(input: &'a Input<'a>, level: Level) -> Self {
        let mut flow = Self {
            input,
            level,
            bundles: BTreeMap::new(),
            nodes: Vec::new(),
            edges: Vec::new(),
            indices: HashMap::new(),
            loops: BTreeMap::new(),
            returns: BTreeSet::new(),
        };
        for &entry in input.entries.iter().chain([&input.start]) {
            flow.node(entry, None);
        }
        let mut calls = Vec::new();
        while flow.edges.len() < flow.nodes.len() {
            flow.explore(&mut calls);
            flow.connect_returns(&calls);
            if flow.edges.len() == flow.nodes.len() && input.entries.is_empty() {
                flow.guess_entry();
            }
        }
        flow.connect_loops();
        flow
    }

    pub(super) fn bundle(&self, node: usize) -> &Placed {
        &self.bundles[&self.nodes[node].address]
    }

    /// The branch that takes effect after `node`.
    pub(super) fn leaving(&self, node: usize) -> Option<(u32, Branch)> {
        let (branch, _) = self.nodes[node].delayed.filter(|&(_, left)| left == 0)?;
        Some((branch, self.bundles[&branch].branch?))
    }

    /// The node's index, unless it lies outside the code.
    fn node(&mut self, address: u32, delayed: Option<(u32, u32)>) -> Option<usize> {
        if !self.bundles.contains_key(&address) {
            let mut placed = Placed::read(self.input, address, self.level)?;
            if let Some(Branch { through: Some(register), target, .. }) = &mut placed.branch {
                let mut before = self.bundles.range(..address).rev().map(|(_, bundle)| bundle);
                let setter = before.find(|bundle| bundle.writes(register.name).is_some());
                *target = setter.and_then(|bundle| bundle.constant(register.name));
                *target = target.filter(|&target| self.input.contains(target));
            }
            self.bundles.insert(address, placed);
        }
        let node = Node { address, delayed };
        Some(*self.indices.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        }))
    }

    /// Gives every node its successors, but for those of returns and loops.
    fn explore(&mut self, calls: &mut Vec<Call>) {
        while let Some(&Node { address, delayed }) = self.nodes.get(self.edges.len()) {
            let (node, placed) = (self.edges.len(), &self.bundles[&address]);
            let next = address + placed.size;
            let successors = match (self.leaving(node), delayed) {
                (Some((branch, Branch { row, target, .. })), _) => {
                    let taken = target.and_then(|target| self.node(target, None));
                    if row.is_call() {
                        calls.push(Call { node, branch, back: next });
                        // What follows a call that never returns need not be code.
                        if next.is_multiple_of(ALIGNMENT) {
                            self.node(next, None);
                        }
                    }
                    let falls_through = !row.is_call() && !row.never_falls_through();
                    [taken, falls_through.then(|| self.node(next, None)).flatten()]
                }
                (None, Some((branch, left))) => [self.node(next, Some((branch, left - 1))), None],
                (None, None) => {
                    let delayed = placed.branch.map(|_| (address, DELAY_SLOTS - 1));
                    [self.node(next, delayed), None]
                }
            };
            self.edges.push(successors.into_iter().flatten().collect());
        }
    }

    fn connect_returns(&mut self, calls: &[Call]) {
        let at = |address| self.indices.get(&Node { address, delayed: None }).copied();
        let after_call: HashMap<_, _> =
            calls.iter().map(|call| (call.node, at(call.back))).collect();
        let mut exits: HashMap<usize, Vec<usize>> = HashMap::new();
        for call in calls {
            let Some(&callee) = self.edges[call.node].first() else { continue };
            exits.entry(callee).or_insert_with(|| self.exits(callee, &after_call));
        }
        for call in calls {
            let Some(exits) = self.edges[call.node].first().map(|callee| &exits[callee]) else {
                continue;
            };
            if exits.is_empty() {
                continue;
            }
            self.returns.insert((call.branch, call.back));
            let Some(back) = self.node(call.back, None) else { continue };
            for &exit in exits {
                if !self.edges[exit].contains(&back) {
                    self.edges[exit].push(back);
                }
            }
        }
    }

    /// The last delay slot of each return of the function that starts at `entry`.
    fn exits(&self, entry: usize, after_call: &HashMap<usize, Option<usize>>) -> Vec<usize> {
        let (mut seen, mut open, mut exits) = (HashSet::from([entry]), vec![entry], Vec::new());
        while let Some(node) = open.pop() {
            if self.leaving(node).is_some_and(|(_, branch)| branch.row.family == "ret") {
                exits.push(node);
                continue;
            }
            // Start-up code stops with `done`, and has a return after that which it never reaches.
            if self.bundle(node).usages.iter().any(|usage| usage.operation.row.family == "done") {
                continue;
            }
            let next = after_call.get(&node).map_or(&self.edges[node][..], Option::as_slice);
            open.extend(next.iter().filter(|&&next| seen.insert(next)));
        }
        exits
    }

    /// A jump to an address that we do not know may reach any code that nothing else does.
    fn guess_entry(&mut self) {
        let mut branches = self.bundles.values().filter_map(|bundle| bundle.branch);
        if !branches.any(|branch| branch.through.is_some() && branch.target.is_none()) {
            return;
        }
        let lines = (self.input.start..)
            .step_by(ALIGNMENT as usize)
            .zip(self.input.code.chunks(ALIGNMENT as usize));
        for (address, line) in lines {
            let before = self.bundles.range(..=address).next_back();
            let is_covered = before.is_some_and(|(start, bundle)| start + bundle.size > address);
            if !is_covered
                && line.iter().any(|&byte| byte != 0)
                && self.node(address, None).is_some()
            {
                return;
            }
        }
    }

    /// Loops do not nest, so each end belongs to the nearest start before it.
    fn connect_loops(&mut self) {
        let values = |name| -> BTreeSet<u32> {
            self.bundles.values().filter_map(|bundle| bundle.constant(name)).collect()
        };
        let (starts, ends) = (values("ls"), values("le"));
        let paired =
            ends.into_iter().filter_map(|end| Some((end, *starts.range(..=end).next_back()?)));
        self.loops = paired.filter(|&(end, _)| self.input.contains(end)).collect();
        let at = |address| self.indices.get(&Node { address, delayed: None }).copied();
        for (&end, &start) in &self.loops {
            if let Some((end, start)) = at(end).zip(at(start)) {
                self.edges[end].push(start);
            }
        }
    }
}
