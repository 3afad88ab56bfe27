//! The ports of a stream switch, and which of them are wired together.

use core::fmt;

use super::{Compass, Description, Generation, TileKind};

/// What a group of ports leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum WireBundle {
    /// The tile's processor.
    Core,
    /// The tile's DMA channels. A shim's are on south ports instead.
    Dma,
    /// The tile's control-packet handler.
    Control,
    /// A FIFO that leads back into the same switch.
    Fifo,
    /// The tile below; in a shim, the world outside.
    South,
    /// The tile to the west.
    West,
    /// The tile above.
    North,
    /// The tile to the east.
    East,
    /// The tile's trace units.
    Trace,
}

display_as!(WireBundle {
    Core => "core", Dma => "dma", Control => "ctrl", Fifo => "fifo",
    South => "south", West => "west", North => "north", East => "east", Trace => "trace",
});

impl WireBundle {
    /// Every bundle, in the order that a switch numbers its ports.
    pub const ALL: [Self; 9] = [
        Self::Core,
        Self::Dma,
        Self::Control,
        Self::Fifo,
        Self::South,
        Self::West,
        Self::North,
        Self::East,
        Self::Trace,
    ];
}

impl From<Compass> for WireBundle {
    #[inline]
    fn from(side: Compass) -> Self {
        match side {
            Compass::South => Self::South,
            Compass::West => Self::West,
            Compass::North => Self::North,
            Compass::East => Self::East,
        }
    }
}

/// Which way a port faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Side {
    /// Data enters the switch.
    Slave,
    /// Data leaves the switch.
    Master,
}

display_as!(Side { Slave => "slave", Master => "master" });

/// A port of a switch. It prints as `north 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Port {
    /// What it leads to.
    pub bundle: WireBundle,
    /// Its number in that bundle.
    pub index: u8,
}

macro_rules! constructors {
    ($($name:ident: $bundle:ident),*) => {$(
        #[doc = concat!("Port `index` of [`WireBundle::", stringify!($bundle), "`].")]
        #[inline]
        pub const fn $name(index: u8) -> Self {
            Self { bundle: WireBundle::$bundle, index }
        }
    )*};
}

impl Port {
    constructors!(
        core: Core, dma: Dma, control: Control, fifo: Fifo,
        south: South, west: West, north: North, east: East, trace: Trace
    );

    /// For a port that leads to a neighbour: that side, and the port at the other end of the wire.
    #[inline]
    pub const fn across(self) -> Option<(Compass, Self)> {
        match self.bundle {
            WireBundle::South => Some((Compass::South, Self::north(self.index))),
            WireBundle::West => Some((Compass::West, Self::east(self.index))),
            WireBundle::North => Some((Compass::North, Self::south(self.index))),
            WireBundle::East => Some((Compass::East, Self::west(self.index))),
            _ => None,
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.bundle, self.index)
    }
}

impl Description {
    /// Whether the switch in a tile of `kind` has both ports and can send from `slave` to `master`.
    #[inline]
    pub fn can_join(&self, kind: TileKind, slave: Port, master: Port) -> bool {
        slave.index < self.ports(kind, Side::Slave, slave.bundle)
            && master.index < self.ports(kind, Side::Master, master.bundle)
            && wired(self.generation(), kind, slave, master)
    }
}

/// Whether two existing ports have a wire between them. Only AIE1 has a full crossbar.
#[inline]
pub(super) fn wired(generation: Generation, kind: TileKind, slave: Port, master: Port) -> bool {
    use WireBundle::{Control, Core, Dma, East, Fifo, North, South, Trace, West};
    if generation.has_full_crossbar() {
        return true;
    }
    let straight = slave.index == master.index;
    let turns_back = slave.bundle == master.bundle;
    match (kind, slave.bundle, master.bundle) {
        (_, Core, Core) | (_, Control, Control) | (TileKind::Core, Control, Dma) => false,
        (_, Trace, Fifo | South) => true,
        (TileKind::Core, Trace, _) => master == Port::dma(0),
        (TileKind::Core, ..) => straight || !turns_back,
        (TileKind::Memory, Trace, _) | (TileKind::Memory, Control, Dma) => master == Port::dma(5),
        (TileKind::Memory, Dma, Dma) | (TileKind::Memory, South | North, South | North) => straight,
        (TileKind::Memory, ..) => true,
        (_, Trace, _) => master == Port::west(0) || master == Port::east(0),
        (_, West | North | East, _) => straight || !turns_back,
        _ => true,
    }
}
