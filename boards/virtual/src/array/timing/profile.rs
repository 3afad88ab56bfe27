//! Where the cycles went.

use std::fmt;

use aie_hal::tile::ChannelId;
use aie_hal::{Direction, TileId};

use super::{CoreClock, StallCause};
use crate::array::fabric::Fabric;
use crate::array::layout::Role;

/// The cycles that a model predicts for some work. It prints as a summary that names the
/// bottleneck.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// From the start of the profile to the end of the last job.
    pub cycles: u64,
    /// The cores that ran or waited.
    pub cores: Vec<CoreProfile>,
    /// The DMA channels that moved data.
    pub channels: Vec<ChannelProfile>,
}

/// One core's share of a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CoreProfile {
    /// Where it is.
    pub tile: TileId,
    /// Its kernel, where the design names one.
    pub kernel: Option<String>,
    /// The bundles that it issued, each of which takes a cycle.
    pub bundles: u64,
    /// The cycles that it waited for `memory`, a `stream`, the `cascade` and a `lock`.
    pub stalls: [(&'static str, u64); 4],
}

/// One DMA channel's share of a [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChannelProfile {
    /// Where it is.
    pub tile: TileId,
    /// Which one.
    pub channel: ChannelId,
    /// The words that it moved.
    pub words: u64,
    /// The words of its last descriptor.
    pub transfer_words: u32,
    /// The cycles in which it moved them.
    pub busy: u64,
    /// The cycles that it waited for host `memory`, its `stream` and a `lock`, up to its last word.
    pub stalls: [(&'static str, u64); 3],
}

impl Profile {
    /// Adds the cycles of work that came after.
    pub fn append(&mut self, later: &Self) {
        let add = |own: &mut [(&str, u64)], later: &[(&str, u64)]| {
            own.iter_mut().zip(later).for_each(|(own, later)| own.1 += later.1);
        };
        self.cycles += later.cycles;
        for core in &later.cores {
            match self
                .cores
                .iter_mut()
                .find(|it| (it.tile, &it.kernel) == (core.tile, &core.kernel))
            {
                Some(own) => {
                    own.bundles += core.bundles;
                    add(&mut own.stalls, &core.stalls);
                }
                None => self.cores.push(core.clone()),
            }
        }
        for channel in &later.channels {
            let place = (channel.tile, channel.channel);
            match self.channels.iter_mut().find(|it| (it.tile, it.channel) == place) {
                Some(own) => {
                    (own.words, own.busy) = (own.words + channel.words, own.busy + channel.busy);
                    own.transfer_words = channel.transfer_words;
                    add(&mut own.stalls, &channel.stalls);
                }
                None => self.channels.push(channel.clone()),
            }
        }
    }
}

impl CoreProfile {
    /// The cycles in which it computed: its bundles and its bank conflicts.
    pub fn busy(&self) -> u64 {
        self.bundles + self.stalls[StallCause::Memory as usize].1
    }

    fn name(&self) -> String {
        self.kernel
            .as_ref()
            .map_or(format!("the core of tile {}", self.tile), |it| format!("`{it}`"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = |busy: u64| (100 * busy / self.cycles.max(1)).min(100);
        let core_of =
            |channel: &ChannelProfile| self.cores.iter().find(|it| it.tile == channel.tile);
        let core = self.cores.iter().rev().max_by_key(|core| core.busy());
        // The channels along one route are equally busy, and the one beside a core says most.
        let channel = self.channels.iter().rev().max_by_key(|it| (it.busy, core_of(it).is_some()));
        let busiest = core.map_or(0, CoreProfile::busy).max(channel.map_or(0, |it| it.busy));
        write!(f, "{} cycles: ", self.cycles)?;
        match (core, channel) {
            _ if busiest == 0 => return f.write_str("nothing ran"),
            (Some(core), _) if core.busy() == busiest => {
                write!(f, "{} sets the pace; it is busy {}%", core.name(), share(busiest))?;
                let conflicts = share(busiest - core.bundles);
                if conflicts > 0 {
                    write!(f, ", and {conflicts}% is bank conflicts")?;
                }
            }
            (_, Some(channel)) => {
                let ChannelProfile { tile, channel: id, transfer_words: words, .. } = channel;
                let role = if id.direction == Direction::S2mm { "operand" } else { "result" };
                match core_of(channel) {
                    Some(core) => write!(
                        f,
                        "the {words}-word {role} of {} sets the pace; its core is busy {}%",
                        core.name(),
                        share(core.busy())
                    )?,
                    None => write!(
                        f,
                        "{id} of tile {tile} sets the pace; it is busy {}%",
                        share(busiest)
                    )?,
                }
            }
            _ => {}
        }
        if share(busiest) < 50 {
            f.write_str(
                ". No unit is busy half of the time: the rest is start-up and waiting in turn",
            )?;
        }
        Ok(())
    }
}

impl Fabric {
    /// Starts all clocks together, with their counts at zero.
    pub(crate) fn start_profile(&mut self) {
        let timing = self.start_timing();
        let start = timing.latest.max(timing.host);
        (timing.start, timing.end, timing.host, timing.latest) = (start, start, start, start);
        for clock in &mut timing.cores {
            let (offset, waits_for) = (clock.offset.min(start), clock.waits_for);
            *clock = CoreClock { time: start - offset, offset, waits_for, ..CoreClock::default() };
        }
        timing.channels.iter_mut().for_each(|clock| clock.restart(start));
    }

    pub(crate) fn profile(&self) -> Profile {
        let Some(timing) = &self.timing else { return Profile::default() };
        let end = timing.last_cycle();
        let cores = self.tiles.iter().zip(&timing.cores).filter_map(|(tile, clock)| {
            let stalls = clock.stalls_until(end);
            let has_run = tile.layout.role == Role::Core && (clock.bundles > 0 || stalls != [0; 4]);
            has_run.then(|| CoreProfile {
                tile: tile.id,
                kernel: tile.kernel.as_ref().map(|it| it.name.clone()).or(clock.kernel.clone()),
                bundles: clock.bundles + clock.offset,
                stalls: std::array::from_fn(|cause| (StallCause::NAMES[cause], stalls[cause])),
            })
        });
        let moved = self.channels.iter().zip(&timing.channels).filter(|(_, clock)| clock.words > 0);
        let channels = moved.map(|(channel, clock)| ChannelProfile {
            tile: self.tiles[channel.tile].id,
            channel: channel.id,
            words: clock.words,
            transfer_words: clock.transfer_words,
            busy: clock.busy,
            stalls: [
                ("memory", clock.memory_stalls),
                ("stream", clock.stream_stalls),
                ("lock", clock.lock_stalls),
            ],
        });
        Profile { cycles: end - timing.start, cores: cores.collect(), channels: channels.collect() }
    }
}
