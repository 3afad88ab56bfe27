//! A loaded design's ports: how far each has got, and so what the design holds.
//!
//! Where the design knows its rates, a port's position is in bytes, and ports of one connected part
//! are level when they have moved the same number of rounds. In any other design, all ports are
//! one part and a position counts jobs.

use std::ops::Range;

use aie_hal::tile::ChannelId;
use aie_hal::{Col, Direction};
use aie_program::internal::Config;
use smallvec::SmallVec;

use super::tables::{Track, TrackMap};
use crate::error::{Error, Result};
use crate::failure::Failure;

pub(super) struct PortState {
    pub(super) name: String,
    pub(super) track: Track,
    pub(super) part: usize,
    /// How far a round takes it.
    pub(super) round: u64,
    /// Where the next job's transfers will start.
    pub(super) submitted: u64,
    /// How far jobs that have succeeded reach.
    pub(super) succeeded: u64,
    /// Where its latest job ends, if zeros fill up to there.
    padded_to: Option<u64>,
    /// For an output, the inputs that it can never get ahead of.
    follows: Vec<usize>,
}

impl PortState {
    pub(super) fn is_input(&self) -> bool {
        self.track.1.direction == Direction::Mm2s
    }

    pub(super) fn rounds(&self) -> u64 {
        self.submitted / self.round
    }
}

/// A connected part of a design. It fails, and is found unfit for more jobs, as a whole.
#[derive(Default)]
pub(super) struct Part {
    pub(super) ports: Vec<usize>,
    /// What it carries from one job to the next, if anything.
    pub(super) state: Option<String>,
    /// What jobs that succeeded have left in it, and loading it again would lose.
    pub(super) carried: Option<String>,
    /// Whether it makes data that no input has asked for.
    pub(super) runs_ahead: bool,
    /// The failure that has left it in an unknown state.
    pub(super) broken: Option<Failure>,
    /// The failures of jobs that only send or only receive, whose place a later job would take.
    pub(super) missing: Vec<Failure>,
}

impl Part {
    /// Notes that a job has succeeded in it.
    #[inline]
    pub(super) fn carry(&mut self, may_leave_data: bool) {
        if self.carried.is_none() && (self.state.is_some() || may_leave_data) {
            self.carried = Some(self.leftovers());
        }
    }

    #[cold]
    fn leftovers(&self) -> String {
        self.state.clone().unwrap_or_else(|| "data that an earlier job may have left".into())
    }
}

/// Where a job's zeros lie among its data for one port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Padding {
    Within,
    AtEnd,
}

/// What a job moves through one port.
pub(super) type Share = (usize, Range<u64>);

pub(super) struct Ports {
    pub(super) all: Vec<PortState>,
    pub(super) parts: Vec<Part>,
    pub(super) knows_rates: bool,
    by_track: TrackMap<usize>,
}

impl Ports {
    pub(super) fn of(config: &Config) -> Self {
        let port = |port: &aie_program::Port| PortState {
            name: port.name().into(),
            track: (port.col(), port.channel()),
            part: 0,
            round: config.dataflow.as_ref().and(port.object_size()).map_or(1, |it| it.0.max(1)),
            submitted: 0,
            succeeded: 0,
            padded_to: None,
            follows: Vec::new(),
        };
        let all: Vec<_> = config.ports.iter().map(port).collect();
        let mut by_track = TrackMap::default();
        all.iter()
            .enumerate()
            .for_each(|(index, port)| *by_track.get_or_default(port.track) = index);
        let knows_rates = config.dataflow.is_some();
        let mut ports = Self { all, parts: Vec::new(), knows_rates, by_track };
        for component in config.dataflow.iter().flat_map(|dataflow| &dataflow.components) {
            let outputs = component.outputs.iter().map(|(name, _)| name);
            let own: Vec<_> =
                component.inputs.iter().chain(outputs).filter_map(|it| ports.named(it)).collect();
            own.iter().for_each(|&port| ports.all[port].part = ports.parts.len());
            let mut runs_ahead = component
                .kernels
                .iter()
                .any(|kernel| kernel.pace.as_ref().is_some_and(|pace| pace.gate.is_some()));
            for (name, inputs) in &component.outputs {
                let strict = inputs.iter().filter(|input| input.lead == 0);
                let follows: Vec<_> = strict.filter_map(|input| ports.named(&input.port)).collect();
                runs_ahead |= follows.is_empty();
                if let Some(output) = ports.named(name) {
                    ports.all[output].follows = follows;
                }
            }
            let state = component.state.clone();
            ports.parts.push(Part { ports: own, state, runs_ahead, ..Part::default() });
        }
        if ports.parts.is_empty() {
            let has_cores = !config.working_cores().is_empty();
            let state = has_cores.then(|| "any state that its cores keep from job to job".into());
            let own = (0..ports.all.len()).collect();
            ports.parts.push(Part { ports: own, state, runs_ahead: true, ..Part::default() });
        }
        ports
    }

