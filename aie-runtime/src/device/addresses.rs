//! The buffers whose addresses the user has taken, and may put into packets.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use aie_hal::HostAddr;
use aie_hal::aql::AgentDispatch;
use aie_hal::aql::command::{Command, CopyBytes, Fill, NdMemcpy, Translate};

use super::Device;
use crate::error::{Error, Result};
use crate::memory::Allocation;
use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct Addresses {
    /// By first address, with the number of entries at which those of freed buffers are swept out.
    taken: Mutex<(BTreeMap<u64, Weak<Allocation>>, usize)>,
    /// Buffers that unanswered calls name.
    retained: Mutex<Vec<Arc<Allocation>>>,
}

impl Addresses {
    pub(super) fn retain(&self, allocations: Vec<Arc<Allocation>>) {
        self.retained.lock().extend(allocations);
    }

    /// The buffer that holds all of `len` bytes from `start` on.
    fn find(&self, start: u64, len: u64) -> Option<Arc<Allocation>> {
        let found = self.taken.lock().0.range(..=start).rev().find_map(|(_, it)| it.upgrade())?;
        let memory = found.backing().view();
        (start - memory.address().0 + len <= memory.len() as u64).then_some(found)
    }
}

/// The memory that a call may touch. Of a function that we do not know, any operand may be an
/// address.
fn operands(call: &AgentDispatch) -> Vec<(u64, u64)> {
    let known = match call.function {
        Translate::FUNCTION => Ok(Vec::new()),
        Fill::FUNCTION => Fill::decode(call).map(|it| vec![(it.target.0, it.len.0)]),
        CopyBytes::FUNCTION => {
            CopyBytes::decode(call).map(|it| vec![(it.target.0, it.len.0), (it.source.0, it.len.0)])
        }
        NdMemcpy::FUNCTION => {
            NdMemcpy::decode(call).map(|it| vec![(it.buffer.0, it.shape.extent().0)])
        }
        _ => Ok(call.args.map(|operand| (operand, 0)).into()),
    };
    // The firmware refuses what does not decode.
    known.unwrap_or_default()
}

impl Device {
    /// Notes that the user has the address of `allocation`, and can reach it unrecorded.
    pub(crate) fn expose(&self, allocation: &Arc<Allocation>) {
        allocation.expose();
        let (taken, sweep_at) = &mut *self.0.addresses.taken.lock();
        if taken.len() > *sweep_at {
            taken.retain(|_, allocation| allocation.strong_count() > 0);
            *sweep_at = 2 * taken.len() + 32;
        }
        taken.insert(allocation.backing().view().address().0, Arc::downgrade(allocation));
    }

    /// The buffers that `call` names. It is refused if it names other memory of the pool, which
    /// may be handed out at any time.
    pub(crate) fn memory_named_by(&self, call: &AgentDispatch) -> Result<Vec<Arc<Allocation>>> {
        let (pool, mut named) = (self.backend().packet_window().unwrap_or_default(), Vec::new());
        for (start, len) in operands(call) {
            // The firmware refuses what leaves the heap.
            let end =
                start.checked_add(len).filter(|&end| !pool.contains(&start) || end <= pool.end);
            match end.and_then(|_| self.0.addresses.find(start, len)) {
                Some(allocation) => named.push(allocation),
                None if end.is_some() && pool.contains(&start) => {
                    return Err(Error::Invalid(format!(
                        "function {:#x} names memory at {} that does not lie within a buffer: it \
                         has been freed, or the length is wrong",
                        call.function,
                        HostAddr(start)
                    )));
                }
                None => {}
            }
        }
        Ok(named)
    }
}
