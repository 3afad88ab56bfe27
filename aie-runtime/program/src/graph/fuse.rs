//! Several kernels on one core.
//!
//! A core makes *passes* over its kernels, in the order of the data flow. Each fires a fixed number
//! of times in a pass, or once in so many. The simulation of a round follows that, so it still
//! proves the graph live.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use aie_hal::tile::Description;

use super::check::Ends;
use super::code::Body;
use super::node::{Argument, KernelSpec};
use super::rates::gcd;
use super::{Graph, GraphError, Result, Transport};

/// The most kernels that are put on a core unasked. Its program memory seldom holds more.
const MAX_FUSED: usize = 8;

/// A kernel's place among those of its core.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    /// The kernel that starts the core, and the one after this. They form a circle.
    pub(super) first: usize,
    pub(super) after: usize,
    pub(super) share: Share,
}

/// When a kernel fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Share {
    /// So many times in each pass.
    Firings(u32),
    /// Once in so many passes: in the first of them, or in the last.
    Early(u32),
    Late(u32),
}

impl Share {
    /// How often it has fired after `passes`.
    pub(super) fn firings(self, passes: u64) -> u64 {
        match self {
            Self::Firings(count) => passes * u64::from(count),
            Self::Early(every) => passes.div_ceil(every.into()),
            Self::Late(every) => passes / u64::from(every),
        }
    }

    /// The number of the pass in which it makes firing number `firing`.
    pub(super) fn pass(self, firing: u64) -> u64 {
        match self {
            Self::Firings(count) => firing / u64::from(count),
            Self::Early(every) => firing * u64::from(every),
            Self::Late(every) => (firing + 1) * u64::from(every) - 1,
        }
    }
}

/// How much a core does in one pass.
#[derive(Clone, Copy)]
enum Pass {
    /// One firing of its fastest kernel, if the others' rates divide that one's.
    Firing,
    /// The least in which all its kernels fire.
    Least,
    Round,
}

/// Kernels that share a core.
type Group = Vec<usize>;

impl Graph {
    /// Puts the kernels called `kernels` on one core, where they take turns. A FIFO between two of
    /// them lies in that core's memory, and needs no second buffer.
    ///
    /// They must be connected, directly or through others. `build` also fuses kernels by itself
    /// when there are more of them than cores.
    pub fn fuse(&mut self, kernels: &[&str]) {
        self.fusions.push(kernels.iter().map(|&name| name.into()).collect());
    }

    /// `kernel` and the others of its core, in the order of their turns.
    pub(super) fn mates(&self, kernel: usize) -> impl Iterator<Item = usize> + Clone {
        let first = self.kernels[kernel].turn.map_or(kernel, |turn| turn.first);
        let next =
            move |&it: &usize| self.kernels[it].turn.map(|it| it.after).filter(|&it| it != first);
        std::iter::successors(Some(first), next)
    }

    /// Whether `kernel` is the first or the only one on its core.
    pub(super) fn starts_core(&self, kernel: usize) -> bool {
        self.mates(kernel).next() == Some(kernel)
    }

    /// Fuses what the user chose, and then more until `cores` suffice or no more can be. Gives the
    /// ends of the FIFOs as they are then.
    pub(super) fn fuse_for(&mut self, chip: &Description, cores: usize) -> Result<Vec<Ends>> {
        let ends = self.check()?;
        let mut groups = self.chosen_groups(&ends)?;
        let saved: usize = groups.iter().map(|group| group.len() - 1).sum();
        groups.extend(self.forced_groups(
            chip,
            &ends,
            &groups,
            (self.cores() - saved).saturating_sub(cores),
        ));
        if groups.is_empty() {
            return Ok(ends);
        }
        groups.iter_mut().for_each(|group| group.sort_by_key(|&it| (self.stage_of(&ends, it), it)));
        // Short passes need the least room, but a whole round may be the only order that works.
        let mut check = |pass| {
            self.take_turns(&ends, &groups, pass);
            self.check()
        };
        let checked = check(Pass::Firing).or_else(|_| check(Pass::Least));
        checked.or_else(|_| check(Pass::Round)).map_err(|error| {
            let name = |&kernel: &usize| format!("`{}`", self.kernels[kernel].name);
            let named = |group: &Group| Vec::from_iter(group.iter().map(name)).join(" with ");
            let groups = Vec::from_iter(groups.iter().take(4).map(named)).join("; ");
            let cause = format!("its kernels cannot take turns on their cores ({groups}): {error}");
            GraphError::invalid("graph", cause)
        })
    }

    fn chosen_groups(&self, ends: &[Ends]) -> Result<Vec<Group>> {
        let names = self.kernels[..self.cores()].iter().map(|kernel| kernel.name.as_str());
        let numbers: HashMap<&str, usize> = names.zip(0..).collect();
        let (mut groups, mut is_fused) = (Vec::new(), vec![false; self.kernels.len()]);
        for names in &self.fusions {
            let mut group = Group::new();
            for name in names {
                let refuse = |cause: &str| {
                    Err(GraphError::invalid(&crate::printable(name.as_bytes()), cause))
                };
                let Some(&kernel) = numbers.get(name.as_str()) else {
                    return refuse("`fuse` names it, but the graph has no such kernel");
                };
                if std::mem::replace(&mut is_fused[kernel], true) {
                    return refuse("it is fused twice; name all kernels of a core in one call");
                }
                for &other in &group {
                    if let Some(why) = self.obstacle(ends, other, kernel) {
                        let other = &self.kernels[other].name;
                        return refuse(&format!("it cannot share a core with `{other}`: {why}"));
                    }
                }
                group.push(kernel);
            }
            groups.extend(Some(group).filter(|group| group.len() > 1));
        }
        Ok(groups)
    }

