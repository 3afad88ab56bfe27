//! What the scheduler steps, and what a backend is told of a job.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use aie_hal::aql::command::Channel;
use aie_hal::aql::{AgentDispatch, Signal};
use aie_hal::pattern::Pattern;
use aie_hal::tile::ChannelId;
use aie_hal::{Bytes, Col, TileId};
use aie_program::internal::Config;

use super::Backend;
use super::npu::{LatestCommands, Launch};
use crate::error::Result;
use crate::failure::Failure;
use crate::memory::Use;
use crate::sync::Limit;

/// What one [`Work::step`] achieved. Any step but `Blocked` means that the work has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It cannot start yet, for want of room in a ring or of a free channel.
    Blocked,
    /// It has given the device this many packets, or a driver its job. They need nothing more from
    /// the host, which writes none of the operation's memory.
    Published(usize),
    /// Nothing; it waits for the device.
    Stalled,
    /// Something, and there is more.
    Advanced,
    /// All of it.
    Done,
}

/// Takes a packet as the firmware has left it.
pub(crate) type ReplySlot = Arc<std::sync::OnceLock<AgentDispatch>>;

/// What a step may use.
pub(crate) struct Context<'a> {
    pub(crate) backend: &'a dyn Backend,
    /// The operation's signal. The scheduler completes it, unless packets have.
    pub(crate) signal: &'a dyn Signal,
    pub(crate) limit: Limit,
}

/// What it took to stop some work.
#[derive(Debug, Default)]
pub(crate) struct Stopped {
    /// The columns that had to be reset.
    pub(crate) reset: Vec<Range<u8>>,
    /// Why it had failed already, if that shows only now.
    pub(crate) verdict: Option<Failure>,
}

/// What a diagnosis needs to know of work that is late.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// What is wrong outside the array, if anything.
    pub(crate) trouble: Option<String>,
    /// Whether that is all, and the array need not be read.
    pub(crate) is_final: bool,
    /// The shim channels that it may be waiting for.
    pub(crate) channels: Vec<ChannelReport>,
}

#[derive(Debug)]
pub(crate) struct ChannelReport {
    pub(crate) channel: Channel,
    /// If the host feeds the channel, the words not known to have moved.
    pub(crate) owed: Option<u64>,
    /// Whether those take several descriptors, so that the device knows of only a part.
    pub(crate) is_split: bool,
}

/// One operation's work, by the host or by the device. It is always called under the scheduler's
/// lock, and must not hold a [`Device`](crate::Device).
pub(crate) trait Work: Send {
    /// Does a bounded part of the work. The first call comes once it may start.
    fn step(&mut self, context: &Context<'_>) -> Result<Step>;

    /// Makes sure that work which has started touches its memory no more. If this fails it is
    /// called again later, and the memory is kept meanwhile.
    fn stop(&mut self, _context: &Context<'_>) -> Result<Stopped> {
        Ok(Stopped::default())
    }

    /// Whether only room in its queue's ring can keep it from starting. Such work starts in the
    /// order in which it was submitted.
    fn needs_ring(&self) -> bool {
        false
    }

    fn report(&self, _context: &Context<'_>) -> Report {
        Report::default()
    }
}

/// A function is work that takes one step.
impl<F: FnMut(&Context<'_>) -> Result<()> + Send> Work for F {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        self(context).map(|()| Step::Done)
    }
}

/// Work of any kind. An NPU's job is small and often repeated, so it is not boxed.
pub(crate) enum AnyWork {
    Boxed(Box<dyn Work>),
    Launch(Launch),
}

impl Work for AnyWork {
    #[inline(always)]
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        match self {
            Self::Boxed(work) => work.step(context),
            Self::Launch(work) => work.step(context),
        }
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        match self {
            Self::Boxed(work) => work.stop(context),
            Self::Launch(work) => work.stop(context),
        }
    }

    fn needs_ring(&self) -> bool {
        match self {
            Self::Boxed(work) => work.needs_ring(),
            Self::Launch(work) => work.needs_ring(),
        }
    }

    fn report(&self, context: &Context<'_>) -> Report {
        match self {
            Self::Boxed(work) => work.report(context),
            Self::Launch(work) => work.report(context),
        }
    }
}

