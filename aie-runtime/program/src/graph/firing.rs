//! Kernels written in Rust, for the virtual board.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::{Col, TileId};
use aie_virtual::{Core, Kernel, KernelError};
use zerocopy::IntoBytes;

use super::code::Body;
use super::fuse::Share;
use super::inventory::Ring;
use super::node::Argument;
use super::stencil::Stencil;
use super::transport::CASCADE_BYTES;
use super::{Edge, Layout, Transport};
use crate::handover::{Awaits, Locking};
use crate::{ElementType, Typed};

pub(super) type Function = Arc<dyn Fn(&mut Firing<'_>) -> Result<(), KernelError> + Send + Sync>;

/// One connection. The program may be moved, so its columns count from the core's.
struct Connection {
    argument: Argument,
    transport: Transport,
    name: String,
    element: ElementType,
    len: usize,
    /// The tile of each piece of a buffer, and which bytes it holds. Only a parameter can have several.
    pieces: Vec<(TileId, Range<usize>)>,
    offsets: Vec<usize>,
    first_lock: u8,
}

fn moved(core: &Core, tile: TileId) -> TileId {
    TileId::new(Col(core.tile().col.0.wrapping_add(tile.col.0)), tile.row)
}

impl Connection {
    /// What its locks must say before a firing, if it has any.
    fn awaits(&self) -> Option<Awaits> {
        self.argument.awaits().filter(|_| self.transport == Transport::Memory)
    }

    fn home(&self, core: &Core) -> TileId {
        moved(core, self.pieces[0].0)
    }

    /// The objects that it has waited for by `firing`, and not yet given up.
    fn kept(&self, firing: u64) -> Range<u64> {
        let (argument, own) = (self.argument, firing / u64::from(self.argument.firings()));
        if let Some([above, below]) = argument.stencil().map(|it| it.reach(own).map(u64::from)) {
            return own - above..own + below + 1;
        }
        let delay = (argument.least_depth() - argument.window()) as u64;
        own.saturating_sub(argument.history() as u64)..(own + 1).saturating_sub(delay)
    }

    /// The object that is number `n` of its window, unless zeros stand in for it. `position` counts
    /// the firings of the frame.
    fn seen(&self, firing: u64, position: u64, n: usize) -> Option<u64> {
        let Some(Stencil { radius, edge, .. }) = self.argument.stencil() else {
            let age = Some((self.argument.history() - n) as u64).filter(|&age| age <= position)?;
            return (firing / u64::from(self.argument.firings())).checked_sub(age);
        };
        let (row, kept) = ((firing + n as u64).checked_sub(radius.into()), self.kept(firing));
        match edge {
            Edge::Zeros => row.filter(|row| kept.contains(row)),
            Edge::Repeat => Some(row.unwrap_or(0).clamp(kept.start, kept.end - 1)),
        }
    }

    /// Which buffer holds `object`.
    fn slot(&self, object: u64) -> usize {
        (object % self.offsets.len() as u64) as usize
    }
}

/// The arguments of one firing of a [`Code::rust`](super::Code::rust) kernel, numbered as they
/// were connected. A window counts as one argument for each of its objects.
pub struct Firing<'a> {
    core: &'a Core,
    /// Each argument's connection, and the offset of its object unless that is zeros.
    arguments: Vec<(&'a Connection, Option<usize>)>,
    is_written: Vec<bool>,
}

impl Firing<'_> {
    /// The elements of an argument that the kernel reads or accumulates.
    ///
    /// # Errors
    /// If there is no such argument, or the kernel does not read it as `T`.
    pub fn read<T: Typed>(&self, argument: usize) -> Result<Vec<T>, KernelError> {
        let (connection, offset) = self.argument::<T>(argument, false)?;
        let mut values = vec![T::new_zeroed(); connection.len];
        let bytes = values.as_mut_bytes();
        for ((tile, range), offset) in connection.pieces.iter().zip(offset.into_iter().cycle()) {
            let range = range.start..range.end.min(bytes.len());
            self.core.read(moved(self.core, *tile), offset, &mut bytes[range])?;
        }
        Ok(values)
    }

    /// Fills an argument that the kernel writes, as it must at each firing, or accumulates.
    ///
    /// # Errors
    /// If there is no such argument, the kernel does not write it as `T`, or `values` is not one
    /// object.
    pub fn write<T: Typed>(&mut self, argument: usize, values: &[T]) -> Result<(), KernelError> {
        let (connection, offset) = self.argument::<T>(argument, true)?;
        let Some(offset) = offset.filter(|_| values.len() == connection.len) else {
            return Err(format!(
                "`{}` takes objects of {} elements, not {}",
                connection.name,
                connection.len,
                values.len()
            )
            .into());
        };
        self.core.write(connection.home(self.core), offset, values.as_bytes())?;
        self.is_written[argument] = true;
        Ok(())
    }

    fn argument<T: Typed>(
        &self,
        index: usize,
        to_write: bool,
    ) -> Result<(&Connection, Option<usize>), KernelError> {
        let &(connection, offset) =
            self.arguments.get(index).ok_or_else(|| format!("there is no argument {index}"))?;
        let Connection { name, element, argument, .. } = connection;
        match matches!(argument, Argument::Write { .. }) {
            true if !to_write && !argument.accumulates() => {
                Err(format!("argument {index}, `{name}`, is for writing").into())
            }
            false if to_write => Err(format!("argument {index}, `{name}`, is for reading").into()),
            _ if *element != T::TYPE => {
                Err(format!("argument {index}, `{name}`, holds {element}, not {}", T::TYPE).into())
            }
            _ => Ok((connection, offset)),
        }
    }
}

