//! The board after start-up, and the packet loop.

use core::cell::RefCell;
use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use aie_firmware::{Board, Call, Processor, Turn};
use aie_hal::aql::{Status, bram};
use aie_hal::mem::View;
use aie_hal::wait::{Wait, While};

use crate::hardware::Hardware;
use crate::{Map, Timer, log, timer};

/// The board after start-up. There is only one, which [`entry!`](crate::entry) hands over.
#[derive(Debug)]
#[repr(transparent)]
pub struct Versal<M> {
    timer: Timer,
    map: PhantomData<fn(M)>,
}

impl<M: Map> Versal<M> {
    /// The generic timer.
    pub fn timer(&self) -> Timer {
        self.timer
    }

    /// Serves a host's queues for ever.
    pub fn serve(self) -> ! {
        self.run(|_| {})
    }

    /// Serves a host's queues for ever, with `functions` added to the standard ones: see
    /// [`Board::user_function`].
    pub fn serve_with(self, functions: impl FnMut(&mut Call<'_>) -> Result<Turn, Status>) -> ! {
        self.run_with(functions, |_| {})
    }

    /// Boots the command processor and runs `application`, which takes a host's place. Once that
    /// returns, it goes on as [`serve`](Self::serve), which also sends the rest of the log.
    pub fn run(self, application: impl FnOnce(&Local<'_>)) -> ! {
        self.run_with(|_| Err(Status::UNSUPPORTED), application)
    }

    /// As [`run`](Self::run), with the `functions` of [`serve_with`](Self::serve_with).
    pub fn run_with(
        self,
        mut functions: impl FnMut(&mut Call<'_>) -> Result<Turn, Status>,
        application: impl FnOnce(&Local<'_>),
    ) -> ! {
        let hardware = Hardware::new(&self, &mut functions);
        let mut processor = Processor::new();
        if let Err(error) = processor.boot(&hardware) {
            crate::stop::stop(format_args!("{error}"));
        }
        defmt::info!("serving {=usize} queues", bram::QUEUES);

        let lent = RefCell::new(&mut processor);
        let step = || {
            lent.borrow_mut().step(&hardware);
            log::pump();
        };
        application(&Local { queues: hardware.bram(), dram: hardware.dram(), step: &step });
        loop {
            processor.step(&hardware);
            log::pump();
        }
    }
}

/// The command processor, as an application on the same core sees it: the two memories that a host
/// would have behind its BARs. Packets are served, and the log is sent, only in a
/// [`step`](Self::step) or a [`wait`](Self::wait).
pub struct Local<'a> {
    queues: View<'a>,
    dram: View<'a>,
    step: &'a dyn Fn(),
}

impl<'a> Local<'a> {
    /// The queues, for [`MappedQueue::open`](aie_hal::aql::MappedQueue::open).
    pub fn queues(&self) -> View<'a> {
        self.queues
    }

    /// The memory that packets may name, for a [`MappedPool`](aie_hal::mem::MappedPool).
    pub fn dram(&self) -> View<'a> {
        self.dram
    }

    /// Gives the command processor one short turn.
    pub fn step(&self) {
        (self.step)();
    }

    /// A wait that steps between its polls, and ends `timeout` from now.
    pub fn wait(&self, timeout: Duration) -> impl Wait + use<'a> {
        let (step, deadline) = (self.step, timer::ticks().saturating_add(timer::ticks_in(timeout)));
        While(move || {
            step();
            timer::ticks() <= deadline
        })
    }
}

impl fmt::Debug for Local<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").finish_non_exhaustive()
    }
}