    pub(super) fn named(&self, name: &str) -> Option<usize> {
        self.all.iter().position(|port| port.name == name)
    }

    pub(super) fn at(&self, track: Track) -> Option<usize> {
        self.by_track.get(track).copied()
    }

    pub(super) fn in_part(&self, part: usize) -> impl Iterator<Item = &PortState> + Clone {
        self.parts[part].ports.iter().map(|&port| &self.all[port])
    }

    /// The parts that `shares` go through, each once.
    pub(super) fn parts_of(&self, shares: &[Share]) -> SmallVec<[usize; 4]> {
        let mut parts = SmallVec::new();
        for part in shares.iter().map(|(port, _)| self.all[*port].part) {
            if let Err(place) = parts.binary_search(&part) {
                parts.insert(place, part);
            }
        }
        parts
    }

    /// Where `bytes` more would lie on `port`.
    pub(super) fn next(&self, port: usize, bytes: u64) -> Share {
        let start = self.all[port].submitted;
        (port, start..start + if self.knows_rates { bytes } else { 1 })
    }

    /// Whether all ports of `part` would have moved the same rounds after `shares`.
    pub(super) fn is_level(&self, part: usize, shares: &[Share]) -> bool {
        let mut rounds = self.parts[part].ports.iter().map(|&index| {
            let (port, share) = (&self.all[index], shares.iter().find(|it| it.0 == index));
            let end = share.map_or(port.submitted, |(_, span)| span.end);
            (end / port.round, end % port.round)
        });
        rounds.next().is_none_or(|first| first.1 == 0 && rounds.all(|other| other == first))
    }

    /// Whether `shares` start at different rounds of one part.
    pub(super) fn is_staggered(&self, shares: &[Share]) -> bool {
        let ports = || shares.iter().map(|&(port, _)| &self.all[port]);
        let differs = |port: &PortState| {
            ports().find(|it| it.part == port.part).is_some_and(|it| it.rounds() != port.rounds())
        };
        self.knows_rates && ports().skip(1).any(differs)
    }

    /// The channel of `port`, and by how many bytes it is ahead of the last port of its part.
    pub(super) fn lead(&self, port: usize) -> (Col, ChannelId, u64) {
        let port @ PortState { track: (col, channel), .. } = &self.all[port];
        let least = self.in_part(port.part).map(PortState::rounds).min().unwrap_or(0);
        (*col, *channel, (port.rounds() - least) * port.round)
    }

    /// Whether some port of `part` has got further than `port`.
    pub(super) fn is_behind(&self, port: usize) -> bool {
        let port = &self.all[port];
        self.in_part(port.part).any(|other| other.rounds() > port.rounds())
    }

