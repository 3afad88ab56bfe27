//! Keeping the device's descriptor from child processes.
//!
//! Before Linux 7.0 the driver destroys all of a file's contexts when *any* descriptor for it is
//! closed. A child inherits one and closes it at `exec` or exit, and no flag prevents that. So on
//! those drivers the descriptor lives in a table that only a few threads of ours share, and each
//! call is made by one of them.

#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use super::kernel::{Kernel, Node};
use crate::sync::Mutex;

type Task = Box<dyn FnOnce(&Node) + Send>;

pub(super) struct Keeper {
    /// The threads that are in no call. One may sleep in the driver while another submits.
    idle: Mutex<Vec<Sender<Task>>>,
    /// Asks the first thread for another, since only those that it starts share its table.
    spawner: Option<(Sender<Receiver<Task>>, JoinHandle<()>)>,
}

/// Gives the calling thread an empty table of descriptors, for good.
fn leave_shared_table() -> io::Result<()> {
    // SAFETY: any bytes are a valid set of signals. The thread owns no descriptor, and with
    // signals blocked it runs no handler that expects one.
    let result = unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn builder() -> thread::Builder {
    thread::Builder::new().name("aie-xdna".into())
}

fn no_thread<E>(_: E) -> io::Error {
    io::Error::other("no thread could be started for the call")
}

impl Keeper {
    pub(super) fn open(path: String) -> io::Result<Self> {
        let ((opened, outcome), (spawner, requests)) = (mpsc::channel(), mpsc::channel());
        let thread = builder().spawn(move || {
            let node = match leave_shared_table().and_then(|()| Node::open(&path)) {
                Ok(node) => node,
                Err(cause) => return drop(opened.send(Err(cause))),
            };
            let _ = opened.send(Ok(()));
            let serve = |tasks: Receiver<Task>| tasks.into_iter().for_each(|task| task(&node));
            thread::scope(|scope| {
                // A thread that does not start drops its tasks, which its caller sees.
                for tasks in requests {
                    let _ = builder().spawn_scoped(scope, || serve(tasks));
                }
            });
        })?;
        let keeper = Self { idle: Mutex::default(), spawner: Some((spawner, thread)) };
        outcome.recv().map_err(no_thread)?.map(|()| keeper)
    }

    /// Returns only once `call` has ended, or has been dropped.
    fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Node) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let thread = self.idle.lock().pop().unwrap_or_else(|| {
            let (thread, tasks) = mpsc::channel();
            let _ = self.spawner.as_ref().map(|(spawner, _)| spawner.send(tasks));
            thread
        });
        let (reply, result) = mpsc::sync_channel(1);
        thread.send(Box::new(move |node| drop(reply.send(call(node))))).map_err(no_thread)?;
        let result = result.recv().map_err(no_thread)?;
        self.idle.lock().push(thread);
        result
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.idle.get_mut().clear();
        if let Some((spawner, thread)) = self.spawner.take() {
            drop(spawner);
            let _ = thread.join();
        }
    }
}

impl Kernel for Keeper {
    unsafe fn ioctl(&self, number: u32, argument: &mut [u8]) -> io::Result<()> {
        let mut copy = argument.to_vec();
        // SAFETY: the caller's promise, which holds until `run` returns.
        let answer = self.run(move |node| unsafe { node.ioctl(number, &mut copy) }.map(|()| copy));
        answer.map(|answer| argument.copy_from_slice(&answer))
    }

    fn map(&self, offset: u64, len: usize, align: usize) -> io::Result<NonNull<u8>> {
        self.run(move |node| node.map(offset, len, align).map(NonNull::expose_provenance))
            .map(NonNull::with_exposed_provenance)
    }
}
