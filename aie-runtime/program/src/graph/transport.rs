//! FIFOs that go straight from one core to another, with no DMA channel and no lock.

use aie_hal::tile::{Description, Generation};

use super::check::Ends;
use super::code::Body;
use super::node::{Argument, KernelSpec};
use super::{Fifo, Graph, Result};
use crate::Typed;

/// What one word of the cascade carries.
pub(super) const CASCADE_BYTES: usize = 64;

/// How the objects of a FIFO travel between two kernels. Their code is the same for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Through a memory that both reach, or else by DMA.
    #[default]
    Memory,
    /// From the stream port of one core to that of the other, 4 bytes at a time.
    Stream,
    /// On the cascade, 64 bytes at a time. The reader is placed south or east of the writer.
    Cascade,
}

impl Graph {
    /// Chooses how `fifo` travels. Other than by memory, it takes no DMA channel or lock, and holds
    /// no object while its reader works on the last.
    ///
    /// It must go from a plain [`writes`](super::Node::writes) to one plain
    /// [`reads`](super::Node::reads), and a kernel can have one such input and one such output. On
    /// AIE1, where the instructions for this are not documented, it travels by memory.
    pub fn set_transport<T: Typed>(&mut self, fifo: Fifo<T>, transport: Transport) {
        if let Some(view) = self.own("set_transport", fifo) {
            self.fifos[view.fifo].transport = transport;
        }
    }

    pub(super) fn transport(&self, argument: Argument) -> Transport {
        argument.fifo().map_or(Transport::Memory, |fifo| self.fifos[fifo].transport)
    }

    /// The FIFO that `kernel` writes to its core's own port.
    pub(super) fn direct_output(&self, kernel: &KernelSpec) -> Option<usize> {
        let writes = kernel.arguments.iter().filter(|it| matches!(it, Argument::Write { .. }));
        writes.filter(|&&it| self.transport(it) != Transport::Memory).find_map(|it| it.fifo())
    }

    /// Checks the user's choices, and keeps those that `chip` can follow.
    pub(super) fn settle_transports(&mut self, chip: &Description) -> Result<()> {
        if self.fifos.iter().all(|fifo| fifo.transport == Transport::Memory) {
            return Ok(());
        }
        self.check()?;
        let is_documented = match chip.generation() {
            Generation::Aie1 => false,
            Generation::Aie2 | Generation::Aie2p => true,
        };
        for fifo in self.fifos.iter_mut().filter(|fifo| fifo.transport != Transport::Memory) {
            match is_documented {
                true => fifo.depth = Some(1),
                false => fifo.transport = Transport::Memory,
            }
        }
        Ok(())
    }

    pub(super) fn transport_fault(&self, fifo: usize, ends: &Ends) -> Option<String> {
        let spec = &self.fifos[fifo];
        let way = match spec.transport {
            Transport::Memory => return None,
            Transport::Stream => "a direct stream",
            Transport::Cascade => "the cascade",
        };
        let (Some(writer), &[reader], false) = (ends.writer, &ends.readers[..], spec.has_port())
        else {
            return Some(format!(
                "on {way} it must go from one kernel to one other, and to no port"
            ));
        };
        for terminal in [writer, reader] {
            let (kernel, argument) = (&self.kernels[terminal.kernel], self.argument(terminal));
            let is_plain = match argument {
                Argument::Read { view, window: 1, delay: 0, firings: 1, batch: 1, .. } => {
                    self.is_whole(view)
                }
                Argument::Write { firings: None, .. } => true,
                _ => false,
            };
            let is_rival = |it: &&Argument| {
                it.awaits() == argument.awaits() && self.transport(**it) != Transport::Memory
            };
            let fault = if matches!(*kernel.code.0, Body::Relay | Body::External(_)) {
                "is not a kernel with a generated loop, which this transport needs"
            } else if !is_plain {
                "must take whole objects, a new one at each firing"
            } else if kernel.arguments.iter().filter(is_rival).count() > 1 {
                "can have only one such FIFO in each direction"
            } else {
                continue;
            };
            return Some(format!("on {way}, `{}` {fault}", kernel.name));
        }
        if spec.transport == Transport::Cascade && !spec.bytes().is_multiple_of(CASCADE_BYTES) {
            return Some(format!(
                "on {way} an object is a multiple of {CASCADE_BYTES} bytes, not {}",
                spec.bytes()
            ));
        }
        spec.depth
            .filter(|&depth| depth != 1)
            .map(|depth| format!("on {way} its depth is 1, not {depth}"))
    }

    /// The kernel that `kernel` feeds on the cascade.
    pub(super) fn cascades_to(&self, ends: &[Ends], kernel: usize) -> Option<usize> {
        let fifo = self.direct_output(&self.kernels[kernel])?;
        let reader = ends[fifo].readers.first()?;
        (self.fifos[fifo].transport == Transport::Cascade).then_some(reader.kernel)
    }
}

/// Assembly that moves `bytes` between the address in `p3` and the core's port.
pub(super) fn copy(transport: Transport, is_input: bool, bytes: usize) -> String {
    let unit = if transport == Transport::Cascade { CASCADE_BYTES } else { 4 };
    // Several words in flight hide the latency of each.
    let batch = super::rates::gcd((bytes / unit) as u64, 8) as usize;
    let port = |n: usize| match (transport, is_input) {
        (Transport::Cascade, true) => format!("vmov x{n}, scd\n"),
        (Transport::Cascade, false) => format!("vmov mcd, x{n}\n"),
        (_, true) => format!("mov r{}, ss\n", 8 + n),
        (_, false) => format!("mov ms, r{}\n", 8 + n),
    };
    let memory = |n: usize| match (transport, is_input) {
        (Transport::Cascade, true) => format!("vst wl{n}, [p3], #32\nvst wh{n}, [p3], #32\n"),
        (Transport::Cascade, false) => format!("vlda wl{n}, [p3], #32\nvlda wh{n}, [p3], #32\n"),
        (_, true) => format!("st r{}, [p3], #4\n", 8 + n),
        (_, false) => format!("lda r{}, [p3], #4\n", 8 + n),
    };
    let mut steps: [String; 2] = [(0..batch).map(memory).collect(), (0..batch).map(port).collect()];
    if is_input {
        steps.reverse();
    }
    let enable = match transport {
        Transport::Cascade => "movx r7, #1\nmovx crscden, r7\nmovx crmcden, r7\n",
        _ => "",
    };
    format!(
        "{enable}movxm r7, #{}\nmov lc, r7\n.loop\n{}.endloop",
        bytes / unit / batch,
        steps.concat()
    )
}
