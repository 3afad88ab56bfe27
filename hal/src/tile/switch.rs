//! Circuit and packet routes through a tile's stream switch.

use core::fmt;

use super::layout::{SwitchLayout as Reg, TileLayout};
use super::port::wired;
use super::{Chip, Error, Field, Port, Side, Tile};
use crate::bus::{Bus, ReadBus};

/// Sends the packets that enter a slave port, and whose id matches, to an arbiter.
///
/// A port tries its four rules in order and takes the first match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PacketRule {
    /// What `packet id & mask` must equal.
    pub id: u8,
    /// The bits of the packet's id that count.
    pub mask: u8,
    /// The arbiter, 0 to 5. It serves one packet at a time, to its end.
    pub arbiter: u8,
    /// The master select, 0 to 3, which picks among that arbiter's master ports.
    pub select: u8,
}

impl PacketRule {
    const ID_BITS: u8 = 0x1f;

    /// A rule for the one packet id `id`.
    #[inline]
    pub const fn exact(id: u8, arbiter: u8, select: u8) -> Self {
        Self { id, mask: Self::ID_BITS, arbiter, select }
    }

    /// The narrowest rule that also matches `id`. It may match further ids: see
    /// [`matches`](Self::matches).
    #[inline]
    #[must_use]
    pub const fn including(self, id: u8) -> Self {
        let mask = self.mask & !(self.id ^ id);
        // An id that is too large stays so, to be refused when the rule is written.
        Self { id: self.id & mask | (self.id | id) & !Self::ID_BITS, mask, ..self }
    }

    /// Whether a packet with `id` takes this rule.
    #[inline]
    pub const fn matches(self, id: u8) -> bool {
        id & self.mask == self.id
    }

    /// The rule that a slot's register holds, if it is enabled.
    #[inline]
    pub fn decode(register: u32) -> Option<Self> {
        Reg::RULE_ENABLE.is_set(register).then(|| Self {
            id: Reg::RULE_ID.get(register) as u8,
            mask: Reg::RULE_MASK.get(register) as u8,
            arbiter: Reg::ARBITER.get(register) as u8,
            select: Reg::RULE_SELECT.get(register) as u8,
        })
    }
}

impl fmt::Display for PacketRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, mask, arbiter, select } = self;
        write!(f, "id & {mask} == {id} to arbiter {arbiter} select {select}")
    }
}

/// Which packets a master port sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct PacketMaster {
    /// The arbiter that it listens to, 0 to 5.
    pub arbiter: u8,
    /// Bit n admits the packets that a rule gave master select n.
    pub select_mask: u8,
    /// Whether it takes the header off.
    pub drop_header: bool,
}

/// What feeds a master port that is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Source {
    /// Every word from this slave port.
    Circuit(Port),
    /// Packets from an arbiter.
    Packets(PacketMaster),
    /// A circuit from a slave number that the switch does not have.
    Invalid(u8),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Circuit(slave) => slave.fmt(f),
            Self::Packets(PacketMaster { arbiter, select_mask, drop_header }) => {
                let header = if *drop_header { " without headers" } else { "" };
                write!(f, "packets of arbiter {arbiter} selects {select_mask:#06b}{header}")
            }
            Self::Invalid(number) => write!(f, "missing slave {number}"),
        }
    }
}

/// How a slave port that is on treats its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum SlaveMode {
    /// Every word goes to the masters that name this port.
    Circuit,
    /// Each packet goes where the port's rules say.
    Packets,
}

impl Reg {
    /// What a master port's register says.
    pub fn decode_master(&self, register: u32) -> Option<Source> {
        let number = Self::SOURCE.get(register) as u8;
        Self::decode_slave(register).map(|mode| match mode {
            SlaveMode::Circuit => {
                self.slaves.port(number).map_or(Source::Invalid(number), Source::Circuit)
            }
            SlaveMode::Packets => Source::Packets(PacketMaster {
                arbiter: Self::ARBITER.get(register) as u8,
                select_mask: Self::SELECT_MASK.get(register) as u8,
                drop_header: Self::DROP_HEADER.is_set(register),
            }),
        })
    }

