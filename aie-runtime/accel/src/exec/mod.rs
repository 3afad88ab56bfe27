//! Running a program with the driver's model at `/dev/accel/accel0`.
//!
//! A seccomp filter, which the program's threads and children inherit, stops each system call that
//! names a path, maps a file shared or is a DRM ioctl. This process answers those that concern the
//! NPU, and lets the kernel carry out the rest. That needs no privilege and no namespace, catches
//! static programs, and leaves `ptrace` free for a debugger. It is no sandbox.

mod closing;
mod node;
mod paths;
mod seccomp;
mod task;
mod tree;
mod unlock;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use self::node::Nodes;
use self::seccomp::{Answer, Listener};
use self::tree::Tree;
use crate::{Driver, Options, lock};

/// Why a program could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExecError {
    /// The kernel refused the filter.
    #[error(
        "cannot intercept system calls: {0}; that needs Linux 5.19 or later, outside any other \
         `aie exec` or sandbox that uses seccomp's user notification"
    )]
    Filter(io::Error),
    /// The program did not start.
    #[error("cannot run `{program}`: {cause}")]
    Start {
        /// Its name.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// Something else that the system refused.
    #[error("cannot set the virtual NPU up: {0}")]
    Setup(io::Error),
}

struct Supervisor {
    listener: Listener,
    driver: Driver,
    tree: Tree,
    nodes: Nodes,
    /// Held while waiting for children, since a tracer's wait and the reaper's see the same events.
    waiting: Mutex<()>,
}

/// Runs `command` with a virtual NPU, and returns its status once it and all of its descendants have
/// ended.
///
/// It takes over the calling process: it reaps every child, and passes signals on to the program.
pub fn exec(options: Options, mut command: Command) -> Result<ExitStatus, ExecError> {
    let tree = Tree::new(&options).map_err(ExecError::Setup)?;
    let own = rustix::process::getpid();
    // Orphans stay our descendants, whose memory we may read.
    rustix::process::set_child_subreaper(Some(own)).map_err(|it| ExecError::Setup(it.into()))?;

    // A filter binds only the thread that installs it, so that thread starts the program and ends.
    let (sender, receiver) = mpsc::channel();
    let others: &[_] = if options.flushes() { &closing::CALLS } else { &[] };
    let launcher = thread::spawn(move || {
        let _ = sender.send(Listener::install(others).map_err(ExecError::Filter)?);
        let program = command.get_program().to_string_lossy().into();
        command.spawn().map_err(|cause| ExecError::Start { program, cause })
    });
    let launched = || launcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    let Ok(listener) = receiver.recv() else {
        return launched().map(|_| ExitStatus::default());
    };
    let (driver, nodes, waiting) = (Driver::new(options), Nodes::default(), Mutex::default());
    let supervisor = Arc::new(Supervisor { listener, driver, tree, nodes, waiting });
    let server = supervisor.clone();
    thread::spawn(move || server.serve());
    let status = launched()
        .and_then(|child| supervisor.reap(Pid::from_child(&child)).map_err(ExecError::Setup));
    supervisor.tree.remove();
    status
}

impl Supervisor {
    fn serve(self: Arc<Self>) {
        seccomp::block_signals();
        while let Some(request) = self.listener.receive() {
            self.nodes.drop_closed();
            let descriptor = match request.number {
                libc::SYS_ioctl => request.arguments[0],
                libc::SYS_mmap => request.arguments[4],
                number if closing::CALLS.contains(&number) => {
                    self.nodes.flush_closed_by(&request);
                    self.listener.answer(&request, Answer::Continue);
                    continue;
                }
                _ => {
                    self.listener
                        .answer(&request, self.path_call(&request).unwrap_or_else(Answer::from));
                    continue;
                }
            };
            let Some(node) = self.nodes.behind(request.thread, descriptor as i32) else {
                self.listener.answer(&request, Answer::Continue);
                continue;
            };
            // The driver's calls can block.
            let supervisor = self.clone();
            let spawned =
                thread::Builder::new().spawn(move || supervisor.node_call(&node, &request));
            if let Err(cause) = spawned {
                self.listener.answer(&request, cause.into());
            }
        }
    }

    /// Waits for every descendant, since one that outlived us could open no file. Meanwhile it passes
    /// signals on to `program`; once that has ended, a signal ends the wait.
    fn reap(self: &Arc<Self>, program: Pid) -> io::Result<ExitStatus> {
        // Only now, so that the program inherits what our parent ignored.
        let watched = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(watched)?;
        let every_kind = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WALL as u32);
        // Dropping the sender calls the notice off.
        let mut ended: Option<(ExitStatus, mpsc::Sender<()>)> = None;
        loop {
            let waited = {
                let _alone = lock(&self.waiting);
                rustix::process::wait(every_kind)
            };
            match (waited, &ended) {
                (Ok(Some((pid, status))), _) if pid == program && !status.stopped() => {
                    ended =
                        Some((ExitStatus::from_raw(status.as_raw()), self.notice_of_stragglers()));
                }
                (Ok(Some(_)), _) => {}
                (Err(Errno::CHILD), Some((status, _))) => return Ok(*status),
                (Err(cause), _) => return Err(cause.into()),
                (Ok(None), _) => {
                    for signal in signals.wait().filter(|it| it.si_signo != SIGCHLD) {
                        match (&ended, Signal::from_named_raw(signal.si_signo)) {
                            (Some((status, _)), _) => return Ok(*status),
                            // The terminal's signals reach the program by themselves.
                            (None, Some(it))
                                if signal.si_code != libc::SI_KERNEL || it == Signal::HUP =>
                            {
                                rustix::process::kill_process(program, it)?;
                            }
                            (None, _) => {}
                        }
                    }
                }
            }
        }
    }

    fn notice_of_stragglers(self: &Arc<Self>) -> mpsc::Sender<()> {
        let ((sender, receiver), supervisor) = (mpsc::channel(), self.clone());
        thread::spawn(move || {
            if receiver.recv_timeout(Duration::from_secs(2)) == Err(mpsc::RecvTimeoutError::Timeout)
            {
                let text = "the program has ended; waiting for processes that it left behind";
                supervisor.driver.options().say(text.into());
            }
        });
        sender
    }
}