/// One transfer of a job, checked against its buffer.
pub(crate) struct TransferSpec {
    pub(crate) channel: Channel,
    pub(crate) memory: Use,
    pub(crate) order: Order,
}

/// How a transfer visits its memory. A [`Pattern`] takes a kilobyte, which most can do without.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Order {
    /// So many bytes, from the start.
    Straight(Bytes),
    Looped(Arc<Pattern>),
}

impl Order {
    pub(crate) fn size(&self) -> Bytes {
        match self {
            Self::Straight(size) => *size,
            Self::Looped(pattern) => pattern.size(),
        }
    }

    pub(crate) fn extent(&self) -> Bytes {
        match self {
            Self::Straight(size) => *size,
            Self::Looped(pattern) => pattern.extent(),
        }
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = (Bytes, Bytes)> {
        let (straight, looped) = match self {
            Self::Straight(size) => (Some((Bytes(0), *size)), None),
            Self::Looped(pattern) => (None, Some(pattern.runs())),
        };
        straight.into_iter().chain(looped.into_iter().flatten())
    }

    pub(crate) fn pattern(&self) -> Result<Cow<'_, Pattern>> {
        Ok(match self {
            Self::Straight(size) => Cow::Owned(Pattern::contiguous(*size)?),
            Self::Looped(pattern) => Cow::Borrowed(pattern),
        })
    }
}

/// A job's memory, and what a backend has worked out for it. All starts of the job share them.
pub(crate) struct JobMemory {
    pub(crate) buffers: Buffers,
    pub(super) commands: LatestCommands,
}

impl JobMemory {
    /// The first `buffers` of `uses` are the job's buffers, in order.
    pub(crate) fn new(uses: Arc<[Use]>, buffers: usize) -> Self {
        Self { buffers: Buffers { uses, len: buffers }, commands: LatestCommands::default() }
    }

    pub(crate) fn uses(&self) -> &Arc<[Use]> {
        &self.buffers.uses
    }
}

/// One use for each of a job's buffers. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Buffers {
    uses: Arc<[Use]>,
    len: usize,
}

impl Deref for Buffers {
    type Target = [Use];

    fn deref(&self) -> &[Use] {
        &self.uses[..self.len]
    }
}

/// Says whether a channel of a job must still wait, while the job's other channels go ahead.
pub(crate) type Hold = Box<dyn Fn() -> bool + Send>;

/// A job through ports.
pub(crate) struct JobSpec<'a> {
    pub(crate) queue: usize,
    /// The design whose ports they are, unless the user has set up the routes.
    pub(crate) design: Option<&'a Arc<Config>>,
    pub(crate) transfers: &'a [TransferSpec],
    pub(crate) memory: &'a JobMemory,
    /// Whether it can complete with no help from later jobs, as far as is known.
    pub(crate) is_self_contained: bool,
    /// Whether its channels belong to different rounds of the design. Then one may finish, and
    /// be needed by the next job, long before another.
    pub(crate) is_staggered: bool,
    /// If so, the bytes by which each channel is ahead of the last port of its part.
    pub(crate) ahead: Vec<(Col, ChannelId, u64)>,
    pub(crate) holds: Vec<(Channel, Hold)>,
}

/// Bytes for a tile's data memory.
pub(crate) struct TileWrite {
    pub(crate) tile: TileId,
    pub(crate) offset: Bytes,
    pub(crate) bytes: Arc<[u8]>,
    /// The place of a kernel's firing counter, and the count that it must reach first. The count
    /// falls if an earlier job is withdrawn.
    pub(crate) after_firings: Option<((TileId, Bytes), Arc<AtomicU64>)>,
}
