//! Prints a snapshot, leaving out what is as a reset left it.

use core::fmt;

use super::{ChannelSnapshot, CoreSnapshot, Snapshot};
use crate::tile::{Descriptor, LockState, PacketRule, Port, ShimLink, Side, SlaveMode, Source};

/// One thing that is in use.
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Line {
    Core(CoreSnapshot),
    Lock(u8, LockState),
    Channel(ChannelSnapshot),
    Descriptor(u8, Descriptor),
    Route { master: Port, source: Source, slave_off: bool },
    Rule(Port, PacketRule),
    Link(Side, u8, ShimLink),
}

impl Snapshot {
    fn lines(&self) -> impl Iterator<Item = Line> + '_ {
        let locks = self.locks().filter(|&(_, state)| state != LockState::default());
        let channels = self.channels().filter(|ChannelSnapshot { status, .. }| {
            !status.is_idle() || status.overflowed || status.fault.is_some()
        });
        let routes = self.routes().map(|(master, source)| {
            let slave_off = matches!(source, Source::Circuit(slave)
                if self.slave_mode(slave) != Some(SlaveMode::Circuit));
            Line::Route { master, source, slave_off }
        });
        let links = [Side::Slave, Side::Master].into_iter().flat_map(move |side| {
            let links = (0..=u8::MAX).map_while(move |port| Some((port, self.link(side, port)?)));
            let chosen = links.filter(|&(_, link)| link != ShimLink::Pl);
            chosen.map(move |(port, link)| Line::Link(side, port, link))
        });
        (self.core().map(Line::Core).into_iter())
            .chain(locks.map(|(index, state)| Line::Lock(index, state)))
            .chain(channels.map(Line::Channel))
            .chain(self.descriptors().map(|(slot, descriptor)| Line::Descriptor(slot, descriptor)))
            .chain(routes)
            .chain(self.rules().map(|(slave, rule)| Line::Rule(slave, rule)))
            .chain(links)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Core(core) => write!(f, "core: {core}"),
            Self::Lock(index, state) => write!(f, "lock {index}: {state}"),
            Self::Channel(channel) => channel.fmt(f),
            Self::Descriptor(slot, descriptor) => write!(f, "descriptor {slot}: {descriptor}"),
            Self::Route { master, source, slave_off } => {
                let warning = if *slave_off { " (the slave is not on for circuits)" } else { "" };
                write!(f, "route: {source} -> {master}{warning}")
            }
            Self::Rule(slave, rule) => write!(f, "rule of {slave}: {rule}"),
            Self::Link(side, port, link) => write!(f, "link: {side} south {port} to the {link}"),
        }
    }
}

impl fmt::Display for CoreSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, pc {:#x}", self.status, self.program_counter)
    }
}

impl fmt::Display for ChannelSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.status)?;
        if let Some(received) = self.received.filter(|_| self.status.running) {
            write!(f, ", {received} received")?;
        }
        match (self.enabled, self.halted) {
            (false, _) => f.write_str(", disabled"),
            (true, true) => f.write_str(", paused or in reset"),
            (true, false) => Ok(()),
        }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.tile)?;
        self.lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Snapshot {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{} {}", self.kind, self.tile);
        for line in self.lines() {
            defmt::write!(f, "\n  {}", line);
        }
    }
}
