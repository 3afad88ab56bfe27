//! Simulating one round with no data, to prove that a graph cannot deadlock.
//!
//! No actor ever chooses among its inputs, so if one order of events finishes a round then every
//! order does, and a finished round leaves each buffer as full as it began. The simulation grants
//! less room than the array will: none at a sender, and none on the wires.

use super::check::{Ends, Terminal};
use super::multiplex::Multiplex;
use super::node::Argument;
use super::{Graph, GraphError, Result, Transport};

/// Depths are counted in a byte.
const MAX_DEPTH: usize = u8::MAX as usize;

/// Who takes steps: a kernel fires, and a FIFO delivers an object to all of its readers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Actor {
    Kernel(usize),
    Fifo(usize),
}

/// What keeps an actor from its next step.
#[derive(Clone, Copy)]
struct Wait {
    on: Actor,
    /// If it waits for room: the FIFO, and which of its readers has none.
    full: Option<(usize, usize)>,
}

struct Simulation<'a> {
    graph: &'a Graph,
    ends: &'a mut [Ends],
    /// For each FIFO of a multiplex, the one whose turn comes before its own, and whether that is a
    /// turn in the same pass.
    before: Vec<Option<(usize, bool)>>,
    fired: Vec<u32>,
    delivered: Vec<u32>,
    /// For each component, how many objects have crossed its ports.
    turns: Vec<u32>,
    /// Those whose wait may be over.
    woken: Vec<Actor>,
    /// Who waits for each kernel, and then for each FIFO.
    sleepers: Vec<Vec<Actor>>,
}

impl Graph {
    /// Sets each FIFO's `stage` and `turns`, and raises its `depths` to what a round needs.
    pub(super) fn simulate_round(
        &self,
        ends: &mut [Ends],
        multiplexes: &[Multiplex],
    ) -> Result<()> {
        let (kernels, fifos) = (self.kernels.len(), ends.len());
        let mut before = vec![None; fifos];
        for Multiplex(members) in multiplexes {
            for (n, &fifo) in members.iter().enumerate() {
                before[fifo] = Some((members[(n + members.len() - 1) % members.len()], n != 0));
            }
        }
        let actors = (0..kernels).map(Actor::Kernel).chain((0..fifos).map(Actor::Fifo));
        ends.iter_mut().for_each(|ends| ends.turns.clear());
        let mut simulation = Simulation {
            graph: self,
            ends,
            before,
            fired: vec![0; kernels],
            delivered: vec![0; fifos],
            turns: vec![0; fifos],
            woken: actors.clone().collect(),
            sleepers: vec![Vec::new(); kernels + fifos],
        };
        loop {
            simulation.run();
            match actors.clone().find(|&actor| !simulation.is_done(actor)) {
                Some(stuck) => simulation.make_room(stuck)?,
                None => return Ok(()),
            }
        }
    }
}

