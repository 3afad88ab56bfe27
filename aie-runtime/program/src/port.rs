//! The places where a host's data enters and leaves a design.

use std::fmt;

use aie_hal::tile::layout::ShimLayout;
use aie_hal::tile::{ChannelId, ShimLink, Side, TileKind};
use aie_hal::{Bytes, Col, Direction, TileId};

use super::config::Config;
use super::format::region::printable;
use super::registers::{Configured, Registers};
use super::{ElementType, ProgramError, Result, Typed, choices};

/// A shim DMA channel with a name.
///
/// Where a file has no names, its inputs are `in0`, `in1` and so on, by column and then by channel,
/// and its outputs `out0`, `out1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub(crate) name: String,
    pub(crate) col: Col,
    pub(crate) channel: ChannelId,
    pub(crate) element: Option<ElementType>,
    pub(crate) object: Option<Bytes>,
}

impl Port {
    /// A port into the array, through MM2S channel `channel` of the shim of `col`.
    pub fn input(name: &str, col: Col, channel: u8) -> Self {
        Self::new(name, col, ChannelId::mm2s(channel))
    }

    /// A port out of the array, through S2MM channel `channel` of the shim of `col`.
    pub fn output(name: &str, col: Col, channel: u8) -> Self {
        Self::new(name, col, ChannelId::s2mm(channel))
    }

    pub(crate) fn new(name: &str, col: Col, channel: ChannelId) -> Self {
        Self { name: printable(name.as_bytes()), col, channel, element: None, object: None }
    }

    /// Says that the port carries objects of `len` elements of `T`. A transfer of another type,
    /// or one that ends within an object, is then refused.
    #[must_use]
    pub fn carrying<T: Typed>(self, len: usize) -> Self {
        let object = Bytes((len as u64).saturating_mul(T::TYPE.size() as u64));
        Self { element: Some(T::TYPE), object: (len != 0).then_some(object), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The column of its shim.
    pub fn col(&self) -> Col {
        self.col
    }

    /// The shim's channel.
    pub fn channel(&self) -> ChannelId {
        self.channel
    }

    /// Whether data goes into the array.
    pub fn is_input(&self) -> bool {
        self.channel.direction == Direction::Mm2s
    }

    /// The type of its elements, if the design says.
    pub fn element(&self) -> Option<ElementType> {
        self.element
    }

    /// What each transfer must be a multiple of, if the design says: one object, or the port's share
    /// of a graph's round or [frame](crate::graph::Graph::set_frame).
    pub fn object_size(&self) -> Option<Bytes> {
        self.object
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (column {}, {})", self.name, self.col, self.channel)
    }
}

/// Whether the multiplexer joins `channel` to the switch, and the switch takes it further.
pub(super) fn is_routed(array: &Configured<'_>, col: Col, channel: ChannelId) -> bool {
    let (registers, shim) = (array.bus(), TileId::shim(col));
    let (Some(port), Ok(tile)) = (channel.shim_port(), array.tile(shim)) else { return false };
    let (side, register, fields) = match channel.direction {
        Direction::Mm2s => (Side::Slave, ShimLayout::MUX, ShimLayout::MUX_PORTS),
        Direction::S2mm => (Side::Master, ShimLayout::DEMUX, ShimLayout::DEMUX_PORTS),
    };
    // Not `Shim::link`: a file with no column of its own stands on a shim without DMA.
    let link = registers.word(shim, register);
    fields
        .iter()
        .any(|(index, field)| *index == port.index && field.get(link) == ShimLink::Dma as u32)
        && match side {
            Side::Slave => matches!(tile.switch().slave_mode(port), Ok(Some(_))),
            Side::Master => matches!(tile.switch().source(port), Ok(Some(_))),
        }
}

impl Config {
    /// Adds a port for each routed shim channel that has none.
    pub(super) fn derive_ports(&mut self) {
        let array = Registers::of(self);
        let mut ports = self.ports.clone();
        for (prefix, direction) in [("in", Direction::Mm2s), ("out", Direction::S2mm)] {
            let mut names = (0..)
                .map(|n| format!("{prefix}{n}"))
                .filter(|name| self.ports.iter().all(|port| port.name != *name));
            for col in self.columns.clone().map(Col) {
                for index in 0..self.chip.channels(TileKind::ShimNoc) {
                    let channel = ChannelId::new(direction, index);
                    let is_named =
                        self.ports.iter().any(|port| (port.col, port.channel) == (col, channel));
                    if !is_named && is_routed(&array, col, channel) {
                        ports.extend(names.next().map(|name| Port::new(&name, col, channel)));
                    }
                }
            }
        }
        self.ports = ports;
    }

    /// The port called `name`. With a `direction`, the name may also be `COL.CH`.
    pub fn port(&self, name: &str, direction: Option<Direction>) -> Result<&Port> {
        let place = |port: &Port| format!("{}.{}", port.col, port.channel.index);
        let candidates = || {
            self.ports
                .iter()
                .filter(|port| direction.is_none_or(|wanted| wanted == port.channel.direction))
        };
        let found = candidates()
            .find(|port| port.name == name)
            .or_else(|| candidates().find(|port| direction.is_some() && place(port) == name));
        found.ok_or_else(|| ProgramError::Lookup {
            what: match direction {
                Some(Direction::Mm2s) => "input port",
                Some(Direction::S2mm) => "output port",
                None => "port",
            },
            name: printable(name.as_bytes()),
            cause: format!(
                "does not exist; {}",
                choices(candidates().map(|port| format!("{} ({})", port.name, place(port))))
            ),
        })
    }
}