    /// Why two kernels cannot share a core, if they cannot.
    fn obstacle(&self, ends: &[Ends], a: usize, b: usize) -> Option<&'static str> {
        let both = [a, b].map(|kernel| &self.kernels[kernel]);
        let mut fifos = both.iter().flat_map(|it| &it.arguments).filter_map(|it| it.fifo());
        let parts =
            both.map(|it| it.arguments.iter().find_map(|it| Some(ends[it.fifo()?].component)));
        let [first, second] = both.map(|it| match *it.code.0 {
            Body::Assembly(_) | Body::Function(_) => None,
            ref other => Some(discriminant(other)),
        });
        if both.iter().any(|it| matches!(*it.code.0, Body::External(_))) {
            Some("an external program takes a whole core")
        } else if first != second {
            Some("a core runs either machine code or `Code::rust`")
        } else if parts[0] != parts[1] {
            Some("no FIFOs connect them, so either could hold up the other's jobs")
        } else if both[0].pin.zip(both[1].pin).is_some_and(|(a, b)| a != b) {
            Some("they are pinned to different tiles")
        } else if fifos.any(|fifo| self.fifos[fifo].transport != Transport::Memory) {
            Some("a kernel on a direct stream or the cascade needs a core to itself")
        } else {
            None
        }
    }

    /// Groups of neighbours in the data flow that save `excess` cores, and are as small as can be.
    fn forced_groups(
        &self,
        chip: &Description,
        ends: &[Ends],
        chosen: &[Group],
        mut excess: usize,
    ) -> Vec<Group> {
        if excess == 0 {
            return Vec::new();
        }
        let mut can_move = HashMap::new();
        let mut is_free =
            Vec::from_iter(self.kernels.iter().map(|KernelSpec { code, pin, .. }| {
                let can_move =
                    can_move.entry(Arc::as_ptr(&code.0)).or_insert_with(|| code.can_move(chip));
                !code.is_relay() && pin.is_none() && *can_move
            }));
        chosen.iter().flatten().for_each(|&kernel| is_free[kernel] = false);
        let order = self.flow_order(ends).into_iter().filter(|&kernel| is_free[kernel]);
        let singles = Vec::from_iter(order.map(|kernel| vec![kernel]));
        let wanted = excess;
        let mut groups = singles.clone();
        for most in 2..=MAX_FUSED {
            (groups, excess) = (singles.clone(), wanted);
            // A FIFO between two kernels of a core takes no channel, so those go together first.
            for must_touch in [true, false] {
                groups.dedup_by(|next, last| {
                    let touches = || self.peers(ends, next[0]).any(|peer| last.contains(&peer));
                    // A stencil waits for rows that a kernel before it would make only in later turns.
                    let arguments = &self.kernels[next[0]].arguments;
                    let merges = excess != 0
                        && arguments.iter().all(|it| it.stencil().is_none())
                        && last.len() + next.len() <= most
                        && (!must_touch || touches())
                        && self.obstacle(ends, last[0], next[0]).is_none();
                    if merges {
                        last.append(next);
                        excess -= 1;
                    }
                    merges
                });
            }
            if excess == 0 {
                break;
            }
        }
        groups.retain(|group| group.len() > 1 && excess == 0);
        groups
    }

    /// The most kernels that fire one after another before `kernel` first does.
    fn stage_of(&self, ends: &[Ends], kernel: usize) -> u32 {
        let stages = self.kernels[kernel].arguments.iter().map(|argument| match *argument {
            Argument::Read { view, delay: 0, .. } => ends[view.fifo].stage,
            _ => 0,
        });
        stages.max().unwrap_or(0)
    }

    fn take_turns(&mut self, ends: &[Ends], groups: &[Group], pass: Pass) {
        for group in groups {
            let rates = Vec::from_iter(group.iter().map(|&it| self.kernels[it].rate(ends)));
            let fastest = rates.iter().copied().max().unwrap_or(1);
            let passes = match pass {
                Pass::Firing if rates.iter().all(|&rate| fastest.is_multiple_of(rate)) => fastest,
                Pass::Round => 1,
                _ => rates.iter().fold(0, |common, &rate| gcd(common, rate.into())) as u32,
            };
            let pin = group.iter().find_map(|&kernel| self.kernels[kernel].pin);
            for (place, &rate) in rates.iter().enumerate() {
                // A slow kernel waits for a faster one before it, and is awaited by one after it.
                let share = match rates[..place].iter().any(|&before| before > rate) {
                    _ if rate >= passes => Share::Firings(rate / passes),
                    true => Share::Late(passes / rate),
                    false => Share::Early(passes / rate),
                };
                let turn = Turn { first: group[0], after: group[(place + 1) % group.len()], share };
                let kernel = &mut self.kernels[group[place]];
                (kernel.turn, kernel.pin) = (Some(turn), pin);
            }
        }
    }
}