impl Simulation<'_> {
    fn run(&mut self) {
        while let Some(actor) = self.woken.pop() {
            while !self.is_done(actor) {
                if let Some(Wait { on, .. }) = self.wait(actor) {
                    self.sleepers(on).push(actor);
                    break;
                }
                self.step(actor);
                self.wake_for(actor);
            }
        }
    }

    fn sleepers(&mut self, actor: Actor) -> &mut Vec<Actor> {
        match actor {
            Actor::Kernel(kernel) => &mut self.sleepers[kernel],
            Actor::Fifo(fifo) => &mut self.sleepers[self.fired.len() + fifo],
        }
    }

    fn wake_for(&mut self, actor: Actor) {
        let mut sleepers = std::mem::take(self.sleepers(actor));
        self.woken.append(&mut sleepers);
        *self.sleepers(actor) = sleepers;
    }

    fn is_done(&self, actor: Actor) -> bool {
        match actor {
            Actor::Kernel(n) => self.fired[n] == self.graph.kernels[n].rate(self.ends),
            Actor::Fifo(n) => self.delivered[n] == self.ends[n].rate,
        }
    }

    fn step(&mut self, actor: Actor) {
        match actor {
            Actor::Fifo(fifo) => {
                self.delivered[fifo] += 1;
                if self.graph.fifos[fifo].has_port() {
                    let turn = &mut self.turns[self.ends[fifo].component];
                    self.ends[fifo].turns.push(*turn);
                    *turn += 1;
                }
            }
            Actor::Kernel(kernel) => {
                self.fired[kernel] += 1;
                if self.fired[kernel] == 1 {
                    self.note_stage(&self.graph.kernels[kernel].arguments);
                }
            }
        }
    }

    fn note_stage(&mut self, arguments: &[Argument]) {
        let stages = arguments.iter().filter_map(|argument| match *argument {
            Argument::Read { view, delay: 0, .. } => Some(self.ends[view.fifo].stage),
            _ => None,
        });
        let stage = stages.max().unwrap_or(0) + 1;
        for argument in arguments {
            if let Argument::Write { fifo, .. } = *argument {
                self.ends[fifo].stage = stage;
            }
        }
    }

    /// The number of the object that `terminal` has, or is to have next.
    fn position(&self, terminal: Terminal) -> u32 {
        self.fired[terminal.kernel] / self.graph.argument(terminal).firings()
    }

    fn wait(&self, actor: Actor) -> Option<Wait> {
        let data = |on| Wait { on, full: None };
        match actor {
            Actor::Fifo(fifo) => {
                let next = self.delivered[fifo];
                let writer = self.ends[fifo].writer.filter(|&it| self.position(it) == next);
                let turn = self.before[fifo].filter(|&(other, is_same_pass)| {
                    self.delivered[other] < next + u32::from(is_same_pass)
                });
                (writer.map(|writer| data(Actor::Kernel(writer.kernel))))
                    .or(turn.map(|(other, _)| data(Actor::Fifo(other))))
                    .or_else(|| self.wait_for_room(fifo))
                    .or_else(|| self.awaited_send(fifo).map(|other| data(Actor::Fifo(other))))
            }
            Actor::Kernel(kernel) => {
                if let Some(before) = self.awaited_turn(kernel) {
                    return Some(data(Actor::Kernel(before)));
                }
                let arguments = &self.graph.kernels[kernel].arguments;
                let position = |argument: &Argument| self.fired[kernel] / argument.firings();
                let late = arguments.iter().find_map(|argument| match *argument {
                    Argument::Read {
                        view: super::View { fifo, .. },
                        delay,
                        batch,
                        stencil,
                        ..
                    } => {
                        let ahead = stencil.map_or(0, |it| it.reach(self.fired[kernel].into())[1]);
                        let wanted = (position(argument) + 1) * batch + ahead;
                        (self.delivered[fifo] + u32::from(delay) < wanted).then_some(fifo)
                    }
                    Argument::Write { fifo, .. } => {
                        (self.delivered[fifo] < position(argument)).then_some(fifo)
                    }
                    Argument::Parameter(_) => None,
                });
                // A writer may share its reader's buffers, so it needs their room before it starts.
                late.map(|fifo| data(Actor::Fifo(fifo))).or_else(|| {
                    arguments.iter().find_map(|argument| match *argument {
                        Argument::Write { fifo, .. } => self.wait_for_room(fifo),
                        _ => None,
                    })
                })
            }
        }
    }

    /// The kernel whose turn on the core of `kernel` has to end first.
    fn awaited_turn(&self, kernel: usize) -> Option<usize> {
        let share = |kernel: usize| self.graph.kernels[kernel].turn.map(|turn| turn.share);
        let mut passes = share(kernel)?.pass(self.fired[kernel].into()) + 1;
        self.graph.mates(kernel).find(|&mate| {
            passes -= u64::from(mate == kernel);
            share(mate).is_some_and(|it| u64::from(self.fired[mate]) < it.firings(passes))
        })
    }

    /// A core that takes `fifo` from its own port does so only once it has sent its last object.
    fn awaited_send(&self, fifo: usize) -> Option<usize> {
        let is_direct = self.graph.fifos[fifo].transport != Transport::Memory;
        let reader = self.ends[fifo].readers.first().filter(|_| is_direct)?.kernel;
        let sent = self.graph.direct_output(&self.graph.kernels[reader])?;
        (self.delivered[sent] < self.fired[reader]).then_some(sent)
    }

    fn wait_for_room(&self, fifo: usize) -> Option<Wait> {
        let Ends { readers, depths, .. } = &self.ends[fifo];
        let full = readers.iter().zip(depths).position(|(&reader, &depth)| {
            let argument = self.graph.argument(reader);
            let position = self.position(reader);
            let above = argument.stencil().map_or(0, |it| it.reach(position.into())[0]);
            let kept = (self.delivered[fifo] / argument.batch() + above) as usize;
            kept + argument.history() >= depth + position as usize
        })?;
        Some(Wait { on: Actor::Kernel(readers[full].kernel), full: Some((fifo, full)) })
    }

    /// Finds the cycle of waits that `stuck` leads to, and deepens its shallowest full buffer.
    fn make_room(&mut self, stuck: Actor) -> Result<()> {
        let (mut actor, mut trail) = (stuck, Vec::<(Actor, Wait)>::new());
        while trail.iter().all(|&(seen, _)| seen != actor)
            && let Some(wait) = self.wait(actor)
        {
            trail.push((actor, wait));
            actor = wait.on;
        }
        let cycle = &trail[trail.iter().position(|&(seen, _)| seen == actor).unwrap_or(0)..];
        let full = cycle.iter().filter_map(|(_, wait)| wait.full);
        let shallowest = full.min_by_key(|&(fifo, reader)| {
            // Each buffer of a relay takes descriptors at both of its ends.
            let is_dear = self.is_relay(fifo, reader);
            (self.is_fixed(fifo, reader), is_dear, self.ends[fifo].depths[reader])
        });
        let Some((fifo, reader)) = shallowest else {
            let actors = cycle.iter().map(|&(actor, _)| actor).cycle();
            let from_a_kernel =
                actors.take(2 * cycle.len()).skip_while(|it| matches!(it, Actor::Fifo(_)));
            let path = Vec::from_iter(from_a_kernel.take(cycle.len() + 1)).into_iter().rev();
            return Err(GraphError::Cycle { path: path.map(|it| self.name(it).into()).collect() });
        };

        let holder = self.ends[fifo].readers[reader].kernel;
        let kernel = Actor::Kernel(holder);
        if self.is_fixed(fifo, reader) {
            let awaited = self.wait(kernel).map_or(kernel, |wait| wait.on);
            let cause = format!(
                "`{}` holds {} of its objects, and more pile up while it waits for `{}`",
                self.name(kernel),
                self.ends[fifo].depths[reader],
                self.name(awaited),
            );
            return Err(GraphError::invalid(&self.graph.fifos[fifo].name, cause));
        }
        self.ends[fifo].depths[reader] += 1;
        self.wake_for(kernel);
        Ok(())
    }

    fn is_fixed(&self, fifo: usize, reader: usize) -> bool {
        self.graph.fifos[fifo].depth.is_some() && !self.is_relay(fifo, reader)
            || self.ends[fifo].depths[reader] >= MAX_DEPTH
    }

    fn is_relay(&self, fifo: usize, reader: usize) -> bool {
        self.graph.kernels[self.ends[fifo].readers[reader].kernel].code.is_relay()
    }

    fn name(&self, actor: Actor) -> &str {
        match actor {
            Actor::Kernel(kernel) => &self.graph.kernels[kernel].name,
            Actor::Fifo(fifo) => &self.graph.fifos[fifo].name,
        }
    }
}