    /// Refuses a job that sends more than it takes out, so that the rest would come out in the
    /// next one. Outputs that it does not name are left to other jobs, if the device allows that.
    pub(super) fn check_sizes(&self, shares: &[Share], splits_jobs: bool) -> Result<()> {
        let inputs = shares.iter().filter(|(port, _)| self.all[*port].is_input());
        for (input, sent) in inputs.filter(|_| self.knows_rates) {
            let input = &self.all[*input];
            for &index in &self.parts[input.part].ports {
                let (output, share) = (&self.all[index], shares.iter().find(|it| it.0 == index));
                let received = match share {
                    _ if output.is_input() => continue,
                    Some((_, span)) => span.clone(),
                    None if splits_jobs => continue,
                    None => output.submitted..output.submitted,
                };
                let [bytes, room] = [sent, &received].map(|span| span.end - span.start);
                let made = (bytes / input.round).saturating_mul(output.round);
                if made > room && sent.end / input.round > received.end / output.round {
                    let (from, to) = (&input.name, &output.name);
                    let remedy = match splits_jobs {
                        true => {
                            "make that output large enough for all of it, or send and receive in separate jobs"
                        }
                        false => "on this device each job must receive all that it makes",
                    };
                    return Err(Error::Invalid(format!(
                        "the job sends {bytes} bytes to port `{from}`, which make {made} bytes at \
                         port `{to}`, but it receives {room} there; {remedy}"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Notes which inputs of a job are padded. Refuses data that would follow such zeros into a part
    /// which remembers them.
    pub(super) fn note_padding(
        &mut self,
        shares: &[Share],
        padded: &[(Track, Padding)],
    ) -> Result<()> {
        for (port, span) in shares {
            let port = &mut self.all[*port];
            let first = padded.iter().find(|it| it.0 == port.track).map(|it| it.1);
            if (port.padded_to == Some(span.start) || first == Some(Padding::Within))
                && let Some(state) = &self.parts[port.part].state
            {
                return Err(Error::Invalid(format!(
                    "data follows a transfer that was padded at port `{}`, whose zeros go into \
                     {state}; send whole rounds until the end of a stream, and call \
                     `Design::reload` to start another",
                    port.name
                )));
            }
            port.padded_to = first.map(|_| span.end);
        }
        Ok(())
    }

    /// Refuses work in place unless `output` writes each byte only after `input` has read it.
    pub(super) fn check_in_place(&self, input: Track, output: Track) -> Result<()> {
        let Some((input, output)) = self.at(input).zip(self.at(output)) else { return Ok(()) };
        let (from, to) = (&self.all[input], &self.all[output]);
        let fault = if self.knows_rates && !to.follows.contains(&input) {
            "does not wait for that input"
        } else if from.round != to.round {
            "moves another number of bytes in each round"
        } else if from.submitted > to.submitted {
            "has yet to deliver what an earlier job sent"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!(
            "the job writes from port `{}` into the bytes that it sends to port `{}`, and that \
             output {fault}, so it could overwrite them before they are read",
            to.name, from.name
        )))
    }

    /// Refuses a receiver that would get other data than the user may mean, because an earlier sender
    /// or receiver has failed. Once the user knows of that failure, it has changed nothing.
    pub(super) fn check_nothing_is_missing(&mut self, shares: &[Share]) -> Result<()> {
        for output in shares.iter().map(|it| &self.all[it.0]).filter(|port| !port.is_input()) {
            let missing = &mut self.parts[output.part].missing;
            missing.retain(|failure| !failure.is_reported());
            if let Some(failure) = missing.first() {
                return Err(failure.passed_on("a job that shares its data").report("the job"));
            }
        }
        Ok(())
    }

    /// What loading the design again would lose.
    pub(super) fn at_stake(&self) -> Option<String> {
        self.parts.iter().enumerate().find_map(|(index, part)| {
            let is_level =
                !self.knows_rates || self.is_level(index, &[]) || self.is_delivered(index);
            let furthest = self.in_part(index).max_by_key(|it| it.submitted.div_ceil(it.round));
            let data = furthest.filter(|_| !is_level).map(|port| match port.is_input() {
                true => format!("data that port `{}` has accepted", port.name),
                false => format!("the place that port `{}` has reached", port.name),
            });
            part.carried.clone().or(data)
        })
    }

    /// Whether every round that a part has been given has been received. The outputs are ahead of
    /// the inputs if a job failed after another had received what it sent.
    fn is_delivered(&self, part: usize) -> bool {
        let outputs = self.in_part(part).filter(|port| !port.is_input());
        let received = outputs.map(|port| port.succeeded / port.round).min();
        received.is_some_and(|it| self.in_part(part).all(|port| port.submitted <= it * port.round))
    }

    /// Whether all that has gone into the design has come out, and it makes nothing by itself.
    pub(super) fn is_drained(&self) -> bool {
        self.parts.iter().enumerate().all(|(index, part)| {
            let mut rounds = self.in_part(index).map(|port| port.succeeded.div_ceil(port.round));
            let first = rounds.clone().next();
            !part.runs_ahead && rounds.all(|other| Some(other) == first)
        })
    }

    /// Forgets all jobs, but with `keeps_memory` not the state that they left there.
    pub(super) fn restart(&mut self, keeps_memory: bool) {
        for port in &mut self.all {
            let is_still_padded = keeps_memory && port.padded_to == Some(port.submitted);
            (port.submitted, port.succeeded, port.padded_to) = (0, 0, is_still_padded.then_some(0));
        }
        for part in &mut self.parts {
            part.carried = part.state.clone().filter(|_| keeps_memory && part.carried.is_some());
            part.missing.clear();
        }
    }
}