    /// What a slave port's register says.
    pub fn decode_slave(register: u32) -> Option<SlaveMode> {
        let packets = Self::PACKET.is_set(register);
        let mode = if packets { SlaveMode::Packets } else { SlaveMode::Circuit };
        Self::ENABLE.is_set(register).then_some(mode)
    }
}

handle! {
    /// The stream switch of a tile. Data enters by slave ports and leaves by master ports.
    Switch {}
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// The tile's stream switch.
    #[inline]
    pub fn switch(self) -> Switch<'a, C, B> {
        Switch { tile: self }
    }
}

const PACKETS_ON: u32 = Reg::ENABLE.mask() | Reg::PACKET.mask();

impl<C: Chip, B: Bus> Switch<'_, C, B> {
    /// Sends every word that enters `slave` out of `master`. Connecting further masters to the
    /// same slave makes a broadcast.
    ///
    /// # Errors
    /// [`Error::NoSuchPort`], or [`Error::CannotJoin`] if this switch has no wire between the two.
    #[inline(always)]
    pub fn connect(self, slave: Port, master: Port) -> Result<(), Error> {
        self.set_circuit(slave, master, true)
    }

    /// Turns both ports of a circuit off. To end one branch of a broadcast, use
    /// [`disable`](Self::disable) on its master.
    #[inline]
    pub fn disconnect(self, slave: Port, master: Port) -> Result<(), Error> {
        self.set_circuit(slave, master, false)
    }

    /// Turns one port off.
    #[inline]
    pub fn disable(self, side: Side, port: Port) -> Result<(), Error> {
        let number = self.number(side, port)?;
        match side {
            Side::Slave => self.tile.write(self.layout().slave(number), 0),
            Side::Master => self.tile.write(self.layout().master(number), 0),
        }
    }

    /// Makes `master` send packets.
    pub fn enable_packet_master(self, master: Port, config: PacketMaster) -> Result<(), Error> {
        let (check, number) = (self.tile.check(), self.number(Side::Master, master)?);
        check.index(Field::Arbiter, config.arbiter, Reg::ARBITERS)?;
        check.index(Field::SelectMask, config.select_mask, 16)?;
        let register = PACKETS_ON
            | Reg::ARBITER.place(config.arbiter.into())
            | Reg::SELECT_MASK.place(config.select_mask.into())
            | Reg::DROP_HEADER.flag(config.drop_header);
        self.tile.write(self.layout().master(number), register)
    }

    /// Makes `slave` route packets by its rules.
    pub fn enable_packet_slave(self, slave: Port) -> Result<(), Error> {
        self.tile.write(self.layout().slave(self.number(Side::Slave, slave)?), PACKETS_ON)
    }

    /// Sets rule `slot`, 0 to 3, of `slave`.
    ///
    /// # Errors
    /// [`Error::DeadRule`] if the rule's id has bits outside its mask.
    pub fn set_rule(self, slave: Port, slot: u8, rule: PacketRule) -> Result<(), Error> {
        let (offset, register) = (self.rule_offset(slave, slot)?, self.encode(rule)?);
        if !rule.matches(rule.id) {
            return Err(Error::DeadRule { tile: self.tile.id(), id: rule.id, mask: rule.mask });
        }
        self.tile.write(offset, register)
    }

    /// As [`set_rule`](Self::set_rule), but also takes a rule that can never match. It is for
    /// reproducing a configuration that other tools made.
    pub fn set_rule_verbatim(self, slave: Port, slot: u8, rule: PacketRule) -> Result<(), Error> {
        self.tile.write(self.rule_offset(slave, slot)?, self.encode(rule)?)
    }

    /// Removes rule `slot` of `slave`.
    pub fn clear_rule(self, slave: Port, slot: u8) -> Result<(), Error> {
        self.tile.write(self.rule_offset(slave, slot)?, 0)
    }

    /// Chooses the port whose activity raises the port events of `slot`, 0 to 7.
    pub fn watch_port(self, slot: u8, side: Side, port: Port) -> Result<(), Error> {
        self.tile.check().index(Field::EventPortSlot, slot, 8)?;
        let choice = u32::from(side == Side::Master) << 5 | u32::from(self.number(side, port)?);
        let offset = self.layout().base + Reg::EVENT_PORTS + 4 * u32::from(slot / 4);
        let shift = 8 * (slot % 4);
        self.tile.write_masked(offset, 0x3f << shift, choice << shift)
    }

    fn encode(self, PacketRule { id, mask, arbiter, select }: PacketRule) -> Result<u32, Error> {
        let check = self.tile.check();
        check.index(Field::PacketId, id, 32)?;
        check.index(Field::RuleMask, mask, 32)?;
        check.index(Field::Arbiter, arbiter, Reg::ARBITERS)?;
        check.index(Field::Select, select, 4)?;
        Ok(Reg::RULE_ENABLE.mask()
            | Reg::RULE_ID.place(id.into())
            | Reg::RULE_MASK.place(mask.into())
            | Reg::ARBITER.place(arbiter.into())
            | Reg::RULE_SELECT.place(select.into()))
    }

    fn rule_offset(self, slave: Port, slot: u8) -> Result<u32, Error> {
        let number = self.number(Side::Slave, slave)?;
        self.tile.check().index(Field::RuleSlot, slot, Reg::RULES_PER_PORT)?;
        Ok(self.layout().rule(number, slot))
    }

    #[inline(always)]
    fn set_circuit(self, slave: Port, master: Port, on: bool) -> Result<(), Error> {
        let tile = self.tile;
        tile.with_layout(
            #[inline(always)]
            |kind, &TileLayout { switch, .. }| {
                let from = self.number_in(switch, Side::Slave, slave)?;
                let to = self.number_in(switch, Side::Master, master)?;
                if !wired(tile.description().generation(), kind, slave, master) {
                    core::hint::cold_path();
                    return Err(Error::CannotJoin { tile: tile.id(), slave, master });
                }
                let enable = Reg::ENABLE.flag(on);
                tile.write(switch.master(to), if on { enable | u32::from(from) } else { 0 })?;
                tile.write(switch.slave(from), enable)
            },
        )
    }

    #[inline]
    pub(super) fn number(self, side: Side, port: Port) -> Result<u8, Error> {
        self.number_in(self.layout(), side, port)
    }

    #[inline]
    fn number_in(self, switch: &Reg, side: Side, port: Port) -> Result<u8, Error> {
        let ports = switch.ports(side);
        ports.number(port).ok_or_else(|| {
            core::hint::cold_path();
            Error::NoSuchPort { tile: self.tile.id(), side, port, count: ports.count(port.bundle) }
        })
    }

    #[inline]
    fn layout(self) -> &'static Reg {
        self.tile.layout().switch
    }
}

impl<C: Chip, B: ReadBus> Switch<'_, C, B> {
    /// What feeds `master`, or `None` if it is off.
    pub fn source(self, master: Port) -> Result<Option<Source>, Error> {
        let offset = self.layout().master(self.number(Side::Master, master)?);
        Ok(self.layout().decode_master(self.tile.read(offset)?))
    }

    /// How `slave` treats its data, or `None` if it is off.
    pub fn slave_mode(self, slave: Port) -> Result<Option<SlaveMode>, Error> {
        let offset = self.layout().slave(self.number(Side::Slave, slave)?);
        Ok(Reg::decode_slave(self.tile.read(offset)?))
    }

    /// Rule `slot` of `slave`, or `None` if it has none.
    pub fn rule(self, slave: Port, slot: u8) -> Result<Option<PacketRule>, Error> {
        Ok(PacketRule::decode(self.tile.read(self.rule_offset(slave, slot)?)?))
    }
}
