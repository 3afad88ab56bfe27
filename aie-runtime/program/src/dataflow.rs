//! What a design knows of its own rates and state, so that a runtime can tell a right result.
//!
//! A *round* is the least work after which no object is half used. A port's share of it is its
//! [`object_size`](crate::Port::object_size); where frames are set, a round here is one frame.

use std::ops::Range;

use aie_hal::{Bytes, TileId};

use crate::schedule::Turns;

/// The rates and state of a whole design. Every port belongs to exactly one component.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dataflow {
    pub components: Vec<Component>,
}

impl Dataflow {
    /// The kernels of all components.
    pub fn kernels(&self) -> impl Iterator<Item = &KernelInfo> {
        self.components.iter().flat_map(|component| &component.kernels)
    }

    /// Every tile that it names, for moving the design.
    pub(crate) fn tiles_mut(&mut self) -> impl Iterator<Item = &mut TileId> {
        let kernels = self.components.iter_mut().flat_map(|component| &mut component.kernels);
        kernels.flat_map(|KernelInfo { tile, regions, pace, .. }| {
            let paced = pace.iter_mut().flat_map(|Pace { counter, gate, .. }| {
                let gated = gate.iter_mut().flat_map(|gate| [&mut gate.limit.0, &mut gate.lock.0]);
                gated.chain([&mut counter.0])
            });
            regions.iter_mut().flatten().map(|region| &mut region.tile).chain(paced).chain([tile])
        })
    }
}

/// A connected part of a design. Its ports move the same number of rounds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Component {
    /// The names of its input ports.
    pub inputs: Vec<String>,
    /// The name of each output port, and the inputs that it waits for, with leads in bytes of
    /// that output.
    pub outputs: Vec<(String, Vec<Dependence>)>,
    /// What it carries from one round to the next, in the user's names, if anything.
    pub state: Option<String>,
    pub kernels: Vec<KernelInfo>,
    /// An order in which its ports can move, for all of them or for none.
    pub schedule: Vec<Turns>,
}

impl Component {
    /// Whether the port called `name` is one of its inputs or outputs.
    pub fn has_port(&self, name: &str) -> bool {
        self.inputs.iter().chain(self.outputs.iter().map(|(port, _)| port)).any(|port| port == name)
    }
}

/// An input port that something waits for, directly or through kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    pub port: String,
    /// How far it gets with nothing from this port. Only delays make that more than zero.
    pub lead: u64,
}

/// One kernel of a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    pub name: String,
    pub tile: TileId,
    /// All the memory that it may use. `None` where that is not known, as for an external kernel.
    pub regions: Option<Vec<Region>>,
    /// Set if it has parameters or variables, and counts its firings.
    pub pace: Option<Pace>,
}

/// Memory that a kernel may use: a buffer of an argument, its variables, or its loop's own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// What errors call it, such as "argument 1 (`y`)".
    pub name: String,
    /// The tile whose data memory holds it.
    pub tile: TileId,
    pub bytes: Range<u32>,
    pub writable: bool,
}

/// How the host finds the moment between two firings at which a write by name belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The tile and offset of a u32 that starts at zero and counts finished firings, wrapping. It
    /// is stored after the firing's last access and before its locks are released.
    pub counter: (TileId, Bytes),
    pub firings_per_round: u64,
    /// The inputs that it waits for, with leads in firings.
    pub inputs: Vec<Dependence>,
    /// Set if no input has a lead of zero, so that it would otherwise fire ahead of the jobs.
    pub gate: Option<Gate>,
}

/// Holds a kernel back until the host allows more firings.
///
/// Before each firing, while `(limit - counter) as i32 <= 0`, the kernel waits for the lock. The
/// host stores a higher limit and then gives the lock the value 1: see [`open`](Self::open).
///
/// The kernel keeps no copy of either word, and loads the counter before the limit. So once it has
/// reached the limit, the host may set the limit and then the counter back to zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gate {
    /// The tile and offset of the u32 limit, which starts at zero.
    pub limit: (TileId, Bytes),
    pub lock: (TileId, u8),
}
