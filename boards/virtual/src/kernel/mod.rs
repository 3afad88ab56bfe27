//! Rust `async` functions that stand in for a core's program.

mod handle;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use aie_hal::TileId;

pub use self::handle::{Core, CoreError};
use crate::array::engine::{Engine, Ports, Stall, Stop};
use crate::array::layout::Device;
use crate::array::{Cause, Fabric};

/// Whatever a kernel fails with. It becomes a [`Cause::KernelFailed`].
pub type KernelError = Box<dyn std::error::Error + Send + Sync>;

type Running = Pin<Box<dyn Future<Output = Result<(), KernelError>> + Send>>;

/// A Rust function for a virtual core to run. Enabling the core calls it, and a reset drops the
/// call in progress. When it returns, the core is done.
///
/// The whole model waits while a kernel computes, so a loop must `await` a method of its [`Core`];
/// one that polls memory awaits [`Core::pause`]. An error or a panic halts that core alone.
///
/// ```
/// use aie_virtual::{Core, Kernel};
///
/// let add_one = Kernel::new(|core: Core| async move {
///     let (tile, mut block) = (core.tile(), [0; 256]);
///     loop {
///         core.acquire(tile, 0, 1).await?;
///         core.read_words(tile, 0x1000, &mut block)?;
///         core.release(tile, 0, 0)?;
///
///         core.acquire(tile, 1, 0).await?;
///         core.write_words(tile, 0x2000, &block.map(|word| word.wrapping_add(1)))?;
///         core.release(tile, 1, 1)?;
///     }
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Kernel(Arc<dyn Fn(Core) -> Running + Send + Sync>);

impl Kernel {
    /// A kernel that calls `function` at every start.
    pub fn new<F, R>(function: F) -> Self
    where
        F: Fn(Core) -> R + Send + Sync + 'static,
        R: Future<Output = Result<(), KernelError>> + Send + 'static,
    {
        Self(Arc::new(move |core| Box::pin(function(core))))
    }

    pub(crate) fn engine(&self, device: &'static Device, tile: TileId) -> Box<dyn Engine> {
        let desk = Arc::new(Desk(Mutex::new(Turn {
            fabric: Fabric::empty(device),
            budget: 0,
            stall: None,
        })));
        let (kernel, core) = (self.clone(), Core::new(tile, Arc::clone(&desk)));
        Box::new(KernelEngine { running: Box::pin(async move { kernel.0(core).await }), desk })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").finish_non_exhaustive()
    }
}

/// Where the engine leaves the array for the kernel's [`Core`] while it polls the kernel. A future
/// cannot borrow from the caller of `poll`, and this needs no `unsafe`.
struct Desk(Mutex<Turn>);

impl Desk {
    fn turn(&self) -> MutexGuard<'_, Turn> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Turn {
    /// Empty between turns.
    fabric: Fabric,
    budget: u32,
    stall: Option<Stall>,
}

struct KernelEngine {
    running: Running,
    desk: Arc<Desk>,
}

impl KernelEngine {
    /// Hands the array and the budget over, or takes them back.
    fn exchange(&self, fabric: &mut Fabric, budget: &mut u32) -> Option<Stall> {
        let mut turn = self.desk.turn();
        std::mem::swap(&mut turn.fabric, fabric);
        std::mem::swap(&mut turn.budget, budget);
        turn.stall.take()
    }
}

impl Engine for KernelEngine {
    fn run(&mut self, ports: &mut Ports<'_>, budget: &mut u32) -> Stop {
        let before = *budget;
        self.exchange(ports.fabric, budget);
        let context = &mut Context::from_waker(Waker::noop());
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.running.as_mut().poll(context).map_err(|error| error.to_string())
        }));
        let stall = self.exchange(ports.fabric, budget);
        ports.fabric.time_bundles(ports.tile, before - *budget);
        match outcome {
            // A kernel that both waits and has work left, as in a `join`, must not sleep.
            Ok(Poll::Pending) => stall.filter(|_| *budget > 0).map_or(Stop::Yielded, Stop::Stalled),
            Ok(Poll::Ready(Ok(()))) => Stop::Done,
            Ok(Poll::Ready(Err(error))) => Stop::Fault(Cause::KernelFailed(error)),
            Err(panic) => {
                Stop::Fault(Cause::KernelFailed(format!("it panicked: {}", message(&*panic))))
            }
        }
    }
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
