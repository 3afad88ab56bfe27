//! A thread that keeps the device running for futures, and wakes them.

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use aie_hal::wait::Wait;

use super::{Completion, Event};
use crate::sync::lock;
use crate::{Device, Error, Result};

/// One future's interest. The future holds the other reference, so dropping it ends the watch.
struct Watch {
    operation: Arc<Completion>,
    deadline: Option<Instant>,
    waker: Mutex<Option<Waker>>,
}

impl Watch {
    fn is_over(&self) -> bool {
        self.operation.poll().is_some() || self.deadline.is_some_and(|end| Instant::now() >= end)
    }
}

/// The watches, or `None` while no thread runs.
#[derive(Default)]
pub(crate) struct Watcher(Mutex<Option<Vec<Arc<Watch>>>>);

impl Event {
    /// As [`wait`](Self::wait), on any executor. A thread runs while any such wait is pending.
    pub async fn wait_async(&self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        let (operation, deadline) = (self.completion.clone(), started.checked_add(timeout));
        let watch = Arc::new(Watch { operation, deadline, waker: Mutex::default() });
        if !watch.is_over() {
            self.device.shared.watcher.add(&self.device, watch.clone())?;
        }
        std::future::poll_fn(|context| {
            // Stored first, so that an end between the two lines still wakes the future.
            *lock(&watch.waker) = Some(context.waker().clone());
            let over = watch.is_over() || self.device.shared.check_health().is_err();
            if over { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        let mut result = self.wait(Duration::ZERO);
        if let Err(Error::Timeout { waited, .. }) = &mut result {
            *waited = started.elapsed();
        }
        result
    }
}

impl Watcher {
    fn add(&self, device: &Device, watch: Arc<Watch>) -> Result<()> {
        let mut watches = lock(&self.0);
        if watches.is_none() {
            let device = device.clone();
            let thread = std::thread::Builder::new().name("aie-watcher".into());
            thread.spawn(move || watch_over(&device)).map_err(Error::io("start a thread"))?;
        }
        watches.get_or_insert_default().push(watch);
        Ok(())
    }
}

fn watch_over(device: &Device) {
    let (mut waiter, mut ended) = (device.deadline(Duration::MAX), false);
    while !ended {
        let is_dead = waiter.pause().is_err();
        let mut watches = lock(&device.shared.watcher.0);
        let is_over =
            |watch: &mut Arc<Watch>| is_dead || watch.is_over() || Arc::strong_count(watch) == 1;
        let over: Vec<_> = watches.get_or_insert_default().extract_if(.., is_over).collect();
        ended = watches.take_if(|rest| rest.is_empty()).is_some();
        drop(watches);
        for watch in over {
            let waker = lock(&watch.waker).take();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}