impl fmt::Debug for Firing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.arguments.iter().map(|(connection, _)| &connection.name))
            .finish()
    }
}

/// One kernel of a core.
struct Looped {
    function: Function,
    connections: Vec<Connection>,
    /// The firings of a frame.
    frame: Option<u32>,
    share: Share,
    /// The offset of its firing counter, and the lock of any gate.
    pace: Option<(usize, Option<u8>)>,
    locking: Locking,
}

impl Layout {
    /// The function for the core that `first` starts.
    pub(super) fn rust_kernel(&self, first: usize) -> Kernel {
        let kernels: Arc<[Looped]> =
            self.graph.mates(first).filter_map(|it| self.looped(it)).collect();
        Kernel::new(move |core| take_turns(core, Arc::clone(&kernels)))
    }

    fn looped(&self, kernel: usize) -> Option<Looped> {
        let (spec, own) = (&self.graph.kernels[kernel], &self.allocation.kernels[kernel]);
        let Body::Rust(function) = &*spec.code.0 else { return None };
        let from_core = |(tile, _, bytes): (TileId, u32, _)| {
            (TileId::new(Col(tile.col.0.wrapping_sub(self.tiles[kernel].col.0)), tile.row), bytes)
        };
        let connect = |(argument, ring, start): (Argument, &Ring, u32)| Connection {
            argument,
            transport: self.graph.transport(argument),
            name: ring.name.clone(),
            element: ring.element,
            len: self.graph.describe(&argument).2,
            pieces: ring.pieces(self.chip, 0).map(from_core).collect(),
            offsets: ring.offsets.iter().map(|&offset| (offset + start) as usize).collect(),
            first_lock: ring.first_lock.unwrap_or(0),
        };
        Some(Looped {
            function: Arc::clone(function),
            connections: self.arguments(kernel).map(connect).collect(),
            frame: self.graph.frame.map(|rounds| rounds * spec.rate(&self.ends)),
            share: spec.turn.map_or(Share::Firings(1), |turn| turn.share),
            pace: own.pace.map(|ring| (self.allocation.rings[ring].offsets[0] as usize, own.gate)),
            locking: Locking::of(self.chip),
        })
    }
}

/// Sleeps on `lock` until the word at `counter` is short of the limit after it.
async fn wait_at_gate(
    core: &Core,
    counter: usize,
    lock: u8,
    locking: Locking,
) -> Result<(), KernelError> {
    let (tile, mut words) = (core.tile(), [0i32; 2]);
    loop {
        core.read(tile, counter, words.as_mut_bytes())?;
        let [fired, limit] = words;
        if limit.wrapping_sub(fired) > 0 {
            return Ok(());
        }
        core.acquire(tile, lock, locking.acquire(0, Awaits::Full).1).await?;
        if locking == Locking::Binary {
            core.release(tile, lock, 0)?;
        }
    }
}

