//! What only shims have: the links to the outside, and control of their column.

use super::layout::{Bits, ShimLayout as Reg, SwitchLayout};
use super::{Array, ChannelId, Chip, Error, Field, Port, Side, Tile, TileKind};
use crate::bus::{Bus, ReadBus};
use crate::{Col, Direction, TileId};

/// What a south port of a DMA shim is linked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum ShimLink {
    /// The programmable logic, as after a reset.
    Pl = 0,
    /// A channel of the shim's DMA engine.
    Dma = 1,
    /// A stream of the network on chip.
    Noc = 2,
}

display_as!(ShimLink { Pl => "PL", Dma => "DMA", Noc => "NoC" });

impl ChannelId {
    /// The south port by which this channel of a shim meets the switch: a slave for MM2S and a
    /// master for S2MM. `None` if shims have no such channel.
    #[inline]
    pub fn shim_port(self) -> Option<Port> {
        let ports = &Reg::DMA_PORTS[self.direction as usize];
        ports.get(usize::from(self.index)).copied().map(Port::south)
    }
}

/// A copy of a shim's switch and multiplexer registers, which a shim reset clears.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShimRoutes {
    masters: [u32; Self::PORTS],
    slaves: [u32; Self::PORTS],
    rules: [u32; Self::PORTS * Self::RULES],
    links: [u32; 2],
}

impl ShimRoutes {
    /// The most ports on either side of any shim's switch.
    const PORTS: usize = 24;
    const RULES: usize = SwitchLayout::RULES_PER_PORT as usize;
}

handle! {
    /// The shim at the foot of a column. Its DMA, locks and switch are those of its
    /// [`tile`](Self::tile).
    Shim {}
}

impl<C: Chip, B: Bus> Array<C, B> {
    /// The shim of `col`.
    #[inline]
    pub fn shim(&self, col: Col) -> Result<Shim<'_, C, B>, Error> {
        Ok(Shim { tile: self.tile(TileId::shim(col))? })
    }
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// This tile as a shim.
    #[inline]
    pub fn shim(self) -> Result<Shim<'a, C, B>, Error> {
        self.check().supports(Field::ShimMux, self.kind().is_shim())?;
        Ok(Shim { tile: self })
    }
}

impl<C: Chip, B: Bus> Shim<'_, C, B> {
    /// Links south port `port` of the switch to the outside.
    ///
    /// Slaves 2, 3, 6 and 7 and masters 2 to 5 have a choice, and only those that
    /// [`ChannelId::shim_port`] names reach the DMA.
    #[inline]
    pub fn set_link(self, side: Side, port: u8, link: ShimLink) -> Result<(), Error> {
        self.tile.check().supports(Field::ShimMux, self.has_links())?;
        let direction = if side == Side::Slave { Direction::Mm2s } else { Direction::S2mm };
        let reaches = link != ShimLink::Dma || Reg::DMA_PORTS[direction as usize].contains(&port);
        match link_field(side, port) {
            Some((offset, field)) if reaches => {
                self.tile.write_masked(offset, field.mask(), field.place(link as u32))
            }
            _ => Err(Error::CannotLink { tile: self.tile.id(), side, port, link }),
        }
    }

    /// Links a DMA channel to the switch, and returns its port there.
    #[inline]
    pub fn link_dma(self, channel: ChannelId) -> Result<Port, Error> {
        self.tile.channel(channel)?;
        let port = self.tile.check().has(Field::Channel, channel.shim_port())?;
        let side = if channel.direction == Direction::Mm2s { Side::Slave } else { Side::Master };
        self.set_link(side, port.index, ShimLink::Dma)?;
        Ok(port)
    }

    /// Starts or stops the clock of the tiles above. From AIE2 on the register is protected: use
    /// [`Array::set_column_clocks`].
    #[inline]
    pub fn set_column_clock(self, on: bool) -> Result<(), Error> {
        self.tile.write_flag(self.tile.architecture().shim.column_clock, 1, on)
    }

    /// Asserts or lifts the reset of the tiles above. Their memories keep their contents.
    #[inline]
    pub fn set_column_reset(self, asserted: bool) -> Result<(), Error> {
        self.tile.write(self.tile.architecture().shim.column_reset, asserted.into())
    }

    /// AIE1 only: whether [`Npi::reset_shims`](super::Npi::reset_shims) resets this shim.
    #[inline]
    pub fn set_reset_enabled(self, enabled: bool) -> Result<(), Error> {
        let offset = self.tile.architecture().shim.reset_enable;
        self.tile.write(self.tile.check().has(Field::ShimResetEnable, offset)?, enabled.into())
    }

    /// Writes back what [`save_routes`](Self::save_routes) read. Ports come on last.
    pub fn restore_routes(self, routes: &ShimRoutes) -> Result<(), Error> {
        let (tile, switch) = (self.tile, self.tile.layout().switch);
        let (masters, slaves) = self.port_counts();
        if self.has_links() {
            tile.write_block(Reg::MUX, &routes.links)?;
        }
        tile.write_block(switch.rule(0, 0), &routes.rules[..slaves * ShimRoutes::RULES])?;
        tile.write_block(switch.master(0), &routes.masters[..masters])?;
        tile.write_block(switch.slave(0), &routes.slaves[..slaves])
    }

    #[inline]
    fn has_links(self) -> bool {
        self.tile.kind() == TileKind::ShimNoc
    }

    fn port_counts(self) -> (usize, usize) {
        let switch = self.tile.layout().switch;
        let count = |side| usize::from(switch.ports(side).total()).min(ShimRoutes::PORTS);
        (count(Side::Master), count(Side::Slave))
    }
}

impl<C: Chip, B: ReadBus> Shim<'_, C, B> {
    /// What south port `port` is linked to. Ports without a choice lead to the PL.
    pub fn link(self, side: Side, port: u8) -> Result<ShimLink, Error> {
        self.tile.switch().number(side, Port::south(port))?;
        let Some((offset, field)) = link_field(side, port).filter(|_| self.has_links()) else {
            return Ok(ShimLink::Pl);
        };
        Ok(match field.get(self.tile.read(offset)?) {
            0 => ShimLink::Pl,
            1 => ShimLink::Dma,
            _ => ShimLink::Noc,
        })
    }

    /// Reads the shim's routes, to put them back after a shim reset.
    pub fn save_routes(self) -> Result<ShimRoutes, Error> {
        let (tile, switch) = (self.tile, self.tile.layout().switch);
        let (masters, slaves) = self.port_counts();
        let mut routes =
            ShimRoutes { masters: [0; _], slaves: [0; _], rules: [0; _], links: [0; _] };
        if self.has_links() {
            tile.read_block(Reg::MUX, &mut routes.links)?;
        }
        tile.read_block(switch.rule(0, 0), &mut routes.rules[..slaves * ShimRoutes::RULES])?;
        tile.read_block(switch.master(0), &mut routes.masters[..masters])?;
        tile.read_block(switch.slave(0), &mut routes.slaves[..slaves])?;
        Ok(routes)
    }
}

/// The register and field that link a south port.
#[inline]
fn link_field(side: Side, port: u8) -> Option<(u32, Bits)> {
    let (offset, ports) = match side {
        Side::Slave => (Reg::MUX, Reg::MUX_PORTS),
        Side::Master => (Reg::DEMUX, Reg::DEMUX_PORTS),
    };
    ports.into_iter().find(|&(index, _)| index == port).map(|(_, field)| (offset, field))
}
