//! The virtual board, driven packet by packet through its two BARs.

mod bad_input;
mod cancel;
mod designs;
mod faults;
mod guards;
mod host;
mod host_fed;
mod monitor;
mod observer;
mod pl;
mod protection;
mod queues;
mod random;
#[cfg(unix)]
mod served;
mod stock;
mod transfers;
mod xaie;