async fn take_turns(core: Core, kernels: Arc<[Looped]>) -> Result<(), KernelError> {
    for pass in 0u64.. {
        for kernel in kernels.iter() {
            for count in kernel.share.firings(pass)..kernel.share.firings(pass + 1) {
                kernel.fire(&core, count).await?;
            }
        }
    }
    Ok(())
}

impl Looped {
    /// Receives or sends the object of any connection that the core's own port carries.
    async fn use_port(&self, core: &Core, awaits: Awaits) -> Result<(), KernelError> {
        let is_due =
            |it: &&Connection| it.awaits().is_none() && it.argument.awaits() == Some(awaits);
        for connection in self.connections.iter().filter(is_due) {
            let (home, start) = (connection.home(core), connection.offsets[0]);
            let unit = if connection.transport == Transport::Cascade { CASCADE_BYTES } else { 4 };
            for offset in (start..start + connection.len * connection.element.size()).step_by(unit)
            {
                let (mut wide, mut word) = ([0; CASCADE_BYTES], [0]);
                match (connection.transport, awaits) {
                    (Transport::Cascade, Awaits::Full) => {
                        core.write(home, offset, &core.get_cascade().await?)?
                    }
                    (_, Awaits::Full) => core.write_words(home, offset, &[core.get(0).await?.0])?,
                    (Transport::Cascade, Awaits::Empty) => {
                        core.read(home, offset, &mut wide)?;
                        core.put_cascade(wide).await?;
                    }
                    (_, Awaits::Empty) => {
                        core.read_words(home, offset, &mut word)?;
                        core.put(0, word[0], false).await?;
                    }
                }
            }
        }
        Ok(())
    }

    async fn fire(&self, core: &Core, count: u64) -> Result<(), KernelError> {
        let Self { ref function, ref connections, frame, pace, locking, .. } = *self;
        if let Some((counter, Some(lock))) = pace {
            wait_at_gate(core, counter, lock, locking).await?;
        }
        self.use_port(core, Awaits::Full).await?;
        let position = frame.map_or(count, |frame| count % u64::from(frame));
        let mut arguments = Vec::new();
        for connection in connections.iter() {
            let known = count.checked_sub(1).map_or(0, |before| connection.kept(before).end);
            for slot in (known..connection.kept(count).end).map(|it| connection.slot(it)) {
                let Some(awaits) = connection.awaits() else { break };
                let (lock, value) = locking.acquire(slot as u8, awaits);
                core.acquire(connection.home(core), connection.first_lock + lock, value).await?;
                if connection.argument.accumulates() {
                    let zeros = vec![0; connection.len * connection.element.size()];
                    core.write(connection.home(core), connection.offsets[slot], &zeros)?;
                }
            }
            for n in 0..connection.argument.window() {
                let slot = connection.seen(count, position, n).map(|it| connection.slot(it));
                arguments.push((connection, slot.map(|slot| connection.offsets[slot])));
            }
        }

        let mut firing = Firing { core, is_written: vec![false; arguments.len()], arguments };
        function(&mut firing)?;
        let mut outputs =
            firing.arguments.iter().zip(&firing.is_written).filter(|((one, _), _)| {
                matches!(one.argument, Argument::Write { firings: None, .. })
            });
        if let Some(((connection, _), _)) = outputs.find(|&(_, &is_written)| !is_written) {
            return Err(format!("it wrote no object to `{}`", connection.name).into());
        }

        if let Some((counter, _)) = pace {
            let mut fired = 0u32;
            core.read(core.tile(), counter, fired.as_mut_bytes())?;
            core.write_words(core.tile(), counter, &[fired.wrapping_add(1)])?;
        }
        for connection in connections {
            let Some(awaits) = connection.awaits() else { continue };
            for object in connection.kept(count).start..connection.kept(count + 1).start {
                let (lock, value) = locking.release(connection.slot(object) as u8, awaits);
                core.release(connection.home(core), connection.first_lock + lock, value)?;
            }
        }
        self.use_port(core, Awaits::Empty).await
    }
}
