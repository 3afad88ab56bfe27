//! Kernels written in Rust, for the virtual board.

use std::fmt;
use std::sync::Arc;

use aie_hal::{Col, TileId};
use aie_virtual::{Core, Kernel, KernelError};
use zerocopy::IntoBytes;

use super::Layout;
use super::node::Argument;
use crate::handover::{Awaits, Locking};
use crate::{ElementType, Typed};

pub(super) type Function = Arc<dyn Fn(&mut Firing<'_>) -> Result<(), KernelError> + Send + Sync>;

/// One connection. The program may be moved, so its column counts from the core's.
struct Connection {
    argument: Argument,
    name: String,
    element: ElementType,
    len: usize,
    east: i8,
    tile: TileId,
    offsets: Vec<usize>,
    first_lock: u8,
}

impl Connection {
    fn home(&self, core: &Core) -> TileId {
        TileId::new(Col(core.tile().col.0.wrapping_add_signed(self.east)), self.tile.row)
    }

    /// Which buffer holds the object `age` before the one that is the newest at `firing`.
    fn slot(&self, firing: u64, age: usize) -> Option<usize> {
        let object = (firing / u64::from(self.argument.firings())).checked_sub(age as u64)?;
        Some((object % self.offsets.len() as u64) as usize)
    }

    /// Whether `firing` is the first with its object.
    fn moves_on(&self, firing: u64) -> bool {
        firing.is_multiple_of(self.argument.firings().into())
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
    pub fn read<T: Typed>(&self, argument: usize) -> Result<Vec<T>, KernelError> {
        let (connection, offset) = self.argument::<T>(argument, false)?;
        let mut values = vec![T::new_zeroed(); connection.len];
        if let Some(offset) = offset {
            self.core.read(connection.home(self.core), offset, values.as_mut_bytes())?;
        }
        Ok(values)
    }

    /// Fills an argument that the kernel writes, as it must at each firing, or accumulates.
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

impl Layout {
    pub(super) fn rust_kernel(&self, kernel: usize, function: &Function) -> Kernel {
        let connect =
            |(argument, ring, start): (Argument, &super::allocate::Ring, u32)| Connection {
                argument,
                name: ring.name.clone(),
                element: ring.element,
                len: self.graph.describe(&argument).2,
                east: ring.tile.col.0.wrapping_sub(self.tiles[kernel].col.0) as i8,
                tile: ring.tile,
                offsets: ring.offsets.iter().map(|&offset| (offset + start) as usize).collect(),
                first_lock: ring.first_lock.unwrap_or(0),
            };
        let connections: Arc<[Connection]> = self.arguments(kernel).map(connect).collect();
        let rate = self.graph.kernels[kernel].rate(&self.ends);
        let (function, frame) =
            (Arc::clone(function), self.graph.frame.map(|rounds| rounds * rate));
        let locking = Locking::of(self.chip);
        let own = &self.allocation.kernels[kernel];
        let counter = own.pace.map(|ring| self.allocation.rings[ring].offsets[0] as usize);
        let pace = counter.map(|counter| (counter, own.gate));
        Kernel::new(move |core| {
            let (connections, function) = (Arc::clone(&connections), Arc::clone(&function));
            fire_for_ever(core, connections, function, frame, locking, pace)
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

/// `pace` is the offset of the firing counter, and the lock of any gate.
async fn fire_for_ever(
    core: Core,
    connections: Arc<[Connection]>,
    function: Function,
    frame: Option<u32>,
    locking: Locking,
    pace: Option<(usize, Option<u8>)>,
) -> Result<(), KernelError> {
    for count in 0u64.. {
        if let Some((counter, Some(lock))) = pace {
            wait_at_gate(&core, counter, lock, locking).await?;
        }
        let position = frame.map_or(count, |frame| count % u64::from(frame));
        let mut arguments = Vec::new();
        for connection in connections.iter() {
            let oldest = connection.argument.history();
            let newest = oldest + 1 - connection.argument.window();
            if let (Some(awaits), Some(slot)) =
                (connection.argument.awaits(), connection.slot(count, newest))
                && connection.moves_on(count)
            {
                let (lock, value) = locking.acquire(slot as u8, awaits);
                core.acquire(connection.home(&core), connection.first_lock + lock, value).await?;
                if connection.argument.accumulates() {
                    let zeros = vec![0; connection.len * connection.element.size()];
                    core.write(connection.home(&core), connection.offsets[slot], &zeros)?;
                }
            }
            for age in (newest..=oldest).rev() {
                let slot = connection.slot(count, age).filter(|_| age as u64 <= position);
                arguments.push((connection, slot.map(|slot| connection.offsets[slot])));
            }
        }

        let mut firing =
            Firing { core: &core, is_written: vec![false; arguments.len()], arguments };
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
        for connection in connections.iter().filter(|connection| connection.moves_on(count + 1)) {
            if let (Some(awaits), Some(slot)) = (
                connection.argument.awaits(),
                connection.slot(count, connection.argument.history()),
            ) {
                let (lock, value) = locking.release(slot as u8, awaits);
                core.release(connection.home(&core), connection.first_lock + lock, value)?;
            }
        }
    }
    Ok(())
}
