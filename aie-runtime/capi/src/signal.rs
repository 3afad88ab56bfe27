//! Signals. All lie in the board's memory, so any of them can complete a packet.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use aie_runtime::hal::aql::{Signal, Status};
use aie_runtime::raw::Backoff;
use hsa_sys::*;

use crate::agent;
use crate::boundary::{Out, Outcome, call, complain, lock, require, value};
use crate::queue::Queue;
use crate::runtime::Runtime;

#[derive(Clone)]
pub(crate) enum SignalRef {
    User(Arc<dyn Signal + Send + Sync>),
    Doorbell(Arc<Queue>),
}

impl SignalRef {
    fn load(&self) -> i64 {
        match self {
            Self::User(signal) => signal.load(),
            Self::Doorbell(queue) => queue.doorbell(),
        }
    }
}

impl Runtime {
    fn signal(&self, signal: hsa_signal_t) -> Outcome<SignalRef> {
        lock(&self.signals).get(&signal.handle).cloned().ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)
    }

    /// Stores what `change` makes of the value, and returns the old one. This is atomic among the
    /// host's threads but not against the firmware, since a BAR takes no atomic operation.
    fn update(
        &self,
        signal: hsa_signal_t,
        change: impl FnOnce(i64) -> Option<i64>,
    ) -> Outcome<i64> {
        static UPDATING: Mutex<()> = Mutex::new(());
        let (signal, _alone) = (self.signal(signal)?, lock(&UPDATING));
        let old = signal.load();
        match (change(old), signal) {
            (None, _) => {}
            (Some(last), SignalRef::Doorbell(queue)) => queue.ring(self, last)?,
            (Some(new), SignalRef::User(signal)) => {
                if old == 0 && new > 0 {
                    signal.set_status(Status::OK);
                }
                signal.store(new);
                self.device.wake();
            }
        }
        Ok(old)
    }

    fn wait(
        &self,
        handle: hsa_signal_t,
        condition: u32,
        compare: i64,
        timeout: u64,
    ) -> Outcome<i64> {
        let (started, signal) = (Instant::now(), self.signal(handle)?);
        let backoff = Backoff::default();
        loop {
            let value = signal.load();
            let is_met = match condition {
                HSA_SIGNAL_CONDITION_EQ => value == compare,
                HSA_SIGNAL_CONDITION_NE => value != compare,
                HSA_SIGNAL_CONDITION_LT => value < compare,
                HSA_SIGNAL_CONDITION_GTE => value >= compare,
                _ => true,
            };
            let waited = started.elapsed();
            // All ones is also what a board that is gone reads as.
            if (value == -1 || !backoff.is_eager()) && self.is_gone() {
                return Ok(value);
            }
            if is_met || waited.as_nanos() >= timeout.into() {
                self.report_failures(false);
                return Ok(value);
            }
            backoff.pause();
        }
    }

    fn is_gone(&self) -> bool {
        let Err(cause) = self.device.device().check_health() else { return false };
        if !self.loss_was_reported.swap(true, std::sync::atomic::Ordering::Relaxed) {
            complain(cause);
            self.report_failures(true);
        }
        true
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_create(
    initial: hsa_signal_value_t,
    consumer_count: u32,
    consumers: *const hsa_agent_t,
    signal: *mut hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the crate's condition.
    let result = unsafe { Out::new(signal) };
    call(|runtime| {
        require(consumer_count == 0 || !consumers.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        create(runtime, initial, result?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_signal_create_on_agent(
    initial: hsa_signal_value_t,
    _consumer_count: u32,
    _consumers: *const hsa_agent_t,
    owner: *const hsa_agent_t,
    _attributes: u64,
    signal: *mut hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the crate's condition.
    let (owner, result) = unsafe { (owner.as_ref().copied(), Out::new(signal)) };
    call(|runtime| {
        agent::check(owner.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?)?;
        create(runtime, initial, result?)
    })
}

fn create(runtime: &Runtime, initial: i64, result: Out<hsa_signal_t>) -> Outcome {
    let signal = runtime.device.signal().or(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))?;
    signal.store(initial);
    let handle = signal.handle().0;
    lock(&runtime.signals).insert(handle, SignalRef::User(signal));
    result.set(hsa_signal_t { handle })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t {
    call(|runtime| {
        require(signal.handle != 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let mut signals = lock(&runtime.signals);
        let is_users = matches!(signals.get(&signal.handle), Some(SignalRef::User(_)));
        require(is_users, HSA_STATUS_ERROR_INVALID_SIGNAL)?;
        signals.remove(&signal.handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_aie_signal_status(signal: hsa_signal_t, status: *mut u32) -> hsa_status_t {
    call(|runtime| {
        // SAFETY: the crate's condition.
        let result = unsafe { Out::new(status) }?;
        let SignalRef::User(signal) = runtime.signal(signal)? else {
            return Err(HSA_STATUS_ERROR_INVALID_SIGNAL);
        };
        let status = signal.status();
        require(!runtime.is_gone(), HSA_STATUS_ERROR_FATAL)?;
        result.set(status.0)
    })
}

/// Exports one body under the name of each memory order. All are sequentially consistent.
macro_rules! signal_functions {
    ($([$($name:ident),*] $signature:tt -> $result:ty = $body:expr;)*) => {
        $($(signal_functions!(@one $name $signature -> $result = $body);)*)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty = $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(signal: hsa_signal_t, $($argument: $type),*) -> $result {
            value(|runtime| $body(runtime, signal, $($argument),*))
        }
    };
}

/// The functions that combine the value with an operand, and return nothing.
macro_rules! updates {
    ($([$($name:ident),*] = $combine:expr;)*) => {
        signal_functions! {$(
            [$($name),*] (operand: i64) -> () = |runtime: &Runtime, signal, operand| {
                runtime.update(signal, |old| Some($combine(old, operand))).map(drop)
            };
        )*}
    };
}

signal_functions! {
    [hsa_signal_load_relaxed, hsa_signal_load_scacquire]
    () -> i64 = |runtime: &Runtime, signal| Ok(runtime.signal(signal)?.load());

    [hsa_signal_wait_relaxed, hsa_signal_wait_scacquire]
    (condition: u32, compare: i64, timeout: u64, state: u32) -> i64 =
        |runtime: &Runtime, signal, condition, compare, timeout, _| {
            runtime.wait(signal, condition, compare, timeout)
        };

    [
        hsa_signal_exchange_relaxed, hsa_signal_exchange_scacquire,
        hsa_signal_exchange_screlease, hsa_signal_exchange_scacq_screl
    ]
    (new: i64) -> i64 = |runtime: &Runtime, signal, new| runtime.update(signal, |_| Some(new));

    [
        hsa_signal_cas_relaxed, hsa_signal_cas_scacquire,
        hsa_signal_cas_screlease, hsa_signal_cas_scacq_screl
    ]
    (expected: i64, new: i64) -> i64 = |runtime: &Runtime, signal, expected, new| {
        runtime.update(signal, |old| (old == expected).then_some(new))
    };
}

updates! {
    [
        hsa_signal_store_relaxed, hsa_signal_store_screlease,
        hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease
    ] = |_, new| new;
    [
        hsa_signal_add_relaxed, hsa_signal_add_scacquire,
        hsa_signal_add_screlease, hsa_signal_add_scacq_screl
    ] = i64::wrapping_add;
    [
        hsa_signal_subtract_relaxed, hsa_signal_subtract_scacquire,
        hsa_signal_subtract_screlease, hsa_signal_subtract_scacq_screl
    ] = i64::wrapping_sub;
    [
        hsa_signal_and_relaxed, hsa_signal_and_scacquire,
        hsa_signal_and_screlease, hsa_signal_and_scacq_screl
    ] = std::ops::BitAnd::bitand;
    [
        hsa_signal_or_relaxed, hsa_signal_or_scacquire,
        hsa_signal_or_screlease, hsa_signal_or_scacq_screl
    ] = std::ops::BitOr::bitor;
    [
        hsa_signal_xor_relaxed, hsa_signal_xor_scacquire,
        hsa_signal_xor_screlease, hsa_signal_xor_scacq_screl
    ] = std::ops::BitXor::bitxor;
}
